"""xarray's DataArray and Variable. They broadcast by the names of their dimensions, and their labels must be equal."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._interop.kinds import is_array, is_pandas, is_xarray, type_and_shape
from pwgraph._modes import PointwiseMode
from pwgraph._program import Program
from pwgraph._runtime import Call, Runner


def xarray_call(runner: Runner) -> Call:
    program = runner.program
    behind = _inputs_in_order(program)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        given = outs or [None] * len(program.outputs)
        if any(map(is_pandas, (*inputs, *given))):
            raise NotSupportedError("pandas and xarray objects cannot meet. Convert with .to_xarray() first.")
        sizes = _sizes([x for x in (*inputs, *given) if is_xarray(x)])
        dims = list(sizes)
        _check_unlabelled(inputs, given)
        results = runner.run([_data(x, dims) for x in inputs], outs and [_data(out, dims) for out in outs])
        return [
            _labelled(result, sizes, [inputs[index] for index in behind[value]]) if out is None else out
            for value, result, out in zip(program.outputs, results, given, strict=True)
        ]

    return call


def _inputs_in_order(program: Program) -> list[list[int]]:
    """For each value, its inputs from left to right: xarray orders a result's dimensions as it meets them."""
    behind = [[index] for index in range(len(program.inputs))]
    for node in program.nodes:
        operands = node.operands
        if node.mode is PointwiseMode.BINARY_SELECT:
            operands = (operands[2], *operands[:2])
        behind.append(list(dict.fromkeys(index for x in operands if isinstance(x, int) for index in behind[x])))
    return behind


def _sizes(objects: Sequence[Any]) -> dict[Hashable, int]:
    """By dimension, in order of first appearance."""
    try:
        xr.align(*[x for x in objects if isinstance(x, xr.DataArray)], join="exact", copy=False)
    except ValueError as error:
        raise GraphError(f"the xarray objects' labels differ: {error}. Use xarray.align first.") from None
    sizes: dict[Hashable, int] = {}
    for x in objects:
        for dim, size in x.sizes.items():
            if sizes.setdefault(dim, size) != size:
                raise GraphError(f"dimension {dim!r} is {sizes[dim]} long in one xarray object and {size} in another.")
    return sizes


def _check_unlabelled(inputs: Sequence[Any], outs: Sequence[Any]) -> None:
    """xarray would fit an array without labels to whichever operand it meets, so all must have the same axes."""
    found = {x.dims for x in inputs if is_xarray(x) and x.dims}
    unlabelled = [x for x in (*inputs, *outs) if is_array(x) and not is_xarray(x)]
    if len(found) > 1 and any(size != 1 for x in unlabelled for size in type_and_shape(x)[1]):
        raise GraphError(
            f"an array without labels has no one place among the dimensions {' and '.join(sorted(map(str, found)))}. "
            "Make it a DataArray."
        )


def _data(value: Any, dims: list[Hashable]) -> Any:
    """A view that broadcasts by position."""
    if not is_xarray(value):
        return value
    own = [dim for dim in dims if dim in value.dims]
    data = value.transpose(*own).data
    return data[tuple(slice(None) if dim in own else None for dim in dims[dims.index(own[0]) :])] if own else data


def _labelled(result: Any, sizes: dict[Hashable, int], sources: Sequence[Any]) -> Any:
    objects = [x for x in sources if is_xarray(x)]
    if not objects:
        return result
    own = list(dict.fromkeys(dim for x in objects for dim in x.dims))
    spanned = list(sizes)[max(len(sizes) - result.ndim, 0) :]
    if result.shape != tuple(sizes[dim] if dim in own else 1 for dim in spanned):
        raise GraphError(
            f"an array without labels gives the result the shape {result.shape}, which does not fit the dimensions "
            f"{tuple(own)}. Make it a DataArray."
        )
    data = result[(*[slice(None) if dim in own else 0 for dim in spanned], ...)]
    kept = [dim for dim in spanned if dim in own]
    data = np.transpose(data, [kept.index(dim) for dim in own])
    # xarray's own rules then settle the coordinates. As with its operators, a name or attribute in conflict is dropped.
    keep = xr.get_options()["keep_attrs"] is not False and "drop_conflicts"
    labelled = xr.apply_ufunc(lambda *_: data, *objects, join="exact", dask="allowed", keep_attrs=keep)
    if len({x.name for x in objects if isinstance(x, xr.DataArray)}) > 1:
        labelled.name = None
    return labelled
