"""`PointwiseMode`: one record per mode."""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from pwgraph._errors import GraphError, suggestion
from pwgraph._modes import approximate, exact
from pwgraph._modes.record import (
    ANY,
    BITS,
    COMPARISON,
    FLOAT,
    INTEGER,
    LOGICAL,
    NUMBER,
    PREDICATE,
    QUOTIENT,
    SELECTION,
    Accuracy,
    Attribute,
    Record,
)

_X = ("input",)
_AB = ("a", "b")
_PAIR = ("input0", "input1")
_CMP = ("input", "comparison")
_BWD = ("loss", "input")

_CLIPS = (
    Attribute("negative_slope", "relu_lower_clip_slope", 0.0),
    Attribute("lower_clip", "relu_lower_clip", 0.0, infinite_ok=True),
    Attribute("upper_clip", "relu_upper_clip", math.inf, infinite_ok=True),
)
_ALPHA = (Attribute("elu_alpha", "elu_alpha", 1.0),)
_SOFTPLUS_BETA = (Attribute("softplus_beta", "softplus_beta", 1.0, zero_ok=False),)
_SWISH_BETA = (Attribute("swish_beta", "swish_beta", 1.0),)
_AXIS = (Attribute("axis", "axis", None, is_axis=True),)

_FUNCTION, _ACTIVATION, _GATED = Accuracy.FUNCTION, Accuracy.ACTIVATION, Accuracy.GATED
_SLOPE, _GATED_SLOPE = Accuracy.SLOPE, Accuracy.GATED_SLOPE

RECORDS: dict[PointwiseMode, Record] = {}

_REDUCTIONS = frozenset({"SUM", "MEAN", "AVG", "PROD", "AMAX", "NORM1", "NORM2", "REDUCTION", "MATMUL"})


class PointwiseMode(enum.Enum):
    """An element-wise operation: cuDNN's modes under cuDNN's names, and the Array API standard's other functions.

    `PointwiseMode("floor_mod")` finds a mode by its name or its method's name, in any case.
    """

    # Arithmetic
    ADD = Record("add", _AB, ANY, np.add, cudnn=0, narrow=True)
    SUB = Record("sub", _AB, NUMBER, np.subtract, cudnn=9, narrow=True)
    MUL = Record("mul", _AB, ANY, np.multiply, cudnn=1, narrow=True)
    ADD_SQUARE = Record("add_square", _AB, NUMBER, exact.add_square, cudnn=5, narrow=True)
    NEG = Record("neg", _X, NUMBER, np.negative, cudnn=16)
    ABS = Record("abs", _X, NUMBER, np.abs, cudnn=10)
    MIN = Record("min", _PAIR, ANY, exact.minimum, cudnn=2)
    MAX = Record("max", _PAIR, ANY, exact.maximum, cudnn=3)
    SQRT = Record("sqrt", _X, FLOAT, np.sqrt, cudnn=4)
    RECIPROCAL = Record("reciprocal", _X, FLOAT, np.reciprocal, cudnn=22)

    # The division family
    DIV = Record("div", _AB, QUOTIENT, exact.divide, cudnn=6)
    MOD = Record("mod", _PAIR, NUMBER, np.fmod, cudnn=7)
    FLOOR_MOD = Record("floor_mod", _PAIR, NUMBER, np.remainder, cudnn=24)
    FLOOR_DIV = Record("floor_div", _PAIR, NUMBER, np.floor_divide)

    # Rounding, signs and classes of value
    FLOOR = Record("floor", _X, NUMBER, np.floor, cudnn=14)
    CEIL = Record("ceil", _X, NUMBER, np.ceil, cudnn=11)
    TRUNC = Record("trunc", _X, NUMBER, np.trunc)
    ROUND = Record("round", _X, NUMBER, np.round)
    SIGN = Record("sign", _X, NUMBER, np.sign)
    COPYSIGN = Record("copysign", _PAIR, FLOAT, exact.copy_sign)
    NEXTAFTER = Record("nextafter", _PAIR, FLOAT, exact.next_after, narrow=True)
    SIGNBIT = Record("signbit", _X, PREDICATE, exact.sign_bit)
    ISNAN = Record("isnan", _X, PREDICATE, np.isnan)
    ISINF = Record("isinf", _X, PREDICATE, np.isinf)
    ISFINITE = Record("isfinite", _X, PREDICATE, np.isfinite)

    # Comparisons, logic and bits
    CMP_EQ = Record("cmp_eq", _CMP, COMPARISON, np.equal, cudnn=300)
    CMP_NEQ = Record("cmp_neq", _CMP, COMPARISON, np.not_equal, cudnn=301)
    CMP_GT = Record("cmp_gt", _CMP, COMPARISON, np.greater, cudnn=302)
    CMP_GE = Record("cmp_ge", _CMP, COMPARISON, np.greater_equal, cudnn=303)
    CMP_LT = Record("cmp_lt", _CMP, COMPARISON, np.less, cudnn=304)
    CMP_LE = Record("cmp_le", _CMP, COMPARISON, np.less_equal, cudnn=305)
    LOGICAL_AND = Record("logical_and", _AB, LOGICAL, np.logical_and, cudnn=400)
    LOGICAL_OR = Record("logical_or", _AB, LOGICAL, np.logical_or, cudnn=401)
    LOGICAL_XOR = Record("logical_xor", _AB, LOGICAL, np.logical_xor)
    LOGICAL_NOT = Record("logical_not", _X, LOGICAL, np.logical_not, cudnn=402)
    BITWISE_AND = Record("bitwise_and", _AB, BITS, np.bitwise_and)
    BITWISE_OR = Record("bitwise_or", _AB, BITS, np.bitwise_or)
    BITWISE_XOR = Record("bitwise_xor", _AB, BITS, np.bitwise_xor)
    BITWISE_INVERT = Record("bitwise_invert", _X, BITS, np.invert)
    BITWISE_LEFT_SHIFT = Record("bitwise_left_shift", _AB, INTEGER, np.left_shift)
    BITWISE_RIGHT_SHIFT = Record("bitwise_right_shift", _AB, INTEGER, np.right_shift)

    # Moving values
    IDENTITY = Record("identity", _X, ANY, exact.identity, cudnn=21, narrow=True)
    BINARY_SELECT = Record("binary_select", (*_PAIR, "mask"), SELECTION, exact.select, cudnn=601, narrow=True)
    GEN_INDEX = Record("gen_index", _X, ANY, exact.indices, attributes=_AXIS, cudnn=501)

    # Elementary functions
    EXP = Record("exp", _X, FLOAT, np.exp, _FUNCTION, cudnn=13)
    EXPM1 = Record("expm1", _X, FLOAT, np.expm1, _FUNCTION)
    LOG = Record("log", _X, FLOAT, np.log, _FUNCTION, cudnn=15)
    LOG1P = Record("log1p", _X, FLOAT, np.log1p, _FUNCTION)
    LOG2 = Record("log2", _X, FLOAT, np.log2, _FUNCTION)
    LOG10 = Record("log10", _X, FLOAT, np.log10, _FUNCTION)
    LOGADDEXP = Record("logaddexp", _PAIR, FLOAT, approximate.logaddexp, Accuracy.LOG_SUM)
    POW = Record("pow", _PAIR, NUMBER, exact.power, _FUNCTION, cudnn=8)
    RSQRT = Record("rsqrt", _X, FLOAT, approximate.rsqrt, _FUNCTION, cudnn=17)
    HYPOT = Record("hypot", _PAIR, FLOAT, np.hypot, _FUNCTION)
    ERF = Record("erf", _X, FLOAT, approximate.erf, _FUNCTION, cudnn=20)
    SIN = Record("sin", _X, FLOAT, np.sin, _FUNCTION, cudnn=18)
    COS = Record("cos", _X, FLOAT, np.cos, _FUNCTION, cudnn=12)
    TAN = Record("tan", _X, FLOAT, np.tan, _FUNCTION, cudnn=19)
    ASIN = Record("asin", _X, FLOAT, np.arcsin, _FUNCTION)
    ACOS = Record("acos", _X, FLOAT, np.arccos, _FUNCTION)
    ATAN = Record("atan", _X, FLOAT, np.arctan, _FUNCTION)
    ATAN2 = Record("atan2", _PAIR, FLOAT, np.arctan2, _FUNCTION, cudnn=23)
    SINH = Record("sinh", _X, FLOAT, np.sinh, _FUNCTION)
    COSH = Record("cosh", _X, FLOAT, np.cosh, _FUNCTION)
    ASINH = Record("asinh", _X, FLOAT, np.arcsinh, _FUNCTION)
    ACOSH = Record("acosh", _X, FLOAT, np.arccosh, _FUNCTION)
    ATANH = Record("atanh", _X, FLOAT, np.arctanh, _FUNCTION)

    # Activations
    RELU_FWD = Record("relu", _X, FLOAT, exact.relu, attributes=_CLIPS, cudnn=100, bare_rule=NUMBER)
    TANH_FWD = Record("tanh", _X, FLOAT, np.tanh, _FUNCTION, cudnn=101)
    SIGMOID_FWD = Record("sigmoid", _X, FLOAT, approximate.sigmoid, _ACTIVATION, cudnn=102)
    ELU_FWD = Record("elu", _X, FLOAT, approximate.elu, _ACTIVATION, _ALPHA, cudnn=103)
    GELU_FWD = Record("gelu", _X, FLOAT, approximate.gelu, _GATED, cudnn=104)
    SOFTPLUS_FWD = Record("softplus", _X, FLOAT, approximate.softplus, _ACTIVATION, _SOFTPLUS_BETA, cudnn=105)
    SWISH_FWD = Record("swish", _X, FLOAT, approximate.swish, _GATED, _SWISH_BETA, cudnn=106)
    GELU_APPROX_TANH_FWD = Record("gelu_approx_tanh", _X, FLOAT, approximate.gelu_approx_tanh, _GATED, cudnn=107)

    # Their gradients
    RELU_BWD = Record("relu_backward", _BWD, FLOAT, exact.relu_backward, attributes=_CLIPS, cudnn=200, bare_rule=NUMBER)
    TANH_BWD = Record("tanh_backward", _BWD, FLOAT, approximate.tanh_backward, _SLOPE, cudnn=201)
    SIGMOID_BWD = Record("sigmoid_backward", _BWD, FLOAT, approximate.sigmoid_backward, _SLOPE, cudnn=202)
    ELU_BWD = Record("elu_backward", _BWD, FLOAT, approximate.elu_backward, _SLOPE, _ALPHA, cudnn=203)
    GELU_BWD = Record("gelu_backward", _BWD, FLOAT, approximate.gelu_backward, _GATED_SLOPE, cudnn=204)
    SOFTPLUS_BWD = Record(
        "softplus_backward", _BWD, FLOAT, approximate.softplus_backward, _SLOPE, _SOFTPLUS_BETA, cudnn=205
    )
    SWISH_BWD = Record("swish_backward", _BWD, FLOAT, approximate.swish_backward, _GATED_SLOPE, _SWISH_BETA, cudnn=206)
    GELU_APPROX_TANH_BWD = Record(
        "gelu_approx_tanh_backward", _BWD, FLOAT, approximate.gelu_approx_tanh_backward, _GATED_SLOPE, cudnn=207
    )

    __hash__ = object.__hash__  # Enum's own is written in Python, and modes are hashed for every new graph.

    def __init__(self, record: Any) -> None:  # Any: type checkers take this for the signature of a lookup
        RECORDS[self] = record
        self._value_: Any = self._name_

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"PointwiseMode.{self.name}"

    @classmethod
    def _missing_(cls, value: object) -> PointwiseMode:
        name = str(value).upper()
        if name in _BY_NAME:
            return _BY_NAME[name]
        if name in _REDUCTIONS:
            raise GraphError(
                f"{value!r} is not pointwise: reductions are out of scope. Reduce the graph's result instead."
            )
        raise GraphError(f"unknown mode {value!r}.{suggestion(name, _BY_NAME)}")


_BY_NAME = {record.function.upper(): mode for mode, record in RECORDS.items()} | dict(PointwiseMode.__members__)
