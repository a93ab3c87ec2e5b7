"""NumPy's masked arrays. A result is masked wherever an input that it reads is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._adapters.numpy import ADAPTER as NUMPY
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._ir import ValueType
from pwgraph._runtime import Adapter, Call, Executable, adapter_of, is_array
from pwgraph._runtime.operands import out_labels, refuse_reductions


class MaskedAdapter(Adapter):
    has_own_operators = True

    def value_type(self, array: Any) -> ValueType:
        if array is np.ma.masked:
            raise NotSupportedError("numpy.ma.masked cannot be an operand in a fused function. Set the mask outside.")
        return super().value_type(array)

    def footprint(self, array: Any) -> tuple[int, View] | None:
        return NUMPY.footprint(np.asarray(array))

    def unwrap(self, array: Any, label: str) -> Any:
        return np.asarray(array)

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        if not executable.source.is_pointwise:
            refuse_reductions()
        return lambda inputs, outs: _run(executable, inputs, outs)


def _run(executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
    labels = out_labels(executable.source)
    given = outs or [None] * len(labels)
    for x in (*inputs, *given):
        if is_array(x) and not isinstance(x, np.ndarray | np.generic):
            raise NotSupportedError(
                f"a masked array cannot meet a {type(x).__name__}, which has no mask. Pass its .filled(value)."
            )
    masks = [
        [np.ma.getmask(inputs[position]) for position in positions if np.ma.isMaskedArray(inputs[position])]
        for positions in executable.source.output_dependencies()
    ]
    for label, out, found in zip(labels, given, masks, strict=True):
        if found and out is not None and not np.ma.isMaskedArray(out):
            raise GraphError(f"{label} has no mask to keep. Pass a masked array.")
    results = executable.run(list(map(_data, inputs)), outs and list(map(_data, outs)))
    unions = [_union(found, result.shape) for found, result in zip(masks, results, strict=True)]
    for position, (out, result, mask) in enumerate(zip(given, results, unions, strict=True)):
        if out is None:
            fill_values = (x._fill_value for x in inputs if adapter_of(x) is ADAPTER and x.dtype == result.dtype)
            out = np.ma.MaskedArray(result, mask, fill_value=next(fill_values, None))
        elif np.ma.isMaskedArray(out):
            out.mask = mask
        results[position] = out
    return results


def _data(value: Any) -> Any:
    return np.asarray(value) if np.ma.isMaskedArray(value) else value


def _union(masks: Sequence[Any], shape: tuple[int, ...]) -> Any:
    union = np.zeros(shape, bool)
    for mask in masks:
        union |= mask
    return union


ADAPTER = MaskedAdapter()
