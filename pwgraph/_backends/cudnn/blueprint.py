"""A cuDNN operation graph as plain data, and the plan that cuDNN builds from it."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pwgraph._core.dtypes import CUDNN_NAME, DataType
from pwgraph._core.shapes import Shape
from pwgraph._ops import Op


class Role(enum.Enum):
    INPUT = "input"
    BY_VALUE = "by value"
    VIRTUAL = "virtual"
    OUTPUT = "output"


class CudnnTensor(NamedTuple):
    role: Role
    dtype: DataType
    dims: Shape
    strides: tuple[int, ...]


class Operation(NamedTuple):
    mode: Op
    operands: tuple[int, ...]
    result: int
    compute: DataType
    attributes: tuple[tuple[str, float], ...] = ()
    """Those that differ from cuDNN's defaults."""


class Blueprint(NamedTuple):
    """Ops refer to tensors by position. A tensor's uid is its position plus one."""

    tensors: tuple[CudnnTensor, ...]
    ops: tuple[Operation, ...]

    def pack_uids(self) -> list[int]:
        """Return the tensors that a variant pack holds."""
        return [index + 1 for index, tensor in enumerate(self.tensors) if tensor.role is not Role.VIRTUAL]

    def __str__(self) -> str:
        def declared(index: int) -> str:
            role, dtype, dims, strides = self.tensors[index]
            layout = f" dim={list(dims)} stride={list(strides)}" if role in (Role.INPUT, Role.OUTPUT) else ""
            return f"{role.value} {CUDNN_NAME[dtype]}{layout}"

        results = {op.result for op in self.ops}
        lines = [f"t{index + 1}: {declared(index)}" for index in range(len(self.tensors)) if index not in results]
        for op in self.ops:
            given = [f"t{index + 1}" for index in op.operands] + [f"{name}={value}" for name, value in op.attributes]
            call = f"CUDNN_POINTWISE_{op.mode}({', '.join(given)}) in {CUDNN_NAME[op.compute]}"
            lines.append(f"t{op.result + 1}: {declared(op.result)} = {call}")
        return "\n".join(lines)


class EnginePlan(NamedTuple):
    """A blueprint that one of cuDNN's engines has built."""

    engine: int
    """cuDNN's index of the engine that runs it."""
    workspace_bytes: int
    execute: Callable[[Sequence[int], int], None]
    """Takes the addresses in the order of `pack_uids`, and the workspace's. It runs on the handle's stream."""


class Refusal(Exception):
    """cuDNN cannot take a graph. The message is the reason."""
