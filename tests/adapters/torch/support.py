"""Makes the graphs and tensors that the tests of torch share."""

import numpy as np
import torch

from pwgraph import Graph


def sample(*shape, low=-3.0, high=3.0, seed=0, dtype=torch.float64):
    values = np.random.default_rng([seed, *shape]).uniform(low, high, shape)
    return torch.tensor(values, dtype=dtype, requires_grad=True)


def compiled(build, count, backend="numpy", **settings):
    g = Graph(**settings)
    results = build(g, *[g.tensor() for _ in range(count)])
    for result in results if isinstance(results, tuple) else [results]:
        result.set_output(True)
    return g.compile(backend)


def several_shapes(g, a, b, c):
    small = g.sin(a) * c
    return small, small * b + g.gen_index(b, 0), small > 0
