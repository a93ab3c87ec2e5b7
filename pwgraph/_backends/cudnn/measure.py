"""Carries out a trial on the GPU."""

from collections.abc import Sequence

import numpy as np

from pwgraph._backends.cudnn import judge, trials
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import Installation
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._core.dtypes import Array
from pwgraph._core.views import Device
from pwgraph._ir import IR

_UNWRITTEN = 0x5A


def measure(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """A GPU that fails gives a refusal too. It raises only `MemoryError`."""
    import cupy

    engines = []

    def run(ir: IR, inputs: Sequence[Array], words: Sequence[int]) -> list[Array]:
        kernel = trials.kernel_of(ir, device, [x.shape for x in inputs])
        [part] = lower(kernel, trial.composite)
        engine, execute = installation.build(part.blueprint, device)
        engines.append(engine)
        given = [np.array(x, order="C").reshape(-1).view(np.uint8) for x in inputs]
        blanks = [np.full(view.reach[1], _UNWRITTEN, np.uint8) for view in kernel.outputs]
        with cupy.cuda.Device(device.ordinal):
            arrays = [cupy.asarray(x, blocking=True) for x in (*given, *blanks)]
            launcher([part], [execute])([x.data.ptr for x in arrays], words, cupy.cuda.get_current_stream().ptr)
            results = zip(arrays[len(inputs) :], kernel.outputs, strict=True)
            return [x.get().view(view.dtype.numpy).reshape(view.shape) for x, view in results]

    try:
        missed = judge.miss(trial.ir, run, trial.shapes)
    except Refusal as refusal:
        return Verdict(refused=str(refusal))
    except MemoryError:
        raise
    except Exception as error:
        return Verdict(refused=f"its trial run failed ({type(error).__name__}: {error})")
    return Verdict(missed=missed, engine=engines[0])
