"""One adapter for each array library. `_runtime/registry.py` imports each when it first meets its arrays."""
