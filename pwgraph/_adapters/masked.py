"""NumPy's masked arrays. A result is masked wherever an input that it reads is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._adapters.numpy import ADAPTER as NUMPY
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._ir import ValueType
from pwgraph._runtime import Adapter, Call, Executable, is_array
from pwgraph._runtime.operands import out_labels, refuse_reductions


class MaskedAdapter(Adapter):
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
    sources = [
        [inputs[position] for position in positions if np.ma.isMaskedArray(inputs[position])]
        for positions in executable.source.output_dependencies()
    ]
    for label, out, found in zip(labels, given, sources, strict=True):
        if found and out is not None and not np.ma.isMaskedArray(out):
            raise GraphError(f"{label} has no mask to keep. Pass a masked array.")
    results = executable.run(list(map(_data, inputs)), outs and list(map(_data, outs)))
    unions = [_union(found, result.shape) for found, result in zip(sources, results, strict=True)]
    for position, (out, result, mask) in enumerate(zip(given, results, unions, strict=True)):
        if out is None:
            out = masked_like(result, mask, sources[position])
        elif np.ma.isMaskedArray(out):
            out.mask = mask
        results[position] = out
    return results


def _data(value: Any) -> Any:
    return np.asarray(value) if np.ma.isMaskedArray(value) else value


def masked_like(data: Any, mask: Any, sources: Sequence[Any]) -> Any:
    """As in NumPy, the first masked operand gives the fill value, in the result's type, and the mask's hardness."""
    if not sources:
        return np.ma.MaskedArray(data, mask)
    fill_value = sources[0]._fill_value  # It is None until it is set or read, and then each type has its own default.
    if fill_value is not None:
        with np.errstate(all="ignore"):
            fill_value = np.asarray(fill_value).astype(data.dtype)
    return np.ma.MaskedArray(data, mask, fill_value=fill_value, hard_mask=sources[0].hardmask)


def _union(sources: Sequence[Any], shape: tuple[int, ...]) -> Any:
    union = np.zeros(shape, bool)
    for source in sources:
        union |= np.ma.getmask(source)
    return union


ADAPTER = MaskedAdapter()
