"""The last pass before scheduling. It moves the work on Python numbers to the host, and drops what only gradients need.

What is left has arrays for its inputs, and a CONSTANT or a SCALAR wherever a node reads a number.
"""

from collections.abc import Collection
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import DataType, PythonNumber
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import Number, checked_word, clamped, fits, from_word, to_word, vanishes
from pwgraph._core.walk import dependencies
from pwgraph._ir.builder import Builder
from pwgraph._ir.host import Constant, HostProgram, HostValue, Runtime
from pwgraph._ir.node import IR, Node, Origin
from pwgraph._ops import Op, ops
from pwgraph._ops.evaluate import evaluate
from pwgraph._ops.index_maps import Reshape


class Lowered(NamedTuple):
    """IR that reads only arrays and words, and the host's program that gives the words."""

    ir: IR
    arrays: tuple[int, ...]
    """For each of its inputs, the position among the inputs of the call."""
    host: HostProgram
    """It gives a word for each SCALAR, in order."""


def lower(ir: IR, by_value: Collection[int] = ()) -> Lowered:
    """Return the IR as a backend takes it, and the host's work before each launch.

    `by_value` has the positions of the inputs that are one element on the host, which are passed as scalars.
    """
    return _Lowering(ir, by_value).run()


class _Lowering:
    def __init__(self, ir: IR, by_value: Collection[int]) -> None:
        self._ir, self._by_value = ir, by_value
        self._builder = Builder(ir.fast_math)
        self._host = HostProgram(len(ir.inputs))
        self._moved: dict[int, int] = {}
        self._numbers: dict[int, HostValue] = {}
        """The weak nodes, and the casts of them. Each reader converts a number anew, so that an error names it."""

    def run(self) -> Lowered:
        ir, arrays = self._ir, {}
        needed = set(dependencies(ir.outputs, self._read_args))
        for position, index in enumerate(ir.inputs):
            node = ir.nodes[index]
            if node.weak:
                self._numbers[index] = Runtime(position)
            elif index in needed and position in self._by_value:
                word = self._host.apply(partial(_element_word, node.dtype), Runtime(position))
                self._moved[index] = self._word(word, node)
            elif index in needed:
                arrays[position] = self._moved[index] = self._builder.append(node)
        for index in sorted(needed.difference(ir.inputs)):
            self._lower(index, ir.nodes[index])
        outputs = [self._output(self._value(index, ir.label(index))) for index in ir.outputs]
        return Lowered(self._builder.finish(list(arrays.values()), outputs), tuple(arrays), self._host)

    def _output(self, index: int) -> int:
        """Return an output's node. A reshape gets a copy, as the scheduler may store it in row-major order."""
        node = self._builder.nodes[index]
        if node.op is ops.REMAP and isinstance(node.attribute, Reshape):
            return self._builder.append(node._replace(op=ops.IDENTITY, args=(index,), attrs=()))
        return index

    def _read_args(self, index: int) -> tuple[int, ...]:
        node = self._ir.nodes[index]
        if node.op is ops.STRAIGHT_THROUGH and self._ir.nodes[node.args[0]].shape == node.shape:
            return node.args[:1]
        return () if node.op is ops.GEN_INDEX else node.args

    def _lower(self, index: int, node: Node) -> None:
        args, label = self._read_args(index), self._ir.label(index)
        if node.op is ops.LITERAL:
            self._numbers[index] = Constant(node.attribute)
        elif node.op is ops.CAST and self._ir.nodes[args[0]].weak:
            self._numbers[index] = self._numbers[args[0]]
        elif node.weak:
            dtypes = [self._ir.nodes[arg].dtype for arg in args]
            work = partial(_evaluate_numbers, node.op, dtypes, self._ir.attribute_values(node), label)
            self._numbers[index] = self._host.apply(work, *(self._numbers[arg] for arg in args))
        elif node.op.rule.by_value and (port := self._out_of_range_port(node)) is not None:
            self._moved[index] = self._compare_by_value(node, port, label)
        elif len(args) == 1 and (
            node.op in (ops.STOP_GRADIENT, ops.STRAIGHT_THROUGH)
            or (node.op is ops.IDENTITY and args[0] in self._numbers)
        ):
            self._moved[index] = self._value(args[0], label)
        else:
            op = ops.BROADCAST if node.op is ops.STRAIGHT_THROUGH else node.op
            if op is ops.CAST and self._ir.nodes[args[0]].dtype is node.dtype:
                op = ops.IDENTITY
            moved = tuple([self._value(arg, label) for arg in args])
            self._moved[index] = self._builder.append(Node(op, moved, *node[2:]))

    def _value(self, index: int, label: str) -> int:
        if index in self._moved:
            return self._moved[index]
        return self._number(self._numbers[index], self._ir.nodes[index], label)

    def _number(self, number: HostValue, like: Node, label: str) -> int:
        if like.dtype is DataType.BOOL:
            return self._word(self._host.apply(lambda value: int(value != 0), number), like)
        # A warning must reach every caller, and not only the one whose call is lowered.
        warns = isinstance(number, Constant) and vanishes(number.value, like.dtype)
        return self._word(self._host.apply(partial(checked_word, label, like.dtype), number, each_call=warns), like)

    def _word(self, word: HostValue, like: Node) -> int:
        """Add a node of its own for each use, so that no kernel depends on which numbers happen to be equal."""
        if isinstance(word, Constant):
            return self._builder.append(Node(ops.CONSTANT, (), like.dtype, (("bits", Number.of(word.value)),)))
        self._host.add_result(word)
        return self._builder.append(
            Node(ops.SCALAR, (), like.dtype, origin=like.origin if like.op is ops.INPUT else Origin())
        )

    def _out_of_range_port(self, node: Node) -> int | None:
        """Return the port of a comparison's Python number, if that may lie outside the compute type."""
        for port, arg in enumerate(node.args):
            number = self._numbers.get(arg)
            if isinstance(number, Runtime) or (number and not fits(number.value, self._ir.nodes[arg].dtype)):
                return port
        return None

    def _compare_by_value(self, node: Node, port: int, label: str) -> int:
        """Clamp the number to the compute type. That changes the answer only for the elements that then equal it."""
        compute, number, append = self._ir.compute_dtype(node), self._numbers[node.args[port]], self._builder.append
        in_range = self._host.apply(partial(clamped, dtype=compute), number)
        args = tuple(
            self._number(in_range, self._ir.nodes[arg], label) if each == port else self._value(arg, label)
            for each, arg in enumerate(node.args)
        )
        tie = self._number(self._host.apply(partial(_answer_at_tie, node.op, compute, port), number), node, label)
        choices = tie, append(node._replace(args=args)), append(node._replace(op=ops.CMP_EQ, args=args))
        return append(node._replace(op=ops.BINARY_SELECT, args=choices))


def _element_word(dtype: DataType, array: Any) -> int:
    return to_word(array.item(), dtype)


def _evaluate_numbers(
    op: Op, dtypes: list[DataType], attributes: tuple[float, ...], label: str, *numbers: PythonNumber
) -> Any:
    """Apply a mode to Python numbers alone."""
    with exact_arithmetic():
        if op.rule.by_value and not all(map(fits, numbers, dtypes)):
            return bool(op.reference(*numbers, dtype=object))
        operands = [
            np.asarray(x != 0) if dtype is DataType.BOOL else from_word(checked_word(label, dtype, x), dtype)
            for x, dtype in zip(numbers, dtypes, strict=True)
        ]
        return evaluate(op, dtypes[0], operands, attributes).item()


def _answer_at_tie(op: Op, compute: DataType, port: int, number: PythonNumber) -> bool:
    """Return what a comparison gives for an element that equals the clamped number."""
    operands = [0, 0]
    if not fits(number, compute):
        operands[port] = 1 if number > 0 else -1
    return bool(op.reference(*operands))
