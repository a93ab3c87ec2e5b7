"""The torch tensors and modules that a function reaches without getting them as array arguments."""

import dis
import functools
import inspect
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any


class Reached:
    """Under `roots`, and as they are now."""

    def __init__(self, roots: Iterable[Any]) -> None:
        self.tensors: list[Any] = []
        self._modes: list[tuple[Any, bool]] = []
        self._bindings: list[tuple[dict[str, Any], str, Any, Any, Any]] = []
        self._versions: list[tuple[Any, int]] = []
        torch = sys.modules.get("torch")
        if torch is None:
            return
        waiting, seen = list(roots), {}
        while waiting:
            value = waiting.pop()
            if id(value) in seen:
                continue
            seen[id(value)] = value
            if isinstance(value, torch.Tensor):
                self.tensors.append(value)
            elif isinstance(value, torch.nn.Module):
                self._watch(value)
                waiting += value.children()
            else:
                waiting += _held_by(value)

    def _watch(self, module: Any) -> None:
        self._modes.append((module, module.training))
        for table in (module._parameters, module._buffers, vars(module)):
            found = {name: x for name, x in table.items() if isinstance(x, sys.modules["torch"].Tensor)}
            self._bindings += [(table, name, x, x.dtype, x.device) for name, x in found.items()]
            self.tensors += found.values()

    @contextmanager
    def narrowed(self) -> Iterator[None]:
        """Around the body. Afterwards only the tensors that it used are kept, and checked on each call."""
        if not self.tensors:
            yield
            return
        from pwgraph._fuse.torch_uses import Uses, has_version

        versions = [(x, x._version) for x in self.tensors if has_version(x)]
        with Uses() as uses:
            yield
        self._bindings = [binding for binding in self._bindings if id(binding[2]) in uses.touched]
        self._versions = [(x, version) for x, version in versions if x._version != version or uses.has_read(x)]
        self.tensors = [x for x in self.tensors if id(x) in uses.touched]

    @property
    def can_change(self) -> bool:
        return bool(self._modes or self._versions)

    def is_current(self) -> bool:
        """False after a module's `eval()` or `to()`, or once a tensor of its is rebound, as `functional_call` does.

        Also after a write to a tensor that the body computed a constant from, or wrote itself.
        """
        return not self.can_change or (
            all(module.training == training for module, training in self._modes)
            and all(tensor._version == version for tensor, version in self._versions)
            and all(
                tensor.dtype is dtype and tensor.device == device and table.get(name) is tensor
                for table, name, tensor, dtype, device in self._bindings
            )
        )


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, types.MethodType):
        return [value.__self__, value.__func__]
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    wrapped = inspect.getattr_static(value, "__wrapped__", None) if callable(value) else None
    if not isinstance(value, types.FunctionType) or package_of(value) in ("torch", "pwgraph"):
        return [wrapped]
    named = [value.__globals__.get(x.argval) for x in steps_of(value.__code__) if x.opname == "LOAD_GLOBAL"]
    defaults = [*(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).values()]
    return [*map(contents_of, value.__closure__ or ()), *named, *defaults]


def package_of(function: types.FunctionType) -> str:
    """Where its code is from: `functools.wraps` overwrites `__module__`."""
    return str(function.__globals__.get("__name__")).partition(".")[0]


def names_in(code: types.CodeType) -> set[str]:
    """Those of its lambdas, generators and inner functions too."""
    return set(code.co_names).union(*(names_in(x) for x in code.co_consts if isinstance(x, types.CodeType)))


def steps_of(code: types.CodeType) -> list[dis.Instruction]:
    inner = [step for x in code.co_consts if isinstance(x, types.CodeType) for step in steps_of(x)]
    return [*dis.get_instructions(code), *inner]


def contents_of(cell: types.CellType) -> Any:
    """None where it is not assigned yet."""
    try:
        return cell.cell_contents
    except ValueError:
        return None
