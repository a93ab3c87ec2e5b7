"""torch's spellings. One name serves `torch`, `torch.nn.functional`, `torch.special` and tensor methods."""

import functools
import math
from typing import Any

from pwgraph._dtypes import DataType, data_type, is_python_number
from pwgraph._errors import GraphError
from pwgraph._fuse import operations as ops
from pwgraph._fuse.numpy_functions import UFUNCS, round_to
from pwgraph._fuse.operations import Operation, apply, of, single_rounding, where
from pwgraph._fuse.tracer import ArrayProxy, current
from pwgraph._modes import PointwiseMode as M

_SAME_NAME = (
    "mul neg abs rsqrt reciprocal asin acos atan atan2 asinh acosh atanh bitwise_left_shift bitwise_right_shift"
)
_OTHER_NAME = {
    "eq": M.CMP_EQ,
    "ne": M.CMP_NEQ,
    "gt": M.CMP_GT,
    "ge": M.CMP_GE,
    "lt": M.CMP_LT,
    "le": M.CMP_LE,
    "fix": M.TRUNC,
    "bitwise_not": M.BITWISE_INVERT,
    "silu": M.SWISH_FWD,
}
_CASTS = {
    "float": DataType.FLOAT32,
    "double": DataType.FLOAT64,
    "half": DataType.FLOAT16,
    "bfloat16": DataType.BFLOAT16,
    "long": DataType.INT64,
    "int": DataType.INT32,
    "short": DataType.INT16,
    "char": DataType.INT8,
    "byte": DataType.UINT8,
    "bool": DataType.BOOL,
}


def _is(number: Any, constant: float) -> bool:
    return is_python_number(number) and number == constant


def _sum(mode: M) -> Operation:
    @single_rounding
    def scaled(x: Any, other: Any, alpha: Any) -> Any:
        x, other = ops.promoted(mode, x, other)
        return apply(mode, x, other * alpha)

    return lambda x, other, *, alpha=1: apply(mode, x, other) if _is(alpha, 1) else scaled(x, other, alpha)


def _scaled_sum(mode: M) -> Operation:
    """`addcmul` or `addcdiv`."""

    @single_rounding
    def total(x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        x, tensor1, tensor2 = ops.promoted(M.ADD, x, tensor1, tensor2)
        return x + apply(mode, value * tensor1, tensor2)

    return total


def _div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode not in (None, "floor", "trunc"):
        raise GraphError(f"div: rounding_mode must be None, 'floor' or 'trunc', but {rounding_mode!r} came.")
    if rounding_mode != "trunc":
        return apply(M.FLOOR_DIV if rounding_mode else M.DIV, x, other)
    if ops.is_float(x) or ops.is_float(other):
        return apply(M.TRUNC, apply(M.DIV, x, other))
    return apply(M.FLOOR_DIV, x - apply(M.MOD, x, other), other)


def _extreme(mode: M) -> Operation:
    def extreme(x: Any, other: Any = None, *more: Any, **options: Any) -> Any:
        if more or options or not isinstance(other, ArrayProxy):
            raise ops.not_pointwise(f"{mode.name.lower()} over an axis")
        return apply(mode, x, other)

    return extreme


def _sign(x: Any) -> Any:
    """torch's sign of a NaN is 0."""
    return where(apply(M.ISNAN, x), 0, apply(M.SIGN, x)) if ops.is_float(x) else apply(M.SIGN, x)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise GraphError(f"gelu: approximate must be 'none' or 'tanh', but {approximate!r} came.")
    return apply(M.GELU_FWD if approximate == "none" else M.GELU_APPROX_TANH_FWD, x)


@single_rounding
def _elu(x: Any, alpha: Any = 1.0, scale: float = 1.0, input_scale: Any = 1.0) -> Any:
    # The other branch sees no large x: its infinite slope would turn a zero gradient into NaN.
    negative = ops.clip(x, None, 0)
    result = where(x > 0, x, apply(M.EXPM1, negative if _is(input_scale, 1) else negative * input_scale) * alpha)
    return result if scale == 1 else result * scale


@single_rounding
def _softplus(x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    return where(x * beta > threshold, x, apply(M.SOFTPLUS_FWD, x * beta) / beta)


@single_rounding
def _lerp(x: Any, end: Any, weight: Any) -> Any:
    step = end - x
    return where(abs(weight) < 0.5, x + weight * step, end - step * (1 - weight))


def _hardtanh(x: Any, min_val: Any = -1.0, max_val: Any = 1.0) -> Any:
    if not ops.is_float(x):
        min_val, max_val = (ops.astype(bound, ops.type_of(x)) for bound in (min_val, max_val))
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


def _logit(x: Any, eps: Any = None) -> Any:
    x = ops.to_float(x) if eps is None else ops.clip(ops.to_float(x), eps, 1 - eps)
    return apply(M.LOG, x / (1 - x))


def _to(
    x: Any, *targets: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False, copy: bool = False
) -> Any:
    """A device is passed over: the operands of a fused call must be on one already."""
    for target in targets:
        if isinstance(target, ArrayProxy) or type(target).__name__ == "dtype" or target in (bool, int, float):
            dtype = getattr(target, "dtype", target)
        elif not isinstance(target, bool):
            device = target
    if device is not None and str(x.device) != str(device) and x.device.type != str(device):
        raise ops.not_pointwise(f"a move from {x.device} to {device}")
    if copy or [target for target in targets if isinstance(target, bool)][1:] == [True]:
        x = ops.copy(x)
    return x if dtype is None else ops.converted(x, data_type(dtype))


def as_tensor(data: Any, dtype: Any = None, device: Any = None) -> Any:
    """A number stays on the host, where it may accompany the tensors of any device."""
    if isinstance(data, ArrayProxy):
        return _to(data, dtype=dtype, device=device)
    example = data._slot.example
    return ops.astype(data, dtype or getattr(example, "dtype", None) or ops.common_type(M.ADD, data))


def tensor(data: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return ops.copy(current().detach(as_tensor(data, dtype, device)))


def _cast(element: DataType) -> Operation:
    return lambda x: ops.converted(x, element)


def _glu(x: Any, dim: int = -1) -> Any:
    return single_rounding(lambda value, gate: value * apply(M.SIGMOID_FWD, gate))(*x.chunk(2, dim))


def _filled(x: Any, mask: Any, value: Any) -> Any:
    return where(mask, ops.astype(value, ops.type_of(x)), x)


def _full_like(x: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return ops.full_like(_to(x, device=device), fill_value, dtype)


FUNCTIONS: dict[str, Operation] = {
    **{name: function for name, function in UFUNCS.items() if name != "equal"},  # torch.equal is a reduction
    **{name: of(M(name)) for name in _SAME_NAME.split()},
    **{name: of(mode) for name, mode in _OTHER_NAME.items()},
    **{name: _cast(element) for name, element in _CASTS.items()},
    **dict.fromkeys(("sub", "subtract"), _sum(M.SUB)),
    **dict.fromkeys(("div", "divide"), _div),
    **dict.fromkeys(("sign", "sgn"), _sign),
    **dict.fromkeys(("clamp", "clip"), lambda x, min=None, max=None: ops.clip(x, min, max)),
    "to": _to,
    "type": lambda x, dtype: _to(x, dtype),
    "type_as": lambda x, other: _to(x, other),
    "add": _sum(M.ADD),
    "rsub": lambda x, other, *, alpha=1: _sum(M.SUB)(other, x, alpha=alpha),
    "pow": lambda x, exponent: apply(M.RSQRT, x) if _is(exponent, -0.5) else ops.power(x, exponent),
    "max": _extreme(M.MAX),
    "min": _extreme(M.MIN),
    "clamp_min": lambda x, min: ops.clip(x, min, None),
    "clamp_max": lambda x, max: ops.clip(x, None, max),
    "round": lambda x, *, decimals=0: single_rounding(round_to)(x, decimals),
    "frac": lambda x: x - apply(M.TRUNC, x),
    "deg2rad": lambda x: ops.to_float(x) * (math.pi / 180),
    "rad2deg": lambda x: ops.to_float(x) * (180 / math.pi),
    "nan_to_num": ops.nan_to_num,
    "where": lambda condition, x, other: where(condition, x, other),
    "masked_fill": _filled,
    "addcmul": _scaled_sum(M.MUL),
    "addcdiv": _scaled_sum(M.DIV),
    "lerp": _lerp,
    "logit": single_rounding(_logit),
    "sigmoid": of(M.SIGMOID_FWD),
    "relu": of(M.RELU_FWD),
    "gelu": _gelu,
    "elu": _elu,
    "selu": lambda x: _elu(x, 1.6732632423543772, 1.0507009873554805),
    "celu": lambda x, alpha=1.0: _elu(x, alpha, input_scale=1 / alpha),
    "softplus": _softplus,
    "glu": _glu,
    "leaky_relu": single_rounding(lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope)),
    "hardtanh": _hardtanh,
    "relu6": lambda x: _hardtanh(x, 0, 6),
    "hardsigmoid": single_rounding(lambda x: _hardtanh(x + 3, 0, 6) / 6),
    "hardswish": single_rounding(lambda x: x * _hardtanh(x + 3, 0, 6) / 6),
    "mish": single_rounding(lambda x: x * apply(M.TANH_FWD, apply(M.SOFTPLUS_FWD, x))),
    "log_sigmoid": lambda x: -apply(M.SOFTPLUS_FWD, -x),
    "softsign": lambda x: x / (abs(x) + 1),
    "tanhshrink": lambda x: x - apply(M.TANH_FWD, x),
    "clone": ops.copy,
    **dict.fromkeys(("zeros_like", "empty_like"), functools.partial(_full_like, fill_value=0)),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "full_like": _full_like,
    "heaviside": lambda x, values: where(x == 0, values, ops.astype(x > 0, ops.type_of(x))),
}
_ONLY_IN_PLACE: dict[str, Operation] = {
    "copy_": lambda x, src: current().write(x, src, any_kind=True),
    "fill_": lambda x, value: current().write(x, value, any_kind=True),
    "zero_": lambda x: current().write(x, 0, any_kind=True),
}
VIEW_METHODS = frozenset(
    {"contiguous", "unsqueeze", "chunk", "unbind", "permute", "transpose", "swapaxes", "t", "detach"}
)


def find(name: str) -> Operation | None:
    """The function with the keywords that they all share. A name that ends in `_` writes to the first operand."""
    name = name.removeprefix("special_")
    function = _ONLY_IN_PLACE.get(name) or FUNCTIONS.get(name.removesuffix("_"))
    if function is None:
        return None

    def call(*args: Any, out: Any = None, inplace: bool = False, **kwargs: Any) -> Any:
        tracer = current()
        args += tuple(kwargs.pop(key) for key in ("condition", "input", "other") if key in kwargs)
        options = {key: tracer.lift(value) for key, value in kwargs.items()}
        result = ops.call(name, function, *map(tracer.lift, args), **options)
        if inplace or (name.endswith("_") and name not in _ONLY_IN_PLACE):
            out = args[0]
        return result if out is None else tracer.write(out, result)

    return call
