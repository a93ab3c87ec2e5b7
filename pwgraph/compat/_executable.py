"""A validated graph: it takes a variant pack by uid, and runs."""

import contextlib
from collections.abc import Mapping, Sequence
from functools import cached_property
from sys import modules
from typing import Any, NamedTuple, cast

import pwgraph
from pwgraph._adapters.torch import dynamo
from pwgraph._backends.choice import AUTO, requested
from pwgraph._core.devices import on_gpu
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._core.streams import cupy_stream
from pwgraph._core.views import HOST, View, packed_strides
from pwgraph._ir import TensorSpec
from pwgraph._runtime.calls import Prepared
from pwgraph._runtime.signatures import SignatureCache, signature_of
from pwgraph.compat._buffers import Buffer, buffer_for, current_stream_getter
from pwgraph.compat._repeat import Repeat, repeat_of


class Port(NamedTuple):
    """An input or an output."""

    name: str
    view: View
    is_output: bool
    is_embedded: bool


class Executable:
    """Runs a validated graph on variant packs, and keeps a `Repeat` for each signature of buffers."""

    def __init__(self, graph: pwgraph.Graph) -> None:
        self.graph = graph
        frozen = graph._frozen()
        program, dims, types = frozen.program, frozen.dims(), frozen.types()
        values = [*range(len(program.inputs)), *program.outputs]
        taken = {program.spec(value).uid for value in values}
        free = (uid for uid in range(1, 2 * len(values) + 1) if uid not in taken)
        self.ports: dict[int, Port] = {}
        for value in values:
            spec, is_output = program.spec(value), value in program.outputs
            dtype, shape = types[value].stored, dims[value]
            if shape is None or None in shape or dtype is None:
                raise GraphError(f"{spec.name!r} has no fixed dims or type. Load this graph with pwgraph.Graph.")
            view = View(dtype, cast(Shape, shape), spec.stride or packed_strides(cast(Shape, shape)))
            uid = next(free) if spec.uid is None else spec.uid
            self.ports[uid] = Port(spec.name, view, is_output, value in frozen.arrays)
        self._repeats: SignatureCache[Repeat] = SignatureCache()

    def run(self, pack: Mapping[int, Any], stream: int | None, overrides: Mapping[int, tuple[Shape, Shape]]) -> None:
        """Run on the buffers. With no stream, work runs on the current one of their library."""
        if "torch._dynamo" in modules and dynamo.is_tracing():
            dynamo.call_untraced(self.run, pack, stream, overrides)
            return
        uids, given = [], []
        for uid in self.ports:
            if (value := pack.get(uid)) is not None:
                uids.append(uid)
                given.append(value)
        signature = signature_of(given, None)
        key = signature and (signature, requested(AUTO), *uids, *map(type, given), *overrides.items())
        repeat = self._repeats.get(key)
        if repeat and repeat(given, stream):
            return
        missing = [
            f"{p.name!r} (uid {uid})" for uid, p in self.ports.items() if pack.get(uid) is None and not p.is_embedded
        ]
        if missing:
            raise GraphError(f"the variant pack has no buffer for {', '.join(missing)}. It holds the outputs too.")
        buffers, arrays = [], {}
        for uid, value in zip(uids, given, strict=True):
            port = self.ports[uid]
            view = port.view if uid not in overrides else View(port.view.dtype, *overrides[uid])
            buffers.append(buffer_for(repr(port.name), view, value, port.is_output))
            arrays[port.name] = buffers[-1].array
        with _on_stream(buffers, stream):
            reader, executable = (self._without_dims if overrides else self.graph)._ready(AUTO)
            inputs, outs = reader.read(arrays)
            solution = executable.solution(inputs, outs)
            if isinstance(solution, Prepared) and (repeat := repeat_of(solution, buffers, inputs, outs or ())):
                self._repeats.put(key, repeat)
                if repeat(given, stream):
                    return
            executable.run(inputs, outs)

    @cached_property
    def _without_dims(self) -> pwgraph.Graph:
        def freed(spec: TensorSpec) -> TensorSpec:
            return spec._replace(dim=None, stride=None)

        frozen = self.graph._frozen()
        nodes = tuple(node._replace(result=freed(node.result)) for node in frozen.program.nodes)
        program = frozen.program._replace(inputs=tuple(map(freed, frozen.program.inputs)), nodes=nodes)
        return pwgraph.Graph._of(frozen._replace(program=program))


def _on_stream(buffers: Sequence[Buffer], stream: int | None) -> contextlib.ExitStack:
    stack = contextlib.ExitStack()
    remote = [buffer for buffer in buffers if buffer.device != HOST]
    if remote:
        stream = current_stream_getter(remote)() if stream is None else stream
        stack.enter_context(on_gpu(remote[0].device.ordinal))
        stack.enter_context(cupy_stream(stream))
    return stack
