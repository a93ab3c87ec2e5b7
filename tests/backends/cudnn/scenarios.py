"""Graphs whose backend is known on Hopper, for the tests on a GPU and for those from recorded probe results."""

from collections.abc import Callable
from typing import NamedTuple

from pwgraph import Graph
from tests.support.values import maker

SHAPE = (16, 64)


class Scenario(NamedTuple):
    build: Callable
    passed_over: str | None = None
    """A part of the reason for which `auto` does not take cuDNN 9.27."""
    data_type: str = "float32"

    def graph(self, put=lambda array: array):
        """On bound arrays, which fix the shapes."""
        graph, new = Graph(), maker(self.data_type)
        self.build(graph, *(put(new(*SHAPE)) for _ in range(self.build.__code__.co_argcount - 1)))
        return graph


SCENARIOS = {
    "mod": Scenario(lambda g, a, b: g.mod(a, b)),
    "mod in bfloat16": Scenario(lambda g, a, b: g.mod(a, b), data_type="bfloat16"),
    "mod of a sum by a number": Scenario(lambda g, a, b: g.mod(g.add(a, b), 3.0)),
    "product of a sum": Scenario(lambda g, a, b, c: g.add(a, b) * c),
    "multiply-add in float16": Scenario(lambda g, a, b, c: g.mul(a, b) + c, data_type="float16"),
    "div": Scenario(lambda g, a, b: g.div(a, b), "misses the contract in float32 DIV"),
    "div in float16": Scenario(lambda g, a, b: g.div(a, b), "through which it computes float16", "float16"),
    "multiply-add": Scenario(lambda g, a, b, c: g.mul(a, b) + c, "FMA"),
    "multiply-add behind a comparison": Scenario(lambda g, a, b, c: -g.mul(a, b) + c > 1000.0, "FMA"),
    "max": Scenario(lambda g, a, b: g.max(a, b), "not nan"),
    "floor_mod": Scenario(lambda g, a, b: g.floor_mod(a, b), "RawKernel is faster than the exact composite"),
}
