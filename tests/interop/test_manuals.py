"""The manuals' examples run, and print what they show."""

import doctest
import re
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["fuse.md", "pytorch.md", "other-arrays.md"])
def test_examples(name):
    text = (Path(__file__).parents[2] / "docs" / name).read_text(encoding="utf-8")
    examples = doctest.DocTestParser().get_doctest(re.sub(r"(?m)^```.*", "", text), {}, name, name, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert attempted and not failed
