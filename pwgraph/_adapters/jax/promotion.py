"""The dtype that operands meet in, as JAX has it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax

from pwgraph._core.dtypes import KIND, DataType, Kind, as_dtype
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
        return _result_type(operands)[1]

    def type_of_call(
        self, function: Callable[..., Any], operands: Sequence[ValueType], knows_last: bool
    ) -> ValueType | None:
        samples, known, last = [_abstract(of) for of in operands], [], operands[-1]
        if knows_last:
            samples.pop()
            known.append(sample_number(last) if last.weak or last.weakly_typed else last.dtype.numpy.type(1))
        try:
            found = jax.eval_shape(lambda *traced: function(*traced, *known), *samples)
        except (TypeError, ValueError):
            return None
        return ValueType(as_dtype(found.dtype), found.ndim, weakly_typed=found.weak_type)

    def is_traced(self, kind: Any, is_computed: bool) -> bool:
        """Under `jit`, even an operation on known numbers gives a tracer."""
        return issubclass(kind, jax.core.Tracer) or (is_computed and isinstance(jax.lax.neg(0), jax.core.Tracer))

    def sum_dtype(self, dtype: DataType) -> DataType:
        return self.from_native(super().sum_dtype(dtype))

    def mean_dtype(self, dtype: DataType) -> DataType:
        return self.common_dtype(ops.DIV, ops.DIV.rule, [ValueType(dtype)])

    def state(self) -> Hashable:
        return bool(jax.config.jax_enable_x64)

    def from_native(self, dtype: Any) -> DataType:
        return as_dtype(_canonical(super().from_native(dtype)))


def _canonical(dtype: DataType) -> Any:
    return jax.dtypes.canonicalize_dtype(dtype.numpy)


def _abstract(of: ValueType) -> Any:
    is_weak = of.weakly_typed or (of.weak and of.dtype is not DataType.BOOL)
    return jax.ShapeDtypeStruct((1,) * of.rank, _canonical(of.dtype), weak_type=is_weak)


def _result_type(operands: Sequence[ValueType]) -> tuple[Any, bool]:
    samples = [sample_number(x) if x.weak or x.weakly_typed else _canonical(x.dtype) for x in operands]
    dtype, is_weak = jax.dtypes.result_type(*samples, return_weak_type_flag=True)
    return dtype, is_weak
