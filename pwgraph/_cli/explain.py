"""`pwgraph explain`."""

from typing import Any

import numpy as np

from pwgraph import DataType, Graph, GraphError, PointwiseMode
from pwgraph._cli.inputs import Assignments, BackendName, GraphFile, read_inputs
from pwgraph._core.dtypes import Array
from pwgraph._core.shapes import MAX_RANK, Dims, Shape
from pwgraph._core.views import packed_strides
from pwgraph._ir import TensorSpec

_FREE_SIZE = 1024
_UNDECLARED_TYPES = (DataType.FLOAT32, DataType.INT32)


def explain(graph_file: GraphFile, inputs: Assignments = None, backend: BackendName = "auto") -> None:
    """Show the backend that would run a graph file, and its source.

    It also says why each other backend is passed over. Nothing runs. An input that is not given is assumed to be as
    declared; else float32 or, if that fails, int32, with 1024 for a free size.

    \b
    Examples:
      pwgraph explain samples/floor_mod.json
      pwgraph explain graph.json x=x.npy --backend cupy
    """
    graph = Graph.load(graph_file)
    pack = read_inputs(graph, inputs or [])
    errors = []
    for dtype in _UNDECLARED_TYPES:
        assumed = _stand_ins(graph, pack, dtype)
        try:
            explanation = graph.explain(pack | assumed, backend=backend)
        except GraphError as error:
            errors.append(f"{error}{' Inputs were assumed: pass them as NAME=FILE.npy.' if assumed else ''}")
        else:
            if assumed:
                print("assumed inputs:", *(f"  {n!r}: {x.dtype} {x.shape}" for n, x in assumed.items()), sep="\n")
            print(explanation)
            return
    raise GraphError(errors[0])


def _stand_ins(graph: Graph, pack: dict[str, Any], undeclared: DataType) -> dict[str, Array]:
    program, bound, _ = frozen = graph._frozen()
    axes = [node.index_axis for node in program.nodes if node.mode is PointwiseMode.GEN_INDEX]
    indexed = (None,) * min(max(axes, default=0) + 1, MAX_RANK)
    common = _common_shape([*frozen.dims(), indexed, *(np.shape(value) for value in pack.values())])
    return {
        spec.name: _stand_in(spec, program.declared_type(spec) or undeclared, common)
        for index, spec in enumerate(program.inputs)
        if index not in bound and spec.name not in pack
    }


def _common_shape(known: list[Dims | None]) -> Shape:
    """Return a shape that broadcasts with all that is known."""
    sizes: dict[int, int] = {}
    for dims in known:
        sizes |= {axis: size for axis, size in enumerate(reversed(dims or ())) if size is not None and size != 1}
    rank = max(len(dims or ()) for dims in known)
    return tuple(sizes.get(axis, _FREE_SIZE if axis < 2 else 2) for axis in reversed(range(rank)))


def _stand_in(spec: TensorSpec, dtype: DataType, common: Shape) -> Array:
    """Return an array for an input that was not given. It has no memory behind it, and is only looked at."""
    dims = spec.dim
    if dims is None:
        dims = () if spec.is_pass_by_value else (None,) * len(common if spec.stride is None else spec.stride)
    padded = (1,) * len(dims) + common
    shape = tuple(padded[axis] if size is None else size for axis, size in enumerate(dims, -len(dims)))
    strides = [step * dtype.itemsize for step in spec.stride or packed_strides(shape)]
    try:
        raw = np.lib.stride_tricks.as_strided(np.zeros(1, f"u{dtype.itemsize}"), shape, strides, writeable=False)
    except (OverflowError, ValueError):
        raise GraphError(f"input {spec.name!r} is declared larger than any array can be. Correct its dim.") from None
    return raw.view(dtype.numpy)
