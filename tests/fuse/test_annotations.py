"""`fuse` never evaluates an annotation. From Python 3.14 on, a function's own definition does not either."""

import sys

import numpy as np
import pytest

import pwgraph

SOURCE = """
@pwgraph.fuse
def function(x: {0}, step: {0} = 3) -> {0}:
    def inner(y: {0}) -> {0}:
        return y % step
    return inner(x)

class Holder:
    @pwgraph.fuse(static=["step"])
    def method(self, x: {0}, step: {0}) -> {0}:
        return x % step
"""


@pytest.mark.parametrize("annotation", ["NDArray[np.float32]", "np.no_such_name", "Tensor | None"])
def test_an_annotation_may_name_what_only_a_type_checker_imports(annotation):
    scope, x = {"pwgraph": pwgraph, "np": np}, np.float32([-7, 7])
    exec("from __future__ import annotations" * (sys.version_info < (3, 14)) + SOURCE.format(annotation), scope)
    for _ in range(3):
        assert scope["function"](x).tolist() == scope["Holder"]().method(x, 3).tolist() == [2, 1]
