"""The frontend's one exception class."""

from pwgraph._core.errors import NotSupportedError


class cudnnGraphNotSupportedError(NotSupportedError):
    """A graph that cannot be run: an op that is not pointwise, or a type or layout that pwgraph lacks."""

    __module__ = "pwgraph.compat"
