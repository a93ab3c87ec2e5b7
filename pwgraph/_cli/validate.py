"""`pwgraph validate`."""

import itertools
from pathlib import Path
from typing import Annotated

import typer

from pwgraph import DataType, FormatError, Graph, GraphError
from pwgraph._cli.terminal import USER_ERROR, described, tell
from pwgraph._dtypes import DEFAULT_TYPE
from pwgraph._errors import counted, printable
from pwgraph._graph.inference import known_dims, known_types
from pwgraph._graph.packs import listed
from pwgraph._program import Dims, Form, InputType, Program, lower, output_type

_ARRAY_TYPES = dict.fromkeys([DataType.FLOAT64, DataType.INT64, *DataType])  # The widest hold the most numbers.
_WAYS_TO_ARRIVE = [
    *(InputType(Form.ARRAY, data_type) for data_type in _ARRAY_TYPES),
    *(InputType(Form.NUMBER, data_type) for data_type in DEFAULT_TYPE.values()),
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
    program, dims, types = frozen.program, known_dims(frozen), known_types(frozen)
    input_types = [found and found.data_type for found in types.values[: len(program.inputs)]]
    try:
        doubt = _check_types(program, input_types)
    except GraphError as error:
        raise FormatError(f"{path}: {error}") from None
    lines = [f"{printable(str(path))}: valid, {counted(len(program.nodes), 'node')}"]
    for index, spec in enumerate(program.inputs):
        lines.append(f"  input {spec.name!r}: {_tensor(input_types[index], dims[index])}{', with data' * spec.bound}")
    for value in program.outputs:
        lines.append(f"  output {program.label(value)}: {_tensor(output_type(program, types, value), dims[value])}")
    if doubt:
        lines.append(f"  not checked: every mix of types. None that was tried can run: {doubt}")
    if not all(input_types) or any(each is None or None in each for each in dims):
        lines.append("  not checked: the types and sizes that come with the data")
    return "\n".join(lines)


def _check_types(program: Program, declared: list[DataType | None]) -> str:
    """Looks for types of the untyped inputs under which every node and number fits, and raises if there are none.

    Where there are too many to try, and none of those tried will do, it gives the first fault.
    """
    untyped = [spec.name for spec, data_type in zip(program.inputs, declared, strict=True) if not data_type]
    alike = [(way,) * len(untyped) for way in _WAYS_TO_ARRIVE] if len(untyped) > 1 else []
    most_tries = max(len(_WAYS_TO_ARRIVE), _SEARCH_BUDGET // (len(program.inputs) + len(program.nodes)))
    fault = ""
    for tries, mix in enumerate(itertools.chain(alike, itertools.product(_WAYS_TO_ARRIVE, repeat=len(untyped)))):
        if tries == most_tries:
            return fault
        ways = iter(mix)
        try:
            lower(program, tuple(InputType(Form.ARRAY, found) if found else next(ways) for found in declared))
        except GraphError as error:
            fault = fault or str(error)
        else:
            return ""
    raise GraphError(f"no types of {listed(untyped)} let it run. With float64: {fault}" if untyped else fault)


def _tensor(data_type: DataType | None, dims: Dims | None) -> str:
    return f"{data_type or 'any type'}, {'any shape' if dims is None else dims}"
