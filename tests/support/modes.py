"""The modes of the test tables, drawn from their records, and graphs that hold many of them at once."""

import math
import string
from typing import NamedTuple

from pwgraph import DataType, Graph, PointwiseMode
from pwgraph._core.dtypes import KIND, Kind
from pwgraph._ops import OPS

# Each entry is a setting to test, by the name of a mode's first attribute.
SETTINGS = {
    "negative_slope": [
        {"negative_slope": 0.1},
        {"upper_clip": 6.0},
        {"lower_clip": -math.inf, "upper_clip": 0.3},
        {"negative_slope": -0.3, "lower_clip": -1.1, "upper_clip": 2.7},
    ],
    "elu_alpha": [{"elu_alpha": 1.67}],
    "softplus_beta": [{"softplus_beta": 0.25}, {"softplus_beta": 2.3}],
    "swish_beta": [{"swish_beta": -2.0}, {"swish_beta": 1.702}],
    "axis": [],
}


class Variant(NamedTuple):
    """A mode with its attributes."""

    mode: PointwiseMode
    attributes: tuple[tuple[str, float], ...] = ()

    def __str__(self):
        return " ".join([self.mode.name, *(f"{name}={value}" for name, value in self.attributes)])

    @property
    def record(self):
        return OPS[self.mode]

    @property
    def arity(self):
        return len(self.record.ports)

    def computes_in(self, name):
        rule = self.record.rule if self.attributes else self.record.bare_rule or self.record.rule
        return KIND[DataType(name)] in rule.kinds

    def is_exact_in(self, name):
        return self.record.exact or KIND[DataType(name)] is not Kind.FLOAT

    def add_to(self, graph, *operands, **options):
        """The mode takes as many of the operands as it has ports."""
        return graph.pointwise(self.mode, *operands[: self.arity], **dict(self.attributes), **options)


def _variants():
    for mode, record in OPS.items():
        if all(attribute.default is not None for attribute in record.attributes):
            yield Variant(mode)
        for setting in SETTINGS[record.attributes[0].name] if record.attributes else ():
            yield Variant(mode, tuple(setting.items()))


VARIANTS = list(_variants())
APPROXIMATE = [variant for variant in VARIANTS if not variant.record.exact]


def exact_in(name):
    return [variant for variant in VARIANTS if variant.computes_in(name) and variant.is_exact_in(name)]


def shared_graph(named, arity, add, **settings):
    """Builds one graph, and so one kernel, for many things that read the same inputs.

    `add(thing, graph, *inputs)` gives the result of each thing in `named`, which is then called by its key there.
    """
    graph = Graph(**settings)
    inputs = [graph.tensor(name=name) for name in string.ascii_lowercase[:arity]]
    for name, thing in named.items():
        add(thing, graph, *inputs).set_name(name)
    return graph


def graph_of(variants, arity=None, **settings):
    """One output for each variant, under its name, all over the same inputs."""
    arity = arity or max(variant.arity for variant in variants)
    return shared_graph({str(variant): variant for variant in variants}, arity, Variant.add_to, **settings)


def traced(function, **settings):
    """The graph of `function(graph, *inputs)`."""
    graph = Graph(**settings)
    names = function.__code__.co_varnames[1 : function.__code__.co_argcount]
    results = function(graph, *(graph.tensor(name=name) for name in names))
    for result in results if isinstance(results, tuple | list) else [results]:
        result.set_output(True)
    return graph
