"""torch's spellings. One name serves `torch`, `torch.nn.functional`, `torch.special` and tensor methods."""

import functools
import math
from typing import Any

from pwgraph._core.dtypes import FLOAT16S, DataType, as_dtype, is_python_number, promote, scalar_dtype
from pwgraph._core.errors import GraphError
from pwgraph._ops import BY_NAME, Op, ops
from pwgraph._spellings import formulas, numpy_reductions, torch_formulas, torch_kinks, torch_losses, torch_reductions
from pwgraph._spellings.context import current
from pwgraph._spellings.formulas import Operation, apply, of, single_rounding, where
from pwgraph._spellings.numpy import UFUNCS, round_to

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


def _equals(number: Any, constant: float) -> bool:
    return is_python_number(number) and number == constant


def _sum(op: Op) -> Operation:
    @single_rounding
    def scaled(x: Any, other: Any, alpha: Any) -> Any:
        x, other = formulas.promoted(op, x, other)
        return apply(op, x, apply(ops.MUL, other, bool(alpha) if formulas.dtype_of(x) is DataType.BOOL else alpha))

    return lambda x, other, *, alpha=1: apply(op, x, other) if _equals(alpha, 1) else scaled(x, other, alpha)


def _scaled_sum(op: Op) -> Operation:
    """Return `addcmul` or `addcdiv`."""

    @single_rounding
    def total(x: Any, tensor1: Any, tensor2: Any, *, value: Any = 1) -> Any:
        x, tensor1, tensor2 = formulas.promoted(ops.ADD, x, tensor1, tensor2)
        if op is ops.MUL and not formulas.is_float(x) and formulas.is_float(value):
            value = formulas.astype(value, formulas.dtype_of(x))
        return x + apply(op, value * tensor1, tensor2)

    return total


def _scaling(op: Op) -> Operation:
    """Return `mul` or `div`. On a CPU they round a number to a 16-bit type if it comes first, unlike `number * x`."""

    def scale(x: Any, other: Any) -> Any:
        context = current()
        if context.is_torch and context.type_of(x).weak and not context.type_of(other).on_gpu:
            common = formulas.common_dtype(op, x, other)
            x = context.narrowed(x, common) if common in FLOAT16S else x
        return apply(op, x, other)

    return scale


_multiply, _true_divide = _scaling(ops.MUL), _scaling(ops.DIV)


def _truncated_quotient(x: Any, other: Any) -> Any:
    return apply(ops.TRUNC, _true_divide(x, other))


def _div(x: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode not in (None, "floor", "trunc"):
        raise GraphError(f"div: rounding_mode must be None, 'floor' or 'trunc', got {rounding_mode!r}.")
    if rounding_mode != "trunc":
        return apply(ops.FLOOR_DIV, x, other) if rounding_mode else _true_divide(x, other)
    if not (formulas.is_float(x) or formulas.is_float(other)):
        return apply(ops.FLOOR_DIV, x - apply(ops.MOD, x, other), other)
    divisor = current().type_of(other)
    if current().is_torch and divisor.rank == 0 and not divisor.on_gpu:  # torch truncates the quotient in float32.
        return single_rounding(_truncated_quotient)(formulas.promoted(ops.DIV, x, other)[0], other)
    return _truncated_quotient(x, other)


def power(x: Any, exponent: Any) -> Any:
    return apply(ops.RSQRT, x) if scalar_dtype(exponent) and exponent == -0.5 else formulas.power(x, exponent)


def _sign(x: Any) -> Any:
    """Return the sign, which to torch is 0 for a NaN."""
    return where(apply(ops.ISNAN, x), 0, apply(ops.SIGN, x)) if formulas.is_float(x) else apply(ops.SIGN, x)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate not in ("none", "tanh"):
        raise GraphError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}.")
    return apply(ops.GELU_FWD if approximate == "none" else ops.GELU_APPROX_TANH_FWD, x)


@single_rounding
def _elu(x: Any, alpha: Any = 1.0, scale: float = 1.0, input_scale: Any = 1.0) -> Any:
    # The other branch sees no large x: its infinite slope would turn a zero gradient into NaN.
    negative = where(x <= 0, x, 0)
    result = where(x <= 0, apply(ops.EXPM1, negative if _equals(input_scale, 1) else negative * input_scale) * alpha, x)
    return result if scale == 1 else result * scale


@single_rounding
def _softplus(x: Any, beta: Any = 1.0, threshold: Any = 20.0) -> Any:
    return where(x * beta > threshold, x, apply(ops.SOFTPLUS_FWD, x * beta) / beta)


def _at_least_as_wide(option: Any, x: Any) -> Any:
    """torch widens an option that is a tensor before it computes with it."""
    if not (formulas.is_symbolic(option) and formulas.is_float(x)):
        return option
    own, least = formulas.dtype_of(option), formulas.dtype_of(x)
    return formulas.converted(option, promote({own, least}) if formulas.is_float(option) else least)


@single_rounding
def _lerp(x: Any, end: Any, weight: Any) -> Any:
    step, weight = end - x, _at_least_as_wide(weight, x)
    return where(abs(weight) < 0.5, x + weight * step, end - step * (1 - weight))


def _hardtanh(x: Any, min_val: Any = -1.0, max_val: Any = 1.0) -> Any:
    if not formulas.is_float(x):
        min_val, max_val = (formulas.astype(bound, formulas.dtype_of(x)) for bound in (min_val, max_val))
    if any(not formulas.is_symbolic(bound) and bound != bound for bound in (min_val, max_val)):
        return formulas.clip(x, min_val, max_val)
    return where(x <= min_val, min_val, where(x >= max_val, max_val, x))


def _logit(x: Any, eps: Any = None) -> Any:
    x, is_number = formulas.to_float(x), eps is not None and not formulas.is_symbolic(eps)
    if eps is None or (is_number and not eps >= 0):
        return _log_odds(x)
    if is_number and eps > 0.5:  # The bounds cross, and the lower one counts first.
        return _log_odds(where(x < eps, eps, where(x > 1 - eps, 1 - eps, x)))
    return _log_odds(formulas.clip(x, eps, 1 - _at_least_as_wide(eps, x)))


_log_odds = torch_kinks.with_surrogate(lambda x: apply(ops.LOG, x / (1 - x)), torch_kinks.logit_surrogate)


@single_rounding
def _hardswish(x: Any) -> Any:
    return x * _hardtanh(x + 3, 0, 6) / 6


def to(
    x: Any, *targets: Any, dtype: Any = None, device: Any = None, non_blocking: bool = False, copy: bool = False
) -> Any:
    """Convert a tensor's dtype. A device is accepted only if the tensor is on it already."""
    for target in targets:
        if formulas.is_symbolic(target) or type(target).__name__ == "dtype" or target in (bool, int, float):
            dtype = getattr(target, "dtype", target)
        elif not isinstance(target, bool):
            device = target
    if device is not None and str(x.device) != str(device) and x.device.type != str(device):
        raise formulas.not_pointwise(f"a move from {x.device} to {device}")
    if copy or [target for target in targets if isinstance(target, bool)][1:] == [True]:
        x = formulas.copy(x)
    return x if dtype is None else formulas.converted(x, as_dtype(dtype))


def in_memory_format(x: Any, memory_format: Any) -> Any:
    context, name = current(), str(memory_format).removeprefix("torch.")
    if name in ("preserve_format", "contiguous_format"):
        return x if name == "preserve_format" else context.contiguous(x)
    if context.rank_of(x) != {"channels_last": 4, "channels_last_3d": 5}.get(name):
        raise GraphError(f"the memory format {memory_format} does not fit a tensor with {context.rank_of(x)} axes.")
    return context.channels_last(x, memory_format)


def _converted_format(x: Any, memory_format: Any) -> Any:
    """Apply the `memory_format` of `to`. Unlike `contiguous`, it keeps a tensor whose strides merely suggest that."""
    is_kept = str(memory_format) == "torch.preserve_format" or current().keeps_memory(x, memory_format)
    return x if is_kept else in_memory_format(current().uncertain_copy(x) if is_kept is None else x, memory_format)


def _cast(dtype: DataType) -> Operation:
    return lambda x: formulas.converted(x, dtype)


def _glu(x: Any, dim: int = -1) -> Any:
    if x.shape[dim] % 2:
        raise GraphError(f"glu: expected an even size along axis {dim}, got {x.shape[dim]}.")
    return single_rounding(lambda value, gate: value * apply(ops.SIGMOID_FWD, gate))(*x.chunk(2, dim))


def _filled(x: Any, mask: Any, value: Any) -> Any:
    return where(mask, formulas.astype(formulas.one_number(value), formulas.dtype_of(x)), x)


def _full_like(x: Any, fill_value: Any, *, dtype: Any = None, device: Any = None) -> Any:
    return formulas.full_like(to(x, device=device), formulas.one_number(fill_value), dtype)


FUNCTIONS: dict[str, Operation] = {
    **{name: function for name, function in UFUNCS.items() if name != "equal"},  # torch.equal is a reduction
    **{name: of(op) for op in BY_NAME.values() for name in op.spellings(op.torch)},
    **{name: _cast(dtype) for name, dtype in _CASTS.items()},
    **dict.fromkeys(("sub", "subtract"), _sum(ops.SUB)),
    **dict.fromkeys(("mul", "multiply"), _multiply),
    **dict.fromkeys(("div", "divide"), _div),
    "true_divide": _true_divide,
    **dict.fromkeys(("sign", "sgn"), _sign),
    **dict.fromkeys(("clamp", "clip"), torch_kinks.clamp),
    **dict.fromkeys(("abs", "absolute"), torch_kinks.absolute),
    **dict.fromkeys(("acosh", "arccosh"), torch_kinks.acosh),
    **torch_reductions.FUNCTIONS,
    **torch_formulas.FUNCTIONS,
    **torch_losses.FUNCTIONS,
    "relu": torch_kinks.relu,
    "hypot": torch_kinks.hypot,
    "nextafter": torch_kinks.nextafter,
    "fmax": torch_kinks.ignoring_nan(ops.MAX),
    "fmin": torch_kinks.ignoring_nan(ops.MIN),
    "to": to,
    "type": lambda x, dtype: to(x, dtype),
    "type_as": lambda x, other: to(x, other),
    "add": _sum(ops.ADD),
    "rsub": lambda x, other, *, alpha=1: _sum(ops.SUB)(other, x, alpha=alpha),
    "pow": power,
    "clamp_min": lambda x, min: torch_kinks.clamp(x, min),
    "clamp_max": lambda x, max: torch_kinks.clamp(x, None, max),
    "round": lambda x, *, decimals=0: single_rounding(round_to)(x, decimals),
    "frac": lambda x: x - apply(ops.TRUNC, x),
    "deg2rad": lambda x: formulas.to_float(x) * (math.pi / 180),
    "rad2deg": lambda x: formulas.to_float(x) * (180 / math.pi),
    "nan_to_num": formulas.nan_to_num,
    "where": lambda condition, x, other: where(condition, x, other),
    "masked_fill": _filled,
    "addcmul": _scaled_sum(ops.MUL),
    "addcdiv": _scaled_sum(ops.DIV),
    "lerp": _lerp,
    "logit": single_rounding(_logit),
    "gelu": _gelu,
    "elu": _elu,
    "selu": lambda x: _elu(x, 1.6732632423543772, 1.0507009873554805),
    "celu": lambda x, alpha=1.0: _elu(x, alpha, input_scale=1 / _at_least_as_wide(alpha, x)),
    "softplus": _softplus,
    "glu": _glu,
    "leaky_relu": single_rounding(lambda x, negative_slope=0.01: where(x > 0, x, x * negative_slope)),
    "hardtanh": _hardtanh,
    "relu6": lambda x: _hardtanh(x, 0, 6),
    "hardsigmoid": single_rounding(lambda x: _hardtanh(torch_kinks.stopping_at_nan(x) + 3, 0, 6) / 6),
    "hardswish": torch_kinks.with_surrogate(
        _hardswish, lambda x: where(apply(ops.ISNAN, x), x, _hardswish(torch_kinks.stopping_at_nan(x)))
    ),
    "mish": single_rounding(lambda x: x * apply(ops.TANH_FWD, apply(ops.SOFTPLUS_FWD, x))),
    "log_sigmoid": lambda x: -apply(ops.SOFTPLUS_FWD, -x),
    "softsign": lambda x: x / (abs(x) + 1),
    "tanhshrink": lambda x: x - apply(ops.TANH_FWD, x),
    "clone": formulas.copy,
    **dict.fromkeys(("zeros_like", "empty_like"), functools.partial(_full_like, fill_value=0)),
    "ones_like": functools.partial(_full_like, fill_value=1),
    "full_like": _full_like,
    "heaviside": lambda x, values: where(x == 0, values, formulas.astype(x > 0, formulas.dtype_of(x))),
}
_ONLY_IN_PLACE: dict[str, Operation] = {
    "copy_": lambda x, src: current().write(x, src, any_kind=True),
    "fill_": lambda x, value: current().write(x, formulas.one_number(value), any_kind=True),
    "zero_": lambda x: current().write(x, 0, any_kind=True),
}
_AUTOCAST_NAMES = {
    "square",
    *(name for op in formulas.AUTOCAST_TO_FLOAT32 for name in [op.function, *op.spellings(op.numpy)]),
}
QUERIES = frozenset({"detach", "numel", "is_floating_point"})
"""These functions call the stand-in's method of their name."""


@functools.cache
def find(name: str) -> Operation | None:
    """Return a name's spelling, with the keywords that all share. With a final `_`, it writes to the first operand."""
    name = name.removeprefix("special_")
    function = _ONLY_IN_PLACE.get(name) or FUNCTIONS.get(name.removesuffix("_"))
    if function is None:
        return None

    autocasts, reduces = name in _AUTOCAST_NAMES, name in torch_reductions.FUNCTIONS
    synonyms = torch_reductions.SYNONYMS if reduces else {}

    def call(*args: Any, out: Any = None, inplace: bool = False, **kwargs: Any) -> Any:
        context = current()
        if out is not None or inplace or name.endswith("_"):
            context.check_writes()
        memory_format = kwargs.pop("memory_format", None)
        if context.is_torch:
            args = tuple(map(formulas.as_python_number, args))
            kwargs = {key: formulas.as_python_number(value) for key, value in kwargs.items()}
        if kwargs:
            args += tuple(kwargs.pop(key) for key in ("condition", "input", "other") if key in kwargs)
            kwargs = {synonyms.get(key, key): context.lift(value) for key, value in kwargs.items()}
        args = formulas.autocast(*args) if autocasts and out is None else args
        result = formulas.call(name, function, *map(context.lift, args), **kwargs)
        if memory_format is not None:
            result = (_converted_format if args and result is args[0] else in_memory_format)(result, memory_format)
        if out is not None and not reduces:
            context.check_same_shape(out, result, f"{name}: torch would resize out. Pass one of the result's shape.")
        if inplace or (name.endswith("_") and name not in _ONLY_IN_PLACE):
            out = None if result is args[0] else args[0]  # Dropout that is off writes nothing.
        if reduces and out is not None:
            return numpy_reductions.into(out, result)
        return result if out is None else context.write(out, result)

    return call


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return spelling_of(function)(*args, **kwargs)


def is_torchs(function: Any) -> bool:
    """Return whether a function is torch's own. A custom op or another library's function may have the same name."""
    module = getattr(function, "__module__", None) or "torch"  # The methods of tensors have none.
    return module == "torch._ops.aten" or (module.partition(".")[0] == "torch" and not module.startswith("torch._ops"))


@functools.lru_cache(maxsize=1024)
def spelling_of(function: Any) -> Operation:
    name = function.__name__
    is_method = getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase."))

    def as_method(*args: Any, **kwargs: Any) -> Any:
        if not (current().follows_library or name.startswith("__")):
            refuse()
        owner = current().lift(args[0] if args else kwargs.pop("input"))
        if formulas.is_symbolic(owner) and getattr(type(owner), name, None) is function:
            refuse()  # A stand-in has inherited torch's own, which leads back here.
        return getattr(owner, name)(*args[1:], **kwargs) if formulas.is_symbolic(owner) else NotImplemented

    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise formulas.not_pointwise(f"torch's {name}" if is_torchs(function) else f"{function.__module__}.{name}")

    if not is_torchs(function):
        return refuse
    if name == "__get__":
        return lambda x, *_: x.__getattr__(function.__self__.__name__)
    if name.startswith("__") or name in QUERIES or (is_method and name == "where"):
        return as_method
    return find(name) or refuse


@functools.cache
def plain_op(name: str) -> Op | None:
    """Return the op that a name stands for, if nothing but autocast comes between them."""
    op: Op | None = {"add": ops.ADD, "sub": ops.SUB, "mul": ops.MUL, "div": ops.DIV}.get(name) or getattr(
        FUNCTIONS.get(name), "op", None
    )
    return None if op is None or op.rule.by_value else op
