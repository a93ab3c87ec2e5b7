"""Comparison by bits."""

import numpy as np

from pwgraph._runtime import adapter_of


def to_numpy(array):
    """A NumPy, torch or CuPy array's values on the host."""
    return adapter_of(array).to_numpy(array)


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


def assert_each(check, names):
    """Calls `check` with every name, and reports all that fail at once."""
    failures = []
    for name in names:
        try:
            check(name)
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    assert not failures, "\n".join(["", *failures])


def assert_same_outputs(actual, expected, *operands):
    """`assert_same_bits`, for outputs by name."""
    assert expected and list(actual) == list(expected)
    assert_each(lambda name: assert_same_bits(actual[name], expected[name], *operands), expected)
