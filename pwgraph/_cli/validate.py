"""`pwgraph validate`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from pwgraph import DataType, FormatError, Graph, GraphError
from pwgraph._cli.terminal import USER_ERROR, described, tell
from pwgraph._core.dtypes import DEFAULT_DTYPE
from pwgraph._core.errors import counted, printable
from pwgraph._core.shapes import MAX_RANK, Dims
from pwgraph._graph.packs import listed
from pwgraph._graph.program import Program
from pwgraph._graph.source import GraphSource
from pwgraph._ir import ValueType
from pwgraph._ir.lowering import lower

_ARRAY_TYPES = dict.fromkeys([DataType.FLOAT64, DataType.INT64, *DataType])  # The widest hold the most numbers.
_INPUT_TYPES = [
    *(ValueType(dtype) for dtype in _ARRAY_TYPES),
    *(ValueType(dtype, weak=True) for dtype in DEFAULT_DTYPE.values()),
]
_SEARCH_BUDGET = 100_000
"""Tries times tensors: a second or two."""


def validate(
    graph_files: Annotated[list[Path], typer.Argument(metavar="GRAPH.json", help="One file or several.")],
) -> None:
    """Check graph files, and list their inputs and outputs.

    \b
    Examples:
      pwgraph validate samples/floor_mod.json
      pwgraph validate samples/*.json
    """
    failed = False
    for path in graph_files:
        try:
            print(_report(path), flush=True)
        except (FormatError, OSError) as error:
            tell(described(error))
            failed = True
    if failed:
        raise typer.Exit(USER_ERROR)


def _report(path: Path) -> str:
    frozen = Graph.load(path)._frozen()
    program, dims, types = frozen.program, frozen.dims(), frozen.types()
    input_types = [found.stored for found in types[: len(program.inputs)]]
    try:
        doubt = _check_types(program, input_types)
    except GraphError as error:
        raise FormatError(f"{path}: {error}") from None
    lines = [f"{printable(str(path))}: valid, {counted(len(program.nodes), 'node')}"]
    for index, spec in enumerate(program.inputs):
        lines.append(f"  input {spec.name!r}: {_tensor(input_types[index], dims[index])}{', with data' * spec.bound}")
    for value in program.outputs:
        lines.append(f"  output {program.label(value)}: {_tensor(types[value].stored, dims[value])}")
    if doubt:
        lines.append(f"  not checked: every mix of types. None that was tried can run: {doubt}")
    if not all(input_types) or any(each is None or None in each for each in dims):
        lines.append("  not checked: the types and sizes that come with the data")
    return "\n".join(lines)


def _check_types(program: Program, declared: list[DataType | None]) -> str:
    """Look for dtypes of the untyped inputs under which every node and number fits, and raise if there are none.

    Where there are too many to try, and none of those tried will do, it gives the first fault.
    """
    untyped = [spec.name for spec, dtype in zip(program.inputs, declared, strict=True) if not dtype]
    alike = [(of,) * len(untyped) for of in _INPUT_TYPES] if len(untyped) > 1 else []
    most_tries = max(len(_INPUT_TYPES), _SEARCH_BUDGET // (len(program.inputs) + len(program.nodes)))
    fault = ""
    for tries, mix in enumerate(itertools.chain(alike, itertools.product(_INPUT_TYPES, repeat=len(untyped)))):
        if tries == most_tries:
            return fault
        chosen = iter(mix)
        try:
            types = [ValueType(found) if found else next(chosen) for found in declared]
            lower(GraphSource(program).specialize(tuple(x._replace(rank=MAX_RANK) for x in types)))
        except GraphError as error:
            fault = fault or str(error)
        else:
            return ""
    raise GraphError(f"no types of {listed(untyped)} let it run. With float64: {fault}" if untyped else fault)


def _tensor(dtype: DataType | None, dims: Dims | None) -> str:
    return f"{dtype or 'any type'}, {'any shape' if dims is None else dims}"
