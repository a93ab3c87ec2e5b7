"""Decides whose rules each operation of a fused function follows: those of the library that would run it."""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from pwgraph._fuse.pools import STAND_IN_CLASSES
from pwgraph._ir.promotion import NUMPY_PROMOTION, Promotion
from pwgraph._runtime import Adapter, adapter_of
from pwgraph._runtime.registry import adapter_of_class
from pwgraph._spellings.context import Context


class Rules(Context):
    """Most calls have the arrays of one library, and settle this once. A mixed call settles it for each operation."""

    promotion: Promotion = NUMPY_PROMOTION
    state: Callable[[], Hashable] = NUMPY_PROMOTION.state
    """Returns the library's settings that promotion depends on."""
    modes: Any = None
    """The module that follows torch's modes, once a tensor has arrived."""
    is_grad_enabled: Callable[[], bool] = int  # type: ignore[assignment]
    started_with_grad = False
    left_inference_mode: Sequence[bool] = ()
    """It gets an item if an op runs outside the inference mode that the call started in."""
    is_mixed = False
    """The arrays do not all promote by one library's rules."""
    is_settled = False
    """The rules of the operation that is being recorded have been chosen. Its steps follow them too."""
    _first: Adapter | None = None

    def adopt(self, adapter: Adapter, is_argument: bool) -> None:
        """Take note of an array's library. Outside an operation, the first argument with rules of its own counts."""
        if adapter is self._first:
            return
        self._first = self._first or adapter
        self.is_mixed |= adapter.promotion is not self._first.promotion
        if is_argument and self.promotion is NUMPY_PROMOTION:
            self._follow(adapter)
        if adapter.modes and not self.modes:
            self.modes, self.is_grad_enabled = adapter.modes, adapter.modes.is_grad_enabled
            self.started_with_grad = self.is_grad_enabled()
            if not self.started_with_grad and self.modes.is_inference_mode_enabled():
                has_left = self.left_inference_mode = []
                self.is_grad_enabled = partial(_watching_inference, self.modes, has_left)

    def meet(self, operand: Any) -> None:
        """Adopt the library of an operand that is closed over, before the rules of its operation are chosen."""
        if type(operand) not in STAND_IN_CLASSES and (adapter := _adapter_of_array(operand)):
            self.adopt(adapter, is_argument=False)

    def _follow(self, adapter: Adapter | None) -> None:
        self.promotion = adapter.promotion if adapter else NUMPY_PROMOTION
        self.state = self.promotion.state
        self.is_torch = adapter is not None and adapter.modes is not None
        self.is_jax = not self.is_torch and self.promotion is not NUMPY_PROMOTION

    @contextmanager
    def following(self, operands: Iterable[Any], is_settled: bool = False) -> Iterator[None]:
        """Follow the first of some operands that has rules of its own, or else NumPy."""
        before = self.promotion, self.state, self.is_torch, self.is_jax, self.is_settled
        adapter = next((x for x in map(_adapter, arrays_among(operands)) if x.promotion is not NUMPY_PROMOTION), None)
        self._follow(adapter)
        self.is_settled |= is_settled
        try:
            yield
        finally:
            self.promotion, self.state, self.is_torch, self.is_jax, self.is_settled = before

    @contextmanager
    def promoting_as_numpy(self, operands: Iterable[Any]) -> Iterator[None]:
        """Promote as NumPy does once it has converted these operands, unless it has no type for one."""
        before = self.promotion, self.state, self.is_settled
        if self.promotion is not NUMPY_PROMOTION and not self._has_foreign_dtype(operands):
            self.promotion, self.state, self.is_settled = NUMPY_PROMOTION, NUMPY_PROMOTION.state, True
        try:
            yield
        finally:
            self.promotion, self.state, self.is_settled = before

    def _has_foreign_dtype(self, operands: Iterable[Any]) -> bool:
        dtypes = [self.type_of(x).dtype for x in arrays_among(operands)] if self.is_torch else []
        return any(dtype.numpy.isbuiltin != 1 for dtype in dtypes)

    def has_numpy_array(self, operands: Iterable[Any]) -> bool:
        """Return whether an operand is an array that promotes by NumPy's rules, and is no scalar."""
        return any(
            _is_numpys(x) and not (type(x) in STAND_IN_CLASSES and self.is_scalar(x)) for x in arrays_among(operands)
        )

    def has_only_numpys(self, operands: Iterable[Any]) -> bool:
        """Return whether there are arrays among some operands, and all promote by NumPy's rules."""
        return set(map(_is_numpys, arrays_among(operands))) == {True}

    @abstractmethod
    def is_scalar(self, stand_in: Any) -> bool:
        """Return whether NumPy would have a scalar here, which `+=` replaces and does not write."""


def _watching_inference(modes: Any, has_left: list[bool]) -> bool:
    """Return the grad mode, which every op asks for."""
    if not modes.is_inference_mode_enabled():
        has_left[:] = [True]
    return bool(modes.is_grad_enabled())


def _adapter_of_array(operand: Any) -> Adapter | None:
    return None if issubclass(type(operand), np.generic) else adapter_of(operand)


def arrays_among(operands: Iterable[Any]) -> Iterator[Any]:
    """Yield the stand-ins and the arrays among some operands, and in those that are lists, tuples or dicts."""
    for x in operands:
        if type(x) in STAND_IN_CLASSES or _adapter_of_array(x):
            yield x
        elif issubclass(type(x), list | tuple):
            yield from arrays_among(x)
        elif issubclass(type(x), dict):
            yield from arrays_among(x.values())


def _adapter(array: Any) -> Adapter:
    adapter = adapter_of_class((array._value.kind or np.ndarray) if type(array) in STAND_IN_CLASSES else type(array))
    assert adapter is not None
    return adapter


def _is_numpys(array: Any) -> bool:
    is_stand_in = type(array) in STAND_IN_CLASSES
    return bool(array._value.is_numpys) if is_stand_in else _adapter(array).promotion is NUMPY_PROMOTION
