"""From a file's bytes to JSON values, and from a value's path back to its line."""

import json
import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from pwgraph._graph.formats.limits import MAX_BYTES, MAX_DIGITS, MAX_NESTING, MAX_NODES
from pwgraph._graph.formats.numbers import lost_in_float64
from pwgraph._graph.formats.problems import JsonPath, Problem, shown

_MOST_OBJECTS = 12 * MAX_NODES  # In cuDNN's forms, a node with its tensors and their values takes up to 11.
_STRING = re.compile(rb'"(?:[^"\\]++|\\.?)*+"?', re.DOTALL)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


class Unparsable(Exception):
    """Text that is not JSON."""

    def __init__(self, before: str, message: str) -> None:
        line, column = before.count("\n") + 1, len(before) - before.rfind("\n")
        super().__init__(f"line {line}, column {column}: {message}")


class _Refused(NamedTuple):
    """Stands in the parsed value for something wrong, as the parser's hooks are not told where they are."""

    message: str


def decoded(source: str | bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    size = len(source) if len(source) > MAX_BYTES or isinstance(source, bytes) else len(_utf8(source))
    if size > MAX_BYTES:
        raise too_large()
    try:
        text = source if isinstance(source, str) else source.decode(json.detect_encoding(source))
    except UnicodeDecodeError as error:
        message = f"this is not {error.encoding.upper()} text, and a graph is a JSON text. Save the file as UTF-8."
        raise Unparsable(error.object[: error.start].decode(error.encoding), message) from None
    return text.removeprefix("\ufeff")


def too_large() -> Problem:
    return Problem((), f"it is larger than the limit of {MAX_BYTES >> 20} MiB. Keep large arrays in .npy files.")


def parsed(text: str) -> Any:
    """Parse JSON. Refuse a repeated key and a number that a float64 would lose, and keep the sign of `-0`."""
    _check_brackets(text)
    refusals: list[_Refused] = []

    def refuse(message: str) -> _Refused:
        refusals.append(_Refused(message))
        return refusals[-1]

    def an_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        members = dict(pairs)
        if len(members) < len(pairs):
            [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
            members[key] = refuse(f"the key {shown(key)} comes more than once in this object. Keep one.")
        return members

    def an_integer(digits: str) -> object:
        if len(digits) > MAX_DIGITS:
            return refuse(f"this integer is longer than the limit of {MAX_DIGITS} digits.")
        return -0.0 if digits == "-0" else int(digits)

    def a_float(digits: str) -> object:
        number = float(digits)
        fault = lost_in_float64(digits, number)
        return refuse(fault) if fault else number

    try:
        value = json.loads(text, object_pairs_hook=an_object, parse_int=an_integer, parse_float=a_float)
    except json.JSONDecodeError as error:
        raise _syntax_error(text, error) from None
    if refusals:
        _raise_refusal(value, ())
    return value


def line_of(text: str, path: JsonPath) -> int:
    """Return the line of the value at a path in valid JSON, or of the nearest one on the way if it is missing."""
    position = _next_token(text, 0)
    for step in path:
        found = _member(text, position, step)
        if found is None:
            break
        position = found
    return text.count("\n", 0, position) + 1


def _member(text: str, position: int, step: str | int) -> int | None:
    if text[position] not in "[{":
        return None
    skip = json.JSONDecoder(parse_int=str).raw_decode
    keyed, index, found = text[position] == "{", 0, None
    position = _next_token(text, position + 1)
    while text[position] not in "]}":
        key: str | int = index
        if keyed:
            key, position = skip(text, position)
            position = _next_token(text, position)
        if key == step:
            found = position  # Of a repeated key, the last is the one to look at.
            if not keyed:
                break
        position, index = _next_token(text, skip(text, position)[1]), index + 1
    return found


def _next_token(text: str, position: int) -> int:
    gap = _BETWEEN_VALUES.match(text, position)
    return gap.end() if gap else position


def _utf8(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _check_brackets(text: str) -> None:
    """Check the nesting and the number of objects before the parser, which recurses and builds them all."""
    brackets = np.frombuffer(_STRING.sub(b"", _utf8(text)).translate(None, _NOT_BRACKETS), np.uint8)
    if (objects := np.count_nonzero(brackets == ord("{"))) > _MOST_OBJECTS:
        raise Problem((), f"it holds {objects:,} objects, far more than the limit of {MAX_NODES:,} nodes allows.")
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    # A depth passes the limit before it can wrap, unless it fell below zero, where the parser stops.
    depths = np.cumsum(steps, dtype=np.int8)
    too_deep = depths > MAX_NESTING
    if too_deep.any() and depths[: too_deep.argmax()].min() >= 0:
        raise Problem((), f"lists and objects are nested deeper than the limit of {MAX_NESTING}. List the nodes flat.")


def _raise_refusal(value: object, path: JsonPath) -> None:
    if isinstance(value, _Refused):
        raise Problem(path, value.message)
    if isinstance(value, dict | list):
        for step, member in value.items() if isinstance(value, dict) else enumerate(value):
            _raise_refusal(member, (*path, step))


def _syntax_error(text: str, error: json.JSONDecodeError) -> Unparsable:
    position, rest, before = error.pos, text[error.pos : error.pos + 20], text[: error.pos].rstrip()
    if not text.strip():
        cause = "it is empty"
    elif "trailing comma" in error.msg or (before.endswith(",") and rest.startswith(("]", "}"))):
        position, cause = text.rindex(",", 0, position + 1), "a trailing comma. Remove it"
    elif rest.startswith(("//", "/*", "#")):
        cause = "JSON has no comments. Remove this one"
    elif rest.startswith("```"):
        cause = "this is a Markdown code fence. Remove the lines of backticks"
    elif rest.startswith(("'", "\u2018", "\u201c", "\u201d")):
        cause = 'strings go in straight double quotes, as in "x"'
    elif not rest:
        cause = "it ends too early. Close every bracket, or see whether the file was cut off"
    elif error.msg == "Extra data":
        cause = "more text follows the graph's closing bracket. A file holds one graph"
    elif rest.startswith(("True", "False", "None")):
        cause = "write true, false and null instead of Python's True, False and None"
    else:
        fault = error.msg.removesuffix(" at").removesuffix(" starting")
        cause = f"{fault[0].lower()}{fault[1:]} at {shown(rest.splitlines()[0] or rest[0])}"
    return Unparsable(text[:position], f"not valid JSON: {cause}.")
