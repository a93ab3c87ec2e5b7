"""What older releases of the dependencies got wrong. `scripts/check-versions` runs this on the lowest ones allowed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pwgraph


@pytest.mark.parametrize("command", ["", "run", "explain", "validate", "probe", "bench", "audit"])
def test_every_command_has_help(command):
    arguments = [sys.executable, "-m", "pwgraph", *command.split(), "--help"]
    done = subprocess.run(arguments, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith(f"Usage: pwgraph {command}")


def test_a_dlpack_out_is_writable():
    values = np.zeros(2)
    out = type("Producer", (), {"__dlpack__": values.__dlpack__, "__dlpack_device__": values.__dlpack_device__})()
    assert pwgraph.floor_mod(np.float64([-7, 7]), 3, out=out) is out
    assert values.tolist() == [2, 1]
