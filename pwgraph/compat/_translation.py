"""Completes a `pygraph`'s declarations by cuDNN's rules, and writes it as a `pwgraph.Graph`."""

from typing import NamedTuple, cast

import pwgraph
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._core.overlap import overlaps_itself
from pwgraph._core.scalars import Number, checked_word, from_word
from pwgraph._core.shapes import Shape, broadcast_dims
from pwgraph._core.views import View, channels_last_strides, packed_strides
from pwgraph._core.walk import dependencies
from pwgraph._graph.program import NodeSpec
from pwgraph._graph.tensor import add_node
from pwgraph._ir import TensorSpec
from pwgraph._ops import PointwiseMode, ops
from pwgraph.compat._enums import as_our_type, data_type, first_set
from pwgraph.compat._tensor import Tensor


class Defaults(NamedTuple):
    io: data_type
    intermediate: data_type
    compute: data_type


def infer_views(nodes: dict[Tensor, NodeSpec], defaults: Defaults) -> dict[Tensor, View]:
    views: dict[Tensor, View] = {}
    for result, node in nodes.items():
        views |= {x: _input_view(x, defaults) for x in node.operands if x not in views}
        views[result] = _result_view(result, node, [views[x] for x in node.operands], defaults)
    return views


def translate(
    name: str, nodes: dict[Tensor, NodeSpec], defaults: Defaults
) -> tuple[pwgraph.Graph | None, dict[Tensor, View]]:
    """Return the graph, or None if nothing is an output, and each tensor's view. `nodes` is keyed by result."""
    views = infer_views(nodes, defaults)
    outputs = [result for result in nodes if not result.is_virtual]
    needed = set(dependencies(outputs, lambda x: nodes[x].operands if x in nodes else ()))
    if not needed:
        return None, views
    writer = _Writer(name, views)
    ranks: dict[Tensor, int] = {}
    for result, node in nodes.items():
        ranks[result] = max(len(result.dim), *(ranks.get(x, len(views[x].shape)) for x in node.operands))
        if result in needed:
            node = _without_leading_axes(node, ranks[result] - len(views[result].shape))
            writer.add(result, node, first_set(result._compute, defaults.compute))
    writer.graph.validate()
    return writer.graph, views


def _type_of(tensor: Tensor, default: data_type) -> DataType:
    found = first_set(tensor.data_type, default)
    if found is data_type.NOT_SET:
        raise GraphError(f"{tensor.name!r} has no data type. Set its own, or the graph's io_data_type.")
    return as_our_type(found, repr(tensor.name))


def _declared_strides(tensor: Tensor, shape: Shape) -> tuple[int, ...]:
    if len(tensor.stride) != len(shape):
        raise GraphError(f"{tensor.name!r}: expected a stride for each axis of {list(shape)}, got {tensor.stride}.")
    return tuple(tensor.stride)


def _input_view(tensor: Tensor, defaults: Defaults) -> View:
    if tensor.is_virtual:
        raise GraphError(f"{tensor.name!r} is virtual, but no op writes it. Only results can be virtual.")
    dtype, shape = _type_of(tensor, defaults.io), tuple(tensor.dim)
    if tensor.pass_by_value is not None:  # It takes the rank of whatever reads it.
        return View(dtype, (), ())
    return View(dtype, shape, _declared_strides(tensor, shape) if tensor.stride else packed_strides(shape))


def _result_view(tensor: Tensor, node: NodeSpec, operands: list[View], defaults: Defaults) -> View:
    """Return a result's view. Nothing is promoted, and the strides are those of the last operand of its shape."""
    if tensor.is_pass_by_value:
        raise GraphError(f"{tensor.name!r} is a result, so it cannot be passed by value: only inputs can.")
    if node.op is ops.REDUCTION:
        return _reduction_view(tensor, node, operands[0], defaults)
    try:
        shape = cast(Shape, broadcast_dims([view.shape for view in operands], lambda n: repr(node.operands[n].name)))
    except GraphError as error:
        raise GraphError(f"{node.name!r} {error}") from None
    extra = max(len(tensor.dim) - len(shape), 0)
    if tensor.dim and tuple(tensor.dim) != (1,) * extra + shape:
        raise GraphError(f"{tensor.name!r}: expected the dim {list(shape)} that its operands give, got {tensor.dim}.")
    dtype = _type_of(tensor, defaults.intermediate if tensor.is_virtual else defaults.io)
    if tensor.stride:
        return View(dtype, shape, _declared_strides(tensor, (1,) * extra + shape)[extra:])
    like = [view.strides for view in operands if view.shape == shape and not overlaps_itself(view)]
    return View(dtype, shape, like[-1] if like else packed_strides(shape))


def _reduced_axes(tensor: Tensor, node: NodeSpec) -> tuple[int, ...]:
    """Return a reduction's axes. Only those within a norm are known without the result's dims."""
    if node.axis is None and not tensor.dim:
        raise GraphError(f"{tensor.name!r} has no dims, which alone say what a reduction reduces. Call set_dim on it.")
    return tuple(x for x in range(-len(tensor.dim), 0) if tensor.dim[x] == 1) if node.axis is None else node.axis


def _reduction_view(tensor: Tensor, node: NodeSpec, operand: View, defaults: Defaults) -> View:
    """Return a reduction's view. Without strides it is channels-last, as in cuDNN."""
    axes, rank = _reduced_axes(tensor, node), len(operand.shape)
    shape = tuple(1 if axis in axes else operand.shape[axis] for axis in range(-rank, 0))
    if tensor.dim and tuple(tensor.dim) != shape:
        raise GraphError(
            f"{tensor.name!r}: expected the dim {list(operand.shape)} of its operand, with 1 for each reduced axis, "
            f"got {tensor.dim}."
        )
    dtype = _type_of(tensor, defaults.intermediate if tensor.is_virtual else defaults.io)
    if tensor.stride:
        return View(dtype, shape, _declared_strides(tensor, shape))
    return View(dtype, shape, channels_last_strides(shape))


def _without_leading_axes(node: NodeSpec, extra: int) -> NodeSpec:
    """Move GEN_INDEX's axis past the leading ones that its result was declared with, which a view lacks."""
    if node.mode is not PointwiseMode.GEN_INDEX or not extra:
        return node
    axis = node.index_axis
    if axis < extra:
        raise GraphError(
            f"{node.name!r} counts along axis {axis}, which no input has: it comes from a result's declared dim. "
            "Declare the inputs with as many axes."
        )
    return node._replace(attributes=(("axis", Number.of(axis - extra)),))


class _Writer:
    def __init__(self, name: str, views: dict[Tensor, View]) -> None:
        self.graph = pwgraph.Graph(name)
        self._views = views
        self._made: dict[Tensor, pwgraph.Tensor] = {}
        self._names = {"out"}

    def add(self, result: Tensor, node: NodeSpec, compute: data_type) -> None:
        wanted: DataType | None = as_our_type(compute, f"the compute type of {node.name!r}")
        if wanted is DataType.BOOL and node.op.rule.by_value:
            wanted = None  # On a comparison, BOOLEAN names the result; the operands are not reduced to truth values.
        operands = tuple(self._made[x] if x in self._made else self._input(x) for x in node.operands)
        axes = _reduced_axes(result, node) if node.op is ops.REDUCTION else None
        made = add_node(self.graph._draft, node.mode, operands, node.name, wanted, node.attributes, axes, node.keepdims)
        self._declare(result, made).set_output(not result.is_virtual)

    def _input(self, tensor: Tensor) -> pwgraph.Tensor:
        if tensor.pass_by_value is None:
            return self._declare(tensor, self.graph.tensor(is_pass_by_value=tensor.is_pass_by_value))
        dtype, draft = self._views[tensor].dtype, self.graph._draft
        value = from_word(checked_word(repr(tensor.name), dtype, tensor.pass_by_value), dtype)
        return self._declare(tensor, pwgraph.Tensor(draft, draft.add_input(TensorSpec(bound=True), value[()])))

    def _declare(self, tensor: Tensor, made: pwgraph.Tensor) -> pwgraph.Tensor:
        name, view = tensor.name, self._views[tensor]
        while name in self._names:
            name = f"{name}_{tensor.uid}"
        self._names.add(name)
        self._made[tensor] = made.set_name(name).set_uid(tensor.uid).set_data_type(view.dtype)
        return made if tensor.is_virtual else made.set_dim(view.shape).set_stride(view.strides)
