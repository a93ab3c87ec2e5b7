"""What a fused function's body gets in place of an array. It answers as the array would, or refuses."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.errors import Error, GraphError
from pwgraph._fuse import attributes, conversions, indexing, mixing, numpy_calls, operators, rearranging
from pwgraph._fuse.bytecode import is_library
from pwgraph._fuse.callees import callee_in, callee_name_in, classes_tested_in
from pwgraph._fuse.namespaces import namespace_method
from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._fuse.recording import Recording
from pwgraph._fuse.values import Value
from pwgraph._fuse.wrappers import calls
from pwgraph._fuse.wrappers.held import has_wrapper, is_wrapper
from pwgraph._fuse.wrappers.operations import UFUNC_OF_OPERATOR
from pwgraph._ops import BY_NAME, Op, ops
from pwgraph._spellings import formulas, kinds
from pwgraph._spellings.context import CURRENT
from pwgraph._spellings.symbolic import Symbolic, apply_operator

_NUMBERS, _SEQUENCES = (int, float), (list, tuple)
_OPERATOR_OF_OP = {
    op: name
    for op in BY_NAME.values()
    for name, ufunc in UFUNC_OF_OPERATOR.items()
    if ufunc.__name__ in op.spellings(op.numpy)
} | {ops.POW: "pow"}
_DYNAMOS_TRACER = ("torch._dynamo.convert_frame", "torch._dynamo.variables")
_COMPILED_CALLEE = (
    "a function or module under torch.compile cannot be called within a fused function. Call the plain one, and "
    "compile around the fused function."
)
_UNKNOWN_CLASSES = (
    "under a transform of JAX's, isinstance of an array needs its classes written out. Assign them to a variable first."
)
_ASSIGNED_TO_PANDAS = "a result cannot be assigned into a pandas object that is no argument. Pass that as an argument."
_TENSOR_OF_LIST = (
    "a tensor cannot be made from a list of results, whose values are computed after a fused function's body has run. "
    "Use torch.stack."
)


def class_that_defers(frame: FrameType, stand_in: Any) -> Any:
    """If a library is deciding whether to leave an operator to its right operand, return a class that makes it.

    For Dask and JAX that is the stand-in's own. xarray defers to a Dataset.
    """
    if frame.f_code.co_name == "__instancecheck__" and frame.f_back:
        frame = frame.f_back
    name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
    if module.startswith("pandas."):
        _check_not_assigned(frame, stand_in)
    if name == "_binary_op" and module in ("xarray.core.dataarray", "xarray.core.variable"):
        stand_in._recording.deferring = frame.f_locals["self"]
        return sys.modules["xarray"].Dataset
    is_jax = module == "jax._src.numpy.array_methods" and name.startswith(("_operator_", "deferring_binary_op"))
    return type(stand_in) if is_jax or name == "is_valid_array_type" else None


def _class_of_tracer(frame: FrameType, kind: Any) -> Any:
    """Return the tracer's class or `jax.Array`, whichever is being tested, or None if that cannot be told.

    A tracer counts as a `jax.Array` by its real type, and no class can derive from both.
    """
    tested, array = classes_tested_in(frame), sys.modules["jax"].Array
    if tested is None and not is_library(frame.f_globals.get("__name__")):
        return None
    return array if any(x is array for x in tested or ()) else kind


def _check_not_assigned(frame: FrameType | None, stand_in: Any) -> None:
    """pandas would keep a stand-in as a column or an item, and its object would be of no use after the refusal."""
    while frame and frame.f_globals.get("__name__", "").startswith("pandas."):
        if frame.f_code.co_name in ("__setitem__", "insert"):
            stand_in._recording.refuse(GraphError(_ASSIGNED_TO_PANDAS))
        frame = frame.f_back


def _arithmetic(op: Op, reflected: bool = False) -> Callable[[StandIn, Any], Any]:
    """Return a quicker form of `Symbolic`'s operator, for the commonest ops."""

    def method(self: StandIn, other: Any) -> Any:
        r = self._recording
        a, b = (other, self) if reflected else (self, other)
        is_usual = type(other) in STAND_IN_CLASSES or type(other) in _NUMBERS
        if not is_usual:
            r.meet(other)
        if r.is_mixed or (not is_usual and (issubclass(type(other), _SEQUENCES) or is_wrapper(other))):
            return self._operator(op, a, b)
        try:
            return r.result(r.memo[op, r.promotion, r.state(), r.least_float, r.value(a), r.value(b)])
        except Error as error:
            r.refusal = r.refusal or error
            raise

    return method


def _equality(op: Op) -> Callable[[StandIn, Any], Any]:
    def method(self: StandIn, other: Any) -> Any:
        is_operand = other is not None and not issubclass(type(other), str)
        return (
            self._operator(op, self, other) if is_operand else self._recording.run(operators.equality, op, self, other)
        )

    return method


def _in_place(op: Op) -> Callable[[StandIn, Any], Any]:
    def method(self: StandIn, other: Any) -> Any:
        if is_wrapper(other):
            return self._recording.within(calls.in_place, _OPERATOR_OF_OP[op], self, other)
        self._recording.meet(other)
        return self._recording.run(operators.in_place, op, self, other)

    return method


def _needs_values(what: str, way_out: str) -> Callable[..., NoReturn]:
    message = f"{what} needs an array's values, and a fused function's body runs before those are computed. {way_out}"
    return lambda self, *args, **kwargs: self._recording.refuse(GraphError(message))


def _computed(x: Any) -> Any:
    return indexing.current().computed(x)


class StandIn(Symbolic):
    __slots__ = ()
    _recording: Recording
    _value: Value

    def _context(self) -> Recording:
        return self._recording

    def _operator(self, op: Op, *operands: Any) -> Any:
        if any(map(is_wrapper, operands)):
            return self._recording.within(calls.python_operator, _OPERATOR_OF_OP[op], *operands)
        if self._recording.is_settled:  # It is a step of a formula, and no library's operator.
            return self._recording.run(apply_operator, op, *operands)
        for operand in operands:
            self._recording.meet(operand)
        return self._recording.run(operators.operator, op, *operands)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        is_operator = mixing.comes_from_operator(ufunc, inputs, sys._getframe(1))
        if has_wrapper((*inputs, *options.values())):
            return self._recording.within(calls.call_ufunc, ufunc, method, inputs, options, is_operator)
        for operand in inputs:
            self._recording.meet(operand)
        return self._recording.run(numpy_calls.call_ufunc, ufunc, method, inputs, options, is_operator)

    def __array_function__(self, function: Any, types: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if has_wrapper((*args, *kwargs.values())):
            return self._recording.within(calls.call_function, function, args, kwargs)
        for operand in (*args, *kwargs.values()):
            self._recording.meet(operand)
        return self._recording.run(numpy_calls.call_function, function, args, kwargs)

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None) -> Any:
        """Take a tensor's operator whose right operand is this stand-in for another library's array."""
        if len(args) != 2 or type(args[1]) is not cls:
            return super().__torch_function__(function, types, args, kwargs)
        recording = args[1]._recording
        recording.meet(args[0])
        return recording.run(mixing.call_torch, function, args, kwargs or {})

    __add__, __radd__ = _arithmetic(ops.ADD), _arithmetic(ops.ADD, reflected=True)
    __sub__, __rsub__ = _arithmetic(ops.SUB), _arithmetic(ops.SUB, reflected=True)
    __mul__, __rmul__ = _arithmetic(ops.MUL), _arithmetic(ops.MUL, reflected=True)
    __truediv__ = _arithmetic(ops.DIV)
    __eq__, __ne__ = _equality(ops.CMP_EQ), _equality(ops.CMP_NEQ)
    __iadd__, __isub__, __imul__ = _in_place(ops.ADD), _in_place(ops.SUB), _in_place(ops.MUL)
    __itruediv__, __ifloordiv__ = _in_place(ops.DIV), _in_place(ops.FLOOR_DIV)
    __imod__, __ipow__ = _in_place(ops.FLOOR_MOD), _in_place(ops.POW)
    __iand__, __ior__, __ixor__ = _in_place(ops.BITWISE_AND), _in_place(ops.BITWISE_OR), _in_place(ops.BITWISE_XOR)
    __ilshift__, __irshift__ = _in_place(ops.BITWISE_LEFT_SHIFT), _in_place(ops.BITWISE_RIGHT_SHIFT)

    def __bool__(self) -> bool:
        answer: bool | None = self._recording.run(operators.known_truth, self)
        return self._refuse_truth() if answer is None else answer

    _refuse_truth = _needs_values(
        "an `if`, `and`, `or`, `min`, `max` or a lookup in a dict",
        "Choose by element with pwgraph.where(condition, x, y), and combine conditions with & | ~. "
        "Make a lookup such as state[p] outside, and pass what it finds.",
    )
    __float__ = __int__ = __index__ = __complex__ = __contains__ = _needs_values(
        "a conversion to a Python number", "Use pwgraph's, NumPy's or torch's functions in place of math's."
    )
    __array__ = __dlpack__ = __reduce_ex__ = _needs_values(
        "a conversion to a NumPy array, or to bytes,",
        "np.asarray and np.array work only where the body, or a function of its package that it calls by name, calls "
        "them by name. To fill an array, start from np.zeros_like(x). To change the type, use .astype().",
    )

    def __matmul__(self, other: Any) -> NoReturn:
        self._recording.refuse(formulas.not_pointwise("a matrix product"))

    __rmatmul__ = __imatmul__ = __matmul__

    def __pos__(self) -> Any:
        is_itself = self._value.is_tensor or kinds.is_dask(self._value.kind)
        return self if is_itself else self._operator(ops.IDENTITY, self)

    def __divmod__(self, other: Any) -> Any:
        if is_wrapper(other):
            return self._recording.within(calls.python_operator, "divmod", self, other)
        return super().__divmod__(other)

    def __rdivmod__(self, other: Any) -> Any:
        if is_wrapper(other):
            return self._recording.within(calls.python_operator, "divmod", other, self)
        return super().__rdivmod__(other)

    def __round__(self, decimals: int | None = None) -> Any:
        if decimals is None and self._recording.is_scalar(self):
            return int(self)
        rounded = self.round(decimals=decimals or 0)
        return rounded.astype(int) if decimals is None and kinds.is_jax(self._value.kind) else rounded

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        return self._recording.run(attributes.deep_copy, self, memo)

    def __copy__(self) -> Any:
        return self._recording.run(attributes.shallow_copy, self)

    def __getitem__(self, index: Any) -> Any:
        if has_wrapper((index,)):
            index = self._recording.within(calls.plain_index, self, index)
        return self._recording.run(indexing.get_item, self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if has_wrapper((index, value)):
            index, value = self._recording.within(calls.assigned, self, index, value)
        self._recording.run(conversions.set_item, self, index, value)

    def __len__(self) -> int:
        if not self._value.type.rank:
            callee = callee_in(sys._getframe(1))
            if callee is not len and (self._value.is_tensor or "tensor" in getattr(callee, "__name__", "").lower()):
                self._recording.refuse(GraphError(_TENSOR_OF_LIST))  # torch takes a stand-in for a sequence.
            raise TypeError("a 0-d array has no length")
        if self._value.type.rank > 1 and callee_name_in(sys._getframe(1)) == "shuffle":  # NumPy would swap two views.
            self._recording.refuse(formulas.not_pointwise("shuffle"))
        return int(self._recording.run(indexing.size_along, self, 0))

    def __iter__(self) -> Iterator[Any]:
        if not self._value.type.rank:
            raise TypeError("a 0-d array cannot be iterated over")
        if self._value.is_tensor:
            return iter(tuple(self._recording.run(rearranging.unbind, self)))
        count = self._recording.run(rearranging.unpacked_size, self)
        return map(self.__getitem__, range(count))  # An element is read only when the loop reaches it.

    def __hash__(self) -> int:
        """Hash as the array does. A lookup that would find the array then compares values, which is refused."""
        recording = self._recording
        if recording.is_scalar(self):  # It hashes by its value.
            self._refuse_truth()
        if self._value.kind.__hash__ is None:
            raise TypeError(f"unhashable type: {self._value.kind.__name__!r}")
        position = recording.positions.get(id(self))
        recording.is_repeatable = False
        return id(self) if position is None or not self._value.is_tensor else hash(recording.leaves[position])

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """The class that `isinstance` and `match` see."""
        recording, value = self._recording, self._value
        caller = sys._getframe(1)
        if not isinstance(recording, Recording):
            return type(self)
        if deferring := class_that_defers(caller, self):
            return deferring
        if caller.f_globals.get("__name__", "").startswith(_DYNAMOS_TRACER):  # It would go on to trace the recorder.
            recording.refuse(GraphError(_COMPILED_CALLEE))
        if kinds.is_jax(value.kind) and not issubclass(value.kind, sys.modules["jax"].Array):
            return _class_of_tracer(caller, value.kind) or recording.refuse(GraphError(_UNKNOWN_CLASSES))
        if recording.is_scalar(self) and not value.is_tensor:
            return value.type.dtype.numpy.type
        return value.kind or np.ndarray

    def __getattr__(self, name: str) -> Any:
        return self._recording.run(attributes.attribute, self, name)

    @property
    def __array_namespace__(self) -> Any:
        """It gives pwgraph's functions for arrays that have no namespace, but `hasattr` answers as they would."""
        kind = self._value.kind or np.ndarray
        if not hasattr(kind, "__array_namespace__") and callee_in(sys._getframe(1)) in (hasattr, getattr):
            raise AttributeError("__array_namespace__")
        return namespace_method(kind)

    def __repr__(self) -> str:
        recording = self._recording
        if isinstance(recording, Recording) and CURRENT.get(None) is recording:
            return repr(recording.run(_computed, self))
        return f"<a stand-in for an array of {self._value.type.dtype} with {self._value.type.rank} axes>"

    def __str__(self) -> str:
        return str(self._recording.run(_computed, self))

    def __format__(self, specification: str) -> str:
        return format(self._recording.run(_computed, self), specification)


class _WithDict:
    """It gives a class a dict for its instances."""


class OpenStandIn(StandIn, _WithDict):
    """It takes any attribute, which is refused when the call ends. `vars` of it gives the array's own."""

    _own_dict = vars(_WithDict)["__dict__"]
    __dict__ = property(lambda self: self._recording.run(attributes.instance_dict, self))


class ArrayStandIn(StandIn):
    """Like a plain NumPy array, it raises `AttributeError` for a new attribute, which code for pandas relies on."""

    __slots__ = ("__weakref__", "_recording", "_value")
    __buffer__ = StandIn.__array__


def forwarded(name: str) -> property:
    """Return an attribute that the array can be given and its stand-in cannot."""

    def refuse(self: StandIn, value: Any) -> None:
        if name == "grad" and value is not None and value is self.__getattr__(name):
            return  # `p.grad *= c` has written already.
        self._recording.refuse(GraphError(f"assigning to an array's .{name} cannot be fused. Do it outside."))

    return property(lambda self: self.__getattr__(name), refuse)


for _name in ("shape", "dtype", "strides", "real", "imag", "flat"):
    setattr(ArrayStandIn, _name, forwarded(_name))

STAND_IN_CLASSES.update((OpenStandIn, ArrayStandIn))
