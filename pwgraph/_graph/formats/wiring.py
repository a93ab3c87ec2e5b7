"""Joins nodes that refer to tensors by key, in any order, into a checked program."""

import graphlib
import heapq
from typing import Any, NamedTuple

from pwgraph._core.errors import GraphError
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.formats.problems import JsonPath, Problem, path_text, shown
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ir import TensorSpec


class KeyedInput(NamedTuple):
    key: str
    spec: TensorSpec
    array: Any
    """None where it is not bound."""
    path: JsonPath


class KeyedNode(NamedTuple):
    key: str
    """The key of its result."""
    node: NodeSpec
    path: JsonPath


def wire(settings: Program, inputs: list[KeyedInput], nodes: list[KeyedNode], outputs: list[str]) -> BoundProgram:
    """Return the checked program. The keys must be distinct and complete. Nodes that are in order keep it."""
    nodes = ordered(nodes)
    tensors: list[KeyedInput | KeyedNode] = [*inputs, *nodes]
    values = {tensor.key: value for value, tensor in enumerate(tensors)}
    program = settings._replace(
        inputs=tuple(each.spec for each in inputs),
        nodes=tuple(each.node.renumbered(values, each.node.result) for each in nodes),
        outputs=tuple(values[key] for key in outputs),
    )
    bound = BoundProgram(program, {index: each.array for index, each in enumerate(inputs) if each.array is not None})
    paths = [tensor.path for tensor in tensors]
    _check_uids(program, paths)
    _check_inference(bound, paths)
    return bound


def ordered(nodes: list[KeyedNode]) -> list[KeyedNode]:
    """Return the nodes with each after those that it reads."""
    writers = {each.key: index for index, each in enumerate(nodes)}
    needs = {index: [writers[x] for x in each.node.operands if x in writers] for index, each in enumerate(nodes)}
    if all(earlier < index for index, needed in needs.items() for earlier in needed):
        return nodes
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = [nodes[index] for index in error.args[1]]
        steps = [shown(each.node.result.name or each.key) for each in cycle]
        chain = " -> ".join(steps if len(steps) <= 8 else [*steps[:6], "...", steps[-1]])
        raise Problem(cycle[0].path, f"the nodes form a cycle: {chain}. Give each result a new name.") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        order.append(nodes[index])
        sorter.done(index)
    return order


def _check_uids(program: Program, paths: list[JsonPath]) -> None:
    holders: dict[int, JsonPath] = {}
    for value, path in enumerate(paths):
        uid = program.spec(value).uid
        if uid is not None and holders.setdefault(uid, path) != path:
            raise Problem(path, f"the uid {uid} is also that of {path_text(holders[uid])}. Give each tensor its own.")


def _check_inference(bound: BoundProgram, paths: list[JsonPath]) -> None:
    faults = []
    for infer in (bound.dims, bound.types):
        try:
            infer()
        except GraphError as error:
            faults.append(error)
    if faults:
        first = min(faults, key=lambda error: error._node or 0)
        raise Problem(() if first._node is None else paths[first._node], str(first))
