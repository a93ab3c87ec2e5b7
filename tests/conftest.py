"""Tests skip by the probe, with its reason, and in no other way."""

import os

import pytest

import pwgraph


def pytest_addoption(parser):
    parser.addoption("--require", default="", help="backends, such as cupy,cudnn, whose absence fails the run")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(backend, mode=None, data_type=None): skip unless the probe supports it")
    os.environ.pop("PWGRAPH_BACKEND", None)
    os.environ.setdefault("PWGRAPH_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pwgraph"))


def pytest_sessionstart(session):
    for backend in filter(None, session.config.getoption("--require").split(",")):
        reason = pwgraph.probe().reason(backend)
        if reason:
            pytest.exit(f"--require {backend}: {reason}", returncode=pytest.ExitCode.TESTS_FAILED)


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        reason = pwgraph.probe().reason(*mark.args, **mark.kwargs)
        if reason:
            pytest.skip(f"{mark.args[0]}: {reason}")
