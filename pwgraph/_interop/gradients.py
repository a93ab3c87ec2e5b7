"""A torch tensor that requires grad is never silently detached."""

import sys
from collections.abc import Sequence
from typing import Any

from pwgraph._errors import NotSupportedError
from pwgraph._runtime import Call, Runner


def requires_grad(value: object) -> bool:
    return getattr(value, "requires_grad", False) is True


def guarded_call(runner: Runner) -> Call:
    """Runs only where torch would record no gradient either."""
    program = runner.program
    plain = Runner(program, runner.backend)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        if sys.modules["torch"].is_grad_enabled():
            places = [*range(len(inputs)), *program.outputs]
            value = next(place for place, x in zip(places, (*inputs, *(outs or ())), strict=False) if requires_grad(x))
            raise NotSupportedError(
                f"{program.label(value)} requires grad, and the result would not carry it. "
                "Detach it, or call under torch.no_grad()."
            )
        return plain.run(inputs, outs)

    return call
