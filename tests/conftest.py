"""Tests skip by the probe, with its reason, and in no other way."""

import importlib.util
import os
import shutil

import pytest

import pwgraph
from pwgraph._runtime import executable_for

# Tests that only inspect generated code or files are collected where their tool is installed.
INSPECTORS = {
    "clang": shutil.which("clang-19"),
    "ziglang": importlib.util.find_spec("ziglang"),
    "arm-g++": shutil.which("aarch64-linux-gnu-g++"),
    "nvrtc": importlib.util.find_spec("cuda") and importlib.util.find_spec("cuda.bindings"),
    "cudnn-frontend": importlib.util.find_spec("cudnn"),
    "jsonschema": importlib.util.find_spec("jsonschema"),
}


@pytest.fixture
def _fresh_plans():
    """Keep a test from sharing compiled plans with others, which may have had another compiler."""
    executable_for.cache_clear()
    yield
    executable_for.cache_clear()


@pytest.fixture
def _fresh_dynamo():
    importlib.import_module("torch").compiler.reset()


def pytest_addoption(parser):
    parser.addoption("--require", default="", help="backends and compilers (cupy,clang) whose absence fails the run")
    parser.addoption("--all-targets", action="store_true", help="also run slow tests and other targets', as CI does")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(backend, mode=None, data_type=None): skip unless the probe supports it")
    config.addinivalue_line("markers", "inspector(name): the compiler that the test inspects code with")
    config.addinivalue_line("markers", "other_target: it builds for another machine, only with --all-targets")
    config.addinivalue_line("markers", "slow: where there is no GPU, it runs only with --all-targets")
    os.environ.pop("PWGRAPH_BACKEND", None)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or JAX takes most of a GPU for itself
    os.environ.setdefault("PWGRAPH_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pwgraph"))


def pytest_sessionstart(session):
    for name in filter(None, session.config.getoption("--require").split(",")):
        reason = (not INSPECTORS[name] and "not installed") if name in INSPECTORS else pwgraph.probe().reason(name)
        if reason:
            pytest.exit(f"--require {name}: {reason}", returncode=pytest.ExitCode.TESTS_FAILED)


def pytest_report_header():
    return [f"{name} is not installed, so its tests are left out" for name, found in INSPECTORS.items() if not found]


def pytest_collection_modifyitems(config, items):
    absent = {item for item in items for mark in item.iter_markers("inspector") if not INSPECTORS[mark.args[0]]}
    if not config.getoption("--all-targets"):
        left_out = ["other_target", "slow"] if pwgraph.probe().reason("cupy") else ["other_target"]
        absent |= {item for item in items if any(map(item.get_closest_marker, left_out))}
    config.hook.pytest_deselected(items=list(absent))
    items[:] = [item for item in items if item not in absent]


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        reason = pwgraph.probe().reason(*mark.args, **mark.kwargs)
        if reason:
            pytest.skip(f"{mark.args[0]}: {reason}")


@pytest.fixture
def jax_on_the_cpu():
    """NumPy's arrays and the `numpy` backend meet only arrays on the host."""
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield
