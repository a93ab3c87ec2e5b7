"""What a body asks for, in a form that can be carried out on any call's leaves."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._adapters.torch import dynamo
from pwgraph._fuse.arguments import items_of, rebuilt
from pwgraph._fuse.containers import Edit
from pwgraph._fuse.plan import Plan, outs_of


class Output(NamedTuple):
    """In a template, it stands for one of the kernel's outputs."""

    position: int


class Leaf(NamedTuple):
    """In a template, it stands for one of the call's own arrays."""

    position: int


class Constant(NamedTuple):
    """In a template, it stands for any other object."""

    value: Any


class Wrapped(NamedTuple):
    """How to make a pandas, xarray or masked result. An `Output` counts those from the end."""

    build: Callable[..., Any]
    arguments: Sequence[int]
    """The positions of the call's wrappers among its leaves."""
    parts: Sequence[Any]
    """A template for each of its plain arrays."""


FIRST_OUTPUT = Output(0)


class Outcome(NamedTuple):
    """All that a body asks for. It holds no stand-in and no array of the call."""

    plan: Plan | None
    template: Any
    """What the function returns, with an `Output` or a `Leaf` for each array."""
    edits: Sequence[Edit] = ()
    """The changes to lists and dicts among the arguments, with a template for each item."""
    new_data: Sequence[tuple[int, Any]] = ()
    """The position of each tensor whose `.data` the body assigned, with a template of the new one."""
    scalars: Sequence[int] = ()
    """The outputs that are NumPy scalars in the plain function."""
    wrapped: Sequence[Wrapped] = ()

    @dynamo.never_traced
    def run(self, leaves: Sequence[Any], out: Any) -> Any:
        inputs = leaves
        if self.new_data:  # The backward pass must find the old memory, which a view keeps.
            inputs = list(leaves)
            for position, _ in self.new_data:
                inputs[position] = leaves[position][...] if leaves[position].requires_grad else leaves[position]
        outputs = self.plan.run(inputs, out) if self.plan else outs_of(out, 0)
        if self.scalars or self.wrapped:
            outputs = self._finished(leaves, outputs)
        for position, template in self.new_data:
            leaves[position].data = _filled(template, leaves, outputs)
        for container, items, clears in self.edits:
            Edit(container, [(key, _filled(template, leaves, outputs)) for key, template in items], clears).make()
        return outputs[0] if self.template is FIRST_OUTPUT else _filled(self.template, leaves, outputs)

    def returned(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
        """Return what the function returns, once its plan has run."""
        return _filled(
            self.template, leaves, self._finished(leaves, outputs) if self.scalars or self.wrapped else outputs
        )

    def _finished(self, leaves: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
        """Return the outputs with scalars for some 0-d arrays, and then the wrappers, the first one last."""
        finished = [x[()] if n in self.scalars and type(x) is np.ndarray else x for n, x in enumerate(outputs)]
        for build, arguments, parts in reversed(self.wrapped):
            finished.append(build([leaves[n] for n in arguments], *[_filled(x, leaves, outputs) for x in parts]))
        return finished


def leaves_in(template: Any) -> list[int]:
    """Return the positions of the call's own arrays that a template has."""
    if type(template) in (Output, Leaf, Constant):
        return [template.position] if type(template) is Leaf else []
    return [position for _, item in items_of(template) for position in leaves_in(item)]


def _filled(template: Any, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
    if type(template) in (Output, Leaf):
        return (outputs if type(template) is Output else leaves)[template.position]
    if type(template) is Constant:
        return template.value
    return rebuilt(template, [_filled(item, leaves, outputs) for _, item in items_of(template)])
