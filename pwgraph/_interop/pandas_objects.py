"""pandas' Series, DataFrame and Index. Labels are kept, and must be equal: nothing is aligned."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pwgraph._errors import Error, GraphError, NotSupportedError
from pwgraph._interop.kinds import is_array, is_pandas, pandas_type
from pwgraph._program.rewrite import inputs_behind
from pwgraph._runtime import Call, Runner
from pwgraph._runtime.operands import check_out, examine_array


def pandas_call(runner: Runner) -> Call:
    program = runner.program
    behind = inputs_behind(program)
    labels = [f"input {spec.name!r}" for spec in program.inputs]
    out_labels = [f"the out for {program.label(value)}" for value in program.outputs]

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = outs or [None] * len(program.outputs)
        operands = list(zip(labels + out_labels, (*inputs, *given), strict=True))
        arrays = [_values(label, x) for label, x in operands]
        sources = [[operands[index] for index in sorted(behind[value])] for value in program.outputs]
        axes = [_axes([*found, out]) for found, out in zip(sources, operands[len(inputs) :], strict=True)]
        results = runner.run(arrays[: len(inputs)], outs and [None if is_pandas(out) else out for out in outs])
        for slot, out in enumerate(given):
            if is_pandas(out):  # its memory may be shared with its lazy copies, so pandas does the writing
                target = examine_array(out_labels[slot], np.empty_like(arrays[len(inputs) + slot]))
                check_out(target, examine_array("the result", results[slot]).view)
                out.iloc[:] = results[slot]
            results[slot] = _labelled(results[slot], axes[slot], sources[slot]) if out is None else out
        return results

    return call


def _values(label: str, value: Any) -> Any:
    if not is_pandas(value):
        if is_array(value) and type(value) is not np.ndarray and not isinstance(value, np.generic | np.memmap):
            raise NotSupportedError(f"{label} is a {type(value).__name__}, but pandas meets only NumPy arrays.")
        return value
    try:
        pandas_type(value)
    except Error as error:
        raise type(error)(f"{label}: {error}") from None
    return value.to_numpy()


def _axes(operands: Sequence[tuple[str, Any]]) -> list[Any]:
    """The labels of the result's axes. As in pandas, a Series runs along a DataFrame's columns."""
    found: dict[int, tuple[str, Any]] = {}
    for label, value in operands:
        for axis, index in enumerate(reversed(value.axes) if isinstance(value, pd.Series | pd.DataFrame) else ()):
            first, known = found.setdefault(axis, (label, index))
            if not known.equals(index):
                raise GraphError(f"{first} and {label} have different labels. Make them equal first, with .align().")
    return [index for _, (_, index) in sorted(found.items(), reverse=True)]


def _labelled(result: Any, axes: list[Any], sources: Sequence[tuple[str, Any]]) -> Any:
    objects = [value for _, value in sources if is_pandas(value)]
    if not objects:
        return result
    shape = tuple(map(len, axes)) or objects[0].shape
    if result.shape != shape:
        raise GraphError(f"the result has shape {result.shape}, but the labels are for {shape}. Pass .to_numpy().")
    if len(axes) == 2:
        labelled = pd.DataFrame(result, *axes, copy=False)
    else:
        name = objects[0].name if all(x.name == objects[0].name for x in objects) else None
        if not axes:
            return pd.Index(result, name=name, copy=False)
        labelled = pd.Series(result, axes[0], name=name, copy=False)
    labelled.attrs = copy.deepcopy(next((x.attrs for x in objects[::-1] if getattr(x, "attrs", None)), {}))
    return labelled
