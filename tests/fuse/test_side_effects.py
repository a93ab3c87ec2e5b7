"""What a body says about gradients, and what it does to arrays that are not its arguments."""

import functools
import math
import weakref

import jax
import numpy as np
import pytest
import torch
import xarray as xr
from torch.nn.utils import prune

import pwgraph
from pwgraph import GraphError

fuse = functools.partial(pwgraph.fuse, backend="numpy")


def constant_scale(x, y):
    with torch.no_grad():
        scale = x * 2 + y.clone()
    return scale * x


def clamped_leaf(x, y):
    with torch.no_grad():
        x.clamp_(0, 1)
    return x * y


def clamped_result(x, y):
    z = x * y
    z.data.clamp_(0, 1)
    return z * x


def written_after_detach(x, y):
    z = x + y
    alias = z.detach()
    z += 1
    return alias * x


@torch.no_grad()
def step(x, y):
    x -= 0.5 * y
    return y * 2


def step_through_data(x, y):
    x.data -= 0.5 * y.data
    y.data = y.data * 2
    return torch.ones_like(x.data, device=x.device)


def ties(x, y):
    return torch.fmax(x, y) + 3 * torch.fmin(x, y)


def outcome(function):
    x, y = torch.tensor([[-3, 0.5, 2], [1, 0.5, -4]]).unbind()
    x, y = x.clone().requires_grad_(), y.clone().requires_grad_()
    result = function(x, y)
    if result.requires_grad:
        result.sum().backward()
    return [None if t is None else (t.tolist(), t.requires_grad, t.is_leaf) for t in (result, x, y, x.grad, y.grad)]


@pytest.mark.parametrize(
    "function", [constant_scale, clamped_leaf, clamped_result, written_after_detach, step, step_through_data, ties]
)
@pytest.mark.parametrize("first_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_gradients_are_the_plain_function_s(function, first_mode):
    ours = fuse(function)
    with first_mode():
        ours(torch.ones(3), torch.ones(3))
    assert outcome(ours) == outcome(function)


def test_math_works_below_a_decorator_in_a_generator_and_from_a_closure():
    root = math.sqrt

    @fuse
    @torch.no_grad()
    def update(p, count):
        p -= root(count) + sum(math.log2(count * k) for k in (1, 2))

    p = torch.nn.Parameter(torch.zeros(1))
    update(p, 4)
    update(p, 16)
    assert p.tolist() == [-20]


def test_a_custom_backward_is_not_dropped():
    class Rounded(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.round()

        @staticmethod
        def backward(ctx, gradient):
            return gradient

    with pytest.raises(GraphError, match="its own backward"):
        fuse(lambda x: Rounded.apply(x) * 2)(torch.ones(3, requires_grad=True))


@pytest.mark.parametrize("first_mode", [torch.enable_grad, torch.no_grad, torch.inference_mode])
def test_closed_over_parameters_are_never_frozen(first_mode):
    weight = torch.nn.Parameter(torch.ones(2))
    doubled, x = weight * 2, torch.ones(2)
    viewing = fuse(lambda x: x * weight[:, None])
    with first_mode():
        with pytest.raises(GraphError, match="Pass those tensors as arguments"):
            fuse(lambda x: x * (1 + weight))(x)
        assert fuse(lambda x: x * doubled)(x).tolist() == [2, 2]
        viewing(x)
    with torch.no_grad():
        weight += 1
    result = viewing(x)
    assert result.tolist() == [[2, 2], [2, 2]]
    assert torch.autograd.grad(result.sum(), weight)[0].tolist() == [2, 2]


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(2))
        self.register_buffer("shift", torch.ones(2))

    def forward(self, x):
        return x * self.weight[None] + 2 * self.shift if self.training else x * self.weight


class FusedGate(Gate):
    forward = fuse(Gate.forward, static="self")


class ClosingGate(Gate):
    def __init__(self):
        super().__init__()
        self.forward = fuse(lambda x: Gate.forward(self, x))


@pytest.mark.parametrize("kind", [FusedGate, ClosingGate])
def test_a_module_is_followed_through_rebinding_modes_and_types(kind):
    def history(module):
        x, call = torch.tensor([2.0, 3]), torch.func.functional_call
        yield call(module, {"weight": x * 5, "shift": x}, x)
        yield module(x)
        yield torch.func.grad(lambda given: call(module, given, x).square().sum())({"weight": x})["weight"]
        yield module.eval()(x)
        module.train().load_state_dict({"weight": x + 1, "shift": -x}, assign=True)
        yield module(x)
        yield module.double()(x)

    torch.testing.assert_close(list(history(kind())), list(history(Gate())), rtol=0, atol=0)


class Norm(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.traces, self.lazy = 0, torch.nn.LazyLinear(1)
        for name in ("mean", "variance", "scale", "count", "unused"):
            self.register_buffer(name, torch.ones(2))

    def forward(self, x, how):
        self.traces += 1
        if how == "counting":
            self.count += 1
            return x * self.count
        if how == "item":
            return x * self.variance[0].item() + self.mean
        return torch.sub(x, self.mean[None]) * self.scale.data.double() / (self.variance + self.mean.shape[0])


@pytest.mark.parametrize("how", ["computed", "item", "counting"])
def test_what_is_computed_from_buffers_follows_their_changes(how):
    def history(forward):
        module = Norm()
        for name in ("unused", "mean", "variance", "scale"):
            getattr(module, name).mul_(2)
            yield forward(module, torch.tensor([5.0, 7]), how)

    ours = fuse(Norm.forward, static="self")
    torch.testing.assert_close(list(history(ours)), list(history(Norm.forward)), rtol=0, atol=0)


def test_a_tensor_that_is_held_by_reference_or_unused_causes_no_new_trace():
    ours, module, x = fuse(Norm.forward, static="self"), Norm(), torch.ones(2)
    ours(module, x, "computed")
    unused = weakref.ref(module.unused)
    module.unused = torch.zeros(2)
    module.mean -= 3
    assert (ours(module, x, "computed").tolist(), module.traces, unused()) == ([[1, 1]], 1, None)


def test_a_pruned_module_is_followed():
    module, x = FusedGate().eval(), torch.tensor([2.0, 3])
    prune.custom_from_mask(module, "weight", torch.tensor([0, 1]))
    assert module(x).tolist() == [0, 3]
    module.weight_orig.data += 1
    assert module(x).tolist() == [0, 6]


def test_a_result_that_no_gradient_reaches_requires_none():
    @fuse
    def step(x, mean, count):
        square = x * x
        count += 1
        return square, 0.5 * mean + square.detach()

    x, mean, count = torch.ones(2, requires_grad=True), torch.zeros(2), torch.zeros(2)
    for _ in range(2):
        square, mean = step(x, mean, count)
        square.sum().backward()
        assert not mean.requires_grad and not count.requires_grad
    assert (x.grad.tolist(), mean.tolist()) == ([4, 4], [1.5, 1.5])


def unrecorded_sum(x, y):
    total = y * 2
    with torch.no_grad():
        total += x
    return total


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: torch.zeros_like(x),
        lambda x, y: (x > 0).float(),
        lambda x, y: torch.where(x > 0, y, 0),
        lambda x, y: x.long() * y,
        unrecorded_sum,
    ],
)
def test_no_gradient_passes_through_a_shape_a_condition_or_an_integer(function):
    x, y = torch.ones(2, requires_grad=True), torch.full((2,), 3.0)
    result, doubled = fuse(lambda x, y: (function(x, y), x * 2))(x, y)
    assert (result.tolist(), result.requires_grad, doubled.requires_grad) == (function(x, y).tolist(), False, True)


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


def test_closed_over_tensors_choose_the_rules_where_no_argument_does():
    steps, weight = torch.arange(3), torch.nn.Parameter(torch.ones(2))
    torch.testing.assert_close(fuse(lambda k: steps * k)(0.5), steps * 0.5)
    with pytest.raises(GraphError, match="Pass those tensors as arguments"):
        fuse(lambda k: (weight + 1) * k)(2.0)


def test_an_assignment_that_a_call_would_not_repeat_is_refused():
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
    with pytest.raises(GraphError, match="assigns to an item of 'arrays'"):
        fuse(halve)(arrays, False)
    with pytest.raises(GraphError, match=r"assigns to self\.mean"):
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


def test_heaviside_has_each_library_s_type():
    x = np.uint8([0, 2])
    np.testing.assert_array_equal(fuse(lambda x: np.heaviside(x, 0.1))(x), np.heaviside(x, 0.1), strict=True)
    y = torch.tensor([-1, 0, 2])
    torch.testing.assert_close(fuse(lambda y: torch.heaviside(y, y + 5))(y), torch.tensor([0, 5, 1]))


def test_xarray_dimensions_come_in_the_order_of_the_expression():
    x, y = xr.DataArray([1, 2], dims="p"), xr.DataArray([3, 4], dims="q")
    xr.testing.assert_identical(fuse(lambda x, y: y * x)(x, y), y * x)


@pytest.mark.parametrize(
    ("function", "x"),
    [
        (lambda x: np.nan_to_num(x, copy=False), np.ones(2)),
        (lambda x: x.astype("f4", order="F"), np.ones(2)),
        (lambda x: x.clone(memory_format=torch.contiguous_format), torch.ones(2)),
    ],
)
def test_an_option_that_cannot_be_fused_is_named(function, x):
    with pytest.raises(GraphError, match="unexpected keyword argument"):
        fuse(function)(x)
