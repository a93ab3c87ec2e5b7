"""The state of torch that a fused function's result depends on."""

import contextlib
import functools
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import torch

from pwgraph._adapters.torch.memory import is_traced
from pwgraph._adapters.torch.private import (
    dispatch_modes,
    function_modes,
    global_forward_hooks,
    has_kernel,
    has_tangents,
    is_any_autocast_enabled,
    is_forward_grad_enabled,
    is_transforming,
    print_options,
    runs_only_forward,
    version_of,
)
from pwgraph._core.errors import GraphError

__all__ = [
    "global_forward_hooks",
    "has_tangents",
    "is_transforming",
    "print_options",
    "runs_only_forward",
    "version_of",
]
"""These are passed on from `private`, as `fuse` reaches torch only through this module."""

is_grad_enabled, set_grad_enabled, is_tensor = torch.is_grad_enabled, torch.set_grad_enabled, torch.is_tensor
is_inference_mode_enabled = torch.is_inference_mode_enabled
_KEYED = ("dtype", "ndim", "is_cuda", "_version")
"""A recording reads these of every tensor. A replay checks the first three, and the last only shows writes."""


def settings(switches_grad: bool, makes_arrays: bool) -> list[Callable[[], Hashable]]:
    """Return a function for each mode that a recording depends on."""
    autocast = _autocast_state if is_any_autocast_enabled() else is_any_autocast_enabled
    optional = [has_tangents] * switches_grad + [_chosen_device] * makes_arrays
    return [is_grad_enabled, torch.get_default_dtype, autocast, has_users_mode if _has_mode() else _has_mode, *optional]


_has_mode = functools.partial(torch.overrides.has_torch_function_unary, None)


def has_users_mode() -> bool:
    """Return whether a `TorchFunctionMode` is on that may do more than choose a device. It must see the body run."""
    return bool(_has_mode()) and any(type(mode).__name__ != "DeviceContext" for mode in function_modes())


@contextlib.contextmanager
def outside_inference_mode(has_writes: bool) -> Iterator[None]:
    """Make results that can be used outside inference mode, and have no history."""
    if has_writes:
        raise GraphError("the body leaves inference mode and writes, which cannot be fused. Change the mode outside.")
    with torch.inference_mode(False), torch.no_grad():
        yield


def _chosen_device() -> Any:
    """Return the device of new tensors, or False if no mode, such as `with torch.device(...)`, can have changed it."""
    return _has_mode() and torch.empty(0).device


def _autocast_state() -> Hashable:
    return _autocasting_devices(), torch.get_autocast_dtype("cpu"), torch.get_autocast_dtype("cuda")


def is_autocasting() -> bool:
    return bool(is_any_autocast_enabled() and torch.is_autocast_enabled("cuda"))


def _autocasting_devices() -> tuple[bool, bool]:
    return torch.is_autocast_enabled("cpu"), torch.is_autocast_enabled("cuda")


def autocasts_to_float32(name: str, on_gpu: bool) -> bool:
    """Return whether autocast is on for a device, and has a rule there for one of ATen's ops."""
    if not (_autocasting_devices()[on_gpu] and hasattr(torch.ops.aten, name.partition(".")[0])):
        return False  # Some of torch's functions exist only in Python.
    return bool(has_kernel(f"aten::{name}", "AutocastCUDA" if on_gpu else "AutocastCPU"))


def is_tracing(leaves: Sequence[Any]) -> bool:
    """Return whether torch is tracing, so that nothing of this call may be kept for another."""
    return bool(dispatch_modes()) or any(isinstance(x, torch.Tensor) and is_traced(x) for x in leaves)


def tensors_over(storage: Any) -> list[Any]:
    """Return a tensor of a storage's bytes. While torch traces, a storage has none."""
    if dispatch_modes() or storage.device.type == "meta":
        return []
    return [torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage.untyped())]


def can_keep(arrays: Sequence[Any]) -> bool:
    """Return whether arrays that a body made can serve a later call.

    A transform's wrappers cannot, a history is freed by its backward pass, and autograd saves no inference tensor.
    """
    if is_transforming():
        return False
    return not (is_grad_enabled() and any(is_tensor(x) and (x.requires_grad or x.is_inference()) for x in arrays))


def is_in_function() -> bool:
    """Return whether the `forward` of a `torch.autograd.Function` is running."""
    return not (is_forward_grad_enabled() or torch.is_inference_mode_enabled())


def check_not_in_function() -> None:
    if is_in_function():
        raise GraphError(
            "a torch.autograd.Function cannot be fused, as its own backward would be lost. Apply it outside the "
            "fused function, or shape the gradient with .detach(), as in x + (x.round() - x).detach()."
        )


def check_switch(started_with_grad: bool, leaves: Sequence[Any]) -> None:
    """Refuse a change of grad mode in a body, where one kernel cannot follow it."""
    if (has_tangents() or not started_with_grad) and any(getattr(x, "requires_grad", False) for x in leaves):
        what = "off during forward-mode differentiation" if started_with_grad else "on"
        raise GraphError(f"the body turns gradients {what}, which cannot be fused. Change the mode around the call.")


class NativeUses(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Finds out whether a body gives one of some tensors to torch itself, and not to an operation on a stand-in.

    It stops the body there. The body has run once already, and activation checkpointing counts the tensors it saves.
    """

    def __init__(self, tensors: Sequence[Any], leaves: Any) -> None:
        """What is read while the recording's `leaves` are being asked gets a guard."""
        super().__init__()
        self._watched, self._leaves = set(map(id, tensors)), leaves
        self.found = False

    def __torch_function__(self, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
        operands = [*args, *(kwargs or {}).values()]
        for x in operands:
            if isinstance(x, tuple | list | slice):
                operands.extend((x.start, x.stop, x.step) if isinstance(x, slice) else x)
        name = function.__self__.__name__ if function.__name__ == "__get__" else None
        is_ours = sys._getframe(1).f_globals.get("__name__", "").startswith("pwgraph.")
        is_guarded = name and is_ours and (self._leaves.is_asking or name in _KEYED)
        stand_in_class = next((kind for kind in types if hasattr(kind, "_operator")), None)
        if stand_in_class:
            with self:  # torch has turned this mode off, and the spelling may read a tensor, as an axis for one.
                return stand_in_class.__torch_function__(function, types, args, kwargs)
        if not is_guarded and not any(hasattr(type(x), "_operator") for x in operands):
            self.found |= not self._watched.isdisjoint(map(id, operands))
        if self.found:
            raise GraphError("the body gives a closed-over tensor to torch, so it cannot be skipped.")
        return function(*args, **(kwargs or {}))
