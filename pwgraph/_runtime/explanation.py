"""The record that `explain` returns."""

from dataclasses import dataclass


@dataclass(frozen=True, repr=False)
class Explanation:
    """How a graph would run. It prints as a short report."""

    backend: str
    """The name of the backend that would run it."""
    passed_over: dict[str, str]
    """Why, for each of the other backends."""
    outputs: dict[str, str]
    """Each output's type and shape."""
    notes: tuple[str, ...] = ()
    """What else the backend has to say, such as the layout class."""
    source: str | None = None
    """The generated source, where there is one."""

    def __str__(self) -> str:
        lines = [f"backend: {self.backend}", *(f"  {note}" for note in self.notes), "passed over:"]
        lines += [f"  {name}: {reason}" for name, reason in self.passed_over.items()]
        lines += ["outputs:", *(f"  {name!r}: {found}" for name, found in self.outputs.items())]
        return "\n".join(lines + (["source:", self.source] if self.source else []))

    __repr__ = __str__
