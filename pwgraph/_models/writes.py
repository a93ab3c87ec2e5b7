"""Finds what a graph writes to, and turns its in-place operations into ones that give a new tensor."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import Any

from torch.fx import Graph, Node

from pwgraph._adapters.torch import private
from pwgraph._models.nodes import example_of, is_op, name_of, storages_of, tensors_of

_UNCOUNTED_WRITERS = ("batch_norm", "instance_norm", "fake_quant", "_fused_", "rrelu_with_noise", "embedding")
"""Operations with these words in their names may write to an operand but the first, and leave its version alone."""
_RESHAPE_IN_PLACE = frozenset(
    "as_strided_ resize_ resize_as_ set_ squeeze_ swapaxes_ swapdims_ t_ transpose_ unsqueeze_".split()  # noqa: SIM905
)


class Writes:
    """Knows which storages a graph writes. Each write to a fake tensor has moved its version counter."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._counts: Counter[Any] = Counter()
        """For each storage, at least the number of writes to it. One counts again for each view that shows it."""
        self._holders: defaultdict[Any, list[Node]] = defaultdict(list)
        self._reshaped: set[Any] = set()
        self._positions = {node: position for position, node in enumerate(graph.nodes)}
        for node in graph.nodes:
            for x in filter(private.is_plain_fake, tensors_of(node)):
                self._holders[x.untyped_storage()].append(node)
            if is_op(node) and (name_of(node) in _RESHAPE_IN_PLACE or "out" in node.kwargs):
                self._reshaped |= storages_of(node)
        for storage, holders in self._holders.items():
            tensors = {x for node in holders for x in tensors_of(node) if private.is_plain_fake(x)}
            versions = [private.version_of(x) for x in tensors if x.untyped_storage() is storage]
            self._counts[storage] = sum(1 if version is None else version for version in versions)

    def touches_reshaped(self, node: Node) -> bool:
        """Return whether a node has a tensor whose shape changes in place. Its example shows only the last shape."""
        return any(not self._reshaped.isdisjoint(storages_of(x)) for x in (node, *node.all_input_nodes))

    def may_write(self, node: Node) -> set[Any]:
        """Return the storages that a node of torch's may write to."""
        written = {x for operand in node.all_input_nodes for x in storages_of(operand) if self._counts[x] > 0}
        if any(word in name_of(node) for word in _UNCOUNTED_WRITERS):
            written |= {x for operand in node.all_input_nodes[1:] for x in storages_of(operand)}
        return written

    def may_overlap(self, first: Collection[Any], second: Collection[Any]) -> bool:
        """Return whether two sets of storages may share memory. On a later call, any two of the graph's inputs may."""
        return any(x in second for x in first) or (self._has_foreign(first) and self._has_foreign(second))

    def _has_foreign(self, storages: Iterable[Any]) -> bool:
        return any(not is_op(self._holders[storage][0]) for storage in storages)

    def make_functional(self, node: Node, records_gradients: bool) -> None:
        """Edit the graph so that an in-place node can work on a copy of its first operand."""
        [storage] = storages_of(node)
        target, position = example_of(node), self._positions[node]
        earlier = [x for x in self._holders[storage] if self._positions[x] < position]

        def is_later(user: Node) -> bool:
            return self._positions[user] > position

        alive = [x for x in earlier if any(map(is_later, x.users))]
        is_private = is_op(earlier[0]) and all(example_of(x) is target for x in (earlier[0], *alive))
        if is_private and (records_gradients or not target.requires_grad):
            self._counts[storage] -= 1
            for old in alive:
                old.replace_all_uses_with(node, is_later)
            return
        with self._graph.inserting_after(node):
            store = self._graph.call_method("copy_", (node.all_input_nodes[0], node))
        store.meta["example_value"], self._positions[store] = target, position
        self._holders[storage].append(store)
        node.replace_all_uses_with(store, lambda user: user is not store)
