"""What every backend offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pwgraph._dtypes import DataType
from pwgraph._kernels.job import Job
from pwgraph._modes import PointwiseMode

Launch: TypeAlias = Callable[[Sequence[int], Sequence[int], int], None]
"""Takes the inputs' then the outputs' addresses, the run-time scalars' words, and the stream (0 on the host).

An output may be exactly an input; no other overlap reaches a backend.
"""


class Outline(NamedTuple):
    """What a backend would do with a job."""

    source: str | None = None
    notes: tuple[str, ...] = ()


class Backend(ABC):
    name: str
    on_gpu: bool
    fuses: bool = False
    """It builds one loop, so it gets jobs with one output shape, no empty output and a bounded size."""
    measured: bool = False
    """What it supports is found by running it, so a question about a mode is slow."""
    only_by_name: str | None = None
    """Why `auto` never takes it."""

    @abstractmethod
    def unavailable(self) -> str | None:
        """Why it cannot run on this machine at all. It never raises."""

    def versions(self) -> dict[str, str]:
        """The libraries, compilers and devices that it found. It never raises."""
        return {}

    def why_not_mode(self, mode: PointwiseMode | None, data_type: DataType | None) -> str | None:
        """Why, though available, it cannot run a mode or a type that the contract defines."""
        return None

    def misses_contract(self, mode: PointwiseMode, data_type: DataType) -> str | None:
        """How its library, though it runs a mode on a type, breaks the contract."""
        return None

    def why_not(self, job: Job) -> str | None:
        """Why, though available, it cannot run a job."""
        return None

    def why_not_by_default(self, job: Job) -> str | None:
        """Why `auto` passes it over for a job, whether or not it could run it. Asked before the other questions."""
        return None

    def writes_in_place(self, job: Job) -> bool:
        """Whether an output may be exactly an input. Asked only of a backend that does not fuse."""
        return True

    def outline(self, job: Job) -> Outline:
        return Outline()

    @abstractmethod
    def plan(self, job: Job) -> Launch:
        """Build what runs a job that it has accepted."""
