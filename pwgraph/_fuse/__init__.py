"""`fuse`: records the ops of a Python function, and runs them as one kernel."""

from pwgraph._fuse.decorator import fuse
from pwgraph._fuse.fused import FusedFunction

__all__ = ["FusedFunction", "fuse"]
