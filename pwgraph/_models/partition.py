"""Groups a graph's nodes into regions, and orders those among the nodes that torch runs.

A node that pwgraph computes waits until torch needs its result, or is about to change what it reads. All that has
joined it by then is one region. A view is never a region's result. It is taken again in each region that reads it, and
by torch if torch reads it, so that it costs nothing and shares memory as it does in eager mode.
"""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from torch.fx import Graph, Node

from pwgraph._adapters.torch import private
from pwgraph._models.nodes import is_barrier, storages_of, tensors_of
from pwgraph._models.writes import Writes


@dataclass(eq=False)
class Region:
    """The nodes that one fused function computes, the views that it takes, and the nodes outside that it reads."""

    device: Any
    computed: set[Node] = field(default_factory=set)
    views: set[Node] = field(default_factory=set)
    inputs: set[Node] = field(default_factory=set)

    def reads(self) -> set[Any]:
        return {storage for node in self.inputs for storage in storages_of(node)}

    def outputs(self) -> set[Node]:
        def is_needed_outside(node: Node) -> bool:
            return any(is_needed_outside(x) if x in self.views else x not in self.computed for x in node.users)

        return set(filter(is_needed_outside, self.computed))


def partition(graph: Graph, computed: Collection[Node], views: Collection[Node], writes: Writes) -> list[Node | Region]:
    """Return the steps in order. pwgraph can compute the nodes in `computed`, and take those in `views`."""
    partitioner = _Partitioner(writes)
    returned = set(filter(_requires_grad, graph.output_node().all_input_nodes))
    for node in graph.nodes:
        if _requires_grad(node):
            # The caller may ask for the gradient of a returned tensor, so autograd must see each use of it.
            partitioner.take([x for x in node.all_input_nodes if x in returned])
        if node in computed:
            partitioner.join(node)
        elif node in views and (partitioner.waits_for(node) or _is_part_with_gradient(node)):
            partitioner.views[node] = None
        else:
            partitioner.leave_to_torch(node, is_view=node in views)
    return partitioner.steps


def _requires_grad(node: Node) -> bool:
    return any(x.requires_grad for x in tensors_of(node))


def _is_part_with_gradient(view: Node) -> bool:
    """torch's gradient of a slice fills a whole tensor, where a region gives those of all the slices at once."""

    def size(tensor: Any) -> int:
        return math.prod(map(private.hint_of, tensor.shape))

    base = view.all_input_nodes[0]
    return any(x.requires_grad and size(x) < size(whole) for x in tensors_of(view) for whole in tensors_of(base))


class _Partitioner:
    def __init__(self, writes: Writes) -> None:
        self._writes = writes
        self.steps: list[Node | Region] = []
        self._regions: dict[Node, Region] = {}
        """The region of each computed node that waits."""
        self.views: dict[Node, None] = {}
        """The views that wait, in order."""

    def waits_for(self, node: Node) -> bool:
        return any(x in self._regions or x in self.views for x in node.all_input_nodes)

    def join(self, node: Node) -> None:
        region = Region(tensors_of(node)[0].device, {node})
        sources, region.views = self._sources(node)
        for source in sources:
            if source in self._regions and self._regions[source].device != region.device:
                self._finish(self._regions[source])
        for source in sources:
            if other := self._regions.get(source):
                region.computed |= other.computed
                region.views |= other.views
                region.inputs |= other.inputs
            else:
                region.inputs.add(source)
        self._regions |= dict.fromkeys(region.computed, region)

    def leave_to_torch(self, node: Node, is_view: bool) -> None:
        if is_barrier(node):
            self._finish_where(lambda region: True)
            self.take(list(self.views))
        elif not is_view and (written := self._writes.may_write(node)):
            own = [self._regions.get(x) for x in node.all_input_nodes]
            self._finish_where(lambda x: x not in own and self._writes.may_overlap(x.reads(), written))
        self.take(node.all_input_nodes)
        self.steps.append(node)

    def _sources(self, node: Node) -> tuple[list[Node], set[Node]]:
        """Return the nodes that a node reads, looking through the views that wait, and those views."""
        sources, views, unseen = [], set(), list(node.all_input_nodes)
        for operand in unseen:
            if operand not in self.views:
                sources.append(operand)
            elif operand not in views:
                views.add(operand)
                unseen += operand.all_input_nodes
        return sources, views

    def take(self, values: Iterable[Node]) -> None:
        """Make values exist as torch's tensors."""
        for value in values:
            if value in self._regions:
                self._finish(self._regions[value])
            elif value in self.views:
                del self.views[value]
                self.take(value.all_input_nodes)
                self.steps.append(value)

    def _finish_where(self, condition: Callable[[Region], bool]) -> None:
        for region in filter(condition, list(dict.fromkeys(self._regions.values()))):
            self._finish(region)

    def _finish(self, region: Region) -> None:
        for node in region.computed:
            del self._regions[node]
        self.steps.append(region)
