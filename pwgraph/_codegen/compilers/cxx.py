"""The machine's C++ compiler: finding it, probing what it can do, and building with it."""

import contextlib
import ctypes
import json
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pwgraph._codegen import cache as disk
from pwgraph._codegen.headers import expanded
from pwgraph._core.errors import BackendError

FLAGS = (
    *("-std=c++17", "-O3", "-fPIC", "-fno-exceptions", "-fno-strict-aliasing", "-pthread", "-w"),
    # Left on, the first two lose bits, and the last two keep loops scalar.
    *("-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
)
_X86 = platform.machine().lower() in ("x86_64", "amd64")
_TARGETS = [("-march=native", "-mprefer-vector-width=512"), ("-march=native",)] if _X86 else [("-mcpu=native",)]

_TRIAL = """
#define PW_LANES 64
#include <pthread.h>
#include "prelude_cpu.h"
namespace pw {
extern "C" void trial(VectorF32& x) { x = fma(x, x, sqrt(x)); }
}
"""


class Compiler(NamedTuple):
    command: tuple[str, ...]
    identity: str
    """The compiler, C library and instruction set, found without running anything."""
    version: str = ""
    target: tuple[str, ...] = ()

    def arguments(self) -> list[str]:
        return [*self.command, *FLAGS, *self.target]

    def build(self, source: str) -> bytes:
        """A shared library."""
        try:
            with tempfile.TemporaryDirectory(prefix="pwgraph-") as folder:
                output = Path(folder, "kernel.so")
                strict = ["-Wl,-z,defs"] if platform.system() == "Linux" else []
                # libm is there only for fegetenv and fesetenv.
                _run([*self.arguments(), "-shared", *strict, "-x", "c++", "-", "-o", str(output), "-lm"], source)
                return output.read_bytes()
        except OSError as error:
            raise BackendError(f"cannot build with {self.command[0]}: {error}") from error

    def load(self, source: str) -> ctypes.CDLL:
        text = expanded(source)
        path = disk.fetch(f"{self.identity}\n{self.arguments()}\n{text}", ".so", lambda: self.build(text))
        try:
            return ctypes.CDLL(str(path))
        except OSError as error:
            raise BackendError(
                f"cannot load a kernel: {error}. Set PWGRAPH_CACHE_DIR to a folder that may hold code."
            ) from None


def _run(arguments: list[str], text: str = "") -> str:
    done = subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8", errors="replace", check=False)
    if done.returncode:
        raise BackendError(f"{arguments[0]} failed with status {done.returncode}: {done.stderr.strip()[-2000:]}")
    return done.stdout


def find_compiler() -> Compiler | str:
    """The one that `CXX` names, else the first that works of the usual ones; or why there is none."""
    return _find(os.environ.get("CXX", ""), os.environ.get("PATH", ""))


@cache
def _find(named: str, search_path: str) -> Compiler | str:
    if os.name != "posix":
        return "it needs g++ or clang++ on a POSIX system"
    failure = None
    for name in [named] if named.strip() else ["g++", "clang++", "c++"]:
        try:
            program, *options = [name] if shutil.which(name) else shlex.split(name)
            if found := shutil.which(program):
                return _probed((os.path.abspath(found), *options))
        except (BackendError, OSError, ValueError) as error:
            failure = failure or f"the C++ compiler {name!r} does not work: {error}"
    if named.strip():
        return failure or f"CXX names {named!r}, which was not found"
    return failure or "no C++ compiler was found. Install g++ or clang++, or name one in CXX"


def _probed(command: tuple[str, ...]) -> Compiler:
    # A wrapper such as ccache comes with the real compiler among its arguments.
    files = [os.stat(path) for path in map(shutil.which, command) if path]
    system = (platform.system(), platform.machine(), _c_library(), _instruction_set())
    plain = Compiler(command, repr((command, [(file.st_size, file.st_mtime_ns) for file in files], system)))
    key = f"{plain.identity}\n{FLAGS}\n{_TARGETS}\n{expanded(_TRIAL)}"
    version, target = json.loads(disk.fetch(key, ".json", lambda: _trials(plain)).read_bytes())
    compiler = plain._replace(identity=plain.identity + version, version=version, target=tuple(target))
    compiler.load(_TRIAL)  # The cache may lie where nothing can be executed.
    return compiler


def _trials(plain: Compiler) -> bytes:
    version = _run([*plain.command, "--version"]).partition("\n")[0]
    candidates = [plain._replace(identity=plain.identity + version, target=target) for target in [*_TARGETS, ()]]
    for candidate in candidates:
        try:
            candidate.load(_TRIAL)
            break
        except BackendError:
            if candidate is candidates[-1]:
                raise
    return json.dumps([version, candidate.target]).encode()


def _c_library() -> str:
    with contextlib.suppress(OSError, ValueError):
        return os.confstr("CS_GNU_LIBC_VERSION") or ""
    return platform.release()


def _instruction_set() -> str:
    """What "native" stands for here. Where the system does not say, kernels are kept for this host alone."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as description:
        for line in description:
            if line.startswith(("flags", "Features")):
                return line
    return platform.node()
