"""`pwgraph.probe()` and `pwgraph probe`."""

import json
import subprocess
import sys

import pytest

import pwgraph
from pwgraph import PointwiseMode
from pwgraph._backends.choice import NAMES
from pwgraph._backends.cudnn import findings, installation
from pwgraph._backends.cudnn.trials import Verdict
from tests.backends.cudnn.stand_ins import StandIn


@pytest.fixture
def asked(monkeypatch):
    """The trials put to a cuDNN that misses in DIV and refuses all but float32."""
    texts = []

    def verdict(found, trial, device):
        texts.append(trial.text)
        if not trial.text.startswith("v0: float32"):
            return Verdict(refused="<no engine>")
        return Verdict(missed="wrong bits" if " div(" in trial.text else None, engine=1)

    monkeypatch.setattr(installation, "find", lambda: StandIn(92700, {"GPU": "<b>odd</b> & new"}))
    monkeypatch.setattr(findings, "verdict", verdict)
    return texts


def test_questions_about_the_reference():
    report = pwgraph.probe()
    assert report.supports("numpy") is True
    assert report.supports("numpy", "floor_mod", "int8") and report.supports("numpy", data_type="bfloat16")
    assert report.reason("numpy", PointwiseMode.BITWISE_AND, "float32") == "BITWISE_AND is not defined on float32"


@pytest.mark.parametrize(
    ("question", "word"), [(("cudn",), "cudnn"), (("numpy", "flor"), "FLOOR"), (("numpy", None, "flaot32"), "float32")]
)
def test_a_misspelt_question_is_an_error(question, word):
    with pytest.raises(pwgraph.Error, match=f"Did you mean '{word}'"):
        pwgraph.probe().supports(*question)


def test_it_is_lazy(asked):
    report = pwgraph.probe()
    assert report.supports("cudnn") and "Not tried yet: cudnn, cudnn-raw" in str(report)
    assert asked == []
    assert report.supports("cudnn", "mod", "float32")
    assert len(set(asked)) == 1


def test_a_miss_is_told_from_a_refusal(asked):
    report = pwgraph.probe()
    assert report.supports("cudnn-raw", "div") and not report.supports("cudnn", "div")
    backends = report.to_dict()["backends"]
    for name in ("cudnn", "cudnn-raw"):
        modes = backends[name]["modes"]
        assert modes["MOD"]["float32"] == {"status": "supported", "reason": None}
        assert modes["DIV"]["float32"]["status"] == "misses the contract"
        assert modes["MOD"]["int32"]["status"] == "unsupported" and "<no engine>" in modes["MOD"]["int32"]["reason"]
        assert "cuDNN has no TRUNC" in modes["TRUNC"]["float32"]["reason"]
    [row] = [line.split() for line in str(report).splitlines() if line.startswith("DIV ")]
    assert row[1] == row[-1] == "f32*" and "Not tried" not in str(report)


def test_html_is_escaped(asked):
    html = pwgraph.probe()._repr_html_()
    assert "&lt;b&gt;odd&lt;/b&gt; &amp; new" in html and "<b>" not in html and "FLOOR_MOD" in html


def command(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "pwgraph", "probe", *arguments], capture_output=True, text=True, check=True
    ).stdout


def test_the_command():
    report = json.loads(command("--json", "--quick"))
    assert report["pwgraph"] == pwgraph.__version__ and tuple(report["backends"]) == NAMES
    assert all(found["runs"] == (found["reason"] is None) for found in report["backends"].values())
    assert {*NAMES, "FLOOR_MOD"} <= set(command("--quick").split())
