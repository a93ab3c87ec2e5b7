"""The state of one trace: the program so far, the recipe, and what has been written."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, cast

import numpy as np

from pwgraph._core.dtypes import KIND, DataType, Kind, as_dtype, is_python_number, promote, scalar_dtype, widened
from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse import views
from pwgraph._fuse.recipe import Recipe, Slot
from pwgraph._fuse.recording import Recording, TorchRecording
from pwgraph._fuse.views import Place
from pwgraph._ir import Builder, ValueType
from pwgraph._ir.promotion import NUMPY_PROMOTION, Promotion
from pwgraph._ops import Op, ops
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import not_an_array, required_adapter
from pwgraph._spellings import context

_KEEP_BOOLS = frozenset({ops.ABS, ops.FLOOR, ops.CEIL, ops.TRUNC, ops.ROUND, ops.SIGN})


class Value(NamedTuple):
    """An operand: a value of the program, or a number that has not entered it yet."""

    typed: ValueType
    """As the function sees it. The program may hold it in a wider type."""
    ref: Any
    """The program's value; for a Python number, the number or its `Slot`."""
    shapers: frozenset[int] = frozenset()
    """The inputs whose shapes broadcast to its own."""


class Proxy:
    """What the function's body gets in place of an argument."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer


class NumberProxy(Proxy):
    def __init__(self, tracer: Tracer, slot: Slot, label: str | None) -> None:
        super().__init__(tracer)
        self._slot = slot
        self._label = label
        """The argument that it comes from; None if it comes from shapes alone."""


class ArrayProxy(Proxy):
    def __init__(self, tracer: Tracer, value: Value, place: Place | None = None) -> None:
        super().__init__(tracer)
        self._value = value
        self._place = place
        self._views: dict[Any, Any] = {}
        self._base: ArrayProxy | None = None
        """The array that it is detached from, and shares its elements with."""
        self._stays_array = False
        """Without axes it is still an array to NumPy, as `zeros_like` gives, and not a scalar."""


def current() -> Tracer:
    return cast(Tracer, context.current())


class Tracer(context.Context):
    follows_library = True

    def __init__(self, builder: Builder, recipe: Recipe, dialect: Promotion, array_class: type[ArrayProxy]) -> None:
        self.builder, self.recipe, self.promotion = builder, recipe, dialect
        self.inputs: dict[int, Slot] = {}
        """By the program's value."""
        self.written: dict[int, ArrayProxy] = {}
        self.recorded: set[int] = set()
        """The keys of `written` that autograd is to see written."""
        self.immutable = False
        """An argument's library has no in-place operators, so `x += y` means `x = x + y`."""
        self.library_class: type = np.ndarray
        """The class that results would have in the plain function."""
        self.is_torch = dialect.wraps_integers
        self._array_class = array_class
        self._recording = TorchRecording() if self.is_torch else Recording()
        self._constants: dict[int, ArrayProxy] = {}
        self._numbers: dict[tuple[int, DataType | None], int] = {}

    @property
    def is_pandas(self) -> bool:  # type: ignore[override]
        return hasattr(self.library_class, "iloc")

    def is_scalar(self, array: ArrayProxy) -> bool:
        """Whether NumPy would have a scalar here, which `+=` replaces and does not write."""
        return self.library_class is np.ndarray and not (array._value.typed.rank or array._place or array._stays_array)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = context.CURRENT.set(self)
        try:
            with self._recording.active():
                yield
        finally:
            context.CURRENT.reset(token)

    def type_of(self, operand: Any) -> ValueType:
        return self.value(operand).typed

    def copy(self, operand: Any) -> Any:
        value = self.value(operand)
        return self.cast(operand, value.typed.dtype) if value.typed.weak else self.wrap(value)

    def full_like(self, like: Any, operand: Any, dtype: DataType) -> Any:
        return self.spread(
            operand, self.detach(like) if self.is_torch and isinstance(like, ArrayProxy) else like, dtype
        )

    def as_array(self, result: Any, like: Any = None) -> Any:
        result._stays_array = like is None or (isinstance(like, ArrayProxy) and not self.is_scalar(like))
        return result

    def wrap(self, value: Value) -> Any:
        if not self._recording.is_on():
            value = self._detached(value)
        return self._array_class(self, value)

    def array_at(self, place: Place) -> Any:
        array = place.slot.example
        try:
            dtype, shape = required_adapter(array, "it").dtype_and_shape(array)
        except Error as error:
            raise type(error)(f"argument {place.label!r}: {error}") from None
        typed = ValueType(dtype, len(shape), on_gpu=getattr(array, "is_cuda", False) is True)
        ref = self._input(place.slot, typed, place.label)
        return self._array_class(self, Value(typed, ref, frozenset({ref})), place)

    def lift(self, operand: Any) -> Any:
        """A closed-over array as a proxy; anything else as it is."""
        if isinstance(operand, Proxy | np.generic) or not is_array(operand):
            return operand
        if id(operand) not in self._constants:
            if isinstance(operand, np.ndarray) and operand.dtype == object:
                raise GraphError(
                    "an operand is an array of objects, as NumPy makes from a number that is known only at run time. "
                    "Use the number itself, take a size as int(x.shape[0]), or name the argument in static=."
                )
            self._recording.check_closed_over(operand)
            slot = self.recipe.constant(operand)
            self._constants[id(operand)] = self.array_at(Place(slot, "a closed-over array", slot))
        return self._constants[id(operand)]

    def value(self, operand: Any) -> Value:
        operand = self.lift(operand)
        if isinstance(operand, Proxy) and operand._tracer is not self:
            raise GraphError("this value belongs to another trace of a fused function. Pass it as an argument.")
        if isinstance(operand, ArrayProxy):
            if operand._base is not None:
                return self._detached(self.value(operand._base))
            self._check_unshared(operand)
            return operand._value
        ref = operand._slot if isinstance(operand, NumberProxy) else operand
        example = ref.example if isinstance(ref, Slot) else ref
        if isinstance(example, np.generic):
            dtype = as_dtype(example.dtype)
            ref = self.recipe.derive(_item, ref) if isinstance(ref, Slot) else _item(example)
            if self.promotion.typed_scalars:
                return Value(ValueType(dtype), self.builder.astype(self._number(ref), dtype))
            example = _item(example)
        kind = scalar_dtype(example)
        if kind is None:
            raise GraphError(f"an operand is not a number, so it {not_an_array(example)}")
        return Value(ValueType(kind, weak=True), ref)

    def apply(self, op: Op, operands: Sequence[Any]) -> Any:
        values = [self.value(operand) for operand in operands]
        rule = op.type_rule(())
        tested = [port in rule.truth_ports for port in range(len(values))]
        ports = [value.typed for value, only_tested in zip(values, tested, strict=True) if not only_tested]
        dialect = NUMPY_PROMOTION if all(value.typed.weak for value in values) else self.promotion
        what = f"{op.function} of {' and '.join(str(value.typed.dtype) for value in values)}"
        try:
            common = dialect.common_dtype(op, rule, ports) if ports else DataType.BOOL
        except (TypeError, RuntimeError) as error:
            raise GraphError(f"{what} has no type in the arrays' library: {error}") from None
        if common is DataType.BOOL and op in _KEEP_BOOLS:
            return self.wrap(values[0])
        if KIND[common] not in rule.kinds:
            raise GraphError(f"{what} is not defined. Cast first.")
        compute = dialect.compute_dtype(op, ports, common)
        stored = result = DataType.BOOL if rule.boolean else common
        if self.least_float and KIND[common] is Kind.FLOAT and op is not ops.NEXTAFTER:
            compute = promote({compute, self.least_float})
            stored = stored if rule.boolean else compute
        exact = rule.by_value and KIND[compute] is not Kind.FLOAT
        refs = [self._ref(x, None if exact or skip else compute) for x, skip in zip(values, tested, strict=True)]
        return self._result(self.builder.cast(self.builder.apply(op, refs, compute), stored), result, values)

    def cast(self, operand: Any, target: DataType) -> Any:
        value = self.value(operand)
        if value.typed.weak and KIND[value.typed.dtype] > KIND[target]:
            value = self.value(self.cast(operand, value.typed.dtype))
        return self._result(self.builder.astype(self._ref(value, target), target), target, [value])

    def rounded(self, operand: Any) -> Any:
        """In the type that the function sees, unless it is to stay wide."""
        return operand if self.least_float else self.cast(operand, self.value(operand).typed.dtype)

    def spread(self, operand: Any, like: Any, target: DataType) -> Any:
        """`operand` in a type, broadcast against `like`."""
        result, other = self.cast(operand, target), self.value(like)
        value = result._value
        if other.shapers <= value.shapers:
            return result
        return self._result(self.builder.forward(ops.BROADCAST, value.ref, other.ref), target, [value, other])

    def detach(self, operand: ArrayProxy) -> Any:
        alias = self.wrap(self.value(operand))
        alias._base = operand if operand._base is None else operand._base
        return alias

    def write(self, target: Any, operand: Any, any_kind: bool = False) -> Any:
        """Gives the target, which holds the new value from now on."""
        target = self.lift(target)
        if not isinstance(target, ArrayProxy):
            raise GraphError(f"only an array can be written, got {type(target).__name__}.")
        if target._place and any(target._place.root is x._place.root for x in self._constants.values() if x._place):
            raise GraphError(
                "only arguments and results can be written, but this array is closed over, or was made once while the "
                "function was traced. Pass it as an argument, or make it with zeros_like(x) or full_like(x, value)."
            )
        old, value = self.value(target).typed, self.value(operand)
        new = value.typed
        if KIND[new.dtype] > KIND[old.dtype] and not any_kind:
            raise GraphError(f"a result of {new.dtype} cannot be written to {old.dtype}. Cast it first.")
        if new.rank > old.rank:
            raise GraphError(f"a result with {new.rank} axes cannot be written to an array with {old.rank}.")
        if not (self.least_float and new.dtype is old.dtype and target._value.shapers <= value.shapers):
            value = self.spread(operand, target, old.dtype)._value
        owner = target if target._base is None else target._base
        is_recorded = owner is target and self._recording.is_on()
        if not is_recorded:
            value = value._replace(ref=self.builder.forward(ops.STRAIGHT_THROUGH, value.ref, owner._value.ref))
        owner._value = value._replace(typed=old)
        if owner._place:
            self.written[id(owner)] = owner
            if is_recorded:
                self.recorded.add(id(owner))
        return target

    def view(self, base: ArrayProxy, function: Callable[[Any, Any], Any], selector: Slot, key: Any, text: str) -> Any:
        """`function(base, selector)` at call time. One key gives one proxy, so that a write to it is seen again."""
        place = base._place
        if place is None or id(base) in self.written:
            what = "a result" if place is None else f"{place.label!r} after a write to it"
            raise GraphError(
                f"taking {text} of {what} is not pointwise: only arguments can be indexed or transposed. "
                "Take the view of the arguments first, or of the fused function's result outside it."
            )
        if hasattr(place.slot.example, "iloc"):
            raise GraphError(f"{place.label!r} is a pandas object, indexed by label. Select outside the function.")
        if (function, key) not in base._views:
            slot, path = self.recipe.derive(function, place.slot, selector), (*place.path, (function, selector))
            base._views[function, key] = self.array_at(Place(slot, place.label + text, place.root, path))
        return base._views[function, key]

    def shape(self, array: ArrayProxy) -> Slot:
        slots = [array._place.slot] if array._place else [self.inputs[ref] for ref in sorted(array._value.shapers)]
        return self.recipe.derive(_shape if len(slots) == 1 else _joint_shape, *slots)

    def output(self, array: ArrayProxy) -> int:
        value = self.value(array)
        return self.builder.astype(value.ref, value.typed.dtype)

    def _detached(self, value: Value) -> Value:
        return value._replace(ref=self.builder.forward(ops.STOP_GRADIENT, value.ref))

    def _check_unshared(self, array: ArrayProxy) -> None:
        place = array._place
        for other in self.written.values() if place else ():
            theirs = other._place
            if place and theirs and other is not array and theirs.root.place == place.root.place:
                functions = [[function for function, _ in path] for path in (place.path, theirs.path)]
                selectors = [selector for _, selector in place.path + theirs.path]
                if self.recipe.guard(views.meet, self.recipe.derive(_shape, place.root), *functions, *selectors):
                    raise GraphError(
                        f"{place.label!r} is used after a write to {theirs.label!r}, which overlaps it. That is not "
                        "pointwise. Keep the new value in a variable and use that, or split the function in two."
                    )

    def _result(self, ref: int, dtype: DataType, operands: Sequence[Value]) -> Any:
        typed = ValueType(dtype, max(x.typed.rank for x in operands), on_gpu=any(x.typed.on_gpu for x in operands))
        return self.wrap(Value(typed, ref, frozenset().union(*(x.shapers for x in operands))))

    def _ref(self, value: Value, held_in: DataType | None) -> int:
        if not value.typed.weak:
            return int(value.ref)
        if held_in is None or held_in is DataType.BOOL:
            return self._number(value.ref)
        if not isinstance(value.ref, Slot):
            return self.builder.literal(self.promotion.coerce_scalar(value.ref, held_in))
        narrow = widened(held_in) is not held_in if KIND[held_in] is Kind.FLOAT else self.promotion.wraps_integers
        return self._number(value.ref, held_in if narrow else None)

    def _number(self, number: Any, held_in: DataType | None = None) -> int:
        if is_python_number(number):
            return self.builder.literal(number)
        key = number.place, held_in
        if key not in self._numbers:
            slot = self.recipe.derive(self.promotion.coerce_scalar, number, held_in) if held_in else number
            self._numbers[key] = self._input(
                slot, ValueType(scalar_dtype(slot.example) or DataType.INT64, weak=True), f"number {len(self._numbers)}"
            )
        return self._numbers[key]

    def _input(self, slot: Slot, of: ValueType, name: str) -> int:
        ref = self.builder.input(of, name)
        self.inputs[ref] = slot
        return ref


_item = operator.methodcaller("item")


def _shape(array: Any) -> Any:
    return array.shape if hasattr(array, "shape") else required_adapter(array, "it").dtype_and_shape(array)[1]


def _joint_shape(*arrays: Any) -> Any:
    if len({x.dims for x in arrays if hasattr(x, "dims")} - {()}) > 1:
        raise GraphError(
            "the shape of a result of xarray objects with different dimensions is not known while the function is "
            "traced. Take the sizes of the arguments."
        )
    return np.broadcast_shapes(*map(_shape, arrays))
