"""The text of docs/modes.md."""

import inspect

from pwgraph import Graph
from pwgraph._core.dtypes import Kind
from pwgraph._graph.methods import ALIASES
from pwgraph._ops import OPS

TEMPLATE = """\
# Modes

<!-- Generated from the op table by `scripts/generate`. -->

There are {count} modes. Each is a member of `PointwiseMode` and a method of [`Graph`](graphs.md), which also takes the
keywords `name` and `compute_data_type`. [Numerics](numerics.md) has the special values and the type rules in full.

- **Computes in** gives the kinds of compute type. Where it is only "float", integer operands go to `float64`.
- **cuDNN** is the value of `CUDNN_POINTWISE_<mode>`, where cuDNN has the mode. [The probe](backends.md) tells
  whether cuDNN runs it on your GPU. `numpy`, `cpu` and `cupy` run every mode.

## Exact modes

These give the same bits on every backend.

{exact}

## Approximate modes

These give the same bits on `cpu` and `cupy`.
The bound is in ulp of `float32` or `float64`. In `float16` and `bfloat16` it is 1.

{approximate}

{notes}

## Names outside `Graph`

These are the modes' names in `pwgraph.*`, and the NumPy, SciPy and torch functions that become them in
[a fused function](fuse.md) or on a graph's tensors. torch's column also takes NumPy's names, where torch has them.
[Fusing a function](fuse.md#what-the-body-can-use) lists the functions that take several modes.

{names}

## Other methods

{others}
"""


def table(header, rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in [header, *rows]]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def meaning(method):
    return " ".join(inspect.getdoc(getattr(Graph, method)).split())


def kinds(rule):
    return ", ".join(kind.name.lower() for kind in Kind if kind in rule.kinds)


def row(mode, *more):
    op = OPS[mode]
    attributes = [a.name if a.default is None else f"{a.name}={a.default:g}" for a in op.attributes]
    computes = f"{kinds(op.bare_rule)}; with attributes, " if op.bare_rule else ""
    computes += kinds(op.rule) + ("; gives bool" if op.rule.boolean else "")
    call = f"`{op.function}({', '.join([*op.ports, *attributes])})`"
    return [
        f"`{mode}`",
        call,
        meaning(op.function),
        computes,
        *more,
        "" if op.cudnn is None else str(op.cudnn),
    ]


def names():
    for op in OPS.values():
        cells = [", ".join(f"`{name}`" for name in op.spellings(x)) for x in (op.public, op.numpy, op.torch)]
        if any(cells):
            yield [f"`{op.name}`", *cells]


def other_methods():
    """Yield the methods that add a node of a mode under another name."""
    for method in [*ALIASES, "cast"]:
        parameters = list(inspect.signature(getattr(Graph, method)).parameters.values())[1:]
        leading = [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]
        yield [f"`{method}({', '.join(leading)})`", meaning(method)]


def page_text():
    noted = list(dict.fromkeys(op.accuracy for op in OPS.values() if op.accuracy.note))
    marks = {accuracy: f" (note {number})" for number, accuracy in enumerate(noted, 1)}
    header = ["Mode", "Method", "Meaning", "Computes in"]
    bounds = {mode: f"{r.accuracy.max_ulp}{marks.get(r.accuracy, '')}" for mode, r in OPS.items() if not r.exact}
    return TEMPLATE.format(
        count=len(OPS),
        exact=table([*header, "cuDNN"], [row(mode) for mode in OPS if mode not in bounds]),
        approximate=table([*header, "Bound", "cuDNN"], [row(*entry) for entry in bounds.items()]),
        notes="\n".join(f"{n}. {a.note[0].upper()}{a.note[1:]}." for n, a in enumerate(noted, 1)),
        names=table(["Mode", "pwgraph", "NumPy and SciPy", "torch"], names()),
        others=table(["Method", "Meaning"], other_methods()),
    )
