"""Which GPU each call acts on, and what may be written through DLPack. A stand-in plays CuPy, in a new process."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest

import pwgraph
from pwgraph import GraphError, compat
from tests.adapters import two_gpus
from tests.adapters.two_gpus import CALLS, CONTEXTS, Producer, get_device, on_gpu, set_device
from tests.support.modes import traced


def values(*shape):
    return np.ones(shape or 4, np.float32)


def negation():
    return traced(lambda _, x: -x).compile("cupy")


def run_compat(x, out):
    """Negate six elements."""
    graph = compat.pygraph(io_data_type=compat.data_type.FLOAT, compute_data_type=compat.data_type.FLOAT)
    given = graph.tensor(dim=[6], stride=[1], name="x")
    result = graph.neg(given).set_output(True)
    graph.build([compat.heur_mode.A])
    graph.execute({given: x, result: out}, None)


def a_dlpack_array_is_awaited_and_exported_on_its_own_gpu():
    set_device(0)
    for call in [negation(), pwgraph.negative] * 2:
        CALLS.clear()
        call(Producer(values(), 1))
        assert CALLS[-3:] == [("launch", 1), ("synchronize", 1), ("export", 1)]
        assert {ordinal for _, ordinal in CALLS} == {1} and get_device() == 0


def a_call_on_gpu_1_makes_no_context_on_gpu_0():
    def calls():
        negation()(on_gpu(values(), 1))
        negation()(Producer(values(), 1), out=Producer(values(), 1))
        run_compat(on_gpu(values(6), 1), on_gpu(values(6), 1))
        return get_device()

    with ThreadPoolExecutor(1) as thread:
        assert calls() == thread.submit(calls).result() == 0
    assert CALLS.count(("launch", 1)) == 6 and {1} == CONTEXTS


def the_current_gpu_is_restored_even_if_a_producer_selects_another():
    class Selecting(Producer):
        def __dlpack__(self, **options):
            set_device(1)
            return super().__dlpack__(**options)

    negation()(Selecting(values(), 1))
    assert get_device() == 0


def host_arrays_follow_the_current_gpu():
    call = negation()
    for ordinal in (1, 0, 1):
        set_device(ordinal)
        CALLS.clear()
        call(values())
        assert {("upload", ordinal), ("launch", ordinal), ("download", ordinal)} <= set(CALLS)
        assert {used for _, used in CALLS} == {ordinal}


def a_dlpack_out_that_is_read_only_or_a_copy_is_refused():
    def double(x):
        x *= 2

    frozen = values(6)
    frozen.flags.writeable = False
    for out in (Producer(frozen, 0), Producer(values(6), 0, exports_a_copy=True)):
        for write in (
            lambda out: negation()(Producer(values(6), 0), out=out),
            lambda out: run_compat(Producer(values(6), 0), out),
            pwgraph.fuse(double),
        ):
            with pytest.raises(GraphError, match="is read-only, or exports only a copy"):
                write(out)
    assert ("launch", 0) not in CALLS
    run_compat(Producer(frozen, 0), Producer(values(6), 0))
    assert ("launch", 0) in CALLS


def compat_refuses_a_dlpack_buffer_that_is_too_small():
    # CuPy takes the sum of these sizes, 6, for the number of elements.
    small = Producer(values(1, 1, 4), 0)
    for x, out in [(on_gpu(values(6), 0), small), (small, on_gpu(values(6), 0))]:
        for taken in (
            lambda buffer: buffer,
            lambda buffer: two_gpus.from_dlpack(buffer) if buffer is small else buffer,
        ):
            with pytest.raises(GraphError, match="needs 24 bytes, but its buffer has 16"):
                run_compat(taken(x), taken(out))
    assert ("launch", 0) not in CALLS
    run_compat(Producer(values(2, 3), 0), Producer(values(2, 3), 0))
    assert ("launch", 0) in CALLS


@pytest.mark.parametrize(
    "scenario",
    [
        a_dlpack_array_is_awaited_and_exported_on_its_own_gpu,
        a_call_on_gpu_1_makes_no_context_on_gpu_0,
        the_current_gpu_is_restored_even_if_a_producer_selects_another,
        host_arrays_follow_the_current_gpu,
        a_dlpack_out_that_is_read_only_or_a_copy_is_refused,
        compat_refuses_a_dlpack_buffer_that_is_too_small,
    ],
)
def test_with_two_gpus(scenario):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), two_gpus.install) as process:
        process.submit(scenario).result()
