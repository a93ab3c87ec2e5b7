"""The `cpu` backend: one fused, vectorised, threaded loop, built with the machine's C++ compiler."""

import ctypes
import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from pwgraph._backends.protocol import Backend, Launch, Outline
from pwgraph._codegen.compilers.cxx import Compiler, find_compiler
from pwgraph._codegen.cost import GRAIN, LEAST_SHARED_GRAINS, element_cost
from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.layout import cpu_layout, resizer_of
from pwgraph._codegen.loop import LayoutClass, packed
from pwgraph._codegen.nest import Nest, NestClass
from pwgraph._codegen.render import ENTRY, Code, Dialect, render
from pwgraph._codegen.tables import TABLE_SIZE, Table
from pwgraph._codegen.threads import POOLS
from pwgraph._core.caches import BoundedDict
from pwgraph._core.dtypes import Array
from pwgraph._core.errors import NotSupportedError
from pwgraph._ir import IR

_TABLES: BoundedDict[tuple[Compiler, Table], Array] = BoundedDict(64)


class CpuBackend(Backend):
    name = "cpu"
    on_gpu = False
    fuses = True

    def unavailable(self) -> str | None:
        found = find_compiler()
        return found if isinstance(found, str) else None

    def versions(self) -> dict[str, str]:
        found = find_compiler()
        if isinstance(found, str):
            return {}
        return {"compiler": found.version}

    def outline(self, kernel: Kernel) -> Outline:
        kind = cpu_layout(kernel).kind
        return Outline(render(kernel.ir, kind, Dialect.CPU).source, (str(kind),))

    def plan(self, kernel: Kernel) -> Launch:
        layout = cpu_layout(kernel)
        shape = layout.rows.shape + layout.row.shape if isinstance(layout, Nest) else layout.shape
        return _Function(_compiler(), kernel.ir, layout.kind).launcher(math.prod(shape), packed(layout.words()))

    def resizer(self, kernel: Kernel) -> Callable[[int], Launch] | None:
        layout = cpu_layout(kernel)
        if (describe := resizer_of(kernel, layout)) is None:
            return None
        launcher = _Function(_compiler(), kernel.ir, layout.kind).launcher

        def resized(size: int) -> Launch:
            elements, _, words = describe(size)
            return launcher(elements, words)

        return resized


def _compiler() -> Compiler:
    compiler = find_compiler()
    if isinstance(compiler, str):
        raise NotSupportedError(compiler)
    return compiler


class _Function:
    """A kernel that is loaded, with its tables filled. It serves every layout of one class."""

    def __init__(self, compiler: Compiler, ir: IR, kind: LayoutClass | NestClass) -> None:
        self._compiler, self._code = compiler, render(ir, kind, Dialect.CPU)
        self._entry = _entry_point(compiler, self._code.source)
        self._tables = {table: _filled(compiler, self._code, table) for table in self._code.fillers}
        self._fixed = packed(self._code.fixed_words(lambda table: self._tables[table].ctypes.data))
        self._pack = struct.Struct(f"{self._code.word_arguments + 2}q").pack
        self._cost = element_cost(ir, (kind.lane_loop if isinstance(kind, NestClass) else kind).accesses)

    def launcher(self, elements: int, words: bytes) -> Launch:
        loop, grains = words + self._fixed, elements * self._cost // GRAIN
        if is_shared := grains >= LEAST_SHARED_GRAINS:
            POOLS.load(self._compiler)

        def launch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
            if scalars:
                addresses = (*addresses, *self._code.with_inverses(scalars))
            self._entry(self._pack(*addresses, POOLS.for_work(grains) if is_shared else 0, grains), loop)

        return launch


@lru_cache(maxsize=1024)
def _entry_point(compiler: Compiler, source: str) -> Callable[[bytes, bytes], None]:
    """Load a kernel, and return its function. ctypes releases the GIL around a call."""
    function = compiler.load(source)[ENTRY]
    function.argtypes, function.restype = (ctypes.c_char_p, ctypes.c_char_p), None
    return function


def _filled(compiler: Compiler, code: Code, table: Table) -> Array:
    """Return a table's entries. The first kernel that needs them fills them, and later ones share them."""
    entries = _TABLES.get((compiler, table))
    if entries is None:
        entries = np.empty(TABLE_SIZE, table.entry.numpy)
        fill = compiler.load(code.source)[code.fillers[table]]
        fill(ctypes.c_void_p(entries.ctypes.data), *map(ctypes.c_int64, table.attribute_words()))
        _TABLES.put((compiler, table), entries)
    return entries
