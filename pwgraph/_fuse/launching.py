"""Makes the plans of a call, and runs those that cannot wait until its body has ended."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from pwgraph._backends.choice import requested
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.plan import Plan, Write
from pwgraph._fuse.settings import Settings
from pwgraph._fuse.values import Value
from pwgraph._fuse.views import detached
from pwgraph._fuse.writes import Writes
from pwgraph._runtime.registry import required_adapter


class Launching(Writes):
    _undo: Sequence[Callable[[], None]] = ()
    """Each takes back a write that has been made already."""

    def __init__(self, memo: Memo, name: str, settings: Settings) -> None:
        super().__init__(memo)
        self._name, self.settings = name, settings

    def backend_takes_views(self) -> bool:
        return "cudnn" not in requested(self.settings.backend).lower()

    def on_refusal(self, undo: Callable[[], None]) -> None:
        self._undo = [*self._undo, undo]

    def write_now(self, position: int, value: Value, is_recorded: bool) -> None:
        array = self.leaves[position]
        before = required_adapter(array, "it").snapshot(array)
        if self.wrappers:
            self.wrappers.before_write([array])
        self._plan((), (Write(position, self.labels[position], value, is_recorded),)).run(self.leaves, None)
        has_history = is_recorded and self.is_grad_enabled() and getattr(array, "grad_fn", None) is not None
        self.on_refusal(partial(_restore, array, before, self.modes if has_history else None))

    def evaluate_all(self, stand_ins: Sequence[Any]) -> list[Any]:
        self.is_repeatable = False
        return self._plan(tuple(map(self.value, stand_ins)), ()).run(self.leaves, None)

    def copy_as_graph(self, array: Any, out: Any) -> Any:
        """Write one real array to another as a graph does, which takes wrappers itself."""
        return self._plan((self.leaf(array, "the result"),), ()).run(self.leaves, out)[0]

    def _plan(self, results: tuple[Value, ...], writes: tuple[Write, ...]) -> Plan:
        plan: Plan | None = self.memo.plans.get((results, writes))
        if plan is None:
            with self.memo.lock:
                plan = Plan(self.memo, self._name, self.settings, results, writes)
                self.memo.plans[results, writes] = plan
        return plan


def _restore(array: Any, before: Any, modes: Any) -> None:
    """`modes` is given if autograd has recorded the write."""
    if modes:
        with modes.set_grad_enabled(True):
            array.copy_(before)
    else:
        detached(array)[...] = detached(before)
