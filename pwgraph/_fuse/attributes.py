"""A stand-in's attributes and methods. It has just those of its array, and refuses the ones that it cannot answer."""

import copy
import math
import operator
import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from pwgraph._core.errors import GraphError
from pwgraph._core.shown_sizes import SHOWN_SIZE
from pwgraph._core.walk import dependencies
from pwgraph._fuse import indexing, mixing, rearranging
from pwgraph._fuse.indexing import current, rank_of
from pwgraph._fuse.leaves import memory_overlap
from pwgraph._fuse.numpy_views import METHODS as NUMPY_METHODS
from pwgraph._fuse.recording import any_requires_grad
from pwgraph._fuse.stateless import is_immutable
from pwgraph._fuse.torch_views import FUNCTIONS as TORCH
from pwgraph._fuse.wrappers import calls
from pwgraph._fuse.wrappers.held import has_wrapper
from pwgraph._ir.gradient import gradient_args
from pwgraph._runtime import is_array
from pwgraph._spellings import formulas, kinds, numpy_formulas
from pwgraph._spellings.symbolic import method_named

_CHANGED_BY_WRITES = frozenset({"grad_fn", "is_leaf", "_version"})
_LAYOUT_METHODS = frozenset({"stride", "is_contiguous", "storage_offset", "get_device"})
"""These read no element, so an argument answers them itself."""
_COPIED = object()
"""In the memo of `deepcopy`, it is the key of each stand-in so far with its copy."""
_NEW_LEAF = "this copy of a tensor is a new leaf or has attributes, which cannot be fused. Use .detach().clone()."


def _shape(x: Any) -> Any:
    shape = current().shape(x)
    if shown := SHOWN_SIZE.get():
        shape = tuple(map(shown, shape))
    return sys.modules["torch"].Size(shape) if x._value.is_tensor else shape


def _size_along(x: Any, dim: Any) -> Any:
    size, shown = indexing.size_along(x, dim), SHOWN_SIZE.get()
    return shown(size) if shown else size


def _size(x: Any) -> Any:
    if not x._value.is_tensor:
        return math.prod(_shape(x))
    if x._value.is_numpys:
        raise _ambiguous("size")
    return partial(current().run, lambda dim=None: _shape(x) if dim is None else _size_along(x, dim))


def _dtype(x: Any) -> Any:
    dtype = x._value.type.dtype
    if x._value.is_tensor:
        return getattr(sys.modules["torch"], dtype.value)
    return dtype.numpy.newbyteorder() if x._value.is_swapped else dtype.numpy


def _device(x: Any) -> Any:
    leaves = current().leaves
    if not x._value.leaves:
        return "cpu"
    return leaves.ask(operator.attrgetter("device"), max(x._value.leaves, key=lambda position: leaves[position].ndim))


def _requires_grad(x: Any) -> bool:
    recording = current()
    if indexing.is_unwritten_leaf(x):
        source = recording.flag_source(recording.positions[id(x)])
        return bool(recording.leaves.ask(operator.attrgetter("requires_grad"), source))
    if recording.switched_grad or not recording.started_with_grad:
        may_have_base_flag = recording.started_with_grad and recording.views_result_with_gradient(x)
        if recording.is_grad_enabled() or id(x) in recording.positions or may_have_base_flag:
            raise GraphError("a result's .requires_grad is not known after a change of grad mode. Ask an argument.")
        if not recording.started_with_grad:
            return False
    memo, nodes = recording.memo, recording.memo.builder.nodes

    def passes_to(index: int) -> tuple[int, ...]:
        return gradient_args(nodes[index]) if "float" in nodes[index].dtype.value else ()

    positions = [memo.inputs[n][0] for n in dependencies([recording.value(x).node], passes_to) if n in memo.inputs]
    return any(recording.leaves.ask(any_requires_grad, n) for n in positions)


def deep_copy(x: Any, memo: dict[Any, Any]) -> Any:
    """Return a deep copy. That of a tensor that requires grad is a new leaf, which no kernel's result can be."""
    recording = current()
    position = recording.positions.get(id(x))
    if position is None or not recording.leaves.ask(_is_more_than_values, position):
        result = recording.as_array(recording.copy(x), like=x)
        for earlier, its_copy in memo.setdefault(_COPIED, []):
            if recording.copies_may_share(earlier, x):
                recording.may_share(its_copy, result)
        memo[_COPIED].append((x, result))
        return result
    if recording.written or recording.aliased or recording.is_trial:
        raise GraphError(_NEW_LEAF)
    recording.is_repeatable, recording.may_write = False, True
    return copy.deepcopy(recording.leaves[position], memo)


def _is_more_than_values(array: Any) -> bool:
    return any_requires_grad(array) or (kinds.is_tensor(type(array)) and bool(vars(array)))


def shallow_copy(x: Any) -> Any:
    """The copy of a tensor shares its memory."""
    if x._value.is_tensor and _requires_grad(x):
        raise GraphError(_NEW_LEAF)
    return indexing.view(x, (...,)) if x._value.is_tensor else current().as_array(current().copy(x), like=x)


def _data(x: Any) -> Any:
    if not x._value.is_tensor:
        raise formulas.not_pointwise(".data")
    return indexing.data(x)


def set_data(x: Any, value: Any) -> None:
    """Give a tensor the memory of another. Its old memory stays as it is."""
    recording = current()
    if not isinstance(value, sys.modules["torch"].Tensor):
        raise GraphError(f"only a tensor can be assigned to .data, got {value.__class__.__name__}.")
    own = recording.notes.get(("view", recording.positions.get(id(x)), ".data"))
    is_own = value is x or value is own or recording.notes.get(("base", id(value))) is x
    if is_own and recording.keeps_views and ("shares", id(x)) not in recording.notes:
        return  # `x.data -= y` has written already.
    lifted = recording.lift(value)
    if recording.type_of(value) != recording.type_of(x) or recording.shape(lifted) != recording.shape(x):
        raise GraphError("assigning to .data cannot change a tensor's type, shape or device here. Do it outside.")
    recording.assign_data(x, indexing.data(value) if lifted is value else value.data)


_PROPERTIES: dict[str, Callable[[Any], Any]] = {
    "dtype": _dtype,
    "device": _device,
    "is_cuda": lambda x: x._value.type.on_gpu,
    "is_cpu": lambda x: _device(x).type == "cpu",
    "ndim": rank_of,
    "itemsize": lambda x: x._value.type.dtype.itemsize,
    "shape": _shape,
    "size": _size,
    "requires_grad": _requires_grad,
    "data": _data,
    "T": rearranging.reversed_axes,
    "mT": lambda x: rearranging.swapaxes(x, -1, -2),
    "real": lambda x: current().unchanged(x),
    "imag": numpy_formulas.imag,
    "__jax_array__": lambda x: None,  # JAX asks this of its right operand, and a tracer has None.
}
_METHODS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("dim", "ndimension"), rank_of),
    **dict.fromkeys(("numel", "nelement"), lambda x: math.prod(_shape(x))),
    **dict.fromkeys(("item", "tolist", "numpy"), float),
    "detach": indexing.detach,
    "element_size": _PROPERTIES["itemsize"],
    "is_floating_point": formulas.is_float,
    "is_complex": lambda x: False,
    "where": lambda x, condition, other: formulas.where(condition, x, other),
}
DIFFER_IN_NUMPY = frozenset(
    {"sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "any", "all", "clip", "round"}
    | {"repeat", "transpose", "flatten", "squeeze", "astype", "copy"}
)
"""Tensors lack these methods of NumPy's arrays, or have them with other arguments, defaults or types."""
_TORCHS_KEYWORDS = frozenset({"dim", "keepdim", "unbiased", "correction", "start_dim", "end_dim", "dim0", "dim1"})
_NUMPYS_KEYWORD = {"var": "ddof", "std": "ddof", "repeat": "axis", "transpose": None}
"""Without its keyword, such a method gives other values in torch than in NumPy."""
OWN_NAMES = {*_PROPERTIES, *_METHODS, *TORCH}


def _method(name: str, is_tensor: bool) -> Any:
    return _METHODS.get(name) or (TORCH if is_tensor else NUMPY_METHODS).get(name) or method_named(name, is_tensor)


@cache
def _getter(kind: Any, name: str) -> Callable[[Any], Any] | None:
    """Return what answers an attribute of a class of array, if the class has it and it can be fused."""
    if not hasattr(kind, name):
        return None
    method = _method(name, kinds.is_tensor(kind))
    if name == "clip" and method and issubclass(kind, np.ndarray):
        method = mixing.converting_operands(method)
    if method is None or name in _PROPERTIES:
        return _PROPERTIES.get(name)
    return lambda x: partial(_call, name, method, x)


def _call(name: str, method: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    recording = args[0]._recording
    if has_wrapper((*args, *kwargs.values())):
        return recording.within(calls.call_method, name, *args, **kwargs)
    return recording.run(formulas.call, name, method, *args, **kwargs)


def _call_as_numpy(name: str, x: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Call a method of a tensor that NumPy has converted. With torch's keywords, it is torch's method."""
    if not _TORCHS_KEYWORDS.isdisjoint(kwargs):
        return _call(name, _method(name, is_tensor=True), x, *args, **kwargs)
    if name in ("max", "min"):
        is_clear = not (args or kwargs)
    else:
        is_clear = name not in _NUMPYS_KEYWORD or _NUMPYS_KEYWORD[name] in kwargs
    if not is_clear:
        x._recording.refuse(_ambiguous(name))
    return _call(name, mixing.converting_operands(_method(name, is_tensor=False)), x, *args, **kwargs)


def _ambiguous(name: str) -> GraphError:
    """`torch.as_tensor` returns a stand-in as it is, so one that NumPy has converted may stand for a tensor again."""
    return GraphError(
        f".{name} means one thing to NumPy and another to torch, and this is a tensor that one of NumPy's functions "
        f"has converted. Use numpy.{name}, or convert it back with torch.tensor."
    )


def attribute(x: Any, name: str) -> Any:
    # A class that offers DLPack and no arithmetic has no plain function to agree with, so it gets NumPy's methods.
    kind = x._value.kind if hasattr(x._value.kind, "__add__") else np.ndarray
    if kind is np.ndarray and current().is_scalar(x) and not name.startswith("__"):
        if not hasattr(x.__class__, name):
            raise AttributeError(f"{x.__class__.__name__!r} object has no attribute {name!r}")
        if not hasattr(kind, name):
            is_method = callable(getattr(x.__class__, name))
            return (lambda *args: float(x)) if is_method else float(x)  # It needs the value, and is refused.
    if x._value.is_converted_tensor:
        if name in DIFFER_IN_NUMPY:
            return partial(_call_as_numpy, name, x)
        if hasattr(np.ndarray, name) and not (hasattr(kind, name) or name.startswith("_")):
            raise formulas.not_pointwise(f".{name} of a tensor that NumPy has converted")
    getter = _getter(kind, name)
    if getter:
        return getter(x)
    if name.startswith("__array_") and name.endswith(("struct__", "interface__")):
        x.__array__()
    recording = current()
    position = recording.positions.get(id(x))
    if (
        callable(getattr(kind, name, None))
        and not isinstance(getattr(kind, name), type)
        and name not in _LAYOUT_METHODS
    ):
        return lambda *args, **kwargs: recording.refuse(formulas.not_pointwise(f".{name}"))
    if not hasattr(kind, name):  # An instance may have it, and another instance may not.
        recording.is_repeatable = False
        # A tracer of JAX's takes attributes from its type, and so a result has those of its operands.
        owners = x._value.leaves if kinds.is_jax(kind) else () if position is None else (position,)
        if not any(hasattr(recording.leaves[n], name) for n in owners):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
    if name.startswith("__") or position is None or (recording.written and name in _CHANGED_BY_WRITES):
        raise formulas.not_pointwise(f".{name} of {'a result' if position is None else 'an argument'}")
    if recording.is_trial:
        raise GraphError(f"a body that reads .{name} cannot be run on trial.")
    recording.is_repeatable = False
    array = recording.leaves[position]
    return _checked(getattr(array, name), name, array)


def instance_dict(x: Any) -> Any:
    recording = current()
    position = recording.positions.get(id(x))
    if position is None or recording.is_trial:
        raise formulas.not_pointwise("vars() of a result")
    recording.is_repeatable = False
    return vars(recording.leaves[position])


def _checked(answer: Any, name: str, array: Any) -> Any:
    """Return an argument's own attribute, unless the body could read or write the elements through it."""
    is_metadata = name in (*_LAYOUT_METHODS, "layout", "grad_fn") or is_immutable(answer) or isinstance(answer, dict)
    if is_metadata:
        return answer
    is_other_array = name == "grad" or not hasattr(type(array), name)
    if is_other_array and is_array(answer) and not memory_overlap(answer, array):
        current().may_write = True  # No analysis has seen this array.
        return answer
    raise formulas.not_pointwise(f".{name}")
