"""The element-wise functions of `pwgraph`. Each is a fused function, so it takes arrays, numbers and `out=`.

Within another fused function, or on a graph's tensors, it adds its nodes there.
"""

from collections.abc import Callable
from typing import Any

from pwgraph._dtypes import TypeLike
from pwgraph._fuse import operations
from pwgraph._fuse.fused import FusedFunction
from pwgraph._fuse.trace import Settings
from pwgraph._modes import RECORDS
from pwgraph._modes import PointwiseMode as M


def _public(function: Callable[..., Any]) -> FusedFunction:
    function.__module__ = "pwgraph"
    return FusedFunction(function, Settings())


def _of(name: str, mode: M, doc: str) -> FusedFunction:
    def unary(x: Any, /) -> Any:
        return operations.apply(mode, x)

    def binary(x1: Any, x2: Any, /) -> Any:
        return operations.apply(mode, x1, x2)

    function: Any = unary if len(RECORDS[mode].ports) == 1 else binary
    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return _public(function)


@_public
def where(condition: Any, x1: Any, x2: Any, /) -> Any:
    """`x1` where the condition is non-zero, else `x2`. A NaN on the side not taken does not leak."""
    return operations.where(condition, x1, x2)


@_public
def clip(x: Any, /, min: Any = None, max: Any = None) -> Any:
    """`x`, held between the bounds that are given. A NaN in any of the three gives NaN."""
    return operations.clip(x, min, max)


@_public
def square(x: Any, /) -> Any:
    """`x * x`."""
    return operations.square(x)


@_public
def astype(x: Any, dtype: TypeLike, /) -> Any:
    """Convert with one rounding. From a float to an integer it truncates and saturates, and NaN gives 0."""
    return operations.astype(x, dtype)


add = _of("add", M.ADD, "`x1 + x2`.")
subtract = _of("subtract", M.SUB, "`x1 - x2`.")
multiply = _of("multiply", M.MUL, "`x1 * x2`.")
divide = _of("divide", M.DIV, "`x1 / x2`, correctly rounded.")
floor_divide = _of("floor_divide", M.FLOOR_DIV, "The quotient rounded down, as Python's `//`.")
floor_div = _of("floor_div", M.FLOOR_DIV, "`floor_divide`, by its mode's name.")
remainder = _of("remainder", M.FLOOR_MOD, "`floor_mod`, by its name in the Array API standard.")
floor_mod = _of("floor_mod", M.FLOOR_MOD, "The remainder with the divisor's sign, as Python's `%`.")
mod = _of("mod", M.MOD, "The remainder with the dividend's sign: cuDNN's MOD and C's `fmod`, not `numpy.mod`.")
negative = _of("negative", M.NEG, "`-x`.")
positive = _of("positive", M.IDENTITY, "`+x`.")
abs = _of("abs", M.ABS, "The magnitude.")
minimum = _of("minimum", M.MIN, "The smaller operand. A NaN gives NaN.")
maximum = _of("maximum", M.MAX, "The larger operand. A NaN gives NaN.")
sqrt = _of("sqrt", M.SQRT, "The square root, correctly rounded.")
rsqrt = _of("rsqrt", M.RSQRT, "`1 / sqrt(x)`.")
reciprocal = _of("reciprocal", M.RECIPROCAL, "`1 / x`, correctly rounded.")
floor = _of("floor", M.FLOOR, "Round toward minus infinity.")
ceil = _of("ceil", M.CEIL, "Round toward plus infinity.")
trunc = _of("trunc", M.TRUNC, "Round toward zero.")
round = _of("round", M.ROUND, "Round to the nearest whole number, a half to the even one.")
sign = _of("sign", M.SIGN, "-1, 0 or 1; NaN for NaN.")
copysign = _of("copysign", M.COPYSIGN, "The magnitude of `x1` with the sign of `x2`.")
nextafter = _of("nextafter", M.NEXTAFTER, "The value next to `x1` in the direction of `x2`.")
signbit = _of("signbit", M.SIGNBIT, "Whether the sign bit is set. False for a NaN.")
isnan = _of("isnan", M.ISNAN, "Whether it is NaN.")
isinf = _of("isinf", M.ISINF, "Whether it is infinite.")
isfinite = _of("isfinite", M.ISFINITE, "Whether it is neither infinite nor NaN.")
equal = _of("equal", M.CMP_EQ, "`x1 == x2`.")
not_equal = _of("not_equal", M.CMP_NEQ, "`x1 != x2`.")
greater = _of("greater", M.CMP_GT, "`x1 > x2`.")
greater_equal = _of("greater_equal", M.CMP_GE, "`x1 >= x2`.")
less = _of("less", M.CMP_LT, "`x1 < x2`.")
less_equal = _of("less_equal", M.CMP_LE, "`x1 <= x2`.")
bitwise_and = _of("bitwise_and", M.BITWISE_AND, "`x1 & x2`.")
bitwise_or = _of("bitwise_or", M.BITWISE_OR, "`x1 | x2`.")
bitwise_xor = _of("bitwise_xor", M.BITWISE_XOR, "`x1 ^ x2`.")
bitwise_left_shift = _of("bitwise_left_shift", M.BITWISE_LEFT_SHIFT, "`x1 << x2`.")
bitwise_right_shift = _of("bitwise_right_shift", M.BITWISE_RIGHT_SHIFT, "`x1 >> x2`.")
bitwise_invert = _of("bitwise_invert", M.BITWISE_INVERT, "`~x`.")
logical_and = _of("logical_and", M.LOGICAL_AND, "Whether both are non-zero.")
logical_or = _of("logical_or", M.LOGICAL_OR, "Whether either is non-zero.")
logical_xor = _of("logical_xor", M.LOGICAL_XOR, "Whether exactly one is non-zero.")
logical_not = _of("logical_not", M.LOGICAL_NOT, "Whether it is zero.")
exp = _of("exp", M.EXP, "The exponential.")
expm1 = _of("expm1", M.EXPM1, "`exp(x) - 1`, accurate near 0.")
log = _of("log", M.LOG, "The natural logarithm.")
log1p = _of("log1p", M.LOG1P, "`log(1 + x)`, accurate near 0.")
log2 = _of("log2", M.LOG2, "The logarithm to base 2.")
log10 = _of("log10", M.LOG10, "The logarithm to base 10.")
logaddexp = _of("logaddexp", M.LOGADDEXP, "`log(exp(x1) + exp(x2))`, without overflow.")
pow = _of("pow", M.POW, "`x1` to the power `x2`.")
hypot = _of("hypot", M.HYPOT, "`sqrt(x1**2 + x2**2)`, without overflow.")
erf = _of("erf", M.ERF, "The error function.")
sin = _of("sin", M.SIN, "The sine.")
asin = _of("asin", M.ASIN, "The inverse sine.")
sinh = _of("sinh", M.SINH, "The hyperbolic sine.")
asinh = _of("asinh", M.ASINH, "The inverse hyperbolic sine.")
cos = _of("cos", M.COS, "The cosine.")
acos = _of("acos", M.ACOS, "The inverse cosine.")
cosh = _of("cosh", M.COSH, "The hyperbolic cosine.")
acosh = _of("acosh", M.ACOSH, "The inverse hyperbolic cosine.")
tan = _of("tan", M.TAN, "The tangent.")
atan = _of("atan", M.ATAN, "The inverse tangent.")
tanh = _of("tanh", M.TANH_FWD, "The hyperbolic tangent.")
atanh = _of("atanh", M.ATANH, "The inverse hyperbolic tangent.")
atan2 = _of("atan2", M.ATAN2, "The angle of the point `(x2, x1)`.")
relu = _of("relu", M.RELU_FWD, "`maximum(x, 0)`.")
sigmoid = _of("sigmoid", M.SIGMOID_FWD, "`1 / (1 + exp(-x))`.")
elu = _of("elu", M.ELU_FWD, "`exp(x) - 1` below 0, else `x`.")
softplus = _of("softplus", M.SOFTPLUS_FWD, "`log(1 + exp(x))`.")
swish = _of("swish", M.SWISH_FWD, "`x * sigmoid(x)`.")
gelu = _of("gelu", M.GELU_FWD, "`x / 2 * (1 + erf(x / sqrt(2)))`.")
gelu_approx_tanh = _of("gelu_approx_tanh", M.GELU_APPROX_TANH_FWD, "GELU in its tanh form.")
