"""One GPU kernel for many loops of one layout class. It takes a table with a row for each, and a block finds its row.

The table is the kernel's only argument. So nothing is copied to the device first, and a CUDA graph can capture it.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pwgraph._codegen.loop import Access, Layout, LayoutClass, ceil_div, packed
from pwgraph._codegen.render import BATCH_MEMBER, ENTRY, Code, Dialect, render
from pwgraph._core.dtypes import Array
from pwgraph._ir import IR

ARGUMENT_WORDS = 496
"""CUDA and HIP allow 512, of which HIP may take some for itself."""
MOST_BATCHED = 1 << 22
"""In elements. Beside a longer loop, a launch of its own costs less than the search for its row."""
_NO_BLOCK = 2**32 - 1


class BatchClass(NamedTuple):
    """All that a batched kernel's source depends on, besides its IR."""

    loop: LayoutClass
    columns: tuple[int, ...]
    """For each input and output, which of a row's addresses it has. An output that is written in place shares one."""
    shares_scalars: bool


class ArgumentTableShape(NamedTuple):
    """How many words each part of a table has.

    The rows share the end of the struct `Loop`, and perhaps the scalars. Each row has its first block, the start of
    that struct, its addresses, and otherwise the scalars.
    """

    shared_loop: int
    shared_scalars: int
    own_loop: int
    addresses: int
    own_scalars: int

    @staticmethod
    def of(code: Code, kind: BatchClass) -> "ArgumentTableShape":
        rank, accesses = kind.loop.rank, kind.loop.accesses
        loop, scalars = 1 + rank * (3 + len(accesses)), code.word_arguments - len(kind.columns)
        own_loop = 1 if rank == 1 and Access.STRIDED not in accesses else loop  # Only the count differs there.
        shared_loop = loop - own_loop + (len(code.fixed) or 1)
        shared_scalars = scalars if kind.shares_scalars else 0
        return ArgumentTableShape(
            shared_loop, shared_scalars, own_loop, max(kind.columns) + 1, scalars - shared_scalars
        )

    @property
    def shared(self) -> int:
        return self.shared_loop + self.shared_scalars

    @property
    def width(self) -> int:
        return 1 + self.own_loop + self.addresses + self.own_scalars

    @property
    def rows(self) -> int:
        return (ARGUMENT_WORDS - self.shared) // self.width


@lru_cache(maxsize=256)
def render_batch(ir: IR, kind: BatchClass, dialect: Dialect) -> Code:
    """Return the source of a kernel that finds its block's row, and calls the function for one loop with its words."""
    code = render(ir, kind.loop, dialect, in_batch=True)
    shape = ArgumentTableShape.of(code, kind)
    own = [f"table.row[row][{n}]" for n in range(1, shape.width)]
    shared = [f"table.shared[{n}]" for n in range(shape.shared)]
    loop = [f"{word}.number" for word in own[: shape.own_loop] + shared[: shape.shared_loop]]
    for axis in range(kind.loop.rank):
        loop[3 * axis + 2 : 3 * axis + 4] = [f"u64({word})" for word in loop[3 * axis + 2 : 3 * axis + 4]]
    scalars = own[shape.own_loop + shape.addresses :] + shared[shape.shared_loop :]
    arguments = [own[shape.own_loop + column] for column in kind.columns] + [f"{word}.number" for word in scalars]
    lines = [
        "namespace pw {",
        "union Word {",
        "  i64 number;",
        "  void* address;",
        "  template <class T> PW_FN operator T*() const { return static_cast<T*>(address); }",
        "};",
        f"constexpr u32 ROWS = {shape.rows};",
        f"struct Table {{ Word shared[{shape.shared}], row[ROWS][{shape.width}]; }};",
        "",
        f"PW_KERNEL void {ENTRY}(const Table table) {{",
        "  u32 row = 0;",
        f"  PW_UNROLL for (u32 step = {1 << shape.rows.bit_length() - 1}; step; step /= 2) {{",
        "    if (row + step < ROWS && u32(table.row[row + step][0].number) <= block_index()) row += step;",
        "  }",
        "  const Index block = block_index() - u32(table.row[row][0].number);",
        f"  const Loop loop = {{{', '.join(loop)}}};",
        f"  {BATCH_MEMBER}(block * (PW_THREADS * N) + thread_index() * WIDTH, {', '.join(arguments)}, loop);",
        "}",
        "}",
        "",
    ]
    return code._replace(source=code.source + "\n".join(lines), word_arguments=0)


class ArgumentTables:
    """Writes the table of each launch for some loops. Only addresses and scalars change from call to call."""

    def __init__(
        self, kind: BatchClass, shape: ArgumentTableShape, layouts: Sequence[Layout], fixed: Sequence[int]
    ) -> None:
        self._shape, self._count = shape, len(layouts)
        self._first_uses = [kind.columns.index(column) for column in range(shape.addresses)]
        launches = ceil_div(len(layouts), shape.rows)
        blocks = np.zeros((launches, shape.rows), np.int64)
        blocks.flat[: self._count] = [layout.blocks for layout in layouts]
        self._grids = blocks.sum(axis=1).tolist()
        loops = [layout.words() for layout in layouts]
        self._rows = np.zeros((blocks.size, shape.width), np.int64)
        self._rows[:, 0] = np.where(blocks, blocks.cumsum(axis=1) - blocks, _NO_BLOCK).ravel()
        own = packed([word for words in loops for word in words[: shape.own_loop]])
        self._rows[: self._count, 1 : 1 + shape.own_loop] = np.frombuffer(own, np.int64).reshape(self._count, -1)
        self._shared_loop = packed([*loops[0][shape.own_loop :], *fixed])

    def launches(self, addresses: Array, scalars: Sequence[Sequence[int]]) -> list[tuple[int, bytes]]:
        """Return the grid and the table of each launch. There are scalars for each loop, or once for all."""
        shape, rows, shared = self._shape, self._rows.copy(), self._shared_loop
        start = 1 + shape.own_loop
        rows[: self._count, start : start + shape.addresses] = addresses[:, self._first_uses]
        if shape.own_scalars:
            rows[: self._count, start + shape.addresses :] = scalars
        else:
            shared += packed(scalars[0])
        parts = rows.reshape(len(self._grids), -1)
        return [(blocks, shared + part.tobytes()) for blocks, part in zip(self._grids, parts, strict=True)]
