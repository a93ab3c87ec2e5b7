"""The operators and the NumPy and torch functions that work on both a graph's tensors and `fuse`'s stand-ins."""
