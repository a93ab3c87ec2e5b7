"""Carries out a trial on the GPU."""

from collections.abc import Sequence

import numpy as np

from pwgraph._arrays import Device, cupy_library
from pwgraph._backends.cudnn import judge, trials
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import Installation
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._dtypes import Array
from pwgraph._program import TypedProgram

_UNWRITTEN = 0x5A


def measure(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """A GPU that fails gives a refusal too. It raises only `MemoryError`."""
    cupy, engines = cupy_library(), []

    def run(program: TypedProgram, inputs: Sequence[Array], words: Sequence[int]) -> list[Array]:
        job = trials.job_of(program, device, [x.shape for x in inputs])
        [part] = lower(job, trial.composite)
        engine, execute = installation.build(part.blueprint, device)
        engines.append(engine)
        blanks = [
            np.full(x.reach[1], _UNWRITTEN, np.uint8).view(x.data_type.numpy).reshape(x.shape) for x in job.outputs
        ]
        arrays = [cupy.from_numpy(np.array(x, order="C"), device) for x in (*inputs, *blanks)]
        launcher([part], [execute])([cupy.address(x) for x in arrays], words, cupy.stream_getter(device)())
        return [cupy.to_numpy(x) for x in arrays[len(inputs) :]]

    try:
        missed = judge.miss(trial.program, run, trial.shapes)
    except Refusal as refusal:
        return Verdict(refused=str(refusal))
    except MemoryError:
        raise
    except Exception as error:
        return Verdict(refused=f"its trial run failed ({type(error).__name__}: {error})")
    return Verdict(missed=missed, engine=engines[0])
