"""The op table, with each op's definition in NumPy and its derivative."""

from pwgraph._ops import table as ops
from pwgraph._ops.definition import BY_NAME, Attributes, Op, TypeRule
from pwgraph._ops.modes import PointwiseMode
from pwgraph._ops.reductions import ReductionMode

OPS = {mode: BY_NAME[mode.name] for mode in PointwiseMode}
"""The op of each mode."""

__all__ = ["BY_NAME", "OPS", "Attributes", "Op", "PointwiseMode", "ReductionMode", "TypeRule", "ops"]
