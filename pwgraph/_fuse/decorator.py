"""`fuse` and its options."""

from collections.abc import Callable, Iterable
from typing import Any, overload

from pwgraph._backends.choice import parse, requested
from pwgraph._core.dtypes import FLOAT8S, KIND, Kind, TypeLike, optional_dtype
from pwgraph._core.errors import GraphError
from pwgraph._fuse.fused import FusedFunction
from pwgraph._fuse.settings import Settings
from pwgraph._spellings import kinds


@overload
def fuse(
    function: Callable[..., Any],
    /,
    *,
    backend: str = ...,
    fast_math: bool = ...,
    compute_data_type: TypeLike = ...,
    static: str | Iterable[str] = ...,
) -> FusedFunction: ...


@overload
def fuse(
    *, backend: str = ..., fast_math: bool = ..., compute_data_type: TypeLike = ..., static: str | Iterable[str] = ...
) -> Callable[[Callable[..., Any]], FusedFunction]: ...


def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    backend: str = "auto",
    fast_math: bool = False,
    compute_data_type: TypeLike = None,
    static: str | Iterable[str] = (),
) -> Any:
    """Make an element-wise function of arrays into one fused kernel.

    >>> import numpy as np
    >>> @fuse
    ... def wrap(longitude, period=360):
    ...     return (longitude + period / 2) % period - period / 2
    >>> wrap(np.float32([190, -190]))
    array([-170.,  170.], dtype=float32)

    Each call gives what the plain function would give at that moment, or raises a `pwgraph.Error`. The body runs on
    stand-ins for the arrays, with real numbers and state, and the kernel is found by the ops that it records. Results
    have the types that the plain function gives. `compute_data_type` is the least floating type to compute in and to
    keep intermediate results in. The parameters named in `static` are passed as they are, even if they hold arrays.
    """
    dtype = optional_dtype(compute_data_type)
    if dtype and (KIND[dtype] is not Kind.FLOAT or dtype in FLOAT8S):
        raise GraphError(f"fuse's compute_data_type widens floating nodes, so it cannot be {dtype}. Use 'float32'.")
    parse(requested(backend))
    names = frozenset([static] if isinstance(static, str) else static)
    settings = Settings(backend, bool(fast_math), dtype, names, is_users=True)

    def decorate(function: Callable[..., Any]) -> FusedFunction:
        if not callable(function):
            raise GraphError(f"fuse takes a function, got {function!r}. Options go by keyword: backend='cpu'.")
        if isinstance(function, kinds.torch_module_class()):
            from pwgraph._fuse.modules import fused_module

            return fused_module(function, settings)
        return FusedFunction(function, settings)

    return decorate if function is None else decorate(function)
