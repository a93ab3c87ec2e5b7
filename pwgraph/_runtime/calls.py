"""The functions that run a plan on arrays. One is built for each signature of arguments."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from pwgraph._backends.protocol import Launch
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.devices import current_gpu
from pwgraph._core.streams import wait_for
from pwgraph._core.views import HOST, Device, View, packed_strides
from pwgraph._ir.lowering import Lowered
from pwgraph._runtime.adapter import Call, MemoryAdapter
from pwgraph._runtime.aliasing import AliasCheck, InPlace
from pwgraph._runtime.operands import Form, Operand, Operands
from pwgraph._runtime.plan import Plan
from pwgraph._runtime.registry import adapter_named, adapter_of

Shortcut: TypeAlias = Callable[[Sequence[Any]], list[Any] | None]
"""A call without outs that has its own guard. It returns None, having done nothing, for inputs of another signature."""


class Prepared(NamedTuple):
    """All that it takes to launch on arguments of one signature, whose arrays the backend can address as they are."""

    operands: Operands
    """They may be those of a call with other sizes."""
    lowered: Lowered
    kernel: Kernel
    """The whole IR, with the views of this call's inputs and outputs."""
    plan: Plan


def shortcut(prepared: Prepared, inputs: Sequence[Any]) -> Shortcut | None:
    """Return the quickest form of the commonest call, which has numbers and the arrays of one library."""
    operands, lowered, kernel, plan = prepared
    adapter, count = operands.adapter, len(lowered.arrays)
    rest = operands.inputs[count:]
    plain = lowered.arrays == tuple(range(count)) and all(x.adapter is adapter for x in operands.inputs[:count])
    guard = adapter.guard(inputs[:count]) if count and plain and all(x.form is Form.NUMBER for x in rest) else None
    if guard is None:
        return None
    number_classes, host = [type(number) for number in inputs[count:]], lowered.host or None
    launch, stream, address = plan.launch, adapter.stream_getter(kernel.device), adapter.address
    allocators = [adapter.allocator(view) for view in kernel.outputs]

    def call(inputs: Sequence[Any]) -> list[Any] | None:
        addresses = guard(inputs[:count] if number_classes else inputs)
        if addresses is None or (number_classes and list(map(type, inputs[count:])) != number_classes):
            return None
        results = []
        for allocate in allocators:
            results.append(result := allocate())
            addresses.append(address(result))
        launch(addresses, () if host is None else host(inputs), stream())
        return results

    return call


def direct_call(prepared: Prepared, rerun: Call) -> Call:
    """Return the call that launches on the arrays' own memory. It takes `rerun` if an out overlaps an input."""
    operands, lowered, kernel, plan = prepared
    adapter = operands.adapter
    launch = _across_streams(operands, plan.launch)
    stream = adapter.stream_getter(kernel.device)
    reads = [(operands.inputs[index].adapter.address, index) for index in lowered.arrays]
    host = lowered.host or None
    if not any(operands.outs):
        allocators, address = [adapter.allocator(view) for view in kernel.outputs], adapter.address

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
        (out.adapter.address, None) if out else (adapter.address, adapter.allocator(view))
        for out, view in zip(operands.outs, kernel.outputs, strict=True)
    ]
    aliases = alias_check(prepared)
    marks = [(out.adapter.mark_written, position) for position, out in enumerate(operands.outs) if out]

    def writing(inputs: Sequence[Any], outs: Any) -> list[Any]:
        addresses = [read(inputs[index]) for read, index in reads]
        results = list(outs)
        for position, (address, allocate) in enumerate(targets):
            if allocate:
                results[position] = allocate()
            addresses.append(address(results[position]))
        if not aliases.safe(addresses):
            return _write_back(operands, rerun(inputs, None), outs)
        launch(addresses, () if host is None else host(inputs), stream())
        for mark, position in marks:
            mark(results[position])
        return results

    return writing


def copying_call(operands: Operands, rerun: Call) -> Call:
    """Return the call for arrays whose memory does not hold their values plainly. It works on copies of those."""
    copiers = [_copier(operand) for operand in operands.inputs]
    check_outs = _outs_check(operands)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        check_outs(outs)
        copies = [copy(value) for copy, value in zip(copiers, inputs, strict=True)]
        return _write_back(operands, rerun(copies, None), outs)

    return call


def moving_call(operands: Operands, outputs: Sequence[View], rerun: Call) -> Call:
    """Return the call for a backend on the other side. It copies to the host or to the current GPU, and back."""
    to_gpu = operands.device == HOST
    there, home = adapter_named("cupy" if to_gpu else "numpy"), operands.adapter
    keepers = [home.allocator(view) for view in outputs]
    check_outs = _outs_check(operands)

    def call(inputs: Sequence[Any], outs: Sequence[Any] | None) -> list[Any]:
        check_outs(outs)
        device = current_gpu() if to_gpu else HOST
        moved = [
            value if operand.form is Form.NUMBER else _moved(operand, value, there, device)
            for operand, value in zip(operands.inputs, inputs, strict=True)
        ]
        results = [keep() for keep in keepers]
        targets = [there.allocator(view._replace(device=device))() for view in outputs]
        for kept, result in zip(results, rerun(moved, targets), strict=True):
            home.assign(kept, home.from_numpy(there.to_numpy(result), operands.device))
        return _write_back(operands, results, outs)

    return call


def _moved(operand: Operand, value: Any, there: MemoryAdapter, device: Device) -> Any:
    on_host = operand.adapter.to_numpy(value)
    return on_host if operand.form is Form.SCALAR else there.from_numpy(on_host, device)


def _copier(operand: Operand) -> Callable[[Any], Any]:
    if operand.form is not Form.ARRAY or operand.description.addressable:
        return lambda value: value
    view = operand.view
    allocate = operand.adapter.allocator(view._replace(strides=packed_strides(view.shape, [view])))

    def copied(value: Any) -> Any:
        copy = allocate()
        operand.adapter.assign(copy, value)
        return copy

    return copied


def alias_check(prepared: Prepared) -> AliasCheck:
    """Return what tells from the addresses of a launch whether its outs can be written directly."""
    operands, _, kernel, plan = prepared
    return _alias_check(operands, kernel.inputs, kernel.outputs, plan.in_place)


def _alias_check(operands: Operands, inputs: Sequence[View], outputs: Sequence[Any], in_place: InPlace) -> AliasCheck:
    outs = {len(inputs) + n: (out.label, outputs[n]) for n, out in enumerate(operands.outs) if out}
    return AliasCheck(inputs, outs, in_place)


def _outs_check(operands: Operands) -> Callable[[Any], object]:
    """Return a function that raises if the given outputs overlap each other."""
    footprints = [out and out.description.footprint for out in operands.outs]
    aliases = _alias_check(operands, (), footprints, lambda out, given: True)
    return lambda outs: aliases.safe(
        [out.adapter.address(outs[i]) if out else 0 for i, out in enumerate(operands.outs)]
    )


def _write_back(operands: Operands, results: list[Any], outs: Sequence[Any] | None) -> list[Any]:
    for position, out in enumerate(operands.outs):
        if out and outs:
            result, source = results[position], adapter_of(results[position])
            if source and (source is not out.adapter or source.view(result).device != out.view.device):
                result = out.adapter.from_numpy(source.to_numpy(result), out.view.device)
            out.adapter.assign(outs[position], result)
            results[position] = outs[position]
    return results


def _across_streams(operands: Operands, launch: Launch) -> Launch:
    """Order the launch with every library's current stream, where arrays of several meet on a GPU."""
    device = operands.device
    if not operands.other_adapters:
        return launch
    getters = [adapter.stream_getter(device) for adapter in operands.other_adapters]

    def ordered(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
        others = {getter() for getter in getters} - {stream}
        for other in others:
            wait_for(device, stream, other)
        launch(addresses, scalars, stream)
        for other in others:
            wait_for(device, other, stream)

    return ordered
