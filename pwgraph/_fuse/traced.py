"""An array while a function is traced: its operators, methods and views."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from pwgraph._dtypes import DataType
from pwgraph._errors import GraphError
from pwgraph._fuse import numpy_functions, torch_functions, views
from pwgraph._fuse import operations as ops
from pwgraph._fuse.dispatch import Dispatching
from pwgraph._fuse.operations import Operation, axis_among, of
from pwgraph._fuse.symbol import Symbol, derive
from pwgraph._fuse.tracer import ArrayProxy, current
from pwgraph._modes import PointwiseMode as M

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


def _forms(function: Operation) -> tuple[Any, Any, Any]:
    """An operator, its reflection and its in-place form."""

    def in_place(self: Traced, other: Any) -> Any:
        tracer, result = current(), function(self, other)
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

    return lambda self, other: function(self, other), lambda self, other: function(other, self), in_place


def _equality(mode: M) -> Operation:
    """Beside None or a string, an array is simply unequal."""
    return lambda x, y: NotImplemented if y is None or isinstance(y, str) else ops.apply(mode, x, y)


def _power(x: Any, exponent: Any) -> Any:
    return (torch_functions.FUNCTIONS["pow"] if current().is_torch else ops.power)(x, exponent)


def _needs_values(what: str, way_out: str) -> Callable[..., NoReturn]:
    def refuse(self: Traced, *args: Any, **kwargs: Any) -> NoReturn:
        raise GraphError(f"{what} needs an array's values, and a fused function is traced without them. {way_out}")

    return refuse


class Traced(ArrayProxy, Dispatching):
    __add__, __radd__, __iadd__ = _forms(of(M.ADD))
    __sub__, __rsub__, __isub__ = _forms(of(M.SUB))
    __mul__, __rmul__, __imul__ = _forms(of(M.MUL))
    __truediv__, __rtruediv__, __itruediv__ = _forms(of(M.DIV))
    __floordiv__, __rfloordiv__, __ifloordiv__ = _forms(of(M.FLOOR_DIV))
    __mod__, __rmod__, __imod__ = _forms(of(M.FLOOR_MOD))
    __pow__, __rpow__, __ipow__ = _forms(_power)
    __and__, __rand__, __iand__ = _forms(of(M.BITWISE_AND))
    __or__, __ror__, __ior__ = _forms(of(M.BITWISE_OR))
    __xor__, __rxor__, __ixor__ = _forms(of(M.BITWISE_XOR))
    __lshift__, __rlshift__, __ilshift__ = _forms(of(M.BITWISE_LEFT_SHIFT))
    __rshift__, __rrshift__, __irshift__ = _forms(of(M.BITWISE_RIGHT_SHIFT))
    __divmod__, __rdivmod__, _ = _forms(numpy_functions.UFUNCS["divmod"])
    __lt__, __le__, __gt__, __ge__ = of(M.CMP_LT), of(M.CMP_LE), of(M.CMP_GT), of(M.CMP_GE)
    __eq__, __ne__ = _equality(M.CMP_EQ), _equality(M.CMP_NEQ)
    __neg__, __abs__, __invert__ = of(M.NEG), of(M.ABS), of(M.BITWISE_INVERT)
    __hash__ = object.__hash__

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
        return self if self._tracer.is_torch else ops.apply(M.IDENTITY, self)

    def __round__(self, decimals: int | None = None) -> Any:
        return self.round(decimals=decimals or 0)

    def __deepcopy__(self, memo: object) -> Any:
        return ops.copy(self)

    def __copy__(self) -> Any:
        return self if self._tracer.is_torch else ops.copy(self)  # torch's copy shares the memory

    def __matmul__(self, other: Any) -> NoReturn:
        raise ops.not_pointwise("a matrix product")

    __rmatmul__ = __matmul__

    def __repr__(self) -> str:
        return f"<a traced array of {self._value.typed.data_type} with {self.ndim} axes>"

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        from pwgraph._fuse import namespace

        return namespace

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        own, other = torch_functions.find(name), numpy_functions.METHODS.get(name)
        method = own or other if self._tracer.is_torch else other or own
        if method is None:
            raise _NoSuchMethodError(str(ops.not_pointwise(f".{name}")))
        return functools.partial(ops.call, name, method, self)

    def where(self, condition: Any, other: Any = np.nan) -> Any:
        tracer = current()
        if tracer.is_pandas and self.ndim == 2 and 1 in (tracer.value(x).typed.rank for x in (condition, other)):
            raise GraphError("DataFrame.where runs a Series along the rows, which cannot be fused. Pass a DataFrame.")
        if hasattr(tracer.library_class, "dims"):  # xarray orders dimensions as it meets them, and meets these first
            condition = ops.apply(M.LOGICAL_AND, ops.full_like(self, True, DataType.BOOL), condition)
        return ops.where(condition, self, other)

    @property
    def dtype(self) -> Any:
        return self._tracer.dialect.native(self._value.typed.data_type)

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
        return ops.is_float(self)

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
        return view if isinstance(index, tuple) and any(part is ... for part in index) else ops.copy(view)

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
        elif ops.type_of(mask) is DataType.BOOL and mask.ndim == self.ndim and not tracer.value(value).typed.rank:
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
            raise ops.not_pointwise(f"a loop over the {size} entries of an axis")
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
            raise _NoSuchMethodError(str(ops.not_pointwise(".data")))
        return self.detach()

    @data.setter
    def data(self, value: Any) -> None:
        if value is not self._views.get((views.detached, None)):  # `x.data -= y` has written already
            if ops.type_of(value) is not ops.type_of(self):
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
