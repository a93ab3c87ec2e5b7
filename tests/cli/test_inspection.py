"""`pwgraph validate`, `pwgraph explain`, `--help` and `--version`."""

import json
from pathlib import Path

import numpy as np
import pytest

from pwgraph import __version__
from tests.graph.formats.support import CUDNN_FOLDER, CUDNN_LOADING, ROOT, SAMPLES


def written(inputs, *nodes, **fields):
    Path("g.json").write_text(json.dumps({"inputs": inputs, "nodes": nodes, **fields}))
    return "g.json"


def test_version(succeeds):
    assert succeeds("--version") == f"pwgraph {__version__}\n"


@pytest.mark.parametrize("name", ["run", "explain", "validate"])
def test_help_has_examples_that_run(name, succeeds, monkeypatch):
    assert name in succeeds("--help")
    monkeypatch.chdir(ROOT)
    examples = [line.split()[1:] for line in succeeds(name, "--help").splitlines() if "samples/floor_mod" in line]
    assert examples and all(succeeds(*example) for example in examples)


def test_validate_lists_the_inputs_and_outputs(succeeds):
    inputs = [{"name": "x", "dim": [None, 2], "data_type": "f16"}, {"name": "k", "data": 2}]
    assert succeeds("validate", written(inputs, {"mode": "cmp_lt", "inputs": ["x", "k"]})).splitlines() == [
        "g.json: valid, 1 node",
        "  input 'x': float16, (None, 2)",
        "  input 'k': int64, (), with data",
        "  output 'output_0': bool, (None, 2)",
        "  not checked: the types and sizes that come with the data",
    ]


def test_validate_finds_a_number_that_does_not_fit(fails):
    message = fails("validate", written([{"name": "x", "data_type": "int8"}], {"mode": "ADD", "inputs": ["x", 300]}))
    assert "g.json" in message and "300 does not fit int8" in message


def node(mode, *inputs, **fields):
    return {"mode": mode, "inputs": inputs, **fields}


@pytest.mark.parametrize(
    ("inputs", "nodes", "cause"),
    [
        (["x"], [node("BITWISE_AND", "x", 2.5)], "not defined on floats"),
        (["x"], [node("EXP", "x", output="e"), node("BITWISE_INVERT", "e")], "not defined on floats"),
        (["x", "y"], [node("DIV", "x", "y", output="q"), node("BITWISE_OR", "q", "y")], "not defined on floats"),
        (["x", {"name": "n", "data_type": "int8"}], [node("NEG", "x"), node("ADD", "n", 300)], "300 does not fit"),
    ],
)
def test_validate_refuses_an_untyped_file_that_cannot_run(inputs, nodes, cause, fails):
    message = fails("validate", written(inputs, *nodes))
    assert "g.json: no types of 'x'" in message and cause in message


def test_validate_passes_a_file_that_only_a_mix_of_types_can_run(succeeds):
    nodes = [node("BITWISE_LEFT_SHIFT", "n", 1), node("ADD", "x", 2**70)]
    report = succeeds("validate", written(["n", "x"], *nodes))
    assert "come with the data" in report and "None that was tried" not in report
    np.savez("in.npz", n=np.int8([1]), x=np.float32([1]))
    assert "[2]" in succeeds("run", "g.json", "in.npz", "--backend", "numpy")


def test_validate_passes_a_file_that_only_a_python_number_can_run(succeeds):
    assert ": valid" in succeeds("validate", written(["x"], node("ADD", "x", 300), compute_data_type="int8"))
    assert "301" in succeeds("run", "g.json", "x=1", "--backend", "numpy")


def test_validate_says_when_there_are_too_many_types_to_try(succeeds):
    names = [f"x{n}" for n in range(50)]
    report = succeeds("validate", written(names, *(node("BITWISE_AND", name, 2.5) for name in names)))
    assert "None that was tried can run: bitwise_and 'output_0' of 'x0'" in report


def test_validate_goes_on_after_a_wrong_file(command):
    Path("wrong.json").write_text("{")
    outcome = command("validate", "wrong.json", "absent.json", SAMPLES[0])
    assert outcome.status == 2 and ": valid, " in outcome.out
    assert [line.split()[1] for line in outcome.err.splitlines()] == ["wrong.json,", "absent.json:"]


@pytest.mark.parametrize("name", ["run", "explain", "validate"])
def test_a_missing_or_wrong_graph_file(name, fails):
    assert fails(name, "absent.json") == "pwgraph: absent.json: No such file or directory."
    assert "'MATMUL' node" in fails(name, CUDNN_FOLDER / "v1_14_1_matmul_bias.json")


@pytest.mark.parametrize("path", SAMPLES + [CUDNN_FOLDER / x["file"] for x in CUDNN_LOADING], ids=lambda x: x.name)
def test_explain_needs_no_inputs(path, succeeds):
    assert "backend: numpy" in succeeds("explain", path, "--backend", "numpy")


@pytest.mark.parametrize(
    ("inputs", "mode", "assumed"),
    [
        (["a", "b"], "FLOOR_MOD", "'b': float32 (1024,)"),
        (["a", "b"], "BITWISE_AND", "'b': int32 (1024,)"),
        ([{"name": "a", "dim": [None, 3], "data_type": "bf16"}, "b"], "ADD", "'a': bfloat16 (1024, 3)"),
        ([{"name": "a", "dim": [5, None]}, {"name": "b", "dim": [None, 7]}], "ADD", "'b': float32 (5, 7)"),
        ([{"name": "a", "dim": [2**20, 2**20]}, "b"], "ADD", "'b': float32 (1048576, 1048576)"),
    ],
)
def test_explain_says_what_it_assumes(inputs, mode, assumed, succeeds):
    assert assumed in succeeds("explain", written(inputs, {"mode": mode, "inputs": ["a", "b"]}))


def test_explain_assumes_the_axes_that_gen_index_needs(succeeds):
    indexed = node("GEN_INDEX", "x", attributes={"axis": 2})
    assert "'x': float32 (2, 1024, 1024)" in succeeds("explain", written(["x"], indexed))


def test_explain_takes_inputs(succeeds):
    np.save("a.npy", np.zeros((5, 2), np.int16))
    report = succeeds("explain", written(["a", "b"], {"mode": "MOD", "inputs": ["a", "b"]}), "a=a.npy", "b=3")
    assert "assumed" not in report and "int16 (5, 2)" in report


@pytest.mark.parametrize("backend", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ["cpu", "cupy"]])
def test_no_text_of_a_file_reaches_generated_source(backend, succeeds):
    marked = node("FLOOR_MOD", "MARK1", 3, output="MARK2", name="MARK3")
    report = succeeds("explain", written(["MARK1"], marked, name="MARK4"), "--backend", backend)
    source = report.partition("source:")[2]
    assert "floor_mod" in source and "MARK" not in source
