"""What a fused function's body can do, whichever library's spelling it uses."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any

from pwgraph._dtypes import KIND, SIGNED, DataType, Kind, TypeLike, data_type, float_limits, is_python_number
from pwgraph._errors import GraphError
from pwgraph._fuse.tracer import ArrayProxy, current
from pwgraph._graph.tensor import Tensor, add_node
from pwgraph._modes import RECORDS, TypeRule
from pwgraph._modes import PointwiseMode as M
from pwgraph._program.checks import checked_attributes

Operation = Callable[..., Any]


def apply(mode: M, *operands: Any, **attributes: Any) -> Any:
    """One node: of the graph whose tensors the operands are, else of the current trace."""
    for operand in operands:
        if isinstance(operand, Tensor):
            return add_node(operand._draft, mode, operands, attributes=checked_attributes(mode, attributes))
    if RECORDS[mode].rule.by_value:
        return _compare(mode, *operands)
    return current().apply(mode, operands, attributes)


def of(mode: M) -> Operation:
    """The mode as a function of exactly its operands."""
    if len(RECORDS[mode].ports) == 1:
        return lambda x: apply(mode, x)
    return lambda x, y: apply(mode, x, y)


def call(name: str, function: Operation, /, *args: Any, **kwargs: Any) -> Any:
    """A library's function may take more arguments than its fused form."""
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise GraphError(
            f"{name} cannot be fused with these arguments: {error}. Leave that out, or call it outside the function."
        ) from None
    return function(*args, **kwargs)


def type_of(x: Any) -> DataType:
    return current().value(x).typed.data_type


def is_float(x: Any) -> bool:
    return KIND[type_of(x)] is Kind.FLOAT


def _compare(mode: M, a: Any, b: Any) -> Any:
    """No type holds both uint64 and a signed integer, yet NumPy compares them exactly."""
    tracer = current()
    typed = [tracer.value(x).typed for x in (a, b)]
    types = [x.data_type for x in typed if not x.weak]
    if DataType.UINT64 not in types or not SIGNED.intersection(types):
        return tracer.apply(mode, (a, b), {})
    first_signed = types[0] in SIGNED
    if_negative = bool(RECORDS[mode].reference(int(not first_signed), int(first_signed)))
    unsigned = tracer.apply(mode, (astype(a, DataType.UINT64), astype(b, DataType.UINT64)), {})
    return where((a if first_signed else b) < tracer.cast(0, DataType.INT8), if_negative, unsigned)


def where(condition: Any, x: Any, y: Any) -> Any:
    return apply(M.BINARY_SELECT, x, y, condition)


def astype(x: Any, target: TypeLike) -> Any:
    element = data_type(target)
    if isinstance(x, Tensor):
        return add_node(x._draft, M.IDENTITY, (x,), compute_data_type=element).set_data_type(element)
    return current().cast(x, element)


def common_type(mode: M, *operands: Any, rule: TypeRule | None = None) -> DataType:
    tracer = current()
    return tracer.dialect.common_type(mode, rule or RECORDS[mode].rule, [tracer.value(x).typed for x in operands])


def converted(x: Any, element: DataType) -> Any:
    """`x` itself if it has the type."""
    return x if type_of(x) is element else astype(x, element)


def promoted(mode: M, *operands: Any) -> list[Any]:
    """For one operation of a library that takes several nodes: all its operands meet in one type before the first."""
    common = common_type(mode, *operands)
    return [x if current().value(x).typed.weak else converted(x, common) for x in operands]


def to_float(x: Any) -> Any:
    return x if is_float(x) else astype(x, common_type(M.EXP, x))


def full_like(like: Any, number: Any, dtype: TypeLike = None) -> Any:
    tracer = current()
    if tracer.is_torch and isinstance(like, ArrayProxy):
        like = tracer.detach(like)
    return tracer.spread(number, like, type_of(like) if dtype is None else data_type(dtype))


def copy(x: Any) -> Any:
    value = current().value(x)
    return astype(x, value.typed.data_type) if value.typed.weak else current().wrap(value)


def single_rounding(function: Operation) -> Operation:
    """For what a library does in one kernel: 16-bit floats are worked on in float32 and rounded at the end."""

    @functools.wraps(function)
    def rounded(*args: Any, **kwargs: Any) -> Any:
        with current().widening(DataType.FLOAT32):
            result = function(*args, **kwargs)
        return current().rounded(result)

    return rounded


def square(x: Any) -> Any:
    if not isinstance(x, Tensor) and type_of(x) is DataType.BOOL:
        x = astype(x, common_type(M.POW, x, 2 if not current().dialect.typed_scalars else x))
    return apply(M.MUL, x, x)


def power(x: Any, exponent: Any) -> Any:
    """With the short cuts that NumPy and torch take for a constant exponent."""
    if isinstance(x, Tensor) or not is_python_number(exponent) or isinstance(exponent, bool):
        return x**exponent if isinstance(x, Tensor) else apply(M.POW, x, exponent)
    if exponent == 2 and isinstance(exponent, int):
        return square(x)
    common = common_type(M.POW, x, exponent)
    if KIND[common] is not Kind.FLOAT and exponent < 0:
        raise GraphError(f"{common} cannot be raised to the power {exponent}. Cast it to a float first.")
    short_cut = _POWERS.get(exponent)
    if short_cut is None:
        return apply(M.POW, x, exponent)
    return short_cut(converted(x, common))


_POWERS: dict[float, Operation] = {2: square, 3: lambda x: square(x) * x, 0.5: of(M.SQRT), -1: of(M.RECIPROCAL)}


def clip(x: Any, low: Any = None, high: Any = None, *, nan_is_no_bound: bool = False) -> Any:
    """Selections, not MAX and MIN: at a bound the whole gradient goes to `x`, as in torch. A NaN anywhere gives NaN."""
    if low is None and high is None:
        return apply(M.IDENTITY, x)
    if low is not None and high is not None and isinstance(x, ArrayProxy):
        x = converted(x, common_type(M.BINARY_SELECT, x, low, high))
    for bound, outside in ((low, M.CMP_LT), (high, M.CMP_GT)):
        if bound is not None:
            replace = apply(outside, x, bound)
            if not nan_is_no_bound and (not is_python_number(bound) or bound != bound):
                replace = apply(M.LOGICAL_OR, replace, apply(M.ISNAN, bound))
            x = where(replace, bound, x)
    return x


def ignoring_nan(mode: M) -> Operation:
    """`fmax` or `fmin`. At a tie the whole gradient goes to `x`, as in torch."""
    return lambda x, y: where(
        apply(M.LOGICAL_OR, apply(M.ISNAN, y), apply(M.CMP_GE if mode is M.MAX else M.CMP_LE, x, y)), x, y
    )


def nan_to_num(x: Any, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not is_float(x):
        return copy(x)
    largest = float(float_limits(type_of(x)).max)
    ends = where(
        x > 0, *(astype(d if n is None else n, type_of(x)) for n, d in ((posinf, largest), (neginf, -largest)))
    )
    return where(apply(M.ISNAN, x), astype(0.0 if nan is None else nan, type_of(x)), where(apply(M.ISINF, x), ends, x))


def axis_among(axis: Any, rank: int) -> int:
    if isinstance(axis, str):
        raise GraphError(f"the axis {axis!r} is given by name. Give its number, or transpose outside the function.")
    found = operator.index(axis)
    if not -rank <= found < rank:
        raise GraphError(f"axis {found} is out of range for {rank} axes.")
    return found % rank


def not_pointwise(name: str, offered: str = "") -> GraphError:
    return GraphError(
        f"{name} cannot be fused: it is not one of the element-wise operations that pwgraph knows, and reductions "
        f"and changes of shape are out of scope.{offered} Call it outside the fused function, on the result or on "
        "an argument before it is passed."
    )
