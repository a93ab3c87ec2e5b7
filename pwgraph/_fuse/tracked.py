"""Follows number arguments through a pure body, so that a replay can repeat their arithmetic for other values.

This only saves time. Its result is used only if it matches that of a run with the real numbers.
"""

from __future__ import annotations

import math
import operator
import struct
import sys
import types
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pwgraph._fuse import torch_foreach
from pwgraph._fuse.bytecode import names_in
from pwgraph._fuse.callees import callee_in, callee_name_in
from pwgraph._fuse.script import Script
from pwgraph._spellings.context import current


def exact_key(value: Any) -> Any:
    """Return a key that tells 1 from 1.0 and 0.0 from -0.0, and under which a NaN equals itself."""
    if isinstance(value, tuple):
        return type(value), *map(exact_key, value)
    if isinstance(value, np.inexact):  # Its text depends on NumPy's print options.
        return type(value), value.tobytes()
    if isinstance(value, float | complex):
        return type(value), struct.pack("dd", value.real, value.imag)
    if isinstance(value, np.dtype):  # Equal dtypes may differ in these.
        return type(value), value, value.char, repr(value.metadata), value.isalignedstruct
    by_text = isinstance(value, np.timedelta64 | range)
    return type(value), repr(value) if by_text else value


def is_trackable(value: Any) -> bool:
    kind: Any = type(value)
    return kind in (int, float) or (issubclass(kind, np.integer | np.floating) and kind is not np.timedelta64)


def _is_number(value: Any) -> bool:
    return type(value) in (Tracked, bool, int, float) or issubclass(type(value), np.number | np.bool_)


def _apply(function: Callable[..., Any], *operands: Any) -> Any:
    tracked = [x for x in operands if type(x) is Tracked]
    if not tracked or not all(map(_is_number, operands)):
        return function(*[x._pinned() if type(x) is Tracked else x for x in operands])
    script = tracked[0]._script
    try:
        value = function(*[x._number if type(x) is Tracked else x for x in operands])
    except Exception:  # The body may catch this, and then goes on in a way that holds only for these numbers.
        for x in tracked:
            x._pinned()
        raise
    variable = script.call(function, *[x._variable if type(x) is Tracked else script.constant(x) for x in operands])
    result = Tracked(script, variable, value)
    # An integer to a negative power is a float, and to a ufunc a large one is a `uint64`.
    if function is operator.pow or isinstance(function, np.ufunc):
        script.require(f"type({variable}) is {script.constant(type(value))}")
    if function is operator.eq and len(tracked) == 2:  # Within tuples, a NaN equals itself.
        script.require("{0} == {0} or {0} is not {1}".format(*[x._variable for x in tracked]))
    if type(value) is bool:  # `is True` and `match` need the real one.
        return bool(result)
    return result if _is_number(value) else result._pinned()


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Tracked, Any], Any]:
    def method(self: Tracked, other: Any) -> Any:
        if hasattr(other, "_recording"):  # It is a stand-in.
            return NotImplemented
        if function is operator.add and callee_name_in(sys._getframe(1)):  # `sum` adds real floats more exactly.
            self, other = (x._pinned() if type(x) is Tracked else x for x in (self, other))
        return _apply(function, other, self) if reflected else _apply(function, self, other)

    return method


class Tracked:
    """A number, and the variable of a script that holds it. Its own attributes are private, so no body finds them."""

    def __init__(self, script: Script, variable: str, value: Any) -> None:
        self._script, self._variable, self._number = script, variable, value

    def _pinned(self) -> Any:
        """Return the real number. The replay then holds only for calls in which it is the same."""
        script = self._script
        script.require(f"{script.constant(exact_key)}({self._variable}) == {script.constant(exact_key(self._number))}")
        if self._number != self._number:  # Sets and dicts tell NaNs apart by identity.
            script.require(f"{self._variable} is {script.constant(self._number)}")
        return self._number

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._number)

    def __bool__(self) -> bool:
        self._script.require(self._variable if self._number else f"not {self._variable}")
        return bool(self._number)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(hasattr(x, "_recording") for x in inputs):
            return NotImplemented
        if method != "__call__" or options:
            raise TypeError("a tracked number takes no options")
        is_operator = ufunc is np.power and callee_in(sys._getframe(1)) is not ufunc  # A scalar has a `**` of its own.
        return _apply(operator.pow if is_operator else ufunc, *inputs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """NumPy would otherwise make an array of objects of a list, which has other sums and ignores NaN."""
        return np.asarray(self._pinned(), dtype)

    def __getattr__(self, name: str) -> Any:
        if not hasattr(self._number, name):
            raise AttributeError(name)
        return (
            (lambda: _apply(operator.methodcaller("item"), self)) if name == "item" else getattr(self._pinned(), name)
        )


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift lt le gt ge eq ne".split():  # noqa: SIM905
    setattr(Tracked, f"__{_name}__", _binary(getattr(operator, f"__{_name}__")))
    setattr(Tracked, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), reflected=True))
for _function in (operator.neg, operator.pos, operator.invert, abs, round, divmod, math.floor, math.ceil, math.trunc):
    setattr(Tracked, f"__{_function.__name__}__", lambda self, *more, f=_function: _apply(f, self, *more))
for _conversion in (float, int, operator.index, hash, str, repr, format):
    setattr(Tracked, f"__{_conversion.__name__}__", lambda self, *more, f=_conversion: f(self._pinned(), *more))


def _tracking(function: Any) -> Any:
    return lambda *operands, **options: function(*operands, **options) if options else _apply(function, *operands)


_MATH = types.SimpleNamespace(**{name: _tracking(x) if callable(x) else x for name, x in vars(math).items()})


class _Torch:
    """torch's `_foreach_*` take only real numbers, so this goes to their spellings without asking torch."""

    def __getattr__(self, name: str) -> Any:
        spelling = torch_foreach.find(name)
        return partial(current().run, spelling) if spelling else getattr(sys.modules["torch"], name)


def with_tracked_math(function: Any, depth: int = 0) -> Any:
    """Return a copy of a pure function, and of its helpers, in which the functions of `math` keep numbers tracked."""
    if function is math:
        return _MATH
    if isinstance(function, types.BuiltinFunctionType) and function.__module__ == "math":
        return getattr(_MATH, function.__name__)
    if isinstance(function, types.MethodType):
        return types.MethodType(with_tracked_math(function.__func__, depth), function.__self__)
    if (
        type(function) is not types.FunctionType
        or depth > 4
        or function.__globals__.get("__name__", "").startswith(("numpy", "pwgraph._fuse", "torch.nn"))
    ):
        return function
    code, own = function.__code__, function.__globals__
    names = names_in(code)
    has_lists = "torch" in sys.modules and any(name.startswith(torch_foreach.PREFIX) for name in names)

    def replaced(value: Any) -> Any:
        return _Torch() if has_lists and value is sys.modules["torch"] else with_tracked_math(value, depth + 1)

    scope = own | {name: replaced(own[name]) for name in names if name in own}
    cells = tuple(types.CellType(replaced(x.cell_contents)) for x in function.__closure__ or ())
    copy = types.FunctionType(code, scope, function.__name__, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy
