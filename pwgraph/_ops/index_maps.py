"""Index maps, which say where the op REMAP finds each element of its result.

An axis counts from the last one, as -1. A map fixes the sizes of the axes that it changes. It leaves the others free,
and along those its operands broadcast.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pwgraph._core.shapes import Shape, SymbolicShape, broadcast_symbolic

Strides: TypeAlias = tuple[int, ...]


class IndexMap(ABC):
    """Says where each element of a result lies in the operands."""

    @property
    def value(self) -> Any:
        """A node holds it as an attribute, where others hold a `Number`."""
        return self

    @abstractmethod
    def sizes(self) -> dict[int, int]:
        """Return the size of each axis of the result that it fixes."""

    def operand_sizes(self, port: int) -> dict[int, int]:
        """Return the size that an operand must have, or broadcast to, along each axis that it fixes."""
        return {}

    def shape(self, operands: Sequence[SymbolicShape]) -> SymbolicShape:
        """Return the result's symbolic shape. The builder replaces the axes that `sizes` has."""
        return broadcast_symbolic(operands)

    @abstractmethod
    def apply(self, *operands: Any) -> Any:
        """Return the result, for NumPy or Dask arrays that have been broadcast. This is the definition."""


class ViewMap(IndexMap):
    """A map of one operand, which NumPy could express by strides."""

    @abstractmethod
    def strided(self, shape: Shape, strides: Strides) -> tuple[Shape, Strides] | None:
        """Return the shape and strides of the view of such an array, or None if it would take a copy."""


@dataclass(frozen=True)
class Slice(ViewMap):
    """Takes `count` elements along an axis, from `start` on in steps of `step`."""

    axis: int
    start: int
    step: int
    count: int
    size: int
    """Of the whole axis."""

    @staticmethod
    def of(part: slice, axis: int, size: int) -> Slice:
        taken = range(*part.indices(size))
        return Slice(axis, taken.start if taken else 0, taken.step if len(taken) > 1 else 1, len(taken), size)

    @property
    def index(self) -> tuple[Any, ...]:
        stop = self.start + self.step * self.count
        return ..., slice(self.start, None if stop < 0 else stop, self.step), *[slice(None)] * ~self.axis

    def sizes(self) -> dict[int, int]:
        return {self.axis: self.count}

    def operand_sizes(self, port: int) -> dict[int, int]:
        return {self.axis: self.size}

    def apply(self, *operands: Any) -> Any:
        return operands[0][self.index]

    def strided(self, shape: Shape, strides: Strides) -> tuple[Shape, Strides]:
        return _with(shape, self.axis, self.count), _with(strides, self.axis, strides[self.axis] * self.step)


@dataclass(frozen=True)
class Expand(ViewMap):
    """Repeats an axis of size 1."""

    axis: int
    count: int

    def sizes(self) -> dict[int, int]:
        return {self.axis: self.count}

    def operand_sizes(self, port: int) -> dict[int, int]:
        return {self.axis: 1}

    def apply(self, *operands: Any) -> Any:
        return np.broadcast_to(operands[0], _with(operands[0].shape, self.axis, self.count))

    def strided(self, shape: Shape, strides: Strides) -> tuple[Shape, Strides]:
        return _with(shape, self.axis, self.count), _with(strides, self.axis, 0)


@dataclass(frozen=True)
class Permute(ViewMap):
    """Reorders the last axes."""

    order: tuple[int, ...]
    """For each of the result's last axes, that of the operand."""

    def inverse(self) -> Permute:
        return Permute(tuple([self.order.index(axis) - len(self.order) for axis in range(-len(self.order), 0)]))

    def permuted(self, items: tuple[int, ...]) -> tuple[int, ...]:
        return (*items[: -len(self.order)], *[items[axis] for axis in self.order])

    def sizes(self) -> dict[int, int]:
        return {}

    def shape(self, operands: Sequence[SymbolicShape]) -> SymbolicShape:
        return self.permuted(operands[0])

    def apply(self, *operands: Any) -> Any:
        return operands[0].transpose(self.permuted(tuple(range(operands[0].ndim))))

    def strided(self, shape: Shape, strides: Strides) -> tuple[Shape, Strides]:
        return self.permuted(shape), self.permuted(strides)


@dataclass(frozen=True)
class Reshape(ViewMap):
    """Gives a run of axes other sizes, and keeps the elements in row-major order. Either run may be empty."""

    old: Shape
    new: Shape
    trailing: int
    """How many axes follow the run."""

    def inverse(self) -> Reshape:
        return Reshape(self.new, self.old, self.trailing)

    def replaced(self, items: tuple[Any, ...], run: Sequence[Any]) -> tuple[Any, ...]:
        """Return what an operand has for each axis, with other items for the old run."""
        end = len(items) - self.trailing
        return (*items[: end - len(self.old)], *run, *items[end:])

    def sizes(self) -> dict[int, int]:
        return dict(enumerate(self.new, -self.trailing - len(self.new)))

    def operand_sizes(self, port: int) -> dict[int, int]:
        return self.inverse().sizes()

    def shape(self, operands: Sequence[SymbolicShape]) -> SymbolicShape:
        return self.replaced(operands[0], [0] * len(self.new))

    def apply(self, *operands: Any) -> Any:
        if set(self.old + self.new) == {1}:  # Dask can index an array whose other sizes it does not know.
            return operands[0][..., *[0] * len(self.old), *[None] * len(self.new), *[slice(None)] * self.trailing]
        return operands[0].reshape(self.replaced(operands[0].shape, self.new))

    def strided(self, shape: Shape, strides: Strides) -> tuple[Shape, Strides] | None:
        new = self.replaced(shape, self.new)
        found = reshaped_strides(shape, strides, new)
        return None if found is None else (new, found)


@dataclass(frozen=True)
class Update(IndexMap):
    """The first operand, with the second in place of a slice."""

    part: Slice

    def sizes(self) -> dict[int, int]:
        return {self.part.axis: self.part.size}

    def operand_sizes(self, port: int) -> dict[int, int]:
        return {self.part.axis: self.part.count if port else self.part.size}

    def apply(self, *operands: Any) -> Any:
        result = operands[0].copy()
        result[self.part.index] = operands[1]
        return result


@dataclass(frozen=True)
class Concatenate(IndexMap):
    """Joins the operands along an axis, on which they have the sizes `counts`."""

    axis: int
    counts: tuple[int, ...]

    def part(self, port: int) -> Slice:
        return Slice(self.axis, sum(self.counts[:port]), 1, self.counts[port], sum(self.counts))

    def sizes(self) -> dict[int, int]:
        return {self.axis: sum(self.counts)}

    def operand_sizes(self, port: int) -> dict[int, int]:
        return {self.axis: self.counts[port]}

    def apply(self, *operands: Any) -> Any:
        return np.concatenate(operands, self.axis)


def remapped(index_map: IndexMap, operands: Sequence[Any], shapes: Sequence[Shape], result: Shape) -> Any:
    """Apply a map to arrays that only broadcast to their shapes. `result` is the shape of its own."""
    if not isinstance(index_map, ViewMap):
        axes = range(-len(result), 0)
        fixed = map(index_map.operand_sizes, range(len(operands)))
        shapes = [tuple([sizes.get(axis, result[axis]) for axis in axes]) for sizes in fixed]
    pairs = zip(operands, shapes, strict=True)
    return index_map.apply(*[x if None in shape else np.broadcast_to(x, shape) for x, shape in pairs])


def reshaped_strides(shape: Shape, strides: Strides, new: Shape) -> Strides | None:
    """Return the strides of a reshaped view, or None if there is none, as NumPy and torch decide it."""
    if 0 in shape:
        return (1,) * len(new)
    runs: list[tuple[int, int]] = []  # of evenly spaced elements: their number and their step, the last axis first
    for size, stride in zip(reversed(shape), reversed(strides), strict=True):
        if size != 1 and runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * size, runs[-1][1]
        elif size != 1:
            runs.append((size, stride))
    found, left, step = [], 1, 1
    for size in reversed(new):
        if left == 1 and size != 1:
            left, step = runs.pop(0)
        if left % size:
            return None
        found.append(step)
        left, step = left // size, step * size
    return tuple(reversed(found))


def _with(items: tuple[int, ...], axis: int, item: int) -> tuple[int, ...]:
    return (*items[:axis], item, *items[len(items) + axis + 1 :])
