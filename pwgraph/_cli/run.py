"""`pwgraph run`."""

import math
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from pwgraph import DataType, Graph, GraphError
from pwgraph._cli import array_files
from pwgraph._cli.inputs import Assignments, BackendName, GraphFile, read_inputs
from pwgraph._cli.terminal import tell
from pwgraph._core import files
from pwgraph._core.dtypes import KIND, Array, Kind
from pwgraph._core.errors import printable
from pwgraph._graph.packs import listed, missing_inputs

_MOST_PRINTED = 1000
"""Elements of one output."""


def run(
    graph_file: GraphFile,
    inputs: Assignments = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="OUT.npz", help="Save the outputs; a single one can go to OUT.npy."),
    ] = None,
    backend: BackendName = "auto",
) -> None:
    """Run a graph file, and print or save its outputs.

    \b
    Examples:
      pwgraph run samples/floor_mod.json
      pwgraph run samples/floor_mod.json a=-7.5 b=2
      pwgraph run graph.json x=x.npy period=360 -o out.npz
      pwgraph run graph.json inputs.npz -o out.npz --backend cupy
    """
    graph = Graph.load(graph_file)
    function = graph.compile(backend)
    pack = read_inputs(graph, inputs or [])
    if not pack.keys() >= set(function.input_names):
        frozen = graph._frozen()
        found = [pack.get(spec.name, x) for spec, x in zip(frozen.program.inputs, frozen.inputs(), strict=True)]
        raise missing_inputs(frozen.program, found, "Pass NAME=FILE.npy or NAME=NUMBER for each.")
    if output is None:
        for name, array in _results(graph, function.output_names, pack, backend).items():
            print(f"{printable(name)}: {array.dtype} {array.shape}\n{_printed(array)}")
        return
    single = _is_npy(output, function.output_names)
    with files.replacing(output) as file:
        results = _results(graph, function.output_names, pack, backend)
        if single:
            array_files.write_npy(file, *results.values())
        else:
            array_files.write_npz(file, results)
    for name, array in results.items():
        if DataType(array.dtype) in array_files.NOT_IN_NUMPY:
            tell(
                f"note: {name!r} is saved as float32 with the same values, as NumPy's files cannot hold {array.dtype}."
            )


def _results(graph: Graph, names: tuple[str, ...], pack: dict[str, Any], backend: str) -> dict[str, Array]:
    results = graph.execute(pack, backend=backend)
    return dict(zip(names, results if len(names) > 1 else [results], strict=True))


def _is_npy(output: Path, names: tuple[str, ...]) -> bool:
    suffix = output.suffix.lower()
    if suffix == ".npy" and len(names) > 1:
        raise GraphError(f"a .npy file holds one array, but the outputs are {listed(names)}. Write to OUT.npz.")
    if suffix not in (".npy", ".npz") and (output.is_file() or not output.exists()):
        raise GraphError(f"the outputs are saved in NumPy's format, so end {str(output)!r} in .npz or .npy.")
    return suffix == ".npy"


def _printed(array: Array) -> str:
    """Format an array. Each float has the digits that tell it from its neighbours, where NumPy would stop at eight."""
    array = array_files.storable(array)
    formatter: Any = {"all": str} if KIND[DataType(array.dtype)] is Kind.FLOAT else None
    formatted = partial(np.array2string, max_line_width=120, separator=", ", formatter=formatter)
    # NumPy keeps both ends of every axis, which shortens nothing if the axes are many and short.
    for ends in (3, 2, 1):
        if math.prod(min(size, 2 * ends) for size in array.shape) <= _MOST_PRINTED:
            return formatted(array, threshold=_MOST_PRINTED, edgeitems=ends)
    return "flattened: " + formatted(array.flat[[0, 1, 2, 3, -3, -2, -1]], threshold=0, edgeitems=3)
