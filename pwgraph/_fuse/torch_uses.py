"""Sees what a body does with tensors that are not stand-ins. It is imported only where a function reaches some."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from pwgraph._fuse.tracer import Proxy

_READS_NO_ELEMENTS = frozenset({"__get__", "__len__", "dim", "is_floating_point", "numel", "size", "stride"})


class Uses(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.touched: dict[int, Any] = {}
        self._read: dict[int, Any] = {}

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        operands = list(_flat([args, list((kwargs or {}).values())]))
        tensors = {id(x): x for x in operands if isinstance(x, torch.Tensor)}
        self.touched |= tensors
        is_traced = any(isinstance(x, Proxy) for x in operands) and all(isinstance(x, Proxy) for x in _flat(result))
        if not is_traced and getattr(function, "__name__", "") not in _READS_NO_ELEMENTS:
            self._read |= {key: x for key, x in tensors.items() if not any(_shares(x, y) for y in _flat(result))}
        return result

    def has_read(self, tensor: Any) -> bool:
        """Whether torch computed something from its elements, which the trace then holds as a constant."""
        return any(_shares(tensor, other) for other in self._read.values())


def has_version(tensor: Any) -> bool:
    return not (torch.nn.parameter.is_lazy(tensor) or tensor.is_inference())


def _flat(value: Any) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _flat(item)
    else:
        yield value


def _shares(tensor: Any, other: Any) -> bool:
    return tensor is other or (isinstance(other, torch.Tensor) and torch._C._is_alias_of(tensor, other))
