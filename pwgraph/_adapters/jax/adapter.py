"""The adapter for JAX's arrays outside its transforms. They come through DLPack, and cannot be written."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from pwgraph._adapters.dlpack import DlpackAdapter
from pwgraph._adapters.jax.promotion import JaxPromotion
from pwgraph._adapters.jax.results import is_narrowed, results_of
from pwgraph._core.dtypes import Array, DataType, as_dtype, is_python_number
from pwgraph._core.errors import Error, GraphError, NotSupportedError
from pwgraph._core.shapes import Shape
from pwgraph._core.views import packed_strides
from pwgraph._ir import ValueType
from pwgraph._runtime import Executable
from pwgraph._runtime.adapter import MemoryAdapter
from pwgraph._runtime.operands import types_and_shapes
from pwgraph._runtime.registry import required_adapter

_ALIGNMENT = 64
"""JAX copies host memory that does not start at a multiple of this."""
_LEAST_ALIGNED, _MOST_ALIGNED = 1 << 16, 1 << 62
"""In bytes. A smaller result is copied sooner than it is aligned, and the call itself refuses a larger one."""


class JaxAdapter(DlpackAdapter):
    promotion = JaxPromotion()

    def dtype_and_shape(self, array: Any) -> tuple[DataType, Shape]:
        return as_dtype(array.dtype), tuple(array.shape)

    def value_type(self, array: Any) -> ValueType:
        return ValueType(as_dtype(array.dtype), array.ndim, weakly_typed=array.weak_type)

    def type_key(self, array: Any) -> Callable[[Any], Any]:
        return operator.attrgetter("__class__", "dtype", "ndim", "weak_type")

    def footprint(self, array: Any) -> None:
        return None

    def snapshot(self, array: Any) -> Any:
        return array

    def unwrap(self, array: Any, label: str) -> Any:
        check_not_deleted(array, label)
        if array.sharding.num_devices > 1:
            raise NotSupportedError(
                f"{label} lies on {array.sharding.num_devices} devices, and a kernel sees one. "
                "Call it within jax.shard_map, on the shards."
            )
        return super().unwrap(array, label)

    def unwrap_out(self, array: Any, label: str) -> Any:
        raise GraphError(f"{label} is a JAX array, and those cannot be written. Use the returned array.")

    def new_outs(self, executable: Executable, arrays: Sequence[Any]) -> Sequence[Any] | None:
        if not all(type(x) is np.ndarray or is_python_number(x) for x in arrays):
            return None
        try:
            types, shapes = types_and_shapes(executable.source, arrays)
            outs = [_aligned(*result) for result in results_of(executable, types, tuple(shapes))]
        except Error:  # The call raises it again, and names the argument.
            return None
        return outs if any(out is not None for out in outs) else None

    def wrap(self, result: Any, producers: Sequence[Any]) -> Any:
        if is_narrowed(as_dtype(result.dtype)):
            return result
        committed = next((x for x in producers if isinstance(x, jax.Array) and x.committed), None)
        with jax.ensure_compile_time_eval():  # Within `jit`, a result of constants is a constant.
            if not isinstance(result, np.ndarray):
                array = super().wrap(_row_major(result), producers)
                return array if committed is not None else uncommitted(array)
            if committed is not None:
                return jax.device_put(result, committed.device)
            with jax.default_device(producers[0].device):
                return jax.device_put(result)


ADAPTER = JaxAdapter()


def check_not_deleted(array: Any, label: str) -> None:
    if not isinstance(array, jax.core.Tracer) and array.is_deleted():
        raise GraphError(
            f"{label} has been deleted or donated. A fused function reads its arrays when its body has ended, so "
            "donate them after the call."
        )


def _aligned(dtype: DataType, shape: Shape) -> Array | None:
    """Return a new array whose memory JAX takes over, or None if it is not worth making."""
    length = math.prod(shape) * dtype.itemsize
    if is_narrowed(dtype) or not _LEAST_ALIGNED <= length < _MOST_ALIGNED:
        return None
    memory = np.empty(length + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype.numpy, memory, -memory.ctypes.data % _ALIGNMENT)


def _row_major(array: Any) -> Any:
    """Return the array or a copy. XLA reads an uncommitted array in row-major order, whatever its layout says."""
    adapter = required_adapter(array, "the result")
    assert isinstance(adapter, MemoryAdapter)
    view = adapter.view(array)
    strides = packed_strides(view.shape)
    if view.strides == strides or not view.size:
        return array
    copy = adapter.allocator(view._replace(strides=strides))()
    adapter.assign(copy, array)
    return copy


def uncommitted(array: Any) -> Any:
    """Return an array over the same memory that JAX may move. It commits whatever comes through DLPack.

    Only the constructor, which is private, can do this without a copy.
    """
    return type(array)(array.aval, array.sharding, [array], committed=False)
