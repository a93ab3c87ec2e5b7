"""Random graphs, on random types and layouts, give the bits of their nodes run one at a time."""

import math

import numpy as np
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from pwgraph import Graph, GraphError
from tests.support.bits import assert_same_bits
from tests.support.modes import APPROXIMATE, VARIANTS
from tests.support.targets import CPU, GPU_CUPY, GPU_TORCH, REFERENCE, on
from tests.support.values import FLOATS, TYPES, any_size, edges, ordinary

EXACT = [variant for variant in VARIANTS if variant.record.exact]
NUMBERS = [0, 1, -1, 2, 3, 7, 100, True, 0.0, -0.0, 0.1, -2.5, 360.0, math.inf]


def seeded(examples):
    """Each example compiles a kernel, which makes shrinking too slow to be of use."""
    return settings(
        max_examples=examples,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_array(rng, shape, may_reverse):
    """Hard values of some type, in a permuted, strided and offset view that broadcasts to the shape."""
    name = pick(rng, TYPES + FLOATS)
    if rng.random() < 0.4:
        shape = [size if rng.random() < 0.6 else 1 for size in shape[rng.integers(len(shape) + 1) :]]
    order = rng.permutation(len(shape)) if rng.random() < 0.4 else np.arange(len(shape))
    steps = [(pick(rng, [0, 0, 0, 1]), pick(rng, [1, 1, 1, 1, 2, -1 if may_reverse else 3])) for _ in shape]
    outer = [start + shape[axis] * abs(step) for axis, (start, step) in zip(order, steps, strict=True)]
    pool = np.concatenate([edges(name), any_size(name, 60, rng), ordinary(name, 200, rng)])
    array = np.array(rng.choice(pool, outer))[(*(slice(start, None) for start, _ in steps), ...)]
    return array[(*(slice(None, None, step) for _, step in steps), ...)].transpose(np.argsort(order))


def random_case(rng, shape, may_reverse, variants, nodes, run_node):
    """A graph, its inputs, and its outputs as `run_node` gives them for one node at a time."""
    graph, inputs = Graph(), [random_array(rng, shape, may_reverse) for _ in range(rng.integers(2, 5))]
    values = [(graph.tensor(), x) for x in inputs]
    unread = {}
    while len(values) < len(inputs) + nodes:
        variant = pick(rng, variants)
        operands = [pick(rng, values[-3:]), *(pick(rng, values) for _ in range(variant.arity - 1))]
        if variant.arity > 1 and rng.random() < 0.3:
            operands[rng.integers(2)] = 2 * (pick(rng, NUMBERS),)
        compute, output = (pick(rng, TYPES) if rng.random() < 0.15 else None for _ in range(2))
        alone = Graph()
        data = [x for _, x in operands if isinstance(x, np.ndarray)]
        ports = [alone.tensor() if isinstance(x, np.ndarray) else x for _, x in operands]
        variant.add_to(alone, *ports, compute_data_type=compute).set_data_type(output)
        try:
            expected = run_node(alone, *(np.array(x, order="C") for x in data))
        except GraphError:
            continue
        result = variant.add_to(graph, *(x for x, _ in operands), compute_data_type=compute).set_data_type(output)
        values.append((result, expected))
        for tensor, _ in operands:
            unread.pop(id(tensor), None)
        unread[id(result)] = result
    outputs = [(t.set_output(True), x) for t, x in values[len(inputs) :] if id(t) in unread or rng.random() < 0.4]
    return graph, inputs, [x for _, x in outputs]


def check(target, seed, shape, variants, nodes, run_node):
    rng = np.random.default_rng(seed)
    graph, inputs, expected = random_case(rng, shape, target.library != "torch", variants, nodes, run_node)
    for actual, wanted in zip(target.run(graph, *inputs).values(), expected, strict=True):
        assert_same_bits(actual, wanted)


SEEDS = st.integers(0, 2**32)
SHAPES = st.lists(st.sampled_from([17, 3, 32, 1, 2, 8, 65]), min_size=1, max_size=4).filter(
    lambda s: math.prod(s) < 40000
)


@seeded(150)
@given(seed=SEEDS, shape=SHAPES)
def test_any_modes_on_the_reference(seed, shape):
    check(REFERENCE, seed, shape, VARIANTS, 10, REFERENCE.result)


@on([CPU, GPU_TORCH, GPU_CUPY])
@seeded(15)
@given(seed=SEEDS, shape=SHAPES)
def test_exact_modes_against_the_reference(target, seed, shape):
    check(target, seed, shape, EXACT, 16, REFERENCE.result)


@on([CPU, GPU_TORCH])
@seeded(3)
@given(seed=SEEDS, shape=SHAPES)
def test_approximate_modes_against_the_same_backend(target, seed, shape):
    check(target, seed, shape, APPROXIMATE, 4, target.result)
