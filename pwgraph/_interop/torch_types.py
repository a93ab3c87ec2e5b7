"""Types and shapes of torch's arguments, read without touching memory: a traced tensor has none."""

from collections.abc import Sequence
from typing import Any

import torch

from pwgraph._dtypes import DataType, Shape, data_type, number_type
from pwgraph._program import Form, InputType, Program

_SYMBOLS = {torch.SymBool: DataType.BOOL, torch.SymInt: DataType.INT64, torch.SymFloat: DataType.FLOAT64}


def is_symbolic(value: object) -> bool:
    return type(value) in _SYMBOLS


def input_types(inputs: Sequence[Any]) -> tuple[InputType, ...]:
    """Of tensors and numbers."""
    return tuple(
        InputType(Form.ARRAY, data_type(value.dtype))
        if isinstance(value, torch.Tensor)
        else InputType(Form.NUMBER, _SYMBOLS.get(type(value)) or number_type(value))
        for value in inputs
    )


def input_shapes(program: Program, inputs: Sequence[Any]) -> list[Shape]:
    return [
        tuple(value.shape) if isinstance(value, torch.Tensor) else spec.number_shape
        for spec, value in zip(program.inputs, inputs, strict=True)
    ]
