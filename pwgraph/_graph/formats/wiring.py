"""Joins nodes that refer to tensors by key, in any order, into a checked program."""

import graphlib
import heapq
from collections.abc import Sequence
from typing import Any, NamedTuple

from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import Number
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.formats.problems import Place, Problem, shown, spelt
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ir import TensorSpec


class LooseInput(NamedTuple):
    key: str
    spec: TensorSpec
    array: Any
    """None where it is not bound."""
    place: Place


class LooseNode(NamedTuple):
    key: str
    """Of its result."""
    reads: Sequence[str | Number]
    node: NodeSpec
    """All but its operands."""
    place: Place


def wire(settings: Program, inputs: list[LooseInput], nodes: list[LooseNode], outputs: list[str]) -> BoundProgram:
    """Every key is distinct, and every one that is read exists. Nodes that are in order keep their order."""
    nodes = ordered(nodes)
    tensors: list[LooseInput | LooseNode] = [*inputs, *nodes]
    values = {tensor.key: value for value, tensor in enumerate(tensors)}
    program = settings._replace(
        inputs=tuple(each.spec for each in inputs),
        nodes=tuple(
            each.node._replace(operands=tuple(values[x] if isinstance(x, str) else x for x in each.reads))
            for each in nodes
        ),
        outputs=tuple(values[key] for key in outputs),
    )
    bound = BoundProgram(program, {index: each.array for index, each in enumerate(inputs) if each.array is not None})
    places = [tensor.place for tensor in tensors]
    _check_uids(program, places)
    _check_inference(bound, places)
    return bound


def ordered(nodes: list[LooseNode]) -> list[LooseNode]:
    """Each after those that it reads."""
    writers = {each.key: index for index, each in enumerate(nodes)}
    needs = {index: [writers[x] for x in each.reads if x in writers] for index, each in enumerate(nodes)}
    if all(earlier < index for index, needed in needs.items() for earlier in needed):
        return nodes
    sorter = graphlib.TopologicalSorter(needs)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        cycle = [nodes[index] for index in error.args[1]]
        steps = [shown(each.node.result.name or each.key) for each in cycle]
        path = " -> ".join(steps if len(steps) <= 8 else [*steps[:6], "...", steps[-1]])
        raise Problem(cycle[0].place, f"the nodes form a cycle: {path}. Give each result a new name.") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for index in sorter.get_ready():
            heapq.heappush(ready, index)
        index = heapq.heappop(ready)
        order.append(nodes[index])
        sorter.done(index)
    return order


def _check_uids(program: Program, places: list[Place]) -> None:
    holders: dict[int, Place] = {}
    for value, place in enumerate(places):
        uid = program.spec(value).uid
        if uid is not None and holders.setdefault(uid, place) != place:
            raise Problem(place, f"the uid {uid} is also that of {spelt(holders[uid])}. Give each tensor its own.")


def _check_inference(bound: BoundProgram, places: list[Place]) -> None:
    faults = []
    for infer in (bound.dims, bound.types):
        try:
            infer()
        except GraphError as error:
            faults.append(error)
    if faults:
        first = min(faults, key=lambda error: error._node or 0)
        raise Problem(() if first._node is None else places[first._node], str(first))
