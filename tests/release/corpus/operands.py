"""Makes the cases' inputs from hashes and exact arithmetic, so that they are the same on every machine."""

import functools
import hashlib
import math
from typing import NamedTuple

import dask.array as da
import jax
import ml_dtypes
import numpy as np
import pandas as pd
import torch
import xarray as xr

INTEGERS = ("i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64")
TYPES = {
    "bool": "bool",
    **{name: {"i": "int", "u": "uint"}[name[0]] + name[1:] for name in INTEGERS},
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
}
"""The full name of each type, by a short name that counts bits."""


class Dice:
    """Draws numbers that depend only on the seed and on how many were drawn before."""

    def __init__(self, *seed):
        self._state = repr(seed).encode()

    def below(self, count):
        self._state = hashlib.sha256(self._state).digest()
        return int.from_bytes(self._state[:16], "little") % count

    def pick(self, choices):
        return choices[self.below(len(choices))]


def _any_integer(dice, dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    edge = dice.pick([0, 1, max(low, -1), low, high, high - 1])
    small = dice.below(100) - (50 if low else 0)
    return dice.pick([edge, low + dice.below(high - low + 1), dice.below(8), small])


def _any_float(dice, dtype):
    info = ml_dtypes.finfo(dtype)
    edges = [0.0, 1.0, 0.5, 2.5, 3.0, math.inf, math.nan, float(info.max), float(info.smallest_subnormal)]
    exponent = dice.pick([-2, -1, 0, 1, 2, dice.below(14) - 6]) - info.nmant
    ordinary = math.ldexp(2**info.nmant + dice.below(2**info.nmant), exponent)
    return dice.pick([-1, 1]) * dice.pick([dice.pick(edges), ordinary, ordinary])


@functools.cache
def _elements(type_name, count, values, position):
    dtype, dice = np.dtype(TYPES[type_name]), Dice(type_name, values, position)
    if type_name == "bool":
        return np.array([dice.below(2) for _ in range(count)], dtype)
    if type_name in INTEGERS:
        drawn = [_any_integer(dice, dtype) if values == "any" else 1 + dice.below(9) for _ in range(count)]
        return np.array(drawn, dtype)
    # Each operand has a denominator of its own, so two operands are never equal.
    odd = 2.0 ** -(3 + position % 4)
    draw = {
        "any": lambda: _any_float(dice, dtype),
        "smooth": lambda: (dice.below(32) - 16) / 4 + odd,
        "unit": lambda: dice.below(4) / 4 + odd,
        "kinks": lambda: dice.pick([-1.0, -0.0, 0.0, 1.0, 2.0]),
    }[values]
    return np.array([draw() for _ in range(count)], np.float64).astype(dtype)


LAYOUTS = {
    "": lambda new, shape: new(shape),
    "transposed": lambda new, shape: new(shape[::-1]).T,
    "channels-last": lambda new, shape: np.moveaxis(new((shape[0], *shape[2:], shape[1])), -1, 1),
    "stepped": lambda new, shape: new((*shape[:-1], 2 * shape[-1]))[..., ::2],
    "reversed": lambda new, shape: new(shape)[::-1],
    "repeated": lambda new, shape: np.broadcast_to(new(shape[1:]), shape),
}


def _tensor(array, position):
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _dimensions(array):
    """Names each axis after its size, so that xarray matches axes of equal size."""
    return [f"n{size}" for size in array.shape]


def _labelled(array, position):
    labels = [range(10, 10 + size) for size in array.shape]
    return pd.Series(array, *labels, name="series") if array.ndim == 1 else pd.DataFrame(array, *labels)


LIBRARIES = {
    "numpy": lambda array, position: array,
    "scalar": lambda array, position: array[()],
    "torch": _tensor,
    "jax": lambda array, position: jax.device_put(array, jax.devices("cpu")[0]),
    "pandas": _labelled,
    "xarray": lambda array, position: xr.DataArray(array, [range(n) for n in array.shape], _dimensions(array)),
    "masked": lambda array, position: np.ma.array(array, mask=np.arange(array.size) % 5 == position),
    "dask": lambda array, position: da.from_array(array, chunks=(12, 16, 3)[position] if array.ndim == 1 else 3),
}


class Array(NamedTuple):
    """Describes an input array.

    Its `values` are "any", which takes in zeros, infinities, NaN and the ends of the range; "smooth", a few bits each
    between -4 and 4 and never a multiple of 1/4; "unit", the same between 0 and 1; or "kinks", small whole numbers.
    """

    type: str
    shape: tuple[int, ...] = (24,)
    library: str = "numpy"
    layout: str = ""
    values: str = "any"

    def __repr__(self):
        shape = "" if self.shape == (24,) else f"[{','.join(map(str, self.shape))}]"
        words = [self.library, self.type + shape, self.layout, self.values]
        return ":".join(word for word in words if word not in ("numpy", "", "any"))

    def make(self, position):
        def new(shape):
            return _elements(self.type, math.prod(shape), self.values, position).reshape(shape).copy()

        return LIBRARIES[self.library](LAYOUTS[self.layout](new, self.shape), position)


def made(operands):
    """Makes a new array for each description among the operands, and leaves the numbers as they are."""
    return [x.make(position) if isinstance(x, Array) else x for position, x in enumerate(operands)]
