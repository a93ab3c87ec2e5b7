"""pandas' Series, DataFrame and Index. Their labels must be equal, as nothing is aligned."""

import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pwgraph._adapters.pandas import ADAPTER, common_axes, named
from pwgraph._core.caches import BoundedDict
from pwgraph._core.dtypes import DataType, is_python_number
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.tracked import exact_key
from pwgraph._fuse.wrappers.families import FusedFamily, Pending, saved_attributes
from pwgraph._fuse.wrappers.operations import Operation, Spelling, operator_named
from pwgraph._fuse.wrappers.samples import is_numpy_operand, plain_sample, tried
from pwgraph._runtime.registry import version_of
from pwgraph._spellings import formulas


def _reflected(name: str) -> Callable[[Any, Any], Any]:
    return lambda x, other: operator_named(name)(other, x)


_OPERATOR_OF_METHOD: dict[str, Any] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "abs")},
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    **{f"r{name}": _reflected(name) for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")},
    **{"rdiv": _reflected("truediv"), "divmod": divmod, "rdivmod": _reflected("divmod")},
    **{"subtract": operator.sub, "multiply": operator.mul, "div": operator.truediv, "divide": operator.truediv},
}
_VERSION = version_of("pandas")
_DIVISIONS = ("floordiv", "mod", "divmod", "floor_divide", "remainder")


class Labelled(Pending):
    def __init__(self, sample: Any, data: Any, axes: Sequence[Any], shares: Sequence[bool] = (True, True)) -> None:
        """`sample` has the class, the dtype, the name and the attributes. It is never changed.

        `shares` tells for each axis whether it is the operand's own object, whose name can change, or a view of that.
        """
        self.sample, self.kind, self.data, self.parts = sample, type(sample), data, (data,)
        self.axes, self.shares = axes, shares

    def builder(self, arguments: Sequence[Any]) -> Callable[..., Any]:
        """An axis that comes from an argument is looked up there again."""
        places = {id(axis): (n, k) for n, x in enumerate(arguments) for k, axis in enumerate(_axes_of(x))}
        sample, axes = self.sample, [places.get(id(axis), axis) for axis in self.axes]
        shares = self.shares

        def build(arguments: Sequence[Any], data: Any) -> Any:
            found: list[Any] = [arguments[x[0]].axes[x[1]] if type(x) is tuple else x for x in axes]
            return _built(sample, [x if own else x.view() for x, own in zip(found, shares, strict=False)], data)

        return build

    def with_parts(self, parts: Sequence[Any]) -> Pending:
        return Labelled(_sample_of(self.sample, parts[0].dtype), parts[0], self.axes, self.shares)


def _axes_of(x: Any) -> Sequence[Any]:
    return x.axes if isinstance(x, pd.Series | pd.DataFrame) else ()


def _built(like: Any, axes: Sequence[Any], data: Any) -> Any:
    if isinstance(like, pd.Index):
        return pd.Index(data, name=like.name, copy=False)
    return like._constructor(data, *axes, copy=False).__finalize__(like)


_SAMPLES: BoundedDict[Hashable, Any] = BoundedDict(4096)
"""The samples and the trials so far, as pandas takes tens of microseconds for each."""


def _kept(key: Hashable | None, make: Callable[[], Any]) -> Any:
    found = None if key is None else _SAMPLES.get(key)
    if found is None:
        found = make()
        if key is not None:
            _SAMPLES.put(key, found)
    return found


def _key_of(x: Any) -> Any:
    """Return all that a sample of an operand has, or None if that is more than a key can hold."""
    if isinstance(x, pd.Index):
        return type(x), exact_key(x.name)
    if isinstance(x, pd.Series | pd.DataFrame):
        is_simple = type(x) in (pd.Series, pd.DataFrame) and not x.attrs and x.flags.allows_duplicate_labels
        return (type(x), exact_key(x.name if x.ndim == 1 else None)) if is_simple else None
    return None if isinstance(x, list | np.ndarray) else exact_key(x)


def _sample_of(like: Any, dtype: Any) -> Any:
    key = _key_of(like)
    return _kept(key and (key, dtype), lambda: _built(like, [[0]] * like.ndim, np.ones((1,) * like.ndim, dtype)))


class PandasFamily(FusedFamily):
    def arrays(self, wrapper: Any) -> tuple[Any, ...] | None:
        ADAPTER.dtype_and_shape(wrapper)
        return (wrapper.to_numpy(),)

    def pending(self, wrapper: Any, parts: Sequence[Any]) -> Pending:
        if isinstance(wrapper, pd.RangeIndex):
            return Labelled(pd.RangeIndex(1, 2, name=wrapper.name), parts[0], ())
        return Labelled(_sample_of(wrapper, parts[0].dtype), parts[0], _axes_of(wrapper))

    def apply(self, operation: Operation, operands: Sequence[Any]) -> Any:
        if not all(type(x) is Labelled or is_numpy_operand(x) for x in operands):
            return None
        operands = [_as_number(x, takes_0d=operation.spelling is not Spelling.METHOD) for x in operands]
        labelled = [x for x in operands if type(x) is Labelled]
        if operation.spelling is Spelling.METHOD and not _has_usual_operands(operands):
            return None
        if operation.spelling is Spelling.IN_PLACE:
            writes_shared = operands[0].is_shared and not self.replaces_memory()
            if writes_shared or any(len(x.axes) > len(operands[0].axes) for x in labelled):
                return None
        if operation.spelling is Spelling.UFUNC and _VERSION < (3, 1) and _have_other_names(labelled):
            return None  # Such a ufunc drops the name of the labels.
        axes = common_axes([("another" if n else "one operand", x.axes) for n, x in enumerate(labelled)])
        if not all(_fits(x, labelled) for x in operands):
            return None
        data = [x.data if type(x) is Labelled else x for x in operands]
        trial = None if operation.spelling is Spelling.PWGRAPH else _trial(operation, operands)
        if trial is None or (trial.sample is None and _is_ufunc_of_frame_and_series(operation, labelled)):
            result, kind = operation(*data), (pd.Index, pd.Series, pd.DataFrame)[len(axes)]
            sample = kind(np.ones((1,) * max(len(axes), 1), result.dtype))
            return Labelled(named(sample, [x.sample for x in labelled]), result, axes)
        result = _computed(operation, operands, data, trial)
        if result is None:
            return None
        first = max(labelled, key=lambda x: len(x.axes))
        shares = [now and before for now, before in zip(trial.shares, first.shares, strict=False)]
        if isinstance(result, tuple):
            return tuple(_like(sample, x, axes, shares) for sample, x in zip(trial.sample, result, strict=True))
        return _like(trial.sample, result, axes, shares)

    def signature(self, arguments: Sequence[Any]) -> Any:
        """It holds no labels, but only which of them are the same or equal."""
        keys, axes = list(map(_key_of, arguments)), [axis for x in arguments for axis in _axes_of(x)]
        relations = [a is b or (a.equals(b), a.names == b.names) for a, b in itertools.combinations(axes, 2)]
        return None if None in keys else (keys, relations)

    def replaces_memory(self) -> bool:
        return _VERSION >= (3, 0)

    def memory(self, wrapper: Any) -> list[Any]:
        if wrapper.ndim == 1:
            if isinstance(wrapper.dtype, np.dtype):
                return [wrapper.to_numpy()]
            held = [getattr(wrapper.array, name, None) for name in ("_data", "_mask", "_ndarray")]
            return [x for x in held if isinstance(x, np.ndarray)]
        if (
            len(set(wrapper.dtypes)) == 1
            and isinstance(wrapper.dtypes.iloc[0], np.dtype)
            and (first := self.memory(wrapper.iloc[:, 0]))
        ):
            values = wrapper.to_numpy()
            if np.may_share_memory(values, first[0]):
                return [values]
        return [array for _, column in wrapper.items() for array in self.memory(column)]

    def save(self, wrapper: Any) -> Callable[[], None]:
        """pandas may write to its memory or replace it, so both are put back."""
        copies, before = [(x, x.copy()) for x in self.memory(wrapper)], wrapper.copy()
        restore_attributes = saved_attributes(wrapper)

        def restore() -> None:
            for array, old in copies:
                if array.tobytes() != old.tobytes():  # pandas gives out read-only views of memory that it writes.
                    writable = array.view()
                    writable.flags.writeable = True
                    writable[...] = old
            restore_attributes()
            if not (isinstance(wrapper, pd.Index) or _is_identical(wrapper, before)):
                vars(wrapper).update(vars(before))

        return restore

    def overwrite(self, wrapper: Any, result: Any, where: Any) -> None:
        values = np.array(wrapper)
        np.copyto(values, np.asarray(result), "unsafe", np.asarray(where))
        wrapper.iloc[:] = values


FAMILY = PandasFamily()


def _is_ufunc_of_frame_and_series(operation: Operation, labelled: Sequence[Labelled]) -> bool:
    """pandas rejects such a call. Here it goes as one of pwgraph's own functions does."""
    has_one_result = operation.spelling is Spelling.UFUNC and getattr(operation.function, "nout", 0) == 1
    return has_one_result and {len(x.axes) for x in labelled} == {1, 2}


def _have_other_names(labelled: Sequence[Labelled]) -> bool:
    alike = [x for x in labelled if len(x.axes) == len(labelled[0].axes)]
    return any(a.names != b.names for x in alike for a, b in zip(x.axes, alike[0].axes, strict=True))


def _has_usual_operands(operands: Sequence[Any]) -> bool:
    """A method may align a Series with a frame's rows, and has rules of its own for an array without axes."""
    ranks = {len(x.axes) for x in operands if type(x) is Labelled}
    return ranks != {1, 2} and not any(isinstance(x, np.ndarray) and not x.ndim for x in operands)


def _is_identical(first: Any, second: Any) -> bool:
    return bool(first.equals(second) and all(a.identical(b) for a, b in zip(first.axes, second.axes, strict=True)))


def _as_number(x: Any, takes_0d: bool) -> Any:
    """pandas takes a scalar by its value, whatever its dtype is. Its operators take a 0-d array for a scalar."""
    if type(x) in STAND_IN_CLASSES and not rank_of(x) and (takes_0d or current().is_scalar(x)):
        return current().evaluate(x)[()]
    return x[()] if takes_0d and isinstance(x, np.ndarray) and not x.ndim else x


def _fits(x: Any, labelled: Sequence[Labelled]) -> bool:
    """Return whether an operand broadcasts to the shape of the labels."""
    has_labels = type(x) is Labelled and bool(x.axes)
    if has_labels or not (type(x) is Labelled or isinstance(x, list | tuple | np.ndarray)):
        return True
    own = np.shape(x.data if isinstance(x, Labelled) else x)
    largest = max(labelled, key=lambda each: len(each.axes)).data.shape  # The stand-in keeps a guard on this.
    return len(own) <= len(largest) and all(a in (1, b) for a, b in zip(own[::-1], largest[::-1], strict=False))


def _like(sample: Any, data: Any, axes: Sequence[Any], shares: Sequence[bool]) -> Any:
    if isinstance(sample, pd.RangeIndex):  # It has no elements to compute.
        return None
    return data if isinstance(sample, np.ndarray) else Labelled(sample, data, axes, shares)


class _Trial(NamedTuple):
    sample: Any
    """What pandas gives for the samples, or None if it raises."""
    untypes: bool | None = None
    """Whether NumPy gives the same dtype only once its scalars are Python's numbers, or None if it never does."""
    shares: Sequence[bool] = ()
    """For each axis of the result, whether it is an operand's own."""


def _trial(operation: Operation, operands: Sequence[Any]) -> _Trial:
    samples = [x.sample if type(x) is Labelled else plain_sample(x) for x in operands]
    if operation.name in _DIVISIONS and isinstance(samples[1], int | float | np.generic) and samples[1] == 0:
        samples[1] = samples[1].__class__(1)  # pandas would widen the dtype, but pwgraph has a result of its own.
    keys = [
        (_key_of(sample), x.data.dtype) if type(x) is Labelled else (_key_of_plain(sample),)
        for x, sample in zip(operands, samples, strict=True)
    ]
    key = None if any(each[0] is None for each in keys) else (operation, *keys)
    trial: _Trial = _kept(key, lambda: _tried(operation, samples))
    return trial


def _key_of_plain(sample: Any) -> Any:
    return (sample.dtype, sample.ndim) if isinstance(sample, np.ndarray) else _key_of(sample)


def _tried(operation: Operation, samples: list[Any]) -> _Trial:
    if operation.spelling is Spelling.IN_PLACE:
        samples[0] = samples[0].copy()
    sample, plain = tried(operation, samples), [np.asarray(x) if hasattr(x, "to_numpy") else x for x in samples]
    given = {id(axis) for x in samples for axis in _axes_of(x)}
    shares = [id(axis) in given for axis in _axes_of(sample[0] if isinstance(sample, tuple) else sample)]
    if sample is not None and (function := _on_plain_arrays(operation, len(samples))):
        for untypes in (True, False):
            by_numpy = tried(function, [*map(_untyped, plain)] if untypes else plain)
            if by_numpy is not None and _dtypes(by_numpy) == _dtypes(sample):
                return _Trial(sample, untypes, shares)
    return _Trial(sample, None, shares)


def _dtypes(result: Any) -> list[Any]:
    return [np.asarray(x).dtype for x in (result if isinstance(result, tuple) else [result])]


def _untyped(x: Any) -> Any:
    """Return a Python number for a NumPy scalar or for a number of a subclass, and anything else as it is."""
    is_typed = not formulas.is_symbolic(x) and isinstance(x, int | float | np.generic)
    return np.asarray(x).item() if is_typed and type(x) not in (bool, int, float) else x


def _on_plain_arrays(operation: Operation, count: int) -> Callable[..., Any] | None:
    """Return the function that gives the elements of the result from those of the operands, if NumPy has it."""
    if operation.spelling is Spelling.IN_PLACE:
        return operator_named(operation.name)
    if operation.spelling is not Spelling.METHOD:
        return operation
    is_plain_call = not operation.keywords and count == (1 if operation.name == "abs" else 2)
    return _OPERATOR_OF_METHOD.get(operation.name) if is_plain_call else None


def _computed(operation: Operation, operands: Sequence[Any], data: list[Any], trial: _Trial) -> Any:
    """Return the elements of a result, or None."""
    if trial.sample is None:
        return None
    if operation.spelling is Spelling.METHOD and operation.name in _METHODS:
        result = operation.through(_METHODS[operation.name], operands)
        return result if result is not None and [result.dtype] == _dtypes(trial.sample) else None
    function = _on_plain_arrays(operation, len(data))
    if function is None or trial.untypes is None:
        return None
    return function(*(map(_untyped, data) if trial.untypes else data))


def _alike(x: Labelled, other: Any, dtype: Any) -> Any:
    """Return the elements of an operand that has this dtype and the shape of `x`, and None for any other."""
    if type(other) is Labelled:
        is_alike = len(other.axes) == len(x.axes) and (x.axes or other.data.shape == x.data.shape)
        return other.data if is_alike and other.data.dtype == dtype else None
    return other if isinstance(other, np.ndarray) and other.dtype == dtype and other.shape == x.data.shape else None


def _replacement(x: Labelled, other: Any) -> Any:
    """Return what can replace elements of `x` and leave its dtype. Otherwise that depends on whether any are."""
    if not (is_python_number(_untyped(other)) and not formulas.is_symbolic(other)):
        return _alike(x, other, x.data.dtype)

    def replaced() -> Any:
        return _Trial(tried(x.sample.where, [np.zeros(x.sample.shape, bool), other]))

    sample = _kept(("replaced", x.data.dtype, x.sample.ndim, exact_key(other)), replaced).sample
    is_held = sample is not None and _dtypes(sample) == [x.data.dtype]
    return np.asarray(sample).flat[0] if is_held else None


def _where(x: Labelled, cond: Any, other: Any = np.nan) -> Any:
    cond, other = _alike(x, cond, np.dtype(bool)), _replacement(x, other)
    return None if cond is None or other is None else formulas.where(cond, x.data, other)


def _clip(x: Labelled, lower: Any = None, upper: Any = None) -> Any:
    """pandas takes two numbers in either order, and a NaN is no bound."""
    bounds: list[Any] = [None if bound is None else _replacement(x, bound) for bound in (lower, upper)]
    if any(found is None and given is not None for found, given in zip(bounds, (lower, upper), strict=True)):
        return None
    low, high = bounds
    if low is not None and high is not None:
        if not all(type(bound) is x.data.dtype.type for bound in bounds):
            return None  # Where arrays of bounds cross, the result follows the order of pandas' own steps.
        low, high = (high, low) if x.axes and high < low else (low, high)
    result = x.data if low is None else formulas.where(x.data < low, low, x.data)
    return formulas.copy(result if high is None else formulas.where(result > high, high, result))


def _astype(x: Labelled, dtype: Any) -> Any:
    found = tried(pd.api.types.pandas_dtype, [dtype])
    is_numeric = isinstance(found, np.dtype) and found.name in {each.value for each in DataType}
    return x.data.astype(found) if is_numeric else None


def _round(x: Labelled, decimals: Any = 0) -> Any:
    return x.data.round(decimals) if formulas.is_float(x.data) else None


_METHODS: dict[str, Callable[..., Any]] = {"where": _where, "clip": _clip, "astype": _astype, "round": _round}
