"""Exact, fused pointwise graphs and reductions for GPUs and CPUs.

The public interface is what `__all__` lists, and `sum`, `max`, `min`, `any` and `all`, which `import *` must not put
in place of Python's own. Modules whose names start with an underscore are private.
"""

from pwgraph._backends.probe import ProbeReport, probe
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import BackendError, Error, FormatError, GraphError, NotSupportedError
from pwgraph._fuse import FusedFunction, fuse
from pwgraph._fuse import functions as _functions
from pwgraph._fuse.functions import *  # noqa: F403
from pwgraph._fuse.reductions import all as all
from pwgraph._fuse.reductions import any as any
from pwgraph._fuse.reductions import max as max
from pwgraph._fuse.reductions import min as min
from pwgraph._fuse.reductions import sum as sum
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
