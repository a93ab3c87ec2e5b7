"""What torch.compile does to a fused function's arguments on their way through its graph must not show."""

import collections
import enum
import types

import pytest
import torch

from pwgraph import fuse
from tests.support.bits import assert_same_bits

pytestmark = pytest.mark.usefixtures("_fresh_dynamo")


def compiled(body, caller=lambda fused, *args: fused(*args), fullgraph=True, backend="aot_eager", dynamic=True):
    fused = fuse(body, backend="numpy")
    return torch.compile(lambda *args: caller(fused, *args), backend=backend, fullgraph=fullgraph, dynamic=dynamic)


def test_a_buffer_is_written_once_beside_a_changing_number():
    def body(x, layer, k):
        layer.count.add_(1)
        return x * k * layer.count

    layer = torch.nn.Module()
    layer.register_buffer("count", torch.zeros(1))
    assert (compiled(body)(torch.ones(1), layer, 3).item(), layer.count.item()) == (3, 1)


def bump(x, y):
    x += 1
    return x * y


@pytest.mark.parametrize("alias", [lambda x: x.detach(), lambda x: x.data])
def test_a_write_is_seen_through_a_detached_argument(alias):
    assert compiled(bump, lambda fused, x: fused(x, alias(x)))(torch.ones(2)).tolist() == [4, 4]


def test_a_write_fixes_no_size():
    fast = compiled(bump)
    fast(torch.ones(2), torch.ones(2))
    with torch.compiler.set_stance("fail_on_recompile"):
        assert fast(torch.ones(3), torch.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize(("dtype", "numbers"), [(torch.float32, (2.0, 1e300, -1e300)), (torch.int8, (2, 200))])
def test_a_changing_number_need_not_fit(dtype, numbers):
    fast, x = compiled(lambda x, k: x * (k + 1)), torch.ones(2, dtype=dtype)
    for k in numbers:
        assert_same_bits(fast(x, k), x * (k + 1))


@pytest.mark.parametrize(
    "body",
    [
        lambda x, k: x * isinstance(x.shape[0], int),
        lambda x, k: x * {"4": 5}.get(str(x.size(0)), 1),
        lambda x, k: x * {4: 5}.get(x.shape[0], 1),
        lambda x, k: x * len("%s" % k),  # noqa: UP031
    ],
)
def test_a_body_does_not_see_a_symbol(body):
    assert_same_bits(compiled(body)(torch.ones(4), 7), body(torch.ones(4), 7))


def test_a_body_catches_its_division_by_zero():
    def body(x, k):
        try:
            return x * (1 / k)
        except ZeroDivisionError:
            return x * 5

    fast = compiled(body)
    assert [fast(torch.ones(1), k).item() for k in (2.0, 0.0)] == [0.5, 5]


def test_an_argument_keeps_its_class():
    class Mode(enum.IntEnum):
        DOUBLE = 1

    class Scaled(collections.namedtuple("Scaled", "value")):
        @property
        def scaled(self):
            return self.value * factors[0]

    x, factors = torch.ones(2), [2]
    assert compiled(lambda x, mode: x * (2 if mode is Mode.DOUBLE else 3))(x, Mode.DOUBLE).tolist() == [2, 2]
    assert compiled(lambda x, size: x * size.numel(), lambda fused, x: fused(x, x.shape))(x).tolist() == [2, 2]
    fast = compiled(lambda x, pair: x * pair.scaled, fullgraph=False, dynamic=False)
    for factors[0] in (2, 3):
        assert fast(x, Scaled(1)).tolist() == [factors[0]] * 2


def test_a_returned_list_or_dict_is_the_callers_own():
    layer, state = torch.nn.Module(), {"m": torch.ones(1)}
    layer.sizes = [1, 2]
    fast = compiled(lambda x, state, layer: (x * state["m"], [state], layer.sizes), backend="eager")
    _, [found], sizes = fast(torch.ones(1), state, layer)
    assert found is state
    assert sizes is layer.sizes


def test_a_symbolic_size_between_eager_calls():
    fused = fuse(lambda x, size: x * size[0], backend="numpy")

    class Layer(torch.nn.Module):
        def forward(self, x):
            return fused(x, x.shape)

    assert Layer()(torch.ones(2)).tolist() == [2] * 2
    program = torch.export.export(Layer(), (torch.ones(4),), dynamic_shapes=[{0: torch.export.Dim("n")}])
    assert program.module()(torch.ones(3)).tolist() == Layer()(torch.ones(3)).tolist() == [3] * 3


def test_a_bodys_own_error_reaches_the_caller_after_its_writes():
    def body(x, k):
        x += 1
        if k < 0:
            raise ValueError("negative")
        return x * k

    fast, x = compiled(body, fullgraph=False), torch.zeros(1)
    with pytest.raises(ValueError, match="negative"):
        fast(x, -2)
    assert (x.item(), fast(x, 3).item()) == (1, 6)


def test_a_negative_quotient_is_truncated():
    fast = compiled(lambda x, n: x * int(n / 2))
    assert [fast(torch.ones(1), n).item() for n in (-4, -3)] == [-2, -1]


def test_a_negative_quotient_of_a_size_is_truncated():
    fast = compiled(lambda x: x * int(-x.shape[0] / 2))
    assert [fast(torch.ones(n))[0].item() for n in (8, 7)] == [-4, -3]


@pytest.mark.parametrize(
    "make",
    [
        lambda scale: lambda y: y * scale,
        lambda scale: lambda y, k=scale: y * k,
        lambda scale: lambda y, *, k=scale: y * k,
    ],
    ids=["closure", "default", "keyword"],
)
@pytest.mark.parametrize("is_tensor", [False, True])
def test_a_function_that_the_compiled_code_makes_can_be_an_argument(make, is_tensor):
    def caller(fused, x):
        try:
            return fused(x, make(x + 1 if is_tensor else 2))
        except AttributeError:  # Looking at the function must raise nothing that the caller could catch.
            return x

    assert compiled(lambda x, act: act(x) + 1, caller, fullgraph=False)(torch.ones(1)).item() == 3


@pytest.mark.parametrize(
    "make", [lambda k: lambda y: y * k, lambda k: lambda y, k=k: y * k, lambda k: lambda y, *, k=k: y * k]
)
def test_functions_that_share_their_code_are_told_apart(make):
    x, settings = torch.ones(1), types.SimpleNamespace()
    by_argument, by_name = compiled(lambda x, act: act(x)), compiled(lambda x: settings.act(x))
    acts = [make(2), make(3)]
    assert [by_argument(x, act).item() for act in acts] == [2, 3]
    for expected, settings.act in enumerate(acts, 2):
        assert by_name(x).item() == expected


def test_an_attribute_can_be_a_fused_function_or_a_test_of_a_size():
    def caller(fused, x, layer):
        layer.is_long = x.shape[0] > 2
        return fused(x, layer)

    layer = torch.nn.Module()
    layer.act = fuse(lambda y: y * 2, backend="numpy")
    fast = compiled(lambda x, layer: layer.act(x) if layer.is_long else x, caller, fullgraph=False)
    assert [fast(torch.ones(n), layer)[0].item() for n in (2, 3)] == [1, 2]


def test_an_activation_of_torchs_stays_in_the_graph():
    assert compiled(lambda x, act: act(x) + 1)(-torch.ones(1), torch.nn.functional.relu).item() == 1


def test_a_closure_from_outside_stays_in_the_graph():
    scale = 2

    def act(y):
        return y * scale

    assert compiled(lambda x, act: act(x) + 1)(torch.ones(1), act).item() == 3


@pytest.mark.parametrize("make", [lambda x: iter([x, x * 2]), lambda x: {"a": x, "b": x * 2}.values()])
def test_an_iterator_or_a_view_of_a_dict_can_be_an_argument(make):
    fast = compiled(lambda x, terms: x + sum(terms), lambda fused, x: fused(x, make(x)), fullgraph=False)
    assert fast(torch.ones(1)).item() == 4


def test_a_changed_storage_offset():
    fast = compiled(lambda x: x * x.storage_offset(), fullgraph=False, dynamic=False)
    assert [fast(x).tolist() for x in (torch.ones(2), torch.ones(4)[2:])] == [[0, 0], [2, 2]]
