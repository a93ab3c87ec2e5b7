"""A trial is a small graph that cuDNN runs on hard inputs. A verdict says how it did."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pwgraph._backends.cudnn import samples
from pwgraph._codegen.kernel import Kernel, index_view
from pwgraph._core.dtypes import DataType
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Shape
from pwgraph._core.views import Device, View, packed_strides
from pwgraph._ir import IR, Builder, Node, ValueType
from pwgraph._ir.printer import node_lines
from pwgraph._ops import ops

LAST_AXIS = (("axis", Number.of(-1)),)


class Verdict(NamedTuple):
    refused: str | None = None
    """Why cuDNN did not run it."""
    missed: str | None = None
    """How its results break the contract."""
    engine: int | None = None


class Trial(NamedTuple):
    """What is tried. It holds no constant, name or size of the user's graph, so many graphs share one."""

    ir: IR
    composite: bool
    shapes: tuple[Shape, ...] = ()
    """Those of the inputs, if some are broadcast."""

    @staticmethod
    def of(ir: IR, composite: bool = False, shapes: tuple[Shape, ...] = ()) -> "Trial":
        nodes = tuple(
            Node(ops.SCALAR, (), node.dtype)
            if node.op is ops.CONSTANT
            else Node(node.op, node.args, node.dtype, LAST_AXIS if node.op is ops.GEN_INDEX else node.attrs)
            for node in ir.nodes
        )
        return Trial(IR(nodes, ir.inputs, ir.outputs), composite and bool(ir.indices_of(ops.FLOOR_MOD)), shapes)

    @property
    def text(self) -> str:
        """The key under which its verdict is stored."""
        text = f"{'; '.join(node_lines(self.ir))} -> {list(self.ir.outputs)}{' composite' if self.composite else ''}"
        return f"{text} on {self.shapes}" if self.shapes else text


def alone(node: Node, compute: DataType, operands: Sequence[DataType] = (), result: DataType | None = None) -> IR:
    """Return a node by itself, on an array for each operand. Without `operands` and `result`, nothing is cast."""
    builder = Builder()
    own = [DataType.BOOL if port in node.op.rule.truth_ports else compute for port in range(len(node.args))]
    inputs = [builder.input(ValueType(dtype)) for dtype in operands or own]
    output = builder.apply(node.op, inputs, compute, node.attrs)
    return builder.finish(inputs, [builder.cast(output, result) if result else output])


def kernel_of(ir: IR, device: Device, input_shapes: Sequence[Shape] = ()) -> Kernel:
    """Return the kernel of a trial, on packed arrays of the given shapes, or else of the samples' shape."""
    given = dict(zip(ir.inputs, input_shapes, strict=False))
    shapes: list[Shape] = []
    for index, node in enumerate(ir.nodes):
        if node.op in (ops.INPUT, ops.GEN_INDEX):
            shapes.append(given.get(index, samples.SHAPE))
        else:
            shapes.append(np.broadcast_shapes(*(shapes[arg] for arg in node.args)))

    def views(indices: Sequence[int]) -> tuple[View, ...]:
        return tuple(View(ir.nodes[x].dtype, shapes[x], packed_strides(shapes[x]), device) for x in indices)

    counters = tuple(index_view(samples.SHAPE, -1) for _ in ir.indices_of(ops.GEN_INDEX))
    return Kernel(ir, views(ir.inputs), counters, views(ir.outputs), device)
