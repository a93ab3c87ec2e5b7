"""The functions that run a planned job on arrays. One is built for each signature of arguments."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from pwgraph._arrays import HOST, NUMPY, Device, Library, View, cupy_library, library_of, packed_strides
from pwgraph._arrays.streams import wait_for
from pwgraph._backends.protocol import Launch
from pwgraph._kernels.job import Job
from pwgraph._program import Form, Lowered
from pwgraph._runtime.aliasing import AliasCheck, InPlace
from pwgraph._runtime.operands import Operand, Operands
from pwgraph._runtime.stages import Plan

Call: TypeAlias = Callable[[Sequence[Any], Sequence[Any] | None], list[Any]]
"""Takes every input, and None or an entry for each output (an array to write, or None). Gives every output."""
Shortcut: TypeAlias = Callable[[Sequence[Any]], list[Any] | None]
"""A call without outs that has its own guard. It gives None, having done nothing, for inputs of another signature."""


def shortcut(operands: Operands, inputs: Sequence[Any], lowered: Lowered, job: Job, plan: Plan) -> Shortcut | None:
    """For the commonest call: nothing but arrays of one library."""
    library = operands.library
    plain = len(lowered.arrays) == len(inputs) and all(operand.library is library for operand in operands.inputs)
    recognize = library.recognizer(inputs) if inputs and plain and not lowered.host else None
    if recognize is None:
        return None
    launch, stream, address = plan.launch, library.stream_getter(job.device), library.address
    allocators = [library.allocator(view) for view in job.outputs]

    def call(inputs: Sequence[Any]) -> list[Any] | None:
        addresses = recognize(inputs)
        if addresses is None:
            return None
        results = []
        for allocate in allocators:
            results.append(result := allocate())
            addresses.append(address(result))
        launch(addresses, (), stream())
        return results

    return call


def direct_call(operands: Operands, lowered: Lowered, job: Job, plan: Plan, rerun: Call) -> Call:
    """For arrays that the backend can address as they are."""
    library = operands.library
    launch = _across_streams(operands, plan.launch)
    stream = library.stream_getter(job.device)
    reads = [(operands.inputs[index].library.address, index) for index in lowered.arrays]
    host = lowered.host or None
    if not any(operands.outs):
        allocators, address = [library.allocator(view) for view in job.outputs], library.address

        def allocating(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
            addresses = []
            for read, index in reads:
                addresses.append(read(inputs[index]))
            results = []
            for allocate in allocators:
                result = allocate()
                results.append(result)
                addresses.append(address(result))
            launch(addresses, () if host is None else host(inputs), stream())
            return results

        return allocating

    targets = [
        (out.library.address, None) if out else (library.address, library.allocator(view))
        for out, view in zip(operands.outs, job.outputs, strict=True)
    ]
    aliases = _alias_check(operands, job.inputs, plan.in_place)
    marks = [(out.library.mark_written, slot) for slot, out in enumerate(operands.outs) if out]

    def writing(inputs: Sequence[Any], outs: Any) -> list[Any]:
        addresses = [read(inputs[index]) for read, index in reads]
        results = list(outs)
        for slot, (address, allocate) in enumerate(targets):
            if allocate:
                results[slot] = allocate()
            addresses.append(address(results[slot]))
        if not aliases.safe(addresses):
            return _write_back(operands, rerun(inputs, None), outs)
        launch(addresses, () if host is None else host(inputs), stream())
        for mark, slot in marks:
            mark(results[slot])
        return results

    return writing


def tidying_call(operands: Operands, rerun: Call) -> Call:
    """For arrays whose memory does not hold their values plainly: it works on copies of those."""
    tidiers = [_tidier(operand) for operand in operands.inputs]
    check_outs = _outs_check(operands)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        check_outs(outs)
        tidied = [tidy(value) for tidy, value in zip(tidiers, inputs, strict=True)]
        return _write_back(operands, rerun(tidied, None), outs)

    return call


def moving_call(operands: Operands, device: Device, outputs: Sequence[View], rerun: Call) -> Call:
    """For a backend on the other side: it copies the arrays there, and the results back."""
    there = NUMPY if device == HOST else cupy_library()
    home = operands.library
    allocators = [there.allocator(view._replace(device=device)) for view in outputs]
    keepers = [home.allocator(view) for view in outputs]
    check_outs = _outs_check(operands)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        check_outs(outs)
        moved = [
            value if operand.form is Form.NUMBER else _moved(operand, value, there, device)
            for operand, value in zip(operands.inputs, inputs, strict=True)
        ]
        results = [keep() for keep in keepers]
        for kept, result in zip(results, rerun(moved, [allocate() for allocate in allocators]), strict=True):
            home.assign(kept, home.from_numpy(there.to_numpy(result), operands.device))
        return _write_back(operands, results, outs)

    return call


def _moved(operand: Operand, value: Any, there: Library, device: Device) -> Any:
    on_host = operand.library.to_numpy(value)
    return on_host if operand.form is Form.SCALAR else there.from_numpy(on_host, device)


def _tidier(operand: Operand) -> Callable[[Any], Any]:
    if operand.form is not Form.ARRAY or operand.description.addressable:
        return lambda value: value
    view = operand.view
    allocate = operand.library.allocator(view._replace(strides=packed_strides(view.shape, [view])))

    def tidy(value: Any) -> Any:
        copy = allocate()
        operand.library.assign(copy, value)
        return copy

    return tidy


def _alias_check(operands: Operands, inputs: Sequence[View], in_place: InPlace) -> AliasCheck:
    outs = {len(inputs) + slot: (out.label, out.description.footprint) for slot, out in enumerate(operands.outs) if out}
    return AliasCheck(inputs, outs, in_place)


def _outs_check(operands: Operands) -> Callable[[Any], object]:
    """A function that raises where given outputs overlap each other."""
    aliases = _alias_check(operands, (), lambda out, given: True)
    return lambda outs: aliases.safe(
        [out.library.address(outs[i]) if out else 0 for i, out in enumerate(operands.outs)]
    )


def _write_back(operands: Operands, results: list[Any], outs: Sequence[Any] | None) -> list[Any]:
    for slot, out in enumerate(operands.outs):
        if out and outs:
            result, source = results[slot], library_of(results[slot])
            if source and (source is not out.library or source.describe(result).view.device != out.view.device):
                result = out.library.from_numpy(source.to_numpy(result), out.view.device)
            out.library.assign(outs[slot], result)
            results[slot] = outs[slot]
    return results


def _across_streams(operands: Operands, launch: Launch) -> Launch:
    """Where arrays of two libraries meet on a GPU, the launch is ordered with the other's current stream as well."""
    device = operands.device
    libraries = {x.library for x in [*operands.inputs, *operands.outs] if x and x.view.device == device}
    getters = [library.stream_getter(device) for library in libraries - {operands.library}]
    if device == HOST or not getters:
        return launch

    def ordered(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        others = {getter() for getter in getters} - {stream}
        for other in others:
            wait_for(device, stream, other)
        launch(addresses, scalars, stream)
        for other in others:
            wait_for(device, other, stream)

    return ordered
