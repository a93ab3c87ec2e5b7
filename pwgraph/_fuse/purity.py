"""Reads a body's bytecode to find all that it can depend on, besides its array and number arguments.

The analysis is conservative. It succeeds only if every outside name leads, through plain attributes and constant
subscripts, to immutable data, an array, a library function without state, or a Python function that passes in turn.
"""

import dis
import enum
import functools
import inspect
import itertools
import math
import numbers
import operator
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._core.dtypes import DataType
from pwgraph._fuse.script import Script
from pwgraph._runtime import is_array
from pwgraph._spellings import numpy as numpy_spellings
from pwgraph._spellings import torch as torch_spellings

_SCALARS = frozenset({bool, int, float, complex, str, bytes, type(None), type(...), range, DataType})
_BUILTINS = (
    *(abs, all, any, divmod, hasattr, isinstance, len, max, min, pow, round, sorted, sum),
    *(bool, int, float, str, tuple, list, dict, slice, range, enumerate, reversed, zip, map, functools.reduce),
)
_NUMPY_FUNCTIONS = "array asarray arange linspace zeros ones full isscalar finfo iinfo dtype result_type issubdtype"
_TORCH_FUNCTIONS = (
    "Tensor Size tensor as_tensor is_tensor is_floating_point finfo iinfo result_type promote_types no_grad "
    "enable_grad is_grad_enabled get_default_dtype"
)
_EFFECTS = ("STORE_GLOBAL", "DELETE_", "IMPORT_", "LOAD_NAME", "LOAD_BUILD_CLASS", "LOAD_SUPER_ATTR", "LOAD_LOCALS")
_WRITING_NAMES = frozenset(
    {"data", "out", "numpy", "fill", "sort", "put", "partition", "resize", "flat", "iloc", "loc"}
)
_MOST_FUNCTIONS = 64


class Analysis(NamedTuple):
    read: Callable[[Sequence[Any], dict[str, Any]], tuple[Any, ...] | None]
    """Takes a call's arguments and returns the data and arrays that the body can read, or None if it is stale."""
    script: Script
    """It has the conditions of `read`, for a replay to start from."""
    expressions: list[str]
    """In that script, they give the data."""
    objects: set[int | str]
    """The arguments that it took for objects, by position or keyword."""
    may_write: bool
    uses_torch: bool


class _OpaqueError(Exception):
    pass


def is_immutable(value: object) -> bool:
    kind = type(value)
    if kind in _SCALARS or issubclass(kind, np.number | np.bool_ | np.dtype):
        return True
    if issubclass(kind, tuple):
        return has_no_behaviour(kind) and all(map(is_immutable, value))  # type: ignore[call-overload]
    if issubclass(kind, enum.Enum):
        return has_no_behaviour(kind) and is_immutable(value.value)  # type: ignore[attr-defined]
    if kind is type:
        return value in (bool, int, float) or issubclass(value, np.generic)  # type: ignore[arg-type]
    return kind.__module__ == "torch" and kind.__name__ in ("dtype", "device")


@functools.cache
def has_no_behaviour(kind: Any) -> bool:
    """Return whether a subclass of tuple or Enum adds nothing but fields or members."""
    own = [base for base in kind.__mro__ if base.__module__ not in ("builtins", "enum", "torch")]
    added = [x for base in own for name, x in vars(base).items() if not name.startswith("_")]
    return all(type(x).__name__ == "_tuplegetter" or isinstance(x, kind) for x in added)


@functools.lru_cache(maxsize=1024)
def writes_of(code: types.CodeType) -> tuple[bool, frozenset[str]]:
    """Return whether code may write to an array, and the attributes such as `self.count += 1` that it may write to."""
    writes, attributes = False, set()
    for inner in codes_in(code):
        writes |= any(isinstance(x, tuple) and "out" in x for x in inner.co_consts)
        steps = [step for step in dis.get_instructions(inner) if step.opname != "SWAP"]
        for step, following in itertools.pairwise(steps):
            if step.opname == "BINARY_OP" and step.argrepr.endswith("=") and following.opname == "STORE_ATTR":
                attributes.add(following.argval)
            elif step.opname == "BINARY_OP":
                writes |= step.argrepr.endswith("=")
            else:
                writes |= step.opname in ("STORE_SUBSCR", "STORE_SLICE") or _is_writing_name(step.argval)
    return writes, frozenset(attributes)


def _is_writing_name(name: object) -> bool:
    return isinstance(name, str) and (
        name in _WRITING_NAMES or (name.endswith("_") and name.strip("_") == name[:-1] != "")
    )


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a code object, and those of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


def analyze(function: Any, objects: dict[Any, Any]) -> Analysis | None:
    """Return None if the body may do anything. `objects` are the arguments that are neither data nor arrays."""
    analyzer = _Analyzer()
    roots = {key: (f"{'args' if isinstance(key, int) else 'kwargs'}[{key!r}]", x) for key, x in objects.items()}
    try:
        analyzer.callee(function, roots)
    except (_OpaqueError, AttributeError, LookupError, ValueError):
        return None
    return analyzer.finish(set(objects))


_Root = tuple[str, Any]
"""A Python expression, and its value now."""


class _Analyzer:
    """Writes a function that reads the same paths as the body, and tests the identity of what it finds on them."""

    def __init__(self) -> None:
        self._script = Script()
        self._constant = self._script.constant
        self._data: dict[str, None] = {}
        self._seen: set[Any] = set()
        self._may_write = self._uses_torch = False

    def finish(self, objects: set[int | str]) -> Analysis:
        read = self._script.function("args, kwargs", f"({''.join(f'{x}, ' for x in self._data)})")
        return Analysis(read, self._script, list(self._data), objects, self._may_write, self._uses_torch)

    def _fixed(self, expression: str, value: Any) -> str:
        """Require that an expression keeps its value, and return a quicker one for it."""
        test = "==" if isinstance(value, tuple) else "is"  # torch.compile takes no two tuples for one object.
        self._script.require(f"{expression} {test} {self._constant(value)}")
        return self._constant(value)

    def callee(self, function: Any, roots: dict[int | str, _Root]) -> None:
        """Follow a call. `roots` are the objects among its arguments, by position or keyword."""
        if isinstance(function, types.MethodType):
            bound = (self._constant(function.__self__), function.__self__)
            self.callee(
                function.__func__, {0: bound} | {k + 1 if isinstance(k, int) else k: x for k, x in roots.items()}
            )
        elif isinstance(function, functools.partial):
            if roots or not is_immutable((*function.args, *function.keywords.values())):
                raise _OpaqueError
            self.callee(function.func, {})
        elif (wrapped := _transparently_wrapped(function)) is not None:
            self._uses_torch |= isinstance(function, types.FunctionType)
            self.callee(wrapped, roots)
        elif _is_library_function(function):
            self._uses_torch |= "torch" in f"{getattr(function, '__module__', '')}"
            if roots:
                raise _OpaqueError
        elif isinstance(function, types.FunctionType) and vars(function).keys() <= {"__wrapped__"}:
            self._python_function(function, roots)
        else:
            raise _OpaqueError

    def _python_function(self, function: types.FunctionType, roots: dict[int | str, _Root]) -> None:
        key = function, *sorted((str(name), expression) for name, (expression, _) in roots.items())
        if key in self._seen:
            return
        self._seen.add(key)
        if len(self._seen) > _MOST_FUNCTIONS:
            raise _OpaqueError
        code, name = function.__code__, self._constant(function)
        self._fixed(f"{name}.__code__", code)
        self._may_write |= any(writes_of(code))
        for position, default in enumerate(function.__defaults__ or ()):
            self._default(f"{name}.__defaults__[{position}]", default)
        for keyword, default in (function.__kwdefaults__ or {}).items():
            self._default(f"{name}.__kwdefaults__[{keyword!r}]", default)
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        parameters = {code.co_varnames[: code.co_argcount][k] if isinstance(k, int) else k: x for k, x in roots.items()}
        if not parameters.keys() <= set(named) - set(code.co_cellvars):
            raise _OpaqueError
        cells = {
            free: (f"{name}.__closure__[{n}].cell_contents", cell.cell_contents)
            for n, (free, cell) in enumerate(zip(code.co_freevars, function.__closure__ or (), strict=True))
        }
        self._code(function, code, cells, parameters)

    def _default(self, expression: str, value: Any) -> None:
        """A parameter's default is rarely replaced, so it is tested for identity and its numbers count as constants."""
        if is_array(value) and not is_immutable(value):
            self._data[expression] = None
        else:
            self._fixed(expression, value)
            if not is_immutable(value):
                self.callee(value, {})

    def _code(self, function: Any, code: types.CodeType, cells: dict[str, _Root], parameters: dict[Any, _Root]) -> None:
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "NOP")]
        for index, step in enumerate(steps):
            opname, names = step.opname, step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if opname.startswith(_EFFECTS) and opname != "DELETE_FAST":
                raise _OpaqueError
            if opname in ("STORE_ATTR", "LOAD_ATTR", "LOAD_METHOD"):
                if not _is_harmless(step.argval) or (opname == "STORE_ATTR" and step.argval != "data"):
                    raise _OpaqueError
            elif opname == "LOAD_GLOBAL":
                self._path(self._global(function, step.argval), steps[index + 1 :])
            elif "DEREF" in opname and step.argval in cells:
                if opname != "LOAD_DEREF":
                    raise _OpaqueError
                self._path(cells[step.argval], steps[index + 1 :])
            elif "FAST" in opname and parameters.keys() & names:
                if parameters.keys() & names[:-1] or "LOAD" not in opname.rpartition("STORE")[2] or "CLEAR" in opname:
                    raise _OpaqueError
                self._path(parameters[names[-1]], steps[index + 1 :])
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._code(function, inner, {name: cells[name] for name in inner.co_freevars if name in cells}, {})

    def _global(self, function: Any, name: str) -> _Root:
        scope = self._constant(function.__globals__)
        if name in function.__globals__:
            return f"{scope}[{name!r}]", function.__globals__[name]
        self._script.require(f"{name!r} not in {scope}")
        return self._constant(function.__builtins__[name]), function.__builtins__[name]

    def _path(self, root: _Root, steps: Sequence[dis.Instruction]) -> None:
        """Follow the attributes and constant subscripts that come after a name."""
        (expression, value), index = root, 0
        while not (is_immutable(value) or is_array(value)):
            step, owner = steps[index], value
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
                value, index = _plain_attribute(owner, step.argval), index + 1
                if isinstance(owner, types.ModuleType | type):
                    expression = self._fixed(expression, owner)
                else:
                    self._fixed(f"type({expression})", type(owner))
                if isinstance(value, types.MethodType) and value.__self__ is owner:
                    self._fixed(f"{expression}.{step.argval}.__func__", value.__func__)
                    self.callee(value.__func__, {0: (expression, owner)})
                    return
                expression = f"{expression}.{step.argval}"
            elif (
                step.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
                and _is_subscript(steps[index + 1])
                and type(owner) in (dict, list)
            ):
                self._fixed(f"type({expression})", type(owner))
                expression, value, index = f"{expression}[{self._constant(step.argval)}]", owner[step.argval], index + 2
            else:
                break
        self._end(expression, value)

    def _end(self, expression: str, value: Any) -> None:
        if (is_immutable(value) and not callable(value)) or is_array(value):
            self._data[expression] = None
            return
        self._fixed(expression, value)
        if not is_immutable(value):
            self.callee(value, {})


def _is_harmless(attribute: str) -> bool:
    """Return whether an attribute leads neither into the interpreter nor to a random method such as `normal_`."""
    if attribute.startswith(("__", "gi_")):
        return attribute == "__array_namespace__"
    return not (_is_writing_name(attribute) and attribute.endswith("_")) or torch_spellings.find(attribute) is not None


def _is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname == "BINARY_OP" and step.argrepr == "[]")


def _plain_attribute(owner: Any, name: str) -> Any:
    """Return an attribute, if reading it runs no code of the user's."""
    kind: Any = type(owner)
    if not isinstance(kind.__getattribute__, types.WrapperDescriptorType) or isinstance(owner, weakref.ProxyTypes):
        raise _OpaqueError
    found = inspect.getattr_static(owner, name, _OpaqueError)
    if found is _OpaqueError:
        if getattr(getattr(kind, "__getattr__", None), "__module__", None) != "torch.nn.modules.module":
            raise _OpaqueError
    elif (
        hasattr(type(found), "__get__")
        and not isinstance(found, _PLAIN_DESCRIPTORS)
        and not isinstance(owner, types.ModuleType)
    ):
        raise _OpaqueError
    return getattr(owner, name)


_PLAIN_DESCRIPTORS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MemberDescriptorType,
    staticmethod,
    classmethod,
)


def _transparently_wrapped(function: Any) -> Any:
    """Return the function below `fuse` or below `torch.no_grad()`, and None for any other."""
    if type(function).__module__ == "pwgraph._fuse.fused":
        return function.__wrapped__
    if isinstance(function, types.FunctionType) and function.__globals__.get("__name__") == "torch.utils._contextlib":
        factory = inspect.getclosurevars(function).nonlocals.get("ctx_factory")
        if type(getattr(factory, "__self__", None)).__name__ in ("no_grad", "enable_grad"):
            return function.__wrapped__  # type: ignore[attr-defined]
    return None


def _is_library_function(function: Any) -> bool:
    """Return whether it is a function or class whose result follows from its arguments and from torch's modes."""
    name, torch = getattr(function, "__name__", ""), sys.modules.get("torch")
    if any(function is x for x in _BUILTINS) or isinstance(function, np.ufunc) or is_immutable(function):
        return True
    if isinstance(function, types.FunctionType) and function.__globals__.get("__name__") == "pwgraph._fuse.public":
        return True
    if isinstance(function, type) and function.__module__ == "builtins" and issubclass(function, Exception):
        return True
    homes: list[Any] = [math, numbers, *([operator] if not name.startswith(("attr", "method", "call")) else [])]
    if name in numpy_spellings.FUNCTIONS or name in _NUMPY_FUNCTIONS.split() or function is np.ndarray:
        homes.append(np)
    if torch and (
        torch_spellings.find(name) or name in torch_spellings.VIEW_METHODS or name in _TORCH_FUNCTIONS.split()
    ):
        homes += [torch, torch.nn.functional, torch.special]
    names = (name, name.removeprefix("special_"), name.replace("_", ""))
    return any(getattr(home, each, None) is function for home in homes for each in names)
