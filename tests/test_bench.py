"""`pwgraph bench` at tiny sizes: what it reports, never how fast."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from pwgraph import DataType
from pwgraph._cli.app import app
from pwgraph._cli.bench import accuracy, devices, latency, peers
from pwgraph._cli.bench.memory import peak_growth
from pwgraph._cli.bench.records import Accuracy, Result, RowResult
from pwgraph._cli.bench.rows import Random, rows
from pwgraph._cli.bench.throughput import Throughput
from tests.support.bits import to_numpy

ROWS = {row.name: row for row in rows(1024)}


def bench(*arguments):
    return CliRunner().invoke(app, ["bench", "--device", "cpu", "--backend", "numpy", "--size", "1024", *arguments])


def measured(name, **libraries):
    host = devices.Host()
    return Throughput(host, {key: make(host) for key, make in libraries.items()}, 1024).measure(ROWS[name])


def test_every_row_runs_and_is_right(tmp_path):
    done = bench("--only", "throughput", "--json", tmp_path / "run.json")
    assert done.exit_code == 0
    report = json.loads((tmp_path / "run.json").read_text())
    assert report["complete"] and report["hardware"]["cpu"] and report["versions"]["numpy"] == np.__version__
    assert [row["name"] for row in report["rows"]] == list(ROWS)
    for row in report["rows"]:
        assert row["name"] in done.stdout and row["name"] in done.stderr and not row["failed"]
        assert not any(result["failed"] for result in row["results"].values()), row
        if not ROWS[row["name"]].backward:
            ours = row["results"]["pwgraph"]
            assert ours["accuracy"]["wrong"] == ours["accuracy"]["zero_sign"] == 0
            assert ours["speed"] == pytest.approx(row["bytes_moved"] / ours["seconds"] / row["copy_bytes_per_second"])
            assert not row["exact"] or row["results"]["numpy"]["accuracy"]["wrong"] == 0


@pytest.mark.needs("cupy")
def test_on_a_gpu_with_either_library_of_arrays():
    for device in {type(devices.device_for("gpu")), devices.CupyGpu}:
        place = device()
        throughput = Throughput(place, {"pwgraph": peers.Pwgraph(place, "cupy")}, 1024)
        for name in ["floor_mod int64", "rotary embedding bfloat16", "adam in place float32"]:
            row = throughput.measure(ROWS[name])
            assert row.failed is None and row.results["pwgraph"].accuracy == Accuracy(0, 0, None), row


def test_markdown_and_chart(tmp_path):
    pytest.importorskip("matplotlib")
    done = bench("--row", "floor_mod int8", "--peer", "numpy", "--markdown", "--chart", tmp_path / "chart.svg")
    lines = [line for line in done.stdout.splitlines() if line.startswith("| floor_mod")]
    assert "| work | pwgraph | numpy | over best peer |" in done.stdout and "latency" not in done.stdout
    assert all(line.startswith("| floor_mod int8 | ") for line in lines) and lines
    assert "floor_mod int8" in (tmp_path / "chart.svg").read_text()


@pytest.mark.parametrize(
    ("name", "size"),
    [
        ("floor_mod int8", 3 * 1024),
        ("int64 % run-time scalar", 2 * 8 * 1024),
        ("bias + gelu float32", 4 * (2 * 1024 + 256)),
        ("rotary embedding bfloat16", 2 * (2 * 1024 + 2 * 64)),
        ("adam in place float32", 7 * 4 * 1024),
        ("training swish * y bfloat16", 8 * 2 * 1024),
    ],
)
def test_bytes_moved(name, size):
    assert measured(name).bytes_moved == size


def test_a_wrong_or_broken_library_is_reported_and_the_rest_go_on():
    class Textbook(peers.Peer):
        def prepare(self, row, arrays):
            a, b = arrays
            return lambda: a - np.floor(a / b) * b

    class Broken(peers.Peer):
        def prepare(self, row, arrays):
            raise RuntimeError("no compiler")

    class BreaksLater(peers.Numpy):
        def seconds(self, call, count, lead_in):
            raise MemoryError("full")

    row = measured("floor_mod float32", wrong=Textbook, broken=Broken, later=BreaksLater, right=peers.Numpy)
    assert row.results["wrong"].accuracy.wrong > 0.2
    assert row.results["broken"].failed == "RuntimeError: no compiler"
    assert row.results["later"].failed == "MemoryError: full"
    assert row.best_peer()[0] == "right"


def test_the_best_peer_may_differ_only_in_zeros():
    results = {
        "cudnn": Result(speed=4, accuracy=Accuracy(0, 0, None)),
        "wrong": Result(speed=3, accuracy=Accuracy(0.001, 0, None)),
        "zeros": Result(speed=2, accuracy=Accuracy(0, 0.5, None)),
        "right": Result(speed=1, accuracy=Accuracy(0, 0, None)),
    }
    assert RowResult("row", True, results=results).best_peer() == ("zeros", 2)


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_comparison(name):
    dtype = DataType(name).numpy
    wanted, actual = np.array([[1, 0, np.nan, 2], [1, -0.0, -np.nan, 2]]).astype(dtype)
    actual.view(f"u{dtype.itemsize}")[0] += 3
    assert accuracy.compare([actual], [wanted], exact=False) == Accuracy(0.25, 0.25, 3)


def test_a_sample_holds_both_ends_and_follows_broadcasting():
    sample = accuracy.Sample((300, 200))
    whole, columns = np.arange(60000).reshape(300, 200), np.arange(200)
    assert {0, 59999} <= set(sample.of(whole))
    assert (sample.of(whole) % 200 == sample.of(columns)).all()


@pytest.mark.parametrize("name", ["bfloat16", "float64", "int8", "int64"])
def test_random_arrays(name):
    pytest.importorskip("torch")
    for device in (devices.Host(), devices.TorchGpu("cpu")):
        first, second = (to_numpy(device.random(Random((50, 40), name, 2, 60))) for _ in range(2))
        assert (first.shape, first.dtype) == ((50, 40), DataType(name).numpy) and (first != second).any()
        values = first.astype(float)
        assert 2 <= abs(values).min() < 5 and values.min() < -55 and 55 < values.max() <= 60


def test_peak_memory_sees_a_temporary():
    grown = peak_growth(lambda: np.ones(2**26, np.uint8).size)
    if grown is None:
        pytest.skip("this system does not tell a process its peak memory")
    assert grown > 0.9 * 2**26 > peak_growth(lambda: None)


def test_latency(monkeypatch, tmp_path):
    for name in ("ROUNDS", "CALLS", "IMPORTS"):
        monkeypatch.setattr(latency, name, 1)
    assert bench("--only", "latency", "--json", tmp_path / "run.json").exit_code == 0
    entries = {entry["name"]: entry for entry in json.loads((tmp_path / "run.json").read_text())["latency"]}
    assert len(entries) == 9 and all(entry["seconds"] > 0 for entry in entries.values())
    again = entries["execute again"]
    assert again["ratio"] == pytest.approx(again["seconds"] / entries[again["relative_to"]]["seconds"])
    assert entries["first call, warm cache"]["cache_files_written"] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--size", "many"], "2^10"),
        (["--size", "7"], "2^10"),
        (["--row", "matmul"], "floor_mod int8"),
        (["--peer", "torhc"], "Did you mean 'torch'?"),
        (["--json", "no/such/folder.json"], "cannot write"),
        (["--chart", "chart.doc"], ".png"),
        (["--only", "latency", "--row", "div"], "no rows"),
    ],
)
def test_bad_options(arguments, message):
    done = bench(*arguments)
    assert done.exit_code == 2 and message in done.stderr
