"""What follows about a graph's tensors from its declarations and bound arrays, before any run."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pwgraph._arrays import library_of
from pwgraph._dtypes import DataType
from pwgraph._errors import GraphError
from pwgraph._graph.draft import UNBOUND, Draft, Entry, Frozen, Inferred
from pwgraph._interop.bound import dims_given, types_given
from pwgraph._interop.kinds import type_and_shape
from pwgraph._program import Dims, Program, TensorSpec, Types, infer_dims, infer_types, output_type


def known_dims(frozen: Frozen) -> list[Dims | None]:
    return dims_given(frozen.program, frozen.bound_arrays())


def known_types(frozen: Frozen) -> Types:
    return types_given(frozen.program, frozen.bound_arrays())


def known_dim(draft: Draft, entry: Entry) -> Dims | None:
    if entry.spec.dim is not None and None not in entry.spec.dim:
        return entry.spec.dim
    inferred = _still_inferred(draft)
    dims = inferred.dims
    try:
        for each in _unanswered(entry, dims, inferred):
            alone = _alone(draft, each, each.is_output)
            given = [dims[x] for x in each.entries_read()]
            dims[each] = (infer_dims(alone.program, given) if each.mode else known_dims(alone))[-1]
    except GraphError as error:
        raise _in_full(draft, known_dims) or error from None
    return dims[entry]


def known_type(draft: Draft, entry: Entry) -> DataType | None:
    if entry.spec.data_type:
        return entry.spec.data_type
    inferred = _still_inferred(draft)
    types = inferred.types

    def infer(each: Entry, alone: Frozen) -> Types:
        return infer_types(alone.program, [types[x] for x in each.entries_read()]) if each.mode else known_types(alone)

    try:
        for each in _unanswered(entry, types, inferred):
            types[each] = infer(each, _alone(draft, each, each.is_output)).values[-1]
    except GraphError as error:
        raise _in_full(draft, known_types) or error from None
    if draft.is_output(entry):
        alone = _alone(draft, entry, is_output=True)
        return output_type(alone.program, infer(entry, alone), alone.program.outputs[0])
    found = types[entry]
    return found and found.data_type


def _described(array: Any) -> object:
    return (array.dtype, array.shape) if library_of(array) else type_and_shape(array)


def _still_inferred(draft: Draft) -> Inferred:
    """A bound array can change its shape or type in place."""
    if not draft.inferred or any(_described(x.array) != then for x, then in draft.inferred.arrays.items()):
        draft.inferred = Inferred({}, {}, {}, {})
    return draft.inferred


def _unanswered(entry: Entry, answers: Mapping[Entry, object], inferred: Inferred) -> Iterator[Entry]:
    """The entry and all that it rests on, each after its operands. The caller answers each as it comes."""
    pending = [entry]
    while pending:
        each = pending[-1]
        if each in answers:
            pending.pop()
        elif missing := [x for x in each.entries_read() if x not in answers]:
            pending += missing
        else:
            if each.array is not UNBOUND:
                inferred.arrays[each] = _described(each.array)
            for operand in each.entries_read():
                inferred.readers.setdefault(operand, set()).add(each)
            yield each


def _alone(draft: Draft, entry: Entry, is_output: bool) -> Frozen:
    """A graph whose last value is the entry, with nothing before it but an input for each operand."""
    if entry.mode is None:
        return Frozen(Program((entry.spec._replace(name="input"),), (), (), *draft.settings[3:]), {}, (entry.array,))
    read = entry.entries_read()
    node = entry.node({x: index for index, x in enumerate(read)}, entry.spec)
    outputs = (len(read),) if is_output else ()
    return Frozen(Program((TensorSpec("input"),) * len(read), (node,), outputs, *draft.settings[3:]), {}, ())


def _in_full(draft: Draft, infer: Callable[[Frozen], object]) -> GraphError | None:
    """The whole graph's error, which names the node and its operands."""
    try:
        infer(draft.freeze_all())
    except GraphError as error:
        return error
    return None
