"""Runs a job on a backend as one launch, or as several with temporaries between them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from pwgraph._arrays import Library
from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._kernels.job import Job
from pwgraph._program import Scalar
from pwgraph._runtime.aliasing import InPlace
from pwgraph._runtime.split import Schedule, split


class Plan(NamedTuple):
    launch: Launch
    in_place: InPlace


def plan(backend: Backend, job: Job, library: Library) -> Plan:
    if not backend.fuses:
        in_place = backend.writes_in_place(job)
        return Plan(backend.plan(job), lambda out, given: in_place)
    schedule = split(job)
    if len(schedule.stages) == 1:
        [stage] = schedule.stages
        scalars = sum(isinstance(value, Scalar) for value in job.program.values)
        if stage.arrays == tuple(range(len(job.inputs) + len(job.outputs))) and stage.scalars == tuple(range(scalars)):
            return Plan(backend.plan(stage.job), lambda out, given: True)
    # In place, no later stage may read what an earlier one has overwritten.
    first_use = {place: index for index, stage in reversed(list(enumerate(schedule.stages))) for place in stage.arrays}
    last_use = {place: index for index, stage in enumerate(schedule.stages) for place in stage.arrays}
    launch = _staged(backend, job, schedule, library, last_use)
    return Plan(launch, lambda out, given: last_use.get(given, 0) <= first_use[out])


def outline(backend: Backend, job: Job) -> Outline:
    if not backend.fuses:
        return backend.outline(job)
    parts = [backend.outline(stage.job) for stage in split(job).stages]
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    count = ("the outputs are empty, so nothing runs",) if not parts else (f"{len(parts)} kernels",) * (len(parts) > 1)
    return Outline("\n".join(part.source for part in parts if part.source) or None, (*count, *notes))


def _staged(backend: Backend, job: Job, schedule: Schedule, library: Library, last_use: dict[int, int]) -> Launch:
    launches = [backend.plan(stage.job) for stage in schedule.stages]
    first = len(job.inputs) + len(job.outputs)
    allocators = {first + index: library.allocator(view) for index, view in enumerate(schedule.temporaries)}

    def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        found = dict(enumerate(addresses))
        temporaries: dict[int, Any] = {}
        for index, (stage, run) in enumerate(zip(schedule.stages, launches, strict=True)):
            for place in stage.arrays:
                if place not in found:
                    temporaries[place] = allocators[place]()
                    found[place] = library.address(temporaries[place])
            run([found[place] for place in stage.arrays], [scalars[slot] for slot in stage.scalars], stream)
            for place in stage.arrays:
                if last_use[place] == index:
                    temporaries.pop(place, None)

    return launch
