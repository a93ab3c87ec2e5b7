"""The derivatives of the IR, as IR. They recompute what they need from the inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

from pwgraph._core.dtypes import KIND, DataType, Kind, promote, widened
from pwgraph._core.shapes import axes_in
from pwgraph._ir.builder import Builder
from pwgraph._ir.node import IR, Node, ValueType
from pwgraph._ops import BY_NAME, Op, ops
from pwgraph._ops.attributes import checked_attributes
from pwgraph._ops.index_maps import Concatenate, Permute, Reshape, Slice, Update
from pwgraph._ops.operators import Operators


class Pullback(NamedTuple):
    ir: IR
    """It takes the original inputs, and then the gradient of each output that has one."""
    gradients: dict[int, int | None]
    """For the position of each input that has a gradient, that of the output which holds it, or None if it is zero."""


def gradient_args(node: Node) -> tuple[int, ...]:
    """Return the arguments that a gradient is not kept from."""
    if node.op in (ops.STOP_GRADIENT, ops.COUNT, ops.BITCAST):
        return ()
    return node.args[1:] if node.op is ops.STRAIGHT_THROUGH else node.args


def gradient_sources(ir: IR, requires_grad: Sequence[bool]) -> list[frozenset[int]]:
    """Return, for each output, the positions of the marked inputs that its gradient can reach."""
    pairs = enumerate(zip(ir.inputs, requires_grad, strict=True))
    sources = {index: frozenset({position}) for position, (index, required) in pairs if required}
    none: frozenset[int] = frozenset()
    for index, node in enumerate(ir.nodes):
        if node.op is ops.CAST or (KIND[node.stored] is Kind.FLOAT if node.stored else _is_float(node)):
            sources[index] = sources.get(index, none).union(*[sources.get(x, none) for x in gradient_args(node)])
    return [sources.get(x, none) if _is_float(ir.nodes[x]) else none for x in ir.outputs]


def constant_outputs(ir: IR, requires_grad: Sequence[bool]) -> list[int]:
    """Return the positions of the outputs that no gradient of the marked inputs can pass through."""
    return [position for position, sources in enumerate(gradient_sources(ir, requires_grad)) if not sources]


def pullback(ir: IR, wanted: Sequence[bool], given: Sequence[bool], long_axes: Sequence[Sequence[bool]]) -> Pullback:
    """Differentiate in reverse mode, for the `wanted` inputs and the outputs whose gradients are `given`.

    `long_axes` says, for each input, which axes have another size than 1. That decides where a gradient is summed.
    """
    sweep = _Sweep(ir)
    builder, seeds = sweep.builder, {}
    for value, are_long in zip(sweep.inputs, long_axes, strict=True):
        sweep.mark_long(value, are_long)
    for position, output in enumerate(sweep.outputs):
        if given[position]:
            seeds[position] = builder.input(builder.nodes[output].type, f"gradient {position}")
            sweep.mark_long(seeds[position], sweep.long_axes(output))
    gradients = sweep.backward([(sweep.outputs[position], seed) for position, seed in seeds.items()])
    reached = set(builder.dependencies([sweep.outputs[position] for position in seeds]))
    results: dict[int, int] = {}
    found: dict[int, int | None] = {}
    for position, value in enumerate(sweep.inputs):
        if wanted[position] and value in gradients:
            gradient = builder.astype(gradients[value], builder.nodes[value].dtype)
            found[position] = results.setdefault(gradient, len(results))
        elif wanted[position] and value in reached:
            found[position] = None
    return Pullback(builder.finish([*sweep.inputs, *seeds.values()], list(results)), found)


def pushforward(ir: IR, tangent_types: Sequence[ValueType | None]) -> IR:
    """Differentiate in forward mode. The result takes the inputs and their tangents, and gives each float output's."""
    sweep = _Sweep(ir)
    builder = sweep.builder
    seeds = {
        value: builder.input(of, f"tangent {position}")
        for position, (value, of) in enumerate(zip(sweep.inputs, tangent_types, strict=True))
        if of
    }
    tangents = sweep.forward({value: builder.astype(seed, builder.nodes[value].dtype) for value, seed in seeds.items()})
    outputs = []
    for output in sweep.outputs:
        if _is_float(node := builder.nodes[output]):
            tangent = builder.cast(tangents.get(sweep.uncast(output), builder.literal(0.0)), node.dtype)
            outputs.append(builder.forward(ops.BROADCAST, tangent, output))
    return builder.finish([*sweep.inputs, *seeds.values()], outputs)


class _Term(Operators):
    """A value in a derivative rule. It enters the IR only if the partial derivative that holds it is needed."""

    def __init__(self, functions: _Functions, emit: Callable[[], int]) -> None:
        self._functions, self.emit = functions, emit

    def _operator(self, op: Op, *operands: Any) -> _Term:
        return self._functions.apply(op, *operands)


class _Functions:
    """The `f` of a derivative rule. Each of its functions is an op in one compute type."""

    def __init__(self, builder: Builder, compute: DataType) -> None:
        self._builder, self._compute = builder, compute

    def __getattr__(self, name: str) -> Callable[..., _Term]:
        return partial(self.apply, next(op for op in BY_NAME.values() if op.function == name))

    def value(self, index: int) -> _Term:
        return _Term(self, lambda: index)

    def count(self, operand: _Term, axes: int) -> _Term:
        return _Term(self, lambda: self._builder.along(ops.COUNT, operand.emit(), axes_in(axes)))

    def apply(self, op: Op, *operands: Any, **attributes: float) -> _Term:
        def emit() -> int:
            args = [x.emit() if isinstance(x, _Term) else self._builder.literal(x) for x in operands]
            return self._builder.apply(op, args, self._compute, checked_attributes(op, attributes))

        return _Term(self, emit)


class _Sweep:
    """Carries derivatives through a copy of the IR, in float32 at least. A cast between floats does not round them."""

    def __init__(self, ir: IR) -> None:
        self.builder = Builder(ir.fast_math)
        moved = self.builder.include(ir)
        self.inputs, self.outputs = [moved[index] for index in ir.inputs], [moved[index] for index in ir.outputs]
        self._nodes = [
            (index, node)
            for index, node in enumerate(self.builder.nodes)
            if (node.op.derivative or node.op is ops.REMAP) and _is_float(node)
        ]
        self._long_symbols = 0

    def mark_long(self, value: int, are_long: Sequence[bool]) -> None:
        """Note which axes of an input have another size than 1."""
        self._long_symbols |= sum(compress(self.builder.nodes[value].shape, are_long))

    def long_axes(self, value: int) -> list[bool]:
        long_symbols = self._long_symbols | sum(self.builder.fixed_sizes.values())
        return [bool(symbols & long_symbols) for symbols in self.builder.nodes[value].shape]

    def uncast(self, value: int) -> int:
        """Return the value that a chain of casts between floats starts from."""
        nodes = self.builder.nodes
        while nodes[value].op is ops.CAST and _is_float(nodes[value]) and _is_float(nodes[nodes[value].args[0]]):
            [value] = nodes[value].args
        return value

    def backward(self, seeds: Sequence[tuple[int, int]]) -> dict[int, int]:
        gradients: dict[int, int] = {}
        for output, seed in seeds:
            self._accumulate(gradients, self.uncast(output), seed)
        for index, node in reversed(self._nodes):
            for port, arg in enumerate(map(self.uncast, node.args) if index in gradients else ()):
                if _is_float(source := self.builder.nodes[arg]) and source.op is not ops.CAST:
                    self._accumulate(gradients, arg, self._pulled_back(node, port, gradients[index]))
        return gradients

    def _pulled_back(self, node: Node, port: int, gradient: int) -> int | None:
        """Return an operand's part of a node's gradient, in the operand's shape."""
        builder, operand = self.builder, node.args[port]
        part = (self._mapped_back if node.op is ops.REMAP else self._partial)(node, port, gradient)
        if part is None:
            return None
        if node.op.is_reduction:
            return builder.forward(ops.BROADCAST, part, builder.forward(ops.STOP_GRADIENT, operand))
        if node.op in (ops.SQUEEZE, ops.UNSQUEEZE):
            return builder.along(ops.UNSQUEEZE if node.op is ops.SQUEEZE else ops.SQUEEZE, part, node.axes)
        spanned, own = self.long_axes(part), self.long_axes(operand)
        added = range(-len(spanned), -len(own))
        broadcast = [axis for axis in range(-len(spanned), 0) if spanned[axis] and (axis in added or not own[axis])]
        if broadcast:
            part = builder.along(ops.REDUCE_SUM, builder.cast(part, widened(builder.nodes[part].dtype)), broadcast)
        return builder.along(ops.SQUEEZE, part, added)

    def _mapped_back(self, node: Node, port: int, gradient: int) -> int:
        """Move a gradient to where an operand has its elements. What an `Expand` repeats is summed as a broadcast."""
        remap, index_map, zero = self.builder.remap, node.attribute, self.builder.literal(0.0)
        match index_map:
            case Slice():
                return remap(Update(index_map), zero, gradient)
            case Update(part):
                return remap(part, gradient) if port else remap(index_map, gradient, zero)
            case Concatenate():
                return remap(index_map.part(port), gradient)
            case Permute() | Reshape():
                return remap(index_map.inverse(), gradient)
        return gradient

    def _mapped_forward(self, node: Node, tangents: dict[int, int]) -> int:
        builder, parts = self.builder, []
        for arg in node.args:
            tangent = tangents.get(self.uncast(arg), builder.cast(builder.literal(0.0), node.dtype))
            parts.append(builder.forward(ops.BROADCAST, tangent, builder.forward(ops.STOP_GRADIENT, arg)))
        return builder.remap(node.attribute, *parts)

    def _pushed_forward(self, node: Node, port: int, tangent: int) -> int | None:
        """Return an operand's part of a node's tangent. It has a shape that broadcasts to the node's."""
        builder, part = self.builder, self._partial(node, port, tangent)
        if part is None or not node.op.shape_rule:
            return part
        part = builder.forward(ops.BROADCAST, part, builder.forward(ops.STOP_GRADIENT, node.args[port]))
        if node.op.is_reduction:
            return builder.along(ops.REDUCE_SUM, builder.cast(part, widened(node.dtype)), node.axes)
        return builder.along(node.op, part, node.axes)

    def forward(self, seeds: dict[int, int]) -> dict[int, int]:
        tangents = dict(seeds)
        for index, node in self._nodes:
            for port, arg in enumerate(map(self.uncast, node.args)):
                if arg in tangents and node.op is ops.REMAP:
                    tangents[index] = self._mapped_forward(node, tangents)
                    break
                if arg in tangents:
                    self._accumulate(tangents, index, self._pushed_forward(node, port, tangents[arg]))
        return tangents

    def _accumulate(self, sums: dict[int, int], value: int, part: int | None) -> None:
        if part is not None and value in sums:
            dtype = widened(promote({self.builder.nodes[x].dtype for x in (sums[value], part)}))
            sums[value] = self.builder.apply(ops.ADD, (sums[value], part), dtype)
        elif part is not None:
            sums[value] = part

    def _partial(self, node: Node, port: int, factor: int) -> int | None:
        assert node.op.derivative
        f = _Functions(self.builder, widened(node.dtype))
        operands = [f.value(self._operand(arg)) for arg in node.args]
        term = node.op.derivative(f, f.value(factor), *operands, **{name: x.value for name, x in node.attrs})[port]
        return None if term is None else int(term.emit())

    def _operand(self, value: int) -> int:
        """Return a converted operand as a value of its own, so that a rule sees neither a number nor a narrow float."""
        node = self.builder.nodes[value]
        return (
            self.builder.apply(ops.IDENTITY, [value], node.dtype) if node.op is ops.CAST and _is_float(node) else value
        )


def _is_float(node: Node) -> bool:
    return KIND[node.dtype] is Kind.FLOAT and not node.weak
