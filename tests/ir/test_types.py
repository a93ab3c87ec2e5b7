"""Naming types, promotion, and declared compute and output types."""

import enum
import itertools

import ml_dtypes
import numpy as np
import pytest

from pwgraph import DataType, Graph, GraphError
from tests.support.bits import assert_same_bits
from tests.support.modes import VARIANTS, traced
from tests.support.targets import REFERENCE
from tests.support.values import FLOAT8S, INTEGERS, TYPES, as_type, is_float


def result(function, *inputs, **settings):
    return REFERENCE.result(traced(function, **settings), *inputs)


def one(name):
    return as_type([1], name)


@pytest.mark.parametrize("name", TYPES)
def test_a_type_has_many_spellings(name):
    import torch

    scalar_type = getattr(ml_dtypes, name, None) or getattr(np, name)
    for spelling in (name, DataType(name), scalar_type, np.dtype(scalar_type), getattr(torch, name)):
        assert Graph(io_data_type=spelling).io_data_type.value == name


def test_cudnns_types_are_known_by_name():
    names = {"HALF": "float16", "FLOAT": "float32", "DOUBLE": "float64", "BOOLEAN": "bool", "FP8_E4M3": "float8_e4m3fn"}
    data_type = enum.Enum("data_type", [*names, "NOT_SET"])
    assert {name: DataType(data_type[name]).value for name in names} == names
    assert Graph(io_data_type=data_type.NOT_SET).io_data_type is None


@pytest.mark.parametrize("spelling", ["i8", "u8", "f8", np.floating, np.longdouble, "U3", object, 32])
def test_an_unknown_or_ambiguous_type_is_refused(spelling):
    """To NumPy, "i8" is int64."""
    with pytest.raises(GraphError, match="float32"):
        Graph(io_data_type=spelling)


def promoted(first, second):
    floats = {"float32" if name in FLOAT8S else name for name in (first, second) if is_float(name)}
    if floats:
        return floats.pop() if len(floats) == 1 else "float64" if "float64" in floats else "float32"
    common = np.promote_types(first, second).name
    return None if common == "float64" else common


@pytest.mark.parametrize("first", TYPES)
def test_promotion_of_every_pair(first):
    for second in TYPES:
        if promoted(first, second):
            assert result(lambda g, a, b: a * b, one(first), one(second)).dtype == promoted(first, second)
        else:
            with pytest.raises(GraphError, match=r"uint64.*compute_data_type"):
                result(lambda g, a, b: a * b, one(first), one(second))


@pytest.mark.parametrize("name", TYPES)
def test_a_python_number_takes_the_compute_type(name):
    own = promoted(name, name)
    expected = [(True, own), (1, "int64" if name == "bool" else own), (1.0, own if is_float(name) else "float64")]
    for number, wanted in expected:
        assert result(lambda g, a, n: a * n, one(name), number).dtype == wanted
        g = Graph()
        assert g.mul(one(name), number).get_data_type() is DataType(wanted)


def test_numpy_scalars_and_0_d_arrays_are_typed():
    for scalar in (np.float64(2), np.array(2.0)):
        assert result(lambda g, a, b: a * b, one("float16"), scalar).dtype == "float64"
        g = Graph()
        g.mul(one("float16"), scalar)
        assert g.execute(backend="numpy").dtype == "float64"


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_go_to_float64_where_a_float_is_needed(name):
    x = as_type([7], name)
    assert_same_bits(result(lambda g, a: a / g.cast(2, name), x), np.array([3.5]))
    assert_same_bits(result(lambda g, a: a % 2.5, x), np.array([2.0]))
    assert_same_bits(result(lambda g, a: g.sqrt(a), x), np.sqrt([7.0]))


def test_int64_and_uint64_meet_in_float64_for_true_division():
    assert_same_bits(result(lambda g, a, b: a / b, np.int64([-1]), np.uint64([2**63])), np.array([-(2.0**-63)]))


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_on_bool_alone_arithmetic_is_refused(variant):
    allowed = ("ADD", "MAX", "MUL", "MIN", "IDENTITY", "BINARY_SELECT", "BITWISE_AND", "BITWISE_OR", "BITWISE_XOR")
    g = Graph()
    variant.add_to(g, *[one("bool")] * 3)
    if variant.mode.name in (*allowed, "BITWISE_INVERT") or variant.record.rule.boolean:
        assert g.execute(backend="numpy").dtype == bool
    else:
        with pytest.raises(GraphError, match="bool"):
            g.execute(backend="numpy")


def test_a_nodes_compute_type_comes_before_the_graphs():
    x = np.int8([100])
    assert_same_bits(result(lambda g, a: a + a, x, compute_data_type="int16"), np.int16([200]))
    in_int8 = result(lambda g, a: g.add(a, a, compute_data_type="int8"), x, compute_data_type="int16")
    assert_same_bits(in_int8, np.int8([-56]))


def test_operands_are_converted_to_the_compute_type_first():
    assert_same_bits(result(lambda g, a: a + a, np.float32([2.9, 1e9]), compute_data_type="int8"), np.int8([4, -2]))
    assert_same_bits(result(lambda g, a: a - 2048, np.float32([2049]), compute_data_type="float16"), np.float16([0]))


def test_a_tensors_own_type_comes_before_the_graphs():
    settings = {"io_data_type": "float32", "intermediate_data_type": "int8"}
    x = np.float32([2.75])
    assert_same_bits(result(lambda g, a: (a * 2) * a, x, **settings), np.float32([13.75]))
    assert_same_bits(result(lambda g, a: (a * 2).set_data_type("float16") * a, x, **settings), np.float32([15.125]))
    assert_same_bits(result(lambda g, a: (a * 2).set_data_type("int64"), x, **settings), np.int64([5]))
    assert_same_bits(result(lambda g, a: a > 2, x, **settings), np.float32([1]))


def test_io_data_type_declares_only_untyped_unbound_inputs():
    g = Graph(io_data_type="float16")
    g.tensor(name="x") + g.tensor(data_type="int8", name="y") + np.float64([0.5])
    assert_same_bits(g.execute({"x": one("float16"), "y": one("int8")}, backend="numpy"), np.float16([2.5]))
    with pytest.raises(GraphError, match="'x': expected float16, as declared by io_data_type, got float32"):
        g.execute({"x": one("float32"), "y": one("int8")})


def test_cast_converts_once_whatever_the_defaults():
    g = Graph(io_data_type="int8", intermediate_data_type="int8", compute_data_type="float32")
    g.cast(np.float64([1 + 2.0**-11 + 2.0**-40]), "float16")
    assert_same_bits(g.execute(backend="numpy"), np.float16([1 + 2.0**-10]))


def test_masks_and_logical_operands_are_tested_in_their_own_type():
    tiny = np.float64([1e-300, 0, np.nan, 256])
    for name in ("float16", "int8"):
        assert result(lambda g, a: g.binary_select(1, 0, a), tiny, compute_data_type=name).tolist() == [1, 0, 1, 1]
        assert result(lambda g, a: g.logical_not(a), tiny, compute_data_type=name).tolist() == [0, 1, 0, 0]
    assert result(lambda g, a, m: g.binary_select(a, a, m), one("int8"), tiny).dtype == "int8"


def test_a_node_of_numbers_is_again_a_number():
    assert_same_bits(result(lambda g, a: a * g.sub(1, 0.9999), one("float16")), one("float16") * (1 - 0.9999))
    assert_same_bits(result(lambda g, a: a + g.floor_div(1000, 10), one("int8")), np.int8([101]))


def with_number(name, number, passed):
    return result(lambda g, a, n: a * n, one(name), number) if passed else result(lambda g, a: a * number, one(name))


@pytest.mark.parametrize("passed", [False, True], ids=["constant", "passed"])
class TestTheRangeOfANumber:
    @pytest.mark.parametrize(
        ("name", "fits", "too_large"),
        [
            ("int8", 127, 128),
            ("int8", -128, -129),
            ("uint8", 0, -1),
            ("uint64", 2**64 - 1, 2**64),
            ("float16", 65519.99, 65520),
            ("bfloat16", -3.39e38, -3.4e38),
            ("float32", np.inf, 1e39),
            ("float64", 10**308, 10**309),
        ],
        ids=itertools.count(),
    )
    def test_one_too_large_is_refused(self, name, fits, too_large, passed):
        assert_same_bits(with_number(name, fits, passed), as_type([fits], name))
        with pytest.raises(GraphError, match=f"does not fit {name}.*compute_data_type"):
            with_number(name, too_large, passed)

    def test_one_that_rounds_to_zero_warns_each_time_at_the_callers_line(self, passed):
        for _ in range(2):
            with pytest.warns(UserWarning, match="1e-10 rounds to zero in float16") as caught:
                assert with_number("float16", 1e-10, passed) == 0
            assert caught[0].filename.endswith("targets.py")

    @pytest.mark.parametrize(
        ("name", "number", "expected"),
        [
            ("float16", 1 + 2.0**-11 + 2.0**-40, 1 + 2.0**-10),
            ("bfloat16", 1 + 2.0**-8 + 2.0**-40, 1 + 2.0**-7),
            ("float32", 2**60 + 2**36 + 1, 2**60 + 2**37),
        ],
    )
    def test_it_is_rounded_once(self, name, number, expected, passed):
        assert float(with_number(name, number, passed)[0]) == expected
