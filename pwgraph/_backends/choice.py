"""The backends by name, and the choice among them."""

import importlib
import os
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

from pwgraph._backends.protocol import Backend
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.errors import NotSupportedError, suggestion, warn
from pwgraph._core.views import HOST, Device

# In the order in which `auto` prefers them. Each is imported when it is first asked for.
_CLASSES = {
    "cudnn": "cudnn.CudnnBackend",
    "cupy": "cupy_backend.CupyBackend",
    "cpu": "cpu_backend.CpuBackend",
    "numpy": "numpy_backend.NumpyBackend",
    "cudnn-raw": "cudnn.RawCudnnBackend",
}
NAMES = tuple(_CLASSES)
AUTO = "auto"
_VARIABLE = "PWGRAPH_BACKEND"


@cache
def backend_named(name: str) -> Backend:
    _check_name(name)
    module, kind = _CLASSES[name].split(".")
    backend: Backend = getattr(importlib.import_module(f"pwgraph._backends.{module}"), kind)()
    return backend


def requested(backend: str) -> str:
    """Return the backend that a caller asks for. `PWGRAPH_BACKEND` stands in for "auto"."""
    if not isinstance(backend, str):
        raise NotSupportedError(f"backend must be a name such as 'cupy', or 'cudnn,cupy', got {backend!r}.")
    return (os.environ.get(_VARIABLE) or AUTO) if backend == AUTO else backend


def parse(request: str) -> tuple[str, ...]:
    """Return the names in a request such as "cudnn,cupy". Raise for one that is unknown."""
    names = _names_in(request)
    for name in names:
        if name != AUTO:
            _check_name(name)
    return names


def _check_name(name: str) -> None:
    if name not in _CLASSES:
        raise NotSupportedError(
            f"unknown backend {name!r}{_if_from_variable(name)}.{suggestion(name, NAMES)} There are {', '.join(NAMES)}."
        )


def _names_in(request: str) -> tuple[str, ...]:
    return tuple(name.strip().lower() for name in request.split(","))


def _if_from_variable(name: str) -> str:
    """Return a remark for an error if the name came from the environment, as the caller would not know that."""
    setting = os.environ.get(_VARIABLE)
    return f" ({_VARIABLE} is set to {setting!r})" if setting and name in _names_in(setting) else ""


class Choice(NamedTuple):
    """The backend that takes some work, and the kernel as it gets it."""

    backend: Backend
    kernel: Kernel
    passed_over: Callable[[], dict[str, str]]
    """It says why, for each of the other backends."""


def choose(names: tuple[str, ...], device: Device, kernel_on: Callable[[bool], Kernel]) -> Choice:
    """Return the first backend that takes the work. `kernel_on(on_gpu)` gives the kernel for the GPU or the host."""
    reasons: dict[str, str] = {}
    for asked in names:
        for name in NAMES if asked == AUTO else [asked]:
            backend = backend_named(name)
            reason = _why_not_auto(backend, device, kernel_on) if asked == AUTO else None
            reason = reason or backend.unavailable() or backend.why_not(kernel_on(backend.on_gpu))
            if reason is None:
                return Choice(backend, kernel_on(backend.on_gpu), partial(_passed_over, name, reasons, names, device))
            reasons[name] = reason
    if len(reasons) == 1:
        [(name, reason)] = reasons.items()
        raise NotSupportedError(f"backend {name!r}{_if_from_variable(name)} cannot run this graph: {reason}")
    lines = "".join(f"\n  {name}: {why}" for name, why in reasons.items())
    raise NotSupportedError(f"no backend can run this graph{_if_from_variable(names[0])}:{lines}")


def warn_of_fallback(names: tuple[str, ...], choice: Choice) -> None:
    """Warn, once in a process, if `auto` has fallen back to numpy for work whose last bits then differ."""
    by_auto = next((name for name in names if name in (AUTO, "numpy")), None) == AUTO
    if choice.backend.name == "numpy" and by_auto and any(node.is_approximate for node in choice.kernel.ir.nodes):
        _warn_once(choice.passed_over()["cpu"])


@cache
def _warn_once(reason: str) -> None:
    warn(
        "Running on the numpy backend, where the last bits of approximate modes such as exp differ from those of cpu "
        f"and cupy. The cpu backend cannot run: {reason.rstrip('.')}. To get a compiler, install "
        "pwgraph[compiler], which brings one as a wheel, or run `apt install g++` or the like. "
        "To accept NumPy's bits, pass backend='numpy'."
    )


def _passed_over(chosen: str, reasons: dict[str, str], names: tuple[str, ...], device: Device) -> dict[str, str]:
    return {
        name: reasons.get(name) or _why_not_reached(name, chosen, names, device) for name in NAMES if name != chosen
    }


def _why_not_auto(backend: Backend, device: Device, kernel_on: Callable[[bool], Kernel]) -> str | None:
    return _why_not_on(device, backend) or backend.only_by_name or backend.why_not_by_default(kernel_on(backend.on_gpu))


def _why_not_on(device: Device, backend: Backend) -> str | None:
    if backend.on_gpu == (device == HOST):
        return f"the arrays are on {device}, and only a backend asked for by name moves data"
    return None


def _why_not_reached(other: str, chosen: str, names: tuple[str, ...], device: Device) -> str:
    """Say why a backend was never offered the work."""
    if other in names:
        return f"{chosen} comes first"
    if AUTO not in names:
        return "it was not asked for"
    backend = backend_named(other)
    return backend.only_by_name or _why_not_on(device, backend) or f"{chosen} comes first"
