"""Tells what a value is, without importing any library that the caller has not."""

import sys
from typing import Any

import numpy as np

from pwgraph._arrays import View, library_of, packed_strides
from pwgraph._dtypes import DataType, Shape, data_type, is_python_number, number_type
from pwgraph._errors import NotSupportedError
from pwgraph._interop import dlpack
from pwgraph._runtime.operands import examine_array

_SYMBOLS = {"SymBool": DataType.BOOL, "SymInt": DataType.INT64, "SymFloat": DataType.FLOAT64}


def _is_instance(value: object, module: str, *classes: str) -> bool:
    found = sys.modules.get(module)
    return found is not None and isinstance(value, tuple(getattr(found, name, ()) for name in classes))


def is_torch(value: object) -> bool:
    return _is_instance(value, "torch", "Tensor")


def is_dask(value: object) -> bool:
    return _is_instance(value, "dask.array", "Array")


def is_pandas(value: object) -> bool:
    return _is_instance(value, "pandas", "Series", "DataFrame", "Index")


def is_xarray(value: object) -> bool:
    return _is_instance(value, "xarray", "DataArray", "Variable")


def is_masked(value: object) -> bool:
    return _is_instance(value, "numpy.ma", "MaskedArray")


def is_array(value: object) -> bool:
    return (
        library_of(value) is not None
        or dlpack.is_foreign(value)
        or is_dask(value)
        or is_pandas(value)
        or is_xarray(value)
    )


def number_kind(value: Any) -> DataType | None:
    """The type of a Python number, or of torch's symbol for one."""
    return number_type(value) if is_python_number(value) else _SYMBOLS.get(type(value).__name__)


def pandas_type(value: Any) -> DataType:
    types = set(value.dtypes) if value.ndim == 2 else {value.dtype}
    shown = ", ".join(sorted(map(str, types))) or "no type"
    if len(types) != 1:
        raise NotSupportedError(f"a DataFrame needs one type, but has {shown}. Use .astype(), or pass its columns.")
    [found] = types
    if not isinstance(found, np.dtype):
        raise NotSupportedError(
            f"pandas' type {shown} is not a NumPy type, and its missing values would be lost. Use .astype('float64')."
        )
    return data_type(found)


def type_and_shape(array: Any) -> tuple[DataType, Shape]:
    """Of an array of any library. It computes nothing and reads no memory."""
    if is_pandas(array):
        return pandas_type(array), array.shape
    if library_of(array) or is_dask(array) or is_xarray(array) or isinstance(array, np.ndarray):
        return data_type(array.dtype), tuple(array.shape)
    view = view_of(array)
    return view.data_type, view.shape


def view_of(array: Any) -> View:
    """The type, shape and strides of an array of any library."""
    if is_dask(array) or is_pandas(array) or is_xarray(array) or is_masked(array):
        element, shape = type_and_shape(array)
        if any(size != size for size in shape):
            raise NotSupportedError("the Dask array's shape is unknown. Call its compute_chunk_sizes() first.")
        return View(element, shape, packed_strides(shape))
    return examine_array("the array", dlpack.imported(array, "the array")).view
