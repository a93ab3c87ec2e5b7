"""Turns a formula into numexpr's text."""

from __future__ import annotations

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NoReturn

from pwgraph import NotSupportedError


def _template(text: str) -> Callable[..., Expression]:
    def apply(first: Expression, *others: Any) -> Expression:
        return Expression(text.format(first.text, *map(first.text_of, others)), first.names, first.scalar_type)

    return apply


class Expression:
    def __init__(self, text: str, names: dict[str, Any], scalar_type: Callable[[float], Any]) -> None:
        self.text, self.names, self.scalar_type = text, names, scalar_type

    def text_of(self, operand: Any) -> str:
        """A number becomes a typed variable: a literal would widen float32 work to float64."""
        if isinstance(operand, Expression):
            return operand.text
        name = f"c{len(self.names)}"
        self.names[name] = self.scalar_type(operand)
        return name

    __add__ = __radd__ = _template("({0} + {1})")
    __mul__ = __rmul__ = _template("({0} * {1})")
    __sub__ = _template("({0} - {1})")
    __truediv__ = _template("({0} / {1})")
    __floordiv__ = _template("({0} // {1})")
    __mod__ = _template("({0} % {1})")


def _no_gelu(x: Expression) -> NoReturn:
    raise NotSupportedError("numexpr has no erf")


FUNCTIONS = SimpleNamespace(
    **{name: _template(name + "({0})") for name in ("sqrt", "exp", "log", "sin", "tanh")},
    mod=_template("fmod({0}, {1})"),
    swish=_template("({0} / (1 + exp(-{0})))"),
    gelu=_no_gelu,
)
