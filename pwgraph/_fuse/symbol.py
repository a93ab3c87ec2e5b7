"""A number argument while a function is traced. Its arithmetic is Python's own, repeated on each call."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._core.dtypes import scalar_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse.tracer import NumberProxy, Proxy, current
from pwgraph._runtime import is_array
from pwgraph._spellings.symbolic import Symbolic


def is_number(value: object) -> bool:
    return isinstance(value, NumberProxy | np.generic) or scalar_dtype(value) is not None


def derive(function: Callable[..., Any], *operands: Any) -> Any:
    """`function(*operands)`, as a symbol if any operand is one."""
    symbols = [x for x in operands if isinstance(x, NumberProxy)]
    if not symbols:
        return function(*operands)
    tracer = current()
    if any(symbol._tracer is not tracer for symbol in symbols):
        raise GraphError("this number belongs to another trace of a fused function. Pass it as an argument.")
    slot = tracer.recipe.derive(function, *[x._slot if isinstance(x, NumberProxy) else x for x in operands])
    if function is operator.pow:  # an integer to a negative power is a float
        tracer.recipe.guard(scalar_dtype, slot)
    return Symbol(tracer, slot, next((symbol._label for symbol in symbols if symbol._label), None))


def _binary(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Symbol, Any], Any]:
    def method(self: Symbol, other: Any) -> Any:
        if is_number(other):
            return derive(function, other, self) if reflected else derive(function, self, other)
        if isinstance(other, Proxy) or not is_array(other):
            return NotImplemented
        other = current().lift(other)
        return function(other, self) if reflected else function(self, other)

    return method


def _both(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _binary(function), _binary(function, reflected=True)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *more: derive(function, self, *more)


class Symbol(NumberProxy, Symbolic):
    def _context(self) -> Any:
        return current()

    __add__, __radd__ = _both(operator.add)
    __sub__, __rsub__ = _both(operator.sub)
    __mul__, __rmul__ = _both(operator.mul)
    __truediv__, __rtruediv__ = _both(operator.truediv)
    __floordiv__, __rfloordiv__ = _both(operator.floordiv)
    __mod__, __rmod__ = _both(operator.mod)
    __pow__, __rpow__ = _both(operator.pow)
    __and__, __rand__ = _both(operator.and_)
    __or__, __ror__ = _both(operator.or_)
    __xor__, __rxor__ = _both(operator.xor)
    __lshift__, __rlshift__ = _both(operator.lshift)
    __rshift__, __rrshift__ = _both(operator.rshift)
    __lt__, __le__ = _binary(operator.lt), _binary(operator.le)
    __gt__, __ge__ = _binary(operator.gt), _binary(operator.ge)
    __eq__, __ne__ = _binary(operator.eq), _binary(operator.ne)
    __neg__, __pos__, __invert__ = _unary(operator.neg), _unary(operator.pos), _unary(operator.invert)
    __abs__, __round__ = _unary(abs), _unary(round)
    __floor__, __ceil__, __trunc__ = _unary(math.floor), _unary(math.ceil), _unary(math.trunc)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        # NumPy passes its own scalar as a 0-d array in a comparison.
        scalars = [x[()] if isinstance(x, np.ndarray) and x.ndim == 0 else x for x in inputs]
        if method == "__call__" and ufunc.nout == 1 and not options and all(map(is_number, scalars)):
            return derive(ufunc, *scalars)
        return super().__array_ufunc__(ufunc, method, *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not kwargs and all(x is None or is_number(x) for x in args):
            found = derive(function, *args)
            if is_number(found._slot.example):
                return found
        return super().__array_function__(function, types, args, kwargs)

    def __bool__(self) -> bool:
        """Each outcome of an `if` gets a trace of its own."""
        return bool(current().recipe.guard(bool, self._slot))

    def __float__(self) -> float:
        return float(self._fixed(float))

    def __int__(self) -> int:
        return int(self._fixed(int))

    def __index__(self) -> int:
        return int(self._fixed(operator.index))

    def __hash__(self) -> int:
        return hash(self._fixed(operator.pos))

    def __repr__(self) -> str:
        return f"<a number from {self._label or 'a shape'}, known at run time>"

    def _fixed(self, convert: Callable[[Any], Any]) -> Any:
        if self._label:
            raise GraphError(
                f"the value of {self._label!r} is needed while the function is traced, but a number is a run-time "
                f"argument. Use operators or math's functions on it, or fuse with static={self._label!r}."
            )
        return current().recipe.guard(convert, self._slot)
