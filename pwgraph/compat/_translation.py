"""Completes a `pygraph`'s declarations by cuDNN's rules, and writes it as a `pwgraph.Graph`."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import pwgraph
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import GraphError
from pwgraph._core.overlap import overlaps_itself
from pwgraph._core.scalars import checked_word, from_word
from pwgraph._core.shapes import Shape, broadcast_dims
from pwgraph._core.views import View, packed_strides
from pwgraph._core.walk import dependencies
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, PointwiseMode
from pwgraph.compat._enums import as_our_type, data_type, first_set
from pwgraph.compat._tensor import Tensor


class Node(NamedTuple):
    name: str
    mode: PointwiseMode
    operands: tuple[Tensor, ...]
    result: Tensor
    compute: data_type
    attributes: dict[str, Any]


class Defaults(NamedTuple):
    io: data_type
    intermediate: data_type
    compute: data_type


def translate(name: str, nodes: Sequence[Node], defaults: Defaults) -> tuple[pwgraph.Graph | None, dict[Tensor, View]]:
    """Return the graph, or None if nothing is an output, and the view of each tensor that a node reads or writes."""
    views: dict[Tensor, View] = {}
    for node in nodes:
        views |= {x: _input_view(x, defaults) for x in node.operands if x not in views}
        views[node.result] = _result_view(node, [views[x] for x in node.operands], defaults)
    operands = {node.result: node.operands for node in nodes}
    needed = set(dependencies([x for x in operands if not x.is_virtual], lambda x: operands.get(x, ())))
    if not needed:
        return None, views
    writer = _Writer(name, views)
    ranks: dict[Tensor, int] = {}
    for node in nodes:
        rank = max(len(node.result.dim), *(ranks.get(x, len(views[x].shape)) for x in node.operands))
        ranks[node.result] = rank
        if node.result in needed:
            extra = rank - len(views[node.result].shape)
            writer.add(_without_leading_axes(node, extra), first_set(node.compute, defaults.compute))
    writer.graph.validate()
    return writer.graph, views


def _type_of(tensor: Tensor, default: data_type) -> DataType:
    found = first_set(tensor.data_type, default)
    if found is data_type.NOT_SET:
        raise GraphError(f"{tensor.name!r} has no data type. Set its own, or the graph's io_data_type.")
    return as_our_type(found, repr(tensor.name))


def _declared_strides(tensor: Tensor, shape: Shape) -> tuple[int, ...]:
    if len(tensor.stride) != len(shape):
        raise GraphError(f"{tensor.name!r} has dim {list(shape)} but stride {tensor.stride}. Give one for each axis.")
    return tuple(tensor.stride)


def _input_view(tensor: Tensor, defaults: Defaults) -> View:
    if tensor.is_virtual:
        raise GraphError(f"{tensor.name!r} is virtual, but no op writes it. Only results can be virtual.")
    element, shape = _type_of(tensor, defaults.io), tuple(tensor.dim)
    if tensor.pass_by_value is not None:  # It takes the rank of whatever reads it.
        return View(element, (), ())
    return View(element, shape, _declared_strides(tensor, shape) if tensor.stride else packed_strides(shape))


def _result_view(node: Node, operands: list[View], defaults: Defaults) -> View:
    """Nothing is promoted, and the strides are those of the last operand that has the result's shape."""
    tensor = node.result
    if tensor.is_pass_by_value:
        raise GraphError(f"{tensor.name!r} is a result, so it cannot be passed by value: only inputs can.")
    try:
        shape = cast(Shape, broadcast_dims([view.shape for view in operands], lambda n: repr(node.operands[n].name)))
    except GraphError as error:
        raise GraphError(f"{node.name!r} {error}") from None
    extra = max(len(tensor.dim) - len(shape), 0)
    if tensor.dim and tuple(tensor.dim) != (1,) * extra + shape:
        raise GraphError(f"{tensor.name!r} is declared with dim {tensor.dim}, but its operands give {list(shape)}.")
    element = _type_of(tensor, defaults.intermediate if tensor.is_virtual else defaults.io)
    if tensor.stride:
        return View(element, shape, _declared_strides(tensor, (1,) * extra + shape)[extra:])
    like = [view.strides for view in operands if view.shape == shape and not overlaps_itself(view)]
    return View(element, shape, like[-1] if like else packed_strides(shape))


def _without_leading_axes(node: Node, extra: int) -> Node:
    """A view lacks the leading ones that a result was declared with, but GEN_INDEX counts them."""
    if node.mode is not PointwiseMode.GEN_INDEX or not extra:
        return node
    axis = node.attributes["axis"]
    if axis < extra:
        raise GraphError(
            f"{node.name!r} counts along axis {axis}, which no input has: it comes from a result's declared dim. "
            "Declare the inputs with as many axes."
        )
    return node._replace(attributes={"axis": axis - extra})


class _Writer:
    def __init__(self, name: str, views: dict[Tensor, View]) -> None:
        self.graph = pwgraph.Graph(name)
        self._views = views
        self._made: dict[Tensor, pwgraph.Tensor] = {}
        self._names = {"out"}

    def add(self, node: Node, compute: data_type) -> None:
        wanted: DataType | None = as_our_type(compute, f"the compute type of {node.name!r}")
        if wanted is DataType.BOOL and OPS[node.mode].rule.by_value:
            wanted = None  # On a comparison, BOOLEAN names the result; the operands are not reduced to truth values.
        operands = [self._made[x] if x in self._made else self._input(x) for x in node.operands]
        made = self.graph.pointwise(node.mode, *operands, name=node.name, compute_data_type=wanted, **node.attributes)
        self._declare(node.result, made).set_output(not node.result.is_virtual)

    def _input(self, tensor: Tensor) -> pwgraph.Tensor:
        if tensor.pass_by_value is None:
            return self._declare(tensor, self.graph.tensor(is_pass_by_value=tensor.is_pass_by_value))
        element, draft = self._views[tensor].dtype, self.graph._draft
        value = from_word(checked_word(repr(tensor.name), element, tensor.pass_by_value), element)
        return self._declare(tensor, pwgraph.Tensor(draft, draft.add_input(TensorSpec(bound=True), value[()])))

    def _declare(self, tensor: Tensor, made: pwgraph.Tensor) -> pwgraph.Tensor:
        name, view = tensor.name, self._views[tensor]
        while name in self._names:
            name = f"{name}_{tensor.uid}"
        self._names.add(name)
        self._made[tensor] = made.set_name(name).set_uid(tensor.uid).set_data_type(view.dtype)
        return made if tensor.is_virtual else made.set_dim(view.shape).set_stride(view.strides)
