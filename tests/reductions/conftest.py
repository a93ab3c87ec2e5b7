import pytest

from tests.support.emulated_gpu import emulate
from tests.support.targets import CPU, GPU_TORCH, REFERENCE


@pytest.fixture(
    params=[
        REFERENCE.param(),
        CPU.param(),
        GPU_TORCH.param(),
        pytest.param(None, id="cpu-as-a-gpu", marks=pytest.mark.needs("cpu")),
    ]
)
def target(request, monkeypatch):
    """Each backend, and the kernels of a GPU on the host."""
    if request.param is None:
        request.getfixturevalue("_fresh_plans")
        emulate(monkeypatch)
    return request.param or CPU
