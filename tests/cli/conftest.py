"""Runs the command line in this process, in an empty folder."""

import sys
from typing import NamedTuple

import pytest

from pwgraph._cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["pwgraph", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit:
            main()
        return Outcome(exit.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def succeeds(command):
    """Gives standard output."""

    def run(*arguments):
        outcome = command(*arguments)
        assert outcome.status == 0, outcome.err
        return outcome.out

    return run


@pytest.fixture
def fails(command):
    """For a user's mistake. Gives the one line on standard error."""

    def run(*arguments):
        outcome = command(*arguments)
        assert (outcome.status, outcome.out) == (2, "")
        [message] = outcome.err.splitlines()
        assert message.startswith("pwgraph: ") and message.isprintable()
        return message

    return run
