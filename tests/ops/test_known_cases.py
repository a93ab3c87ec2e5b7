"""The cases with known answers in data/cases.jsonl, on every target."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from tests.support.bits import assert_each, assert_same_bits
from tests.support.bounds import ulp
from tests.support.modes import shared_graph
from tests.support.targets import ALL, on
from tests.support.values import as_type, is_float

CASES = [json.loads(line) for line in (Path(__file__).parents[1] / "data" / "cases.jsonl").read_text().splitlines()]
LENGTH = 1061


def filled(value, name):
    return np.repeat(as_type([float.fromhex(value)], name) if is_float(name) else np.array([value], name), LENGTH)


def input_types(case):
    if "expr" in case:
        return tuple(case["dtypes"])
    return (case["dtype"], case["dtype"], "bool")[: len(case["inputs"])]


def formula(case):
    return case.get("expr") or case["mode"]


def add_case(case, graph, *inputs):
    if "expr" in case:
        return eval(case["expr"], {"cast": graph.cast}, dict(zip("abc", inputs, strict=False)))
    return graph.pointwise(case["mode"], *inputs)


@cache
def graph_for(types):
    return shared_graph({formula(case): case for case in CASES if input_types(case) == types}, len(types), add_case)


def check(target, case):
    types = input_types(case)
    inputs = [filled(value, name) for value, name in zip(case["inputs"], types, strict=True)]
    actual = target.run(graph_for(types), *inputs)[formula(case)]
    expected = filled(case["expected"], case["out_dtype"])
    assert_same_bits(actual, np.repeat(actual[:1], LENGTH))
    if not case["max_ulp"] or not np.isfinite(expected[0]):
        assert_same_bits(actual, expected, *inputs)
    else:
        assert actual.dtype == expected.dtype
        got, wanted = float(actual[0]), float(expected[0])
        assert abs(got - wanted) <= case["max_ulp"] * ulp(wanted, case["out_dtype"]), f"got {got}, not {wanted}"


@pytest.mark.parametrize("types", dict.fromkeys(map(input_types, CASES)), ids="-".join)
@on(ALL)
def test_known_cases(target, types):
    assert_each(lambda case: check(target, case), [case for case in CASES if input_types(case) == types])
