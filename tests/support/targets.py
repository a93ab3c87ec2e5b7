"""The targets of the test tables: a backend, and the library and device of the arrays that it is given."""

import importlib
from typing import NamedTuple

import numpy as np
import pytest

from tests.support.bits import to_numpy


class Target(NamedTuple):
    backend: str
    library: str
    device: str = "cpu"

    def __str__(self):
        return f"{self.backend}-{self.library}"

    @property
    def module(self):
        return importlib.import_module(self.library)

    def param(self, *others, id=None):
        return pytest.param(
            self, *others, id=f"{self}-{id}" if id else str(self), marks=pytest.mark.needs(self.backend)
        )

    def put(self, array):
        """A copy of a NumPy array in this library, with the same strides and the same offset into its buffer."""
        return self.mirror(array)[0] if isinstance(array, np.ndarray) else array

    def mirror(self, array):
        """What `put` gives, and the bytes of the whole buffer under it."""
        buffer, offset = buffer_of(array)
        if self.library == "numpy":
            copy = buffer.copy()
            return np.ndarray(array.shape, array.dtype, copy, offset, array.strides), copy
        if self.library == "cupy":
            copy = self.module.asarray(buffer, blocking=True)
            return self.module.ndarray(array.shape, array.dtype, copy.data + offset, array.strides), copy
        torch, size = self.module, array.itemsize
        copy = torch.tensor(buffer, device=self.device)
        typed = copy.view(getattr(torch, array.dtype.name))
        return typed.as_strided(array.shape, [stride // size for stride in array.strides], offset // size), copy

    def holds(self, array):
        """Whether an array is of this library and device."""
        if self.library == "torch":
            return isinstance(array, self.module.Tensor) and array.device.type == self.device
        return isinstance(array, self.module.ndarray)

    def run(self, graph, *inputs):
        """Every output by name, as NumPy arrays. NumPy arrays among the inputs are put on the target first."""
        function = graph.compile(self.backend)
        results = function(*map(self.put, inputs))
        results = results if isinstance(results, tuple) else (results,)
        assert all(map(self.holds, results)), f"{self} gave {[type(result) for result in results]}"
        return dict(zip(function.output_names, map(to_numpy, results), strict=True))

    def result(self, graph, *inputs):
        """The only output."""
        [result] = self.run(graph, *inputs).values()
        return result


def buffer_of(array):
    """The bytes of the array that owns a view's memory, and the view's offset into them."""
    if not array.size:
        return np.zeros(16, np.uint8), 0
    owner = link = array
    while (link := getattr(link, "base", None)) is not None:
        owner = link if isinstance(link, np.ndarray) else owner
    return owner.ravel("K").view(np.uint8), array.ctypes.data - owner.ctypes.data


REFERENCE = Target("numpy", "numpy")
CPU = Target("cpu", "numpy")
CPU_TORCH = Target("cpu", "torch")
GPU_TORCH = Target("cupy", "torch", "cuda")
GPU_CUPY = Target("cupy", "cupy", "cuda")
GPU_FROM_HOST = Target("cupy", "numpy")

ON_GPU = [GPU_TORCH, GPU_CUPY]
COMPILED = [CPU, CPU_TORCH, *ON_GPU, GPU_FROM_HOST]
ALL = [REFERENCE, *COMPILED]
ONE_PER_BACKEND = [REFERENCE, CPU, GPU_TORCH]


def on(targets):
    """Runs a test once for each `target`."""
    return pytest.mark.parametrize("target", [target.param() for target in targets])
