"""What an executable runs: anything that gives IR once the types of its inputs are known."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from pwgraph._core.errors import GraphError
from pwgraph._ir.builder import Builder
from pwgraph._ir.node import IR, ValueType
from pwgraph._ir.spec import TensorSpec


class Source(Protocol):
    """A `Program` or a `Function`. It is hashable and picklable, and its `repr` holds all of it."""

    @property
    def name(self) -> str: ...

    @property
    def input_specs(self) -> Sequence[TensorSpec]: ...

    @property
    def output_specs(self) -> Sequence[TensorSpec]: ...

    @property
    def is_pointwise(self) -> bool: ...

    def specialize(self, types: tuple[ValueType, ...]) -> IR: ...

    def output_dependencies(self) -> list[list[int]]:
        """Return, for each output, the positions of the inputs that it depends on, from left to right."""


class Function(NamedTuple):
    """IR whose dtypes are settled, as `fuse` and the passes make it. Its inputs may come with any rank."""

    ir: IR
    name: str
    input_specs: tuple[TensorSpec, ...]
    output_specs: tuple[TensorSpec, ...]
    follows_library: bool = False
    """It stands for a plain function, or for a derivative of one.

    A masked array would have taken other operations, and autograd must reach only the inputs that it does there.
    """

    @staticmethod
    def of(ir: IR, name: str, inputs: Sequence[TensorSpec] = (), outputs: Sequence[TensorSpec] = ()) -> "Function":
        """Name the inputs and the outputs. The first inputs keep what `inputs` says of them, but for their layouts."""
        specs = [spec.without_layout() for spec in inputs]
        specs += [TensorSpec(ir.nodes[index].origin.name) for index in ir.inputs[len(specs) :]]
        results = outputs or [TensorSpec(f"output_{position}") for position in range(len(ir.outputs))]
        return Function(ir, name, tuple(specs), tuple(results))

    @property
    def is_pointwise(self) -> bool:
        return self.ir.is_pointwise

    def output_dependencies(self) -> list[list[int]]:
        return [self.ir.input_dependencies([index]) for index in self.ir.outputs]

    def specialize(self, types: tuple[ValueType, ...]) -> IR:
        ir = self.ir
        own = tuple([ir.nodes[index].type for index in ir.inputs])
        if types == own:
            return ir
        for spec, expected, got in zip(self.input_specs, own, types, strict=True):
            if expected.weak != got.weak or not (got.weak or got.dtype is expected.dtype):
                raise GraphError(f"input {spec.name!r}: expected {expected.dtype}, got {got.dtype}.")
        builder = Builder(ir.fast_math)
        moved = builder.include(ir, types)
        return builder.finish([moved[index] for index in ir.inputs], [moved[index] for index in ir.outputs])
