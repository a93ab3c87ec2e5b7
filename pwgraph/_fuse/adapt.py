"""Makes `math` and `isinstance` work on proxies. They are written in C, and offer their arguments no hook."""

import dis
import math
import operator
import types
from typing import Any

from pwgraph._fuse.symbol import derive
from pwgraph._fuse.tracer import ArrayProxy, NumberProxy


def _traced(function: Any) -> Any:
    return lambda *operands, **options: function(*operands, **options) if options else derive(function, *operands)


def _is_instance(value: Any, classes: Any) -> bool:
    if isinstance(value, NumberProxy):
        return isinstance(value._slot.example, classes)
    if isinstance(value, ArrayProxy):
        return issubclass(type(value._place.slot.example) if value._place else value._tracer.library_class, classes)
    return isinstance(value, classes)


_MATH = types.SimpleNamespace(**{name: _traced(x) if callable(x) else x for name, x in vars(math).items()})


def _stand_in(value: Any) -> Any:
    if isinstance(value, types.BuiltinFunctionType) and value.__self__ is math:
        return _traced(value)
    return _MATH if value is math else _is_instance if value is isinstance else None


def _names(code: types.CodeType) -> set[str]:
    """Those of its lambdas, generators and inner functions too."""
    return set(code.co_names).union(*(_names(x) for x in code.co_consts if isinstance(x, types.CodeType)))


def _stores_global(code: types.CodeType) -> bool:
    return any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(code)) or any(
        _stores_global(x) for x in code.co_consts if isinstance(x, types.CodeType)
    )


def _adapted_cell(cell: types.CellType, function: types.FunctionType) -> types.CellType:
    """A decorator such as `torch.no_grad()` holds the function that it wraps in a cell."""
    try:
        value = cell.cell_contents
    except ValueError:  # not assigned yet
        return cell
    found = _stand_in(value) or (adapted(value) if value is getattr(function, "__wrapped__", None) else value)
    return cell if found is value else types.CellType(found)


def adapted(function: Any) -> Any:
    """A copy of the function with stand-ins among its globals and in its closure, if it needs any."""
    if not isinstance(function, types.FunctionType):
        return function
    names, own_cells = {"isinstance": isinstance} | function.__globals__, function.__closure__ or ()
    swapped = {name: found for name in _names(function.__code__) if (found := _stand_in(names.get(name)))}
    cells = tuple(_adapted_cell(cell, function) for cell in own_cells)
    if (not swapped and all(map(operator.is_, cells, own_cells))) or _stores_global(function.__code__):
        return function
    copy = types.FunctionType(function.__code__, names | swapped, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
