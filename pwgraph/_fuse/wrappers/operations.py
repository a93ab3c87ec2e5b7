"""An element-wise operation on wrappers, in a form that fits a library's own objects and stand-ins alike."""

from __future__ import annotations

import enum
import inspect
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

UFUNC_OF_OPERATOR: dict[str, Any] = {
    **{"add": np.add, "sub": np.subtract, "mul": np.multiply, "truediv": np.divide, "floordiv": np.floor_divide},
    **{"mod": np.remainder, "pow": np.power, "and": np.bitwise_and, "or": np.bitwise_or, "xor": np.bitwise_xor},
    **{"lshift": np.left_shift, "rshift": np.right_shift, "divmod": np.divmod},
    **{"lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal},
    **{"eq": np.equal, "ne": np.not_equal},
    **{"neg": np.negative, "pos": np.positive, "abs": np.absolute, "invert": np.invert},
}
"""By the name of Python's special method, without its underscores."""


COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


_signature = cache(inspect.signature)


def operator_named(name: str) -> Callable[..., Any]:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")


class Spelling(enum.Enum):
    OPERATOR = enum.auto()
    IN_PLACE = enum.auto()
    UFUNC = enum.auto()
    METHOD = enum.auto()
    PWGRAPH = enum.auto()
    """It is one of pwgraph's own functions, which no library can run."""


@dataclass(frozen=True)
class Operation:
    """An element-wise operation. It can be applied to a library's objects, and to stand-ins for plain arrays."""

    spelling: Spelling
    name: str
    function: Callable[..., Any] | None
    """A method has none, unless one of NumPy's functions calls it."""
    keywords: tuple[str, ...] = ()
    """The names of the last operands."""

    def __call__(self, *operands: Any) -> Any:
        args, kwargs = self._split(operands)
        if self.function is None:
            return getattr(args[0], self.name)(*args[1:], **kwargs)
        return self.function(*args, **kwargs)

    @property
    def is_exact(self) -> bool:
        """Whether it is sure to give the same bits when the library runs it."""
        is_operator = self.spelling is not Spelling.UFUNC or self.function in UFUNC_OF_OPERATOR.values()
        return is_operator and self.name not in ("pow", "rpow", "power")

    def through(self, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
        """Call another function in its place. Return None if that does not take these arguments."""
        args, kwargs = self._split(operands)
        try:
            _signature(function).bind(*args, **kwargs)
        except TypeError:
            return None
        return function(*args, **kwargs)

    def _split(self, operands: Sequence[Any]) -> tuple[Sequence[Any], dict[str, Any]]:
        count = len(operands) - len(self.keywords)
        return operands[:count], dict(zip(self.keywords, operands[count:], strict=True))
