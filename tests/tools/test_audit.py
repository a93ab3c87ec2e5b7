"""`pwgraph audit`: its answers are right, and it finds what is wrong."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pwgraph._cli.app import app
from pwgraph._tools.audit import agreement, digests, run, tables
from pwgraph._tools.audit.cases import cases
from pwgraph._tools.bench.devices import Host, device_for
from pwgraph._tools.bench.peers import Numpy, Peer


def audit(*arguments):
    return CliRunner().invoke(app, ["audit", "--device", "cpu", *arguments])


def remainder_by(function, monkeypatch):
    class Library(Peer):
        def prepare(self, row, arrays):
            return lambda: function(*arrays)

    monkeypatch.setitem(run.LIBRARIES, "mine", Library)
    return run.audit("mine", Host(), cases()[:1])


def test_numpy_and_pwgraph_get_every_case_right(tmp_path, monkeypatch):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    done = audit("--library", "pwgraph,numpy", "--markdown", "--json", tmp_path / "audit.json")
    assert done.exit_code == 0 and "| a % b | bfloat16 | ok | ok |" in done.stdout
    audits = json.loads((tmp_path / "audit.json").read_text())["audits"]
    assert [len(entry["scores"]) for entry in audits] == [len(cases())] * 2
    for score in (score for entry in audits for score in entry["scores"]):
        assert list(score["wrong"].values()) == [0, 0, 0] and score["zero_sign"] == 0, score


@pytest.mark.needs("cupy")
def test_pwgraph_gets_every_case_right_on_a_gpu():
    found = run.audit("pwgraph", device_for("gpu"), cases())
    assert found.scores and all(score.wrong and not score.example and not score.zero_sign for score in found.scores)


def test_the_textbook_remainder_is_found_with_an_example(monkeypatch):
    found = remainder_by(lambda a, b: a - np.floor(a / b) * b, monkeypatch)
    [score] = found.scores
    assert min(score.wrong.values()) > 0.3 and score.example in tables.text([found], "", markdown=False)


def test_flushed_subnormals_are_found(monkeypatch):
    [score] = remainder_by(lambda a, b: (a % b) * (abs(a % b) >= np.finfo(a.dtype).tiny), monkeypatch).scores
    assert score.wrong["ordinary"] == 0 < score.wrong["random bits"]


def test_the_sign_of_a_zero_is_only_a_convention(monkeypatch):
    found = remainder_by(lambda a, b: a % b + 0, monkeypatch)
    assert found.scores[0].zero_sign > 0 and found.scores[0].example is None
    assert "| a % b | float32 | ±0 |" in tables.text([found], "", markdown=True)


def test_a_function_that_is_only_for_floats_is_not_judged_on_integers():
    pytest.importorskip("numexpr")
    scores = {(score.operation, score.data_type): score for score in run.audit("numexpr", Host(), cases()).scores}
    assert "float64" in scores["fmod(a, b)", "int64"].unsupported and not scores["fmod(a, b)", "int64"].example
    assert scores["fmod(a, b)", "float32"].wrong


def test_only_a_wrong_pwgraph_gives_exit_status_1(monkeypatch):
    class Truncating(Peer):
        def prepare(self, row, arrays):
            return lambda: np.fmod(arrays[0], arrays[-1])

    for name, status in [("numpy", 0), ("pwgraph", 1)]:
        monkeypatch.setitem(run.LIBRARIES, name, Truncating)
        done = audit("--library", name)
        assert done.exit_code == status and " gave " in done.stdout


@pytest.mark.needs("cpu")
def test_a_changed_digest_is_named_and_gives_exit_status_1(monkeypatch, tmp_path):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    changed = digests.recorded() | {"EXP float32": "0" * 16}
    monkeypatch.setattr(digests, "recorded", lambda: changed)
    done = audit("--library", "pwgraph", "--json", tmp_path / "audit.json")
    assert done.exit_code == 1 and f"1 of the {len(changed)} recorded digests: EXP float32." in done.stdout
    assert json.loads((tmp_path / "audit.json").read_text())["digests"][0]["different"] == ["EXP float32"]


def test_without_a_compiler_the_digests_are_reported_as_not_checked(monkeypatch):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    monkeypatch.setenv("CXX", "no-such-compiler")
    done = audit("--library", "pwgraph")
    assert done.exit_code == 0 and "were not checked: CXX names 'no-such-compiler'" in done.stdout


def test_the_share_that_differs_between_two_devices_is_shown(monkeypatch):
    class Nudged(Numpy):
        def prepare(self, row, arrays):
            results = super().prepare(row, arrays)()
            results[0][::4] = np.nextafter(results[0][::4], np.float32(0))
            return lambda: results

    monkeypatch.setitem(run.LIBRARIES, "cupy", Nudged)
    audits = [run.Audit("cupy", "gpu"), run.Audit("jax", "gpu", absent="no GPU")]
    assert agreement.comparable([*audits, run.Audit("numpy", "cpu"), run.Audit("jax", "cpu")]) == ["numpy"]
    shown = tables.same_bits([], [agreement.compare("numpy", Host(), Host())], markdown=True)[0]
    assert "| exp float32 | exp float64 |" in shown and "| numpy and cupy | 25% | 0% | 0% |" in shown


@pytest.mark.needs("cpu")
@pytest.mark.needs("cupy")
def test_pwgraph_does_not_differ_between_the_cpu_and_the_gpu():
    assert set(agreement.compare("pwgraph", Host(), device_for("gpu")).different.values()) == {0}


def test_ctrl_c_keeps_the_finished_audits(monkeypatch, tmp_path):
    def stop(device):
        raise KeyboardInterrupt

    monkeypatch.setitem(run.LIBRARIES, "jax", stop)
    done = audit("--library", "numpy,jax", "--markdown", "--json", tmp_path / "audit.json")
    assert done.exit_code and "| a % b | float32 | ok |" in done.stdout
    report = json.loads((tmp_path / "audit.json").read_text())
    assert not report["complete"] and len(report["audits"]) == 1


def test_a_library_that_raises_is_reported(monkeypatch):
    found = remainder_by(lambda a, b: a.no_such_thing, monkeypatch)
    assert "mine (cpu) failed: AttributeError" in tables.text([found], "", markdown=False)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--library", "nunpy"], "Did you mean 'numpy'?"),
        (["--library", "triton"], "GPU only"),
        (["--json", "."], "write"),
    ],
)
def test_bad_options(arguments, message):
    done = audit(*arguments)
    assert done.exit_code == 2 and message in done.stderr
