"""Hands out runners, and finds the call for arguments that the runtime cannot take as they are."""

from collections.abc import Sequence
from typing import Any

from pwgraph._errors import NotSupportedError
from pwgraph._interop import dlpack, kinds
from pwgraph._interop.masked import masked_call
from pwgraph._interop.routed import RoutedRunner, shared_runner
from pwgraph._program import Program
from pwgraph._runtime import Call, Explanation, Runner


def runner_for(program: Program, backend: str) -> RoutedRunner:
    return shared_runner(program, backend, _route)


def explain(runner: Runner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Explanation:
    for value in inputs:
        if kinds.is_dask(value) or kinds.is_pandas(value) or kinds.is_xarray(value):
            raise NotSupportedError(
                f"explain takes the arrays that a kernel would get, not a {type(value).__name__}. "
                "Pass its values, or one chunk."
            )
    return runner.explain(dlpack.imported_inputs(runner.program, inputs), outs)


def _route(runner: RoutedRunner, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call | None:
    """From the outermost wrapper inward: each call unwraps its own kind and runs the runner again."""
    values = (*inputs, *(outs or ()))
    if any(map(kinds.is_xarray, values)):
        from pwgraph._interop.xarray_objects import xarray_call

        return xarray_call(runner)
    if any(map(kinds.is_pandas, values)):
        from pwgraph._interop.pandas_objects import pandas_call

        return pandas_call(runner)
    if any(map(kinds.is_dask, values)):
        from pwgraph._interop.dask_arrays import dask_call

        return dask_call(runner)
    if any(map(kinds.is_masked, values)):
        return masked_call(runner)
    if any(map(dlpack.is_foreign, values)):
        return dlpack.foreign_call(runner)
    if any(map(kinds.is_torch, values)):
        from pwgraph._interop.torch_calls import watched_call

        return watched_call(runner, inputs, outs)
    return None
