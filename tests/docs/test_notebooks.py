"""The notebooks run, and read well as stored. `python -m tests.docs.test_notebooks [FILE]...` stores them anew."""

import os
import re
import sys
from pathlib import Path
from unittest.mock import patch

import nbformat
import pytest
from nbclient import NotebookClient

from tests.docs.pages import NOTEBOOKS, ROOT

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def executed(path):
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(
        notebook, record_timing=False, coalesce_streams=True, resources={"metadata": {"path": path.parent}}
    )
    with patch.dict(os.environ, PYTHONPATH=os.pathsep.join(filter(None, [str(ROOT), os.getenv("PYTHONPATH")]))):
        os.environ.pop("MPLBACKEND", None)
        return client.execute()


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def pictures(notebook):
    """The kinds of picture that each cell shows."""
    return [
        [kind for output in cell.outputs for kind in output.get("data", ()) if kind.startswith("image/")]
        for cell in code_cells(notebook)
    ]


@each_notebook
@pytest.mark.slow
def test_it_runs_and_draws_the_pictures_that_are_stored(path):
    assert pictures(executed(path)) == pictures(nbformat.read(path, as_version=4))


@each_notebook
def test_it_is_stored_after_one_clean_run(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert any("image/png" in kinds for kinds in pictures(notebook))
    for output in (output for cell in cells for output in cell.outputs):
        assert output.output_type != "error" and output.get("name") != "stderr"
        texts = [output.get("text", ""), *(x for kind, x in output.get("data", {}).items() if kind.startswith("text/"))]
        assert not re.findall(r"(?<![\w.<])/\w+/[\w./-]+", "\n".join(texts)), "it shows an absolute path"


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or NOTEBOOKS):
        nbformat.write(executed(path), path)
