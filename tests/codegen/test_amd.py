"""The kernels that an AMD GPU would run, compiled with clang and inspected. Nothing here runs them."""

import re
import shutil
import subprocess

import pytest

from pwgraph._codegen.compilers import hiprtc
from pwgraph._codegen.render import Dialect
from tests.codegen.graphs import (
    FLOATS,
    LAYOUTS,
    blank,
    every_mode,
    graph_on,
    quotient,
    reductions,
    remainder,
    tempting_to_contract,
)
from tests.support.kernels import sources

pytestmark = [pytest.mark.inspector("clang"), pytest.mark.parametrize("target", ["gfx942", "gfx1201"])]


def isa(graph, target, *more_flags):
    command = [shutil.which("clang-19"), "-x", "hip", f"--offload-arch={target}", "--cuda-device-only"]
    command += ["-nogpuinc", "-nogpulib", *hiprtc.FLAGS, *more_flags, "-S", "-", "-o", "-"]
    runs = [subprocess.run(command, input=text, capture_output=True, text=True) for text in sources(graph, Dialect.HIP)]
    assert not any(run.returncode for run in runs), "".join(run.stderr for run in runs)
    return "".join(run.stdout for run in runs)


def keeps_subnormals(text):
    return set(re.findall(r"\.amdhsa_float_denorm_mode_(?:32|16_64) (\d)", text)) == {"3"}


def divides_exactly(text):
    """Each reciprocal is the start of the sequence that rounds correctly, which ends in a fix-up."""
    starts, ends = (re.findall(rf"\bv_(?:s_)?{name}_(f\d\d)", text) for name in ("rcp", "div_fixup"))
    return bool(ends) and "f16" not in ends and sorted(starts) == sorted(ends)


def contracts(text):
    return bool(re.search(r"\bv_(?:pk_|dual_)?(?:fma|mad|mac)\w*_(?:f\d\d|mix)", text))


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("data_type", FLOATS)
def test_division_is_correctly_rounded_and_nothing_is_contracted(target, data_type, fast_math):
    division, sums = (isa(build(data_type, fast_math), target) for build in (quotient, tempting_to_contract))
    assert divides_exactly(division)
    assert not contracts(sums)
    assert keeps_subnormals(division + sums)


@pytest.mark.parametrize("fast_math", [False, True])
def test_every_division_among_the_exact_modes_is_correctly_rounded(target, fast_math):
    text = isa(every_mode("float32", exact=True, fast_math=fast_math), target)
    assert divides_exactly(text)
    assert keeps_subnormals(text)


def test_the_checks_reject_a_careless_build(target):
    assert not divides_exactly(isa(quotient("float32", False), target, "-ffast-math"))
    assert contracts(isa(tempting_to_contract("float32", False), target, "-ffast-math", "-ffp-contract=fast"))
    assert not keeps_subnormals(isa(quotient("float32", False), target, "-fgpu-flush-denormals-to-zero"))


@pytest.mark.parametrize("fast_math", [False, True])
def test_approximate_modes_compile(target, fast_math):
    assert ("v_sin_f32" in isa(every_mode("float32", exact=False, fast_math=fast_math), target)) == fast_math


@pytest.mark.parametrize("data_type", ["float32", "float64"])
def test_without_fast_math_no_function_is_left_to_the_hardware_or_to_a_library(target, data_type):
    def build(g, x, narrow):
        return g.pow(g.exp(x), g.log(x)), g.tanh(g.sin(x)), g.gelu(x), g.swish(narrow, 1.7)

    text = isa(graph_on(build, blank(data_type), blank("float16")), target)
    assert "pwgraph_table0" in text and keeps_subnormals(text) and divides_exactly(text)
    assert not re.search(r"\bv_(?:s_)?(?:exp|log|sin|cos)_f|__ocml", text)


@pytest.mark.parametrize(("layout", "data_type"), [("row", "int8"), ("transposed", "float16"), ("huge", "int64")])
def test_layouts_compile(target, layout, data_type):
    text = isa(remainder(*LAYOUTS[layout](data_type)), target)
    assert ("s_barrier" in text) == (layout == "transposed")
    assert bool(re.search(r"global_store_(dwordx4|b128)", text)) == (layout != "transposed")


def test_reductions_compile(target):
    text = isa(reductions("float32"), target)
    assert "s_barrier" in text and keeps_subnormals(text)
