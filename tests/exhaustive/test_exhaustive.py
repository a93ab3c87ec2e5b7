"""A seeded sample of `python -m tests.exhaustive`, and proof that its checks can fail."""

import json
import math

import pytest

torch = pytest.importorskip("torch")

from tests.exhaustive import approximate, exact, long_double, operands, report, runner  # noqa: E402
from tests.exhaustive.__main__ import main  # noqa: E402
from tests.exhaustive.findings import Finding  # noqa: E402

SAMPLE = 2**16
CHECKS = {check.name: check for check in runner.CHECKS}


def findings(names, backend, **options):
    checks = [CHECKS[name] for name in names]
    return [finding for _, found in runner.run(checks, backend, SAMPLE, **options) for finding in found]


def draws(name="test", size=SAMPLE):
    return operands.Draws(name, operands.Chunk(0, size, 1, 0, "cpu"))


@pytest.mark.needs("cpu")
def test_the_oracles_agree_with_the_reference():
    found = findings([name for name, check in CHECKS.items() if check.part != "sabotage"], "numpy")
    assert [finding for finding in found if not finding.passed] == []
    assert all(finding.worst["ulp"]["error"] < 0.501 for finding in found if finding.part == "approximate")
    assert {finding.operation for finding in found} == {*exact.OPERATIONS, *(x.mode for x in approximate.CHECKS)}


def test_every_approximate_mode_is_checked():
    from pwgraph._ops import OPS

    modes = {mode.name for mode, op in OPS.items() if not op.exact}
    assert {check.mode for check in approximate.CHECKS if check.dtype == torch.float32} == modes
    assert {check.mode for check in approximate.CHECKS if check.dtype == torch.float64} == set(long_double.FORMULAS)


@pytest.mark.needs("cpu")
def test_a_sample_on_the_cpu():
    """A choice of the checks: each kernel takes most of a second to build."""
    names = [name for name in CHECKS if name.startswith(("float32", "int16"))]
    names += ["ERF in float32", "LOG in float32", "GELU_FWD in float32", "EXP in float64", "POW in float64"]
    assert [finding for finding in findings(names, "cpu") if not finding.passed] == []


@pytest.mark.needs("cupy")
def test_a_sample_on_the_gpu():
    if not torch.cuda.is_available():
        pytest.skip("this torch does not see the GPU")
    assert main(["--backend", "cupy", "--against-cpu", "--stride", str(SAMPLE)]) == 0


@pytest.mark.needs("cpu")
def test_each_sabotaged_kernel_is_caught():
    found = findings(["sabotaged kernels"], "cpu")
    assert [(finding.inputs, finding.wrong > 0) for finding in found] == [
        ("no fault", False),
        ("a - floor(a / b) * b", True),
        ("subnormal results flushed", True),
        ("no fault", False),
        ("one FMA", True),
    ]


@pytest.mark.parametrize(
    ("mode", "faulty"),
    [
        ("EXP", lambda x: (x.double().exp() * (1 + 2**-20)).float()),
        ("EXP", lambda x: x.double().exp().clamp(max=3.4028234e38).float()),
        ("LOG", lambda x: x.abs().double().log().float()),
        ("SIGMOID_FWD", lambda x: 1 / (1 + torch.exp(-x))),
        ("SOFTPLUS_FWD", lambda x: torch.log1p(x.double().exp()).float()),
        ("GELU_FWD", lambda x: 0.5 * x * (1 + torch.erf(x / math.sqrt(2)))),
        ("TANH_BWD", lambda x: 1 - torch.tanh(x) ** 2),
    ],
)
def test_textbook_forms_miss_their_bounds(mode, faulty):
    x = operands.every_value(operands.Draws(mode, operands.Chunk(0, SAMPLE, SAMPLE, 0, "cpu")), torch.float32)
    assert approximate.Truth(mode, x).judge(Finding("", "", mode, False), faulty(x)).wrong


@pytest.mark.needs("cpu")
def test_a_float64_error_is_measured_to_a_fraction_of_an_ulp():
    """exp(1) is 0.3255 ulp above the nearest float64, and exp(-744) is 1.5528 times the smallest subnormal."""
    for x, actual, error in [(1, math.e, 0.3255), (1, math.nextafter(math.e, 0), 1.3255), (-744, 5e-324, 0.5528)]:
        x, actual = (torch.tensor([value], dtype=torch.float64) for value in (x, actual))
        found = approximate.Truth("EXP", x).judge(Finding("", "", "EXP", False), actual)
        assert found.worst["ulp"]["error"] == pytest.approx(error, abs=1e-3) and found.passed == (error < 1)


@pytest.mark.needs("cpu")
def test_a_result_within_the_bound_fails_if_the_cpu_gives_other_bits():
    check, chunk = CHECKS["LOG in float32"]._replace(against_cpu=True), operands.Chunk(0, SAMPLE, SAMPLE, 0, "cpu")
    [same], [other] = (check.run(chunk, backend, [False]) for backend in ("cpu", "numpy"))
    assert same.passed and same.compared == SAMPLE
    assert other.different and not other.wrong and "unlike the cpu backend's; for " in report.failure(other)


def test_the_error_of_fast_math_is_measured_overall_and_in_the_usual_range():
    x = torch.tensor([math.nan, 0.0, 2.0, 1e6])
    found = approximate.Truth("SIN", x).judge(Finding("", "", "SIN", True), x.sin() + torch.tensor([0, 0, 1e-3, 0.5]))
    assert found.worst["usual"] == {"error": pytest.approx(1e-3, rel=1e-3), "at": [2]}
    assert found.worst["ulp"] == {"error": pytest.approx(0.5 * 2**25), "at": [1e6]}


def test_chunks_cover_every_place_once():
    chunks = runner.chunks(CHECKS["float16, every pair"], 1, 0, "cuda")
    assert [chunk.start for chunk in chunks] == list(range(0, 2**32, chunks[0].size))
    assert sum(chunk.size for chunk in chunks) == 2**32
    a, b = operands.every_pair(draws(), torch.int8)
    assert len(set(zip(a.tolist(), b.tolist(), strict=True))) == 2**16


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_aimed_pairs_hit_their_targets(dtype):
    width = operands.FRACTION_BITS[dtype]
    a, b = operands.quotients_at_cut_offs(draws(), dtype)
    exponents = (a.double().abs().log2() - b.double().abs().log2()).round().nan_to_num(0, 0, 0)
    assert set(range(width + 5)) <= set(exponents.tolist()) and exponents.max() > operands.TOP_EXPONENT[dtype] * 0.9
    a, b = operands.near_multiples(draws(), dtype)
    assert (a.fmod(b) == 0).float().mean() > 0.01
    _, b = operands.extreme_divisors(draws(), dtype)
    limits = torch.finfo(dtype)
    assert (b.abs() < limits.tiny).any() and (b.abs() > limits.max / 2).any()


def test_the_command_reports_and_fails_with_a_wrong_kernel(tmp_path, capsys, monkeypatch):
    arguments = ["--backend", "numpy", "--stride", str(SAMPLE), "--match", "uint8", "--match", "expm1 in float32"]
    assert main([*arguments, "--json", str(tmp_path / "found.json")]) == 0
    assert "| uint8, every pair | 65,536 |" in capsys.readouterr().out
    saved = json.loads((tmp_path / "found.json").read_text())
    assert saved["complete"] and saved["findings"][-1]["worst"]["ulp"]["error"] > 0.4
    kernel = exact.kernel
    monkeypatch.setattr(exact, "kernel", lambda name, *rest: kernel("FLOOR_DIV" if name == "MOD" else name, *rest))
    assert main(arguments) == 1
    assert "FAILED MOD on uint8, every pair" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments", [["--stride", "0"], ["--match", "matmul"], ["--against-cpu"], ["--json", "no/such/file.json"]]
)
def test_bad_options(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(["--backend", "numpy", *arguments])
