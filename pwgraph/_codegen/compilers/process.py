"""Runs a compiler as a child process, in a way that can never hang the caller."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from typing import IO

from pwgraph._core.errors import BackendError
from pwgraph._core.locks import fork_safe_lock

MAX_SECONDS = 300

_STARTING = fork_safe_lock()
"""`Popen` waits for a pipe of its own to close, which a child that is forked meanwhile would hold open."""


def run(arguments: list[str], variables: Mapping[str, str]) -> str:
    """Return what a program prints. Raise `BackendError` if it fails, and `TimeoutError` if it does not end.

    It writes to files. A pipe would stay open for as long as any child that another thread forks.
    """
    with tempfile.TemporaryFile() as printed, tempfile.TemporaryFile() as errors:
        with _STARTING:
            child = subprocess.Popen(
                arguments,
                stdin=subprocess.DEVNULL,
                stdout=printed,
                stderr=errors,
                env={**os.environ, **variables},
                process_group=0,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        try:
            status = child.wait(MAX_SECONDS)
        except subprocess.TimeoutExpired:
            raise TimeoutError(f"it had not finished after {MAX_SECONDS} seconds, and was stopped") from None
        finally:
            if child.returncode is None:
                _kill(child)
        if status:
            raise BackendError(f"{arguments[0]} failed with status {status}: {_text(errors).strip()[-2000:]}")
        return _text(printed)


def _kill(child: subprocess.Popen[bytes]) -> None:
    """Kill the child's whole group, because a compiler's driver leaves the work to programs that it starts."""
    if sys.platform == "win32":
        child.kill()
    else:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    child.wait()


def _text(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")
