"""The frontend's helpers for building a graph once: `graph`, `jit` and `graph_cache`."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, ParamSpec, TypeVar

from pwgraph._core.caches import BoundedDict
from pwgraph._core.dtypes import TypeLike
from pwgraph.compat._enums import data_type, heur_mode
from pwgraph.compat._handles import Handle
from pwgraph.compat._pygraph import pygraph
from pwgraph.compat._tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")


@contextlib.contextmanager
def graph(
    handle: Handle | None,
    name: str = "cudnn_graph",
    io_data_type: TypeLike = data_type.HALF,
    intermediate_data_type: TypeLike = data_type.FLOAT,
    compute_data_type: TypeLike = data_type.FLOAT,
    **graph_kwargs: Any,
) -> Iterator[tuple[pygraph, list[Tensor]]]:
    """Yield a new graph and an empty list, and build nothing. Note that `io_data_type` defaults to HALF."""
    yield pygraph(name, io_data_type, intermediate_data_type, compute_data_type, handle, **graph_kwargs), []


def jit(
    heur_modes: heur_mode | Sequence[heur_mode] = heur_mode.A, **kwargs: Any
) -> Callable[[Callable[P, tuple[pygraph, Sequence[Tensor]]]], Callable[P, tuple[pygraph, list[int]]]]:
    """Make a function that returns a graph and tensors return the built graph and the tensors' uids."""

    def decorator(function: Callable[P, tuple[pygraph, Sequence[Tensor]]]) -> Callable[P, tuple[pygraph, list[int]]]:
        @functools.wraps(function)
        def wrapper(*arguments: P.args, **named: P.kwargs) -> tuple[pygraph, list[int]]:
            made, tensors = function(*arguments, **named)
            made.build()
            return made, [tensor.get_uid() for tensor in tensors]

        return wrapper

    return decorator


def graph_cache(key_fn: Callable[..., Hashable], maxsize: int = 256) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Keep a function's results by `key_fn` of its arguments, and drop the oldest beyond `maxsize`."""

    def decorator(function: Callable[P, R]) -> Callable[P, R]:
        kept: BoundedDict[Hashable, R] = BoundedDict(maxsize)

        @functools.wraps(function)
        def wrapper(*arguments: P.args, **named: P.kwargs) -> R:
            key = key_fn(*arguments, **named)
            with contextlib.suppress(KeyError):
                return kept[key]
            result = function(*arguments, **named)
            kept.put(key, result)
            return result

        return wrapper

    return decorator
