"""Memory stays bounded in a long-running process, and work grows in step with a graph."""

import gc
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pwgraph import DataType, Graph
from tests.support.modes import traced
from tests.support.targets import CPU, GPU_TORCH, ONE_PER_BACKEND, REFERENCE, on
from tests.support.values import maker


def assert_levels_off(step, count):
    """After `count` steps have filled the caches, as many more leave next to no objects behind."""
    totals = []
    for start in (0, count):
        for index in range(start, start + count):
            step(index)
        gc.collect()
        totals.append(sys.getallocatedblocks())
    assert totals[1] - totals[0] < count


@on(ONE_PER_BACKEND)
def test_ever_new_shapes(target):
    f, x = traced(lambda g, a: a % 3).compile(target.backend), target.put(np.ones(4000, np.float32))
    assert_levels_off(lambda size: f(x[: size + 2]), 1200)


@on(ONE_PER_BACKEND)
def test_ever_new_numbers_and_offsets(target):
    f, x = traced(lambda g, a, n: a % n).compile(target.backend), target.put(np.ones(16000, np.float32))
    assert_levels_off(lambda n: f(x[:8000:2], n + 0.5, out=x[2 * n + 1 :: 2][:4000]), 1200)


def test_ever_new_graphs():
    x = np.ones(3, np.float32)
    assert_levels_off(lambda n: traced(lambda g, a: a % (n + 0.5)).execute({"a": x}, backend="numpy"), 1200)


def peak_bytes(function, *arguments, **keywords):
    function(*arguments, **keywords)
    tracemalloc.start()
    try:
        function(*arguments, **keywords)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def chain(length):
    g = Graph()
    x = start = g.tensor(name="x")
    for _ in range(length // 2):
        x = x * 3 + start
    return g


def test_numpy_frees_intermediates_as_it_goes():
    x = np.ones(1 << 17, np.int32)
    assert peak_bytes(chain(40).compile("numpy"), x) < 4 * x.nbytes


@on([CPU])
def test_a_fused_loop_makes_no_temporaries(target):
    x = np.ones(1 << 17, np.int32)
    assert peak_bytes(chain(40).compile(target.backend), x, out=x) < x.nbytes / 20


def lines_run(function, *arguments):
    """A measure of work that, unlike time, is the same on every run."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous)
    return count


def fan(length):
    """Many named inputs and outputs."""
    g = Graph()
    for index in range(length):
        result = g.tensor(name=f"x{index}") + 1
        result.set_output(True).set_name(f"y{index}").get_uid()
    return g


@pytest.mark.parametrize("build", [chain, fan])
@on([REFERENCE, CPU])
def test_building_and_planning_are_linear_in_the_number_of_nodes(target, build):
    def work(length):
        f = build(length).compile(target.backend)
        f.explain(*[np.ones(3, np.int32)] * len(f.input_names))

    work(2)
    assert lines_run(work, 800) < 4.5 * lines_run(work, 200)


OPERANDS = {
    "shapes of their own": lambda count: [(np.ones(n + 2), np.ones(1), None) for n in range(count)],
    "no input spans an output": lambda count: [(np.ones((2, 1)), np.ones(3), None)] * count,
    "broadcast views": lambda count: [(np.broadcast_to(1.0, 3), np.ones(1), None)] * count,
    "columns, in place": lambda count: [(x, np.ones(1), x) for x in np.ones((3, count)).T],
    "channels": lambda count: [(np.ones(1), np.ones((2, 3)).T, x) for x in np.ones((2, 3, count)).T],
    "sliding windows": lambda count: [(x, x, np.ones(count)) for x in sliding_window_view(np.ones(2 * count), count)],
}


@pytest.mark.parametrize("case", OPERANDS)
def test_a_first_call_is_linear_in_the_number_of_arrays(case):
    def work(operands):
        g = Graph(case)
        g.execute({g.add(a, b): out for a, b, out in operands}, backend="numpy")

    def separate(count):
        return [(a[...], b[...], out) for a, b, out in OPERANDS[case](count)]

    work(separate(2))
    assert lines_run(work, separate(160)) < 4.5 * lines_run(work, separate(40))


def test_asking_about_each_new_node_is_linear_in_the_number_of_nodes():
    def work(length):
        g = Graph()
        x = start = g.identity(np.ones((2, 3), np.float32))
        for index in range(length):
            last, x = x, x * start
            x.set_dim([None, x.get_dim()[1]]).set_output(index % 2 == 1).get_uid()
            assert (x.get_dim(), x.get_data_type(), last.get_is_virtual()) == (
                [2, 3],
                DataType.FLOAT32,
                index % 2 or not index,
            )

    assert lines_run(work, 400) < 4.5 * lines_run(work, 100)


def test_editing_what_a_new_node_reads_and_asking_each_inputs_name_are_linear():
    def work(length):
        g = Graph()
        x = -g.tensor([3], data_type="int8")
        for index in range(1, length):
            last, x = x, x * (new := g.tensor([3], data_type="int8"))
            last.set_output(True).set_stride([1]).set_name(f"step {index}")
            assert (x.get_dim(), x.get_data_type(), new.get_name()) == ([3], DataType.INT8, f"input_{index}")

    assert lines_run(work, 160) < 4.5 * lines_run(work, 40)


@on([CPU, GPU_TORCH])
def test_a_repeated_call_does_no_work_for_each_node(target):
    x = target.put(maker("int32")(100))
    small, large = (chain(length).compile(target.backend) for length in (2, 40))
    for _ in range(3):
        small(x), large(x)
    assert lines_run(large, x) == lines_run(small, x)
