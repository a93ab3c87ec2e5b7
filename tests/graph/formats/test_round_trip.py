"""Saving and loading lose nothing."""

import copy
import json
import math
import pickle
import subprocess
import sys

import numpy as np
import pytest

from pwgraph import DataType, FormatError, Graph, PointwiseMode
from pwgraph._ops import OPS
from tests.graph.formats.strategies import AWKWARD_NAMES
from tests.graph.formats.support import ROOT, SAMPLES, outputs_of, program_of
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.targets import ALL, on
from tests.support.values import TYPES, dtype, edges, every_value, random_bits


def reloaded(graph, **options):
    text = graph.to_json(**options)
    json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON"))
    return Graph.from_json(text)


@pytest.mark.parametrize("mode", PointwiseMode, ids=str)
def test_every_mode_and_attribute(mode):
    graph, record = Graph(), OPS[mode]
    attributes = {each.name: 1 if each.is_axis else 0.1 * (n + 1) for n, each in enumerate(record.attributes)}
    graph.pointwise(mode, *(graph.tensor() for _ in record.ports), **attributes)
    assert program_of(reloaded(graph)) == program_of(graph)


NUMBERS = [0, 0.0, -0.0, False, True, 1, 1.0, 0.1, 5e-324, sys.float_info.max, 2**53 + 1, -(2**63), 2**64 - 1, 2**200]


@pytest.mark.parametrize("number", [*NUMBERS, math.inf, -math.inf, math.nan, -math.nan], ids=repr)
def test_a_number_keeps_its_type_and_bits(number):
    graph = Graph()
    graph.copysign(graph.tensor(), number)
    assert program_of(reloaded(graph)) == program_of(graph)


def test_attributes_keep_infinities_and_the_sign_of_zero():
    graph = Graph()
    graph.relu(graph.tensor(), negative_slope=-0.0, lower_clip=-math.inf, upper_clip=math.inf)
    assert program_of(reloaded(graph)) == program_of(graph)


def test_declarations_and_the_order_of_inputs_and_outputs():
    graph = Graph("g", "float16", "float32", "float64", fast_math=True)
    z = graph.tensor([None, 3], [1, 8], "bfloat16", "z", uid=0)
    graph.tensor([], name="unused")
    a = graph.tensor([1], name="a", is_pass_by_value=True)
    graph.add(a, z, name="node").set_name("second").set_output().set_dim([2, None]).set_stride([1, 2]).set_uid(7)
    graph.neg(graph.abs(a))
    graph.mul(z, z, compute_data_type="float32").set_output().set_data_type("int8")
    assert program_of(reloaded(graph)) == program_of(graph)
    swapped = json.loads(graph.to_json())
    swapped["outputs"].reverse()
    assert reloaded(Graph.from_json(json.dumps(swapped))).compile().output_names == ("output_0", "second")


@pytest.mark.parametrize("name", [*AWKWARD_NAMES, "a\nb", "\x1b[31m\x9b\u202e", "😀", " ", "../x"], ids=ascii)
def test_any_name_is_kept_and_stays_visible_in_a_diff(name):
    graph = Graph(name)
    graph.neg(graph.abs(graph.tensor(name=name), name=name)).set_name(name + name)
    assert program_of(reloaded(graph)) == program_of(graph)
    assert all(line.isprintable() for line in graph.to_json().split("\n"))


def test_the_text_is_what_one_would_write_by_hand():
    graph = Graph()
    x = graph.tensor([None, 2], data_type="float32", name="角度")
    graph.relu(x % 360.0 + -math.inf, upper_clip=6).set_name("y")
    assert graph.to_json().splitlines() == [
        "{",
        '  "format_version": 1,',
        '  "inputs": [',
        '    {"name": "角度", "data_type": "float32", "dim": [null, 2]}',
        "  ],",
        '  "nodes": [',
        '    {"mode": "FLOOR_MOD", "inputs": ["角度", 360.0], "output": "%1"},',
        '    {"mode": "ADD", "inputs": ["%1", "-inf"], "output": "%2"},',
        '    {"mode": "RELU_FWD", "inputs": ["%2"], "output": "y", "attributes": {"upper_clip": 6.0}}',
        "  ],",
        '  "outputs": ["y"]',
        "}",
    ]


@pytest.mark.parametrize("name", TYPES)
def test_data_keeps_every_bit(name):
    small = name != "bool" and dtype(name).itemsize <= 2
    values = every_value(name) if small else np.append(edges(name), random_bits(name, 2000, np.random.default_rng(0)))
    graph = Graph()
    graph.identity(values, compute_data_type=name)
    [loaded] = reloaded(graph, include_data=True)._frozen().arrays.values()
    assert_same_bits(loaded, values)


def test_a_float32_whose_shortest_decimal_rounds_twice_keeps_its_bits():
    values = np.uint32([0x15AE43FD, 0x15AE43FE]).view(np.float32)
    graph = Graph()
    graph.identity(values)
    assert_same_bits(reloaded(graph, include_data=True).execute(), values)


def test_data_keeps_the_sign_of_a_nan():
    graph = Graph()
    graph.identity(np.float32([np.nan, -np.nan]))
    [loaded] = reloaded(graph, include_data=True)._frozen().arrays.values()
    assert np.signbit(loaded).tolist() == [False, True]


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 3), (2, 0), (2, 0, 3), (1, 1), (7, 2, 5), (1,) * 32], ids=str)
def test_data_keeps_its_shape(shape):
    values = np.arange(math.prod(shape), dtype=">f4").reshape(shape[::-1]).T
    graph = Graph()
    graph.neg(values)
    assert_same_bits(reloaded(graph, include_data=True).execute(), graph.execute())


@on(ALL)
def test_data_of_any_library_and_device(target):
    a, b = np.float32([[-7, 7], [0.1, -0.0]]).T, np.int32([3, -3])
    graph = Graph()
    graph.floor_mod(target.put(a), target.put(b))
    assert_same_bits(reloaded(graph, include_data=True).execute(), graph.execute(backend=target.backend))


@pytest.mark.parametrize(
    ("module", "function"),
    [("pandas", "Series"), ("xarray", "DataArray"), ("dask.array", "from_array"), ("numpy.ma", "array")],
)
def test_data_of_labelled_and_lazy_arrays(module, function):
    values = np.float32([-7, 0.1])
    graph = Graph()
    graph.neg(getattr(pytest.importorskip(module), function)(values))
    assert_same_bits(reloaded(graph, include_data=True).execute(), -values)


def test_a_bound_array_becomes_an_input_of_its_own_type():
    a = np.float64([-7, 7])
    graph = Graph(io_data_type="float16")
    graph.floor_mod(a, graph.tensor(name="b"))
    loaded = reloaded(graph)
    assert loaded.compile().input_names == ("b", "input_0")
    assert_same_outputs(outputs_of(loaded, {"input_0": a, "b": 3}), outputs_of(graph, {"b": 3}))


def test_a_numpy_scalar_is_a_typed_constant_through_any_number_of_trips():
    graph = Graph()
    graph.mul(graph.tensor(name="x"), np.float64(0.1))
    function = reloaded(reloaded(graph)).compile()
    assert function.input_names == ("x",)
    assert_same_bits(function(np.float32([3])), np.float64([3 * 0.1]))


WITH_DATA = """{
  "inputs": [{"name": "x", "data": [-7, 7]}, {"name": "k", "data": [3], "is_pass_by_value": true}],
  "nodes": [{"mode": "FLOOR_MOD", "inputs": ["x", "k"], "output": "y"}]
}"""
COPIES = {
    "itself": lambda graph: graph,
    "copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "pickle": lambda graph: pickle.loads(pickle.dumps(graph, protocol=4)),
}


def data_of(text):
    inputs = [{"name": each} if isinstance(each, str) else each for each in json.loads(text)["inputs"]]
    return {each["name"]: each.get("data") for each in inputs}


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_saving_a_loaded_file_keeps_its_data(sample, tmp_path):
    path = tmp_path / sample.name
    path.write_bytes(sample.read_bytes())
    Graph.load(path).save(path)
    assert program_of(Graph.load(path)) == program_of(Graph.load(sample))
    assert_same_outputs(outputs_of(Graph.load(path)), outputs_of(Graph.load(sample)))


@pytest.mark.parametrize("copied", COPIES.values(), ids=COPIES)
@pytest.mark.parametrize(
    ("options", "loaded", "bound"),
    [({}, [-7, 7], None), ({"include_data": True}, [-7, 7], [1, 2]), ({"include_data": False}, None, None)],
)
def test_whose_data_is_saved_after_edits_and_copies(options, loaded, bound, copied):
    graph = copied(Graph.from_json(WITH_DATA))
    graph.neg(np.int8([1, 2]))
    assert data_of(copied(graph).to_json(**options)) == {"x": loaded, "k": [3], "input_0": bound}


@pytest.mark.parametrize(
    "fields",
    [{"data": data} for data in ([1, 2], [1.0, "nan"], [True], [], [[], []], 2, 2.0)]
    + [{"dim": [None, 3], "data": []}],
    ids=str,
)
def test_saving_a_loaded_input_leaves_its_type_and_sizes_as_free_as_they_were(fields):
    inputs = [{"name": "x", **fields}]
    graph = Graph.from_json(json.dumps({"inputs": inputs, "nodes": [{"mode": "IDENTITY", "inputs": ["x"]}]}))
    assert repr(json.loads(graph.to_json())["inputs"]) == repr(inputs)
    other = np.ones((2, 3), np.float16)
    assert_same_bits(reloaded(graph).execute({"x": other}, backend="numpy"), other)


def test_cudnns_forms_do_not_drop_a_files_data_unasked():
    graph = Graph.from_json(WITH_DATA.replace("FLOOR_MOD", "MOD"))
    with pytest.raises(FormatError, match=r"input 'x' has shape \(2,\).*include_data=False"):
        graph.to_json("cudnn-2.0")
    assert reloaded(graph, format="cudnn-2.0", include_data=False).compile().input_names == ("x",)


def test_a_loaded_graph_can_be_built_on():
    graph = Graph.from_json('{"nodes": [{"mode": "NEG", "inputs": ["x"], "output": "y"}], "outputs": ["y"]}')
    graph.abs(graph.tensor(name="z")).set_name("w")
    assert graph.execute({"x": 1, "z": -2}) == (-1, 2)


def refused_graphs():
    mismatched, mistyped, long_named, long_number, wrong_array, masked = (Graph() for _ in range(6))
    mismatched.add(mismatched.tensor([2]), mismatched.tensor([3]))
    mistyped.exp(mistyped.tensor(), compute_data_type="int32")
    long_named.neg(long_named.tensor(name="x" * 1001))
    long_number.cmp_lt(long_number.tensor(), 10**5000)
    wrong_array.neg(np.broadcast_to(np.float32(0), (2**20, 2**20)))
    masked.neg(np.ma.array([1, 2], mask=[True, False]))
    return {
        "no mask": masked,
        "cannot broadcast": mismatched,
        "floating compute type": mistyped,
        "1,001 characters": long_named,
        "400 digits": long_number,
        "64 MiB": wrong_array,
    }


@pytest.mark.parametrize(("cause", "graph"), refused_graphs().items())
def test_save_refuses_what_load_would(cause, graph, tmp_path):
    with pytest.raises(FormatError, match=cause):
        graph.save(tmp_path / "graph.json", include_data=True)
    assert not list(tmp_path.iterdir())


def test_an_unknown_format_is_refused():
    graph = Graph()
    graph.cast(1, DataType.INT8)
    with pytest.raises(FormatError, match=r"Did you mean 'cudnn-2\.0'"):
        graph.to_json("cudnn2.0")


def test_pydantic_is_imported_only_for_files():
    script = "import sys, pwgraph; g = pwgraph.Graph(); g.neg(1); g.validate(); print('pydantic' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True) == "False\n"
