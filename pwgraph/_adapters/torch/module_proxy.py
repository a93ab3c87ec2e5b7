"""Lets a wrapper of a torch module take that module's place in a parent."""

from collections.abc import Callable
from typing import Any

import torch

_OVERRIDABLE = ("train", "apply", "_apply", "requires_grad_", "state_dict", "_load_from_state_dict", "named_modules")
"""A parent calls these on its children, and the wrapped module's class may have its own."""


class ModuleProxy(torch.nn.Module):  # type: ignore[misc]
    """It has no state as a module. It reads and writes that of `__wrapped__`, hooks included."""

    __wrapped__: Any
    _is_forwarding = False

    def start_forwarding(self) -> None:
        """End the setting up. From now on, an attribute that the wrapper lacks is set on the module."""
        self._is_forwarding = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if not self._is_forwarding:
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if self._is_forwarding and name not in vars(self):
            setattr(self.__wrapped__, name, value)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self.__wrapped__, name)


def _forwarding(name: str) -> Callable[..., Any]:
    def method(self: ModuleProxy, *args: Any, **kwargs: Any) -> Any:
        result = getattr(self.__wrapped__, name)(*args, **kwargs)
        return self if result is self.__wrapped__ else result

    return method


for _name in _OVERRIDABLE:
    setattr(ModuleProxy, _name, _forwarding(_name))
