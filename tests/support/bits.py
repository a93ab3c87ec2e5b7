"""Comparison by bits."""

import numpy as np

from pwgraph._arrays import library_of


def to_numpy(array):
    """A NumPy, torch or CuPy array's values on the host."""
    return library_of(array).to_numpy(array)


def assert_same_bits(actual, expected, *operands):
    """Equal types, shapes and bits; any NaN matches any NaN. A failure shows the operands of the first misses."""
    actual, expected = to_numpy(actual), to_numpy(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    unsigned = f"u{actual.itemsize}"
    with np.errstate(all="ignore"):
        wrong = (actual.view(unsigned) != expected.view(unsigned)) & ~((actual != actual) & (expected != expected))
    if wrong.any():
        shown = [np.broadcast_to(x, wrong.shape)[wrong][:4].tolist() for x in (actual, expected, *operands)]
        raise AssertionError(f"{wrong.sum()} of {wrong.size} differ: got {shown[0]}, not {shown[1]}, for {shown[2:]}")
