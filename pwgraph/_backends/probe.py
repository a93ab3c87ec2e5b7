"""What can run on this machine, and why the rest cannot."""

from pwgraph._backends.choice import NAMES, backend_named
from pwgraph._dtypes import KIND, TypeLike, optional_data_type
from pwgraph._modes import RECORDS, PointwiseMode


class ProbeReport:
    """Answers questions about this machine's backends. It prints as a table."""

    def supports(self, backend: str, mode: PointwiseMode | str | None = None, data_type: TypeLike = None) -> bool:
        """Whether a backend runs here: at all, or a mode, or on operands of a type."""
        return self.reason(backend, mode, data_type) is None

    def reason(self, backend: str, mode: PointwiseMode | str | None = None, data_type: TypeLike = None) -> str | None:
        """Why `supports` says no; None where it says yes."""
        found = backend_named(backend)
        asked_mode, asked_type = None if mode is None else PointwiseMode(mode), optional_data_type(data_type)
        if asked_mode and asked_type:
            rule = RECORDS[asked_mode].rule
            if KIND[asked_type] not in rule.kinds and not (rule.wants_float and KIND[asked_type]):
                return f"{asked_mode} is not defined on {asked_type}"
        return found.unavailable() or found.why_not_mode(asked_mode, asked_type)

    def __str__(self) -> str:
        lines = [f"{'backend':10} {'runs':5} details"]
        for name in NAMES:
            reason = self.reason(name)
            found = ", ".join(f"{what} {version}" for what, version in backend_named(name).versions().items())
            lines.append(f"{name:10} {'no' if reason else 'yes':5} {reason or found}")
        return "\n".join(lines)

    __repr__ = __str__


def probe() -> ProbeReport:
    """What can run on this machine. A missing driver or library is a reason in the report, never an error."""
    return ProbeReport()
