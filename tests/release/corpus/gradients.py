"""Cases that take derivatives with torch.

torch adds up the gradient of a broadcast input in an order of its own. So the cases that broadcast use values of a few
bits and exact modes, whose sums do not depend on the order. torch's spellings are kept away from kinks and NaN.
"""

import itertools
import re
from functools import partial

import torch

import pwgraph
from tests.release.corpus.cases import Case, arity, function_of, named
from tests.release.corpus.fused import TORCH
from tests.release.corpus.graphs import MODES, built
from tests.release.corpus.operands import TYPES, Array, made

_SHORT = {getattr(torch, TYPES[name]): name for name in ("f16", "bf16", "f32", "f64")}
_NEEDS_UNIT_INTERVAL = re.compile(r"sqrt|log(?!sigmoid|addexp)|a(rc)?(sin|cos|tanh)\(|pow|\*\* -")
_HAS_NO_GRADIENT = re.compile(
    r"logical|bitwise|~|\bis[nif]|signbit|equal|greater|less|_like|nextafter|heaviside|gen_index"
    r"|\b(cmp_\w+|eq|ne|gt|ge|lt|le|long|int|short|char|byte|bool)\("
)
COMPOSITE = [
    *["x * y + x", "x * x * y", "pw.where(x > y, x * y, y)", "pw.floor_mod(x, y) * y", "x * y, y * y, x > y"],
    *["x.detach() * y + x", "(x * y).detach() * x", "torch.no_grad()(lambda: x * 2)() * x + y", "x * 2, y.detach()"],
    *["t = x * y; t += x; t.mul_(2)", "t = x * y; t.data.clamp_(0, 1); t * x", "x.float() * y.half()", "x.long() * y"],
    *["x[0] * y", "x[..., None] * y[..., None]", "torch.maximum(x, y) * 2", "x * 3, torch.zeros_like(y)"],
]
COMPOSITE_GRAPHS = [
    *["g.mul(x, y) + x", "t = x * 2; t, t * y + g.gen_index(x, 0), t > 0", "g.cast(x, f16) * y", "g.cast(x, i32) * y"],
    *[
        "g.mul(x, y, compute_data_type=f64) * y",
        "g.mul(x, y).set_data_type(bf16) + y",
        "g.binary_select(x, y, x > y) * y",
    ],
]


def _floats(results):
    return tuple(x for x in (results if isinstance(results, tuple) else (results,)) if x.is_floating_point())


def _weights(tensors):
    """Makes the gradient that arrives at each tensor, or the tangent that leaves it."""
    return tuple(Array(_SHORT[x.dtype], tuple(x.shape), "torch", values="smooth").make(4) for x in tensors)


def _gradients(results, inputs, **options):
    results = [x for x in results if x is not None and x.requires_grad]
    return torch.autograd.grad(results, inputs, _weights(results), allow_unused=True, **options) if results else ()


def backward(function, inputs):
    results = function(*(x.requires_grad_() for x in inputs))
    return results, _gradients(_floats(results), inputs)


def second_order(function, inputs):
    results = function(*(x.requires_grad_() for x in inputs))
    return _gradients(_gradients(_floats(results), inputs, create_graph=True), inputs)


def jvp(function, inputs):
    return torch.func.jvp(lambda *xs: _floats(function(*xs)), tuple(inputs), _weights(inputs))[1]


def vmap(function, inputs):
    """Maps over a batch of two of the first input, which lies along a new last axis."""
    first, *others = inputs
    return torch.func.vmap(function, (-1, *[None] * len(others)))(torch.stack([first, -first], -1), *others)


def vmap_of_grad(function, inputs):
    return vmap(torch.func.grad(lambda *xs: _floats(function(*xs))[0].sum(), tuple(range(len(inputs)))), inputs)


def without_grad(function, inputs):
    with torch.no_grad():
        return function(*(x.requires_grad_() for x in inputs))


def _run(derive, text, operands):
    names = "xyz"[: len(operands)]
    if re.search(r"\bg\.", text):
        function = built(function_of(text, ["g", *names]), lambda g: [g.tensor() for _ in names], {})[0].compile()
    else:
        function = pwgraph.fuse(function_of(text, names))
    return derive(function, made(operands))


def _case(derive, text, *operands):
    operands = operands[: arity(text)]
    return Case(named(derive.__name__, text, operands), partial(_run, derive, text, operands))


def _inside_domain(text, name):
    return [Array(name, (12,), "torch", values="unit" if _NEEDS_UNIT_INTERVAL.search(text) else "smooth")] * 3


def cases():
    for text in MODES + TORCH:
        if not _HAS_NO_GRADIENT.search(text):
            text = re.sub(r"(a(rc)?cosh)\(x\)", r"\1(x + 6)", text)
            for derive, name in [(backward, "f32"), (backward, "bf16"), (second_order, "f32"), (jvp, "f16")]:
                if text.startswith("g.") or derive is backward:
                    yield _case(derive, text, *_inside_domain(text, name))
    for text in ["g.abs(x)", "g.relu(x)", "g.relu(x, 0.5, -1, 1)", "g.max(x, y)", "g.min(x, y)", "g.floor(x)"]:
        for derive in (backward, jvp):
            yield _case(derive, text, *[Array("f32", library="torch", values="kinks")] * 2)
    for text, derive in itertools.product(
        COMPOSITE + COMPOSITE_GRAPHS, [backward, second_order, jvp, vmap, vmap_of_grad, without_grad]
    ):
        for name, shape, layout in [("f64", (3, 4), "transposed"), ("f32", (4,), ""), ("f16", (), "")]:
            if name == "f64" or derive is not without_grad:
                x, y = Array(name, (3, 4), "torch", layout, "smooth"), Array(name, shape, "torch", values="smooth")
                yield _case(derive, text, x, y)
