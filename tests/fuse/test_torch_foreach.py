"""`torch._foreach_*` in a fused body."""

import pytest
import torch

import pwgraph
from tests.fuse.support import described, function_with_body, runs_body

ON_POSITIONS = [
    "torch._foreach_add_(xs, ys, alpha=n); torch._foreach_mul_(ys, 2 / 2**n)",
    "torch._foreach_lerp_(xs, ys, 0.5); torch._foreach_addcmul_(ys, xs, xs, n)",
    "torch._foreach_addcdiv_(xs, ys, torch._foreach_add(torch._foreach_mul(ys, 0), 4), value=-n)",
    "return torch._foreach_maximum(xs, ys), torch._foreach_neg(torch._foreach_abs(ys)), n + 1",
    "torch._foreach_copy_(xs, ys); torch._foreach_zero_(ys)",
    "torch._foreach_mul_(xs, t); return torch._foreach_clamp_min(xs, 3.0)",
    "return torch._foreach_norm(xs, 1)",
    "return torch._foreach_norm(xs, 1, torch.float64), torch._foreach_lerp(xs, ys, weights=ys)",
]
ON_WHOLE_LISTS = [
    "torch._foreach_add_(xs, len(ys))",
    "torch._foreach_add_(xs, ys); return xs[0] * 2",
    "torch._foreach_mul_(xs, [n + k for k in range(3)])",
    "t += 1; torch._foreach_mul_(xs, t)",
    "torch._foreach_sub_(xs, ys); return t * 2",
    "return torch.stack(torch._foreach_norm(xs, 1)).sum()",
    "torch._foreach_add_(xs, 1); return torch.cat(ys)",
    "try: k = len(xs)\n except Exception: k = 0\n torch._foreach_add_(xs, k)",
]


def function_of(text):
    return function_with_body("xs, ys, t, n", text, torch=torch)


def arguments(n, count=3):
    xs, ys = ([torch.arange(start, start + 4.0 + k % 2) for k in range(count)] for start in (-2, 1))
    return xs, ys, torch.tensor(2.0), n


@pytest.mark.parametrize("text", ON_POSITIONS + ON_WHOLE_LISTS)
def test_the_plain_functions_results_and_writes(text):
    plain = function_of(text)
    fused = pwgraph.fuse(plain, backend="numpy")
    for n, is_shared in [(1, False), (2, False), (3, True), (4, False)]:
        ours, theirs = arguments(n), arguments(n)
        for xs, ys, *_ in (ours, theirs) if is_shared else ():
            ys[2] = xs[0]
        assert described([fused(*ours), ours]) == described([plain(*theirs), theirs])
    assert fused._is_lifted == (text in ON_POSITIONS)


def test_a_longer_list_or_another_number_costs_little():
    import torch as closed_over

    def step(xs, ys, t, n):
        closed_over._foreach_add_(xs, closed_over._foreach_div(ys, 2**n))

    fused, given = pwgraph.fuse(step, backend="numpy"), arguments(0, 40)[:3]
    fused(*given, 1), fused(*given, 2)
    assert not runs_body(lambda: fused(*given, 3))
    assert not runs_body(lambda: fused(*arguments(4, 50)))


def test_lists_of_two_lengths_raise_before_a_write():
    xs, ys, t, n = arguments(1)
    with pytest.raises(pwgraph.GraphError, match="lists of one length"):
        pwgraph.fuse(function_of("torch._foreach_add_(xs, 1); torch._foreach_add_(xs, ys)"))(xs, ys[:2], t, n)
    assert described(xs) == described(arguments(1)[0])


@pytest.mark.parametrize(
    ("text", "items", "is_lifted"),
    [
        ("torch._foreach_mul_(xs, ys)", [2, 3.5, 4], True),
        ("torch._foreach_mul_(xs, torch.ones(ys).sum())", [2, 3, 4], False),
        ("try: torch._foreach_add_(xs, ys)\n except TypeError: torch._foreach_neg_(xs)", [1, None, 2], False),
    ],
)
def test_a_list_that_holds_no_tensors(text, items, is_lifted):
    plain = function_of(text)
    fused = pwgraph.fuse(plain, backend="numpy")
    for _ in range(3):
        ours, theirs = arguments(1)[0], arguments(1)[0]
        fused(ours, items, None, 1), plain(theirs, items, None, 1)
        assert described(ours) == described(theirs)
    assert fused._is_lifted == is_lifted


@pytest.mark.parametrize("text", ["return t * ys[0]", "return torch._foreach_add(xs, ys)"])
def test_a_static_list_is_passed_as_it_is(text):
    plain, (xs, ys, t, n) = function_of(text), arguments(1)
    fused = pwgraph.fuse(plain, backend="numpy", static="ys")
    assert described(fused(xs, ys, t, n)) == described(plain(xs, ys, t, n))
    assert described(fused(xs, t=t, n=n, ys=ys)) == described(plain(xs, ys, t, n))


def test_gradients():
    xs = [torch.full((size,), 3.0, requires_grad=True) for size in (1, 2)]
    squares = pwgraph.fuse(lambda xs: torch._foreach_mul(xs, xs), backend="numpy")(xs)
    assert torch.autograd.grad(squares[1].sum(), xs[1])[0].tolist() == [6, 6]


def test_a_later_helper_may_ask_for_the_class_of_a_list():
    def plain(xs, helper):
        return torch._foreach_mul(helper(xs), 2)

    fused, xs = pwgraph.fuse(plain, backend="numpy"), [torch.ones(1), torch.ones(2)]
    for helper in (lambda xs: xs, lambda xs: torch._foreach_neg(xs) if type(xs) is list else xs):
        assert described(fused(xs, helper)) == described(plain(xs, helper))


@pytest.mark.parametrize("convert", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
def test_a_sparse_gradient_is_refused(convert):
    ps, gs = [torch.ones(2, 2), torch.ones(2, 2)], [torch.ones(2, 2), convert(torch.ones(2, 2))]
    with pytest.raises(pwgraph.NotSupportedError, match="dense"):
        pwgraph.fuse(lambda ps, gs: torch._foreach_add_(ps, gs, alpha=-0.5))(ps, gs)
    assert all(p.eq(1).all() for p in ps)
    with pytest.raises(pwgraph.NotSupportedError, match="dense"):
        pwgraph.fuse(lambda p, g: p + g).foreach(ps, gs)
