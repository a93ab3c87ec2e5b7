"""Every type converts to every other as the reference does."""

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_same_outputs
from tests.support.targets import COMPILED, REFERENCE, on
from tests.support.values import TYPES, to_convert


@pytest.mark.parametrize("source", TYPES)
@on(COMPILED)
def test_every_conversion(target, source):
    graph = Graph()
    x = graph.tensor()
    for name in TYPES:
        graph.cast(x, name).set_name(name)
    values = to_convert(source, 4096, np.random.default_rng(0))
    assert_same_outputs(target.run(graph, values), REFERENCE.run(graph, values), values)
