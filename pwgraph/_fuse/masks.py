"""Indexing by a boolean mask. `x[mask]` stays an array of the full shape, in which only some elements count."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.recording import Recording
from pwgraph._fuse.tracked import Tracked, exact_key
from pwgraph._fuse.values import Selection, Value
from pwgraph._ops import ops
from pwgraph._runtime.registry import required_adapter


def selection_of(recording: Recording, x: Any, mask: Any, trailing: int) -> Selection:
    """Return the selection that a mask makes of the axes of `x` before its last `trailing` ones."""
    value, memo, rank = recording.value(mask), recording.memo, mask._value.type.rank
    value.check_whole("indexing by")
    is_alike = (
        not trailing and rank == x._value.type.rank and memo.spans(value, x._value) and memo.spans(x._value, value)
    )

    def covered(shape: Sequence[int]) -> tuple[int, ...]:
        return tuple(shape[len(shape) - trailing - rank : len(shape) - trailing])

    if not is_alike and not recording.ask_shapes(lambda own, other: covered(own) == other, x, mask):
        raise GraphError(f"expected a mask of shape {covered(recording.shape(x))}, got {recording.shape(mask)}.")
    met = recording.notes.setdefault("masks", [])
    value = next((other for other in met if _are_equal(recording, other, value)), value)
    if value not in met:
        met.append(value)
    return Selection(
        memo[Memo.along, ops.UNSQUEEZE, value, tuple(range(-trailing, 0))] if trailing else value, trailing
    )


def _are_equal(recording: Recording, first: Value, second: Value) -> bool:
    """Return whether two masks are certain to be equal, as those in `y[x > t] = x[x > t]` are."""
    nodes, inputs = recording.memo.builder.nodes, recording.memo.inputs
    pending, seen, leaves = [(first.node, second.node)], set(), []
    while pending:
        pair = pending.pop()
        if pair[0] != pair[1] and pair not in seen:
            seen.add(pair)
            a, b = nodes[pair[0]], nodes[pair[1]]
            if {a.op, b.op} == {ops.LITERAL, ops.INPUT} and a.weak and b.weak:
                literal, given = (a, pair[1]) if a.op is ops.LITERAL else (b, pair[0])
                if not recording.leaves.ask(partial(_are_equal_numbers, literal.attribute), inputs[given][0]):
                    return False
                continue
            if (a.op, len(a.args), a.dtype, a.attrs, a.weak) != (b.op, len(b.args), b.dtype, b.attrs, b.weak):
                return False
            if a.op is ops.INPUT:
                if inputs[pair[0]][1] != inputs[pair[1]][1]:
                    return False
                leaves.append((inputs[pair[0]][0], inputs[pair[1]][0]))
            pending += zip(a.args, b.args, strict=True)
    return all(_are_equal_leaves(recording, *pair) for pair in leaves)


def _are_equal_leaves(recording: Recording, first: int, second: int) -> bool:
    if first not in recording.labels:
        return bool(recording.leaves.ask(_are_equal_numbers, first, second))
    # Each use of a closed-over or aliased array is a copy of it. The values of two arguments are never compared.
    are_copies = all(("copy of", x) in recording.notes or not recording.is_callers(x) for x in (first, second))
    return are_copies and recording.leaves.ask(_are_equal_arrays, first, second)


def _are_equal_numbers(*numbers: Any) -> bool:
    return len({exact_key(x._number if type(x) is Tracked else x) for x in numbers}) == 1


def _are_equal_arrays(first: Any, second: Any) -> bool:
    if first is second:
        return True
    adapters = [required_adapter(x, "it") for x in (first, second)]
    bytes_of = [adapter.to_numpy(x).tobytes() for adapter, x in zip(adapters, (first, second), strict=True)]
    return bool(first.shape == second.shape and bytes_of[0] == bytes_of[1])
