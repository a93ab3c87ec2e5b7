"""pandas' Series, DataFrame and Index. Labels are kept, and must be equal: nothing is aligned."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pwgraph._core.dtypes import DataType, as_dtype
from pwgraph._core.errors import Error, GraphError, NotSupportedError
from pwgraph._core.shapes import Shape
from pwgraph._runtime import Adapter, Call, Executable, adapter_of, is_array
from pwgraph._runtime.operands import check_out, examine_array, input_labels, out_labels, refuse_reductions


class PandasAdapter(Adapter):
    def dtype_and_shape(self, array: Any) -> tuple[DataType, Shape]:
        dtypes = set(array.dtypes) if array.ndim == 2 else {array.dtype}
        if len(dtypes) != 1:
            shown = ", ".join(sorted(map(str, dtypes))) or "no type"
            raise NotSupportedError(f"a DataFrame needs one type, but has {shown}. Use .astype(), or pass its columns.")
        [dtype] = dtypes
        if not isinstance(dtype, np.dtype):
            raise NotSupportedError(
                f"pandas' type {dtype} is not a NumPy type, and its missing values would be lost. "
                f"Fill or drop them, and use .astype({getattr(dtype, 'numpy_dtype', np.dtype(float)).name!r})."
            )
        return as_dtype(dtype), array.shape

    def type_key(self, array: Any) -> Callable[[Any], Any]:
        return lambda array: (type(array), array.dtype if array.ndim == 1 else frozenset(array.dtypes.tolist()))

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        if not executable.source.is_pointwise:
            refuse_reductions()
        dependencies = executable.source.output_dependencies()
        labels = input_labels(executable.source) + out_labels(executable.source)

        def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
            given, count = outs or [None] * len(dependencies), len(inputs)
            operands = list(zip(labels, (*inputs, *given), strict=True))
            arrays = [_values(label, x) for label, x in operands]
            sources = [[operands[position] for position in positions] for positions in dependencies]
            axes = [_axes([*found, out]) for found, out in zip(sources, operands[count:], strict=True)]
            results = executable.run(arrays[:count], outs and [None if _is_pandas(out) else out for out in outs])
            for position, (out, result) in enumerate(zip(given, results, strict=True)):
                if _is_pandas(out):  # Its memory may be shared with its lazy copies, so pandas does the writing.
                    target = examine_array(labels[count + position], np.empty_like(arrays[count + position]))
                    check_out(target, examine_array("the result", result).view)
                    out.iloc[:] = result
                results[position] = _labelled(result, axes[position], sources[position]) if out is None else out
            return results

        return call


ADAPTER = PandasAdapter()


def _is_pandas(value: object) -> bool:
    return adapter_of(value) is ADAPTER


def _values(label: str, value: Any) -> Any:
    if not _is_pandas(value):
        if is_array(value) and type(value) is not np.ndarray and not isinstance(value, np.generic | np.memmap):
            raise NotSupportedError(f"{label} is a {type(value).__name__}, but pandas meets only NumPy arrays.")
        return value
    try:
        ADAPTER.dtype_and_shape(value)
    except Error as error:
        raise type(error)(f"{label}: {error}") from None
    return value.to_numpy()


def _axes(operands: Sequence[tuple[str, Any]]) -> list[Any]:
    return common_axes([(label, x.axes) for label, x in operands if isinstance(x, pd.Series | pd.DataFrame)])


def common_axes(operands: Sequence[tuple[str, Sequence[Any]]]) -> list[Any]:
    """Return the labels of a result's axes, from the operands'. As in pandas, a Series runs along a frame's columns.

    Equal labels can differ in name, type and frequency. Those of the first DataFrame, or else the first Series, count.
    """
    found: dict[int, tuple[str, Any]] = {}
    for label, axes in sorted(operands, key=lambda operand: len(operand[1]) < 2):
        for axis, index in enumerate(reversed(axes)):
            first, known = found.setdefault(axis, (label, index))
            if not known.equals(index):
                raise GraphError(f"{first} and {label} have different labels. Make them equal first, with .align().")
    return [index for _, (_, index) in sorted(found.items(), reverse=True)]


def _labelled(result: Any, axes: list[Any], sources: Sequence[tuple[str, Any]]) -> Any:
    objects = [value for _, value in sources if _is_pandas(value)]
    if not objects:
        return result
    shape = tuple(map(len, axes)) or objects[0].shape
    if result.shape != shape:
        raise GraphError(f"the result has shape {result.shape}, but the labels are for {shape}. Pass .to_numpy().")
    if len(axes) == 2:
        return named(pd.DataFrame(result, *axes, copy=False), objects)
    return named(pd.Series(result, axes[0], copy=False) if axes else pd.Index(result, copy=False), objects)


def named(result: Any, objects: Sequence[Any]) -> Any:
    """Give a new result the name on which its operands agree, and the last of their attributes."""
    if result.ndim == 1:
        result.name = objects[0].name if all(x.name == objects[0].name for x in objects) else None
    if not isinstance(result, pd.Index):
        result.attrs = copy.deepcopy(next((x.attrs for x in objects[::-1] if getattr(x, "attrs", None)), {}))
    return result
