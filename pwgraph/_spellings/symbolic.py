"""The base of a graph's tensors and of `fuse`'s stand-ins: Python's operators, and the hooks of NumPy and torch."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pwgraph._ops import Op, ops
from pwgraph._ops.operators import Operators
from pwgraph._spellings import formulas, jax_kinks
from pwgraph._spellings import numpy as numpy_spellings
from pwgraph._spellings import torch as torch_spellings
from pwgraph._spellings.context import Context, current


class Symbolic(Operators):
    __slots__ = ()
    __array_priority__ = 2000
    __pandas_priority__ = 5000

    def _context(self) -> Context:
        raise NotImplementedError

    def _operator(self, op: Op, *operands: Any) -> Any:
        return self._context().run(apply_operator, op, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._context().run(numpy_spellings.call_ufunc, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._context().run(numpy_spellings.call_function, function, args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        for x in (*args, *kwargs.values()) if kwargs else args:
            if issubclass(type(x), Symbolic):
                return x._context().run(torch_spellings.call_function, function, args, kwargs)
        return current().run(torch_spellings.call_function, function, args, kwargs)


def apply_operator(op: Op, *operands: Any) -> Any:
    if current().is_torch:
        if op is ops.POW:
            return torch_spellings.power(*formulas.autocast(*operands))
        if op is ops.ABS:
            return torch_spellings.FUNCTIONS["abs"](*operands)
        if op is ops.DIV and not formulas.is_symbolic(operands[0]) and current().type_of(operands[0]).weak:
            operands = formulas.autocast(*operands)  # torch takes a reciprocal here.
    if op is ops.ABS and current().is_jax:
        return jax_kinks.absolute(*operands)
    if op is ops.POW:
        return current().typed_as_jax(pow, formulas.power(*operands), *operands)
    return formulas.apply(op, *operands)


def method_named(name: str, prefers_torch: bool) -> Callable[..., Any] | None:
    """Return the method that NumPy or torch has under a name."""
    if name in ("real", "imag"):  # These are functions and properties, but not methods.
        return None
    of_torch, of_numpy = torch_spellings.find(name), numpy_spellings.METHODS.get(name)
    return of_torch or of_numpy if prefers_torch else of_numpy or of_torch
