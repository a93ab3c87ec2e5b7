"""Every private name of torch that pwgraph uses. Most have a fallback, or a clear error if they are missing."""

import contextlib
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from types import CodeType
from typing import Any

import torch
from torch.autograd import forward_ad

from pwgraph._core.errors import NotSupportedError


def _optional(name: str) -> Any:
    try:
        return operator.attrgetter(name)(torch)
    except AttributeError:
        return None


def _required(name: str) -> Any:
    def missing(*args: Any, **kwargs: Any) -> Any:
        raise NotSupportedError(f"pwgraph needs torch.{name}, which torch {torch.__version__} lacks. Upgrade torch.")

    return _optional(name) or missing


dispatch_modes = _required("_C._len_torch_dispatch_stack")
"""Counts the modes, such as that of `make_fx` or of fake tensors, that must see every op."""
function_modes = _required("overrides._get_current_function_mode_stack")
has_kernel = _required("_C._dispatch_has_kernel_for_dispatch_key")
_is_alias_of = _required("_C._is_alias_of")
is_forward_grad_enabled = _required("_C._is_fwd_grad_enabled")
TO_COPY = _optional("ops.aten._to_copy.default")
is_any_autocast_enabled = _optional("_C._is_any_autocast_enabled") or (lambda: True)
unwrap_if_dead = _required("_C._functorch.unwrap_if_dead")
"""Returns the tensor within a wrapper of a `torch.func` transform that has ended, and any other tensor as it is."""
is_zero_without_memory = _optional("_is_zerotensor") or (lambda tensor: False)
"""Tells the zeros that some of torch's derivatives give, such as that of `sgn`."""
is_batched_by_autograd = _optional("_C._functorch.is_legacy_batchedtensor") or (lambda tensor: False)
_in_functorch = _required("_C._are_functorch_transforms_active")


def share_storage(first: Any, second: Any) -> bool:
    """Return whether two tensors have one storage. The wrappers of `torch.func` have none, but a view has a base."""
    return base_of(first) is base_of(second) or bool(_is_alias_of(first, second))


def is_transforming(dispatch: bool = True) -> bool:
    """Return whether forward mode, `torch.func` or a dispatch mode is on. No cheap test finds a tensor's tangent."""
    return bool(forward_ad._current_level >= 0 or _in_functorch() or (dispatch and dispatch_modes()))


def has_tangents() -> bool:
    return forward_ad._current_level >= 0  # type: ignore[no-any-return]


@contextlib.contextmanager
def in_dual_level() -> Iterator[None]:
    """Note that forward mode is on. torch.compile's graph turns it on without doing so."""
    earlier, forward_ad._current_level = forward_ad._current_level, 0
    try:
        yield
    finally:
        forward_ad._current_level = earlier


def print_options() -> Any:
    return dict(getattr(_optional("_tensor_str.PRINT_OPTS"), "__dict__", {}))


def version_of(tensor: Any) -> int | None:
    """Return how often a tensor has been written, or None if torch does not count that for it."""
    try:
        return int(tensor._version)
    except (AttributeError, RuntimeError):
        return None


def ignores_torch_function(kind: Any) -> bool:
    """Return whether a subclass has turned `__torch_function__` off, as parameters and traced tensors have."""
    return kind.__torch_function__ is _optional("_C._disabled_torch_function_impl") or kind.__module__.startswith(
        "torch._subclasses"
    )


def dataless_tensor(kind: type, dtype: Any, device: Any) -> Any:
    return _required("Tensor._make_wrapper_subclass")(kind, (), dtype=dtype, device=device)


def is_plain_class(kind: Any) -> bool:
    return kind is torch.Tensor or ignores_torch_function(kind)


def fake_tensor_mode() -> Any:
    return _required("_subclasses.FakeTensorMode")()


def without_fake_mode() -> Any:
    return _required("_subclasses.fake_tensor.unset_fake_temporarily")()


def is_plain_fake(tensor: Any) -> bool:
    """Return whether a tensor of torch.compile's stands for a dense one of no subclass."""
    is_fake = type(tensor) is _required("_subclasses.FakeTensor")
    return is_fake and tensor.layout is torch.strided and not (tensor.is_nested or tensor.is_quantized)


def hint_of(number: Any) -> Any:
    """Return the value that a symbol has in the call that is traced, or None if that depends on the data."""
    return number.node.hint if isinstance(number, torch.SymInt | torch.SymFloat | torch.SymBool) else number


def is_higher_order(function: Any) -> bool:
    """Return whether one of torch's operators takes a graph, as `cond` does."""
    return isinstance(function, _required("_ops.HigherOrderOperator"))


def is_bare_symbol(number: Any) -> bool:
    """Return whether a symbolic number is one symbol, and no formula."""
    return bool(number.node.expr.is_Symbol)


def checkpoint_context(module: Any) -> Any:
    """Return the `context_fn` that a checkpointed part of torch.compile's graph was given, or None."""
    return module.meta.get("_checkpoint_context_fn")


def runs_only_forward(module: Any) -> bool:
    """Return whether calling a module does nothing but call its `forward`."""
    hooks = torch.nn.modules.module
    return type(module).__call__ is torch.nn.Module.__call__ and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or module._compiled_call_impl
        or hooks._global_forward_hooks
        or hooks._global_forward_pre_hooks
        or hooks._global_backward_hooks
        or hooks._global_backward_pre_hooks
    )


def global_forward_hooks() -> tuple[Any, Any]:
    """Return the tables of the hooks that every module's call runs."""
    return torch.nn.modules.module._global_forward_pre_hooks, torch.nn.modules.module._global_forward_hooks


def base_of(tensor: Any) -> Any:
    """Return the tensor that this one is a view of, or else itself."""
    return tensor if tensor._base is None else tensor._base


def memory_id(tensor: Any) -> int:
    """Identify the memory of a tensor that has no address. `detach` and `.data` keep the storage, but give no view."""
    base = base_of(tensor)
    try:
        return id(torch.func.debug_unwrap(base).untyped_storage())
    except RuntimeError:
        return id(base)


def tensor_guard(tensors: Sequence[Any]) -> Callable[..., bool] | None:
    """Return torch.compile's guard, which compares class, dtype, device, shape, strides and dispatch keys in C++."""
    sizes, strides = [list(x.shape) for x in tensors], [list(x.stride()) for x in tensors]
    with contextlib.suppress(AttributeError, RuntimeError, TypeError):
        guards = torch._C._dynamo.guards.TensorGuards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides)
        return guards.check if guards.check(*tensors) else None
    return None


def bare_apply(function: Any) -> Callable[..., Any]:
    """Return an `autograd.Function`'s `apply` without its Python half, which only serves `torch.func`."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)  # type: ignore[no-any-return]


def backward_pass_id() -> int | None:
    """Return a number for the backward pass that is running, or None if torch does not tell."""
    current = _optional("_C._current_graph_task_id")
    return current() if current else None


def direct_allocator(device_type: str) -> Any:
    """Return what torch.compile's code allocates with, or None. It is quick, and uses the current device."""
    return _optional(f"_C._dynamo.guards._empty_strided_{device_type}")


@cache
def stream_getter(ordinal: int) -> Callable[[], int]:
    raw = _optional("_C._cuda_getCurrentRawStream")  # It is many times quicker than the public call.
    return partial(raw, ordinal) if raw else lambda: torch.cuda.current_stream(ordinal).cuda_stream


def break_graph_unless_constant(value: Any) -> None:
    """Break torch.compile's graph unless its tracer, which follows this, can turn a value into a Python object."""
    from torch._dynamo.comptime import comptime

    comptime(_check_constant)


def _check_constant(tracer: Any) -> None:
    if not tracer.get_local("value").is_python_constant():
        tracer.graph_break("A fused function is passed a function or a flag that depends on traced values.")


def guard_on_identity(value: Any) -> None:
    """Make torch.compile, whose tracer follows this, compile again if another object takes a value's place."""
    from torch._dynamo.comptime import comptime

    comptime(_add_identity_guard)


def _add_identity_guard(tracer: Any) -> None:
    try:
        from torch._dynamo.guards import GuardBuilder, install_guard

        source = tracer.get_local("value")._i_will_not_complain_if_bc_breaks_VariableTracker().source
        install_guard(source.make_guard(GuardBuilder.ID_MATCH))
    except (AttributeError, ImportError):
        tracer.graph_break("A fused function calls a function whose closure or defaults torch cannot guard on.")


def skip_frames(codes: Iterable[CodeType]) -> None:
    """Keep torch.compile out of these functions and their callees. Without this it only wastes time on them."""
    frames = _optional("_C._dynamo.eval_frame")
    if hasattr(frames, "_FrameExecStrategy"):
        for code in codes:
            skip = frames._FrameAction.SKIP
            frames.set_code_exec_strategy(code, frames._FrameExecStrategy(skip, skip))
