"""Checks the shapes of the ops that no kernel runs, as the plain function raises even if it drops their results."""

from collections.abc import Collection, Sequence
from typing import Any

from pwgraph._core.errors import GraphError
from pwgraph._fuse.leaves import Leaves
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.values import Value
from pwgraph._ir import Node
from pwgraph._ir.sizes import Sizes
from pwgraph._ops import ops
from pwgraph._runtime.registry import required_adapter


def check_unused(memo: Memo, leaves: Leaves, recorded: frozenset[Value], used: tuple[Value, ...]) -> None:
    check: Any = memo[_check_for, recorded, used]
    if check and (complaint := leaves.ask(check, *check.positions)):
        raise GraphError(f"an operation whose result is not used would fail: {complaint}")


class _ShapeCheck:
    """Takes the leaves at `positions`, and returns what is wrong with their shapes, or None."""

    def __init__(self, memo: Memo, nodes: Sequence[int]) -> None:
        builder = memo.builder
        inputs = sorted(
            (x for x in builder.dependencies(nodes) if x in memo.inputs), key=lambda x: builder.nodes[x].weak
        )
        self.positions = [memo.inputs[x][0] for x in inputs if not builder.nodes[x].weak]
        self._ir = builder.finish(inputs, nodes)
        self._accepted: list[Any] | None = None

    def __call__(self, *arrays: Any) -> str | None:
        shapes = [required_adapter(x, "it").dtype_and_shape(x)[1] for x in arrays]
        shapes += [()] * (len(self._ir.inputs) - len(arrays))
        is_concrete = all(type(size) is int for shape in shapes for size in shape)
        if is_concrete and shapes == self._accepted:
            return None
        try:
            Sizes(self._ir, shapes)
        except GraphError as error:
            return str(error)
        self._accepted = shapes if is_concrete else None
        return None


def _check_for(memo: Memo, recorded: frozenset[Value], used: tuple[Value, ...]) -> _ShapeCheck | None:
    """Return None if the launch checks all that can fail."""
    nodes = memo.builder.nodes
    computed = set(memo.builder.dependencies([x.node for x in used]))
    checked = {symbols for index in computed for symbols in nodes[index].shape}
    unused = memo.builder.dependencies(sorted({x.node for x in recorded if x.leaves} - computed))
    doubtful = [index for index in unused if index not in computed and _may_fail(nodes[index], checked)]
    return _ShapeCheck(memo, doubtful) if doubtful else None


def _may_fail(node: Node, checked: Collection[int]) -> bool:
    """Each of `checked` is a set of size symbols that are known to broadcast."""
    if node.op in (ops.REDUCE_MAX, ops.REDUCE_MIN) or (node.op is ops.REMAP and len(node.args) > 1):
        return True
    return any(own.bit_count() > 1 and all(own & ~known for known in checked) for own in node.shape)
