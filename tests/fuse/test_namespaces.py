"""`x.__array_namespace__()` has the meanings of the array's library."""

import functools

import numpy as np
import pytest
import torch

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
@pytest.mark.parametrize(
    "call",
    [
        *("xp.mod(x, 360)", "xp.astype(x, float, copy=False)", "xp.reciprocal(x)", "xp.sum(x, axis=0) * xp.pi"),
        *("xp.clip(x, min=0)", "xp.astype(x, xp.float32)", "xp.__name__"),
    ],
)
@pytest.mark.usefixtures("jax_on_the_cpu")
def test_the_namespace_has_the_librarys_meanings(library, call):
    plain = function_with_body("x", f"xp = x.__array_namespace__(); return {call}")
    x = pytest.importorskip(library).asarray([-90, 2], dtype="int32")
    assert described(fuse(plain)(x)) == described(plain(x))


def test_the_namespace_has_no_state_and_is_not_claimed_for_a_tensor():
    with pytest.raises(pwgraph.GraphError, match=r"numpy\.random"):
        fuse(lambda x: x + x.__array_namespace__().random.rand())(np.ones(2))
    assert not fuse(lambda x: hasattr(x, "__array_namespace__"))(torch.ones(2))
    for x in (np.float32([-1, 2]), torch.tensor([-1.0, 2])):
        assert fuse(lambda x: x.__array_namespace__().relu(x))(x).tolist() == [0, 2]
