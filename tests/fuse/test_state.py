"""On every call, a fused function gives what the plain one would give at that moment."""

import functools
import gc
import math
import random
import re
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import pwgraph
from tests.fuse import programs
from tests.fuse.support import kernels_of, runs_body
from tests.support.bits import assert_same_bits

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", programs.CASES)
def test_a_program_agrees_or_is_refused_with_its_cause(name):
    run = programs.CASES[name]
    if name in programs.REFUSED:
        with pytest.raises(pwgraph.Error, match=programs.REFUSED[name]):
            run(fuse)
    else:
        assert programs.shown(run(fuse)) == programs.shown(run(programs.plain))


READS = [
    *["GAIN", "config.rate", "config.inner.rate", "table['rate']", "rates[1]", "enclosed()", "helper(GAIN)", "k"],
    *["math.sqrt(abs(k) + 1)", "(2 if flag else 3)", "(k if k > 0 else 0.25)", "x.shape[0]", "Scale.factor"],
    *["WEIGHT", "(WEIGHT + 1)", "WEIGHT[0]", "config.weight", "layer.weight", "layer.scaled(x)", "activation(x)"],
    *["(1 if layer.training else 0.5)", "config.doubled", "config.tick()", "len(rates)", "getattr(config, name)"],
]
SOURCE = """
import math, torch
class Scale:
    factor = 2.0
class Config:
    rate, ticks, other = 0.5, 0, 7
    doubled = property(lambda self: self.rate * 2)
    def tick(self):
        self.ticks += 1
        return self.ticks
class Layer(torch.nn.Module):
    def scaled(self, x):
        return x * self.gain
def helper(value, offset=1):
    return value + offset
def closure():
    value = 3.0
    def assign(new):
        nonlocal value
        value = new
    return (lambda: value), assign
enclosed, assign = closure()
GAIN, flag, name, table, rates, activation = 2.0, True, "rate", {"rate": 0.25}, [1.0, 2.0], abs
WEIGHT, config, layer = array([1, 2]), Config(), Layer()
config.inner, config.weight, layer.weight, layer.gain = Config(), array([3, 4]), array([5, 6]), 2
"""
CHANGES = [
    *["GAIN = n", "config.rate = n", "config.inner.rate = n", "config.inner = Config()", "table['rate'] = n"],
    *["table = {'rate': n}", "rates[1] = n", "rates.append(n)", "assign(n)", "flag = not flag", "Scale.factor = n"],
    *["helper = lambda value: value * 3", "helper.__defaults__ = (n,)", "WEIGHT = array([n, 1])", "WEIGHT[0] = n"],
    *["WEIGHT *= -1", "config.weight = array([n, n])", "config.weight = n", "layer.weight = array([n, 2])"],
    *["layer.weight[1] = n", "layer.gain = n", "layer.train(not layer.training)", "activation = lambda x: -x"],
    *["Layer.scaled = lambda self, x: x + self.gain", "name = 'other'", "Config.rate = n", "abs = lambda x: x * x"],
]
NUMBERS = [2, 2.0, -3, 0.5, 0.0, -0.0, 0, 1.5, True]


@pytest.mark.parametrize(
    "array", [np.float32, functools.partial(torch.tensor, dtype=torch.float32)], ids=["numpy", "torch"]
)
@pytest.mark.parametrize("seed", range(40))
def test_state_that_changes_between_calls_is_followed(seed, array):
    dice = random.Random(seed)
    a, b, c = dice.sample(READS, 3)
    body = f"def f(x, k):\n    y = x * {a} - {b}\n" + dice.choice(
        ["    return y * {}", "    x += y * {}\n    return x"]
    ).format(c)
    worlds = [{"array": array, "__name__": "world"} for _ in range(2)]
    for world in worlds:
        exec(SOURCE + body, world)
    functions = fuse(worlds[0]["f"]), worlds[1]["f"]
    relevant = [change for change in CHANGES if re.match(r"\w+", change)[0].lower() in body.lower()]
    for _ in range(25):
        change, n, k = (
            dice.choice(dice.choice([CHANGES, relevant or CHANGES, ["pass"]])),
            *dice.choices(NUMBERS[:-1], k=2),
        )
        for world in worlds:
            exec(f"n = {n}; {change}", world)
        values = dice.choice([[1, -2], [[1, -2], [0, 3]], [[4, 5]] * 3])
        arguments = array(values), array(values)
        with np.errstate(all="ignore"):
            ours, theirs = (function(x, k) for function, x in zip(functions, arguments, strict=True))
        assert_same_bits(ours, theirs)
        assert_same_bits(*arguments)
        assert worlds[0]["config"].ticks == worlds[1]["config"].ticks


class Norm(torch.nn.Module):
    def __init__(self, eps=1e-3):
        super().__init__()
        self.weight, self.eps = torch.nn.Parameter(torch.rand(3)), eps

    def plain(self, x):
        return x / (x * x + self.eps) * self.weight

    forward = fuse(plain)


def test_a_method_shares_one_kernel_among_instances_and_keeps_none_alive():
    x, layers = torch.rand(3), [Norm(0.5 + n) for n in range(300)]
    for layer in layers:
        assert_same_bits(layer(x), layer.plain(x))
    assert kernels_of(Norm.forward) == 1
    alive = [weakref.ref(each) for layer in layers for each in (layer, layer.weight)]
    del layer, layers
    gc.collect()
    assert not any(each() is not None for each in alive)


def step(p, g, count, lr=0.1, betas=(0.9, 0.99)):
    p -= lr / math.sqrt(1 - betas[1] ** count) * g


SETTINGS = types.SimpleNamespace(period=360)


def test_a_pure_body_is_skipped_and_any_other_runs():
    x, y, layer, log = torch.rand(3), torch.rand(3), Norm(), []
    wrap, update = fuse(lambda x: (torch.exp(x) + 180) % SETTINGS.period), fuse(step)
    logged = fuse(lambda x: log.append(1) or x * 2)
    for n in (1, 2, 3):
        assert runs_body(lambda: wrap(x)) == (n == 1)
        assert runs_body(lambda: update(x, y, n, lr=0.1 / n)) == (n == 1)  # noqa: B023
        assert runs_body(lambda: logged(x)) and len(log) == n
    method = fuse(Norm.plain)
    assert [runs_body(lambda: method(layer, x)) for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    "expression",
    [
        "x * (k // 2) + k % 3",
        "x * (1 if k == 2 else 2 if k < 0 else 3)",
        "x ** k",
        "x * math.floor(k) + round(k / 3, 1)",
        "x * float(k) + int(k) + len(str(k))",
        "x * [1, 2, 3][int(k) % 3]",
        "x * {2: 5}.get(k, 7)",
        "x * 2 ** k",
        "x * max(k, 1) - min(abs(k), 2)",
        "x * np.sqrt(abs(k)) + np.float32(k)",
        "x * isinstance(k, int) + np.isscalar(k)",
        "x.clip(k, 3)",
        "x * math.copysign(1, k) * k",
        "x * divmod(7, k)[0] if k else x * 0",
        "x * (k + 1).real",
    ],
)
def test_a_skipped_body_repeats_its_work_on_numbers(expression):
    plain = eval(f"lambda x, k: {expression}", {"math": math, "np": np})
    ours, x = fuse(plain), np.float32([1, 4])
    for k in [*NUMBERS, 3, 7.25, -1.0, *NUMBERS]:
        result, expected = ours(x, k), plain(x, k)
        assert result.dtype == expected.dtype
        np.testing.assert_allclose(result, expected, rtol=3e-7)
        assert (np.signbit(result) == np.signbit(expected)).all()


def test_torch_compile_follows_the_names_that_a_pure_body_reads():
    def f(x):
        return activation(x) * SETTINGS.period * root + options["shift"] + sum(x * c for c in coefficients)

    options, root, coefficients, activation = {"shift": 1.0}, np.sqrt(4.0), [1, 2], torch.nn.ReLU()
    ours, x = fuse(f), torch.ones(1)
    compiled = torch.compile(lambda x: ours(x), fullgraph=True, backend="aot_eager")
    for options["shift"] in (1.0, 2.0, 3.0):
        assert_same_bits(compiled(x), f(x))
    root, coefficients[0] = np.sqrt(9.0), 5
    assert_same_bits(compiled(x), f(x))


def test_threads_share_a_body_that_must_run():
    log = []
    function, interval = fuse(lambda x, k: log.append(k) or x * k + 1), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda k: function(np.ones(1), k)[0], range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert results == list(range(1, 2001))
