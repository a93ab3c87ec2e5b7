"""The state of one trace: the program so far, the recipe, and what has been written."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from pwgraph._dtypes import KIND, DataType, Kind, data_type, is_python_number, promote, widened
from pwgraph._errors import Error, GraphError
from pwgraph._fuse import views
from pwgraph._fuse.dialects import NUMPY_DIALECT, NumpyDialect, TorchDialect, Typed
from pwgraph._fuse.recipe import Recipe, Slot
from pwgraph._fuse.recording import Recording, TorchRecording
from pwgraph._fuse.views import Place
from pwgraph._interop import is_array, number_kind, type_and_shape
from pwgraph._modes import RECORDS
from pwgraph._modes import PointwiseMode as M
from pwgraph._program import Node, Number, TensorSpec
from pwgraph._program.checks import checked_attributes
from pwgraph._program.derivative import DETACHED, UNRECORDED
from pwgraph._program.rewrite import Builder
from pwgraph._program.types import type_rule
from pwgraph._runtime.operands import not_an_array

_CURRENT: ContextVar[Tracer] = ContextVar("pwgraph.fuse")
_KEEP_BOOLS = frozenset({M.ABS, M.FLOOR, M.CEIL, M.TRUNC, M.ROUND, M.SIGN})


class Value(NamedTuple):
    """An operand: a value of the program, or a number that has not entered it yet."""

    typed: Typed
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
    tracer = _CURRENT.get(None)
    if tracer is None:
        raise GraphError("this value belongs to a fused function whose trace has ended. Return it from the function.")
    return tracer


class Tracer:
    def __init__(self, builder: Builder, recipe: Recipe, dialect: NumpyDialect, array_class: type[ArrayProxy]) -> None:
        self.builder, self.recipe, self.dialect = builder, recipe, dialect
        self.inputs: dict[int, Slot] = {}
        """By the program's value."""
        self.written: dict[int, ArrayProxy] = {}
        self.recorded: set[int] = set()
        """The keys of `written` that autograd is to see written."""
        self.immutable = False
        """An argument's library has no in-place operators, so `x += y` means `x = x + y`."""
        self.library_class: type = np.ndarray
        """The class that results would have in the plain function."""
        self.is_torch = isinstance(dialect, TorchDialect)
        self._array_class = array_class
        self._recording = TorchRecording() if self.is_torch else Recording()
        self._constants: dict[int, ArrayProxy] = {}
        self._numbers: dict[tuple[int, DataType | None], int] = {}
        self._least_float: DataType | None = None

    @property
    def is_pandas(self) -> bool:
        return hasattr(self.library_class, "iloc")

    def is_scalar(self, array: ArrayProxy) -> bool:
        """Whether NumPy would have a scalar here, which `+=` replaces and does not write."""
        return self.library_class is np.ndarray and not (array._value.typed.rank or array._place or array._stays_array)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            with self._recording.active():
                yield
        finally:
            _CURRENT.reset(token)

    @contextmanager
    def widening(self, element: DataType | None) -> Iterator[None]:
        """Floating nodes compute in this type at least, and are not rounded back."""
        before = self._least_float
        self._least_float = promote({before, element}) if before and element else before or element
        try:
            yield
        finally:
            self._least_float = before

    def wrap(self, value: Value) -> Any:
        if not self._recording.is_on():
            value = self._detached(value)
        return self._array_class(self, value)

    def array_at(self, place: Place) -> Any:
        array = place.slot.example
        try:
            element, shape = type_and_shape(array)
        except Error as error:
            raise type(error)(f"argument {place.label!r}: {error}") from None
        ref = self._input(place.slot, TensorSpec(place.label, data_type=element))
        typed = Typed(element, len(shape), on_gpu=getattr(array, "is_cuda", False) is True)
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
            element = data_type(example.dtype)
            ref = self.recipe.derive(_item, ref) if isinstance(ref, Slot) else _item(example)
            if self.dialect.typed_scalars:
                return Value(Typed(element), self.builder.cast(self._number(ref), element))
            example = _item(example)
        kind = number_kind(example)
        if kind is None:
            raise GraphError(f"an operand is not a number, so it {not_an_array(example)}")
        return Value(Typed(kind, weak=True), ref)

    def apply(self, mode: M, operands: Sequence[Any], attributes: dict[str, Any]) -> Any:
        values = [self.value(operand) for operand in operands]
        settings = checked_attributes(mode, attributes)
        rule = type_rule(Node(mode, (), settings))
        tested = [port in rule.truth_ports for port in range(len(values))]
        ports = [value.typed for value, only_tested in zip(values, tested, strict=True) if not only_tested]
        dialect = NUMPY_DIALECT if all(value.typed.weak for value in values) else self.dialect
        what = f"{RECORDS[mode].function} of {' and '.join(str(value.typed.data_type) for value in values)}"
        try:
            common = dialect.common_type(mode, rule, ports) if ports else DataType.BOOL
        except (TypeError, RuntimeError) as error:
            raise GraphError(f"{what} has no type in the arrays' library: {error}") from None
        if common is DataType.BOOL and mode in _KEEP_BOOLS:
            return self.wrap(values[0])
        if KIND[common] not in rule.kinds:
            raise GraphError(f"{what} is not defined. Cast first.")
        compute = dialect.compute_type(mode, ports, common)
        stored = result = DataType.BOOL if rule.boolean else common
        if self._least_float and KIND[common] is Kind.FLOAT and mode is not M.NEXTAFTER:
            compute = promote({compute, self._least_float})
            stored = stored if rule.boolean else compute
        exact = rule.by_value and KIND[compute] is not Kind.FLOAT
        refs = [self._ref(x, None if exact or skip else compute) for x, skip in zip(values, tested, strict=True)]
        return self._result(self.builder.apply(mode, refs, compute, stored, settings), result, values)

    def cast(self, operand: Any, target: DataType) -> Any:
        value = self.value(operand)
        if value.typed.weak and KIND[value.typed.data_type] > KIND[target]:
            value = self.value(self.cast(operand, value.typed.data_type))
        return self._result(self.builder.cast(self._ref(value, target), target), target, [value])

    def rounded(self, operand: Any) -> Any:
        """In the type that the function sees, unless it is to stay wide."""
        return operand if self._least_float else self.cast(operand, self.value(operand).typed.data_type)

    def spread(self, operand: Any, like: Any, target: DataType) -> Any:
        """`operand` in a type, broadcast against `like`."""
        result, other = self.cast(operand, target), self.value(like)
        value = result._value
        if other.shapers <= value.shapers:
            return result
        return self._result(self.builder.spread(value.ref, other.ref, target), target, [value, other])

    def detach(self, operand: ArrayProxy) -> Any:
        alias = self.wrap(self.value(operand))
        alias._base = operand if operand._base is None else operand._base
        return alias

    def write(self, target: Any, operand: Any, any_kind: bool = False) -> Any:
        """Gives the target, which holds the new value from now on."""
        target = self.lift(target)
        if not isinstance(target, ArrayProxy):
            raise GraphError(f"only an array can be written, but {type(target).__name__} came.")
        if target._place and any(target._place.root is x._place.root for x in self._constants.values() if x._place):
            raise GraphError(
                "only arguments and results can be written, but this array is closed over, or was made once while the "
                "function was traced. Pass it as an argument, or make it with zeros_like(x) or full_like(x, value)."
            )
        old, value = self.value(target).typed, self.value(operand)
        new = value.typed
        if KIND[new.data_type] > KIND[old.data_type] and not any_kind:
            raise GraphError(f"a result of {new.data_type} cannot be written to {old.data_type}. Cast it first.")
        if new.rank > old.rank:
            raise GraphError(f"a result with {new.rank} axes cannot be written to an array with {old.rank}.")
        if not (self._least_float and new.data_type is old.data_type and target._value.shapers <= value.shapers):
            value = self.spread(operand, target, old.data_type)._value
        owner = target if target._base is None else target._base
        is_recorded = owner is target and self._recording.is_on()
        if not is_recorded:
            stored, refs = self.builder.type_of(value.ref), (value.ref, owner._value.ref, Number.of(True))
            node = Node(M.BINARY_SELECT, refs, (), stored, UNRECORDED, TensorSpec(data_type=stored))
            value = value._replace(ref=self.builder.add(node))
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
        return self.builder.cast(value.ref, value.typed.data_type)

    def _detached(self, value: Value) -> Value:
        stored = self.builder.type_of(value.ref)
        node = Node(M.IDENTITY, (value.ref,), (), stored, DETACHED, TensorSpec(data_type=stored))
        return value._replace(ref=self.builder.add(node))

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

    def _result(self, ref: int, element: DataType, operands: Sequence[Value]) -> Any:
        typed = Typed(element, max(x.typed.rank for x in operands), on_gpu=any(x.typed.on_gpu for x in operands))
        return self.wrap(Value(typed, ref, frozenset().union(*(x.shapers for x in operands))))

    def _ref(self, value: Value, held_in: DataType | None) -> int | Number:
        if not value.typed.weak:
            return int(value.ref)
        if held_in is None or held_in is DataType.BOOL:
            return self._number(value.ref)
        if not isinstance(value.ref, Slot):
            return Number.of(self.dialect.held(value.ref, held_in))
        narrow = widened(held_in) is not held_in if KIND[held_in] is Kind.FLOAT else self.dialect.wraps_integers
        return self._number(value.ref, held_in if narrow else None)

    def _number(self, number: Any, held_in: DataType | None = None) -> int | Number:
        if is_python_number(number):
            return Number.of(number)
        key = number.place, held_in
        if key not in self._numbers:
            slot = self.recipe.derive(self.dialect.held, number, held_in) if held_in else number
            self._numbers[key] = self._input(slot, TensorSpec(f"number {len(self._numbers)}"))
        return self._numbers[key]

    def _input(self, slot: Slot, spec: TensorSpec) -> int:
        ref = self.builder.input(spec)
        self.inputs[ref] = slot
        return ref


_item = operator.methodcaller("item")


def _shape(array: Any) -> Any:
    return array.shape if hasattr(array, "shape") else type_and_shape(array)[1]


def _joint_shape(*arrays: Any) -> Any:
    if len({x.dims for x in arrays if hasattr(x, "dims")} - {()}) > 1:
        raise GraphError(
            "the shape of a result of xarray objects with different dimensions is not known while the function is "
            "traced. Take the sizes of the arguments."
        )
    return np.broadcast_shapes(*map(_shape, arrays))
