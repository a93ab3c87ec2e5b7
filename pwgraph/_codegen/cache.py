"""The disk cache. It holds executable code, so it is private to the user, checked, atomic and bounded.

An entry is a folder named by its key's digest. In it lies one file, named by its content's digest.
"""

import atexit
import contextlib
import hashlib
import os
import shutil
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable
from pathlib import Path

from pwgraph._core.errors import BackendError

MAX_BYTES = 512 << 20
_SHARDS = 16
"""Each is bounded alone, so that a new entry costs a look at few others."""
_SECONDS_IN_USE = 60
"""An entry this fresh may be about to be loaded, so it is never evicted."""
_BUILDING: dict[tuple[int, str], threading.Lock] = {}
"""A lock for each entry that is being fetched, by process: a forked child must not wait for its parent's threads."""
_TEMPORARY: dict[int, Path] = {}
"""The folder of each process whose cache is not usable."""


def fetch(key: str, suffix: str, build: Callable[[], bytes]) -> Path:
    """Return the file for a key, which must hold all that shapes its content.

    `build` runs where no file is whole. Other threads that ask for the same key wait for it.
    """
    name = _digest(key.encode())
    place, claim = Path(name[0], name), (os.getpid(), name)
    with _BUILDING.setdefault(claim, threading.Lock()):
        try:
            return _found(place, suffix) or _stored(place, suffix, build())
        finally:
            _BUILDING.pop(claim, None)


def new_folder() -> Path:
    """Make a private folder among the temporary files, even if their own folder has been deleted."""
    os.makedirs(tempfile.gettempdir(), mode=0o700, exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="pwgraph-"))


def _directory() -> Path:
    """Return a folder that only this user can write: the cache, or else one that lasts as long as the process."""
    path = None
    try:
        path = _configured() / "kernels"
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not _is_private(path):
            raise PermissionError("other users can write to it")
    except (OSError, RuntimeError) as error:  # The second means that there is no home directory.
        return _fall_back(path, error)
    return path


def _configured() -> Path:
    configured = os.environ.get("PWGRAPH_CACHE_DIR")
    if not configured:
        import platformdirs

        configured = platformdirs.user_cache_dir("pwgraph", appauthor=False)
    return Path(configured).expanduser().absolute()


def _is_private(folder: Path) -> bool:
    try:
        status = folder.stat()
    except FileNotFoundError:
        return False
    return sys.platform == "win32" or (status.st_uid == os.getuid() and not status.st_mode & 0o022)


def _found(place: Path, suffix: str) -> Path | None:
    roots = filter(None, [_directory(), _intact_temporary_directory()])
    return next(filter(None, (_whole_file(root / place, suffix) for root in roots)), None)


def _stored(place: Path, suffix: str, content: bytes) -> Path:
    root = _directory()
    try:
        return _store(root / place, suffix, content)
    except OSError as error:
        try:
            # Windows refuses to replace a file that another process has just built and loaded.
            return _whole_file(root / place, suffix) or _store(_fall_back(root, error) / place, suffix, content)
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


def _fall_back(path: Path | None, error: Exception) -> Path:
    named, cause = f"the kernel cache {path or ''}".strip(), str(getattr(error, "strerror", None) or error).rstrip(".")
    message = f"{named} is not usable ({cause}), so kernels last only for this process."
    warnings.warn(f"{message} Set PWGRAPH_CACHE_DIR to a folder of your own.", UserWarning, stacklevel=1)
    try:
        return _intact_temporary_directory() or _new_temporary_directory()
    except OSError as second:
        raise BackendError(f"{message} No temporary folder can be made either: {second}") from second


def _intact_temporary_directory() -> Path | None:
    """Return this process's folder, unless it has been deleted. Anyone may have made another of its name since."""
    path = _TEMPORARY.get(os.getpid())
    return path if path and _is_private(path) else None


def _new_temporary_directory() -> Path:
    process, path = os.getpid(), new_folder()

    @atexit.register
    def remove() -> None:
        if os.getpid() == process:  # and not a forked child
            shutil.rmtree(path, ignore_errors=True)

    _TEMPORARY[process] = path
    return path
