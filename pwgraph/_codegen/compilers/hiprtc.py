"""hipRTC, called directly: CuPy's own compile step on ROCm flushes subnormals, whatever options it is given."""

import ctypes
import ctypes.util
import os
from functools import cache
from pathlib import Path

from pwgraph._core.errors import BackendError

FLAGS = (
    "-std=c++17",
    "-O3",
    "-ffp-contract=off",
    "-fhip-fp32-correctly-rounded-divide-sqrt",
    "-fno-gpu-flush-denormals-to-zero",
    "-w",
)


@cache
def _library() -> ctypes.CDLL:
    roots = filter(None, (os.environ.get("ROCM_PATH"), os.environ.get("ROCM_HOME"), "/opt/rocm"))
    installed = [str(path) for root in roots for path in sorted(Path(root, "lib").glob("libhiprtc.so*"))]
    name = installed[0] if installed else ctypes.util.find_library("hiprtc")
    if not name:
        raise BackendError("libhiprtc was not found. Install ROCm, or set ROCM_PATH.")
    return ctypes.CDLL(name)


def _call(name: str, *arguments: object) -> None:
    status = getattr(_library(), name)(*arguments)
    if status:
        raise BackendError(f"{name} failed with status {status}")


@cache
def version() -> str:
    """Return hipRTC's version, which rarely changes, and the name of its file, which holds ROCm's."""
    major, minor = ctypes.c_int(), ctypes.c_int()
    _call("hiprtcVersion", ctypes.byref(major), ctypes.byref(minor))
    return f"{major.value}.{minor.value} ({Path(_library()._name).resolve().name})"


def build(source: str, arch: str) -> bytes:
    flags = [flag.encode() for flag in (*FLAGS, f"--offload-arch={arch}")]
    program = ctypes.c_void_p()
    _call("hiprtcCreateProgram", ctypes.byref(program), source.encode(), b"pwgraph.hip", 0, None, None)
    try:
        try:
            _call("hiprtcCompileProgram", program, len(flags), (ctypes.c_char_p * len(flags))(*flags))
        except BackendError as error:
            log = _fetched(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise BackendError(f"{error}:\n{log}") from None
        return _fetched(program, "Code")
    finally:
        _call("hiprtcDestroyProgram", ctypes.byref(program))


def _fetched(program: ctypes.c_void_p, what: str) -> bytes:
    size = ctypes.c_size_t()
    _call(f"hiprtcGet{what}Size", program, ctypes.byref(size))
    buffer = ctypes.create_string_buffer(size.value)
    _call(f"hiprtcGet{what}", program, buffer)
    return buffer.raw
