"""The runner that graphs use: it takes any library's arrays."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Any

from pwgraph._interop.dynamo import never_traced, token_for
from pwgraph._program import Program
from pwgraph._runtime import Call, Runner

never_traced(Runner.run)


class RoutedRunner(Runner):
    def __init__(self, program: Program, backend: str, route: Callable[..., Call | None]) -> None:
        super().__init__(program, backend, route)
        self.token = token_for(self)

    @cached_property
    def unrouted(self) -> Runner:
        """It launches on tensors whatever autograd thinks of them."""
        return Runner(self.program, self.backend)

    def sibling(self, program: Program) -> RoutedRunner:
        """The runner of another program on the same backend."""
        return shared_runner(program, self.backend, self._route)

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_runner, (self.program, self.backend, self._route)


@lru_cache(maxsize=256)
def shared_runner(program: Program, backend: str, route: Any) -> RoutedRunner:
    """Shared across the process, so that a graph that is built again finds its plans."""
    return RoutedRunner(program, backend, route)
