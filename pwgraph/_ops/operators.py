"""Python's operators as ops, for every class that stands for a value of a graph."""

from collections.abc import Callable
from typing import Any, Self

from pwgraph._ops import table as ops
from pwgraph._ops.definition import Op


def _unary(op: Op) -> Callable[[Any], Any]:
    return lambda self: self._operator(op, self)


def _binary(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._operator(op, self, other)


def _reflected(op: Op) -> Callable[[Any, Any], Any]:
    return lambda self, other: self._operator(op, other, self)


def _equality(op: Op) -> Callable[[Any, Any], Any]:
    """Return the method for `==` or `!=`. Beside None or a string, a value is simply unequal."""
    return lambda self, x: NotImplemented if x is None or isinstance(x, str) else self._operator(op, self, x)


class Operators:
    """A subclass says in `_operator` how an op is applied."""

    __slots__ = ()

    def _operator(self, op: Op, *operands: Any) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _binary(ops.ADD), _reflected(ops.ADD)
    __sub__, __rsub__ = _binary(ops.SUB), _reflected(ops.SUB)
    __mul__, __rmul__ = _binary(ops.MUL), _reflected(ops.MUL)
    __truediv__, __rtruediv__ = _binary(ops.DIV), _reflected(ops.DIV)
    __floordiv__, __rfloordiv__ = _binary(ops.FLOOR_DIV), _reflected(ops.FLOOR_DIV)
    __mod__, __rmod__ = _binary(ops.FLOOR_MOD), _reflected(ops.FLOOR_MOD)
    __pow__, __rpow__ = _binary(ops.POW), _reflected(ops.POW)
    __and__, __rand__ = _binary(ops.BITWISE_AND), _reflected(ops.BITWISE_AND)
    __or__, __ror__ = _binary(ops.BITWISE_OR), _reflected(ops.BITWISE_OR)
    __xor__, __rxor__ = _binary(ops.BITWISE_XOR), _reflected(ops.BITWISE_XOR)
    __lshift__, __rlshift__ = _binary(ops.BITWISE_LEFT_SHIFT), _reflected(ops.BITWISE_LEFT_SHIFT)
    __rshift__, __rrshift__ = _binary(ops.BITWISE_RIGHT_SHIFT), _reflected(ops.BITWISE_RIGHT_SHIFT)
    __lt__, __le__ = _binary(ops.CMP_LT), _binary(ops.CMP_LE)
    __gt__, __ge__ = _binary(ops.CMP_GT), _binary(ops.CMP_GE)
    __eq__, __ne__ = _equality(ops.CMP_EQ), _equality(ops.CMP_NEQ)
    __neg__, __pos__ = _unary(ops.NEG), _unary(ops.IDENTITY)
    __abs__, __invert__ = _unary(ops.ABS), _unary(ops.BITWISE_INVERT)

    def __divmod__(self, other: Any) -> tuple[Self, Self]:
        return self._operator(ops.FLOOR_DIV, self, other), self._operator(ops.FLOOR_MOD, self, other)

    def __rdivmod__(self, other: Any) -> tuple[Self, Self]:
        return self._operator(ops.FLOOR_DIV, other, self), self._operator(ops.FLOOR_MOD, other, self)

    def __hash__(self) -> int:
        return id(self)  # torch.compile cannot trace `object.__hash__`.
