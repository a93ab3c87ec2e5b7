import pytest


@pytest.fixture
def jax_on_the_cpu():
    """NumPy's arrays and the `numpy` backend meet only arrays on the host."""
    jax = pytest.importorskip("jax")
    with jax.default_device(jax.devices("cpu")[0]):
        yield
