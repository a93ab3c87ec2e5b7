"""Arguments that need more than a launch: tensors that carry gradients, and other libraries' arrays."""

from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.routing import explain, is_array, runner_for, view_of

__all__ = ["RoutedRunner", "explain", "is_array", "runner_for", "view_of"]
