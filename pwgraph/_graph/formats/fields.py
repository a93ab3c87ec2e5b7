"""What the pydantic models of both dialects share: strictness, kinds of field, and the wording of errors."""

from collections.abc import Callable
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    WithJsonSchema,
    model_validator,
)

from pwgraph._core.dtypes import ABBREVIATIONS, DataType, optional_dtype
from pwgraph._core.shapes import MAX_RANK
from pwgraph._graph.formats.limits import MAX_NAME_LENGTH, MAX_NODES
from pwgraph._graph.formats.numbers import as_integer
from pwgraph._graph.formats.problems import Problem, nearest, shown, unquoting
from pwgraph._ops import OPS, PointwiseMode, ReductionMode

T = TypeVar("T")

_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "an object",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "an object",
    "string_type": "a string",
    "string_unicode": "Unicode text",
    "greater_than_equal": "a whole number from 0 up",
    "less_than": "a whole number below 2**63",
}
_SHORTHANDS = {
    "bias": "ADD",
    "scale": "MUL",
    "leaky_relu": "RELU_FWD, with the attribute negative_slope",
    "leaky_relu_backward": "RELU_BWD, with the attribute negative_slope",
    "cast": "IDENTITY, and give its output a data_type",
}


class Model(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def read(cls, value: object) -> Self:
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            raise _problem(error) from None

    @classmethod
    def _expanded(cls, value: Any) -> Any:
        """Return the object that a shorthand stands for."""
        return value

    @classmethod
    def _advice(cls, key: str) -> str:
        """Say where a field that is not this model's belongs."""
        return ""

    @model_validator(mode="wrap")
    @classmethod
    def _only_known_fields(cls, value: Any, validate: Callable[[Any], Self]) -> Self:
        """Report an unknown field before all else: a misspelt one also shows as a missing one."""
        value = cls._expanded(value)
        try:
            return validate(value)
        except ValidationError:
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in value if isinstance(value, dict) else ():
                if key not in known:
                    advice = cls._advice(key) or nearest(key, known)
                    message = f"unknown field {shown(key)}.{advice} The fields are {', '.join(known)}."
                    raise Problem((key,), message) from None
            raise


def _problem(error: ValidationError) -> Problem:
    first = error.errors(include_url=False)[0]
    path, kind, context = first["loc"], first["type"], first.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, ValueError):
        return Problem((*path, *cause.path) if isinstance(cause, Problem) else path, str(cause))
    if kind == "missing":
        return Problem(path[:-1], f"the field {path[-1]!r} is missing. Add it.")
    if kind == "too_short":
        return Problem(path, "the list is empty. It needs at least one entry.")
    advice = unquoting(first["input"]) if kind == "int_type" else ""
    return Problem(path, f"{expected(_EXPECTED.get(kind) or str(context.get('expected')), first['input'])}{advice}")


def expected(what: str, value: object) -> ValueError:
    return ValueError(f"expected {what}, got {shown(value)}.")


def at_most(limit: int) -> BeforeValidator:
    """Return a check of a list's length. pydantic's own `max_length` looks at the entries first."""

    def check(value: object) -> object:
        if isinstance(value, list | dict) and len(value) > limit:
            raise ValueError(f"it has {len(value):,} entries, and the limit is {limit:,}.")
        return value

    return BeforeValidator(check)


def checked_name(value: object) -> str:
    if not isinstance(value, str):
        raise expected("a name in quotes", value)
    if len(value) > MAX_NAME_LENGTH:
        raise ValueError(f"the name has {len(value):,} characters, and the limit is {MAX_NAME_LENGTH:,}. Shorten it.")
    if not value.isascii() and any("\ud800" <= character <= "\udfff" for character in value):
        raise ValueError(f"the name {shown(value)} holds half of a surrogate pair, which is not text. Rename it.")
    return value


def _mode(value: object) -> PointwiseMode:
    if not isinstance(value, str):
        raise expected('a mode such as "FLOOR_MOD"', value)
    if value.lower() in _SHORTHANDS:
        raise ValueError(f"{shown(value)} is a method's shorthand, and not a mode. Write {_SHORTHANDS[value.lower()]}.")
    return PointwiseMode(value)


def _reduction_mode(value: object) -> ReductionMode:
    if not isinstance(value, str):
        raise expected('a reduction mode such as "ADD"', value)
    return ReductionMode(value)


def optional_type(value: object) -> DataType | None:
    if value is not None and not isinstance(value, str):
        raise expected('a type such as "float32"', value)
    return optional_dtype(value)


def _spellings(*names: str) -> list[str]:
    return list(dict.fromkeys(spelling for name in names for spelling in (name, name.lower(), name.upper())))


MODE_NAMES = _spellings(*PointwiseMode.__members__, *(op.function for op in OPS.values()))
TYPE_NAMES = _spellings(*map(str, DataType), *DataType.__members__, *ABBREVIATIONS)
NAME_SCHEMA = {"type": "string", "maxLength": MAX_NAME_LENGTH}

Name = Annotated[str, PlainValidator(checked_name), WithJsonSchema(NAME_SCHEMA)]
Mode = Annotated[PointwiseMode, PlainValidator(_mode), WithJsonSchema({"enum": MODE_NAMES})]
Reduction = Annotated[
    ReductionMode, PlainValidator(_reduction_mode), WithJsonSchema({"enum": _spellings(*ReductionMode.__members__)})
]
OptionalType = Annotated[DataType | None, PlainValidator(optional_type), WithJsonSchema({"enum": [*TYPE_NAMES, None]})]
Integer = Annotated[int, BeforeValidator(as_integer)]
Whole = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(as_integer)]
Nodes = Annotated[list[T], Field(min_length=1, max_length=MAX_NODES, fail_fast=True), at_most(MAX_NODES)]
"""A list with an entry for each node, or for some of them."""
Axes = Annotated[list[T], Field(max_length=MAX_RANK), at_most(MAX_RANK)]
