"""The programs of the corpus give what they gave in the release, and a change to any part of a result is seen."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from pwgraph import GraphError
from tests.release.corpus.__main__ import main
from tests.release.corpus.cases import Case
from tests.release.corpus.records import record

X = np.float32([[0, 1], [2, np.nan]])


def test_every_case_gives_what_is_recorded():
    # The command has a process of its own, because pwgraph's functions remember the backend that it chooses.
    command = [sys.executable, "-m", "tests.release.corpus"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "other",
    [
        np.float32([[-0.0, 1], [2, np.nan]]),
        np.nextafter(X, 9),
        X.view(np.int32),
        X.ravel(),
        np.asfortranarray(X),
        torch.from_numpy(X),
        np.ma.array(X),
        (X, X),
    ],
)
def test_a_record_tells_results_apart(other):
    assert record(lambda: other) != record(lambda: X)


def test_a_record_takes_every_nan_and_every_wording_alike():
    def refuse():
        raise GraphError("any words")

    assert record(lambda: np.where(X == X, X, -X)) == record(lambda: X)
    assert record(refuse) == "raises GraphError"


def test_only_the_float64_values_of_approximate_cases_are_left_out():
    assert [Case(text, None).approximate for text in ("exp(x)", "x ** y", "x ** 2", "relu(x)")] == [1, 1, 0, 0]
    for dtype, is_seen in [("float64", False), ("float32", True)]:
        zeros, ones = (record(lambda f=f, dtype=dtype: f(2, dtype), with_float64=False) for f in (np.zeros, np.ones))
        assert (zeros != ones) is is_seen


def test_the_command_names_a_case_that_differs(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    path, name = tmp_path / "records.json", "graph called: g.exp(x) @ f64"
    assert main(["--match", r"graph called: g\.exp\(", "--write", str(path)]) == main(["--compare", str(path)]) == 0
    path.write_text(json.dumps(json.loads(path.read_text()) | {name: "f64[24] 00000000"}))
    assert main(["--compare", str(path)]) == 1
    assert f"{name}\n    was: f64[24] 00000000\n" in capsys.readouterr().out
