"""Arrays whose indices or offsets do not fit 32 bits. They take up to 9 GiB, so they run on a GPU only."""

import numpy as np
import pytest

from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import GPU_TORCH

pytestmark = pytest.mark.needs("cupy")

PERIOD = 65_521  # a prime, so an index that wraps at a power of two reads another value
PATTERN = np.random.default_rng(0).integers(0, 256, PERIOD, np.uint8)


@pytest.fixture(autouse=True)
def torch():
    yield GPU_TORCH.module
    GPU_TORCH.module.cuda.empty_cache()


def assert_every_row_is(rows, expected):
    row = GPU_TORCH.put(expected)
    assert all(bool((block == row).all()) for block in rows.split(4096))


@pytest.mark.parametrize("power", [31, 32])
def test_a_flat_array(power):
    a = GPU_TORCH.put(PATTERN).repeat(2**power // PERIOD + 2)
    result = traced(lambda g, a: a % 7).compile("cupy")(a)
    assert_every_row_is(result.view(-1, PERIOD), PATTERN % 7)


@pytest.mark.parametrize("power", [31, 32])
def test_a_broadcast(power, torch):
    column = (torch.arange(2**power // PERIOD + 2, device="cuda") % 251).to(torch.uint8)[:, None]
    result = traced(lambda g, a, b: a + b).compile("cupy")(column, GPU_TORCH.put(PATTERN))
    result -= column
    assert_every_row_is(result, PATTERN)


def test_a_transposed_input(torch):
    a = GPU_TORCH.put(PATTERN).repeat(2**32 // PERIOD + 2).view(-1, PERIOD)
    out = torch.zeros(a.T.shape, dtype=a.dtype, device="cuda")
    traced(lambda g, a: a % 7).compile("cupy")(a.T, out=out)
    assert_every_row_is(out.T, PATTERN % 7)


def test_few_elements_far_apart(torch):
    values = np.uint8([11, 22, 33, 44])
    a = torch.zeros(2**32 + 64, dtype=torch.uint8, device="cuda")[:: 2**32 // 3 + 1]
    a.copy_(GPU_TORCH.put(values))
    traced(lambda g, a: a % 7).compile("cupy")(a, out=a)
    assert_same_bits(a, values % 7)


def test_an_index_beyond_32_bits(torch):
    shape_only = torch.zeros(1, device="cuda").expand(2**32 + 1000)
    result = traced(lambda g, a: g.cast(g.gen_index(a, 0) % 251, "uint8")).compile("cupy")(shape_only)
    for start in (0, 2**31 - 1000, 2**32 - 1000):
        assert_same_bits(result[start : start + 2000], (np.arange(start, start + 2000) % 251).astype(np.uint8))
