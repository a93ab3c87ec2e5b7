"""Remembers each trial's verdict: in the process, and on disk by library versions and GPU."""

import json
from functools import lru_cache

from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.installation import Installation
from pwgraph._backends.cudnn.measure import measure
from pwgraph._backends.cudnn.trials import Trial, Verdict
from pwgraph._codegen import cache as disk
from pwgraph._core.errors import BackendError
from pwgraph._core.views import Device
from pwgraph._version import __version__


def verdict(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """A GPU that is full now may not be later, so that refusal is not remembered."""
    try:
        return _remembered(installation, trial, device)
    except MemoryError as error:
        return Verdict(refused=f"no memory is left for its trial ({error})")


@lru_cache(maxsize=4096)
def _remembered(installation: Installation, trial: Trial, device: Device) -> Verdict:
    """A refusal stays off the disk: it is quick to get again, and may come from a broken install."""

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
