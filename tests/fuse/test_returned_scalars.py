"""Where NumPy gives a scalar, a fused function does too."""

import numpy as np
import pytest

import pwgraph
from tests.fuse.support import described


def test_a_result_that_is_fed_back_is_not_written():
    def step(total, x):
        total += x.sum()
        return total

    def history(function):
        totals = [0.0]
        for _ in range(4):
            totals.append(function(totals[-1], np.arange(3.0)))
        return totals

    assert history(pwgraph.fuse(step, backend="numpy")) == history(step) == [0, 3, 6, 9, 12]


@pytest.mark.parametrize(
    "plain",
    [
        lambda x, a: x.sum(),
        lambda x, a: a * 2,
        lambda x, a: (np.pad(a, 0), np.tile(a * 2, ())),
        lambda x, a: x[1],
        lambda x, a: (x.max() > 1, x * 2, a + 1),
        lambda x, a: (np.where(a > 0, a, 1), np.zeros_like(a), a.copy(), a, x[1, ...]),
    ],
)
def test_results_without_axes_have_numpys_classes(plain):
    fused, arguments = pwgraph.fuse(plain, backend="numpy"), (np.float32([1, 2, 3]), np.array(2.0))
    expected = plain(*arguments)
    for _ in range(2):
        found = fused(*arguments)
        assert described(found) == described(expected)
        pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
        assert all(type(ours) is type(theirs) for ours, theirs in pairs)


def test_an_out_is_returned_as_it_is():
    out = np.zeros(())
    assert pwgraph.fuse(lambda x: x.sum(), backend="numpy")(np.ones(3), out=out) is out
    assert out == 3
