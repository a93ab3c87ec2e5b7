"""What takes cuDNN's place where there is no GPU."""

import numpy as np

from pwgraph import DataType
from pwgraph._backends.cudnn.blueprint import Role
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._core.convert import convert
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.views import View, alignment_of, array_at, gpu
from pwgraph._ops import ops
from pwgraph._ops.evaluate import evaluate
from tests.support.kernels import work_of


class StandIn:
    """An installation that builds every plan, and runs none."""

    def __init__(self, version, versions=None):
        self.version, self._versions = version, versions or {}

    def versions(self, device):
        return self._versions

    def current_device(self):
        return gpu(0)

    def why_no_handle(self):
        return None

    def route(self, blueprint):
        return "a stand-in"

    def build(self, blueprint, device, engine=None):
        return engine, None


def whole_kernel(graph, pack=None):
    """The kernel of a graph on NumPy arrays as if they were on a GPU, the arrays that it reads, and its scalars."""
    inputs, outs, (lowered, _, (_, kernel, _)) = work_of(graph, pack)
    arrays = [inputs[index] for index in lowered.arrays]

    def moved(views, given):
        alignments = [16 if array is None else alignment_of(array.ctypes.data) for array in given]
        return tuple(view._replace(device=gpu(0), alignment=n) for view, n in zip(views, alignments, strict=True))

    outputs = moved(kernel.outputs, outs or [None] * len(kernel.outputs))
    kernel = kernel._replace(inputs=moved(kernel.inputs, arrays), outputs=outputs, device=gpu(0))
    return kernel, arrays, lowered.host(inputs) if lowered.host else ()


def interpret(graph, pack=None, composite=False, outs=None):
    """The outputs that a graph's blueprints give where each op is exact. They are run on host memory."""
    kernel, arrays, scalars = whole_kernel(graph, pack)
    parts = lower(kernel, composite)
    outs = outs or [
        np.ndarray(v.shape, v.dtype.numpy, np.zeros(v.reach[1] + 1, "u1"), 0, _in_bytes(v)) for v in kernel.outputs
    ]
    executes = [lambda pack, stream, part=part: _run(part.blueprint, pack) for part in parts]
    launcher(parts, executes)([array.ctypes.data for array in (*arrays, *outs)], scalars, 0)
    return outs


def _in_bytes(view):
    return [stride * view.dtype.itemsize for stride in view.strides]


def _run(blueprint, pack):
    tensors = blueprint.tensors
    memory = {}
    for uid, address in zip(blueprint.pack_uids(), pack, strict=True):
        role, data_type, dims, strides = tensors[uid - 1]
        assert role is Role.BY_VALUE or (address % 16 == 0 and len(dims) == 3 and strides[2] == 1)
        memory[uid - 1] = array_at(address, View(data_type, dims, strides))
    held = {index: array.copy() for index, array in memory.items()}
    with exact_arithmetic():
        for op in blueprint.ops:
            record, result = op.mode, tensors[op.result]
            if op.mode is ops.GEN_INDEX:
                value, natural = record.reference(result.dims, dict(op.attributes)["axis"]), DataType.INT64
            else:
                wanted = [DataType.BOOL if n in record.rule.truth_ports else op.compute for n in range(3)]
                given = [convert(held[x], tensors[x].dtype, t) for x, t in zip(op.operands, wanted, strict=False)]
                attributes = tuple(dict(op.attributes).get(a.name, a.default) for a in record.attributes)
                value = evaluate(
                    op.mode, op.compute, given, () if record.bare_rule and not op.attributes else attributes
                )
                natural = DataType.BOOL if record.rule.boolean else op.compute
            held[op.result] = convert(value, natural, result.dtype)
            assert held[op.result].shape == result.dims
            if result.role is Role.OUTPUT:
                memory[op.result][...] = held[op.result]
