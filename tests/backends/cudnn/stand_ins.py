"""What takes cuDNN's place where there is no GPU."""

import numpy as np

from pwgraph import DataType, PointwiseMode
from pwgraph._arrays import View, array_at, gpu
from pwgraph._arrays.view import alignment_of
from pwgraph._backends.cudnn.blueprint import Role
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._convert import convert
from pwgraph._fenv import exact_arithmetic
from pwgraph._interop import runner_for
from pwgraph._modes import RECORDS, evaluate
from pwgraph._runtime.operands import examine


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


def job_of(graph, pack=None):
    """The job of a graph on NumPy arrays as if they were on a GPU, the arrays that it reads, and its scalars."""
    inputs, outs = graph._ready("numpy")[0].read(pack)
    program = graph._frozen().program
    lowered, (_, job, _) = runner_for(program, "numpy")._choose(examine(program, inputs, outs))
    arrays = [inputs[index] for index in lowered.arrays]

    def moved(views, given):
        alignments = [16 if array is None else alignment_of(array.ctypes.data) for array in given]
        return tuple(view._replace(device=gpu(0), alignment=n) for view, n in zip(views, alignments, strict=True))

    outputs = moved(job.outputs, outs or [None] * len(job.outputs))
    job = job._replace(inputs=moved(job.inputs, arrays), outputs=outputs, device=gpu(0))
    return job, arrays, lowered.host(inputs) if lowered.host else ()


def interpret(graph, pack=None, composite=False, outs=None):
    """The outputs that a graph's blueprints give where each op is exact. They are run on host memory."""
    job, arrays, scalars = job_of(graph, pack)
    parts = lower(job, composite)
    outs = outs or [
        np.ndarray(v.shape, v.data_type.numpy, np.zeros(v.reach[1] + 1, "u1"), 0, _in_bytes(v)) for v in job.outputs
    ]
    executes = [lambda pack, stream, part=part: _run(part.blueprint, pack) for part in parts]
    launcher(parts, executes)([array.ctypes.data for array in (*arrays, *outs)], scalars, 0)
    return outs


def _in_bytes(view):
    return [stride * view.data_type.itemsize for stride in view.strides]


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
            record, result = RECORDS[op.mode], tensors[op.result]
            if op.mode is PointwiseMode.GEN_INDEX:
                value, natural = record.reference(result.dims, dict(op.attributes)["axis"]), DataType.INT64
            else:
                wanted = [DataType.BOOL if n in record.rule.truth_ports else op.compute for n in range(3)]
                given = [convert(held[x], tensors[x].data_type, t) for x, t in zip(op.operands, wanted, strict=False)]
                attributes = tuple(dict(op.attributes).get(a.name, a.default) for a in record.attributes)
                value = evaluate(
                    op.mode, op.compute, given, () if record.bare_rule and not op.attributes else attributes
                )
                natural = DataType.BOOL if record.rule.boolean else op.compute
            held[op.result] = convert(value, natural, result.data_type)
            assert held[op.result].shape == result.dims
            if result.role is Role.OUTPUT:
                memory[op.result][...] = held[op.result]
