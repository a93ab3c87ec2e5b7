"""The adapter for JAX's tracers. It turns a call that has any among its arguments into the primitive."""

from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pwgraph._adapters.dlpack import imported
from pwgraph._adapters.jax.adapter import JaxAdapter, check_not_deleted
from pwgraph._adapters.jax.primitive import bind
from pwgraph._adapters.jax.results import is_narrowed, results_of
from pwgraph._adapters.jax.work import Work
from pwgraph._core.dtypes import DEFAULT_DTYPE, KIND, DataType, Kind, as_dtype, is_python_number
from pwgraph._core.errors import Error, GraphError, NotSupportedError
from pwgraph._core.scalars import Number
from pwgraph._core.views import View, packed_strides
from pwgraph._ir import Builder, Function, Node, ValueType
from pwgraph._ops import ops
from pwgraph._runtime import Call, Executable, adapter_of, executable_for, is_array
from pwgraph._runtime.operands import input_labels
from pwgraph._runtime.registry import adapter_named, not_an_array


class TracerAdapter(JaxAdapter):
    copies_views = True

    def view(self, array: Any) -> View:
        dtype, shape = self.dtype_and_shape(array)
        return View(dtype, shape, packed_strides(shape))

    def unwrap(self, array: Any, label: str) -> Any:
        raise NotSupportedError(
            f"{label} is being traced by JAX, so it has no memory. Do this outside jax.jit, jax.grad and jax.vmap."
        )

    def intercept(self, executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        return partial(_traced_call, executable)


ADAPTER = TracerAdapter()


def _traced_call(executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
    if any(out is not None for out in outs or ()):
        raise GraphError("an array cannot be written in place while JAX traces the call. Use the returned array.")
    taken = [_taken(label, x) for label, x in zip(input_labels(executable.source), inputs, strict=True)]
    work = Work(executable, tuple([held for held, _ in taken]))
    operands = [operand for _, operand in taken if operand is not None]
    if not isinstance(executable.source, Function):  # A fused function has settled its types by JAX's own rules.
        work, operands = _with_traced_numbers(work, operands)
    return bind(work, _varying_alike(operands))


def _taken(label: str, value: Any) -> tuple[Number | DataType, Any]:
    """Return what the work holds of an input, and the operand that JAX gets, which is None for a number."""
    if is_python_number(value):
        return Number.of(value), None
    if not is_array(value):
        raise GraphError(f"{label} {not_an_array(value)}")
    if isinstance(value, np.ndarray):
        value = imported(value, label)
    is_numpy = adapter_of(value) is adapter_named("numpy")
    if not (is_numpy or isinstance(value, jax.Array)):
        raise NotSupportedError(
            f"{label} is a {type(value).__name__}, and a call that JAX traces takes only JAX's arrays, plain NumPy "
            "arrays and numbers. Convert it with jax.numpy.asarray."
        )
    try:
        dtype = as_dtype(value.dtype)
    except Error as error:
        raise type(error)(f"{label}: {error}") from None
    if not is_numpy:
        check_not_deleted(value, label)
        return dtype, value
    copy = np.array(value, dtype.numpy, order="C")  # JAX may read it after the caller has changed the original.
    return dtype, jnp.asarray(copy[..., None].view(np.uint32) if is_narrowed(dtype) else copy)


def _with_traced_numbers(work: Work, operands: list[Any]) -> tuple[Work, list[Any]]:
    """Have a graph take a Python number that JAX has made an array of as a number still, beside an array of its kind.

    Otherwise `jit` would change the dtypes: float16 times 0.5 would be float32.
    """
    specs, arrays = work.executable.source.input_specs, dict(zip(work.positions, operands, strict=True))
    types, shapes = work.signature(operands)
    weak = {n for n, x in arrays.items() if isinstance(x, jax.core.Tracer) and x.weak_type and not x.ndim}
    highest = max((KIND[types[n].dtype] for n in arrays.keys() - weak), default=Kind.BOOL)
    numbers = frozenset(n for n in weak if KIND[types[n].dtype] <= highest or specs[n].data_type)
    if not numbers:
        return work, operands
    shapes = tuple(specs[n].number_shape if n in numbers else shape for n, shape in enumerate(shapes))
    types = tuple(of._replace(rank=len(shape)) for of, shape in zip(types, shapes, strict=True))
    results_of(work.executable, _as_numbers(types, numbers), shapes)  # This checks the declared shapes.
    reshaped = [x.reshape(shapes[n]) if n in numbers else x for n, x in arrays.items()]
    return Work(_reading_numbers(work.executable, types, numbers), work.inputs), reshaped


def _as_numbers(types: tuple[ValueType, ...], numbers: frozenset[int]) -> tuple[ValueType, ...]:
    return tuple(
        ValueType(DEFAULT_DTYPE[KIND[of.dtype]], of.rank, weak=True) if n in numbers else of
        for n, of in enumerate(types)
    )


@lru_cache(maxsize=256)
def _reading_numbers(executable: Executable, types: tuple[ValueType, ...], numbers: frozenset[int]) -> Executable:
    """Return a graph that is typed as if some inputs were Python numbers, and whose kernel reads them from arrays."""
    source, ir = executable.source, executable.specialize(_as_numbers(types, numbers))
    builder, traced = Builder(ir.fast_math), {ir.inputs[position] for position in numbers}

    def in_the_kernel(index: int, node: Node) -> int:
        is_conversion = node.op is ops.CAST and ir.nodes[ir.args(index)[0]].weak
        if traced.isdisjoint(ir.args(index)) or not (node.weak or is_conversion):
            return builder.add(node)
        traced.add(index)
        given = builder.nodes[node.args[0]].dtype
        if is_conversion and KIND[node.dtype] is Kind.INTEGER and not _holds(node.dtype, given):
            raise NotSupportedError(
                f"{ir.label(index)}: a number that JAX traces cannot be checked against the range of {node.dtype}. "
                f"Convert it with jax.numpy.{node.dtype}, or make it a static argument."
            )
        return builder.add(node._replace(weak=False))

    moved = builder.include(ir, types, in_the_kernel)
    whole = builder.finish([moved[index] for index in ir.inputs], [moved[index] for index in ir.outputs])
    outputs = [spec.without_layout() for spec in source.output_specs]
    return executable_for(Function.of(whole, source.name, source.input_specs, outputs), executable.backend)


def _holds(dtype: DataType, given: DataType) -> bool:
    """Return whether an integer dtype has every value of another."""
    return KIND[given] is not Kind.FLOAT and bool(np.can_cast(given.numpy, dtype.numpy))


def _varying_alike(operands: list[Any]) -> list[Any]:
    """Within `shard_map`, mark the operands that all devices share, so that JAX sums their gradients across those."""
    varying = [jax.typeof(x).manual_axis_type.varying for x in operands]
    every = frozenset().union(*varying)
    return [
        x if own == every else jax.lax.pcast(x, tuple(sorted(every - own, key=str)), to="varying")
        for x, own in zip(operands, varying, strict=True)
    ]
