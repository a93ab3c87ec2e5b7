"""From a document of cuDNN's frontend to a program: inputs in order of first use, outputs in node order."""

from typing import Any, NamedTuple

from pwgraph._core.dtypes import DataType
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.checks import check_operand_count
from pwgraph._graph.formats.cudnn import models, scalars
from pwgraph._graph.formats.cudnn.names import UniqueNames
from pwgraph._graph.formats.numbers import embedded
from pwgraph._graph.formats.problems import JsonPath, Problem, at, nearest, path_text, shown
from pwgraph._graph.formats.wiring import KeyedInput, KeyedNode, ordered, wire
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, Attributes, ops
from pwgraph._ops.attributes import checked_attributes


class _Entry(NamedTuple):
    key: str
    tensor: models.Tensor
    uid: int | None
    path: JsonPath


def read_cudnn(document: dict[str, Any]) -> BoundProgram:
    graph = (models.Form1 if _version(document) == "1.0" else models.Form2).read(document)
    table = _Table(graph)
    writers: dict[str, JsonPath] = {}
    links = []
    for index, node in enumerate(graph.nodes):
        path = ("nodes", index)
        [(port, reference)] = node.outputs
        result = table.find(reference, (*path, "outputs", port))
        if isinstance(node, models.ReductionNode) and not result.tensor.dim:
            raise Problem(result.path, "a reduction's result has no dim, which alone says what is reduced. Set it.")
        if writers.setdefault(result.key, path) != path:
            raise Problem(
                path,
                f"{path_text(writers[result.key])} writes {shown(reference)} too, so it is lost which result "
                "each reader meant. The frontend merges the results of nodes that share a name: give each its own.",
            )
        links.append((node, _operands(node, table, path), result, path))
    given = {entry.key: entry for _, reads, _, _ in links for entry in reads if entry.key not in writers}
    for entry in table.entries:
        if entry.key not in writers and entry.key not in given:
            raise Problem(entry.path, "no node reads or writes this tensor. Remove it, or correct a node's reference.")
    outputs = [result for _, _, result, _ in links if not result.tensor.is_virtual]
    if not outputs:
        raise Problem((), "every result is virtual, so the graph has no output. Call set_output(True) on one.")
    names = _names(list(given.values()), outputs, table.entries)
    inputs = [_input(entry, names[entry.key]) for entry in given.values()]
    default, computes = _compute_types(graph)
    nodes = []
    for (node, reads, result, path), compute in zip(links, computes, strict=True):
        keys = tuple(entry.key for entry in reads)
        spec = NodeSpec(node.mode, keys, _attributes(node, path), compute, node.name, _result(result, names))
        if isinstance(node, models.ReductionNode):  # With its axes named, dims of another rank are refused.
            dims = result.tensor.dim
            spec = spec._replace(axis=tuple(x for x in range(-len(dims), 0) if dims[x] == 1), keepdims=True)
        nodes.append(KeyedNode(result.key, spec, path))
    nodes = _without_leading_ones(inputs, ordered(nodes))
    context = graph.context
    types = (context.io_data_type, context.intermediate_data_type, default)
    return wire(Program((), (), (), context.name, *types), inputs, nodes, [entry.key for entry in outputs])


def _without_leading_ones(inputs: list[KeyedInput], nodes: list[KeyedNode]) -> list[KeyedNode]:
    """Drop the leading ones of a result's dims: cuDNN keeps them as set, even beyond its operands' rank.

    Those that GEN_INDEX or a reduction counts are left to be refused, as it would count other axes.
    """
    indexed: set[object] = set()
    for each in reversed(nodes):
        if each.node.op in (ops.GEN_INDEX, ops.REDUCTION) or each.key in indexed:
            indexed.update([each.key, *each.node.operands])
    ranks: dict[object, int] = {x.key: len(x.spec.dim or ()) for x in inputs if x.spec.dim or x.spec.bound}
    trimmed = []
    for each in nodes:
        spec = each.node.result
        if all(key in ranks for key in each.node.operands):
            rank = ranks[each.key] = max(ranks[key] for key in each.node.operands)
            extra = len(spec.dim or ()) - rank
            if spec.dim and extra > 0 and set(spec.dim[:extra]) == {1} and each.key not in indexed:
                spec = spec._replace(dim=spec.dim[extra:], stride=spec.stride and spec.stride[extra:])
        trimmed.append(each._replace(node=each.node._replace(result=spec)))
    return trimmed


def _version(document: dict[str, Any]) -> object:
    if "json_version" not in document:
        raise Problem(
            (),
            "this is cuDNN's inspection dump (it has no json_version), which lacks the values of scalars, the "
            "intermediate type and each node's compute type. Call validate() on the cuDNN graph, then print it.",
        )
    version = document["json_version"]
    if version not in models.VERSIONS:
        raise Problem(
            ("json_version",),
            f"expected one of cuDNN's forms {' and '.join(map(repr, models.VERSIONS))}, got {shown(version)}. "
            "If it is a newer form, upgrade pwgraph.",
        )
    return version


class _Table:
    """Form "1.0" refers to a tensor by its key or its uid, and form "2.0" by its uid."""

    def __init__(self, graph: models.Form1 | models.Form2) -> None:
        self.entries: list[_Entry] = []
        self._by_reference: dict[int | str, _Entry] = {}
        keyed = graph.tensors.items() if isinstance(graph.tensors, dict) else enumerate(graph.tensors)
        for step, tensor in keyed:
            path = ("tensors", step)
            uid = tensor.uid if isinstance(step, int) or tensor.uid_assigned else None
            entry = _Entry(str(step), tensor, uid, path)
            self.entries.append(entry)
            if isinstance(step, str):
                self._by_reference[step] = entry
            elif uid is None:
                raise Problem(path, "the field 'uid' is missing. Add it.")
            if uid is not None and self._by_reference.setdefault(uid, entry) is not entry:
                other = path_text(self._by_reference[uid].path)
                raise Problem(path, f"the uid {uid} is also that of {other}. Give each tensor its own.")

    def find(self, reference: int | str, path: JsonPath) -> _Entry:
        if reference in self._by_reference:
            return self._by_reference[reference]
        if isinstance(reference, int):
            raise Problem(path, f'no tensor has the uid {shown(reference)}. Correct it, or add one to "tensors".')
        advice = nearest(reference, self._by_reference) or " Refer to a tensor by its key or its uid."
        raise Problem(path, f'"tensors" has no key {shown(reference)}.{advice}')


def _operands(node: models.Node | models.ReductionNode, table: _Table, path: JsonPath) -> list[_Entry]:
    if isinstance(node, models.ReductionNode):
        return [table.find(node.inputs.X, (*path, "inputs", "X"))]
    given = {port: reference for port in models.PORTS if (reference := getattr(node.inputs, port)) is not None}
    with at((*path, "inputs")):
        check_operand_count(node.mode, len(given))
    if tuple(given) != models.PORTS[: len(given)]:
        raise Problem((*path, "inputs"), "IN_2 is set, but IN_1 is not. Number the operands from IN_0.")
    return [table.find(reference, (*path, "inputs", port)) for port, reference in given.items()]


def _compute_types(graph: models.Form1 | models.Form2) -> tuple[DataType | None, list[DataType | None]]:
    """Return the graph's compute type, and each node's. On a comparison, BOOLEAN names only the result."""
    default = graph.context.compute_data_type
    given = [node.compute_data_type or default for node in graph.nodes]
    meant = [
        None if compute is DataType.BOOL and isinstance(node, models.Node) and OPS[node.mode].rule.by_value else compute
        for node, compute in zip(graph.nodes, given, strict=True)
    ]
    return (default, [node.compute_data_type for node in graph.nodes]) if meant == given else (None, meant)


def _attributes(node: models.Node | models.ReductionNode, path: JsonPath) -> Attributes:
    if isinstance(node, models.ReductionNode):
        return ()
    given = {field: value for field in models.ATTRIBUTE_FIELDS if (value := getattr(node, field)) is not None}
    with at(path):
        return checked_attributes(OPS[node.mode], given)


def _names(inputs: list[_Entry], outputs: list[_Entry], entries: list[_Entry]) -> dict[str, str]:
    """Return a distinct name for each tensor: cuDNN's may repeat. Inputs, then outputs, have the first claim."""
    unique = UniqueNames(entry.tensor.name for entry in entries)
    names = {entry.key: unique.claim(entry.tensor.name or "input", also_taken="out") for entry in inputs}
    for entry in [*outputs, *entries]:
        if entry.key not in names:
            names[entry.key] = entry.tensor.name and unique.claim(entry.tensor.name)
    return names


def _spec(entry: _Entry, name: str) -> TensorSpec:
    """Return a tensor's declarations. Before `validate`, a result's dims and strides are empty."""
    tensor = entry.tensor
    if entry.uid is not None and not 0 <= entry.uid < 2**63:
        raise Problem((*entry.path, "uid"), f"expected a uid from 0 to 2**63 - 1, got {shown(entry.uid)}.")
    return TensorSpec(name, tuple(tensor.dim) or None, tuple(tensor.stride) or None, tensor.data_type, entry.uid)


def _result(entry: _Entry, names: dict[str, str]) -> TensorSpec:
    if entry.tensor.is_pass_by_value or _scalar(entry):
        raise Problem(entry.path, "a node writes this tensor, so it cannot be passed by value. Only inputs can.")
    return _spec(entry, names[entry.key])


def _input(entry: _Entry, name: str) -> KeyedInput:
    tensor, path = entry.tensor, entry.path
    if tensor.is_virtual:
        raise Problem(path, "this tensor is virtual, but no node writes it. Add that node, or clear is_virtual.")
    spec = _spec(entry, name)._replace(is_pass_by_value=tensor.is_pass_by_value)
    scalar = _scalar(entry)
    if scalar is None:
        return KeyedInput(entry.key, spec, None, path)
    if not tensor.is_pass_by_value or set(tensor.dim) - {1}:
        raise Problem(path, "this tensor holds a scalar's value, so is_pass_by_value must be true and every dim 1.")
    dtype = tensor.data_type or scalar.dtype
    value = scalars.exactly(scalar.number, dtype)
    if value is None:
        raise Problem(path, f"{dtype} cannot hold its value {shown(scalar.number)}. Correct one or the other.")
    constant = embedded(value.reshape(tensor.dim).copy())
    return KeyedInput(entry.key, spec._replace(data_type=dtype, bound=True), constant, path)


def _scalar(entry: _Entry) -> scalars.Scalar | None:
    passed, compiled = entry.tensor.pass_by_value, entry.tensor.compile_time_constant_value
    if entry.tensor.has_compile_time_constant != (compiled is not None):
        raise Problem(entry.path, "has_compile_time_constant and compile_time_constant_value go together. Set both.")
    if passed and compiled:
        raise Problem(entry.path, "pass_by_value and compile_time_constant_value both hold a value. Keep one.")
    try:
        if passed:
            return scalars.read_passed(passed.index, passed.value)
        return scalars.read_compiled(compiled.type, compiled.raw) if compiled else None
    except ValueError as error:
        field = "pass_by_value" if passed else "compile_time_constant_value"
        raise Problem((*entry.path, field), str(error)) from None
