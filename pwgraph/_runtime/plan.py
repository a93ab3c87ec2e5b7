"""Runs the IR on a backend as one launch, or as several with temporaries between them."""

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from pwgraph._backends.protocol import Backend, Launch
from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.schedule import Schedule, Stage, schedule, unsplit
from pwgraph._codegen.stages import schedule_regions
from pwgraph._core.views import View
from pwgraph._ir import Sizes
from pwgraph._runtime.adapter import MemoryAdapter
from pwgraph._runtime.aliasing import InPlace

SizedKernel: TypeAlias = tuple[Kernel, int | None]
"""A kernel, and the size that the outermost axis of its loop is to have in place of its own."""


class Plan(NamedTuple):
    """The launch of a whole call on one backend."""

    backend: Backend
    launch: Launch
    in_place: InPlace
    loop: SizedKernel | None
    """What `launch` runs, if that is one kernel which takes the call's arrays and scalars as they are."""


def schedule_for(backend: Backend, whole: Kernel, sizes: Sizes) -> Schedule:
    if not backend.fuses:
        return unsplit(whole)
    return schedule_regions(whole) if whole.shapes else schedule(whole, sizes)


def plan_for(backend: Backend, whole: Kernel, sizes: Sizes, adapter: MemoryAdapter) -> Plan:
    stages, temporaries, counts = schedule_for(backend, whole, sizes)
    launches = backend.plan_all([stage.kernel for stage in stages])
    loop = (stages[0].kernel, None) if stages else None
    return Wiring(backend, whole, stages).plan(launches, loop, adapter, temporaries, counts)


class Wiring:
    """Hands each stage its arrays and scalars. It holds for any sizes."""

    def __init__(self, backend: Backend, whole: Kernel, stages: Sequence[Stage]) -> None:
        [everything] = unsplit(whole).stages
        self._backend, self._stages, self._first_temporary = backend, stages, len(everything.arrays)
        arguments = [(stage.arrays, stage.scalars, stage.offsets) for stage in stages]
        self.is_direct = arguments == [(everything.arrays, everything.scalars, ())]
        """There is one stage, which takes the call's arrays and scalars as they are."""
        self._writes_in_place = backend.writes_in_place(whole)
        self._first_use = {array: step for step, stage in reversed(list(enumerate(stages))) for array in stage.arrays}
        self._last_use = {array: step for step, stage in enumerate(stages) for array in stage.arrays}

    def plan(
        self,
        launches: Sequence[Launch],
        loop: SizedKernel | None,
        adapter: MemoryAdapter,
        temporaries: Sequence[View],
        counts: Sequence[int],
    ) -> Plan:
        """Join the stages' launches. `loop` is that of the only stage, and is ignored if there are several."""
        if self.is_direct:
            return Plan(self._backend, launches[0], self._allows_in_place, loop)
        steps, last_use = list(enumerate(zip(self._stages, launches, strict=True))), self._last_use
        allocators = {
            array: adapter.allocator(view)
            for array, view in enumerate(temporaries, self._first_temporary)
            if array in last_use
        }

        def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
            known = dict(enumerate(addresses))
            words = (*scalars, *counts)
            alive: dict[int, Any] = {}
            for step, (stage, run) in steps:
                for array in stage.arrays if allocators else ():
                    if array not in known:
                        alive[array] = allocators[array]()
                        known[array] = adapter.address(alive[array])
                given = [known[array] for array in stage.arrays]
                if stage.offsets:
                    given = list(map(operator.add, given, stage.offsets))
                run(given, [words[index] for index in stage.scalars], stream)
                for array in stage.arrays if alive else ():
                    if last_use[array] == step:
                        alive.pop(array, None)

        return Plan(self._backend, launch, self._allows_in_place, None)

    def _allows_in_place(self, out: int, given: int) -> bool:
        """Return whether an output may be exactly an input: no stage may read what has been overwritten."""
        write, last_read = self._first_use[out], self._last_use.get(given, -1)
        is_read_in_time = last_read < write or (last_read == write and self._stages[write].is_elementwise)
        return self._writes_in_place and is_read_in_time
