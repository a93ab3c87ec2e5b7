"""From the command line's NAME=VALUE arguments to a graph's inputs."""

import os
import re
from collections.abc import Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, cast

import typer

from pwgraph import DataType, FormatError, Graph, GraphError
from pwgraph._cli import array_files
from pwgraph._core.dtypes import KIND, Array, Kind, PythonNumber
from pwgraph._graph.formats.documents import loads_array
from pwgraph._graph.formats.numbers import NON_FINITE, as_integer, lost_in_float64
from pwgraph._graph.packs import listed, no_such

GraphFile = Annotated[Path, typer.Argument(metavar="GRAPH.json", help="A graph in pwgraph's or cuDNN's JSON.")]
Assignments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="NAME=FILE.npy, NAME=FILE.npz, NAME=NUMBER, NAME=[NUMBER,...], or FILE.npz for all of its arrays.",
    ),
]
BackendName = Annotated[
    str, typer.Option("--backend", "-b", metavar="NAME", help="A backend, or a list such as cudnn,cupy.")
]

_BARE_NON_FINITE = re.compile(rf'(?<![\w"+-]){NON_FINITE.pattern}\b', re.IGNORECASE)
_INTEGER = re.compile(r"\s*[+-]?[\d_]+\s*")


def read_inputs(graph: Graph, arguments: list[str]) -> dict[str, Any]:
    """Return the inputs that the arguments give, by name. Some may be missing."""
    program = graph._frozen().program
    types = {spec.name: program.declared_type(spec) for spec in program.inputs}
    given: dict[str, Any] = {}
    for argument in arguments:
        for name, value in _assignments(argument, types):
            if name in given:
                raise GraphError(f"input {name!r} is given twice. Remove one.")
            given[name] = value
    return given


def _assignments(argument: str, types: dict[str, DataType | None]) -> Iterator[tuple[str, Any]]:
    """Yield the names and values in one argument. A name or a path may hold an equals sign too."""
    splits = [(argument[: sign.start()], argument[sign.end() :]) for sign in re.finditer("=", argument)]
    for name, text in reversed(splits):
        if name in types:
            yield name, _value(name, text, types[name])
            return
    if splits and not os.path.exists(argument):
        raise GraphError(no_such("input", splits[0][0], types))
    archive = array_files.read(Path(argument)) if argument.lower().endswith(".npz") else None
    if not isinstance(archive, Mapping):
        raise GraphError(f"{argument!r} does not say which input it is. Write NAME=VALUE; they are {listed(types)}.")
    names = {array_files.member_name(name): name for name in types} | {name: name for name in types}
    for key in archive:
        if key not in names:
            raise GraphError(f"{no_such('input', key, types)} To take only some, write NAME={argument} for each.")
        yield names[key], array_files.restored(names[key], archive[key], types[names[key]])


def _value(name: str, text: str, declared: DataType | None) -> PythonNumber | Array:
    number = _number(name, text, declared)
    if number is not None:
        return number
    if text.lstrip().startswith("[") and not os.path.exists(text):
        return loads_array(_BARE_NON_FINITE.sub(r'"\g<0>"', text), declared, f"input {name!r}")
    path = Path(os.path.expanduser(text))  # Not every shell expands it after an equals sign.
    if not text or (path.suffix.lower() not in (".npy", ".npz") and not os.path.exists(path)):
        raise GraphError(f"input {name!r}: {text!r} is not a file, a number such as -2.5, or a list such as [1,2].")
    found = array_files.read(path)
    if isinstance(found, Mapping):
        keys = [key for key in found if len(found) == 1 or key in (name, array_files.member_name(name))]
        if not keys:
            raise FormatError(f"{path} has no array {name!r}. It has {listed(found)}.")
        found = found[keys[0]]
    return array_files.restored(name, found, declared)


def _number(name: str, text: str, declared: DataType | None) -> PythonNumber | None:
    if text.lower() in ("true", "false") or (declared is DataType.BOOL and text in ("0", "1")):
        return text.lower() in ("true", "1")
    try:
        number = float(text)
    except ValueError:
        return None
    if fault := lost_in_float64(text, number):
        raise GraphError(f"input {name!r}: {fault}")
    whole = declared is not None and KIND[declared] is not Kind.FLOAT
    negative_zero = "-" in text and not number and not whole
    if _INTEGER.fullmatch(text) and not negative_zero:
        return int(Decimal(text))  # `int` refuses a long run of leading zeros.
    return cast(PythonNumber, as_integer(number)) if whole else number
