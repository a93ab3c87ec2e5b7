"""The hard arguments and correctly rounded results that NumPy ships for its own elementary functions."""

import csv
from pathlib import Path

import numpy as np
import pytest

from pwgraph import PointwiseMode
from tests.support.bits import assert_each
from tests.support.bounds import assert_within_bounds
from tests.support.modes import APPROXIMATE, Variant, graph_of
from tests.support.targets import ONE_PER_BACKEND, on

FOLDER = Path(np.__file__).parent / "_core" / "tests" / "data"
FUNCTIONS = "arccos arccosh arcsin arcsinh arctan arctanh cos cosh exp expm1 log log10 log1p log2 sin sinh tan tanh"


def arguments_and_results(function, name):
    with (FOLDER / f"umath-validation-set-{function}.csv").open() as file:
        rows = [[int(word, 16) for word in row[1:3]] for row in csv.reader(file) if row[:1] == [f"np.{name}"]]
    return np.array(rows, name.replace("float", "uint")).reshape(-1, 2).T.copy().view(name)


@pytest.mark.parametrize("name", ["float32", "float64"])
@on(ONE_PER_BACKEND)
def test_validation_sets(target, name):
    graph = graph_of([variant for variant in APPROXIMATE if variant.arity == 1])

    def check(function):
        variant = Variant(PointwiseMode(function.replace("arc", "a")))
        x, expected = arguments_and_results(function, name)
        assert x.size > 50
        with np.errstate(all="ignore"):
            assert_within_bounds(variant, target.run(graph, x)[str(variant)], expected.astype(np.float64), [x])

    assert_each(check, FUNCTIONS.split())
