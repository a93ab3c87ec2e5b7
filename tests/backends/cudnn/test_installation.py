"""What is said about an installation of cuDNN, and what is done for one. The libraries are stand-ins."""

import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import pwgraph
from pwgraph._backends.choice import backend_named
from pwgraph._backends.cudnn import frontend, installation
from pwgraph._backends.cudnn.blueprint import EnginePlan
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._backends.cupy_backend import CupyBackend
from pwgraph._core.views import gpu
from tests.backends.cudnn.stand_ins import whole_kernel

FRONTEND = """
__version__ = "1.35.1"
class pygraph: ...
def backend_version(): return 92700
"""


def fail(message):
    def raiser(*arguments):
        raise RuntimeError(message)

    return raiser


@pytest.fixture
def install(monkeypatch, tmp_path):
    """Makes a text the module `cudnn`, beside a CuPy without a device."""

    def install(text, load=None):
        (tmp_path / "cudnn.py").write_text(text)
        runtime = SimpleNamespace(is_hip=False, getDevice=fail("no device"), getDeviceProperties=fail("no device"))
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(sys.modules, "cudnn", None)
        monkeypatch.delitem(sys.modules, "cudnn")
        monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
        pathfinder = SimpleNamespace(load_nvidia_dynamic_lib=load or fail("no such library"))
        monkeypatch.setitem(sys.modules, "cuda.pathfinder", pathfinder)
        monkeypatch.setattr(CupyBackend, "unavailable", lambda self: None)
        monkeypatch.setattr(installation, "find", installation.find.__wrapped__)

    return install


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (
            "raise ModuleNotFoundError(name='cudnn')",
            "nvidia-cudnn-frontend is not installed. Install pwgraph[cudnn] and nvidia-cudnn-cu13",
        ),
        ("raise OSError('libcudnn.so: cannot open')", "does not import (libcudnn.so: cannot open)"),
        (
            FRONTEND + "def backend_version(): raise RuntimeError('no library')",
            "libcudnn does not load (no library). Install nvidia-cudnn-cu13 (with pwgraph[cuda12], nvidia-cudnn-cu12)",
        ),
        (FRONTEND, "cannot create a handle (no device)"),
        (FRONTEND + "def backend_version(): return 92000", "9.20.0 is loaded. Upgrade nvidia-cudnn-cu13"),
        (FRONTEND + "__version__ = '1.9.0'", "nvidia-cudnn-frontend 1.9.0 is too old: 1.35 or later"),
        ("", "cudnn.py, which is not nvidia-cudnn-frontend"),
        ("from pwgraph.compat import *", "cudnn.py, which is not nvidia-cudnn-frontend"),
    ],
)
def test_a_broken_install_is_a_reason(text, reason, install):
    install(text)
    assert reason in pwgraph.probe().reason("cudnn", "mod")
    assert backend_named("cudnn").versions() == {}


def test_libcudart_is_loaded_for_the_frontend(install):
    loaded = []
    install(FRONTEND, loaded.append)
    assert installation.find().version == 92700 and loaded == ["cudart"]


def test_the_extra_brings_a_frontend_that_is_accepted():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    major, minor = installation.OLDEST_FRONTEND
    assert project["optional-dependencies"]["cudnn"] == [f"nvidia-cudnn-frontend>={major}.{minor}"]


def test_a_plan_is_shared_only_where_the_attributes_have_the_same_bits(monkeypatch):
    built = []
    monkeypatch.setattr(frontend, "can_name", lambda cudnn, blueprint: True)
    monkeypatch.setattr(
        frontend, "build", lambda *arguments: built.append(arguments) or EnginePlan(len(built), 0, None)
    )
    found = installation.Installation(MagicMock(), MagicMock())

    def engine(clip):
        graph = pwgraph.Graph()
        graph.relu(np.ones(8, np.float32), lower_clip=-1.0, upper_clip=clip)
        [part] = lower(whole_kernel(graph)[0])
        return found.build(part.blueprint, gpu(0))[0]

    assert [engine(clip) for clip in (0.0, -0.0, 0.0)] == [1, 2, 1]
