"""Shape inference, from the data's shapes or from the declarations alone."""

from collections.abc import Sequence
from typing import cast

from pwgraph._dtypes import Shape
from pwgraph._errors import GraphError
from pwgraph._modes import PointwiseMode
from pwgraph._program.program import Dims, Number, Program


def infer_shapes(program: Program, inputs: Sequence[Shape]) -> list[Shape]:
    """The shape of every value, given the inputs'."""
    return cast(list[Shape], infer_dims(program, inputs))


def infer_dims(program: Program, inputs: Sequence[Dims | None]) -> list[Dims | None]:
    """As far as they follow: None stands for an unknown size, or for an unknown rank."""
    dims = [_meet_declaration(program, index, given) for index, given in enumerate(inputs)]
    for value, node in enumerate(program.nodes, len(inputs)):
        operands = [operand for operand in node.operands if not isinstance(operand, Number)]
        result = _broadcast(program, value, operands, dims)
        if node.mode is PointwiseMode.GEN_INDEX and result is not None:
            axis = node.attributes[0][1].value
            if axis >= len(result):
                raise GraphError(
                    f"{program.node_label(value)}: axis {axis} is out of range, as {program.label(node.operands[0])} "
                    f"has shape {result}. Axes count from 0."
                )
        dims.append(_meet_declaration(program, value, result))
    return dims


def _broadcast(program: Program, value: int, operands: list[int], dims: list[Dims | None]) -> Dims | None:
    known = [(operand, shape) for operand in operands if (shape := dims[operand]) is not None]
    sizes: list[int | None] = [1] * max((len(shape) for _, shape in known), default=0)
    givers = [0] * len(sizes)
    for operand, shape in known:
        for axis in range(-len(shape), 0):
            size = shape[axis]
            if sizes[axis] == 1 or (sizes[axis] is None and size != 1):
                sizes[axis], givers[axis] = size, operand
            elif size not in (1, None, sizes[axis]):
                first, second = program.label(givers[axis]), program.label(operand)
                raise GraphError(
                    f"{program.node_label(value)}: cannot broadcast {first} {dims[givers[axis]]} with {second} "
                    f"{shape}: axis {axis} is {sizes[axis]} against {size}. Make them equal, or one of them 1."
                )
    return tuple(sizes) if len(known) == len(operands) else None


def _meet_declaration(program: Program, value: int, found: Dims | None) -> Dims | None:
    spec = program.spec(value)
    declared = spec.dim
    if declared is not None and found is not None:
        if len(declared) != len(found) or any(
            None not in pair and pair[0] != pair[1] for pair in zip(declared, found, strict=True)
        ):
            raise GraphError(
                f"{program.label(value)} is declared with dim {declared}, but has shape {found}. "
                "Pass data of that shape, or declare a free size as None."
            )
        found = tuple(a if b is None else b for a, b in zip(declared, found, strict=True))
    result = declared if found is None else found
    if spec.stride is not None and result is not None and len(spec.stride) != len(result):
        raise GraphError(
            f"{program.label(value)} is declared with stride {spec.stride}, but has shape {result}. "
            "Give one stride for each axis."
        )
    return result
