"""The part of `dynamo` that needs torch. It is first imported while torch.compile traces."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from pwgraph._adapters.torch import floats, private
from pwgraph._adapters.torch.memory import is_traced
from pwgraph._adapters.torch.nested import map_leaves, parts_of
from pwgraph._core.errors import Error
from pwgraph._core.shown_sizes import SHOWN_SIZE
from pwgraph._core.tokens import BY_TOKEN


class _Size(NamedTuple):
    """Stands for a `torch.Size`, which a graph would make a plain tuple."""

    sizes: tuple[Any, ...]


def has_tensor(value: Any) -> bool:
    return any(isinstance(x, torch.Tensor) for x in parts_of([value]))


def has_symbols(value: Any, counts_sizes: bool) -> bool:
    """Return whether a value holds one of torch's symbols for a number, or perhaps a tensor with one for a size."""
    found = parts_of([value])
    found += [size for x in found if counts_sizes and isinstance(x, torch.Tensor) for size in x.shape]
    return any(isinstance(x, torch.SymInt | torch.SymFloat | torch.SymBool) for x in found)


def as_node_arguments(value: Any) -> Any:
    """Return a value in a form that a node of torch.compile's graph can take. The tracer follows this."""
    return map_leaves(_as_node_argument, value, _is_size)


def _as_node_argument(value: Any) -> Any:
    if isinstance(value, torch.Size):
        return _Size(tuple(value))
    is_numpys = isinstance(value, (np.ndarray, np.generic))  # The tracer holds these as tensors anyway.
    return torch.as_tensor(value) if is_numpys else value


def _is_size(value: Any) -> bool:
    return isinstance(value, (torch.Size, _Size))


def _copied(value: Any, function: Callable[[Any], Any]) -> Any:
    """Apply a function to each item and size. The tracer passes subclasses of list and dict that cannot be changed."""

    def of_leaf(leaf: Any) -> Any:
        if _is_size(leaf):
            return torch.Size(map(function, leaf.sizes if isinstance(leaf, _Size) else leaf))
        return function(leaf)

    return map_leaves(of_leaf, value, _is_size)


def with_python_numbers(value: Any) -> Any:
    return _copied(value, floats.fixed)


def with_python_integers(value: Any) -> Any:
    return _copied(value, lambda x: x if isinstance(x, torch.SymFloat) else floats.fixed(x))


def with_clones(value: Any) -> Any:
    return _copied(value, lambda x: x.clone() if isinstance(x, torch.Tensor) else x)


@contextlib.contextmanager
def showing_python_sizes() -> Iterator[None]:
    """Fix each size that a body asks for, unless it depends on the data."""
    token = SHOWN_SIZE.set(lambda size: size if private.hint_of(size) is None else int(size))
    try:
        yield
    finally:
        SHOWN_SIZE.reset(token)


@contextlib.contextmanager
def breaking_graph_on_error(arguments: Any) -> Iterator[None]:
    """Leave a call whose body raises to eager mode, where its earlier writes stand and its caller gets the error.

    The tracer takes a `NotImplementedError` for a graph break, and turns any other into an error of its own.
    """
    try:
        yield
    except Exception as error:
        is_bodys = not isinstance(error, Error) and not type(error).__module__.startswith("torch.")
        if is_bodys and any(isinstance(x, torch.Tensor) and is_traced(x) for x in parts_of([arguments])):
            raise NotImplementedError(f"the fused function raises {error!r}") from error
        raise


def breaking_graph_at_values(attributes: Any) -> contextlib.AbstractContextManager[Any]:
    """Leave a call that makes a number of a tensor attribute to eager mode. torch's later stages would fail."""
    if torch.compiler.is_exporting() or not any(isinstance(x, torch.Tensor) and is_traced(x) for x in attributes):
        return contextlib.nullcontext()
    return _WithoutValues()


class _WithoutValues(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = function.__name__
        if name in ("__getitem__", "__setitem__"):
            parts = args[1] if isinstance(args[1], tuple) else args[1:2]
            ends = [x for part in parts for x in ((part.start, part.stop) if isinstance(part, slice) else [part])]
            reads = any(_is_real_tensor(x) and not x.ndim for x in ends)
        else:
            reads = name in ("item", "__int__", "__float__", "__index__") and _is_real_tensor(args[0])
        if reads and not sys._getframe(1).f_globals.get("__name__", "").startswith("pwgraph."):
            raise NotImplementedError("the fused function reads the value of a tensor")
        return function(*args, **(kwargs or {}))


def _is_real_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and not hasattr(type(value), "_operator")


def _call(token: str, method: str, args: tuple[Any, ...], kwargs: dict[str, Any], has_tangents: bool = False) -> Any:
    # After a graph break nearby the tracer meets this frame as any other, and must still stay out.
    return call_untraced(_call_on_copies, (getattr(BY_TOKEN[token], method), args, kwargs, has_tangents), {})


def _call_on_copies(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], has_tangents: bool) -> Any:
    copies = _copied((args, kwargs), lambda x: floats.boxed(x) if type(x) is torch.SymFloat else x)
    with private.in_dual_level() if has_tangents else contextlib.nullcontext():
        return function(*copies[0], **copies[1])


def _call_untraced(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


call = torch.compiler.allow_in_graph(_call)
call_untraced = torch.compiler.disable(
    _call_untraced,
    reason="Build a pwgraph.Graph outside the compiled function, and pass a fused function its tensors as arguments.",
)
