"""The command line."""

from pwgraph._cli.app import main

__all__ = ["main"]
