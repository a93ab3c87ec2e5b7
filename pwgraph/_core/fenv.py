"""Keeps host arithmetic exact in a thread where another library has turned on flush-to-zero."""

import contextlib
import ctypes
import sys
from collections.abc import Iterator

import numpy as np

_SUBNORMAL = 5e-324


def flushes_subnormals() -> bool:
    """Return whether this thread treats subnormal operands or results as zero."""
    return _SUBNORMAL + _SUBNORMAL == 0.0


@contextlib.contextmanager
def exact_arithmetic() -> Iterator[None]:
    """Run a block in IEEE 754's default environment, with NumPy's warnings off."""
    with np.errstate(all="ignore"):
        if not flushes_subnormals():
            yield
            return
        libm, default = _c_library()
        saved = ctypes.create_string_buffer(256)
        libm.fegetenv(saved)
        libm.fesetenv(default)
        try:
            yield
        finally:
            libm.fesetenv(saved)


def _c_library() -> tuple[ctypes.CDLL, object]:
    """Return the library that has `fesetenv`, and its FE_DFL_ENV."""
    if sys.platform == "win32":
        return ctypes.CDLL("ucrtbase"), ctypes.create_string_buffer(b"\x3f\x00\x00\x3f", 8)
    libm = ctypes.CDLL(None)
    if sys.platform == "darwin":
        return libm, ctypes.byref(ctypes.c_char.in_dll(libm, "_FE_DFL_ENV"))
    return libm, ctypes.c_void_p(-1)
