"""ONNX's node tests pass: bit for bit for exact operators, and within ONNX's tolerance for the others."""

from functools import cache

import numpy as np
import pytest

from tests.support.bits import assert_each, assert_same_bits
from tests.support.modes import shared_graph
from tests.support.onnx_cases import EXACT, OPERATORS, cases
from tests.support.targets import ONE_PER_BACKEND, on
from tests.support.values import FLOAT8S, as_type


def add_case(case, graph, *inputs):
    return OPERATORS[case.operator](graph, case, *inputs).set_output(True)


@cache
def graph_for(operators, input_types):
    alike = {case.formula: case for case in cases() if case.operator in operators and case.input_types == input_types}
    return shared_graph(alike, len(input_types), add_case)


def check(target, operators, case):
    actual, expected = target.run(graph_for(operators, case.input_types), *case.inputs)[case.formula], case.expected
    if expected.dtype.name in FLOAT8S:  # ONNX saturates an infinity too; the contract, finite values only
        finite = ~np.isinf(case.inputs[0])
        actual, expected = actual[finite], expected[finite]
    if case.operator in EXACT:
        assert_same_bits(actual, expected)
    else:
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(as_type(actual, "float64"), as_type(expected, "float64"), case.rtol, case.atol)


def check_all(target, operators, at_least):
    chosen = [case for case in cases() if case.operator in operators]
    assert len(chosen) >= at_least
    assert_each(lambda case: check(target, operators, case), chosen)


@on(ONE_PER_BACKEND)
def test_mod_and_div(target):
    check_all(target, frozenset({"Mod", "Div"}), at_least=23)


@on(ONE_PER_BACKEND)
@pytest.mark.slow
def test_the_other_operators(target):
    check_all(target, frozenset(OPERATORS) - {"Mod", "Div"}, at_least=250)
