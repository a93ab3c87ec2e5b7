"""What is particular to the cpu backend: its compiler, its vectors, its threads and its process."""

import ctypes
import multiprocessing
import platform
import re
import shutil
import subprocess
import threading
import tracemalloc
import warnings

import numpy as np
import pytest
import torch

import pwgraph
from pwgraph import Graph, NotSupportedError
from pwgraph._backends import cpu_backend
from pwgraph._codegen.compilers.cxx import find_compiler
from pwgraph._codegen.render import Dialect
from pwgraph._codegen.threads import POOLS
from tests.codegen.graphs import blank, graph_on, remainder
from tests.support.bits import assert_same_bits
from tests.support.kernels import sources
from tests.support.modes import traced

pytestmark = [pytest.mark.needs("cpu"), pytest.mark.usefixtures("_fresh_plans")]
X86 = platform.machine() == "x86_64"


def operands(size, data_type=np.float32):
    rng = np.random.default_rng(size)
    return (rng.normal(size=size) * 100).astype(data_type), rng.normal(size=size).astype(data_type)


def test_auto_takes_it_for_host_arrays():
    assert remainder(*operands(8)).explain().backend == "cpu"
    assert remainder(*map(torch.from_numpy, operands(8))).explain().backend == "cpu"


@pytest.mark.parametrize("data_type", ["float32", "bfloat16", "float64", "int8", "int32"])
def test_the_loop_is_vectorised(data_type):
    [source] = sources(remainder(blank(data_type), blank(data_type)), Dialect.CPU)
    command = [*find_compiler().arguments(), "-S", "-x", "c++", "-", "-o", "-"]
    assembly = subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout
    assert re.search(r"divp[sd]" if X86 else r"fdiv(\.[24][sd])?\s+[vz]", assembly)


def mixed_graph():
    bits = np.random.default_rng(0).integers(0, 2**32, (2, 5000), dtype=np.uint32).view(np.float32)
    a, b = (np.concatenate(parts) for parts in zip(operands(5001), bits, strict=True))

    def build(g, a, b):
        half = g.cast(a, "float16")
        return a % b, a // b, a * b + a, half * half % g.cast(b, "float16"), g.cast(a, "int32") % g.cast(b, "int8")

    return graph_on(build, a, b)


def assert_is_right():
    graph = mixed_graph()
    for actual, expected in zip(graph.execute(backend="cpu"), graph.execute(backend="numpy"), strict=True):
        assert_same_bits(actual, expected)
    x = np.linspace(-5, 5, 1001, dtype=np.float32)
    graph = graph_on(lambda g, x: g.erf(g.exp(x)), x)
    np.testing.assert_array_max_ulp(graph.execute(backend="cpu"), graph.execute(backend="numpy"), 8)


def wrapper(tmp_path, monkeypatch, script):
    path = tmp_path / "my compiler"
    path.write_text(f'#!/bin/sh\n{script}\nexec {find_compiler().command[0]} "$@"\n')
    path.chmod(0o755)
    monkeypatch.setenv("CXX", str(path))


@pytest.mark.inspector("clang")
def test_clang_gives_the_same_bits(monkeypatch):
    monkeypatch.setenv("CXX", "clang++-19")
    assert "clang" in find_compiler().version
    assert_is_right()


def test_a_compiler_without_native_flags_gives_the_same_bits(tmp_path, monkeypatch):
    wrapper(tmp_path, monkeypatch, 'case "$*" in *=native*) exit 1;; esac')
    assert find_compiler().target == ()
    assert_is_right()


def test_fast_math_in_cxx_changes_no_bit(monkeypatch):
    monkeypatch.setenv("CXX", f"{find_compiler().command[0]} -ffast-math")
    assert_is_right()
    assert np.float32(1e-40) * np.float32(1) != 0, "loading the kernel turned on flush-to-zero"


@pytest.mark.parametrize(("compiler", "reason"), [("no-such-compiler", "was not found"), ("false", "does not work")])
def test_without_a_compiler_auto_falls_back_and_says_why(monkeypatch, compiler, reason):
    monkeypatch.setenv("CXX", compiler)
    a, b = operands(8)
    graph = remainder(a, b)
    assert_same_bits(graph.execute(), a % b)
    assert graph.explain().backend == "numpy"
    assert reason in graph.explain().passed_over["cpu"]
    assert reason in pwgraph.probe().reason("cpu")
    with pytest.raises(NotSupportedError, match=reason):
        graph.execute(backend="cpu")


def test_the_fallback_warns_once_and_only_where_the_bits_differ(monkeypatch):
    monkeypatch.setenv("CXX", "another-missing-compiler")
    x = np.float32([1, 2])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        graph_on(lambda g, x, n: (x % 3, n**2), x, np.int32([1, 2])).execute()
        graph_on(lambda g, x: g.exp(x), x).execute(backend="numpy")
        graph_on(lambda g, x: g.exp(x), x).execute(backend="cpu,numpy")
        graph_on(lambda g, x: g.exp(x), x).explain()
        assert not caught
        graph_on(lambda g, x: g.exp(x), x).execute()
        graph_on(lambda g, x: g.sin(x), x).execute()
    [warning] = caught
    assert warning.filename == __file__
    assert "'another-missing-compiler', which was not found" in str(warning.message)
    assert "apt install g++" in str(warning.message)


def test_the_cache_key_holds_the_instruction_set(tmp_path, monkeypatch):
    first = find_compiler()
    monkeypatch.setenv("CXX", shutil.which(first.command[0]) + " ")
    monkeypatch.setattr("pwgraph._codegen.compilers.cxx._instruction_set", lambda: "another machine's")
    assert find_compiler().command == first.command
    assert find_compiler().identity != first.identity


@pytest.mark.parametrize("backend", ["cpu", "numpy"])
def test_exact_under_another_librarys_flush_to_zero(backend):
    x = np.resize(np.float32([1e-40, -3e-42, 7e-39]), 1 << 20)
    tiny, scalar = np.float32(3e-43), np.float32(2e-44)
    expected = x * np.float32(0.5) % tiny + scalar + np.float32(1e-41)
    graph = graph_on(lambda _, x: x * 0.5 % tiny + scalar + 1e-41, x)
    assert torch.set_flush_denormal(True)
    try:
        actual = graph.execute(backend=backend)
        still_flushing = not (x[:3] * np.float32(0.5)).view(np.uint32)[0]
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(actual, expected)
    assert still_flushing


@pytest.mark.parametrize(
    ("formula", "size", "is_shared"),
    [
        (lambda _, a, b: a % b, 10_000, False),
        (lambda _, a, b: a % b, 100_000, True),
        (lambda g, a, b: g.sin(g.exp(g.tanh(a)) + b), 10_000, True),
    ],
)
def test_only_enough_work_is_shared_among_threads(monkeypatch, formula, size, is_shared):
    asked = []
    monkeypatch.setattr(POOLS, "for_work", lambda grains: asked.append(True) or 0)
    graph_on(formula, *operands(size)).execute(backend="cpu")
    assert bool(asked) == is_shared


def test_it_releases_the_gil():
    [source] = sources(remainder(*operands(8)), Dialect.CPU)
    assert not cpu_backend._entry_point(find_compiler(), source)._flags_ & ctypes._FUNCFLAG_PYTHONAPI
    # The kernel fills `out` from the front, so only a thread that runs meanwhile can see it partly written.
    a, b = np.full(1 << 22, 1e38, np.float32), np.full(1 << 22, 3e-38, np.float32)
    graph = Graph()
    graph.floor_mod(a, b)

    def is_seen_partly_written():
        out, seen = np.full_like(a, -1), set()
        worker = threading.Thread(target=graph.compile("cpu"), kwargs={"out": out})
        worker.start()
        while worker.is_alive():
            seen.add((out[0] >= 0, out[-1] >= 0))
        return (True, False) in seen

    assert any(is_seen_partly_written() for _ in range(100))  # On a busy machine this thread may miss a whole call.


def _run_in_child():
    a, b = operands(1 << 21)
    assert_same_bits(remainder(a, b).execute(backend="cpu"), a % b)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_in_a_forked_child():
    _run_in_child()
    torch.ones(1 << 22).exp()
    child = multiprocessing.get_context("fork").Process(target=_run_in_child, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0


def test_there_are_no_temporary_arrays():
    a, b = operands(1 << 21)
    run = graph_on(lambda g, a, b: g.gelu(a * b + a) % b, a, b).compile("cpu")
    run()
    tracemalloc.start()
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert a.nbytes <= peak < a.nbytes * 1.01


def test_independent_outputs_of_different_shapes_are_written_in_place():
    p, q = np.ones(1 << 20), np.ones(7)
    run = traced(lambda g, p, q: (p * 0.5, q * 0.5)).compile("cpu")
    run(p, q, out=(p, q))
    tracemalloc.start()
    run(p, q, out=(p, q))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < p.nbytes / 100
    assert set(p) == set(q) == {0.25}


def test_a_subnormal_attribute_survives_flush_to_zero():
    graph = graph_on(lambda g, x: g.relu(x, negative_slope=1e-310), np.float64([-1, -2]))
    assert torch.set_flush_denormal(True)
    try:
        actual = graph.execute(backend="cpu")
    finally:
        torch.set_flush_denormal(False)
    assert_same_bits(actual, np.float64([-1, -2]) * 1e-310)
