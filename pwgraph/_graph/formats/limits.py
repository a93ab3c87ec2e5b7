"""How large a graph file may be. A limit may rise in a later release, and never falls."""

MAX_BYTES = 64 * 2**20
MAX_NODES = 100_000
MAX_INPUTS = 3 * MAX_NODES
MAX_NESTING = 64
MAX_NAME_LENGTH = 1000
MAX_DIGITS = 400
"""Of an integer. The largest float64 has 309."""
