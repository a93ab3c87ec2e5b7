"""Reductions of Dask arrays. Chunks pass exact partial results up a tree, so the chunking changes no bit."""

import functools
import math
from typing import Any

import dask.array as da
import numpy as np
from dask.core import flatten

from pwgraph._core.dtypes import KIND, DataType, Kind, as_dtype
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.shapes import Shape
from pwgraph._ir import Builder, Function, Node, ValueType
from pwgraph._ops import ops
from pwgraph._ops.exact_sum import ExactSum
from pwgraph._ops.reductions import as_rows
from pwgraph._runtime import Executable, executable_for
from pwgraph._runtime.operands import refuse_reductions


def along_axes(node: Node, operand: Any, backend: str) -> Any:
    """Return the lazy value of a node that is not pointwise."""
    if node.op is ops.UNSQUEEZE:
        return da.expand_dims(operand, node.axes)
    if node.op is ops.SQUEEZE:
        return operand.squeeze(node.axes)
    if node.op is ops.COUNT:
        count = math.prod(operand.shape[axis] for axis in node.axes)
        if count != count:
            raise GraphError("this needs the sizes of the chunks. Call compute_chunk_sizes() first.")
        return da.from_array(np.asarray(count, np.int64))
    axes, builder = tuple(operand.ndim + axis for axis in node.axes), Builder()
    given = builder.input(ValueType(as_dtype(operand.dtype), operand.ndim), "chunk")
    function = Function.of(builder.finish([given], [builder.along(node.op, given, node.axes)]), node.op.function)
    kernel = functools.partial(_reduced, executable_for(function, backend))
    meta = np.empty_like(operand._meta, node.dtype.numpy)
    if all(operand.numblocks[axis] == 1 for axis in axes):
        chunks = [(1,) if axis in axes else sizes for axis, sizes in enumerate(operand.chunks)]
        return operand.map_blocks(kernel, chunks=chunks, meta=meta, name=None, token=node.op.function)
    tree = functools.partial(da.reduction, operand, axis=axes, keepdims=True, dtype=meta.dtype, meta=meta)
    if node.op in (ops.REDUCE_MAX, ops.REDUCE_MIN):
        of_part = functools.partial(_extreme, kernel)
        return tree(of_part, kernel, combine=of_part, name=node.op.function)
    if KIND[node.dtype] is not Kind.FLOAT:
        return tree(kernel, kernel, name=node.op.function)
    if node.op is ops.REDUCE_PROD or not isinstance(meta, np.ndarray):
        what = "a product of floats" if node.op is ops.REDUCE_PROD else f"a sum of {type(meta).__module__} chunks"
        raise NotSupportedError(f"{what} cannot run across chunks. Rechunk the reduced axes into one chunk.")
    finish = functools.partial(_rounded, node.dtype, node.op is ops.REDUCE_MEAN)
    return tree(_partial_sum, finish, combine=_merged, concatenate=False, name=node.op.function)


def _reduced(executable: Executable, chunk: Any, axis: object = None, keepdims: bool = True) -> Any:
    return executable.run([chunk])[0]


def _extreme(kernel: Any, chunk: Any, axis: tuple[int, ...], keepdims: bool = True) -> Any:
    """Return a chunk's maxima or minima. An empty chunk stays empty, so it adds nothing when results are joined."""
    if all(chunk.shape[each] for each in axis):
        return kernel(chunk)
    return np.empty_like(chunk, shape=[min(size, 1) if n in axis else size for n, size in enumerate(chunk.shape)])


class _Partial:
    """The exact sums of a chunk's rows. It is no tuple, as Dask would look into one."""

    def __init__(self, sums: ExactSum, shape: Shape) -> None:
        self.sums, self.shape = sums, shape


def _partial_sum(chunk: Any, axis: tuple[int, ...], keepdims: bool = True, computing_meta: bool = False) -> Any:
    if computing_meta:
        return chunk
    if np.ma.isMaskedArray(chunk):  # The array's meta need not say so.
        refuse_reductions()
    with exact_arithmetic():
        sums = ExactSum.of(as_rows(chunk, axis), as_dtype(chunk.dtype))
    return _Partial(sums, tuple(1 if each in axis else size for each, size in enumerate(chunk.shape)))


def _merged(partials: Any, axis: object = None, keepdims: bool = True, computing_meta: bool = False) -> Any:
    if computing_meta:
        return partials
    listed = list(flatten([partials]))
    with exact_arithmetic():
        return _Partial(functools.reduce(ExactSum.plus, [each.sums for each in listed]), listed[0].shape)


def _rounded(
    target: DataType, is_mean: bool, partials: Any, axis: object, keepdims: bool = True, computing_meta: bool = False
) -> Any:
    if computing_meta:
        return partials
    total = _merged(partials)
    with exact_arithmetic():
        return total.sums.rounded(target, is_mean).reshape(total.shape)
