"""Runs trials on the GPU, and remembers each verdict: in the process, and on disk by library versions and GPU."""

import json
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pwgraph._backends.cudnn import judge, trials
from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import Installation
from pwgraph._backends.cudnn.launch import launcher
from pwgraph._backends.cudnn.lowering import lower
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._codegen import cache as disk
from pwgraph._core.dtypes import Array
from pwgraph._core.errors import BackendError
from pwgraph._core.views import Device
from pwgraph._ir import IR
from pwgraph._version import __version__

_UNWRITTEN = 0x5A


def verdict(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """Return a trial's verdict. A GPU that is full now may not be later, so that refusal is not remembered."""
    try:
        return _remembered(installation, trial, device)
    except MemoryError as error:
        return Verdict(refused=f"no memory is left for its trial ({error})")


@lru_cache(maxsize=4096)
def _remembered(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """Fetch a verdict from the disk. No refusal is stored: it is quick to get, and may come from a broken install."""

    def measured() -> bytes:
        found = measure(installation, trial, device)
        if found.refused:
            raise Refusal(found.refused)
        return json.dumps(found).encode()

    key = json.dumps(["cudnn trial", __version__, installation.versions(device), trial.text])
    try:
        return Verdict(*json.loads(disk.fetch(key, ".json", measured).read_bytes()))
    except Refusal as refusal:
        return Verdict(refused=str(refusal))
    except (BackendError, OSError):
        return measure(installation, trial, device)


def measure(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """Run a trial on the GPU. A GPU that fails gives a refusal too, so it raises only `MemoryError`."""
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
