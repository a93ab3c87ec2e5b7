"""Exact, fused pointwise graphs for GPUs and CPUs.

The public interface is what `__all__` lists. Modules whose names start with an underscore are private.
"""

from pwgraph._backends.probe import ProbeReport, probe
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import BackendError, Error, FormatError, GraphError, NotSupportedError
from pwgraph._fuse import FusedFunction, fuse
from pwgraph._fuse import functions as _functions
from pwgraph._fuse.functions import *  # noqa: F403
from pwgraph._graph import CompiledGraph, Graph, Tensor
from pwgraph._ops import PointwiseMode, ReductionMode
from pwgraph._runtime import Explanation
from pwgraph._version import __version__

__all__ = [
    "BackendError",
    "CompiledGraph",
    "DataType",
    "Error",
    "Explanation",
    "FormatError",
    "FusedFunction",
    "Graph",
    "GraphError",
    "NotSupportedError",
    "PointwiseMode",
    "ProbeReport",
    "ReductionMode",
    "Tensor",
    "__version__",
    "fuse",
    "probe",
]
__all__ += _functions.__all__
