"""Presents a kernel's arrays in the one form that cuDNN computes correctly: batches of row-major matrices.

cuDNN builds plans for more than that, and then reads the wrong elements: with a step along the innermost axis, with
gaps in four or five axes or in a broadcast operand, or with a column that is broadcast over the batch. So no such form
is ever shown to it.
"""

import itertools
import math
from typing import NamedTuple

from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.shapes import Shape
from pwgraph._core.views import VECTOR_BYTES
from pwgraph._ops import ops

MAX_ELEMENTS = 2**31 - 1
MAX_BATCH = 2**16 - 1
MAX_COLUMNS = 2**19
"""Beyond these two a plan builds, and then can fail at the launch."""
MAX_LAUNCHES = 256
ROW = 8192
"""A longer vector is folded into rows."""
_SHORTEST_ROW = 64


class Piece(NamedTuple):
    """A part of the work that is one plan."""

    dims: Shape
    """Batches, rows and columns."""
    steps: tuple[tuple[int, ...], ...]
    """The strides of each input and then each output; 0 where it is broadcast."""
    axes: dict[int, int]
    """For each GEN_INDEX node, its axis in `dims`."""
    offsets: tuple[tuple[int, ...], ...]
    """For each launch, where each array starts, in bytes."""


class _Axis(NamedTuple):
    size: int
    steps: tuple[int, ...]
    """Each array's stride."""
    counted_by: tuple[int, ...] = ()
    """The GEN_INDEX nodes along it."""


def arrange(kernel: Kernel) -> list[Piece]:
    """Return the pieces of a kernel, or none if its outputs are empty. Raise `Refusal` if cuDNN cannot take it."""
    shapes = {view.shape for view in kernel.outputs}
    if len(shapes) > 1:
        raise Refusal("the outputs differ in shape, and a cuDNN graph is one loop")
    [shape] = shapes
    if math.prod(shape) == 0:
        return []
    views = kernel.inputs + kernel.outputs
    if any(view.reach[1] // view.dtype.itemsize > MAX_ELEMENTS for view in views):
        raise Refusal("an array spans 2^31 elements or more, which cuDNN does not take")
    if any(view.alignment < VECTOR_BYTES for view in views):
        raise Refusal(f"an array does not start at a multiple of {VECTOR_BYTES} bytes, as cuDNN expects")
    axes = _axes(kernel)
    if any(step < 0 for axis in axes for step in axis.steps):
        raise Refusal("an array has a negative stride, which cuDNN does not take")
    if axes and max(axes[-1].steps) > 1:
        axes.append(_Axis(1, (0,) * len(views)))
    if len(axes) == 1 and not axes[0].counted_by:
        return [_piece(kernel, part, start) for part, start in _folded(axes[0])]
    return [_piece(kernel, axes, (0,) * len(views))]


def _axes(kernel: Kernel) -> list[_Axis]:
    """Return the kernel's loop, with the arrays apart from the indices."""
    first, counters = len(kernel.inputs), kernel.ir.indices_of(ops.GEN_INDEX)
    return [
        _Axis(
            size,
            steps[:first] + steps[first + len(counters) :],
            tuple(index for index, step in zip(counters, steps[first:], strict=False) if step),
        )
        for size, steps in kernel.loop()
    ]


def _times(steps: tuple[int, ...], factor: int) -> tuple[int, ...]:
    return tuple(step * factor for step in steps)


def _folded(axis: _Axis) -> list[tuple[list[_Axis], tuple[int, ...]]]:
    """Cut a vector into rows and a remainder. Each part comes with the element at which each array starts."""
    first = _times(axis.steps, 0)
    if axis.size <= ROW:
        return [([axis], first)]
    width = next((n for n in range(ROW, 0, -_SHORTEST_ROW) if axis.size % n == 0), ROW)
    rows, rest = divmod(axis.size, width)
    body = [_Axis(rows, _times(axis.steps, width)), axis._replace(size=width)]
    tail = [([axis._replace(size=rest)], _times(axis.steps, rows * width))] if rest else []
    return [(body, first), *tail]


def _piece(kernel: Kernel, axes: list[_Axis], start: tuple[int, ...]) -> Piece:
    views = kernel.inputs + kernel.outputs
    counted = {value for axis in axes for value in axis.counted_by}
    always_zero = tuple(index for index in kernel.ir.indices_of(ops.GEN_INDEX) if index not in counted)
    kept = 3 if len(axes) >= 3 and not always_zero and _is_batch(*axes[-3:]) else 2
    looped, axes = axes[:-kept], axes[-kept:]
    axes = [_Axis(1, (0,) * len(views), always_zero)] * (3 - len(axes)) + axes
    if axes[-1].size > MAX_COLUMNS:
        raise Refusal(f"the innermost axis cannot be folded, and is longer than the {MAX_COLUMNS} that cuDNN launches")
    if math.prod(axis.size for axis in looped) > MAX_LAUNCHES or any(axis.counted_by for axis in looped):
        raise Refusal(f"cuDNN works on row-major matrices, and this layout is more than {MAX_LAUNCHES} of them")
    offsets = tuple(
        tuple(sum(steps) * view.dtype.itemsize for view, *steps in zip(views, start, *moves, strict=True))
        for moves in itertools.product(*([_times(axis.steps, n) for n in range(axis.size)] for axis in looped))
    )
    if any(offset % VECTOR_BYTES for launch in offsets for offset in launch):
        raise Refusal(
            f"cuDNN works on row-major matrices, and those here do not start at multiples of {VECTOR_BYTES} bytes"
        )
    return Piece(
        tuple(axis.size for axis in axes),
        tuple(zip(*(axis.steps for axis in axes), strict=True)),
        {value: position for position, axis in enumerate(axes) for value in axis.counted_by},
        offsets,
    )


def _is_batch(batch: _Axis, rows: _Axis, columns: _Axis) -> bool:
    """Return whether each array is a single element, a packed row for each batch, or a matrix for each."""
    return batch.size <= MAX_BATCH and all(
        steps in ((0, 0, 0), (columns.size, 0, 1)) or (steps[2] == 1 and steps[0] >= steps[1] * rows.size > 0)
        for steps in zip(batch.steps, rows.steps, columns.steps, strict=True)
    )


def described(dims: Shape, steps: tuple[int, ...]) -> tuple[Shape, tuple[int, ...]]:
    """Return a tensor's dims and strides. A broadcast axis has size 1, and the stride of a packed tensor."""
    sizes = tuple(size if step else 1 for size, step in zip(dims, steps, strict=True))
    strides, reach = list(steps), 1
    for axis in reversed(range(len(dims))):
        strides[axis] = steps[axis] if sizes[axis] > 1 else reach
        if strides[axis] < reach:
            raise Refusal("an array's axes are in another order than the first output's, which cuDNN does not take")
        reach = strides[axis] * sizes[axis]
    if sizes != dims and reach != math.prod(sizes):
        raise Refusal("a broadcast operand has gaps between its elements, which cuDNN would not skip")
    return sizes, tuple(strides)
