"""Cuts IR that is not pointwise into kernels.

Axes of size 1 play no part here, so SQUEEZE and UNSQUEEZE cost nothing. A kernel loops over a domain, and all its
reductions run along the same axes of that. A node is placed in the domain by naming a domain axis for each of its own.
A reduction that does not fit the domain is stored by an earlier kernel, which never stores its operand.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.layout import cpu_layout, gpu_layout
from pwgraph._codegen.loop import CPU_LANES
from pwgraph._codegen.nest import CPU_PARALLELISM, GPU_PARALLELISM, Nest
from pwgraph._codegen.schedule import MAX_ARRAYS, MAX_STEPS, MAX_WORDS, Schedule, Stage
from pwgraph._core.dtypes import DataType
from pwgraph._core.shapes import Shape, axes_size
from pwgraph._core.views import HOST, View, packed_strides
from pwgraph._core.walk import dependencies
from pwgraph._ir import Builder, Node
from pwgraph._ir.builder import LEAVES
from pwgraph._ops import ops

_RECOMPUTED = LEAVES | {ops.GEN_INDEX, ops.COUNT, ops.CAST, ops.BROADCAST, ops.SQUEEZE, ops.UNSQUEEZE}
"""Each kernel that reads such a node has a copy of it."""
_MAX_REDUCTIONS = 12
_LEAST_SPLIT_WORK = 1 << 16
"""In the elements of a group of rows. Below it, more kernels cost more than the idle threads do."""

Placement: TypeAlias = tuple[int, ...]
"""For each axis of a node that has another size than 1, an axis of the domain."""


class _Domain(NamedTuple):
    sizes: Shape
    reduced: tuple[bool, ...]

    @property
    def outer(self) -> Placement:
        return tuple([axis for axis, is_reduced in enumerate(self.reduced) if not is_reduced])

    @property
    def inner(self) -> Placement:
        return tuple([axis for axis, is_reduced in enumerate(self.reduced) if is_reduced])

    @property
    def row_shape(self) -> Shape:
        return tuple([self.sizes[axis] for axis in self.inner])


class _Use(NamedTuple):
    node: int
    placement: Placement
    may_reduce: bool
    """The reductions that it depends on may be computed in this kernel."""


class _Root(NamedTuple):
    """A node that a kernel stores."""

    domain: _Domain
    use: _Use
    reads: dict[_Use, list[_Use] | None]
    """Each use that it needs, in order, with those that it is computed from, or None if it is loaded."""

    def loads(self) -> list[_Use]:
        return [use for use, reads in self.reads.items() if reads is None]


def schedule_regions(whole: Kernel) -> Schedule:
    planner = _Planner(whole)
    outputs = [index for index, view in zip(whole.ir.outputs, whole.outputs, strict=True) if view.size]
    writer = _Writer(whole, planner)
    return writer.schedule([writer.stage(roots) for roots in planner.kernels(outputs)])


class _Planner:
    """Decides what is stored, and by which kernel."""

    def __init__(self, whole: Kernel) -> None:
        self._nodes, self._shapes, self._on_host = whole.ir.nodes, whole.shapes, whole.device == HOST
        self.long_axes = [[axis for axis in range(-len(shape), 0) if shape[axis] != 1] for shape in whole.shapes]
        self._max_arrays = min(MAX_ARRAYS, (MAX_WORDS - 2 * MAX_STEPS) // (2 * max(map(len, self.long_axes)) + 1) - 3)
        self._segments = self._segmented()
        self._row_shapes: list[set[Shape]] = []
        """For each node, those of the reductions that it is computed from without being any larger than they are."""
        for index in range(len(self._nodes)):
            alike = [arg for arg in self._args(index) if len(self.long_axes[arg]) == len(self.long_axes[index])]
            own = [self._own_domain(index).row_shape] if self.reduces(index) else []
            self._row_shapes.append(set(own).union(*(self._row_shapes[arg] for arg in alike)))
        self._roots: dict[int, _Root] = {}

    def reduces(self, index: int) -> bool:
        """Return whether a node is a reduction of more or fewer elements than one."""
        node = self._nodes[index]
        return node.op.is_reduction and self.long_axes[node.args[0]] != self.long_axes[index]

    def _args(self, index: int) -> tuple[int, ...]:
        node = self._nodes[index]
        return node.args[: 0 if node.op is ops.COUNT else 1 if node.op is ops.BROADCAST else None]

    def _sizes(self, index: int) -> Shape:
        return tuple([self._shapes[index][axis] for axis in self.long_axes[index]])

    def _own_domain(self, reduction: int) -> _Domain:
        [operand] = self._nodes[reduction].args
        reduced = [axis not in self.long_axes[reduction] for axis in self.long_axes[operand]]
        return _Domain(self._sizes(operand), tuple(reduced))

    def _segmented(self) -> list[int]:
        """Number runs of nodes that are few enough for one kernel. A value that passes between runs is stored."""
        segments: list[int] = []
        segment, members, reads, reductions = 0, set[int](), set[int](), 0
        for index, node in enumerate(self._nodes):
            if node.op not in _RECOMPUTED:
                sources = self._sources(index)
                is_full = len(members) == MAX_STEPS or reductions + node.op.is_reduction > _MAX_REDUCTIONS
                if is_full or len(reads | (sources - members)) + reductions >= self._max_arrays:
                    segment, members, reads, reductions = segment + 1, set(), set(), 0
                reads |= sources - members
                members.add(index)
                reductions += node.op.is_reduction
            segments.append(segment)
        return segments

    def _sources(self, index: int) -> set[int]:
        """Return the inputs, indices and computed nodes that a node reads, looking through those that are copied."""
        found = dependencies(self._args(index), lambda x: self._args(x) if self._nodes[x].op in _RECOMPUTED else ())
        return {x for x in found if self._nodes[x].op not in _RECOMPUTED - {ops.INPUT, ops.GEN_INDEX}}

    def _is_cut_off(self, index: int, root: int) -> bool:
        op = self._nodes[index].op
        return op is ops.INPUT or (op not in _RECOMPUTED and self._segments[index] != self._segments[root])

    def _operands(self, use: _Use) -> list[_Use]:
        """Return the uses of the operands of a node that does not reduce."""
        if self._nodes[use.node].op.shape_rule:
            return [use._replace(node=arg) for arg in self._args(use.node)]
        place = dict(zip(self.long_axes[use.node], use.placement, strict=True))
        return [
            _Use(arg, tuple([place[axis] for axis in self.long_axes[arg]]), use.may_reduce)
            for arg in self._args(use.node)
        ]

    def _needs_chunks(self, domain: _Domain) -> bool:
        """Return whether its rows are too few to keep the device busy. Chunks allow only one pass in a kernel."""
        rows = math.prod(domain.sizes[axis] for axis in domain.outer)
        together = 1 if domain.reduced[-1] else min(rows, CPU_LANES)
        enough = (CPU_PARALLELISM if self._on_host else GPU_PARALLELISM).enough_groups
        return rows < enough * together and together * math.prod(domain.row_shape) >= _LEAST_SPLIT_WORK

    def _domain_for(self, root: int) -> _Domain:
        """Return the largest domain of a reduction whose kernel could store the root, or else the root's own."""
        sizes = self._sizes(root)
        start, candidates = _Use(root, tuple(range(len(sizes))), True), []

        def operands(use: _Use) -> list[_Use]:
            if self._is_cut_off(use.node, root):
                return []
            if not self.reduces(use.node):
                return self._operands(use)
            domain = self._own_domain(use.node)
            spans_rows = domain.sizes == sizes and domain.outer == use.placement and not self._needs_chunks(domain)
            if spans_rows or use.placement == start.placement:
                candidates.append(domain)
            return []

        dependencies([start], operands)
        pointwise = _Domain(sizes, (False,) * len(sizes))
        return max(candidates, key=lambda domain: math.prod(domain.sizes), default=pointwise)

    def _root(self, root: int) -> _Root:
        domain = self._domain_for(root)
        is_per_row = len(self.long_axes[root]) < len(domain.sizes)
        start = _Use(root, domain.outer if is_per_row else tuple(range(len(domain.sizes))), any(domain.reduced))
        reads: dict[_Use, list[_Use] | None] = {}

        def operands(use: _Use) -> list[_Use]:
            shapes = self._row_shapes[use.node]
            fits = use.may_reduce and use.placement == domain.outer and shapes == {domain.row_shape}
            if self._is_cut_off(use.node, root) or (shapes and not fits and use != start and not spans(use)):
                reads[use] = None
            elif self.reduces(use.node):
                outer, inner = iter(domain.outer), iter(domain.inner)
                placement = tuple([next(inner if x else outer) for x in self._own_domain(use.node).reduced])
                reads[use] = [_Use(self._nodes[use.node].args[0], placement, not self._needs_chunks(domain))]
            else:
                reads[use] = self._operands(use)
            return reads[use] or []

        def spans(use: _Use) -> bool:
            """A node as large as the root is computed here, from the results of its reductions, and not stored."""
            return len(use.placement) >= len(start.placement) and not self.reduces(use.node)

        return _Root(domain, start, {use: reads[use] for use in dependencies([start], operands)})

    def _stored_by(self, root: int) -> list[int]:
        """Return the nodes that earlier kernels must store for a root."""
        if root not in self._roots:
            self._roots[root] = self._root(root)
        loaded = [use.node for use in self._roots[root].loads()]
        return [x for x in loaded if self._nodes[x].op is not ops.INPUT and 0 not in self._shapes[x]]

    def kernels(self, outputs: Sequence[int]) -> list[list[_Root]]:
        """Return the roots of each kernel, in the order of the launches."""
        waves: dict[int, int] = {}
        for index in dependencies(outputs, self._stored_by):
            waves[index] = max([waves[stored] + 1 for stored in self._stored_by(index)], default=0)
        awaited = {stored for index in waves for stored in self._stored_by(index)}
        groups: dict[tuple[int, int, _Domain], list[_Root]] = {}
        # A root joins a kernel that loops over the same elements. One that nothing waits for may join a later one.
        for index in sorted(waves, key=lambda x: (not any(self._roots[x].domain.reduced), -waves[x])):
            root, key = self._roots[index], (waves[index], self._segments[index], self._roots[index].domain)
            for wave, segment, domain in groups:
                is_alike = domain == root.domain if any(root.domain.reduced) else domain.sizes == root.domain.sizes
                is_in_time = wave == waves[index] or (wave > waves[index] and index not in awaited)
                if is_alike and is_in_time and segment == self._segments[index]:
                    key = wave, segment, domain
                    break
            groups.setdefault(key, []).append(root._replace(domain=key[2]))
        return [part for key in sorted(groups) for part in self._within_limits(groups[key])]

    def _within_limits(self, roots: list[_Root]) -> list[list[_Root]]:
        parts: list[list[_Root]] = []
        arrays: set[tuple[int, Placement]] = set()
        for root in sorted(roots, key=lambda root: root.use.node):
            own = {(use.node, use.placement) for use in [root.use, *root.loads()]}
            if not parts or len(arrays | own) > self._max_arrays:
                parts.append([])
                arrays = set()
            parts[-1].append(root)
            arrays |= own
        return parts


class _Writer:
    """Gives each kernel its own IR and views, and collects the temporaries."""

    def __init__(self, whole: Kernel, planner: _Planner) -> None:
        ir = whole.ir
        self._whole, self._planner = whole, planner
        self._views = [*whole.inputs, *whole.outputs]
        self._arrays = {index: array for array, index in enumerate([*ir.inputs, *ir.outputs])}
        self._indices = dict(zip(ir.indices_of(ops.GEN_INDEX), whole.indices, strict=True))
        self._scalars = {x: n for n, x in enumerate([*ir.indices_of(ops.SCALAR), *ir.indices_of(ops.COUNT)])}

    def schedule(self, stages: list[Stage]) -> Schedule:
        whole = self._whole
        counts = [axes_size(whole.shapes[x.args[0]], x.axes) for x in whole.ir.nodes if x.op is ops.COUNT]
        return Schedule(stages, self._views[len(whole.inputs) + len(whole.outputs) :], tuple(counts))

    def _temporary(self, dtype: DataType, shape: Shape) -> int:
        self._views.append(View(dtype, shape, packed_strides(shape), self._whole.device))
        return len(self._views) - 1

    def _array(self, index: int) -> int:
        if index not in self._arrays:
            self._arrays[index] = self._temporary(self._whole.ir.nodes[index].dtype, self._whole.shapes[index])
        return self._arrays[index]

    def _placed(self, view: View, use: _Use, domain: _Domain) -> View:
        """With a stride of 0 along an empty row, an array would pass for one that has an element for each row."""
        strides = [view.strides[axis] if view.shape[axis] else 1 for axis in self._planner.long_axes[use.node]]
        steps = dict(zip(use.placement, strides, strict=True))
        return view._replace(shape=domain.sizes, strides=tuple([steps.get(x, 0) for x in range(len(domain.sizes))]))

    def stage(self, roots: list[_Root]) -> Stage:
        whole, domain, builder = self._whole, roots[0].domain, Builder(self._whole.ir.fast_math)
        known: dict[object, int] = {}
        loads: dict[int, _Use] = {}
        moved: dict[tuple[int, _Use], int] = {}
        indices, scalars, computed = [], [], set()
        for use, n in sorted((use, n) for n, root in enumerate(roots) for use in root.reads):
            reads = roots[n].reads[use]
            node = self._copied(use, None if reads is None else [moved[n, read] for read in reads])
            key = node if node.args else (use.node, use.placement)
            if key not in known:
                known[key] = node.args[0] if node.op is ops.BROADCAST else builder.append(node)
                if node.op is ops.INPUT:
                    loads[known[key]] = use
                elif node.op is ops.GEN_INDEX:
                    indices.append(self._placed(self._indices[use.node], use, domain))
                elif node.op is ops.SCALAR:
                    scalars.append(self._scalars[use.node])
            if node.op not in LEAVES:
                computed.add(use.node)
            moved[n, use] = known[key]
        results = [moved[n, root.use] for n, root in enumerate(roots)]
        uses = [*loads.values(), *(root.use for root in roots)]
        arrays = [self._array(use.node) for use in uses]
        views = [self._placed(self._views[array], use, domain) for array, use in zip(arrays, uses, strict=True)]
        ir = builder.finish(list(loads), results)
        reduced = domain.reduced if any(node.op.is_reduction for node in ir.nodes) else ()
        kernel = Kernel(
            ir, tuple(views[: len(loads)]), tuple(indices), tuple(views[len(loads) :]), whole.device, reduced=reduced
        )
        layout = (cpu_layout if whole.device == HOST else gpu_layout)(kernel)
        if isinstance(layout, Nest) and layout.kind.splits:
            arrays.append(self._temporary(DataType.INT64, (layout.scratch_words(ir),)))
        return Stage(kernel, tuple(arrays), tuple(scalars), tuple(sorted(computed)))

    def _copied(self, use: _Use, args: list[int] | None) -> Node:
        """Return a node as a kernel has it. BROADCAST stands for any that leaves its operand's elements as they are."""
        nodes = self._whole.ir.nodes
        node = nodes[use.node]
        if args is None:
            return Node(ops.INPUT, (), node.dtype)
        if node.op is ops.COUNT:
            return Node(ops.SCALAR, (), node.dtype)
        if self._planner.reduces(use.node):
            return Node(node.op, tuple(args), node.dtype)
        if node.op.shape_rule:
            return Node(ops.BROADCAST if nodes[node.args[0]].dtype is node.dtype else ops.CAST, tuple(args), node.dtype)
        return Node(node.op, tuple(args), node.dtype, node.attrs)
