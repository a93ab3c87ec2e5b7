"""Decides which nodes of pointwise IR share a kernel. `regions.py` does that for the rest.

A kernel's outputs have one shape, and its nodes and arguments are limited in number. On the host, a costly value that
is much smaller than what reads it also gets a kernel of its own, so that it is computed over its own shape.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pwgraph._codegen.kernel import Kernel
from pwgraph._core.shapes import Shape
from pwgraph._core.views import HOST, View, packed_strides
from pwgraph._core.walk import dependencies
from pwgraph._ir import IR, Builder, Node, Sizes
from pwgraph._ir.builder import LEAVES
from pwgraph._ops import ops

MAX_STEPS = 96
MAX_ARRAYS = 48
MAX_WORDS = 440
"""Of a kernel's arguments. CUDA allows 512, and the rest is left for the loop's own."""
_LEAST_REUSE = 4
LEAST_HOISTED_LOOP = 1 << 13
"""Below these two, another kernel costs more than computing a value again."""
_RECOMPUTED = LEAVES | {ops.GEN_INDEX, ops.CAST}
"""Each kernel that reads such a node has a copy of it. So a cut never hides that an operand has 16 bits."""


class Stage(NamedTuple):
    """A kernel, and where its arguments come from."""

    kernel: Kernel
    arrays: tuple[int, ...]
    """Its inputs and then its outputs, as indices into the call's inputs, outputs and temporaries."""
    scalars: tuple[int, ...]
    """Its scalars, as indices into those of the call."""
    nodes: tuple[int, ...]
    """The nodes of the whole IR that it computes."""
    offsets: tuple[int, ...] = ()
    """For each array, how many bytes after its address the kernel's view starts. It is empty if all are 0."""
    is_elementwise: bool = True
    """It reads an element only to compute the one in the same place, so it may write over an input."""


class Schedule(NamedTuple):
    """The kernels of one call in the order of their launches, and the arrays that pass between them."""

    stages: list[Stage]
    temporaries: list[View]
    counts: tuple[int, ...] = ()
    """The values of the COUNT nodes and the offsets of indices, which follow the call's own scalars."""


class _Group(NamedTuple):
    """Nodes of one shape that are to be stored."""

    results: tuple[int, ...]
    are_outputs: bool
    rank: int
    """How many of its axes are longer than 1."""


class _Part(NamedTuple):
    """A stage without its sizes."""

    ir: IR
    group: int
    arrays: tuple[int, ...]
    indices: tuple[int, ...]
    scalars: tuple[int, ...]
    nodes: tuple[int, ...]


def unsplit(whole: Kernel) -> Schedule:
    """Return the schedule for a backend that takes any IR as it is."""
    arrays, scalars = range(len(whole.inputs) + len(whole.outputs)), range(len(whole.ir.indices_of(ops.SCALAR)))
    nodes = [index for index, node in enumerate(whole.ir.nodes) if node.op not in LEAVES]
    return Schedule([Stage(whole, tuple(arrays), tuple(scalars), tuple(nodes))], [])


def schedule(whole: Kernel, sizes: Sizes) -> Schedule:
    """Cut lowered IR into kernels that each fit one loop. Empty outputs get none."""
    outputs: dict[Shape, list[int]] = {}
    for index, view in zip(whole.ir.outputs, whole.outputs, strict=True):
        if view.size:
            outputs.setdefault(view.shape, []).append(index)
    hoisted = _hoisted(whole, sizes)
    shapes = [*hoisted, *outputs]
    groups = [
        _Group(tuple(results), by_shape is outputs, len(shape) - shape.count(1))
        for by_shape in (hoisted, outputs)
        for shape, results in by_shape.items()
    ]
    views, stages = [*whole.inputs, *whole.outputs], []
    for part in _partition(whole.ir, tuple(groups)):
        shape, count = shapes[part.group], len(part.ir.inputs)
        for index, array in zip(part.ir.outputs, part.arrays[count:], strict=True):
            if array == len(views):
                views.append(
                    View(part.ir.nodes[index].dtype, shape, packed_strides(shape, whole.outputs), whole.device)
                )
        kernel = whole._replace(
            ir=part.ir,
            inputs=tuple([views[array] for array in part.arrays[:count]]),
            indices=tuple([whole.indices[index] for index in part.indices]),
            outputs=tuple([views[array] for array in part.arrays[count:]]),
        )
        stages.append(Stage(kernel, part.arrays, part.scalars, part.nodes))
    return Schedule(stages, views[len(whole.inputs) + len(whole.outputs) :])


def is_worth_hoisting(count: int, loop: int) -> bool:
    """Return whether a costly value of `count` elements gets its own kernel, if a loop on the host reads it."""
    return loop >= max(LEAST_HOISTED_LOOP, _LEAST_REUSE * count)


def _hoisted(whole: Kernel, sizes: Sizes) -> dict[Shape, list[int]]:
    """Return the nodes that get a loop of their own, by shape. A shape comes after those that broadcast to it."""
    found: dict[Shape, list[int]] = {}
    if whole.device == HOST and any(view.size >= LEAST_HOISTED_LOOP for view in whole.outputs):
        for index, reader in _costly_edges(whole.ir):
            shape, loop = sizes.shape(whole.ir.nodes[index]), math.prod(sizes.shape(whole.ir.nodes[reader]))
            if is_worth_hoisting(math.prod(shape), loop) and index not in found.get(shape, ()):
                found.setdefault(shape, []).append(index)
    return dict(sorted(found.items(), key=lambda item: (math.prod(item[0]), len(item[0]))))


@lru_cache(maxsize=256)
def _costly_edges(ir: IR) -> list[tuple[int, int]]:
    """Return each node that takes an approximate function to compute, with each reader that may broadcast it."""
    costly: set[int] = set()
    edges = []
    for index, node in enumerate(ir.nodes):
        sources = [source for source in _sources(ir.nodes, index) if source in costly]
        edges += [(source, index) for source in sources if ir.nodes[source].shape != node.shape]
        if node.op is not ops.CAST and (sources or not node.op.exact):
            costly.add(index)
    return edges


def _sources(nodes: Sequence[Node], index: int) -> list[int]:
    """Return the nodes whose elements a node reads, looking through casts."""
    sources = []
    for arg in nodes[index].element_args:
        while nodes[arg].op is ops.CAST:
            [arg] = nodes[arg].args
        sources.append(arg)
    return sources


@lru_cache(maxsize=256)
def _partition(ir: IR, groups: tuple[_Group, ...]) -> list[_Part]:
    """Cut the groups into parts that each fit a kernel. The answer holds for all sizes, so it is cached."""
    cutter = _Cutter(ir)
    return [part for position, group in enumerate(groups) for part in cutter.cut(position, group)]


class _Cutter:
    """Cuts each group into parts that fit a kernel. What crosses a cut is stored in the group's shape."""

    def __init__(self, ir: IR) -> None:
        self._ir = ir
        self._shared = {index: array for array, index in enumerate(ir.inputs)}
        """The array that holds a node, for the inputs and the hoisted nodes, which every later group can read."""
        self._outputs = {index: array for array, index in enumerate(ir.outputs, len(ir.inputs))}
        self._array_count = len(ir.inputs) + len(ir.outputs)
        self._scalars = {index: position for position, index in enumerate(ir.indices_of(ops.SCALAR))}
        self._indices = {index: position for position, index in enumerate(ir.indices_of(ops.GEN_INDEX))}

    def cut(self, position: int, group: _Group) -> list[_Part]:
        self._group, self._results = group, set(group.results)
        self._stored: dict[int, int] = {}
        needed = sorted(dependencies(group.results, self._reads))
        self._last_reader = {source: index for index in needed for source in self._reads(index)}
        parts: list[_Part] = []
        piece: list[int] = []
        for index in needed:
            if index in self._results or not (index in self._shared or self._ir.nodes[index].op in _RECOMPUTED):
                if piece and not self._fits([*piece, index]):
                    parts.append(self._part(position, piece))
                    piece = []
                piece.append(index)
        parts.append(self._part(position, piece))
        if not group.are_outputs:
            self._shared |= {index: self._stored[index] for index in group.results}
        return parts

    def _reads(self, index: int) -> list[int]:
        return [] if index in self._shared and index not in self._results else _sources(self._ir.nodes, index)

    def _writes(self, piece: list[int]) -> list[int]:
        return [index for index in piece if index in self._results or self._last_reader[index] > piece[-1]]

    def _fits(self, piece: list[int]) -> bool:
        if len(piece) > MAX_STEPS:
            return False
        nodes, rank = self._ir.nodes, self._group.rank
        reads = {source for index in piece for source in self._reads(index)}.difference(piece)
        numbers = sum(nodes[index].op in (ops.SCALAR, ops.CONSTANT) for index in reads)
        arrays = len(reads) - numbers + len(self._writes(piece))
        for index in piece:
            # An index has strides. Another node has its attributes, and a table's address or a divisor's inverse.
            numbers += rank if index in self._indices else len(nodes[index].op.attributes) + 1
        return arrays <= MAX_ARRAYS and arrays * (rank + 1) + 2 * rank + numbers <= MAX_WORDS

    def _part(self, position: int, piece: list[int]) -> _Part:
        nodes, members, builder = self._ir.nodes, set(piece), Builder(self._ir.fast_math)

        def array_of(index: int) -> int | None:
            is_computed = index in members or nodes[index].op in (ops.CAST, ops.GEN_INDEX)
            return None if is_computed else self._stored.get(index, self._shared.get(index))

        def args_of(index: int) -> tuple[int, ...]:
            return nodes[index].element_args if array_of(index) is None else ()

        moved: dict[int, int] = {}
        reads: dict[int, int] = {}
        for index in sorted(dependencies(piece, args_of)):
            node, array = nodes[index], array_of(index)
            if array is None:
                op = ops.IDENTITY if node.op is ops.BROADCAST else node.op
                moved[index] = builder.append(
                    Node(op, tuple([moved[x] for x in args_of(index)]), node.dtype, node.attrs)
                )
            else:
                reads[array] = moved[index] = builder.append(Node(ops.INPUT, (), node.dtype))
        # In the call's own order, a lone kernel can take its arguments as they are.
        writes = sorted(self._writes(piece), key=lambda index: self._outputs.get(index, self._array_count))
        return _Part(
            builder.finish([reads[array] for array in sorted(reads)], [moved[index] for index in writes]),
            position,
            (*sorted(reads), *map(self._store, writes)),
            tuple([self._indices[index] for index in moved if index in self._indices]),
            tuple([self._scalars[index] for index in moved if index in self._scalars]),
            tuple([index for index in moved if nodes[index].op not in LEAVES and moved[index] not in reads.values()]),
        )

    def _store(self, index: int) -> int:
        if self._group.are_outputs and index in self._results:
            self._stored[index] = self._outputs[index]
        else:
            self._stored[index] = self._array_count
            self._array_count += 1
        return self._stored[index]
