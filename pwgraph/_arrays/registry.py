"""Finds the library of an array. It looks only at libraries that the caller has imported."""

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from pwgraph._arrays.library import Library
from pwgraph._arrays.numpy_arrays import NUMPY

_BY_CLASS: dict[type, Library] = {np.ndarray: NUMPY, np.memmap: NUMPY}


def library_of(array: object) -> Library | None:
    """None for anything else, subclasses that carry more than their elements included."""
    if known := _BY_CLASS.get(type(array)):
        return known
    if isinstance(array, np.generic):
        return NUMPY
    if (torch := sys.modules.get("torch")) and isinstance(array, torch.Tensor):
        from pwgraph._arrays.torch_arrays import TORCH

        _BY_CLASS[torch.Tensor] = TORCH  # An import statement costs microseconds each time.
        return TORCH
    if (cupy := sys.modules.get("cupy")) and isinstance(array, cupy.ndarray):
        return cupy_library()
    return None


def cupy_library() -> Library:
    from pwgraph._arrays.cupy_arrays import CUPY

    return CUPY


SIGNERS: dict[type, Callable[[Any], Hashable]] = {}
"""By class, the function that gives a value's signature. `register` fills it."""


def register(value: object) -> None:
    """A value that is not an array is known by its class alone."""
    library = library_of(value)
    SIGNERS[type(value)] = library.signer(value) if library else type
