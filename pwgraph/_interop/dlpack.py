"""Arrays of other libraries, taken through DLPack without a copy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._arrays import library_of
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._program import Program
from pwgraph._runtime import Call, Runner

_HOST_DEVICES = frozenset({1, 3, 11})  # DLPack's codes for the CPU, and for CUDA's and ROCm's pinned memory


def is_foreign(value: object) -> bool:
    return hasattr(value, "__dlpack__") and library_of(value) is None


def imported_inputs(program: Program, inputs: Sequence[Any]) -> list[Any]:
    return [imported(value, f"input {spec.name!r}") for spec, value in zip(program.inputs, inputs, strict=True)]


def foreign_call(runner: Runner) -> Call:
    program = runner.program

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = outs or [None] * len(program.outputs)
        targets = [
            imported(out, f"the out for {program.label(v)}") for v, out in zip(program.outputs, given, strict=True)
        ]
        results = runner.run(imported_inputs(program, inputs), outs and targets)
        first = next((x for x in inputs if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray)), None)
        return [_exported(result, first) if out is None else out for result, out in zip(results, given, strict=True)]

    return call


def imported(value: Any, label: str) -> Any:
    if not is_foreign(value):
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise GraphError(f"{label} is a masked array, and the mask would be lost. Pass its .filled(value).")
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    try:
        if value.__dlpack_device__()[0] in _HOST_DEVICES:
            return np.asarray(value) if hasattr(value, "__array__") else np.from_dlpack(value)
        import cupy

        return cupy.from_dlpack(value)
    except (BufferError, ImportError, RuntimeError, TypeError) as error:
        raise NotSupportedError(
            f"{label}, a {type(value).__name__}, cannot be taken through DLPack: {error}"
        ) from error


def _exported(result: Any, like: Any) -> Any:
    if is_foreign(like) and hasattr(like, "__array_namespace__"):
        namespace = like.__array_namespace__()
        return namespace.asarray(result) if isinstance(result, np.ndarray) else namespace.from_dlpack(result)
    return result
