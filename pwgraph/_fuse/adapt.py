"""Makes `math` and `isinstance` work on proxies. They are written in C, and offer their arguments no hook."""

import dis
import math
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


def adapted(function: Any) -> Any:
    """A copy of the function with stand-ins among its globals, if it needs any."""
    if not isinstance(function, types.FunctionType):
        return function
    names = {"isinstance": isinstance} | function.__globals__
    swapped = {name: found for name in function.__code__.co_names if (found := _stand_in(names.get(name)))}
    if not swapped or any(step.opname == "STORE_GLOBAL" for step in dis.get_instructions(function)):
        return function
    copy = types.FunctionType(function.__code__, names | swapped, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
