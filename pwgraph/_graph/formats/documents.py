"""Tells the dialects apart, and turns a problem into an error that names the file and the path."""

import os
import re
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pwgraph._core.dtypes import Array, DataType
from pwgraph._core.errors import FormatError, suggestion
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.formats.cudnn.models import VERSIONS
from pwgraph._graph.formats.cudnn.reader import read_cudnn
from pwgraph._graph.formats.cudnn.writer import write_cudnn
from pwgraph._graph.formats.limits import MAX_BYTES
from pwgraph._graph.formats.native.reader import read_native
from pwgraph._graph.formats.native.writer import write_native
from pwgraph._graph.formats.numbers import read_array
from pwgraph._graph.formats.problems import Problem, path_text, shown
from pwgraph._graph.formats.text import Unparsable, decoded, line_of, parsed
from pwgraph._ir import TensorSpec

T = TypeVar("T")

NATIVE = "pwgraph"
FORMATS = (NATIVE, *(f"cudnn-{version}" for version in VERSIONS))

_LONGEST_MESSAGE = 1000
_FILE_NAME = re.compile(r"[^{\n]{1,500}\.json")


def load(path: str | os.PathLike[str]) -> BoundProgram:
    if isinstance(path, str) and path.lstrip().startswith("{") and not os.path.exists(path):
        raise FormatError("expected a path, got JSON text. Read it with Graph.from_json.")
    with open(os.fspath(path), "rb") as file:
        source = file.read(MAX_BYTES + 1)
    name = os.fsdecode(path)
    return _located(source, name if name.isprintable() else repr(name), _read)


def loads(source: str | bytes) -> BoundProgram:
    if not isinstance(source, str | bytes | bytearray):
        raise FormatError(f"expected JSON text, got {type(source).__name__}. Read a file with Graph.load.")
    if isinstance(source, str) and _FILE_NAME.fullmatch(source):
        raise FormatError(f"{shown(source)} is not JSON text. Read a file with Graph.load.")
    return _located(source if isinstance(source, str) else bytes(source), "the JSON text", _read)


def loads_array(source: str, dtype: DataType | None, origin: str) -> Array:
    """Read an array from nested lists, spelt as an input's data."""
    return _located(source, origin, lambda text: read_array(parsed(text), dtype, ()))


def dumps(bound: BoundProgram, format: str, include_data: bool | None, from_file: frozenset[int]) -> str:
    """Return the text of a program. It reads that back, and so refuses whatever `loads` would."""
    if format not in FORMATS:
        raise FormatError(f"unknown format {format!r}.{suggestion(format, FORMATS)} There are {', '.join(FORMATS)}.")
    with_data = from_file if include_data is None else bound.arrays if include_data else ()
    kept = {*with_data, *(n for n, array in bound.arrays.items() if _is_constant(bound.program.inputs[n], array))}
    try:
        if format == NATIVE:
            text = write_native(bound, kept, from_file)
        else:
            text = write_cudnn(bound, format.removeprefix("cudnn-"), kept)
        _read(decoded(text))
    except Problem as problem:
        where = f"{path_text(problem.path)}: " if problem.path else ""
        raise FormatError(_clipped(f"cannot write the graph in the {format} format: {where}{problem}")) from None
    return text


def _is_constant(spec: TensorSpec, array: object) -> bool:
    """Return whether an input is always saved, as part of the graph: a NumPy scalar, or an element passed by value."""
    return spec.is_pass_by_value and array.size == 1 if isinstance(array, np.ndarray) else isinstance(array, np.generic)


def _located(source: str | bytes, origin: str, read: Callable[[str], T]) -> T:
    text = ""
    try:
        text = decoded(source)
        return read(text)
    except Unparsable as error:
        message = f"{origin}, {error}"
    except Problem as problem:
        where = f", line {line_of(text, problem.path)}, at {path_text(problem.path)}" if problem.path else ""
        message = f"{origin}{where}: {problem}"
    raise FormatError(_clipped(message))


def _read(text: str) -> BoundProgram:
    document = parsed(text)
    if not isinstance(document, dict):
        raise Problem((), f'a graph is an object with a list of "nodes", got {shown(document)}.')
    is_cudnns = "json_version" in document or ("tensors" in document and "context" in document)
    return read_cudnn(document) if is_cudnns else read_native(document)


def _clipped(message: str) -> str:
    half = _LONGEST_MESSAGE // 2
    return message if len(message) <= _LONGEST_MESSAGE else f"{message[:half]}...{message[-half:]}"
