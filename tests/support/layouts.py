"""The layouts of the test tables. Each takes `new(*shape)`, which gives a fresh row-major array, and gives views."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view


def channels_last(new, n, c, h, w):
    return new(n, h, w, c).transpose(0, 3, 1, 2)


# Pairs of operands
INPUTS = {
    "flat": lambda a, b: (a(4099), b(4099)),
    "dense": lambda a, b: (a(5, 7, 33), b(5, 7, 33)),
    "misaligned": lambda a, b: (a(4100)[1:], b(4102)[3:]),
    "one misaligned": lambda a, b: (a(4096), b(4097)[1:]),
    "strided": lambda a, b: (a(3001)[::3], b(2002)[::2]),
    "padded rows": lambda a, b: (a(37, 80)[:, :64], b(37, 96)[:, 16:80]),
    "odd padded rows": lambda a, b: (a(37, 71)[:, 2:69], b(74, 67)[::2]),
    "both transposed": lambda a, b: (a(67, 45).T, b(67, 45).T),
    "first transposed": lambda a, b: (a(131, 70).T, b(70, 131)),
    "second transposed": lambda a, b: (a(128, 192), b(192, 128).T),
    "batch transposed": lambda a, b: (a(3, 65, 34), b(3, 34, 65).transpose(0, 2, 1)),
    "transposed, strided and misaligned": lambda a, b: (a(70, 45), b(91, 71)[1::2, 1:].T),
    "permuted": lambda a, b: (a(4, 5, 6, 7).transpose(2, 0, 3, 1), b(7, 6, 5, 4).transpose(1, 3, 0, 2)),
    "channels last": lambda a, b: (channels_last(a, 2, 16, 9, 7), channels_last(b, 2, 16, 9, 7)),
    "channels last with channels first": lambda a, b: (channels_last(a, 2, 40, 9, 7), b(2, 40, 9, 7)),
    "channels last with a bias": lambda a, b: (channels_last(a, 2, 16, 9, 7), b(16, 1, 1)),
    "channels first with a bias": lambda a, b: (a(2, 5, 8, 12), b(1, 5, 1, 1)),
    "row": lambda a, b: (a(33, 256), b(256)),
    "odd row": lambda a, b: (a(33, 101), b(101)),
    "column": lambda a, b: (a(33, 256), b(33, 1)),
    "odd column": lambda a, b: (a(101, 1), b(101, 7)),
    "points and a box": lambda a, b: (a(1367, 3), b(3)),
    "outer": lambda a, b: (a(65, 1), b(48)),
    "pairwise": lambda a, b: (a(31, 1, 3), b(1, 29, 3)),
    "alternating axes": lambda a, b: (a(2, 1, 3, 1, 2, 1, 3, 2), b(3, 1, 2, 1, 3, 1, 2)),
    "one element": lambda a, b: (a(1031), b(1)),
    "0-d with an array": lambda a, b: (a(), b(1031)),
    "expanded": lambda a, b: (np.broadcast_to(a(50), (21, 50)), np.broadcast_to(b(1), (21, 50))),
    "windows": lambda a, b: (sliding_window_view(a(300), 17), b(284, 17)),
    "axes of one": lambda a, b: (a(1, 70, 1, 5)[:, :, :, 2:3], b(70, 1, 1)),
    "0-d": lambda a, b: (a(), b()),
    "empty": lambda a, b: (a(0), b(0)),
    "empty by broadcast": lambda a, b: (a(3, 0, 5), b(1, 5)),
    "reversed": lambda a, b: (a(1031)[::-1], b(1031)),
    "both reversed": lambda a, b: (a(1024)[::-1], b(1024)[::-1]),
    "reversed rows and columns": lambda a, b: (a(35, 64)[::-1], b(128, 35)[::-2].T),
}

# An `out` of the shape OUT_SHAPE
OUT_SHAPE = (34, 48)
OUTPUTS = {
    "dense": lambda new: new(36, 48)[1:-1],
    "misaligned": lambda new: new(34 * 48 + 40)[19:-21].reshape(OUT_SHAPE),
    "padded rows": lambda new: new(34, 80)[:, 16:64],
    "strided": lambda new: new(68, 97)[::2, 1::2],
    "transposed": lambda new: new(50, 37)[1:-1, 2:-1].T,
    "reversed": lambda new: new(36, 50)[-2:0:-1, -2:0:-1],
}


def exists_in(library, layout):
    """torch has no negative strides."""
    return library != "torch" or "reversed" not in layout
