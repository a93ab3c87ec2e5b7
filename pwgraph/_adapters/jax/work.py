"""What a JAX program holds of one call: all but its arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from pwgraph._core.dtypes import DataType, number_dtype
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Shape
from pwgraph._ir import ValueType
from pwgraph._runtime import Executable


@dataclass(frozen=True, repr=False)
class Work:
    """An executable and its Python numbers. JAX's caches are keyed by it, so it compares numbers by their bits."""

    executable: Executable
    inputs: tuple[Number | DataType, ...]
    """For each input, its value if it is a Python number, and otherwise the dtype of its operand."""
    is_linear: bool = False
    """It takes tangents, and is linear in them."""
    tangent_of: Primal | None = None
    """What it gives the tangents of, unless it has been batched since."""

    def __repr__(self) -> str:
        return ("tangent of " if self.is_linear else "") + (self.executable.source.name or "a graph")

    @property
    def positions(self) -> list[int]:
        """For each operand, its position among the inputs."""
        return [position for position, x in enumerate(self.inputs) if isinstance(x, DataType)]

    @property
    def dtypes(self) -> list[DataType]:
        """For each operand, the dtype that the kernel takes it for."""
        return [x for x in self.inputs if isinstance(x, DataType)]

    def arguments(self, operands: Sequence[Any]) -> list[Any]:
        """Return the executable's inputs: these operands, with the numbers in their places."""
        remaining = iter(operands)
        return [x.value if isinstance(x, Number) else next(remaining) for x in self.inputs]

    def signature(self, operands: Sequence[Any]) -> tuple[tuple[ValueType, ...], tuple[Shape, ...]]:
        """Return each input's type and shape. `operands` are JAX's types.

        An array of a dtype that JAX would narrow comes as 32-bit words, along one more axis.
        """
        types, shapes = [], []
        for spec, held, x in zip(
            self.executable.source.input_specs, self.inputs, self.arguments(operands), strict=True
        ):
            if isinstance(held, Number):
                shapes.append(spec.number_shape)
                types.append(ValueType(number_dtype(x), len(shapes[-1]), weak=True))
            else:
                shapes.append(x.shape if x.dtype == held.numpy else x.shape[:-1])
                types.append(ValueType(held, len(shapes[-1])))
        return tuple(types), tuple(shapes)


class Primal(NamedTuple):
    """Some work, as the work that gives its tangents sees it."""

    work: Work
    inputs: tuple[int, ...]
    """The positions of the inputs whose tangents are taken."""
    outputs: tuple[int, ...]
    """The positions of the outputs whose tangents are given."""
