"""Measures how work grows with the size of a graph."""

import sys

from pwgraph import Graph


def chain(length):
    g = Graph()
    x = start = g.tensor(name="x")
    for _ in range(length // 2):
        x = x * 3 + start
    return g


def lines_run(function, *arguments):
    """A measure of work that, unlike time, is the same on every run."""
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        function(*arguments)
    finally:
        sys.settrace(previous)
    return count
