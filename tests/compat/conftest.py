"""Holds the fixtures that the tests of `pwgraph.compat` share."""

import pytest


@pytest.fixture
def without_compiling(monkeypatch):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
