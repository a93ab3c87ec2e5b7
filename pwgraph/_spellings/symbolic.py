"""The base of a graph's tensors and of `fuse`'s stand-ins: Python's operators, and the hooks of NumPy and torch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pwgraph._core.dtypes import TypeLike
from pwgraph._ops import Op, ops
from pwgraph._ops.operators import Operators
from pwgraph._spellings import formulas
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
        context = self._context()
        if op is ops.POW:
            return context.run(torch_spellings.power if context.is_torch else formulas.power, *operands)
        return context.run(formulas.apply, op, *operands)

    def astype(self, dtype: TypeLike, copy: bool = True, **options: Any) -> Any:
        """Convert to a dtype with one rounding."""
        return self._context().run(formulas.call, "astype", numpy_spellings.astype, self, dtype, copy, **options)

    def _method(self, name: str) -> Callable[..., Any] | None:
        """Return the method that NumPy or torch has under a name. The arrays' own library comes first."""
        context = self._context()
        own, other = torch_spellings.find(name), numpy_spellings.METHODS.get(name)
        method = own or other if context.is_torch else other or own
        return method and partial(context.run, formulas.call, name, method, self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return self._context().run(numpy_spellings.call_ufunc, ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._context().run(numpy_spellings.call_function, function, args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        own = next((x for x in (*args, *kwargs.values()) if isinstance(x, Symbolic)), None)
        return (current() if own is None else own._context()).run(torch_spellings.call_function, function, args, kwargs)
