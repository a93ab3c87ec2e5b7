"""Promotion: the dtype that operands meet in. Each front end applies its policy as it builds the IR.

`Graph` and NumPy have theirs here, and torch and JAX in their adapters. cuDNN promotes nothing, so `pwgraph.compat`
declares every dtype.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DEFAULT_DTYPE, KIND, SIGNED, DataType, Kind, as_dtype, promote, sum_dtype
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import fits
from pwgraph._ir.node import ValueType
from pwgraph._ops import Op, TypeRule, ops

_PYTHON_TYPES = {Kind.BOOL: bool, Kind.INTEGER: int, Kind.FLOAT: float}
_WITH_OWN_LOOPS = (ops.MOD, ops.FLOOR_MOD, ops.FLOOR_DIV, ops.BITWISE_LEFT_SHIFT, ops.BITWISE_RIGHT_SHIFT)


class Promotion(ABC):
    """One library's rules for the dtypes of results."""

    typed_scalars = True
    """NumPy's scalars take part in promotion, and are not plain numbers."""
    wraps_integers = False
    """A Python integer that does not fit wraps, and is not refused."""

    @abstractmethod
    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        """Return the dtype that the operands meet in. It raises where the library would."""

    def compute_dtype(self, op: Op, operands: Sequence[ValueType], common: DataType) -> DataType:
        """Return the dtype that the op works in, before its result is rounded to the common one."""
        return common

    def is_weakly_typed(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> bool:
        """Return whether the op's result is an array that promotes as a Python number does."""
        return False

    def type_of_call(
        self, function: Callable[..., Any], operands: Sequence[ValueType], knows_last: bool
    ) -> ValueType | None:
        """Ask the library for the type that a function gives, if it can tell. It may know the last operand's value."""
        return None

    def is_traced(self, kind: Any, is_computed: bool) -> bool:
        """Return whether the library now lacks the value of an array, which the body may have computed."""
        return False

    def sum_dtype(self, dtype: DataType) -> DataType:
        """Return the dtype of a sum or a product. That of bools is also the dtype of a count and of an index."""
        return sum_dtype(dtype)

    def mean_dtype(self, dtype: DataType) -> DataType:
        return dtype if KIND[dtype] is Kind.FLOAT else DataType.FLOAT64

    def state(self) -> Hashable:
        """Return the library's settings that the rules depend on."""
        return None

    def from_native(self, dtype: Any) -> DataType:
        """Return the dtype that the library takes this for."""
        return as_dtype(dtype)

    def coerce_scalar(self, number: Any, compute: DataType) -> Any:
        """Return a number as an array library takes it, where a graph would refuse it as too large."""
        if fits(number, compute):
            return number
        if KIND[compute] is Kind.FLOAT:
            return math.inf if number > 0 else -math.inf
        span = 1 << 8 * compute.itemsize
        offset = span // 2 if compute in SIGNED else 0
        return (number + offset) % span - offset if self.wraps_integers else number

    def coerce_symbol(self, symbol: Any, compute: DataType) -> Any:
        """Do the same for what stands for a number while the library traces."""
        return symbol


class GraphPromotion(Promotion):
    """The rules in `docs/numerics.md`."""

    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        kind = max(KIND[operand.dtype] for operand in operands)
        typed = {operand.dtype for operand in operands if not operand.weak and KIND[operand.dtype] is kind}
        if kind is Kind.INTEGER and rule.wants_float:
            return DataType.FLOAT64
        if kind not in rule.kinds:
            raise GraphError(f"it needs {kinds_of(rule)} type, and is not defined on {kind.name.lower()}s. Cast first.")
        return promote(typed) if typed else DEFAULT_DTYPE[kind]


class NumpyPromotion(Promotion):
    """Asks NumPy itself. CuPy, Dask, pandas, xarray and unknown libraries follow it too."""

    def common_dtype(self, op: Op, rule: TypeRule, operands: Sequence[ValueType]) -> DataType:
        samples = [sample_number(x) if x.weak else np.ones(1, x.dtype.numpy) for x in operands]
        with np.errstate(all="ignore"):
            if rule.wants_float:
                like = np.true_divide if op is ops.DIV else np.arctan2 if len(samples) == 2 else np.exp
                return as_dtype(like(*samples).dtype)
            if len(samples) == 1:
                return operands[0].dtype
            if len(samples) > 2:
                return as_dtype(np.result_type(*samples))
            if op is ops.POW or op in _WITH_OWN_LOOPS:
                return as_dtype((np.power if op is ops.POW else op.reference)(*samples).dtype)
            return as_dtype((np.where(True, *samples) if op is ops.BINARY_SELECT else np.add(*samples)).dtype)

    def from_native(self, dtype: Any) -> DataType:
        return as_dtype(np.dtype(dtype) if isinstance(dtype, str) else dtype)  # To NumPy, "i8" and "float" are 64 bits.


GRAPH_PROMOTION = GraphPromotion()
NUMPY_PROMOTION = NumpyPromotion()


def sample_number(of: ValueType) -> Any:
    """Return a Python number of a weak value's kind."""
    return _PYTHON_TYPES[KIND[of.dtype]](1)


def kinds_of(rule: TypeRule) -> str:
    """Say what an op can compute in, as in "a floating"."""
    if Kind.INTEGER not in rule.kinds:
        return "a floating"
    return "an integer or floating" if Kind.FLOAT in rule.kinds else "an integer"
