"""Cuts the checks into chunks, runs them here or in worker processes, and adds up what they find."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import torch

from tests.exhaustive import approximate, exact, sabotage
from tests.exhaustive.findings import Finding
from tests.exhaustive.operands import Chunk

CHECKS = [*sabotage.CHECKS, *exact.CHECKS, *approximate.CHECKS]
PARTS = list(dict.fromkeys(check.part for check in CHECKS))
CHUNK = {"cuda": 2**26, "cpu": 2**18}
FEWEST = 2**16
"""No stride takes a check below this many inputs, so the 8-bit pairs are always all there."""


def device_of(backend, check):
    """Where operands and oracle lie. A GPU speeds up that of the approximate modes, whichever backend is checked."""
    is_approximate = isinstance(check, approximate.Function)
    return "cuda" if backend == "cupy" or (is_approximate and torch.cuda.is_available()) else "cpu"


def chunks(check, stride, seed, device):
    stride = min(stride, check.total // FEWEST)
    count, size = -(-check.total // stride), CHUNK[device]
    return [Chunk(start, min(size, count - start), stride, seed, device) for start in range(0, count, size)]


def _findings(check, backend, chunk):
    """fast_math is checked where it can make a difference."""
    try:
        return list(check.run(chunk, backend, (False, True) if backend == "cupy" else (False,)))
    except Exception as error:
        return [Finding(check.part, check.name, "any", False, error=f"{type(error).__name__}: {error}"[:600])]


def _one_thread():
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)


def compile_ahead(checks, backend):
    """Compilers release the GIL, so a small chunk of every check in threads builds all the kernels side by side."""
    small = [Chunk(0, FEWEST, 1, 0, device_of(backend, check)) for check in checks]
    for chunk in small:
        torch.zeros(1, device=chunk.device)
    with ThreadPoolExecutor(min(16, os.cpu_count() or 1)) as threads:
        list(threads.map(lambda check, chunk: _findings(check, backend, chunk), checks, small))


def run(checks, backend, stride=1, seed=0, workers=1):
    """Yields each check with its findings."""
    with ExitStack() as stack:
        apply = map
        if workers > 1:
            pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _one_thread)
            stack.callback(pool.shutdown, cancel_futures=True)
            apply = partial(pool.map, chunksize=4)
        for check in checks:
            totals = {}
            for findings in apply(
                partial(_findings, check, backend), chunks(check, stride, seed, device_of(backend, check))
            ):
                for finding in findings:
                    if totals.setdefault(finding.key, finding) is not finding:
                        totals[finding.key].absorb(finding)
            yield check, list(totals.values())
