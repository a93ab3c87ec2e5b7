"""Calls as they were written for frontends before 1.27."""

import inspect

import numpy as np
import pytest

import pwgraph.compat as cudnn
from pwgraph.compat._methods import Methods
from tests.support.bits import assert_same_bits

pytestmark = pytest.mark.usefixtures("without_compiling")

T = cudnn.data_type
A = np.float32([2049, -7, 0.1])
ATTRIBUTES = {"negative_slope": 0.25, "lower_clip": -1.0, "upper_clip": 8.0, "swish_beta": 2.0, "axis": 0}


def described(add):
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    add(graph, graph.tensor([3])).set_output(True)
    graph.build()
    return graph.serialize(as_bytes=True)


@pytest.mark.parametrize("method", [name for name in vars(Methods) if not name.startswith("_")])
def test_the_compute_type_and_the_name_may_come_by_position(method):
    leading = list(inspect.signature(getattr(Methods, method)).parameters)[1:-2]

    def called(*arguments, **named):
        return described(lambda g, x: getattr(g, method)(*(ATTRIBUTES.get(p, x) for p in leading), *arguments, **named))

    assert called(T.DOUBLE, "n") == called(T.DOUBLE, name="n") == called(name="n", compute_data_type=T.DOUBLE)
    assert called(T.DOUBLE) == called(compute_data_type=T.DOUBLE) != called(T.NOT_SET) == called()


@pytest.mark.parametrize(("method", "operands"), [("swish", 1), ("swish_backward", 2)])
def test_swish_had_its_type_before_its_beta(method, operands):
    def called(*arguments):
        return described(lambda g, x: getattr(g, method)(*[x] * operands, *arguments))

    assert called(T.DOUBLE, 2.0, "n") == called(2.0, "n", T.DOUBLE) != called(T.DOUBLE, 3.0, "n")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda g, x: g.neg(x, T.HALF, compute_data_type=T.FLOAT), "multiple values .* 'compute_data_type'"),
        (lambda g, x: g.neg(x, T.HALF, T.FLOAT), "positional arguments"),
        (lambda g, x: g.neg(x, x), "positional arguments"),
        (lambda g, x: g.add(x, T.HALF), "expected a tensor"),
        (lambda g, x: g.execute(tensor_dict={}, tensor_to_device_buffer={}), "multiple values .* 'tensor_dict'"),
    ],
)
def test_a_call_that_no_release_took_is_refused(mistake, message):
    with pytest.raises(TypeError, match=message):
        described(mistake)


def test_former_keywords():
    graph = cudnn.pygraph()
    x = graph.tensor_like(input=graph.tensor([3], [1], T.FLOAT), name="x")
    y = graph.neg(x).set_output(True).set_data_type(data_type=T.FLOAT)
    first, second, third = np.zeros((3, 3), np.float32)
    graph.execute(tensor_to_device_buffer={x: A, y: first}, workspace=0)
    graph.execute_plan_at_index(tensor_to_device_buffer={x: A, y: second}, workspace=0, index=0)
    graph.execute_plan_at_index({x: A, y: third}, 0, 0, None, [x.uid, y.uid], [[2]] * 2, [[1]] * 2)
    assert_same_bits(np.stack([first, second, third]), np.float32([-A, -A, [*-A[:2], 0]]))


def test_the_with_block_takes_them_too():
    with cudnn.Graph(io_data_type=T.FLOAT, inputs=["flip::input"], outputs=["flip::OUT_0"]) as graph:
        graph.neg(A, T.HALF, "flip").set_output(True)
    assert_same_bits(graph(A), -A.astype(np.float16).astype(np.float32))
