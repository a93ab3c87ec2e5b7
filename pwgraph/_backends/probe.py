"""What can run on this machine, and why the rest cannot."""

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, TypeAlias

from pwgraph._backends.choice import NAMES, backend_named
from pwgraph._core.dtypes import KIND, SHORT_NAME, DataType, TypeLike, optional_dtype
from pwgraph._core.tabular import aligned, as_html
from pwgraph._ops import OPS, PointwiseMode, ReductionMode
from pwgraph._version import __version__

_Question: TypeAlias = tuple[PointwiseMode, DataType]


class Status(enum.Enum):
    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"
    MISSES = "misses the contract"


class _Finding(NamedTuple):
    status: Status
    reason: str | None = None


class ProbeReport:
    """Answers questions about this machine's backends. It prints as a table.

    What cuDNN can do is found by building each op, running it on hard inputs and comparing with the reference. That
    happens only for what is asked, and is remembered on disk. Until `complete` is called, the table leaves it out.
    """

    def __init__(self) -> None:
        self._findings: dict[str, dict[_Question, _Finding]] = {}

    def supports(
        self, backend: str, mode: PointwiseMode | ReductionMode | str | None = None, data_type: TypeLike = None
    ) -> bool:
        """Return whether a backend runs here: at all, or a mode, or on operands of a type.

        A name stands for a pointwise mode. For a reduction, pass a `ReductionMode`.
        """
        return self.reason(backend, mode, data_type) is None

    def reason(
        self, backend: str, mode: PointwiseMode | ReductionMode | str | None = None, data_type: TypeLike = None
    ) -> str | None:
        """Return why `supports` says no, or None if it says yes."""
        found = backend_named(backend)
        if isinstance(mode, ReductionMode):  # Each is defined on every type.
            optional_dtype(data_type)
            return found.why_no_reductions or found.unavailable()
        asked_mode, asked_type = None if mode is None else PointwiseMode(mode), optional_dtype(data_type)
        if asked_mode and asked_type and not _is_defined(asked_mode, asked_type):
            return f"{asked_mode} is not defined on {asked_type}"
        return found.unavailable() or found.why_not_mode(asked_mode, asked_type)

    def complete(self, *, progress: bool = True) -> Self:
        """Try every mode and type on every backend. With cuDNN that takes minutes, once.

        `progress` shows a bar on standard error, if that is a terminal or a notebook.
        """
        for name in _running():
            self._fill(name, progress)
        return self

    def to_dict(self, *, modes: bool = True) -> dict[str, Any]:
        """Return the report as data for JSON. With `modes` it is completed first.

        Each backend has `runs`, `reason` and `versions`. One that runs also has `modes`: by mode and then type, a
        `status` ("supported", "unsupported" or "misses the contract") and the `reason`.
        """
        backends: dict[str, Any] = {}
        for name in NAMES:
            reason = self.reason(name)
            backends[name] = {"runs": reason is None, "reason": reason, "versions": backend_named(name).versions()}
            if modes and reason is None:
                table = backends[name]["modes"] = {mode.name: dict[str, Any]() for mode in PointwiseMode}
                for (mode, dtype), (status, why) in self._fill(name, progress=True).items():
                    table[mode.name][dtype.value] = {"status": status.value, "reason": why}
        return {"pwgraph": __version__, "backends": backends}

    def __str__(self) -> str:
        backends, modes, notes = self._tables()
        return "\n\n".join([aligned(backends), aligned(modes), "\n".join(notes)])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from html import escape

        backends, modes, notes = self._tables()
        details = as_html(modes) + "".join(f"<p>{escape(note)}</p>" for note in notes)
        return f"{as_html(backends)}<details><summary>Modes and types</summary>{details}</details>"

    def _tables(self) -> tuple[list[list[str]], list[list[str]], list[str]]:
        """Return the table of backends and that of modes, each with its heading first, and the notes below them."""
        backends = [["backend", "runs", "details"]]
        for name, found in self.to_dict(modes=False)["backends"].items():
            details = [found["reason"], ", ".join(f"{what} {version}" for what, version in found["versions"].items())]
            backends.append([name, "yes" if found["runs"] else "no", "; ".join(filter(None, details))])
        untried = [name for name in _running() if backend_named(name).measured and name not in self._findings]
        columns = {name: self._fill(name, progress=False) for name in _running() if name not in untried}
        modes = [[mode.name, *(_cell(column, mode) for column in columns.values())] for mode in PointwiseMode]
        notes = ["A cell lists the operand types that run; 'all' is every type that the mode is defined on."]
        if any(finding.status is Status.MISSES for column in columns.values() for finding in column.values()):
            notes.append("* cuDNN runs it but misses the contract, so only cudnn-raw takes it.")
        if untried:
            notes.append(f"Not tried yet: {', '.join(untried)}. Call complete(), or run `pwgraph probe`.")
        return backends, [["mode", *columns], *modes], notes

    def _fill(self, name: str, progress: bool) -> dict[_Question, _Finding]:
        if name not in self._findings:
            questions = [(mode, t) for mode in PointwiseMode for t in DataType if _is_defined(mode, t)]
            asked = _with_progress(questions, name) if progress and backend_named(name).measured else questions
            self._findings[name] = {question: _finding(name, *question) for question in asked}
        return self._findings[name]


def probe() -> ProbeReport:
    """Report what can run on this machine. A missing driver or library is a reason in the report, never an error."""
    return ProbeReport()


def _running() -> list[str]:
    return [name for name in NAMES if backend_named(name).unavailable() is None]


def _is_defined(mode: PointwiseMode, dtype: DataType) -> bool:
    rule = OPS[mode].bare_rule or OPS[mode].rule
    return KIND[dtype] in rule.kinds or bool(rule.wants_float and KIND[dtype])


def _finding(name: str, mode: PointwiseMode, dtype: DataType) -> _Finding:
    backend = backend_named(name)
    if miss := backend.misses_contract(mode, dtype):
        return _Finding(Status.MISSES, miss)
    reason = backend.why_not_mode(mode, dtype)
    return _Finding(Status.UNSUPPORTED if reason else Status.SUPPORTED, reason)


def _cell(column: dict[_Question, _Finding], mode: PointwiseMode) -> str:
    found = {dtype: column[mode, dtype].status for dtype in DataType if (mode, dtype) in column}
    if set(found.values()) == {Status.SUPPORTED}:
        return "all"
    marks = {Status.SUPPORTED: "", Status.MISSES: "*"}
    return " ".join(SHORT_NAME[dtype] + marks[status] for dtype, status in found.items() if status in marks) or "-"


def _with_progress(questions: list[_Question], name: str) -> Iterable[_Question]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    hidden = not (console.is_terminal or console.is_jupyter)
    return track(questions, f"Trying {name}", console=console, transient=True, disable=hidden)
