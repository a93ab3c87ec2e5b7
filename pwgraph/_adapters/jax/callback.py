"""Launches the kernels from within a program that XLA has compiled, on XLA's own buffers and stream."""

import math
from collections.abc import Sequence
from typing import Any

import jax
from jax.experimental.buffer_callback import buffer_callback

from pwgraph._adapters.capsules import address_of
from pwgraph._adapters.jax.results import results_of
from pwgraph._adapters.jax.work import Work
from pwgraph._backends.choice import backend_named, parse, warn_of_fallback
from pwgraph._backends.protocol import Launch
from pwgraph._core.devices import current_gpu, on_gpu
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import NotSupportedError
from pwgraph._core.shapes import Shape
from pwgraph._core.streams import cupy_stream
from pwgraph._core.views import HOST, VECTOR_BYTES, Device, View, gpu, packed_strides
from pwgraph._runtime.adapter import Description
from pwgraph._runtime.operands import Form, Operand, Operands, input_labels, out_labels
from pwgraph._runtime.plan import plan_for
from pwgraph._runtime.registry import adapter_named


def call_kernels(work: Work, operands: Sequence[Any], results: Sequence[Any], is_gpu: bool) -> Any:
    """Trace the callback that runs the work. `results` are JAX's types of the outputs."""
    if is_gpu and (reason := backend_named("cupy").unavailable()):
        raise NotSupportedError(f"JAX's arrays on a GPU need the cupy backend: {reason}")
    launcher = Launcher(work, [jax.typeof(x) for x in operands])
    # Compile now, so that an error is raised as it is, and not from within XLA.
    launcher.plan(current_gpu() if is_gpu else HOST, VECTOR_BYTES)
    inputs = work.arguments(operands)
    run = buffer_callback(launcher.run_on_gpu if is_gpu else launcher.run_on_host, list(results))
    return run(*[inputs[position] for position in launcher.reads])


class Launcher:
    """Holds all that a launch needs, and is held by XLA's executable. Every buffer is packed in row-major order."""

    def __init__(self, work: Work, operands: Sequence[Any]) -> None:
        self._executable = work.executable
        self._types, self._shapes = work.signature(operands)
        self._results = results_of(work.executable, self._types, self._shapes)
        lowered = work.executable.lower(self._types, frozenset())
        self.reads = lowered.arrays
        """The positions of the inputs that the kernels read. XLA need not keep the others."""
        self._words = lowered.host(work.arguments(operands))
        self._launches: dict[tuple[Device, int], Launch] = {}

    def run_on_host(self, context: Any, outs: Sequence[Any], *inputs: Any) -> None:
        self._launch(HOST, (*inputs, *outs), 0)

    def run_on_gpu(self, context: Any, outs: Sequence[Any], *inputs: Any) -> None:
        ordinal, stream = outs[0].__dlpack_device__()[1], context.stream
        with on_gpu(ordinal), cupy_stream(stream):  # CuPy's pool reuses a temporary only on the stream that it had.
            self._launch(gpu(ordinal), (*inputs, *outs), stream)

    def _launch(self, device: Device, buffers: Sequence[Any], stream: int) -> None:
        addresses = list(map(address_of, buffers))
        key = device, math.gcd(VECTOR_BYTES, *addresses)
        (self._launches.get(key) or self.plan(*key))(addresses, self._words, stream)

    def plan(self, device: Device, alignment: int) -> Launch:
        """Compile the launch for buffers on a device whose addresses are all multiples of `alignment`."""
        executable, source = self._executable, self._executable.source
        adapter = adapter_named("numpy" if device == HOST else "cupy")

        def operand(label: str, dtype: DataType, shape: Shape, form: Form = Form.ARRAY) -> Operand:
            view = View(dtype, shape, packed_strides(shape), device, max(alignment, dtype.itemsize))
            return Operand(label, form, adapter, Description(view))

        inputs = [
            operand(label, of.dtype, shape, Form.NUMBER if of.weak else Form.ARRAY)
            for label, of, shape in zip(input_labels(source), self._types, self._shapes, strict=True)
        ]
        outs = [operand(label, *result) for label, result in zip(out_labels(source), self._results, strict=True)]
        _, sizes, choice = executable.resolver.resolve(Operands(inputs, [*outs], device, adapter))
        if choice.kernel.device != device:
            raise NotSupportedError(
                f"backend {choice.backend.name!r} would have to move the arrays off {device}, which it cannot while "
                "JAX traces. Leave the backend to 'auto', or put the arrays where it runs."
            )
        warn_of_fallback(parse(executable.backend), choice)
        launch = self._launches[device, alignment] = plan_for(choice.backend, choice.kernel, sizes, adapter).launch
        return launch
