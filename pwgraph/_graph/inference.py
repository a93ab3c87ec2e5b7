"""What follows about a graph's tensors from its declarations and bound arrays, before any run."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Dims
from pwgraph._core.walk import dependencies
from pwgraph._graph.draft import UNBOUND, Draft, Entry, Inferred
from pwgraph._graph.program import Program
from pwgraph._graph.rules import Types, infer_dims, infer_types, node_dims, node_types
from pwgraph._ir import ValueType
from pwgraph._runtime import view_of
from pwgraph._runtime.registry import required_adapter

T = TypeVar("T")


def known_dims(program: Program, bound: Mapping[int, Any]) -> list[Dims | None]:
    """Return the shape of every value. `bound` has the arrays of the bound inputs, by index."""
    return infer_dims(program, [view_of(bound[n]).shape if n in bound else None for n in range(len(program.inputs))])


def known_types(program: Program, bound: Mapping[int, Any]) -> list[Types]:
    declared = map(program.input_type, range(len(program.inputs)))
    return infer_types(program, [_input_type(dtype, bound.get(n, UNBOUND)) for n, dtype in enumerate(declared)])


def _input_type(declared: DataType | None, array: Any) -> ValueType | None:
    dtype = declared or (None if array is UNBOUND else view_of(array).dtype)
    return dtype and ValueType(dtype)


def known_dim(draft: Draft, entry: Entry) -> Dims | None:
    if entry.spec.dim is not None and None not in entry.spec.dim:
        return entry.spec.dim
    dims = _current_answers(draft).dims

    def infer(each: Entry) -> Dims | None:
        if each.node is None:
            return each.spec.checked_dims(None if each.array is UNBOUND else view_of(each.array).shape)
        return each.spec.checked_dims(node_dims(each.node, [dims.get(x, ()) for x in each.node.operands]))

    return _answer(draft, entry, dims, infer, known_dims)


def known_type(draft: Draft, entry: Entry) -> DataType | None:
    if entry.spec.data_type:
        return entry.spec.data_type
    types = _current_answers(draft).types

    def infer(each: Entry, is_output: bool) -> Types:
        if each.node is None:
            return Types.of_input(_input_type(draft.settings.declared_type(each.spec), each.array))
        operands = [types.get(x) for x in each.node.operands]
        return node_types(each.node._replace(result=each.spec), operands, draft.settings, is_output)

    seen = _answer(draft, entry, types, lambda each: infer(each, each.is_output).seen, known_types)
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
            except GraphError as error:
                problem = error
                break
    else:
        return answers[entry]
    infer_all(
        *draft.freeze_all().contents()
    )  # This raises the same error, with the names of the node and its operands.
    raise problem


def _described(array: Any) -> object:
    return required_adapter(array, "the array").dtype_and_shape(array)


def _current_answers(draft: Draft) -> Inferred:
    """Return the answers so far. They are dropped if a bound array has changed its shape or dtype in place."""
    if not draft.inferred or any(_described(x.array) != then for x, then in draft.inferred.arrays.items()):
        draft.inferred = Inferred({}, {}, {}, {})
    return draft.inferred
