"""Files of every format version load for ever. Add fixtures; never edit or remove one."""

import json
import math

import ml_dtypes
import numpy as np
import pytest

from pwgraph import DataType, Graph, ReductionMode
from pwgraph._graph.formats.native import models
from pwgraph._graph.formats.native.models import FORMAT_VERSION
from pwgraph._ops import OPS
from tests.graph.formats.frozen import DIGEST_FILE, GRAPHS, digest_of, inputs_and_outputs
from tests.graph.formats.support import VERSION_FIXTURES, outputs_of, program_of
from tests.support.bits import assert_each, assert_same_bits, assert_same_outputs

FIXTURES = {f"{path.parent.name}/{path.stem}": path for path in VERSION_FIXTURES}

DIGESTS = dict(line.split() for line in DIGEST_FILE.read_text().splitlines())
ADD_ONE = "Run scripts/generate for a mode. Otherwise save a file that has it, and pass it to frozen.freeze."


def test_no_frozen_file_is_changed_or_removed():
    """Users hold files like these. If one fails, mend the code, and leave its digest alone."""
    assert {name: digest_of(path) for name, path in GRAPHS.items()} == DIGESTS


@pytest.mark.parametrize("name", DIGESTS)
def test_a_frozen_file_keeps_its_results(name):
    graph, (inputs, expected) = Graph.load(GRAPHS[name]), inputs_and_outputs(GRAPHS[name])
    program, actual = program_of(graph), outputs_of(graph, inputs)
    assert (list(graph.compile().input_names), list(actual)) == (list(inputs), list(expected))
    writers = {program.spec(value).name: program.node(value).op for value in program.outputs}

    def check(output):
        if writers[output].exact:
            assert_same_bits(actual[output], expected[output])
        else:  # The last bits are those of the machine's math library.
            rtol = 1e-12 if expected[output].dtype == np.float64 else 1e-6
            np.testing.assert_allclose(actual[output], expected[output], rtol, strict=True)

    assert_each(check, expected)


def test_the_saved_files_hold_all_that_save_can_write():
    graphs = [json.loads(path.read_bytes()) for name, path in FIXTURES.items() if "/saved_" in name]
    nodes = [node for graph in graphs for node in graph["nodes"]]
    inputs = [each for graph in graphs for each in graph["inputs"] if isinstance(each, dict)]
    results = [node["output"] for node in nodes if isinstance(node["output"], dict)]
    for model, objects in {
        models.Graph: graphs,
        models.Node: nodes,
        models.Input: inputs,
        models.Result: results,
    }.items():
        assert set().union(*objects) == model.model_fields.keys() - {"schema_"}, ADD_ONE
    assert {node["mode"] for node in nodes if "mode" in node} == {mode.name for mode in OPS}, ADD_ONE
    assert {node["reduction"] for node in nodes if "reduction" in node} == set(ReductionMode.__members__), ADD_ONE
    attributes = {(mode.name, each.name) for mode, record in OPS.items() for each in record.attributes}
    assert {(node["mode"], name) for node in nodes for name in node.get("attributes", ())} == attributes, ADD_ONE
    assert {each.get("data_type") for each in inputs if "data" in each} == {None, *map(str, DataType)}, ADD_ONE
    assert {each["data_type"] for each in results if "data_type" in each} == set(map(str, DataType)), ADD_ONE


def test_every_version_has_fixtures():
    assert {path.parent.name for path in VERSION_FIXTURES} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("name", [name for name in FIXTURES if "/saved_" in name])
def test_a_saved_file_opens_whole(name):
    """By `repr`, which tells 1 from 1.0, and 0.0 from -0.0."""
    original = json.loads(FIXTURES[name].read_bytes())
    saved = json.loads(Graph.load(FIXTURES[name]).to_json())
    assert repr(saved) == repr(original)


def test_version_1_keeps_its_meaning():
    graph = Graph("every field", "float32", "float64", "float64", fast_math=True)
    x = graph.tensor([None, 3], [1, 4], "bfloat16", "θ", uid=2**63 - 1)
    scale = graph.tensor([1], name="inf", is_pass_by_value=True)
    wrapped = graph.floor_mod(x * scale, 0.1, name="wrap", compute_data_type="float32").set_name("%1").set_output()
    clipped = graph.relu(wrapped, negative_slope=-0.0, lower_clip=-math.inf, upper_clip=6.5)
    masked = graph.binary_select(graph.copysign(clipped, -math.nan), -0.0, True)
    graph.cmp_lt(masked, 2**64 - 1).set_output().set_data_type("uint8").set_dim([2, None]).set_stride([1, 2]).set_uid(0)
    assert program_of(Graph.load(FIXTURES["v1/saved_every_field"])) == program_of(graph)


def test_version_1_by_hand_keeps_its_results():
    expected = {
        "turn": np.array([[2, 0], [math.nan, 0.5]], ml_dtypes.bfloat16),
        "output_0": np.int64([2**63 - 2, 0]),
    }
    assert_same_outputs(outputs_of(Graph.load(FIXTURES["v1/by_hand"])), expected)
