"""Writes a kernel's C++ source. Only types, modes and numbers reach it: never a name, a size or a scalar's value."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pwgraph._codegen.loop import LayoutClass
from pwgraph._codegen.nest import NestClass
from pwgraph._codegen.passes import pass_statements
from pwgraph._codegen.statements import Body, Dialect, converted
from pwgraph._codegen.tables import Table
from pwgraph._core.dtypes import SHORT_NAME, DataType
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import divisor_inverse
from pwgraph._ir import IR

__all__ = ["BATCH_MEMBER", "ENTRY", "Code", "Dialect", "render"]

ENTRY = "pwgraph_kernel"
BATCH_MEMBER = "one_loop"


class Code(NamedTuple):
    """A kernel's source. It takes the arrays' addresses, the scalars' words and inverses, and the struct `Loop`.

    One with reductions takes a `Nest` for that, and if it is split, its scratch memory after the outputs.
    On a CPU the words are one array, which ends with the struct `Threads`.
    """

    source: str
    word_arguments: int
    """How many come before `Loop`."""
    fixed: tuple[int | Table, ...]
    """The words at the end of `Loop`; a table stands for its address."""
    inverted: tuple[tuple[DataType, int], ...]
    """The dtype and the index of each scalar whose inverse it takes."""
    fillers: dict[Table, str]
    """For each table, the name of a further function in the source, which fills it."""

    def fixed_words(self, address_of: Callable[[Table], int]) -> list[int]:
        return [address_of(word) if isinstance(word, Table) else word for word in self.fixed] or [0]

    def with_inverses(self, scalars: Sequence[int]) -> list[int]:
        return [*scalars, *[divisor_inverse(scalars[index], dtype) for dtype, index in self.inverted]]


@lru_cache(maxsize=256)
def render(ir: IR, kind: LayoutClass | NestClass, dialect: Dialect, in_batch: bool = False) -> Code:
    """Return the source of a kernel.

    With `in_batch`, a linear GPU loop becomes the function `BATCH_MEMBER`, which takes its thread's first index first.
    """
    nest = kind if isinstance(kind, NestClass) else None
    layout = kind.lane_loop if isinstance(kind, NestClass) else kind
    body, on_gpu = Body(ir, layout.accesses, dialect), dialect is not Dialect.CPU
    with exact_arithmetic():
        statements = pass_statements(ir, body, nest, on_gpu) if nest else body.statements()
    parameters = body.parameters()
    settings: dict[str, object] = {
        "LANES": layout.lanes,
        "RANK": layout.rank,
        "OPERANDS": len(layout.accesses),
        "WORDS": len(body.fixed) or 1,
        "FAST_MATH": int(ir.fast_math and on_gpu),
    }
    if on_gpu:
        settings |= {"THREADS": kind.threads, "INDEX": "u64" if layout.wide_index else "u32"}
    if layout.tile:
        settings["TILE"] = layout.tile
    elif on_gpu:
        settings |= {"WIDTH": layout.width, "WHOLE_ROWS": int(layout.whole_rows), "PREFETCH": int(layout.prefetch)}
    if nest:
        settings |= {"WORDS": 1, "NEST_WORDS": settings["WORDS"], "TEAM": nest.team, "KEPT_STEPS": nest.kept_steps}
        settings |= {"ALONG_ROWS": int(nest.along_rows), "SPLIT": int(nest.splits)}
        if on_gpu:
            settings["STEPS_UNROLLED"] = nest.unroll
        if nest.least_blocks > 1:
            settings["LEAST_BLOCKS"] = nest.least_blocks
        if nest.splits:
            parameters.insert(len(ir.inputs) + len(ir.outputs), ("i64*", "scratch"))
        loop = "reduce/team_gpu" if on_gpu else "reduce/team_cpu"
    else:
        loop = "loop_cpu" if not on_gpu else "loop_tiled" if layout.tile else "loop_linear"
    tables = dict.fromkeys(word for word in body.fixed if isinstance(word, Table))
    fillers = {table: f"pwgraph_table{n}" for n, table in enumerate(tables)}
    entry = _gpu_entry(parameters, statements, nest, in_batch) if on_gpu else _cpu_entry(parameters, statements, nest)
    lines = [
        *(f"#define PW_{name} {value}" for name, value in settings.items()),
        *(f'#include "{header}.h"' for header in (f"prelude_{dialect}", "ops", loop)),
        "",
        "namespace pw {",
        *entry,
        *(line for table, name in fillers.items() for line in _filler(table, name)),
        "}",
        "",
    ]
    return Code("\n".join(lines), len(parameters), tuple(body.fixed), tuple(body.inverted), fillers)


def _gpu_entry(
    parameters: list[tuple[str, str]], statements: list[str], nest: NestClass | None, in_batch: bool
) -> list[str]:
    # A kernel with reductions never writes over an input, so its loads may pass its stores.
    listed = [f"{kind} __restrict__ {name}" if nest and "*" in kind else f"{kind} {name}" for kind, name in parameters]
    function, cursor = f"PW_KERNEL void {ENTRY}", "const Cursor at(loop);"
    if in_batch:
        function, cursor = f"PW_FN void {BATCH_MEMBER}", "const Cursor at(loop, first);"
        listed.insert(0, "Index first")
    start = [f"Team at(loop, {_scratch(nest)});"] if nest else [cursor, "if (at.idle()) return;"]
    return [
        f"{function}({', '.join(listed)}, const {'Nest' if nest else 'Loop'} loop) {{",
        *(f"  {statement}" for statement in start + statements),
        "}",
    ]


def _cpu_entry(parameters: list[tuple[str, str]], statements: list[str], nest: NestClass | None) -> list[str]:
    start = f"loop, {_scratch(nest)}, threads, [&](Team& at)" if nest else "loop, threads, [&](const Cursor& at)"
    return [
        f"PW_KERNEL void {ENTRY}(const i64* arguments, const {'Nest' if nest else 'Loop'}& loop) {{",
        *(f"  {kind} {name} = ({kind})arguments[{index}];" for index, (kind, name) in enumerate(parameters)),
        f"  const Threads threads{{(Pool*)arguments[{len(parameters)}], arguments[{len(parameters) + 1}]}};",
        f"  run({start} __attribute__((always_inline)) {{",
        *(f"    {statement}" for statement in statements),
        "  });",
        "}",
    ]


def _scratch(nest: NestClass) -> str:
    return "scratch" if nest.splits else "nullptr"


def _filler(table: Table, name: str) -> list[str]:
    """Return the function that fills a table. It computes in float64, and rounds as the node and its cast would."""
    attributes = [f"attribute{n}" for n in range(len(table.attributes))]
    parameters = [f"Raw<{SHORT_NAME[table.entry]}>* table", *(f"i64 {word}" for word in attributes)]
    arguments = ["splat<f64>(1)"] if table.op.is_backward else []
    arguments += ["convert<f64>(x)", *(f"from_word<f32>({word})" for word in attributes)]
    result = converted(f"{table.op.function}({', '.join(arguments)})", DataType.FLOAT64, table.compute)
    operand = SHORT_NAME[table.operand]
    return [
        f"PW_KERNEL void {name}({', '.join(parameters)}) {{",
        f"  fill_table<{operand}>(table, [=](const Lanes<{operand}>& x) {{",
        f"    return {converted(result, table.compute, table.entry)};",
        "  });",
        "}",
    ]
