"""A callable that has settled on one kind of argument still notices any other."""

import numpy as np
import pytest

from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import ALL, CPU_TORCH, GPU_TORCH, on
from tests.support.values import maker

SUBTRACT = traced(lambda g, a, b: a - b)
NEW = maker("float32")
A, B = NEW(32, 32), NEW(32, 32)

OTHERS = {
    "other values": NEW(32, 32),
    "another type of the same size": maker("int32")(32, 32),
    "another shape": NEW(2, 32, 32),
    "a row": NEW(1, 32),
    "transposed": NEW(32, 32).T,
    "misaligned": NEW(1025)[1:].reshape(32, 32),
    "0-d": NEW(),
    "a number": 2.5,
}


def settled(target):
    f, a, b = SUBTRACT.compile(target.backend), target.put(A), target.put(B)
    for _ in range(4):
        assert_same_bits(f(a, b), A - B)
    return f, a


@pytest.mark.parametrize("kind", OTHERS)
@on(ALL)
def test_another_operand(target, kind):
    f, a = settled(target)
    for _ in range(4):
        assert_same_bits(f(a, target.put(OTHERS[kind])), A - np.asarray(OTHERS[kind], np.float32))
    settled(target)


@on(ALL)
def test_each_call_gives_a_new_array_unless_out_is_given(target):
    f, a = settled(target)
    first, b = f(a, a), target.put(B)
    assert f(a, b, out=b) is b
    assert_same_bits(f(b, a), A - B - A)
    assert_same_bits(first, A - A)


@on([CPU_TORCH, GPU_TORCH])
def test_a_lazily_negated_tensor(target):
    f, a = settled(target)
    assert_same_bits(f(a, target.module._neg_view(target.put(B))), A + B)


@on([CPU_TORCH, GPU_TORCH])
def test_a_tensor_that_requires_grad_is_never_silently_detached(target):
    f, a = settled(target)
    b = target.put(B).clone().requires_grad_()
    with target.module.no_grad():
        assert not any(f(a, b).requires_grad for _ in range(4))
    f(a, b).sum().backward()
    assert_same_bits(b.grad, np.full_like(B, -1))
