"""Types and shapes of torch's arguments, read without touching memory: a traced tensor has none."""

from collections.abc import Sequence
from typing import Any

import torch

from pwgraph._dtypes import Shape, data_type, is_python_number
from pwgraph._interop.kinds import number_kind
from pwgraph._program import Form, InputType, Program


def is_symbolic(value: object) -> bool:
    return number_kind(value) is not None and not is_python_number(value)


def input_types(inputs: Sequence[Any]) -> tuple[InputType, ...]:
    """Of tensors and numbers."""
    return tuple(
        InputType(Form.NUMBER, kind) if (kind := number_kind(value)) else InputType(Form.ARRAY, data_type(value.dtype))
        for value in inputs
    )


def input_shapes(program: Program, inputs: Sequence[Any]) -> list[Shape]:
    return [
        tuple(value.shape) if isinstance(value, torch.Tensor) else spec.number_shape
        for spec, value in zip(program.inputs, inputs, strict=True)
    ]
