"""Solves a kernel's layout: the order of the loop's axes, and how each operand is reached."""

import enum
import math
from functools import lru_cache
from typing import NamedTuple

from pwgraph._codegen.kernel import Axis, Kernel
from pwgraph._codegen.tables import lookups
from pwgraph._core.dtypes import DataType
from pwgraph._core.shapes import Shape
from pwgraph._core.views import VECTOR_BYTES, View, packed_strides
from pwgraph._ir import IR
from pwgraph._ops import ops

_LINEAR_THREADS = 128
_TILE_THREADS = 256
_CPU_LANES = 64
_LEAST_LONG_ROW = 1024
_CPU_RANK = 4
"""Fewer axes are padded to this, so that one CPU kernel serves them all."""
_LEAST_TILED_AXIS = 16


class Access(enum.StrEnum):
    """See `include/loop.h`."""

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
        return _TILE_THREADS if self.tile else _LINEAR_THREADS

    def __str__(self) -> str:
        loop = f"{self.tile} x {self.tile} tiles" if self.tile else f"{self.lanes} elements at a time"
        return f"layout: {', '.join(self.accesses)}; {loop}"


class Layout(NamedTuple):
    kind: LayoutClass
    shape: Shape
    operands: list[View]
    """In that shape."""

    @property
    def blocks(self) -> int:
        """The size of a GPU's grid."""
        return (
            math.prod(self._steps())
            if self.kind.tile
            else -(-math.prod(self.shape) // (self.kind.threads * self.kind.lanes))
        )

    def words(self) -> list[int]:
        """The struct `Loop`, up to its fixed words."""
        bits = 64 if self.kind.wide_index else 32
        words = [math.prod(self.shape)]
        for size, steps in zip(self.shape, self._steps(), strict=True):
            # Granlund and Montgomery: n // steps is (high_product(n, multiplier) + n) >> shift.
            shift = (steps - 1).bit_length()
            words += [size, (((1 << shift) - steps) << bits) // steps + 1, shift]
        return words + [stride for view in self.operands for stride in view.strides]

    def _steps(self) -> Shape:
        tile = self.kind.tile
        return (*self.shape[:-2], *(-(-size // tile) for size in self.shape[-2:])) if tile else self.shape


def cpu_layout(kernel: Kernel) -> Layout:
    operands = _collapsed(kernel)
    long_rows = len(operands[0].shape) == 1 or operands[0].shape[-1] >= _LEAST_LONG_ROW
    lanes = 2 * _CPU_LANES if long_rows and _is_float32_chain(kernel.ir) else _CPU_LANES
    padding = max(_CPU_RANK - len(operands[0].shape), 0)
    accesses = tuple(_access(view, 1, whole_rows=False) for view in operands)
    operands = [x._replace(shape=(1,) * padding + x.shape, strides=(0,) * padding + x.strides) for x in operands]
    shape = operands[0].shape
    return Layout(LayoutClass(len(shape), accesses, lanes), shape, operands)


def gpu_layout(kernel: Kernel) -> Layout:
    operands = _collapsed(kernel)
    shape = operands[0].shape
    inputs, outputs = operands[: len(kernel.inputs)], operands[-len(kernel.outputs) :]
    wide = any(max(view.size, *(abs(end) // view.dtype.itemsize for end in view.reach)) >= 2**31 for view in operands)
    steps, looks_up = _body(kernel.ir)
    small_body = steps <= 8 and len(operands) <= 4
    cross = _cross_axis(inputs)
    if cross is not None:
        return _tiled(operands, len(inputs), cross, wide, small_body)

    streamed = [view for view in inputs if all(view.strides)]
    width = VECTOR_BYTES // max(view.dtype.itemsize for view in streamed + outputs)
    whole_rows = len(shape) > 1 and shape[-1] % width == 0
    vectors = {Access.DENSE, Access.ROW_VECTOR}
    if any(abs(x.strides[-1]) > 1 for x in streamed) or any(
        _access(x, width, whole_rows) not in vectors for x in outputs
    ):
        # Neighbouring threads take neighbouring elements, and each thread several, to keep enough loads in flight.
        width, whole_rows, groups = 1, True, 8 if small_body else 4
    else:
        # A second group keeps more loads in flight, and halves the share of the index arithmetic.
        # With several inputs there are enough already, and its registers would slow a long remainder of 4-byte
        # elements, or leave fewer threads to hide the wait for a table.
        bytes_read = width * sum(view.dtype.itemsize for view in streamed)
        groups = 2 if small_body and (bytes_read <= VECTOR_BYTES or not (width == 4 or looks_up)) else 1
    accesses = tuple(_access(view, width, whole_rows) for view in operands)
    kind = LayoutClass(len(shape), accesses, width * groups, width, whole_rows, 0, wide, prefetch=len(streamed) == 1)
    return Layout(kind, shape, operands)


def _collapsed(kernel: Kernel) -> list[View]:
    """Return every operand over the axes of the kernel's loop."""
    operands = kernel.operands
    sizes, strides = zip(*kernel.loop() or [Axis(1, (1,) * len(operands))], strict=True)
    by_operand = zip(*strides, strict=True)
    return [View(x.dtype, sizes, own, x.device, x.alignment) for x, own in zip(operands, by_operand, strict=True)]


@lru_cache(maxsize=256)
def _body(ir: IR) -> tuple[int, bool]:
    """Return how many modes a kernel applies, and whether it looks any up in a table."""
    return sum(node.op.is_mode and node.op is not ops.GEN_INDEX for node in ir.nodes), bool(lookups(ir))


@lru_cache(maxsize=256)
def _is_float32_chain(ir: IR) -> bool:
    """Whether it computes several float32 functions. Each waits for the last, unless a block has many vectors."""
    functions = {index for index, node in enumerate(ir.nodes) if node.is_approximate and node.dtype is DataType.FLOAT32}
    return len(functions - lookups(ir).keys()) > 1


def _access(view: View, width: int, whole_rows: bool) -> Access:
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


def _runs_along(view: View, axis: int) -> bool:
    return 0 < abs(view.strides[axis]) < abs(view.strides[-1]) and abs(view.strides[axis]) <= 2


def _cross_axis(inputs: list[View]) -> int | None:
    """An axis other than the last along which an input runs, if both are long enough for tiles."""
    for view in inputs:
        for axis, size in enumerate(view.shape[:-1]):
            if _runs_along(view, axis) and min(size, view.shape[-1]) >= _LEAST_TILED_AXIS:
                return axis
    return None


def _tiled(operands: list[View], inputs: int, cross: int, wide: bool, small_body: bool) -> Layout:
    last = len(operands[0].shape) - 1
    order = [*(axis for axis in range(last) if axis != cross), cross, last]
    shape = tuple(operands[0].shape[axis] for axis in order)
    operands = [view._replace(shape=shape, strides=tuple(view.strides[axis] for axis in order)) for view in operands]
    accesses = tuple(
        Access.TRANSPOSED
        if index < inputs and _runs_along(view, -2)
        else Access.STRIDED
        if any(view.strides)
        else Access.UNIFORM
        for index, view in enumerate(operands)
    )
    tile = 64 if small_body and all(view.dtype.itemsize <= 4 for view in operands) else 32
    return Layout(
        LayoutClass(len(shape), accesses, tile * tile // _TILE_THREADS, tile=tile, wide_index=wide), shape, operands
    )
