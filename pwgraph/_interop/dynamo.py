"""Keeps torch.compile's bytecode tracer out of pwgraph: a call enters its graph whole, by a token.

This module loads no torch. Callers test `"torch._dynamo" in sys.modules and is_tracing()`, the first half inline, so
that an ordinary call pays for one dictionary lookup.
"""

import itertools
import sys
import weakref
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

_COUNTER = itertools.count()
_TO_SKIP: list[CodeType] = []
CALLEES: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()


def token_for(callee: object) -> str:
    """A string, as the tracer guards on a string's value and would make a changing integer symbolic."""
    token = f"pwgraph-{next(_COUNTER)}"
    CALLEES[token] = callee
    return token


def never_traced(function: _Function) -> _Function:
    """Where the tracer gives up on a frame, it still enters those that it calls. This one it skips, callees and all."""
    _TO_SKIP.append(function.__code__)
    return function


def is_tracing() -> bool:
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    if _TO_SKIP:
        frames = torch._C._dynamo.eval_frame
        skip = frames._FrameExecStrategy(frames._FrameAction.SKIP, frames._FrameAction.SKIP)
        for code in _TO_SKIP:
            frames.set_code_exec_strategy(code, skip)
        _TO_SKIP.clear()
    return False


def run_while_tracing(method: _Function) -> _Function:
    """What `torch.compiler.assume_constant_result` does, without importing torch."""
    method._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return method


def call_whole(token: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """`callee.method(*args, **kwargs)` as one node. torch's later stages trace through it to the custom op."""
    from pwgraph._interop import torch_compile

    if not torch_compile.takes_whole((args, kwargs)):
        return torch_compile.call_untraced(torch_compile.call, (token, method, args, kwargs), {})
    return torch_compile.call(token, method, torch_compile.as_tensors(args), torch_compile.as_tensors(kwargs))


def call_untraced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Breaks torch.compile's graph, and makes the call in eager mode."""
    from pwgraph._interop import torch_compile

    return torch_compile.call_untraced(function, args, kwargs)
