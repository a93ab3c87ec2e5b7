"""What is left to do once a body has run: gather the kernel's arguments from the leaves, and launch."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pwgraph._backends.choice import requested
from pwgraph._core.dtypes import KIND, Kind
from pwgraph._core.errors import GraphError, counted
from pwgraph._core.scalars import limits_of
from pwgraph._core.walk import dependencies
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.values import Value
from pwgraph._fuse.views import detached
from pwgraph._ir import Function, TensorSpec
from pwgraph._ir.gradient import gradient_args
from pwgraph._runtime import executable_for
from pwgraph._spellings import kinds


class Write(NamedTuple):
    position: int
    label: str
    value: Value
    is_recorded: bool
    """Autograd is to see it."""


class Plan:
    """The kernel for some results and writes."""

    def __init__(
        self, memo: Memo, name: str, settings: Settings, results: Sequence[Value], writes: Sequence[Write]
    ) -> None:
        builder = memo.builder
        for result in results:
            result.check_whole("returning")
        outputs = [builder.astype(x.node, x.type.dtype) for x in (*results, *(write.value for write in writes))]
        self._result_count, self._writes = len(results), [(write.position, write.is_recorded) for write in writes]
        recorded = outputs[: len(results)] + [
            x for x, w in zip(outputs[len(results) :], writes, strict=True) if w.is_recorded
        ]
        watched = set(dependencies(recorded, lambda index: gradient_args(builder.nodes[index])))

        def arrays_first(index: int) -> tuple[bool, int]:
            return builder.nodes[index].weak, memo.inputs[index][0]

        inputs = sorted((x for x in builder.dependencies(outputs) if x in memo.inputs), key=arrays_first)
        self.positions = [memo.inputs[index][0] for index in inputs]
        self._unwatched = [
            n for n, index in enumerate(inputs) if index not in watched and not builder.nodes[index].weak
        ]
        self.coercions = []
        for n, index in enumerate(inputs):
            coercion = memo.inputs[index][1]
            if coercion and (KIND[coercion[1]] is Kind.FLOAT or coercion[0].wraps_integers):
                self.coercions.append((n, *limits_of(coercion[1]), *coercion))
        specs = [self._spec(f"output_{n}", result) for n, result in enumerate(results)]
        specs += [TensorSpec(f"new {write.label}") for write in writes]
        function = Function.of(builder.finish(inputs, outputs), name, (), specs)._replace(
            follows_library=settings.is_users
        )
        self.executable = executable_for(function, requested(settings.backend))
        self._swapped = [(n, x.type.dtype.numpy.newbyteorder()) for n, x in enumerate(results) if x.is_swapped]
        self.has_writes = bool(writes)
        self.ends_with_launch = not self._swapped
        """`run` does nothing to the executable's outputs."""
        self.is_direct = self.ends_with_launch and not (writes or self._unwatched)
        """The executable takes the leaves at `positions`, after `coercions`, and gives nothing but the results."""
        outs = [*[None] * len(results), *[write.position for write in writes]] if writes else []
        self.leaf_positions: list[int | None] = [*self.positions, *outs]
        """For each of the executable's inputs and outs in a call without `out=`, the leaf that it is."""

    def _spec(self, name: str, result: Value) -> TensorSpec:
        """Return what lays a result out as the plain function would."""
        if result.memory_format:
            return TensorSpec(name, order_from=(), has_channels_last=result.memory_format == "channels_last")
        models = tuple([n for n, position in enumerate(self.positions) if position in result.models])
        return TensorSpec(name, order_from=None if result.is_pointwise and result.models == result.leaves else models)

    def inputs(self, leaves: Sequence[Any]) -> list[Any]:
        """Return the executable's inputs, with none of them detached."""
        inputs = [leaves[position] for position in self.positions]
        for n, lowest, highest, promotion, dtype in self.coercions:
            if type(inputs[n]) not in (float, int, bool):
                inputs[n] = promotion.coerce_symbol(inputs[n], dtype)
            elif not lowest <= inputs[n] <= highest:
                inputs[n] = promotion.coerce_scalar(inputs[n], dtype)
        return inputs

    def arguments(self, leaves: Sequence[Any], out: Any) -> tuple[list[Any], list[Any] | None]:
        """Return the executable's inputs and outs."""
        inputs = self.inputs(leaves)
        for n in self._unwatched:
            inputs[n] = detached(inputs[n])
        if out is None and not self._writes:
            return inputs, None
        outs = outs_of(out, self._result_count)
        outs += [leaves[position] if recorded else detached(leaves[position]) for position, recorded in self._writes]
        return inputs, outs

    def run(self, leaves: Sequence[Any], out: Any) -> list[Any]:
        inputs, outs = self.arguments(leaves, out)
        outputs = self.executable.run(inputs, outs)
        for n, dtype in self._swapped:
            if (not outs or outs[n] is None) and kinds.has_byte_order(type(outputs[n])):
                outputs[n] = outputs[n].astype(dtype)
        return outputs


def outs_of(out: Any, count: int) -> list[Any]:
    """Return an entry of `out=` for each of the arrays that a function returns."""
    outs = [None] * count if out is None else list(out) if isinstance(out, tuple | list) else [out]
    if len(outs) != count:
        raise GraphError(
            f"the function returns {counted(count, 'array')}, but out has {len(outs)}. Pass an array or None for each."
        )
    return outs
