"""The derivatives of a program, as programs. They recompute what they need from the inputs."""

from collections.abc import Sequence
from typing import NamedTuple

from pwgraph._dtypes import KIND, DataType, Kind, Shape, promote, widened
from pwgraph._modes import RECORDS, PointwiseMode
from pwgraph._modes.terms import Real, Term
from pwgraph._program.checks import checked_attributes
from pwgraph._program.lower import InputType
from pwgraph._program.program import Node, Number, Program, TensorSpec
from pwgraph._program.rewrite import Builder

DETACHED = "<detached>"
"""The name of a node that no derivative passes through."""
UNRECORDED = "<unrecorded>"
"""The name of a selection that gives its first operand, yet has the derivative of its second."""


class Pullback(NamedTuple):
    program: Program
    """It takes the original inputs, then the gradient of each output that has one."""
    parts: tuple[tuple[int, ...] | None, ...]
    """For each input, the outputs whose sums down to its shape add up to its gradient. None where it has none."""


def differentiated(builder: Builder, outputs: Sequence[int]) -> set[int]:
    """The values that the outputs reach without crossing a node that stops derivatives."""
    found = set(outputs)
    for value, node in reversed(list(enumerate(builder.values))):
        if value in found and isinstance(node, Node) and node.name != DETACHED:
            found.update(x for x in node.operands[node.name == UNRECORDED :] if isinstance(x, int))
    return found


def pullback(
    program: Program,
    inputs: Sequence[InputType],
    wanted: Sequence[Shape | None],
    given: Sequence[Shape | None],
) -> Pullback:
    """`wanted` has the shape of each input that needs a gradient, and `given` that of each output that brings one."""
    calculus = _Calculus(program, inputs)
    builder = calculus.builder
    # Outputs of different shapes are swept apart: adding their gradients would count the smaller one many times.
    shapes = [shape for slot, shape in enumerate(given) if shape is not None and shape not in given[:slot]]
    seeds: list[dict[int, int]] = [{} for _ in shapes]
    arguments = list(calculus.inputs)
    for slot, (output, shape) in enumerate(zip(calculus.outputs, given, strict=True)):
        if shape is not None:
            arguments.append(builder.input(TensorSpec(f"gradient {slot}", data_type=builder.type_of(output))))
            calculus.accumulate(seeds[shapes.index(shape)], output, arguments[-1])
    results: dict[int, int] = {}
    parts: dict[int, list[int]] = {}
    for shape, seed in zip(shapes, seeds, strict=True):
        reached, gradients = builder.sources(list(seed)), calculus.backward(seed)
        for index, (value, own_shape) in enumerate(zip(calculus.inputs, wanted, strict=True)):
            if own_shape is not None and value in reached:
                found = parts.setdefault(index, [])
                if value in gradients:
                    # What is still to be summed is not narrowed first.
                    kept = [value] if own_shape == shape else [value, *seed]
                    element = calculus.type_of(value) if len(kept) == 1 else promote(set(map(calculus.type_of, kept)))
                    found.append(results.setdefault(builder.cast(gradients[value], element), len(results)))
    by_input = tuple(tuple(parts[index]) if index in parts else None for index in range(len(inputs)))
    return Pullback(builder.program(arguments, list(results)), by_input)


def pushforward(program: Program, inputs: Sequence[InputType], given: Sequence[bool]) -> Program:
    """Takes the inputs, then a tangent for those marked in `given`. Gives the tangent of each floating output."""
    calculus = _Calculus(program, inputs)
    builder = calculus.builder
    seeds = {
        value: builder.input(TensorSpec(f"tangent {index}"))
        for index, value in enumerate(calculus.inputs)
        if given[index]
    }
    tangents = calculus.forward({value: builder.cast(seed, calculus.type_of(value)) for value, seed in seeds.items()})
    outputs = [
        builder.spread(tangents.get(output, Number.of(0.0)), output, calculus.type_of(output))
        for output in calculus.outputs
        if calculus.is_float(output)
    ]
    return builder.program([*calculus.inputs, *seeds.values()], outputs)


class _Value(Term):
    """A value that the program already has."""

    def __init__(self, value: int | Number) -> None:
        super().__init__("")
        self.value = value


class _Calculus:
    """Derivatives are carried in float32 at least, and round to a narrower type only as they leave."""

    def __init__(self, program: Program, inputs: Sequence[InputType]) -> None:
        self.builder = Builder(program.name, program.fast_math)
        self.inputs, self.outputs = self.builder.include(program, inputs)
        self._nodes = [
            (value, node)
            for value, node in enumerate(self.builder.values)
            if isinstance(node, Node) and self.is_float(value) and _is_float(node.compute_data_type)
        ]

    def type_of(self, value: int) -> DataType:
        found = self.builder.type_of(value)
        assert found is not None
        return found

    def is_float(self, value: int | Number) -> bool:
        return _is_float(self.builder.type_of(value))

    def accumulate(self, sums: dict[int, int], value: int, part: int) -> None:
        if value in sums:
            element = widened(promote({self.type_of(sums[value]), self.type_of(part)}))
            part = self.builder.apply(PointwiseMode.ADD, (sums[value], part), element, element)
        sums[value] = part

    def backward(self, seeds: dict[int, int]) -> dict[int, int]:
        gradients = dict(seeds)
        for value, node in reversed(self._nodes):
            for port, operand in enumerate(node.operands if value in gradients else ()):
                if isinstance(operand, int) and self.is_float(operand):
                    part = self._partial(node, port, gradients[value])
                    if part is not None:
                        self.accumulate(gradients, operand, part)
        return gradients

    def forward(self, seeds: dict[int, int]) -> dict[int, int]:
        tangents = dict(seeds)
        for value, node in self._nodes:
            for port, operand in enumerate(node.operands):
                if isinstance(operand, int) and operand in tangents:
                    part = self._partial(node, port, tangents[operand])
                    if part is not None:
                        self.accumulate(tangents, value, part)
        return tangents

    def _partial(self, node: Node, port: int, factor: int) -> int | None:
        record, compute = RECORDS[node.mode], node.compute_data_type
        if record.derivative is None or compute is None or node.name == DETACHED:
            return None
        if node.name == UNRECORDED:
            return factor if port == 1 else None
        operands = [
            _Value(operand if index in record.rule.truth_ports else self.builder.cast(operand, compute))
            for index, operand in enumerate(node.operands)
        ]
        attributes = {name: number.value for name, number in node.attributes}
        term = record.derivative(_Value(factor), *operands, **attributes)[port]
        part = None if term is None else self._emit(term, widened(compute))
        assert not isinstance(part, Number)
        return part

    def _emit(self, term: Real, compute: DataType) -> int | Number:
        if not isinstance(term, Term):
            return Number.of(term)
        if isinstance(term, _Value):
            return term.value
        mode = PointwiseMode(term.function)
        operands = [self._emit(operand, compute) for operand in term.operands]
        result = DataType.BOOL if RECORDS[mode].rule.boolean else compute
        return self.builder.apply(mode, operands, compute, result, checked_attributes(mode, term.attributes))


def _is_float(element: DataType | None) -> bool:
    return element is not None and KIND[element] is Kind.FLOAT
