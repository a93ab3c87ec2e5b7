"""What a check found, for a chunk or for many together."""

from dataclasses import dataclass, field


@dataclass
class Finding:
    part: str
    inputs: str
    operation: str
    fast_math: bool
    count: int = 0
    wrong: int = 0
    """Results that break the contract."""
    example: str | None = None
    worst: dict[str, dict] = field(default_factory=dict)
    """For each measure of error, its largest value and the input that gave it."""
    compared: int = 0
    """Results that were also compared by bits with the cpu backend's."""
    different: int = 0
    must_fail: bool = False
    error: str | None = None

    @property
    def key(self):
        return self.part, self.inputs, self.operation, self.fast_math

    @property
    def passed(self):
        return self.error is None and self.count > 0 and not self.different and bool(self.wrong) == self.must_fail

    def absorb(self, other):
        self.count += other.count
        self.wrong += other.wrong
        self.compared += other.compared
        self.different += other.different
        self.example, self.error = self.example or other.example, self.error or other.error
        for measure, worst in other.worst.items():
            if measure not in self.worst or worst["error"] > self.worst[measure]["error"]:
                self.worst[measure] = worst
