"""pandas, xarray and masked arrays in a fused function. Each wraps plain arrays, and the recording sees only those.

A wrapper's stand-in holds either the library's own object or a `Pending` result. An element-wise operation gives a
pending result, whose labels, name, dtype and fill value come from running the library on a sample. For anything else,
writes included, the operands are computed and the library does the work.
"""
