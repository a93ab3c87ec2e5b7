"""Files that cuDNN's frontend wrote."""

import json

import numpy as np
import pytest

from pwgraph import FormatError, Graph
from tests.graph.formats.support import (
    CUDNN_FOLDER,
    CUDNN_INDEX,
    CUDNN_LOADING,
    cudnn_document,
    cudnn_inputs,
    outputs_of,
    program_of,
    refusal,
)
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.targets import CPU, GPU_TORCH, REFERENCE, on

CAUSES = {
    "v1_14_1_matmul_bias.json": "'MATMUL' node",
    "v1_18_0_duplicate_node_names.json": "writes 'step::OUT_0' too",
    "v1_35_1_inspection_dump.json": r"inspection dump.*validate\(\)",
}
each_loading_file = pytest.mark.parametrize("entry", CUDNN_LOADING, ids=lambda entry: entry["file"])


def test_the_index_covers_every_file():
    assert {path.name for path in CUDNN_FOLDER.glob("v*.json")} == {entry["file"] for entry in CUDNN_INDEX}
    assert {entry["file"] for entry in CUDNN_INDEX if entry["expect"] == "refuse"} == set(CAUSES)


@each_loading_file
def test_a_file_computes_what_the_index_says(entry):
    check_against_the_index(entry, REFERENCE)


@on([CPU, GPU_TORCH])
@pytest.mark.parametrize("part", ["embedded_scalars", "bf16_const", "causal_mask", "nhwc_output_reused"])
def test_scalars_and_layouts_reach_the_compiled_backends(part, target):
    check_against_the_index(next(entry for entry in CUDNN_LOADING if part in entry["file"]), target)


def check_against_the_index(entry, target):
    graph, inputs = Graph.load(CUDNN_FOLDER / entry["file"]), cudnn_inputs(entry)
    assert graph.compile().input_names == tuple(inputs)
    results, program = target.run(graph, *inputs.values()), program_of(graph)
    assert list(results) == list(entry["outputs"])
    for value, (name, expression) in zip(program.outputs, entry["outputs"].items(), strict=True):
        with np.errstate(all="ignore"):
            expected = eval(expression, {"np": np}, inputs)
        record = program.node(value).op
        if record.exact:
            assert_same_bits(results[name], expected)
        else:
            assert results[name].dtype == expected.dtype
            np.testing.assert_array_max_ulp(results[name], expected, record.accuracy.max_ulp)


@pytest.mark.parametrize(("name", "cause"), CAUSES.items())
def test_a_file_is_refused_with_the_cause(name, cause):
    with pytest.raises(FormatError, match=f"{name}.*{cause}"):
        Graph.load(CUDNN_FOLDER / name)


@each_loading_file
def test_a_file_converts_to_our_format_with_its_constants(entry):
    graph = Graph.load(CUDNN_FOLDER / entry["file"])
    converted = Graph.from_json(graph.to_json())
    assert program_of(converted) == program_of(graph)
    assert_same_outputs(outputs_of(converted, cudnn_inputs(entry)), outputs_of(graph, cudnn_inputs(entry)))


def loaded(document):
    return Graph.from_json(json.dumps(document))


@pytest.mark.parametrize("name", ["v1_14_1_mod", "v1_35_1_mod"])
def test_floor_mod(name):
    document = cudnn_document(name)
    document["nodes"][0]["mode"] = "FLOOR_MOD"
    a, b = cudnn_inputs(next(entry for entry in CUDNN_INDEX if entry["file"] == f"{name}.json")).values()
    assert_same_bits(loaded(document).compile()(a, b), np.remainder(a, b))


def test_uids_and_strides_are_kept():
    x = np.ones((1, 4, 8), np.float32)
    quotient = np.empty_like(x)
    assert loaded(cudnn_document("v1_26_0_some_uids_two_outputs")).execute({101: x, "b": x, 7: quotient})[0] is quotient
    x, b = np.ones((2, 4, 3, 5), np.float32), np.ones((1, 4, 1, 1), np.float32)
    assert loaded(cudnn_document("v1_14_1_nhwc_bias_relu")).compile()(x, b).strides == (240, 4, 80, 16)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["t", "t", "t"], ("t", "t_0", "t_1")),
        (["t", "t", "t_0"], ("t", "t_1", "t_0")),
        (["out", "", "out"], ("out_0", "input_0", "out")),
        (["", "", ""], ("input_0", "input_1", "output_0")),
    ],
)
def test_tensors_that_only_uids_tell_apart_get_names(names, expected):
    document = cudnn_document("v1_35_1_mod")
    for tensor, name in zip(document["tensors"], names, strict=True):
        tensor["name"] = name
    function = loaded(document).compile()
    assert function.input_names + function.output_names == expected


def compiled(data_type, raw):
    value = {"type": data_type, "raw": raw}
    return {"pass_by_value": None, "has_compile_time_constant": True, "compile_time_constant_value": value}


@pytest.mark.parametrize(
    ("data_type", "fields", "number"),
    [
        ("INT64", {"pass_by_value": {"index": 0, "value": -(2**40)}}, -(2**40)),
        ("INT32", {"pass_by_value": {"index": 1, "value": -3}}, -3),
        ("HALF", {"pass_by_value": {"index": 2, "value": "40200000"}}, 2.5),
        ("BFLOAT16", {"pass_by_value": {"index": 5, "value": "BFC00000"}}, -1.5),
        (None, {"pass_by_value": {"index": 3, "value": "80000000"}}, -0.0),
        ("INT32", compiled("INT32", "FFFFFFFD"), -3),
        ("INT64", compiled("INT64", "0000000100000000"), 2**32),
        ("HALF", compiled("HALF", "4100"), 2.5),
        ("BFLOAT16", compiled("BFLOAT16", "3FC0"), 1.5),
        ("DOUBLE", compiled("DOUBLE", "3FB999999999999A"), 0.1),
    ],
)
def test_every_kind_of_embedded_scalar(data_type, fields, number):
    document = cudnn_document("v1_35_1_cpp_double_const")
    document["nodes"][0]["mode"] = "MUL"
    document["tensors"][0] |= {"data_type": data_type, **fields}
    assert_same_bits(loaded(document).compile()(np.ones((1, 4, 8))), np.full((1, 4, 8), number, np.float64))


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("json_version",), "3.0", "upgrade pwgraph"),
        (("nodes", 0, "mode"), "FLOORMOD", "Did you mean 'FLOOR_MOD'"),
        (("nodes", 0, "mode"), "ABS", "ABS: expected 1 operand"),
        (("nodes", 0, "swish_beta"), 2.5, "8 hex digits"),
        (("nodes", 0, "swish_beta"), "3F800000", "no attribute 'swish_beta'"),
        (("nodes", 0, "swich_beta"), None, "Did you mean 'swish_beta'"),
        (("nodes", 0, "inputs"), {"IN_0": 1, "IN_2": 2}, "IN_1 is not"),
        (("nodes", 0, "inputs", "IN_1"), 9, "no tensor has the uid 9"),
        (("nodes", 0, "inputs", "IN_1"), 2, "no node reads or writes"),
        (("nodes", 0, "inputs"), {"IN_0": 1, "IN_1": "x"}, "has no key 'x'"),
        (("tensors", 0, "dim"), [1, 1, 8], "every dim 1"),
        (("tensors", 0, "data_type"), "FLOAT", "cannot hold its value 0.1"),
        (("tensors", 0, "has_compile_time_constant"), True, "go together"),
        (("tensors", 0, "pass_by_value", "index"), 6, "from 0 to 5, got 6"),
        (("tensors", 1, "uid"), 1, "also that of tensors[0]"),
        (("tensors", 1, "is_virtual"), True, "no node writes it"),
        (("tensors", 1, "data_type"), "FP4_E2M1", "unknown data type 'FP4_E2M1'"),
        (("tensors", 1, "reordering_type"), "F16x16", "not one that strides describe"),
        (("tensors", 1, "ragged_offset_uid"), 5, "ragged"),
        (("tensors", 2, "is_virtual"), True, "no output"),
        (("tensors", 2, "is_pass_by_value"), True, "Only inputs can"),
        (("tensors", 2, "dim"), [1, 4, 1], "is declared with dim"),
    ],
)
def test_what_cannot_be_run_as_written_is_refused(place, value, cause):
    parent = document = cudnn_document("v1_35_1_cpp_double_const")
    for step in place[:-1]:
        parent = parent[step]
    parent[place[-1]] = value
    assert cause in refusal(document)


@pytest.mark.parametrize("holder", ["node", "context"])
def test_a_comparison_that_computes_in_boolean_compares_values(holder):
    graph = Graph(compute_data_type="float32")
    graph.cmp_gt(*(graph.tensor([3], data_type="int64", name=name) for name in "ab"))
    document = json.loads(graph.to_json("cudnn-2.0"))
    document["nodes"][0]["compute_data_type"] = "BOOLEAN" if holder == "node" else None
    document["context"]["compute_data_type"] = "FLOAT" if holder == "node" else "BOOLEAN"
    pack = {"a": np.int64([2, 0, 2**40 + 1]), "b": np.int64([1, -1, 2**40])}
    assert Graph.from_json(json.dumps(document)).execute(pack, backend="numpy").tolist() == [True] * 3


def written_with(function, **dims):
    """From `x` of shape (2, 3) to a column-major `y`, with these results declared anew."""
    graph = Graph(io_data_type="float32")
    function(graph, graph.tensor([2, 3], name="x")).set_name("y").set_output().set_stride([1, 2])
    document = json.loads(graph.to_json("cudnn-2.0"))
    for tensor in document["tensors"]:
        if dim := dims.get(tensor["name"]):
            tensor |= {"dim": dim, "stride": [6] * (len(dim) - 2) + tensor["stride"]}
    return document


@pytest.mark.parametrize("backwards", [False, True])
@pytest.mark.parametrize("names", ["y", "t", "ty"])
def test_a_result_loses_its_extra_leading_ones(names, backwards):
    document = written_with(lambda g, x: (-x).set_name("t") + 1, **{name: [1, 1, 2, 3] for name in names})
    document["nodes"] = document["nodes"][:: -1 if backwards else 1]
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    result = loaded(document).execute({"x": x}, backend="numpy")
    assert_same_bits(result, 1 - x)
    assert result.strides == (4, 8)


def test_other_extra_axes_are_refused():
    assert "declared with dim (4, 2, 3)" in refusal(written_with(Graph.neg, y=[4, 2, 3]))
    indexed = written_with(lambda g, x: g.gen_index(abs((-x).set_name("t")), 1), t=[1, 2, 3])
    assert "declared with dim (1, 2, 3)" in refusal(indexed)


def test_an_unused_node_and_its_input_are_kept():
    def with_an_unused_node(graph, x):
        graph.abs(graph.tensor([2, 3], name="spare"))
        return -x

    function = loaded(written_with(with_an_unused_node)).compile()
    assert (function.input_names, function.output_names) == (("spare", "x"), ("y",))
