"""What is wrong with a file, and where. Text from a file enters a message only through `repr`."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias

from pwgraph._core.errors import GraphError, suggestion

JsonPath: TypeAlias = tuple[str | int, ...]
"""The keys and indices that lead to a JSON value."""

_SHOWN_LENGTH = 80
_MOST_CHOICES = 5000


class Problem(ValueError):
    """Becomes a `FormatError` once the file's name and the line are added."""

    def __init__(self, path: JsonPath, message: str) -> None:
        super().__init__(message)
        self.path = path


@contextmanager
def at(path: JsonPath) -> Iterator[None]:
    """Give a path to what the graph's own checks refuse."""
    try:
        yield
    except GraphError as error:
        raise Problem(path, str(error)) from None


def path_text(path: JsonPath) -> str:
    """Return a path as text, as in `nodes[2].mode`."""
    steps = (
        f".{step}" if isinstance(step, str) and step.isascii() and step.isidentifier() else f"[{shown(step)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def shown(value: object) -> str:
    """Return a JSON value, short and free of control characters."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    text = repr(value)
    return text if len(text) <= _SHOWN_LENGTH else f"{text[:_SHOWN_LENGTH]}..."


def unquoting(value: object) -> str:
    """Return advice, with a leading space, for a number in quotes, and "" for any other value."""
    if not isinstance(value, str):
        return ""
    try:
        float(value)
    except ValueError:
        return ""
    return " Write a number without quotes."


def nearest(word: object, choices: Iterable[object]) -> str:
    """Return `suggestion`, or "" if the search would be long."""
    short = [choice for choice in choices if isinstance(choice, str) and len(choice) <= _SHOWN_LENGTH]
    return suggestion(str(word)[:_SHOWN_LENGTH], short) if len(short) <= _MOST_CHOICES else ""
