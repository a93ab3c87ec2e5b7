"""ONNX's node tests for the reductions, softmax and the norms."""

import numpy as np
import onnx
import pytest

import pwgraph as pw
from pwgraph import GraphError
from tests.support.bits import assert_each, to_numpy
from tests.support.onnx_cases import node_tests
from tests.support.targets import GPU_TORCH, REFERENCE, on


def reduction(function):
    def operator(x, listed=(), *, axes=None, keepdims=1, noop_with_empty_axes=0):
        axis = tuple(axes or listed) or (() if noop_with_empty_axes else None)
        return pw.astype(function(x, axis=axis, keepdims=bool(keepdims)), x.dtype)

    return operator


def position(function):
    return lambda x, axis=0, keepdims=1: function(x, axis=axis, keepdims=bool(keepdims))


def last_axes(x, axis):
    return tuple(range(axis % x.ndim, x.ndim))


OPERATORS = {
    "ReduceSum": reduction(pw.sum),
    "ReduceMean": reduction(pw.mean),
    "ReduceProd": reduction(pw.prod),
    "ReduceMax": reduction(pw.max),
    "ReduceMin": reduction(pw.min),
    "ReduceL1": reduction(lambda x, **how: pw.sum(abs(x), **how)),
    "ReduceL2": reduction(lambda x, **how: pw.sqrt(pw.sum(x * x, **how))),
    "ReduceSumSquare": reduction(lambda x, **how: pw.sum(x * x, **how)),
    "ReduceLogSum": reduction(lambda x, **how: pw.log(pw.sum(x, **how))),
    "ReduceLogSumExp": reduction(pw.logsumexp),
    "ArgMax": position(pw.argmax),
    "ArgMin": position(pw.argmin),
    "Softmax": pw.softmax,
    "LogSoftmax": pw.log_softmax,
    "LayerNormalization": lambda x, w, b, axis=-1, epsilon=1e-5: pw.layer_norm(
        x, w, b, axis=last_axes(x, axis), eps=epsilon
    ),
    "RMSNormalization": lambda x, w, axis=-1, epsilon=1e-5: pw.rms_norm(x, w, axis=last_axes(x, axis), eps=epsilon),
}
NEED_AN_ELEMENT = ("ReduceMax", "ReduceMin", "ReduceLogSumExp")
"""Along an empty axis, ONNX gives an infinity for these, and pwgraph refuses as NumPy does."""


@on([REFERENCE, GPU_TORCH])
def test_the_operators(target):
    def check(name):
        [node], [(inputs, [expected, *_])] = tests[name].model.graph.node, tests[name].data_sets
        attributes = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
        arrays = [
            tuple(x.tolist()) if port == "axes" else target.put(x) for port, x in zip(node.input, inputs, strict=True)
        ]
        fused = pw.fuse(lambda *given: OPERATORS[node.op_type](*given, **attributes), backend=target.backend)
        if node.op_type in NEED_AN_ELEMENT and expected.size > inputs[0].size:
            with pytest.raises(GraphError, match="no elements"):
                fused(*arrays)
        else:
            np.testing.assert_allclose(
                to_numpy(fused(*arrays)), expected, tests[name].rtol, tests[name].atol, strict=True
            )

    tests = {test.name: test for test in node_tests(OPERATORS) if "select_last_index" not in test.name}
    assert len(tests) >= 150
    assert_each(check, tests)
