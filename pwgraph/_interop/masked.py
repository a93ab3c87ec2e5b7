"""NumPy's masked arrays: a result is masked wherever an input that it reads is."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop.kinds import is_array, is_masked
from pwgraph._program.rewrite import inputs_behind
from pwgraph._runtime import Call, Runner


def masked_call(runner: Runner) -> Call:
    program = runner.program
    behind = inputs_behind(program)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = outs or [None] * len(program.outputs)
        for x in (*inputs, *given):
            if is_array(x) and not isinstance(x, np.ndarray | np.generic):
                raise NotSupportedError(
                    f"a masked array cannot meet a {type(x).__name__}, which has no mask. Pass its .filled(value)."
                )
        masks = [[np.ma.getmask(inputs[i]) for i in behind[value] if is_masked(inputs[i])] for value in program.outputs]
        for value, out, found in zip(program.outputs, given, masks, strict=True):
            if found and out is not None and not is_masked(out):
                raise GraphError(f"the out for {program.label(value)} has no mask to keep. Pass a masked array.")
        results = runner.run(list(map(_data, inputs)), outs and list(map(_data, outs)))
        unions = [_union(found, result.shape) for found, result in zip(masks, results, strict=True)]
        for slot, (out, mask) in enumerate(zip(given, unions, strict=True)):
            if out is None:
                alike = (x for x in inputs if is_masked(x) and x.dtype == results[slot].dtype)
                results[slot] = np.ma.MaskedArray(
                    results[slot], mask, fill_value=next((x._fill_value for x in alike), None)
                )
            else:
                results[slot] = out
                if is_masked(out):
                    out.mask = mask
        return results

    return call


def _data(value: Any) -> Any:
    return np.asarray(value) if is_masked(value) else value


def _union(masks: Sequence[Any], shape: tuple[int, ...]) -> Any:
    union = np.zeros(shape, bool)
    for mask in masks:
        union |= mask
    return union
