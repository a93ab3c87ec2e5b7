"""The part of `dynamo` that needs torch. It is first imported while torch.compile traces."""

from typing import Any

import numpy as np
import torch

from pwgraph._interop.dynamo import CALLEES


def as_tensors(value: Any) -> Any:
    """The tracer holds NumPy arrays as tensors anyway. It cannot follow `isinstance` with a union."""
    if isinstance(value, dict):
        return {key: as_tensors(item) for key, item in value.items()}
    if isinstance(value, (tuple, list)):
        return tuple(as_tensors(item) for item in value)
    return torch.as_tensor(value) if isinstance(value, (np.ndarray, np.generic)) else value


def _call(token: str, method: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return getattr(CALLEES[token], method)(*args, **kwargs)


call = torch.compiler.allow_in_graph(_call)
