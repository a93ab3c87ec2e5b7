"""Exact, fused pointwise graphs for GPUs and CPUs.

The public interface is what `__all__` lists. Modules whose names start with an underscore are private.
"""

from pwgraph._backends.probe import ProbeReport, probe
from pwgraph._dtypes import DataType
from pwgraph._errors import BackendError, Error, FormatError, GraphError, NotSupportedError
from pwgraph._graph import CompiledGraph, Graph, Tensor
from pwgraph._modes import PointwiseMode
from pwgraph._runtime import Explanation
from pwgraph._version import __version__

__all__ = [
    "BackendError",
    "CompiledGraph",
    "DataType",
    "Error",
    "Explanation",
    "FormatError",
    "Graph",
    "GraphError",
    "NotSupportedError",
    "PointwiseMode",
    "ProbeReport",
    "Tensor",
    "__version__",
    "probe",
]
