"""Runs a page's examples, and compares what they print with what the page shows. `...` stands for any text."""

import doctest
import io
import re
import shlex
import subprocess
import sys
from unittest.mock import patch

import pytest

from pwgraph import Graph
from pwgraph._cli import main


def run_python(block, names):
    """A session with `>>>`, or a plain script."""
    if not re.search(r"^>>> ", block.text, re.M):
        exec(compile("\n" * block.line + block.text, block.page, "exec"), names)
        return
    session = doctest.DocTestParser().get_doctest(block.text, names, block.page.name, str(block.page), block.line)
    session.globs = names
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(session, out=report.append, clear_globs=False).failed, "".join(report)


def run_pwgraph(arguments):
    printed = io.StringIO()
    with (
        patch.multiple(sys, argv=["pwgraph", *arguments], stdout=printed, stderr=printed),
        pytest.raises(SystemExit) as exit,
    ):
        main()
    return exit.value.code, printed.getvalue()


def run_interpreter(arguments):
    done = subprocess.run([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    return done.returncode, done.stdout


def run_commands(block, names):
    """Each starts with `$ pwgraph` or `$ python`."""
    for example in re.split(r"^\$ ", block.text, flags=re.M)[1:]:
        line, _, shown = example.partition("\n")
        program, *arguments = shlex.split(line, comments=True)
        status, printed = {"pwgraph": run_pwgraph, "python": run_interpreter}[program](arguments)
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"{line}\n{printed}"
        assert status == (2 if shown.startswith("pwgraph: ") else 0), line


def load_graph(block, names):
    Graph.from_json(block.text)


RUNNERS = {"python": run_python, "pycon": run_python, "console": run_commands, "json": load_graph}
"""By a block's language. `sh` and `text` are not run."""


def run(blocks):
    """In order, and with one set of names."""
    names = {"__name__": "__main__"}
    for block in blocks:
        RUNNERS[block.language](block, names)
