"""The source that a graph gives for any compiler, on a machine that may have no GPU."""

from pwgraph._interop import runner_for
from pwgraph._kernels.headers import expanded
from pwgraph._kernels.layout import cpu_layout, gpu_layout
from pwgraph._kernels.render import Dialect, render
from pwgraph._runtime.operands import examine
from pwgraph._runtime.split import split


def jobs(graph):
    """The pieces of a graph on bound arrays, one for each kernel."""
    program, _, bound = graph._frozen()
    job = runner_for(program, "numpy")._choose(examine(program, bound, None))[1].job
    # Host arrays are described without their alignment; those of a GPU's allocator have all that counts.
    job = job._replace(inputs=tuple(view._replace(alignment=16) for view in job.inputs))
    return [stage.job for stage in split(job).stages]


def sources(graph, dialect):
    layout = cpu_layout if dialect is Dialect.CPU else gpu_layout
    return [expanded(render(job.program, layout(job).kind, dialect).source) for job in jobs(graph)]
