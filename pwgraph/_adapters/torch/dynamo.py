"""Keeps torch.compile's bytecode tracer out of pwgraph: a call enters its graph whole, by a token.

This module loads no torch. Callers test `"torch._dynamo" in sys.modules and is_tracing()`, the first half inline, so
that an ordinary call pays for one dictionary lookup.
"""

import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from pwgraph._runtime import Executable
from pwgraph._runtime.registry import torch_is_too_old

_Function = TypeVar("_Function", bound=Callable[..., Any])

_TO_SKIP: list[CodeType] = [Executable.run.__code__]


def never_traced(function: _Function) -> _Function:
    """Make the tracer skip a function and its callees. Where it gives up on a frame, it still enters those below."""
    _TO_SKIP.append(function.__code__)
    return function


def run_while_tracing(method: _Function) -> _Function:
    """Do what `torch.compiler.assume_constant_result` does, without importing torch."""
    method._dynamo_marked_constant = True  # type: ignore[attr-defined]
    return method


@run_while_tracing
def _set_up_tracer() -> bool:
    """Tell the tracer which functions to skip. Return False, having told it nothing, if torch is too old."""
    is_supported = not torch_is_too_old()
    if is_supported and _TO_SKIP:
        from pwgraph._adapters.torch.private import skip_frames

        skip_frames(_TO_SKIP)
    _TO_SKIP.clear()
    return is_supported


@run_while_tracing
def _has_tangents() -> bool:
    from pwgraph._adapters.torch.private import has_tangents

    return has_tangents()


def is_tracing() -> bool:
    """Return whether the tracer is here. A torch that is too old is left alone, and its tensors are refused later."""
    try:
        if sys.modules["torch"].compiler.is_dynamo_compiling():
            return _set_up_tracer()
    except AttributeError:  # before torch 2.3
        return False
    if _TO_SKIP:
        _set_up_tracer()
    return False


def call_whole(token: str, method: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of the token's object as one node. torch's later stages trace through it to the custom op."""
    from pwgraph._adapters.torch import compile as torch_compile

    if not torch_compile.has_tensor((args, kwargs)):  # Other libraries' results must stay of their library.
        return torch_compile.call_untraced(torch_compile.call, (token, method, args, kwargs), {})
    return torch_compile.call(token, method, *torch_compile.as_node_arguments((args, kwargs)), _has_tangents())


def break_graph_unless_constant(value: Any) -> None:
    """Break the graph at a value that `run_while_tracing` cannot pass on, such as a closure over a traced tensor."""
    from pwgraph._adapters.torch import private

    private.break_graph_unless_constant(value)


def guard_on_identity(function: Callable[..., Any]) -> bool:
    """Guard on a function itself, and return True. For `is`, torch guards on its code, which other closures share."""
    from pwgraph._adapters.torch import private

    private.guard_on_identity(function)
    return True


def call_untraced(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Break torch.compile's graph, and make the call in eager mode."""
    from pwgraph._adapters.torch import compile as torch_compile

    return torch_compile.call_untraced(function, args, kwargs)
