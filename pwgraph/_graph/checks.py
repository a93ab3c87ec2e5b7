"""Checks what a user declares, and puts it into the form that a `Program` holds."""

import numbers
from collections.abc import Iterable, Mapping, Set
from typing import Any

from pwgraph._core.errors import GraphError, counted
from pwgraph._core.shapes import MAX_RANK, Dims
from pwgraph._graph.program import OP_OF_MODE
from pwgraph._ops import PointwiseMode, ReductionMode
from pwgraph._ops.attributes import whole_number


def _entries(values: Any, where: str) -> tuple[object, ...]:
    is_iterable = isinstance(values, Iterable) and getattr(values, "ndim", 1) != 0
    if not is_iterable or isinstance(values, str | bytes | Set | Mapping):
        raise GraphError(f"{where}: expected a list with an entry for each axis, got {values!r}.")
    entries = tuple(values)
    if len(entries) > MAX_RANK:
        raise GraphError(f"{where}: expected at most {MAX_RANK} axes, got {len(entries)}.")
    return entries


def checked_dim(dim: object, owner: str) -> Dims | None:
    if dim is None:
        return None
    sizes = _entries(dim, f"dim of {owner}")
    return tuple(
        n if n is None else whole_number(n, f"each dim of {owner}", "from 0 up, or None if free") for n in sizes
    )


def checked_stride(stride: object, owner: str) -> tuple[int, ...] | None:
    if stride is None:
        return None
    steps = _entries(stride, f"stride of {owner}")
    return tuple(whole_number(step, f"each stride of {owner}", "of elements, from 0 up") for step in steps)


def checked_uid(uid: object, owner: str) -> int | None:
    """Return a uid, or None for None and for cuDNN's -1, which is not set."""
    if uid is None or (isinstance(uid, numbers.Integral) and int(uid) == -1):
        return None
    return whole_number(uid, f"uid of {owner}", "from 0 up")


def check_operand_count(mode: PointwiseMode | ReductionMode, count: int) -> None:
    ports = OP_OF_MODE[mode].ports
    if count != len(ports):
        fix = "Add what is missing" if count < len(ports) else "Remove the rest, or chain several nodes"
        raise GraphError(f"{mode}: expected {counted(len(ports), 'operand')} ({', '.join(ports)}), got {count}. {fix}.")


def checked_name(name: object, owner: str) -> str:
    if not isinstance(name, str):
        raise GraphError(f"the name of {owner}: expected a string, got {name!r}.")
    return name
