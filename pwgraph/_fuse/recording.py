"""Records the ops of one run of a fused function's body."""

from __future__ import annotations

import operator
from abc import abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.dtypes import DataType, as_dtype, number_dtype, promote, scalar_dtype
from pwgraph._core.errors import Error, GraphError
from pwgraph._core.scalars import Number
from pwgraph._core.shapes import Shape, axes_from_end
from pwgraph._fuse.leaves import Leaves, OfShapes, joint_shape, memory_overlap
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.pools import POOLS, STAND_IN_CLASSES
from pwgraph._fuse.rules import Rules
from pwgraph._fuse.subclasses import check_closed_over, lost
from pwgraph._fuse.tracked import Tracked
from pwgraph._fuse.values import Value
from pwgraph._fuse.wrappers.families import family_of
from pwgraph._fuse.wrappers.held import is_held, is_wrapper
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._ops import Op, ops
from pwgraph._ops.index_maps import IndexMap
from pwgraph._runtime import Adapter, adapter_of
from pwgraph._runtime.registry import not_an_array, required_adapter
from pwgraph._spellings import kinds
from pwgraph._spellings.context import CURRENT
from pwgraph._spellings.torch import plain_op

_NOT_IN_PLACE = {"inplace": False}
CLOSED_OVER = "a closed-over array"
NEEDS_PLAIN_ARRAY = (
    "this cannot be fused on a pandas, xarray or masked array, as it would lose the labels or the mask. Do it outside, "
    "or give it numpy.asarray of the array."
)
_NUMBER_DTYPES = {kind: number_dtype(kind()) for kind in (bool, int, float)}
_array, _number, _stop_gradient = Memo.array, Memo.number, Memo.stop_gradient


class Recording(Rules):
    """Stand-ins hold a `Value`. What else is known about one is kept here, under its id."""

    follows_library = True
    switched_grad = False
    """An op ran in another grad mode than the call started in."""
    has_constants = False
    """Every number is the same on each call that has this signature."""
    may_write = True
    """The body may write to the arrays that it makes or closes over, so one is copied when an op reads it."""
    may_write_numpys = False
    """It may write to the NumPy arrays that it makes, though to no tensor."""
    is_repeatable = True
    """The body has learnt nothing about the arrays but what the guards hold."""
    is_trial = False
    """The run may be thrown away and made again, so the body must get nothing real that it could change."""
    is_tangled = False
    """Some stand-in has been written, or shares its elements with another."""
    aliased: frozenset[int] = frozenset()
    """The arguments that the body can also reach by name. Each read takes a copy, and each write is made at once."""
    keeps_views = True
    """A view that is taken twice has one stand-in. That ends once an aliased tensor may be given other memory."""
    may_assign_data = False
    """The body may assign to a tensor's `.data`, which its earlier views do not follow."""
    wrappers: Any = None
    deferring: Any = None
    """The pandas or xarray object that has just left an operator to a stand-in on its right."""
    refusal: Error | None = None
    _in_formula = False

    def __init__(self, memo: Memo) -> None:
        self.memo = memo
        self.leaves = Leaves()
        self.stand_ins: list[Any] = []
        self.positions: dict[int, int] = {}
        """For a stand-in that is an array of the caller's, the position of that among the leaves."""
        self.labels: dict[int, str] = {}
        self.written: dict[int, Any] = {}
        """The stand-ins of the leaves that are to be written, by position."""
        self.notes: dict[Hashable, Any] = {}
        """Rarer facts, each under a word and an id or a position."""
        self.versions: list[tuple[Any, int]] = []

    def run(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Run a spelling. A refusal is remembered, so that the body's own `except` cannot swallow it."""
        try:
            if self.is_mixed and not self.is_settled:
                with self.following((*args, *kwargs.values()), is_settled=True):
                    return self.enter(function, *args, **kwargs)
            return function(*args, **kwargs) if CURRENT.get(None) is self else self.enter(function, *args, **kwargs)
        except Error as error:
            self.refusal = self.refusal or error
            raise
        except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
            self.refusal = GraphError(f"an operation cannot be fused with these arguments: {error}")
            raise self.refusal from error
        except Exception:  # The body may catch an IndexError, which no guard would find again.
            self.is_repeatable = False
            raise

    def within(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Like `run`, for work that a library does itself. Its errors stay as they are."""
        try:
            return self.enter(function, *args, **kwargs)
        except Error as error:
            self.refuse(error)

    def refuse(self, error: Error) -> NoReturn:
        self.refusal = self.refusal or error
        raise error

    def leaf(self, array: Any, label: str) -> Value:
        leaves, adapter = self.leaves, adapter_of(array)
        assert adapter is not None
        value = self.memo[_array, len(leaves), label, _type_of_leaf(adapter, array, label), type(array)]
        if adapter.is_swapped(array):
            value = self.memo[Memo.in_byte_order, value, True]
        self.labels[len(leaves)] = label
        leaves.append(array)
        return value

    def leaf_stand_in(self, array: Any, label: str) -> Any:
        stand_in = self.new(self.leaf(array, label))
        self.positions[id(stand_in)] = len(self.leaves) - 1
        return stand_in

    def new(self, value: Value) -> Any:
        pool = POOLS[value.kind]
        try:
            stand_in = pool.pop()
        except IndexError:
            stand_in = pool.make()
        stand_in._recording, stand_in._value = self, value
        self.stand_ins.append(stand_in)
        return stand_in

    def result(self, value: Value) -> Any:
        """Return the stand-in for a new value, which has no gradient if the body has turned those off."""
        if self.is_grad_enabled() != self.started_with_grad:
            value = self.memo[_stop_gradient, value] if self._stops_gradient() else value
        return self.new(value)

    def _stops_gradient(self) -> bool:
        self.switched_grad = True
        if self.started_with_grad:
            self.modes.check_not_in_function()
        return bool(
            self.started_with_grad and (self.modes.is_inference_mode_enabled() or not self.modes.has_tangents())
        )

    def check_detachable(self, stand_in: Any) -> None:
        """Refuse the `forward` of an autograd function that runs no op, and whose derivatives would be lost."""
        if self.started_with_grad and not self.is_grad_enabled() and self.modes.is_in_function():
            leaves = sorted(self.value(stand_in).leaves)
            if self.modes.has_tangents() or self.leaves.ask(any_requires_grad, *leaves):
                self.modes.check_not_in_function()

    def value(self, operand: Any) -> Value:
        kind = type(operand)
        if kind in STAND_IN_CLASSES:
            if operand._recording is not self:
                raise GraphError("this value belongs to another call of a fused function. Pass it as an argument.")
            value: Value = operand._value
            return self.keeping_rules(operand, self._current_value(operand)) if self.is_tangled else value
        dtype: Any = _NUMBER_DTYPES.get(kind)
        if dtype is None:
            return self._other_value(operand)
        if self._in_formula or (self.has_constants and not self.leaves.guards):
            return self.memo[Memo.literal, Number.of(operand)]
        self.leaves.append(operand)
        return self.memo[_number, len(self.leaves) - 1, dtype]

    def keeping_rules(self, stand_in: Any, value: Value) -> Value:
        """Return a value that is read or written through a stand-in, with the rules of that if both are tensors."""
        own = stand_in._value
        is_other = own.is_numpys != value.is_numpys and own.is_tensor and value.is_tensor
        return self.memo[Memo.converted, value, own.is_numpys] if is_other else value

    def _other_value(self, operand: Any) -> Value:
        if type(operand) is Tracked and type(operand._number) in _NUMBER_DTYPES:
            self.leaves.append(operand)
            return self.memo[_number, len(self.leaves) - 1, _NUMBER_DTYPES[type(operand._number)]]
        dtype: DataType | None
        if isinstance(operand, np.generic):
            dtype, number = as_dtype(operand.__class__), self.value(operand.item())
            return self.memo[Memo.cast, number, dtype, self.promotion] if self.promotion.typed_scalars else number
        if is_wrapper(operand):
            raise GraphError(NEEDS_PLAIN_ARRAY)
        if adapter_of(operand):
            value = self._closed_over(operand)
            return self._unless_written(len(self.leaves) - 1, value) if self.written else value
        if isinstance(operand, list | tuple) and self.promotion is NUMPY_PROMOTION:
            return self._closed_over(np.array(operand))
        if isinstance(operand, int | float):  # It is of a subclass, such as an IntEnum.
            return self.value(self._of_base_class(operand))
        if dtype := scalar_dtype(operand):
            self.is_repeatable = False
            self.leaves.append(operand)
            return self.memo[_number, len(self.leaves) - 1, dtype]
        raise GraphError(f"an operand is not a number, so it {not_an_array(operand)}")

    def _of_base_class(self, number: Any) -> Any:
        """To NumPy only Python's own classes are weak, and a number of a subclass has a dtype."""
        for hook in ("__array_ufunc__", "__array_priority__", "__torch_function__"):
            if hasattr(number.__class__, hook) and not issubclass(number.__class__, np.generic):
                raise lost(number.__class__, hook)
        plain = int(number) if isinstance(number, int) else float(number)
        return np.asarray(plain)[()] if self.promotion is NUMPY_PROMOTION else plain

    def _closed_over(self, array: Any) -> Value:
        """Add an array that is no argument. The kernel reads it later, so the body must not change it before then."""
        adapter = required_adapter(array, "it")
        kind: Any = type(array)
        check_closed_over(kind)
        self.adopt(adapter, is_argument=False)
        if kind is not np.ndarray and isinstance(array, np.ndarray):
            _type_of_leaf(adapter, array, CLOSED_OVER)  # A copy may be of the base class, which would pass.
        if not (self.may_write or (self.may_write_numpys and not adapter.modes)):
            if adapter.modes and (version := adapter.modes.version_of(array)) is not None:
                self.versions.append((array, version))
        elif not any(memory_overlap(array, self.leaves[position]) for position in self.written):
            array = adapter.snapshot(array)
        return self.leaf(array, CLOSED_OVER)

    @abstractmethod
    def _current_value(self, stand_in: Any) -> Value:
        """Return what a stand-in holds after the writes so far."""

    def sources(self, value: Value) -> set[int]:
        """Return the leaves that a value is computed from, taking a copy for the leaf that it was made of."""
        return {self.notes.get(("copy of", position), position) for position in value.leaves}

    @abstractmethod
    def _unless_written(self, position: int, value: Value) -> Value:
        """Return a leaf's value, or the new one if its very elements have been written through another leaf."""

    def type_of(self, operand: Any) -> ValueType:
        if type(operand) in STAND_IN_CLASSES:
            return operand._value.type  # type: ignore[no-any-return]
        if isinstance(operand, np.generic):
            typed = self.promotion.typed_scalars
            return ValueType(as_dtype(operand.__class__)) if typed else self.type_of(operand.item())
        if isinstance(operand, int | float) and operand.__class__ not in _NUMBER_DTYPES:
            return self.type_of(self._of_base_class(operand))
        if dtype := scalar_dtype(operand):
            return ValueType(dtype, weak=True)
        if isinstance(operand, list | tuple) and self.promotion is NUMPY_PROMOTION:
            operand = np.array(operand)
        if is_held(operand):
            raise GraphError(NEEDS_PLAIN_ARRAY)
        return required_adapter(operand, "an operand is not a number, so it").value_type(operand)

    def apply(self, op: Op, operands: Sequence[Any]) -> Any:
        return self.result(self.memo[op, self.promotion, self.state(), self.least_float, *map(self.value, operands)])

    def call_torch(self, name: str, general: Callable[..., Any], args: Sequence[Any], kwargs: Any) -> Any:
        """Record one of torch's functions. The commonest ones, which are a single op, take a short cut."""
        op = None if self.is_mixed or not args or type(args[0]) not in STAND_IN_CLASSES else plain_op(name)
        if op is None or len(args) != len(op.ports) or (kwargs and kwargs != _NOT_IN_PLACE) or self.is_autocasting():
            return self.run(general, *args, **(kwargs or {}))
        try:
            return self.result(self.memo[op, self.promotion, self.state(), self.least_float, *map(self.value, args)])
        except Error as error:
            self.refuse(error)

    def cast(self, operand: Any, dtype: DataType) -> Any:
        return self.result(self.memo[Memo.cast, self.value(operand), dtype, self.promotion])

    def copy(self, operand: Any) -> Any:
        return self.result(self.memo[Memo.copied, self._array_value(operand)])

    def full_like(self, like: Any, operand: Any, dtype: DataType) -> Any:
        filled, shape = self.memo[Memo.cast, self.value(operand), dtype, self.promotion], self.value(like)
        return self.result(
            self.memo[Memo.broadcast, filled, self.memo[_stop_gradient, shape] if shape.leaves else filled]
        )

    def rounded(self, operand: Any) -> Any:
        return operand if self.least_float else self.cast(operand, self.type_of(operand).dtype)

    def formula(self, function: Any, operands: Sequence[Any]) -> Any:
        """Record a whole formula with one lookup."""
        if not STAND_IN_CLASSES.issuperset(map(type, operands)) or self.is_grad_enabled() != self.started_with_grad:
            return function(*operands)
        values = list(map(self.value, operands))
        key = function, self.promotion, self.state(), self.least_float, *values
        value = self.memo.get(key)
        if value is None:
            before, self._in_formula = self._in_formula, True
            try:  # A formula must add no leaf, as a lookup would not. Reading a copied array again would.
                copies = self.aliased or "followed" in self.notes
                value = self.memo[key] = self.value(function(*(map(self.new, values) if copies else operands)))
            finally:
                self._in_formula = before
        return self.new(value)

    def with_gradient(self, operand: Any, surrogate: Any) -> Any:
        return self.result(self.memo[Memo.straight_through, self.value(operand), self.value(surrogate)])

    def lift(self, operand: Any) -> Any:
        if type(operand) in STAND_IN_CLASSES or isinstance(operand, np.generic) or not adapter_of(operand):
            return operand
        if family_of(operand):
            return self.wrapping().closed_over(operand)
        stand_in = self.new(self._closed_over(operand))
        self.positions[id(stand_in)] = len(self.leaves) - 1
        if self.leaves[-1] is not operand:
            self.notes["original", len(self.leaves) - 1] = operand
        return stand_in

    @abstractmethod
    def wrapping(self) -> Any:
        """Return the call's `Wrappers`, which are made when the first one is met."""

    def as_array(self, result: Any, like: Any = None) -> Any:
        if like is None or (type(like) in STAND_IN_CLASSES and not self.is_scalar(like)):
            self.notes["0-d", id(result)] = True
        return result

    def is_swapped(self, operand: Any) -> bool:
        return bool(self.value(operand).is_swapped)

    def in_byte_order(self, result: Any, is_swapped: bool) -> Any:
        if is_swapped and kinds.has_byte_order(result._value.kind):
            result._value = self.memo[Memo.in_byte_order, result._value, True]
        return result

    def is_scalar(self, stand_in: Any) -> bool:
        value = stand_in._value
        if value.type.rank or not (value.kind in (np.ndarray, None) or value.is_converted_tensor):
            return False
        return id(stand_in) not in self.positions and ("0-d", id(stand_in)) not in self.notes

    def kind_of(self, operand: Any) -> Any:
        return operand._value.kind if type(operand) in STAND_IN_CLASSES else type(operand)

    def is_autocasting(self) -> bool:
        return bool(self.modes and self.modes.is_autocasting())

    def is_callers(self, position: int) -> bool:
        """Return whether a leaf is an argument or a view of one."""
        return self.labels[self.leaves.root(position)] is not CLOSED_OVER

    def shape(self, stand_in: Any) -> Shape:
        stand_in._value.check_whole("the shape of")
        shape: Shape = self.leaves.ask(*self._shape_question(stand_in))
        return shape

    def ask_shapes(self, function: Callable[..., Any], *stand_ins: Any) -> Any:
        """Return a function of some shapes. The guard is on that alone, so it may hold for every batch size."""
        for stand_in in stand_ins:
            stand_in._value.check_whole("the shape of")
        questions = list(map(self._shape_question, stand_ins))
        rules = tuple([(question[0], len(question) - 1) for question in questions])
        return self.leaves.ask(OfShapes(function, rules), *[n for question in questions for n in question[1:]])

    def _shape_question(self, stand_in: Any) -> tuple[Any, ...]:
        """Return a function that gives a stand-in's shape, and the positions of the leaves that it takes."""
        position = self.positions.get(id(stand_in))
        return (joint_shape, position) if position is not None else self._shape_question_of(stand_in._value)

    def _shape_question_of(self, value: Value) -> tuple[Any, ...]:
        if value.is_pointwise:
            return joint_shape, *value.leaves
        rule = self.memo.shape_rule(value)
        return rule, *rule.positions

    def check_shape(self, operand: Any, expected: Sequence[Any], what: str) -> None:
        stand_in = self.lift(operand)
        sizes = tuple(size._pinned() if type(size) is Tracked else size for size in expected)
        if not self.ask_shapes(lambda shape: shape[max(len(shape) - len(sizes), 0) :] == sizes, stand_in):
            raise GraphError(f"{what}: expected a shape that ends in {sizes}, got {self.shape(stand_in)}.")

    def check_same_shape(self, operand: Any, other: Any, complaint: str) -> None:
        pair = self.lift(operand), self.lift(other)
        if not STAND_IN_CLASSES.issuperset(map(type, pair)):
            return
        first, second = map(self.value, pair)
        if self.memo.spans(first, second) and self.memo.spans(second, first):
            return
        if first.type.rank != second.type.rank or not (first.selection or self.ask_shapes(operator.eq, *pair)):
            raise GraphError(complaint)

    def remap(self, index_map: IndexMap, *operands: Any) -> Any:
        """Return a new array, which shares no memory with the operands."""
        values = [self._array_value(x) for x in operands]
        for value in values:
            value.check_whole("a view or a concatenation of")
        return self.result(self.memo[Memo.remap, index_map, *values])

    def reduce(self, op: Op, operand: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
        value = self._array_value(operand)
        checked = axes_from_end(axes, value.type.rank)
        if value.selection and op is ops.REDUCE_SUM and len(checked) == value.type.rank and not keepdims:
            return self._sum_selected(value)
        value.check_whole("this reduction of")
        return self.result(self.memo[Memo.reduce, op, value, checked, keepdims, self.least_float])

    def _sum_selected(self, value: Value) -> Any:
        """Adding -0.0 changes no sum, but one of no elements is +0.0."""
        assert value.selection
        whole, mask = self.new(self.memo[Memo.unselected, value]), self.new(value.selection.mask)
        dtype = value.type.dtype
        kept = self.apply(ops.BINARY_SELECT, [whole, self.cast(-0.0, dtype), mask])
        count = self.reduce(ops.REDUCE_SUM, self.cast(mask, DataType.INT64), None, False)
        return self.apply(
            ops.BINARY_SELECT, [self.reduce(ops.REDUCE_SUM, kept, None, False), self.cast(0, dtype), count]
        )

    def count(self, like: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
        value = self._whole_value(like)
        return self.new(self.memo[Memo.along, ops.COUNT, value, axes_from_end(axes, value.type.rank)])

    def indices(self, like: Any, axis: int) -> Any:
        return self.new(self.memo[Memo.indices, self._whole_value(like), axis])

    def unsqueeze(self, operand: Any, axes: Sequence[int]) -> Any:
        return self.result(self.memo[Memo.along, ops.UNSQUEEZE, self._whole_value(operand), tuple(axes)])

    def _whole_value(self, operand: Any) -> Value:
        value = self._array_value(operand)
        value.check_whole("this function of")
        return value

    def _array_value(self, operand: Any) -> Value:
        value = self.value(operand)
        return self.memo[Memo.cast, value, value.type.dtype, self.promotion] if value.type.weak else value

    def narrowed(self, operand: Any, dtype: DataType) -> Any:
        if self.least_float is None:
            return super().narrowed(operand, dtype)
        held = self.memo[Memo.cast, self.value(operand), promote({dtype, self.least_float}), self.promotion]
        return self.result(self.memo[Memo.retyped, held, dtype])

    def typed_as_jax(self, function: Callable[..., Any], result: Any, *operands: Any) -> Any:
        if not self.is_jax:
            return result
        values = map(self.value, (result, *operands))
        knows_last = function.__name__ in ("pow", "power") and self._is_known_number(operands[-1])
        return self.result(self.memo[Memo.typed_as, function, self.promotion, self.state(), knows_last, *values])

    def _is_known_number(self, operand: Any) -> bool:
        """JAX has another rule for the type of a power if it knows the value of the exponent."""
        if self.type_of(operand).rank:
            return False
        kind = self.kind_of(operand) or np.ndarray
        is_computed = kinds.is_jax(kind) and type(operand) in STAND_IN_CLASSES and id(operand) not in self.positions
        self.is_repeatable &= not is_computed  # The next call may be under another transform.
        return not self.promotion.is_traced(kind, is_computed)

    def autocasts(self, name: str, operand: Any) -> bool:
        return bool(self.modes and self.modes.autocasts_to_float32(name, self.type_of(operand).on_gpu))


def _type_of_leaf(adapter: Adapter, array: Any, label: str) -> ValueType:
    try:
        return adapter.value_type(array)
    except Error as error:
        raise type(error)(f"{label if label is CLOSED_OVER else f'argument {label!r}'}: {error}") from None


def any_requires_grad(*arrays: Any) -> bool:
    return any(kinds.is_tensor(type(x)) and x.requires_grad for x in arrays)
