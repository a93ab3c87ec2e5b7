"""`Tensor`: a value of a graph, with cuDNN's setters and Python's operators."""

from __future__ import annotations

import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

import numpy as np

from pwgraph._core.dtypes import DataType, TypeLike, is_python_number, number_dtype, optional_dtype
from pwgraph._core.errors import GraphError
from pwgraph._core.scalars import Number
from pwgraph._graph.checks import checked_dim, checked_name, checked_stride, checked_uid
from pwgraph._graph.draft import Draft, Entry
from pwgraph._graph.inference import known_dim, known_type
from pwgraph._graph.methods import Operand
from pwgraph._graph.program import OP_OF_MODE, NodeSpec
from pwgraph._graph.reductions import MODE_OF_OP
from pwgraph._ir import TensorSpec, ValueType
from pwgraph._ir.promotion import GRAPH_PROMOTION
from pwgraph._ops import Attributes, Op, PointwiseMode, ReductionMode, ops
from pwgraph._runtime import is_array, view_of
from pwgraph._runtime.registry import not_an_array
from pwgraph._spellings import formulas
from pwgraph._spellings.context import Context
from pwgraph._spellings.symbolic import Symbolic, method_named

_UNDECLARED = TensorSpec()
_MIRRORED = {ops.CMP_LT: ops.CMP_GT, ops.CMP_LE: ops.CMP_GE, ops.CMP_EQ: ops.CMP_EQ, ops.CMP_NEQ: ops.CMP_NEQ}
_MIRRORED |= {mirror: op for op, mirror in _MIRRORED.items()}


def add_node(
    draft: Draft,
    mode: PointwiseMode | ReductionMode,
    operands: tuple[Operand, ...],
    name: str = "",
    compute_data_type: TypeLike = None,
    attributes: Attributes = (),
    axis: tuple[int, ...] | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Add a node and return its result. A node that is refused leaves the graph as it was."""
    if name != "":
        checked_name(name, "a node")
    compute = None if compute_data_type is None else optional_dtype(compute_data_type)
    for port, operand in enumerate(operands):
        if not (operand._draft is draft if isinstance(operand, Tensor) else _is_data(operand)):
            op = OP_OF_MODE[mode]
            where = f"{op.function}{f' {name!r}' if name else ''}: {op.ports[port]}"
            if isinstance(operand, Tensor):
                raise GraphError(f"{where} is {operand._label()}, a tensor of another graph. Build it in this one.")
            raise GraphError(f"{where} is not a tensor or a number, so it {not_an_array(operand)}")
    read = [
        x._entry if isinstance(x, Tensor) else Number.of(x) if is_python_number(x) else draft.bind(x) for x in operands
    ]
    return Tensor(
        draft, draft.add_node(NodeSpec(mode, tuple(read), attributes, compute, name, _UNDECLARED, axis, keepdims))
    )


def _is_data(value: object) -> bool:
    return is_python_number(value) or is_array(value)


class _NotWritableError(GraphError, TypeError):
    """For a TypeError, torch tries `x = x + y` in place of `x += y`."""


class _UfuncHook(staticmethod):  # type: ignore[type-arg]
    """Gives `__array_ufunc__` to NumPy, which asks the class, and None to a masked array, which asks the instance.

    For any other answer, `masked + tensor` would ask the tensor for its values.
    """

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self.__func__ if instance is None else None


class GraphContext(Context):
    """Adds the nodes of operators, and of NumPy's and torch's functions, to a graph."""

    promotion = GRAPH_PROMOTION
    _is_declaring = False

    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def apply(self, op: Op, operands: Sequence[Any]) -> Tensor:
        if self._is_declaring:
            types = [self.type_of(x) for port, x in enumerate(operands) if port not in op.rule.truth_ports]
            compute = self.promotion.common_dtype(op, op.rule, types) if types else DataType.BOOL
            declared = add_node(self._draft, PointwiseMode[op.name], tuple(operands), "", compute)
            return declared.set_data_type(DataType.BOOL if op.rule.boolean else compute)
        first = operands[0]
        if op in _MIRRORED and is_array(first) and isinstance(operands[1], Tensor):
            op, operands = _MIRRORED[op], operands[::-1]  # `array < x` is saved as `x > array`, as Python reflects it.
            if type(first) is np.ndarray and not first.ndim:  # NumPy passes its scalar so, and that is a constant.
                self._draft.bind(first, by_value=True)
        result = add_node(self._draft, PointwiseMode[op.name], tuple(operands))
        result._entry.by_operator = True
        return result

    def cast(self, operand: Any, dtype: DataType) -> Tensor:
        return add_node(self._draft, PointwiseMode.IDENTITY, (operand,), "", dtype).set_data_type(dtype)

    def type_of(self, operand: Any) -> ValueType:
        if is_python_number(operand):
            return ValueType(number_dtype(operand), weak=True)
        dtype = operand.get_data_type() if isinstance(operand, Tensor) else view_of(operand).dtype
        if dtype is None:
            raise GraphError(f"this function depends on the type of {operand._label()}. Declare the inputs' data_type.")
        return ValueType(dtype)

    def copy(self, operand: Any) -> Any:
        return self.apply(ops.IDENTITY, [operand])

    def full_like(self, like: Any, operand: Any, dtype: DataType) -> Tensor:
        choices = self.cast(operand, dtype), self.cast(like, dtype)
        return self.cast(self.apply(ops.BINARY_SELECT, [*choices, True]), dtype)

    def reduce(self, op: Op, operand: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Tensor:
        compute = self.type_of(operand).dtype if self._is_declaring else None
        result = add_node(self._draft, MODE_OF_OP[op], (operand,), "", compute, (), axes, keepdims)
        return result.set_data_type(compute)

    def count(self, like: Any, axes: tuple[int, ...] | None, keepdims: bool) -> Tensor:
        return self.reduce(ops.REDUCE_SUM, self.full_like(like, 1, DataType.INT64), axes, keepdims)

    def indices(self, like: Any, axis: int) -> Tensor:
        attributes = (("axis", Number.of(axis + self.rank_of(like))),)
        index = add_node(self._draft, PointwiseMode.GEN_INDEX, (like,), attributes=attributes)
        return index.set_data_type(DataType.INT64)

    def rank_of(self, operand: Any) -> int:
        dim = operand.get_dim() if isinstance(operand, Tensor) else np.shape(operand)
        if dim is None:
            raise GraphError(f"this function depends on the rank of {operand._label()}. Declare the inputs' dim.")
        return len(dim)

    @contextmanager
    def declaring(self) -> Iterator[None]:
        before, self._is_declaring = self._is_declaring, True
        try:
            yield
        finally:
            self._is_declaring = before

    def check_writes(self) -> NoReturn:
        raise _NotWritableError(
            "a graph's nodes write nothing in place. Put the array in the variant pack as an output."
        )

    def write(self, target: Any, operand: Any, any_kind: bool = False) -> NoReturn:
        self.check_writes()


class Tensor(Symbolic):
    """An input of a graph, or a node's result. Its graph makes it.

    Operators add nodes: `%` is FLOOR_MOD, `//` is FLOOR_DIV and `==` is CMP_EQ. `& | ^ ~` are logical on bool and
    bitwise on integers. NumPy's and torch's functions and methods add nodes too. Each setter returns the tensor.
    """

    __slots__ = ("__weakref__", "_draft", "_entry")
    __array_ufunc__ = _UfuncHook(Symbolic.__array_ufunc__)

    def __init__(self, draft: Draft, entry: Entry) -> None:
        self._draft = draft
        self._entry = entry
        entry.handle = weakref.ref(self)

    def set_output(self, is_output: bool = True) -> Tensor:
        """Make it an output. Where none is marked, the outputs are the results that no node reads."""
        if is_output and self._entry.node is None:
            raise GraphError(f"{self._label()} is an input, so it cannot be an output. Mark graph.identity() of it.")
        self._draft.mark(self._entry, bool(is_output))
        return self

    def set_is_virtual(self, is_virtual: bool) -> Tensor:
        """Make a result virtual, which is the opposite of `set_output`."""
        if self._entry.node is not None:
            return self.set_output(not is_virtual)
        if is_virtual:
            raise GraphError(f"{self._label()} is an input, so it cannot be virtual: only results can.")
        return self

    def set_data_type(self, data_type: TypeLike) -> Tensor:
        """Declare the dtype. An input must have it, and a result is converted to it."""
        return self._declare(data_type=optional_dtype(data_type))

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
        if is_pass_by_value and self._entry.node is not None:
            raise GraphError(f"{self._label()} is a result, so it cannot be passed by value: only inputs can.")
        return self._declare(is_pass_by_value=bool(is_pass_by_value))

    def get_data_type(self) -> DataType | None:
        """Return its type, where that follows from the declarations and the bound arrays."""
        return known_type(self._draft, self._entry)

    def get_dim(self) -> list[int | None] | None:
        """Return its shape, as far as that follows from the declarations and the bound arrays."""
        dim = known_dim(self._draft, self._entry)
        return None if dim is None else list(dim)

    def get_stride(self) -> list[int] | None:
        """Return its declared strides."""
        stride = self._entry.spec.stride
        return None if stride is None else list(stride)

    def get_name(self) -> str:
        """Return its name. Unnamed inputs and outputs are `input_0`, `output_0` and so on."""
        if self._entry.spec.name or self.get_is_virtual():
            return self._entry.spec.name
        return self._draft.name_of(self._entry)

    def get_uid(self) -> int:
        """Return its uid. One that has none gets a free one."""
        while self._entry.spec.uid is None:
            self._draft.assign_uid(self._entry)
        return self._entry.spec.uid

    def get_is_virtual(self) -> bool:
        """Return whether it is a result that is not an output."""
        return self._entry.node is not None and not self._draft.is_output(self._entry)

    def get_is_pass_by_value(self) -> bool:
        """Return whether it is declared as passed by value."""
        return self._entry.spec.is_pass_by_value

    def _declare(self, **changes: Any) -> Tensor:
        self._draft.declare(self._entry, self._entry.spec._replace(**changes))
        return self

    def _owner(self) -> str:
        return repr(self._entry.spec.name) if self._entry.spec.name else "a tensor"

    def _label(self) -> str:
        frozen = self._draft.freeze_all()
        return frozen.program.label(frozen.values[self._entry])

    def astype(self, dtype: TypeLike, copy: bool = True, **options: Any) -> Tensor:
        """Convert to a dtype with one rounding, as `Graph.cast` does."""
        result: Tensor = self.__getattr__("astype")(dtype, copy, **options)
        return result

    def _context(self) -> GraphContext:
        return GraphContext(self._draft)

    def __getattr__(self, name: str) -> Any:
        method = None if name.startswith("_") else method_named(name, prefers_torch=False)
        if method is None:
            raise AttributeError(f"'Tensor' object has no attribute {name!r}", name=name, obj=self)
        return partial(self._context().run, formulas.call, name, method, self)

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
        name = f" {entry.spec.name!r}" if entry.spec.name else ""
        return f"<Tensor{name}: {entry.node.mode if entry.node else 'input'}>"
