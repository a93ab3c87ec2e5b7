"""Hands out runners, and finds the call for arguments that the runtime cannot take as they are."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pwgraph._arrays import View, library_of
from pwgraph._interop import dlpack, gradients
from pwgraph._program import Program
from pwgraph._runtime import Call, Explanation, Runner
from pwgraph._runtime.operands import examine_array


@lru_cache(maxsize=256)
def runner_for(program: Program, backend: str) -> Runner:
    """Shared across the process, so that a graph that is built again finds its plans."""
    return Runner(program, backend, _route)


def is_array(value: object) -> bool:
    return library_of(value) is not None or dlpack.is_foreign(value)


def view_of(array: object) -> View:
    """The type, shape and strides of an array of any library."""
    return examine_array("the array", dlpack.imported(array, "the array")).view


def explain(runner: Runner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Explanation:
    return runner.explain(dlpack.imported_inputs(runner.program, inputs), outs)


def _route(runner: Runner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
    values = (*inputs, *(outs or ()))
    if any(map(dlpack.is_foreign, values)):
        return dlpack.foreign_call(runner)
    if any(map(gradients.requires_grad, values)):
        return gradients.guarded_call(runner)
    return None
