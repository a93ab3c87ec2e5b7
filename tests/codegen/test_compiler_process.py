"""The C++ compiler as a process that may hang, die or meet a fork, and the libraries that it leaves loaded."""

import gc
import multiprocessing
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import pwgraph
from pwgraph import BackendError
from pwgraph._backends import cpu_backend
from pwgraph._codegen.compilers import cxx, library, process
from pwgraph._runtime import executable_for
from tests.support.bits import assert_same_bits
from tests.support.modes import traced

pytestmark = [
    pytest.mark.needs("cpu"),
    pytest.mark.usefixtures("_fresh_plans"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]
PATIENCE = 120
"""In seconds. Only a test that fails waits this long."""
FORK = multiprocessing.get_context("fork")
X = np.float32([-7, 7])


@pytest.fixture
def wrapped(tmp_path, monkeypatch):
    """Make the compiler a script that runs some shell code in `tmp_path` first, and give it an empty cache."""
    real = cxx.find_compiler()

    def wrap(script):
        path = tmp_path / "compiler"
        path.write_text(f'#!/bin/sh\ncd "{tmp_path}"\n{script}\nexec {" ".join(real.command)} "$@"\n')
        path.chmod(0o755)
        monkeypatch.setenv("CXX", str(path))
        monkeypatch.setenv("PWGRAPH_CACHE_DIR", str(tmp_path / "cache"))

    return wrap


def remainder():
    return traced(lambda _, x: x % 3).compile("cpu")(X).tolist()


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_pool_that_is_forked_during_a_build_blocks_neither_the_build_nor_its_own(wrapped, tmp_path):
    wrapped("if rm pause 2>/dev/null; then touch paused; until [ -e resume ]; do sleep 0.01; done; fi")
    cxx.find_compiler()
    (tmp_path / "pause").touch()
    with ThreadPoolExecutor(1) as thread:
        first_call = thread.submit(remainder)
        wait_until((tmp_path / "paused").exists)
        with FORK.Pool(1) as pool:
            try:
                assert pool.apply_async(remainder).get(PATIENCE) == [2, 1]
            finally:
                (tmp_path / "resume").touch()
            assert first_call.result(PATIENCE) == [2, 1]


def test_a_fork_waits_until_the_compiler_has_started(monkeypatch):
    """A child that is forked within `Popen` would inherit the pipe that `Popen` waits on."""
    events, starting, start = [], threading.Event(), subprocess.Popen

    def slow_start(*arguments, **options):
        starting.set()
        time.sleep(0.2)
        child = start(*arguments, **options)
        events.append("started")
        return child

    monkeypatch.setattr(subprocess, "Popen", slow_start)
    with ThreadPoolExecutor(1) as thread:
        printed = thread.submit(process.run, ["echo", "done"], {})
        assert starting.wait(PATIENCE)
        with FORK.Pool(1):
            events.append("forked")
            assert printed.result(PATIENCE) == "done\n"
    assert events == ["started", "forked"]


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_compiler_that_hangs_is_stopped_with_its_children(wrapped, tmp_path, monkeypatch):
    wrapped("if rm hang 2>/dev/null; then sleep 600 & echo $! >child; wait; fi")
    cxx.find_compiler()
    (tmp_path / "hang").touch()
    with monkeypatch.context() as patch:
        patch.setattr(process, "MAX_SECONDS", 1)
        with pytest.raises(BackendError, match="had not finished after 1 seconds"):
            remainder()
    wait_until(lambda: has_ended(int((tmp_path / "child").read_text())))
    assert remainder() == [2, 1]


def test_a_compiler_that_hangs_in_its_trial_is_waited_for_once(wrapped, tmp_path, monkeypatch):
    wrapped('case "$*" in *-shared*) echo >>builds; sleep 600;; *) echo 1.0; exit;; esac')
    monkeypatch.setattr(process, "MAX_SECONDS", 1)
    assert "had not finished" in pwgraph.probe().reason("cpu")
    assert traced(lambda _, x: x % 3).compile()(X).tolist() == [2, 1]
    assert (tmp_path / "builds").read_text() == "\n"


@pytest.mark.parametrize("death", ["kill -9 $$", "exit 1"], ids=["the driver", "a program that the driver started"])
@pytest.mark.parametrize("builds", [1, 2, 3])
def test_trial_builds_that_are_killed_do_not_lower_the_target(wrapped, death, builds):
    best = cxx.find_compiler().target
    builds = min(builds, len(cxx._TARGETS) + 1)
    wrapped(f'case "$*" in *-shared*) echo >>builds; [ $(wc -l <builds) -gt {builds} ] || {death};; esac')
    assert cxx.find_compiler().target == best


def test_a_lower_target_is_not_kept_for_later_processes(wrapped, tmp_path):
    best = cxx.find_compiler().target
    wrapped('case "$*" in *=native*) [ -e recovered ] || kill -9 $$;; esac')
    assert cxx.find_compiler().target == ()
    (tmp_path / "recovered").touch()
    cxx._find.cache_clear()
    assert cxx.find_compiler().target == best


def test_six_threads_start_the_compiler_as_often_as_one(wrapped, tmp_path):
    wrapped("echo >>calls")
    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(lambda _: remainder(), range(6))) == [[2, 1]] * 6
    assert len((tmp_path / "calls").read_text()) == 3  # the version, the trial and the kernel


@pytest.mark.parametrize("command", ["'unclosed", "\\"])
def test_a_malformed_cxx_is_a_reason(monkeypatch, command):
    monkeypatch.setenv("CXX", command)
    assert "is not a command" in pwgraph.probe().reason("cpu")


def mapped_under(folder):
    return {x.path for x in psutil.Process(os.getpid()).memory_maps() if Path(x.path).is_relative_to(folder)}


def test_unused_libraries_do_not_pile_up_between_collections(tmp_path, monkeypatch):
    built = cxx.find_compiler().build('extern "C" void function() {}')
    monkeypatch.setattr(library, "_LOADS_PER_COLLECTION", 10)
    gc.disable()
    try:
        for number in range(25):
            (tmp_path / f"{number}.so").write_bytes(built)
            library.load(tmp_path / f"{number}.so")["function"]()
        assert 0 < len(mapped_under(tmp_path)) <= 10
    finally:
        gc.enable()


def test_a_kernel_is_unloaded_when_nothing_uses_it(wrapped, tmp_path):
    def loaded():
        executable_for.cache_clear()
        cpu_backend._entry_point.cache_clear()
        gc.collect()
        return mapped_under(tmp_path)

    wrapped("")
    # The first has a table, which outlives it, and the second has constants that are symbols.
    kept, dropped = traced(lambda g, x: g.exp(x)).compile("cpu"), traced(lambda g, x: g.sin(x)).compile("cpu")
    half = X.astype(np.float16)
    before = kept(half), dropped(X)
    assert len(loaded()) == 2
    del dropped
    assert len(loaded()) == 1
    assert_same_bits(kept(half), before[0])
    del kept
    assert not loaded()
    assert_same_bits(traced(lambda g, x: g.sin(x)).compile("cpu")(X), before[1])
