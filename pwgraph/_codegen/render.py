"""Writes a kernel's C++ source. Only types, modes and numbers reach it: never a name, a size or a scalar's value."""

import enum
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from pwgraph._codegen.layout import Access, LayoutClass
from pwgraph._codegen.tables import Lookup, Table, lookups
from pwgraph._core.dtypes import KIND, SHORT_NAME, DataType, Kind, widened
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import divisor_inverse, to_word
from pwgraph._ir import IR, Node
from pwgraph._ops import ops

ENTRY = "pwgraph_kernel"
_DIVISIONS = frozenset({ops.DIV, ops.MOD, ops.FLOOR_MOD, ops.FLOOR_DIV})


class Dialect(enum.StrEnum):
    CUDA = enum.auto()
    HIP = enum.auto()
    CPU = enum.auto()


class Code(NamedTuple):
    """A kernel's source. It takes the arrays' addresses, the scalars' words and inverses, and the struct `Loop`."""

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
def render(ir: IR, layout: LayoutClass, dialect: Dialect) -> Code:
    body = _Body(ir, layout, dialect)
    with exact_arithmetic():
        statements = body.statements()
    on_gpu = dialect is not Dialect.CPU
    settings: dict[str, object] = {
        "LANES": layout.lanes,
        "RANK": layout.rank,
        "OPERANDS": len(layout.accesses),
        "WORDS": len(body.fixed) or 1,
        "FAST_MATH": int(ir.fast_math and on_gpu),
    }
    if on_gpu:
        settings |= {"THREADS": layout.threads, "INDEX": "u64" if layout.wide_index else "u32"}
    if layout.tile:
        settings["TILE"] = layout.tile
    elif on_gpu:
        settings |= {"WIDTH": layout.width, "WHOLE_ROWS": int(layout.whole_rows), "PREFETCH": int(layout.prefetch)}
    loop = "cpu" if not on_gpu else "tiled" if layout.tile else "linear"
    tables = dict.fromkeys(word for word in body.fixed if isinstance(word, Table))
    fillers = {table: f"pwgraph_table{n}" for n, table in enumerate(tables)}
    lines = [
        *(f"#define PW_{name} {value}" for name, value in settings.items()),
        *(f'#include "{header}.h"' for header in (f"prelude_{dialect}", "ops", f"loop_{loop}")),
        "",
        "namespace pw {",
        *(_gpu_entry if on_gpu else _cpu_entry)(body.parameters(), statements),
        *(line for table, name in fillers.items() for line in _filler(table, name)),
        "}",
        "",
    ]
    return Code("\n".join(lines), len(body.parameters()), tuple(body.fixed), tuple(body.inverted), fillers)


def _gpu_entry(parameters: list[tuple[str, str]], statements: list[str]) -> list[str]:
    listed = "".join(f"{kind} {name}, " for kind, name in parameters)
    return [
        f"PW_KERNEL void {ENTRY}({listed}const Loop loop) {{",
        "  const Cursor at(loop);",
        "  if (at.idle()) return;",
        *(f"  {statement}" for statement in statements),
        "}",
    ]


def _cpu_entry(parameters: list[tuple[str, str]], statements: list[str]) -> list[str]:
    return [
        f"PW_KERNEL void {ENTRY}(const i64* arguments, const Loop& loop, i64 threads) {{",
        *(f"  {kind} {name} = ({kind})arguments[{index}];" for index, (kind, name) in enumerate(parameters)),
        "  run(loop, threads, [&](const Cursor& at) __attribute__((always_inline)) {",
        *(f"    {statement}" for statement in statements),
        "  });",
        "}",
    ]


def _filler(table: Table, name: str) -> list[str]:
    """Return the function that fills a table. It computes in float64, and rounds as the node and its cast would."""
    attributes = [f"attribute{n}" for n in range(len(table.attributes))]
    parameters = [f"Raw<{SHORT_NAME[table.entry]}>* table", *(f"i64 {word}" for word in attributes)]
    arguments = ["splat<f64>(1)"] if table.op.is_backward else []
    arguments += ["convert<f64>(x)", *(f"from_word<f32>({word})" for word in attributes)]
    result = _converted(f"{table.op.function}({', '.join(arguments)})", DataType.FLOAT64, table.compute)
    operand = SHORT_NAME[table.operand]
    return [
        f"PW_KERNEL void {name}({', '.join(parameters)}) {{",
        f"  fill_table<{operand}>(table, [=](const Lanes<{operand}>& x) {{",
        f"    return {_converted(result, table.compute, table.entry)};",
        "  });",
        "}",
    ]


def _converted(expression: str, source: DataType, target: DataType) -> str:
    return expression if source is target else f"convert<{SHORT_NAME[target]}>({expression})"


class _Body:
    def __init__(self, ir: IR, layout: LayoutClass, dialect: Dialect) -> None:
        self._ir, self._accesses, self._dialect = ir, layout.accesses, dialect
        self._scalars, self._indices = ir.indices_of(ops.SCALAR), ir.indices_of(ops.GEN_INDEX)
        self.fixed: list[int | Table] = []
        self.inverted: list[tuple[DataType, int]] = []

    def parameters(self) -> list[tuple[str, str]]:
        return [
            *((f"const Raw<{self._type(index)}>*", f"in{n}") for n, index in enumerate(self._ir.inputs)),
            *((f"Raw<{self._type(index)}>*", f"out{n}") for n, index in enumerate(self._ir.outputs)),
            *(("i64", f"scalar{n}") for n in range(len(self._scalars))),
            *(("i64", f"inverse{n}") for n in range(len(self.inverted))),
        ]

    def statements(self) -> list[str]:
        ir, accesses = self._ir, self._accesses
        # A transposed input waits for its whole block, so the other loads go first.
        order = sorted(range(len(ir.inputs)), key=lambda n: accesses[n] is Access.TRANSPOSED)
        lines = [f"const auto x{n} = at.load<{accesses[n]}, {self._type(ir.inputs[n])}>({n}, in{n});" for n in order]
        lines.append("at.loaded();")
        tables = lookups(ir)
        looked_up = {lookup.result: (ir.nodes[index], lookup) for index, lookup in tables.items()}
        for index, node in enumerate(ir.nodes):
            if index in looked_up or index not in tables:
                value = self._look_up(*looked_up[index]) if index in looked_up else self._expression(index, node)
                lines.append(f"const Lanes<{self._type(index)}> v{index} = {value};")
        for n, index in enumerate(ir.outputs):
            operand = len(ir.inputs) + len(self._indices) + n
            lines.append(f"at.store<{accesses[operand]}>({operand}, out{n}, v{index});")
        return lines

    def _type(self, index: int) -> str:
        return SHORT_NAME[self._ir.nodes[index].dtype]

    def _word(self, word: int | Table) -> str:
        self.fixed.append(word)
        return f"loop.word[{len(self.fixed) - 1}]"

    def _expression(self, index: int, node: Node) -> str:
        match node.op:
            case ops.INPUT:
                return f"unpack(x{self._ir.inputs.index(index)})"
            case ops.SCALAR:
                return f"scalar<{self._type(index)}>(scalar{self._scalars.index(index)})"
            case ops.CONSTANT:
                return f"scalar<{self._type(index)}>({self._word(node.attribute)})"
            case ops.GEN_INDEX:
                return f"at.indices({len(self._ir.inputs) + self._indices.index(index)})"
            case ops.CAST:
                return f"convert<{self._type(index)}>(v{node.args[0]})"
        compute = self._ir.compute_dtype(node)
        working = compute if node.op.narrow else widened(compute)
        arguments = [_converted(f"v{arg}", compute, working) for arg in node.args]
        arguments += [self._attribute(value, working) for value in self._ir.attribute_values(node)]
        call = f"{node.op.function}({', '.join(arguments + self._inverse(node))})"
        return call if node.op.rule.boolean else _converted(call, working, compute)

    def _look_up(self, node: Node, lookup: Lookup) -> str:
        table, operand = lookup.table, f"v{lookup.operand}"
        arguments = [operand, self._word(table)]
        if self._dialect is Dialect.CUDA and table.entry is DataType.FLOAT16:
            wide = [f"widen({operand})", *(self._attribute(x.value, DataType.FLOAT32) for x in table.attributes)]
            arguments.append(f"estimate::{node.op.function}<f32>({', '.join(wide)})")
        call = f"look_up<{SHORT_NAME[table.entry]}>({', '.join(arguments)})"
        if not node.op.is_backward:
            return call
        gradient = _converted(f"v{node.args[0]}", node.dtype, table.entry)
        return _converted(f"mul({gradient}, {call})", table.entry, node.dtype)

    def _attribute(self, value: float, dtype: DataType) -> str:
        """Write a usual value as a literal, which lets the compiler drop work, and any other as an argument."""
        name = SHORT_NAME[dtype]
        usual = {"0.0": f"{name}(0)", "1.0": f"{name}(1)", "inf": f"infinity<{name}>()"}
        return usual.get(repr(value)) or f"from_word<{name}>({self._word(to_word(value, dtype))})"

    def _inverse(self, node: Node) -> list[str]:
        """Return the further argument of a 64-bit integer division by one number, if the node is one."""
        if node.op in _DIVISIONS and KIND[node.dtype] is Kind.INTEGER and node.dtype.itemsize == 8:
            divisor = self._ir.nodes[node.args[1]]
            if divisor.op is ops.CONSTANT:
                return [f"u64({self._word(divisor_inverse(divisor.attribute, node.dtype))})"]
            if divisor.op is ops.SCALAR:
                self.inverted.append((node.dtype, self._scalars.index(node.args[1])))
                return [f"u64(inverse{len(self.inverted) - 1})"]
        return []
