"""Runs a `Program` on arrays. A repeated call is a lookup by signature, and a launch."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeAlias

from pwgraph._arrays import HOST, SIGNERS, VECTOR_BYTES, Device, View, gpu, packed_strides, register
from pwgraph._arrays.overlap import overlaps_itself
from pwgraph._backends.choice import Choice, choose, parse
from pwgraph._dtypes import Shape
from pwgraph._errors import GraphError
from pwgraph._kernels.job import Job
from pwgraph._program import Form, Lowered, Program, infer_shapes, lower
from pwgraph._runtime import calls, stages
from pwgraph._runtime.calls import Call, Shortcut
from pwgraph._runtime.explanation import Explanation
from pwgraph._runtime.operands import Operands, check_out, examine

Router: TypeAlias = Callable[["Runner", Sequence[Any], Sequence[Any] | None], Call | None]
"""Gives the call for arguments that need more than a launch, such as foreign arrays. It is kept by their signature."""

MAX_SIGNATURES = 256
FEW_SHAPES = 4


class Runner:
    def __init__(self, program: Program, backend: str, route: Router | None = None) -> None:
        self.program = program
        self.backend = backend
        self._names = parse(backend)
        self._route = route
        self._calls: dict[Hashable, tuple[Call, Shortcut | None]] = {}
        self._shortcut: Shortcut | None = None
        self._lower = lru_cache(maxsize=64)(partial(lower, program))
        self._shapes_met: set[tuple[Shape, ...]] = set()
        self._lock = threading.Lock()

    def run(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> list[Any]:
        """Takes every input, and None or an entry for each output (an array to write, or None). Gives every output."""
        shortcut = self._shortcut
        if shortcut and outs is None and (results := shortcut(inputs)):
            return results
        try:
            signature = []
            for value in inputs if outs is None else (*inputs, *outs):
                signature.append(SIGNERS[type(value)](value))
            call, self._shortcut = self._calls[tuple(signature)]
        except (KeyError, RuntimeError):  # torch raises the second for tensors without strides or memory
            call = None
        return (call or self._first_call(inputs, outs))(inputs, outs)

    def explain(self, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> Explanation:
        backend, job, passed_over = self._choose(examine(self.program, inputs, outs))[1]
        source, notes = stages.outline(backend, job)
        outputs = {
            self.program.spec(value).name: f"{view.data_type} {view.shape}"
            for value, view in zip(self.program.outputs, job.outputs, strict=True)
        }
        return Explanation(backend.name, passed_over, outputs, notes, source)

    def _first_call(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        values = (*inputs, *(outs or ()))
        for value in values:
            register(value)
        try:
            signature = tuple(SIGNERS[type(value)](value) for value in values)
        except RuntimeError:
            signature = None
        routed = self._route and self._route(self, inputs, outs)
        call, shortcut = (routed, None) if routed else self._prepare(inputs, outs)
        if signature is not None:
            with self._lock:
                if len(self._calls) >= MAX_SIGNATURES:
                    del self._calls[next(iter(self._calls))]
                self._calls[signature] = call, shortcut
        return call

    def prepare(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> Call:
        """The call that launches on arguments of this signature, whatever the router would say."""
        return self._prepare(inputs, outs)[0]

    def _prepare(self, inputs: Sequence[Any], outs: Sequence[Any] | None) -> tuple[Call, Shortcut | None]:
        operands = examine(self.program, inputs, outs)
        if len(self._shapes_met) <= FEW_SHAPES:
            self._shapes_met.add(tuple(operands.input_shapes()))
        lowered, (backend, job, _) = self._choose(operands)
        if job.device != operands.device:
            fresh = [view._replace(device=operands.device) for view in job.outputs]
            return calls.moving_call(operands, job.device, fresh, Runner(self.program, backend.name).run), None
        if not all(x.description.addressable for x in [*operands.inputs, *operands.outs] if x and x.form is Form.ARRAY):
            return calls.tidying_call(operands, self.run), None
        plan = stages.plan(backend, job, operands.library)
        shortcut = calls.shortcut(operands, inputs, lowered, job, plan) if outs is None else None
        return calls.direct_call(operands, lowered, job, plan, self.run), shortcut

    def _choose(self, operands: Operands) -> tuple[Lowered, Choice]:
        shapes = infer_shapes(self.program, operands.input_shapes())
        lowered = self._lower(operands.input_types())
        here = self._job(operands, lowered, shapes)
        outputs = []
        for out, view in zip(operands.outs, here.outputs, strict=True):
            if out:
                check_out(out, view)
            outputs.append(out.view if out else view)

        @cache
        def job_on(on_gpu: bool) -> Job:
            if on_gpu == (operands.device != HOST):
                return here._replace(outputs=tuple(outputs))
            return _moved(here, _current_gpu() if on_gpu else HOST)

        return lowered, choose(self._names, operands.device, job_on)

    def _job(self, operands: Operands, lowered: Lowered, shapes: list[Shape]) -> Job:
        program, typed = self.program, lowered.typed
        inputs = tuple(operands.inputs[index].view for index in lowered.arrays)
        by_size: dict[int, list[View]] = {}  # only an input of an output's own size can span it
        for view in dict.fromkeys(inputs):
            by_size.setdefault(view.size, []).append(view)
        outputs = []
        for value, result in zip(program.outputs, typed.outputs, strict=True):
            view = View(typed.values[result].data_type, shapes[value], (), operands.device)
            outputs.append(output_view(program, value, view, by_size.get(view.size, ())))
        fixed = all(
            spec.bound or operand.form is not Form.ARRAY or (spec.dim is not None and None not in spec.dim)
            for spec, operand in zip(program.inputs, operands.inputs, strict=True)
        )
        return Job(
            typed,
            tuple(() if origin is None else shapes[origin] for origin in lowered.origins),
            inputs,
            tuple(outputs),
            operands.device,
            partial(_label, program, lowered),
            fixed and len(self._shapes_met) <= FEW_SHAPES,
        )


def output_view(program: Program, value: int, result: View, inputs: Sequence[View]) -> View:
    """`result` with the strides of a newly allocated output: those declared, else in the inputs' axis order."""
    declared = program.spec(value).stride
    view = result._replace(strides=packed_strides(result.shape, inputs) if declared is None else declared)
    if declared and max(view.reach[1], max(declared) * view.data_type.itemsize) >= 2**63:
        raise GraphError(
            f"{program.label(value)} is declared with stride {declared}, which reaches beyond any memory. "
            "Correct the strides, or leave them out."
        )
    if declared is not None and overlaps_itself(view):
        raise GraphError(
            f"{program.label(value)} is declared with stride {declared}, at which the elements of its shape "
            f"{view.shape} overlap. Correct the strides, or leave them out."
        )
    return view


def _label(program: Program, lowered: Lowered, index: int) -> str:
    origin = lowered.origins[index]
    if origin is None:
        return "a number"
    return f"input {program.label(origin)}" if origin < len(program.inputs) else program.node_label(origin)


def _moved(job: Job, device: Device) -> Job:
    inputs = tuple(View(x.data_type, x.shape, packed_strides(x.shape), device, VECTOR_BYTES) for x in job.inputs)
    return job._replace(inputs=inputs, outputs=tuple(x._replace(device=device) for x in job.outputs), device=device)


def _current_gpu() -> Device:
    import cupy

    return gpu(cupy.cuda.runtime.getDevice())
