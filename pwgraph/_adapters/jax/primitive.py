"""A graph as one of JAX's primitives. Each rule binds the primitive again, on another graph, so transforms nest.

JAX gets reverse mode by transposing forward mode. The transpose of a graph's tangents is that graph's backward pass,
which saves the inputs and nothing else.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from pwgraph._adapters.jax.callback import call_kernels
from pwgraph._adapters.jax.results import is_narrowed, results_of
from pwgraph._adapters.jax.work import Primal, Work
from pwgraph._core.dtypes import as_dtype
from pwgraph._core.errors import NotSupportedError
from pwgraph._ir.gradient import constant_outputs
from pwgraph._runtime import Executable
from pwgraph._runtime.transforms import backward_of, batch_of, forward_of

_FEW_NUMBERS = 8

_PRIMITIVE = Primitive("pwgraph")
_PRIMITIVE.multiple_results = True


def bind(work: Work, operands: Sequence[Any]) -> list[Any]:
    return list(_PRIMITIVE.bind(*operands, work=work))


def _result_types(*operands: Any, work: Work) -> list[Any]:
    """Return JAX's types of the results. Within `shard_map` they vary along the operands' axes of the mesh."""
    source = work.executable.source
    for position, operand in zip(work.positions, operands, strict=True):
        spec, manual = operand.sharding.spec, operand.manual_axis_type
        if any(spec.partitions) or spec.unreduced or spec.reduced or manual.unreduced or manual.reduced:
            raise NotSupportedError(
                f"input {source.input_specs[position].name!r} is sharded as {operand.str_short()}, and a kernel "
                "sees one device. Call it within jax.shard_map, on the shards."
            )
    results = results_of(work.executable, *work.signature(operands))
    for spec, (dtype, _) in zip(source.output_specs, results, strict=True):
        if is_narrowed(dtype):
            raise NotSupportedError(
                f"{spec.name!r} would be {dtype}, which JAX cannot trace while its 64-bit mode is off. "
                "Set jax_enable_x64, or give the result a narrower type."
            )
    like = operands[0]
    whole = like.sharding.update(spec=jax.sharding.PartitionSpec())
    return [like.update(shape, dtype.numpy, weak_type=False, sharding=whole) for dtype, shape in results]


def _run(*operands: Any, work: Work) -> Any:
    """Run outside `jit`, as under a bare `grad` or `vmap`.

    XLA compiles a program for each set of numbers. Once those keep changing, a plain call serves, though it waits.
    """
    met = _works_met(work.executable)
    if len(met) < _FEW_NUMBERS:
        met.add(work)
    if work not in met:
        arrays = [jnp.asarray(x) for x in operands]
        are_plain = all(x.dtype == dtype.numpy for x, dtype in zip(arrays, work.dtypes, strict=True))
        if are_plain and len(set().union(*[x.devices() for x in arrays])) == 1:
            _result_types(*map(jax.typeof, arrays), work=work)
            return work.executable.run(work.arguments(arrays))
    with jax.disable_jit(False):
        return _jitted(work)(*operands)


@lru_cache(maxsize=1024)
def _works_met(executable: Executable) -> set[Work]:
    return set()


@lru_cache(maxsize=1024)
def _jitted(work: Work) -> Callable[..., Any]:
    def pwgraph(*operands: Any) -> list[Any]:
        return bind(work, operands)

    return jax.jit(pwgraph)  # type: ignore[no-any-return]


def _lower(context: Any, *values: Any, work: Work, is_gpu: bool) -> Any:
    def traced(*operands: Any) -> Any:
        return call_kernels(work, operands, context.avals_out, is_gpu)

    return mlir.lower_fun(traced, multiple_results=True)(context, *values)


def _is_given(derivative: Any) -> bool:
    """Return whether a tangent or a gradient has values. That of an integer has the dtype float0, and none."""
    return type(derivative) is not ad.Zero and jax.typeof(derivative).dtype != jax.dtypes.float0


def _jvp(operands: Sequence[Any], tangents: Sequence[Any], *, work: Work) -> tuple[list[Any], list[Any]]:
    results = bind(work, operands)
    found = [ad.Zero(jax.typeof(result).to_tangent_aval()) for result in results]
    types, _ = work.signature([jax.typeof(x) for x in operands])
    given = {position: x for position, x in zip(work.positions, tangents, strict=True) if _is_given(x)}
    constant = constant_outputs(work.executable.specialize(types), [n in given for n in range(len(types))])
    if len(constant) == len(results):
        return results, found
    forward = forward_of(work.executable, types, tuple(of if n in given else None for n, of in enumerate(types)))
    inputs = (*work.inputs, *[work.inputs[position] for position in given])
    floats = tuple(position for position, zero in enumerate(found) if zero.aval.dtype != jax.dtypes.float0)
    linear = Work(forward, inputs, is_linear=True, tangent_of=Primal(work, tuple(given), floats))
    pushed = bind(linear, [*operands, *given.values()])
    for position, tangent in zip(floats, pushed, strict=True):
        if position not in constant:
            found[position] = tangent
    return results, found


def _transpose(gradients: Sequence[Any], *operands: Any, work: Work) -> list[Any]:
    if not work.is_linear:
        raise NotSupportedError(
            "a pwgraph function cannot be transposed, as it is not known to be linear. Use jax.vjp. In the rule of a "
            "jax.custom_jvp, keep the tangents out of it, or get its own tangents from jax.jvp."
        )
    if work.tangent_of is None:
        # The backward pass of a linear function is its transpose, at any point.
        wanted = {n for n, x in zip(work.positions, operands, strict=True) if ad.is_undefined_primal(x)}
        point = [ad.zeros_like_aval(x.aval) if ad.is_undefined_primal(x) else x for x in operands]
        found = _pull_back(work, point, wanted, dict(enumerate(gradients)))
        return [found.get(position) for position in work.positions]
    primal, moved, floats = work.tangent_of
    point, tangents = list(operands[: -len(moved)]), operands[-len(moved) :]
    wanted = {position for position, x in zip(moved, tangents, strict=True) if ad.is_undefined_primal(x)}
    found = _pull_back(primal, point, wanted, dict(zip(floats, gradients, strict=True)))
    return [None] * len(point) + [found.get(position) for position in moved]


def _pull_back(work: Work, operands: Sequence[Any], wanted: set[int], gradients: dict[int, Any]) -> dict[int, Any]:
    """Run the backward pass. The gradients, of outputs and of inputs, go by position; one that is zero is left out."""
    given = {position: x for position, x in gradients.items() if _is_given(x)}
    types, shapes = work.signature([jax.typeof(x) for x in operands])
    are_wanted = [position in wanted for position in range(len(types))]
    are_given = [position in given for position in range(len(work.executable.source.output_specs))]
    executable, places = backward_of(work.executable, types, shapes, are_wanted, are_given)
    if not executable.source.output_specs:
        return {}
    inputs = (*work.inputs, *[as_dtype(jax.typeof(x).dtype) for x in given.values()])
    results = bind(Work(executable, inputs), [*operands, *given.values()])
    return {position: results[place] for position, place in places.items() if place is not None}


def _batch(operands: Sequence[Any], axes: Sequence[int | None], *, work: Work) -> tuple[list[Any], Any]:
    moved = [x if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    examples = [
        jax.ShapeDtypeStruct(of.shape[axis is not None :], of.dtype)
        for of, axis in zip(map(jax.typeof, moved), axes, strict=True)
    ]
    mapped = frozenset(position for position, axis in zip(work.positions, axes, strict=True) if axis is not None)
    batch = batch_of(work.executable, *work.signature(examples), mapped)
    padded = [
        x if axis is None else jnp.expand_dims(x, batch.added_axes(example.ndim))
        for x, axis, example in zip(moved, axes, examples, strict=True)
    ]
    results = bind(Work(batch.executable, work.inputs, work.is_linear), padded)
    return [jnp.squeeze(x, batch.spare_axes(n, x.ndim)) for n, x in enumerate(results)], batch.batch_axes


_PRIMITIVE.def_abstract_eval(_result_types)
_PRIMITIVE.def_impl(_run)
ad.primitive_jvps[_PRIMITIVE] = _jvp
ad.primitive_transposes[_PRIMITIVE] = _transpose
batching.primitive_batchers[_PRIMITIVE] = _batch
mlir.register_lowering(_PRIMITIVE, partial(_lower, is_gpu=False), platform="cpu")
mlir.register_lowering(_PRIMITIVE, partial(_lower, is_gpu=True), platform="gpu")
