"""xarray's DataArray and Variable. xarray itself runs each operation, on objects whose data is a stand-in."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pwgraph._adapters.xarray import is_labelled, labelled_like
from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse.arguments import KEYS
from pwgraph._fuse.indexing import current
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.tracked import exact_key
from pwgraph._fuse.wrappers.families import FusedFamily, Pending, family_of, saved_attributes
from pwgraph._fuse.wrappers.operations import COMPARISONS, UFUNC_OF_OPERATOR, Operation, Spelling, operator_named
from pwgraph._fuse.wrappers.samples import is_numpy_operand
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._runtime import adapter_of
from pwgraph._runtime.registry import adapter_of_class
from pwgraph._spellings import formulas, kinds

_MOST_COMPARED = 64
"""With a larger coordinate that has no index, the body runs on each call."""
_FUSED_METHODS: dict[str, Any] = {
    "astype": lambda x, dtype: True,
    "round": lambda x, decimals=0: formulas.is_float(x.parts[0]),
    "clip": lambda x, min=None, max=None, *, keep_attrs=None: True,
    "where": lambda x, cond, other=None: True,
}
"""Each takes the arguments with which a method is fused, and says whether it is."""


class _Duck:
    """What xarray calls a duck array. A stand-in would not do, as it answers `isinstance` for its array."""

    def __init__(self, array: Any, shape: tuple[int, ...] | None = None) -> None:
        self.array, self.dtype, self.ndim = array, array.dtype, array.ndim
        self.is_dask = kinds.is_dask(array._value.kind)
        self.shape = array.shape if shape is None else shape

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(is_labelled(x) for x in inputs):
            return NotImplemented
        return _through(getattr(ufunc, method), *inputs, **options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _through(function, *args, **kwargs)

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        raise TypeError("the values are not computed yet")

    def __getitem__(self, index: Any) -> Any:
        if any(isinstance(part, np.ndarray) for part in (index if isinstance(index, tuple) else [index])):
            raise GraphError("the xarray objects' labels differ. Use xarray.align first.")
        return _Duck(self.array[index])

    def __getattr__(self, name: str) -> Any:
        if name == "name" and self.is_dask:  # A Dask array's own name conflicts with that of a DataArray.
            return object()
        if name not in ("astype", "round", "transpose", "copy"):
            raise AttributeError(name)
        return functools.partial(_through, getattr(self.array, name))


def _through(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function on the stand-ins in some ducks, and return ducks."""
    args = tuple([x.array if type(x) is _Duck else x for x in args])
    returned = function(*args, **{key: x.array if type(x) is _Duck else x for key, x in kwargs.items()})
    return tuple(map(_as_duck, returned)) if type(returned) is tuple else _as_duck(returned)


def _as_duck(x: Any) -> Any:
    return _Duck(x) if type(x) in STAND_IN_CLASSES else x


def _add_operator(name: str) -> None:
    """Beside an xarray object, a NumPy array calls the ufunc and a Dask array defers."""
    function = operator_named(name)

    def method(*operands: Any) -> Any:
        if not is_labelled(operands[-1]):
            return _through(function, *operands)
        return NotImplemented if operands[0].is_dask else UFUNC_OF_OPERATOR[name](*operands)

    setattr(_Duck, f"__{name}__", method)
    if hasattr(operator, f"__i{name}__"):
        setattr(_Duck, f"__r{name}__", lambda self, other: _through(function, other, self))
        setattr(_Duck, f"__i{name}__", lambda self, other: _through(operator_named(f"i{name}"), self, other))


for _name in UFUNC_OF_OPERATOR:
    _add_operator(_name)


class Shell(Pending):
    is_index = False
    """It is an index coordinate, whose subclass of Variable has its turn first in a comparison."""

    def __init__(self, labelled: Any) -> None:
        """`labelled` is a DataArray or a Variable around a duck."""
        self.labelled, self.kind = labelled, type(labelled)
        self.parts = (current().as_array(labelled.data.array),)

    def builder(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        """A small coordinate that comes from an argument is looked up there again, as a signature has its values."""
        hollow = self.labelled.copy(deep=False, data=np.broadcast_to(False, self.labelled.shape))
        places = {
            name: n
            for n, x in enumerate(arguments)
            for name, theirs in _coordinates(x).items()
            if _is_small(theirs) and _is_same(_coordinates(hollow).get(name), theirs)
        }

        def build(arguments: Sequence[Any], data: Any) -> Any:
            result = hollow.copy(deep=False, data=data)
            for name, n in places.items():
                _coordinates(result)[name].data = _coordinates(arguments[n])[name].data
            return result

        return build

    def with_parts(self, parts: Sequence[Any]) -> Pending:
        return Shell(self.labelled.copy(deep=False, data=_Duck(parts[0], self.labelled.shape)))


def _is_index(labelled: Any) -> bool:
    return isinstance(getattr(labelled, "variable", labelled), xr.IndexVariable)


def _coordinates(labelled: Any) -> Mapping[Any, Any]:
    return labelled.coords.variables if isinstance(labelled, xr.DataArray) else {}


def _is_small(coordinate: Any) -> bool:
    if isinstance(coordinate, xr.IndexVariable) or coordinate.size > _MOST_COMPARED:
        return False
    return type(coordinate.data) is np.ndarray and not coordinate.dtype.hasobject


def _is_same(ours: Any, theirs: Any) -> bool:
    return ours is not None and _is_small(ours) and ours.data is theirs.data


class _Labels:
    """It equals another if their pandas indexes are alike in all but identity."""

    def __init__(self, index: Any) -> None:
        self._index = index

    def __eq__(self, other: Any) -> bool:
        return bool(type(other) is _Labels and self._index.identical(other._index))


def _signature_of(labelled: Any) -> Any:
    coordinates = _coordinates(labelled)
    indexed = [name for name, x in coordinates.items() if isinstance(x, xr.IndexVariable)]
    if coordinates and len(indexed) != len(labelled.xindexes):
        return None
    facts, values = [getattr(labelled, "name", None), *coordinates], []
    for x in (labelled, *coordinates.values()):
        facts += [x.dims, x.shape, x.dtype, tuple(x.attrs.items()), tuple(x.encoding.items())]
    for name, x in coordinates.items():
        if name not in indexed and not _is_small(x):
            return None
        values.append(_Labels(x.to_index()) if name in indexed else x.data.tobytes())
    data, variable = labelled.data, getattr(labelled, "variable", labelled)
    if not is_immutable(tuple(facts)) or family_of(data):
        return None
    return exact_key(tuple(facts)), values, type(variable), KEYS[type(data)](data)


class XarrayFamily(FusedFamily):
    def arrays(self, wrapper: Any) -> tuple[Any, ...] | None:
        data = wrapper.data  # An assignment changes a Dask array itself, where it changes another's memory.
        return None if family_of(data) else (data.copy() if kinds.is_dask(type(data)) else data,)

    def pending(self, wrapper: Any, parts: Sequence[Any]) -> Pending:
        is_index = _is_index(wrapper)
        if is_index:  # That can hold only a pandas Index.
            wrapper = wrapper.astype(wrapper.dtype, copy=False)
        shell = Shell(wrapper.copy(deep=False, data=_Duck(parts[0], wrapper.shape)))
        shell.is_index = is_index
        return shell

    def apply(self, operation: Operation, operands: Sequence[Any]) -> Any:
        if not all(type(x) is Shell or is_numpy_operand(x) or _is_lazy_or_on_gpu(x) for x in operands):
            return None
        given = [x.labelled if type(x) is Shell else _as_duck(x) for x in operands]
        if operation.spelling is Spelling.PWGRAPH:
            return Shell(labelled_like(functools.partial(_through, operation), given))
        if operation.spelling is Spelling.METHOD and not _is_fused(operation, operands):
            return None
        if operation.name in COMPARISONS and all(type(x) is Shell for x in operands) and operands[1].is_index:
            return None
        try:
            returned = _clipped(*given) if operation.function is np.clip else operation(*given)
        except Error:
            raise
        except Exception:  # xarray is asked again with the true operands, and raises what the plain function would.
            return None
        if isinstance(returned, tuple):
            return tuple(map(Shell, returned))
        if type(getattr(returned, "data", None)) is not _Duck:
            return None
        result = Shell(returned)
        return result.with_parts([formulas.copy(result.parts[0])]) if operation.spelling is Spelling.METHOD else result

    def writes_in_kernel(self, target: Any, operand: Any) -> bool:
        """The operand must bring no coordinate, and nothing may be lazy."""
        operand = operand.labelled if type(operand) is Shell else operand
        data = operand.data if is_labelled(operand) else operand
        is_lazy = data.is_dask if type(data) is _Duck else kinds.is_dask(data.__class__)
        has_memory = kinds.has_strides(type(target.data)) and not (_is_index(target) or is_lazy)
        return has_memory and _coordinates(operand).keys() <= _coordinates(target).keys()

    def signature(self, arguments: Sequence[Any]) -> Any:
        found = list(map(_signature_of, arguments))
        if any(x is None for x in found):
            return None
        small = [id(x.data) for each in arguments for x in _coordinates(each).values() if _is_small(x)]
        return found, list(map(small.index, small)), dict(xr.get_options())

    def memory(self, wrapper: Any) -> list[Any]:
        """A Dask array stands for its own memory, as an assignment changes that object."""
        kind = type(wrapper.data)
        return [wrapper.data] if kinds.has_strides(kind) or kinds.is_dask(kind) else []

    def save(self, wrapper: Any) -> Callable[[], None]:
        data, restore_labels = wrapper.data, self.save_labels(wrapper)
        restore_graph = saved_attributes(data) if kinds.is_dask(type(data)) else None
        is_writable = kinds.has_strides(type(data)) and getattr(data.flags, "writeable", True)
        before = data.copy() if is_writable else None

        def restore() -> None:
            if restore_graph:
                restore_graph()
            if before is not None:
                data[...] = before
            restore_labels()

        return restore

    def save_labels(self, wrapper: Any) -> Callable[[], None]:
        restorers = [saved_attributes(x) for x in (wrapper, getattr(wrapper, "variable", wrapper))]

        def restore() -> None:
            for each in restorers:
                each()

        return restore

    def overwrite(self, wrapper: Any, result: Any, where: Any) -> None:
        wrapper[...] = result if where is True else xr.where(where, result, wrapper)


FAMILY = XarrayFamily()


def _clipped(x: Any, *bounds: Any) -> Any:
    """xarray's method takes no `out`, so `np.clip` converts its operand and wraps the result."""
    is_plain = not any(is_labelled(bound) for bound in bounds)
    return x.__array_wrap__(np.clip(x.data, *bounds)) if is_plain else None


def _is_lazy_or_on_gpu(x: Any) -> bool:
    """Return whether an operand is another library's array that follows NumPy's rules, as Dask's and CuPy's do."""
    adapter = adapter_of_class(x._value.kind) if type(x) in STAND_IN_CLASSES else adapter_of(x)
    return adapter is not None and adapter.promotion is NUMPY_PROMOTION and not isinstance(x, np.ndarray)


def _is_fused(method: Operation, operands: Sequence[Any]) -> bool:
    """Return whether a method is element-wise. On JAX's arrays xarray would call other functions than on a duck."""
    data = operands[0].parts[0]
    if method.function and any(kinds.is_dask(x.__class__) for x in (data, *operands[1:])):
        return False  # NumPy's function computes the Dask array.
    has_numpys_rules = is_numpy_operand(data) or _is_lazy_or_on_gpu(data)
    return has_numpys_rules and method.name in _FUSED_METHODS and method.through(_FUSED_METHODS[method.name], operands)
