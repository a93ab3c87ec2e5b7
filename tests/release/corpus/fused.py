"""Cases that fuse a function of `x`, `y` and `z`, and call it on each library's arrays."""

import itertools
import re
from functools import partial

import pwgraph
from tests.release.corpus.cases import Case, arity, calls, function_of, named
from tests.release.corpus.graphs import FUNCTIONS, OPERATORS
from tests.release.corpus.operands import Array, Dice, made

_SHARED_UNARY = (
    "sqrt floor ceil trunc sign signbit isnan isinf isfinite logical_not exp expm1 log log1p log2 log10 sin cos tan "
    "sinh cosh tanh negative positive absolute abs arcsin arccos arctan arcsinh arccosh arctanh asin acos atan asinh "
    "acosh atanh deg2rad rad2deg square reciprocal exp2 round nan_to_num zeros_like ones_like"
)
_SHARED_BINARY = (
    "add subtract multiply divide true_divide floor_divide remainder fmod copysign nextafter logical_and logical_or "
    "logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift logaddexp hypot minimum "
    "maximum not_equal greater greater_equal less less_equal arctan2 atan2 pow fmax fmin heaviside"
)
NUMPY = [
    *calls("np.", f"{_SHARED_UNARY} invert radians degrees rint fabs around copy", "x"),
    *calls("np.", f"{_SHARED_BINARY} equal left_shift right_shift power mod divmod", "x, y"),
    *["np.where(x > 1, y, z)", "np.where(x, 1, 0.5)", "np.clip(x, y, z)", "np.clip(x, -1, 300)", "x.clip(max=2.5)"],
    *["np.round(x, 1)", "np.round(x, -1)", "x.round(2)", "np.select([x > 2, y > 1], [x, y], 7)", "x.copy()"],
    *["np.astype(x, np.float32)", "x.astype(np.float16)", "x.astype(bool)", "x.astype(np.int8, copy=False) + 1"],
    *["np.nan_to_num(x, nan=2, posinf=9, neginf=-9)", "np.full_like(x, 2.5)", "np.ones_like(x, np.int8) + x"],
    *["t = np.empty_like(x); t[...] = y; t", "x * np.ndim(x) + np.shape(x)[0]", "np.heaviside(x, 0.1)"],
    *["np.add(x, y, dtype=np.float64)", "np.multiply(x, y, dtype=np.int16, casting='unsafe')", "np.less(x, 2.5)"],
    *["x.__array_namespace__().maximum(x, y)", "-x", "+x", "abs(x)", "~x", "divmod(x, y)", "x ** 2", "x ** 3"],
]
TORCH = [
    *calls("torch.", f"{_SHARED_UNARY} neg rsqrt erf fix bitwise_not sgn frac sigmoid relu clone", "x"),
    *calls("torch.", f"{_SHARED_BINARY} mul sub rsub div eq ne gt ge lt le max min", "x, y"),
    *calls("torch.special.", "erf expit exp2 expm1 log1p round", "x"),
    *calls("F.", "relu relu6 leaky_relu gelu silu glu elu selu celu softplus mish hardtanh hardsigmoid", "x"),
    *calls("F.", "hardswish logsigmoid softsign tanhshrink", "x"),
    *calls("x.", "float double half bfloat16 long int short char byte bool abs neg sign sqrt clone detach", ""),
    *calls("x.", "add mul remainder fmod maximum lt type_as to", "y"),
    *["torch.add(x, y, alpha=3)", "torch.sub(x, y, alpha=2)", "torch.rsub(x, y, alpha=2)", "torch.add(x, 0.1)"],
    *["torch.div(x, y, rounding_mode='floor')", "torch.div(x, y, rounding_mode='trunc')", "torch.pow(2, x)"],
    *["torch.clamp(x, y, z)", "torch.clip(x, -1, 2.5)", "x.clamp(max=3)", "x.clamp_min(1)", "x.clamp_max(y)"],
    *["torch.where(x > 1, y, z)", "torch.where(x > 1, 1, 0.5)", "x.where(y > 1, z)", "x.masked_fill(y > 1, 2)"],
    *["torch.addcmul(x, y, z, value=3)", "torch.addcdiv(x, y, z, value=0.3)", "torch.lerp(x, y, z)"],
    *["torch.lerp(x, y, 0.7)", "torch.logit(x)", "torch.logit(x, 0.01)", "torch.round(x, decimals=1)"],
    *["torch.nan_to_num(x, 2, 9, -9)", "torch.full_like(x, 2.5)", "torch.empty_like(x).fill_(3)"],
    *["torch.zeros_like(x, dtype=torch.int8) + x", "x.to(torch.float16)", "x.type(torch.float64)"],
    *["torch.as_tensor(x, dtype=torch.float32)", "F.gelu(x, approximate='tanh')", "F.elu(x, 0.5)", "F.celu(x, 2.0)"],
    *["F.softplus(x, 2, 5)", "F.leaky_relu(x, 0.2)", "F.hardtanh(x, -2, 3)", "x ** 2", "x ** 3", "x ** -0.5"],
    *["x ** -1", "-x", "+x", "abs(x)", "~x"],
]
WRITES = [
    *(f"x {sign}= y; x" for sign in ["+", "-", "*", "/", "//", "%", "&", "|", "^", "<<", ">>"]),
    *["x[...] = y * 2; None", "x[x > 1] = 3; x", "x += 1; y *= x; x - y", "t = x * 2; t += y; t", "x[1:] *= 2; x"],
    *["x[0] += y[1]; x[1] -= 1; None", "x[:, ::2] = y[:, 1::2]; x", "a, b, c = x; a -= b; a * c", "x.T[0] = 1; x"],
]
NUMPY_WRITES = ["np.add(x, y, out=x)", "np.multiply(x, y, out=y, where=x > 1)", "np.clip(x, 1, 2, out=x)"]
TORCH_WRITES = [
    *calls("x.", "add_ sub_ mul_ div_ remainder_ fmod_ copy_", "y"),
    *calls("x.", "zero_ neg_ abs_ relu_ floor_", ""),
    *["x.fill_(2)", "x.clamp_(1, 2)", "x.mul_(0.9).add_(y, alpha=0.1)", "x.addcmul_(y, y, value=2)"],
    *["x.lerp_(y, 0.1)", "x.masked_fill_(y > 1, 0)", "F.relu(x, inplace=True)", "torch.mul(x, y, out=y)"],
    "x.data -= y; x",
]
VIEWS = [
    *["x[:, None] - y[None]", "x.T * 2", "x.mT + y.T", "x[1:] - x[:-1]", "x[0] * y", "x[1, 2] + y", "x[..., ::2] + 1"],
    *["a, b, c = x; a * b + c", "x.swapaxes(0, 1) - 1", "x * x.shape[1] + len(y)", "x", "x[1]", "x + 1, y[0] * 2, 3"],
]
NUMPY_VIEWS = ["np.expand_dims(x, 1) + y", "np.transpose(x) + 1", "np.swapaxes(x, 0, 1) * 2", "x[::-1] + x.size"]
TORCH_VIEWS = [
    *["x.unsqueeze(1) + y", "x.permute(1, 0) + 1", "x.transpose(0, 1) * y.t()", "a, b = x.chunk(2, -1); a * b"],
    *["x.unbind(1)[2] + x.numel()", "x.T.contiguous() + x.size(0) + x.dim()"],
]
WITH_NUMBERS = [
    *["x * (y + z) - y / z", "x * (1 - y ** 2)", "x + y // z + y % z", "x * math.sqrt(abs(y)) + math.floor(z)"],
    *["x + 1 if y > z else x * 2", "pw.where(x > 1, y, z)", "pw.clip(x, z, y)", "x * -y, y + z", "x * (y > z)"],
]
OTHER_LIBRARIES = [
    *["x + y", "x * 0.1 - y", "x / y", "x // y", "x % y", "x / 255", "x > y", "-abs(x) + 3", "y * x", "x + 1, y * 2"],
    *["(x > 1) & (y < 2)", "pw.where(x > 1, x, y)", "pw.floor_mod(x, 3)", "pw.tanh(x)", "pw.clip(x, 1, y)"],
    *["np.maximum(x, y)", "np.sqrt(x)", "x.astype(np.float32) * y", "x.clip(1, 3)", "x *= 2; x"],
]
REFUSED = ["x.sum()", "x @ y", "x if x > 0 else y", "x.reshape(-1)", "x[y > 0]", "(x + y)[0]", "float(x) * y"]

_NOT_COMPARED = re.compile(r"pw\.|//|%|remainder|fmod|floor_divide|rounding_mode|pow|\*\*")
"""Programs with no plain form, or that docs/fuse.md says give a result where the plain form raises."""


def _run(wrap, text, operands):
    """Gives the results, and after a write the arguments too."""
    arguments = made(operands)
    results = wrap(function_of(text, "xyz"[: len(operands)]))(*arguments)
    return (results, *arguments) if re.search(r"= |_\(|out=|inplace", text) else results


def _case(text, *operands, **options):
    operands = operands[: arity(text)]
    family = " ".join(["fuse", *(f"{key}={value}" for key, value in options.items())])
    libraries = {x.library for x in operands if isinstance(x, Array)}
    is_compared = libraries <= {"numpy", "scalar", "torch"} and not _NOT_COMPARED.search(text)
    plain = partial(_run, lambda function: function, text, operands) if is_compared else None
    return Case(named(family, text, operands), partial(_run, partial(pwgraph.fuse, **options), text, operands), plain)


def _spellings():
    for library, texts, types, mixed in [
        ("numpy", NUMPY, ["u8", "i64", "f16", "f32", "f64"], ["i8", "u16", "i32", "u64", "f16", "f32"]),
        ("torch", TORCH, ["i32", "f16", "bf16", "f32", "f64"], ["u8", "i8", "i64", "f16", "bf16", "f32"]),
    ]:
        for text in texts:
            for name in types:
                yield _case(text, *[Array(name, library=library)] * 3)
            dice = Dice(text)
            if arity(text) > 1:
                yield _case(text, *(Array(dice.pick(mixed), library=library) for _ in "xyz"))
            if not re.search(r"pow|\*\*|square|alpha", text):  # On bool, these have faults that must not be kept.
                yield _case(text, *[Array("bool", library=library)] * 3)
    for text, name in itertools.product(calls("special.", "erf expit", "x"), ["f32", "f64"]):
        yield _case(text, Array(name))  # For narrower types, SciPy's own result type depends on its version.
    for text, library in itertools.product(FUNCTIONS, ["numpy", "torch", "jax"]):
        names = Dice(text, library).pick([("f32", "f32"), ("i16", "u8"), ("f16", "i32"), ("i32", "f32")])
        operands = [Array(name, library=library) for name in (*names, names[0])][: arity(text)]
        yield Case(named("function", text, operands), partial(_run, lambda function: function, text, operands))


def _promotion():
    for library, types in [
        ("numpy", ["bool", "u8", "i8", "i32", "u64", "i64", "f16", "bf16", "f32", "f64"]),
        ("torch", ["bool", "u8", "i8", "i32", "i64", "f16", "bf16", "f32", "f64"]),
        ("jax", ["bool", "u8", "i8", "i32", "u32", "f16", "bf16", "f32"]),
    ]:
        for first, second in itertools.product(types, types):
            x = Array(first, library=library)
            yield _case("x + y, x / y, x < y", x, Array(second, library=library))
            yield _case("x * y, y + x", x, Array(second, (), library, values="smooth"))
        for name, number in itertools.product(types, [True, 3, -3, 300, 0.1]):
            x = Array(name, library=library)
            yield _case("x * y, y + x, x / y", x, number)
            yield _case(f"x * {number}, {number} + x, x / {number}", x)
            yield _case(f"x < y, x == {number}", x, number)
        for sign, name in itertools.product(OPERATORS, ["i32", "f32"]):
            yield _case(f"x {sign} y, 3 {sign} x", *[Array(name, library=library)] * 2)
        for text, pair, name in itertools.product(WITH_NUMBERS, [(7, -2), (0.3, 3)], ["i32", "f16"]):
            yield _case(text, Array(name, library=library), *pair)
    for first, second in itertools.product(["u8", "f16", "f32"], ["i64", "f32", "f64"]):
        for library in ["numpy", "torch"]:
            yield _case("x * y + y", Array(first, library=library), Array(second, (), "scalar", values="smooth"))


def _writes_and_views():
    for library, texts in [
        ("numpy", [*WRITES, *NUMPY_WRITES, *VIEWS, *NUMPY_VIEWS]),
        ("torch", [*WRITES, *TORCH_WRITES, *VIEWS, *TORCH_VIEWS]),
    ]:
        for text, (first, second, layout) in itertools.product(
            texts, [("f32", "f32", ""), ("i32", "i8", "transposed"), ("f16", "f32", "stepped")]
        ):
            yield _case(text, Array(first, (3, 4), library, layout), Array(second, (3, 4), library))
        for text in REFUSED:
            yield _case(text, *[Array("f32", library=library)] * 2)


def _other_libraries():
    for text, library in itertools.product(OTHER_LIBRARIES, ["jax", "pandas", "xarray", "masked", "dask"]):
        yield _case(text, *[Array("f32", library=library)] * 2)
        yield _case(text, Array("i32", (5, 4), library), Array("i16", (4,), library))
        if arity(text) > 1:
            yield _case(text, Array("f32", library=library), Array("i16"))
    for library in ["pandas", "xarray"]:
        yield _case("x.where(x > 1, y)", *[Array("f32", library=library)] * 2)
        yield _case("x.where(x > 1)", Array("f32", library=library))
    for text in ["x * y", "y * x", "x + 1, y - x", "np.where(x > 1, y, x)"]:
        yield _case(text, Array("f32", (3,), "xarray"), Array("f32", (4, 5), "xarray"))


def _compute_types():
    texts = ["x * y + x", "(x * 1000 + y) % 7", "x / 3 - y * 0.1", "x * y > x", "x += y * y; x", "pw.sqrt(x) * y"]
    for text, library, name in itertools.product(texts, ["numpy", "torch"], ["i16", "f16", "bf16", "f32"]):
        for compute in ["float32", "float64"]:
            yield _case(text, *[Array(name, library=library)] * 2, compute_data_type=compute)
    for text, number in itertools.product(["x * y", "x ** y", "x + sum(range(int(y)))"], [2, 3.0]):
        yield _case(text, Array("f32"), number, static="y")


def cases():
    yield from _spellings()
    yield from _promotion()
    yield from _writes_and_views()
    yield from _other_libraries()
    yield from _compute_types()
