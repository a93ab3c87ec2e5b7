"""A torch that is too old is left alone until one of its tensors arrives. A stand-in plays it, in a new process."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from pwgraph._runtime import registry

ROOT = Path(__file__).parents[2]
PROGRAM = """
import sys, types
import numpy as np, pytest
import pwgraph

torch = sys.modules["torch"] = types.ModuleType("torch")
sys.modules["torch._dynamo"] = types.ModuleType("torch._dynamo")
torch.__version__, torch.Tensor = sys.argv[1], type("Tensor", (), {"__dlpack__": None})
torch.nn, torch.special = types.SimpleNamespace(functional=None), None
if sys.argv[2] != "absent":
    torch.compiler = types.SimpleNamespace(is_dynamo_compiling=lambda: sys.argv[2] == "tracing")

def bound(x):
    graph = pwgraph.Graph()
    graph.abs(x)
    return graph.execute()

graph = pwgraph.Graph()
graph.abs(graph.tensor(name="x"))
calls = [bound, graph.compile(), lambda x: graph.execute({"x": x}), pwgraph.abs, pwgraph.fuse(lambda x: np.abs(x))]
for call in calls * 2:
    assert call(np.float32([-7])).tolist() == [7]
    with pytest.raises(pwgraph.NotSupportedError, match="is too old: 2.11 or later is needed") as refusal:
        call(torch.Tensor())
    assert f"torch {torch.__version__} " in str(refusal.value)
assert {x.rpartition(".")[2] for x in sys.modules if x.startswith("pwgraph._adapters.torch.")} == {"dynamo", "nested"}
"""


@pytest.mark.parametrize(("version", "tracer"), [("2.0.1", "absent"), ("2.6.0+cu124", "idle"), ("2.10.0", "tracing")])
def test_numpy_calls_work_and_a_tensor_is_refused(version, tracer):
    done = subprocess.run([sys.executable, "-c", PROGRAM, version, tracer], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("version", ["2.11.0a0+gitabc", "2.100.0", "3.0.0.dev20270101"])
def test_pre_releases_and_later_ones_are_taken(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "torch", type("torch", (), {"__version__": version}))
    assert not registry.torch_is_too_old()


def test_the_extra_asks_for_the_same_version():
    [requirement] = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["torch"]
    assert tuple(map(int, re.findall(r"\d+", requirement))) == registry._OLDEST_TORCH
