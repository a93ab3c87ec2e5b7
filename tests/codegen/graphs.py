"""Graphs whose generated code the tests inspect."""

import numpy as np

from pwgraph import DataType, Graph, PointwiseMode
from pwgraph._core.dtypes import KIND
from pwgraph._ops import OPS

FLOATS = ["float16", "bfloat16", "float32", "float64"]


def blank(data_type, *shape):
    return np.empty(shape or 4096, DataType(data_type).numpy)


def graph_on(function, *arrays, **options):
    """Builds the graph of `function(graph, *tensors)`, with the arrays bound as its inputs."""
    graph = Graph(**options)
    function(graph, *map(graph.identity, arrays))
    return graph


def every_mode(data_type, exact, fast_math=False):
    """Every exact, or every approximate, mode that computes in a type; with the exact ones, every conversion."""
    graph, element = Graph(fast_math=fast_math), DataType(data_type)
    a, b = blank(element), blank(element)
    for mode, record in OPS.items():
        if record.exact == exact and KIND[element] in (record.bare_rule or record.rule).kinds:
            attributes = {"axis": 0} if mode is PointwiseMode.GEN_INDEX else {}
            graph.pointwise(mode, *(a, b, a)[: len(record.ports)], **attributes)
    for target in DataType if exact else ():
        graph.cast(a, target)
    return graph


def tempting_to_contract(data_type, fast_math):
    """Products that feed sums, and no division or remainder: a kernel for it has no use for an FMA."""

    def build(graph, a, b, c):
        return a * b + c, c - a * b, graph.add_square(a, b), graph.relu(a, 0.3, 1.5), graph.cast(a * c, "float16")

    return graph_on(build, *(blank(data_type) for _ in range(3)), fast_math=fast_math)


def quotient(data_type, fast_math):
    return graph_on(lambda _, a, b: a / b, blank(data_type), blank(data_type), fast_math=fast_math)


def remainder(a, b):
    return graph_on(lambda _, a, b: a % b, a, b)


LAYOUTS = {
    "flat": lambda t: (blank(t), blank(t)),
    "row": lambda t: (blank(t, 64, 64), blank(t, 64)),
    "column": lambda t: (blank(t, 64, 64), blank(t, 64, 1)),
    "short rows": lambda t: (blank(t, 64, 3), blank(t, 3)),
    "stepped": lambda t: (blank(t, 128)[::2], blank(t, 64)),
    "transposed": lambda t: (blank(t, 5, 64, 64), blank(t, 64, 64).T),
    "huge": lambda t: (np.broadcast_to(blank(t, 1 << 16, 1), (1 << 16, 1 << 16)), blank(t, 1 << 16)),
}


def reductions(data_type):
    """Return a graph with a row that fits in registers, columns in chunks, and a product."""
    g, x = Graph(), np.zeros((4096, 1024), DataType(data_type).numpy)
    g.sub(x, g.reduction(x, "avg", -1, True))
    g.reduction(x, "add", 0)
    g.reduction(x[:, :9], "mul", 1)
    return g
