"""The cuDNN that this process has loaded: its versions, its handles and the plans built so far."""

import contextlib
import re
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

from pwgraph._backends.cudnn import descriptors, frontend
from pwgraph._backends.cudnn.blueprint import Blueprint, EnginePlan, Refusal
from pwgraph._backends.cupy_backend import CupyBackend
from pwgraph._codegen.compilers import nvrtc
from pwgraph._core.errors import BackendError
from pwgraph._core.streams import cupy_stream
from pwgraph._core.views import Device

Execute: TypeAlias = Callable[[Sequence[int], int], None]
"""Takes the variant pack's addresses, and the stream."""

MAX_PLANS = 256
OLDEST_FRONTEND = (1, 35)
INSTALL_LIBCUDNN = "nvidia-cudnn-cu13 (with pwgraph[cuda12], nvidia-cudnn-cu12)"
"""No extra brings it: the frontend does not depend on it, and torch pins a release of its own."""


def dotted(version: int) -> str:
    """Return a version as text: 92700 is "9.27.0"."""
    return f"{version // 10000}.{version // 100 % 100}.{version % 100}"


class Installation:
    """A cuDNN that has loaded, with a handle for each GPU and a cache of plans."""

    def __init__(self, cudnn: Any, cupy: Any) -> None:
        self._cudnn, self._cupy = cudnn, cupy
        self.version: int = cudnn.backend_version()
        self._handles: dict[Device, tuple[Any, threading.Lock]] = {}
        self._lock = threading.Lock()
        self._properties = cache(cupy.cuda.runtime.getDeviceProperties)
        self._plan = lru_cache(maxsize=MAX_PLANS)(self._build)
        self._captured: set[tuple[EnginePlan, Any]] = set()
        """Never dropped: a CUDA graph points to its plans' kernels and workspaces."""

    def current_device(self) -> Device:
        return Device("cuda", self._cupy.cuda.runtime.getDevice())

    def versions(self, device: Device) -> dict[str, str]:
        """Return all that a result of cuDNN's may depend on."""
        cuda = self._cupy.cuda
        found = self._properties(device.ordinal)
        return {
            "cuDNN": dotted(self.version),
            "nvidia-cudnn-frontend": self._cudnn.__version__,
            "NVRTC": nvrtc.version(),
            "driver": str(cuda.runtime.driverGetVersion()),
            "GPU": f"{found['name'].decode()} (sm_{found['major']}{found['minor']})",
        }

    def handle(self, device: Device) -> tuple[Any, threading.Lock]:
        """Return a device's handle, and the lock to hold while using it."""
        with self._lock:
            if device not in self._handles:
                with self._cupy.cuda.Device(device.ordinal):
                    self._handles[device] = self._cudnn.create_handle(), threading.Lock()
            return self._handles[device]

    def why_no_handle(self) -> str | None:
        """Say why no handle can be made. Only a handle shows that cuDNN can be used."""
        try:
            self.handle(self.current_device())
        except Exception as error:
            return f"cuDNN cannot create a handle ({frontend.gist(str(error))})"
        return None

    def route(self, blueprint: Blueprint) -> str:
        """Return the name of the interface that builds a blueprint."""
        return "nvidia-cudnn-frontend" if frontend.can_name(self._cudnn, blueprint) else "libcudnn's descriptor API"

    def build(self, blueprint: Blueprint, device: Device, engine: int | None = None) -> tuple[int, Execute]:
        """Return the engine that took the blueprint, and the function that runs it. Raises `Refusal`."""
        plan = self._plan(blueprint, device, engine, repr(blueprint.ops))
        if isinstance(plan, str):
            raise Refusal(plan)
        handle, lock = self.handle(device)
        cuda, set_stream = self._cupy.cuda, self._cudnn.set_stream

        def execute(addresses: Sequence[int], stream: int) -> None:
            if cuda.runtime.getDevice() != device.ordinal:
                with cuda.Device(device.ordinal):
                    return execute(addresses, stream)
            cuda.runtime.setDevice(device.ordinal)  # a new thread has no context until then
            workspace = self._workspace(plan.workspace_bytes, stream) if plan.workspace_bytes else None
            try:
                if stream and cuda.runtime.streamIsCapturing(stream):
                    self._captured.add((plan, workspace))
                with lock:
                    set_stream(handle, stream)
                    plan.execute(addresses, workspace.ptr if workspace else 0)
            except (RuntimeError, ValueError) as error:
                raise BackendError(f"cuDNN failed to run a plan that it had built: {error}") from error

        return plan.engine, execute

    def _workspace(self, size: int, stream: int) -> Any:
        """Allocate a workspace. CuPy's pool hands a block out again only on the stream that it was taken on."""
        with cupy_stream(stream):
            return self._cupy.cuda.alloc(size)

    def _build(self, blueprint: Blueprint, device: Device, engine: int | None, text: str) -> EnginePlan | str:
        """Return a plan, or why there is none. `text` is for the cache's key, as 0.0 and -0.0 compare equal."""
        try:
            handle, lock = self.handle(device)
            with lock, self._cupy.cuda.Device(device.ordinal):
                self._cudnn.set_stream(handle, 0)  # the last caller's stream may be gone
                if frontend.can_name(self._cudnn, blueprint):
                    return frontend.build(self._cudnn, handle, blueprint, engine)
                if descriptors.library().cudnnGetVersion() != self.version:
                    return "two versions of libcudnn are loaded, so its descriptor API cannot be used"
                return descriptors.build(handle.backend_handle, blueprint, engine)
        except (Refusal, OSError, RuntimeError) as error:
            return str(error)


@cache
def find() -> Installation | str:
    """Return the installation, or why there is none that works. A broken library can raise anything."""
    if reason := CupyBackend().unavailable():  # CuPy holds the trials' arrays, and moves the caller's
        return reason
    import cupy

    if cupy.cuda.runtime.is_hip:
        return "cuDNN needs an NVIDIA GPU, and this CuPy is built for ROCm"
    try:
        import cudnn
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cudnn":
            return f"nvidia-cudnn-frontend is not installed. Install pwgraph[cudnn] and {INSTALL_LIBCUDNN}"
        return f"nvidia-cudnn-frontend does not import ({frontend.gist(str(error))})"
    if reason := _why_not_frontend(cudnn):
        return reason
    _load_cudart()
    try:
        return Installation(cudnn, cupy)
    except Exception as error:
        return f"libcudnn does not load ({frontend.gist(str(error))}). Install {INSTALL_LIBCUDNN}"


def _why_not_frontend(cudnn: Any) -> str | None:
    if not hasattr(cudnn, "pygraph") or cudnn.pygraph.__module__.startswith("pwgraph."):
        return f"`import cudnn` gives {getattr(cudnn, '__file__', None) or cudnn}, which is not nvidia-cudnn-frontend"
    version = getattr(cudnn, "__version__", "")
    if tuple(map(int, re.findall(r"\d+", version))) < OLDEST_FRONTEND:
        needed = ".".join(map(str, OLDEST_FRONTEND))
        return f"nvidia-cudnn-frontend {version} is too old: {needed} or later is needed. Install pwgraph[cudnn]"
    return None


def _load_cudart() -> None:
    """Load libcudart. The frontend opens it by name, which finds a wheel's only if it is loaded, and CuPy's is not."""
    with contextlib.suppress(Exception):  # If there is none, the frontend says so when it builds.
        from cuda.pathfinder import load_nvidia_dynamic_lib

        load_nvidia_dynamic_lib("cudart")
