"""A body is skipped only where that gives what running it would."""

import collections
import enum
import functools
import math

import numpy as np
import pytest
import torch

import pwgraph
from tests.fuse.support import described, function_with_body, runs_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.parametrize("callee", [functools.partial(np.add, 1), fuse(lambda x: x + 1)])
@pytest.mark.parametrize("name", ["gain", "_gain"])
def test_an_attribute_of_a_callable_is_followed_through_a_local_name(callee, name):
    fused = fuse(function_with_body("x", f"a = callee; return a(x) * a.{name}", callee=callee))
    for gain in (1, 2, 3):
        setattr(callee, name, gain)
        assert fused(np.ones(1)) == 2 * gain


def test_a_constant_is_written_to_a_file_on_each_call(tmp_path):
    path = tmp_path / "values"
    fused = fuse(function_with_body("x", "np.arange(3).tofile(path); return x * 2", np=np, path=str(path)))
    for _ in range(2):
        fused(np.ones(1))
        path.unlink()


def test_the_identity_of_a_dict_of_numbers_is_followed():
    defaults = {"k": 1.0}
    fused = fuse(lambda x, options: x * 2 if options is defaults else x * 3)
    assert [fused(np.ones(1), options).item() for options in (defaults, dict(defaults), defaults)] == [2, 3, 2]


@pytest.mark.parametrize(
    "body",
    [
        "x * (w[0].value if hasattr(w[0], 'value') else w[0])",
        *("x * sum(w)", "x * np.mean(w)", "x * np.max([w[0], w[1]])", "x if w is FIRST else -x"),
        "x if (w[0], 0) == (w[1], 0) else -x",
    ],
)
def test_a_skipped_body_gives_what_it_would_for_the_real_numbers(body):
    first, random = (1.0,) * 8, np.random.default_rng(0)
    plain = function_with_body("x, w", f"return {body}", np=np, FIRST=first)
    fused = fuse(plain)
    for w in [
        (*first[:7], 1.0),
        first,
        (2.0, *first[1:]),
        (np.nan, *first[1:]),
        (np.nan,) * 8,
        *map(tuple, random.random((8, 8)).tolist()),
    ]:
        assert described(fused(np.ones(1), w)) == described(plain(np.ones(1), w))


def test_a_scalars_power_of_a_number_and_a_fractional_scale_of_integers():
    base = np.float64(-np.inf)
    fused = fuse(lambda x, a: x * base**a)
    assert [fused(np.ones(1), a).item() for a in (4.0, 0.5)] == [np.inf, np.inf]
    x = torch.tensor([1, 2, 3])
    assert described(fuse(lambda x: x.addcmul(x, x, value=2.5))(x)) == described(x.addcmul(x, x, value=2.5))


def test_a_scalar_is_told_from_its_neighbour_whatever_the_print_options():
    gain = np.float32(1000.00006)
    fused = fuse(lambda x: x * gain)
    with np.printoptions(legacy="1.13"):
        for _ in range(2):
            gain = np.nextafter(gain, np.float32(2000))
            assert fused(np.ones(1, "f4")) == gain


@pytest.mark.parametrize("body", ["sum(x * k for x in (a, a))", "a.sum(0).reshape(*[1]) * k"])
def test_a_sum_of_arrays_and_an_unpacked_shape_let_the_number_change(body):
    fused, a = fuse(function_with_body("a, k", f"return {body}")), np.ones(2)
    assert runs_body(lambda: fused(a, 2.0)) and not runs_body(lambda: fused(a, 3.0))


def test_an_attribute_that_an_enums_member_gains():
    member = enum.Enum("Unit", "METRE").METRE
    fused = fuse(lambda x, unit, other=member: x * (other.k if hasattr(unit or other, "k") else 1))
    assert fused(np.ones(1), member) == fused(np.ones(1), None) == 1
    member.k = 5
    assert fused(np.ones(1), member) == fused(np.ones(1), None) == 5


def test_numpys_error_state_and_print_options():
    body = "try: s = np.float64(1) / k\n except FloatingPointError: s = 0\n return x * s, str(np.ones(1) / 3)"
    plain = function_with_body("x, k", body, np=np)
    fused = fuse(plain)
    for errors, precision in [("raise", 8), ("raise", 8), ("ignore", 8), ("ignore", 2)]:
        with np.errstate(all=errors), np.printoptions(precision):
            assert described(fused(np.ones(1), 0.0)) == described(plain(np.ones(1), 0.0))


def test_the_sign_of_a_nan_and_the_metadata_of_a_dtype():
    number = math.nan
    fused = fuse(lambda x, dtype: x * math.copysign(dtype.metadata["scale"], number))
    for number, scale in [(math.nan, 2), (-math.nan, 2), (-math.nan, 3)]:
        assert fused(np.ones(1), np.dtype("f4", metadata={"scale": scale})) == math.copysign(scale, number)


@pytest.mark.parametrize("library", [np, torch])
def test_a_number_that_follows_from_the_text_of_an_array(library):
    plain = function_with_body("x", "return x * len(str(xp.ones(1) / 3))", xp=library)
    fused, x = fuse(plain), library.ones(1)
    try:
        for precision in (4, 4, 2):
            torch.set_printoptions(precision)
            with np.printoptions(precision):
                assert fused(x) == plain(x)
    finally:
        torch.set_printoptions(profile="default")


def test_a_patch_of_a_builtin_and_a_named_tuples_defaults():
    builtins, options = {"max": max}, collections.namedtuple("Options", "k", defaults=[1])()
    fused = fuse(function_with_body("x", "return x * max(1, 2)", __builtins__=builtins))
    assert fused(np.ones(1)) == fused(np.ones(1)) == 2
    builtins["max"] = min
    assert fused(np.ones(1)) == 1
    fused = fuse(lambda x: x * options._field_defaults["k"])
    for options._field_defaults["k"] in (1, 1, 2):
        assert fused(np.ones(1)) == options._field_defaults["k"]


def test_the_renamed_fields_of_a_dtype():
    dtype = np.dtype([("a", "f8")])
    fused = fuse(lambda x, own: x * len(dtype.names[0]) * len(own.names[0]))
    for dtype.names in (("a",), ("a",), ("bb",)):
        assert fused(np.ones(1), dtype) == len(dtype.names[0]) ** 2


def test_defaults_are_set_on_the_plain_function():
    fused = fuse(lambda x, k=2: x * k)
    assert fused(np.ones(1)) == 2
    with pytest.raises(pwgraph.GraphError, match="__wrapped__"):
        fused.__defaults__ = (3,)
    fused.__wrapped__.__defaults__ = (3,)
    assert fused(np.ones(1)) == 3


@pytest.mark.parametrize("read", ["Unit.scale", "unit.scale", "Unit(1).scale", "one.scale"])
def test_a_subclass_of_numpys_scalars_has_state(read):
    unit = type("Unit", (np.float32,), {"__slots__": ()})
    fused = fuse(function_with_body("x, unit", f"return x * {read}", Unit=unit, one=unit(1)))
    for unit.scale in (2, 2, 3):
        assert fused(np.ones(1), unit) == unit.scale


def test_a_tensor_that_the_body_makes_shows_inference_mode():
    fused = fuse(lambda x: x * (2 if torch.zeros(1).is_inference() else 3))
    x = torch.ones(1)
    for mode, expected in [(torch.no_grad, 3), (torch.no_grad, 3), (torch.inference_mode, 2)]:
        with mode():
            assert fused(x) == expected


@pytest.mark.parametrize(
    "probe",
    [
        *("try: return x * own[0].gain\n except: return x", "try: return x * h.gain\n except Exception: return x"),
        "return x * 3 if has(h, 'gain') else x",
    ],
)
@pytest.mark.parametrize("kind", ["function", "partial", "fused", "member"])
def test_an_attribute_that_appears_is_found_however_it_is_probed(kind, probe):
    helper = {
        "function": lambda x: x,
        "partial": functools.partial(np.add, 1),
        "fused": fuse(lambda x: x),
        "member": enum.Enum("Unit", "METRE").METRE,
    }[kind]
    fused = fuse(function_with_body("x", f"h = own[0]\n {probe}", own=[helper], has=hasattr))
    assert fused(np.ones(1)) == fused(np.ones(1)) == 1
    helper.gain = 3
    assert fused(np.ones(1)) == 3


def test_a_helpers_new_default_and_name():
    helper = function_with_body("x, k", "return x * k")
    catching = fuse(function_with_body("x", "try: return h(x)\n except TypeError: return x", h=helper))
    naming = fuse(lambda x: x * len("{0.__name__}".format(helper)))  # noqa: UP030, UP032
    assert catching(np.ones(1)) == naming(np.ones(1)) == 1
    helper.__defaults__, helper.__name__ = (3,), "abc"
    assert catching(np.ones(1)) == naming(np.ones(1)) == 3


def test_an_attribute_that_a_helper_gains_for_another_branch():
    helpers = [lambda x: x]
    fused = fuse(lambda x, weighted: sum(h(x) * (h.weight if weighted else 1) for h in helpers))
    assert fused(np.ones(1), False) == 1
    for helpers[0].weight in (2, 5):
        assert fused(np.ones(1), True) == helpers[0].weight


@pytest.mark.parametrize(
    "test", ["fill in (np.nan, np.inf)", "fill is np.nan", "fill is np.inf", "(fill,) == (np.nan,)"]
)
def test_the_identity_of_a_global_number(test):
    plain = function_with_body("x", f"return x * 2 if {test} else x", np=np)
    fused = fuse(plain)
    for plain.__globals__["fill"] in (np.nan, float("nan"), np.inf, float("inf")):
        assert fused(np.ones(1)) == plain(np.ones(1))


def test_methods_compare_by_their_instances():
    kind = type("Layer", (), {"method": lambda self: None})
    fused, a, b = fuse(lambda x, u, v: x * 2 if u.method == v.method else x), kind(), kind()
    assert [fused(np.ones(1), a, other).item() for other in (a, b)] == [2, 1]


@pytest.mark.parametrize("name", ["__array__", "__index__", "__and__"])
def test_a_number_has_only_its_own_special_methods(name):
    fused = fuse(lambda x, n: x * (n if hasattr(n, name) else max(n, 0.0)))
    assert [fused(np.ones(1), n).item() for n in (1.0, -1.0)] == [1, 0]


def test_a_tensor_that_the_body_makes_shows_the_default_device():
    fused, x = fuse(lambda x: x * (2 if torch.zeros(1).is_meta else 3)), torch.ones(1)
    for device, expected in [("cpu", 3), ("cpu", 3), ("meta", 2)]:
        with torch.device(device):
            assert fused(x) == expected


@pytest.mark.parametrize("inner", [lambda x: x + 1, fuse(lambda x: x + 1)])
@pytest.mark.parametrize("decorator", [fuse, torch.no_grad()])
def test_a_body_is_followed_below_functools_wraps(decorator, inner):
    @functools.wraps(inner)
    @decorator
    def scaled(x):
        return inner(x) * scale

    outer = fuse(lambda x: scaled(x) * 2)
    for scale in (1, 1, 10):
        assert (scaled(torch.ones(1)), outer(torch.ones(1))) == (2 * scale, 4 * scale)


def test_an_override_is_not_taken_for_the_librarys_own():
    class Scaled(functools.partial):
        def __call__(self, x):
            return super().__call__(x) * scale

    class Dropout(torch.nn.Dropout):
        @functools.wraps(torch.nn.Dropout.forward)
        def forward(self, x):
            return x * scale

    for callee in (Scaled(torch.abs), Dropout().eval()):
        fused = fuse(function_with_body("x", "return callee(x)", callee=callee))
        for scale in (1, 1, 2):
            assert fused(torch.ones(1)) == scale
