"""Programs to and from JSON: our own format, and cuDNN frontend's. It imports pydantic, so import it late."""

from pwgraph._graph.formats.documents import dumps, load, loads, loads_array

__all__ = ["dumps", "load", "loads", "loads_array"]
