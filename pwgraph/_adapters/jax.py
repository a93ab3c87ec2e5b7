"""JAX's arrays. They come through DLPack, cannot be written, and have promotion rules of their own."""

from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from pwgraph._adapters.dlpack import DlpackAdapter
from pwgraph._core.dtypes import KIND, DataType, Kind, as_dtype
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import NumpyPromotion, sample_number
from pwgraph._ops import Op, TypeRule


class JaxPromotion(NumpyPromotion):
    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        common = as_dtype(jax.numpy.result_type(*[sample_number(x) if x.weak else x.dtype.numpy for x in operands]))
        if rule.wants_float and KIND[common] is not Kind.FLOAT:
            return DataType.FLOAT64 if common.itemsize == 8 else DataType.FLOAT32
        return common

    def from_native(self, dtype: Any) -> DataType:
        return as_dtype(jax.dtypes.canonicalize_dtype(super().from_native(dtype).numpy))


class JaxAdapter(DlpackAdapter):
    promotion = JaxPromotion()

    def unwrap(self, array: Any, label: str) -> Any:
        if isinstance(array, jax.core.Tracer):
            raise NotSupportedError(
                f"{label} is being traced by JAX, so it has no memory. Call outside jax.jit, jax.grad and jax.vmap, "
                "or through jax.pure_callback."
            )
        return super().unwrap(array, label)

    def unwrap_out(self, array: Any, label: str) -> Any:
        raise GraphError(f"{label} is a JAX array, and those cannot be written. Use the returned array.")

    def wrap(self, result: Any, like: Any) -> Any:
        dtype = as_dtype(result.dtype).numpy
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            return result  # Without its 64-bit mode, JAX would silently narrow it.
        if isinstance(result, np.ndarray):
            return jax.numpy.asarray(result, device=like.device)
        return super().wrap(result, like)


ADAPTER = JaxAdapter()
