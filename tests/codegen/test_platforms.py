"""The compiler that comes as a wheel, and kernels for other systems and CPUs. Those are built and inspected here."""

import os
import re
import subprocess

import numpy as np
import pytest

import pwgraph
from pwgraph._codegen.compilers import cxx
from pwgraph._codegen.headers import expanded
from pwgraph._codegen.render import ENTRY, Dialect
from tests.codegen.graphs import blank, every_mode, graph_on, remainder
from tests.support.bits import assert_same_bits
from tests.support.kernels import sources

needs_wheel = pytest.mark.inspector("ziglang")
on_arm = pytest.mark.parametrize(
    "compiler",
    [
        pytest.param("aarch64-linux-gnu-g++", marks=pytest.mark.inspector("arm-g++")),
        pytest.param("clang++-19 --target=aarch64-linux-gnu", marks=pytest.mark.inspector("clang")),
    ],
)


@pytest.fixture
def _no_system_compiler(tmp_path, monkeypatch, _fresh_plans):
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))


@needs_wheel
@pytest.mark.usefixtures("_no_system_compiler")
@pytest.mark.parametrize("broken", [False, True], ids=["no g++", "a g++ that fails"])
def test_the_wheel_serves_where_no_other_compiler_does_and_leaves_nothing_behind(tmp_path, monkeypatch, broken):
    if broken:
        (tmp_path / "g++").write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / "g++").chmod(0o755)
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("PWGRAPH_CACHE_DIR", str(tmp_path / "cache"))
    a, b = np.random.default_rng(0).normal(size=(2, 1 << 21)).astype(np.float32)
    assert_same_bits(remainder(a, b).execute(backend="cpu"), a % b)
    found = cxx.find_compiler()
    assert (found.command, found.target) == (cxx.wheel_compiler().command, cxx._TARGETS[0])
    assert not os.listdir(home)


@pytest.mark.usefixtures("_no_system_compiler")
def test_with_no_compiler_at_all_the_reason_names_the_extra(monkeypatch):
    monkeypatch.setattr(cxx, "wheel_compiler", lambda: None)
    assert "pwgraph[compiler]" in pwgraph.probe().reason("cpu")


@needs_wheel
@pytest.mark.parametrize(
    ("target", "cpu", "magic"),
    [
        ("x86_64-windows-gnu", "x86_64", b"MZ"),
        ("x86_64-windows-gnu", "x86_64_v4", b"MZ"),
        ("aarch64-windows-gnu", "generic", b"MZ"),
        ("x86_64-macos", "x86_64_v3", b"\xcf\xfa\xed\xfe"),
        ("aarch64-macos", "apple_m1", b"\xcf\xfa\xed\xfe"),
    ],
)
@pytest.mark.other_target
def test_kernels_link_for_other_systems_without_a_c_library(target, cpu, magic):
    """The linker refuses an undefined symbol on both systems. The libraries are stripped of all but their exports."""
    compiler = cxx.wheel_compiler("windows" in target)._replace(target=("-target", target, f"-mcpu={cpu}"))
    functions = graph_on(
        lambda g, x, n: (g.sin(x) % x, g.exp(g.cast(x, "float16")), n // n),
        blank("float64", 8192)[::2],
        blank("uint64"),
    )
    for source in sources(every_mode("float32", exact=True), Dialect.CPU) + sources(functions, Dialect.CPU):
        built = compiler.build(source)
        assert built.startswith(magic) and ENTRY.encode() in built
    assert b"pwgraph_new_pool" in compiler.build(expanded(cxx._TRIAL))


def arm_assembly(compiler, graph):
    [source] = sources(graph, Dialect.CPU)
    command = [*compiler.split(), *cxx.FLAGS, "-nostdinc", "-S", "-x", "c++", "-", "-o", "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True, check=True).stdout


@on_arm
@pytest.mark.parametrize(
    ("data_type", "instructions"),
    [
        ("float32", "fdiv.4s frint[xn].4s"),
        ("float64", "fdiv.2d frint[xn].2d"),
        ("float16", "fdiv.4s fcvtl.4s fcvtn.4h"),
        ("int8", "fdiv.4s"),
        ("int32", "fdiv.2d"),
    ],
)
@pytest.mark.other_target
def test_the_loop_is_vectorised_on_arm(compiler, data_type, instructions):
    assembly = arm_assembly(compiler, remainder(blank(data_type), blank(data_type)))
    for name, shape in (instruction.split(".") for instruction in instructions.split()):
        assert re.search(rf"\b{name}\s+v\d+\.{shape}", assembly), name


@on_arm
@pytest.mark.parametrize(("data_type", "shape"), [("float32", "4s"), ("float64", "2d")])
@pytest.mark.other_target
def test_every_fast_path_is_vectorised_on_arm(compiler, data_type, shape):
    assembly = arm_assembly(compiler, every_mode(data_type, exact=False))
    # The names are those of math::map and math::map_with_slow_path, one for each function.
    loops = re.findall(r"^_ZN2pw4mathL\d+map[\w.]*:.*?\.cfi_endproc", assembly, re.MULTILINE | re.DOTALL)
    assert len(loops) > 30
    for loop in loops:
        registers = re.findall(r"\bf(?:add|sub|mul|div|sqrt|ml[as]|n?m(?:add|sub))\s+(?:v\d+\.(\w+)|[sd]\d+)", loop)
        assert set(registers) == {shape}, loop.partition(":")[0]
