"""Keeps a float argument variable under torch.compile, without a change in its bits.

torch compiles again for each value of a symbolic float, unless it can put a 0-d tensor in its place. It also reorders
the arithmetic on one. So each float is boxed in a tensor, and each operation on it is an op that Python evaluates.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch

from pwgraph._adapters.torch import private
from pwgraph._core.dtypes import FLOATS, DataType, scalar_dtype
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import limits_of
from pwgraph._ir.promotion import NUMPY_PROMOTION

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_FLOATS = {dtype.value: dtype for dtype in FLOATS}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


class BoxedFloat(torch.SymFloat):  # type: ignore[misc]
    """One of the call's symbols, or a float computed from some. Any use but arithmetic fixes their values."""

    def __init__(self, tensor: Any, value: float, symbols: tuple[Any, ...], is_symbol: bool = False) -> None:
        self.tensor, self._value, self._symbols, self._is_symbol = tensor, value, symbols, is_symbol

    def fixed(self) -> float:
        """Return the value in this call. torch then compiles again for others."""
        for symbol in self._symbols:
            float(symbol)
        return self._value

    def coerced(self, dtype: DataType) -> BoxedFloat:
        """Return the float, or an infinity in each call in which it is too large for a floating type."""
        lowest, highest = limits_of(dtype)
        if self._is_symbol and lowest <= self._symbols[0] <= highest:  # A guard costs less than an op.
            return self
        tensor = torch.ops.pwgraph.arithmetic(dtype.value, [self.tensor], [], False)
        return BoxedFloat(tensor, NUMPY_PROMOTION.coerce_scalar(self._value, dtype), self._symbols)

    @property
    def node(self) -> Any:
        """Fix the value, and return it as the node that torch's own code looks for."""
        return self._symbols[0].node.wrap_float(self.fixed())

    def __neg__(self) -> Any:
        return self * -1.0

    def __abs__(self) -> Any:
        """Keep a positive float variable, as `lerp` tests the magnitude of its weight."""
        return self if self > 0 else abs(self.fixed())

    def __bool__(self) -> bool:
        return bool(self != 0)


def boxed(symbol: Any) -> Any:
    """Box a symbolic float that is an input of the graph. Fix any other, as torch may have reordered its formula."""
    value = private.hint_of(symbol)
    if value is None:
        return symbol
    if not private.is_bare_symbol(symbol):
        return float(symbol)
    return BoxedFloat(torch.ones((), dtype=torch.float64, device="cpu") * symbol, value, (symbol,), is_symbol=True)


def fixed(value: Any) -> Any:
    """Return a Python number in place of a symbolic one, and anything else as it is."""
    if isinstance(value, BoxedFloat):
        return value.fixed()
    python_types = {torch.SymFloat: float, torch.SymInt: int, torch.SymBool: bool}
    return python_types[type(value)](value) if type(value) in python_types else value


def _hint(number: Any) -> Any:
    return number._value if isinstance(number, BoxedFloat) else private.hint_of(number)


def _arithmetic(name: str, is_reflected: bool) -> Callable[[BoxedFloat, Any], Any]:
    def method(self: BoxedFloat, other: Any) -> Any:
        function = getattr(operator, name)
        operands = (other, self) if is_reflected else (self, other)
        if isinstance(other, torch.Tensor):
            return NotImplemented
        if not scalar_dtype(other) or _hint(other) is None or not abs(_hint(other)) < 2**63:
            return function(*map(fixed, operands))
        try:
            value = function(*map(_hint, operands))
        except ArithmeticError:  # The body may catch it.
            value = None
        if type(value) is not float:
            return function(*map(fixed, operands))
        is_boxed = isinstance(other, BoxedFloat)
        tensors, numbers = ([self.tensor, other.tensor], []) if is_boxed else ([self.tensor], [other])
        tensor = torch.ops.pwgraph.arithmetic(name, tensors, numbers, is_reflected)
        symbols = other._symbols if is_boxed else (other,)
        return BoxedFloat(tensor, value, (*self._symbols, *symbols))

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[BoxedFloat, Any], Any]:
    def method(self: BoxedFloat, other: Any) -> Any:
        if isinstance(other, torch.Tensor):
            return NotImplemented
        if self._is_symbol and type(other) in (int, float) and abs(other) < 2**53:
            return bool(function(self._symbols[0], other))  # torch then guards on the outcome alone.
        return function(self.fixed(), fixed(other))

    return method


for _name in _ARITHMETIC:
    setattr(BoxedFloat, f"__{_name}__", _arithmetic(_name, is_reflected=False))
    setattr(BoxedFloat, f"__r{_name}__", _arithmetic(_name, is_reflected=True))
for _name in _COMPARISONS:
    setattr(BoxedFloat, f"__{_name}__", _comparison(getattr(operator, _name)))
for _function in (float, int, round, divmod, hash, repr, format, math.floor, math.ceil, math.trunc, operator.pos):
    setattr(BoxedFloat, f"__{_function.__name__}__", lambda self, *more, f=_function: f(self.fixed(), *more))


def _evaluate(name: str, tensors: Sequence[Any], numbers: Sequence[Any], is_reflected: bool) -> Any:
    """Apply the operator of this name, or fit the one operand to the floating type of this name."""
    operands = [*(x.item() for x in tensors), *numbers]
    if name in _FLOATS:
        value = NUMPY_PROMOTION.coerce_scalar(operands[0], _FLOATS[name])
    elif name in _ARITHMETIC:
        value = getattr(operator, name)(*(operands[::-1] if is_reflected else operands))
    else:
        raise GraphError(f"expected one of {', '.join(_ARITHMETIC)} or a floating type, got {name!r}.")
    if type(value) is not float:
        raise GraphError(f"{name} of {operands} gives a complex number, and those are out of scope.")
    return torch.tensor(value, dtype=torch.float64, device="cpu")


_OP = torch.library.custom_op(
    "pwgraph::arithmetic",
    _evaluate,
    mutates_args=(),
    schema="(str name, Tensor[] tensors, Scalar[] numbers, bool is_reflected) -> Tensor",
)
_OP.register_fake(lambda name, tensors, numbers, is_reflected: torch.empty_like(tensors[0]))
