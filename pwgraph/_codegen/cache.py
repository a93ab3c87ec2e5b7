"""The disk cache. It holds executable code, so it is private to the user, checked, atomic and bounded.

An entry is a folder named by its key's digest. In it lies one file, named by its content's digest.
"""

import atexit
import contextlib
import hashlib
import os
import shutil
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path

from pwgraph._core.errors import BackendError

MAX_BYTES = 512 << 20
_SHARDS = 16
"""Each is bounded alone, so that a new entry costs a look at few others."""
_SECONDS_IN_USE = 60
"""An entry this fresh may be about to be loaded, so it is never evicted."""


def directory() -> Path:
    """A folder that only this user can write: the cache, or else one that lasts as long as the process."""
    configured = os.environ.get("PWGRAPH_CACHE_DIR")
    if not configured:
        import platformdirs

        configured = platformdirs.user_cache_dir("pwgraph", appauthor=False)
    path = Path(configured).expanduser().absolute() / "kernels"
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
        if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
            raise PermissionError("other users can write to it")
    except OSError as error:
        return _fall_back(path, error)
    return path


def fetch(key: str, suffix: str, build: Callable[[], bytes]) -> Path:
    """The file for a key, which must hold all that shapes its content. `build` runs where none is whole."""
    name, root = _digest(key.encode()), directory()
    place = Path(name[0], name)
    found = _whole_file(root / place, suffix)
    if found:
        return found
    content = build()
    try:
        return _store(root / place, suffix, content)
    except OSError as error:
        try:
            return _store(_fall_back(root, error) / place, suffix, content)
        except OSError as second:
            raise BackendError(
                f"cannot write a kernel to {root} ({error}) or to a temporary folder ({second}). "
                "Free some space, or set PWGRAPH_CACHE_DIR."
            ) from second


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _whole_file(entry: Path, suffix: str) -> Path | None:
    with contextlib.suppress(OSError):
        for path in entry.iterdir():
            if path.name.endswith(suffix) and path.name == _digest(path.read_bytes()) + suffix:
                with contextlib.suppress(OSError):
                    os.utime(entry)
                return path
    return None


def _store(entry: Path, suffix: str, content: bytes) -> Path:
    entry.parent.mkdir(mode=0o700, exist_ok=True)
    entry.mkdir(mode=0o700, exist_ok=True)
    path = entry / (_digest(content) + suffix)
    handle, partial = tempfile.mkstemp(dir=entry, suffix=".partial")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Another process may be evicting too.
        _evict(entry.parent)
    return path


def _evict(shard: Path) -> None:
    """Drop the entries that were used longest ago."""
    entries = [
        (e.stat().st_mtime, sum(file.stat().st_size for file in os.scandir(e)), e.path) for e in os.scandir(shard)
    ]
    excess = sum(size for _, size, _ in entries) - MAX_BYTES // _SHARDS
    for used, size, path in sorted(entries):
        if excess <= 0 or used > time.time() - _SECONDS_IN_USE:
            break
        shutil.rmtree(path, ignore_errors=True)
        excess -= size


def _fall_back(path: Path, error: OSError) -> Path:
    message = (
        f"the kernel cache {path} is not usable ({error.strerror or error}), so kernels last only for this process."
    )
    warnings.warn(f"{message} Set PWGRAPH_CACHE_DIR to a folder of your own.", UserWarning, stacklevel=1)
    try:
        return _temporary_directory(os.getpid())
    except OSError as second:
        raise BackendError(f"{message} No temporary folder can be made either: {second}") from second


@cache
def _temporary_directory(process: int) -> Path:
    path = tempfile.mkdtemp(prefix="pwgraph-")

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # and not a forked child
            shutil.rmtree(path, ignore_errors=True)

    return Path(path)
