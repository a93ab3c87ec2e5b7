"""NumPy's ufuncs and functions on stand-ins, with the labels and masks that they give their results."""

from typing import Any

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._fuse import labelled_methods, mixing, numpy_views
from pwgraph._fuse.domains import OUTSIDE_DOMAIN, has_masks, mask_where
from pwgraph._fuse.indexing import any_of_kind, current, rank_of
from pwgraph._fuse.labels import named_after_first
from pwgraph._fuse.pandas_types import as_pandas_does
from pwgraph._fuse.subclasses import check_function
from pwgraph._ops import ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings import numpy as numpy_spellings


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any], is_operator: bool = False
) -> Any:
    if method == "outer" and not options:
        first, second = map(numpy_views.plain, inputs)
        return call_ufunc(ufunc, "__call__", (first[..., *[None] * rank_of(second)], second), options)
    if is_operator and ufunc is np.divide and not options and mixing.torch_leaves_to_numpy(*inputs):
        return mixing.operator_by_numpy(ops.DIV, *map(current().lift, inputs))
    outside_domain = OUTSIDE_DOMAIN.get(ufunc.__name__) if method == "__call__" and has_masks(*inputs) else None
    condition = outside_domain and outside_domain(*map(current().lift, inputs))
    has_out = "out" in options

    def work(*operands: Any) -> Any:
        return numpy_spellings.call_ufunc(ufunc, method, operands, options)

    is_plain_call = method == "__call__" and (ufunc.nin, ufunc.nout) == (2, 1) and not options
    if is_plain_call and any_of_kind(kinds.is_of_pandas, inputs):
        result = as_pandas_does(work, ufunc, inputs)
    else:
        result = mixing.by_ufunc(lambda: work(*inputs), inputs, is_operator)
    if outside_domain:
        mask_where(result, condition)
    if (
        method == "__call__"
        and len(inputs) > 1
        and not has_out
        and (any_of_kind(kinds.is_xarray, inputs) or any_of_kind(kinds.is_pandas, inputs))
    ):
        is_named = any_of_kind(kinds.is_xarray, inputs) and labelled_methods.keeps_name()
        for each in result if isinstance(result, tuple) else [result]:
            named_after_first(current(), each, inputs, is_named)
    return result


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return mixing.by_function(lambda: _call_function(function, args, kwargs), function, (*args, *kwargs.values()))


def _call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    recording = current()
    name = function.__name__
    check_function(function, [recording.kind_of(x) for x in (*args[:1], kwargs.get("a"))])
    if function is np.clip and args and any_of_kind(kinds.is_xarray, (*args[1:], *kwargs.values())):
        return _clip_by_position(*args, **kwargs)
    if function is np.clip and args and kinds.is_pandas(recording.kind_of(args[0])):
        return formulas.call("numpy.clip", labelled_methods.clip, *map(recording.lift, args), **kwargs)
    if name in numpy_views.FUNCTIONS and getattr(np, name) is function:
        return formulas.call(f"numpy.{name}", numpy_views.FUNCTIONS[name], *args, **kwargs)
    result = numpy_spellings.call_function(function, args, kwargs)
    if function in (np.where, np.select) and "invalid" in recording.notes:  # These read the data, and not the masks.
        recording.notes["invalid"].append((recording.value(result), None))
    return result


def _clip_by_position(a: Any, *others: Any, **options: Any) -> Any:
    """`np.clip` makes a plain array of its first operand, so the result has the labels of its bounds."""
    bounds = [*others[:2], *(x for key, x in options.items() if key != "out")]
    if kinds.is_xarray(current().kind_of(a)) and current().has_different_dims(a, *bounds):
        raise GraphError("numpy.clip ignores the names of its first operand's dimensions. Use x.clip().")
    result = numpy_spellings.call_function(np.clip, (a, *others), options)
    has_out = len(others) > 2 or "out" in options
    return result if has_out else named_after_first(current(), result, (*bounds, a), labelled_methods.keeps_name())
