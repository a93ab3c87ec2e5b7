"""How a tensor's name is spelt in a file.

Two kinds of string are not names: a label such as `%3`, which stands for an unnamed result, and a number such as `inf`.
A tensor that is really called so is written with one more `%` in front.
"""

import re

from pwgraph._graph.formats.numbers import NON_FINITE

_LABEL = re.compile(r"%[0-9]+")
_NEEDS_ESCAPE = re.compile(rf"%*(?:{_LABEL.pattern}|{NON_FINITE.pattern})", NON_FINITE.flags)


def label(number: int) -> str:
    return f"%{number}"


def is_label(spelling: str) -> bool:
    return _LABEL.fullmatch(spelling) is not None


def spelling_of(name: str) -> str:
    return f"%{name}" if _NEEDS_ESCAPE.fullmatch(name) else name


def name_of(spelling: str) -> str:
    """Return the name that a spelling stands for, which is empty for a label."""
    if is_label(spelling):
        return ""
    return spelling.removeprefix("%") if _NEEDS_ESCAPE.fullmatch(spelling) else spelling
