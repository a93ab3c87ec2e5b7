"""ONNX's own node tests, for the operators and types that pwgraph has."""

import importlib
import pkgutil
import warnings
from functools import cache, reduce
from typing import NamedTuple

import numpy as np

from tests.support.values import TYPES


def _methods(names):
    pairs = (name.partition(":")[::2] for name in names.split())
    return {operator: _method(method or operator.lower()) for operator, method in pairs}


def _method(name):
    return lambda g, case, *inputs: getattr(g, name)(*inputs)


def _clip(g, case, x, *limits):
    limits = iter(limits)
    for method, port in zip((g.max, g.min), case.ports[1:], strict=False):
        x = method(x, next(limits)) if port else x
    return +x


def _is_inf(g, case, x):
    positive, negative = (bool(case.attributes.get(f"detect_{side}", 1)) for side in ("positive", "negative"))
    return g.isinf(x) & g.binary_select(positive, negative, x > 0)


def _shift(g, case, a, b):
    return a << b if case.attributes["direction"] == b"LEFT" else a >> b


def _gelu(g, case, x):
    return g.gelu_approx_tanh(x) if case.attributes.get("approximate") == b"tanh" else g.gelu(x)


# Each takes a graph, the case and the inputs.
EXACT = _methods(
    "Abs Add Ceil Floor Identity IsNaN Mul Neg Reciprocal Relu Round Sign Sqrt Sub And:logical_and Or:logical_or "
    "Xor:logical_xor Not:logical_not BitwiseAnd:bitwise_and BitwiseOr:bitwise_or BitwiseXor:bitwise_xor "
    "BitwiseNot:bitwise_invert Equal:cmp_eq Greater:cmp_gt GreaterOrEqual:cmp_ge Less:cmp_lt LessOrEqual:cmp_le"
) | {
    "BitShift": _shift,
    "Cast": lambda g, case, x: g.cast(x, case.expected.dtype),
    "CastLike": lambda g, case, x: g.cast(x, case.expected.dtype),
    "Clip": _clip,
    "Div": lambda g, case, a, b: g.div(a, b, compute_data_type=case.expected.dtype),
    "IsInf": _is_inf,
    "LeakyRelu": lambda g, case, x: g.leaky_relu(x, case.attributes.get("alpha", 0.01)),
    "Max": lambda g, case, *inputs: +reduce(g.max, inputs),
    "Min": lambda g, case, *inputs: +reduce(g.min, inputs),
    "Mod": lambda g, case, a, b: g.mod(a, b) if case.attributes.get("fmod") else g.floor_mod(a, b),
    "Sum": lambda g, case, *inputs: +reduce(g.add, inputs),
    "Where": lambda g, case, mask, x, y: g.binary_select(x, y, mask),
}
APPROXIMATE = _methods(
    "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Erf Exp Expm1 Log Log1p Sigmoid Sin Sinh Softplus Tan Tanh"
) | {
    "Elu": lambda g, case, x: g.elu(x, case.attributes.get("alpha")),
    "Gelu": _gelu,
    "Pow": lambda g, case, a, b: _power(g, case.expected.dtype, a, b),
    "Swish": lambda g, case, x: g.swish(x, case.attributes.get("alpha")),
}
OPERATORS = EXACT | APPROXIMATE


def _power(g, wanted, a, b):
    """ONNX gives the base's type. A whole power may lie an ulp short of its value, so it is rounded, not cut."""
    return g.cast(g.round(g.pow(a, b)) if wanted.kind == "i" else g.pow(a, b), wanted)


class Case(NamedTuple):
    name: str
    operator: str
    attributes: dict
    ports: tuple[str, ...]
    inputs: list[np.ndarray]
    expected: np.ndarray
    rtol: float
    atol: float

    def __str__(self):
        return self.name

    @property
    def input_types(self):
        return tuple(x.dtype.name for x in self.inputs)

    @property
    def formula(self):
        """Equal for cases with equal input types that need the same nodes."""
        return f"{self.operator} {self.attributes} {list(map(bool, self.ports))} {self.expected.dtype}"


def node_tests(operators):
    """Each operator's module adds its tests to a list when it is imported. ONNX's loader imports all 200."""
    from onnx.backend.test.case import node

    wanted = {operator.lower() for operator in operators}
    with warnings.catch_warnings(action="ignore"):
        for module in pkgutil.iter_modules(node.__path__):
            if module.name.replace("_", "") in wanted:
                importlib.import_module(f"{node.__name__}.{module.name}")
    tests = [test for test in node._NodeTestCases if "expanded" not in test.name]
    return [test for test in tests if test.model.graph.node[0].op_type in operators]


@cache
def cases():
    import onnx

    found = [_read(onnx, test) for test in node_tests(OPERATORS)]
    return [case for case in found if case and case.attributes.get("saturate", 1)]


def _read(onnx, test):
    [node], [(inputs, outputs)] = test.model.graph.node, test.data_sets
    if "sequence" in test.name or "_opt" in test.name:
        return None
    *inputs, expected = arrays = [
        np.array(onnx.numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else x) for x in (*inputs, *outputs)
    ]
    if any(x.dtype.name not in TYPES for x in arrays):
        return None
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    inputs = inputs[:1] if node.op_type == "CastLike" else inputs
    return Case(test.name, node.op_type, attributes, tuple(node.input), inputs, expected, test.rtol, test.atol)
