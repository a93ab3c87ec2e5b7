"""What follows about a graph's tensors from its declarations and bound arrays, before any run."""

from pwgraph._dtypes import DataType
from pwgraph._graph.draft import UNBOUND, Draft, Entry, Frozen
from pwgraph._interop import view_of
from pwgraph._program import Dims, Types, ValueType, infer_dims, infer_types, output_type


def known_dims(frozen: Frozen) -> list[Dims | None]:
    return infer_dims(frozen.program, [None if x is UNBOUND else view_of(x).shape for x in frozen.bound])


def known_types(frozen: Frozen) -> Types:
    program = frozen.program
    found = [
        program.input_type(index) or (None if array is UNBOUND else view_of(array).data_type)
        for index, array in enumerate(frozen.bound)
    ]
    return infer_types(program, [element and ValueType(element) for element in found])


def known_dim(draft: Draft, entry: Entry) -> Dims | None:
    if entry.spec.dim is not None and None not in entry.spec.dim:
        return entry.spec.dim
    frozen = draft.freeze_all()
    return known_dims(frozen)[frozen.values[entry]]


def known_type(draft: Draft, entry: Entry) -> DataType | None:
    if entry.spec.data_type:
        return entry.spec.data_type
    frozen = draft.freeze_all()
    value, types = frozen.values[entry], known_types(frozen)
    found = types.values[value]
    return output_type(frozen.program, types, value) if value in frozen.program.outputs else found and found.data_type
