"""The source that a graph gives for any compiler, on a machine that may have no GPU."""

from pwgraph._codegen.headers import expanded
from pwgraph._codegen.layout import cpu_layout, gpu_layout
from pwgraph._codegen.render import Dialect, render
from pwgraph._codegen.schedule import schedule
from pwgraph._codegen.stages import schedule_regions
from pwgraph._core.views import gpu
from pwgraph._runtime.operands import examine


def work_of(graph, pack=None):
    """Return a graph's inputs and outs, and the lowered IR, the sizes and the backend's choice for them."""
    reader, executable = graph._ready("numpy")
    inputs, outs = reader.read(pack)
    return inputs, outs, executable.resolver.resolve(examine(executable.source, inputs, outs))


def kernels_of(graph):
    """Return the kernels of a graph on bound arrays. Reductions are scheduled as for a GPU."""
    _, sizes, (_, whole, _) = work_of(graph)[2]
    # Host arrays are described without their alignment; those of a GPU's allocator have all that counts.
    whole = whole._replace(inputs=tuple(view._replace(alignment=16) for view in whole.inputs))
    if whole.shapes:
        return [stage.kernel for stage in schedule_regions(whole._replace(device=gpu(0))).stages]
    return [stage.kernel for stage in schedule(whole, sizes).stages]


def sources(graph, dialect):
    layout = cpu_layout if dialect is Dialect.CPU else gpu_layout
    return [expanded(render(kernel.ir, layout(kernel).kind, dialect).source) for kernel in kernels_of(graph)]
