"""Graphs and layouts for the lowering, with or without a GPU."""

from tests.support import layouts

LAYOUTS = layouts.INPUTS | {
    "a prime length": lambda a, b: (a(20011), b(20011)),
    "whole rows": lambda a, b: (a(3 * 8192), b(3 * 8192)),
    "a row in each batch": lambda a, b: (a(4, 8, 16), b(4, 1, 16)),
    "gaps in three axes": lambda a, b: (a(4, 6, 16), b(4, 8, 32)[:, :6, :16]),
    "gaps in four axes": lambda a, b: (a(4, 6, 8, 16), b(4, 8, 16, 32)[:, :6, :8, :16]),
    "a row over gapped batches": lambda a, b: (a(4, 8, 32)[:, :6, :16], b(16)),
    "an element over gapped batches": lambda a, b: (a(4, 8, 32)[:, :6, :16], b(1)),
    "a column over batches": lambda a, b: (a(4, 8, 64), b(8, 1)),
    "a column in each batch": lambda a, b: (a(4, 10, 16)[:, :8], b(4, 8, 1)),
    "a gapped row in each batch": lambda a, b: (a(4, 8, 16), b(4, 2, 16)[:, :1]),
    "a gapped column": lambda a, b: (a(9, 16), b(9, 4)[:, :1]),
    "a row first": lambda a, b: (a(128), b(64, 128)),
    "a step in rows": lambda a, b: (a(9, 40)[:, :32:2], b(9, 16)),
}
EVERYDAY = {
    *("flat", "dense", "both transposed", "channels last", "channels last with a bias", "channels first with a bias"),
    *("row", "odd row", "column", "points and a box", "padded rows", "one element", "0-d", "empty", "strided"),
    *("a prime length", "whole rows", "a row in each batch", "gaps in three axes", "a column over batches"),
}
"""The layouts that may not be refused."""

# Each takes two float32 arrays of one shape.
GRAPHS = {
    "numbers on both sides": lambda g, a, b: g.mod(2.5 - a, 3.0) - b,
    "one operand twice": lambda g, a, b: g.sqrt(a * a),
    "an output that is read again": lambda g, a, b: (total := a + b, g.mod(total, b)),
    "a 16-bit intermediate": lambda g, a, b: g.mod((a + b).set_data_type("float16"), b),
    "a 16-bit compute type": lambda g, a, b: g.add(a, b, compute_data_type="bfloat16").set_data_type("float32"),
    "a selection": lambda g, a, b: g.binary_select(a, -b, a > b),
    "a float mask": lambda g, a, b: g.binary_select(a, b, b),
    "a comparison as output": lambda g, a, b: a <= b,
    "a comparison as a float": lambda g, a, b: (a > b).set_data_type("float32") - a,
    "logic": lambda g, a, b: ((a > 0) & ~(b > 0)) | (a == b),
    "arithmetic on bool": lambda g, a, b: (a > 0) + (b > 0),
    "a cast to bool": lambda g, a, b: g.cast(a, "bool"),
    "an index": lambda g, a, b: g.gen_index(a, axis=0).set_data_type("float32") - b,
    "floor_mod by a number": lambda g, a, b: (a + b) % -2.5,
    "floor_mod of a number": lambda g, a, b: 7.0 % b,
}
