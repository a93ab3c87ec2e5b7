"""Works out what a call runs: the IR for its operands' types, the views of its outputs, and the backend."""

from functools import cache, lru_cache
from typing import NamedTuple

from pwgraph._backends.choice import Choice, choose, parse
from pwgraph._codegen.kernel import Kernel, index_view
from pwgraph._codegen.schedule import Schedule
from pwgraph._core.devices import current_gpu
from pwgraph._core.shapes import Shape
from pwgraph._core.views import HOST, VECTOR_BYTES, Device, View, packed_strides
from pwgraph._ir import Sizes, Source, ValueType
from pwgraph._ir.lowering import Lowered, lower
from pwgraph._ops import ops
from pwgraph._runtime.operands import Form, Operands, check_out, check_size, output_view
from pwgraph._runtime.plan import schedule_for

_FEW_SHAPES = 4
"""A graph that has met more is taken to have changing shapes, whatever it declares."""


class Resolved(NamedTuple):
    """What one call runs."""

    lowered: Lowered
    sizes: Sizes
    choice: Choice


class Resolver:
    """Resolves the calls of one source on the requested backends. It keeps the IR by the inputs' dtypes and ranks."""

    def __init__(self, source: Source, backend: str) -> None:
        self.source, self.backend, self.backend_names = source, backend, parse(backend)
        self.specialize = specialize = lru_cache(maxsize=64)(source.specialize)

        @lru_cache(maxsize=64)
        def lowered(types: tuple[ValueType, ...], by_value: frozenset[int] = frozenset()) -> Lowered:
            return lower(specialize(types), by_value)

        self.lower = lowered
        self._shapes_met: set[tuple[Shape, ...]] = set()

    def note_shapes(self, operands: Operands) -> None:
        """Count the shapes of a call that is about to run."""
        if len(self._shapes_met) <= _FEW_SHAPES:
            self._shapes_met.add(tuple([operand.view.shape for operand in operands.inputs]))

    def resolve(self, operands: Operands) -> Resolved:
        """Check the operands' shapes and the given outs, and choose the backend."""
        types = tuple([operand.type for operand in operands.inputs])
        sizes = Sizes(self.specialize(types), [operand.view.shape for operand in operands.inputs])
        lowered = self.lower(types, frozenset([n for n, x in enumerate(operands.inputs) if x.form is Form.SCALAR]))
        here = self._kernel(operands, lowered, sizes)
        outputs = []
        for out, view in zip(operands.outs, here.outputs, strict=True):
            if out:
                check_out(out, view)
            outputs.append(out.view if out else view)

        @cache
        def kernel_on(on_gpu: bool) -> Kernel:
            if on_gpu == (operands.device != HOST):
                return here._replace(outputs=tuple(outputs))
            return _moved(here, current_gpu() if on_gpu else HOST)

        return Resolved(lowered, sizes, choose(self.backend_names, operands.device, kernel_on))

    def schedule(self, operands: Operands) -> tuple[Kernel, Schedule]:
        """Return the whole IR as one kernel, and the stages that the chosen backend cuts it into."""
        _, sizes, (backend, kernel, _) = self.resolve(operands)
        return kernel, schedule_for(backend, kernel, sizes)

    def _kernel(self, operands: Operands, lowered: Lowered, sizes: Sizes) -> Kernel:
        """Return the whole IR as one kernel, with the views of newly allocated outputs."""
        ir, source = lowered.ir, self.source
        inputs = tuple([operands.inputs[position].view for position in lowered.arrays])
        by_size: dict[int, list[View]] = {}  # Only an input of an output's own size can span it.
        for view in dict.fromkeys(inputs):
            by_size.setdefault(view.size, []).append(view)
        outputs = []
        for spec, index, shape in zip(source.output_specs, ir.outputs, sizes.outputs, strict=True):
            view = View(ir.nodes[index].dtype, shape, (), operands.device)
            check_size(spec, view)
            models = by_size.get(view.size, [])
            if spec.order_from is not None:
                models = [operands.inputs[position].view for position in spec.order_from]
            outputs.append(output_view(spec, view, models))
        indices = tuple([index_view(sizes.shape(x), x.attribute) for x in ir.nodes if x.op is ops.GEN_INDEX])
        fixed = len(self._shapes_met) <= _FEW_SHAPES and all(
            spec.bound or operand.form is not Form.ARRAY or (spec.dim is not None and None not in spec.dim)
            for spec, operand in zip(source.input_specs, operands.inputs, strict=True)
        )
        shapes = () if ir.is_pointwise else tuple(map(sizes.shape, ir.nodes))
        return Kernel(ir, inputs, indices, tuple(outputs), operands.device, fixed, shapes)


def _moved(kernel: Kernel, device: Device) -> Kernel:
    """Return a kernel as it would be on copies of its arrays on another device."""
    inputs = tuple(View(x.dtype, x.shape, packed_strides(x.shape), device, VECTOR_BYTES) for x in kernel.inputs)
    outputs = tuple(x._replace(device=device) for x in kernel.outputs)
    return kernel._replace(inputs=inputs, outputs=outputs, device=device)
