"""pwgraph's own format."""

from pwgraph._formats.native.reader import read
from pwgraph._formats.native.writer import write

__all__ = ["read", "write"]
