"""Checks the attributes that a user sets on a node, and fills in the others."""

import contextlib
import math
import numbers
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from pwgraph._core.dtypes import DataType, widened
from pwgraph._core.errors import GraphError, suggestion
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import Number
from pwgraph._ops.definition import Attribute, Attributes, Op

_FLOAT32 = np.finfo(np.float32)


def checked_attributes(op: Op, given: Mapping[str, object]) -> Attributes:
    """Return a node's attributes, given by keyword or by cuDNN's field name. A value of None is not set."""
    left = dict(given)
    found = []
    for attribute in op.attributes:
        values = [left.pop(key, None) for key in {attribute.name, attribute.cudnn_field}]
        values = [value for value in values if value is not None]
        if len(values) > 1:
            raise GraphError(f"{op.function}: {attribute.name} and {attribute.cudnn_field} are one; give one.")
        if values:
            found.append((attribute.name, Number.of(_attribute_value(op.function, attribute, values[0]))))
        elif attribute.default is None:
            raise GraphError(f"{op.function} needs the attribute {attribute.name}.")
    if left:
        key = next(iter(left))
        names = [attribute.name for attribute in op.attributes]
        takes = f"It takes {', '.join(names)}." if names else "It takes none."
        raise GraphError(f"{op.function} has no attribute {key!r}.{suggestion(key, names)} {takes}")
    return tuple(found)


def _attribute_value(function: str, attribute: Attribute, value: object) -> int | float:
    where = f"{function}: {attribute.name}"
    if attribute.is_axis:
        return whole_number(value, where, "from 0 to the operand's rank less one")
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or value != value:
        raise GraphError(f"{where} must be a number, fixed when the graph is built, got {value!r}.")
    try:
        number = float(value)
    except OverflowError:
        number = -math.inf if value < 0 else math.inf
    if abs(number) > float(_FLOAT32.max) and not attribute.infinite_ok:
        raise GraphError(f"{where} must be finite in float32, got {number!r}.")
    if abs(number) < float(_FLOAT32.smallest_subnormal) and not attribute.zero_ok:
        raise GraphError(f"{where} must not be zero in float32, got {number!r}.")
    return number


def whole_number(value: Any, where: str, expected: str) -> int:
    with contextlib.suppress(TypeError):
        if not isinstance(value, bool) and 0 <= operator.index(value) < 2**63:
            return operator.index(value)
    raise GraphError(f"{where} must be a whole number {expected}, got {value!r}.")


def attribute_values(op: Op, attributes: Attributes, compute: DataType) -> tuple[float, ...]:
    """Return the arguments that follow the operands in the op's functions, rounded to the dtype that they work in."""
    if not op.attributes or (op.bare_rule and not attributes):
        return ()
    given = {name: number.value for name, number in attributes}
    with exact_arithmetic():
        return tuple(np.array([given.get(a.name, a.default) for a in op.attributes], widened(compute).numpy).tolist())
