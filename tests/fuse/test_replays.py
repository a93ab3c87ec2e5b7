"""Which bodies are skipped on a repeated call, and what a replay may keep."""

import contextlib
import functools
import inspect
import operator

import numpy as np
import pytest
import torch

import pwgraph
from pwgraph._fuse import numpy_views, purity
from pwgraph._spellings import numpy as numpy_spellings
from tests.fuse.support import described, runs_body


@pytest.mark.parametrize(
    "plain",
    [
        lambda x, y: operator.iadd(x * 2, y),
        lambda x, y: operator.imul(x, y),
        lambda x, y: torch._C._nn.gelu(x * 100),
        lambda x, y: x.to(torch.device("cpu"), torch.float64) * y,
    ],
)
def test_a_body_that_uses_stateless_library_functions_is_skipped(plain):
    fused = pwgraph.fuse(plain, backend="numpy")
    fused(torch.ones(2), torch.ones(2))
    ours, theirs, found = [torch.ones(2), torch.full((2,), 3.0)], [torch.ones(2), torch.full((2,), 3.0)], []
    assert not runs_body(lambda: found.append(fused(*ours)))
    assert described([found[0], ours]) == described([plain(*theirs), theirs])


def test_an_operator_that_writes_to_a_closed_over_tensor_does_so_on_every_call():
    count = torch.zeros(())
    fused = pwgraph.fuse(lambda x: x * operator.iadd(count, 1), backend="numpy")
    assert [fused(torch.ones(1)).item() for _ in range(3)] == [1, 2, 3]


def test_a_replay_keeps_no_tensor_of_a_transform():
    fused = pwgraph.fuse(lambda x: (x * torch.tensor([1.0, 2.0])).sum(), backend="numpy")
    for _ in range(2):
        assert torch.func.grad(fused)(torch.ones(2)).tolist() == [1, 2]
    for _ in range(2):
        assert fused(torch.ones(2)).item() == 3
    assert torch.func.grad(fused)(torch.ones(2)).tolist() == [1, 2]


def test_a_callable_object_as_a_class_attribute_gets_no_instance():
    class Scale:
        def __call__(self, x):
            return x * 2

    class Layer:
        scale = pwgraph.fuse(Scale(), backend="numpy")

    assert Layer().scale(torch.ones(1)).item() == Layer.scale(torch.ones(1)).item() == 2


def test_a_replay_keeps_no_tensor_with_a_history():
    fused = pwgraph.fuse(lambda x: x * torch.zeros(1, requires_grad=True).exp(), backend="numpy")
    x = torch.ones(1, requires_grad=True)
    for _ in range(2):
        fused(x).backward()
    assert x.grad.item() == 2


def test_a_replay_gives_autograd_no_inference_tensor():
    fused = pwgraph.fuse(lambda x: x * torch.full((1,), 2.0), backend="numpy")
    with torch.inference_mode(), torch.enable_grad():
        fused(torch.ones(1))
    x = torch.ones(1, requires_grad=True)
    fused(x).backward()
    assert x.grad.item() == 2


def test_a_body_is_skipped_under_autocast_and_follows_it():
    fused, x = pwgraph.fuse(lambda x: x.prod(), backend="numpy"), torch.ones(2, dtype=torch.bfloat16)
    with torch.autocast("cpu"):
        assert fused(x).dtype == x.prod().dtype == torch.float32
        assert not runs_body(lambda: fused(x))
    assert fused(x).dtype == torch.bfloat16


def test_a_tensor_that_the_body_makes_follows_the_default_device():
    fused = pwgraph.fuse(lambda x: x * torch.arange(2), backend="numpy")
    for device in ("cpu", "meta", "cpu"):
        with torch.device(device):
            assert fused(torch.ones(2)).device.type == device
    fused(torch.ones(2))
    assert not runs_body(lambda: fused(torch.ones(2)))


def test_a_fused_function_may_gain_an_attribute():
    @pwgraph.fuse(backend="numpy")
    def fused(x):
        return x * (2 if hasattr(fused, "doubles") else 3)

    assert fused(torch.ones(1)).item() == 3
    fused.doubles = True
    assert fused(torch.ones(1)).item() == 2


def test_a_functions_attributes_outlast_fusing_and_binding():
    def plain(self, x):
        return x * 2

    plain.unit = "m"
    fused = pwgraph.fuse(plain)
    assert [x.unit for x in (fused, fused.__get__(object()), pwgraph.fuse(fused))] == ["m"] * 3


@pytest.mark.parametrize("spelling", [lambda x, n: torch.roll(x, (n,), (0,)), lambda x, n: torch.sum(x, (n,))])
def test_a_closed_over_tensor_among_a_functions_options_is_read_on_every_call(spelling):
    option, x = torch.tensor(0), torch.arange(6.0).reshape(2, 3)
    fused = pwgraph.fuse(lambda x: spelling(x, option), backend="numpy")
    for _ in range(2):
        assert described(fused(x)) == described(spelling(x, option))
        option += 1


@pytest.mark.parametrize(
    ("plain", "values"),
    [
        (lambda x, given: x * given.stop, [range(0, 10, 4), range(0, 12, 4)]),
        (lambda x, given: x * given.astype(int), [np.timedelta64(60, "s"), np.timedelta64(1, "m")]),
    ],
)
def test_arguments_that_are_equal_but_differ_are_told_apart(plain, values):
    fused = pwgraph.fuse(plain, backend="numpy")
    assert [described(fused(np.ones(1), x)) for x in values] == [described(plain(np.ones(1), x)) for x in values]


def test_state_that_is_equal_but_differs_is_told_apart():
    def scaled(x, first=(2,), second=1):
        return x * first[0] * second

    powers, bound = {2: None}, functools.partial(scaled, second=3)

    def plain(x):
        return bound(x), scaled(x), sum(x * power for power in powers)

    def rekey():
        powers[float(powers.popitem()[0])] = None

    fused, x = pwgraph.fuse(plain, backend="numpy"), np.int8([1, 2])
    for change in (
        rekey,
        lambda: bound.keywords.update(second=3.0),
        lambda: setattr(scaled, "__defaults__", ((2.0,), 1)),
    ):
        fused(x)
        assert not runs_body(lambda: fused(x))
        change()
        assert described(fused(x)) == described(plain(x))


@pytest.mark.parametrize(
    ("plain", "calls"),
    [
        (lambda x, v, missing: x * 0 if v in missing else x + v, [(3.0, (np.nan, -9.0)), (np.nan, (np.nan, -9.0))]),
        (lambda x, v, missing: x * 0 if v in missing else x + v, [(3.0, (1.0, -9.0)), (np.nan, (np.nan, -9.0))]),
        (lambda x, a, b: x * 2 if a is b else x * a, [(3, 1), (1, 1), (4, 4), (5, 1)]),
    ],
)
def test_a_replay_follows_which_numbers_are_one_object(plain, calls):
    fused = pwgraph.fuse(plain, backend="numpy")
    for arguments in calls * 2:
        assert described(fused(np.ones(1), *arguments)) == described(plain(np.ones(1), *arguments))


def test_every_fusable_function_of_numpy_that_takes_out_by_position_is_known_to_write():
    checked = 0
    for name in [*numpy_spellings.FUNCTIONS, *numpy_views.FUNCTIONS]:
        function = getattr(np, name, None) or getattr(np.linalg, name)
        with contextlib.suppress(ValueError):  # Before NumPy 2.4, compiled functions have no signature.
            positional = [x.name for x in inspect.signature(function).parameters.values() if x.kind < x.VAR_POSITIONAL]
            if "out" in positional:
                assert purity._OPERANDS_BEFORE_OUT.get(function) == positional.index("out"), name
                checked += 1
    assert checked > 20


def test_a_set_tells_nans_apart_on_every_call():
    fused = pwgraph.fuse(lambda x, a, b: x * len({a, b}), backend="numpy")
    assert [fused(np.ones(1), first, np.nan).item() for first in (float("nan"), np.nan)] == [2, 1]


def test_a_ufunc_of_a_large_integer_has_another_type():
    fused = pwgraph.fuse(lambda x, n: x * isinstance(np.abs(n), np.int64), backend="numpy")
    assert [fused(np.ones(1), n).item() for n in (3, 2**63)] == [1, 0]
