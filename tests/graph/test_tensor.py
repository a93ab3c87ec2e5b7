"""A tensor's operators, setters and getters."""

import operator

import numpy as np
import pytest

from pwgraph import DataType, Graph, GraphError, Tensor
from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import REFERENCE
from tests.support.values import pairs

A, B = np.int32([-7, 7, 3, 12]), np.int32([3, 2, 3, 5])
BINARY = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "and_",
    "or_",
    "xor",
    "lshift",
    "rshift",
    "eq",
    "ne",
    "lt",
    "le",
    "gt",
    "ge",
]


@pytest.mark.parametrize("name", BINARY)
def test_binary_operators_are_numpys_with_a_tensor_on_either_side(name):
    function = getattr(operator, name)
    for other in (B, 5, np.int32(5), np.array(5, np.int32)):
        for order in (1, -1):
            g = Graph()
            assert isinstance(function(*(g.tensor(name="x"), other)[::order]), Tensor)
            assert_same_bits(g.execute({"x": abs(A)}, backend="numpy"), function(*(abs(A), other)[::order]))
    assert_same_bits(REFERENCE.result(traced(lambda g, a, b: function(a, b)), A, B), function(A, B))


@pytest.mark.parametrize("name", ["add", "sub", "truediv", "floordiv", "mod", "lt", "eq", "and_", "pow"])
def test_a_torch_tensor_on_the_left_defers(name):
    import torch

    g, function = Graph(), getattr(operator, name)
    assert isinstance(function(torch.tensor(A), g.tensor(name="x")), Tensor)
    assert_same_bits(g.execute({"x": B}, backend="numpy"), function(A, B))


@pytest.mark.parametrize("function", [operator.neg, operator.pos, abs, operator.invert])
def test_unary_operators(function):
    assert_same_bits(REFERENCE.result(traced(lambda g, a: function(a)), A), function(A))


def test_bit_operators_are_logical_on_bool():
    def logic(g, a, b):
        return a & b, a | b, a ^ b, ~a

    for actual, expected in zip(
        REFERENCE.run(traced(logic), A > 0, B > 2).values(), logic(0, A > 0, B > 2), strict=True
    ):
        assert_same_bits(actual, expected)


def test_squares_and_cubes_are_multiplies():
    a = pairs("float32")[0]
    square, cube = REFERENCE.run(traced(lambda g, a: (a**2, a**3)), a).values()
    with np.errstate(all="ignore"):
        assert_same_bits(square, a * a)
        assert_same_bits(cube, a * a * a)


def test_tensors_are_dictionary_keys_without_adding_nodes():
    g = Graph()
    tensors = [g.tensor() for _ in range(50)]
    places = {tensor: place for place, tensor in enumerate(tensors)}
    assert [places[tensor] for tensor in tensors] == list(range(50))
    assert tensors[0] != "x" and "0 nodes" in repr(g)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda g, x, y: bool(x),
        lambda g, x, y: x if x > 0 else y,
        lambda g, x, y: x if (x + 1) * 2 > y else y,
        lambda g, x, y: 0 < x < 5,
        lambda g, x, y: max(x, y),
        lambda g, x, y: x in [y],
        lambda g, x, y: not g.cmp_gt(x, y),
        lambda g, x, y: (x > 0) and (y > 0),
    ],
)
def test_truth_testing_raises_and_leaves_no_output_behind(mistake):
    g = Graph()
    x = g.tensor(name="x")
    y = x % 3
    with pytest.raises(GraphError, match="binary_select"):
        mistake(g, x, y)
    assert_same_bits(g.execute({"x": A}, backend="numpy"), A % 3)


def test_a_condition_that_was_tested_can_still_be_used():
    g = Graph()
    x = g.tensor(name="x")
    condition = x + 1 > 0
    with pytest.raises(GraphError):
        bool(condition)
    g.binary_select(x, 0, condition)
    assert g.execute({"x": A}, backend="numpy").tolist() == [0, 7, 3, 12]


@pytest.mark.parametrize("convert", [np.asarray, np.cumsum, float, int, len, list])
def test_a_tensor_does_not_pass_for_data(convert):
    with pytest.raises((GraphError, TypeError)):
        convert(Graph().tensor())


def test_setters_chain_and_getters_read_back():
    x = Graph().tensor()
    assert (x.get_dim(), x.get_stride(), x.get_data_type(), x.get_is_pass_by_value()) == (None, None, None, False)
    assert x.set_dim((1, 1)).set_stride((1, 1)).set_data_type("half").set_name("x").set_uid(9) is x
    assert (x.get_dim(), x.get_stride(), x.get_name(), x.get_uid()) == ([1, 1], [1, 1], "x", 9)
    assert x.get_data_type() is DataType.FLOAT16 and x.set_is_pass_by_value(True).get_is_pass_by_value()


def test_a_results_shape_and_type_follow_from_declarations_and_bound_arrays():
    g = Graph()
    total = g.tensor([5, 1], data_type="int8") + np.zeros(3, np.uint8)
    mask = total > 0
    assert (total.get_dim(), total.get_data_type(), mask.get_data_type()) == ([5, 3], DataType.INT16, DataType.BOOL)
    assert (total.get_is_virtual(), mask.get_is_virtual()) == (True, False)
    assert not total.set_is_virtual(False).get_is_virtual()


def test_an_automatic_uid_makes_way_for_the_users():
    g = Graph()
    x, y = g.tensor(), g.tensor()
    taken = x.get_uid()
    assert y.set_uid(taken).get_uid() == taken != x.get_uid()


def test_a_name_is_free_again_after_renaming():
    g = Graph()
    g.tensor(name="x").set_name("y")
    assert g.tensor(name="x").get_name() == "x"


def test_a_tested_result_that_is_still_held_stays_an_output():
    g = Graph()
    x = g.tensor(name="x")
    y, _ = x + 1, x * 2
    with pytest.raises(GraphError):
        bool(y)
    assert g.compile().output_names == ("output_0", "output_1")


def test_a_tested_condition_is_no_output_even_as_the_only_node():
    g = Graph()
    with pytest.raises(GraphError):
        bool(g.tensor() > 0)
    with pytest.raises(GraphError, match="no nodes"):
        g.compile()
