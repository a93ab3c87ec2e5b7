"""Dask arrays in, lazy Dask arrays out: one fused task for each chunk."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from pwgraph._adapters.dask_reductions import along_axes
from pwgraph._adapters.dlpack import imported
from pwgraph._core.dtypes import is_python_number
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._ir import IR, Builder, Function, Sizes, TensorSpec
from pwgraph._ir.blocks import Block, for_blocks, part_of
from pwgraph._ops import ops
from pwgraph._ops.index_maps import remapped
from pwgraph._runtime import Adapter, Call, Executable, executable_for
from pwgraph._runtime.operands import input_labels, refuse_reductions, types_and_shapes
from pwgraph._runtime.registry import required_adapter

_DIVISIONS = {ops.DIV, ops.FLOOR_DIV, ops.FLOOR_MOD, ops.MOD}
_WITH_DOMAIN = {
    ops.POW,
    ops.SQRT,
    ops.RECIPROCAL,
    ops.LOG,
    ops.LOG2,
    ops.LOG10,
    ops.ASIN,
    ops.ACOS,
    ops.ACOSH,
    ops.ATANH,
}


class DaskAdapter(Adapter):
    def type_key(self, array: Any) -> Callable[[Any], Any]:
        return lambda array: (type(array), array.dtype, array.ndim, type(array._meta))

    def view(self, array: Any) -> View:
        if any(size != size for size in array.shape):
            raise NotSupportedError("the Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
        return super().view(array)

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        if any(out is not None for out in outs or ()):
            raise NotSupportedError(
                "with Dask arrays nothing can be written in place, as the result is lazy. "
                "Use the returned array, or store it with dask.array.store."
            )
        return lambda inputs, outs: _run(executable, inputs)


class _Task:
    """Runs one chunk. Only the IR is pickled, so each worker compiles for itself."""

    def __init__(self, executable: Executable, offsets: int, checks_masks: bool) -> None:
        self._executable, self._offsets, self._checks_masks = executable, offsets, checks_masks
        self.__name__ = executable.source.name if executable.source.name.isidentifier() else "pwgraph"

    def __dask_tokenize__(self) -> str:
        return f"{self._executable.digest} {self._checks_masks}"

    def __call__(self, *blocks: Any) -> Any:
        first = len(blocks) - self._offsets
        inputs = [*blocks[:first], *(int(offset.item()) for offset in blocks[first:])]
        if self._checks_masks and any(map(np.ma.isMaskedArray, blocks)) and _masks_otherwise(self._executable, inputs):
            raise NotSupportedError(
                "a Dask array has masked chunks, but its meta says that they are plain. Give it meta=np.ma.array([])."
            )
        results = self._executable.run(inputs)
        return results[0] if len(results) == 1 else tuple(results)


def _masks_otherwise(executable: Executable, inputs: Sequence[Any]) -> bool:
    """Return whether numpy.ma might mask other elements of a chunk than those that are masked in the operands."""
    source: Any = executable.source
    nodes = source.ir.nodes
    if any(node.op is ops.BINARY_SELECT for node in nodes):
        return True
    divisors = [node.args[1] for node in nodes if node.op in _DIVISIONS]
    results = [index for index, node in enumerate(nodes) if node.op in _DIVISIONS | _WITH_DOMAIN]
    if not results:
        return False
    builder = Builder(source.ir.fast_math)
    moved = builder.include(source.ir, tuple([nodes[index].type for index in source.ir.inputs]))
    watched = [builder.astype(moved[index], nodes[index].dtype) for index in (*divisors, *results)]
    ir = builder.finish([moved[index] for index in source.ir.inputs], watched)
    found = executable_for(Function.of(ir, source.name, source.input_specs), executable.backend).run(inputs)
    is_outside = [x == 0 for x in found[: len(divisors)]] + [~np.isfinite(x) for x in found[len(divisors) :]]
    return any(np.ma.filled(x, False).any() for x in is_outside)


def _run(executable: Executable, inputs: Sequence[Any]) -> list[Any]:
    source = executable.source
    given = [_operand(label, x) for label, x in zip(input_labels(source), inputs, strict=True)]
    types, _ = types_and_shapes(source, given)
    ir, like = executable.specialize(types), next(x._meta for x in inputs if isinstance(x, da.Array))
    if ir.is_pointwise:
        return _pointwise(executable, ir, source.input_specs, given, like)
    if _has_masked_chunks(given):
        refuse_reductions()
    sizes = _sizes(ir, source.input_specs, given)  # This checks the shapes that no part of the IR has by itself.
    known, specs = dict(zip(ir.inputs, given, strict=True)), dict(zip(ir.inputs, source.input_specs, strict=True))

    def computed(roots: Sequence[int]) -> list[Any]:
        part, reads = part_of(ir, roots, known)
        read_specs = [specs.get(index, TensorSpec()).without_layout() for index in reads]
        return _pointwise(executable, part, read_specs, [known[index] for index in reads], like)

    for index, node in enumerate(ir.nodes):
        if node.op.shape_rule:
            operands = [known[x] if isinstance(known.get(x), da.Array) else computed([x])[0] for x in node.args]
            if node.op is not ops.REMAP:
                known[index] = along_axes(node, operands[0], executable.backend)
            elif 0 in (shape := sizes.shape(node)) and None not in shape:
                known[index] = da.zeros_like(operands[0], shape=shape)  # Dask cannot reshape empty chunks.
            else:
                shapes = [sizes.shape(ir.nodes[arg]) for arg in node.args]
                known[index] = remapped(node.attribute, operands, shapes, shape)
    return computed(ir.outputs)


def _has_masked_chunks(operands: Sequence[Any]) -> bool:
    return any(isinstance(x, da.Array) and np.ma.isMaskedArray(x._meta) for x in operands)


def _sizes(ir: IR, specs: Sequence[TensorSpec], given: Sequence[Any]) -> Sizes:
    shapes = [x.shape if isinstance(x, da.Array) else spec.number_shape for spec, x in zip(specs, given, strict=True)]
    return Sizes(ir, [tuple(size if size == size else None for size in shape) for shape in shapes])


def _pointwise(executable: Executable, ir: IR, specs: Sequence[TensorSpec], given: list[Any], like: Any) -> list[Any]:
    sizes, results = _sizes(ir, specs, given), dict[int, Any]()
    checks_masks = getattr(executable.source, "follows_library", False) and not _has_masked_chunks(given)
    for shape in dict.fromkeys(sizes.outputs):
        positions = [position for position, other in enumerate(sizes.outputs) if other == shape]
        block = for_blocks(ir, sizes, positions)
        function = Function.of(block.ir, executable.source.name, [specs[position] for position in block.inputs])
        task = _Task(executable_for(function, executable.backend), len(block.offsets), checks_masks)
        results.update(zip(positions, _blockwise(task, block, given, len(shape), like), strict=True))
    return [results[position] for position in range(len(ir.outputs))]


def _operand(label: str, value: Any) -> Any:
    if is_python_number(value):
        return value
    if isinstance(value, da.Array):  # Dask broadcasts an axis of length 1 only if that is one chunk
        split = {axis: -1 for axis, sizes in enumerate(value.chunks) if len(sizes) > 1 and sum(sizes) == 1}
        return value.rechunk(split) if split else value
    required_adapter(value, label)
    if hasattr(value, "requires_grad"):
        raise NotSupportedError(f"{label} is a torch tensor, which cannot be a Dask chunk. Pass a NumPy or CuPy array.")
    return da.from_array(imported(value, label), chunks=-1, asarray=False)


def _blockwise(task: _Task, block: Block, given: Sequence[Any], rank: int, like: Any) -> list[Any]:
    axes = tuple(range(-rank, 0))
    pairs = [(x, None if is_python_number(x) else axes[rank - x.ndim :]) for x in (given[i] for i in block.inputs)]
    try:
        known, operands = da.unify_chunks(*[item for pair in pairs for item in pair])
    except ValueError as error:
        raise GraphError(f"the Dask arrays' chunks cannot be matched: {error}") from None
    chunks = {axis: known.get(axis, (1,)) for axis in axes}
    arguments = [item for x, (_, index) in zip(operands, pairs, strict=True) for item in (x, index)]
    for axis in block.offsets:
        starts = np.cumsum((0, *chunks[axis][:-1]))
        if np.isnan(starts).any():
            raise GraphError("gen_index needs the sizes of the chunks. Call compute_chunk_sizes() first.")
        arguments += [da.from_array(starts, chunks=1), (axis,)]
    if _has_masked_chunks(operands):
        like = np.ma.empty(0)
    metas = [np.empty_like(like, block.ir.nodes[index].dtype.numpy, shape=(0,) * rank) for index in block.ir.outputs]
    new_axes = {axis: 1 for axis in axes if axis not in known}
    result = da.blockwise(
        task, axes, *arguments, meta=metas[0], align_arrays=False, adjust_chunks=chunks, new_axes=new_axes
    )
    if len(metas) == 1:
        return [result]
    return [da.blockwise(operator.getitem, axes, result, axes, n, None, meta=x) for n, x in enumerate(metas)]


ADAPTER = DaskAdapter()
