"""The dtypes, the ways to name them, and their promotion."""

from __future__ import annotations

import contextlib
import enum
import re
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from pwgraph._core.errors import GraphError, suggestion

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
PythonNumber: TypeAlias = bool | int | float
TypeLike: TypeAlias = object
"""A `DataType`, a name such as "float32", or a NumPy, torch or cuDNN type."""


class Kind(enum.IntEnum):
    """The families of types, in the order of promotion."""

    BOOL = 0
    INTEGER = 1
    FLOAT = 2


class DataType(enum.Enum):
    """A dtype. `DataType(x)` takes a name, or a NumPy, torch or cuDNN dtype. cuDNN's names are aliases."""

    BOOL = BOOLEAN = "bool"
    INT8 = "int8"
    INT16 = "int16"
    INT32 = "int32"
    INT64 = "int64"
    UINT8 = "uint8"
    UINT16 = "uint16"
    UINT32 = "uint32"
    UINT64 = "uint64"
    FLOAT16 = HALF = "float16"
    BFLOAT16 = "bfloat16"
    FLOAT32 = FLOAT = "float32"
    FLOAT64 = DOUBLE = "float64"
    FLOAT8_E4M3FN = FP8_E4M3 = "float8_e4m3fn"
    FLOAT8_E5M2 = FP8_E5M2 = "float8_e5m2"

    __hash__ = object.__hash__  # Enum's own is written in Python, and types are hashed on every call.

    def __str__(self) -> str:
        return self.value

    def __repr__(self) -> str:
        return f"DataType.{self.name}"

    @classmethod
    def _missing_(cls, value: object) -> DataType | None:
        return optional_dtype(value)

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The NumPy type; bfloat16 and the 8-bit floats are those of `ml_dtypes`."""
        scalar_class: type[np.generic] = getattr(_home(self), self.value)
        return np.dtype(scalar_class)

    @property
    def itemsize(self) -> int:
        """Bytes per element."""
        return _ITEMSIZE[self]


def _home(dtype: DataType) -> Any:
    """Return the module that defines a dtype. `ml_dtypes` can take a second to import, so that is done late."""
    if dtype is not DataType.BFLOAT16 and dtype not in FLOAT8S:
        return np
    import ml_dtypes

    return ml_dtypes


_ITEMSIZE = {t: int(bits[0]) // 8 if (bits := re.search(r"\d+", t.value)) else 1 for t in DataType}
KIND = {t: Kind.BOOL if t is DataType.BOOL else Kind.INTEGER if "int" in t.value else Kind.FLOAT for t in DataType}
SHORT_NAME = {t: t.value.replace("float", "f").replace("uint", "u").replace("int", "i") for t in DataType}
SIGNED = frozenset({DataType.INT8, DataType.INT16, DataType.INT32, DataType.INT64})
FLOATS = frozenset(dtype for dtype, kind in KIND.items() if kind is Kind.FLOAT)
FLOAT16S = frozenset({DataType.FLOAT16, DataType.BFLOAT16})
FLOAT8S = frozenset({DataType.FLOAT8_E4M3FN, DataType.FLOAT8_E5M2})
DEFAULT_DTYPE = {Kind.BOOL: DataType.BOOL, Kind.INTEGER: DataType.INT64, Kind.FLOAT: DataType.FLOAT64}

ABBREVIATIONS = {name: t for t, name in SHORT_NAME.items() if name not in ("i8", "u8")}
"""The short names that a user may write. To NumPy, "i8" and "u8" have 8 bytes."""

_IN_CUDNN = "FLOAT DOUBLE HALF BFLOAT16 INT8 UINT8 INT32 INT64 BOOLEAN FP8_E4M3 FP8_E5M2"
CUDNN_NAME = {DataType[name]: name for name in _IN_CUDNN.split()}
"""The dtypes that every release of cuDNN knows. Its readers take any other name for a dtype that is not set."""

_SYMBOL_DTYPES = {
    "SymBool": DataType.BOOL,
    "SymInt": DataType.INT64,
    "SymFloat": DataType.FLOAT64,
    "BoxedFloat": DataType.FLOAT64,
}
_BY_NAME = {name.lower(): t for name, t in DataType.__members__.items()} | ABBREVIATIONS


def optional_dtype(spec: TypeLike) -> DataType | None:
    """Return the dtype that `spec` names, or None for None and for cuDNN's NOT_SET."""
    if spec is None or isinstance(spec, DataType):
        return spec
    name = _name_of(spec)
    if name == "not_set":
        return None
    if name in _BY_NAME:
        return _BY_NAME[name]
    if "complex" in name:
        raise GraphError(
            f"{name} is not supported: complex numbers are out of scope. Pass the real and imaginary parts."
        )
    if name.startswith(("datetime64", "timedelta64")):
        raise GraphError(
            f"{name} is not supported: dates and durations are out of scope. Pass them as integers, as with "
            "x.view('int64'), and convert the result."
        )
    known = [t.value for t in DataType]
    near = suggestion(name, known) if isinstance(spec, str) else ""  # only a name can be misspelt
    raise GraphError(f"unknown data type {spec!r}.{near} The types are {', '.join(known)}.")


def is_swapped(dtype: object) -> bool:
    """Return whether something names one of NumPy's dtypes that is not in the machine's byte order."""
    return not np.dtype(dtype).isnative if isinstance(dtype, np.dtype | str) else False


def as_dtype(spec: TypeLike) -> DataType:
    """Return the dtype that `spec` names."""
    found = optional_dtype(spec)
    if found is None:
        raise GraphError(f"expected a data type, such as 'float32', got {spec!r}.")
    return found


def _name_of(spec: object) -> str:
    if isinstance(spec, str):
        return spec.lower()
    if isinstance(spec, type | np.dtype):
        with contextlib.suppress(TypeError):  # an abstract class such as numpy.floating
            return np.dtype(spec).name
    name = getattr(spec, "name", None)  # cuDNN's enum has one; a torch type prints as "torch.float32"
    return name.lower() if isinstance(name, str) else str(spec).removeprefix("torch.")


def float_limits(dtype: DataType) -> Any:
    """Return `numpy.finfo` of any floating dtype."""
    return _home(dtype).finfo(dtype.numpy)


def number_dtype(number: PythonNumber) -> DataType:
    """Return the type in which a Python number is worked out on its own."""
    if isinstance(number, bool):
        return DataType.BOOL
    return DataType.INT64 if isinstance(number, int) else DataType.FLOAT64


def scalar_dtype(value: Any) -> DataType | None:
    """Return the dtype of a Python number or of torch's symbol for one, and None for anything else."""
    return number_dtype(value) if is_python_number(value) else _SYMBOL_DTYPES.get(type(value).__name__)


def is_python_number(value: object) -> bool:
    """Return whether it is a bool, an int or a float. NumPy's float64 derives from `float`, but has a dtype."""
    return isinstance(value, int | float) and not isinstance(value, np.generic)


def widened(compute: DataType) -> DataType:
    """Return the type in which a compute type's arithmetic is carried out."""
    return DataType.FLOAT32 if compute in FLOAT16S or compute in FLOAT8S else compute


def promote(types: set[DataType]) -> DataType:
    """Return the type in which operands of these types meet."""
    kind = max(KIND[t] for t in types)
    top = {DataType.FLOAT32 if t in FLOAT8S else t for t in types if KIND[t] is kind}
    size = max(t.itemsize for t in top)
    if kind is Kind.INTEGER and top & SIGNED and top - SIGNED:
        size = max(size, *(2 * t.itemsize for t in top - SIGNED))
        if size > 8:
            signed = min(t.value for t in top & SIGNED)
            raise GraphError(f"no type holds both uint64 and {signed}. Cast one of them, or set compute_data_type.")
        return DataType(f"int{8 * size}")
    widest = {t for t in top if t.itemsize == size}
    return DataType.FLOAT32 if widest == FLOAT16S else widest.pop()


def sum_dtype(dtype: DataType) -> DataType:
    """Return the type of a sum or a product, in NumPy and in a graph."""
    if KIND[dtype] is Kind.FLOAT:
        return dtype
    return DataType.INT64 if dtype is DataType.BOOL or dtype in SIGNED else DataType.UINT64
