"""Reductions in pwgraph's files and in cuDNN's."""

import json
import pickle
import re

import numpy as np
import pytest

from pwgraph import FormatError, Graph, ReductionMode
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.targets import REFERENCE

X = np.random.default_rng(0).standard_normal((2, 4, 8)).astype("f4")


def text_of(**node):
    return json.dumps({"nodes": [{"inputs": ["x"], **node}]})


def test_a_graph_comes_back_whole_and_has_version_2():
    g = Graph()
    x = g.tensor(name="x")
    g.reduction(x, "norm2", (0, -1), True, name="n", compute_data_type="float64")
    g.reduction(x, "amax").set_dim([None, 1, 1])
    g.reduction(x, "add", [])
    assert json.loads(g.to_json())["format_version"] == 2
    for copy in (Graph.from_json(g.to_json()), pickle.loads(pickle.dumps(g))):
        assert copy._frozen().program == g._frozen().program
    assert "NORM2" in g._repr_svg_()


def test_one_axis_needs_no_list():
    assert_same_bits(REFERENCE.result(Graph.from_json(text_of(reduction="max", axis=-1)), X), X.max(-1))


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({}, "the field 'mode' is missing"),
        ({"mode": "abs", "reduction": "add"}, "either 'mode' or 'reduction'"),
        ({"mode": "abs", "keepdims": True}, "keepdims: only a reduction has this field"),
        ({"mode": "avg"}, "a node with 'reduction' for 'mode'"),
        ({"reduction": "total"}, "unknown reduction mode 'total'"),
        ({"reduction": None}, "expected a reduction mode"),
        ({"reduction": "add", "axis": "last"}, "expected a whole number"),
        ({"reduction": "add", "attributes": {"axis": 1}}, "a reduction has no attributes"),
        ({"reduction": "add", "inputs": ["x", "y"]}, "expected 1 operand"),
    ],
)
def test_a_wrong_node_is_refused_with_its_place(node, message):
    with pytest.raises(FormatError, match=rf"nodes\[0\].*{re.escape(message.removeprefix('keepdims: '))}"):
        Graph.from_json(text_of(**node))


def cudnn_graph(keepdims=True):
    g = Graph()
    x = g.tensor(X.shape, data_type="float32", name="x")
    for mode in ReductionMode:
        g.reduction(x * 2, mode, (0, 2), keepdims).set_name(mode.name)
    return g


@pytest.mark.parametrize("form", ["cudnn-1.0", "cudnn-2.0"])
def test_cudnns_forms_keep_the_results(form):
    text = cudnn_graph().to_json(form)
    node = json.loads(text)["nodes"][1]
    assert node.keys() == {"tag", "name", "mode", "compute_data_type", "is_deterministic", "inputs", "outputs"}
    assert (node["tag"], *node["inputs"], *node["outputs"]) == ("REDUCTION", "X", "Y")
    assert_same_outputs(REFERENCE.run(Graph.from_json(text), X), REFERENCE.run(cudnn_graph(), X))


def test_cudnns_forms_cannot_drop_axes():
    with pytest.raises(FormatError, match="Pass keepdims=True"):
        cudnn_graph(keepdims=False).to_json("cudnn-2.0")
