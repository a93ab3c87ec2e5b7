"""Operators, functions and methods with a wrapper among their operands. Each is fused or left to the library."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._fuse import numpy_views
from pwgraph._fuse.indexing import current
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.subclasses import check_function, check_operation
from pwgraph._fuse.wrappers.families import FusedFamily, Pending, family_of
from pwgraph._fuse.wrappers.held import has_wrapper, is_held, is_sequence, is_wrapper
from pwgraph._fuse.wrappers.holding import Wrappers
from pwgraph._fuse.wrappers.operations import UFUNC_OF_OPERATOR, Operation, Spelling, operator_named
from pwgraph._runtime.operands import refuse_reductions
from pwgraph._spellings import formulas, kinds, numpy_reductions
from pwgraph._spellings import numpy as numpy_spellings

_READ_ELEMENTS = frozenset({np.where, np.select, np.copy})
"""These take the elements of any wrapper, and give a plain array."""
_DROP_LABELS = _READ_ELEMENTS | {np.isclose, np.nan_to_num, np.polyval, np.angle, np.sinc, np.outer}
_DROP_LABELS |= {np.zeros_like, np.empty_like, np.ones_like, np.full_like, np.pad, np.roll, np.tile, np.append}
_DROP_LABELS |= {np.concatenate, np.stack, np.hstack, np.vstack, np.dstack, np.column_stack}
"""These do so for pandas and xarray."""
_CALL_METHOD = {np.clip: "clip", np.round: "round", np.around: "round"}
_READ_METADATA = frozenset({np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj})
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_LOSES_MASK = "a masked value cannot be written to an array without a mask. Use its .filled(value)."
_OPERATOR_OF_UFUNC = {ufunc: name for name, ufunc in UFUNC_OF_OPERATOR.items()}


def wrappers() -> Wrappers:
    found: Wrappers = current().wrapping()
    return found


def _held(operand: Any) -> Any:
    if is_held(operand):
        wrappers().check_own(operand)
    return wrappers().closed_over(operand) if family_of(operand) else operand


def kind_of(stand_in: Any) -> Any:
    return stand_in._pending.kind if stand_in._pending else type(stand_in._real)


def _fused(operation: Operation, operands: Sequence[Any]) -> Any:
    """Return the result of an operation on the wrappers of one library, or None if it cannot be recorded."""
    held = list(filter(is_held, operands))
    family = held[0]._family
    for x in held:
        check_operation(kind_of(x), operation.name)
    if not isinstance(family, FusedFamily) or any(x._family is not family for x in held):
        return None
    given = [wrappers().pending(x) if is_held(x) else x for x in operands]
    if any(found is None and is_held(x) for found, x in zip(given, operands, strict=True)):
        return None
    with current().following([x.parts if isinstance(x, Pending) else x for x in given]):
        found = family.apply(operation, given)
    results = found if type(found) is tuple else [found]
    if any(x is None for x in results):
        return None
    results = [wrappers().result(x, family) if issubclass(type(x), Pending) else x for x in results]
    return tuple(results) if type(found) is tuple else results[0]


def apply(operation: Operation, operands: Sequence[Any]) -> Any:
    """Apply an operation that writes to none of its operands."""
    operands, current().deferring = list(map(_held, operands)), None
    result = _fused(operation, operands)
    if result is not None:
        return result
    if operation.spelling is Spelling.PWGRAPH:
        return _as_graph(operation, operands)
    families, settings = [x._family for x in operands if is_held(x)], wrappers().settings
    family = next((x for x in families if not isinstance(x, FusedFamily)), families[0])
    return current().run(wrappers().by_library, lambda *real: family.run(operation, real, settings), operands, {})


def _as_graph(operation: Operation, operands: Sequence[Any]) -> Any:
    """Run one of pwgraph's functions at once, as a graph, which takes wrappers itself."""
    recording = current()
    given = [recording.new(recording.leaf(wrappers().real(x), x._label)) if is_held(x) else x for x in operands]
    return wrappers().adopted(recording.evaluate(operation(*given)), {})


def python_operator(name: str, *operands: Any) -> Any:
    if name in _MIRRORED and operands[1] is current().deferring:  # Python has turned the comparison around.
        name, operands = _MIRRORED[name], operands[::-1]
    left = operands[0].__class__
    is_masked_first = left is np.ndarray and kinds.is_masked(operands[-1].__class__)  # Python asks a subclass first.
    if issubclass(left, np.ndarray | np.generic) and not (is_wrapper(operands[0]) or is_masked_first):
        ufunc = UFUNC_OF_OPERATOR[name]
        return apply(Operation(Spelling.UFUNC, ufunc.__name__, ufunc), operands)
    return apply(Operation(Spelling.OPERATOR, name, operator_named(name)), operands)


def in_place(name: str, target: Any, other: Any) -> Any:
    """Apply an operator such as `+=`."""
    if not is_held(target):
        return _in_plain_array(name, target, other)
    operation, other = Operation(Spelling.IN_PLACE, name, operator_named(f"i{name}")), _held(other)
    if kinds.is_pandas_index(kind_of(target)) or kinds.is_dask(kind_of(target)):
        return python_operator(name, target, other)
    if target._pending and (result := _fused(operation, [target, other])) is not None:
        result._pending.is_shared = target._pending.is_shared and result._pending.parts[0] is target._pending.parts[0]
        target._pending = result._pending
        return target
    if _is_written_in_kernel(target, other) and _fused(operation, [target, other]) is not None:
        return target
    if operation.is_exact:
        return wrappers().by_library(operation, [target, other], {}, [target], target._family.replaces_memory())
    ours = _fused(Operation(Spelling.OPERATOR, name, operator_named(name)), [target, other])
    return _write_by_library(operation, [target, other], {}, [target], [ours])


def _is_written_in_kernel(target: Any, other: Any) -> bool:
    family = target._family
    if target._pending or not isinstance(family, FusedFamily) or (is_held(other) and other._family is not family):
        return False
    other_or_pending = (other._pending or other._real) if is_held(other) else other
    return family.writes_in_kernel(target._real, other_or_pending) and wrappers().is_alone(target)


def _write_by_library(function: Any, operands: Any, options: Any, targets: Sequence[Any], ours: Sequence[Any]) -> Any:
    """Have the library write to some wrappers. Then put in our own results, if any, as their last bits may differ."""
    ours, where = wrappers().computed((list(ours), options.get("where", True)))
    returned = wrappers().by_library(function, operands, options, written=list(filter(is_held, targets)))
    for target, result in zip(targets, ours, strict=True):
        if result is not None and is_held(target) and isinstance(target._family, FusedFamily):
            target._family.overwrite(target._real, result, where)
    return returned


def _in_plain_array(name: str, target: Any, other: Any) -> Any:
    """NumPy calls the ufunc with `out=`. Other libraries' arrays, and NumPy's scalars, leave it to `other`."""
    if not issubclass(target._value.kind or np.ndarray, np.ndarray) or current().is_scalar(target):
        return python_operator(name, target, other)
    return call_ufunc(UFUNC_OF_OPERATOR[name], "__call__", (target, other), {"out": (target,)})


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[Any], options: dict[str, Any], is_operator: bool = False
) -> Any:
    if is_operator and not options:
        return python_operator(_OPERATOR_OF_UFUNC[ufunc], *inputs)
    if method == "outer" and not options:
        first, second = (elements(x) if kinds.has_labels(x.__class__) else x for x in inputs)
        return ufunc(formulas.lifted(first)[..., *[None] * np.ndim(second)], second)
    if method == "reduce":
        refuse_reductions()
    if method != "__call__" or (ufunc.__name__ not in numpy_spellings.UFUNC_NAMES):
        raise formulas.not_pointwise(f"numpy.{ufunc.__name__}" + f".{method}" * (method != "__call__"))
    outs, where = options.pop("out", None), options.pop("where", True)
    if where is not True and not outs:
        raise GraphError(f"numpy.{ufunc.__name__} cannot be fused with where= without out=. Leave it out.")
    if outs and not has_wrapper((*inputs, *outs)):
        return ufunc(*inputs, out=outs, where=elements(where), **options)
    operation = Operation(Spelling.UFUNC, ufunc.__name__, ufunc, tuple(options))
    if not outs:
        return apply(operation, [*inputs, *options.values()])
    outs = tuple(map(_held, outs))
    by_library = any(is_held(out) and not kinds.is_xarray(kind_of(out)) for out in outs)  # xarray takes no `out`.
    results: Sequence[Any] = [None] * len(outs)
    if not (by_library and operation.is_exact):
        found = apply(operation, [*inputs, *options.values()]) if has_wrapper(inputs) else ufunc(*inputs, **options)
        results = found if type(found) is tuple else [found]
    options |= {} if where is True else {"where": where}
    if by_library:
        return _write_by_library(ufunc, inputs, options | {"out": outs}, outs, results)
    options = {key: x for key, x in options.items() if key in ("casting", "where")}
    written = [x if out is None else _ufunc_write(out, x, options) for out, x in zip(outs, results, strict=True)]
    return tuple(written) if ufunc.nout > 1 else written[0]


def _ufunc_write(out: Any, result: Any, options: dict[str, Any]) -> Any:
    """Write a ufunc's result to its `out`. pandas and xarray then return one of their objects around a plain array."""
    if is_held(out):
        return write(out, result)
    if _has_mask(result):
        raise GraphError(_LOSES_MASK)
    values = elements(result)
    np.minimum(values, values, out=out, **{key: elements(x) for key, x in options.items()})  # It copies any dtype.
    pending = wrappers().pending(result) if is_held(result) else None
    if pending is None or kinds.is_pandas_index(pending.kind):
        return out
    around = pending.with_parts([out])
    around.is_shared = True
    return wrappers().result(around, result._family)


def write(out: Any, result: Any) -> Any:
    """Write a result as a fused function's own `out=` does."""
    if not is_wrapper(out):
        _ufunc_write(out, result, {})
        return out
    out = _held(out)
    return wrappers().by_library(wrappers().copy_as_graph, [result, out], {}, written=[out])


def elements(operand: Any) -> Any:
    """Return what `np.asarray` gives for a wrapper, only to be read. Anything else is returned as it is."""
    if is_sequence(operand):
        return (tuple if isinstance(operand, tuple) else list)(map(elements, operand))
    if not is_wrapper(operand):
        return operand
    pending = wrappers().pending(operand := _held(operand))
    if pending and not kinds.is_dask(pending.parts[0]._value.kind):
        return pending.parts[0]
    return wrappers().by_library(np.asarray, [operand], {})


def assigned(target: Any, index: Any, value: Any) -> tuple[Any, Any]:
    """Return the index and the value of an assignment to a plain array, with plain arrays in place of wrappers."""
    if _has_mask(value) and not (isinstance(target, np.ndarray) and value.ndim):
        raise GraphError(_LOSES_MASK)
    return plain_index(target, index), elements(value)


def plain_index(target: Any, index: Any) -> Any:
    """Return an index of a plain array, without wrappers. NumPy reads what lies under a mask, and Dask may not."""
    if kinds.is_dask(target.__class__) and any(map(_has_mask, _items(index))):
        raise GraphError("a masked index of a Dask array cannot be fused. Use np.ma.filled(index, False) outside.")
    return elements(index)


def _has_mask(operand: Any) -> bool:
    """Return whether an operand is a masked array, or a Dask array with masked chunks."""
    return is_wrapper(operand) and not kinds.has_labels(operand.__class__)


def call_function(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    name = function.__name__
    fused = numpy_views.FUNCTIONS.get(name) if getattr(np, name, None) is function else None
    fused = fused or numpy_spellings.FUNCTIONS.get(name)
    if name in numpy_reductions.FUNCTIONS:
        refuse_reductions()
    if fused is None:
        raise formulas.not_pointwise(f"numpy.{name}")
    arguments = formulas.bound(f"numpy.{name}", fused, args, kwargs)
    classes = {x.__class__ for each in (*args, *kwargs.values()) for x in _items(each) if is_wrapper(x)}
    if not classes:  # They are in a container of another class.
        raise GraphError(f"numpy.{name} can be fused only on a list or tuple of pandas, xarray or masked arrays.")
    check_function(function, classes)
    if function in _READ_METADATA:
        return function(*map(_hollow, args), **{key: _hollow(x) for key, x in kwargs.items()})
    is_dropped = _DROP_LABELS if all(map(kinds.has_labels, classes)) else _READ_ELEMENTS
    if function in is_dropped and not any(map(kinds.is_dask, classes)):
        return function(*map(elements, args), **{key: elements(x) for key, x in kwargs.items()})
    if function is np.broadcast_arrays and not kwargs.get("subok"):
        if any(kinds.is_dask(x.__class__) for x in args) and any(map(_has_mask, args)):
            raise GraphError(
                "numpy.broadcast_arrays cannot be fused on Dask's arrays with masked ones. Call it outside."
            )
        return function(*[wrappers().by_library(np.asarray, [x], {}) if is_wrapper(x) else x for x in args])
    if function in _CALL_METHOD:
        return _through_method(function, arguments)
    return wrappers().by_library(function, args, kwargs)


def _items(operand: Any) -> Any:
    return [x for item in operand for x in _items(item)] if is_sequence(operand) else [operand]


def _hollow(operand: Any) -> Any:
    """Return an array with a wrapper's shape and dtype. A stand-in beside one would lead NumPy back here."""
    if type(operand) in STAND_IN_CLASSES:
        dtype = formulas.dtype_of(operand).numpy
    elif is_wrapper(operand) and (pending := wrappers().pending(_held(operand))):
        dtype = pending.parts[0].dtype
    else:
        return wrappers().real(operand) if is_held(operand) else operand
    return np.broadcast_to(np.zeros((), dtype), operand.shape)


def _through_method(function: Any, arguments: dict[str, Any]) -> Any:
    """`np.clip` and `np.round` leave the work to their first operand's method."""
    first, out = arguments.pop("a"), arguments.pop("out", None)
    if function is np.clip:
        others = [arguments.get("a_min", arguments.get("min")), arguments.get("a_max", arguments.get("max"))]
    else:
        others = [arguments.get("decimals", 0)]
    if out is not None:
        return wrappers().by_library(function, [first, *others], {"out": out}, written=[out] * is_wrapper(out))
    operands = list(map(_held, [first, *others]))
    if not is_held(operands[0]):
        return wrappers().by_library(function, operands, {})
    return apply(Operation(Spelling.METHOD, _CALL_METHOD[function], function), operands)


def call_method(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of the first operand, which may be a plain array."""
    operation, operands = Operation(Spelling.METHOD, name, None, tuple(kwargs)), [*args, *kwargs.values()]
    takes_out = len(args) > {"clip": 3, "round": 2}.get(name, len(args)) or (name == "where" and len(args) > 3)
    if takes_out or not kwargs.keys().isdisjoint(("out", "inplace")):
        return wrappers().by_library(operation, operands, {}, written=list(filter(is_wrapper, operands)))
    return apply(operation, operands) if is_held(args[0]) else wrappers().by_library(operation, operands, {})


def call_pwgraph(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return apply(Operation(Spelling.PWGRAPH, function.__name__, function, tuple(kwargs)), [*args, *kwargs.values()])


def rounded(stand_in: Any) -> Any:
    """Return a wrapper that was computed in a wider float in its own dtype."""
    if not stand_in._pending:
        return stand_in
    parts = list(map(current().rounded, stand_in._pending.parts))
    return wrappers().result(stand_in._pending.with_parts(parts), stand_in._family)
