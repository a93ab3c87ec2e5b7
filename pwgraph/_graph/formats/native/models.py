"""The format as pydantic models. Their docstrings become the JSON Schema's descriptions."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, GetJsonSchemaHandler, PlainValidator, WithJsonSchema

from pwgraph._core.dtypes import PythonNumber
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import MAX_RANK
from pwgraph._graph.formats.fields import (
    NAME_SCHEMA,
    Axes,
    Integer,
    Mode,
    Model,
    Name,
    Nodes,
    OptionalType,
    Reduction,
    Whole,
    at_most,
    checked_name,
    expected,
)
from pwgraph._graph.formats.limits import MAX_INPUTS
from pwgraph._graph.formats.numbers import NON_FINITE, as_integer, read_number
from pwgraph._graph.formats.problems import shown
from pwgraph._ops import OPS

FORMAT_VERSION = max(op.since for op in OPS.values())
"""The newest version. A graph is saved in the oldest one that has all its modes."""
_Version: Any = Literal[tuple(range(1, FORMAT_VERSION + 1))]

_ATTRIBUTES = list(
    dict.fromkeys(name for op in OPS.values() for a in op.attributes for name in (a.name, a.cudnn_field))
)
_NON_FINITE_SCHEMA = {"type": "string", "pattern": "^[+-]?([Nn][Aa][Nn]|[Ii][Nn][Ff]([Ii][Nn][Ii][Tt][Yy])?)$"}
_ATTRIBUTES_SCHEMA = {
    "type": "object",
    "propertyNames": {"enum": _ATTRIBUTES},
    "additionalProperties": {"anyOf": [{"type": ["number", "null"]}, _NON_FINITE_SCHEMA]},
}
_DATA_SCHEMA = {"anyOf": [{"type": ["array", "number", "boolean", "null"]}, _NON_FINITE_SCHEMA]}


def _tensor_name(value: object) -> str:
    name = checked_name(value)
    if not name:
        raise ValueError("the name is empty. Give the tensor one.")
    if NON_FINITE.fullmatch(name):
        raise ValueError(f"{shown(name)} stands for a number. To call a tensor so, write {shown('%' + name)}.")
    return name


def _operand(value: object) -> str | Number:
    number = read_number(value)
    if number is not None:
        return Number.of(number)
    if not isinstance(value, str):
        raise expected("a tensor's name or a number", value)
    return _tensor_name(value)


def _size(value: object) -> object:
    if value == -1 or isinstance(value, str):
        raise expected("a whole number from 0 up, or null for a free size", value)
    return value


def _attribute(value: object) -> PythonNumber | None:
    number = read_number(value)
    if number is None and value is not None:
        raise expected('a plain number, "inf" or "-inf"', value)
    return number


Size = Annotated[Whole | None, BeforeValidator(_size)]
TensorName = Annotated[str, PlainValidator(_tensor_name), WithJsonSchema({**NAME_SCHEMA, "minLength": 1})]
Operand = Annotated[str | Number, PlainValidator(_operand), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Attributes = Annotated[dict[str, Annotated[Any, PlainValidator(_attribute)]], WithJsonSchema(_ATTRIBUTES_SCHEMA)]


def _listed(value: object) -> object:
    return value if value is None or isinstance(value, list) else [value]


def _absent() -> Any:
    """Return the default of a field that may be left out, but not be null."""
    return None


ReducedAxes = Annotated[
    Axes[Integer] | None,
    BeforeValidator(_listed),
    WithJsonSchema({"type": ["integer", "array", "null"], "items": {"type": "integer"}, "maxItems": MAX_RANK}),
]


class _Tensor(Model):
    name: TensorName | None = None
    """What nodes and callers know it by. A label such as %1 leaves a result unnamed."""
    data_type: OptionalType = None
    """An input must have this type; a result is converted to it."""
    dim: Axes[Size] | None = None
    """The shape, which is checked. null leaves a size free."""
    stride: Axes[Whole] | None = None
    """In elements. It lays out an output."""
    uid: Whole | None = None
    """A number by which a variant pack can refer to it."""

    @classmethod
    def _expanded(cls, value: Any) -> Any:
        if not isinstance(value, str | dict):
            raise expected("a tensor's name or an object", value)
        return {"name": value} if isinstance(value, str) else value

    @classmethod
    def _advice(cls, key: str) -> str:
        field = {"shape": "dim", "dtype": "data_type", "type": "data_type", "value": "data", "values": "data"}.get(key)
        return f" Did you mean {field!r}?" if field in cls.model_fields else ""

    @classmethod
    def __get_pydantic_json_schema__(cls, core_schema: Any, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        reference = handler(core_schema)
        handler.resolve_ref_schema(reference).update(NAME_SCHEMA, type=["string", "object"], minLength=1)
        return reference


class Result(_Tensor):
    """A node's result: its name, or an object that declares more."""


class Input(_Tensor):
    """An input: its name, or an object that declares more."""

    name: TensorName
    """What nodes and callers know it by."""
    is_pass_by_value: bool = False
    """One element on the host, which may accompany GPU arrays."""
    data: Annotated[Any, WithJsonSchema(_DATA_SCHEMA)] = None
    """Its values, as a number or nested lists. They are used unless the caller passes others."""


class Node(Model):
    """One pointwise operation, which has a mode, or one reduction."""

    model_config = ConfigDict(json_schema_extra={"oneOf": [{"required": ["mode"]}, {"required": ["reduction"]}]})

    mode: Mode = Field(default_factory=_absent)
    """The pointwise operation, by its name or its method's."""
    reduction: Reduction = Field(default_factory=_absent)
    """How the elements are combined."""
    inputs: Annotated[list[Operand], Field(fail_fast=True)]
    """The operands: tensors by name, and numbers. "nan", "inf" and "-inf" are numbers."""
    output: Result | None = None
    """The result. It may be left out where nothing refers to it."""
    attributes: Attributes = Field(default_factory=dict)
    """The mode's constants."""
    axis: ReducedAxes = None
    """A reduction's axes; the last is -1. If left out: those whose dim is 1 in the output, or else all."""
    keepdims: bool = False
    """Whether the reduced axes stay, with the size 1."""
    compute_data_type: OptionalType = None
    """The type that the operands are converted to."""
    name: Name | None = None
    """Shown in messages. Other nodes refer to the output's name, not to this."""

    @classmethod
    def _advice(cls, key: str) -> str:
        if key in _ATTRIBUTES:
            return f' It is an attribute: write "attributes": {{"{key}": ...}}.'
        if key in Result.model_fields:
            return f' It belongs to the result: write "output": {{"name": ..., "{key}": ...}}.'
        return " Did you mean 'mode'?" if key in ("op", "type") else ""


class Graph(Model):
    """A pwgraph graph."""

    schema_: str | None = Field(default=None, alias="$schema")
    """Where an editor finds this schema. pwgraph never opens it."""
    format_version: Annotated[_Version, BeforeValidator(as_integer)] = 1
    """The version of the format. A file without it is of version 1."""
    name: Name | None = None
    """The graph's name."""
    io_data_type: OptionalType = None
    """The type of the outputs and of untyped inputs."""
    intermediate_data_type: OptionalType = None
    """The type of results that are not outputs."""
    compute_data_type: OptionalType = None
    """The type that nodes compute in."""
    fast_math: bool = False
    """Lets approximate modes use hardware approximations."""
    inputs: Annotated[list[Input], Field(max_length=MAX_INPUTS, fail_fast=True), at_most(MAX_INPUTS)] | None = None
    """In order. If left out: the names that no node writes, in order of first use."""
    nodes: Nodes[Node]
    """In any order."""
    outputs: Nodes[TensorName] | None = None
    """In order. If left out: the results that no node reads."""
