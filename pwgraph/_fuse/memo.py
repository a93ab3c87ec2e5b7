"""Remembers the IR of each op that a fused function has met, so that recording it again is one lookup."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any

from pwgraph._core.dtypes import KIND, DataType, Kind, number_dtype, promote
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import broadcast_symbolic
from pwgraph._ir import Builder, Node, ValueType
from pwgraph._ir.promotion import NUMPY_PROMOTION, Promotion
from pwgraph._ops import Op, ops
from pwgraph._runtime.registry import outermost

_KEEP_BOOLS = frozenset({ops.ABS, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND, ops.SIGN})


class Value:
    """What an array or a number of a call is, apart from its data. Equal values are one object."""

    __slots__ = ("is_pointwise", "kind", "leaves", "node", "number", "type")

    def __init__(
        self,
        of: ValueType,
        node: int,
        leaves: frozenset[int] = frozenset(),
        kind: Any = None,
        number: Any = None,
        is_pointwise: bool = True,
    ) -> None:
        self.type = of
        """As the body sees it. The IR may hold it in a wider dtype."""
        self.node = node
        """Its index in the IR. A number has none until an op reads it."""
        self.leaves = leaves
        """The positions, among the call's leaves, of the arrays that it is computed from."""
        self.is_pointwise = is_pointwise
        """No reduction has gone into it, so its shape is the one that those arrays broadcast to."""
        self.kind = kind
        """The class that it has in the plain function."""
        self.number = number
        """For a number, its position among the leaves, or its `Number` if it is the same on every call."""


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

    def __missing__(self, key: Any) -> Value:
        with self.lock:
            value = self.apply(*key) if isinstance(key[0], Op) else key[0](self, *key[1:])
            return self.setdefault(key, value)

    def array(self, position: int, label: str, of: ValueType, kind: type) -> Value:
        node = self.builder.input(of, label)
        self.inputs[node] = position, None
        return Value(of, node, frozenset({position}), kind)

    def number(self, position: int, dtype: DataType) -> Value:
        return Value(ValueType(dtype, weak=True), -1, number=position)

    def literal(self, number: Number) -> Value:
        return Value(ValueType(number_dtype(number.value), weak=True), -1, number=number)

    def apply(self, op: Op, promotion: Promotion, state: object, least_float: DataType | None, *values: Value) -> Value:
        """Add a mode under the library's rules. `state` is what else those depend on, such as a default dtype."""
        rule = op.type_rule(())
        ports = [value.type for port, value in enumerate(values) if port not in rule.truth_ports]
        policy = NUMPY_PROMOTION if all(value.type.weak for value in values) else promotion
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
            for port, value in enumerate(values)
        ]
        node = self.builder.apply(op, args, compute, stored=stored)
        return _result(node, result, values, not rule.boolean and policy.is_weakly_typed(op, rule, ports))

    def cast(self, value: Value, dtype: DataType, promotion: Promotion) -> Value:
        if value.type.weak and KIND[value.type.dtype] > KIND[dtype]:
            value = self.cast(value, value.type.dtype, promotion)
        return _result(self.builder.astype(self._node(value, promotion, dtype), dtype), dtype, [value])

    def broadcast(self, value: Value, like: Value) -> Value:
        if self.spans(value, like):
            return value
        return _result(self.builder.forward(ops.BROADCAST, value.node, like.node), value.type.dtype, [value, like])

    def stop_gradient(self, value: Value) -> Value:
        node = self.builder.forward(ops.STOP_GRADIENT, value.node)
        return Value(value.type, node, value.leaves, value.kind, None, value.is_pointwise)

    def straight_through(self, value: Value, surrogate: Value) -> Value:
        node = self.builder.forward(ops.STRAIGHT_THROUGH, value.node, surrogate.node)
        is_pointwise = value.is_pointwise and surrogate.is_pointwise
        return Value(value.type, node, value.leaves | surrogate.leaves, value.kind, None, is_pointwise)

    def assigned(self, target: Value, value: Value) -> Value:
        """Return what an array holds after a write: the new value, with the array's own type and class."""
        return Value(target.type, value.node, value.leaves, target.kind, None, value.is_pointwise)

    def retyped(self, value: Value, dtype: DataType) -> Value:
        """Return a value that the body sees in a narrower dtype than the IR holds it in."""
        return Value(value.type._replace(dtype=dtype), value.node, value.leaves, value.kind, None, value.is_pointwise)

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
        return _result(node, DataType.INT64, [like])

    def _along(self, node: int, dtype: DataType, operand: Value) -> Value:
        of = ValueType(dtype, len(self.builder.nodes[node].shape), on_gpu=operand.type.on_gpu)
        return Value(of, node, operand.leaves, operand.kind, None, is_pointwise=False)

    def spans(self, value: Value, other: Value) -> bool:
        """Return whether another value broadcasts to this one's shape, whatever the sizes are."""
        if value.is_pointwise and other.is_pointwise:
            return other.leaves <= value.leaves
        own, others = (() if x.type.weak else self.builder.nodes[x.node].shape for x in (value, other))
        return broadcast_symbolic([own, others]) == own

    def axis_sources(self, value: Value) -> tuple[tuple[tuple[int, int], ...], ...]:
        """Return, for each axis of a value, the position and the axis of every leaf that broadcasts to it."""
        with self.lock:
            nodes = self.builder.nodes
            symbols = [
                (symbol, (position, axis))
                for node, (position, _) in self.inputs.items()
                for axis, symbol in enumerate(nodes[node].shape)
            ]
            return tuple(tuple(source for symbol, source in symbols if symbol & own) for own in nodes[value.node].shape)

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


def _result(node: int, dtype: DataType, operands: Sequence[Value], weakly_typed: bool = False) -> Value:
    rank, on_gpu = max(x.type.rank for x in operands), any(x.type.on_gpu for x in operands)
    leaves = frozenset().union(*(x.leaves for x in operands))
    kind = outermost([x.kind for x in operands if x.kind])
    is_pointwise = all(x.is_pointwise for x in operands)
    return Value(ValueType(dtype, rank, False, on_gpu, weakly_typed), node, leaves, kind, None, is_pointwise)
