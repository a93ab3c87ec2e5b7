"""Which backend runs a graph, and what `explain` says of it."""

import numpy as np
import pytest

import pwgraph
from pwgraph import NotSupportedError
from tests.support.modes import traced
from tests.support.targets import COMPILED, on

GRAPH = traced(lambda g, a: (a % 3).set_name("wrapped"))
PACK = {"a": np.float32([-7, 7])}


@pytest.mark.needs("cpu")
def test_auto_takes_cpu_for_host_arrays_and_says_why_not_the_others():
    explanation = GRAPH.explain(PACK)
    assert explanation.backend == "cpu"
    assert {"numpy", "cupy"} <= explanation.passed_over.keys() and "cpu" not in explanation.passed_over
    assert all(reason and reason in str(explanation) for reason in explanation.passed_over.values())
    assert "'wrapped': float32 (2,)" in str(explanation)


@on(COMPILED)
def test_explain_shows_the_source_and_writes_nothing(target):
    out = target.put(np.zeros(2, np.float32))
    explanation = GRAPH.explain({"a": target.put(PACK["a"]), "wrapped": out}, backend=target.backend)
    assert explanation.backend == target.backend
    assert "floor_mod" in explanation.source and explanation.source in str(explanation)
    assert out.tolist() == [0, 0]


def test_numpy_has_no_source():
    assert GRAPH.explain(PACK, backend="numpy").source is None


@pytest.mark.needs("cpu")
def test_the_environment_stands_in_for_auto_only(monkeypatch):
    assert GRAPH.explain(PACK).backend == "cpu"
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    assert GRAPH.explain(PACK).backend == "numpy"
    assert GRAPH.explain(PACK, backend="cpu").backend == "cpu"


def test_a_list_is_tried_in_order():
    assert GRAPH.explain(PACK, backend="numpy,cpu").backend == "numpy"
    first_that_runs = "cupy" if pwgraph.probe().supports("cupy") else "numpy"
    assert GRAPH.explain(PACK, backend="cupy, numpy").backend == first_that_runs


@pytest.mark.parametrize("backend", ["numpy", "cpu", "cupy"])
def test_a_named_backend_runs_or_raises_with_the_probes_reason(backend):
    reason = pwgraph.probe().reason(backend)
    if reason is None:
        assert GRAPH.execute(PACK, backend=backend).tolist() == [2, 1]
    else:
        with pytest.raises(NotSupportedError) as caught:
            GRAPH.execute(PACK, backend=backend)
        assert reason in str(caught.value)


@pytest.mark.parametrize("backend", ["nunpy", "numpy,nunpy"])
def test_an_unknown_backend_gets_a_suggestion(backend):
    with pytest.raises(NotSupportedError, match="Did you mean 'numpy'"):
        GRAPH.compile(backend)


@pytest.mark.needs("cpu")
def test_only_a_backend_that_could_have_run_is_said_to_come_later():
    passed_over = GRAPH.explain(PACK).passed_over
    assert passed_over["numpy"] == "cpu comes first"
    assert passed_over["cudnn-raw"].endswith("runs only when asked for by name")
    passed_over = GRAPH.explain(PACK, backend="numpy,cpu").passed_over
    assert (passed_over["cpu"], passed_over["cupy"]) == ("numpy comes first", "it was not asked for")
