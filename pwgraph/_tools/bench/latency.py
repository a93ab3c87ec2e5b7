"""The cost of a call on a small array, of the first call in a process, and of the import."""

import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import pwgraph
from pwgraph import Graph
from pwgraph._tools.bench.devices import Call, Device, installed
from pwgraph._tools.bench.peers import compiled
from pwgraph._tools.bench.processes import in_new_process
from pwgraph._tools.bench.records import Latency, reason_of
from pwgraph._tools.bench.rows import Random, chain_of_30

ELEMENTS = 1024
ROUNDS, CALLS = 15, 200
IMPORTS = 7

_IMPORT = """
import time
start = time.perf_counter()
import numpy
theirs = time.perf_counter() - start
import pwgraph
print(theirs, time.perf_counter() - start)
"""
_FIRST_CALL = """
import sys, time, numpy, pwgraph
a = b = numpy.ones({elements}, "float32")
wait = int
if {on_gpu}:
    import cupy
    a, b, wait = cupy.asarray(a), cupy.asarray(b), cupy.cuda.runtime.deviceSynchronize
wait()
start = time.perf_counter()
from pwgraph._codegen.compilers import cxx, hiprtc, nvrtc
calls = []
def counting(function):
    return lambda *arguments: calls.append(function) or function(*arguments)
cxx._run, hiprtc.build, nvrtc.build = map(counting, (cxx._run, hiprtc.build, nvrtc.build))
g = pwgraph.Graph()
g.floor_mod(a, b)
g.execute(backend={backend!r})
wait()
print(time.perf_counter() - start, len(calls))
"""


class _Layer:
    def __init__(self, weight: Any) -> None:
        self.weight, self.eps, self.calls = weight, 1e-6, 0

    def forward(self, x: Any) -> Any:
        return x / (x * x + self.eps) * self.weight

    def counting(self, x: Any) -> Any:
        self.calls += 1
        return x / (x * x + self.eps) * self.weight


def _bodies(x: Any, weight: Any) -> dict[str, tuple[Callable[..., Any], tuple[Any, ...]]]:
    """Return three functions of four array ops. `fuse` skips the bodies of the first two, and must run the third."""
    return {
        "function": (lambda x, weight: x / (x * x + 1e-6) * weight, (x, weight)),
        "method": (_Layer.forward, (_Layer(weight), x)),
        "method with an effect": (_Layer.counting, (_Layer(weight), x)),
    }


def _bound(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Call:
    return partial(function, *arguments)


def per_call(device: Device, backend: str) -> list[Latency]:
    """Host time per call, beside one eager remainder: torch's where it is installed."""
    a, b, small = (device.random(Random((ELEMENTS,), "float32", *ends)) for ends in [(0, 100), (0.5, 10), (0, 1)])
    library = device.library
    if library == "numpy" and installed("torch"):
        a, b, small, library = *map(device.to_torch, (a, b, small)), "torch"

    def built() -> Graph:
        graph = Graph()
        graph.floor_mod(a, b)
        return graph

    eager = f"one {library} op"
    makers: dict[str, Callable[[], Call]] = {
        eager: lambda: partial(sys.modules[library].remainder, a, b),
        "compiled callable, 1 node": lambda: partial(compiled(lambda g, x, y: x % y, 2, backend), a, b),
        "compiled callable, 30 nodes": lambda: partial(compiled(chain_of_30, 2, backend), a, small),
        "execute again": lambda: partial(built().execute, backend=backend),
        "build and execute": lambda: lambda: built().execute(backend=backend),
    }
    baselines = dict.fromkeys(list(makers)[1:], eager)
    for name, (function, arguments) in _bodies(a, b).items():
        makers[f"plain {name}"] = partial(_bound, function, arguments)
        makers[f"fused {name}"] = partial(_bound, pwgraph.fuse(function, backend=backend), arguments)
        baselines[f"fused {name}"] = f"plain {name}"
    return timed(device, makers, baselines)


def timed(
    device: Device, makers: dict[str, Callable[[], Call]], baselines: dict[str, str], cost: int = 1
) -> list[Latency]:
    """Time some calls in turn, and compare each with its baseline. A round has `cost` times fewer calls."""
    count = -(-CALLS // cost)
    found = {name: Latency(name) for name in makers}
    calls = {}
    for name, make in makers.items():
        try:
            call = make()
            call()
            calls[name] = call
        except Exception as error:
            found[name].failed = reason_of(error)
    timings: dict[str, list[float]] = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            device.synchronize()
            start = time.perf_counter()
            for _ in range(count):
                call()
            device.synchronize()
            timings[name].append((time.perf_counter() - start) / count)
    for name, seconds in timings.items():
        found[name].seconds = statistics.median(seconds)
        if baselines.get(name) in timings:
            found[name].ratio = statistics.median(seconds) / statistics.median(timings[baselines[name]])
            found[name].relative_to = baselines[name]
    return list(found.values())


def first_call(device: Device, backend: str) -> list[Latency]:
    """Building and running one node in a new process, once the imports and the GPU's context are there."""
    code = _FIRST_CALL.format(elements=ELEMENTS, on_gpu=device.on_gpu, backend=backend)
    found = []
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "warm"):
            seconds, calls = in_new_process(code, {"PWGRAPH_CACHE_DIR": cache})
            seen = None if backend.startswith("cudnn") else int(calls)  # cuDNN compiles out of our sight.
            found.append(Latency(f"first call, {state} cache", seconds, compiler_calls=seen))
    return found


def imports() -> list[Latency]:
    """pwgraph's includes NumPy's, so one process gives both, and a slow moment hits both alike.

    The first process writes the bytecode, which an installed package has and a checkout may lack.
    """
    with tempfile.TemporaryDirectory() as bytecode:
        settings = {"PYTHONPYCACHEPREFIX": bytecode, "PYTHONDONTWRITEBYTECODE": ""}
        timings = [in_new_process(_IMPORT, settings) for _ in range(1 + IMPORTS)][1:]
    theirs, ours = map(statistics.median, zip(*timings, strict=True))
    return [Latency("import numpy", theirs), Latency("import pwgraph", ours, ours / theirs, "import numpy")]
