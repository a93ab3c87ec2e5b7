"""The `cupy` backend compiles the kernels of one call together. These tests need no GPU."""

import threading

import pytest

from pwgraph import BackendError
from pwgraph._backends import cupy_binaries
from pwgraph._codegen.render import Dialect


@pytest.fixture(autouse=True)
def _two_cpus_and_no_binaries(monkeypatch):
    monkeypatch.setattr(cupy_binaries, "gpu_dialect", lambda: Dialect.CUDA)
    monkeypatch.setattr(cupy_binaries, "allowed_cpus", lambda: 2)
    monkeypatch.setattr(cupy_binaries, "_BINARIES", {})


def test_two_kernels_are_built_at_the_same_time_and_once(monkeypatch):
    both, built = threading.Barrier(2, timeout=60), []

    def build(source, ordinal):
        both.wait()
        built.append(source)
        return source.upper()

    monkeypatch.setattr(cupy_binaries, "_built", build)
    for _ in range(2):
        cupy_binaries.build_at_once({("a", 0), ("b", 0)})
    assert (cupy_binaries.binary_of("a", 0), cupy_binaries.binary_of("b", 0), sorted(built)) == ("A", "B", ["a", "b"])


def test_a_failed_build_raises_in_the_caller(monkeypatch):
    def build(source, ordinal):
        raise BackendError(f"{source} is broken")

    monkeypatch.setattr(cupy_binaries, "_built", build)
    cupy_binaries.build_at_once({("a", 0), ("b", 0)})
    with pytest.raises(BackendError, match="a is broken"):
        cupy_binaries.binary_of("a", 0)
