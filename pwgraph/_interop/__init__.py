"""Arguments that need more than a launch: tensors that carry gradients, and other libraries' arrays."""

from pwgraph._interop.kinds import is_array, is_masked, number_kind, type_and_shape, view_of
from pwgraph._interop.routed import RoutedRunner
from pwgraph._interop.routing import explain, runner_for

__all__ = ["RoutedRunner", "explain", "is_array", "is_masked", "number_kind", "runner_for", "type_and_shape", "view_of"]
