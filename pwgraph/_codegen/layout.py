"""Solves a kernel's layout: the order of the loop's axes, and how each operand is reached."""

from functools import lru_cache

from pwgraph._codegen.kernel import Axis, Kernel
from pwgraph._codegen.loop import (
    CPU_LANES,
    CPU_RANK,
    TILE_THREADS,
    Access,
    Layout,
    LayoutClass,
    Resizer,
    access_of,
    needs_wide_index,
    over_axes,
)
from pwgraph._codegen.nest import Nest, cpu_nest, gpu_nest
from pwgraph._codegen.tables import lookups
from pwgraph._core.dtypes import DataType
from pwgraph._core.views import HOST, VECTOR_BYTES, View
from pwgraph._ir import IR
from pwgraph._ops import ops

_LEAST_LONG_ROW = 1024
_LEAST_TILED_AXIS = 16


def cpu_layout(kernel: Kernel) -> Layout | Nest:
    """Return the loop that runs a scheduled kernel on a CPU."""
    if any(kernel.reduced):
        return cpu_nest(kernel)
    axes = _loop_axes(kernel)
    long_rows = len(axes) == 1 or axes[-1].size >= _LEAST_LONG_ROW
    lanes = 2 * CPU_LANES if long_rows and _is_float32_chain(kernel.ir) else CPU_LANES
    accesses = tuple(access_of(view, 1, whole_rows=False) for view in over_axes(kernel.operands, axes))
    operands = over_axes(kernel.operands, axes, CPU_RANK)
    shape = operands[0].shape
    return Layout(LayoutClass(len(shape), accesses, lanes), shape, operands)


def gpu_layout(kernel: Kernel, may_tile: bool = True) -> Layout | Nest:
    """Return the loop that runs a scheduled kernel on a GPU. With `may_tile`, transposed inputs get tiles."""
    if any(kernel.reduced):
        return gpu_nest(kernel)
    operands = over_axes(kernel.operands, _loop_axes(kernel))
    shape = operands[0].shape
    inputs, outputs = operands[: len(kernel.inputs)], operands[-len(kernel.outputs) :]
    wide = needs_wide_index(operands)
    steps, looks_up = _body(kernel.ir)
    small_body = steps <= 8 and len(operands) <= 4
    cross = _cross_axis(inputs) if may_tile else None
    if cross is not None:
        return _tiled(operands, len(inputs), cross, wide, small_body)

    streamed = [view for view in inputs if all(view.strides)]
    width = VECTOR_BYTES // max(view.dtype.itemsize for view in streamed + outputs)
    whole_rows = len(shape) > 1 and shape[-1] % width == 0
    vectors = {Access.DENSE, Access.ROW_VECTOR}
    if any(abs(x.strides[-1]) > 1 for x in streamed) or any(
        access_of(x, width, whole_rows) not in vectors for x in outputs
    ):
        # Neighbouring threads take neighbouring elements, and each thread several, to keep enough loads in flight.
        width, whole_rows, groups = 1, True, 8 if small_body else 4
    else:
        # A second group keeps more loads in flight, and halves the share of the index arithmetic.
        # With several inputs there are enough already, and its registers would slow a long remainder of 4-byte
        # elements, or leave fewer threads to hide the wait for a table.
        bytes_read = width * sum(view.dtype.itemsize for view in streamed)
        groups = 2 if small_body and (bytes_read <= VECTOR_BYTES or not (width == 4 or looks_up)) else 1
    accesses = tuple(access_of(view, width, whole_rows) for view in operands)
    kind = LayoutClass(len(shape), accesses, width * groups, width, whole_rows, 0, wide, prefetch=len(streamed) == 1)
    return Layout(kind, shape, operands)


def scratch_words(kernel: Kernel) -> int:
    """Return the size of the scratch memory that a kernel takes after its outputs, or 0 if it takes none."""
    layout = (cpu_nest if kernel.device == HOST else gpu_nest)(kernel) if any(kernel.reduced) else None
    return layout.scratch_words(kernel.ir) if layout and layout.kind.splits else 0


def outer_axis(kernel: Kernel) -> tuple[int, object]:
    """Return the size of the outermost axis of a kernel's loop, or of its loop over rows, and all else about them."""
    if not any(kernel.reduced):
        first, *others = _loop_axes(kernel)
        return first.size, (first.strides, others)
    nest = cpu_nest(kernel)
    shape, axis = nest.rows.shape, nest.rows.outer_axis
    strides = [view.strides for view in nest.rows.operands + nest.row.operands]
    return shape[axis], (shape[axis + 1 :], nest.row.shape, strides)


def resizer_of(kernel: Kernel, layout: Layout | Nest) -> Resizer | None:
    """Return a layout's `Resizer`, or None if its class might not serve an outermost axis of up to twice the size."""
    if any(max(view.size, *map(abs, view.reach)) >= 2**30 for view in kernel.operands):  # The index might get wide.
        return None
    if isinstance(layout, Nest):
        return layout.describe_resized if layout.kind.along_rows and not layout.kind.splits else None
    return None if layout.kind.tile else layout.resizer()


def _loop_axes(kernel: Kernel) -> list[Axis]:
    """Return the axes of the kernel's loop. One of a single element gets an axis too."""
    return kernel.loop() or [Axis(1, (1,) * len(kernel.operands))]


@lru_cache(maxsize=256)
def _body(ir: IR) -> tuple[int, bool]:
    """Return how many modes a kernel applies, and whether it looks any up in a table."""
    return sum(node.op.is_mode and node.op is not ops.GEN_INDEX for node in ir.nodes), bool(lookups(ir))


@lru_cache(maxsize=256)
def _is_float32_chain(ir: IR) -> bool:
    """Return whether it computes several float32 functions. Those wait for each other unless a block is long."""
    functions = {index for index, node in enumerate(ir.nodes) if node.is_approximate and node.dtype is DataType.FLOAT32}
    return len(functions - lookups(ir).keys()) > 1


def _runs_along(view: View, axis: int) -> bool:
    return 0 < abs(view.strides[axis]) < abs(view.strides[-1]) and abs(view.strides[axis]) <= 2


def _cross_axis(inputs: list[View]) -> int | None:
    """Return an axis other than the last along which an input runs, if both are long enough for tiles."""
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
        LayoutClass(len(shape), accesses, tile * tile // TILE_THREADS, tile=tile, wide_index=wide), shape, operands
    )
