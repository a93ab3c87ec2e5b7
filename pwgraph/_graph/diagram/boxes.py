"""What a diagram says: a box of text for each value, or for the first few of a large graph."""

import unicodedata
from collections.abc import Sequence
from typing import Literal, NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import Error, counted, printable
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Dims
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ops import ops

PORT = "•"
"""Stands for an operand in a node's title. The operand's arrow ends above it."""

_MOST_SHOWN = 60
_NODES_OF_EXCERPT = 10
_OUTPUTS_OF_EXCERPT = 4
_LONGEST_NAME = 32
_LONGEST_CAPTION = 120


class Box(NamedTuple):
    kind: Literal["input", "node", "output", "rest"]
    title: str
    detail: str
    sources: tuple[int, ...] = ()
    """The earlier boxes that it reads."""


def columns(text: str) -> int:
    """Return the width of a text in a monospaced font."""
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)


def describe(frozen: BoundProgram) -> tuple[list[Box], list[str]]:
    """Return the boxes, and the lines of the caption. A graph that is not valid is shown with its declarations."""
    program = frozen.program
    values = range(len(program.inputs) + len(program.nodes))
    name = f"{_shortened(program.name)}: " if program.name else ""
    counts = counted(len(program.inputs), "input"), counted(len(program.nodes), "node")
    caption = [f"{name}{', '.join(counts)}{', fast_math' if program.fast_math else ''}"]
    dims = [program.spec(value).dim for value in values]
    types = [program.spec(value).data_type for value in values]
    try:
        dims = frozen.dims()
        types = [found.stored for found in frozen.types()]
    except Error as error:
        caption.append(_shortened(str(error), _LONGEST_CAPTION))

    def box(value: int, positions: dict[int, int]) -> Box:
        spec, typed = program.spec(value), _type_and_shape(types[value], dims[value])
        if value < len(program.inputs):
            return Box("input", _shortened(spec.name), _joined(typed, "bound" if value in frozen.arrays else ""))
        node = program.node(value)
        label, sources = _shortened(spec.name or node.name), tuple(positions[x] for x in node.values_read())
        return Box("output" if value in program.outputs else "node", _call(node), _joined(label, typed), sources)

    shown = values if len(values) <= _MOST_SHOWN else _excerpt(program)
    positions = {value: position for position, value in enumerate(shown)}
    boxes = [box(value, positions) for value in shown]
    hidden = [value for value in values if value not in positions]
    if hidden:
        boxes.append(_rest(program, hidden, positions))
        outputs = [value for value in program.outputs if value not in positions][:_OUTPUTS_OF_EXCERPT]
        boxes += [
            Box("output", _shortened(program.spec(x).name), _type_and_shape(types[x], dims[x]), (len(shown),))
            for x in outputs
        ]
    return boxes, caption


def _excerpt(program: Program) -> list[int]:
    """Return the first nodes, and the inputs that they read."""
    nodes = [len(program.inputs) + index for index in range(min(len(program.nodes), _NODES_OF_EXCERPT))]
    return sorted({*nodes, *(operand for value in nodes for operand in program.node(value).values_read())})


def _rest(program: Program, hidden: Sequence[int], positions: dict[int, int]) -> Box:
    nodes = [value for value in hidden if value >= len(program.inputs)]
    outputs = [value for value in program.outputs if value not in positions]
    read = {positions[x] for value in nodes for x in program.node(value).values_read() if x in positions}
    counts = {"more input": len(hidden) - len(nodes), "output": len(outputs)}
    detail = ", ".join(counted(number, noun) for noun, number in counts.items() if number)
    return Box("rest", counted(len(nodes), "more node"), detail, tuple(sorted(read)))


def _call(node: NodeSpec) -> str:
    arguments = [_number(operand) if isinstance(operand, Number) else PORT for operand in node.operands]
    arguments += [f"{name}={_number(number)}" for name, number in node.attributes]
    if node.op is ops.REDUCTION:
        arguments += [str(node.mode), *([] if node.axis is None else [f"axis={_shortened(str(list(node.axis)))}"])]
    compute = f" in {node.compute_data_type}" if node.compute_data_type else ""
    return f"{node.op.function}({', '.join(arguments)}){compute}"


def _number(number: Number) -> str:
    value = number.value
    if isinstance(value, float):
        return repr(value) if len(repr(value)) <= 10 else f"{value:.6g}"
    return repr(value) if value.bit_length() <= 64 else _shortened(hex(value), 12)


def _type_and_shape(dtype: DataType | None, dims: Dims | None) -> str:
    sizes = ", ".join("?" if size is None else str(size) for size in dims or ())
    return f"{dtype or ''}{'' if dims is None else f'[{_shortened(sizes)}]'}"


def _shortened(text: str, longest: int = _LONGEST_NAME) -> str:
    """Shorten a text, and escape what XML cannot hold or a reader cannot see."""
    visible = printable(text)
    return visible if len(visible) <= longest else f"{visible[: longest - 1]}…"


def _joined(*parts: str) -> str:
    return " · ".join(filter(None, parts))
