"""Where NumPy and torch hand a call with a proxy among its arguments."""

from typing import Any

import numpy as np

from pwgraph._fuse import numpy_functions, torch_functions
from pwgraph._fuse.operations import not_pointwise
from pwgraph._fuse.tracer import current


class Dispatching:
    __array_priority__ = 2000
    __pandas_priority__ = 5000

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_functions.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return numpy_functions.call_function(function, args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        name, kwargs = function.__name__, kwargs or {}
        is_method = getattr(function, "__qualname__", "").startswith(("Tensor.", "TensorBase."))
        if not args and name in torch_functions.VIEW_METHODS:
            args = (kwargs.pop("input"),)
        if name.startswith("__") or name in torch_functions.VIEW_METHODS or (is_method and name == "where"):
            return getattr(current().lift(args[0]), name)(*args[1:], **kwargs)
        found = torch_functions.find(name)
        if found is None:
            raise not_pointwise(f"torch's {name}")
        return found(*args, **kwargs)
