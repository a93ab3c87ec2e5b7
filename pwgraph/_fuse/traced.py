"""An array while a function is traced: its operators, methods and views."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._fuse import views
from pwgraph._fuse.symbol import Symbol, derive
from pwgraph._fuse.tracer import ArrayProxy, current
from pwgraph._ops import Op, ops
from pwgraph._spellings import formulas
from pwgraph._spellings import torch as torch_functions
from pwgraph._spellings.formulas import Operation, axis_among
from pwgraph._spellings.symbolic import Symbolic

_MOST_UNPACKED = 16


class _NoSuchMethodError(GraphError, AttributeError):
    """So that `hasattr` works."""


class _Size(tuple[Any, ...]):
    """Stands for a `torch.Size` too."""

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return _Size(found) if isinstance(index, slice) else found

    def numel(self) -> Any:
        return functools.reduce(operator.mul, self, 1)


def _in_place(op: Op) -> Operation:
    def in_place(self: Traced, other: Any) -> Any:
        tracer, result = current(), self._operator(op, self, other)
        if tracer.immutable or tracer.is_scalar(self):
            return result
        if tracer.is_pandas and result.dtype != self.dtype:
            if self._place:
                raise GraphError(
                    f"pandas would change the type of {self._place.label!r} from {self.dtype} to {result.dtype} here. "
                    "Return the result, or cast the operand first."
                )
            self._value = result._value
            return self
        return tracer.write(self, result)

    return in_place


def _needs_values(what: str, way_out: str) -> Callable[..., NoReturn]:
    def refuse(self: Traced, *args: Any, **kwargs: Any) -> NoReturn:
        raise GraphError(f"{what} needs an array's values, and a fused function is traced without them. {way_out}")

    return refuse


class Traced(ArrayProxy, Symbolic):
    __iadd__, __isub__, __imul__ = _in_place(ops.ADD), _in_place(ops.SUB), _in_place(ops.MUL)
    __itruediv__, __ifloordiv__ = _in_place(ops.DIV), _in_place(ops.FLOOR_DIV)
    __imod__, __ipow__ = _in_place(ops.FLOOR_MOD), _in_place(ops.POW)
    __iand__, __ior__, __ixor__ = _in_place(ops.BITWISE_AND), _in_place(ops.BITWISE_OR), _in_place(ops.BITWISE_XOR)
    __ilshift__, __irshift__ = _in_place(ops.BITWISE_LEFT_SHIFT), _in_place(ops.BITWISE_RIGHT_SHIFT)

    def _context(self) -> Any:
        return current()

    __bool__ = _needs_values(
        "an `if`, `and`, `or`, `min` or `max`",
        "Choose by element with pwgraph.where(condition, x, y), and combine conditions with & | ~.",
    )
    __float__ = __int__ = __index__ = item = tolist = _needs_values(
        "a conversion to a Python number", "Use pwgraph's, NumPy's or torch's functions in place of math's."
    )
    __array__ = numpy = _needs_values(
        "a conversion to a NumPy array", "Leave it out; to change the type, use .astype()."
    )

    def __pos__(self) -> Any:
        return self if self._tracer.is_torch else formulas.apply(ops.IDENTITY, self)

    def __round__(self, decimals: int | None = None) -> Any:
        return self.round(decimals=decimals or 0)

    def __deepcopy__(self, memo: object) -> Any:
        return formulas.copy(self)

    def __copy__(self) -> Any:
        return self if self._tracer.is_torch else formulas.copy(self)  # torch's copy shares the memory

    def __matmul__(self, other: Any) -> NoReturn:
        raise formulas.not_pointwise("a matrix product")

    __rmatmul__ = __matmul__

    def __repr__(self) -> str:
        return f"<a traced array of {self._value.typed.dtype} with {self.ndim} axes>"

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        return sys.modules["pwgraph._fuse.functions"]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        method = self._method(name)
        if method is None:
            raise _NoSuchMethodError(str(formulas.not_pointwise(f".{name}")))
        return method

    def where(self, condition: Any, other: Any = np.nan) -> Any:
        tracer = current()
        if tracer.is_pandas and self.ndim == 2 and 1 in (tracer.value(x).typed.rank for x in (condition, other)):
            raise GraphError("DataFrame.where runs a Series along the rows, which cannot be fused. Pass a DataFrame.")
        if hasattr(tracer.library_class, "dims"):  # xarray orders dimensions as it meets them, and meets these first
            condition = formulas.apply(ops.LOGICAL_AND, formulas.full_like(self, True, DataType.BOOL), condition)
        return formulas.where(condition, self, other)

    @property
    def dtype(self) -> Any:
        return self._tracer.promotion.to_native(self._value.typed.dtype)

    @property
    def device(self) -> Any:
        tracer = current()
        slots = [tracer.inputs[ref] for ref in sorted(self._value.shapers)]
        return tracer.recipe.guard(operator.attrgetter("device"), max(slots, key=lambda slot: slot.example.ndim))

    @property
    def ndim(self) -> int:
        return self._value.typed.rank

    def dim(self) -> int:
        return self.ndim

    def is_floating_point(self) -> bool:
        return formulas.is_float(self)

    @property
    def shape(self) -> _Size:
        """Sizes are run-time numbers, like number arguments."""
        whole = Symbol(current(), current().shape(self), None)
        return _Size(derive(operator.getitem, whole, axis) for axis in range(self.ndim))

    def numel(self) -> Any:
        return self.shape.numel()

    @property
    def size(self) -> Any:
        if self._tracer.is_torch:
            return lambda dim=slice(None): self.shape[dim]
        return self.numel()

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a 0-d array has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Any]:
        return iter(self.unbind())

    def __getitem__(self, index: Any) -> Any:
        view = self._view(index)
        if view.ndim or view is self or not isinstance(view._place.slot.example, np.ndarray):
            return view
        # One element of a NumPy array is a scalar, which shares no memory.
        return view if isinstance(index, tuple) and any(part is ... for part in index) else formulas.copy(view)

    def _view(self, index: Any) -> Any:
        parts = index if isinstance(index, tuple) else (index,)
        if all(x is ... or (isinstance(x, slice) and x.start is x.stop is x.step is None) for x in parts):
            return self
        if not any(part is ... for part in parts):
            parts += (...,)  # NumPy then gives a 0-d view, not a scalar
        selector = derive(_tuple, *[_index_part(part) for part in parts])
        slot = selector._slot if isinstance(selector, Symbol) else current().recipe.constant(selector)
        text = f"[{', '.join(_shown(part) for part in (index if isinstance(index, tuple) else (index,)))}]"
        return current().view(self, views.indexed, slot, text, text)

    def __setitem__(self, index: Any, value: Any) -> None:
        tracer = current()
        mask = tracer.lift(index)
        if not isinstance(mask, Traced):
            target = self._view(index)
            if target is not value:
                tracer.write(target, value, any_kind=True)
        elif formulas.dtype_of(mask) is DataType.BOOL and mask.ndim == self.ndim and not tracer.value(value).typed.rank:
            tracer.write(self, torch_functions.FUNCTIONS["masked_fill"](self, mask, value))
        else:
            _refuse_array_index()

    def _along(self, axis: Any, part: Any, rank: int) -> Any:
        return self[(*[slice(None)] * axis_among(axis, rank), part)]

    def unsqueeze(self, dim: int) -> Any:
        return self._along(dim, None, self.ndim + 1)

    def chunk(self, chunks: int, dim: int = 0) -> tuple[Any, ...]:
        size = self.shape[axis_among(dim, self.ndim)]
        step = (size + chunks - 1) // chunks
        count = int(derive(_chunk_count, size, step, chunks))
        return tuple(self._along(dim, slice(step * n, step * (n + 1)), self.ndim) for n in range(count))

    def unbind(self, dim: int = 0) -> tuple[Any, ...]:
        size = int(self.shape[axis_among(dim, self.ndim)])
        if size > _MOST_UNPACKED:
            raise formulas.not_pointwise(f"a loop over the {size} entries of an axis")
        return tuple(self._along(dim, n, self.ndim) for n in range(size))

    def permute(self, *order: Any, dims: Sequence[Any] = ()) -> Any:
        order = tuple(order[0]) if order and isinstance(order[0], Sequence) and not isinstance(order[0], str) else order
        axes = tuple(axis_among(axis, self.ndim) for axis in order or dims)
        return current().view(self, views.permuted, current().recipe.constant(axes), axes, f".transpose{axes}")

    def swapaxes(self, first: int, second: int) -> Any:
        axes = list(range(self.ndim))
        first, second = axis_among(first, self.ndim), axis_among(second, self.ndim)
        axes[first], axes[second] = second, first
        return self.permute(axes)

    def transpose(self, *axes: Any, **named: Any) -> Any:
        if self._tracer.is_torch:
            return self.swapaxes(*axes, *named.values())
        return self.permute(*axes) if axes and axes[0] is not None else self.T

    @property
    def T(self) -> Any:
        return self.permute(range(self.ndim)[::-1]) if self.ndim > 1 else self

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def t(self) -> Any:
        return self.T

    def contiguous(self) -> Any:
        tracer = current()
        if self._place is None or id(self) in tracer.written:
            return self
        return tracer.view(self, views.contiguous, tracer.recipe.constant(None), None, ".contiguous()")

    def detach(self) -> Any:
        tracer = current()
        if self._place is None or id(self) in tracer.written:
            return tracer.detach(self)
        return tracer.view(self, views.detached, tracer.recipe.constant(None), None, ".detach()")

    @property
    def data(self) -> Any:
        if not self._tracer.is_torch:
            raise _NoSuchMethodError(str(formulas.not_pointwise(".data")))
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self._views.get((views.detached, None)):  # `x.data -= y` has written already
            if formulas.dtype_of(value) is not formulas.dtype_of(self):
                raise GraphError("assigning to .data cannot change a tensor's type here. Do it outside the function.")
            current().write(self.detach(), value)


def _tuple(*parts: Any) -> tuple[Any, ...]:
    return parts


def _chunk_count(size: int, step: int, chunks: int) -> int:
    return (size + step - 1) // step if size else chunks


def _index_part(part: Any) -> Any:
    if isinstance(part, slice):
        return derive(slice, *map(_index_part, (part.start, part.stop, part.step)))
    if part is None or part is ... or (isinstance(part, Symbol | int | np.integer) and not isinstance(part, bool)):
        return part
    return _refuse_array_index()


def _shown(part: Any) -> str:
    if isinstance(part, slice):
        return ":".join("" if x is None else _shown(x) for x in (part.start, part.stop, part.step)).removesuffix(":")
    return "..." if part is ... else f"<number {part._slot.place}>" if isinstance(part, Symbol) else str(part)


def _refuse_array_index() -> NoReturn:
    raise GraphError(
        "an index that is an array, a list or a name is not pointwise. For a mask use pwgraph.where(mask, x, y); "
        "gather outside the fused function. Integers, slices, None and ... work on arguments."
    )
