"""The typed, shaped IR that every front end builds and every backend runs, and the passes over it."""

from pwgraph._ir.builder import Builder
from pwgraph._ir.function import Function, Source
from pwgraph._ir.node import IR, Node, Origin, ValueType
from pwgraph._ir.sizes import Sizes
from pwgraph._ir.spec import TensorSpec

__all__ = ["IR", "Builder", "Function", "Node", "Origin", "Sizes", "Source", "TensorSpec", "ValueType"]
