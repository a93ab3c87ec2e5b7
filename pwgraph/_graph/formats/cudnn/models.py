"""Both forms as pydantic models. They know every field of the releases from 1.14 to 1.35, and refuse others."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from pwgraph._core.dtypes import DataType
from pwgraph._graph.formats.cudnn import scalars
from pwgraph._graph.formats.fields import (
    Axes,
    Integer,
    Mode,
    Model,
    Name,
    Nodes,
    Reduction,
    Whole,
    at_most,
    checked_name,
    expected,
    optional_type,
)
from pwgraph._graph.formats.limits import MAX_INPUTS, MAX_NODES
from pwgraph._graph.formats.numbers import as_integer
from pwgraph._graph.formats.problems import shown

VERSIONS = ("1.0", "2.0")
PORTS = ("IN_0", "IN_1", "IN_2")
ATTRIBUTE_FIELDS = (
    "axis",
    "relu_lower_clip",
    "relu_upper_clip",
    "relu_lower_clip_slope",
    "swish_beta",
    "elu_alpha",
    "softplus_beta",
)

_MAX_TENSORS = MAX_INPUTS + MAX_NODES


def _data_type(value: object) -> DataType | None:
    """Read a dtype. BYTE_BOOLEAN is a bool of one byte, as ours is."""
    return DataType.BOOL if value == "BYTE_BOOLEAN" else optional_type(value)


def _reference(value: object) -> int | str:
    value = as_integer(value)
    if isinstance(value, bool) or not isinstance(value, int | str):
        raise expected("a tensor's uid or name", value)
    return value if isinstance(value, int) else checked_name(value)


def _plain_layout(value: object) -> None:
    if value != "NONE":
        raise ValueError(f'the layout {shown(value)} is not one that strides describe. Only "NONE" can be run.')


def _not_ragged(value: object) -> None:
    raise ValueError("ragged tensors are out of scope. Pad the tensor to one length.")


Type = Annotated[DataType | None, PlainValidator(_data_type)]
Reference = Annotated[int | str, PlainValidator(_reference)]
HexFloat = Annotated[float, PlainValidator(scalars.read_hex_float)]
Ragged = Annotated[None, PlainValidator(_not_ragged)]


class Context(Model):
    name: Name = ""
    io_data_type: Type = None
    intermediate_data_type: Type = None
    compute_data_type: Type = None
    # These steer cuDNN's choice of an engine, and change no result.
    sm_count: Integer = -1
    is_dynamic_shape_enabled: bool = False
    is_override_shape_enabled: bool = False


class Passed(Model):
    index: Whole
    value: Any


class Compiled(Model):
    type: Type
    raw: Any


class Tensor(Model):
    name: Name = ""
    data_type: Type = None
    dim: Axes[Whole]
    stride: Axes[Whole] = Field(default_factory=list)
    is_virtual: bool
    uid: Integer | None = None
    uid_assigned: bool | None = None
    is_pass_by_value: bool = False
    pass_by_value: Passed | None = None
    has_compile_time_constant: bool = False
    compile_time_constant_value: Compiled | None = None
    alignment: Whole = 16
    reordering_type: Annotated[None, PlainValidator(_plain_layout)] = None
    ragged_offset_uid: Ragged = None
    ragged_offset_name: Ragged = None
    ragged_offset_multiplier: Ragged = None


class Inputs(Model):
    IN_0: Reference
    IN_1: Reference | None = None
    IN_2: Reference | None = None


class Outputs(Model):
    OUT_0: Reference


class Node(Model):
    tag: Literal["POINTWISE"]
    mode: Mode
    name: Name = ""
    inputs: Inputs
    outputs: Outputs
    compute_data_type: Type = None
    axis: Integer | None = None
    relu_lower_clip: HexFloat | None = None
    relu_upper_clip: HexFloat | None = None
    relu_lower_clip_slope: HexFloat | None = None
    swish_beta: HexFloat | None = None
    elu_alpha: HexFloat | None = None
    softplus_beta: HexFloat | None = None


class ReductionInputs(Model):
    X: Reference


class ReductionOutputs(Model):
    Y: Reference


class ReductionNode(Model):
    tag: Literal["REDUCTION"]
    mode: Reduction
    name: Name = ""
    inputs: ReductionInputs
    outputs: ReductionOutputs
    compute_data_type: Type = None
    is_deterministic: bool = False  # Ours always is.


def _node(node: object) -> Node | ReductionNode:
    tag = node.get("tag", "POINTWISE") if isinstance(node, dict) else "POINTWISE"
    if tag not in ("POINTWISE", "REDUCTION"):
        raise ValueError(
            f"this is a {shown(tag)} node, and only 'POINTWISE' and 'REDUCTION' nodes can be read. "
            "Split the graph, and pass this node's result as an input."
        )
    return (Node if tag == "POINTWISE" else ReductionNode).read(node)


class _Graph(Model):
    json_version: str
    cudnn_frontend_version: Integer = 0
    cudnn_backend_version: str = ""
    context: Context = Field(default_factory=Context)
    nodes: Nodes[Annotated[Node | ReductionNode, PlainValidator(_node)]]


class Form1(_Graph):
    graph_uid: Integer = 0
    tensors: Annotated[dict[Name, Tensor], Field(max_length=_MAX_TENSORS), at_most(_MAX_TENSORS)]


class Form2(_Graph):
    gid: Integer = 0
    tensors: Annotated[list[Tensor], Field(max_length=_MAX_TENSORS, fail_fast=True), at_most(_MAX_TENSORS)]
