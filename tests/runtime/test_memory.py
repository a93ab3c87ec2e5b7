"""Memory stays bounded in a long-running process, and within a call."""

import gc
import sys
import tracemalloc
import weakref

import numpy as np
import pytest

import pwgraph
from tests.support.growth import chain
from tests.support.modes import traced
from tests.support.targets import CPU, ONE_PER_BACKEND, on


def assert_levels_off(step, count):
    """After `count` steps have filled the caches, as many more leave next to no objects behind."""
    totals = []
    for start in (0, count):
        for index in range(start, start + count):
            step(index)
        gc.collect()
        totals.append(sys.getallocatedblocks())
    assert totals[1] - totals[0] < count


@on(ONE_PER_BACKEND)
def test_ever_new_shapes(target):
    f, x = traced(lambda g, a: a % 3).compile(target.backend), target.put(np.ones(4000, np.float32))
    assert_levels_off(lambda size: f(x[: size + 2]), 1200)


@on(ONE_PER_BACKEND)
def test_ever_new_numbers_and_offsets(target):
    f, x = traced(lambda g, a, n: a % n).compile(target.backend), target.put(np.ones(16000, np.float32))
    assert_levels_off(lambda n: f(x[:8000:2], n + 0.5, out=x[2 * n + 1 :: 2][:4000]), 1200)


def test_ever_new_graphs():
    x = np.ones(3, np.float32)
    assert_levels_off(lambda n: traced(lambda g, a: a % (n + 0.5)).execute({"a": x}, backend="numpy"), 1200)


def peak_bytes(function, *arguments, **keywords):
    function(*arguments, **keywords)
    tracemalloc.start()
    try:
        function(*arguments, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_numpy_frees_intermediates_as_it_goes():
    x = np.ones(1 << 17, np.int32)
    assert peak_bytes(chain(40).compile("numpy"), x) < 4 * x.nbytes


@on([CPU])
def test_a_fused_loop_makes_no_temporaries(target):
    x = np.ones(1 << 17, np.int32)
    assert peak_bytes(chain(40).compile(target.backend), x, out=x) < x.nbytes / 20


@pytest.mark.needs("cpu")
def test_a_first_call_leaves_no_cycle_that_holds_its_arrays():
    fused = pwgraph.fuse(lambda x: np.concatenate([-x[:, 2:], x[:, :2]], axis=1) * x, backend="cpu")
    x = np.ones((3, 4), np.float32)
    watched = weakref.ref(x)
    gc.disable()
    try:
        fused(x)
        del x
        assert watched() is None
    finally:
        gc.enable()
