"""Operands, made on the device a chunk at a time: every bit pattern, random ones, and ones aimed at weak spots."""

import math
import zlib
from typing import NamedTuple

import torch

SIGNED = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
FRACTION_BITS = {torch.float32: 23, torch.float64: 52}
TOP_EXPONENT = {torch.float32: 254, torch.float64: 2046}
DIVIDENDS_PER_DIVISOR = 4096


def bits_of(values):
    return values.view(SIGNED[values.itemsize])


def from_bits(bits, dtype):
    """The low bits of 64-bit integers, as values of a type."""
    return bits.to(SIGNED[dtype.itemsize]).view(dtype)


def differ(actual, expected):
    """Tell where the bits differ. Any NaN matches any NaN."""
    different = bits_of(actual) != bits_of(expected)
    return different & ~(actual.isnan() & expected.isnan()) if expected.dtype.is_floating_point else different


class Chunk(NamedTuple):
    """Places `start` to `start + size` of a sequence that takes one in every `stride` of a whole."""

    start: int
    size: int
    stride: int
    seed: int
    device: str


class Draws:
    """A chunk's random numbers, as 64-bit integers. They follow from the seed, the check's name and the place."""

    def __init__(self, name, chunk):
        self.chunk, self.size, self.device = chunk, chunk.size, chunk.device
        self._generator = torch.Generator(chunk.device)
        self._generator.manual_seed(zlib.crc32(f"{chunk.seed} {name} {chunk.start}".encode()))

    def between(self, low, high):
        """From low to high, both included."""
        return torch.randint(low, high + 1, (self.size,), generator=self._generator, device=self.device)

    def bits(self):
        empty = torch.empty(self.size, dtype=torch.int64, device=self.device)
        return empty.random_(-(2**63), None, generator=self._generator)

    def among(self, values):
        values = torch.as_tensor(values, device=self.device)
        return values[self.between(0, len(values) - 1)]

    def either(self, first, second):
        return torch.where(self.between(0, 1) == 0, first, second)

    def places(self):
        """One at random from each run of `stride`: fixed steps would leave the low bits unvisited."""
        start, size, stride = self.chunk[:3]
        places = torch.arange(start, start + size, device=self.device)
        return places if stride == 1 else places * stride + self.between(0, stride - 1)


def every_value(draws, dtype):
    return from_bits(draws.places(), dtype)


def every_pair(draws, dtype):
    places = draws.places()
    return from_bits(places, dtype), from_bits(places >> 8 * dtype.itemsize, dtype)


def random_bits(draws, dtype):
    return from_bits(draws.bits(), dtype), from_bits(draws.bits(), dtype)


def _float(draws, dtype, exponents):
    """Of either sign, with these exponent fields. Half end in a run of zeros, so that exact multiples exist."""
    width = FRACTION_BITS[dtype]
    zeros = draws.between(-width, width).clamp_(min=0)
    fraction = (draws.bits() & (2**width - 1)) >> zeros << zeros
    return _either_sign(draws, from_bits(exponents << width | fraction, dtype))


def _either_sign(draws, values):
    return draws.either(values, -values)


def _nudged(draws, values):
    """Up to two steps to either side."""
    return from_bits(bits_of(values) + draws.between(-2, 2), values.dtype)


def _near_multiple(draws, b):
    """Near a whole or half multiple, where an estimate of the quotient can fall on either side."""
    length = draws.between(1, FRACTION_BITS[b.dtype] + 5)
    halves = (draws.bits() & (2**62 - 1)) >> (62 - length)
    return _nudged(draws, _either_sign(draws, (halves.double() * 0.5 * b.double()).to(b.dtype)))


def near_multiples(draws, dtype):
    b = _float(draws, dtype, draws.between(0, TOP_EXPONENT[dtype]))
    return _near_multiple(draws, b), b


def quotients_at_cut_offs(draws, dtype):
    """Quotients around each power of two: most up to where whole numbers stop being exact, the rest up to any size.

    That holds 1, the end of the estimate's range, each step of the long remainder, and overflow.
    """
    width, top = FRACTION_BITS[dtype], TOP_EXPONENT[dtype]
    near = draws.between(0, width + 4)
    beyond = draws.either(torch.zeros_like(near), draws.between(0, top - width - 6))
    exponents = 1 + (draws.bits() & (2**62 - 1)) % (top - near - beyond)
    b = _float(draws, dtype, exponents)
    quotients = (torch.ones_like(near) << near).double() + draws.between(-4, 4) * 0.5
    a = bits_of((quotients.abs() * b.double().abs()).to(dtype))
    a = from_bits(a + torch.where(a == 0, 0, beyond << width), dtype)
    return _nudged(draws, _either_sign(draws, a)), b


def extreme_divisors(draws, dtype):
    """Subnormal divisors of every length, and those so small or large that their reciprocals are not normal."""
    width, top = FRACTION_BITS[dtype], TOP_EXPONENT[dtype]
    subnormal = from_bits((draws.bits() & (2**width - 1)) >> draws.between(0, width), dtype)
    ends = _float(draws, dtype, draws.among([0, 1, 2, 3, top - 3, top - 2, top - 1, top]))
    b = draws.either(_either_sign(draws, subnormal), ends)
    return draws.either(_near_multiple(draws, b), from_bits(draws.bits(), dtype)), b


def special_values(draws, dtype):
    """Zeros, infinities, NaN and the ends of the range, against each other and among ordinary values."""
    width, top = FRACTION_BITS[dtype], TOP_EXPONENT[dtype]
    fields = [0, 1, top // 2, top // 2 + width, top, top + 1]
    edges = [field << width | fraction for field in fields for fraction in (0, 1, 2 ** (width - 1), 2**width - 1)]

    def operand():
        ordinary = _float(draws, dtype, draws.between(top // 2 - 10, top // 2 + 10))
        return draws.either(ordinary, _either_sign(draws, from_bits(draws.among(edges), dtype)))

    return operand(), operand()


def _fraction(draws):
    """From 0 to 1 in float64, with every bit of the significand random."""
    return (draws.bits() & (2**63 - 1)).double() * 2.0**-63


def across_the_domain(draws, dtype):
    """Any bits, everyday sizes, the ends of the exponentials' range, and values near 1, k pi/2 and zero."""
    fraction, width = _fraction(draws), FRACTION_BITS[dtype]
    overflow = math.log(torch.finfo(dtype).max)
    shrunk = fraction * draws.between(-width, 0).double().exp2()
    families = [
        from_bits(draws.bits(), dtype),
        fraction,
        fraction * draws.among([0.25, 0.5, 2, 4]),
        fraction * draws.among([8, 30, overflow * 1.2]),
        overflow * draws.among([0.98, 1, 1.05, 1.17]) + 4 * fraction - 2,
        (1 + fraction) * draws.between(-60, 60).double().exp2(),
        1 + _either_sign(draws, shrunk),
        _nudged(draws, ((shrunk * 2.0**width).ceil() * (math.pi / 2)).to(dtype)),
    ]
    rare = draws.either(special_values(draws, dtype)[0], (shrunk * 4 * torch.finfo(dtype).tiny).to(dtype))
    picked = torch.stack([family.to(dtype) for family in families]).gather(0, draws.between(0, len(families) - 1)[None])
    # The product with 1 quiets a signalling NaN, to which the C library does not apply C99's special cases.
    return _either_sign(draws, torch.where(draws.between(0, 31) == 0, rare, picked[0])) * 1


def pairs_across_the_domain(draws, dtype):
    """Independent values, values of like size, whole exponents, and exponents that keep a power within range."""
    a, b = across_the_domain(draws, dtype), across_the_domain(draws, dtype)
    alike = a * _either_sign(draws, (_fraction(draws) * 8 - 4).exp2()).to(dtype)
    logarithm = _either_sign(draws, _fraction(draws)) * 1.2 * math.log(torch.finfo(dtype).max)
    exponent = (logarithm / a.double().abs().log()).to(dtype)
    return a, draws.either(draws.either(b, alike), draws.either(exponent, exponent.round()))


def _integer_bits(draws, dtype):
    """Of every length and either sign; half lie next to a power of two, which holds 0, -1 and the ends of the range."""
    width = 8 * dtype.itemsize
    any_length = draws.bits() >> draws.between(64 - width, 63)
    powers = torch.ones_like(any_length) << draws.between(0, width - 1)
    return draws.either(any_length, _either_sign(draws, powers + draws.between(-2, 2)))


def _dividends(draws, dtype, b):
    multiples = _integer_bits(draws, dtype) * b + draws.between(-1, 1)
    return from_bits(draws.either(multiples, draws.either(_integer_bits(draws, dtype), draws.bits())), dtype)


def aimed_integers(draws, dtype):
    b = _integer_bits(draws, dtype)
    return _dividends(draws, dtype, b), from_bits(b, dtype)


def one_divisor(draws, dtype):
    """Runs of dividends that share a divisor, which is to be passed as a Python number."""
    firsts = torch.arange(draws.size, device=draws.device) // DIVIDENDS_PER_DIVISOR
    b = _integer_bits(draws, dtype)[firsts]
    return _dividends(draws, dtype, b), from_bits(b, dtype)
