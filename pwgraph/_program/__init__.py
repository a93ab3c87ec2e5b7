"""The frozen graph, type and shape inference, and the typed program that backends run."""

from pwgraph._program.lower import Form, InputType, Lowered, lower
from pwgraph._program.program import Attributes, Dims, Node, Number, Program, TensorSpec
from pwgraph._program.shapes import infer_dims, infer_shapes
from pwgraph._program.typed import Constant, Index, Load, Scalar, Step, TypedProgram, Value
from pwgraph._program.types import Types, ValueType, infer_types, output_type

__all__ = [
    "Attributes",
    "Constant",
    "Dims",
    "Form",
    "Index",
    "InputType",
    "Load",
    "Lowered",
    "Node",
    "Number",
    "Program",
    "Scalar",
    "Step",
    "TensorSpec",
    "TypedProgram",
    "Types",
    "Value",
    "ValueType",
    "infer_dims",
    "infer_shapes",
    "infer_types",
    "lower",
    "output_type",
]
