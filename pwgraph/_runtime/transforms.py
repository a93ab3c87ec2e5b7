"""The executables that differentiate or batch another. Each is one more graph, so it can be transformed in turn."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pwgraph._core.shapes import Shape
from pwgraph._ir import IR, Function, Sizes, TensorSpec, ValueType
from pwgraph._ir.batching import batched
from pwgraph._ir.blocks import part_of
from pwgraph._ir.gradient import pullback, pushforward
from pwgraph._ops import ops
from pwgraph._runtime.executable import Executable, executable_for


class Backward(NamedTuple):
    """The backward pass for one choice of types, broadcast axes and gradients."""

    executable: Executable
    """It takes the original inputs, and then the gradients that are given."""
    gradients: dict[int, int | None]
    """For the position of each input that has a gradient, that of the output which holds it, or None if it is zero."""


def backward_of(
    executable: Executable,
    types: tuple[ValueType, ...],
    shapes: Sequence[Shape],
    wanted: Sequence[bool],
    given: Sequence[bool],
) -> Backward:
    """Return the backward pass for the `wanted` inputs and the outputs whose gradients are `given`."""
    long_axes = tuple(tuple(bool(size != 1) for size in shape) for shape in shapes)
    return _backward(executable, types, tuple(wanted), tuple(given), long_axes)


@lru_cache(maxsize=256)
def _backward(
    executable: Executable,
    types: tuple[ValueType, ...],
    wanted: tuple[bool, ...],
    given: tuple[bool, ...],
    long_axes: tuple[tuple[bool, ...], ...],
) -> Backward:
    ir, gradients = pullback(executable.specialize(types), wanted, given, long_axes)
    # With views, the inputs that the backward pass reads may have other shapes than a gradient.
    models = {output: (position,) for position, output in gradients.items()} if ir.indices_of(ops.REMAP) else {}
    specs = [TensorSpec(f"output_{n}", order_from=models.get(n)) for n in range(len(ir.outputs))]
    return Backward(_derived(executable, ir, specs), gradients)


@lru_cache(maxsize=256)
def forward_of(executable: Executable, types: tuple[ValueType, ...], given: tuple[ValueType | None, ...]) -> Executable:
    """Return the executable that takes the inputs and the tangents that are given, and gives each float output's."""
    return _derived(executable, pushforward(executable.specialize(types), given))


def for_outputs(executable: Executable, ir: IR, outputs: Sequence[int]) -> tuple[Executable, list[int]]:
    """Return an executable for some outputs of a specialised graph, and the positions of the inputs that it takes."""
    part, inputs = part_of(ir, [ir.outputs[position] for position in outputs], ir.inputs)
    reads = list(map(ir.inputs.index, inputs))
    return _derived(executable, part, inputs=[executable.source.input_specs[position] for position in reads]), reads


def _derived(
    executable: Executable, ir: IR, outputs: Sequence[TensorSpec] = (), inputs: Sequence[TensorSpec] = ()
) -> Executable:
    source, backend = executable.source, executable.backend
    if "cudnn" in backend.lower() and not ir.is_pointwise:  # cuDNN declines the sums that broadcasting brings.
        backend += ",cupy,cpu,numpy"
    function = Function.of(ir, source.name, inputs or source.input_specs, outputs)
    return executable_for(function._replace(follows_library=getattr(source, "follows_library", False)), backend)


class MappedCall(NamedTuple):
    """A call with a batch as its new first axis, so that `vmap` is still one launch."""

    executable: Executable
    rank: int
    """That of every mapped input: the batch, axes of size 1, and then its own."""
    output_ranks: tuple[int | None, ...]
    """For each output, the rank of one example, or None if it has no batch."""

    def added_axes(self, own_rank: int) -> tuple[int, ...]:
        """Return the axes of size 1 that a mapped input needs. `own_rank` is that of one example."""
        return tuple(range(1, self.rank - own_rank))

    def spare_axes(self, position: int, rank: int) -> tuple[int, ...]:
        """Return the axes of size 1 to drop from an output that has come with `rank` axes."""
        own_rank = self.output_ranks[position]
        return () if own_rank is None else tuple(range(1, rank - own_rank))

    @property
    def batch_axes(self) -> tuple[int | None, ...]:
        return tuple(None if rank is None else 0 for rank in self.output_ranks)


def batch_of(
    executable: Executable, types: tuple[ValueType, ...], shapes: Sequence[Shape], mapped: frozenset[int]
) -> MappedCall:
    """Batch the inputs at the positions `mapped`. The types and shapes are those of one example, and are checked."""
    Sizes(executable.specialize(types), shapes)
    return _batch(executable, types, mapped)


@lru_cache(maxsize=256)
def _batch(executable: Executable, types: tuple[ValueType, ...], mapped: frozenset[int]) -> MappedCall:
    source, ir = executable.source, executable.specialize(types)
    rank = 1 + max(of.rank for of in types)
    specs = [
        spec._replace(dim=None, is_pass_by_value=False) if position in mapped else spec
        for position, spec in enumerate(source.input_specs)
    ]
    whole, has_batch = batched(ir, mapped, rank)
    ranks = [len(ir.nodes[index].shape) if has else None for index, has in zip(ir.outputs, has_batch, strict=True)]
    return MappedCall(executable_for(Function.of(whole, source.name, specs), executable.backend), rank, tuple(ranks))
