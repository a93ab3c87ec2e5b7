"""Tells another library's failure on a stand-in from an error that the plain function would raise too."""

import inspect
import re
import sys
import traceback
from collections.abc import Iterable
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._fuse.bytecode import is_library
from pwgraph._fuse.callees import callee_in, variables_in_call
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.wrappers.held import is_held

_OF_A_STAND_IN = re.compile(
    r"StandIn\b|<a stand-in|c10::bits8|pack tensors on meta|doesn't have initialized dtype|dtype can require gradients"
    r"|buffer API required|Supplied output array must be|setting an array element with a sequence"
    r"|functions' has no attribute"
)
"""To torch's compiled code, a stand-in is a tensor of `bits8` on the meta device."""


def explain_foreign_complaint(error: BaseException) -> None:
    """Raise a refusal in place of an error that is about a stand-in, which the user has never seen."""
    if "variable.set_data(tensor)" in str(error) and "incompatible tensor type" in str(error):
        message = (
            "a result cannot be assigned to the .data of a tensor that is closed over. Pass the tensor as an argument."
        )
    elif "'NotImplementedType' object has no attribute 'reindex_like'" in str(error):
        message = "`+=` and its kin cannot write a result to a pandas object that is no argument. Write x = x + y."
    elif _is_from_transform(error):
        message = (
            "torch.vmap and the transforms of torch.func cannot be used within a fused function. Apply them to the "
            "fused function."
        )
    elif _OF_A_STAND_IN.search(str(error)) or any(test(error) for test in _SIGNS_OF_A_STAND_IN):
        message = (
            "a call in the fused function cannot take the stand-in for an array. Use operators, or pwgraph's, NumPy's "
            f"or torch's element-wise functions, or call it outside. It said: {error}"
        )
    else:
        return
    raise GraphError(message).with_traceback(error.__traceback__) from None


def _holds_placeholder_dtype(error: BaseException) -> bool:
    """Return whether the code that failed had a stand-in's dtype from torch's compiled code, as its optimisers do."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    placeholder = getattr(sys.modules.get("torch"), "bits8", None)
    return placeholder is not None and any(x is placeholder for x in frame.f_locals.values())


def _is_from_library(error: BaseException) -> bool:
    """Return whether a library's Python code has raised while it held a stand-in, with no code of ours in between."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    for frame in reversed(frames):
        module = frame.f_globals.get("__name__", "")
        if not is_library(module) or module.startswith("pwgraph."):
            break
        if _holds_stand_in(frame.f_locals.values()):
            return True
    return False


def _is_from_compiled_code(error: BaseException) -> bool:
    """Return whether a library's compiled function has failed in a call whose arguments come from a stand-in."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    if last is None or not isinstance(error, TypeError | ValueError | RuntimeError | BufferError):
        return False
    frame, callee = last.tb_frame, callee_in(last.tb_frame, last.tb_lasti)
    is_compiled = inspect.isbuiltin(callee) or (isinstance(callee, type) and is_library(callee.__module__))
    if not is_compiled or callee.__module__ in ("builtins", "math"):  # Their complaints name the stand-in's class.
        return False
    return _holds_stand_in(map(frame.f_locals.get, variables_in_call(frame.f_code, last.tb_lasti)))


_SIGNS_OF_A_STAND_IN = (_holds_placeholder_dtype, _is_from_library, _is_from_compiled_code)


def _holds_stand_in(values: Iterable[Any]) -> bool:
    held = [x for each in values for x in (each if type(each) in (list, tuple) else [each])]
    return any(type(x) in STAND_IN_CLASSES or is_held(x) for x in held)


def _is_from_transform(error: BaseException) -> bool:
    """Return whether `torch.func` itself has failed while it held a stand-in."""
    frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__)]
    theirs = [frame for frame in frames if frame.f_globals.get("__name__", "").startswith("torch._functorch.")]
    if not (theirs and frames[-1].f_globals.get("__name__", "").startswith("torch.")):
        return False
    return any(_holds_stand_in(frame.f_locals.values()) for frame in theirs)
