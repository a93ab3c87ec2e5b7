"""torch's rules for the dtype of a result."""

from collections.abc import Sequence
from typing import Any

import torch

from pwgraph._adapters.torch import floats, private
from pwgraph._adapters.torch.memory import torch_dtype
from pwgraph._core.dtypes import FLOAT16S, KIND, DataType, Kind, as_dtype
from pwgraph._core.scalars import limits_of
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import NumpyPromotion
from pwgraph._ops import Op, TypeRule, ops


class TorchPromotion(NumpyPromotion):
    typed_scalars = False
    wraps_integers = True
    state = staticmethod(torch.get_default_dtype)

    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        default = as_dtype(torch.get_default_dtype())
        common: DataType | None = None
        for x in sorted(operands, key=_category):
            own = default if x.weak and KIND[x.dtype] is Kind.FLOAT else x.dtype
            if common is None or KIND[own] > KIND[common]:
                common = own
            elif _category(x) == min(map(_category, operands)) and own is not common:
                common = as_dtype(torch.promote_types(torch_dtype(common), torch_dtype(own)))
        assert common is not None
        return default if rule.wants_float and KIND[common] is not Kind.FLOAT else common

    def sum_dtype(self, dtype: DataType) -> DataType:
        return dtype if KIND[dtype] is Kind.FLOAT else DataType.INT64

    def compute_dtype(self, op: Op, operands: Sequence[ValueType], common: DataType) -> DataType:
        """Return float32 where torch's kernel for the device keeps a scalar in that beside 16-bit floats."""
        if common not in FLOAT16S or op not in (ops.ADD, ops.SUB, ops.MUL, ops.DIV, ops.FLOOR_DIV):
            return common
        first, second = (x.rank == 0 and not x.on_gpu for x in operands)
        if any(x.on_gpu for x in operands):
            keeps = second or (first and op is not ops.FLOOR_DIV)
        else:
            keeps = op not in (ops.ADD, ops.SUB) and (second or (operands[0].weak and op is not ops.FLOOR_DIV))
        return DataType.FLOAT32 if keeps else common

    def coerce_symbol(self, symbol: Any, compute: DataType) -> Any:
        """Fit a symbol to a dtype, under a guard. torch.export takes none, and its program refuses a misfit."""
        if compute in (DataType.FLOAT64, DataType.INT64) or not isinstance(symbol, torch.SymInt | torch.SymFloat):
            return symbol
        lowest, highest = limits_of(compute)
        if isinstance(symbol, floats.BoxedFloat):
            return symbol.coerced(compute)
        if torch.compiler.is_exporting() or private.hint_of(symbol) is None:
            return symbol
        if isinstance(symbol, torch.SymInt) and highest >= 2**63 and lowest < 0:
            return symbol
        return symbol if lowest <= symbol <= highest else self.coerce_scalar(floats.fixed(symbol), compute)


def _category(operand: ValueType) -> int:
    """Return 0 for a tensor with axes, 1 for one without, 2 for a number. A later one counts only by a higher kind."""
    return 2 if operand.weak else int(operand.rank == 0)
