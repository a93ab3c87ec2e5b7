"""Random graphs survive a round trip; damaged files give a graph or a `FormatError`, and nothing else."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pwgraph import FormatError, Graph, GraphError
from tests.graph.formats.strategies import graphs, mutations, seeded
from tests.graph.formats.support import CUDNN_FOLDER, CUDNN_LOADING, SAMPLES, VERSION_FIXTURES, program_of

FILES = {"ours": [*SAMPLES, *VERSION_FIXTURES], "cudnn": [CUDNN_FOLDER / entry["file"] for entry in CUDNN_LOADING]}
TEXTS = {dialect: [path.read_bytes() for path in paths] for dialect, paths in FILES.items()}
DOCUMENTS = {dialect: [json.loads(text) for text in texts] for dialect, texts in TEXTS.items()}


@settings(seeded, max_examples=100)
@given(graphs())
def test_a_valid_graph_comes_back_whole_and_an_invalid_one_is_not_saved(graph):
    try:
        graph.validate()
    except GraphError:
        with pytest.raises(FormatError):
            graph.to_json()
        return
    text = graph.to_json()
    loaded = Graph.from_json(text.encode())
    assert program_of(loaded) == program_of(graph)
    assert loaded.to_json() == text


def check_graph_or_format_error(source):
    try:
        graph = Graph.from_json(source)
    except FormatError as error:
        message = str(error)
    else:
        graph.validate()
        message, text = "", graph.to_json(include_data=True)
        assert Graph.from_json(text).to_json(include_data=True) == text
    assert message.isprintable()
    assert "expected None" not in message


@pytest.mark.parametrize("dialect", FILES)
@settings(seeded, max_examples=200)
@given(st.data())
def test_mutated_values(dialect, data):
    check_graph_or_format_error(json.dumps(data.draw(mutations(DOCUMENTS[dialect]))))


@pytest.mark.parametrize("dialect", FILES)
@settings(seeded, max_examples=100)
@given(st.data())
def test_mutated_bytes(dialect, data):
    text = TEXTS[dialect][data.draw(st.integers(0, len(TEXTS[dialect]) - 1))]
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.sampled_from([0, 1, 2, 30, len(text)]))
    patch = data.draw(st.binary(max_size=3) | st.text('{}[]",:\\-.0e\n', max_size=3).map(str.encode))
    check_graph_or_format_error(text[:start] + patch + text[end:])
