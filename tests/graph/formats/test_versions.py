"""Files of every format version load for ever. Add fixtures; never edit or remove one."""

import hashlib
import json
import math

import ml_dtypes
import numpy as np
import pytest

from pwgraph import DataType, Graph
from pwgraph._formats.native import models
from pwgraph._formats.native.models import FORMAT_VERSION
from pwgraph._modes import RECORDS
from tests.graph.formats.frozen import GRAPHS, inputs_and_outputs, results_file
from tests.graph.formats.support import VERSION_FIXTURES, outputs_of, program_of
from tests.support.bits import assert_each, assert_same_bits, assert_same_outputs

FIXTURES = {f"{path.parent.name}/{path.stem}": path for path in VERSION_FIXTURES}

# Of each file with its results. Users hold files like these: if one fails, mend the code, and leave its line alone.
DIGESTS = {
    "v1/by_hand.json": "e2ea1352ca3461000c0d732fa4428482",
    "v1/cudnn/form_1.json": "f25f6fd2bbedfb66a78a10a5b706954a",
    "v1/cudnn/form_2.json": "1768e414b3d0ea94bd9e9cd892b9cd23",
    "v1/saved_again.json": "04a0b9ac64967e202940d4f1531d0224",
    "v1/saved_declarations.json": "ea0fb8aef00a49db33202f47ed86f708",
    "v1/saved_every_field.json": "d99e86a9795501b46618d58f5bc721b9",
    "v1/saved_every_mode.json": "d90b7e2d3c30c7c9843d89626adc7d1a",
    "v1/saved_every_number.json": "08a4112bd440779b0d0b3c5a120507b7",
    "v1/saved_every_type.json": "3b6a144c9a1c529481665d2d21a71999",
    "v1/saved_floats.json": "4737989702f7dd88247843947104a39f",
}
ADD_ONE = (
    "Save a new file that has it, record its results with tests.graph.formats.frozen.freeze, and add it to DIGESTS."
)


def test_no_frozen_file_is_changed_or_removed():
    contents = {name: path.read_bytes() + results_file(path).read_bytes() for name, path in GRAPHS.items()}
    found = {name: hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:32] for name, text in contents.items()}
    assert found == DIGESTS


@pytest.mark.parametrize("name", DIGESTS)
def test_a_frozen_file_keeps_its_results(name):
    graph, (inputs, expected) = Graph.load(GRAPHS[name]), inputs_and_outputs(GRAPHS[name])
    program, actual = program_of(graph), outputs_of(graph, inputs)
    assert (list(graph.compile().input_names), list(actual)) == (list(inputs), list(expected))
    modes = {program.spec(value).name: program.node(value).mode for value in program.outputs}

    def check(output):
        if RECORDS[modes[output]].exact:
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
    assert {node["mode"] for node in nodes} == {mode.name for mode in RECORDS}, ADD_ONE
    attributes = {(mode.name, each.name) for mode, record in RECORDS.items() for each in record.attributes}
    assert {(node["mode"], name) for node in nodes for name in node.get("attributes", ())} == attributes, ADD_ONE
    assert {each.get("data_type") for each in inputs if "data" in each} == {None, *map(str, DataType)}, ADD_ONE
    assert {each["data_type"] for each in results} == set(map(str, DataType)), ADD_ONE


def test_every_version_has_fixtures():
    assert {path.parent.name for path in VERSION_FIXTURES} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("name", [name for name in FIXTURES if "/saved_" in name])
def test_a_saved_file_opens_whole(name):
    """By `repr`, which tells 1 from 1.0, and 0.0 from -0.0."""
    original = json.loads(FIXTURES[name].read_bytes())
    saved = json.loads(Graph.load(FIXTURES[name]).to_json())
    assert repr(saved) == repr({**original, "format_version": FORMAT_VERSION})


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
