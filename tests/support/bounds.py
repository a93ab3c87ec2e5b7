"""The contract's bounds for approximate modes."""

import numpy as np

from tests.support.modes import graph_of
from tests.support.targets import REFERENCE
from tests.support.values import FLOAT16S, as_type, finfo

# In ulp of float32 and float64. They are written out here so that a change to a record cannot loosen them.
_ACTIVATIONS = dict.fromkeys(["SIGMOID_FWD", "ELU_FWD", "SOFTPLUS_FWD"], 8)
GATED = dict.fromkeys(["SWISH_FWD", "GELU_FWD", "GELU_APPROX_TANH_FWD"], 8)
SLOPES = dict.fromkeys(["TANH_BWD", "SIGMOID_BWD", "ELU_BWD", "SOFTPLUS_BWD"], 12)
GATED_SLOPES = dict.fromkeys(["SWISH_BWD", "GELU_BWD", "GELU_APPROX_TANH_BWD"], 8)
ACTIVATION_ULPS = _ACTIVATIONS | GATED | SLOPES | GATED_SLOPES
_FUNCTION_ULPS = {"EXP": 1, "LOG": 1, "ERFC": 4, "ERFINV": 4}


def max_ulp(mode):
    """Return the bound of the approximate mode with this name."""
    return (ACTIVATION_ULPS | _FUNCTION_ULPS).get(mode, 2)


def ulp(values, name):
    """The spacing of a type's numbers at each value."""
    limits = finfo(name)
    sizes = np.clip(np.abs(values), float(limits.tiny), float(limits.max))
    return np.ldexp(1.0, np.frexp(sizes)[1] - 1 - limits.nmant)


def in_float64(variant, *operands):
    """The reference's result for the operands widened to float64."""
    return REFERENCE.result(graph_of([variant]), *(as_type(x, "float64") for x in operands[: variant.arity]))


def _allowed_error(variant, name, truth, operands):
    mode, narrow = variant.mode.name, name in FLOAT16S
    ulps = 1 if narrow else max_ulp(mode)
    if mode in GATED and not narrow:
        x = np.minimum(operands[0] * dict(variant.attributes).get("swish_beta", 1), 0)
        ulps = np.where(x >= -1, ulps, ulps + 2 * x**2 - x**3 / 4)
        return np.maximum(ulps * ulp(truth, name), 128 * float(finfo(name).tiny))
    if mode in SLOPES:
        slope = in_float64(variant, np.ones_like(truth), operands[1])
        subnormal = np.abs(slope) < float(finfo("float32" if narrow else name).tiny)
        return np.where(subnormal & np.isfinite(operands[1]), np.inf, ulps * ulp(truth, name))
    if mode in GATED_SLOPES:
        return ulps * ulp(np.maximum(np.abs(truth), np.abs(operands[0])), name)
    if mode == "LOGADDEXP":
        return ulps * ulp(np.maximum(np.abs(truth), np.abs(np.maximum(*operands))), name)
    return ulps * ulp(truth, name)


def assert_within_bounds(variant, actual, truth, operands, leftover=0.0):
    """`truth + leftover` is the true value. A NaN or an infinity must appear exactly where it has one."""
    name = actual.dtype.name
    assert (name, actual.shape) == (operands[0].dtype.name, truth.shape)
    with np.errstate(all="ignore"):
        operands = [x.astype(np.float64) for x in operands[: variant.arity]]
        got, rounded = actual.astype(np.float64), as_type(truth, name).astype(np.float64)
        error = np.abs(got - truth - leftover)
        near = np.isfinite(got) & np.isfinite(truth) & (error <= _allowed_error(variant, name, truth, operands))
        right = near | (np.isinf(rounded) & (got == rounded)) | (np.isnan(truth) & np.isnan(got))
        if variant.mode.name.endswith("_BWD"):
            right |= np.isinf(operands[0])  # times a derivative that may have underflowed: the contract leaves it open
        shown = [x[~right][:4].tolist() for x in (got, truth, error / ulp(truth, name), *operands)]
    assert right.all(), f"{(~right).sum()} miss: got {shown[0]}, not {shown[1]} ({shown[2]} ulp), for {shown[3:]}"
