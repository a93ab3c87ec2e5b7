"""The kernels that an NVIDIA GPU would run, compiled and inspected without one."""

import re

import pytest

from pwgraph import BackendError
from pwgraph._codegen.compilers import nvrtc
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

pytestmark = pytest.mark.inspector("nvrtc")

ESTIMATE = "rcp.approx.ftz.f32"
"""It gives only a first guess, at a quotient that the remainder then checks or at a correctly rounded reciprocal."""


def ptx(graph, flags=nvrtc.FLAGS, arch=90):
    return "\n".join(nvrtc.build(source, arch, "PTX", flags).decode() for source in sources(graph, Dialect.CUDA))


def instructions(text):
    return set(re.findall(r"\b[a-z]\w*(?:\.\w+)+", text))


def inexact(text):
    """Instructions that flush or approximate, and those that the assembler is free to contract."""
    loose = r".*\.(ftz|approx|full)\b|(add|sub|mul|mad)\.b?f(16|32|64)"
    return {name for name in instructions(text) if re.match(loose, name)} - {ESTIMATE}


def fmas(text):
    return {name for name in instructions(text) if name.startswith("fma.")}


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("data_type", FLOATS)
def test_exact_modes_neither_flush_nor_approximate(data_type, fast_math):
    text = ptx(every_mode(data_type, exact=True, fast_math=fast_math))
    assert {"div.rn.f32", "div.rn.f64"} & instructions(text)
    assert not inexact(text)


@pytest.mark.parametrize("fast_math", [False, True])
@pytest.mark.parametrize("data_type", FLOATS)
def test_nothing_is_contracted(data_type, fast_math):
    assert not fmas(ptx(tempting_to_contract(data_type, fast_math)))


def test_division_uses_no_estimate():
    assert ESTIMATE not in instructions(ptx(quotient("float32", fast_math=True)))


@pytest.mark.parametrize("flag", ["--ftz=true", "--prec-div=false", "--fmad=true"])
def test_the_checks_reject_a_careless_build(flag):
    flags = (*(kept for kept in nvrtc.FLAGS if kept.partition("=")[0] != flag.partition("=")[0]), flag)
    if flag == "--fmad=true":
        assert fmas(ptx(tempting_to_contract("float32", False), flags))
    else:
        assert inexact(ptx(quotient("float32", False), flags))


@pytest.mark.parametrize("data_type", ["bool", "int8", "uint16", "int32", "uint64", "float8_e4m3fn"])
def test_exact_modes_compile_on_other_types(data_type):
    assert not inexact(ptx(every_mode(data_type, exact=True)))


@pytest.mark.parametrize(("data_type", "fast_math"), [("float32", False), ("float32", True), ("float64", False)])
def test_approximate_modes_compile(data_type, fast_math):
    found = instructions(ptx(every_mode(data_type, exact=False, fast_math=fast_math)))
    assert ("sin.approx.f32" in found) == fast_math


@pytest.mark.parametrize("data_type", ["float32", "float64"])
def test_without_fast_math_no_function_is_left_to_the_hardware_or_to_libdevice(data_type):
    text = ptx(every_mode(data_type, exact=False))
    assert not inexact(text) and "__nv_" not in text and "__internal" not in text
    assert data_type == "float32" or ESTIMATE not in text
    kernel = text[text.index(".entry") :].partition("\n}\n")[0]  # The slow paths are functions of their own.
    assert "fma.rn.f" in kernel and (".f64" in kernel) == (data_type == "float64")


@pytest.mark.parametrize("arch", [75, 80, 90, 120])
def test_16_bit_arithmetic_is_packed_where_the_gpu_can(arch):
    graph = graph_on(lambda g, a, b: (g.gelu(a + a) % a, b * b / b), blank("float16"), blank("bfloat16"))
    [source] = sources(graph, Dialect.CUDA)
    assert nvrtc.build(source, arch, "CUBIN").startswith(b"\x7fELF")
    found = instructions(ptx(graph, arch=arch))
    assert ("add.rn.f16x2" in found, "mul.rn.bf16x2" in found) == (arch >= 80, arch >= 90)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("data_type", ["int8", "float32"])
def test_accesses_are_16_bytes_where_the_layout_allows(layout, data_type):
    text = ptx(remainder(*LAYOUTS[layout](data_type)))
    vectors = layout not in ("stepped", "transposed")
    assert bool(re.search(r"st\.global\.(v4\.\w32|v2\.\w64)", text)) == vectors
    assert not re.search(r"\b(div|rem)\.[su](32|64)", text), "index arithmetic divides"


def test_sizes_and_scalar_values_stay_out_of_the_source():
    def source(size, number):
        return sources(graph_on(lambda g, a: g.relu(a % number, 1 / number), blank("int64", size)), Dialect.CUDA)

    assert source(1, 3) == source(1000, -7) == source(12345, 2**62)


def test_a_failed_build_reports_the_compiler_log():
    with pytest.raises(BackendError, match="no_such_name"):
        nvrtc.build("int x = no_such_name;", 90, "PTX")


@pytest.mark.parametrize("data_type", ["bfloat16", "float64"])
def test_reductions_neither_flush_nor_approximate(data_type):
    text = ptx(reductions(data_type))
    assert any(name.startswith("shfl.sync") for name in instructions(text))
    assert not inexact(text)
