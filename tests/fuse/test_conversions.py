"""`np.asarray` and its kin, constant lists, and bit casts."""

import functools
import sys
import types
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from numpy import asarray

import pwgraph
from pwgraph import GraphError
from tests.fuse.support import described, runs_body
from tests.support.bits import assert_same_bits, to_numpy
from tests.support.targets import ONE_PER_BACKEND, on

X = np.float32([[1, -2, 3], [4, 5, -6]])
SCALE = 2
fuse = pwgraph.fuse(backend="numpy")


def prepared(x):
    return asarray(x, dtype=float) * SCALE


def logged(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@logged
def decorated(x):
    return np.asanyarray(x) + 1


def writes_through(x):
    np.asarray(x)[0] += 1
    np.array(x)[1] += 1
    np.asarray(x, "f8")[1] += 1


class Model:
    def method(self, x):
        return np.asarray(x) * 2


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.asarray(x) + np.asarray([1, 2, 3]),
        lambda x: np.array(x, ndmin=3, dtype="i2"),
        lambda x: np.ascontiguousarray(x.T * 2),
        lambda x: np.array([x[0], [7, 8, 9], -x[1]]),
        lambda x: np.array([[x[0, 0], 1], [0, x.sum()]]),
        lambda x: np.float64(x) + np.int8(x.max()),
        lambda x: [prepared(row) for row in x],
        lambda x: pwgraph.fuse(prepared)(x) + decorated(x),
        functools.partial(prepared),
        decorated,
        Model().method,
        writes_through,
    ],
)
def test_conversions(function):
    fused = fuse(function)
    for _ in range(2):
        ours, theirs = X.copy(), X.copy()
        assert described((fused(ours), ours)) == described((function(theirs), theirs))


def test_a_rebound_body_sees_the_globals_as_they_are_now(monkeypatch):
    fused, original = fuse(lambda x: prepared(x)), np.asarray
    fused(X)
    assert not runs_body(lambda: fused(X))
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert_same_bits(fused(X), X.astype(float) * 5)
    monkeypatch.setitem(globals(), "prepared", lambda x: np.array(x) - 1)
    assert_same_bits(fused(X), X - 1)
    assert np.asarray is original


def test_a_closed_over_helper_may_change_during_the_call():
    def make():
        def helper(x):
            return np.asarray(x) + 1

        def swap():
            nonlocal helper
            helper = prepared

        return lambda x: (helper(x), swap(), helper(x))

    assert described(fuse(make())(X)) == described(make()(X))


def ping(x, depth):
    return pong(x, depth - 1) if depth else np.asarray(x) * 2


def pong(x, depth):
    return ping(x, depth) + 1


def test_helpers_may_call_each_other():
    assert_same_bits(fuse(ping)(X, 2), ping(X, 2))


def test_a_substitute_never_escapes():
    def f(x):
        return np.asarray(x) * 2, np.array, prepared

    assert fuse(f)(X)[1:] == (np.array, prepared)


def test_a_module_of_the_bodys_package_is_followed(monkeypatch):
    for name in ("optics", "optics.tools", "stranger"):
        monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        exec("import numpy as np\ndef twice(x): return np.asarray(x) * 2", vars(sys.modules[name]))
    scope = vars(sys.modules["optics"])
    scope.update(tools=sys.modules["optics.tools"], stranger=sys.modules["stranger"])
    assert_same_bits(fuse(eval("lambda x: tools.twice(x)", scope))(X), X * 2)
    with pytest.raises(GraphError, match="a function of its package"):
        fuse(eval("lambda x: stranger.twice(x)", scope))(X)


def counts_calls(x):
    global SCALE
    SCALE += 0
    return np.asarray(x)


def test_a_body_that_sets_a_global_keeps_its_own():
    with pytest.raises(GraphError, match="conversion to a NumPy array"):
        fuse(counts_calls)(X)


def test_labels_and_masks_are_dropped():
    fused = fuse(lambda x, y: np.asarray(x) + np.asarray(y))
    found = fused(pd.Series([1.0, 2.0], index=[1, 0]), np.ma.array([3.0, 4.0], mask=[True, False]))
    assert type(found) is np.ndarray and found.tolist() == [4, 6]
    with pytest.raises(GraphError, match="cannot become a NumPy array"):
        fused(torch.ones(2), torch.ones(2))


def test_a_list_is_read_on_each_call():
    weights = [1, 2, 3]
    by_name, as_argument = fuse(lambda x: x * weights), fuse(lambda x, w, k: x * w + (k, 0, 1))
    for new in (2, 7, 0.5):
        weights[1] = new
        assert_same_bits(by_name(X), X * weights)
        assert_same_bits(as_argument(X, weights, new), X * weights + (new, 0, 1))


def inverse_root(x):
    y = (0x5F3759DF - ((x * x).view(np.int32) >> 1)).view(np.float32)
    return y, x.view(np.uint16) + 1, (x > 0).view(np.int8)


@on(ONE_PER_BACKEND)
def test_bit_casts(target):
    def in_torch(x):
        y = (0x5F3759DF - ((x * x).view(torch.int32) >> 1)).view(torch.float32)
        return y, (x.view(torch.int16) + 1).view(torch.uint16), (x > 0).view(torch.int8)

    function = in_torch if target.library == "torch" else inverse_root
    found = pwgraph.fuse(function, backend=target.backend)(target.put(X))
    assert described(tuple(map(to_numpy, found))) == described(inverse_root(X))


@on(ONE_PER_BACKEND)
@pytest.mark.parametrize(("width", "nan"), [(16, 0x7E00), (32, 0x7FC00000), (64, 0x7FF8 << 48)])
def test_a_computed_nan_has_one_pattern_and_an_arguments_keeps_its_own(target, width, nan):
    integer = getattr(target.module, f"int{width}")
    x = np.array([np.inf, 0, 1], f"float{width}")
    x.view(f"int{width}")[1] = -2
    fused = pwgraph.fuse(lambda x: ((x - x).view(integer), x.view(integer) + 0), backend=target.backend)
    computed, own = map(to_numpy, fused(target.put(x)))
    assert computed.tolist() == [nan, nan, 0] and own[1] == -2


def test_a_write_through_a_bit_cast():
    def clears_signs(x):
        x.view(np.int32)[...] &= 0x7FFFFFFF

    def reads_both(x):
        y = x * 2
        y.view(np.int32)[...] = 0
        return y

    fuse(clears_signs)(x := X.copy())
    assert_same_bits(x, abs(X))
    with pytest.raises(GraphError, match="may share its memory"):
        fuse(reads_both)(X)
    with pytest.raises(GraphError, match="same width"):
        fuse(lambda x: (x * 2).view(np.int16))(X)


def test_a_warning_is_shown_once_as_in_the_plain_function():
    @pwgraph.fuse(backend="numpy")
    def fused(x):
        warnings.warn("old", stacklevel=1)
        return np.asarray(x) * 2

    with warnings.catch_warnings(record=True, action="default") as shown:
        for _ in range(3):
            fused(np.ones(1))
    assert len(shown) == 1
