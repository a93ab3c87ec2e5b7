"""`pwgraph validate`."""

from pathlib import Path
from typing import Annotated

import typer

from pwgraph import DataType, FormatError, Graph, GraphError
from pwgraph._cli.terminal import USER_ERROR, described, printable, tell
from pwgraph._errors import counted
from pwgraph._graph.inference import known_dims, known_types
from pwgraph._program import Dims, Form, InputType, lower, output_type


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
    if all(input_types):
        try:  # With every type known, it also shows whether each number fits.
            lower(program, tuple(InputType(Form.ARRAY, found) for found in input_types if found))
        except GraphError as error:
            raise FormatError(f"{path}: {error}") from None
    lines = [f"{printable(str(path))}: valid, {counted(len(program.nodes), 'node')}"]
    for index, spec in enumerate(program.inputs):
        lines.append(f"  input {spec.name!r}: {_tensor(input_types[index], dims[index])}{', with data' * spec.bound}")
    for value in program.outputs:
        lines.append(f"  output {program.label(value)}: {_tensor(output_type(program, types, value), dims[value])}")
    return "\n".join(lines)


def _tensor(data_type: DataType | None, dims: Dims | None) -> str:
    return f"{data_type or 'any type'}, {'any shape' if dims is None else dims}"
