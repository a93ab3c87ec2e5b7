"""What a case is, and how the text of a small program becomes a function."""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.special
import torch

import pwgraph
from tests.release.corpus.operands import TYPES

_NAMES = {"np": np, "torch": torch, "F": torch.nn.functional, "special": scipy.special, "math": math, "pw": pwgraph}
_NAMES |= {"inf": math.inf, "nan": math.nan, **{short: name for short, name in TYPES.items() if short != "bool"}}

_APPROXIMATE = re.compile(
    r"exp(?!and)|log(?!ical)|pow|\*\* (?![23]\b(?!\.))|rsqrt|hypot|erf|sin(?!f)|cos|tan|(?<!hard)sigmoid|(?<!r)elu"
    r"|softplus|(?<!hard)swish|silu|mish|glu"
)


class Case(NamedTuple):
    """A program, under a name that says what it does."""

    name: str
    run: Callable[[], object]
    plain: Callable[[], object] | None = None
    """The same program without pwgraph, where there is one."""

    @property
    def approximate(self):
        """Whether the program may use an approximate mode, going by the functions in its name."""
        return bool(_APPROXIMATE.search(self.name.replace("hardtanh", "")))


def named(family, text, operands):
    return f"{family}: {text} @ {' '.join(map(repr, operands))}"


def arity(text):
    """Counts the operands of a program, which are called x, y and z."""
    return max("xyz".index(name) + 1 for name in re.findall(r"\b[xyz]\b", text))


def function_of(text, parameters):
    """Makes a new function from statements that semicolons separate. The last one is the value to return."""
    names = dict(_NAMES)
    exec(_compiled(text, ", ".join(parameters)), names)
    return names["program"]


@functools.cache
def _compiled(text, parameters):
    *statements, result = text.split("; ")
    body = "".join(f"    {line}\n" for line in [*statements, f"return {result}"])
    return compile(f"def program({parameters}):\n{body}", "<corpus>", "exec")


def calls(prefix, names, arguments):
    """Spells a call of each function, as in `calls("np.", "sin cos", "x")`."""
    return [f"{prefix}{name}({arguments})" for name in names.split()]
