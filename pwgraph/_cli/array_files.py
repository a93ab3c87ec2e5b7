"""NumPy's .npy and .npz files, read without unpickling."""

import errno
import os
import re
import stat
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO
from urllib.parse import quote

import numpy as np

from pwgraph import DataType, FormatError
from pwgraph._core.convert import convert
from pwgraph._core.dtypes import FLOAT8S, Array
from pwgraph._core.fenv import exact_arithmetic

NOT_IN_NUMPY = frozenset({DataType.BFLOAT16, *FLOAT8S})

_NPY_MAGIC = np.lib.format.MAGIC_PREFIX
_ZIP_MAGIC = b"PK"
_PATH_CHARACTERS = re.compile(r"[/\\\x00-\x1f\x7f-\x9f]|%(?=[0-9A-F]{2})")


def member_name(name: str) -> str:
    """Return a tensor's key in an .npz file. A member becomes a path when unpacked, so separators are %-encoded."""
    return _PATH_CHARACTERS.sub(lambda found: quote(found[0], safe=""), name)


def read(path: Path) -> Array | Mapping[str, Array]:
    """Memory-map a .npy file, or open an .npz file, whose members are read as they are asked for."""
    with open(path, "rb") as file:
        if not path.is_file():
            raise FormatError(f"{path} is a pipe or a device, which cannot be memory-mapped. Save it as a file.")
        if not file.read(len(_NPY_MAGIC)).startswith((_NPY_MAGIC, _ZIP_MAGIC)):
            raise FormatError(f"{path} is not a .npy or .npz file. Write it with numpy.save or numpy.savez.")
    with _reading(str(path)):
        found = np.load(path, mmap_mode="r", allow_pickle=False)
    return found if isinstance(found, np.ndarray) else _Archive(path, found)


def restored(name: str, array: Array, declared: DataType | None) -> Array:
    """Restore a dtype that the file could not name, from raw bytes or from float32 that holds the values exactly."""
    if array.dtype == np.dtype("V2"):
        return array.view(DataType.BFLOAT16.numpy)
    if array.dtype == np.dtype("V1"):
        if declared is None or declared not in FLOAT8S:
            raise FormatError(
                f"input {name!r}: the file holds raw bytes (V1), as numpy.save writes several 8-bit types. "
                "Declare the input as float8_e4m3fn or float8_e5m2, or save the values as float32."
            )
        return array.view(declared.numpy)
    if declared in NOT_IN_NUMPY and array.dtype == np.float32:
        with exact_arithmetic():
            narrowed = convert(np.asarray(array), DataType.FLOAT32, declared)
            if np.array_equal(narrowed.astype(np.float32), array, equal_nan=True):
                return narrowed
    return array


def storable(array: Array) -> Array:
    """Convert to float32 if `numpy.load` would not know the dtype. No value changes."""
    with exact_arithmetic():
        return array.astype(np.float32) if DataType(array.dtype) in NOT_IN_NUMPY else array


def write_npy(file: BinaryIO, array: Array) -> None:
    np.save(file, storable(array), allow_pickle=False)


def write_npz(file: BinaryIO, arrays: Mapping[str, Array]) -> None:
    """Write an archive. `numpy.savez` would take an array named `file` or `allow_pickle` for its own argument."""
    # /dev/null claims that it can seek, so whatever is not a plain file is handed over as a bare stream.
    plain = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
    stream: Any = file if plain else SimpleNamespace(write=file.write, flush=file.flush)
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{member_name(name)}.npy", "w", force_zip64=True) as member:
                np.save(member, storable(array), allow_pickle=False)


class _Archive(Mapping[str, Array]):
    def __init__(self, path: Path, members: Mapping[str, object]) -> None:
        self._path, self._members = path, members

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __contains__(self, key: object) -> bool:
        return key in self._members

    def __getitem__(self, key: str) -> Array:
        where = f"{self._path}, member {key!r}"
        with _reading(where):
            array = self._members[key]
        if not isinstance(array, np.ndarray):
            raise FormatError(f"{where} is not an array. Write the file with numpy.savez.")
        return array


@contextmanager
def _reading(where: str) -> Iterator[None]:
    """Name the file in any error. A damaged one can make NumPy and its decompressors raise anything."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Exception as error:
        if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
            raise MemoryError(f"{where} is too large to read: {error}") from None
        if "Python objects" in str(error) or "allow_pickle" in str(error):
            raise FormatError(f"{where} holds Python objects, which are never unpickled. Save numbers.") from None
        if "'<f1'" in str(error):
            raise FormatError(f"{where}: NumPy cannot read float8_e5m2 back. Save the values as float32.") from None
        raise FormatError(f"{where} cannot be read, and may be cut off or damaged: {error}") from None
