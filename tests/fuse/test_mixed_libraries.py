"""Each operation has the type that it has in the plain function, where the arrays are of several libraries."""

import itertools
import operator

import numpy as np
import pytest

import pwgraph
from tests.fuse.support import described, function_with_body

BODIES = [
    "return a * b",
    "return a % b",
    "return a / b",
    "return a * (b / 255)",
    "return a * (b - b * 0.1)",
    "return (a + b) * np.float64(0.1)",
    "return np.float64(0.1) * a + b",
    "return a * b.sum()",
    "return a * b[1]",
    "return a * b.astype(np.float64)",
    "return a * pwgraph.divide(b, 3)",
    "return np.sqrt(a) * np.float64(0.1) + b",
    "return np.multiply(b, a)",
    "return np.multiply(b, a) / 3",
    "return np.true_divide(b, a)",
    "return np.mod(b, a)",
    "add = np.add; return add(b, a)",
    "return np.clip(b, a, 3) / 3",
    "return np.maximum(a, np.float64(1.1)) + b",
    "return np.where(a > 1, a, 0.1) + b",
    "return np.clip(a, b, 3)",
    "return np.concatenate([a, b]) / 3",
    "return np.append(a, b * 2.5)",
    "return b.clip(a)",
    "return np.roll(a, 1) / 3 + b",
]
DTYPES = [("uint8", "uint8"), ("int32", "float16"), ("float16", "float64"), ("float32", "float64")]


pytestmark = pytest.mark.usefixtures("jax_on_the_cpu")


@pytest.fixture(params=["torch", "jax"])
def convert(request):
    library = pytest.importorskip(request.param)
    return library.from_numpy if request.param == "torch" else library.numpy.asarray


def bits(array):
    return described(np.asarray(array))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")  # NumPy finds fault with how torch wraps its results.
@pytest.mark.parametrize("body", BODIES)
def test_an_operation_follows_the_library_that_would_run_it(convert, body):
    for (first, second), parameters in itertools.product(DTYPES, ["ab", "a", "b"]):
        arrays = {"a": convert(np.array([1, 2, 3.3]).astype(first)), "b": np.array([4, 1, 2]).astype(second)}
        plain = function_with_body(", ".join(parameters), body, np=np, pwgraph=pwgraph, **arrays)
        given = [arrays[name] for name in parameters]
        assert bits(pwgraph.fuse(plain, backend="numpy")(*given)) == bits(plain(*given)), (first, second, parameters)


def test_work_on_numpy_arguments_keeps_float64_beside_jax_and_under_jit():
    jax = pytest.importorskip("jax")

    def elapsed(rate, start, end):
        return rate * (end - start)

    fused, rate = pwgraph.fuse(elapsed, backend="numpy"), jax.numpy.ones(1)
    times = np.float64([1.7e9]), np.float64([1.7e9 + 1])
    assert bits(fused(rate, *times)) == bits(np.float32([1]))
    assert bits(jax.jit(lambda rate: fused(rate, *times))(rate)) == bits(np.float32([1]))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_adding_a_numpy_array_to_a_tensor_in_place_makes_a_new_tensor():
    torch = pytest.importorskip("torch")

    def add(x, y):
        x += y
        return x

    for function in (add, pwgraph.fuse(add, backend="numpy")):
        x = torch.ones(2)
        assert bits(function(x, np.float64([0.1, 0.2]))) == bits(np.float64([1.1, 1.2]))
        assert x.tolist() == [1, 1]


def test_dividing_by_a_closed_over_masked_array_masks_its_zeros():
    divisor = np.ma.array([0.0, 2.0, 4.0], mask=[False, False, True])
    assert pwgraph.fuse(lambda x: x / divisor, backend="numpy")(np.ones(3)).mask.tolist() == [True, False, True]


def test_rounding_a_jax_array_without_decimals_gives_integers():
    x = pytest.importorskip("jax").numpy.array([1.6, -2.5])
    assert bits(pwgraph.fuse(lambda x: round(x), backend="numpy")(x)) == bits(round(x))


def test_rounding_a_jax_tracer_without_decimals_gives_integers():
    jax = pytest.importorskip("jax")
    x = jax.numpy.array([1.6, -2.5])
    assert bits(jax.jit(pwgraph.fuse(lambda x: round(x), backend="numpy"))(x)) == bits(round(x))


@pytest.mark.parametrize("body", ["return operator.add(b, a)", "return divmod(b, a)[1]", "return pow(b, a)"])
def test_a_function_that_applies_an_operator_leaves_the_work_to_jax(body):
    a = pytest.importorskip("jax").numpy.array([1, 2], "int32")
    plain = function_with_body("a", body, operator=operator, b=np.float16([4, 3]))
    assert bits(pwgraph.fuse(plain, backend="numpy")(a)) == bits(plain(a))


def test_an_inner_fused_function_follows_the_library_of_the_arrays_in_a_dict(convert):
    x, third = convert(np.int32([1, 2])), pwgraph.fuse(lambda arrays: arrays["x"] / 3)
    assert bits(pwgraph.fuse(lambda x: third({"x": x}), backend="numpy")(x)) == bits(x / 3)


def test_a_column_named_dims_does_not_make_a_frame_an_xarray_object():
    frame = pytest.importorskip("pandas").DataFrame({"dims": [1.0, 2.0]})
    assert bits(pwgraph.fuse(lambda x: x * (x + 1).shape[0], backend="numpy")(frame)) == bits(frame * 2)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_what_numpy_makes_of_a_tensor_is_written_in_place(convert):
    def plain(x, y):
        result = np.zeros_like(x)
        head = result[:1]
        result += y
        return head * 1

    given = convert(np.float32([3, 4])), np.float64([1, 2])
    assert bits(pwgraph.fuse(plain, backend="numpy")(*given)) == bits(plain(*given))


def test_an_index_that_jax_would_clamp_is_refused():
    with pytest.raises(pwgraph.GraphError, match="clamp"):
        pwgraph.fuse(lambda x: (x * 2)[5])(pytest.importorskip("jax").numpy.ones(3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "conversion",
    ["np.ravel(x)", "np.expand_dims(x + 0, 0)", "np.atleast_1d(x)", "np.atleast_1d(x + 0)", "np.roll(x, 1)"],
)
@pytest.mark.parametrize(
    "use",
    [
        *("z / 255", "z * np.int64(4)", "z[..., 1:].T / 3", "z.var(ddof=0)", "z.max() / 4", "z.clip(0, 2.5)"),
        *("z.astype('f2')", "z.copy() * np.size(z)", "(z / 2).astype(z.dtype)", "x * np.ones(1, 'u1') + z"),
    ],
)
def test_what_numpy_has_converted_follows_its_rules(convert, conversion, use):
    plain = function_with_body("x", f"z = {conversion}; return {use}", np=np)
    x = convert(np.array([100, 3, 7, 2], "uint8"))
    assert bits(pwgraph.fuse(plain, backend="numpy")(x)) == bits(plain(x))


def test_a_converted_view_shares_the_memory_of_its_tensor():
    torch = pytest.importorskip("torch")

    def plain(x):
        z = np.ravel(x)
        z[0] = 5
        return z / 3

    ours, theirs = (torch.tensor([[1, 2]], dtype=torch.int32) for _ in range(2))
    assert bits(pwgraph.fuse(plain, backend="numpy")(ours)) == bits(plain(theirs))
    assert ours.tolist() == [[5, 2]]


def test_a_converted_tensor_still_takes_what_only_torch_has():
    torch = pytest.importorskip("torch")

    def on_any_device(x):
        z = np.where(x > 0, x, 0)
        return z.relu().sum(dim=0) + x.double().to(z.dtype) + torch.zeros_like(x, dtype=z.dtype)

    assert pwgraph.fuse(on_any_device, backend="numpy")(torch.tensor([-1.0, 2])).tolist() == [1, 4]


def test_numpy_drops_a_weak_type():
    jnp = pytest.importorskip("jax.numpy")

    def plain(x, y):
        return np.roll(x, 1) * y, np.ravel(x) * y

    x, y = jnp.full(2, 100), jnp.full(2, 100, "int8")
    assert list(map(bits, pwgraph.fuse(plain, backend="numpy")(x, y))) == list(map(bits, plain(x, y)))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("conversion", ["np.ravel(x)", "np.roll(x, 1)"])
@pytest.mark.parametrize(
    "rest",
    [
        "t = torch.tensor(z); return t.repeat(2), t[1:] / 4, t.size(0), z / 4",
        "t = torch.tensor(z); z[0] = 9; return t / 4, t.float().var()",
        "t = torch.as_tensor(z, dtype=torch.int32); t[0] = 9; return t / 4, z / 4",
        "x[...] = 8; z[...] = 4; return x / 4, z / 4",
        "z[...] = 4; x[...] = 8; return x / 4, z / 4",
        "z[0], z[1] = z[1], z[0]; return [z / 4]",
        "first = z[0]; first += z[1]; return [np.ptp(x) / 4]",
    ],
)
def test_a_converted_tensor_and_its_original_keep_their_own_rules(conversion, rest):
    torch = pytest.importorskip("torch")
    plain = function_with_body("x", f"z = {conversion}; {rest}", np=np, torch=torch)
    ours, theirs = (torch.tensor([1, 2, 6], dtype=torch.int32) for _ in range(2))
    assert list(map(bits, pwgraph.fuse(plain, backend="numpy")(ours))) == list(map(bits, plain(theirs)))
    assert bits(ours) == bits(theirs)


def test_what_only_numpy_has_is_refused_for_a_converted_tensor():
    torch = pytest.importorskip("torch")
    with pytest.raises(pwgraph.GraphError, match="fill of a tensor that NumPy has converted"):
        pwgraph.fuse(lambda x: np.zeros_like(x).fill(3), backend="numpy")(torch.ones(2))


@pytest.mark.parametrize("use", ["std()", "var(0)", "max(0)", "repeat(2)", "transpose(0, 0)", "size"])
def test_a_method_that_numpy_and_torch_disagree_on_is_refused(use):
    torch = pytest.importorskip("torch")
    for value in ("np.roll(x, 1)", "torch.as_tensor(np.roll(x, 1))"):
        fused = pwgraph.fuse(function_with_body("x", f"return {value}.{use}", np=np, torch=torch), backend="numpy")
        with pytest.raises(pwgraph.GraphError, match="one thing to NumPy and another to torch"):
            fused(torch.ones(3))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("scalar", ["np.count_nonzero(x)", "np.ravel(x)[1]", "np.float64(x.sum())", "np.int64(x[0])"])
@pytest.mark.parametrize("rest", ["return [x * s, s * x]", "return [-s / 3, s * 2**7]", "t = s; s += 1; return t, s"])
def test_a_scalar_that_numpy_has_made_of_another_librarys_array(convert, scalar, rest):
    plain, x = function_with_body("x", f"s = {scalar}; {rest}", np=np), convert(np.int16([20000, 100, 0]))
    assert list(map(bits, pwgraph.fuse(plain, backend="numpy")(x))) == list(map(bits, plain(x)))


def test_a_write_to_a_reshape_of_what_numpy_has_converted(convert):
    def plain(x):
        flat = np.copy(x).ravel()
        flat /= flat.sum()
        return flat

    x = convert(np.float32([[1, 2], [3, 2]]))
    assert bits(pwgraph.fuse(plain, backend="numpy")(x)) == bits(plain(x))
