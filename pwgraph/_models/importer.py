"""Makes a fused function of each region, and a graph for torch that calls those between its own nodes."""

import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from pwgraph._adapters.torch import private
from pwgraph._core.caches import BoundedDict
from pwgraph._fuse import fuse
from pwgraph._models.nodes import example_of, is_in_place, storages_of
from pwgraph._models.partition import Region
from pwgraph._models.writes import Writes

_FUSED: BoundedDict[tuple[str, "Options"], Callable[..., Any]] = BoundedDict(1024)
"""By the text of a region, so that the like regions of all layers are one function."""


class Options(NamedTuple):
    """The options that each region is given to `fuse` with."""

    backend: str = "auto"
    fast_math: bool = False


class Importer:
    """Builds the new graph from the steps that `partition` gives."""

    def __init__(self, old: Graph, views: Collection[Node], writes: Writes, options: Options) -> None:
        self._views, self._writes, self._options = views, writes, options
        self._positions = {node: position for position, node in enumerate(old.nodes)}
        self._graph = Graph()
        self._values: dict[Node, Node] = {}

    def graph_of(self, steps: Sequence[Node | Region]) -> Graph:
        last_writes = {
            storage: position
            for position, step in enumerate(steps)
            if isinstance(step, Node) and step not in self._views
            for storage in self._writes.may_write(step)
        }
        for position, step in enumerate(steps):
            if isinstance(step, Region):
                overwritten = {storage for storage, last in last_writes.items() if last > position}
                self._add_region(step, steps[position + 1], overwritten)
            elif step in self._views and not all(x in self._values for x in step.all_input_nodes):
                continue  # Only the region that computes its base reads it.
            elif step not in self._values:
                self._values[step] = self._graph.node_copy(step, self._values.__getitem__)
        for view in [self._values[x] for x in reversed(steps) if x in self._views and x in self._values]:
            if not view.users:
                self._graph.erase_node(view)
        return self._graph

    def _add_region(self, region: Region, following: Node | Region, overwritten: set[Any]) -> None:
        graph, outputs = self._graph, sorted(region.outputs(), key=self._positions.__getitem__)
        if not outputs:
            return
        has_gradients = any(example_of(x).requires_grad for x in outputs)
        store: Any = following if not has_gradients and self._is_store_of(following, outputs) else None
        orders = [None if store and x is store.args[1] else _axis_order(example_of(x)) for x in outputs]
        body, inputs = self._body(region, outputs, orders)
        arguments = [self._values[x] for x in inputs]
        for position, source in enumerate(inputs):  # The backward pass reads the inputs again.
            if has_gradients and not overwritten.isdisjoint(storages_of(source)):
                arguments[position] = graph.call_method("clone", (arguments[position],))
        outs = store and tuple([self._values[store.args[0]] if order is None else None for order in orders])
        results = graph.call_function(self._fused(body), tuple(arguments), {"out": outs} if outs else {})
        for position, (output, order) in enumerate(zip(outputs, orders, strict=True)):
            value = graph.call_function(operator.getitem, (results, position))
            if order is not None and not _has_memory_format(order):
                value = graph.call_method("permute", (value, [order.index(axis) for axis in range(len(order))]))
            self._values[output if order is not None else store] = value

    def _is_store_of(self, step: Node | Region, outputs: Sequence[Node]) -> bool:
        """Return whether a step only copies an in-place node's result to its place, which the kernel can do itself."""
        if not (isinstance(step, Node) and step.target == "copy_" and len(step.args) == 2):
            return False
        target, value = step.args
        is_own = value in outputs and len(value.users) == 1 and example_of(value) is example_of(target)
        return is_own and target in self._values

    def _body(
        self, region: Region, outputs: list[Node], orders: Sequence[list[int] | None]
    ) -> tuple[Graph, list[Node]]:
        """Return a region as a graph of its own, and its inputs. Its names follow from its operations alone."""
        members = sorted(region.computed | region.views, key=self._positions.__getitem__)
        inputs = [x for x in dict.fromkeys(x for node in members for x in node.all_input_nodes) if x not in members]
        body = Graph()
        values = {node: body.placeholder(f"input_{position}") for position, node in enumerate(inputs)}
        for node in members:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            if node in region.computed and is_in_place(node):
                args = (body.call_method("clone", args[:1]), *args[1:])
            values[node] = body.create_node(node.op, node.target, tuple(args), dict(kwargs))
        body.output(tuple([_laid_out(body, values[x], order) for x, order in zip(outputs, orders, strict=True)]))
        return body, inputs

    def _fused(self, body: Graph) -> Callable[..., Any]:
        module = GraphModule({}, body)
        key = module.code, self._options
        if key not in _FUSED:
            fused = fuse(type(module).forward, **self._options._asdict())

            def region(*args: Any, **kwargs: Any) -> Any:
                return fused(None, *args, **kwargs)  # The generated method makes no use of `self`.

            _FUSED.put(key, region)
        return _FUSED[key]


def _axis_order(tensor: Any) -> list[int]:
    """Return the axes from the outermost in memory. The graph's later nodes may rely on torch's order."""
    shape, strides = (list(map(private.hint_of, each)) for each in (tensor.shape, tensor.stride()))
    order = sorted(range(len(shape)), key=lambda axis: (-strides[axis], shape[axis] == 1))
    long_axes = [axis for axis in order if shape[axis] > 1]
    is_row_major = long_axes == sorted(long_axes) and order != _channels_last(len(order))
    return sorted(order) if is_row_major else order


def _channels_last(rank: int) -> list[int] | None:
    return [0, *range(2, rank), 1] if rank in (4, 5) else None


def _has_memory_format(order: list[int]) -> bool:
    return order in (sorted(order), _channels_last(len(order)))


def _laid_out(body: Graph, value: Node, order: list[int] | None) -> Node:
    """Ask for a result in an order of axes. For an order that torch has no name for, the caller permutes it back."""
    if order is None:
        return value
    if order == _channels_last(len(order)):
        memory_format = torch.channels_last if len(order) == 4 else torch.channels_last_3d
        return body.call_method("contiguous", (value,), {"memory_format": memory_format})
    return body.call_method(
        "contiguous", (value if order == sorted(order) else body.call_method("permute", (value, order)),)
    )
