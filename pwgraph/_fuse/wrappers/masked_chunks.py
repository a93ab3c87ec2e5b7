"""Dask arrays whose chunks are masked arrays. Dask runs each operation, with a kernel if it is approximate."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import dask.array as da
import numpy as np

from pwgraph._fuse.fused import FusedFunction
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.wrappers.families import Family, saved_attributes
from pwgraph._fuse.wrappers.operations import Operation


class MaskedChunksFamily(Family):
    def run(self, operation: Operation, operands: Sequence[Any], settings: Settings) -> Any:
        """Dask's own result serves, unless its last bits would be NumPy's. It declares the dtype in any case."""
        theirs = operation(*operands)
        if operation.is_exact or not isinstance(theirs, da.Array):
            return theirs
        axes = tuple(range(theirs.ndim))
        pairs = [(x, axes[len(axes) - np.ndim(x) :] if np.ndim(x) or hasattr(x, "dask") else None) for x in operands]
        arguments = [item for x, own in pairs for item in (x if own is None else da.asanyarray(x), own)]
        return da.blockwise(_OnChunks(operation, settings), axes, *arguments, meta=theirs._meta)

    def memory(self, wrapper: Any) -> list[Any]:
        return []

    def save(self, wrapper: Any) -> Callable[[], None]:
        return saved_attributes(wrapper)


FAMILY = MaskedChunksFamily()


class _OnChunks:
    def __init__(self, operation: Operation, settings: Settings) -> None:
        self._operation, self._settings = operation, settings

    def __call__(self, *chunks: Any) -> Any:
        return _fused(self._operation, self._settings)(*chunks)


@functools.lru_cache(maxsize=256)
def _fused(operation: Operation, settings: Settings) -> FusedFunction:
    return FusedFunction(operation, settings)
