"""Runs IR on arrays: the executable, its caches, and what it needs from an array library."""

from pwgraph._runtime.adapter import Adapter, Call, MemoryAdapter
from pwgraph._runtime.executable import Executable, executable_for
from pwgraph._runtime.explanation import Explanation
from pwgraph._runtime.registry import adapter_of, is_array, view_of

__all__ = [
    "Adapter",
    "Call",
    "Executable",
    "Explanation",
    "MemoryAdapter",
    "adapter_of",
    "executable_for",
    "is_array",
    "view_of",
]
