"""The frontend's `reduction` and norms, against torch in float64."""

import numpy as np
import pytest
import torch

import pwgraph.compat as cudnn
from pwgraph import GraphError

RANDOM = np.random.default_rng(0)
X, GRADIENT = RANDOM.standard_normal((2, 6, 40, 1, 1))
SCALE, BIAS = RANDOM.standard_normal((2, 1, 40, 1, 1))


@pytest.fixture
def graph(monkeypatch):
    monkeypatch.setenv("PWGRAPH_BACKEND", "numpy")
    return cudnn.pygraph(io_data_type=cudnn.data_type.DOUBLE)


def run(graph, results, pack=()):
    for result in results:
        result.set_output(True)
    graph.build()
    arrays = [np.empty(result.get_dim()) for result in results]
    graph.execute(dict(pack) | dict(zip(results, arrays, strict=True)))
    return arrays


def test_the_results_dims_say_what_is_reduced(graph):
    x = np.arange(64.0).reshape(2, 4, 8)
    rows = graph.reduction(x, mode=cudnn.reduction_mode.ADD, out_dims=[2, 4, 1])
    older = graph.reduction(x, cudnn.reduction_mode.MAX).set_dim([1, 4, 8]).set_stride([32, 8, 1])
    unstrided = graph.reduction(x, mode=cudnn.reduction_mode.AVG).set_dim([2, 4, 1])
    found = run(graph, [rows, older, unstrided])
    assert [each.tolist() for each in found] == [
        x.sum(2, keepdims=True).tolist(),
        x.max(0, keepdims=True).tolist(),
        x.mean(2, keepdims=True).tolist(),
    ]
    assert (rows.get_name(), rows.get_stride(), unstrided.get_stride()) == ("reduction.0::OUT_0", [4, 1, 1], [4, 1, 4])


@pytest.mark.parametrize(("dims", "message"), [([], "has no dims"), ([2, 2], "with 1 for each reduced axis")])
def test_wrong_dims_are_refused(graph, dims, message):
    graph.reduction(np.ones((2, 4)), mode=cudnn.reduction_mode.ADD).set_dim(dims).set_output(True)
    with pytest.raises(GraphError, match=message):
        graph.validate()


@pytest.mark.parametrize("name", ["rmsnorm", "layernorm"])
def test_a_norm_and_its_backward_node(graph, name):
    x, scale, bias = (torch.tensor(each, requires_grad=True) for each in (X, SCALE, BIAS))
    mean = x.mean(1, keepdim=True) * (name == "layernorm")
    inverse = ((x - mean).square().mean(1, keepdim=True) + 0.25).rsqrt()
    y = (x - mean) * inverse * scale + bias
    expected = [
        y,
        *[mean] * (name == "layernorm"),
        inverse,
        *torch.autograd.grad(y, (x, scale, bias), torch.tensor(GRADIENT)),
    ]

    epsilon = graph.tensor([1, 1, 1, 1], is_pass_by_value=True)
    source = graph.identity(X)  # Its dims are not known until the graph is validated.
    forward = getattr(graph, name)(source, SCALE, BIAS, epsilon, cudnn.norm_forward_phase.TRAINING)
    backward = getattr(graph, f"{name}_backward")(GRADIENT, source, SCALE, *forward[1:])
    for found, wanted in zip(run(graph, forward + backward, {epsilon: np.full((1,) * 4, 0.25)}), expected, strict=True):
        np.testing.assert_allclose(found, wanted.detach().numpy(), rtol=1e-11, strict=True)


def test_inference_gives_no_statistics_and_no_scale_means_all_axes_but_the_first(graph):
    epsilon = graph.tensor_scalar(0.0, cudnn.scalar_type.RUNTIME_PARAM)
    y, *statistics = graph.layernorm(X, epsilon=epsilon, norm_forward_phase=cudnn.norm_forward_phase.INFERENCE)
    assert statistics == [None, None]
    np.testing.assert_allclose(run(graph, [y])[0], (X - X.mean(1, keepdims=True)) / X.std(1, keepdims=True), rtol=1e-11)


def test_dims_that_change_after_a_norm_are_refused(graph):
    scale = graph.tensor([1, 1, 1, 1])
    graph.rmsnorm(cudnn.norm_forward_phase.INFERENCE, X, scale, None, np.ones(1))[0].set_output(True)
    scale.set_dim(SCALE.shape)
    with pytest.raises(GraphError, match="changed after a norm"):
        graph.validate()


def test_the_wrapper_takes_arrays():
    x, epsilon = torch.tensor([[3.0, -3], [1, 1]]), torch.zeros(1, 1)
    with cudnn.Graph(io_data_type=cudnn.data_type.FLOAT, handle="auto") as graph:
        y, _ = graph.rmsnorm(input=x, epsilon=epsilon, norm_forward_phase=cudnn.norm_forward_phase.INFERENCE)
        total = graph.reduction(x, mode=cudnn.reduction_mode.ADD, out_dims=[2, 1])
        y.set_output(True), total.set_output(True)
    graph.set_io_tuples([x, epsilon], [y, total])
    assert [each.tolist() for each in graph(x, epsilon)] == [[[1, -1], [1, 1]], [[0], [2]]]
