"""Formulas made of modes, in which the derivatives are written."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias


def _operator(function: str, reflected: bool = False) -> Callable[[Term, Real], Term]:
    return lambda self, other: Term(function, other, self) if reflected else Term(function, self, other)


class Term:
    """A mode, named by its function, applied to terms and numbers."""

    def __init__(self, function: str, *operands: Real, **attributes: float) -> None:
        self.function = function
        self.operands = operands
        self.attributes = attributes

    def __neg__(self) -> Term:
        return Term("neg", self)

    def equals(self, other: Real) -> Term:
        return Term("cmp_eq", self, other)

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __and__ = _operator("div"), _operator("logical_and")
    __lt__, __gt__, __ge__ = _operator("cmp_lt"), _operator("cmp_gt"), _operator("cmp_ge")


Real: TypeAlias = Term | float


def where(mask: Term, x: Real, y: Real) -> Term:
    return Term("binary_select", x, y, mask)
