"""Describes a kernel's loop: its axes, and how each operand is reached. `include/loop.h` has the same in C++."""

import enum
import math
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pwgraph._codegen.kernel import Axis
from pwgraph._core.shapes import Shape
from pwgraph._core.views import VECTOR_BYTES, View, packed_strides

CPU_LANES = 64
CPU_RANK = 4
"""Fewer axes are padded to this, so that one CPU kernel serves them all."""
TILE_THREADS = 256
_LINEAR_THREADS = 128

Resizer: TypeAlias = Callable[[int], tuple[int, int, bytes]]
"""Takes the size of a loop's outermost axis. Returns its count of elements, the size of a GPU's grid, and its words."""


class Access(enum.StrEnum):
    """How a loop reaches an operand. `include/loop.h` describes each way."""

    DENSE = enum.auto()
    UNIFORM = enum.auto()
    ROW_VECTOR = enum.auto()
    ROW_SCALAR = enum.auto()
    TRANSPOSED = enum.auto()
    STRIDED = enum.auto()


class LayoutClass(NamedTuple):
    """All that a kernel's source depends on. It holds no size."""

    rank: int
    accesses: tuple[Access, ...]
    """Of the inputs, the indices and the outputs."""
    lanes: int
    width: int = 1
    """On a GPU, how many consecutive elements a thread takes at once."""
    whole_rows: bool = False
    tile: int = 0
    wide_index: bool = True
    prefetch: bool = False
    """A lone input cannot keep enough loads in flight by itself."""

    @property
    def threads(self) -> int:
        """In a GPU's block."""
        return TILE_THREADS if self.tile else _LINEAR_THREADS

    def __str__(self) -> str:
        loop = f"{self.tile} x {self.tile} tiles" if self.tile else f"{self.lanes} elements at a time"
        return f"layout: {', '.join(self.accesses)}; {loop}"


class Layout(NamedTuple):
    """The loop of a kernel without reductions: its class, and the sizes and strides that the kernel takes."""

    kind: LayoutClass
    shape: Shape
    operands: list[View]
    """In that shape."""

    @property
    def blocks(self) -> int:
        """The size of a GPU's grid."""
        if self.kind.tile:
            return math.prod(self._steps())
        return ceil_div(math.prod(self.shape), self.kind.threads * self.kind.lanes)

    def launches(self) -> list[tuple[int, list[int]]]:
        """Return the size of the grid and the words, for each launch on a GPU."""
        return [(self.blocks, self.words())]

    def words(self) -> list[int]:
        """Return the struct `Loop`, up to its fixed words."""
        words = [math.prod(self.shape)]
        for size, steps in zip(self.shape, self._steps() if self.kind.tile else self.shape, strict=True):
            words += size, *_divider(steps, self.kind.wide_index)
        for view in self.operands:
            words += view.strides
        return words

    @property
    def outer_axis(self) -> int:
        """The first axis that is no padding."""
        axis = 0
        while axis < len(self.shape) - 1 and self.shape[axis] == 1:
            axis += 1
        return axis

    def resized(self, size: int) -> "Layout":
        """Return it with another size of that axis. The operands keep their old shape, as only their strides count."""
        axis = self.outer_axis
        return Layout(self.kind, (*self.shape[:axis], size, *self.shape[axis + 1 :]), self.operands)

    def resizer(self) -> Resizer:
        """Return what describes `resized` for a loop without tiles. It rewrites only the words that change."""
        axis, words, is_wide = self.outer_axis, self.words(), self.kind.wide_index
        inner, per_block = math.prod(self.shape[axis + 1 :]), self.kind.threads * self.kind.lanes
        before, after = packed(words[1 : 1 + 3 * axis]), packed(words[4 + 3 * axis :])
        pack = struct.Struct(f"Q{len(before)}s3Q{len(after)}s").pack

        def describe(size: int) -> tuple[int, int, bytes]:
            count = size * inner  # This runs for every new size, so it does without the call of `ceil_div`.
            return count, -(-count // per_block), pack(count, before, size, *_divider(size, is_wide), after)

        return describe

    def _steps(self) -> Shape:
        tile = self.kind.tile
        return (*self.shape[:-2], *(ceil_div(size, tile) for size in self.shape[-2:]))


def _divider(divisor: int, is_wide: bool) -> tuple[int, int]:
    """Return the multiplier and shift with which a kernel divides, by Granlund and Montgomery's method.

    `n // divisor` is `(high_product(n, multiplier) + n) >> shift`.
    """
    if divisor <= 1:
        return 1, 0
    shift = (divisor - 1).bit_length()
    return (((1 << shift) - divisor) << (64 if is_wide else 32)) // divisor + 1, shift


def ceil_div(a: int, b: int) -> int:
    return -(-a // b)


def packed(words: Sequence[int]) -> bytes:
    """Return 64-bit words, signed or not, as a kernel reads them."""
    try:
        return array("Q", words).tobytes()
    except OverflowError:
        return array("Q", [word % 2**64 for word in words]).tobytes()


def over_axes(operands: Sequence[View], axes: Sequence[Axis], rank: int = 0) -> list[View]:
    """Return the operands over a loop's axes, with leading axes of size 1 up to a rank."""
    padding = [Axis(1, (0,) * len(operands))] * (rank - len(axes))
    sizes, strides = zip(*padding, *axes, strict=True)
    by_operand = zip(*strides, strict=True)
    return [View(x.dtype, sizes, own, x.device, x.alignment) for x, own in zip(operands, by_operand, strict=True)]


def needs_wide_index(operands: Sequence[View]) -> bool:
    return any(max(view.size, *(abs(end) // view.dtype.itemsize for end in view.reach)) >= 2**31 for view in operands)


def access_of(view: View, width: int, whole_rows: bool) -> Access:
    """Return the quickest way in which a loop can reach an operand, `width` elements at a time."""
    if not any(view.strides):
        return Access.UNIFORM
    chunk = min(width * view.dtype.itemsize, VECTOR_BYTES)
    aligned = view.alignment % chunk == 0
    if aligned and view.strides == packed_strides(view.shape):
        return Access.DENSE
    if whole_rows and width > 1:
        rows_aligned = all(stride * view.dtype.itemsize % chunk == 0 for stride in view.strides[:-1])
        if view.strides[-1] == 1 and aligned and rows_aligned:
            return Access.ROW_VECTOR
        if view.strides[-1] == 0:
            return Access.ROW_SCALAR
    return Access.STRIDED
