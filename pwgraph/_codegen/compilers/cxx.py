"""The C++ compiler, the machine's or that of the `ziglang` wheel: finding it, probing it and building with it."""

import contextlib
import ctypes
import importlib.util
import os
import platform
import re
import shlex
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pwgraph._codegen import cache as disk
from pwgraph._codegen.compilers import library, process
from pwgraph._codegen.headers import expanded
from pwgraph._core.errors import BackendError

FLAGS = (
    *("-std=c++17", "-O3", "-fPIC", "-fno-exceptions", "-fno-strict-aliasing", "-w"),
    # Left on, the first two lose bits, and the last two keep loops scalar.
    *("-fno-fast-math", "-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
)
_SYSTEM_LINKING = ("-pthread", "-lm", *(["-Wl,-z,defs"] if sys.platform == "linux" else []))
# Zig would compile a whole C library before its first link, which takes minutes for Windows. The few functions that
# a kernel calls are in the process already, and only Windows needs to be told where.
_BARE_LINKING = ("-nostdlib", "-s")
_WINDOWS_LIBRARIES = ("-lkernel32", "-lntdllcrt")
# MinGW's g++ does not align the stack for AVX, so on Windows only the wheel's compiler is looked for.
_USUAL_NAMES = [] if sys.platform == "win32" else ["g++", "clang++", "c++"]
_X86 = platform.machine().lower() in ("x86_64", "amd64")
_TARGETS = [("-march=native", "-mprefer-vector-width=512"), ("-march=native",)] if _X86 else [("-mcpu=native",)]

_TRIAL = """
#define PW_LANES 64
#include "prelude_cpu.h"
#include "pool/pool.h"
namespace pw {
PW_KERNEL void trial(VectorF32& x) { x = fma(x, x, sqrt(x)); }
}
"""
"""It holds the pool of threads too, which then needs no build of its own."""


class Compiler(NamedTuple):
    """A C++ compiler, with the flags that it builds kernels with."""

    command: tuple[str, ...]
    linking: tuple[str, ...] = _SYSTEM_LINKING
    identity: str = ""
    """The compiler, the C library and the instruction set."""
    version: str = ""
    target: tuple[str, ...] = ()

    def arguments(self) -> list[str]:
        return [*self.command, *FLAGS, *self.target]

    def build(self, source: str) -> bytes:
        """Return a shared library."""
        return _run(self, source)

    def load(self, source: str) -> ctypes.CDLL:
        """Return a shared library, from the cache if it is there. It is unloaded once nothing refers to it."""
        return library.load(self._cached(source))

    def load_pool(self) -> ctypes.CDLL:
        """Return the library of `include/pool/`. It stays loaded, because its threads outlive every call."""
        return library.load_for_good(self._cached(_TRIAL))

    def _cached(self, source: str) -> Path:
        text = expanded(source)
        key = f"{self.identity}\n{self.arguments()}\n{self.linking}\n{text}"
        return disk.fetch(key, library.SUFFIX, lambda: self.build(text))


class _Hung(BackendError):
    """A compiler did not finish, so it is not worth another try."""


def _run(compiler: Compiler, source: str | None) -> bytes:
    """Return the library that a compiler builds, or its version if there is no source."""
    folder = None
    try:
        # A `TemporaryDirectory` would also be removed by any child that is forked meanwhile, as that child exits.
        folder = disk.new_folder()
        variables = {"TMPDIR": str(folder)}
        if "-nostdlib" in compiler.linking:  # Zig's own cache has no bound, and needs a home directory.
            variables |= dict.fromkeys(["ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"], str(folder))
        if source is None:
            return process.run([*compiler.command, "--version"], variables).partition("\n")[0].strip().encode()
        text, output = folder / "kernel.cpp", folder / f"kernel{library.SUFFIX}"
        text.write_bytes(source.encode())
        process.run([*compiler.arguments(), "-shared", str(text), "-o", str(output), *compiler.linking], variables)
        return output.read_bytes()
    except OSError as error:
        failure = _Hung if isinstance(error, TimeoutError) else BackendError
        raise failure(f"cannot build with {compiler.command[0]}: {error}") from error
    finally:
        if folder:
            shutil.rmtree(folder, ignore_errors=True)


def find_compiler() -> Compiler | str:
    """Return the one that `CXX` names, else the first usual one that works, else the wheel's; or why none does."""
    return _find(os.environ.get("CXX", ""), os.environ.get("PATH", ""))


def wheel_compiler(windows: bool = sys.platform == "win32") -> Compiler | None:
    """Return the clang of the `ziglang` wheel, not yet probed, if that is installed."""
    spec = importlib.util.find_spec("ziglang")
    if not (spec and spec.origin):
        return None
    program = Path(spec.origin).with_name("zig.exe" if sys.platform == "win32" else "zig")
    return Compiler((str(program), "c++"), _BARE_LINKING + (_WINDOWS_LIBRARIES if windows else ()))


@cache
def _find(named: str, search_path: str) -> Compiler | str:
    """Do the work of `find_compiler`. `search_path` is only part of the cache's key."""
    try:
        candidates = [_named(named)] if named.strip() else [*map(_named, _USUAL_NAMES), wheel_compiler()]
    except ValueError as error:
        return f"CXX is {named!r}, which is not a command: {error}"
    failure = None
    for candidate in filter(None, candidates):
        try:
            return _probed(candidate)
        except (BackendError, OSError) as error:
            failure = failure or f"the C++ compiler {named or candidate.command[0]!r} does not work: {error}"
    if named.strip():
        return failure or f"CXX names {named!r}, which was not found"
    return failure or "no C++ compiler was found. Install pwgraph[compiler], g++ or clang++, or name one in CXX"


def _named(name: str) -> Compiler | None:
    program, *options = [name] if shutil.which(name) else shlex.split(name.replace(os.sep, "/"))
    found = shutil.which(program)
    return Compiler((os.path.abspath(found), *options)) if found else None


def _probed(plain: Compiler) -> Compiler:
    """Return a compiler with its identity, its version and the best target that it builds for."""
    # A wrapper such as ccache comes with the real compiler among its arguments.
    files = [os.stat(path) for path in map(shutil.which, plain.command) if path]
    system = (sys.platform, platform.machine(), _c_library(), _instruction_set())
    identity = repr((plain.command, [(file.st_size, file.st_mtime_ns) for file in files], system))
    version = disk.fetch(identity, ".txt", lambda: _run(plain, None)).read_bytes().decode()
    candidates = [plain._replace(identity=identity + version, version=version, target=x) for x in _targets(version)]
    # A build that was killed looks just like a flag that was refused. So the cache holds only the trials that worked,
    # and anything less than the best target is settled for only after a second round.
    try:
        if _first_working(candidates) is candidates[0]:
            return candidates[0]
    except _Hung:
        raise
    except BackendError:
        pass
    return _first_working(candidates)


def _targets(version: str) -> list[tuple[str, ...]]:
    """Return the flags to try, the best first."""
    of_gcc = re.fullmatch(r"\S+ \(.*\) (\d+)\.\d+.*", version.strip())
    # g++ copies Lanes in halves of a 512-bit vector unless it is told otherwise, and the next load then stalls.
    moves = ("-mmove-max=512", "-mstore-max=512") if _X86 and of_gcc and int(of_gcc[1]) >= 12 else ()
    return [(*_TARGETS[0], *moves), *_TARGETS[1:], ()]


def _first_working(candidates: list[Compiler]) -> Compiler:
    for candidate in candidates:
        try:
            candidate.load(_TRIAL)
            break
        except BackendError as error:
            if candidate is candidates[-1] or isinstance(error, _Hung):
                raise
    return candidate


def _c_library() -> str:
    if sys.platform == "linux":
        with contextlib.suppress(OSError, ValueError):
            return os.confstr("CS_GNU_LIBC_VERSION") or ""
    return platform.release()


def _instruction_set() -> str:
    """Return what "native" stands for here. Where the system does not say, kernels are kept for this host alone."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as description:
        for line in description:
            if line.startswith(("flags", "Features")):
                return line
    return platform.node()
