"""Dask arrays, in this process and on worker processes."""

import operator
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import pwgraph
from pwgraph import Graph, GraphError, NotSupportedError
from pwgraph._codegen import threads
from tests.support.bits import assert_same_bits

X = np.arange(35, dtype=np.float32).reshape(5, 7) - 17
MEMORY_LIMIT = 400 * 2**20


@pwgraph.fuse(backend="numpy")
def wrap(x, y):
    return (x + 0.5) % y


@pytest.mark.parametrize(
    "y",
    [
        3,
        np.float64(3),
        X[0],
        da.from_array(X + 0.25, ((4, 1), (1, 6))),
        da.from_array(X[:1], 3),
        da.from_array(X[:1, :1], ((1, 0), (0, 1))),
        da.from_array(X[:, :1], 2),
        da.from_array(X[:2, None, :1], 1),
        da.from_array(X, 2)[0, 0],
    ],
    ids=lambda y: f"{type(y).__name__}{np.shape(y)}",
)
def test_unequal_chunks_and_broadcasting(y):
    result, expected = wrap(da.from_array(X, ((1, 4), (5, 2))), y), wrap.__wrapped__(X, dask.compute(y)[0])
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    assert_same_bits(result.compute(), expected)
    assert result.blocks[(-1,) * result.ndim].compute().shape == tuple(sizes[-1] for sizes in result.chunks)


def test_it_is_lazy_with_one_task_for_each_chunk_and_stable_names():
    def refuse(block):
        raise AssertionError("computed")

    x = da.from_array(X, (2, 4)).map_blocks(refuse, meta=X[:0, :0])
    result = wrap(x, 3)
    assert len(result.dask) - len(x.dask) == x.npartitions
    assert result.name == wrap(x, 3).name != wrap(x, 4).name
    assert result.name.startswith("wrap-")


def indexed():
    g = Graph(io_data_type="float32", intermediate_data_type="float64")
    x, row, column = g.tensor([5, 7]), g.tensor(), g.tensor()
    total = (x + g.gen_index(x, 0) * 100 + g.gen_index(row, 0) * 1000 + g.gen_index(column, 1)).set_output(True)
    for result in (total % 7, g.gen_index(row, 0), g.gen_index(column, 0)):
        result.set_output(True)
    return g.compile("numpy")


def test_several_outputs_and_indices_across_chunks():
    f, inputs = indexed(), (X, X[0], X[:, :1])
    lazy = f(da.from_array(X, ((2, 3), (4, 3))), da.from_array(X[0], 2), X[:, :1])
    for ours, expected in zip(dask.compute(*pickle.loads(pickle.dumps(lazy))), f(*inputs), strict=True):
        assert_same_bits(ours, expected)


def test_views_masks_unknown_sizes_and_lone_numbers():
    x = da.from_array(X, 3)
    outer = pwgraph.fuse(lambda p: p[:, None, 0] - p.T[1], backend="numpy")
    assert_same_bits(outer(x).compute(), outer(X))
    assert_same_bits(wrap(x[x > 0], 3).compute(), wrap(x[x > 0].compute(), 3))
    assert_same_bits(wrap(da.ma.masked_less(x, 0), 3).compute().mask, X < 0)
    g = Graph()
    g.neg(x), g.neg(g.tensor([1], name="k"))
    assert_same_bits(g.execute({"k": 2.0}, backend="numpy")[1].compute(), np.float64([-2]))


def test_mistakes_show_before_anything_is_computed():
    x = da.from_array(X, 3)
    with pytest.raises(GraphError, match="cannot broadcast"):
        wrap(x, x[:, 0])
    with pytest.raises(GraphError, match="declared with dim"):
        indexed()(x[1:], X[0], X[1:, :1])
    with pytest.raises(NotSupportedError, match="result is lazy"):
        wrap(x, 3, out=np.empty_like(X))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    settings = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": MEMORY_LIMIT, "dashboard_address": None}
    folder = str(tmp_path_factory.mktemp("dask"))
    with (
        LocalCluster(host="127.0.0.1", processes=True, local_directory=folder, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def test_worker_processes_compile_for_themselves(client):
    f, x = indexed(), da.from_array(X, (2, 3))
    for ours, expected in zip(dask.compute(*f(x, x[0], x[:, :1])), f(X, X[0], X[:, :1]), strict=True):
        assert_same_bits(ours, expected)


def test_an_array_larger_than_the_workers_memory(client):
    size, period = 2**27, 1024
    x = da.arange(size, chunks=2**21, dtype=np.int64)
    assert x.nbytes > 2 * MEMORY_LIMIT
    assert pwgraph.floor_mod(x, period).sum().compute() == size // period * sum(range(period))


def test_a_worker_that_dies_mid_run(client, tmp_path):
    marker = tmp_path / "died"

    def die_once(block, block_id=None):
        if block_id == (1, 1) and not marker.exists():
            marker.touch()
            os._exit(1)
        return block

    first = wrap(da.from_array(X, 2), 5).persist()
    result = wrap(first.map_blocks(die_once, meta=first._meta), 3).compute()
    assert marker.exists()
    assert_same_bits(result, wrap(wrap(X, 5), 3))


@pytest.mark.needs("cpu")
def test_threaded_tasks_share_one_pool_of_workers(monkeypatch):
    def native_threads():
        return {x.id for x in psutil.Process().threads()} - {x.native_id for x in threading.enumerate()}

    monkeypatch.setattr(threads, "allowed_threads", lambda cpus: 4)
    threads.POOLS.end_idle_threads()
    before, seen = native_threads(), set()
    values = np.linspace(-100, 100, 1 << 22, dtype=np.float32)
    lazy = pwgraph.fuse(lambda x: x % 3, backend="cpu")(da.from_array(values, chunks=1 << 18, name=False))
    with ThreadPoolExecutor(4) as pool:
        # Dask's own threads all exist before any is looked for.
        everyone = threading.Barrier(4)
        list(pool.map(lambda _: everyone.wait(), range(4)))
        watched = lazy.map_blocks(lambda x: seen.update(native_threads()) or x, meta=lazy._meta)
        result = watched.compute(scheduler="threads", pool=pool)
    assert_same_bits(result, values % 3)
    assert 1 <= len(seen - before) <= 3


@pytest.mark.parametrize("function", [lambda x, y: y / x + y, lambda x, y: np.log2(x) * y, lambda x, y: y % (x - 2)])
def test_masked_chunks_are_masked_outside_an_operations_domain(function):
    fused, y = pwgraph.fuse(function, backend="numpy"), da.ones((2, 4), chunks=2)
    for values in (np.array([1.0, 2, 0, 4]), np.ma.array([1.0, 2, 0, 4], mask=[0, 0, 0, 1], fill_value=-9)):
        x = da.from_array(values, chunks=2)
        with np.errstate(all="ignore"):
            got, expected = fused(x, y).compute(scheduler="sync"), function(x, y).compute(scheduler="sync")
        assert np.ma.getmaskarray(got).tolist() == np.ma.getmaskarray(expected).tolist()
        np.testing.assert_array_equal(np.ma.filled(got, 0), np.ma.filled(expected, 0), strict=True)


@pytest.mark.parametrize(
    "write",
    [
        lambda y, out: np.add(out, y, out=out),
        lambda y, out: np.clip(y, 0, 500, out=out),
        lambda y, out: y[None].max(axis=0, out=out),
    ],
)
def test_an_out_whose_dtype_dask_would_change_is_refused(write):
    def plain(x, y):
        return write(y, x + 1)

    fused, y = pwgraph.fuse(plain, backend="numpy"), da.full(2, 100)
    assert_same_bits(fused(y, y).compute(), plain(y, y).compute())
    with pytest.raises(GraphError, match="Dask would change the dtype of out from int8 to int64"):
        fused(y.astype("int8"), y)


def _masked_chunks():
    return da.ma.masked_equal(da.from_array(np.array([1.0, 9999, 3]), chunks=2), 9999)


@pytest.mark.parametrize("reduction", ["sum", "mean", "var", "max"])
def test_a_reduction_of_masked_chunks_is_refused_whatever_the_meta_says(reduction):
    fused = pwgraph.fuse(lambda x: getattr(x.astype("f4"), reduction)(), backend="numpy")
    with pytest.raises(pwgraph.Error, match="masked"):
        fused(_masked_chunks().map_blocks(lambda chunk: chunk, meta=np.empty(0))).compute()


def test_a_sum_of_a_selection_of_masked_chunks_is_refused():
    with pytest.raises(pwgraph.Error, match="masked"):
        pwgraph.fuse(lambda x: x[x > 0].sum(), backend="numpy")(_masked_chunks()).compute()


@pytest.mark.parametrize(
    "body",
    [lambda m, y: np.add(y, m, out=y), lambda m, y: y[m > 1].sum(), lambda m, y: operator.setitem(y, m > 1, 0)],
)
@pytest.mark.parametrize("is_lazy", [False, True])
def test_a_mask_that_a_plain_dask_array_would_lose_is_refused(body, is_lazy):
    fused = pwgraph.fuse(lambda m, u: body(m, u * 2), backend="numpy")
    with pytest.raises(GraphError, match="masked"):
        fused(_masked_chunks() if is_lazy else _masked_chunks().compute(), da.ones(3, chunks=2))


def test_the_transpose_of_a_vector_is_another_array():
    def plain(x):
        y = x + 0
        y.T[0] = 9
        return y

    assert_same_bits(pwgraph.fuse(plain, backend="numpy")(da.ones(3)).compute(), plain(da.ones(3)).compute())


@pytest.mark.parametrize("is_lazy", [False, True])
def test_broadcasting_that_would_lose_the_masks_of_chunks_is_refused(is_lazy):
    fused = pwgraph.fuse(lambda m, u: np.broadcast_arrays(m, u)[0], backend="numpy")
    with pytest.raises(GraphError, match="broadcast_arrays cannot be fused"):
        fused(_masked_chunks() if is_lazy else _masked_chunks().compute(), da.ones(3, chunks=2))
