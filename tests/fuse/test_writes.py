"""A write in a fused function reaches what it reaches in the plain one, or is refused."""

import functools

import jax
import numpy as np
import pytest
import torch

import pwgraph
from pwgraph import GraphError

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.parametrize(
    "start",
    [
        lambda p, zero_d: p[0],
        lambda p, zero_d: p[0].astype("f2").copy(),
        lambda p, zero_d: zero_d * 2,
        lambda p, zero_d: zero_d.astype("f2").copy(),
        lambda p, zero_d: np.zeros_like(p[0]),
        lambda p, zero_d: np.where(p[0] > 0, p[0], p[1]),
    ],
)
def test_adding_in_place_replaces_a_numpy_scalar_and_writes_an_array(start):
    def function(p, zero_d, step):
        total = before = start(p, zero_d)
        total += step
        return total, before

    arguments = np.float32([1, 2]), np.array(3, "f4"), np.float64(0.1)
    for ours, theirs in zip(fuse(function)(*arguments), function(*arguments), strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "make", [lambda x: +x, lambda x: x.to(x.dtype, False, True), lambda x: x.to(copy=True), lambda x: x.to(x, True)]
)
def test_a_write_reaches_the_argument_unless_torch_copies(make):
    def function(x):
        return make(x).mul_(2) + x

    assert fuse(function)(torch.ones(1)).tolist() == function(torch.ones(1)).tolist()


def test_an_assignment_to_an_argument_s_item_is_made_and_one_to_an_attribute_is_refused():
    class Average:
        mean = 0.0

        @fuse(static="self")
        def update(self, x):
            self.mean = 0.9 * self.mean + 0.1 * x

    def halve(arrays, in_place):
        if in_place:
            arrays[0] /= 2
        else:
            arrays[0] = arrays[0] / 2

    arrays = [np.ones(1)]
    fuse(halve)(arrays, True)
    assert arrays[0].tolist() == [0.5]
    first = arrays[0]
    fuse(halve)(arrays, False)
    assert (arrays[0].tolist(), first.tolist()) == ([0.25], [0.5])
    with pytest.raises(GraphError, match="stores an array outside itself"):
        Average().update(np.ones(1))


def test_an_accumulator_does_not_outlive_its_call():
    def accumulate(x, start):
        total = np.zeros(x.shape) if start == "shape" else np.zeros_like(x)
        total += x
        return total

    ours = fuse(accumulate)
    with pytest.raises(GraphError, match="zeros_like"):
        ours(np.ones(2), "shape")
    assert [ours(np.ones(2), "like").tolist() for _ in range(2)] == [[1, 1], [1, 1]]


def swapped(x):
    x[0], x[1] = x[1], x[0]
    return x


def unpacked(x):
    low, high = x
    low -= 1
    return low * high


def partly_written(x):
    x[0] += 3
    x[1:] *= 2
    return x


def added_to_by_jax(x, y):
    x += y
    return x


@pytest.mark.parametrize("function", [swapped, unpacked, partly_written, added_to_by_jax])
def test_a_numpy_argument_is_written_where_numpy_writes_it(function):
    more = [jax.device_put(np.ones(2, np.float32), jax.devices("cpu")[0])] if function is added_to_by_jax else []
    ours, theirs = np.float32([2, 5]), np.float32([2, 5])
    result, expected = fuse(function)(ours, *more), function(theirs, *more)
    assert (result.tolist(), ours.tolist(), result is ours) == (expected.tolist(), theirs.tolist(), expected is theirs)
