"""Hands out runners, and finds the call for arguments that the runtime cannot take as they are."""

import sys
from collections.abc import Sequence
from typing import Any

from pwgraph._arrays import View, library_of
from pwgraph._interop import dlpack
from pwgraph._interop.routed import RoutedRunner, shared_runner
from pwgraph._program import Program
from pwgraph._runtime import Call, Explanation, Runner
from pwgraph._runtime.operands import examine_array


def runner_for(program: Program, backend: str) -> RoutedRunner:
    return shared_runner(program, backend, _route)


def is_array(value: object) -> bool:
    return library_of(value) is not None or dlpack.is_foreign(value)


def view_of(array: object) -> View:
    """The type, shape and strides of an array of any library."""
    return examine_array("the array", dlpack.imported(array, "the array")).view


def explain(runner: Runner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Explanation:
    return runner.explain(dlpack.imported_inputs(runner.program, inputs), outs)


def _route(runner: RoutedRunner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
    values = (*inputs, *(outs or ()))
    if any(map(dlpack.is_foreign, values)):
        return dlpack.foreign_call(runner)
    if (torch := sys.modules.get("torch")) and any(isinstance(value, torch.Tensor) for value in values):
        from pwgraph._interop.torch_calls import watched_call

        return watched_call(runner, inputs, outs)
    return None
