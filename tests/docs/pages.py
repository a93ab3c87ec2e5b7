"""The project's Markdown pages, and the blocks of code in them."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "samples" / "README.md"]
NOTEBOOKS = sorted(ROOT.glob("notebooks/*.ipynb"))

FENCED = re.compile(r"^(?:<!-- needs: (?P<needs>\S+) -->\n+)?```(?P<language>\w*)\n(?P<text>.*?)^```", re.M | re.S)


class Block(NamedTuple):
    page: Path
    line: int
    """The number of lines before its text."""
    language: str
    text: str
    needs: str | None
    """The backend that a comment above it names, as in `<!-- needs: cupy -->`."""


def blocks_of(page):
    text = page.read_text("utf-8")
    return [
        Block(page, text.count("\n", 0, found.start("text")), *found.group("language", "text", "needs"))
        for found in FENCED.finditer(text)
    ]


def name_of(page):
    return page.relative_to(ROOT).as_posix()
