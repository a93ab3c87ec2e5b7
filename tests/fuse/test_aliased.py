"""A body that may reach its arguments by name copies them at each read, and makes each write at once."""

import functools

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import pwgraph
from pwgraph._fuse import dispatcher
from tests.fuse import programs
from tests.support.bits import assert_same_bits

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.fixture(autouse=True)
def every_argument_is_reachable(monkeypatch):
    monkeypatch.setattr(dispatcher, "analyze", lambda function, objects: None)
    monkeypatch.setattr(dispatcher, "_search_limit", lambda site, values: 0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [name for name in programs.CASES if name not in programs.REFUSED])
def test_a_program_agrees(name):
    run = programs.CASES[name]
    assert programs.shown(run(fuse)) == programs.shown(run(programs.plain))


@pytest.mark.parametrize("formula", [F.relu, torch.abs, F.relu6, F.softsign, lambda x: x.clamp(min=0)])
def test_a_formula_reads_this_calls_copy(formula):
    def plain(x, y):
        return formula(x) + y * y + y

    ours = fuse(plain)
    for scale in (1, 2, 3):
        x, y = torch.tensor([-1.0, 2.0]) * scale, torch.tensor([10.0, 20.0])
        assert_same_bits(ours(x, y), plain(x, y))


def test_a_written_value_keeps_the_precision_of_compute_data_type():
    x = torch.full((2,), 6e4, dtype=torch.float16)
    fuse(lambda x: x.mul_(3).div_(6), compute_data_type="float32")(x)
    assert x.tolist() == [3e4, 3e4]


def test_a_write_by_name_replaces_the_wider_value():
    def step(x):
        x *= 3
        u[0] = 5
        return x / 6

    u = np.float16([6e4, 6e4])
    with np.errstate(over="ignore"):
        assert_same_bits(fuse(step, compute_data_type="float32")(u), np.float16([5 / 6, 3e4]))


def test_a_refusal_at_a_launch_undoes_the_earlier_writes():
    def step(x, frozen):
        x += 1
        frozen += 1

    x = np.ones(2)
    with pytest.raises(pwgraph.Error, match="read-only"):
        fuse(step)(x, np.broadcast_to(1.0, 2))
    assert x.tolist() == [1, 1]


def test_a_refusal_undoes_a_writes_gradient():
    weight = torch.ones(2, requires_grad=True)
    x = weight * 1
    with pytest.raises(pwgraph.Error, match="sum"):
        fuse(lambda x: x.mul_(2).cumsum(0))(x)
    assert (x.tolist(), torch.autograd.grad(x.sum(), weight)[0].tolist()) == ([1, 1], [1, 1])


def test_explain_shows_the_writes():
    x = torch.ones(2)
    assert "new x" in str(fuse(lambda x: x.add_(1)).explain(x))
    assert x.tolist() == [1, 1]
