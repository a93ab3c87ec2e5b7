"""Findings as Markdown and as JSON."""

import json
import math
from dataclasses import asdict

from pwgraph._core.tabular import table
from tests.exhaustive.approximate import USUAL
from tests.support.bounds import max_ulp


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
    worst, digits = finding.worst.get(measure), 9 if finding.inputs == "float32" else 17
    return [f"{worst['error']:.3g}", ", ".join(f"{x:.{digits}g}" for x in worst["at"])] if worst else ["-", "-"]


def _approximate(findings):
    compared, with_fast_math = any(f.compared for f in findings), any(f.fast_math for f in findings)
    header = ["mode", "type", "inputs", "bound", "worst ulp", "at", "share of bound, tails included"]
    header += ["unlike cpu"] * compared
    header += ["fast_math: worst ulp", "at", f"fast_math: error up to {USUAL}", "at"] * with_fast_math
    body = []
    for (mode, dtype), (plain, *fast) in _grouped(findings, lambda f: (f.operation, f.inputs)).items():
        cells = [mode, dtype, f"{plain.count:,}", str(max_ulp(mode)), *_worst(plain, "ulp")]
        cells += [_worst(plain, "share of bound")[0], *[f"{plain.different:,}"] * compared]
        cells += [cell for f in fast for cell in (*_worst(f, "ulp"), *_worst(f, "usual"))]
        body.append(cells + ["-"] * (len(header) - len(cells)))
    return table(header, body, markdown=True)


def _sabotage(findings):
    body = [[f.operation, f.inputs, f"{f.count:,}", f"{f.wrong:,}", "yes" if f.passed else "NO"] for f in findings]
    return table(["kernel", "planted fault", "pairs", "wrong", "as it should be"], body, markdown=True)


def failure(finding):
    counts = {"wrong": finding.wrong, "unlike the cpu backend's": finding.different}
    misses = " and ".join(f"{count:,} {what}" for what, count in counts.items() if count)
    why = finding.error or (f"{misses}; {finding.example}" if misses else "it was not caught")
    return f"FAILED {finding.operation}{' with fast_math' if finding.fast_math else ''} on {finding.inputs}: {why}"


def as_markdown(run, findings):
    renderers = {"approximate": _approximate, "sabotage": _sabotage}
    measured = _grouped([f for f in findings if not f.error], lambda f: renderers.get(f.part.partition("-")[0], _exact))
    failures = [f"- {failure(finding)}" for finding in findings if not finding.passed]
    title = "Backend `{backend}` on {hardware}; stride {stride}, seed {seed}, {seconds:.0f} s.".format(**run)
    parts = [title, *(render(group) for render, group in measured.items()), "\n".join(failures) or "All passed."]
    return "\n\n".join(parts) + "\n"
