"""NumPy, torch and CuPy arrays as one view record; allocation; streams."""

from pwgraph._arrays.library import Description, Library
from pwgraph._arrays.numpy_arrays import NUMPY
from pwgraph._arrays.registry import SIGNERS, cupy_library, library_of, register
from pwgraph._arrays.view import HOST, VECTOR_BYTES, Device, View, array_at, gpu, packed_strides

__all__ = [
    "HOST",
    "NUMPY",
    "SIGNERS",
    "VECTOR_BYTES",
    "Description",
    "Device",
    "Library",
    "View",
    "array_at",
    "cupy_library",
    "gpu",
    "library_of",
    "packed_strides",
    "register",
]
