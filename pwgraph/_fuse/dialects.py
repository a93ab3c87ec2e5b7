"""The types that an operation has in the arrays' own library."""

import math
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._dtypes import DEFAULT_TYPE, FLOAT16S, KIND, SIGNED, DataType, Kind, data_type
from pwgraph._interop.dlpack import is_jax
from pwgraph._interop.kinds import is_torch
from pwgraph._modes import RECORDS, TypeRule
from pwgraph._modes import PointwiseMode as M
from pwgraph._program.scalars import fits

_PYTHON = {Kind.BOOL: bool, Kind.INTEGER: int, Kind.FLOAT: float}


class Typed(NamedTuple):
    """What promotion looks at."""

    data_type: DataType
    rank: int = 0
    weak: bool = False
    """A Python number."""
    on_gpu: bool = False

    def number(self) -> Any:
        return _PYTHON[KIND[self.data_type]](1)


class NumpyDialect:
    """Also that of CuPy, Dask, pandas, xarray and unknown libraries."""

    typed_scalars = True
    """NumPy's scalars take part in promotion, and are not plain numbers."""
    wraps_integers = False
    """An integer that does not fit wraps, and is not refused."""

    def common_type(self, mode: M, rule: TypeRule, operands: Sequence[Typed]) -> DataType:
        """The type that the operands meet in. It raises TypeError where the library would."""
        samples = [x.number() if x.weak else np.ones(1, x.data_type.numpy) for x in operands]
        with np.errstate(all="ignore"):
            if rule.wants_float:
                like = np.true_divide if mode is M.DIV else np.arctan2 if len(samples) == 2 else np.exp
                return data_type(like(*samples).dtype)
            if len(samples) == 1:
                return operands[0].data_type
            if len(samples) > 2:
                return data_type(np.result_type(*samples))
            if mode in (M.MOD, M.FLOOR_MOD, M.FLOOR_DIV, M.POW, M.BITWISE_LEFT_SHIFT, M.BITWISE_RIGHT_SHIFT):
                return data_type((np.power if mode is M.POW else RECORDS[mode].reference)(*samples).dtype)
            return data_type((np.where(True, *samples) if mode is M.BINARY_SELECT else np.add(*samples)).dtype)

    def compute_type(self, mode: M, operands: Sequence[Typed], common: DataType) -> DataType:
        return common

    def native(self, element: DataType) -> Any:
        """The library's own object for a type."""
        return element.numpy

    def named(self, dtype: Any) -> DataType:
        """The type that the library takes this for. To NumPy "i8" and "float" have 64 bits."""
        return data_type(np.dtype(dtype) if isinstance(dtype, str) else dtype)

    def held(self, number: Any, compute: DataType) -> Any:
        """A number as the library takes it, where a graph would refuse it as too large."""
        if fits(number, compute):
            return number
        if KIND[compute] is Kind.FLOAT:
            return math.inf if number > 0 else -math.inf
        span = 1 << 8 * compute.itemsize
        offset = span // 2 if compute in SIGNED else 0
        return (number + offset) % span - offset if self.wraps_integers else number


class TorchDialect(NumpyDialect):
    typed_scalars = False
    wraps_integers = True

    def common_type(self, mode: M, rule: TypeRule, operands: Sequence[Typed]) -> DataType:
        torch = sys.modules["torch"]
        default = data_type(torch.get_default_dtype())
        # Tensors with axes outrank 0-d tensors, which outrank numbers. A lower rank counts only with a higher kind.
        common: DataType | None = None
        for x in sorted(operands, key=_standing):
            own = default if x.weak and KIND[x.data_type] is Kind.FLOAT else x.data_type
            if common is None or KIND[own] > KIND[common]:
                common = own
            elif _standing(x) == min(map(_standing, operands)) and own is not common:
                common = data_type(torch.promote_types(self.native(common), self.native(own)))
        assert common is not None
        return default if rule.wants_float and KIND[common] is not Kind.FLOAT else common

    def compute_type(self, mode: M, operands: Sequence[Typed], common: DataType) -> DataType:
        """Some kernels keep a scalar in float32 beside 16-bit floats. Which ones depends on the device."""
        if common not in FLOAT16S or mode not in (M.ADD, M.SUB, M.MUL, M.DIV, M.FLOOR_DIV):
            return common
        first, second = (x.rank == 0 and not x.on_gpu for x in operands)
        if any(x.on_gpu for x in operands):
            keeps = second or (first and mode is not M.FLOOR_DIV)
        else:
            keeps = mode not in (M.ADD, M.SUB) and (second or (operands[0].weak and mode is not M.FLOOR_DIV))
        return DataType.FLOAT32 if keeps else common

    def native(self, element: DataType) -> Any:
        return getattr(sys.modules["torch"], element.value)


def _standing(operand: Typed) -> int:
    return 2 if operand.weak else int(operand.rank == 0)


class JaxDialect(NumpyDialect):
    def common_type(self, mode: M, rule: TypeRule, operands: Sequence[Typed]) -> DataType:
        result_type = sys.modules["jax"].numpy.result_type
        common = data_type(result_type(*[x.number() if x.weak else x.data_type.numpy for x in operands]))
        if rule.wants_float and KIND[common] is not Kind.FLOAT:
            return DEFAULT_TYPE[Kind.FLOAT] if common.itemsize == 8 else DataType.FLOAT32
        return common

    def named(self, dtype: Any) -> DataType:
        return data_type(sys.modules["jax"].dtypes.canonicalize_dtype(super().named(dtype).numpy))


NUMPY_DIALECT = NumpyDialect()


def dialect_of(arrays: Sequence[Any]) -> NumpyDialect:
    for array in arrays:
        if is_torch(array):
            return TorchDialect()
        if is_jax(array):
            return JaxDialect()
    return NUMPY_DIALECT
