"""What a file holds: a program, and the arrays of its bound inputs."""

from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import Array
from pwgraph._graph.formats.problems import Problem
from pwgraph._graph.program import Program
from pwgraph._runtime.registry import required_adapter


class Contents(NamedTuple):
    program: Program
    bound: dict[int, Any]
    """By input index."""

    def is_constant(self, index: int) -> bool:
        """A NumPy scalar, or one element that is passed by value: it is part of the graph, and always saved."""
        value = self.bound.get(index)
        if isinstance(value, np.ndarray):
            return self.program.inputs[index].is_pass_by_value and value.size == 1
        return isinstance(value, np.generic)

    def on_host(self, index: int) -> Array:
        """A bound array's values. A lazy array is computed, and labels are left behind."""
        array, label = self.bound[index], f"input {self.program.label(index)}"
        if np.ma.isMaskedArray(array) and np.ma.is_masked(array):
            raise Problem((), f"{label} has masked elements, and a file holds no mask. Bind its .filled(value).")
        return required_adapter(array, label).to_numpy(array, label)


def embedded(array: Array) -> Any:
    """A file's data as it is bound, so that a constant is a constant again."""
    return array if array.ndim else array[()]
