"""What code that is left unread may use: that of Python's own modules, of the array libraries, and compiled code.

The tables list what is known to use little. Whatever they leave out may use anything.
"""

import abc
import builtins
import dataclasses
import enum
import functools
import logging
import operator
import re
import sys
import types
import typing
from typing import Any

from pwgraph._fuse.bytecode import ARRAY_LIBRARIES, TAKE_NAMES, home_of, is_library


class Use(enum.IntEnum):
    PROTOCOLS = enum.auto()
    """Of an object that it is given, the code uses only special methods, and those of an array, a file or a dict."""
    ATTRIBUTES = enum.auto()
    """It may use any attribute or method of such an object, and what those lead to."""
    ANYTHING = enum.auto()
    """It may find objects that it is not given, or let other code run."""


def _modules(packages: str, single: str = "") -> re.Pattern[str]:
    """Match some packages with all their modules, and some single modules. A compiled half has a leading `_`."""
    whole, alone = ("|".join(map(re.escape, names.split())) for names in (packages, single))
    return re.compile(rf"_?({whole})(\..*)?|{alone}")


_USE_PROTOCOLS = _modules(
    "abc array bisect builtins cmath codecs collections contextlib contextvars dataclasses datetime decimal encodings "
    "enum fractions functools heapq io itertools logging math numbers operator os posixpath random re reprlib "
    "statistics struct sys time types typing warnings weakref weakrefset cupy numpy pwgraph torch._C torch.amp "
    "torch.backends torch.compiler torch.cuda torch.fft torch.linalg torch.nn.modules torch.special",
    "torch torch._jit_internal torch._tensor torch.autograd.grad_mode torch.functional torch.nn.functional "
    "torch.nn.init torch.nn.parameter torch.random torch.storage torch.utils._contextlib",
)
_USE_ATTRIBUTES = _modules(
    "argparse copy copyreg csv hashlib json pathlib pprint string textwrap " + " ".join(ARRAY_LIBRARIES)
)
_USE_ANYTHING = _modules(
    "cupy.cuda.graph cupy.cuda.memory numpy.ctypeslib torch.cuda.graphs torch.serialization", "torch.autograd"
)
_EXCEPTIONS = {
    **dict.fromkeys((id(getattr(builtins, name)) for name in (*TAKE_NAMES, "vars")), Use.ATTRIBUTES),
    **dict.fromkeys(map(id, (operator.attrgetter, operator.methodcaller)), Use.ATTRIBUTES),
    **dict.fromkeys(map(id, (dataclasses.asdict, dataclasses.astuple, dataclasses.replace)), Use.ATTRIBUTES),
    **dict.fromkeys(map(id, (dataclasses.fields, logging.StrFormatStyle)), Use.ATTRIBUTES),
    **dict.fromkeys(map(id, (eval, exec, globals, __import__, sys._getframe, sys._current_frames)), Use.ANYTHING),
}
_INERT_BASES = (object, abc.ABC, typing.Generic, typing.Protocol)
_TORCHS_VALUES = frozenset({"dtype", "device", "layout", "memory_format", "finfo", "iinfo", "Generator", "Size"})
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9


@functools.cache
def use_of_module(name: str) -> Use:
    if _USE_ANYTHING.fullmatch(name):
        return Use.ANYTHING
    if _USE_PROTOCOLS.fullmatch(name):
        return Use.PROTOCOLS
    return Use.ATTRIBUTES if _USE_ATTRIBUTES.fullmatch(name) else Use.ANYTHING


def use_of_function(function: Any) -> Use:
    """Return what an unread function or class may use. A compiled method has no module, and counts with its class."""
    module = home_of(function) if type(function) is types.FunctionType else function.__module__
    return _EXCEPTIONS.get(id(function)) or (use_of_module(str(module)) if module else Use.PROTOCOLS)


@functools.lru_cache(maxsize=1024)
def use_of_instances(kind: Any) -> Use:
    """Return what the unread bases of a class may use."""
    bases = unread_bases(kind)
    uses = [Use.ANYTHING if _hides_what_it_holds(base) else use_of_function(base) for base in bases]
    return max(uses, default=Use.PROTOCOLS)


def unread_bases(kind: Any) -> list[type]:
    """Return the classes of a library's, or compiled, that a class is or derives from. Some do nothing at all."""
    return [base for base in kind.__mro__ if is_unread(base) and base not in _INERT_BASES]


def is_unread(kind: Any) -> bool:
    """Return whether a class is a library's, or compiled."""
    return _is_unread(kind)  # The cache's own signature asks for a `Hashable`, and mypy takes no class for one.


@functools.lru_cache(maxsize=1024)
def _is_unread(kind: Any) -> bool:
    """A class that is made by a call, or by `exec`, has the module of the code that made it. It is the user's."""
    module = kind.__module__
    if _is_compiled(kind):
        return True
    if module in ("abc", "builtins", "types"):
        return vars(sys.modules[module]).get(kind.__name__) is kind
    return is_library(module)


def _is_compiled(kind: Any) -> bool:
    is_made_by_python = kind.__flags__ & _HEAP_TYPE and not kind.__flags__ & _IMMUTABLE_TYPE
    constructor = vars(kind).get("__new__")
    return not is_made_by_python or (type(constructor) is types.BuiltinFunctionType and constructor.__self__ is kind)


def _hides_what_it_holds(kind: Any) -> bool:
    """Return whether a compiled class may keep a tensor or an address where the garbage collector does not look."""
    is_torchs = str(kind.__module__).partition(".")[0] == "torch"
    return _is_compiled(kind) and (kind.__name__ not in _TORCHS_VALUES if is_torchs else kind.__name__ == "PyCapsule")
