"""Dask arrays in, lazy Dask arrays out: one fused task for each chunk."""

import hashlib
import operator
from collections.abc import Sequence
from typing import Any

import dask.array as da
import numpy as np

from pwgraph._dtypes import DataType, is_python_number, number_type
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop import dlpack
from pwgraph._interop.kinds import is_array, is_dask, is_masked, is_torch, type_and_shape
from pwgraph._interop.routed import RoutedRunner
from pwgraph._program import Dims, Form, InputType, infer_dims
from pwgraph._program.blocks import BlockProgram, for_blocks
from pwgraph._runtime import Call
from pwgraph._runtime.operands import not_an_array


class _Task:
    """Only the program is pickled: each worker compiles for itself."""

    def __init__(self, runner: RoutedRunner, offsets: int) -> None:
        self._runner, self._offsets = runner, offsets
        self.__name__ = runner.program.name if runner.program.name.isidentifier() else "pwgraph"

    def __dask_tokenize__(self) -> str:
        return hashlib.sha256(repr((self._runner.program, self._runner.backend)).encode()).hexdigest()

    def __call__(self, *blocks: Any) -> Any:
        first = len(blocks) - self._offsets
        results = self._runner.run([*blocks[:first], *(int(offset.item()) for offset in blocks[first:])])
        return results[0] if len(results) == 1 else tuple(results)


def dask_call(runner: RoutedRunner) -> Call:
    program = runner.program

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        if any(out is not None for out in outs or ()):
            raise NotSupportedError(
                "with Dask arrays nothing can be written in place, as the result is lazy. "
                "Use the returned array, or store it with dask.array.store."
            )
        given = [_operand(f"input {spec.name!r}", x) for spec, x in zip(program.inputs, inputs, strict=True)]
        types = [
            InputType(Form.NUMBER, number_type(x))
            if is_python_number(x)
            else InputType(Form.ARRAY, type_and_shape(x)[0])
            for x in given
        ]
        own = [
            spec.number_shape if is_python_number(x) else _dims(x)
            for spec, x in zip(program.inputs, given, strict=True)
        ]
        dims = [found or () for found in infer_dims(program, own)]
        like = next(x._meta for x in inputs if is_dask(x))
        results: dict[int, Any] = {}
        for shape in dict.fromkeys(dims[value] for value in program.outputs):
            slots = [slot for slot, value in enumerate(program.outputs) if dims[value] == shape]
            part = for_blocks(program, types, dims, slots)
            results.update(zip(slots, _blockwise(runner, part, given, len(shape), like), strict=True))
        return [results[slot] for slot in range(len(program.outputs))]

    return call


def _dims(array: Any) -> Dims:
    return tuple(size if size == size else None for size in array.shape)


def _operand(label: str, value: Any) -> Any:
    if is_python_number(value):
        return value
    if is_dask(value):  # Dask broadcasts an axis of length 1 only if that is one chunk
        split = {axis: -1 for axis, sizes in enumerate(value.chunks) if len(sizes) > 1 and sum(sizes) == 1}
        return value.rechunk(split) if split else value
    if not is_array(value):
        raise GraphError(f"{label} {not_an_array(value)}")
    if is_torch(value):
        raise NotSupportedError(f"{label} is a torch tensor, which cannot be a Dask chunk. Pass a NumPy or CuPy array.")
    return da.from_array(value if is_masked(value) else dlpack.imported(value, label), chunks=-1, asarray=False)


def _blockwise(runner: RoutedRunner, part: BlockProgram, given: Sequence[Any], rank: int, like: Any) -> list[Any]:
    axes = tuple(range(-rank, 0))
    pairs = [(x, None if is_python_number(x) else axes[rank - x.ndim :]) for x in (given[i] for i in part.inputs)]
    try:
        known, operands = da.unify_chunks(*[item for pair in pairs for item in pair])
    except ValueError as error:
        raise GraphError(f"the Dask arrays' chunks cannot be matched: {error}") from None
    chunks = {axis: known.get(axis, (1,)) for axis in axes}
    arguments = [item for x, (_, index) in zip(operands, pairs, strict=True) for item in (x, index)]
    for axis in part.offsets:
        starts = np.cumsum((0, *chunks[axis][:-1]))
        if np.isnan(starts).any():
            raise GraphError("gen_index needs the sizes of the chunks. Call compute_chunk_sizes() first.")
        arguments += [da.from_array(starts, chunks=1), (axis,)]
    if any(is_dask(x) and is_masked(x._meta) for x in operands):
        like = np.ma.empty(0)
    metas = [_meta(like, rank, part.program.spec(value).data_type) for value in part.program.outputs]
    task = _Task(runner.sibling(part.program), len(part.offsets))
    new_axes = {axis: 1 for axis in axes if axis not in known}
    result = da.blockwise(
        task, axes, *arguments, meta=metas[0], align_arrays=False, adjust_chunks=chunks, new_axes=new_axes
    )
    if len(metas) == 1:
        return [result]
    return [da.blockwise(operator.getitem, axes, result, axes, slot, None, meta=x) for slot, x in enumerate(metas)]


def _meta(like: Any, rank: int, element: DataType | None) -> Any:
    assert element is not None
    return np.empty_like(like, element.numpy, shape=(0,) * rank)
