"""Makes the plans of a call, and runs those that cannot wait until its body has ended."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from pwgraph._backends.choice import requested
from pwgraph._core.errors import GraphError
from pwgraph._fuse.labels import LabelledPlan
from pwgraph._fuse.leaves import lies_along_last_axes
from pwgraph._fuse.memo import Memo
from pwgraph._fuse.plan import Plan, Write
from pwgraph._fuse.values import Value
from pwgraph._fuse.views import detached
from pwgraph._fuse.writes import Writes
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings import kinds

_BY_POSITION = (
    "numpy.where, or another of NumPy's functions that gives a plain array, ignores the names of xarray's dimensions. "
    "Use pwgraph.where or x.where(), or give all the operands the same dimensions."
)


class Launching(Writes):
    _undo: Sequence[Callable[[], None]] = ()
    """Each takes back a write that has been made already."""

    def __init__(self, memo: Memo, name: str, backend: str) -> None:
        super().__init__(memo)
        self._name, self._backend = name, backend

    def backend_takes_views(self) -> bool:
        return "cudnn" not in requested(self._backend).lower()

    def write_now(self, position: int, value: Value, is_recorded: bool) -> None:
        self._share_mask(position)
        array = self.leaves[position]
        before = required_adapter(array, "it").snapshot(array)
        self._plan((), (Write(position, self.labels[position], value, is_recorded),)).run(self.leaves, None)
        has_history = is_recorded and self.is_grad_enabled() and getattr(array, "grad_fn", None) is not None
        self._undo = [*self._undo, partial(_restore, array, before, self.modes if has_history else None)]

    def evaluate(self, stand_in: Any) -> Any:
        self.is_repeatable = False
        return self._plan((self.value(stand_in),), ()).run(self.leaves, None)[0]

    def _plan(self, results: tuple[Value, ...], writes: tuple[Write, ...]) -> Plan:
        for value in (*results, *[write.value for write in writes]) if writes else results:
            for part, whole in value.by_position:
                if not self.leaves.ask(partial(lies_along_last_axes, len(part)), *part, *whole):
                    raise GraphError(_BY_POSITION)
        key = results, writes, tuple(self.notes.get("invalid", ()))
        plan: Plan | None = self.memo.plans.get(key)
        if plan is None:
            with self.memo.lock:
                kind = LabelledPlan if any(x.labels for x in results) else Plan
                plan = self.memo.plans[key] = kind(self.memo, self._name, self._backend, *key)
        return plan

    def _share_mask(self, position: int) -> None:
        """A masked array with nothing masked may hold no mask, and then shares none with its views."""
        root = self.leaves[self.leaves.root(position)]
        if position not in self.leaves.views or not kinds.is_masked(type(root)):
            return
        self.is_repeatable = False
        if root.mask is np.ma.nomask:
            root.mask = False
            for view, (parent, function, selector) in self.leaves.views.items():
                self.leaves[view] = function(self.leaves[parent], selector)


def _restore(array: Any, before: Any, modes: Any) -> None:
    """`modes` is given if autograd has recorded the write."""
    if modes:
        with modes.set_grad_enabled(True):
            array.copy_(before)
    else:
        detached(array)[...] = detached(before)
