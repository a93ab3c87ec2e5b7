"""From a document in our format to a program."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from pwgraph._core.dtypes import Array, DataType
from pwgraph._core.errors import GraphError
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.checks import check_operand_count
from pwgraph._graph.formats.native import models
from pwgraph._graph.formats.native.names import is_label, name_of
from pwgraph._graph.formats.numbers import as_integer, embedded, read_array
from pwgraph._graph.formats.problems import JsonPath, Problem, at, nearest, path_text, shown, unquoting
from pwgraph._graph.formats.wiring import KeyedInput, KeyedNode, wire
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, Attributes
from pwgraph._ops.attributes import checked_attributes
from pwgraph._version import __version__


def read_native(document: dict[str, Any]) -> BoundProgram:
    _check_version(as_integer(document.get("format_version", 1)))
    graph = models.Graph.read(document)
    nodes = [_node(node, ("nodes", index)) for index, node in enumerate(graph.nodes)]
    if graph.inputs is None:
        inputs = _inferred_inputs(nodes)
    else:
        inputs = [_input(each, graph.io_data_type, ("inputs", index)) for index, each in enumerate(graph.inputs)]
    _check_names(inputs, nodes)
    types = (graph.io_data_type, graph.intermediate_data_type, graph.compute_data_type)
    settings = Program((), (), (), graph.name or "", *types, graph.fast_math)
    return wire(settings, inputs, nodes, _outputs(graph.outputs, inputs, nodes))


def _check_version(version: object) -> None:
    """Check the format version. This comes first, as a newer file may differ in any way."""
    if type(version) is not int or version < 1:
        got = f"got {shown(version)}.{unquoting(version)}"
        raise Problem(("format_version",), f"expected a version number such as 1, {got}")
    if version > models.FORMAT_VERSION:
        raise Problem(
            ("format_version",),
            f"the file has format version {shown(version)}, and pwgraph {__version__} reads up to version "
            f"{models.FORMAT_VERSION}. Upgrade pwgraph.",
        )


def _spec(tensor: models.Input | models.Result) -> TensorSpec:
    return TensorSpec(
        name_of(tensor.name or ""),
        None if tensor.dim is None else tuple(tensor.dim),
        None if tensor.stride is None else tuple(tensor.stride),
        tensor.data_type,
        tensor.uid,
    )


def _input(given: models.Input, io_data_type: DataType | None, path: JsonPath) -> KeyedInput:
    spec = _spec(given)._replace(is_pass_by_value=given.is_pass_by_value, bound=given.data is not None)
    if given.data is None:
        return KeyedInput(given.name, spec, None, path)
    spec = spec._replace(data_type=spec.data_type or io_data_type)
    array = read_array(given.data, spec.data_type, (*path, "data"))
    if given.dim and not array.size:
        array = _with_inner_axes(array, given.dim, (*path, "dim"))
    try:
        spec._replace(stride=None).checked_dims(array.shape)
    except GraphError:
        fix = "Nest the lists as dim says, or leave dim out"
        raise Problem((*path, "data"), f"expected the shape {spec.dim}, got {array.shape}. {fix}.") from None
    return KeyedInput(given.name, spec, embedded(array), path)


def _with_inner_axes(empty: Array, dim: list[int | None], path: JsonPath) -> Array:
    """Add the axes that follow one of size 0, which nested lists cannot show."""
    try:
        return np.empty((*empty.shape, *(size or 0 for size in dim[empty.ndim :])), empty.dtype)
    except ValueError:
        raise Problem(path, "no array can have sizes so large. Correct them.") from None


def _node(given: models.Node, path: JsonPath) -> KeyedNode:
    _check_kind(given, path)
    mode = given.mode or given.reduction
    with at((*path, "inputs")):
        check_operand_count(mode, len(given.inputs))
    attributes: Attributes = ()
    if given.mode and (given.attributes or OPS[given.mode].attributes):
        values = {key: as_integer(value) if key == "axis" else value for key, value in given.attributes.items()}
        with at((*path, "attributes")):
            attributes = checked_attributes(OPS[given.mode], values)
    result = given.output or models.Result()
    node = NodeSpec(mode, tuple(given.inputs), attributes, given.compute_data_type, given.name or "", _spec(result))
    if given.reduction:
        node = node._replace(axis=None if given.axis is None else tuple(given.axis), keepdims=given.keepdims)
    return KeyedNode(result.name or _unreachable_key(path), node, path)


def _check_kind(given: models.Node, path: JsonPath) -> None:
    """Check that a node is either pointwise or a reduction, and has only the fields of its kind."""
    if not (given.mode or given.reduction):
        raise Problem(path, "the field 'mode' is missing. Add it, or 'reduction' for a reduction.")
    if given.mode and given.reduction:
        raise Problem(path, "a node has either 'mode' or 'reduction'. Make two nodes of it.")
    if given.reduction and given.attributes:
        raise Problem((*path, "attributes"), 'a reduction has no attributes. Write "axis" and "keepdims" in the node.')
    for field in ("axis", "keepdims") if given.mode else ():
        if field in given.model_fields_set:
            advice = ' For an attribute, write "attributes": {"axis": ...}.' if field == "axis" else ""
            raise Problem((*path, field), f"only a reduction has this field.{advice}")


def _unreachable_key(path: JsonPath) -> str:
    """Return the key of a result without a name. No file can spell it, as a name holds no lone surrogate."""
    return f"\ud800{path[1]}"


def _inferred_inputs(nodes: list[KeyedNode]) -> list[KeyedInput]:
    """Return an input for each name that no node writes. A label or a node's own name is left to dangle."""
    taken = {each.key for each in nodes} | {each.node.name for each in nodes}
    inputs = []
    for each in nodes:
        for port, key in enumerate(each.node.operands):
            if isinstance(key, str) and key not in taken and not is_label(key) and not unquoting(key):
                taken.add(key)
                inputs.append(KeyedInput(key, TensorSpec(name_of(key)), None, (*each.path, "inputs", port)))
    return inputs


def _check_names(inputs: list[KeyedInput], nodes: list[KeyedNode]) -> None:
    for given in inputs:
        if not given.spec.name:
            raise Problem(given.path, f"{shown(given.key)} is a label for an unnamed result. Give the input a name.")
        if given.spec.name == "out":
            raise Problem(given.path, "an input cannot be named 'out': a call takes its outputs so. Rename it.")
    paths: dict[str, JsonPath] = {}
    for key, path in [(x.key, x.path) for x in inputs] + [(x.key, (*x.path, "output")) for x in nodes]:
        if paths.setdefault(key, path) != path:
            raise Problem(path, f"{shown(key)} is already the name of {path_text(paths[key])}. Give each its own name.")
    for each in nodes:
        for port, operand in enumerate(each.node.operands):
            if isinstance(operand, str) and operand not in paths:
                raise _dangling(operand, paths, nodes, (*each.path, "inputs", port), ' Declare an input in "inputs".')


def _dangling(key: str, known: Iterable[str], nodes: list[KeyedNode], path: JsonPath, otherwise: str) -> Problem:
    if any(each.node.name == key for each in nodes):
        advice = ' That is the "name" of a node; a result is named by the node\'s "output".'
    else:
        advice = unquoting(key) or nearest(key, (name for name in known if name.isprintable())) or otherwise
    return Problem(path, f"no input or result is named {shown(key)}.{advice}")


def _outputs(listed: list[str] | None, inputs: list[KeyedInput], nodes: list[KeyedNode]) -> list[str]:
    if listed is None:
        read = {operand for each in nodes for operand in each.node.operands}
        return [each.key for each in nodes if each.key not in read]
    results, seen = dict.fromkeys(each.key for each in nodes), set()
    for index, key in enumerate(listed):
        path = ("outputs", index)
        if key in seen:
            raise Problem(path, f"{shown(key)} is listed twice. Remove one.")
        if key not in results and any(each.key == key for each in inputs):
            raise Problem(path, f"{shown(key)} is an input, and an output is a result. Add an IDENTITY node.")
        if key not in results:
            raise _dangling(key, results, nodes, path, ' Give a node that "output".')
        seen.add(key)
    for each in nodes:
        if each.key == _unreachable_key(each.path):
            raise Problem(each.path, 'nothing can use this node, as its result has no name. Give it an "output".')
    return listed
