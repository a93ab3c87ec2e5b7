"""From a program to a text that cuDNN's frontend reads. It infers and promotes nothing, so all is spelt out."""

import itertools
import json
from typing import Any, cast

from pwgraph._core.dtypes import CUDNN_NAME, KIND, DataType, Kind, PythonNumber
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import Number, checked_word, from_word
from pwgraph._core.shapes import MAX_RANK, Shape
from pwgraph._core.views import packed_strides
from pwgraph._graph.bound import BoundProgram
from pwgraph._graph.formats.cudnn import scalars
from pwgraph._graph.formats.cudnn.models import ATTRIBUTE_FIELDS, PORTS
from pwgraph._graph.formats.cudnn.names import UniqueNames
from pwgraph._graph.formats.numbers import host_values
from pwgraph._graph.formats.problems import Problem
from pwgraph._graph.program import OP_OF_MODE, NodeSpec
from pwgraph._ir import TensorSpec
from pwgraph._ops import OPS, PointwiseMode, ReductionMode, ops

_BACKEND_ONLY = frozenset({PointwiseMode.FLOOR_MOD, PointwiseMode.ATAN2})
_OUR_FORMAT = "Save the graph in pwgraph's own format"


def write_cudnn(bound: BoundProgram, version: str, kept: set[int]) -> str:
    """Return the text of a program. `kept` holds the inputs whose data is written."""
    try:
        document = _Writer(bound, version, kept).document()
    except ValueError as error:
        raise Problem((), str(error)) from None
    return json.dumps(document, indent=4, sort_keys=True, allow_nan=False) + "\n"


class _Writer:
    def __init__(self, bound: BoundProgram, version: str, kept: set[int]) -> None:
        self._bound, self._program = bound, bound.program
        self._version, self._kept = version, kept
        self._dims, self._types = bound.dims(), bound.types()
        self._read: dict[int | Number, int] = {}
        """For each operand, the least rank among the nodes that read it."""
        for node, dims in zip(self._program.nodes, self._dims[len(self._program.inputs) :], strict=True):
            for operand in node.operands:
                self._read[operand] = min(self._read.get(operand, MAX_RANK), len(dims or ()))
        self._outputs = set(self._program.outputs)
        self._names = UniqueNames(spec.name for spec in self._program.specs())
        taken = {spec.uid for spec in self._program.specs()}
        self._free_uids = (uid for uid in itertools.count(1) if uid not in taken)
        self._tensors: list[dict[str, Any]] = []
        self._references: list[int | str] = []

    def document(self) -> dict[str, Any]:
        program = self._program
        values = range(len(program.inputs), len(self._dims))
        modes = [self._mode(value) for value in values]
        for index in range(len(program.inputs)):
            if index not in self._read:
                raise ValueError(f"no node reads input {program.label(index)}, so cuDNN would drop it. Remove it.")
            self._references.append(self._input(index))
        nodes = [node for value, mode in zip(values, modes, strict=True) for node in self._nodes(value, mode)]
        defaults = ("io_data_type", "intermediate_data_type", "compute_data_type")
        context = {field: CUDNN_NAME.get(getattr(program, field)) for field in defaults}
        document = {
            "json_version": self._version,
            "context": {**context, "name": program.name, "sm_count": -1},
            "nodes": nodes,
        }
        if self._version == "1.0":
            return {**document, "tensors": {tensor["name"]: tensor for tensor in self._tensors}}
        return {**document, "gid": 0, "tensors": sorted(self._tensors, key=lambda tensor: tensor["uid"])}

    def _mode(self, value: int) -> PointwiseMode | ReductionMode:
        mode = self._program.node(value).mode
        if isinstance(mode, ReductionMode):
            return mode
        if self._types[value].compute is DataType.BOOL:
            mode = PointwiseMode[ops.LOGICAL_ON_BOOL.get(OPS[mode], OPS[mode]).name]
        if mode in _BACKEND_ONLY or OPS[mode].cudnn is None:
            raise ValueError(
                f"{self._program.node_label(value)}: cuDNN's frontend has no mode {mode}, and its reader would "
                f"silently drop it. {_OUR_FORMAT}."
            )
        return mode

    def _input(self, index: int) -> int | str:
        spec, label = self._program.inputs[index], f"input {self._program.label(index)}"
        dtype, shape = self._dtype(index, label), self._shape(index, label)
        if index in self._kept:
            if set(shape) - {1}:
                raise ValueError(
                    f"{label} has shape {shape}, and cuDNN's JSON holds only scalars. {_OUR_FORMAT}, or pass "
                    "include_data=False."
                )
            with exact_arithmetic():
                number = host_values(self._bound.arrays[index], label).item()
            return self._constant(spec, scalars.Scalar(dtype, number), len(shape) or self._read[index], label)
        by_value = (spec.is_pass_by_value or not shape) and not set(shape) - {1}
        return self._tensor(spec, dtype, shape, label, is_pass_by_value=by_value)

    def _nodes(self, value: int, mode: PointwiseMode | ReductionMode) -> list[dict[str, Any]]:
        node, label = self._program.node(value), self._program.node_label(value)
        dtype, shape = self._dtype(value, label), self._shape(value, label)
        compute = dtype if mode is PointwiseMode.GEN_INDEX else self._types[value].compute
        assert compute is not None
        if isinstance(mode, ReductionMode):
            self._check_reduction(value, compute)
        if compute is DataType.BOOL and node.op.rule.by_value and not all(map(self._is_bool, node.operands)):
            raise ValueError(
                f"{label} converts its operands to bool before it compares them, which cuDNN's JSON cannot say. "
                "Cast them first."
            )
        name = node.name or str(value - len(self._program.inputs))
        inputs = {}
        for port, operand in enumerate(node.operands):
            if isinstance(operand, Number):
                held = DataType.BOOL if port in OP_OF_MODE[mode].rule.truth_ports else compute
                spec = TensorSpec(self._names.invent(f"{name}::{PORTS[port]}"))
                inputs[PORTS[port]] = self._constant(spec, _rounded(operand.value, held, label), len(shape), label)
            else:
                inputs[PORTS[port]] = self._references[operand]
        is_output = value in self._outputs
        # The readers of form "1.0" count an output that a node reads twice, and then find its uid taken.
        copied = is_output and self._version == "1.0" and node.result.uid is not None and value in self._read
        result = TensorSpec() if copied else node.result
        result = result._replace(name=result.name or self._names.invent(f"{name}::OUT_0"))
        reference = self._tensor(result, dtype, shape, label, is_virtual=copied or not is_output)
        self._references.append(reference)
        nodes = [_node(mode, name, inputs, reference, _type_name(compute, label)) | _attributes(node, compute, label)]
        if copied:
            output = self._tensor(node.result, dtype, shape, label)
            copy = _node(PointwiseMode.IDENTITY, f"{name}::copy", {"IN_0": reference}, output, CUDNN_NAME[dtype])
            nodes.append(copy)
        return nodes

    def _check_reduction(self, value: int, compute: DataType) -> None:
        node, label = self._program.node(value), self._program.node_label(value)
        [operand] = node.operands
        if not isinstance(operand, Number) and len(self._shape(operand, label)) != len(self._shape(value, label)):
            raise ValueError(f"{label} drops the reduced axes, and cuDNN's reduction keeps them. Pass keepdims=True.")
        if node.mode is ReductionMode.AVG and KIND[compute] is not Kind.FLOAT:
            raise ValueError(f"{label} is a mean of integers, which cuDNN lacks. Declare a floating compute_data_type.")

    def _is_bool(self, operand: int | Number) -> bool:
        if isinstance(operand, Number):
            return operand.value in (0, 1)
        return self._dtype(operand, self._program.label(operand)) is DataType.BOOL

    def _dtype(self, value: int, label: str) -> DataType:
        found = self._types[value].seen
        if found is None:
            raise ValueError(f"{label} has no declared type, and cuDNN needs one. Set its data_type, or io_data_type.")
        if found.weak:
            raise ValueError(f"{label} reads only Python numbers, which cuDNN has no type for. Work it out in Python.")
        return found.dtype

    def _shape(self, value: int, label: str) -> Shape:
        dims = self._dims[value]
        if dims is None or not all(dims):
            has = "no declared dim" if dims is None else f"dim {dims}"
            raise ValueError(f"{label} has {has}, and cuDNN needs every size fixed and above 0. Declare them.")
        return cast(Shape, dims)

    def _constant(self, spec: TensorSpec, scalar: scalars.Scalar, rank: int, label: str) -> int | str:
        scalar = scalars.portable(scalar, self._version)
        embedded = {"is_pass_by_value": True, "pass_by_value": scalars.written(scalar)}
        return self._tensor(spec._replace(stride=None), scalar.dtype, (1,) * rank, label, **embedded)

    def _tensor(self, spec: TensorSpec, dtype: DataType, shape: Shape, label: str, **fields: Any) -> int | str:
        """Add a tensor and return the reference to it. In form "1.0" that is the name, which every release reads."""
        dim = shape or (1,)
        tensor = {
            "name": spec.name,
            "data_type": _type_name(dtype, label),
            "dim": dim,
            "stride": spec.stride or packed_strides(dim),
            "is_virtual": False,
            "is_pass_by_value": False,
            "pass_by_value": None,
            "reordering_type": "NONE",
            **fields,
        }
        self._tensors.append(tensor)
        if self._version == "1.0":
            tensor |= {"uid": spec.uid or 0, "uid_assigned": spec.uid is not None}
            return spec.name
        uid = tensor["uid"] = next(self._free_uids) if spec.uid is None else spec.uid
        return uid


def _node(mode: PointwiseMode | ReductionMode, name: str, inputs: Any, output: object, compute: str) -> dict[str, Any]:
    """Return a node's fields. A reader needs every one, even if it is null."""
    fields: dict[str, Any] = {"mode": mode.name, "name": name, "compute_data_type": compute}
    if isinstance(mode, ReductionMode):
        ports = {"inputs": {"X": inputs[PORTS[0]]}, "outputs": {"Y": output}}
        return {**fields, "tag": "REDUCTION", **ports, "is_deterministic": False}
    ports = {"inputs": inputs, "outputs": {"OUT_0": output}}
    return {**fields, "tag": "POINTWISE", **ports, **dict.fromkeys(ATTRIBUTE_FIELDS)}


def _type_name(dtype: DataType, label: str) -> str:
    if dtype not in CUDNN_NAME:
        raise ValueError(f"{label} uses {dtype}, which cuDNN's readers may silently drop. {_OUR_FORMAT}.")
    return CUDNN_NAME[dtype]


def _rounded(number: PythonNumber, dtype: DataType, label: str) -> scalars.Scalar:
    """Return a Python number, as the node would take it."""
    if dtype is DataType.BOOL:
        return scalars.Scalar(dtype, number != 0)
    with exact_arithmetic():
        return scalars.Scalar(dtype, from_word(checked_word(label, dtype, number), dtype).item())


def _attributes(node: NodeSpec, compute: DataType, label: str) -> dict[str, object]:
    by_name = {attribute.name: attribute for attribute in node.op.attributes}
    fields: dict[str, object] = {}
    for name, held in node.attributes:
        number, attribute = held.value, by_name[name]
        if compute is DataType.FLOAT64 and not attribute.is_axis and scalars.exactly(number, DataType.FLOAT32) is None:
            raise ValueError(
                f"{label} computes in float64, and cuDNN would round its {name} of {number!r} to float32. "
                f"{_OUR_FORMAT}."
            )
        fields[attribute.cudnn_field] = number if attribute.is_axis else scalars.hex_float(number)
    return fields
