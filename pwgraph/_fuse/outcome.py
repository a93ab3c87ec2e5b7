"""What a body asks for, in a form that can be carried out on any call's leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pwgraph._adapters.torch import dynamo
from pwgraph._fuse.arguments import items_of, rebuilt
from pwgraph._fuse.plan import Plan, outs_of


class Output(NamedTuple):
    """In a template, it stands for one of the kernel's outputs."""

    position: int


class Leaf(NamedTuple):
    """In a template, it stands for one of the call's own arrays."""

    position: int


FIRST_OUTPUT = Output(0)


class Outcome(NamedTuple):
    """All that a body asks for. It holds no stand-in and no array of the call."""

    plan: Plan | None
    template: Any
    """What the function returns, with an `Output` or a `Leaf` for each array."""
    updates: Sequence[tuple[Any, Any]] = ()
    """Each list or dict among the arguments that the body changed, with a template of its new contents."""

    @dynamo.never_traced
    def run(self, leaves: Sequence[Any], out: Any) -> Any:
        outputs = self.plan.run(leaves, out) if self.plan else outs_of(out, 0)
        for container, template in self.updates:
            container.clear()
            (container.update if type(container) is dict else container.extend)(_filled(template, leaves, outputs))
        return outputs[0] if self.template is FIRST_OUTPUT else _filled(self.template, leaves, outputs)


def _filled(template: Any, leaves: Sequence[Any], outputs: Sequence[Any]) -> Any:
    if type(template) in (Output, Leaf):
        return (outputs if type(template) is Output else leaves)[template.position]
    if type(template) is Constant:
        return template.value
    return rebuilt(template, [_filled(item, leaves, outputs) for _, item in items_of(template)])


class Constant(NamedTuple):
    """In a template, it stands for any other object."""

    value: Any
