"""Replaces a file whole, or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` if the block ends well. Links and permissions stay as they were."""
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:  # A pipe or a device has no old contents, and must not be replaced.
            yield device
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".pwgraph-{secrets.token_hex(8)}.tmp")
    try:
        if target.exists() and not os.access(target, os.W_OK):
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        with open(temporary, "xb") as file:
            if target.exists():
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        raise
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()
