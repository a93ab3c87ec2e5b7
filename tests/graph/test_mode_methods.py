"""The typed methods of `Graph` agree with the mode records, and the records with cuDNN."""

import inspect

import numpy as np
import pytest

from pwgraph import Graph, PointwiseMode
from pwgraph._ops import OPS
from tests.support.bits import assert_same_bits
from tests.support.modes import VARIANTS, Variant

CUDNN_MODES = {
    0: "ADD MUL MIN MAX SQRT ADD_SQUARE DIV MOD POW SUB ABS CEIL COS EXP FLOOR LOG NEG RSQRT SIN TAN ERF IDENTITY "
    "RECIPROCAL ATAN2 FLOOR_MOD",
    100: "RELU_FWD TANH_FWD SIGMOID_FWD ELU_FWD GELU_FWD SOFTPLUS_FWD SWISH_FWD GELU_APPROX_TANH_FWD",
    200: "RELU_BWD TANH_BWD SIGMOID_BWD ELU_BWD GELU_BWD SOFTPLUS_BWD SWISH_BWD GELU_APPROX_TANH_BWD",
    300: "CMP_EQ CMP_NEQ CMP_GT CMP_GE CMP_LT CMP_LE",
    400: "LOGICAL_AND LOGICAL_OR LOGICAL_NOT",
    501: "GEN_INDEX",
    601: "BINARY_SELECT",
}
CUDNN_PARAMETERS = {
    "input": "abs ceil cos elu erf exp floor gelu gelu_approx_tanh identity log logical_not neg reciprocal rsqrt "
    "sigmoid sin softplus sqrt tan tanh",
    "a b": "add add_square div logical_and logical_or mul sub",
    "input0 input1": "max min mod floor_mod pow",
    "input comparison": "cmp_eq cmp_neq cmp_gt cmp_ge cmp_lt cmp_le",
    "input bias": "bias",
    "input scale": "scale",
    "input0 input1 mask": "binary_select",
    "loss input": "elu_backward gelu_backward gelu_approx_tanh_backward sigmoid_backward softplus_backward "
    "tanh_backward",
    "input negative_slope lower_clip upper_clip": "relu",
    "loss input negative_slope lower_clip upper_clip": "relu_backward",
    "input negative_slope": "leaky_relu",
    "loss input negative_slope": "leaky_relu_backward",
    "input axis": "gen_index",
    "input swish_beta": "swish",
    "loss input swish_beta": "swish_backward",
}


def parameters(method):
    return list(inspect.signature(getattr(Graph, method)).parameters.values())[1:]


def test_cudnns_modes_have_cudnns_numbers():
    expected = {name: n for first, names in CUDNN_MODES.items() for n, name in enumerate(names.split(), first)}
    assert {mode.name: record.cudnn for mode, record in OPS.items() if record.cudnn is not None} == expected


@pytest.mark.parametrize(("leading", "methods"), CUDNN_PARAMETERS.items(), ids=CUDNN_PARAMETERS)
def test_cudnns_methods_have_cudnns_parameters(leading, methods):
    for method in methods.split():
        assert [p.name for p in parameters(method)][: len(leading.split())] == leading.split(), method


@pytest.mark.parametrize("mode", PointwiseMode, ids=str)
def test_a_method_has_its_records_signature(mode):
    record = OPS[mode]
    found = parameters(record.function)
    assert [p.name for p in found if p.kind is p.KEYWORD_ONLY] == ["name", "compute_data_type"]
    assert [p.name for p in found[:-2]] == [*record.ports, *(attribute.name for attribute in record.attributes)]
    assert all(p.annotation is not p.empty for p in found) and getattr(Graph, record.function).__doc__
    assert PointwiseMode(record.function) is PointwiseMode(mode.name.lower()) is mode


@pytest.mark.parametrize("variant", [*VARIANTS, Variant(PointwiseMode.GEN_INDEX, (("axis", 1),))], ids=str)
def test_a_method_adds_its_records_node(variant):
    def built(add):
        g = Graph()
        add(g, *(g.tensor() for _ in variant.record.ports), name="node", compute_data_type="int16")
        return g._draft.freeze().program

    def by_method(g, *operands, **options):
        getattr(g, variant.record.function)(*operands, **dict(variant.attributes), **options)

    assert built(by_method) == built(variant.add_to)


def test_cudnns_other_names():
    g, x, y = Graph(), np.float32([-2, 4]), np.float32([3, 5])
    g.bias(x, y), g.scale(x, y), g.leaky_relu(x, 0.25), g.leaky_relu_backward(y, x, 0.25)
    assert_same_bits(np.array(g.execute(backend="numpy")), np.float32([[1, 9], [-6, 20], [-0.5, 4], [0.75, 5]]))
