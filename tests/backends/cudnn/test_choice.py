"""The choice of backend at each version of cuDNN, from probe results that were recorded on a GPU (see record.py)."""

import json
from pathlib import Path

import numpy as np
import pytest

from pwgraph import Graph, NotSupportedError
from pwgraph._backends.choice import backend_named, choose, parse
from pwgraph._backends.cudnn import findings, installation
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.trials import Verdict
from tests.backends.cudnn.scenarios import SCENARIOS
from tests.backends.cudnn.stand_ins import StandIn, whole_kernel
from tests.support.modes import traced

RECORDINGS = Path(__file__).parents[2] / "data" / "cudnn_probe"
NATIVE_FLOOR_MOD = "v0: float32 = input(); v1: float32 = input(); v2: float32 = floor_mod(v0, v1) -> [2]"


@pytest.fixture(autouse=True)
def with_cupy(monkeypatch):
    monkeypatch.setattr(backend_named("cupy"), "unavailable", lambda: None)


@pytest.fixture
def replay(monkeypatch):
    def replay(name, version=None):
        recording = json.loads((RECORDINGS / f"{name}.json").read_text())
        found = StandIn(version or recording["version"], recording["versions"])
        found.verdicts = {text: Verdict(**fields) for text, fields in recording["verdicts"].items()}
        monkeypatch.setattr(installation, "find", lambda: found)
        monkeypatch.setattr(findings, "verdict", lambda found, trial, device: found.verdicts[trial.text])
        return found

    return replay


def choice(graph, backend="auto", pack=None):
    kernel = whole_kernel(graph, pack)[0]
    return choose(parse(backend), kernel.device, lambda on_gpu: kernel)


def notes(graph, backend):
    chosen, kernel, _ = choice(graph, backend)
    return " ".join(chosen.outline(kernel).notes)


@pytest.mark.parametrize("version", ["9.26", "9.27"])
@pytest.mark.parametrize("name", SCENARIOS)
def test_auto_takes_cudnn_where_it_keeps_every_bit(replay, version, name):
    replay(version)
    scenario = SCENARIOS[name]
    backend, _, passed_over = choice(scenario.graph())
    assert backend.name == ("cupy" if scenario.passed_over else "cudnn")
    assert (scenario.passed_over or "") in passed_over().get("cudnn", "")


@pytest.mark.parametrize("name", SCENARIOS)
def test_9_25_is_passed_over_even_with_the_results_of_9_26(replay, name):
    replay("9.26", version=92501)
    graph = SCENARIOS[name].graph()
    assert choice(graph).backend.name == choice(graph, "cudnn,cupy").backend.name == "cupy"
    with pytest.raises(NotSupportedError, match=r"needs cuDNN 9\.26 or later, and 9\.25\.1 is loaded"):
        choice(graph, "cudnn")


@pytest.mark.parametrize(("version", "why"), [("9.26", "has no FLOOR_MOD"), ("9.27", "refuses its own FLOOR_MOD")])
def test_floor_mod_is_the_composite_where_cudnn_has_no_engine_for_it(replay, version, why):
    replay(version)
    graph = SCENARIOS["floor_mod"].graph()
    assert choice(graph, "cudnn,cupy").backend.name == "cudnn"
    assert "exact composite" in notes(graph, "cudnn") and why in notes(graph, "cudnn")
    assert why in choice(graph).passed_over()["cudnn"]


def test_floor_mod_would_be_the_native_op_where_that_is_exact(replay):
    """No GPU has been seen to run it, so this verdict is supposed."""
    graph = SCENARIOS["floor_mod"].graph()
    verdicts = replay("9.27").verdicts
    verdicts[NATIVE_FLOOR_MOD] = Verdict(engine=0)
    backend, kernel, _ = choice(graph)
    assert backend.name == "cudnn" and "CUDNN_POINTWISE_FLOOR_MOD(t1, t2)" in backend.outline(kernel).source
    verdicts[NATIVE_FLOOR_MOD] = Verdict(missed="wrong bits", engine=0)
    assert choice(graph).backend.name == "cupy"
    assert "own FLOOR_MOD misses the contract" in notes(graph, "cudnn")


def test_a_miss_is_refused_by_cudnn_and_run_by_cudnn_raw(replay):
    replay("9.27")
    graph = SCENARIOS["div"].graph()
    with pytest.raises(NotSupportedError, match=r"float32 DIV \(div 'output_0'\): wrong bits"):
        choice(graph, "cudnn")
    assert choice(graph, "cudnn,cupy").backend.name == "cupy"
    assert "outside the contract" in notes(graph, "cudnn-raw")


def test_an_approximate_mode_runs_on_cudnn_only_by_name_and_with_a_note(replay, monkeypatch):
    replay("9.27")
    monkeypatch.setattr(findings, "verdict", lambda found, trial, device: Verdict())
    exact, approximate, x = Graph(), Graph(), np.ones(64, np.float32)
    exact.sqrt(x), approximate.exp(x)
    assert (choice(exact).backend.name, choice(approximate).backend.name) == ("cudnn", "cupy")
    assert "last bits" not in notes(exact, "cudnn")
    assert "the last bits of EXP are cuDNN's" in notes(approximate, "cudnn")


def test_a_plan_that_does_not_build_is_a_reason(replay):
    def refuse(blueprint, device, engine):
        raise Refusal(f"engine {engine} dislikes it")

    replay("9.27").build = refuse
    assert (
        choice(SCENARIOS["mod"].graph()).passed_over()["cudnn"] == "cuDNN builds no plan for it: engine 1 dislikes it"
    )


def test_free_shapes_run_on_cudnn_only_by_name(replay):
    replay("9.27")
    graph, pack = traced(lambda g, a, b: g.mod(a, b)), dict.fromkeys("ab", np.ones(8, np.float32))
    assert choice(graph, "auto", pack).backend.name == "cupy"
    assert choice(graph, "cudnn,cupy", pack).backend.name == "cudnn"


X = np.ones((8, 8), np.float32)
PLAIN_TO_SEE = {
    "not fixed": lambda g: g.mod(g.tensor(name="x"), X),
    "EXP is approximate": lambda g: g.exp(X),
    "needs float64": lambda g: g.mod(X.astype(np.float64), 3),
    "needs int32": lambda g: g.mod(X.astype(np.int32), 3),
    "has no int16": lambda g: g.mod(X.astype(np.int16), 3),
    "has no FLOOR_DIV": lambda g: g.floor_div(X, X),
    "more than one op": lambda g: g.add(X, X, compute_data_type="float16"),
    "negative stride": lambda g: g.neg(X[::-1]),
    "rows of one element": lambda g: g.neg(X[:, ::2]),
    "differ in shape": lambda g: (g.neg(X), g.neg(X[0])),
    "are empty": lambda g: g.neg(X[:0]),
    "4 launches": lambda g: g.add(np.ones((4, 8, 8), np.float32), X[0, :, None]),
}


@pytest.mark.parametrize("reason", PLAIN_TO_SEE)
def test_auto_does_not_load_cudnn_to_find_what_is_plain(monkeypatch, reason):
    monkeypatch.setattr(installation, "find", lambda: pytest.fail("cuDNN was loaded"))
    graph = Graph()
    PLAIN_TO_SEE[reason](graph)
    backend, _, passed_over = choice(graph, pack={"x": X} if graph.compile().input_names else None)
    assert backend.name == "cupy" and reason in passed_over()["cudnn"]
