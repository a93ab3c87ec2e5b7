"""What users build with: `Graph`, `Tensor` and compiled callables."""

from pwgraph._graph.compiled import CompiledGraph
from pwgraph._graph.graph import Graph
from pwgraph._graph.tensor import Tensor

__all__ = ["CompiledGraph", "Graph", "Tensor"]
