"""Audits as text."""

import statistics
from collections.abc import Sequence

from pwgraph._core.tabular import percent, table
from pwgraph._tools.audit.agreement import INPUTS, Agreement
from pwgraph._tools.audit.cases import FAMILIES, FAMILY_SIZE
from pwgraph._tools.audit.digests import DigestCheck
from pwgraph._tools.audit.run import Audit, Score

_LEGEND = (
    f"The share of wrong values among {FAMILY_SIZE * len(FAMILIES):,} hard cases. ±0: right but for the sign of a "
    "zero, which is a convention and is not counted. A dash: not offered. For `a * b + a`, wrong means unlike the two "
    "operations run one at a time: an FMA is the more accurate, but makes results depend on what was fused."
)


def _cell(score: Score) -> str:
    if score.failed or score.unsupported:
        return "failed" if score.failed else "-"
    return percent(statistics.mean(score.wrong.values())) if score.example else "±0" if score.zero_sign else "ok"


def _overview(audits: Sequence[Audit], markdown: bool) -> str:
    body = [
        [scores[0].operation, scores[0].data_type, *map(_cell, scores)]
        for scores in zip(*(audit.scores for audit in audits), strict=True)
    ]
    return table([f"on the {audits[0].device.upper()}", "type", *(audit.library for audit in audits)], body, markdown)


def _details(audit: Audit, markdown: bool) -> list[str]:
    body = [
        [score.operation, score.data_type, *map(percent, score.wrong.values()), score.example]
        for score in audit.scores
        if score.example
    ]
    return [table([audit.label, "type", *FAMILIES, "example"], body, markdown)] if body else []


def _gaps(audit: Audit) -> list[str]:
    if audit.absent:
        return [f"- {audit.label} was not audited: {audit.absent}"]
    reasons = dict.fromkeys(score.failed for score in audit.scores if score.failed)
    return [f"- {audit.label} failed: {reason}" for reason in reasons]


def text(audits: Sequence[Audit], heading: str, markdown: bool) -> str:
    parts = [heading]
    for device in dict.fromkeys(audit.device for audit in audits if audit.scores):
        parts.append(_overview([audit for audit in audits if audit.scores and audit.device == device], markdown))
    if parts[1:]:
        parts += [_LEGEND, *(part for audit in audits for part in _details(audit, markdown))]
    gaps = "\n".join(line for audit in audits for line in _gaps(audit))
    return "\n\n".join([*parts, gaps] if gaps else parts)


def _digest_line(check: DigestCheck) -> str:
    subject = f"pwgraph's {check.backend} backend"
    if check.unavailable or check.failed:
        return f"The digests of {subject} were not checked: {check.unavailable or check.failed}"
    if check.different:
        count = f"{len(check.different)} of the {check.checked}"
        return f"{subject} gives other bits than {count} recorded digests: {', '.join(check.different)}."
    return f"{subject} gives the bits of all {check.checked} recorded digests, one for each mode and type."


def same_bits(checks: Sequence[DigestCheck], agreements: Sequence[Agreement], markdown: bool) -> list[str]:
    """Return the paragraphs that tell whether results depend on the device."""
    parts = list(map(_digest_line, checks))
    if measured := [entry for entry in agreements if not entry.failed]:
        body = [[entry.library, *map(percent, entry.different.values())] for entry in measured]
        parts.append(table(["CPU against GPU", *measured[0].different], body, markdown))
        parts.append(f"The share of results whose bits differ, on {INPUTS.size:,} inputs up to {INPUTS.max():g}.")
    return parts + [f"- {entry.library} was not compared: {entry.failed}" for entry in agreements if entry.failed]
