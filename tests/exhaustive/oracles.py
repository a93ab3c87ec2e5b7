"""What the contract says each result is, in torch's eager operations. Nothing here imports pwgraph."""

import math

import numpy as np
import torch

from tests.exhaustive.operands import bits_of, from_bits

UNSIGNED = (torch.uint8, torch.uint16, torch.uint32, torch.uint64)
_LOWEST = -(2**63)


def _fmod(a, b):
    if a.is_cuda:
        return torch.fmod(a, b)
    if a.dtype != torch.float64:
        return torch.fmod(a.double(), b.double()).float()
    with np.errstate(all="ignore"):  # torch's vector routine for CPUs gives NaN where the quotient overflows.
        return torch.from_numpy(np.fmod(a.numpy(), b.numpy()))


def _floats(a, b):
    """A quotient or product in float64, rounded again to a type of half the digits or less, is correctly rounded."""
    dtype = a.dtype
    working = torch.promote_types(dtype, torch.float32)
    a, b = a.to(working), b.to(working)
    quotient = (a.double() / b.double()).to(working)
    yield "DIV", quotient.to(dtype)
    rest = _fmod(a, b)
    yield "MOD", rest.to(dtype)
    adds = (rest != 0) & ((rest < 0) != (b < 0))
    yield "FLOOR_MOD", torch.where(adds, rest + b, torch.where(rest == 0, rest.copysign(b), rest)).to(dtype)
    whole = (a - rest) / b
    whole = torch.where(adds, whole - 1, whole)
    floor = whole.floor()
    floor = torch.where(whole - floor > 0.5, floor + 1, floor)
    yield "FLOOR_DIV", torch.where(b == 0, quotient, torch.where(whole == 0, whole.copysign(quotient), floor)).to(dtype)
    yield "a * b + a", ((a * b).to(dtype).to(working) + a).to(dtype)


def _widened(values):
    """As int64; uint64 keeps its bits."""
    wide = bits_of(values).long()
    return wide & (2 ** (8 * values.itemsize) - 1) if values.dtype in UNSIGNED[:3] else wide


def _unsigned_quotient(a, b):
    """Of 64-bit unsigned numbers held as signed ones: divide half of a, double it, and correct by one."""
    half = torch.div((a >> 1) & (2**63 - 1), b.clamp(min=1), rounding_mode="trunc")
    low = torch.where(b < 0, 0, half << 1)
    return low + (((a - low * b) ^ _LOWEST) >= (b ^ _LOWEST))


def _integers(a, b):
    dtype = a.dtype
    a, b = _widened(a), _widened(b)
    if dtype == torch.uint64:
        quotient = _unsigned_quotient(a, b)
    else:
        yield "DIV", a.double() / b.double()
        safe = torch.where((b == 0) | (b == -1), 1, b)
        quotient = torch.where(b == -1, -a, torch.div(a, safe, rounding_mode="trunc"))
    quotient = torch.where(b == 0, 0, quotient)
    rest = torch.where(b == 0, 0, a - quotient * b)
    yield "DIV in the type", from_bits(quotient, dtype)
    yield "MOD", from_bits(rest, dtype)
    adds = (rest != 0) & ((rest < 0) != (b < 0)) & (dtype not in UNSIGNED)
    yield "FLOOR_MOD", from_bits(torch.where(adds, rest + b, rest), dtype)
    yield "FLOOR_DIV", from_bits(quotient - adds.long(), dtype)


def exact_results(a, b):
    """Each operation's name and result, one at a time."""
    return _floats(a, b) if a.dtype.is_floating_point else _integers(a, b)


def _sigmoid(x):
    """float64 holds exp(-x) wherever a float32 result is above zero."""
    return 1 / (1 + torch.exp(-x))


def _cdf(x):
    return 0.5 * torch.special.erfc(x * -math.sqrt(0.5))


def _far(x):
    """Beyond this every gate is 0 or 1 in float64 too, and no infinity meets a zero."""
    return x.clamp(-1000, 1000)


def _cubic(x, times=1):
    return math.sqrt(8 / math.pi) * x * (1 + times * 0.044715 * x * x)


def _gate_slope(z, x_dz):
    return _sigmoid(z) * (1 + x_dz * _sigmoid(-z))


_NAMED_ALIKE = (
    "exp exp2 expm1 log log1p log2 log10 erf erfc erfinv sin cos tan asin acos atan sinh cosh asinh acosh atanh"
)

# Functions of float64 values. A gradient's is the derivative.
TRUE_VALUES = {
    **{name.upper(): getattr(torch, name) for name in _NAMED_ALIKE.split()},
    "CBRT": lambda x: x.abs().pow(1 / 3).copysign(x),
    "RSQRT": lambda x: 1 / torch.sqrt(x),
    "TANH_FWD": torch.tanh,
    "SIGMOID_FWD": _sigmoid,
    "ELU_FWD": lambda x: torch.where(x < 0, torch.expm1(x), x),
    "SOFTPLUS_FWD": lambda x: torch.where(x > 100, x, torch.log1p(torch.exp(x))),
    "SWISH_FWD": lambda x: x.clamp(min=-1000) * _sigmoid(x),
    "GELU_FWD": lambda x: x.clamp(min=-1000) * _cdf(x),
    "GELU_APPROX_TANH_FWD": lambda x: x.clamp(min=-1000) * _sigmoid(_cubic(_far(x))),
    "TANH_BWD": lambda x: torch.cosh(x).square().reciprocal(),
    "SIGMOID_BWD": lambda x: 0.5 / (1 + torch.cosh(x)),
    "ELU_BWD": lambda x: torch.exp(x.clamp(max=0)),
    "SOFTPLUS_BWD": _sigmoid,
    "SWISH_BWD": lambda x: _gate_slope(x, _far(x)),
    "GELU_BWD": lambda x: _cdf(x) + _far(x) * torch.exp(-0.5 * x * x) / math.sqrt(2 * math.pi),
    "GELU_APPROX_TANH_BWD": lambda x: _gate_slope(_cubic(_far(x)), _cubic(_far(x), 3)),
}

TRUE_VALUES_OF_PAIRS = {name.upper(): getattr(torch, name) for name in ("pow", "hypot", "atan2", "logaddexp")}
