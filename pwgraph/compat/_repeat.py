"""Runs a graph again on buffers like those of an earlier call. It reads only their addresses."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from pwgraph._core.streams import cupy_stream
from pwgraph._core.views import HOST, VECTOR_BYTES, array_at
from pwgraph._runtime import calls
from pwgraph._runtime.operands import Form
from pwgraph.compat._buffers import Buffer, current_stream_getter

Repeat: TypeAlias = Callable[[Sequence[Any], int | None], bool]
"""Takes buffers of the same classes and signatures, and the stream. It returns False if it has done nothing."""


def repeat_of(
    prepared: calls.Prepared, buffers: Sequence[Buffer], inputs: Sequence[Any], outs: Sequence[Any]
) -> Repeat | None:
    """Return what repeats a call, or None if its buffers must be checked each time.

    `inputs` and `outs` are the executable's arguments. Any that is no buffer's array is part of the graph.
    """
    operands, lowered, kernel, plan = prepared
    places = {id(buffer.array): n for n, buffer in enumerate(buffers)}
    arrays = [*[inputs[position] for position in lowered.arrays], *outs]
    readers = [buffer.reader for buffer in buffers if buffer.reader]
    if len(readers) < len(buffers) or not all(id(x) in places for x in arrays):
        return None
    order, device, host, launch = [places[id(x)] for x in arrays], kernel.device, lowered.host or None, plan.launch
    by_value = [
        (position, places[id(x)], operand.view)
        for position, (x, operand) in enumerate(zip(inputs, operands.inputs, strict=True))
        if operand.form is Form.SCALAR and id(x) in places
    ]
    embedded = [None if id(x) in places else x for x in inputs]
    # A GPU's kernel is built for its arrays' alignment.
    masks = [(x.array.itemsize if x.device == HOST else VECTOR_BYTES) - 1 for x in buffers]
    checks = [(read, mask, x.address & mask) for read, mask, x in zip(readers, masks, buffers, strict=True)]
    is_safe, current_stream = calls.alias_check(prepared).safe, current_stream_getter(buffers)
    current_gpu = None if device == HOST else _gpu_getter()

    def repeat(given: Sequence[Any], stream: int | None) -> bool:
        found = []
        for value, (read, mask, low_bits) in zip(given, checks, strict=True):
            address = read(value)
            if address is None or address & mask != low_bits:
                return False
            found.append(address)
        addresses = list(map(found.__getitem__, order))
        if not is_safe(addresses) or (current_gpu and current_gpu() != device.ordinal):
            return False
        values = embedded.copy()
        for position, place, view in by_value:
            values[position] = array_at(found[place], view)
        scalars = () if host is None else host(values)
        if current_gpu is None:
            launch(addresses, scalars, 0)
        else:
            stream = current_stream() if stream is None else stream
            with cupy_stream(stream):  # CuPy allocates temporaries for its current stream.
                launch(addresses, scalars, stream)
        return True

    return repeat


def _gpu_getter() -> Callable[[], int]:
    import cupy

    return cupy.cuda.runtime.getDevice  # type: ignore[no-any-return]
