"""A trial passes the definition and catches each kind of fault, and its verdict is remembered."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from pwgraph._backends.cudnn import contract, findings, judge, samples
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._core.views import gpu
from tests.backends.cudnn.stand_ins import StandIn, whole_kernel
from tests.support.modes import traced


def trial_of(function, name="float32"):
    graph = traced(function)
    return Trial.of(whole_kernel(graph, dict.fromkeys(graph.compile().input_names, np.zeros(4, name)))[0].ir)


def wide(x):
    return x.astype(np.float64)


def flushed(x):
    return np.where(np.abs(x) < np.finfo(np.float32).tiny, x * 0, x)


FAULTS = {
    "a reciprocal for a division": (lambda g, a, b: a / b, lambda a, b: a * (1 / b)),
    "an FMA": (lambda g, a, b, c: a * b + c, lambda a, b, c: wide(a) * b + c),
    "a dropped NaN": (lambda g, a, b: g.max(a, b), np.fmax),
    "a kept -0.0": (lambda g, a: g.relu(a), lambda a: np.where(a < 0, 0, a)),
    "flushed subnormals": (lambda g, a, b: a + b, lambda a, b: flushed(a + b)),
    "the textbook floor_mod": (lambda g, a, b: a % b, lambda a, b: a - np.floor(a / b) * b),
    "a number's zero": (lambda g, a: a * 2.0, lambda a: a * 3),
    "an inaccurate exp": (lambda g, a: g.exp(a), lambda a: np.exp2(a * np.float32(np.log2(np.e)))),
    "a sigmoid without its tail": (lambda g, a: g.sigmoid(a), lambda a: 1 / (1 + np.exp(-a))),
    "a NaN for a limit": (lambda g, a: g.swish(a), lambda a: wide(a) / (1 + np.exp(-wide(a)))),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_caught(fault):
    function, faulty = FAULTS[fault]
    ir = trial_of(function).ir
    assert judge.miss(ir, judge.node_by_node) is None
    with np.errstate(all="ignore"):
        missed = judge.miss(ir, lambda ir, inputs, words: [faulty(*inputs).astype(np.float32)])
    assert "it gives" in missed


@pytest.mark.parametrize("name", ["int64", "float64"])
def test_a_negative_number_of_64_bits_can_be_tried(name):
    ir = trial_of(lambda g, a: a * 2, name).ir
    assert judge.miss(ir, judge.node_by_node) is None
    assert "wrong bits" in judge.miss(ir, lambda ir, inputs, words: [inputs[0]])


def test_fusing_an_approximate_mode_may_not_change_its_bits():
    ir = trial_of(lambda g, a, b: g.erf(a) - b).ir

    def differs_when_fused(tried, inputs, words):
        [result] = judge.node_by_node(tried, inputs, words)
        return [result if tried == ir else np.nextafter(result, np.float32(0))]

    assert judge.miss(ir, judge.node_by_node) is None
    assert "wrong bits" in judge.miss(ir, differs_when_fused)


@pytest.mark.parametrize(
    ("shapes", "tried"),
    [
        (((6, 16), (16,)), (1, 1, 4096)),
        (((6, 16), (6, 1)), (4, 8, 1)),
        (((96,), (1,)), (1, 1, 1)),
        (((3, 6, 16), (3, 1, 16)), (4, 1, 4096)),
    ],
)
def test_a_broadcast_is_tried_in_its_own_form(shapes, tried):
    kernel = whole_kernel(
        traced(lambda g, a, b: a - b), {x: np.ones(s, np.float32) for x, s in zip("ab", shapes, strict=True)}
    )[0]
    *_, (_, trial) = contract.requirements(kernel, composite=False)
    assert trial.shapes == (samples.SHAPE, tried)
    assert judge.miss(trial.ir, judge.node_by_node, trial.shapes) is None
    assert judge.miss(trial.ir, lambda ir, inputs, words: [inputs[0]], trial.shapes)


def test_graphs_that_differ_in_a_constant_share_a_trial():
    assert trial_of(lambda g, a: a % 3.0) == trial_of(lambda g, a: a % 7.0) != trial_of(lambda g, a: 3.0 % a)


@pytest.mark.parametrize(("verdict", "runs"), [(Verdict(missed="wrong", engine=1), 2), (Verdict(refused="full"), 3)])
def test_a_result_is_kept_on_disk_by_versions_but_a_refusal_is_not(verdict, runs, monkeypatch, tmp_path):
    monkeypatch.setenv("PWGRAPH_CACHE_DIR", str(tmp_path))
    measured, trial = [], trial_of(lambda g, a: -a)
    monkeypatch.setattr(findings, "measure", lambda *arguments: measured.append(arguments) or verdict)
    for name in ("H100", "H100", "B200"):
        as_in_a_new_process = StandIn(92700, {"GPU": name})
        for _ in range(2):
            assert findings.verdict(as_in_a_new_process, trial, gpu(0)) == verdict
    assert len(measured) == runs


def test_a_full_gpu_is_not_remembered(monkeypatch, tmp_path):
    monkeypatch.setenv("PWGRAPH_CACHE_DIR", str(tmp_path))
    found, trial = StandIn(92700), trial_of(lambda g, a: -a)

    def full(*arguments):
        raise MemoryError("allocating 524,288 bytes")

    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(Device=full)))
    assert "no memory is left for its trial (allocating 524,288" in findings.verdict(found, trial, gpu(0)).refused
    monkeypatch.setattr(findings, "measure", lambda *arguments: Verdict(engine=1))
    assert findings.verdict(found, trial, gpu(0)) == Verdict(engine=1)
