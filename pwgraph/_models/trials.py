"""Finds the nodes that pwgraph can compute, by letting `fuse` try each on fake tensors."""

import functools
import operator
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate, map_arg

from pwgraph._adapters.torch import private
from pwgraph._core.errors import BackendError, GraphError, NotSupportedError
from pwgraph._fuse import fuse
from pwgraph._models import nodes
from pwgraph._models.nodes import example_of, name_of, tensors_of

_ONLY_MOVE_DATA = frozenset({"copy_", "fill_", "zero_"})


class _DependsOnData(Exception):
    pass


@dataclass(frozen=True)
class _Tensor:
    """What a trial needs of a tensor. It has plain sizes, so that asking about them adds none of torch's guards."""

    shape: tuple[int, ...]
    dtype: Any
    device: Any


class Trials:
    """Tries the nodes of one graph. The caller keeps torch's modes as they are at each node."""

    def __init__(self) -> None:
        self._fake_mode = private.fake_tensor_mode()
        self._reasons: dict[str, str | None] = {}

    def why_not(self, node: Node) -> str | None:
        """Return why a node that gives tensors is left to torch, or None if pwgraph can compute it."""
        if reason := _plain_reason(node):
            return reason
        try:
            arguments = map_arg((node.args, node.kwargs), lambda operand: _concrete(example_of(operand)))
            expected = [_concrete(x) for x in tensors_of(node)]
        except _DependsOnData:
            return "its sizes or numbers depend on the data"
        key = repr((node.target, id(node.target), arguments, expected, torch.is_grad_enabled()))
        if key not in self._reasons:
            self._reasons[key] = self._try(node, arguments, expected)
        return self._reasons[key]

    def _try(self, node: Node, arguments: Any, expected: list[_Tensor]) -> str | None:
        operands: list[_Tensor] = []
        _with_tensors(arguments, operands.append)

        def body(*stand_ins: Any) -> Any:
            results = (x.clone() for x in stand_ins)  # Some views can be taken of an argument, and not of a result.
            with private.without_fake_mode():  # It would see a function that ignores `__torch_function__` first.
                return nodes.call(node, *_with_tensors(arguments, lambda _: next(results)))

        with self._fake_mode, warnings.catch_warnings(action="ignore"):
            try:
                result = fuse(body)(*[torch.empty(x.shape, dtype=x.dtype, device=x.device) for x in operands])
            except (GraphError, NotSupportedError) as refusal:
                return _reason_in(refusal)
        found = [_concrete(x) for x in (result if isinstance(result, tuple | list) else [result])]
        if found != expected:
            raise BackendError(f"{name_of(node)}: pwgraph would give {found}, where torch gives {expected}.")
        return None


def _reason_in(refusal: Exception) -> str:
    """Return the cause in one of `fuse`'s messages, without the advice to the author of a fused function."""
    return str(refusal).partition(". ")[0].rpartition("cannot be fused: ")[2].removesuffix(".")


def _plain_reason(node: Node) -> str | None:
    """Return a reason that needs no trial."""
    results = tensors_of(node)
    operands = [x for operand in node.all_input_nodes for x in tensors_of(operand)]
    if not nodes.is_op(node):
        return "it is not one of torch's own operations"
    if not nodes.has_plain_tensors(node):
        return "it works on a sparse tensor or a subclass, or within torch.func"
    if not operands:
        return "it has no tensor among its operands"
    if any(x.device.type not in ("cpu", "cuda") for x in (*operands, *results)):
        return "it is on a device that pwgraph does not run on"
    if any(x.device != results[0].device and (x.ndim or x.device.type != "cpu") for x in operands) or all(
        x.device != results[0].device for x in operands
    ):
        return "it moves data between devices"
    if name_of(node) in _ONLY_MOVE_DATA or "out" in node.kwargs:
        return "it writes to a given tensor"
    if isinstance(example_of(node), tuple | list) and any(x.target is not operator.getitem for x in node.users):
        return "its results are used as one tuple"
    return None


@functools.singledispatch
def _concrete(example: Any) -> Any:
    """Return what stands for an example in a trial."""
    if not isinstance(example, nodes.SYMBOLS):
        return example
    if (hint := private.hint_of(example)) is None:
        raise _DependsOnData
    return hint


@_concrete.register
def _(example: torch.Tensor) -> _Tensor:
    return _Tensor(_concrete(tuple(example.shape)), example.dtype, example.device)


@_concrete.register(tuple)
@_concrete.register(list)
def _(example: Any) -> Any:
    return tuple(map(_concrete, example))


def _with_tensors(arguments: Any, function: Callable[[_Tensor], Any]) -> Any:
    return map_aggregate(arguments, lambda x: function(x) if isinstance(x, _Tensor) else x)
