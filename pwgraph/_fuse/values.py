"""What a fused function knows about an array or a number, apart from its data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import Promotion
from pwgraph._runtime.registry import outermost
from pwgraph._spellings import kinds


class Selection(NamedTuple):
    """Marks `x[mask]` and what is computed from it. The IR holds all the elements, of which only some count."""

    mask: Value
    """It broadcasts against them."""
    trailing: int
    """How many axes follow those that the mask has replaced."""


@dataclass(eq=False, slots=True)
class Value:
    """Equal values are one object, which the `Memo` holds."""

    type: ValueType
    """As the body sees it. The IR may hold it in a wider dtype."""
    node: int
    """Its index in the IR. A number has none until an op reads it."""
    leaves: frozenset[int] = frozenset()
    """The positions, among the call's leaves, of the arrays that it is computed from."""
    kind: Any = None
    """The class that it has in the plain function."""
    number: Any = None
    """For a number, its position among the leaves, or its `Number` if it is the same on every call."""
    is_pointwise: bool = True
    """No reduction or view has gone into it, so its shape is the one that those arrays broadcast to."""
    order: frozenset[int] | None = frozenset()
    """If these leaves are in row-major order, the plain function has it so too. None means that this is not known."""
    models: frozenset[int] = frozenset()
    """The leaves whose axes are still its own, so that it can take their order in memory if it is returned."""
    memory_format: Literal["contiguous", "channels_last"] | None = None
    """How it lies in memory if it is returned, where the body has asked for that."""
    selection: Selection | None = None
    is_swapped: bool = False
    """Its dtype has the other byte order than the machine's. The IR holds only its values."""
    is_numpys: bool = False
    """The plain function has a NumPy array here. Its `kind` may still be a tensor's, as for `np.where`."""

    @property
    def is_tensor(self) -> bool:
        return kinds.is_tensor(self.kind)

    @property
    def is_converted_tensor(self) -> bool:
        return self.is_numpys and self.is_tensor

    def type_under(self, promotion: Promotion) -> ValueType:
        """Return the type that a library sees. To torch, one of NumPy's scalars is a plain number."""
        is_number = not (promotion.typed_scalars or self.type.rank) and (
            self.kind is np.ndarray or self.is_converted_tensor
        )
        return self.type._replace(weak=True) if is_number else self.type

    def check_whole(self, what: str) -> None:
        if self.selection:
            raise GraphError(
                f"{what} x[mask] cannot be fused, as its length depends on the data. It can go through element-wise "
                "operations into y[mask] or a sum. Otherwise use where(mask, x, 0), and mask.sum() for the count."
            )


def result_of(node: int, dtype: DataType, operands: Sequence[Value], weakly_typed: bool = False) -> Value:
    """Return the value of a pointwise node."""
    rank, on_gpu = max(x.type.rank for x in operands), any(x.type.on_gpu for x in operands)
    orders = [x.order for x in operands if x.order is not None]
    return Value(
        ValueType(dtype, rank, False, on_gpu, weakly_typed),
        node,
        frozenset().union(*(x.leaves for x in operands)),
        outermost([x.kind for x in operands if x.kind]),
        is_pointwise=all(x.is_pointwise for x in operands),
        order=frozenset().union(*orders) if len(orders) == len(operands) else None,
        models=frozenset().union(*(x.models for x in operands)),
        memory_format=next(x.memory_format for x in operands if x.type.rank == rank),
        selection=next((x.selection for x in operands if x.selection), None),
        is_numpys=all(x.is_numpys for x in operands if x.kind),
    )
