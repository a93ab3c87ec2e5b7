"""The options of a fused function."""

from typing import NamedTuple

from pwgraph._core.dtypes import DataType


class Settings(NamedTuple):
    backend: str = "auto"
    fast_math: bool = False
    compute_data_type: DataType | None = None
    static: frozenset[str] = frozenset()
    is_users: bool = False
    """It has a plain function to agree with, so it gives NumPy's scalars and follows the libraries of wrappers.

    One of pwgraph's own gives 0-d arrays, and leaves wrappers to the adapters as a graph does.
    """
