"""Remembers the IR of each op that a fused function has met, so that recording it again is one lookup."""

import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind, number_dtype, promote, widened
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import broadcast_symbolic
from pwgraph._fuse.leaves import ShapeFrom
from pwgraph._fuse.values import Selection, Value, result_of
from pwgraph._ir import Builder, Node, ValueType
from pwgraph._ir.promotion import NUMPY_PROMOTION, Promotion
from pwgraph._ops import Op, ops
from pwgraph._ops.index_maps import Concatenate, Expand, IndexMap, Permute, Reshape
from pwgraph._runtime.registry import adapter_of_class, outermost

_KEEP_BOOLS = frozenset({ops.ABS, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND, ops.SIGN})


class Memo(dict[Any, Value]):
    """Maps a key to a value, which it adds to the IR on a miss.

    A key is an op or a method of this class, followed by the arguments of `apply` or of that method.
    """

    def __init__(self, fast_math: bool) -> None:
        self.builder = Builder(fast_math)
        self.inputs: dict[int, tuple[int, tuple[Promotion, DataType] | None]] = {}
        """For each input of the IR, its leaf's position, and how a number that does not fit is coerced."""
        self.plans: dict[Hashable, Any] = {}
        self.lock = threading.RLock()
        self._number_inputs: dict[Hashable, int] = {}
        self._shape_rules: dict[Value, ShapeFrom] = {}

    def __missing__(self, key: Any) -> Value:
        with self.lock:
            value = self.apply(*key) if isinstance(key[0], Op) else key[0](self, *key[1:])
            return self.setdefault(key, value)

    def array(self, position: int, label: str, of: ValueType, kind: type) -> Value:
        node = self.builder.input(of, label)
        self.inputs[node] = position, None
        own = frozenset({position})
        is_numpys = getattr(adapter_of_class(kind), "promotion", None) is NUMPY_PROMOTION
        return Value(of, node, own, kind, order=own, models=own, is_numpys=is_numpys)

    def number(self, position: int, dtype: DataType) -> Value:
        return Value(ValueType(dtype, weak=True), -1, number=position)

    def literal(self, number: Number) -> Value:
        return Value(ValueType(number_dtype(number.value), weak=True), -1, number=number)

    def apply(self, op: Op, promotion: Promotion, state: object, least_float: DataType | None, *values: Value) -> Value:
        """Add a mode under the library's rules. `state` is what else those depend on, such as a default dtype."""
        rule, arrays = op.type_rule(()), [value for value in values if not value.type.weak]
        if arrays and all(value.is_converted_tensor and not value.type.rank for value in arrays):
            promotion = NUMPY_PROMOTION  # torch would take these scalars for plain numbers.
        ports = [value.type_under(promotion) for port, value in enumerate(values) if port not in rule.truth_ports]
        policy = promotion if arrays else NUMPY_PROMOTION
        what = f"{op.function} of {' and '.join(str(value.type.dtype) for value in values)}"
        try:
            common = policy.common_dtype(op, rule, ports) if ports else DataType.BOOL
        except (TypeError, RuntimeError) as error:
            raise GraphError(f"{what} has no type in the arrays' library: {error}") from None
        if common is DataType.BOOL and op in _KEEP_BOOLS:
            return self.cast(values[0], common, promotion)
        if KIND[common] not in rule.kinds:
            raise GraphError(f"{what} is not defined. Cast first.")
        compute = policy.compute_dtype(op, ports, common)
        stored = result = DataType.BOOL if rule.boolean else common
        if least_float and KIND[common] is Kind.FLOAT and op is not ops.NEXTAFTER:
            compute = promote({compute, least_float})
            stored = stored if rule.boolean else compute
        by_value = rule.by_value and KIND[compute] is not Kind.FLOAT
        args = [
            self._node(value, promotion, None if by_value or port in rule.truth_ports else compute)
            for port, value in enumerate(self._selected_alike(values))
        ]
        node = self.builder.apply(op, args, compute, stored=stored)
        return result_of(node, result, values, not rule.boolean and policy.is_weakly_typed(op, rule, ports))

    def cast(self, value: Value, dtype: DataType, promotion: Promotion) -> Value:
        if value.type.weak and KIND[value.type.dtype] > KIND[dtype]:
            value = self.cast(value, value.type.dtype, promotion)
        return result_of(self.builder.astype(self._node(value, promotion, dtype), dtype), dtype, [value])

    def broadcast(self, value: Value, like: Value) -> Value:
        if like.selection:
            value, like = self._selected_alike([value, like])
        elif like.leaves <= value.leaves and self.spans(value, like):
            return value
        return result_of(self.builder.forward(ops.BROADCAST, value.node, like.node), value.type.dtype, [value, like])

    def stop_gradient(self, value: Value) -> Value:
        return replace(value, node=self.builder.forward(ops.STOP_GRADIENT, value.node), number=None)

    def straight_through(self, value: Value, surrogate: Value) -> Value:
        return replace(
            value,
            node=self.builder.forward(ops.STRAIGHT_THROUGH, value.node, surrogate.node),
            leaves=value.leaves | surrogate.leaves,
            is_pointwise=value.is_pointwise and surrogate.is_pointwise,
        )

    def assigned(self, target: Value, value: Value) -> Value:
        """Return what an array holds after a write: the new value, with the array's own type, class and layout."""
        return replace(target, node=value.node, leaves=value.leaves, is_pointwise=value.is_pointwise)

    def copied(self, value: Value) -> Value:
        """A copy of a parameter is a plain tensor."""
        return replace(value, kind=outermost([value.kind])) if value.is_tensor else value

    def converted(self, value: Value, is_numpys: bool = True) -> Value:
        """Return what NumPy has converted, or torch has converted back. A tensor stays one, as it may be on a GPU."""
        if value.is_numpys == is_numpys:
            return value
        of = value.type._replace(weakly_typed=False)
        return replace(value, type=of, is_numpys=is_numpys, kind=value.kind if value.is_tensor else np.ndarray)

    def in_byte_order(self, value: Value, is_swapped: bool) -> Value:
        return replace(value, is_swapped=is_swapped)

    def retyped(self, value: Value, dtype: DataType) -> Value:
        """Return a value that the body sees in a narrower dtype than the IR holds it in."""
        return replace(value, type=value.type._replace(dtype=dtype))

    def typed_as(
        self,
        function: Callable[..., Any],
        promotion: Promotion,
        state: object,
        knows_last: bool,
        value: Value,
        *operands: Value,
    ) -> Value:
        """Return a value in the type that the library's `function` gives for the operands."""
        found = promotion.type_of_call(function, [x.type for x in operands], knows_last)
        if found is None:
            return value
        value = value if found.dtype is value.type.dtype else self.cast(value, found.dtype, promotion)
        return replace(value, type=value.type._replace(weakly_typed=found.weakly_typed))

    def row_major(self, value: Value) -> Value:
        return replace(value, order=frozenset(), memory_format="contiguous")

    def channels_last(self, value: Value) -> Value:
        return replace(value, order=None, memory_format="channels_last")

    def unordered(self, value: Value) -> Value:
        return replace(value, order=None)

    def remap(self, index_map: IndexMap, *values: Value) -> Value:
        """Add a view, an update or a concatenation of values of one dtype."""
        found = self._along(self.builder.remap(index_map, *[x.node for x in values]), values[0].type.dtype, *values)
        of = found.type._replace(weakly_typed=all(x.type.weakly_typed for x in values))
        order = None if isinstance(index_map, Permute | Expand) else found.order
        models = frozenset() if isinstance(index_map, Permute | Reshape) else found.models
        is_swapped = values[0].is_swapped and not isinstance(index_map, Concatenate)
        return replace(found, type=of, order=order, models=models, is_swapped=is_swapped)

    def bitcast(self, value: Value, dtype: DataType) -> Value:
        """Which NaN an op gives differs between devices, so each has the bits of NumPy's `nan` here."""
        builder, own = self.builder, value.type.dtype
        source = builder.cast(value.node, own)
        if builder.nodes[source].op is ops.BITCAST:
            [bits] = builder.nodes[source].args
        elif KIND[own] is Kind.FLOAT:
            unsigned = DataType(f"uint{8 * own.itemsize}")
            nan = builder.literal(int(np.array(np.nan, own.numpy).view(unsigned.numpy)))
            choices = nan, builder.add(Node(ops.BITCAST, (source,), unsigned))
            is_nan = builder.apply(ops.ISNAN, [source], widened(own))
            bits = builder.apply(ops.BINARY_SELECT, [*choices, is_nan], unsigned)
        else:
            bits = source
        node = bits if builder.nodes[bits].dtype is dtype else builder.add(Node(ops.BITCAST, (bits,), dtype))
        return result_of(node, dtype, [value])

    def selected(self, value: Value, selection: Selection, rank: int) -> Value:
        """Return `value[mask]`. No gradient comes back from an element that the mask leaves out, not even a NaN."""
        builder, node = self.builder, value.node
        if KIND[value.type.dtype] is Kind.FLOAT:
            choices = node, builder.literal(0.0), selection.mask.node
            gate = builder.apply(ops.BINARY_SELECT, choices, builder.nodes[node].dtype)
            node = builder.forward(ops.STRAIGHT_THROUGH, node, gate)
        else:
            node = builder.forward(ops.BROADCAST, node, selection.mask.node)
        found = result_of(node, value.type.dtype, [value, selection.mask])
        return replace(found, type=value.type._replace(rank=rank), kind=value.kind, selection=selection)

    def unselected(self, value: Value) -> Value:
        """Return all the elements that the IR holds for a selection. Those that the mask leaves out mean nothing."""
        return replace(value, type=value.type._replace(rank=len(self.builder.nodes[value.node].shape)), selection=None)

    def _selected_alike(self, values: Sequence[Value]) -> Sequence[Value]:
        """Return the operands of a pointwise op, with each array as a selection if one is."""
        selection = next((x.selection for x in values if x.selection), None)
        if selection is None:
            return values
        for x in values:
            if x.selection != selection if x.selection else x.type.rank > selection.trailing:
                raise GraphError(
                    "x[mask] can meet only numbers and arrays that are indexed with the same mask, as its length "
                    "depends on the data. Keep the mask in a variable, or use where(mask, x, y)."
                )
        return [x if x.selection or x.type.weak else self[Memo.selected, x, selection, x.type.rank] for x in values]

    def reduce(
        self, op: Op, value: Value, axes: tuple[int, ...], keepdims: bool, least_float: DataType | None
    ) -> Value:
        builder, dtype, node = self.builder, value.type.dtype, value.node
        if KIND[dtype] is Kind.FLOAT:
            node = builder.cast(node, promote({builder.nodes[node].dtype, least_float or dtype}))
        elif op is ops.REDUCE_MEAN:
            dtype = DataType.FLOAT64
        node = builder.along(op, node, axes)
        node = node if keepdims else builder.along(ops.SQUEEZE, node, axes)
        return self._along(node if least_float else builder.cast(node, dtype), dtype, value)

    def along(self, op: Op, value: Value, axes: tuple[int, ...]) -> Value:
        """Add COUNT or UNSQUEEZE."""
        dtype = DataType.INT64 if op is ops.COUNT else value.type.dtype
        return self._along(self.builder.along(op, value.node, axes), dtype, value)

    def indices(self, like: Value, axis: int) -> Value:
        node = self.builder.add(Node(ops.GEN_INDEX, (like.node,), DataType.INT64, (("axis", Number.of(axis)),)))
        return result_of(node, DataType.INT64, [like])

    def _along(self, node: int, dtype: DataType, *operands: Value) -> Value:
        found = result_of(node, dtype, operands)
        of = found.type._replace(rank=len(self.builder.nodes[node].shape))
        return replace(found, type=of, is_pointwise=False, memory_format=None)

    def spans(self, value: Value, other: Value) -> bool:
        """Return whether another value broadcasts to this one's shape, whatever the sizes are."""
        if value.is_pointwise and other.is_pointwise:
            return other.leaves <= value.leaves
        own, others = (() if x.type.weak else self.builder.nodes[x.node].shape for x in (value, other))
        return broadcast_symbolic([own, others]) == own

    def shape_rule(self, value: Value) -> ShapeFrom:
        """Return what works out a value's shape from those of the leaves."""
        if value not in self._shape_rules:
            with self.lock:
                nodes = self.builder.nodes
                shape = nodes[value.node].shape
                symbols = [
                    (symbol, (position, axis))
                    for node, (position, _) in self.inputs.items()
                    for axis, symbol in enumerate(nodes[node].shape)
                ]
                sources = tuple(tuple(source for symbol, source in symbols if symbol & own) for own in shape)
                fixed = tuple(next((n for n, x in self.builder.fixed_sizes.items() if x & own), 1) for own in shape)
                positions = tuple(sorted({position for each in sources for position, _ in each}))
                self._shape_rules[value] = ShapeFrom(positions, sources, fixed)
        return self._shape_rules[value]

    def _node(self, value: Value, promotion: Promotion, dtype: DataType | None) -> int:
        """Return a value's node. A number is coerced to `dtype` as the library would, unless that is None."""
        if not value.type.weak:
            return value.node
        coercion = None if dtype is None or dtype is DataType.BOOL else (promotion, dtype)
        if isinstance(value.number, Number):
            number = value.number.value
            return self.builder.literal(promotion.coerce_scalar(number, coercion[1]) if coercion else number)
        if (value, coercion) not in self._number_inputs:
            node = self._number_inputs[value, coercion] = self.builder.input(value.type, f"number {value.number}")
            self.inputs[node] = value.number, coercion
        return self._number_inputs[value, coercion]
