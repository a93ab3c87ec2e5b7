"""What a fused function's body gets in place of a pandas, xarray or masked array."""

import copy
import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._fuse import mixing
from pwgraph._fuse.indexing import current
from pwgraph._fuse.leaves import memory_overlap, viewable_parts
from pwgraph._fuse.namespaces import namespace_method
from pwgraph._fuse.recording import NEEDS_PLAIN_ARRAY
from pwgraph._fuse.stand_in import StandIn, class_that_defers
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.subclasses import check_operation
from pwgraph._fuse.wrappers import calls
from pwgraph._fuse.wrappers.calls import wrappers
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._fuse.wrappers.held import Held
from pwgraph._fuse.wrappers.operations import UFUNC_OF_OPERATOR
from pwgraph._runtime import is_array
from pwgraph._runtime.operands import refuse_reductions
from pwgraph._spellings import formulas, kinds, numpy_reductions
from pwgraph._spellings.context import CURRENT
from pwgraph._spellings.symbolic import Symbolic

_METHODS = frozenset(
    {"astype", "round", "clip", "where", "mask", "fillna", "filled", "abs", "conj", "conjugate", "copy", "to_numpy"}
    | {"add", "sub", "subtract", "mul", "multiply", "div", "divide", "truediv", "floordiv", "mod", "pow"}
    | {"radd", "rsub", "rmul", "rdiv", "rtruediv", "rfloordiv", "rmod", "rpow", "divmod", "rdivmod"}
    | {"eq", "ne", "lt", "le", "gt", "ge", "isna", "isnull", "notna", "notnull"}
    | {"transpose", "swapaxes", "squeeze", "reshape", "ravel", "flatten", "repeat", "view", "isel", "sel", "rename"}
)
"""Those that may be called. Each is fused, or else gives the same bits whoever runs it."""
_WITHIN_XARRAY = (
    "xarray's own functions cannot be fused, and a DataArray that is no argument cannot be written or have a method "
    "called with a result. Use x.where() or pwgraph.where, or pass it as an argument."
)
_LAYOUT = ("shape", "ndim", "size", "dtype")
_ABSENT = object()
_COORDINATES = frozenset({"coords", "indexes", "xindexes", "sizes", "chunksizes"})


def _by_library(function: Callable[..., Any], writes: bool = False) -> Callable[..., Any]:
    def method(self: Held, *args: Any) -> Any:
        return self._recording.within(lambda: wrappers().by_library(function, (self, *args), {}, [self] * writes))

    return method


def _real(stand_in: Held) -> Any:
    return stand_in._recording.within(lambda: wrappers().real(stand_in))


class WrapperStandIn(Held, Symbolic):
    __slots__ = ()

    def _context(self) -> Any:
        return self._recording

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        is_operator = mixing.comes_from_operator(ufunc, inputs, sys._getframe(1))
        return self._recording.within(calls.call_ufunc, ufunc, method, inputs, options, is_operator)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return self._recording.within(calls.call_function, function, args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        return current().within(lambda: wrappers().by_library(function, args, kwargs or {}))

    __getitem__, __contains__ = _by_library(operator.getitem), _by_library(operator.contains)
    __setitem__, __delitem__ = _by_library(operator.setitem, writes=True), _by_library(operator.delitem, writes=True)
    __delattr__ = _by_library(delattr, writes=True)
    __copy__, __round__ = _by_library(copy.copy), _by_library(round)
    __bool__ = StandIn._refuse_truth
    __float__ = __int__ = __index__ = __complex__ = StandIn.__float__
    __array__ = __reduce_ex__ = StandIn.__array__
    __matmul__ = __rmatmul__ = __imatmul__ = StandIn.__matmul__

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("shape", "dtype", "strides"):
            self._recording.refuse(GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside."))
        assign = object.__setattr__ if name in Held.__slots__ else _by_library(setattr, writes=True)
        assign(self, name, value)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return _by_library(partial(copy.deepcopy, memo=memo))(self)

    def __len__(self) -> int:
        return self.shape[0] if self._pending and self.shape else len(_real(self))

    def __iter__(self) -> Iterator[Any]:
        return self._items(iter(_real(self)))

    def __reversed__(self) -> Iterator[Any]:
        return self._items(reversed(_real(self)))

    def _items(self, items: Iterator[Any]) -> Iterator[Any]:
        return (self._recording.within(lambda x=x: wrappers().adopted(x, {id(self._real): self})) for x in items)

    def __hash__(self) -> int:
        return hash(_real(self))

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """The class that `isinstance` and `match` see."""
        return class_that_defers(sys._getframe(1), self) or calls.kind_of(self)

    @property
    def __pandas_priority__(self) -> int:  # type: ignore[override]
        """pandas asks this just before it leaves an operator to its right operand."""
        self._recording.deferring = sys._getframe(1).f_locals.get("self")
        return Symbolic.__pandas_priority__

    def __getattr__(self, name: str) -> Any:
        if sys._getframe(1).f_globals.get("__name__", "").startswith("xarray."):
            self._recording.refuse(GraphError(_WITHIN_XARRAY))
        return self._recording.within(_attribute, self, name)

    def __repr__(self) -> str:
        is_running = CURRENT.get(None) is self._recording
        return repr(_real(self)) if is_running else f"<a stand-in for a {calls.kind_of(self).__name__}>"

    def __str__(self) -> str:
        return str(_real(self))

    def __format__(self, specification: str) -> str:
        return format(_real(self), specification)


def _add_operator(name: str) -> None:
    def forward(self: Held, *others: Any) -> Any:
        return self._recording.within(calls.python_operator, name, self, *others)

    def reflected(self: Held, other: Any) -> Any:
        return self._recording.within(calls.python_operator, name, other, self)

    def in_place(self: Held, other: Any) -> Any:
        return self._recording.within(calls.in_place, name, self, other)

    setattr(WrapperStandIn, f"__{name}__", forward)
    if hasattr(int, f"__r{name}__"):
        setattr(WrapperStandIn, f"__r{name}__", reflected)
    if hasattr(operator, f"__i{name}__"):
        setattr(WrapperStandIn, f"__i{name}__", in_place)


for _name in UFUNC_OF_OPERATOR:
    _add_operator(_name)


def _attribute(x: Held, name: str) -> Any:
    kind = calls.kind_of(x)
    if name in ("__array_struct__", "__array_interface__"):
        WrapperStandIn.__array__(x)
    if name == "__array_namespace__" and hasattr(kind, name):
        return namespace_method(kind)
    of_class = next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), _ABSENT)
    if is_immutable(of_class) and name.startswith("_"):  # Libraries tell classes apart by such marks.
        return of_class
    if hasattr(of_class, "__get__") and (callable(of_class) or isinstance(of_class, classmethod)):
        return partial(x._recording.within, _call, x, name)
    if x._pending and name in _LAYOUT and hasattr(kind, name):
        return getattr(x._pending.parts[0], name)
    if x._position is not None and name in _LAYOUT and is_immutable(getattr(x._real, name, _ABSENT)):
        return x._recording.leaves.ask(operator.attrgetter(name), x._position)
    if name in ("_value", "__dict__"):
        raise GraphError(NEEDS_PLAIN_ARRAY)
    real = wrappers().real(x)
    return _checked(getattr(real, name), name, x)


def _call(x: Held, name: str, /, *args: Any, **kwargs: Any) -> Any:
    check_operation(calls.kind_of(x), name)
    if name in numpy_reductions.METHODS:
        refuse_reductions()
    if name not in _METHODS:
        raise formulas.not_pointwise(f".{name}")
    return calls.call_method(name, x, *args, **kwargs)


def _checked(answer: Any, name: str, x: Held) -> Any:
    """Return a wrapper's attribute, unless the body could reach the elements through it without being seen."""
    if name in ("attrs", "encoding", *_COORDINATES):
        x._recording.on_refusal(x._family.save_labels(x._real))
    if name == "coords":
        _watch(x, [answer[key] for key in answer if key not in x._real.xindexes])
    if is_immutable(answer) or isinstance(answer, dict) or name in ("flags", "dtypes", "axes", *_COORDINATES):
        return answer
    is_private = name.startswith("_") and not (name in ("_mask", "_data") and np.ma.isMaskedArray(x._real))
    if is_private or not is_array(answer):
        if is_private or hasattr(type(x._real), name):
            raise formulas.not_pointwise(f".{name}")
        return answer
    is_labels = name in ("index", "columns") or not (hasattr(type(x._real), name) or name.startswith("_"))
    own, theirs = viewable_parts(x._real), viewable_parts(answer)
    if not is_labels or kinds.is_pandas(type(answer)) or any(memory_overlap(a, b) for a in own for b in theirs):
        return wrappers().adopted(answer, {id(x._real): x})
    _watch(x, [answer])
    return answer


def _watch(x: Held, arrays: list[Any]) -> None:
    """Note that the body has got some of a wrapper's labels as they are. It may write to them by name."""
    recording = x._recording
    for array in arrays if recording.may_write else ():
        if (family := family_of(array)) and kinds.is_xarray(type(array)):
            recording.on_refusal(family.save(array))
    wrappers().before_write(arrays)
    recording.named, recording.may_write = [*recording.named, *arrays], True
