"""Solves the layout of a kernel with reductions. `include/reduce/nest.h` explains its two loops and its terms."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._codegen.kernel import Axis, Kernel, merged_axes
from pwgraph._codegen.loop import (
    CPU_LANES,
    CPU_RANK,
    Access,
    Layout,
    LayoutClass,
    access_of,
    ceil_div,
    needs_wide_index,
    over_axes,
    packed,
)
from pwgraph._core.dtypes import KIND, DataType, Kind
from pwgraph._core.views import VECTOR_BYTES, View
from pwgraph._ir import IR
from pwgraph._ops import ops

_FEW_ROWS = 16
"""With fewer, most lanes would be idle if each had a row."""
_CPU_SHORT_ROW, _GPU_SHORT_ROW = 32, 8
_CPU_KEPT_STEPS, _GPU_FEW_STEPS, _GPU_MANY_STEPS = 128, 4, 8
_LARGEST_TEAM, _LEAST_THREADS, _USUAL_THREADS, _COLUMN_TEAMS = 512, 128, 256, 16
_LEAST_SHARED_COLUMN, _MANY_COLUMNS = 64, 1024
_LONG_ROW_VECTORS = 4096
_BYTES_AHEAD = 1 << 21
_FEW_NODES, _COLUMN_BLOCKS = 32, 4
_FLOAT64_WORDS, _FLOAT32_WORDS = 73, 16
_MOST_STACK_WORDS = 160
"""Of a GPU thread's exact sums. The driver reserves that memory for every thread that can be resident."""


class Parallelism(NamedTuple):
    """How much work a device needs at once."""

    enough_groups: int
    """With fewer, rows are cut into chunks."""
    tasks: int
    """How many chunks there are then in all, at most."""
    least_steps: int
    """In a chunk."""


CPU_PARALLELISM, GPU_PARALLELISM = Parallelism(32, 64, 512), Parallelism(256, 1024, 8)
_GPU_COLUMNS = Parallelism(256, 512, 8)
_CPU_COLUMNS = Parallelism(1024, 2048, 256)
"""Each step down a column lands on another page. In short chunks, the next columns find those pages still at hand."""


class NestClass(NamedTuple):
    """All that the source of a kernel with reductions depends on. It holds no size."""

    lane_loop: LayoutClass
    """The loop that the lanes run along."""
    per_row: tuple[bool, ...]
    """For each operand, whether it has one element for each row."""
    along_rows: bool
    splits: bool
    kept_steps: int
    """A row has at most this many steps, so a pass can keep values for the next. It is 0 for a longer row."""
    team: int = 1
    threads: int = 1
    streamed: tuple[int, ...] = ()
    """On a GPU, the inputs that are laid out like the largest operand. The others are likely to be in a cache."""
    unroll: int = 1
    """How many steps of a longer row a GPU thread has in flight."""
    least_blocks: int = 1
    """The compiler is to leave registers for so many blocks on each multiprocessor."""

    def __str__(self) -> str:
        lanes = "along each row" if self.along_rows else "across the rows"
        return f"{self.lane_loop}, {lanes}{', in chunks' if self.splits else ''}"


class Nest(NamedTuple):
    """The loops of a kernel with reductions: one over the rows, and one within a row."""

    kind: NestClass
    rows: Layout
    row: Layout
    groups: int
    chunks: int
    steps: int
    ahead: tuple[int, int] = (0, 0)
    """How many elements ahead a GPU prefetches the streamed inputs, and the offset at which it stops."""

    def words(self, phase: int = 0) -> list[int]:
        """Return the struct `Nest`, up to its fixed words."""
        counts = [phase, self.groups, self.chunks, ceil_div(self.steps, self.chunks), self.steps, *self.ahead]
        return [*counts, *self.rows.words(), 0, *self.row.words(), 0]

    def launches(self) -> list[tuple[int, list[int]]]:
        """Return the size of the grid and the words, for each launch on a GPU."""
        phases = range(4 if self.kind.splits else 1)
        return [(self.groups * (1 if phase % 2 else self.chunks), self.words(phase)) for phase in phases]

    def describe_resized(self, size: int) -> tuple[int, int, bytes]:
        """Do what a `Resizer` does, for the outermost axis of the loop over rows."""
        kind, rows, row, _, chunks, steps, (ahead, end) = self
        if end and kind.streamed:
            end += (size - rows.shape[rows.outer_axis]) * rows.operands[kind.streamed[0]].strides[rows.outer_axis]
        rows = rows.resized(size)
        groups = ceil_div(math.prod(rows.shape), kind.threads // kind.team)
        words = Nest(kind, rows, row, groups, chunks, steps, (ahead, max(end, 0))).words()
        return math.prod(rows.shape + row.shape), groups, packed(words)

    def scratch_words(self, ir: IR) -> int:
        """Return the size of the scratch memory that the kernel takes if it is split."""
        kind = self.kind
        rows = self.groups * (kind.threads // kind.team) * (1 if kind.along_rows else kind.lane_loop.lanes)
        return rows * (3 * self.chunks * sum(node.op.is_reduction for node in ir.nodes) + _exact_words(ir))


def levels(ir: IR) -> list[int]:
    """Return, for each node, how many passes over its row must end before it is known."""
    found: list[int] = []
    for node in ir.nodes:
        found.append(max([found[arg] for arg in node.args], default=0) + node.op.is_reduction)
    return found


def pass_count(ir: IR, per_row: Sequence[bool]) -> int:
    """Return how many passes over a row a kernel makes. An output that spans the row is stored by one."""
    level, outputs = levels(ir), zip(ir.outputs, per_row[-len(ir.outputs) :], strict=True)
    return max(level[index] + (not is_per_row) for index, is_per_row in outputs)


class _Loops:
    """A kernel's axes, parted into those that count the rows and those within a row."""

    def __init__(self, kernel: Kernel, short_row: int) -> None:
        self._kernel = kernel
        self.keeps_order = any(x.op is ops.REDUCE_PROD and KIND[x.dtype] is Kind.FLOAT for x in kernel.ir.nodes)
        axes, count = kernel.axes(), len(kernel.operands)
        inner = [axis for axis, is_reduced in zip(axes, kernel.reduced, strict=True) if is_reduced]
        outer = [axis for axis, is_reduced in zip(axes, kernel.reduced, strict=True) if not is_reduced]
        indices = range(len(kernel.inputs), count - len(kernel.outputs))
        arrays = [n for n in range(count) if n not in indices]
        self._largest_first = sorted(arrays, key=lambda n: -math.prod(x.size for x in axes if x.strides[n]))
        self.outer = merged_axes(self._in_memory_order(outer)) or [Axis(1, (0,) * count)]
        self.inner = merged_axes(inner if self.keeps_order else self._in_memory_order(inner))
        self.rows, self.length = (math.prod(axis.size for axis in loop) for loop in (outer, inner))
        self.per_row = tuple(not any(axis.strides[n] for axis in inner) for n in range(count))
        self.passes = pass_count(kernel.ir, self.per_row)
        within, between = (abs(loop[-1].strides[self._largest_first[0]]) for loop in (self.inner, self.outer))
        are_columns = self.rows >= _FEW_ROWS and (0 < between < within or self.length < short_row)
        self.along_rows = not (are_columns or self.keeps_order)

    def _in_memory_order(self, axes: list[Axis]) -> list[Axis]:
        lead = next((n for n in self._largest_first if all(axis.strides[n] for axis in axes)), None)
        return axes if lead is None else sorted(axes, key=lambda axis: -abs(axis.strides[lead]))

    def streamed(self) -> tuple[int, ...]:
        axes, lead = self.outer + self.inner, self._largest_first[0]
        inputs = range(len(self._kernel.inputs))
        return tuple([n for n in inputs if not self.per_row[n] and all(x.strides[n] == x.strides[lead] for x in axes)])

    def ahead(self) -> tuple[int, int]:
        lead = self._kernel.operands[self._largest_first[0]]
        return _BYTES_AHEAD // lead.dtype.itemsize, max(lead.reach[1] - _BYTES_AHEAD, 0) // lead.dtype.itemsize

    def lane_views(self) -> list[View]:
        """Return the operands over the loop of the lanes, with the alignment that every step of the other one has."""
        lanes, fixed = (self.inner, self.outer) if self.along_rows else (self.outer, self.inner)
        return [
            x._replace(alignment=math.gcd(x.alignment, *(axis.strides[n] * x.dtype.itemsize for axis in fixed)))
            for n, x in enumerate(over_axes(self._kernel.operands, lanes))
        ]

    def groups_and_steps(self, lanes: int, team: int = 1, threads: int = 1) -> tuple[int, int]:
        rows_in_group = threads // team * (1 if self.along_rows else lanes)
        return ceil_div(self.rows, rows_in_group), ceil_div(self.length, team * (lanes if self.along_rows else 1))

    def nest(self, kind: NestClass, parallelism: Parallelism) -> Nest:
        lane_loop = kind.lane_loop
        groups, steps = self.groups_and_steps(lane_loop.lanes, kind.team, kind.threads)
        chunks = 1
        if self.passes == 1 and groups < parallelism.enough_groups and not self.keeps_order:
            chunks = max(min(parallelism.tasks // groups, steps // parallelism.least_steps), 1)
        rows, row = (over_axes(self._kernel.operands, loop, lane_loop.rank) for loop in (self.outer, self.inner))
        layouts = Layout(lane_loop, rows[0].shape, rows), Layout(lane_loop, row[0].shape, row)
        return Nest(kind._replace(splits=chunks > 1), *layouts, groups, chunks, steps)


def cpu_nest(kernel: Kernel) -> Nest:
    loops = _Loops(kernel, _CPU_SHORT_ROW)
    accesses = tuple(access_of(view, 1, whole_rows=False) for view in loops.lane_views())
    are_long_columns = not loops.along_rows and loops.length > _CPU_KEPT_STEPS and loops.rows >= _MANY_COLUMNS
    lanes = 2 * CPU_LANES if are_long_columns else CPU_LANES
    lane_loop = LayoutClass(max(CPU_RANK, len(loops.outer), len(loops.inner)), accesses, lanes)
    keeps = loops.passes > 1 and loops.groups_and_steps(lanes)[1] <= _CPU_KEPT_STEPS
    kind = NestClass(lane_loop, loops.per_row, loops.along_rows, False, _CPU_KEPT_STEPS if keeps else 0)
    return loops.nest(kind, _CPU_COLUMNS if are_long_columns else CPU_PARALLELISM)


def gpu_nest(kernel: Kernel) -> Nest:
    loops = _Loops(kernel, _GPU_SHORT_ROW)
    views, first_output = loops.lane_views(), len(kernel.inputs) + len(kernel.indices)
    arrays = [n for n in range(len(views)) if not len(kernel.inputs) <= n < first_output and any(views[n].strides)]
    lanes = VECTOR_BYTES // max([2, *(views[n].dtype.itemsize for n in arrays if not loops.per_row[n])])
    while not loops.along_rows and lanes > 2 and lanes * _exact_words(kernel.ir) > _MOST_STACK_WORDS:
        lanes //= 2
    vectors = (Access.DENSE, Access.ROW_VECTOR)
    takes_vectors = views[0].shape[-1] % lanes == 0 and all(
        access_of(views[n], lanes, True) in vectors if n >= first_output else abs(views[n].strides[-1]) <= 1
        for n in arrays
    )
    width = lanes if takes_vectors else 1
    accesses = tuple(access_of(view, width, True) for view in views)
    rank = max(len(loops.outer), len(loops.inner))
    lane_loop = LayoutClass(rank, accesses, lanes, width, True, wide_index=needs_wide_index(kernel.operands))
    kind = NestClass(lane_loop, loops.per_row, loops.along_rows, False, 0, streamed=loops.streamed())
    if not loops.along_rows:
        return loops.nest(_with_column_teams(kind, loops, kernel.ir), _GPU_COLUMNS)
    return loops.nest(_with_row_teams(kind, loops, kernel.ir), GPU_PARALLELISM)._replace(ahead=loops.ahead())


def _exact_words(ir: IR) -> int:
    """Return the size of one row's exact sums, as `fixed_point.h` has them, with a flag for each."""
    return sum(_FLOAT64_WORDS if dtype is DataType.FLOAT64 else _FLOAT32_WORDS for dtype in _float_sums(ir))


def _float_sums(ir: IR) -> list[DataType]:
    return [x.dtype for x in ir.nodes if x.op in (ops.REDUCE_SUM, ops.REDUCE_MEAN) and KIND[x.dtype] is Kind.FLOAT]


def _with_row_teams(kind: NestClass, loops: _Loops, ir: IR) -> NestClass:
    """Choose the teams for rows. A small one shares the cost of combining among more elements for each thread."""
    lanes, sums = kind.lane_loop.lanes, _float_sums(ir)
    vectors = ceil_div(loops.length, lanes)
    most_steps, largest = _GPU_FEW_STEPS, _LEAST_THREADS
    if loops.passes > 1:
        largest = _LARGEST_TEAM
        if len(kind.streamed) == 1 and (len(sums) > 1 or vectors > _GPU_FEW_STEPS * _LEAST_THREADS):
            largest = _USUAL_THREADS
            most_steps = _GPU_MANY_STEPS * (2 if DataType.FLOAT64 in sums else 1)
    # A team is as small as can hold its row, but not so small that its loads leave most of a cache line unused.
    team = _power_of_two(max(ceil_div(vectors, most_steps), min(vectors, 8)))
    if team <= largest:
        return kind._replace(kept_steps=ceil_div(vectors, team), team=team, threads=max(team, _LEAST_THREADS))
    if loops.passes > 1:
        team = _LARGEST_TEAM if vectors > _LONG_ROW_VECTORS else _USUAL_THREADS
    else:
        team = _USUAL_THREADS if vectors >= _LONG_ROW_VECTORS // 2 else _LEAST_THREADS
    return kind._replace(team=team, threads=team, unroll=4)


def _with_column_teams(kind: NestClass, loops: _Loops, ir: IR) -> NestClass:
    if loops.keeps_order or loops.length < _LEAST_SHARED_COLUMN:
        kept_steps = loops.length if loops.length <= _GPU_FEW_STEPS else 0
        return kind._replace(kept_steps=kept_steps, threads=_LEAST_THREADS, unroll=2)
    teams = min(_power_of_two(ceil_div(loops.rows, kind.lane_loop.lanes)), _COLUMN_TEAMS)
    return kind._replace(
        team=_USUAL_THREADS // teams,
        threads=_USUAL_THREADS,
        unroll=1 if len(kind.streamed) > 1 else 4,
        least_blocks=_COLUMN_BLOCKS if len(ir.nodes) <= _FEW_NODES else 1,
    )


def _power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()
