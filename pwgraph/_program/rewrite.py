"""Programs made from programs: with every type written out, without declared layouts, or cut down to some outputs."""

from collections.abc import Callable, Sequence

from pwgraph._dtypes import DataType, Shape
from pwgraph._modes import PointwiseMode
from pwgraph._program.lower import InputType, types_for
from pwgraph._program.program import Attributes, Node, Number, Program, TensorSpec
from pwgraph._program.types import output_type


class Builder:
    """Collects inputs and nodes in any order. Equal nodes are one value."""

    def __init__(self, name: str = "", fast_math: bool = False) -> None:
        self._settings = Program((), (), (), name, fast_math=fast_math)
        self._known: dict[Node, int] = {}
        self.values: list[TensorSpec | Node] = []

    def input(self, spec: TensorSpec) -> int:
        self.values.append(spec)
        return len(self.values) - 1

    def add(self, node: Node) -> int:
        if node not in self._known:
            self._known[node] = len(self.values)
            self.values.append(node)
        return self._known[node]

    def apply(
        self,
        mode: PointwiseMode,
        operands: Sequence[int | Number],
        compute: DataType | None,
        result: DataType | None,
        attributes: Attributes = (),
    ) -> int:
        return self.add(Node(mode, tuple(operands), attributes, compute, result=TensorSpec(data_type=result)))

    def type_of(self, value: int | Number) -> DataType | None:
        """None for a Python number."""
        if isinstance(value, Number):
            return None
        found = self.values[value]
        return (found.result if isinstance(found, Node) else found).data_type

    def cast(self, value: int | Number, target: DataType) -> int:
        if isinstance(value, int) and self.type_of(value) is target:
            return value
        return self.apply(PointwiseMode.IDENTITY, (value,), target, target)

    def spread(self, value: int | Number, like: int, target: DataType) -> int:
        """`value`, broadcast against `like`, whose elements do not matter."""
        return self.apply(PointwiseMode.BINARY_SELECT, (value, like, Number.of(True)), target, target)

    def include(
        self, program: Program, inputs: Sequence[InputType], add: Callable[[int, Node], int] | None = None
    ) -> tuple[list[int], list[int]]:
        """Add a program with its types written out and no declared layout. Gives its inputs and its outputs here.

        `add` takes each node, with its value in `program`, in place of `Builder.add`.
        """
        types = types_for(program, inputs)
        places: list[int] = []
        for value, found in enumerate(types.values):
            assert found is not None
            element = None if found.weak else found.data_type
            if value < len(inputs):
                places.append(self.input(_free(program.inputs[value])._replace(data_type=element)))
                continue
            node = program.node(value)
            operands = tuple(x if isinstance(x, Number) else places[x] for x in node.operands)
            compute = element and types.compute[value]
            node = Node(node.mode, operands, node.attributes, compute, node.name, TensorSpec(data_type=element))
            places.append(add(value, node) if add else self.add(node))
        outputs = []
        for value in program.outputs:
            wanted = output_type(program, types, value)
            assert wanted is not None
            outputs.append(self.cast(places[value], wanted))
        return places[: len(inputs)], outputs

    def sources(self, outputs: Sequence[int]) -> set[int]:
        """The values that the outputs take their elements or their shapes from, themselves included."""
        found = set(outputs)
        for value in reversed(range(len(self.values))):
            if value in found and isinstance(node := self.values[value], Node):
                found.update(operand for operand in node.operands if isinstance(operand, int))
        return found

    def program(self, inputs: Sequence[int], outputs: Sequence[int], names: Sequence[str] = ()) -> Program:
        """`inputs` holds at least those that the outputs need."""
        places = {value: place for place, value in enumerate(inputs)}
        nodes: list[Node] = []
        for value in sorted(self.sources(outputs).difference(inputs)):
            node = self.values[value]
            assert isinstance(node, Node)
            places[value] = len(inputs) + len(nodes)
            nodes.append(node._replace(operands=tuple(places[x] if isinstance(x, int) else x for x in node.operands)))
        results: list[int] = []
        for slot, value in enumerate(outputs):
            place = places[value]
            if place < len(inputs) or place in results:
                nodes.append(Node(PointwiseMode.IDENTITY, (place,), result=TensorSpec(data_type=self.type_of(value))))
                place = len(inputs) + len(nodes) - 1
            node = nodes[place - len(inputs)]
            name = names[slot] if names else f"output_{slot}"
            nodes[place - len(inputs)] = node._replace(result=node.result._replace(name=name))
            results.append(place)
        specs = tuple(spec for value in inputs if isinstance(spec := self.values[value], TensorSpec))
        return self._settings._replace(inputs=specs, nodes=tuple(nodes), outputs=tuple(results))


def _free(spec: TensorSpec) -> TensorSpec:
    """Dims of nothing but ones stay: they give a number its rank."""
    return spec._replace(dim=spec.number_shape or None, stride=None, uid=None)


def inputs_behind(program: Program) -> list[frozenset[int]]:
    """For each value, the inputs that it takes its elements or its shape from."""
    behind = [frozenset({index}) for index in range(len(program.inputs))]
    for node in program.nodes:
        behind.append(frozenset().union(*(behind[x] for x in node.operands if isinstance(x, int))))
    return behind


def batched(program: Program, shapes: Sequence[Shape], inputs: frozenset[int], rank: int) -> Program:
    """The program for when some inputs come with `rank` axes, the first of them new. `shapes` are without it."""
    behind = inputs_behind(program)

    def loosened(value: int) -> TensorSpec:
        spec = program.spec(value)
        return spec._replace(dim=None, stride=None, is_pass_by_value=False) if behind[value] & inputs else spec

    nodes = []
    for value, node in enumerate(program.nodes, len(program.inputs)):
        if node.mode is PointwiseMode.GEN_INDEX and behind[value] & inputs:
            [(name, axis)] = node.attributes
            node = node._replace(attributes=((name, Number.of(axis.value + rank - len(shapes[value]))),))
        nodes.append(node._replace(result=loosened(value)))
    return program._replace(inputs=tuple(map(loosened, range(len(program.inputs)))), nodes=tuple(nodes))
