"""JAX's arrays. They come through DLPack, cannot be written, and have promotion rules of their own."""

import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np

from pwgraph._adapters.dlpack import DlpackAdapter
from pwgraph._core.dtypes import KIND, DataType, Kind, as_dtype
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import NumpyPromotion, sample_number
from pwgraph._ops import Op, TypeRule, ops


class JaxPromotion(NumpyPromotion):
    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        common = as_dtype(_result_type(operands)[0])
        if rule.wants_float and KIND[common] is not Kind.FLOAT:
            return DataType.FLOAT64 if common.itemsize == 8 else DataType.FLOAT32
        return common

    def is_weakly_typed(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> bool:
        dtype, is_weak = _result_type(operands)
        return is_weak and (not rule.wants_float or KIND[as_dtype(dtype)] is Kind.FLOAT or len(operands) == 1)

    def sum_dtype(self, dtype: DataType) -> DataType:
        return self.from_native(super().sum_dtype(dtype))

    def mean_dtype(self, dtype: DataType) -> DataType:
        return self.common_dtype(ops.DIV, ops.DIV.rule, [ValueType(dtype)])

    def state(self) -> Hashable:
        return bool(jax.config.jax_enable_x64)

    def from_native(self, dtype: Any) -> DataType:
        return as_dtype(jax.dtypes.canonicalize_dtype(super().from_native(dtype).numpy))


def _result_type(operands: Sequence[ValueType]) -> tuple[Any, bool]:
    samples = [sample_number(x) if x.weak or x.weakly_typed else x.dtype.numpy for x in operands]
    dtype, is_weak = jax.dtypes.result_type(*samples, return_weak_type_flag=True)
    return dtype, is_weak


class JaxAdapter(DlpackAdapter):
    promotion = JaxPromotion()

    def value_type(self, array: Any) -> ValueType:
        return ValueType(as_dtype(array.dtype), array.ndim, weakly_typed=array.weak_type)

    def type_key(self, array: Any) -> Callable[[Any], Any]:
        return operator.attrgetter("__class__", "dtype", "ndim", "weak_type")

    def footprint(self, array: Any) -> None:
        return None

    def snapshot(self, array: Any) -> Any:
        return array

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
