"""Checks what a user declares, and puts it into the form that a `Program` holds."""

import contextlib
import math
import numbers
import operator
from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from pwgraph._errors import GraphError, suggestion
from pwgraph._modes import RECORDS, Attribute, PointwiseMode
from pwgraph._program.program import Attributes, Dims, Number

MAX_RANK = 32
_FLOAT32 = np.finfo(np.float32)


def checked_attributes(mode: PointwiseMode, given: Mapping[str, object]) -> Attributes:
    """A node's attributes, from their keywords or cuDNN's field names. None means not set."""
    record = RECORDS[mode]
    left = dict(given)
    found = []
    for attribute in record.attributes:
        values = [left.pop(key, None) for key in {attribute.name, attribute.cudnn_field}]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise GraphError(f"{record.function}: {attribute.name} and {attribute.cudnn_field} are one; give one.")
        if values:
            found.append((attribute.name, Number.of(_attribute_value(record.function, attribute, values[0]))))
        elif attribute.default is None:
            raise GraphError(f"{record.function} needs the attribute {attribute.name}.")
    for key in left:
        names = [attribute.name for attribute in record.attributes]
        takes = f"It takes {', '.join(names)}." if names else "It takes none."
        raise GraphError(f"{record.function} has no attribute {key!r}.{suggestion(key, names)} {takes}")
    return tuple(found)


def _attribute_value(function: str, attribute: Attribute, value: object) -> int | float:
    where = f"{function}: {attribute.name}"
    if attribute.is_axis:
        return _whole(value, where, "from 0 to the operand's rank less one")
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
        raise GraphError(f"{where} must be a number, fixed when the graph is built, but {value!r} came.")
    try:
        number = float(value)
    except OverflowError:
        number = -math.inf if value < 0 else math.inf
    if abs(number) > float(_FLOAT32.max) and not attribute.infinite_ok:
        raise GraphError(f"{where} must be finite in float32, but {number!r} came.")
    if abs(number) < float(_FLOAT32.smallest_subnormal) and not attribute.zero_ok:
        raise GraphError(f"{where} must not be zero in float32, but {number!r} came.")
    return number


def _whole(value: Any, where: str, expected: str) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and 0 <= operator.index(value) < 2**63:
            return operator.index(value)
    raise GraphError(f"{where} must be a whole number {expected}, but {value!r} came.")


def _entries(values: object, where: str) -> tuple[object, ...]:
    if (
        isinstance(values, str | bytes | Set | Mapping)
        or not isinstance(values, Iterable)
        or getattr(values, "ndim", 1) == 0
    ):
        raise GraphError(f"{where} must be a list with an entry for each axis, but {values!r} came.")
    entries = tuple(values)
    if len(entries) > MAX_RANK:
        raise GraphError(f"{where} has {len(entries)} axes, and the limit is {MAX_RANK}.")
    return entries


def checked_dim(dim: object, owner: str) -> Dims | None:
    if dim is None:
        return None
    sizes = _entries(dim, f"dim of {owner}")
    return tuple(n if n is None else _whole(n, f"each dim of {owner}", "from 0 up, or None if free") for n in sizes)


def checked_stride(stride: object, owner: str) -> tuple[int, ...] | None:
    if stride is None:
        return None
    steps = _entries(stride, f"stride of {owner}")
    return tuple(_whole(step, f"each stride of {owner}", "of elements, from 0 up") for step in steps)


def checked_uid(uid: object, owner: str) -> int | None:
    """cuDNN writes -1 for a uid that is not set."""
    return (
        None
        if uid is None or (isinstance(uid, numbers.Integral) and int(uid) == -1)
        else _whole(uid, f"uid of {owner}", "from 0 up")
    )


def checked_name(name: object, owner: str) -> str:
    if not isinstance(name, str):
        raise GraphError(f"the name of {owner} must be a string, but {name!r} came.")
    return name
