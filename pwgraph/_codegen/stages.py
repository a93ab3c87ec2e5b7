"""Groups the regions that `regions.py` finds into kernels, and gives each kernel its own IR and views."""

import math
from collections.abc import Sequence

from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.layout import scratch_words
from pwgraph._codegen.placement import Domain, weighted_sum
from pwgraph._codegen.regions import Planner, Region, Use
from pwgraph._codegen.schedule import Schedule, Stage
from pwgraph._core.dtypes import DataType
from pwgraph._core.shapes import Shape, axes_size
from pwgraph._core.views import View, packed_strides
from pwgraph._core.walk import dependencies
from pwgraph._ir import Builder, Node
from pwgraph._ir.builder import LEAVES
from pwgraph._ops import ops


def schedule_regions(whole: Kernel) -> Schedule:
    """Cut IR that is not pointwise into kernels."""
    planner = Planner(whole)
    outputs = [index for index, view in zip(whole.ir.outputs, whole.outputs, strict=True) if view.size]
    writer = _Writer(whole, planner)
    return writer.schedule([writer.stage(regions) for regions in _kernels(planner, outputs)])


def _kernels(planner: Planner, outputs: Sequence[int]) -> list[list[Region]]:
    """Return the regions of each kernel, in the order of the launches."""
    waves: dict[int, int] = {}
    awaited: set[int] = set()
    for index in dependencies(outputs, planner.stored_for):
        earlier = planner.stored_for(index)
        waves[index] = max([waves[stored] + 1 for stored in earlier], default=0)
        awaited.update(earlier)
    regions = [region for index in waves for region in planner.regions(index)]
    groups: dict[tuple[int, int, Domain], list[Region]] = {}
    by_loop: dict[tuple[int, Shape], list[tuple[int, Domain]]] = {}
    # A region joins a kernel that has the same loop. One that nothing waits for may join a later one.
    for region in sorted(regions, key=lambda x: (not any(x.domain.reduced), -waves[x.stored])):
        own, segment = (waves[region.stored], region.domain), planner.segments[region.stored]
        alike = by_loop.setdefault((segment, region.domain.sizes), [])
        for wave, domain in alike:
            is_in_time = wave == own[0] or (wave > own[0] and region.stored not in awaited)
            if is_in_time and (domain == region.domain or not any(region.domain.reduced)):
                own = wave, domain
                break
        else:
            alike.append(own)
        groups.setdefault((own[0], segment, own[1]), []).append(region._replace(domain=own[1]))
    kernels: list[list[Region]] = []
    for key in sorted(groups):
        first, *rest = sorted(groups[key], key=lambda region: region.stored)
        kernels.append([first])
        for region in rest:
            if not planner.fit_one_kernel([*kernels[-1], region]):
                kernels.append([])
            kernels[-1].append(region)
    return kernels


class _Writer:
    """Makes the stages, and collects the temporaries."""

    def __init__(self, whole: Kernel, planner: Planner) -> None:
        ir = whole.ir
        self._whole, self._planner = whole, planner
        self._views = [*whole.inputs, *whole.outputs]
        self._arrays = {index: array for array, index in enumerate([*ir.inputs, *ir.outputs])}
        self._indices = dict(zip(ir.indices_of(ops.GEN_INDEX), whole.indices, strict=True))
        self._scalars = {x: n for n, x in enumerate([*ir.indices_of(ops.SCALAR), *ir.indices_of(ops.COUNT)])}
        self._counts = [axes_size(whole.shapes[x.args[0]], x.axes) for x in ir.nodes if x.op is ops.COUNT]
        self._first_count = len(self._scalars) - len(self._counts)
        self._has_views = bool(ir.indices_of(ops.REMAP))

    def schedule(self, stages: list[Stage]) -> Schedule:
        return Schedule(stages, self._views[len(self._whole.inputs) + len(self._whole.outputs) :], tuple(self._counts))

    def _temporary(self, dtype: DataType, shape: Shape) -> int:
        self._views.append(View(dtype, shape, packed_strides(shape), self._whole.device))
        return len(self._views) - 1

    def _array(self, index: int) -> int:
        if index not in self._arrays:
            self._arrays[index] = self._temporary(self._whole.ir.nodes[index].dtype, self._whole.shapes[index])
        return self._arrays[index]

    def _placed(self, view: View, use: Use, domain: Domain) -> tuple[View, int]:
        """Return an array over a loop, and the offset of its first element there."""
        # With a stride of 0 along an empty row, an array would pass for one that has an element for each row.
        strides = [view.strides[axis] if view.shape[axis] else 1 for axis in self._planner.long_axes[use.node]]
        offset, steps = weighted_sum(use.placement, strides, len(domain.sizes))
        alignment = math.gcd(view.alignment, offset * view.dtype.itemsize)
        return View(view.dtype, domain.sizes, steps, view.device, alignment), offset

    def _operand(self, stored: int, use: Use, domain: Domain) -> tuple[int, View, int]:
        """Return the array that holds a node, its view for a use, and the offset of that in bytes."""
        array = self._array(stored)
        view = self._views[array]
        if use.node != stored:
            view = view._replace(shape=(shape := self._whole.shapes[use.node]), strides=packed_strides(shape))
        placed, offset = self._placed(view, use, domain)
        return array, placed, offset * view.dtype.itemsize

    def stage(self, regions: list[Region]) -> Stage:
        whole, domain, builder = self._whole, regions[0].domain, Builder(self._whole.ir.fast_math)
        known: dict[object, int] = {}
        loads: dict[int, Use] = {}
        moved: dict[tuple[int, Use], int] = {}
        indices, scalars, computed = [], [], set()
        for _, n, _, use in sorted(
            (use.node, n, order, use) for n, region in enumerate(regions) for order, use in enumerate(region.reads)
        ):
            reads = regions[n].reads[use]
            node = self._copied(use, None if reads is None else [moved[n, read] for read in reads])
            key = node if node.args else (use.node, use.placement)
            if key not in known:
                known[key] = node.args[0] if node.op is ops.BROADCAST else builder.append(node)
                if node.op is ops.INPUT:
                    loads[known[key]] = use
                elif node.op is ops.SCALAR:
                    scalars.append(self._scalars[use.node])
                elif node.op is ops.GEN_INDEX:
                    view, offset = self._placed(self._indices[use.node], use, domain)
                    indices.append(view)
                    if offset:
                        scalars.append(self._first_count + len(self._counts))
                        self._counts.append(offset)
                        start = builder.append(Node(ops.SCALAR, (), node.dtype))
                        known[key] = builder.append(Node(ops.ADD, (known[key], start), node.dtype))
            if node.op not in LEAVES:
                computed.add(use.node)
            moved[n, use] = known[key]
        ir = builder.finish(list(loads), [moved[n, region.use] for n, region in enumerate(regions)])
        operands = [self._operand(use.node, use, domain) for use in loads.values()]
        operands += [self._operand(region.stored, region.use, domain) for region in regions]
        arrays, views, offsets = zip(*operands, strict=True)
        reduced = domain.reduced if any(node.op.is_reduction for node in ir.nodes) else ()
        kernel = Kernel(ir, views[: len(loads)], tuple(indices), views[len(loads) :], whole.device, reduced=reduced)
        if words := scratch_words(kernel):
            arrays, offsets = (*arrays, self._temporary(DataType.INT64, (words,))), (*offsets, 0)
        offsets = offsets if any(offsets) else ()
        is_elementwise = not (reduced or self._has_views)
        return Stage(kernel, arrays, tuple(scalars), tuple(sorted(computed)), offsets, is_elementwise)

    def _copied(self, use: Use, args: list[int] | None) -> Node:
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
