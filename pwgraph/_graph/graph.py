"""`Graph`: declares tensors, adds nodes and runs them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from sys import modules
from typing import Any, Self

from pwgraph._adapters.torch import dynamo
from pwgraph._backends.choice import requested
from pwgraph._core.dtypes import DataType, TypeLike, as_dtype, optional_dtype
from pwgraph._core.errors import GraphError, counted
from pwgraph._core.shapes import listed_axes
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.checks import check_operand_count, checked_dim, checked_name, checked_stride, checked_uid
from pwgraph._graph.compiled import CompiledGraph
from pwgraph._graph.draft import Draft
from pwgraph._graph.methods import ALIASES, GraphMethods, Operand
from pwgraph._graph.packs import PackReader, VariantPack
from pwgraph._graph.program import Program
from pwgraph._graph.source import GraphSource
from pwgraph._graph.tensor import Tensor, add_node
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, PointwiseMode, ReductionMode
from pwgraph._ops.attributes import checked_attributes
from pwgraph._runtime import Executable, Explanation, executable_for, view_of

_MODE_OF_METHOD = {op.function: mode for mode, op in OPS.items()}


class Graph(GraphMethods[Tensor]):
    """A graph of pointwise nodes and reductions.

    >>> import numpy as np
    >>> g = Graph()
    >>> _ = g.floor_mod(np.float32([-7, 7]), np.float32([3, -3]))
    >>> g.execute()
    array([ 2., -2.], dtype=float32)

    `io_data_type` is the type of the outputs and of every untyped, unbound input; `intermediate_data_type` that of the
    other results; `compute_data_type` the one that nodes compute in. What is not set follows from the operands.
    `fast_math` lets approximate modes use a GPU's hardware approximations, and changes no exact mode.
    """

    def __init__(
        self,
        name: str = "",
        io_data_type: TypeLike = None,
        intermediate_data_type: TypeLike = None,
        compute_data_type: TypeLike = None,
        fast_math: bool = False,
    ) -> None:
        if "torch._dynamo" in modules and dynamo.is_tracing():
            dynamo.call_untraced(bool)  # a graph break: `execute` needs a graph that exists outside the trace
        types = map(optional_dtype, (io_data_type, intermediate_data_type, compute_data_type))
        self._draft = Draft(Program._make(((), (), (), checked_name(name, "a graph"), *types, bool(fast_math))))
        self._reader: PackReader | None = None
        self._executables: dict[str, Executable] = {}
        self._from_file: frozenset[int] = frozenset()
        """The inputs whose data came from a file. An input keeps its index through every edit."""

    @classmethod
    def _of(cls, bound: BoundProgram, marked: bool = False, from_file: Iterable[int] | None = None) -> Self:
        """Return the graph of a program. Its arrays count as a file's, unless `from_file` says which of them do."""
        graph = cls()
        graph._draft = Draft.of(bound, marked)
        graph._from_file = frozenset(bound.arrays if from_file is None else from_file)
        return graph

    @property
    def name(self) -> str:
        """The graph's name."""
        return self._draft.settings.name

    @property
    def io_data_type(self) -> DataType | None:
        """The type of the outputs and of untyped, unbound inputs."""
        return self._draft.settings.io_data_type

    @property
    def intermediate_data_type(self) -> DataType | None:
        """The type of results that are not outputs."""
        return self._draft.settings.intermediate_data_type

    @property
    def compute_data_type(self) -> DataType | None:
        """The type that nodes compute in."""
        return self._draft.settings.compute_data_type

    @property
    def fast_math(self) -> bool:
        """Whether approximate modes may use hardware approximations."""
        return self._draft.settings.fast_math

    def tensor(
        self,
        dim: Iterable[int | None] | None = None,
        stride: Iterable[int] | None = None,
        data_type: TypeLike = None,
        name: str = "",
        *,
        uid: int | None = None,
        is_pass_by_value: bool = False,
    ) -> Tensor:
        """Declare an input. A declared shape and type are checked; what is left out comes with the data."""
        owner = repr(name) if checked_name(name, "a tensor") else "a tensor"
        spec = TensorSpec(
            name,
            checked_dim(dim, owner),
            checked_stride(stride, owner),
            optional_dtype(data_type),
            checked_uid(uid, owner),
            bool(is_pass_by_value),
        )
        return Tensor(self._draft, self._draft.add_input(spec))

    def tensor_like(self, array: Operand, name: str = "") -> Tensor:
        """Declare an input with the shape and type of an array or a tensor. The array is not bound."""
        if isinstance(array, Tensor):
            return self.tensor(array.get_dim(), array.get_stride(), array.get_data_type(), name)
        view = view_of(array)
        return self.tensor(view.shape, map(abs, view.strides), view.dtype, name)

    def pointwise(
        self,
        mode: PointwiseMode | str,
        *operands: Operand,
        name: str = "",
        compute_data_type: TypeLike = None,
        **attributes: float | None,
    ) -> Tensor:
        """Add a node of any mode."""
        mode = PointwiseMode(mode)
        check_operand_count(mode, len(operands))
        return add_node(self._draft, mode, operands, name, compute_data_type, checked_attributes(OPS[mode], attributes))

    def reduction(
        self,
        input: Operand,
        mode: ReductionMode | str,
        axis: int | Sequence[int] | None = None,
        keepdims: bool = False,
        *,
        name: str = "",
        compute_data_type: TypeLike = None,
    ) -> Tensor:
        """Combine the elements along some axes. A sum or a mean is exact, and rounded once.

        Without `axis`, the axes whose size is declared as 1 by `set_dim` on the result are reduced, as in cuDNN.
        With neither, every axis is.

        >>> import numpy as np
        >>> g = Graph()
        >>> _ = g.reduction(np.float32([[1e30, 1, -1e30]]), "add", axis=-1)
        >>> g.execute()
        array([1.], dtype=float32)
        """
        axes = listed_axes(axis)
        return add_node(self._draft, ReductionMode(mode), (input,), name, compute_data_type, (), axes, bool(keepdims))

    def _node(self, method: str, name: str, compute: TypeLike, *operands: Operand, **attributes: Any) -> Tensor:
        mode = _MODE_OF_METHOD[ALIASES.get(method, method)]
        checked = checked_attributes(OPS[mode], attributes) if attributes else ()
        return add_node(self._draft, mode, operands, name, compute, checked)

    def cast(self, input: Operand, data_type: TypeLike, *, name: str = "") -> Tensor:
        """Convert to a type with one rounding, whatever the graph's default types."""
        target = as_dtype(data_type)
        return self.identity(input, name=name, compute_data_type=target).set_data_type(target)

    def validate(self) -> None:
        """Raise whatever error already follows from the declarations and the bound arrays."""
        self._frozen().dims()
        self._frozen().types()

    def execute(
        self,
        variant_pack: VariantPack | None = None,
        workspace: object = None,
        handle: object = None,
        *,
        backend: str = "auto",
    ) -> Any:
        """Run the graph. Gives one array, or a tuple of several, of the inputs' library and device.

        The pack is keyed by tensor, name or uid; an output found in it is written in place. `workspace` and `handle`
        are there for code written for cuDNN and are not used: work runs on the arrays' current stream.
        """
        if isinstance(workspace, str):
            raise GraphError(
                f"expected a workspace, got {workspace!r}. Name a backend by keyword: backend={workspace!r}."
            )
        if "torch._dynamo" in modules and dynamo.is_tracing():
            if not self._get_ready(backend) or self._draft.is_edited:
                return dynamo.call_untraced(self.execute, variant_pack, backend=backend)
            reader, executable = self._ready(backend)
            results = dynamo.call_whole(executable.token, "run", *reader.read(variant_pack))
        else:
            reader, executable = self._ready(backend)
            results = executable.run(*reader.read(variant_pack))
        return results[0] if len(results) == 1 else tuple(results)

    def compile(self, backend: str = "auto") -> CompiledGraph:
        """Return the graph as a function `f(*inputs, out=None)`: the cheapest way to call it again and again."""
        return CompiledGraph(self._frozen(), requested(backend))

    def explain(self, variant_pack: VariantPack | None = None, *, backend: str = "auto") -> Explanation:
        """Say which backend `execute` would take and why, and show its nodes, kernels and source. Nothing runs."""
        reader, executable = self._ready(backend)
        return executable.explain(*reader.read(variant_pack))

    def to_json(self, format: str = "pwgraph", *, include_data: bool | None = None) -> str:
        """Return the graph as JSON text, in our format or as "cudnn-1.0" or "cudnn-2.0".

        Data that came from a file is written back, and an array that you bound is written as an input of its type.
        `include_data=True` writes the data of both, and `False` of neither. A bound NumPy scalar is a constant, and is
        always written. What `from_json` would refuse raises `FormatError` here.
        """
        from pwgraph._graph.formats import documents

        return documents.dumps(self._frozen(), format, include_data, self._from_file)

    @classmethod
    def from_json(cls, text: str | bytes) -> Self:
        """Read a graph from JSON text, in our format or cuDNN frontend's. A wrong text raises `FormatError`.

        >>> Graph.from_json('{"nodes": [{"mode": "floor_mod", "inputs": ["x", 3]}]}').execute({"x": -7})
        array(2)
        """
        from pwgraph._graph.formats import documents

        return cls._of(documents.loads(text))

    def save(self, path: str | os.PathLike[str], format: str = "pwgraph", *, include_data: bool | None = None) -> None:
        """Write `to_json` to a file as UTF-8. If that fails, a file that was there stays whole."""
        from pwgraph._core.files import replacing

        text = self.to_json(format, include_data=include_data)
        with replacing(os.fspath(path)) as file:
            file.write(text.encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a graph from a file, in our format or cuDNN frontend's. A wrong file raises `FormatError`."""
        from pwgraph._graph.formats import documents

        return cls._of(documents.load(path))

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        return f"<Graph{name}: {counted(len(self._draft.inputs), 'input')}, {counted(len(self._draft.nodes), 'node')}>"

    def _repr_svg_(self) -> str:
        """Return the diagram that a notebook shows."""
        from pwgraph._graph.diagram.svg import as_svg

        return as_svg(self._draft.freeze())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._draft.freeze()._replace(values={}), self._draft.marked > 0, self._from_file)

    def _frozen(self) -> BoundProgram:
        frozen = self._draft.freeze()
        if not frozen.program.outputs:
            raise GraphError("the graph has no nodes. Add one, as in g.floor_mod(a, b).")
        return frozen

    @dynamo.run_while_tracing
    def _get_ready(self, backend: str) -> bool:
        """Leave torch.compile nothing to trace but lookups. It does not see what the traced code has added."""
        return bool(self._draft.nodes and self._ready(backend)[0].find_positions())

    @dynamo.never_traced
    def _ready(self, backend: str) -> tuple[PackReader, Executable]:
        frozen, reader, backend = self._frozen(), self._reader, requested(backend)
        if reader is None or reader.frozen is not frozen:
            self._executables = {}
            reader = self._reader = PackReader(frozen)
        executable = self._executables.get(backend)
        if executable is None:
            executable = self._executables[backend] = executable_for(GraphSource(frozen.program), backend)
        return reader, executable
