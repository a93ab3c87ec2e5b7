"""`Tensor`: a value of a graph, with cuDNN's setters and Python's operators."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeAlias

from pwgraph._dtypes import DataType, TypeLike, is_python_number, optional_data_type
from pwgraph._errors import GraphError
from pwgraph._graph.draft import Draft, Entry
from pwgraph._graph.inference import known_dim, known_type
from pwgraph._interop import is_array
from pwgraph._modes import RECORDS, PointwiseMode
from pwgraph._program import Attributes, Number
from pwgraph._program.checks import checked_dim, checked_name, checked_stride, checked_uid
from pwgraph._runtime.operands import not_an_array

Operand: TypeAlias = Any
"""A `Tensor`, a Python number or an array."""

M = PointwiseMode


def add_node(
    draft: Draft,
    mode: PointwiseMode,
    operands: tuple[Operand, ...],
    name: str = "",
    compute_data_type: TypeLike = None,
    attributes: Attributes = (),
) -> Tensor:
    """A node that is refused leaves the graph as it was."""
    entry = Entry()
    entry.mode = mode
    entry.attributes = attributes
    if name != "":
        entry.node_name = checked_name(name, "a node")
    if compute_data_type is not None:
        entry.compute_data_type = optional_data_type(compute_data_type)
    for port, operand in enumerate(operands):
        if not (operand._draft is draft if isinstance(operand, Tensor) else _is_data(operand)):
            record = RECORDS[mode]
            where = f"{record.function}{f' {name!r}' if name else ''}: {record.ports[port]}"
            if isinstance(operand, Tensor):
                raise GraphError(f"{where} is {operand._label()}, a tensor of another graph. Build it in this one.")
            raise GraphError(f"{where} is not a tensor or a number, so it {not_an_array(operand)}")
    entry.operands = tuple(
        [
            x._entry if isinstance(x, Tensor) else Number.of(x) if is_python_number(x) else draft.bind(x)
            for x in operands
        ]
    )
    draft.add_node(entry)
    return Tensor(draft, entry)


def _is_data(value: object) -> bool:
    return is_python_number(value) or is_array(value)


def _binary(mode: PointwiseMode) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: self._operator(mode, self, other)


def _reflected(mode: PointwiseMode) -> Callable[[Tensor, Operand], Tensor]:
    return lambda self, other: self._operator(mode, other, self)


def _unary(mode: PointwiseMode) -> Callable[[Tensor], Tensor]:
    return lambda self: self._operator(mode, self)


class Tensor:
    """An input of a graph, or a node's result. Its graph makes it.

    Operators add nodes: `%` is FLOOR_MOD, `//` is FLOOR_DIV and `==` is CMP_EQ. `& | ^ ~` are logical on bool and
    bitwise on integers. Each setter returns the tensor.
    """

    __slots__ = ("__weakref__", "_draft", "_entry")
    __array_ufunc__ = None  # so that `array + tensor` comes here
    __array_priority__ = 1000

    def __init__(self, draft: Draft, entry: Entry) -> None:
        self._draft = draft
        self._entry = entry
        entry.handle = weakref.ref(self)

    def set_output(self, is_output: bool = True) -> Tensor:
        """Make it an output. Where none is marked, the outputs are the results that no node reads."""
        if is_output and self._entry.mode is None:
            raise GraphError(f"{self._label()} is an input, so it cannot be an output. Mark graph.identity() of it.")
        self._draft.mark(self._entry, bool(is_output))
        return self

    def set_is_virtual(self, is_virtual: bool) -> Tensor:
        """For a result, the opposite of `set_output`."""
        if self._entry.mode is not None:
            return self.set_output(not is_virtual)
        if is_virtual:
            raise GraphError(f"{self._label()} is an input, so it cannot be virtual: only results can.")
        return self

    def set_data_type(self, data_type: TypeLike) -> Tensor:
        """An input must have this type; a result is converted to it."""
        return self._declare(data_type=optional_data_type(data_type))

    def set_dim(self, dim: Iterable[int | None] | None) -> Tensor:
        """Declare the shape, which is then checked. None leaves a size free."""
        return self._declare(dim=checked_dim(dim, self._owner()))

    def set_stride(self, stride: Iterable[int] | None) -> Tensor:
        """Lay out an output that the graph allocates, in elements. An array that is passed keeps its own strides."""
        return self._declare(stride=checked_stride(stride, self._owner()))

    def set_name(self, name: str) -> Tensor:
        """Name it, for variant packs, keyword arguments and messages."""
        return self._declare(name=checked_name(name, "a tensor"))

    def set_uid(self, uid: int) -> Tensor:
        """Give it a number by which a variant pack can refer to it."""
        self._declare(uid=checked_uid(uid, self._owner()))
        self._entry.uid_is_automatic = False
        return self

    def set_is_pass_by_value(self, is_pass_by_value: bool) -> Tensor:
        """Let a one-element host array of any rank accompany GPU arrays as this input."""
        if is_pass_by_value and self._entry.mode is not None:
            raise GraphError(f"{self._label()} is a result, so it cannot be passed by value: only inputs can.")
        return self._declare(is_pass_by_value=bool(is_pass_by_value))

    def get_data_type(self) -> DataType | None:
        """Its type, where that follows from the declarations and the bound arrays."""
        return known_type(self._draft, self._entry)

    def get_dim(self) -> list[int | None] | None:
        """Its shape, as far as that follows from the declarations and the bound arrays."""
        dim = known_dim(self._draft, self._entry)
        return None if dim is None else list(dim)

    def get_stride(self) -> list[int] | None:
        """Its declared strides."""
        stride = self._entry.spec.stride
        return None if stride is None else list(stride)

    def get_name(self) -> str:
        """Its name. Unnamed inputs and outputs are `input_0`, `output_0` and so on."""
        if self._entry.spec.name or self.get_is_virtual():
            return self._entry.spec.name
        return self._draft.name_of(self._entry)

    def get_uid(self) -> int:
        """Its uid. One that has none gets a free one."""
        while self._entry.spec.uid is None:
            self._draft.assign_uid(self._entry)
        return self._entry.spec.uid

    def get_is_virtual(self) -> bool:
        """Whether it is a result that is not an output."""
        return self._entry.mode is not None and not self._draft.is_output(self._entry)

    def get_is_pass_by_value(self) -> bool:
        """Whether it is declared as passed by value."""
        return self._entry.spec.is_pass_by_value

    def _declare(self, **changes: Any) -> Tensor:
        self._draft.declare(self._entry, self._entry.spec._replace(**changes))
        return self

    def _owner(self) -> str:
        return repr(self._entry.spec.name) if self._entry.spec.name else "a tensor"

    def _label(self) -> str:
        frozen = self._draft.freeze_all()
        return frozen.program.label(frozen.values[self._entry])

    def _operator(self, mode: PointwiseMode, *operands: Operand) -> Tensor:
        result = add_node(self._draft, mode, operands)
        result._entry.by_operator = True
        return result

    __add__, __radd__ = _binary(M.ADD), _reflected(M.ADD)
    __sub__, __rsub__ = _binary(M.SUB), _reflected(M.SUB)
    __mul__, __rmul__ = _binary(M.MUL), _reflected(M.MUL)
    __truediv__, __rtruediv__ = _binary(M.DIV), _reflected(M.DIV)
    __floordiv__, __rfloordiv__ = _binary(M.FLOOR_DIV), _reflected(M.FLOOR_DIV)
    __mod__, __rmod__ = _binary(M.FLOOR_MOD), _reflected(M.FLOOR_MOD)
    __and__, __rand__ = _binary(M.BITWISE_AND), _reflected(M.BITWISE_AND)
    __or__, __ror__ = _binary(M.BITWISE_OR), _reflected(M.BITWISE_OR)
    __xor__, __rxor__ = _binary(M.BITWISE_XOR), _reflected(M.BITWISE_XOR)
    __lshift__, __rlshift__ = _binary(M.BITWISE_LEFT_SHIFT), _reflected(M.BITWISE_LEFT_SHIFT)
    __rshift__, __rrshift__ = _binary(M.BITWISE_RIGHT_SHIFT), _reflected(M.BITWISE_RIGHT_SHIFT)
    __lt__, __le__ = _binary(M.CMP_LT), _binary(M.CMP_LE)
    __gt__, __ge__ = _binary(M.CMP_GT), _binary(M.CMP_GE)
    __neg__, __pos__ = _unary(M.NEG), _unary(M.IDENTITY)
    __abs__, __invert__ = _unary(M.ABS), _unary(M.BITWISE_INVERT)
    __rpow__ = _reflected(M.POW)

    def __hash__(self) -> int:
        return id(self)  # torch.compile cannot trace `object.__hash__`

    def __eq__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return self._equality(M.CMP_EQ, other)

    def __ne__(self, other: Operand) -> Tensor:  # type: ignore[override]
        return self._equality(M.CMP_NEQ, other)

    def _equality(self, mode: PointwiseMode, other: Operand) -> Tensor:
        """Beside None or a string, a tensor is simply unequal."""
        result: Tensor = (
            NotImplemented if other is None or isinstance(other, str) else self._operator(mode, self, other)
        )
        return result

    def __pow__(self, exponent: Operand) -> Tensor:
        if type(exponent) is int and exponent in (2, 3):
            return self * self if exponent == 2 else self * self * self
        return self._operator(M.POW, self, exponent)

    def __divmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return self // other, self % other

    def __rdivmod__(self, other: Operand) -> tuple[Tensor, Tensor]:
        return self._operator(M.FLOOR_DIV, other, self), self._operator(M.FLOOR_MOD, other, self)

    def __bool__(self) -> NoReturn:
        self._draft.withdraw(self._entry)
        del self  # or the traceback would hold it, as if the user did
        raise GraphError(
            "a graph tensor has no truth value while the graph is built. Choose by element with "
            "binary_select(x, y, mask), combine conditions with & | ~, and compare tensors themselves with `is`."
        )

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise GraphError("a graph tensor has no values while the graph is built. Use the graph's methods, or run it.")

    def __repr__(self) -> str:
        entry = self._entry
        return (
            f"<Tensor {entry.spec.name!r}: {entry.mode or 'input'}>"
            if entry.spec.name
            else f"<Tensor: {entry.mode or 'input'}>"
        )
