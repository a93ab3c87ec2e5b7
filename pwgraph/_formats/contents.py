"""What a file holds: a program, and the arrays of its bound inputs."""

from typing import Any, NamedTuple

import numpy as np

from pwgraph._arrays import library_of
from pwgraph._dtypes import Array
from pwgraph._interop import dlpack, view_of
from pwgraph._program import Dims, Program, Types, ValueType, infer_dims, infer_types


class Contents(NamedTuple):
    program: Program
    bound: dict[int, Any]
    """By input index."""

    def is_constant(self, index: int) -> bool:
        """A NumPy scalar, or a read-only element that is passed by value: it is part of the graph, and always saved."""
        value = self.bound.get(index)
        if isinstance(value, np.ndarray):
            return self.program.inputs[index].is_pass_by_value and value.size == 1 and not value.flags.writeable
        return isinstance(value, np.generic)

    def on_host(self, index: int) -> Array:
        array = dlpack.imported(self.bound[index], f"input {self.program.label(index)}")
        library = library_of(array)
        assert library is not None
        return library.to_numpy(array)

    def known_dims(self) -> list[Dims | None]:
        inputs = range(len(self.program.inputs))
        return infer_dims(self.program, [view_of(self.bound[i]).shape if i in self.bound else None for i in inputs])

    def known_types(self) -> Types:
        found = [
            self.program.input_type(index) or (view_of(self.bound[index]).data_type if index in self.bound else None)
            for index in range(len(self.program.inputs))
        ]
        return infer_types(self.program, [element and ValueType(element) for element in found])


def embedded(array: Array, is_pass_by_value: bool) -> Any:
    """A file's data as it is bound, so that a constant is a constant again."""
    if is_pass_by_value and array.size == 1:
        array.flags.writeable = False
    return array if array.ndim else array[()]
