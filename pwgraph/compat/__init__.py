"""A stand-in for `import cudnn`, for programs that use pointwise ops, reductions and norms. It needs no GPU.

>>> import numpy as np
>>> import pwgraph.compat as cudnn
>>> a, b, y = np.float32([-7, 7]), np.float32([3, -3]), np.empty(2, np.float32)
>>> graph = cudnn.pygraph(io_data_type=cudnn.data_type.FLOAT)
>>> A, B = graph.tensor_like(a), graph.tensor_like(b)
>>> Y = graph.floor_mod(A, B).set_output(True)
>>> graph.build([cudnn.heur_mode.A])
>>> graph.execute({A: a, B: b, Y: y}, None)
>>> y
array([ 2., -2.], dtype=float32)

Names, defaults, argument orders and return values are those of nvidia-cudnn-frontend 1.35. Graphs run on the backend
that `auto` takes, so their results keep pwgraph's contract.
"""

from pwgraph.compat._decorators import graph, graph_cache, jit
from pwgraph.compat._enums import (
    behavior_note,
    build_plan_policy,
    data_type,
    heur_mode,
    norm_forward_phase,
    numerical_note,
    reduction_mode,
    scalar_type,
    tensor_reordering,
)
from pwgraph.compat._errors import cudnnGraphNotSupportedError
from pwgraph.compat._handles import Handle, create_handle, destroy_handle, get_stream, set_stream
from pwgraph.compat._pygraph import pygraph
from pwgraph.compat._tensor import Tensor
from pwgraph.compat._wrapper import Graph

__version__ = "1.35.1"
"""The release of nvidia-cudnn-frontend whose interface this is."""

tensor = Tensor
"""The class's name in releases before 1.27."""


def backend_version() -> int:
    """Return the API level that is offered, not that of an installed cuDNN. 9.27 is the first with FLOOR_MOD."""
    return 92700


def backend_version_string() -> str:
    """Return `backend_version` as text."""
    return "9.27.0"


def create_kernel_cache() -> object:
    """Return a token for `pygraph(kernel_cache=...)`. Kernels are shared between graphs and shapes without one."""
    return object()


__all__ = [
    "Graph",
    "Handle",
    "Tensor",
    "__version__",
    "backend_version",
    "backend_version_string",
    "behavior_note",
    "build_plan_policy",
    "create_handle",
    "create_kernel_cache",
    "cudnnGraphNotSupportedError",
    "data_type",
    "destroy_handle",
    "get_stream",
    "graph",
    "graph_cache",
    "heur_mode",
    "jit",
    "norm_forward_phase",
    "numerical_note",
    "pygraph",
    "reduction_mode",
    "scalar_type",
    "set_stream",
    "tensor",
    "tensor_reordering",
]
