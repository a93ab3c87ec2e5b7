"""Arguments, results, writes, views and refusals."""

import collections
import enum
import functools
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pytest
import torch

import pwgraph
from pwgraph import GraphError
from tests.fuse.support import kernels_of
from tests.support.bits import assert_same_bits

fuse = functools.partial(pwgraph.fuse, backend="numpy")
X = np.arange(12, dtype=np.float32).reshape(4, 3) - 4.5


@fuse
def scaled(x, k=2):
    """Its docstring."""
    return x * k


def test_a_new_number_or_size_builds_no_kernel_and_a_new_flag_does():
    @fuse(static="n")
    def f(x, k, n, negate=False, how=None):
        return (-x if negate else x) * sum(k for _ in range(n)) + (how == "one")

    for k in (0.1, 0.2, 1e-30):
        assert_same_bits(f(X, k, 2), X * (k + k))
    assert_same_bits(f(X[:2], 0.1, 3), X[:2] * (0.1 + 0.1 + 0.1))
    assert kernels_of(f) == 1
    assert_same_bits(f(X, 3, n=1, negate=True, how="one"), -X * 3 + 1)
    assert_same_bits(f(X, 3, n=1, negate=False, how="two"), X * 3)
    assert kernels_of(f) == 3


def test_the_body_gets_real_numbers_and_objects():
    def f(x, n, options):
        return x * np.arange(x.shape[1]) * len(range(n)) * x.shape[0].bit_length() * pow(n, -1, 97) + options["shift"]

    ours = fuse(f)
    for x, n in [(X, 2), (X[:1], 3), (X, 5)]:
        assert_same_bits(ours(x, n, {"shift": n}), f(x, n, {"shift": n}))


def test_arithmetic_among_numbers_is_pythons():
    def f(x, b, step):
        return x * ((1 - b**step) ** 0.5 / math.log(step + 1)) + 2 ** (3 - step), step + 1

    fused = fuse(f)
    for x in (X, X.astype("i4")):
        for step in (1, 5, 2):
            ours, plain = fused(x, 0.9999999, step), f(x, 0.9999999, step)
            assert_same_bits(ours[0], plain[0])
            assert ours[1] == plain[1]


def test_a_power_that_turns_float_changes_the_kernel():
    f, x = fuse(lambda x, n: x * 2**n), np.int8([4])
    assert_same_bits(f(x, 1), np.int8([8]))
    assert_same_bits(f(x, -1), np.float64([2]))


def test_an_if_on_a_number_follows_each_call():
    f = fuse(lambda x, k: x * k if k > 0 else -x)
    for k in (2, -1, 3, 0):
        assert_same_bits(f(X, k), X * k if k > 0 else -X)


def test_isinstance_sees_what_the_plain_function_would():
    def f(x, k):
        return x * k if isinstance(x + 1, np.ndarray) and isinstance(k, float) and k != None else -x  # noqa: E711

    for k in (2.0, 2):
        assert_same_bits(fuse(f)(X, k), f(X, k))


def by_kind(x, k):
    if np.isscalar(k) and isinstance(k, float):
        return x * math.sqrt(k) if torch.is_tensor(x) else x + k
    return -x


def test_helpers_methods_and_partials_see_through_the_stand_ins():
    class Layer:
        def forward(self, x, k):
            return by_kind(x, k)

    for function in (lambda x, k: by_kind(x, k), Layer().forward, functools.partial(by_kind)):
        for x, k in ((X, 4.0), (X, 4), (torch.tensor(X), 4.0), (torch.tensor(X), 9.0)):
            assert_same_bits(fuse(function)(x, k), by_kind(x, k))


def remember(value):
    global remembered
    remembered = value


def test_a_helper_keeps_its_identity_and_its_globals():
    def f(x, chosen):
        remember(x.ndim)
        return x * math.sqrt(remembered + 2) if chosen is by_kind else x

    assert_same_bits(fuse(f, static="chosen")(X, by_kind), X * 2)


def test_torch_makes_a_tensor_of_a_number_argument():
    def f(x, k):
        bounded = torch.maximum(torch.as_tensor(x), torch.tensor(k))
        return bounded * torch.as_tensor(k, dtype=torch.float64, device=x.device), torch.tensor(
            [1, 2, 3]
        ) * torch.tensor(k)

    ours, x = fuse(f), torch.tensor(X).int()
    for k in (0.1, 0.3, 2, np.float64(0.1)):
        for result, expected in zip(ours(x, k), f(x, k), strict=True):
            assert_same_bits(result, expected)


def test_an_error_among_numbers_is_met_by_the_body_on_each_call():
    def f(x, k):
        try:
            return x * (1 / k)
        except ZeroDivisionError:
            return -x

    for order in ((0, 2, 0), (2, 0, 4)):
        ours = fuse(f)
        for k in order:
            assert_same_bits(ours(X, k), f(X, k))


def test_enums_devices_and_static_zeros_are_followed():
    side = enum.IntEnum("side", "left right")
    f = fuse(lambda x, way: x if way is side.left else -x)
    assert_same_bits(f(X, side.left), X)
    assert_same_bits(f(X, side.right), -X)
    x = torch.tensor(X)
    assert_same_bits(fuse(lambda x, device, size: x.to(device) * size[0])(x, x.device, x.shape), X * 4)
    f = fuse(lambda x, k: x * k, static="k")
    for zero in np.float32([0.0, -0.0]):
        assert_same_bits(f(X, zero), X * zero)


def test_results_and_out():
    pair = collections.namedtuple("pair", "low high")
    f = fuse(lambda x, y: pair(x + 1, x + 1 + y))
    out = np.empty_like(X)
    result = f(y=X, x=X[0], out=(None, out))
    assert result.high is out
    assert_same_bits(result.low, X[0] + 1)
    assert_same_bits(out, X[0] + 1 + X)
    with pytest.raises(GraphError, match="the function returns 2 arrays, but out has 1"):
        f(X, X, out=out)
    for copy in fuse(lambda x: (x, x))(X):
        assert_same_bits(copy, X)


def test_nested_functions_become_one_program():
    f = fuse(lambda x, k: scaled(scaled(x, k=k)) % 7)
    assert_same_bits(f(X, 3), X * 6 % 7)
    assert [line.partition(" = ")[2].partition("(")[0] for line in f.explain(X, 3).nodes].count("mul") == 2
    assert len(f.explain(X, 3).kernels) == 1


def test_compute_data_type_widens_floats_and_keeps_the_result_type():
    def f(x, i):
        return x * x / 1000, i * 100

    x, i = np.float16([300, 0.1]), np.int8([3])
    inner = fuse(f, compute_data_type="float32")
    for result in (inner(x, i), fuse(lambda x, i: inner(x, i))(x, i)):
        assert_same_bits(result[0], (x.astype("f4") ** 2 / 1000).astype("f2"))
        assert_same_bits(result[1], i * 100)
    assert_same_bits(inner(np.float64([0.1]), i)[0], np.float64([0.1]) ** 2 / 1000)


def columns(p, q):
    p[..., 0] += q[..., 1]
    p[..., 1] = p[..., 0] * p[..., 2]
    return p[..., 0] + 1


def shifted(p, q):
    p[1:] += p[:-1]
    return q.T[:, :, None] - q[0, 0]


def swapped(p, q):
    old = p.copy() if hasattr(p, "copy") else p.clone()
    p[...] = q
    q[:] = old
    return p


def filled(p, q):
    p[...] = q[0]
    p[p < 0] = 0.5
    q.T[::2] = 7
    return p * 2


def aliased(p, q):
    y = p * 2
    z = y
    y += q
    a, b, c = q.T
    p %= 2
    return z + p + (a[:, None] - b[:, None] * c[:, None])


@pytest.mark.parametrize("convert", [np.array, torch.tensor], ids=["numpy", "torch"])
@pytest.mark.parametrize("function", [columns, shifted, swapped, filled, aliased])
def test_writes_and_views(function, convert):
    if function is shifted and convert is torch.tensor:
        function = lambda p, q: p[1:].add_(p[:-1].clone())  # noqa: E731 - torch refuses the overlap
    ours, plain = ([convert(X), convert(X * 3 + 1)] for _ in range(2))
    for a, b in zip([fuse(function)(*ours), *ours], [function(*plain), *plain], strict=True):
        assert_same_bits(a, b)


def test_a_written_argument_is_returned_itself():
    p = X.copy()
    assert fuse(swapped)(p, X.copy()) is p


def test_run_time_indices():
    f = fuse(lambda x, i: x[i] - x[i + 1, ::-1])
    for i in range(3):
        assert_same_bits(f(X, i), X[i] - X[i + 1, ::-1])


def narrows(x):
    i = x.astype("i4")
    i += 0.5


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x - x.cumsum(0), "outside the fused function"),
        (lambda x: np.median(x), r"numpy\.median cannot be fused"),
        (lambda x: np.add.accumulate(x), r"numpy\.add\.accumulate"),
        (lambda x: torch.cumsum(x, 0), "cumsum cannot be fused"),
        (lambda x: torch.sort(x), "sort cannot be fused"),
        (lambda x: x @ x.T, "matrix product"),
        (lambda x: (x + 1)[[0]], "gather outside"),
        (lambda x: x[x > 0].mean(), r"where\(mask, x, 0\)"),
        (lambda x: x if x > 0 else -x, r"pwgraph\.where"),
        (lambda x: math.exp(x), "in place of math's"),
        (lambda x: np.asfortranarray(x), "work only where the body"),
        (lambda x: x + "a", "got str"),
        (lambda x: x & 1, "bitwise_and of float32 and int64"),
        (lambda x: jnp.sin(x), "cannot take the stand-in for an array"),
        (narrows, "float64 cannot be written to int32"),
    ],
)
def test_what_is_not_pointwise_raises_at_the_users_line(function, message):
    x = X.copy()
    with pytest.raises(GraphError, match=message) as caught:
        fuse(function)(x)
    assert any(entry.frame.code.raw.co_name == function.__name__ for entry in caught.traceback)
    assert_same_bits(x, X)


def test_bad_arguments_and_options():
    with pytest.raises(GraphError, match="got dict"):
        scaled(X, {})
    with pytest.raises(pwgraph.Error, match=r"numpy\.matrix"):
        scaled(X.view(np.matrix))
    with pytest.raises(GraphError, match="Did you mean 'count'"):
        fuse(lambda x, count: x, static="cuont")
    with pytest.raises(GraphError, match="must be hashable"):
        fuse(lambda x: x, static="x")(X)
    with pytest.raises(GraphError, match="widens floating nodes"):
        fuse(compute_data_type="int32")
    with pytest.raises(pwgraph.NotSupportedError, match="unknown backend"):
        pwgraph.fuse(backend="gpu")
    with pytest.raises(GraphError, match=r"cannot broadcast 'x' \(4, 3\) with 'k' \(4,\)"):
        scaled(X, X[:, 0])
    leaked = []
    with pytest.raises(GraphError, match="stores an array outside itself"):
        fuse(lambda x: leaked.append(x))(X)
    with pytest.raises(GraphError, match="call that has ended"):
        leaked[0] + 1


def test_methods_pickling_threads_and_explain():
    class Layer:
        gain = 3

        @fuse(static="self")
        def forward(self, x):
            return x * self.gain

    assert_same_bits(Layer().forward(X), X * 3)
    assert (scaled.__name__, scaled.__doc__, scaled.explain(X).backend) == ("scaled", "Its docstring.", "numpy")
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    assert_same_bits(pickle.loads(pickle.dumps(fuse(columns)))(X.copy(), X), columns(X.copy(), X))
    with ThreadPoolExecutor(4) as pool:
        arrays = [X.astype(t) for t in ("f2", "f4", "f8", "i4") * 4]
        for x, result in zip(arrays, pool.map(fuse(lambda x: x * 3 + 1), arrays), strict=True):
            assert_same_bits(result, x * 3 + 1)


def test_a_script_fuses_and_pickles_without_loading_other_libraries():
    script = """
import pickle, sys, numpy, pwgraph
@pwgraph.fuse(backend="numpy")
def f(x): return x % 3
print(pickle.loads(pickle.dumps(f))(numpy.arange(5)), {"torch", "dask", "pandas", "xarray", "jax"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[0 1 2 0 1] set()\n"


def test_a_bound_method_has_the_attributes_of_its_fused_function():
    class Layer:
        @pwgraph.fuse
        def forward(self, x):
            return x * self.forward.scale

    for Layer.forward.scale in (2, 3):
        assert Layer().forward(np.ones(1)) == Layer.forward.scale
    del Layer.forward.scale
    assert not hasattr(Layer().forward, "scale")
