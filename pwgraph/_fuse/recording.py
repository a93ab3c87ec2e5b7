"""Follows torch's gradient mode through a function's body."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from pwgraph._core.errors import GraphError


class Recording:
    """For libraries without gradients."""

    @contextmanager
    def active(self) -> Iterator[None]:
        yield

    def is_on(self) -> bool:
        return True

    def check_closed_over(self, array: Any) -> None:
        """Refuses an array that must not be frozen."""


class TorchRecording(Recording):
    """One trace serves callers in every mode, so it starts with gradients on: only the body can turn them off."""

    def __init__(self) -> None:
        self._torch = sys.modules["torch"]
        self._first_node = self._torch._C._autograd._get_sequence_nr()

    @contextmanager
    def active(self) -> Iterator[None]:
        torch = self._torch
        with ExitStack() as stack:
            if torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(False))
            if not torch.is_grad_enabled():
                stack.enter_context(torch.enable_grad())
            stack.enter_context(torch.autograd.forward_ad._set_fwd_grad_enabled(True))
            yield

    def is_on(self) -> bool:
        torch = self._torch
        if not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
            raise GraphError(
                "a torch.autograd.Function cannot be fused, as its own backward would be lost. Apply it outside the "
                "fused function, or shape the gradient with .detach(), as in x + (x.round() - x).detach()."
            )
        return bool(torch.is_grad_enabled())

    def check_closed_over(self, array: Any) -> None:
        if not isinstance(array, self._torch.Tensor):
            return
        node = (array if array._base is None else array._base).grad_fn
        if node and self._first_node <= node._sequence_nr() < self._torch._C._autograd._get_sequence_nr():
            raise GraphError(
                f"an operand was computed ({node.name()}) from closed-over tensors that require grad, and from no "
                "argument. It would be frozen, and not follow their training. Pass those tensors as arguments."
            )
