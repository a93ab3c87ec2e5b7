"""The examples in the manuals of graph files and of the command line run, and give what they show."""

import doctest
import re
import shlex
import subprocess
import sys
from pathlib import Path

from pwgraph import Graph
from tests.formats.support import ROOT


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text("utf-8"), re.M | re.S)
    assert found
    return found


def test_the_file_format(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    session = doctest.DocTestParser().get_doctest("".join(blocks("file-format.md", "pycon")), {}, "manual", None, 0)
    assert not doctest.DocTestRunner(verbose=False).run(session).failed
    for text in blocks("file-format.md", "json"):
        Graph.from_json(text)


def test_the_command_line(command):
    Path("samples").symlink_to(ROOT / "samples")
    for example in re.split(r"^\$ ", "".join(blocks("command-line.md", "console")), flags=re.M)[1:]:
        line, _, shown = example.partition("\n")
        program, *arguments = shlex.split(line)
        if program == "python":
            printed = subprocess.check_output([sys.executable, *arguments], text=True)
        else:
            printed = "".join(command(*arguments)[1:])
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"{line}\n{printed}"
