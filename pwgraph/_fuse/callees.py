"""Finds the function that a frame is calling, where a hook of NumPy's or Python's is not told who called it."""

import dis
import functools
import inspect
import itertools
import types
from typing import Any

from pwgraph._fuse.bytecode import ARRAY_METADATA, is_subscript

_UNKNOWN = object()
_Step = tuple[str, Any]
"""An instruction's name and its argument."""


def callee_in(frame: types.FrameType, offset: int | None = None) -> Any:
    """Return the callee, or None if the frame is in no call or finding it would run the user's code.

    `offset` is that of the call's instruction, if the frame has gone past it.
    """
    steps = list(_callee_steps(frame.f_code, frame.f_lasti if offset is None else offset))
    found = _evaluated(steps, frame) if steps else None
    return None if found is _UNKNOWN else found


def callee_name_in(frame: types.FrameType) -> Any:
    """Return the last name in the callee's expression, or None."""
    steps = _callee_steps(frame.f_code, frame.f_lasti)
    return steps[-1][1] if steps else None


def classes_tested_in(frame: types.FrameType) -> list[Any] | None:
    """Return the classes of the `isinstance` or `case` that a frame is at, if any, or None if they cannot be found."""
    is_case = dis.opname[frame.f_code.co_code[frame.f_lasti]] == "MATCH_CLASS"
    if not is_case and callee_in(frame) is not isinstance:
        return []
    steps = [step for step in _own_steps(frame.f_code, frame.f_lasti) if step[0] != "PRECALL"]
    if any("JUMP" in name for name, _ in steps):
        return None
    classes = _flattened(_classes(steps[:-1] if is_case else steps, frame))  # A case ends with its attributes' names.
    is_unknown = any(x is _UNKNOWN or (not isinstance(x, type) and hasattr(type(x), "__get__")) for x in classes)
    return None if is_unknown else classes


def _classes(steps: list[_Step], frame: types.FrameType) -> Any:
    """Take the last expression off some instructions, as `_evaluated` does. It may also be a tuple or a union."""
    name, argument = steps[-1] if steps else ("", 0)
    if name in ("BUILD_TUPLE", "BINARY_OP"):
        steps.pop()
        return tuple(_classes(steps, frame) for _ in range(argument if name == "BUILD_TUPLE" else 2))
    value = _evaluated(steps, frame)
    return () if argument == "__class__" else value  # Only an abstract class matters, and no object has one.


def _flattened(classes: Any) -> list[Any]:
    classes = classes.__args__ if type(classes) is types.UnionType else classes
    return [x for each in classes for x in _flattened(each)] if type(classes) is tuple else [classes]


def variables_in_call(code: types.CodeType, offset: int) -> set[str]:
    """Return the local variables that a call's text has, other than for their shapes and dtypes."""
    steps = [step for step in dis.get_instructions(code) if step.offset <= offset]
    start = _start(steps[-1])
    names: set[str] = set()
    for step, following in itertools.pairwise(steps):
        is_metadata = following.opname in ("LOAD_ATTR", "LOAD_METHOD") and following.argval in ARRAY_METADATA
        if step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and _start(step) >= start and not is_metadata:
            names.update(step.argval if isinstance(step.argval, tuple) else [step.argval])
    return names


@functools.lru_cache(maxsize=1024)
def _callee_steps(code: types.CodeType, offset: int) -> tuple[_Step, ...]:
    """Return the instructions up to the last one of the callee, which starts in the source where the call does."""
    *before, call = [step for step in dis.get_instructions(code) if step.offset <= offset]
    if not call.opname.startswith(("CALL", "PRECALL")):
        return ()
    own = [n for n, step in enumerate(before) if _start(step) == _start(call) and _may_end_callee(step)]
    return _simplified(before[: own[-1] + 1] if own else [])


@functools.lru_cache(maxsize=1024)
def _own_steps(code: types.CodeType, offset: int) -> tuple[_Step, ...]:
    """Return the instructions that come before one, and lie within its text."""
    *before, last = [step for step in dis.get_instructions(code) if step.offset <= offset]
    return _simplified([step for step in before if _start(step) >= _start(last)])


def _simplified(instructions: list[dis.Instruction]) -> tuple[_Step, ...]:
    steps: list[_Step] = []
    for step in instructions:
        if "FAST" in step.opname and isinstance(step.argval, tuple):  # From Python 3.13 on, one may stand for two.
            steps += [("LOAD_FAST", name) for name in step.argval]
        elif step.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
            steps.append(("SUBSCRIPT" if is_subscript(step) else step.opname, step.argval))
    return tuple(steps)


def _start(step: dis.Instruction) -> tuple[int, int]:
    return (step.positions.lineno or 0, step.positions.col_offset or 0) if step.positions else (0, 0)


def _may_end_callee(step: dis.Instruction) -> bool:
    return step.opname.startswith("LOAD") or step.opname == "PUSH_NULL" or is_subscript(step)


def _evaluated(steps: list[_Step], frame: types.FrameType) -> Any:
    """Take the last expression off some instructions, and return its value if it has only names and plain items."""
    if not steps:
        return _UNKNOWN
    name, argument = steps.pop()
    if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
        return argument
    if name in ("LOAD_ATTR", "LOAD_METHOD"):
        found = inspect.getattr_static(_evaluated(steps, frame), argument, _UNKNOWN)
        return found.__func__ if type(found) is staticmethod else found
    if name == "SUBSCRIPT":
        key, container = _evaluated(steps, frame), _evaluated(steps, frame)
        if type(container) is dict and type(key) in (str, int, bool):
            return container.get(key, _UNKNOWN)
        is_item = type(container) in (list, tuple) and type(key) is int and -len(container) <= key < len(container)
        return container[key] if is_item else _UNKNOWN
    if not name.startswith(("LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME")):
        return _UNKNOWN
    scopes = [frame.f_globals, frame.f_builtins]
    scopes[:0] = [] if name == "LOAD_GLOBAL" else [frame.f_locals]
    for scope in scopes:
        try:
            return scope[argument]
        except KeyError:
            pass
    return _UNKNOWN
