"""Writes the modules that give editors and type checkers a real name and signature for each mode."""

import dataclasses
from pathlib import Path

from pwgraph._ops import BY_NAME, ops

PACKAGE = Path(__file__).parents[2] / "pwgraph"
REDUCTIONS = [
    *("argmax", "argmin", "count_nonzero", "mean", "prod", "std", "var"),
    *("layer_norm", "log_softmax", "logsumexp", "rms_norm", "softmax"),
]
SHADOWING_REDUCTIONS = ["all", "any", "max", "min", "sum"]
"""These stay out of `__all__`, so that `from pwgraph import *` leaves Python's own alone."""
MODES = [op for op in BY_NAME.values() if op.is_mode]
NOTICE = "# scripts/generate writes this file from the op table.\n# fmt: off\n"
WIDTH = 120

# The frontend has no method for ATAN2, fixes the attributes of ELU and SOFTPLUS, and takes `name` and
# `compute_data_type` by position only where a method has attributes.
NOT_IN_FRONTEND = {ops.ATAN2}
FIXED_IN_FRONTEND = {"elu_alpha", "softplus_beta"}


@dataclasses.dataclass
class Method:
    name: str
    op: object
    ports: tuple
    doc: str
    attributes: dict
    """The declaration of each attribute's parameter."""


def method_of(op):
    declarations = {a.name: "int" if a.is_axis else "float | None = None" for a in op.attributes}
    return Method(op.function, op, op.ports, op.doc.format(*op.ports), declarations)


SLOPE = {"negative_slope": "float"}
ALIASES = [
    Method("bias", ops.ADD, ("input", "bias"), "`input + bias`.", {}),
    Method("scale", ops.MUL, ("input", "scale"), "`input * scale`.", {}),
    Method("leaky_relu", ops.RELU_FWD, ("input",), "`negative_slope * input` below 0, else `input`.", SLOPE),
    Method(
        "leaky_relu_backward",
        ops.RELU_BWD,
        ("loss", "input"),
        "`loss` times the derivative of `leaky_relu` at `input`.",
        SLOPE,
    ),
]
METHODS = [*map(method_of, MODES), *ALIASES]
IN_FRONTEND = [x for x in METHODS if x.op.cudnn is not None and x.op not in NOT_IN_FRONTEND]
COMMON = [method for method in IN_FRONTEND if not method.attributes]


def wrapped(indent, start, items, end):
    """Return a call or a signature on one line if it fits, and otherwise with its items filling the lines between."""
    line = f"{indent}{start}{', '.join(items)}{end}"
    if len(line) <= WIDTH:
        return line
    lines = [f"{indent}   "]
    for item in items:
        if len(lines[-1]) + len(item) + 2 > WIDTH:
            lines.append(f"{indent}   ")
        lines[-1] += f" {item},"
    return "\n".join([f"{indent}{start}", *lines, f"{indent}{end}"])


def method_text(method, keywords_only=True):
    parameters = [
        "self",
        *(f"{port}: Operand" for port in method.ports),
        *(f"{name}: {declaration}" for name, declaration in method.attributes.items()),
        *["*"] * keywords_only,
        'name: str = ""',
        "compute_data_type: TypeLike = None",
    ]
    signature = wrapped(" " * 4, f"def {method.name}(", parameters, ") -> T:")
    attributes = [f"{name}={name}" for name in method.attributes]
    arguments = [f'"{method.name}"', "name", "compute_data_type", *method.ports, *attributes]
    return f'\n{signature}\n        """{method.doc}"""\n{wrapped(" " * 8, "return self._node(", arguments, ")")}\n'


def modes_module():
    members = "".join(f'    {op.name} = "{op.name}"\n' for op in MODES)
    return f'''"""`PointwiseMode`, with a member for each op that users can ask for."""
{NOTICE}
from pwgraph._ops.definition import ModeEnum


class PointwiseMode(ModeEnum):
    """An element-wise operation: cuDNN's modes under cuDNN's names, and the Array API standard's other functions.

    `PointwiseMode("floor_mod")` finds a mode by its name or its method's name, in any case.
    """

{members}'''


def graph_methods_module():
    aliases = [f'"{method.name}": "{method.op.function}"' for method in ALIASES]
    return f'''"""The method for each mode, and cuDNN's other names for some of them."""
{NOTICE}
from abc import abstractmethod
from typing import Any, Generic, TypeAlias, TypeVar

from pwgraph._core.dtypes import TypeLike

T = TypeVar("T")
Operand: TypeAlias = Any
"""A tensor, an array that is then bound, or on a `Graph` a Python number."""

{wrapped("", "ALIASES = {", aliases, "}")}


class CommonMethods(Generic[T]):
    """The methods that `Graph` and `compat.pygraph` share. Each adds a node and returns its result, a tensor `T`."""

    @abstractmethod
    def _node(self, method: str, name: str, compute: TypeLike, *operands: Operand, **attributes: Any) -> T: ...
{"".join(map(method_text, COMMON))}

class GraphMethods(CommonMethods[T]):
    """The methods that cuDNN's frontend lacks, or gives other parameters."""
{"".join(method_text(method) for method in METHODS if method not in COMMON)}'''


def compat_methods_module():
    methods = []
    for method in (method for method in IN_FRONTEND if method not in COMMON):
        attributes = {name: x for name, x in method.attributes.items() if name not in FIXED_IN_FRONTEND}
        methods.append(method_text(dataclasses.replace(method, attributes=attributes), keywords_only=not attributes))
    return f'''"""The frontend's pointwise methods, and `floor_mod`."""
{NOTICE}
from pwgraph._core.dtypes import TypeLike
from pwgraph._graph.methods import CommonMethods, Operand, T
from pwgraph.compat._older import with_positional_types


@with_positional_types
class Methods(CommonMethods[T]):
    """Each method adds a node and returns its result, which is virtual until `set_output(True)`."""
{"".join(methods)}'''


def functions_module():
    functions = {name: op for op in MODES for name in op.spellings(op.public)}
    lines = "".join(f'{name} = function_of(ops.{op.name}, "{name}")\n' for name, op in functions.items())
    names = [f'"{name}"' for name in sorted([*functions, "astype", "clip", "square", "where", *REDUCTIONS])]
    imported = sorted([*REDUCTIONS, *SHADOWING_REDUCTIONS])
    return f'''"""The functions of `pwgraph` on arrays, which are also the Array API namespace of a stand-in."""
{NOTICE}
from pwgraph._fuse.public import astype, clip, function_of, square, where
from pwgraph._fuse.reductions import (  # noqa: F401
{"".join(f"    {name},{chr(10)}" for name in imported)})
from pwgraph._ops import ops

{wrapped("", "__all__ = [  # noqa: RUF022", names, "]")}

{lines}'''


SOURCES = {
    PACKAGE / "_ops" / "modes.py": modes_module,
    PACKAGE / "_graph" / "methods.py": graph_methods_module,
    PACKAGE / "compat" / "_methods.py": compat_methods_module,
    PACKAGE / "_fuse" / "functions.py": functions_module,
}

if __name__ == "__main__":
    for path, text in SOURCES.items():
        path.write_text(text(), "utf-8")
