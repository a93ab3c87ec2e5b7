"""The op library's headers, put in place of a source's includes, so that one text is all that a compiler needs."""

import re
from functools import cache
from pathlib import Path

_DIRECTORY = Path(__file__).parent / "include"
_INCLUDE = re.compile(r'^#include "([\w/]+\.h)"$', re.MULTILINE)


def expanded(source: str) -> str:
    """Return a source with each include of the op library replaced by that header's text."""
    return _INCLUDE.sub(lambda found: _header(found[1]), source)


@cache
def _header(name: str) -> str:
    return expanded((_DIRECTORY / name).read_text(encoding="utf-8"))
