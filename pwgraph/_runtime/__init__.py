"""Guards and the plan cache: runs a `Program` on arrays."""

from pwgraph._runtime.calls import Call
from pwgraph._runtime.explanation import Explanation
from pwgraph._runtime.runner import Runner

__all__ = ["Call", "Explanation", "Runner"]
