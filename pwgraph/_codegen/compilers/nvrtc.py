"""NVRTC, called directly: CuPy's own compile step flushes subnormals, whatever options it is given."""

from functools import cache
from typing import Any, Literal

from pwgraph._core.errors import BackendError

FLAGS = (
    "--std=c++17",
    "--device-as-default-execution-space",  # NVRTC 13.0 takes a generic lambda for host code otherwise.
    "--fmad=false",
    "--ftz=false",
    "--prec-div=true",
    "--prec-sqrt=true",
    "-w",
)


def _call(name: str, *arguments: Any) -> Any:
    from cuda.bindings import nvrtc

    status, *results = getattr(nvrtc, name)(*arguments)
    if status:
        raise BackendError(f"{name} failed with {status.name}")
    return results[0] if len(results) == 1 else results


@cache
def version() -> str:
    return "{}.{}".format(*_call("nvrtcVersion"))


def target(capability: int) -> tuple[int, Literal["CUBIN", "PTX"]]:
    """Return the architecture and the form to build. A GPU newer than NVRTC gets PTX, which the driver finishes."""
    known = [arch for arch in _call("nvrtcGetSupportedArchs") if arch <= capability]
    if not known:
        raise BackendError(f"NVRTC {version()} no longer builds for sm_{capability}. Install pwgraph[cuda12].")
    return max(known), "CUBIN" if capability in known else "PTX"


def build(source: str, arch: int, form: Literal["CUBIN", "PTX"], flags: tuple[str, ...] = FLAGS) -> bytes:
    options = [flag.encode() for flag in (*flags, f"-arch={'sm' if form == 'CUBIN' else 'compute'}_{arch}")]
    program = _call("nvrtcCreateProgram", source.encode(), b"pwgraph.cu", 0, [], [])
    try:
        try:
            _call("nvrtcCompileProgram", program, len(options), options)
        except BackendError as error:
            log = _fetched(program, "ProgramLog").decode(errors="replace").rstrip("\0")
            raise BackendError(f"{error}:\n{log}") from None
        return _fetched(program, form)
    finally:
        _call("nvrtcDestroyProgram", program)


def _fetched(program: Any, what: str) -> bytes:
    buffer = bytearray(_call(f"nvrtcGet{what}Size", program))
    _call(f"nvrtcGet{what}", program, buffer)
    return bytes(buffer)
