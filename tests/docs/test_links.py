"""Links in the pages and the notebooks lead to a file of the project, and to a heading in it."""

import json
import re

import pytest

from tests.docs.pages import FENCED, NOTEBOOKS, PAGES, ROOT, name_of


def prose_of(path):
    text = path.read_text("utf-8")
    if path.suffix == ".ipynb":
        text = "\n".join("".join(c["source"]) for c in json.loads(text)["cells"] if c["cell_type"] == "markdown")
    return FENCED.sub("", text)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose_of(page)))


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS, ids=name_of)
def test_links_resolve(page):
    for link in links_of(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        assert target.exists() and target.is_relative_to(ROOT.resolve()), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_samples_page_lists_every_notebook():
    assert {f"../{name_of(path)}" for path in NOTEBOOKS} <= set(links_of(ROOT / "samples" / "README.md"))
