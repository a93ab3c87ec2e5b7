"""What a spelling needs from the front end that it adds nodes to: a `Graph`, or a fused function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from pwgraph._core.dtypes import DataType, promote
from pwgraph._core.errors import GraphError
from pwgraph._ir import ValueType
from pwgraph._ir.promotion import Promotion
from pwgraph._ops import Op

CURRENT: ContextVar["Context"] = ContextVar("pwgraph.context")
CALL_HAS_ENDED = "this value belongs to a fused call that has ended. Return it from the function."
_NO_MEMORY_FORMAT = "a graph's tensors have no memory format. Declare the output's strides with set_stride."


class Context(ABC):
    promotion: Promotion
    follows_library = False
    """Results have the dtypes and the short cuts of the arrays' own library. A graph has rules of its own."""
    is_torch = is_jax = False
    least_float: DataType | None = None
    """Floating nodes compute in this dtype at least, and keep their results in it."""

    @abstractmethod
    def apply(self, op: Op, operands: Sequence[Any]) -> Any: ...

    @abstractmethod
    def cast(self, operand: Any, dtype: DataType) -> Any: ...

    @abstractmethod
    def type_of(self, operand: Any) -> ValueType: ...

    @abstractmethod
    def copy(self, operand: Any) -> Any:
        """Return an equal value that a write to the operand does not change."""

    @abstractmethod
    def full_like(self, like: Any, operand: Any, dtype: DataType) -> Any:
        """Return `operand` in a dtype, broadcast against `like`."""

    @abstractmethod
    def write(self, target: Any, operand: Any, any_kind: bool = False) -> Any:
        """Return the target, which holds the new value from now on."""

    @abstractmethod
    def reduce(self, op: Op, operand: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
        """Apply a reduction in the operand's own dtype. The axes are not checked yet, and None stands for all."""

    @abstractmethod
    def count(self, like: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Any:
        """Return how many elements such a reduction combines, as an int64 that broadcasts with its result."""

    @abstractmethod
    def indices(self, like: Any, axis: int) -> Any:
        """Return each element's index along an axis, as an int64. The last axis is -1."""

    def rank_of(self, operand: Any) -> int:
        return self.type_of(operand).rank

    def unsqueeze(self, operand: Any, axes: Sequence[int]) -> Any:
        """Add axes of size 1, at these places of the result. The last axis is -1."""
        raise GraphError("this function adds axes, which a graph's nodes cannot. Use it in a fused function.")

    def check_shape(self, operand: Any, expected: Sequence[int], what: str) -> None:  # noqa: B027
        """Raise unless the operand's last axes have these sizes, if that can be known now."""

    def check_same_shape(self, operand: Any, other: Any, complaint: str) -> None:  # noqa: B027
        """Raise unless two operands have one shape, if that can be known now."""

    @contextmanager
    def declaring(self) -> Iterator[None]:
        """Make each node's dtypes follow from its operands alone, whatever default types a graph has."""
        yield

    def narrowed(self, operand: Any, dtype: DataType) -> Any:
        """Return a formula's result, which was computed in a wider float, in its own dtype."""
        return operand if self.type_of(operand).dtype is dtype else self.cast(operand, dtype)

    def typed_as_jax(self, function: Callable[..., Any], result: Any, *operands: Any) -> Any:
        """Under JAX's rules, give a result the type of `function` of the operands. That may be weak."""
        return result

    def autocasts(self, name: str, operand: Any) -> bool:
        """Return whether torch's autocast now runs the op of this name in float32, on the operand's device."""
        return False

    def check_writes(self) -> None:  # noqa: B027
        """Raise if nothing can be written here. It is called before any node is added."""

    def is_same_array(self, first: Any, second: Any) -> bool:
        return first is second

    def lift(self, operand: Any) -> Any:
        """Return an array as something that has the front end's operators, and anything else as it is."""
        return operand

    def unchanged(self, operand: Any) -> Any:
        """Return the result of a function that has nothing to do, which in NumPy and torch is the operand itself."""
        return operand

    def keeps_memory(self, operand: Any, memory_format: Any) -> bool | None:
        """Return whether torch's `to` would make no copy for a memory format, or None if that is not known."""
        return None

    def uncertain_copy(self, operand: Any) -> Any:
        """Return a copy, where the library may return the operand itself."""
        return operand

    def contiguous(self, operand: Any) -> Any:
        """Return the operand, or a copy of it, with its elements in row-major order."""
        raise GraphError(_NO_MEMORY_FORMAT)

    def channels_last(self, operand: Any, memory_format: Any) -> Any:
        """Return the operand, or a copy of it, with its second axis innermost in memory."""
        raise GraphError(_NO_MEMORY_FORMAT)

    def detach(self, operand: Any) -> Any:
        """Return an alias through which no gradient flows."""
        return operand

    def with_gradient(self, operand: Any, surrogate: Any) -> Any:
        """Return `operand`, with the derivative of `surrogate`."""
        return operand

    def formula(self, function: Any, operands: Sequence[Any]) -> Any:
        """Call a function of arrays that has no effects, and whose own numbers are constants."""
        return function(*operands)

    def kind_of(self, operand: Any) -> Any:
        """Return the class that an operand has in the plain function."""
        return type(operand)

    def is_autocasting(self) -> bool:
        """Return whether torch's autocast is on for GPUs."""
        return False

    def as_array(self, result: Any, like: Any = None) -> Any:
        """Note that a result without axes is a 0-d array and not a NumPy scalar, unless `like` is a scalar."""
        return result

    def is_swapped(self, operand: Any) -> bool:
        """Return whether an operand has the other byte order than the machine's in the plain function."""
        return False

    def in_byte_order(self, result: Any, is_swapped: bool) -> Any:
        """Return a new result, after noting if it has that other byte order."""
        return result

    def rounded(self, operand: Any) -> Any:
        """Return a value that was computed within `widening` in its own dtype."""
        return operand

    @contextmanager
    def widening(self, dtype: DataType | None) -> Iterator[None]:
        """Make floating nodes compute in this dtype at least, and keep their results in it."""
        before = self.least_float
        self.least_float = promote({before, dtype}) if before and dtype else before or dtype
        try:
            yield
        finally:
            self.least_float = before

    @contextmanager
    def without_widening(self) -> Iterator[None]:
        """Compute in the operands' own dtypes, for a formula whose roundings are part of its definition."""
        before, self.least_float = self.least_float, None
        try:
            yield
        finally:
            self.least_float = before

    def enter(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Call a function with this as the current context."""
        token = CURRENT.set(self)
        try:
            return function(*args, **kwargs)
        finally:
            CURRENT.reset(token)

    run = enter


def current() -> Context:
    context = CURRENT.get(None)
    if context is None:
        raise GraphError(CALL_HAS_ENDED)
    return context
