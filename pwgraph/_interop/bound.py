"""What follows about a program's values from its declarations and the arrays that are bound to its inputs."""

from collections.abc import Mapping
from typing import Any

from pwgraph._interop.kinds import view_of
from pwgraph._program import Dims, Program, Types, ValueType, infer_dims, infer_types


def dims_given(program: Program, bound: Mapping[int, Any]) -> list[Dims | None]:
    return infer_dims(program, [view_of(bound[i]).shape if i in bound else None for i in range(len(program.inputs))])


def types_given(program: Program, bound: Mapping[int, Any]) -> Types:
    found = [
        program.input_type(index) or (view_of(bound[index]).data_type if index in bound else None)
        for index in range(len(program.inputs))
    ]
    return infer_types(program, [element and ValueType(element) for element in found])
