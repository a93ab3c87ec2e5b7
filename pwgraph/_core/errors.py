"""The exceptions that pwgraph raises, and help with wording them."""

import sys
import warnings
from collections.abc import Iterable


class Error(Exception):
    """The base of every error that pwgraph raises."""

    __module__ = "pwgraph"


class GraphError(Error, ValueError):
    """A wrong graph, or data that does not fit it."""

    __module__ = "pwgraph"
    _node: int | None = None


def at_node(node: int, message: str) -> GraphError:
    """Return an error that knows the index of the node at fault, so that a file's reader can point to it."""
    error = GraphError(message)
    error._node = node
    return error


class FormatError(Error, ValueError):
    """A wrong graph file."""

    __module__ = "pwgraph"


class NotSupportedError(Error):
    """A valid request that the chosen backend, or this machine, cannot run."""

    __module__ = "pwgraph"


class BackendError(Error):
    """A compiler, driver or library failed on a request that it had accepted."""

    __module__ = "pwgraph"


WARNINGS = [0]
"""Holds how many warnings there have been."""


def warn(message: str) -> None:
    """Warn at the first line outside pwgraph, where the user can act on it."""
    WARNINGS[0] += 1
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "pwgraph":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, UserWarning, stacklevel=level)


def one_line(error: BaseException) -> str:
    """Return the start of another library's message, to quote inside one of ours."""
    return " ".join(str(error).split())[:300]


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, as in "1 node" and "2 nodes"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def printable(text: str) -> str:
    """Return the text with control and invisible characters, newlines too, written as escapes."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def closest(word: object, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the choice nearest to a misspelt word, in any case."""
    import difflib

    by_folded = {choice.casefold(): choice for choice in choices}
    near = difflib.get_close_matches(str(word).casefold(), by_folded, n=1, cutoff=cutoff)
    return by_folded[near[0]] if near else None


def suggestion(word: object, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that offers the closest choice, or "" if none is close."""
    near = closest(word, choices)
    return "" if near is None else f" Did you mean {near!r}?"
