"""What every backend offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pwgraph._codegen.kernel import Kernel
from pwgraph._core.dtypes import Array, DataType
from pwgraph._ops import PointwiseMode

Launch: TypeAlias = Callable[[Sequence[int], Sequence[int], int], None]
"""Takes the inputs' then the outputs' addresses, the run-time scalars' words, and the stream (0 on the host).

An output may be exactly an input; no other overlap reaches a backend.
"""


BatchLaunch: TypeAlias = Callable[[Array, Sequence[Sequence[int]], int], None]
"""Like `Launch`, with a row of int64 addresses and a list of words for each of several kernels."""


class Member(NamedTuple):
    """A kernel that may share a launch with others, as none reads or writes what another writes."""

    kernel: Kernel
    outer_size: int | None
    """It replaces the size of the outermost axis, as for `resizer`."""
    columns: tuple[int, ...]
    """It numbers the distinct addresses among the inputs and outputs, in the order of their first use."""


class Outline(NamedTuple):
    """What a backend would do with a kernel."""

    source: str | None = None
    notes: tuple[str, ...] = ()


class Backend(ABC):
    """Turns kernels into launches, or says why it cannot."""

    name: str
    on_gpu: bool
    fuses: bool = False
    """It builds one loop, so the scheduler cuts the IR for it. Any other backend gets the whole IR as one kernel."""
    measured: bool = False
    """What it supports is found by running it, so a question about a mode is slow."""
    only_by_name: str | None = None
    """Why `auto` never takes it."""
    why_no_reductions: str | None = None

    @abstractmethod
    def unavailable(self) -> str | None:
        """Say why it cannot run on this machine at all. It never raises."""

    def versions(self) -> dict[str, str]:
        """Return the libraries, compilers and devices that it found. It never raises."""
        return {}

    def why_not_mode(self, mode: PointwiseMode | None, dtype: DataType | None) -> str | None:
        """Say why, though available, it cannot run a mode or a type that the contract defines."""
        return None

    def misses_contract(self, mode: PointwiseMode, dtype: DataType) -> str | None:
        """Say how its library, though it runs a mode on a type, breaks the contract."""
        return None

    def why_not(self, kernel: Kernel) -> str | None:
        """Say why, though available, it cannot run a kernel."""
        return None

    def why_not_by_default(self, kernel: Kernel) -> str | None:
        """Say why `auto` passes it over for a kernel, even if it could run it. This is asked first."""
        return None

    def writes_in_place(self, kernel: Kernel) -> bool:
        """Return whether an output may be exactly an input."""
        return True

    def outline(self, kernel: Kernel) -> Outline:
        return Outline()

    @abstractmethod
    def plan(self, kernel: Kernel) -> Launch:
        """Build what runs a kernel that it has accepted."""

    def plan_all(self, kernels: Sequence[Kernel]) -> list[Launch]:
        """Do what `plan` does for each of a call's kernels."""
        return list(map(self.plan, kernels))

    def resizer(self, kernel: Kernel) -> Callable[[int], Launch] | None:
        """Return what builds a launch much sooner than `plan`, for the kernel with another size of its outermost axis.

        That size has the same bit length as the kernel's own. `layout.py` says which axis it is.
        """
        return None

    def plan_batches(self, members: Sequence[Member]) -> list[tuple[list[int], BatchLaunch]]:
        """Return groups of the members by index, each with what runs all of it. The others are launched one by one."""
        return []
