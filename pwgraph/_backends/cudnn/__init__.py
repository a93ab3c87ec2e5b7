"""The `cudnn` and `cudnn-raw` backends. Importing this package loads no GPU library."""

from pwgraph._backends.cudnn.backends import CudnnBackend, RawCudnnBackend

__all__ = ["CudnnBackend", "RawCudnnBackend"]
