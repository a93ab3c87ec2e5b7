"""xarray's DataArray and Variable. They broadcast by the names of their dimensions, and their labels must be equal."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._runtime import Adapter, Call, Executable, adapter_of
from pwgraph._runtime.operands import refuse_reductions
from pwgraph._runtime.registry import adapter_named


class XarrayAdapter(Adapter):
    def footprint(self, array: Any) -> tuple[int, View] | None:
        adapter = adapter_of(array.data)
        return adapter.footprint(array.data) if adapter else None

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        if not executable.source.is_pointwise:
            refuse_reductions()
        if any(adapter_of(x) is adapter_named("pandas") for x in (*inputs, *(outs or ()))):
            raise NotSupportedError("pandas and xarray objects cannot meet. Convert with .to_xarray() first.")
        dependencies = executable.source.output_dependencies()  # xarray orders dimensions as it meets them.

        def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
            given = outs or [None] * len(dependencies)
            sizes = _sizes([x for x in (*inputs, *given) if is_labelled(x)])
            dims = list(sizes)
            _check_unlabelled(inputs, given)
            results = executable.run([_data(x, dims) for x in inputs], outs and [_data(out, dims) for out in outs])
            return [
                _labelled(result, sizes, [inputs[position] for position in positions]) if out is None else out
                for positions, result, out in zip(dependencies, results, given, strict=True)
            ]

        return call


ADAPTER = XarrayAdapter()


def is_labelled(value: object) -> bool:
    return adapter_of(value) is ADAPTER


def _sizes(objects: Sequence[Any]) -> dict[Hashable, int]:
    """Return the size of each dimension, in order of first appearance."""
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
    """Refuse an array without labels beside differing dimensions: xarray would fit it to whichever operand it met."""
    found = {x.dims for x in inputs if is_labelled(x) and x.dims}
    unlabelled = [(adapter, x) for x in (*inputs, *outs) if (adapter := adapter_of(x)) and not is_labelled(x)]
    if len(found) > 1 and any(size != 1 for adapter, x in unlabelled for size in adapter.dtype_and_shape(x)[1]):
        raise GraphError(
            f"an array without labels has no one place among the dimensions {' and '.join(sorted(map(str, found)))}. "
            "Make it a DataArray."
        )


def _data(value: Any, dims: list[Hashable]) -> Any:
    """Return a view that broadcasts by position."""
    if not is_labelled(value):
        return value
    own = [dim for dim in dims if dim in value.dims]
    data = value.transpose(*own).data
    return data[tuple(slice(None) if dim in own else None for dim in dims[dims.index(own[0]) :])] if own else data


def _labelled(result: Any, sizes: dict[Hashable, int], sources: Sequence[Any]) -> Any:
    objects = [x for x in sources if is_labelled(x)]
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
    return labelled_like(lambda *_: np.transpose(data, [kept.index(dim) for dim in own]), objects)


def labelled_like(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Apply a function to the operands' data. As with xarray's operators, conflicting names are dropped."""
    keep = xr.get_options()["keep_attrs"] is not False and "drop_conflicts"
    labelled = xr.apply_ufunc(function, *operands, join="exact", dask="allowed", keep_attrs=keep)
    if len({x.name for x in operands if isinstance(x, xr.DataArray)}) > 1:
        labelled.name = None
    return _with_coordinate_attributes(labelled, operands)


def _with_coordinate_attributes(result: Any, objects: Sequence[Any]) -> Any:
    """As with xarray's operators, a coordinate has the attributes of the first operand that has it."""
    result = result.copy(deep=False)  # Its coordinates may be an operand's own.
    arrays = [x for x in objects if isinstance(x, xr.DataArray)]
    for name, coordinate in result.coords.variables.items() if isinstance(result, xr.DataArray) else ():
        found = (x.coords.variables[name].attrs for x in arrays if name in x.coords)
        coordinate.attrs = dict(next(found, coordinate.attrs))
    return result
