"""Records the trials that the scenarios need, on a GPU: `python -m tests.backends.cudnn.record > FILE`.

The files are in tests/data/cudnn_probe. Record them again when the trials change.
"""

import contextlib
import json

import cupy

from pwgraph import NotSupportedError
from pwgraph._backends.cudnn import findings, installation
from tests.backends.cudnn.scenarios import SCENARIOS


def main():
    verdicts, ask = {}, findings.verdict

    def ask_and_note(found, trial, device):
        verdict = verdicts[trial.text] = ask(found, trial, device)
        return verdict

    findings.verdict = ask_and_note
    for scenario in SCENARIOS.values():
        for backend in ("auto", "cudnn"):
            with contextlib.suppress(NotSupportedError):
                scenario.graph(cupy.asarray).explain(backend=backend)
    found = installation.find()
    recording = {
        "version": found.version,
        "versions": found.versions(found.current_device()),
        "verdicts": {text: verdict._asdict() for text, verdict in verdicts.items()},
    }
    print(json.dumps(recording, indent=1))


if __name__ == "__main__":
    main()
