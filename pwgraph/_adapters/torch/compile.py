"""The part of `dynamo` that needs torch. It is first imported while torch.compile traces."""

from typing import Any

import numpy as np
import torch

from pwgraph._core.tokens import BY_TOKEN


def takes_whole(arguments: Any) -> bool:
    """Return whether there is a tensor among the arguments. Other libraries' results must stay of their library."""
    if isinstance(arguments, (dict, tuple, list)):
        return any(takes_whole(item) for item in (arguments.values() if isinstance(arguments, dict) else arguments))
    return isinstance(arguments, torch.Tensor)


def as_tensors(value: Any) -> Any:
    """Convert NumPy arrays, which the tracer holds as tensors anyway. It cannot follow `isinstance` with a union."""
    if isinstance(value, dict):
        return {key: as_tensors(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return tuple(as_tensors(item) for item in value)
    return torch.as_tensor(value) if isinstance(value, (np.ndarray, np.generic)) else value


def _call(token: str, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # After a graph break nearby the tracer meets this frame as any other, and must still stay out.
    return call_untraced(getattr(BY_TOKEN[token], method), args, kwargs)


def _call_untraced(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


call = torch.compiler.allow_in_graph(_call)
call_untraced = torch.compiler.disable(
    _call_untraced,
    reason="Build a pwgraph.Graph outside the compiled function, and pass a fused function its tensors as arguments.",
)
