"""Views of results, concatenations and updates, against the plain function."""

import dask.array as da
import jax.numpy as jnp
import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pwgraph
from pwgraph import GraphError
from tests.fuse.support import described, kernels_of, runs_body
from tests.support.bits import assert_same_bits, to_numpy
from tests.support.interpreted import interpret
from tests.support.targets import CPU_TORCH, GPU_TORCH, on

X = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4)
NUMPY = """
y[1, ::-1, None]; y[-1, 2, 3]; y[..., 5:]; y.T; y.transpose(1, 0, 2); np.swapaxes(y, 0, -1); np.moveaxis(y, 0, -1);
y.reshape(-1, 6); np.reshape(y, (4, 6)); y.ravel()[3:]; y.T.flatten(); y[:1].squeeze(); np.squeeze(y[:, :1], 1);
np.expand_dims(y, (0, -1)); np.flip(y); np.flip(y, 1); np.fliplr(y); np.flipud(y);
np.broadcast_to(y[:, :1], (5, 2, 3, 4)); np.broadcast_arrays(y[0], x[:, :1], 2.0); np.split(y, 2, -1);
np.split(y, [1, 9], 1); np.array_split(y, 3, 2); np.unstack(y, axis=1); [*y]; np.atleast_3d(y[0, 0]);
np.atleast_2d(y.sum()); np.concatenate([y, x.astype("i4")], -1); np.concatenate([y, [[[0.5] * 4] * 3]]);
np.concatenate((y, x), axis=None); np.append(y, 7); np.stack([y, x], 2); np.hstack([y, x]); np.vstack([y[0, 0], x[0]]);
np.dstack([y[0], x[0]]); np.column_stack([y[0, :, 0], x[0]]); np.roll(y, 5); np.roll(y, (1, -1), (1, 2));
np.roll(y, 1, (0, 0)); np.pad(y, 1); np.pad(y, (2, 1), constant_values=(3, 4));
np.pad(y, ((0, 1), (2, 0), (3, 3)), "edge"); np.pad(y, 1, "reflect"); np.pad(y, 2, "symmetric"); np.pad(y, 2, "wrap");
np.tile(y, (2, 1, 1, 3)); np.repeat(y, 2, 1); y.repeat(3); np.diff(y, 2); np.diff(y > 9, axis=0); np.tril(y);
np.triu(y, 1); y.reshape(4, 6).T.reshape(8, 3); np.tril(y)[:, 1:, ::-2]; y.sum(1).T[1:];
np.concatenate([y, x], -1).max(-1); y.reshape(2, 2, 6) - y.reshape(2, 2, 6).max(-1, keepdims=True);
y[:, :0].reshape(0, 5); y * [1, 2, 3, 4];
np.subtract.outer(y[0], x[0, 0]); np.outer(y, [1, 2])
"""
TORCH = """
y[1, 1:, None]; y.view(6, -1); y.view_as(x.flatten()); y.reshape(4, 6); y.reshape_as(x[0].repeat(2, 1)); y.flatten(1);
y.unflatten(-1, (2, -1)); y.ravel(); y.mT; y[0].t(); y.permute(2, 0, 1).contiguous(); y.transpose(0, 2).reshape(-1);
torch.movedim(y, 0, 2); y[:1].squeeze(); y.squeeze(0); torch.unsqueeze(y, -1); y[:, :1].expand(2, 2, 5, -1);
y[0].expand_as(x); torch.broadcast_tensors(y[0], x); y.select(1, -1); y.narrow(2, 1, 2); y.chunk(3, -1); y.split(3, 2);
torch.split(y, [1, 0, 2], dim=1); y.tensor_split(3, -1); y.unbind(1); torch.cat((y, x.double()), dim=-1);
torch.cat(tensors=[y, torch.empty(0)]); torch.stack([y, x], -1).flatten(-2); torch.hstack([y, x]); y.flip(0, 2);
torch.flip(x, [1]); y.roll(3); torch.roll(y, shifts=(1, 2), dims=(1, 2)); F.pad(y, (1, 2, -1, 1), value=3.0);
F.pad(y, (1, 2), "replicate"); F.pad(y, (1, 2), mode="reflect"); F.pad(y, (1, 2), "circular"); y.repeat(2, 1, 1, 2);
y.tile(2); y.repeat_interleave(2, dim=-1); torch.diff(y, dim=1); y.tril(-1); x.new_zeros(2, 3) + y[..., 0];
x.new_full((2,), 3, dtype=torch.int8); y.clone(memory_format=torch.contiguous_format); x.mT.reshape(-1) * 2;
torch.zeros_like(y, memory_format=torch.preserve_format); torch.ones_like(y.sum())
"""


def expressions(text):
    return pytest.mark.parametrize("expression", [x.strip() for x in text.split(";")])


def function_of(expression):
    return eval(f"lambda x: (lambda y: {expression})(x * 2)", {"np": np, "torch": torch, "F": F})


@pytest.fixture
def scheduled(monkeypatch, _fresh_plans):
    """Return `fuse` for the scheduler's kernels, without a compiler."""
    interpret(monkeypatch)
    return pwgraph.fuse(backend="cpu")


@pytest.mark.needs("cpu")
@expressions(NUMPY)
def test_numpys_spellings(expression, scheduled):
    function = function_of(expression)
    for fused in (scheduled(function), pwgraph.fuse(function, backend="numpy")):
        for x in (X, X, X + 1):
            assert described(fused(x)) == described(function(x))


@pytest.mark.needs("cpu")
@expressions(TORCH)
def test_torchs_spellings_and_their_derivatives(expression, scheduled):
    function, x = function_of(expression), torch.tensor(X)
    fused = scheduled(function)
    assert described(fused(x)) == described(function(x))

    def loss_of(each):
        def loss(x):
            results = each(x)
            parts = results if isinstance(results, tuple) else [results]
            return x.sum() + sum((y * y * torch.arange(y.numel()).reshape(y.shape)).sum() for y in parts)

        return loss

    batch = torch.stack([x, x + 1])
    for transform in (lambda f: torch.func.vmap(torch.func.grad(f))(batch), lambda f: torch.func.jvp(f, (x,), (x,))):
        torch.testing.assert_close(transform(loss_of(fused)), transform(loss_of(function)), rtol=0, atol=0)


@pytest.mark.parametrize(
    "expression",
    [
        "np.roll(y, 1, 1)[:, 1:].T",
        "np.pad(y, 1).sum(0)",
        "np.stack([y, x]).reshape(4, -1)",
        "np.tile(y, 0)",
        "np.repeat(x, 0, 1) + 1",
    ],
)
def test_dask_and_jax_arrays(expression):
    function = function_of(expression)
    fused = pwgraph.fuse(function, backend="numpy")
    assert_same_bits(fused(da.from_array(X, (1, 2, 3))).compute(), function(X))
    assert_same_bits(np.asarray(fused(jnp.asarray(X))), function(X))


def rotate_half(x):
    x1, x2 = x[..., : x.shape[-1] // 2], x[..., x.shape[-1] // 2 :]
    return torch.cat((-x2, x1), dim=-1)


def rotary(q, cos, sin):
    return q * cos.unsqueeze(1) + rotate_half(q) * sin.unsqueeze(1)


def interleaved_rotary(q, cos, sin):
    return q * cos[:, None] + torch.stack((-q[..., 1::2], q[..., ::2]), dim=-1).flatten(-2) * sin[:, None]


@on([CPU_TORCH, GPU_TORCH])
@pytest.mark.parametrize("function", [rotary, interleaved_rotary])
def test_a_rotary_embedding_is_one_kernel(function, target):
    q, cos, sin = (torch.randn(2, 5, *last, device=target.device) for last in [(3, 32), (32,), (32,)])
    q = q.requires_grad_().transpose(1, 2)
    fused = pwgraph.fuse(function, backend=target.backend)
    assert len(fused.explain(q, cos, sin).kernels) == 1
    results = [each(q, cos, sin) for each in (fused, function)]
    assert_same_bits(*map(to_numpy, results))
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        [ours] = torch.autograd.grad(results[0], q, q.detach())
    assert not {"aten::add", "aten::slice_backward"} & {event.name for event in profile.events()}
    assert_same_bits(to_numpy(ours), to_numpy(torch.autograd.grad(results[1], q, q.detach())[0]))
    assert ours.stride() == q.stride()


def test_another_batch_size_finds_the_same_graph():
    fused = pwgraph.fuse(lambda x: np.roll(x * 2, 1, -1).reshape(len(x), 2, -1)[:, 1], backend="numpy")
    for batch in (3, 5, 7):
        x = np.arange(batch * 8.0).reshape(batch, 8)
        assert_same_bits(fused(x), fused.__wrapped__(x))
    assert kernels_of(fused) == 1
    assert not runs_body(lambda: fused(x))


def jacobi(a, b, steps):
    for _ in range(steps):
        b[1:-1, 1:-1] = 0.25 * (a[1:-1, :-2] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.25 * (b[1:-1, :-2] + b[1:-1, 2:] + b[2:, 1:-1] + b[:-2, 1:-1])


def smoothed(x, steps):
    for _ in range(steps):
        x = (np.roll(x, 1, 0) + np.roll(x, -1, 0) + np.roll(x, 1, 1) + np.roll(x, -1, 1)) / 4
    return x


def shrunk(x, steps):
    for _ in range(steps):
        x = x[:-2] + x[1:-1] + x[2:]
    return x


def many_taps(x, steps):
    y = x * 2
    return sum(y[n : n + 10] * n for n in range(8 * steps))


def row_by_row(x, steps):
    y = x * 1
    for n in range(1, 4 * steps):
        y[n] = y[n - 1] / 2 + x[n]
    return y


@pytest.mark.needs("cpu")
@pytest.mark.parametrize("function", [jacobi, smoothed, shrunk, many_taps, row_by_row])
def test_repeated_stencils_take_work_in_proportion_to_their_steps(function, scheduled):
    fused, work = scheduled(function), []
    for steps in (10, 20):
        ours, theirs = (
            [np.random.default_rng(n).random((200, 9)) for n in range(1 + (function is jacobi))] for _ in range(2)
        )
        work.append(sum(len(kernel.split(",")) for kernel in fused.explain(*ours, steps).kernels))
        assert described((fused(*ours, steps), ours)) == described((function(*theirs, steps), theirs))
    assert work[1] < 3 * work[0]


@pytest.mark.needs("cpu")
@pytest.mark.parametrize(
    "expression",
    [
        "(y + x[0]).reshape(-1)[::2] * 3",
        "y.T[1:] + y.T[:-1]",
        "np.stack([y, -y, y * y], -1)",
        "(y.reshape(2, 12) - y.reshape(2, 12).mean(-1, keepdims=True)).reshape(x.shape) * x[0, :, :1]",
        "(y + x[0]).ravel().sum()",
    ],
)
def test_views_need_no_kernel_of_their_own(expression, scheduled):
    function = function_of(expression)
    assert len(scheduled(function).explain(X).kernels) == 1
    assert described(scheduled(function)(X)) == described(function(X))


def test_an_out_may_be_an_input_that_is_read_elsewhere():
    x = X.copy()
    pwgraph.fuse(lambda x: (x + 1)[:, ::-1] * x)(x, out=x)
    assert_same_bits(x, (X + 1)[:, ::-1] * X)


def test_a_contiguous_result_is_contiguous():
    x = torch.ones(3, 4).T
    for function in (lambda x: (x * 2).contiguous() + 1, lambda x: x.contiguous(), lambda x: (x * 2).T.reshape(4, 3)):
        assert pwgraph.fuse(function, backend="numpy")(x).is_contiguous()


@pytest.mark.parametrize("given", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("asked", ["preserve_format", "contiguous_format", "channels_last"])
@pytest.mark.parametrize(
    "expression",
    ["y.clone({}) + x", "torch.zeros_like(x, {})", "x.double({})", "torch.cat([y[:, 1:], x], 1).clone({})"],
)
def test_memory_formats(expression, asked, given):
    function = function_of(expression.format(f"memory_format=torch.{asked}"))
    x = torch.randn(2, 3, 4, 5).contiguous(memory_format=given)
    ours, theirs = pwgraph.fuse(function, backend="numpy")(x), function(x)
    assert torch.equal(ours, theirs) and ours.stride() == theirs.stride()


def test_under_torch_compile():
    fused = pwgraph.fuse(rotary, backend="numpy")
    compiled = torch.compile(lambda *args: fused(*args), fullgraph=True, dynamic=True, backend="aot_eager")
    for batch in (2, 3):
        q, cos = torch.randn(batch, 4, 5, 8, requires_grad=True), torch.randn(batch, 5, 8)
        results = [each(q, cos, cos + 1) for each in (compiled, rotary)]
        assert described(results[0]) == described(results[1])
        assert torch.equal(*[torch.autograd.grad(y.sum(), q)[0] for y in results])


def writes_a_broadcast(x):
    np.broadcast_to(x * 2, (2, 2, 3, 4))[0] += 1


def writes_an_uncertain_reshape(x):
    y = x.T * 2
    y.reshape(-1)[0] = 0
    return y


@pytest.mark.parametrize(
    ("function", "x", "message"),
    [
        (function_of("y.reshape(5, -1)"), X, r"shape \(2, 3, 4\) cannot be reshaped to \(5, -1\)"),
        (function_of("np.concatenate([y, x[:, 1:]])"), X, "other sizes must agree"),
        (function_of("np.stack([y, x[0]])"), X, "one shape"),
        (function_of("np.broadcast_to(y, (3, 3, 4))"), X, "cannot be broadcast"),
        (function_of("y.transpose(0, 0, 1)"), X, "order of all 3 axes"),
        (function_of("y.reshape(-1, order='F')"), X, "order='F'"),
        (function_of("y[[0, 1]]"), X, "gather outside"),
        (function_of("y[::-1]"), torch.ones(2), "flip"),
        (function_of("x.T.view(-1)"), torch.ones(2, 3), "allow no view"),
        (
            function_of("y.contiguous(memory_format=torch.channels_last)"),
            torch.ones(2, 2, 2),
            "does not fit a tensor with 3 axes",
        ),
        (writes_a_broadcast, X, "broadcast view cannot be written"),
        (writes_an_uncertain_reshape, X, "may share its memory"),
    ],
)
def test_refusals(function, x, message):
    with pytest.raises(GraphError, match=message):
        pwgraph.fuse(function, backend="numpy")(x)


def test_an_index_out_of_range_is_the_plain_functions_error():
    with pytest.raises(IndexError, match="index 3 is out of bounds for axis 1 with size 3"):
        pwgraph.fuse(function_of("y[0, 3]"))(X)
