"""Files of every format version load for ever. Add fixtures; never edit or remove one."""

import json
import math

import ml_dtypes
import numpy as np
import pytest

from pwgraph import Graph
from pwgraph._formats.native.models import FORMAT_VERSION
from tests.formats.support import VERSION_FIXTURES, outputs_of, program_of
from tests.support.bits import assert_same_outputs

FIXTURES = {f"{path.parent.name}/{path.stem}": path for path in VERSION_FIXTURES}


def test_every_version_has_fixtures():
    assert {path.parent.name for path in VERSION_FIXTURES} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}


@pytest.mark.parametrize("name", [name for name in FIXTURES if "/saved_" in name])
def test_a_saved_file_opens_whole(name):
    """By `repr`, which tells 1 from 1.0, and 0.0 from -0.0."""
    original = json.loads(FIXTURES[name].read_bytes())
    saved = json.loads(Graph.load(FIXTURES[name]).to_json(include_data=True))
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
