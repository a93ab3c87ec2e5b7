"""A tensor's `.data` shares its memory but not its history, and assigning to it gives the tensor other memory."""

import functools

import pytest
import torch

import pwgraph
from tests.fuse.support import described, runs_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")

BODIES = [
    "p.data.sub_(g); return p * p",
    "p.data -= g; p.detach().mul_(2); return p * g",
    "d = p.data; y = p * 1; d += 1; return y * p",
    "g.data.add_(1); g.mul_(p); return g * 2",
    "g.mul_(p); g.data.add_(1); return g * g",
    "g.mul_(p); return g.detach() * p",
    "g.mul_(p); return g.data",
    "g.add_(1); d = g.detach(); d.add_(1); g.add_(p); d.mul_(2); return g * d",
    "g.data.add_(p); return g.data * p",
    "p.data[:1].mul_(2); return p[:1] * g",
    "p.data = p.data - g; return p * p",
    "p.data = p * 2; return p * p",
    "old = p.data; p.data = old - g; return p.data - old",
    "p.data = g; p.data.add_(1); return g * p",
    "p.data = g; g.add_(1); return p * p",
    "p.data, g.data = g.data, p.data; return p - g * 2",
    "y = g * 2; p.data = y; y.add_(1); return p * 1",
    "y = g * 2; p.data = y; p.data.add_(1); return y * 1",
    "old = p.data; p.data = g * 2; p.data = old; p.data += 1",
    "p.data.mul_(2); p.data = p.data + 1; p.data *= 3; return p * 2",
    "g.mul_(2); g.data = g + 1; g += 1; return g * p",
    "g.add_(1); d = g.data; g.data = g * 2; d.add_(5); return d * g",
    "y = p * 2; d = y.detach(); y.data = g * 3; return y * d",
    "y = p * 2; y.data = g; y.data += 1; return y * y",
    "y = p * 2; d = y.data; d.data = g * 2; return d * y",
    "p.data = torch.ones(2); return p * g",
    "p.data = g * 2; return p",
]


def arguments():
    return torch.nn.Parameter(torch.tensor([1.0, 2.0])), torch.tensor([3.0, 5.0])


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
@pytest.mark.parametrize("start", ["pass", "repr(named)"], ids=["arguments alone", "reachable by name"])
@pytest.mark.parametrize("body", BODIES)
def test_values_gradients_and_memory_are_the_plain_function_s(body, start, mode):
    def run(wrap):
        world, seen = {"torch": torch}, []
        exec(f"def f(p, g): {start}; {body}", world)
        function = wrap(world["f"])
        for _ in range(3):
            given = arguments()
            world["named"], old = given[0], [x.data for x in given]
            with mode():
                result = function(*given)
            if result is not None and result.requires_grad:
                result.sum().backward()
            seen.append(described([result, given, old, given[0].grad]))
            given[0].data.add_(100)
            seen.append(described([given, old]))
        return seen

    assert run(fuse) == run(lambda function: function)


def test_a_body_that_assigns_to_data_is_skipped():
    def step(p, g, rate):
        p.data = p.data - rate * g

    (p, g), ours = arguments(), fuse(step)
    assert [runs_body(functools.partial(ours, p, g, rate)) for rate in (1.0, 2.0, 4.0)] == [True, False, False]
    assert p.tolist() == [-20, -33]


def test_a_write_through_data_leaves_a_backward_pass_possible():
    p, _ = arguments()
    loss = (p * p).sum()
    fuse(lambda p: p.data.clamp_(-1, 1))(p)
    assert torch.autograd.grad(loss, p)[0].tolist() == [2, 2]


def test_a_parameter_and_its_data_may_both_be_passed():
    p, _ = arguments()
    with torch.no_grad():
        assert fuse(lambda p, data: (data.mul_(2), p + 1)[1])(p, p.data).tolist() == [3, 5]


def test_a_later_write_spares_what_an_early_kernel_saved():
    def function(p, given):
        given.add_(p * len(g))
        p.detach().add_(1)
        return given * 2

    p, g = arguments()
    assert torch.autograd.grad(fuse(function)(p, g).sum(), p)[0].tolist() == [4, 4]


def test_an_assignment_by_name_is_seen_through_the_argument():
    def function(given):
        before = given.data * 1
        p.data = p.data * 5
        return before, given.data * 1

    p, _ = arguments()
    assert [x.tolist() for x in fuse(function)(p)] == [[1, 2], [5, 10]]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("p.data = p.data * 2; named.sum(); p.cumsum(0)", "cumsum"),
        ("named.data = g * 2", "closed over"),
        ("p.data = p.data.double()", "type, shape or device"),
        ("p.data = 2.0", "only a tensor"),
        ("p[:1].data = g[:1]", "argument or a result"),
        ("g.data = g * 2; g += p", "autograd records"),
        ("again.data = g * 2", "passed twice"),
        ("g.add_(p); g.is_leaf", "is_leaf"),
        ("g.add_(1); g._version", "_version"),
    ],
)
def test_a_refusal_leaves_the_memory_in_place(body, cause):
    given = arguments()
    world, before = {"named": given[0]}, (described(given), given[0].data_ptr())
    exec(f"def f(p, g, again): {body}", world)
    with pytest.raises(pwgraph.Error, match=cause):
        fuse(world["f"])(*given, given[0] if "again" in body else None)
    assert (described(given), given[0].data_ptr()) == before
