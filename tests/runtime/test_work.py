"""The work of a first call grows in step with a graph, and that of a repeated call does not grow."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from pwgraph import Graph
from tests.support.growth import chain, lines_run
from tests.support.targets import CPU, GPU_TORCH, REFERENCE, on
from tests.support.values import maker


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


@on([CPU, GPU_TORCH])
def test_a_repeated_call_does_no_work_for_each_node(target):
    x = target.put(maker("int32")(100))
    small, large = (chain(length).compile(target.backend) for length in (2, 40))
    for _ in range(3):
        small(x), large(x)
    assert lines_run(large, x) == lines_run(small, x)
