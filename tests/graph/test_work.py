"""The work of asking about a graph while it is built grows in step with the graph."""

import numpy as np

from pwgraph import DataType, Graph
from tests.support.growth import lines_run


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
