"""`fuse`: traces a Python function into a program."""

from pwgraph._fuse.fused import FusedFunction, fuse

__all__ = ["FusedFunction", "fuse"]
