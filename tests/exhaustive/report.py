"""Findings as Markdown and as JSON."""

import json
import math
from dataclasses import asdict

from pwgraph._core.tabular import table
from tests.exhaustive.approximate import USUAL, bound


def _finite(value):
    """JSON has no infinity or NaN, so those become strings."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def as_json(run, findings):
    entries = [_finite(asdict(finding)) | {"passed": finding.passed} for finding in findings]
    return json.dumps({**run, "findings": entries}, indent=1, allow_nan=False) + "\n"


def _grouped(findings, key):
    groups = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return groups


def _exact(findings):
    body = [
        [
            inputs,
            f"{group[0].count:,}",
            ", ".join(dict.fromkeys(f.operation for f in group)),
            f"{sum(f.wrong for f in group):,}",
        ]
        for inputs, group in _grouped(findings, lambda f: f.inputs).items()
    ]
    return table(["operands", "pairs", "operations", "wrong"], body, markdown=True)


def _worst(finding, measure):
    worst = finding.worst.get(measure)
    return [f"{worst['error']:.3g}", f"{worst['at']:.9g}"] if worst else ["-", "-"]


def _approximate(findings):
    header = ["mode", "inputs", "bound", "worst ulp", "at", "share of bound, tails included"]
    if any(finding.fast_math for finding in findings):
        header += ["fast_math: worst ulp", "at", f"fast_math: error up to {USUAL}", "at"]
    body = []
    for mode, (plain, *fast) in _grouped(findings, lambda f: f.operation).items():
        cells = [mode, f"{plain.count:,}", str(bound(mode)), *_worst(plain, "ulp"), _worst(plain, "share of bound")[0]]
        body.append(cells + [cell for f in fast for cell in (*_worst(f, "ulp"), *_worst(f, "usual"))])
    return table(header, body, markdown=True)


def _sabotage(findings):
    body = [[f.operation, f.inputs, f"{f.count:,}", f"{f.wrong:,}", "yes" if f.passed else "NO"] for f in findings]
    return table(["kernel", "planted fault", "pairs", "wrong", "as it should be"], body, markdown=True)


def failure(finding):
    why = finding.error or (f"{finding.wrong:,} wrong; {finding.example}" if finding.wrong else "it was not caught")
    return f"FAILED {finding.operation}{' with fast_math' if finding.fast_math else ''} on {finding.inputs}: {why}"


def as_markdown(run, findings):
    renderers = {"approximate": _approximate, "sabotage": _sabotage}
    measured = _grouped([f for f in findings if not f.error], lambda f: renderers.get(f.part, _exact))
    failures = [f"- {failure(finding)}" for finding in findings if not finding.passed]
    title = "Backend `{backend}` on {hardware}; stride {stride}, seed {seed}, {seconds:.0f} s.".format(**run)
    parts = [title, *(render(group) for render, group in measured.items()), "\n".join(failures) or "All passed."]
    return "\n\n".join(parts) + "\n"
