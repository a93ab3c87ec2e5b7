"""Compiles one of torch.compile's graphs. The result runs eagerly, so autograd, autocast and DDP see ordinary calls."""

import contextlib
import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.autograd import forward_ad
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import checkpoint

from pwgraph._adapters.torch import private
from pwgraph._models import nodes
from pwgraph._models.importer import Importer, Options
from pwgraph._models.nodes import name_of, tensors_of
from pwgraph._models.partition import Region, partition
from pwgraph._models.report import Report
from pwgraph._models.trials import Trials
from pwgraph._models.writes import Writes

_MODE_SETTERS = ("_set_grad_enabled", "set_autocast_enabled", "set_autocast_dtype")
_BY_NAME = ("get_attr", "call_module")
_CHECKPOINTS = ("tag_activation_checkpoint", "wrap_activation_checkpoint")
_DUAL_LEVELS = {"_enter_dual_level": forward_ad.enter_dual_level, "_exit_dual_level": forward_ad.exit_dual_level}
"""torch's graph has the private functions, after which a fused function cannot tell that forward mode is on."""


def compile_graph(module: GraphModule, inputs: Sequence[Any], options: Options, report: Report) -> GraphModule:
    """Return a module that does the same, and add to the report. torch's own graph is left as it is."""
    if any(isinstance(x, torch.Tensor) and not private.is_plain_class(type(x)) for x in inputs):
        cause = "an input of its graph is of a subclass with its own __torch_function__"
        report.left += [(name_of(x), cause) for x in module.graph.nodes if x.op.startswith("call") and tensors_of(x)]
        return module
    graph = torch.fx.Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    writes, trials = Writes(graph), Trials()
    computed: set[Node] = set()
    views: set[Node] = set()
    parts = {node.target: operator.attrgetter(node.target)(module) for node in graph.nodes if node.op in _BY_NAME}
    for node in _in_their_modes(list(graph.nodes)):
        if node.op == "call_function" and name_of(node) in _CHECKPOINTS:
            name = node.args[0].target
            context = private.checkpoint_context(parts[name])
            node.target, node.kwargs = _checkpointing(context, node.kwargs), {}
            parts[name] = compile_graph(parts[name], (), options, report)
        elif node.op == "call_function" and name_of(node) in _DUAL_LEVELS:
            node.target, node.args, node.kwargs = _DUAL_LEVELS[name_of(node)], (), {}  # There is one level at most.
        elif node.op.startswith("call") and (tensors_of(node) or node.target is operator.setitem):
            if node.target is operator.getitem and isinstance(nodes.example_of(node.args[0]), tuple | list):
                for kind in (computed, views):  # An item of a tuple goes with the node that gives the tuple.
                    if node.args[0] in kind:
                        kind.add(node)
            elif reason := _why_not(node, writes, trials):
                report.left.append((name_of(node), reason))
            elif nodes.is_in_place(node):
                writes.make_functional(node, torch.is_grad_enabled())
                computed.add(node)
            else:
                (views if nodes.shares_memory(node) else computed).add(node)
    steps = partition(graph, computed, views, writes)
    for region in (step for step in steps if isinstance(step, Region)):
        members = [node for node in graph.nodes if node in region.computed and node.target is not operator.getitem]
        report.fused.append(tuple(map(name_of, members)))
    return GraphModule(parts, Importer(graph, views, writes, options).graph_of(steps))


def _why_not(node: Node, writes: Writes, trials: Trials) -> str | None:
    if node.target is operator.setitem or (nodes.is_in_place(node) and not node.args):
        return "it writes to a given tensor"
    return "its shape is changed in place" if writes.touches_reshaped(node) else trials.why_not(node)


def _in_their_modes(graph_nodes: list[Node]) -> Iterator[Node]:
    """Yield each node with gradients and autocast set as they are when it runs. Restore both at the end."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.set_grad_enabled(torch.is_grad_enabled()))
        for device in ("cpu", "cuda"):
            stack.callback(torch.set_autocast_enabled, device, torch.is_autocast_enabled(device))
            stack.callback(torch.set_autocast_dtype, device, torch.get_autocast_dtype(device))
        entered: dict[Node, contextlib.ExitStack] = {}
        for node in graph_nodes:
            name = name_of(node) if node.op == "call_function" and nodes.is_op(node) else ""
            if name in _MODE_SETTERS:
                node.target(*node.args)
            elif name == "_enter_autocast":
                entered[node] = stack.enter_context(contextlib.ExitStack())
                entered[node].enter_context(torch.autocast(*node.args))
            elif name == "_exit_autocast" and node.args[0] in entered:
                entered[node.args[0]].close()
            yield node


def _checkpointing(context: Any, given: dict[str, Any]) -> Any:
    """Return eager mode's checkpoint. torch's node leaves it to a later stage to give dropout the same mask again."""
    options = {**given, "use_reentrant": False} | ({"context_fn": context} if context else {})

    def checkpointed(function: Any, *args: Any) -> Any:
        return checkpoint(function, *args, **options)

    return checkpointed
