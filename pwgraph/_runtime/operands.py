"""Looks at what a caller passed, and checks it against the program before anything is written."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pwgraph._arrays import HOST, NUMPY, Description, Device, Library, View, library_of
from pwgraph._arrays.overlap import overlaps_itself
from pwgraph._dtypes import Shape, is_python_number, number_type
from pwgraph._errors import Error, GraphError
from pwgraph._program import Form, InputType, Program
from pwgraph._program.checks import MAX_RANK


class Operand(NamedTuple):
    label: str
    form: Form
    library: Library
    description: Description

    @property
    def view(self) -> View:
        return self.description.view


class Operands(NamedTuple):
    inputs: list[Operand]
    outs: list[Operand | None]
    device: Device
    library: Library
    """It allocates the results, and its current stream runs the work."""

    def input_types(self) -> tuple[InputType, ...]:
        return tuple(InputType(operand.form, operand.view.data_type) for operand in self.inputs)

    def input_shapes(self) -> list[Shape]:
        return [operand.view.shape for operand in self.inputs]


def examine(program: Program, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Operands:
    given = [_input(program, index, value) for index, value in enumerate(inputs)]
    targets = [
        None if out is None else examine_array(f"the out for {program.label(value)}", out)
        for value, out in zip(program.outputs, outs or [None] * len(program.outputs), strict=True)
    ]
    placed = [operand for operand in given if operand.form is Form.ARRAY] + [out for out in targets if out]
    device = placed[0].view.device if placed else HOST
    for operand in placed:
        if operand.view.device != device:
            raise GraphError(
                f"{placed[0].label} is on {device}, but {operand.label} is on {operand.view.device}. "
                "Move them to one device; only numbers and 0-d host arrays may accompany GPU arrays."
            )
    local = [operand.library for operand in [*given, *targets] if operand and operand.view.device == device]
    return Operands(given, targets, device, next((library for library in local if library is not NUMPY), NUMPY))


def _input(program: Program, index: int, value: Any) -> Operand:
    spec = program.inputs[index]
    label = f"input {spec.name!r}"
    if is_python_number(value):
        shape = spec.number_shape
        return Operand(label, Form.NUMBER, NUMPY, Description(View(number_type(value), shape, (0,) * len(shape))))
    operand = examine_array(label, value)
    view = operand.view
    by_value = view.device == HOST and (not view.shape or (spec.is_pass_by_value and view.size == 1))
    return operand._replace(form=Form.SCALAR) if by_value else operand


def examine_array(label: str, value: Any) -> Operand:
    library = library_of(value)
    if library is None:
        raise GraphError(f"{label} {not_an_array(value)}")
    try:
        operand = Operand(label, Form.ARRAY, library, library.describe(value))
    except Error as error:
        raise type(error)(f"{label}: {error}") from None
    if len(operand.view.shape) > MAX_RANK:
        raise GraphError(f"{label} has {len(operand.view.shape)} axes, and the limit is {MAX_RANK}. Merge some.")
    return operand


def not_an_array(value: object) -> str:
    """The end of a message about something that came in place of an array."""
    if isinstance(value, complex):
        return "is complex, and complex numbers are out of scope. Pass the real and imaginary parts."
    if type(value).__module__.startswith("pwgraph."):
        return f"must be an array, but a pwgraph {type(value).__name__} came, which holds no values. Pass the data."
    way_out = " Convert it with numpy.asarray." if isinstance(value, list | tuple | range) else ""
    return f"must be an array (NumPy, torch, CuPy or DLPack), but {type(value).__name__} came.{way_out}"


def check_out(out: Operand, wanted: View) -> None:
    view = out.view
    if view.shape != wanted.shape:
        raise GraphError(f"{out.label} has shape {view.shape}, but the result has {wanted.shape}. Pass that shape.")
    if view.data_type is not wanted.data_type:
        raise GraphError(
            f"{out.label} is {view.data_type}, but the result is {wanted.data_type}. "
            "Pass that type, or declare the output's with set_data_type."
        )
    if not out.description.writable:
        raise GraphError(f"{out.label} is read-only. Pass a writable array, or leave it out.")
    if overlaps_itself(out.description.footprint):
        raise GraphError(f"{out.label} overlaps itself (strides {view.strides}). Give each element its own memory.")
