"""`mod` is `torch.fmod` and `floor_mod` is `torch.remainder`, but for the sign of a zero."""

import numpy as np
import pytest

from tests.support.bits import assert_same_bits, to_numpy
from tests.support.modes import traced
from tests.support.targets import ALL, CPU_TORCH, GPU_TORCH, on
from tests.support.values import FLOATS, as_type, maker


@pytest.mark.parametrize("name", [*FLOATS, "int32", "int64"])
@on([CPU_TORCH, GPU_TORCH])
def test_remainders_of_operands_of_opposite_sign(target, name):
    new = maker(name)
    signs = as_type(np.resize([1, -1], 100_001), name)
    a, b = np.abs(new(signs.size)) * signs, np.maximum(np.abs(new(signs.size)), as_type(1, name)) * -signs
    results = target.run(traced(lambda g, a, b: (g.mod(a, b), g.floor_mod(a, b))), a, b).values()
    for actual, function in zip(results, (target.module.fmod, target.module.remainder), strict=True):
        expected = to_numpy(function(target.put(a), target.put(b)))
        assert_same_bits(actual + as_type(0, name), expected + as_type(0, name), a, b)


@pytest.mark.parametrize("name", ["float32", "float64"])
@on(ALL)
def test_a_zero_keeps_its_sign_and_a_number_divides_itself_under_fast_math(target, name):
    graph = traced(lambda g, a, b: (g.mod(a, b), a % b, a / b), fast_math=True)
    mod, floor_mod, quotient = target.run(graph, as_type([-0.0, -6, 180], name), as_type([3, 3, 180], name)).values()
    assert_same_bits(mod, as_type([-0.0, -0.0, 0.0], name))
    assert_same_bits(floor_mod, as_type([0.0, 0.0, 0.0], name))
    assert_same_bits(quotient, as_type([-0.0, -2, 1], name))
