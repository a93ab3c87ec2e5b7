"""Cuts a job into jobs that each fit one kernel: one output shape, and a bounded number of steps and arguments."""

from typing import NamedTuple

from pwgraph._arrays import View, packed_strides
from pwgraph._dtypes import Shape
from pwgraph._kernels.job import Job
from pwgraph._program import Constant, Index, Load, Scalar, Step, TypedProgram, Value

MAX_STEPS = 96
MAX_ARRAYS = 48
MAX_WORDS = 440
"""Of a kernel's arguments. CUDA allows 512, and the rest is left for the loop's own."""


class Stage(NamedTuple):
    job: Job
    arrays: tuple[int, ...]
    """Its inputs then its outputs, as places in the list of the whole job's inputs, outputs and temporaries."""
    scalars: tuple[int, ...]
    """Its scalars, as slots of the whole job's."""


class Schedule(NamedTuple):
    stages: list[Stage]
    temporaries: list[View]


def split(job: Job) -> Schedule:
    schedule = Schedule([], [])
    by_shape: dict[Shape, dict[int, int]] = {}
    for place, (value, view) in enumerate(zip(job.program.outputs, job.outputs, strict=True), len(job.inputs)):
        if view.size:
            by_shape.setdefault(view.shape, {})[value] = place
    for shape, outputs in by_shape.items():
        _Cutter(job, shape, outputs, schedule).run()
    return schedule


class _Cutter:
    """Schedules the outputs of one shape. What crosses a cut is stored in that shape too."""

    def __init__(self, job: Job, shape: Shape, outputs: dict[int, int], schedule: Schedule) -> None:
        self._job, self._shape, self._outputs, self._schedule = job, shape, outputs, schedule
        self._values = job.program.values
        self._strides = packed_strides(shape, [self._view(place) for place in outputs.values()])
        self._last_reader: dict[int, int] = {}
        pending = list(outputs)
        while pending:
            index = pending.pop()
            for operand in self._operands(index):
                if operand not in self._last_reader and operand not in outputs:
                    pending.append(operand)
                self._last_reader[operand] = max(index, self._last_reader.get(operand, index))
        self._stored = {i: value.slot for i in self._last_reader if isinstance(value := self._values[i], Load)}

    def _operands(self, index: int) -> tuple[int, ...]:
        value = self._values[index]
        return value.operands if isinstance(value, Step) else ()

    def _view(self, place: int) -> View:
        for views in (self._job.inputs, self._job.outputs):
            if place < len(views):
                return views[place]
            place -= len(views)
        return self._schedule.temporaries[place]

    def run(self) -> None:
        steps = [index for index in self._last_reader if isinstance(self._values[index], Step)]
        piece: list[int] = []
        for index in sorted({*steps, *self._outputs}):
            if piece and not self._fits([*piece, index]):
                self._add_stage(piece)
                piece = []
            piece.append(index)
        self._add_stage(piece)

    def _sources(self, piece: list[int]) -> list[int]:
        return sorted({operand for index in piece for operand in self._operands(index)}.difference(piece))

    def _results(self, piece: list[int]) -> list[int]:
        return [index for index in piece if index in self._outputs or self._last_reader[index] > piece[-1]]

    def _fits(self, piece: list[int]) -> bool:
        if len(piece) > MAX_STEPS:
            return False
        sources = self._sources(piece)
        numbers = sum(isinstance(self._values[index], Scalar | Constant) for index in sources)
        arrays = len(sources) - numbers + len(self._results(piece))
        rank = sum(size > 1 for size in self._shape)
        for index in piece:
            # A step has its attributes, and a table's address or a divisor's inverse. An index has strides.
            value = self._values[index]
            numbers += len(value.attributes) + 1 if isinstance(value, Step) else rank
        return arrays <= MAX_ARRAYS and arrays * (rank + 1) + 2 * rank + numbers <= MAX_WORDS

    def _add_stage(self, piece: list[int]) -> None:
        job = self._job
        origins = self._sources(piece) + piece
        renumbered = {origin: index for index, origin in enumerate(origins)}
        reads: list[int] = []
        scalars: list[int] = []
        values: list[Value] = []
        for origin in origins:
            value = self._values[origin]
            if origin in self._stored and not isinstance(value, Index):
                value = Load(value.data_type, len(reads))
                reads.append(self._stored[origin])
            elif isinstance(value, Scalar):
                scalars.append(value.slot)
                value = value._replace(slot=len(scalars) - 1)
            elif isinstance(value, Step):
                value = value._replace(operands=tuple(renumbered[operand] for operand in value.operands))
            values.append(value)
        results = self._results(piece)
        writes = [self._store(origin) for origin in results]
        part = job._replace(
            program=TypedProgram(tuple(values), tuple(renumbered[origin] for origin in results), job.program.fast_math),
            shapes=tuple(job.shapes[origin] for origin in origins),
            inputs=tuple(map(self._view, reads)),
            outputs=tuple(map(self._view, writes)),
            label=lambda index: job.label(origins[index]),
        )
        self._schedule.stages.append(Stage(part, (*reads, *writes), tuple(scalars)))

    def _store(self, value: int) -> int:
        place = self._outputs.get(value)
        if place is None:
            job, temporaries = self._job, self._schedule.temporaries
            place = len(job.inputs) + len(job.outputs) + len(temporaries)
            temporaries.append(View(self._values[value].data_type, self._shape, self._strides, job.device))
        self._stored[value] = place
        return place
