"""Answers questions about one tensor of a graph under construction, and keeps the answers."""

from collections.abc import Callable
from typing import Any, TypeVar

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Dims
from pwgraph._core.walk import dependencies
from pwgraph._graph.bound import UNBOUND, BoundProgram, input_dims, input_type
from pwgraph._graph.draft import Draft, Entry, Inferred
from pwgraph._graph.rules import Types, node_dims, node_types
from pwgraph._runtime.registry import required_adapter

T = TypeVar("T")


def known_dim(draft: Draft, entry: Entry) -> Dims | None:
    if entry.spec.dim is not None and None not in entry.spec.dim:
        return entry.spec.dim
    dims = _current_answers(draft).dims

    def infer(each: Entry) -> Dims | None:
        if each.node is None:
            return each.spec.checked_dims(input_dims(each.array))
        return each.spec.checked_dims(
            node_dims(each.node._replace(result=each.spec), [dims.get(x, ()) for x in each.node.operands])
        )

    return _answer(draft, entry, dims, infer, BoundProgram.dims)


def known_type(draft: Draft, entry: Entry) -> DataType | None:
    if entry.spec.data_type:
        return entry.spec.data_type
    types = _current_answers(draft).types

    def infer(each: Entry, is_output: bool) -> Types:
        if each.node is None:
            return Types.of_input(input_type(draft.settings.declared_type(each.spec), each.array))
        operands = [types.get(x) for x in each.node.operands]
        return node_types(each.node._replace(result=each.spec), operands, draft.settings, is_output)

    seen = _answer(draft, entry, types, lambda each: infer(each, each.is_output).seen, BoundProgram.types)
    return infer(entry, is_output=True).stored if draft.is_output(entry) else seen and seen.dtype


def _answer(
    draft: Draft, entry: Entry, answers: dict[Any, T], infer: Callable[[Entry], T], infer_all: Callable[..., object]
) -> T:
    """Fill in the answers for an entry and for all that it depends on, and return its own."""
    inferred = draft.inferred
    assert inferred is not None
    for each in dependencies([entry], lambda each: () if each in answers else each.entries_read()):
        if each not in answers:
            if each.array is not UNBOUND:
                inferred.arrays[each] = _described(each.array)
            for operand in each.entries_read():
                inferred.readers.setdefault(operand, set()).add(each)
            try:
                answers[each] = infer(each)
            except GraphError:
                infer_all(draft.freeze_all())  # This raises it again, with the names of the node and its operands.
                raise
    return answers[entry]


def _described(array: Any) -> object:
    return required_adapter(array, "the array").dtype_and_shape(array)


def _current_answers(draft: Draft) -> Inferred:
    """Return the answers so far. They are dropped if a bound array has changed its shape or dtype in place."""
    if not draft.inferred or any(_described(x.array) != then for x, then in draft.inferred.arrays.items()):
        draft.inferred = Inferred({}, {}, {}, {})
    return draft.inferred
