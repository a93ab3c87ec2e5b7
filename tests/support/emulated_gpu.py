"""Runs the kernels of a GPU on the host, in place of the `cpu` backend's. `emulated_gpu.h` says how.

It checks their logic: indices, barriers and partial results. It says nothing of a real compiler or device.
"""

import ctypes
from array import array
from functools import cache
from pathlib import Path

from pwgraph._backends.cpu_backend import CpuBackend
from pwgraph._backends.protocol import Backend
from pwgraph._codegen.compilers.cxx import find_compiler
from pwgraph._codegen.layout import gpu_layout
from pwgraph._codegen.render import ENTRY, Dialect, render
from pwgraph._core.views import alignment_of

PRELUDE = (Path(__file__).parent / "emulated_gpu.h").read_text()
CHECKS = (
    "-O1",
    "-U_FORTIFY_SOURCE",
    "-fsanitize=alignment,bounds",
    "-fsanitize-undefined-trap-on-error",
    "-fvisibility=hidden",
)


@cache
def launcher(source, warp):
    text = source.replace('#include "prelude_hip.h"', f"#define EMULATED_WARP {warp}\n{PRELUDE}")
    text = f"{text}void pw::run_kernel() {{ call({ENTRY}); }}\n"
    function = find_compiler()._replace(target=CHECKS).load(text).launch
    function.argtypes, function.restype = (ctypes.c_void_p, ctypes.c_uint32), ctypes.c_bool
    return function


def launch_on_host(kernel, warp, layouts, addresses, scalars):
    views = [
        x._replace(alignment=alignment_of(at)) for x, at in zip(kernel.inputs + kernel.outputs, addresses, strict=False)
    ]
    count = len(kernel.inputs)
    layout = gpu_layout(kernel._replace(inputs=tuple(views[:count]), outputs=tuple(views[count:])))
    layouts.append(layout.kind)
    code = render(kernel.ir, layout.kind, Dialect.HIP)
    for blocks, words in layout.launches():
        given = [*addresses, *code.with_inverses(scalars), *words, *code.fixed_words(None)]
        memory = array("Q", [word % 2**64 for word in given])
        pointers = array("Q", [memory.buffer_info()[0] + 8 * n for n in range(code.word_arguments + 1)])
        assert launcher(code.source, warp)(pointers.buffer_info()[0], blocks), "the threads wait for each other"


def schedule_as_for_a_gpu(monkeypatch):
    for module in ("layout", "regions"):
        monkeypatch.setattr(f"pwgraph._codegen.{module}.HOST", None)


def emulate(monkeypatch, warp=32):
    """Make the `cpu` backend schedule and run as a GPU would. Return a list that gets each launch's layout."""
    layouts = []
    schedule_as_for_a_gpu(monkeypatch)
    monkeypatch.setattr(CpuBackend, "resizer", Backend.resizer)
    monkeypatch.setattr(
        CpuBackend, "plan", lambda _, kernel: lambda at, scalars, _: launch_on_host(kernel, warp, layouts, at, scalars)
    )
    return layouts
