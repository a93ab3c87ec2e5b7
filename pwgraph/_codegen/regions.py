"""Decides what is stored, for IR that is not pointwise, and which loops compute it. `stages.py` makes kernels of those.

A node that is stored is cut into pieces, on each of which every load is affine. So a view costs nothing, and neither
does a concatenation. A reduction that does not fit a piece's loop is stored by an earlier kernel, which never stores
its operand.
"""

import heapq
import math
from collections.abc import Collection
from typing import NamedTuple

from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.loop import CPU_LANES
from pwgraph._codegen.nest import CPU_PARALLELISM, GPU_PARALLELISM
from pwgraph._codegen.placement import Cut, Domain, Index, Piece, Placement, Refinement, source_of, support
from pwgraph._codegen.schedule import MAX_ARRAYS, MAX_STEPS, MAX_WORDS, is_worth_hoisting
from pwgraph._core.shapes import Shape
from pwgraph._core.views import HOST
from pwgraph._core.walk import dependencies
from pwgraph._ir.builder import LEAVES
from pwgraph._ops import ops
from pwgraph._ops.index_maps import Reshape, ViewMap

_FREE = LEAVES | {ops.GEN_INDEX, ops.COUNT, ops.CAST, ops.BROADCAST, ops.SQUEEZE, ops.UNSQUEEZE}
_MAX_REDUCTIONS = 12
_LEAST_SPLIT_WORK = 1 << 16
"""In the elements of a group of rows. Below it, more kernels cost more than the idle threads do."""
_MOST_CUTS, _RESHAPE_CUTS = 32, 8
"""Of one stored node. A cut for a reshape counts several times, as those come in great numbers if at all."""
_APPROXIMATE_COST, _REDUCTION_COST, _STORE_COST = 10, 64, 32
"""For each element, in units of an addition."""


class Use(NamedTuple):
    """A node at one placement in a loop."""

    node: int
    placement: Placement
    may_reduce: bool
    """The reductions that it depends on may be computed in this kernel."""


class Region(NamedTuple):
    """A piece of a stored node, with all that computes it."""

    stored: int
    domain: Domain
    use: Use
    """Of that node, or of the operand of a reshape, which has the same elements in the same order."""
    reads: dict[Use, list[Use] | None]
    """Each use that it needs, with those that it is computed from, or None if it is loaded."""

    def loads(self) -> list[Use]:
        return [use for use, reads in self.reads.items() if reads is None]


class _Obstacle(Exception):
    """A node that is to be stored, unless a refinement of the piece lets it be computed."""

    def __init__(self, node: int, refinement: Refinement | None = None) -> None:
        self.node, self.refinement = node, refinement


class Planner:
    """Finds the regions of each stored node, and the other nodes that must be stored for those."""

    def __init__(self, whole: Kernel) -> None:
        self._nodes, self._shapes, self._on_host = whole.ir.nodes, whole.shapes, whole.device == HOST
        self.long_axes = [[axis for axis in range(-len(shape), 0) if shape[axis] != 1] for shape in whole.shapes]
        self._counts = [math.prod(shape) for shape in whole.shapes]
        self.segments = self._segmented()
        self._row_lengths: list[set[int]] = []
        """For each node, those of the reductions that it is computed from without being any larger than they are."""
        self._cones: list[int] = []
        """For each node, a mask of itself and all that it is computed from."""
        self._approximate = self._reductions = 0
        for index, node in enumerate(self._nodes):
            cone, lengths = 1 << index, set[int]()
            for arg in self._args(index):
                cone |= self._cones[arg]
                lengths |= self._row_lengths[arg] if self._counts[arg] >= self._counts[index] else set()
            self._cones.append(cone)
            self._row_lengths.append({math.prod(self._own_domain(index).row_shape)} if self.reduces(index) else lengths)
            self._approximate |= node.is_approximate << index
            self._reductions |= self.reduces(index) << index
        self._obstacles: set[int] = set()
        self._regions: dict[int, list[Region]] = {}

    def regions(self, stored: int) -> list[Region]:
        while stored not in self._regions:
            try:
                self._regions[stored] = self._cut_into_regions(stored)
            except _Obstacle as obstacle:
                self._obstacles.add(obstacle.node)
        return self._regions[stored]

    def stored_for(self, stored: int) -> list[int]:
        """Return the nodes that earlier kernels must store."""
        loaded = [use.node for region in self.regions(stored) for use in region.loads()]
        return [x for x in dict.fromkeys(loaded) if self._nodes[x].op is not ops.INPUT and self._counts[x]]

    def reduces(self, index: int) -> bool:
        """Return whether a node is a reduction of more or fewer elements than one."""
        node = self._nodes[index]
        return node.op.is_reduction and self.long_axes[node.args[0]] != self.long_axes[index]

    def fit_one_kernel(self, regions: Collection[Region]) -> bool:
        """Return whether regions of one domain are within a kernel's limits."""
        arrays, steps, rank = set[tuple[int, Placement]](), set[tuple[int, Placement]](), 0
        for region in regions:
            rank = len(region.domain.sizes)
            for use, reads in region.reads.items():
                if reads is None or self._nodes[use.node].op is ops.GEN_INDEX:
                    arrays.add(use[:2])
                elif not (self._is_free(use.node) or self._nodes[use.node].op is ops.REMAP):
                    steps.add(use[:2])
        within = len(steps) <= MAX_STEPS and sum(self.reduces(node) for node, _ in steps) <= _MAX_REDUCTIONS
        return within and len(arrays) + len(regions) <= _max_arrays(rank)

    def _is_free(self, index: int) -> bool:
        """Return whether each kernel that reads a node has a copy of it."""
        node = self._nodes[index]
        return node.op in _FREE or (node.op is ops.REMAP and isinstance(node.attribute, ViewMap))

    def _is_reshape(self, index: int) -> bool:
        return self._nodes[index].op is ops.REMAP and isinstance(self._nodes[index].attribute, Reshape)

    def _args(self, index: int) -> tuple[int, ...]:
        return self._nodes[index].element_args

    def _sizes(self, index: int) -> Shape:
        return tuple([self._shapes[index][axis] for axis in self.long_axes[index]])

    def _own_domain(self, reduction: int) -> Domain:
        [operand] = self._nodes[reduction].args
        reduced = [axis not in self.long_axes[reduction] for axis in self.long_axes[operand]]
        return Domain(self._sizes(operand), tuple(reduced))

    def _segmented(self) -> list[int]:
        """Number runs of nodes that are few enough for one kernel. A value that passes between runs is stored."""
        segments: list[int] = []
        max_arrays = _max_arrays(max(map(len, self.long_axes)))
        segment, members, reads, reductions = 0, set[int](), set[int](), 0
        for index, node in enumerate(self._nodes):
            if not self._is_free(index):
                sources = set() if node.op is ops.REMAP else self._sources(index)  # A piece reads one operand.
                is_full = len(members) == MAX_STEPS or reductions + node.op.is_reduction > _MAX_REDUCTIONS
                if is_full or len(reads | (sources - members)) + reductions >= max_arrays:
                    segment, members, reads, reductions = segment + 1, set(), set(), 0
                reads |= sources - members
                members.add(index)
                reductions += node.op.is_reduction
            segments.append(segment)
        return segments

    def _sources(self, index: int) -> set[int]:
        """Return the inputs, indices and computed nodes that a node reads, looking through those that are free."""
        found = dependencies(self._args(index), lambda x: self._args(x) if self._is_free(x) else ())
        return {x for x in found if not self._is_free(x) or self._nodes[x].op in (ops.INPUT, ops.GEN_INDEX)}

    def _needs_chunks(self, domain: Domain) -> bool:
        """Return whether its rows are too few to keep the device busy. Chunks allow only one pass in a kernel."""
        rows = math.prod(domain.sizes[axis] for axis in domain.outer)
        together = 1 if domain.reduced[-1] else min(rows, CPU_LANES)
        enough = (CPU_PARALLELISM if self._on_host else GPU_PARALLELISM).enough_groups
        return rows < enough * together and together * math.prod(domain.row_shape) >= _LEAST_SPLIT_WORK

    def _cut_into_regions(self, stored: int) -> list[Region]:
        """Refine the loop until every load is affine. Raise an obstacle that is better stored."""
        computed = self._nodes[stored].args[0] if self._is_reshape(stored) else stored
        pending, regions, cuts = [Piece.whole(self._sizes(computed))], [], 0
        while pending:
            piece = pending.pop()
            try:
                if not any(piece.domain.reduced):
                    piece = self._with_rows(stored, computed, piece)
                regions.append(self._region(stored, computed, piece))
            except _Obstacle as obstacle:
                refinement = obstacle.refinement
                if isinstance(refinement, Cut) and obstacle.node != stored:
                    cuts += _RESHAPE_CUTS if self._is_reshape(obstacle.node) else 1
                    if cuts > _MOST_CUTS or piece.domain.reduced[refinement.axis]:
                        raise
                if refinement is None:
                    raise
                # The largest piece goes first, as it decides what is worth storing.
                pending += sorted(refinement.pieces(piece), key=lambda part: math.prod(part.domain.sizes))
        return regions

    def _with_rows(self, stored: int, computed: int, piece: Piece) -> Piece:
        """Return a piece in the largest domain of a reduction whose kernel could store it, or else as it is."""
        if not self._cones[computed] & self._reductions:
            return piece
        sizes, candidates = piece.domain.sizes, []
        for use in self._traced(stored, Use(computed, piece.placement, True), piece.domain, finds_rows=True):
            if self.reduces(use.node) and (use.node == stored or not self._is_cut_off(use.node, stored)):
                own, outer = self._own_domain(use.node), support(use.placement)
                spanning = Domain(sizes, tuple([axis not in outer for axis in range(len(sizes))]))
                if len(outer) == len(sizes):
                    longer = Domain(sizes + own.row_shape, spanning.reduced + (True,) * len(own.row_shape))
                    candidates.append(piece.extended(own if self._sizes(use.node) == sizes else longer))
                elif math.prod(spanning.row_shape) == math.prod(own.row_shape) and not self._needs_chunks(spanning):
                    candidates.append(piece._replace(domain=spanning))
        return max(candidates, key=lambda candidate: math.prod(candidate.domain.sizes), default=piece)

    def _region(self, stored: int, computed: int, piece: Piece) -> Region:
        domain, start = piece.domain, Use(computed, piece.placement, any(piece.domain.reduced))
        region = Region(stored, domain, start, self._traced(stored, start, domain))
        nodes = {use.node for use, reads in region.reads.items() if reads}
        if start.may_reduce and not any(map(self.reduces, nodes)):
            for axis in reversed(domain.inner):
                if axis not in support(start.placement):
                    piece = piece.replacing(axis, 0, [])
            flat = Domain(piece.domain.sizes, (False,) * len(piece.domain.sizes))
            start = Use(computed, piece.placement, False)
            region = Region(stored, flat, start, self._traced(stored, start, flat, may_refine=False))
        if not self.fit_one_kernel([region]):
            mask = sum(1 << node for node in nodes)
            halves = [node for node in nodes if node != stored and not self._is_free(node)]
            raise _Obstacle(min(halves, key=lambda x: abs(2 * (self._cones[x] & mask).bit_count() - len(nodes))))
        return region

    def _traced(
        self, stored: int, start: Use, domain: Domain, finds_rows: bool = False, may_refine: bool = True
    ) -> dict[Use, list[Use] | None]:
        """Follow a use to its loads, or with `finds_rows` to the nearest reductions. Each node follows its readers."""
        reads: dict[Use, list[Use] | None] = {}
        waiting, queue = {start.node: {start: None}}, [-start.node]
        while queue:
            node = -heapq.heappop(queue)
            uses = waiting.pop(node)
            is_loaded = node != stored and self._is_cut_off(node, stored)
            if node != stored and not is_loaded and self._is_worth_storing(node, uses, domain, not finds_rows):
                raise _Obstacle(node)
            for use in uses:
                if is_loaded or (self.reduces(node) if finds_rows else not self._fits(use, start, domain)):
                    reads[use] = None
                    continue
                try:
                    reads[use] = operands = self._operands(use, domain)
                except Refinement as refinement:
                    # A traceback would tie the callers' frames, and so their arrays, into a cycle.
                    raise _Obstacle(node, refinement.with_traceback(None) if may_refine else None) from None
                for operand in operands:
                    if operand.node not in waiting:
                        heapq.heappush(queue, -operand.node)
                    waiting.setdefault(operand.node, {})[operand] = None
        return reads

    def _is_cut_off(self, index: int, stored: int) -> bool:
        op = self._nodes[index].op
        if op is ops.INPUT or index in self._obstacles or (op is ops.REMAP and not self._counts[index]):
            return True
        return not self._is_free(index) and self.segments[index] != self.segments[stored]

    def _is_worth_storing(self, index: int, uses: Collection[Use], domain: Domain, may_hoist: bool) -> bool:
        """Return whether a loop would compute a node's elements so often that loading them costs less."""
        cone, count = self._cones[index], self._counts[index]
        if self._is_free(index) or not count:
            return False
        is_costly = may_hoist and self._on_host and not any(domain.reduced) and cone & self._approximate
        if is_costly and is_worth_hoisting(count, math.prod(domain.sizes)):
            return True
        placements = {use.placement for use in uses}
        if len(placements) == 1:
            return False
        computed = sum(math.prod(domain.sizes[axis] for axis in support(placement)) for placement in placements)
        cost = cone.bit_count() + _APPROXIMATE_COST * (cone & self._approximate).bit_count()
        cost += _REDUCTION_COST * bool(self._row_lengths[index])
        return (computed - count) * cost > count * _STORE_COST

    def _fits(self, use: Use, start: Use, domain: Domain) -> bool:
        """Return whether a loop can compute a node. One that is as large as the stored one loads its reductions."""
        lengths = self._row_lengths[use.node]
        if not lengths or (self._counts[use.node] >= self._counts[start.node] and not self.reduces(use.node)):
            return True
        return use.may_reduce and support(use.placement) == domain.outer and lengths == {math.prod(domain.row_shape)}

    def _operands(self, use: Use, domain: Domain) -> list[Use]:
        node, args = self._nodes[use.node], self._args(use.node)
        if self.reduces(use.node):
            own = self._own_domain(use.node)
            outer, inner = iter(use.placement), iter(domain.within_row(own.row_shape))
            placement = tuple([next(inner if is_reduced else outer) for is_reduced in own.reduced])
            return [Use(args[0], placement, not self._needs_chunks(domain))]
        if node.op.shape_rule and node.op is not ops.REMAP:
            return [use._replace(node=arg) for arg in args]
        known = dict(zip(self.long_axes[use.node], use.placement, strict=True))
        zero = Index(0, (0,) * len(domain.sizes))
        indices = tuple([known.get(axis, zero) for axis in range(-len(self._shapes[use.node]), 0)])
        if node.op is ops.REMAP:
            port, indices = source_of(node.attribute, indices, domain.sizes)
            args = (args[port],)
        return [Use(arg, tuple([indices[axis] for axis in self.long_axes[arg]]), use.may_reduce) for arg in args]


def _max_arrays(rank: int) -> int:
    return max(min(MAX_ARRAYS, (MAX_WORDS - 2 * MAX_STEPS) // (2 * rank + 1) - 3), 4)
