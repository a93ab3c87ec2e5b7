"""The stated limits, and long graphs below them."""

import json

import numpy as np
import pytest

from pwgraph import FormatError, Graph
from tests.graph.formats.support import cudnn_document, refusal

NODE = {"mode": "NEG", "inputs": ["x"]}


def test_a_chain_of_50000_nodes_listed_backwards_loads_and_runs():
    nodes = [{"mode": "NEG", "inputs": [f"t{n}"], "output": f"t{n + 1}"} for n in reversed(range(50_001))]
    graph = Graph.from_json(json.dumps({"nodes": nodes}))
    assert graph.execute({"t0": np.int8([5])}, backend="numpy").tolist() == [-5]


def test_a_long_cycle_is_reported_briefly():
    nodes = [{"mode": "NEG", "inputs": [f"t{n}"], "output": f"t{(n + 1) % 5000}"} for n in range(5000)]
    message = refusal({"nodes": nodes})
    assert "cycle" in message and len(message) < 200


@pytest.mark.parametrize("document", [{}, cudnn_document("v1_35_1_mod")], ids=["ours", "cudnn"])
def test_too_many_nodes(document):
    assert "100,001 entries, and the limit is 100,000" in refusal({**document, "nodes": [{}] * 100_001})


def test_a_flood_of_objects_is_refused_unparsed():
    assert "limit of 100,000 nodes" in refusal('{"nodes": [' + "{}," * 2_000_000)


def test_the_size_limit_is_exact(tmp_path):
    text, path = json.dumps({"nodes": [NODE]}), tmp_path / "graph.json"
    assert Graph.from_json(text.ljust(64 * 2**20)).execute({"x": 1}) == -1
    assert "64 MiB" in refusal(text.ljust(64 * 2**20 + 1))
    with path.open("wb") as file:
        file.truncate(2**30)
    with pytest.raises(FormatError, match="64 MiB"):
        Graph.load(path)


@pytest.mark.parametrize(
    "text", ["[" * 65 + "]" * 65, "[" * 10**6, '{"a":' * 10**5, '{"a": "]]]", "b": ' + "[" * 999], ids=len
)
def test_deep_nesting(text):
    assert "deeper than the limit of 64" in refusal(text)


def test_brackets_in_a_name_are_not_nesting():
    name = '\\"' + "[" * 200
    assert Graph.from_json(json.dumps({"name": name, "nodes": [NODE]})).name == name


def test_too_many_axes():
    assert "the limit is 32" in refusal({"inputs": [{"name": "x", "dim": [1] * 33}], "nodes": [NODE]})
    assert "limit of 32" in refusal({"inputs": [{"name": "x", "data": np.ones([1] * 33).tolist()}], "nodes": [NODE]})


def test_too_many_digits():
    assert "limit of 400 digits" in refusal('{"nodes": [{"mode": "NEG", "inputs": [' + "9" * 10_000 + "]}]}")


def test_a_huge_declared_shape_allocates_nothing():
    graph = Graph.from_json(json.dumps({"inputs": [{"name": "x", "dim": [2**62, 2**62]}], "nodes": [NODE]}))
    assert graph.compile().input_names == ("x",)
    assert "so large" in refusal({"inputs": [{"name": "x", "dim": [0, 2**62, 2**62], "data": []}], "nodes": [NODE]})
