"""Arrays of other libraries, taken through DLPack without a copy."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pwgraph._arrays import library_of
from pwgraph._dtypes import data_type
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop.capsules import CODES, UNSIGNED, Relabelled
from pwgraph._program import Program
from pwgraph._runtime import Call, Runner

_HOST_DEVICES = frozenset({1, 3, 11})  # DLPack's codes for the CPU, and for CUDA's and ROCm's pinned memory
_AS_UNSIGNED = dict.fromkeys(CODES.values(), UNSIGNED)
_BY_CODE = {code: element for element, code in CODES.items()}


def is_foreign(value: object) -> bool:
    return library_of(value) is None and (hasattr(type(value), "__dlpack__") or is_jax(value))


def is_jax(value: object) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def imported_inputs(program: Program, inputs: Sequence[Any]) -> list[Any]:
    return [imported(value, f"input {spec.name!r}") for spec, value in zip(program.inputs, inputs, strict=True)]


def foreign_call(runner: Runner) -> Call:
    program = runner.program

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = outs or [None] * len(program.outputs)
        targets = [
            _target(out, f"the out for {program.label(v)}") for v, out in zip(program.outputs, given, strict=True)
        ]
        arrays = imported_inputs(program, inputs)
        results = runner.run(arrays, outs and targets)
        for original, array in zip((*inputs, *given), (*arrays, *targets), strict=True):
            if array is not original and not isinstance(array, np.ndarray):
                # DLPack has no way to tell a producer when its memory is free again, or when it has been written.
                sys.modules["cupy"].cuda.get_current_stream(array.device.id).synchronize()
                break
        first = next((x for x in inputs if hasattr(x, "__dlpack__") and not isinstance(x, np.ndarray)), None)
        return [_exported(result, first) if out is None else out for result, out in zip(results, given, strict=True)]

    return call


def _target(out: Any, label: str) -> Any:
    if is_jax(out):
        raise GraphError(f"{label} is a JAX array, and those cannot be written. Use the returned array.")
    return imported(out, label)


def imported(value: Any, label: str) -> Any:
    """A NumPy or CuPy array over a foreign array's memory; anything else as it is."""
    if not is_foreign(value):
        return value
    if isinstance(value, np.ndarray):
        if type(value).__array_ufunc__ is not np.ndarray.__array_ufunc__:
            raise NotSupportedError(
                f"{label} is a {type(value).__name__}, whose own rules of arithmetic, such as units, would be lost. "
                "Pass numpy.asarray of it."
            )
        return np.asarray(value)
    if is_jax(value) and isinstance(value, sys.modules["jax"].core.Tracer):
        raise NotSupportedError(
            f"{label} is being traced by JAX, so it has no memory. Call outside jax.jit, jax.grad and jax.vmap, "
            "or through jax.pure_callback."
        )
    try:
        producer = Relabelled(value, _AS_UNSIGNED)
        array = _consume(producer)
    except (BufferError, ImportError, RuntimeError, TypeError) as error:
        raise NotSupportedError(
            f"{label}, a {type(value).__name__}, cannot be taken through DLPack: {error}"
        ) from error
    return array.view(_BY_CODE[producer.original].numpy) if producer.original in _BY_CODE else array


def _consume(producer: Any) -> Any:
    kind, ordinal = producer.__dlpack_device__()
    if kind in _HOST_DEVICES:
        return np.from_dlpack(producer)
    import cupy

    with cupy.cuda.Device(ordinal):
        return cupy.from_dlpack(producer)


def _exported(result: Any, like: Any) -> Any:
    """In `like`'s library, where that has a namespace and keeps the type."""
    if not (is_foreign(like) and hasattr(like, "__array_namespace__")) or getattr(result, "requires_grad", False):
        return result
    element = data_type(result.dtype)
    if is_jax(like) and sys.modules["jax"].dtypes.canonicalize_dtype(element.numpy) != element.numpy:
        return result  # without its 64-bit mode, JAX would silently narrow it
    namespace = like.__array_namespace__()
    if isinstance(result, np.ndarray):
        return namespace.asarray(result, device=like.device) if is_jax(like) else namespace.asarray(result)
    if element in CODES and not hasattr(result, "is_cuda"):
        result = Relabelled(result.view(f"u{element.itemsize}"), {UNSIGNED: CODES[element]})
    return namespace.from_dlpack(result)
