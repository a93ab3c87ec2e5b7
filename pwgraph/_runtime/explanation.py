"""The record that `explain` returns."""

from collections.abc import Sequence
from dataclasses import dataclass

from pwgraph._backends.choice import Choice
from pwgraph._ir import Sizes
from pwgraph._ir.printer import node_lines
from pwgraph._runtime.plan import schedule_for


@dataclass(frozen=True, repr=False)
class Explanation:
    """How a graph would run. It prints as a short report."""

    backend: str
    """The name of the backend that would run it."""
    passed_over: dict[str, str]
    """Why, for each of the other backends."""
    outputs: dict[str, str]
    """Each output's type and shape."""
    notes: tuple[str, ...] = ()
    """What else the backend has to say, such as the layout class."""
    source: str | None = None
    """The generated source, where there is one."""
    nodes: tuple[str, ...] = ()
    """A line for each node, with its type and shape, such as `v2: float32[8] = add(v0, v1)`."""
    kernels: tuple[str, ...] = ()
    """A line for each kernel, with the shape of its loop and the nodes that it computes."""

    def __str__(self) -> str:
        lines = [f"backend: {self.backend}", *(f"  {note}" for note in self.notes), "passed over:"]
        lines += [f"  {name}: {reason}" for name, reason in self.passed_over.items()]
        lines += ["outputs:", *(f"  {name!r}: {found}" for name, found in self.outputs.items())]
        lines += ["nodes:", *(f"  {line}" for line in self.nodes), "kernels:", *(f"  {line}" for line in self.kernels)]
        return "\n".join(lines + (["source:", self.source] if self.source else []))

    __repr__ = __str__


def explanation_of(output_names: Sequence[str], choice: Choice, sizes: Sizes) -> Explanation:
    backend, whole, passed_over = choice
    stages = schedule_for(backend, whole, sizes).stages
    outlines = [backend.outline(stage.kernel) for stage in stages]
    notes = list(dict.fromkeys(note for outline in outlines for note in outline.notes))
    if len(stages) != 1:
        notes.insert(0, f"{len(stages)} kernels" if stages else "the outputs are empty, so nothing runs")
    kernels = []
    for stage in stages:
        shapes = dict.fromkeys(str(list(view.shape)) for view in stage.kernel.outputs)
        kernels.append(f"over {' and '.join(shapes)}: {', '.join(f'v{index}' for index in stage.nodes)}")
    return Explanation(
        backend.name,
        passed_over(),
        {name: f"{view.dtype} {view.shape}" for name, view in zip(output_names, whole.outputs, strict=True)},
        tuple(notes),
        "\n".join(outline.source for outline in outlines if outline.source) or None,
        tuple(node_lines(whole.ir, sizes.shape)),
        tuple(kernels),
    )
