"""Writes the page of modes from their records: `python -m tests.docs.modes_page`."""

import inspect

from pwgraph import Graph
from pwgraph._dtypes import Kind
from pwgraph._modes import RECORDS
from tests.docs.pages import ROOT

PAGE = ROOT / "docs" / "modes.md"
COMMAND = "python -m tests.docs.modes_page"

TEMPLATE = """\
# Modes

<!-- Generated from the mode records by `{command}`. -->

There are {count} modes. Each is a member of `PointwiseMode` and a method of [`Graph`](graphs.md), which also takes the
keywords `name` and `compute_data_type`. [Numerics](numerics.md) has the special values and the type rules in full.

- **Computes in** gives the kinds of compute type. Where it is only "float", integer operands go to `float64`.
- **cuDNN** is the value of `CUDNN_POINTWISE_<mode>`, where cuDNN has the mode. [The probe](backends.md) tells
  whether cuDNN runs it on your GPU. `numpy`, `cpu` and `cupy` run every mode.

## Exact modes

These give the same bits on every backend.

{exact}

## Approximate modes

The bound is in ulp of `float32` or `float64`. In `float16` and `bfloat16` it is 1.

{approximate}

{notes}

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
    record = RECORDS[mode]
    attributes = [a.name if a.default is None else f"{a.name}={a.default:g}" for a in record.attributes]
    computes = f"{kinds(record.bare_rule)}; with attributes, " if record.bare_rule else ""
    computes += kinds(record.rule) + ("; gives bool" if record.rule.boolean else "")
    call = f"`{record.function}({', '.join([*record.ports, *attributes])})`"
    return [
        f"`{mode}`",
        call,
        meaning(record.function),
        computes,
        *more,
        "" if record.cudnn is None else str(record.cudnn),
    ]


def other_methods():
    """Those that add a node of a mode under another name."""
    of_modes = {record.function for record in RECORDS.values()}
    for method in [*vars(Graph.__base__), "cast"]:
        if not method.startswith("_") and method not in of_modes:
            parameters = list(inspect.signature(getattr(Graph, method)).parameters.values())[1:]
            leading = [parameter.name for parameter in parameters if parameter.kind is not parameter.KEYWORD_ONLY]
            yield [f"`{method}({', '.join(leading)})`", meaning(method)]


def page_text():
    noted = list(dict.fromkeys(record.accuracy for record in RECORDS.values() if record.accuracy.note))
    marks = {accuracy: f" (note {number})" for number, accuracy in enumerate(noted, 1)}
    header = ["Mode", "Method", "Meaning", "Computes in"]
    bounds = {mode: f"{r.accuracy.ulps}{marks.get(r.accuracy, '')}" for mode, r in RECORDS.items() if not r.exact}
    return TEMPLATE.format(
        command=COMMAND,
        count=len(RECORDS),
        exact=table([*header, "cuDNN"], [row(mode) for mode in RECORDS if mode not in bounds]),
        approximate=table([*header, "Bound", "cuDNN"], [row(*entry) for entry in bounds.items()]),
        notes="\n".join(f"{n}. {a.note[0].upper()}{a.note[1:]}." for n, a in enumerate(noted, 1)),
        others=table(["Method", "Meaning"], other_methods()),
    )


if __name__ == "__main__":
    PAGE.write_text(page_text(), "utf-8")
