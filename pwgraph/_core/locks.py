"""A lock that no forked child inherits from a thread that it lacks."""

import os
import sys
import threading


def fork_safe_lock() -> "threading.RLock":
    """Return a lock that every fork waits for. It is never freed, so make it at the top level of a module."""
    lock = threading.RLock()
    if sys.platform != "win32":
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
