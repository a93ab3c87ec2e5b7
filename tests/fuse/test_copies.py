"""`copy.copy`, `copy.deepcopy` and their kin share what the array's own copies share."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import pwgraph
from tests.fuse.support import described


def test_a_deep_copy_of_a_leaf_passes_no_gradient_back():
    def plain(x, state):
        state["old"] = copy.deepcopy(x)
        return ((x - 0.5 * state["old"]) ** 2).sum()

    found = []
    for function in (plain, pwgraph.fuse(plain, backend="numpy")):
        x, state = torch.tensor([1.0, 2.0], requires_grad=True), {}
        function(x, state).backward()
        found.append((state["old"].is_leaf, described([x.grad, state["old"], state["old"].grad])))
    assert found[1] == found[0]


def test_a_shallow_copy_of_a_tensor_that_requires_grad_is_refused():
    with pytest.raises(pwgraph.GraphError, match="new leaf"):
        pwgraph.fuse(lambda x: copy.copy(x) * x)(torch.ones(2, requires_grad=True))


@pytest.mark.parametrize("make", [np.array, torch.tensor, xr.DataArray, pd.Series, np.ma.array])
@pytest.mark.parametrize("alias", [copy.copy, copy.deepcopy, lambda x: x.T if x.__class__ is not torch.Tensor else x])
def test_a_write_to_a_copy_reaches_the_argument_only_if_it_does_so_plainly(make, alias):
    def plain(x):
        other = alias(x)
        other += 1

    ours, theirs = make([1.0, 2.0]), make([1.0, 2.0])
    plain(theirs)
    pwgraph.fuse(plain, backend="numpy")(ours)
    assert [float(x) for x in ours] == [float(x) for x in theirs]


@pytest.mark.parametrize("x", [np.ones(2), torch.ones(2)])
def test_deep_copies_that_would_share_memory_cannot_be_written(x):
    def plain(weights):
        copies = copy.deepcopy(weights)
        copies[0] += 1
        return copies[1] * 1

    fused = pwgraph.fuse(plain, backend="numpy")
    assert fused([x, x + 0]).tolist() == [1, 1]
    with pytest.raises(pwgraph.GraphError, match="share"):
        fused([x, x])


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_of_an_array_without_axes_is_an_array(duplicate):
    def plain(x):
        result = other_name = duplicate(x)
        other_name += 1
        return result

    assert described(pwgraph.fuse(plain, backend="numpy")(np.array(2.0))) == described(np.array(3.0))
