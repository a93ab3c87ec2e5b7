"""pwgraph's own format."""

from pwgraph._graph.formats.native.reader import read
from pwgraph._graph.formats.native.writer import write

__all__ = ["read", "write"]
