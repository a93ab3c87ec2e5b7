"""Every example in the README and the docs runs, and gives what it shows."""

import os
import shutil

import pytest

from tests.docs import examples
from tests.docs.pages import PAGES, ROOT, blocks_of, name_of


def readings():
    """A page's examples that run anywhere; and for each backend that others need, those as well."""
    for page in PAGES:
        blocks = [block for block in blocks_of(page) if block.language in examples.RUNNERS]
        for needs in dict.fromkeys(block.needs for block in blocks):
            yield pytest.param(
                [block for block in blocks if block.needs in (None, needs)],
                id=f"{name_of(page)}-{needs}" if needs else name_of(page),
                marks=[pytest.mark.needs(needs)] if needs else [],
            )


@pytest.fixture
def folder_with_samples(monkeypatch, tmp_path):
    shutil.copytree(ROOT / "samples", tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


@pytest.mark.usefixtures("folder_with_samples")
@pytest.mark.parametrize("blocks", list(readings()))
def test_a_pages_examples_give_what_they_show(blocks):
    examples.run(blocks)


def test_no_block_is_passed_over_by_a_slip():
    languages = {*examples.RUNNERS, "sh", "text", ""}
    assert not [block for page in PAGES for block in blocks_of(page) if block.language not in languages]


@pytest.mark.parametrize(
    "text",
    [
        "```pycon\n>>> 1 + 1\n3\n```",
        "```python\nx = 1\n```\n```python\nassert x == 2\n```",
        '```console\n$ python -c "print(2)"\n3\n```',
    ],
    ids=["session", "script", "command"],
)
def test_a_wrong_example_fails(text, tmp_path):
    (tmp_path / "page.md").write_text(text)
    with pytest.raises(AssertionError):
        examples.run(blocks_of(tmp_path / "page.md"))
