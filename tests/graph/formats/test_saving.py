"""`save` replaces a file whole, or not at all."""

import errno
import os
import resource
import stat

import pytest

from pwgraph import Graph


@pytest.fixture
def graph():
    graph = Graph()
    graph.floor_mod(graph.tensor(name="θ"), 3)
    return graph


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "graph.json"
    path.write_text("old")
    return path


def assert_untouched(path):
    assert path.read_text() == "old" and list(path.parent.iterdir()) == [path]


def test_it_writes_the_text_as_utf8(graph, old):
    graph.save(str(old))
    assert old.read_bytes() == graph.to_json().encode() and list(old.parent.iterdir()) == [old]


def test_a_write_that_runs_out_of_room_leaves_the_old_file(graph, old):
    graph.to_json()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"graph\.json") as caught:
            graph.save(old)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert caught.value.errno == errno.EFBIG
    assert_untouched(old)


def test_an_interrupted_write_leaves_the_old_file(graph, old, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        graph.save(old)
    assert_untouched(old)


def test_links_and_permissions_stay(graph, old):
    old.chmod(0o640)
    link = old.with_name("link.json")
    link.symlink_to(old)
    graph.save(link)
    assert link.is_symlink() and old.read_bytes() == graph.to_json().encode()
    assert stat.S_IMODE(old.stat().st_mode) == 0o640


def test_a_pipe_is_written_and_not_replaced(graph, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        graph.save(pipe)
        assert reader.read() == graph.to_json().encode()
    assert pipe.is_fifo()


def test_an_error_names_the_path_that_was_asked_for(graph, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"missing/graph\.json"):
        graph.save(tmp_path / "missing" / "graph.json")
    with pytest.raises(IsADirectoryError):
        graph.save(tmp_path)
