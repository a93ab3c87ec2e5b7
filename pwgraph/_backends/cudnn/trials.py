"""A trial: a small program that cuDNN runs on hard inputs, and the verdict on it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pwgraph._arrays import Device, View, packed_strides
from pwgraph._backends.cudnn import samples
from pwgraph._dtypes import KIND, SHORT_NAME, DataType, Kind, Shape
from pwgraph._kernels.job import Job
from pwgraph._modes import RECORDS, PointwiseMode
from pwgraph._program import Constant, Index, Load, Scalar, Step, TypedProgram, Value


class Verdict(NamedTuple):
    refused: str | None = None
    """Why cuDNN did not run it."""
    missed: str | None = None
    """How its results break the contract."""
    engine: int | None = None


class Trial(NamedTuple):
    """What is tried. It holds no constant, name or size of the graph's, so many graphs share one."""

    text: str
    program: TypedProgram
    composite: bool
    shapes: tuple[Shape, ...] = ()
    """Of the inputs, where some are broadcast."""

    @staticmethod
    def of(program: TypedProgram, composite: bool = False, shapes: tuple[Shape, ...] = ()) -> "Trial":
        values: list[Value] = []
        for value in program.values:
            if isinstance(value, Scalar | Constant):
                value = Scalar(value.data_type, sum(isinstance(x, Scalar) for x in values))
            values.append(Index(value.data_type, 2) if isinstance(value, Index) else value)
        composite = composite and any(isinstance(x, Step) and x.mode is PointwiseMode.FLOOR_MOD for x in values)
        text = f"{'; '.join(map(_text, values))} -> {list(program.outputs)}{' composite' * composite}"
        return Trial(
            f"{text} on {shapes}" if shapes else text, TypedProgram(tuple(values), program.outputs), composite, shapes
        )


def _text(value: Value) -> str:
    if not isinstance(value, Step):
        return f"{SHORT_NAME[value.data_type]} {type(value).__name__.lower()}"
    given = ", ".join(map(str, (*value.operands, *value.attributes)))
    return f"{SHORT_NAME[value.data_type]} {value.mode}({given}) in {SHORT_NAME[value.compute]}"


def alone(step: Step, values: Sequence[Value]) -> TypedProgram:
    """One step of a program, on an array for each operand."""
    return _on_arrays(step, [values[x].data_type for x in step.operands])


def _on_arrays(step: Step, operands: Sequence[DataType]) -> TypedProgram:
    loads = [Load(element, slot) for slot, element in enumerate(operands)]
    return TypedProgram((*loads, step._replace(operands=tuple(range(len(loads))))), (len(loads),))


def in_type(step: Step, compute: DataType) -> TypedProgram:
    """One step in a compute type, with no conversion before or after it."""
    step = step._replace(compute=compute)
    operands = [step.operand_type(port) for port in range(len(step.operands))]
    return _on_arrays(step._replace(data_type=step.natural_type), operands)


def is_approximate(value: Value) -> bool:
    return isinstance(value, Step) and not RECORDS[value.mode].exact and KIND[value.compute] is Kind.FLOAT


def job_of(program: TypedProgram, device: Device, given: Sequence[Shape] = ()) -> Job:
    """The program on packed arrays of the given shapes, or else of the samples'."""
    shapes: list[Shape] = []
    for value in program.values:
        if isinstance(value, Step):
            shapes.append(np.broadcast_shapes(*(shapes[x] for x in value.operands)))
        elif isinstance(value, Load) and given:
            shapes.append(given[value.slot])
        else:
            shapes.append(samples.SHAPE if isinstance(value, Load | Index) else ())

    def view(index: int) -> View:
        return View(program.values[index].data_type, shapes[index], packed_strides(shapes[index]), device)

    loads = [index for index, value in enumerate(program.values) if isinstance(value, Load)]
    return Job(program, tuple(shapes), tuple(map(view, loads)), tuple(map(view, program.outputs)), device)
