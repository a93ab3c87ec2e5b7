"""Makes a body, and the helpers of its own package, call `conversions.py` where they name `np.asarray` or its kin.

NumPy has no hook for those. So a copy of the function runs, which looks its globals up in the real ones on every use
and gets a substitute for some. That happens only where the code calls what it loads, so no substitute can be stored or
compared. NumPy, the modules and the functions themselves stay as they are.
"""

from __future__ import annotations

import dis
import functools
import sys
import types
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._fuse.bytecode import codes_in, names_in
from pwgraph._fuse.conversions import SUBSTITUTES

_NEED_TRUE_GLOBALS = frozenset({"globals", "eval", "exec", "_getframe", "currentframe"})
_WRITE_GLOBALS = frozenset({"STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_BUILD_CLASS"})
_READ_DIRECTLY = ("__name__", "__builtins__", "__package__", "__spec__", "__file__", "__loader__", "__path__")
"""The interpreter reads these from the dict itself."""

Path = tuple[str, ...]
"""A name and the attributes that lead from it to what is called, such as `("np", "asarray")`."""


class _Calls(NamedTuple):
    of_globals: dict[tuple[types.CodeType, int], Path]
    """By the code and the offset of the instruction that loads the name."""
    of_cells: dict[str, list[Path]]
    """For each closed-over name that is used for nothing else."""


class Rebinder:
    def __init__(self, body: Any) -> None:
        self._package = _package_of(getattr(_function_of(body), "__module__", None))
        self._converts: weakref.WeakKeyDictionary[Any, bool] = weakref.WeakKeyDictionary()
        """An answer that has become stale can lead to a refusal, but to nothing wrong."""

    def rebound(self, callee: Any) -> Any:
        """Return a copy of a function that gets the substitutes, or the function itself if it needs none."""
        if id(callee) in SUBSTITUTES or not self.leads_to_conversion(callee):
            return callee
        if type(callee) is types.MethodType:
            return types.MethodType(self.rebound(callee.__func__), callee.__self__)
        if type(callee) is functools.partial:
            return functools.partial(self.rebound(callee.func), *callee.args, **callee.keywords)
        code, calls = callee.__code__, _calls_in(callee.__code__)
        if calls is None:
            return callee
        cells = [
            types.CellType(_Forwarder(self, functools.partial(getattr, cell, "cell_contents")))
            if any(self.leads_to_conversion(self._end_of(_content(cell), x)) for x in calls.of_cells.get(name, ()))
            else cell
            for name, cell in zip(code.co_freevars, callee.__closure__ or (), strict=True)
        ]
        scope = _Scope(self, callee.__globals__, calls)
        copy = types.FunctionType(code, scope, callee.__name__, callee.__defaults__, tuple(cells))
        copy.__kwdefaults__ = callee.__kwdefaults__
        return copy

    def substitute(self, callee: Any) -> Any:
        return SUBSTITUTES.get(id(callee)) or self.rebound(callee)

    def opens(self, value: Any) -> bool:
        """Return whether calls through the attributes of an object are followed."""
        return value is np or (type(value) is types.ModuleType and _package_of(value.__name__) == self._package)

    def leads_to_conversion(self, callee: Any) -> bool:
        function = _function_of(callee)
        if type(function) is not types.FunctionType:
            return id(function) in SUBSTITUTES and function is callee
        if function not in self._converts:
            reached, pending = {id(function)}, [function]
            while pending:
                for found in self._callees(pending.pop()):
                    if id(found) not in reached:
                        reached.add(id(found))
                        pending.append(found)
            self._converts[function] = not reached.isdisjoint(SUBSTITUTES)
        return self._converts[function]

    def _callees(self, function: Any) -> Iterator[Any]:
        is_ours = type(function) is types.FunctionType and _package_of(function.__module__) == self._package
        if is_ours and (calls := _calls_in(function.__code__)):
            cells = dict(zip(function.__code__.co_freevars, map(_content, function.__closure__ or ()), strict=True))
            for path in calls.of_globals.values():
                yield _function_of(self._end_of(function.__globals__.get(path[0]), path))
            for name, paths in calls.of_cells.items():
                yield from (_function_of(self._end_of(cells[name], path)) for path in paths)

    def _end_of(self, value: Any, path: Path) -> Any:
        for name in path[1:]:
            value = vars(value).get(name) if self.opens(value) else None
        return value


class _Scope(dict[str, Any]):
    """A function's globals. The interpreter calls `__getitem__` for each use, as this is no plain dict."""

    def __init__(self, rebinder: Rebinder, real: dict[str, Any], calls: _Calls) -> None:
        super().__init__({name: real[name] for name in _READ_DIRECTLY if name in real})
        self["__warningregistry__"] = real.setdefault("__warningregistry__", {})  # It has the warnings shown so far.
        self._rebinder, self._real, self._calls = rebinder, real, calls

    def __getitem__(self, name: str) -> Any:
        value, frame = self._real[name], sys._getframe(1)
        path = self._calls.of_globals.get((frame.f_code, frame.f_lasti), ("",))
        if path[0] != name or (path[1:] and not self._rebinder.opens(value)):
            return value
        return _Forwarder(self._rebinder, lambda: value) if path[1:] else self._rebinder.substitute(value)

    def __contains__(self, name: object) -> bool:
        return name in self._real


class _Forwarder:
    """Stands for an object on the way to a call."""

    def __init__(self, rebinder: Rebinder, find: Callable[[], Any]) -> None:
        self.parts = rebinder, find

    def __getattribute__(self, name: str) -> Any:
        rebinder, find = object.__getattribute__(self, "parts")
        value = getattr(owner := find(), name)
        if rebinder.opens(owner) and (rebinder.opens(value) or rebinder.leads_to_conversion(value)):
            return _Forwarder(rebinder, lambda: value)
        return value

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        rebinder, find = object.__getattribute__(self, "parts")
        return rebinder.substitute(find())(*args, **kwargs)


@functools.lru_cache(maxsize=1024)
def _calls_in(code: types.CodeType) -> _Calls | None:
    """Return the calls of global and closed-over names, or None if the code must have its true globals."""
    if not _NEED_TRUE_GLOBALS.isdisjoint(names_in(code)):
        return None
    calls, other_uses = _Calls({}, {}), set()
    for inner in codes_in(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname not in ("EXTENDED_ARG", "NOP")]
        for start, step in enumerate(steps):
            if step.opname in _WRITE_GLOBALS:
                return None
            if step.opname == "LOAD_GLOBAL" and (path := _called_path(steps, start)):
                calls.of_globals[inner, step.offset] = path
            elif "DEREF" in step.opname and step.argval in code.co_freevars:
                if step.opname == "LOAD_DEREF" and (path := _called_path(steps, start)):
                    calls.of_cells.setdefault(step.argval, []).append(path)
                else:
                    other_uses.add(step.argval)
    return calls._replace(of_cells={name: paths for name, paths in calls.of_cells.items() if name not in other_uses})


def _called_path(steps: Sequence[dis.Instruction], start: int) -> Path | None:
    """Return the path that is loaded from `start` on, if it is called. A marker goes before, or from 3.13 on after."""
    end = start + 1
    while steps[end].opname in ("LOAD_ATTR", "LOAD_METHOD") and not steps[end].is_jump_target:
        end += 1
    is_marked = steps[end - 1].opname == "LOAD_METHOD" or "NULL" in steps[end - 1].argrepr
    if sys.version_info >= (3, 13):
        is_marked |= steps[end].opname == "PUSH_NULL"
    else:
        is_marked |= "NULL" in steps[start].argrepr or steps[start - 1].opname == "PUSH_NULL"
    return tuple(step.argval for step in steps[start:end]) if is_marked else None


def _function_of(callee: Any) -> Any:
    while type(callee) is functools.partial or type(callee) is types.MethodType:
        callee = callee.__func__ if isinstance(callee, types.MethodType) else callee.func
    return callee


def _content(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return None


def _package_of(module: object) -> str:
    return str(module).partition(".")[0]
