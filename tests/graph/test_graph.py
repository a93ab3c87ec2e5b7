"""Building and running a graph: inputs, outputs, variant packs and `explain`."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

from pwgraph import DataType, Graph, PointwiseMode
from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import ALL, on

A, B = np.float32([-7, 7]), np.float32([3, -3])


@on(ALL)
def test_the_first_example(target):
    g = Graph()
    g.floor_mod(target.put(A), target.put(B))
    result = g.execute(backend=target.backend)
    assert target.holds(result)
    assert_same_bits(result, np.float32([2, -2]))


def test_type_and_shape_come_with_the_data():
    g = Graph()
    x = g.tensor(name="x")
    ((x + np.pi) % (2 * np.pi) - np.pi).set_name("wrapped")
    for a in (A, A.astype(np.float64).reshape(2, 1), A):
        assert_same_bits(g.execute({"x": a}), (a + np.pi) % (2 * np.pi) - np.pi)


def test_pointwise_takes_a_mode_or_its_name_and_attributes():
    g = Graph()
    g.pointwise(PointwiseMode.FLOOR_MOD, A, B)
    g.pointwise("mod", A, B)
    g.pointwise(PointwiseMode.RELU_FWD, A, negative_slope=0.5, relu_upper_clip=6)
    assert [x.tolist() for x in g.execute(backend="numpy")] == [[2, -2], [-1, 1], [-3.5, 6]]


def test_an_array_is_bound_by_reference_and_once():
    g, a = Graph(), A.copy()
    g.add(g.mul(a, a), a)
    assert repr(g) == "<Graph: 1 input, 2 nodes>"
    assert g.execute(backend="numpy").tolist() == [42, 56]
    a[:] = 1, 2
    assert g.execute(backend="numpy").tolist() == [2, 6]


def test_the_pack_replaces_a_bound_array_for_one_run():
    g = Graph()
    g.neg(A)
    assert g.execute({"input_0": B}, backend="numpy").tolist() == [-3, 3]
    assert g.execute(backend="numpy").tolist() == [7, -7]


def test_dropping_a_graph_frees_its_arrays_at_once():
    g, a = Graph(), A.copy()
    g.floor_mod(a, 3)
    result = g.execute()
    references = weakref.ref(a), weakref.ref(result)
    gc.disable()
    try:
        del g, a, result
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


def test_outputs_are_the_unread_results_in_order_of_creation():
    g = Graph()
    total = g.add(A, B)
    g.neg(A)
    g.mul(total, 2)
    assert [x.tolist() for x in g.execute(backend="numpy")] == [[7, -7], [-8, 8]]


def test_marked_outputs_come_in_order_of_creation_and_may_be_read():
    g = Graph()
    total = g.add(A, B)
    doubled = total * 2
    g.neg(doubled)
    doubled.set_output(True)
    total.set_output(True)
    assert [x.tolist() for x in g.execute(backend="numpy")] == [[-4, 4], [-8, 8]]
    total.set_output(False)
    assert g.execute(backend="numpy").tolist() == [-8, 8]


def test_a_graph_can_grow_after_a_run():
    g = Graph()
    total = g.add(A, B)
    assert g.execute(backend="numpy").tolist() == [-4, 4]
    abs(total)
    assert g.execute(backend="numpy").tolist() == [4, 4]


def test_automatic_names_avoid_the_users():
    g = Graph()
    first, second = g.tensor(), g.tensor(name="input_0")
    results = first + second, (first - second).set_name("output_0"), first * second
    assert [x.get_name() for x in (first, second, *results)] == [
        "input_1",
        "input_0",
        "output_1",
        "output_0",
        "output_2",
    ]


def test_the_pack_is_keyed_by_tensor_name_or_uid_and_may_hold_outputs():
    g = Graph()
    x, y, z = g.tensor(), g.tensor(name="y"), g.tensor().set_uid(7)
    total = x + y + z
    (x - y).set_name("difference")
    out = np.zeros(2, np.float32)
    for key in (total, "output_0", total.get_uid()):
        results = g.execute({x: A, "y": B, 7: 10, key: out}, backend="numpy")
        assert results[0] is out
        assert [result.tolist() for result in results] == [[6, 14], [-10, 10]]
        out[:] = 0


def test_workspace_and_handle_are_accepted():
    assert traced(lambda g, a: -a).execute({"a": A}, np.empty(0), 0, backend="numpy").tolist() == [7, -7]


def test_a_result_never_shares_memory_with_an_input_or_another_result():
    first, second = traced(lambda g, a: (+a, +a)).execute({"a": A})
    assert not (np.shares_memory(first, A) or np.shares_memory(first, second))


def test_free_sizes_come_from_the_data():
    g = Graph()
    total = g.tensor([None, 2], name="x") + g.tensor([2], name="y")
    assert total.get_dim() == [None, 2]
    for rows in (1, 5):
        assert g.execute({"x": np.zeros((rows, 2)), "y": B}, backend="numpy").shape == (rows, 2)


def test_declared_strides_do_not_bind_an_input():
    g = Graph()
    g.neg(g.tensor([2, 3], [1, 2], name="x"))
    x = np.arange(6.0).reshape(2, 3)
    assert_same_bits(g.execute({"x": x}, backend="numpy"), -x)


@on(ALL)
def test_tensor_like_declares_without_binding(target):
    g = Graph()
    x = g.tensor_like(target.put(np.zeros((3, 2), np.float16).T), name="x")
    assert (x.get_dim(), x.get_stride(), x.get_data_type()) == ([2, 3], [1, 2], DataType.FLOAT16)
    g.neg(x)
    assert g.compile().input_names == ("x",)


def test_a_graph_of_numbers_gives_a_0_d_array():
    g = Graph()
    g.floor_mod(-7, 3)
    assert_same_bits(g.execute(), np.array(2))


@pytest.mark.needs("cpu")
def test_the_result_is_of_the_first_library_that_is_not_numpy():
    import torch

    graph = traced(lambda g, a, b: a % b)
    for a, b in ((A, torch.tensor(B)), (torch.tensor(A), B)):
        result = graph.execute({"a": a, "b": b})
        assert isinstance(result, torch.Tensor) and result.tolist() == [2, -2]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda g: pickle.loads(pickle.dumps(g))])
def test_a_copy_is_independent(duplicate):
    g = Graph(io_data_type="float16")
    result = g.floor_mod(A, B)
    other = duplicate(g)
    g.neg(result)
    assert_same_bits(other.execute(backend="numpy"), np.float16([2, -2]))


def test_numpy_emits_no_warnings_whatever_the_callers_settings():
    graph = traced(
        lambda g, a: (a / 0, a % 0, g.log(a), g.exp(a * 1e30), g.cast(a / 0, "int8"), g.cast(a, "int8") // 0)
    )
    with np.errstate(all="raise"):
        assert graph.execute({"a": A}, backend="numpy")[4].tolist() == [-128, 127]
        assert set(np.geterr().values()) == {"raise"}


def test_a_copy_remembers_that_its_outputs_were_marked():
    g = Graph()
    g.neg(np.float32([1])).set_output(True)
    twin = copy.deepcopy(g)
    twin.abs(np.float32([2]))
    assert twin.execute(backend="numpy").tolist() == [-1]


def test_repr_counts_in_the_singular_too():
    graph = Graph("g")
    negated = -graph.tensor()
    assert repr(graph) == "<Graph 'g': 1 input, 1 node>"
    graph.add(negated, graph.tensor())
    assert repr(graph) == "<Graph 'g': 2 inputs, 2 nodes>"


@pytest.mark.parametrize(
    ("dtype", "mode", "number", "expected"),
    [("float16", "exp", 20, np.inf), ("uint8", "log", 0.5, 0), ("int8", "neg", 300, -44), ("int32", "sqrt", -1, 0)],
)
def test_an_output_of_numbers_alone_is_converted_to_the_io_type(dtype, mode, number, expected):
    g = Graph(io_data_type=dtype)
    g.pointwise(mode, number)
    assert_same_bits(g.execute(), np.array(expected, dtype))
