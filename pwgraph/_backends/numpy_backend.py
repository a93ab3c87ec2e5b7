"""The `numpy` backend: the definition, one node at a time."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from pwgraph._arrays import array_at
from pwgraph._backends.protocol import Backend, Launch
from pwgraph._convert import convert
from pwgraph._dtypes import Array, DataType
from pwgraph._fenv import exact_arithmetic
from pwgraph._kernels.job import Job
from pwgraph._modes import RECORDS, PointwiseMode, evaluate
from pwgraph._program import Constant, Index, Load, Scalar, Step
from pwgraph._program.scalars import from_word


class NumpyBackend(Backend):
    name = "numpy"
    on_gpu = False

    def unavailable(self) -> str | None:
        return None

    def versions(self) -> dict[str, str]:
        from importlib.metadata import version

        return {"numpy": np.__version__, "ml_dtypes": version("ml_dtypes")}

    def plan(self, job: Job) -> Launch:
        finished: list[list[int]] = [[] for _ in job.program.values]
        outputs = set(job.program.outputs)
        for value, reader in enumerate(job.program.last_readers()):
            if value not in outputs:
                finished[reader].append(value)
        return partial(_run, job, finished)


def _run(job: Job, finished: list[list[int]], addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
    arrays = [array_at(address, view) for address, view in zip(addresses, job.inputs + job.outputs, strict=True)]
    held: dict[int, Array] = {}
    with exact_arithmetic():
        for index in range(len(job.program.values)):
            held[index] = _compute(job, index, held, arrays, scalars)
            for value in finished[index]:
                del held[value]
    # IDENTITY hands on its operand, which may be an input that another output is about to overwrite.
    results = [held[value] for value in job.program.outputs]
    if len(results) > 1:
        results = [result if result.flags.owndata else result.copy() for result in results]
    for output, result in zip(arrays[len(job.inputs) :], results, strict=True):
        output[...] = result


def _compute(job: Job, index: int, held: dict[int, Array], arrays: list[Array], scalars: Sequence[int]) -> Array:
    values = job.program.values
    match values[index]:
        case Load(data_type, slot):
            # Memory may hold any non-zero byte for true.
            return np.asarray(arrays[slot].view(np.uint8) != 0) if data_type is DataType.BOOL else arrays[slot]
        case Scalar(data_type, slot):
            return from_word(scalars[slot], data_type).reshape(job.shapes[index])
        case Constant(data_type, word):
            return from_word(word, data_type)
        case Index(data_type, axis):
            positions = RECORDS[PointwiseMode.GEN_INDEX].reference(job.shapes[index], axis)
            return convert(positions, DataType.INT64, data_type)
        case Step(data_type, mode, operands, compute, attributes) as step:
            given = [convert(held[x], values[x].data_type, step.operand_type(port)) for port, x in enumerate(operands)]
            return convert(evaluate(mode, compute, given, attributes), step.natural_type, data_type)
