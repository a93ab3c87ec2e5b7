"""The stand-in for a torch tensor. It is a tensor without data, as torch's C++ code trusts `isinstance`."""

import functools
from collections.abc import Callable
from typing import Any

import torch

from pwgraph._adapters.torch import private
from pwgraph._fuse import attributes, torch_foreach, torch_views
from pwgraph._fuse.indexing import current
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.stand_in import OpenStandIn, StandIn, forwarded
from pwgraph._spellings import formulas
from pwgraph._spellings import torch as torch_spellings

_PLACEHOLDER_DTYPE, _PLACEHOLDER_DEVICE = torch.bits8, torch.device("meta")
"""No user asks for these, so every conversion reaches `__torch_dispatch__`."""


class TensorStandIn(StandIn, torch.Tensor):  # type: ignore[misc]
    def __new__(cls) -> Any:
        with torch.inference_mode(False):
            return private.dataless_tensor(cls, _PLACEHOLDER_DTYPE, _PLACEHOLDER_DEVICE)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        for x in args:
            if type(x) is cls:
                return x._recording.call_torch(function.__name__, _spelling_of(function), args, kwargs)
        return current().run(_spelling_of(function), *args, **(kwargs or {}))

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Take what `torch.tensor` and `torch.as_tensor` do, as they ignore `__torch_function__`."""
        recording: Any = args[0]._recording if args and type(args[0]) is cls else current()
        if function is torch.ops.aten.detach.default:
            recording.run(recording.check_detachable, args[0])
            return recording.run(recording.detach, args[0])
        if function is not private.TO_COPY:
            recording.refuse(formulas.not_pointwise(f"torch's {function}"))
        options = {key: kwargs[key] for key in ("dtype", "device") if key in kwargs}
        options = {key: x for key, x in options.items() if x not in (_PLACEHOLDER_DTYPE, _PLACEHOLDER_DEVICE)}
        is_copy = ("base", id(args[0])) in recording.notes
        result = recording.run(torch_spellings.to, args[0], copy=is_copy, **options)
        return recording.run(recording.converted_view, result, False) if result._value.is_numpys else result

    _own_dict = vars(torch.Tensor)["__dict__"]
    __dict__ = vars(OpenStandIn)["__dict__"]
    __div__, __idiv__ = StandIn.__truediv__, StandIn.__itruediv__

    def __rdiv__(self, other: Any) -> Any:
        return self.reciprocal() * other

    def _set_data(self, value: Any) -> None:
        self._recording.run(attributes.set_data, self, value)


@functools.lru_cache(maxsize=1024)
def _spelling_of(function: Any) -> Callable[..., Any]:
    name = function.__name__
    if not torch_spellings.is_torchs(function):
        return torch_spellings.spelling_of(function)
    if name in ("to", "type_as"):
        convert = torch_spellings.spelling_of(function)
        return lambda *args, **kwargs: current().following_originals(convert(*args, **kwargs))
    if name not in torch_views.FUNCTIONS:
        return torch_foreach.find(name) or torch_spellings.spelling_of(function)

    def call(*args: Any, **kwargs: Any) -> Any:
        args += tuple(kwargs.pop(key) for key in ("input", "tensors") if key in kwargs)
        returned = formulas.call(name, torch_views.FUNCTIONS[name], *map(current().lift, args), **kwargs)
        return current().following_originals(returned)

    return call


def _forwarded(name: str) -> Any:
    """Return what replaces one of a tensor's public attributes."""

    def method(self: TensorStandIn, *args: Any, **kwargs: Any) -> Any:
        if self._value.is_numpys and name in attributes.DIFFER_IN_NUMPY:
            return self.__getattr__(name)(*args, **kwargs)
        return self._recording.call_torch(name, spelling, (self, *args), kwargs)

    spelling: Any = torch_spellings.find(name)
    if spelling and name not in attributes.OWN_NAMES:
        return method
    return forwarded(name).setter(TensorStandIn._set_data) if name == "data" else forwarded(name)


for _name in dir(torch.Tensor):
    if not _name.startswith("_") or _name in ("_version", "_base"):
        setattr(TensorStandIn, _name, _forwarded(_name))

STAND_IN_CLASSES.add(TensorStandIn)
