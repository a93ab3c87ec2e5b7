"""From a program to a text in our format: a line for each input and node, and nothing that is a default."""

import itertools
import json
import re
from typing import Any

from pwgraph._core.scalars import Number
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.formats.limits import MAX_BYTES, MAX_DIGITS
from pwgraph._graph.formats.native.names import label, spelling_of
from pwgraph._graph.formats.numbers import host_values, written_array, written_number
from pwgraph._graph.formats.problems import Problem
from pwgraph._graph.formats.text import too_large
from pwgraph._graph.program import NodeSpec
from pwgraph._ir import TensorSpec
from pwgraph._ops import ops
from pwgraph._runtime import view_of

_LONGEST_INLINE_DATA = 80
_LEAST_BYTES_PER_ELEMENT = len("0, ")
_TOO_MANY_DIGITS = 10**MAX_DIGITS
_NOT_ASCII = re.compile(r"[^ -~]")
_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=str).encode


def write_native(bound: BoundProgram, kept: set[int], from_file: frozenset[int]) -> str:
    """Return a program's text, with data for the inputs in `kept`. Those from a file keep their declarations."""
    program = bound.program
    labels = map(label, itertools.count(1))
    keys = [spelling_of(spec.name) or next(labels) for spec in program.specs()]
    if sum(view_of(bound.arrays[index]).size for index in kept) * _LEAST_BYTES_PER_ELEMENT > MAX_BYTES:
        raise too_large()
    settings = {
        "format_version": max(node.op.since for node in program.nodes),
        "name": program.name or None,
        "io_data_type": program.io_data_type,
        "intermediate_data_type": program.intermediate_data_type,
        "compute_data_type": program.compute_data_type,
        "fast_math": program.fast_math or None,
    }
    members = {key: _json(value) for key, value in _set(settings).items()}
    inputs = range(len(program.inputs))
    members["inputs"] = _block([_input(bound, i, keys[i], i in kept, i in from_file) for i in inputs])
    members["nodes"] = _block([_node(node, keys[i], keys) for i, node in enumerate(program.nodes, len(program.inputs))])
    members["outputs"] = _json([keys[value] for value in program.outputs])
    return "{\n" + ",\n".join(f'  "{key}": {text}' for key, text in members.items()) + "\n}\n"


def _json(value: object) -> str:
    """Encode a value. Letters of any script stay readable, and what a reviewer could not see is escaped."""
    text = _encode(value)
    if text.isprintable():
        return text
    return _NOT_ASCII.sub(lambda found: found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1], text)


def _block(lines: list[str]) -> str:
    return "[\n    " + ",\n    ".join(lines) + "\n  ]" if lines else "[]"


def _set(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _declared(spec: TensorSpec) -> dict[str, Any]:
    fields = {"data_type": spec.data_type, "dim": spec.dim, "stride": spec.stride, "uid": spec.uid}
    return _set({**fields, "is_pass_by_value": spec.is_pass_by_value or None})


def _tensor(key: str, spec: TensorSpec) -> str | dict[str, Any]:
    fields = _declared(spec)
    return {"name": key, **fields} if fields else key


def _input(bound: BoundProgram, index: int, key: str, with_data: bool, from_file: bool) -> str:
    spec = bound.program.inputs[index]
    if index not in bound.arrays:
        return _json(_tensor(key, spec))
    view = view_of(bound.arrays[index])
    if spec.data_type not in (None, view.dtype):
        raise Problem((), f"input {spec.name!r}: expected {spec.data_type}, as declared, got an array of {view.dtype}.")
    if not from_file:
        spec = spec._replace(data_type=view.dtype)
    if not with_data:
        return _json(_tensor(key, spec))
    if spec.dim is None and 0 in view.shape[:-1]:
        spec = spec._replace(dim=view.shape)
    data = _encode(written_array(host_values(bound.arrays[index], f"input {spec.name!r}"), view.dtype))
    if len(data) > _LONGEST_INLINE_DATA and len(view.shape) > 1:
        data = "[\n      " + data[1:-1].replace("], [", "],\n      [") + "\n    ]"
    return f'{_json({"name": key, **_declared(spec)})[:-1]}, "data": {data}}}'


def _node(node: NodeSpec, key: str, keys: list[str]) -> str:
    fields = {
        "reduction" if node.op is ops.REDUCTION else "mode": node.mode,
        "inputs": [_number(x) if isinstance(x, Number) else keys[x] for x in node.operands],
        "output": _tensor(key, node.result),
        "attributes": {name: _number(number) for name, number in node.attributes} or None,
        "axis": node.axis,
        "keepdims": node.keepdims or None,
        "compute_data_type": node.compute_data_type,
        "name": node.name or None,
    }
    return _json(_set(fields))


def _number(number: Number) -> object:
    if abs(number.bits) >= _TOO_MANY_DIGITS:
        raise Problem((), f"an integer is longer than the limit of {MAX_DIGITS} digits.")
    return written_number(number.value)
