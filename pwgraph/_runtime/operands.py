"""Examines what a caller passed, and checks it before anything is written."""

import enum
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from pwgraph._core.dtypes import is_python_number, number_dtype, scalar_dtype
from pwgraph._core.errors import Error, GraphError, NotSupportedError
from pwgraph._core.overlap import overlaps_itself
from pwgraph._core.shapes import MAX_RANK, Shape
from pwgraph._core.views import HOST, Device, View, channels_last_strides, packed_strides
from pwgraph._ir import Source, TensorSpec, ValueType
from pwgraph._runtime.adapter import Description, MemoryAdapter
from pwgraph._runtime.registry import adapter_named, adapter_of, not_an_array, required_adapter

_MOST_BY_VALUE = 8
"""Of a call on the host. Python reads an element more slowly than a kernel does."""


class Form(enum.Enum):
    """How an input reaches a kernel."""

    ARRAY = enum.auto()
    SCALAR = enum.auto()
    """It is one typed element on the host, which is passed by value."""
    NUMBER = enum.auto()


class Operand(NamedTuple):
    """An input or an out, as its adapter describes it."""

    label: str
    form: Form
    adapter: MemoryAdapter
    description: Description

    @property
    def view(self) -> View:
        return self.description.view

    @property
    def type(self) -> ValueType:
        return ValueType(self.view.dtype, len(self.view.shape), self.form is Form.NUMBER)


class Operands(NamedTuple):
    """The arguments of one call, which have been checked to be on one device."""

    inputs: list[Operand]
    outs: list[Operand | None]
    device: Device
    adapter: MemoryAdapter
    """It allocates the results, and its library's current stream runs the work."""
    other_adapters: frozenset[MemoryAdapter] = frozenset()
    """Those of the other libraries that have arrays on the GPU, each with a stream of its own."""


def input_labels(source: Source) -> list[str]:
    return [f"input {spec.name!r}" for spec in source.input_specs]


def out_labels(source: Source) -> list[str]:
    return [f"the out for {spec.name!r}" for spec in source.output_specs]


def examine(source: Source, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Operands:
    """Describe a call's arguments, and check that its arrays are on one device."""
    given = [_input(spec, value) for spec, value in zip(source.input_specs, inputs, strict=True)]
    labels = out_labels(source)
    targets = [
        None if out is None else examine_array(label, out)
        for label, out in zip(labels, outs or [None] * len(labels), strict=True)
    ]
    arrays = [operand for operand in given if operand.form is Form.ARRAY] + [out for out in targets if out]
    device = arrays[0].view.device if arrays else HOST
    for operand in arrays:
        if operand.view.device != device:
            raise GraphError(
                f"{arrays[0].label} is on {device}, but {operand.label} is on {operand.view.device}. "
                "Move them to one device; only numbers and 0-d host arrays may accompany GPU arrays."
            )
    elements = [n for n, x in enumerate(given) if x.form is Form.SCALAR and not isinstance(inputs[n], np.generic)]
    if device == HOST and len(elements) > _MOST_BY_VALUE:
        for n in elements:
            given[n] = given[n]._replace(form=Form.ARRAY)
    local = [operand.adapter for operand in [*given, *targets] if operand and operand.view.device == device]
    numpy = adapter_named("numpy")
    adapter = next((adapter for adapter in local if adapter is not numpy), numpy)
    return Operands(given, targets, device, adapter, frozenset(() if device == HOST else local) - {adapter})


def _input(spec: TensorSpec, value: Any) -> Operand:
    label = f"input {spec.name!r}"
    if is_python_number(value):
        view = View(number_dtype(value), spec.number_shape, (0,) * len(spec.number_shape))
        return Operand(label, Form.NUMBER, adapter_named("numpy"), Description(view))
    operand = examine_array(label, value)
    view = operand.view
    by_value = view.device == HOST and (not view.shape or (spec.is_pass_by_value and view.size == 1))
    return operand._replace(form=Form.SCALAR) if by_value else operand


def examine_array(label: str, value: Any) -> Operand:
    adapter = adapter_of(value)
    if not isinstance(adapter, MemoryAdapter):
        raise GraphError(f"{label} {not_an_array(value)}")
    try:
        operand = Operand(label, Form.ARRAY, adapter, adapter.describe(value))
    except Error as error:
        raise type(error)(f"{label}: {error}") from None
    if len(operand.view.shape) > MAX_RANK:
        raise GraphError(f"{label} has {len(operand.view.shape)} axes, and the limit is {MAX_RANK}. Merge some.")
    return operand


def check_out(out: Operand, expected: View) -> None:
    """Raise unless a given output can be written, and has the expected shape and dtype."""
    view = out.view
    if view.shape != expected.shape:
        raise GraphError(f"{out.label} has shape {view.shape}, but the result has {expected.shape}. Pass that shape.")
    if view.dtype is not expected.dtype:
        raise GraphError(
            f"{out.label} is {view.dtype}, but the result is {expected.dtype}. "
            "Pass that type, or declare the output's with set_data_type."
        )
    if not out.description.writable:
        raise GraphError(f"{out.label} is read-only. Pass a writable array, or leave it out.")
    if overlaps_itself(out.description.footprint):
        raise GraphError(f"{out.label} overlaps itself (strides {view.strides}). Give each element its own memory.")


def check_size(spec: TensorSpec, result: View) -> None:
    """Refuse a result that no array can hold. NumPy counts an empty array's other axes too."""
    if math.prod(filter(None, result.shape)) * result.dtype.itemsize >= 2**63:
        raise GraphError(
            f"{spec.name!r} would have shape {result.shape}, which is larger than any array can be. "
            "Check that the inputs are meant to broadcast like that."
        )


def output_view(spec: TensorSpec, result: View, inputs: Sequence[View]) -> View:
    """Return `result` with the strides of a new output: those declared, or else packed in the inputs' axis order."""
    if spec.has_channels_last:
        return result._replace(strides=channels_last_strides(result.shape))
    if spec.order_from:  # Such an input may be longer or shorter than the result, which has a slice of it.
        rank = len(result.shape)
        sliced = [
            x._replace(shape=result.shape, strides=x.broadcast_strides(x.shape)) for x in inputs if len(x.shape) == rank
        ]
        inputs = [*inputs, *sliced]
    if spec.stride is None:
        return result._replace(strides=packed_strides(result.shape, inputs))
    view, start = result._replace(strides=spec.stride), f"{spec.name!r} is declared with stride {spec.stride}"
    if spec.stride and max(view.reach[1], max(spec.stride) * view.dtype.itemsize) >= 2**63:
        raise GraphError(f"{start}, which reaches beyond any memory. Correct the strides, or leave them out.")
    if overlaps_itself(view):
        raise GraphError(
            f"{start}, at which the elements of its shape {view.shape} overlap. Correct the strides, or leave them out."
        )
    return view


def value_type(spec: TensorSpec, value: Any) -> ValueType:
    """Return the type of a number or of any library's array, without touching its memory."""
    if dtype := scalar_dtype(value):
        return ValueType(dtype, len(spec.number_shape), weak=True)
    dtype, shape = required_adapter(value, f"input {spec.name!r}").dtype_and_shape(value)
    return ValueType(dtype, len(shape))


def types_and_shapes(source: Source, inputs: Sequence[Any]) -> tuple[tuple[ValueType, ...], list[Shape]]:
    pairs = list(zip(source.input_specs, inputs, strict=True))
    types = tuple([value_type(spec, value) for spec, value in pairs])
    return types, [spec.number_shape if of.weak else tuple(x.shape) for of, (spec, x) in zip(types, pairs, strict=True)]


def refuse_reductions() -> NoReturn:
    """Raise for arrays whose own library skips missing values in a reduction."""
    raise NotSupportedError(
        "reductions do not take pandas, xarray or masked arrays, as they would not skip missing values as those "
        "libraries' own do. Pass a plain array, such as .to_numpy() or .filled(value) gives."
    )
