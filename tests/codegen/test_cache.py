"""The disk cache, and what is and is not compiled again."""

import errno
import os
import pwd
import shutil
import stat
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from pwgraph import BackendError, Graph
from pwgraph._codegen import cache
from pwgraph._codegen.compilers import cxx, nvrtc
from pwgraph._codegen.threads import POOLS
from tests.support.bits import assert_same_bits

BACKENDS = [pytest.param(name, marks=pytest.mark.needs(name)) for name in ("cpu", "cupy")]

PROGRAM = """
import subprocess, sys
import numpy as np
from pwgraph import Graph
from pwgraph._codegen.compilers import nvrtc
if "warm" in sys.argv:
    from pwgraph._codegen.compilers import cxx
    cxx._run = nvrtc.build = None
g = Graph()
g.floor_mod(np.float32([-7, 7]), np.float32([3, -3]))
print(g.execute(backend=sys.argv[1]).tolist())
"""


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("PWGRAPH_CACHE_DIR", str(tmp_path / "not" / "yet"))
    monkeypatch.setattr(cache, "_TEMPORARY", {})
    return tmp_path / "not" / "yet" / "kernels"


def run_processes(count, *arguments):
    command, folder = [sys.executable, "-c", PROGRAM, *arguments], Path(__file__).parents[2]
    running = [subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) for _ in range(count)]
    assert [process.communicate()[0] for process in running] == ["[2.0, -2.0]\n"] * count


@pytest.mark.parametrize("backend", BACKENDS)
def test_processes_share_a_cache_that_is_cold_then_warm_then_truncated(root, backend):
    run_processes(4, backend)
    run_processes(1, backend, "warm")
    files = [path for path in root.rglob("*") if path.is_file()]
    assert files
    for path in files:
        assert path.suffix != ".partial"
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    run_processes(1, backend)
    run_processes(1, backend, "warm")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_new_size_or_scalar_value_compiles_nothing(monkeypatch, backend):
    def check(size, constant, number):
        x, graph = np.arange(size) - 5, Graph()
        graph.floor_mod(x, constant) // graph.tensor(name="n")
        assert_same_bits(graph.execute({"n": number}, backend=backend), x % constant // number)

    check(100, 7, 3)
    if backend == "cpu":  # The first long call would load the pool of threads, which is no kernel.
        POOLS.load(cxx.find_compiler())
    monkeypatch.setattr(cache, "fetch", None)
    for size, constant, number in [(1, 5, 2), (101, -9, 4), (70_001, 2**40, -11)]:
        check(size, constant, number)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_interrupted_compile_leaves_nothing_and_the_next_call_works(root, monkeypatch, backend):
    def interrupt(*_):
        raise KeyboardInterrupt

    x, graph = np.int16([5, -9]), Graph()
    graph.sign(graph.neg(graph.abs(graph.neg(x))))
    graph.explain(backend=backend)
    with monkeypatch.context() as patch:
        patch.setattr(cxx, "_run", interrupt)
        patch.setattr(nvrtc, "build", interrupt)
        with pytest.raises(KeyboardInterrupt):
            graph.execute(backend=backend)
    assert not list(root.rglob("*.partial"))
    assert graph.execute(backend=backend).tolist() == [-1, -1]


def test_it_is_private(root):
    path = cache.fetch("key", ".bin", lambda: b"code")
    assert path.read_bytes() == b"code"
    assert not any(stat.S_IMODE(part.stat().st_mode) & 0o077 for part in (root, path.parent, path))


def test_a_folder_that_others_can_write_is_not_trusted(root):
    cache.fetch("shared", ".bin", lambda: b"planted")
    root.chmod(0o777)
    with pytest.warns(UserWarning, match="other users can write"):
        assert cache.fetch("shared", ".bin", lambda: b"ours").read_bytes() == b"ours"


def test_a_folder_that_cannot_be_made_gives_a_temporary_one(tmp_path):
    (tmp_path / "not").write_text("a file in the way")
    with pytest.warns(UserWarning, match="PWGRAPH_CACHE_DIR"):
        assert cache.fetch("blocked", ".bin", lambda: b"code").read_bytes() == b"code"


@pytest.mark.parametrize("setting", ["", "~/kernels", "~nobody-at-all/kernels"])
def test_without_a_home_directory_it_is_a_temporary_one(tmp_path, monkeypatch, setting):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PWGRAPH_CACHE_DIR", setting)
    monkeypatch.delenv("HOME", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.warns(UserWarning, match="home directory.*Set PWGRAPH_CACHE_DIR"):
        assert cache.fetch("homeless", ".bin", lambda: b"code").read_bytes() == b"code"
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore:the kernel cache")
@pytest.mark.parametrize("deleted", ["its own", "the one for all temporary files", "its own, which another remakes"])
def test_a_temporary_folder_that_is_deleted_is_made_again(tmp_path, monkeypatch, deleted):
    (tmp_path / "not").write_text("a file in the way")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    own = cache.fetch("first", ".bin", lambda: b"first").parents[2]
    shutil.rmtree(own if deleted.startswith("its own") else tempfile.tempdir)
    if deleted.endswith("remakes"):
        own.mkdir()
        own.chmod(0o777)
    path = cache.fetch("second", ".bin", lambda: b"second")
    assert path.read_bytes() == b"second" and not path.is_relative_to(own)
    assert cache.fetch("second", ".bin", None) == path


@pytest.mark.filterwarnings("error")
def test_a_cache_that_is_deleted_during_a_build_is_made_again(root):
    path = cache.fetch("key", ".bin", lambda: shutil.rmtree(root.parent) or b"code")
    assert path.read_bytes() == b"code" and path.is_relative_to(root)


def test_threads_that_need_one_entry_build_it_once_and_others_do_not_wait(monkeypatch):
    builds, asked, digest = [], threading.Semaphore(0), cache._digest
    monkeypatch.setattr(cache, "_digest", lambda content: (content == b"one" and asked.release()) or digest(content))

    def build():
        builds.append(threading.get_ident())
        assert all(asked.acquire(timeout=60) for _ in range(6))
        return threads.submit(cache.fetch, "another", ".bin", lambda: b"code").result(60).read_bytes()

    with ThreadPoolExecutor(7) as threads:
        [path] = set(threads.map(lambda _: cache.fetch("one", ".bin", build), range(6)))
    assert len(builds) == 1 and path.read_bytes() == b"code"
    assert not cache._BUILDING


@pytest.mark.parametrize("code", [errno.EROFS, errno.ENOSPC])
def test_a_read_only_or_full_disk(root, monkeypatch, code):
    kept = cache.fetch("old", ".bin", lambda: b"old")
    failing, make = [root], tempfile.mkstemp

    def mkstemp(dir, suffix):
        if dir.is_relative_to(failing[0]):
            raise OSError(code, os.strerror(code))
        return make(dir=dir, suffix=suffix)

    monkeypatch.setattr(tempfile, "mkstemp", mkstemp)
    assert cache.fetch("old", ".bin", None) == kept
    with pytest.warns(UserWarning, match=os.strerror(code)):
        assert cache.fetch("new", ".bin", lambda: b"new").read_bytes() == b"new"
    assert cache.fetch("new", ".bin", None).read_bytes() == b"new"
    failing[0] = root.anchor
    with pytest.warns(UserWarning, match=os.strerror(code)), pytest.raises(BackendError, match="Free some space"):
        cache.fetch("newer", ".bin", lambda: b"newer")


def test_it_is_bounded_and_keeps_what_is_in_use(root, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 48_000)
    favourite = cache.fetch("favourite", ".bin", lambda: b"f" * 1000)
    for number in range(300):
        os.utime(cache.fetch(str(number), ".bin", lambda: b"x" * 1000).parent, (number, number))
    assert 16_000 <= sum(path.stat().st_size for path in root.rglob("*.bin")) <= 48_000
    assert favourite.exists()
