"""The one custom op that stands for every graph where torch traces. Its first argument is the graph, as JSON."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch

from pwgraph._adapters.torch.floats import BoxedFloat
from pwgraph._adapters.torch.gradients import Backward
from pwgraph._adapters.torch.memory import torch_dtype
from pwgraph._core.dtypes import DataType, scalar_dtype
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.views import View
from pwgraph._ir import Function, Sizes, ValueType
from pwgraph._runtime import Executable, executable_for
from pwgraph._runtime.operands import output_view, types_and_shapes

Numbers = Sequence[Any] | None

_LISTS = {"tensor": "tensors", "boxed": "tensors", "bool": "integers", "integer": "integers", "float": "floats"}
"""The op's argument that holds an input, by the way in which it is passed."""


def run_as_op(executable: Executable, inputs: Sequence[Any]) -> list[Any]:
    """Run on tensors and numbers through the custom op."""
    return list(torch.ops.pwgraph.run(*op_arguments(executable, inputs)))


def op_arguments(executable: Executable, inputs: Sequence[Any]) -> tuple[str, list[Any], Numbers, Numbers]:
    """Return the op's arguments. torch.export cannot save a list of numbers that is empty or of mixed types."""
    passing = tuple(map(_passing, inputs))
    lists: dict[str, list[Any]] = {"tensors": [], "integers": [], "floats": []}
    for x, how in zip(inputs, passing, strict=True):
        if isinstance(x, int) and not -(2**63) <= x < 2**64:
            raise NotSupportedError(f"torch cannot trace the integer {x}, which has more than 64 bits. Pass a float.")
        lists[_LISTS[how]].append(x.tensor if how == "boxed" else int(x) if how == "bool" else x)
    graph = _text_of(executable, types_and_shapes(executable.source, inputs)[0], passing)
    return graph, lists["tensors"], lists["integers"] or None, lists["floats"] or None


def _passing(value: Any) -> str:
    if isinstance(value, torch.Tensor | BoxedFloat):
        return "boxed" if isinstance(value, BoxedFloat) else "tensor"
    return {DataType.BOOL: "bool", DataType.INT64: "integer"}.get(scalar_dtype(value), "float")  # type: ignore[arg-type]


@lru_cache(maxsize=1024)
def _text_of(executable: Executable, types: tuple[ValueType, ...], passing: tuple[Any, ...]) -> str:
    from pwgraph._adapters.torch import op_format

    source = executable.source
    function = Function(executable.specialize(types), source.name, (*source.input_specs,), (*source.output_specs,))
    return op_format.dumps(function, executable.backend, passing)


@lru_cache(maxsize=4096)
def _read(graph: str) -> tuple[Executable, tuple[str, ...]]:
    from pwgraph._adapters.torch import op_format

    function, backend, passing = op_format.loads(graph)
    return executable_for(function, backend), passing


def _inputs(
    graph: str, tensors: Sequence[Any], integers: Numbers, floats: Numbers, unbox: Callable[[Any], float] = float
) -> tuple[Executable, list[Any]]:
    executable, passing = _read(graph)
    lists = {"tensors": iter(tensors), "integers": iter(integers or ()), "floats": iter(floats or ())}
    inputs = [next(lists[_LISTS[how]], None) for how in passing]
    if any(x is None for x in inputs) or any(next(rest, None) is not None for rest in lists.values()):
        raise GraphError(f"a pwgraph op has other inputs than those of its graph, which are {', '.join(passing)}.")
    pairs = zip(inputs, passing, strict=True)
    return executable, [unbox(x) if how == "boxed" else bool(x) if how == "bool" else x for x, how in pairs]


def _run(graph: str, tensors: Sequence[Any], integers: Numbers, floats: Numbers) -> list[Any]:
    executable, inputs = _inputs(graph, tensors, integers, floats)
    return executable.unintercepted.run(inputs)


def _run_fake(graph: str, tensors: Sequence[Any], integers: Numbers, floats: Numbers) -> list[Any]:
    """Lay the outputs out with the function that lays out the real ones."""
    executable, inputs = _inputs(graph, tensors, integers, floats, unbox=lambda _: 0.0)
    types, shapes = types_and_shapes(executable.source, inputs)
    devices = {x.device for x in tensors if x.device.type != "cpu" or x.numel() != 1} or {tensors[0].device}
    if len(devices) > 1:
        raise GraphError(f"the inputs are on {' and '.join(sorted(map(str, devices)))}. Move them to one device.")
    [device] = devices
    sizes, lowered = Sizes(executable.specialize(types), shapes), executable.lower(types)
    outputs = []
    for spec, index, shape in zip(executable.source.output_specs, lowered.ir.outputs, sizes.outputs, strict=True):
        positions = lowered.arrays if spec.order_from is None else spec.order_from
        models = [View(types[n].dtype, shapes[n], inputs[n].stride()) for n in positions]
        outputs.append(output_view(spec, View(lowered.ir.nodes[index].dtype, shape, ()), models))
    return [torch.empty_strided(x.shape, x.strides, dtype=torch_dtype(x.dtype), device=device) for x in outputs]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.graph, tensors, *ctx.numbers = inputs
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)


def _backward(ctx: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
    """Return the gradients for a program that torch.export has made. Other calls have their own node in autograd."""
    executable, inputs = _inputs(ctx.graph, ctx.saved_tensors, *ctx.numbers)
    needed = [getattr(x, "requires_grad", False) for x in inputs]
    found = Backward.of(executable, inputs, needed, gradients).run(inputs, gradients)
    of_tensors = [
        gradient for gradient, how in zip(found, _read(ctx.graph)[1], strict=True) if _LISTS[how] == "tensors"
    ]
    return None, of_tensors, None, None


_OP = torch.library.custom_op(
    "pwgraph::run",
    _run,
    mutates_args=(),
    schema="(str graph, Tensor[] tensors, Scalar[]? integers, Scalar[]? floats) -> Tensor[]",
)
_OP.register_fake(_run_fake)
_OP.register_autograd(_backward, setup_context=_save)
