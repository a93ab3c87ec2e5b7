"""What `Graph.compile` returns."""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from pwgraph import Graph
from tests.support.bits import assert_same_bits
from tests.support.modes import traced
from tests.support.targets import ALL, on
from tests.support.values import maker

A, B = np.float32([-7, 7]), np.float32([3, -3])


def test_inputs_go_by_order_of_declaration_or_by_name():
    g = Graph()
    divisor, dividend = g.tensor(name="divisor"), g.tensor(name="self")
    g.floor_mod(dividend + A * 0, divisor)
    f = g.compile("numpy")
    assert f.input_names == ("divisor", "self")
    for result in (f(B, A), f(B, self=A), f(self=A, divisor=B)):
        assert result.tolist() == [2, -2]


@pytest.mark.parametrize("spell", [lambda out: (None, out), lambda out: [None, out], lambda out: {"output_1": out}])
def test_out_may_give_some_of_the_outputs(spell):
    out = np.zeros_like(A)
    quotient, remainder = traced(lambda g, a, b: divmod(a, b)).compile("numpy")(A, B, out=spell(out))
    assert remainder is out
    assert (quotient.tolist(), out.tolist()) == ([-3, -3], [2, -2])


def test_it_is_unaffected_by_later_edits():
    g = Graph()
    x = g.tensor(name="x")
    result = x % 3
    f = g.compile("numpy")
    result.set_data_type("int8")
    x.set_name("y").set_dim([5])
    g.neg(result)
    assert_same_bits(f(x=A), np.float32([2, 1]))


@on(ALL)
def test_it_pickles_after_a_call_with_its_bound_arrays(target):
    g = Graph()
    g.floor_mod(g.tensor(), target.put(B))
    f = g.compile(target.backend)
    f(target.put(A))
    restored = pickle.loads(pickle.dumps(f))
    assert_same_bits(restored(target.put(A)), np.float32([2, -2]))
    assert restored.explain(target.put(A)).backend == target.backend


@on(ALL)
def test_graphs_that_differ_only_in_numbers_that_compare_equal_share_no_plan(target):
    def check(number):
        mask = np.array([True, False])
        assert_same_bits(target.result(traced(lambda g, x: x * number), mask), mask * number)

    def check_clip(zero):
        assert_same_bits(target.result(traced(lambda g, x: g.relu(x, lower_clip=zero)), A), np.float32([zero, 7]))

    for number in (0.0, -0.0, 0, False):
        check(number)
    for zero in (0.0, -0.0):
        check_clip(zero)


@on(ALL)
def test_many_threads_on_one_callable(target):
    f = traced(lambda g, a, b, shift: (a + shift) % b).compile(target.backend)

    def work(seed):
        new = maker("float32", seed)
        for size in range(seed + 2, 400, 7):
            a, b = new(size), np.full(size, seed + 1, np.float32)
            x = target.put(a)
            assert_same_bits(f(x, target.put(b), size, out=x if size % 2 else None), (a + size) % b)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


def test_no_text_passes_on_the_control_characters_in_a_name():
    name = "\x1b[2J\x9b\u202e\r"
    g = Graph(name=f"g{name}")
    x = g.tensor(name=f"x{name}")
    y = g.neg(x, name=f"node{name}").set_name(f"y{name}")
    compiled = g.compile()
    assert repr(compiled) == r"<CompiledGraph (x\x1b[2J\x9b\u202e\r) -> y\x1b[2J\x9b\u202e\r>"
    for shown in (g, x, y, compiled, compiled.explain(A)):
        assert (repr(shown) + str(shown)).replace("\n", "").isprintable()
