"""NumPy's ufuncs and functions on stand-ins."""

from typing import Any

import numpy as np

from pwgraph._fuse import joining, mixing, numpy_views
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._fuse.subclasses import check_function
from pwgraph._ops import ops
from pwgraph._spellings import formulas
from pwgraph._spellings import numpy as numpy_spellings


def call_ufunc(
    ufunc: np.ufunc, method: str, inputs: tuple[Any, ...], options: dict[str, Any], is_operator: bool = False
) -> Any:
    if method == "outer" and not options:
        first, second = map(joining.as_array, inputs)
        return call_ufunc(ufunc, "__call__", (first[..., *[None] * rank_of(second)], second), options)
    if is_operator and ufunc is np.divide and not options and mixing.torch_leaves_to_numpy(*inputs):
        return mixing.operator_by_numpy(ops.DIV, *map(current().lift, inputs))
    return mixing.by_ufunc(lambda: numpy_spellings.call_ufunc(ufunc, method, inputs, options), inputs, is_operator)


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return mixing.by_function(lambda: _call_function(function, args, kwargs), function, (*args, *kwargs.values()))


def _call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    recording = current()
    name = function.__name__
    check_function(function, [recording.kind_of(x) for x in (*args[:1], kwargs.get("a"))])
    if name in numpy_views.FUNCTIONS and getattr(np, name) is function:
        args, kwargs = numpy_spellings.given_arguments(args, kwargs)
        returned = formulas.call(f"numpy.{name}", numpy_views.FUNCTIONS[name], *args, **kwargs)
        return recording.following_originals(returned)
    return numpy_spellings.call_function(function, args, kwargs)
