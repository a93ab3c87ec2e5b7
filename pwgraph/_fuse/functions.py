"""The functions of `pwgraph` on arrays, which are also the Array API namespace of a stand-in."""
# scripts/generate writes this file from the op table.
# fmt: off

from pwgraph._fuse.public import astype, clip, function_of, square, where
from pwgraph._fuse.reductions import (  # noqa: F401
    all,
    any,
    argmax,
    argmin,
    count_nonzero,
    layer_norm,
    log_softmax,
    logsumexp,
    max,
    mean,
    min,
    prod,
    rms_norm,
    softmax,
    std,
    sum,
    var,
)
from pwgraph._ops import ops

__all__ = [  # noqa: RUF022
    "abs", "acos", "acosh", "add", "argmax", "argmin", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "cbrt",
    "ceil", "clip", "copysign", "cos", "cosh", "count_nonzero", "divide", "elu", "equal", "erf", "erfc", "erfinv",
    "exp", "exp2", "expm1", "floor", "floor_div", "floor_divide", "floor_mod", "gelu", "gelu_approx_tanh", "greater",
    "greater_equal", "hypot", "isfinite", "isinf", "isnan", "layer_norm", "less", "less_equal", "log", "log10", "log1p",
    "log2", "log_softmax", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor", "logsumexp",
    "maximum", "mean", "minimum", "mod", "multiply", "negative", "nextafter", "not_equal", "positive", "pow", "prod",
    "reciprocal", "relu", "remainder", "rms_norm", "round", "rsqrt", "sigmoid", "sign", "signbit", "sin", "sinh",
    "softmax", "softplus", "sqrt", "square", "std", "subtract", "swish", "tan", "tanh", "trunc", "var", "where",
]

add = function_of(ops.ADD, "add")
subtract = function_of(ops.SUB, "subtract")
multiply = function_of(ops.MUL, "multiply")
negative = function_of(ops.NEG, "negative")
abs = function_of(ops.ABS, "abs")
minimum = function_of(ops.MIN, "minimum")
maximum = function_of(ops.MAX, "maximum")
sqrt = function_of(ops.SQRT, "sqrt")
reciprocal = function_of(ops.RECIPROCAL, "reciprocal")
divide = function_of(ops.DIV, "divide")
mod = function_of(ops.MOD, "mod")
remainder = function_of(ops.FLOOR_MOD, "remainder")
floor_mod = function_of(ops.FLOOR_MOD, "floor_mod")
floor_divide = function_of(ops.FLOOR_DIV, "floor_divide")
floor_div = function_of(ops.FLOOR_DIV, "floor_div")
floor = function_of(ops.FLOOR, "floor")
ceil = function_of(ops.CEIL, "ceil")
trunc = function_of(ops.TRUNC, "trunc")
round = function_of(ops.ROUND, "round")
sign = function_of(ops.SIGN, "sign")
copysign = function_of(ops.COPYSIGN, "copysign")
nextafter = function_of(ops.NEXTAFTER, "nextafter")
signbit = function_of(ops.SIGNBIT, "signbit")
isnan = function_of(ops.ISNAN, "isnan")
isinf = function_of(ops.ISINF, "isinf")
isfinite = function_of(ops.ISFINITE, "isfinite")
equal = function_of(ops.CMP_EQ, "equal")
not_equal = function_of(ops.CMP_NEQ, "not_equal")
greater = function_of(ops.CMP_GT, "greater")
greater_equal = function_of(ops.CMP_GE, "greater_equal")
less = function_of(ops.CMP_LT, "less")
less_equal = function_of(ops.CMP_LE, "less_equal")
logical_and = function_of(ops.LOGICAL_AND, "logical_and")
logical_or = function_of(ops.LOGICAL_OR, "logical_or")
logical_xor = function_of(ops.LOGICAL_XOR, "logical_xor")
logical_not = function_of(ops.LOGICAL_NOT, "logical_not")
bitwise_and = function_of(ops.BITWISE_AND, "bitwise_and")
bitwise_or = function_of(ops.BITWISE_OR, "bitwise_or")
bitwise_xor = function_of(ops.BITWISE_XOR, "bitwise_xor")
bitwise_invert = function_of(ops.BITWISE_INVERT, "bitwise_invert")
bitwise_left_shift = function_of(ops.BITWISE_LEFT_SHIFT, "bitwise_left_shift")
bitwise_right_shift = function_of(ops.BITWISE_RIGHT_SHIFT, "bitwise_right_shift")
positive = function_of(ops.IDENTITY, "positive")
exp = function_of(ops.EXP, "exp")
exp2 = function_of(ops.EXP2, "exp2")
expm1 = function_of(ops.EXPM1, "expm1")
log = function_of(ops.LOG, "log")
log1p = function_of(ops.LOG1P, "log1p")
log2 = function_of(ops.LOG2, "log2")
log10 = function_of(ops.LOG10, "log10")
logaddexp = function_of(ops.LOGADDEXP, "logaddexp")
pow = function_of(ops.POW, "pow")
rsqrt = function_of(ops.RSQRT, "rsqrt")
cbrt = function_of(ops.CBRT, "cbrt")
hypot = function_of(ops.HYPOT, "hypot")
erf = function_of(ops.ERF, "erf")
erfc = function_of(ops.ERFC, "erfc")
erfinv = function_of(ops.ERFINV, "erfinv")
sin = function_of(ops.SIN, "sin")
cos = function_of(ops.COS, "cos")
tan = function_of(ops.TAN, "tan")
asin = function_of(ops.ASIN, "asin")
acos = function_of(ops.ACOS, "acos")
atan = function_of(ops.ATAN, "atan")
atan2 = function_of(ops.ATAN2, "atan2")
sinh = function_of(ops.SINH, "sinh")
cosh = function_of(ops.COSH, "cosh")
asinh = function_of(ops.ASINH, "asinh")
acosh = function_of(ops.ACOSH, "acosh")
atanh = function_of(ops.ATANH, "atanh")
relu = function_of(ops.RELU_FWD, "relu")
tanh = function_of(ops.TANH_FWD, "tanh")
sigmoid = function_of(ops.SIGMOID_FWD, "sigmoid")
elu = function_of(ops.ELU_FWD, "elu")
gelu = function_of(ops.GELU_FWD, "gelu")
softplus = function_of(ops.SOFTPLUS_FWD, "softplus")
swish = function_of(ops.SWISH_FWD, "swish")
gelu_approx_tanh = function_of(ops.GELU_APPROX_TANH_FWD, "gelu_approx_tanh")
