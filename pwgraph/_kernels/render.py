"""Writes a kernel's C++ source. Only types, modes and numbers reach it: never a name, a size or a scalar's value."""

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pwgraph._dtypes import KIND, SHORT_NAME, DataType, Kind, widened
from pwgraph._fenv import exact_arithmetic
from pwgraph._kernels.layout import Access, LayoutClass
from pwgraph._kernels.tables import Table, table_for
from pwgraph._modes import RECORDS, PointwiseMode
from pwgraph._program import Constant, Index, Load, Scalar, Step, TypedProgram
from pwgraph._program.scalars import divisor_inverse, to_word

ENTRY = "pwgraph_kernel"
_DIVISIONS = frozenset({PointwiseMode.DIV, PointwiseMode.MOD, PointwiseMode.FLOOR_MOD, PointwiseMode.FLOOR_DIV})


class Dialect(enum.StrEnum):
    CUDA = enum.auto()
    HIP = enum.auto()
    CPU = enum.auto()


class Kernel(NamedTuple):
    """Its arguments are the arrays' addresses, the scalars' words, their inverses, and the struct `Loop`."""

    source: str
    word_arguments: int
    """How many come before `Loop`."""
    fixed: tuple[int | Table, ...]
    """The words at the end of `Loop`; a table stands for its address."""
    inverted: tuple[Scalar, ...]
    """The run-time divisors whose inverses it takes."""

    def fixed_words(self, address_of: Callable[[Table], int]) -> list[int]:
        return [address_of(word) if isinstance(word, Table) else word for word in self.fixed] or [0]

    def with_inverses(self, scalars: Sequence[int]) -> list[int]:
        return [*scalars, *[divisor_inverse(scalars[slot], data_type) for data_type, slot in self.inverted]]


def render(program: TypedProgram, layout: LayoutClass, dialect: Dialect) -> Kernel:
    body = _Body(program, layout, dialect)
    with exact_arithmetic():
        statements = body.statements()
    on_gpu = dialect is not Dialect.CPU
    settings: dict[str, object] = {
        "LANES": layout.lanes,
        "RANK": layout.rank,
        "OPERANDS": len(layout.accesses),
        "WORDS": len(body.fixed) or 1,
        "FAST_MATH": int(program.fast_math and on_gpu),
    }
    if on_gpu:
        settings |= {"THREADS": layout.threads, "INDEX": "u64" if layout.wide_index else "u32"}
    if layout.tile:
        settings["TILE"] = layout.tile
    elif on_gpu:
        settings |= {"WIDTH": layout.width, "WHOLE_ROWS": int(layout.whole_rows), "PREFETCH": int(layout.prefetch)}
    loop = "cpu" if not on_gpu else "tiled" if layout.tile else "linear"
    lines = [
        *(f"#define PW_{name} {value}" for name, value in settings.items()),
        *(f'#include "{header}.h"' for header in (f"prelude_{dialect}", "ops", f"loop_{loop}")),
        "",
        "namespace pw {",
        *(_gpu_entry if on_gpu else _cpu_entry)(body.parameters(), statements),
        "}",
        "",
    ]
    return Kernel("\n".join(lines), len(body.parameters()), tuple(body.fixed), tuple(body.inverted))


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
        f'extern "C" void {ENTRY}(const i64* arguments, const Loop& loop, i64 threads) {{',
        *(f"  {kind} {name} = ({kind})arguments[{place}];" for place, (kind, name) in enumerate(parameters)),
        "  run(loop, threads, [&](const Cursor& at) __attribute__((always_inline)) {",
        *(f"    {statement}" for statement in statements),
        "  });",
        "}",
    ]


def _converted(expression: str, source: DataType, target: DataType) -> str:
    return expression if source is target else f"convert<{SHORT_NAME[target]}>({expression})"


class _Body:
    def __init__(self, program: TypedProgram, layout: LayoutClass, dialect: Dialect) -> None:
        self._program, self._accesses, self._dialect = program, layout.accesses, dialect
        self._loads = sorted((value for value in program.values if isinstance(value, Load)), key=lambda load: load.slot)
        self._next_index = len(self._loads)
        self.fixed: list[int | Table] = []
        self.inverted: list[Scalar] = []

    def parameters(self) -> list[tuple[str, str]]:
        values = self._program.values
        return [
            *((f"const Raw<{SHORT_NAME[load.data_type]}>*", f"in{load.slot}") for load in self._loads),
            *(
                (f"Raw<{SHORT_NAME[values[v].data_type]}>*", f"out{slot}")
                for slot, v in enumerate(self._program.outputs)
            ),
            *(("i64", f"scalar{slot}") for slot in range(sum(isinstance(value, Scalar) for value in values))),
            *(("i64", f"inverse{slot}") for slot in range(len(self.inverted))),
        ]

    def statements(self) -> list[str]:
        program = self._program
        # A transposed input waits for its whole block, so the other loads go first.
        lines = [
            f"const auto x{slot} = at.load<{self._accesses[slot]}, {SHORT_NAME[data_type]}>({slot}, in{slot});"
            for data_type, slot in sorted(self._loads, key=lambda load: self._accesses[load.slot] is Access.TRANSPOSED)
        ]
        lines.append("at.loaded();")
        for index, value in enumerate(program.values):
            lines.append(f"const Lanes<{SHORT_NAME[value.data_type]}> v{index} = {self._expression(index)};")
        for slot, index in enumerate(program.outputs):
            operand = self._next_index + slot
            lines.append(f"at.store<{self._accesses[operand]}>({operand}, out{slot}, v{index});")
        return lines

    def _word(self, word: int | Table) -> str:
        self.fixed.append(word)
        return f"loop.word[{len(self.fixed) - 1}]"

    def _expression(self, index: int) -> str:
        match self._program.values[index]:
            case Load(data_type, slot):
                return f"unpack(x{slot})"
            case Scalar(data_type, slot):
                return f"scalar<{SHORT_NAME[data_type]}>(scalar{slot})"
            case Constant(data_type, word):
                return f"scalar<{SHORT_NAME[data_type]}>({self._word(word)})"
            case Index(data_type):
                self._next_index += 1
                return _converted(f"at.indices({self._next_index - 1})", DataType.INT64, data_type)
            case Step() as step:
                if table := table_for(step, self._program.values):
                    return self._looked_up(step, table)
                return _converted(self._applied(step), step.natural_type, step.data_type)

    def _operand(self, step: Step, port: int, data_type: DataType) -> str:
        index = step.operands[port]
        return _converted(f"v{index}", self._program.values[index].data_type, data_type)

    def _looked_up(self, step: Step, table: Table) -> str:
        index = self._operand(step, -1, table.operand)
        arguments = [index, self._word(table)]
        if self._dialect is Dialect.CUDA and table.entry is DataType.FLOAT16:
            wide = [f"widen({index})", *(self._attribute(value, DataType.FLOAT32) for value in step.attributes)]
            # Naming the type passes over fast_math's overloads, whose error is not small beside every result.
            arguments.append(f"{RECORDS[step.mode].function}<f32>({', '.join(wide)})")
        call = f"look_up<{SHORT_NAME[table.entry]}>({', '.join(arguments)})"
        if len(step.operands) == 1:
            return _converted(call, table.entry, step.data_type)
        gradient = _converted(self._operand(step, 0, step.compute), step.compute, table.entry)
        product = _converted(f"mul({gradient}, {call})", table.entry, step.compute)
        return _converted(product, step.compute, step.data_type)

    def _applied(self, step: Step) -> str:
        record = RECORDS[step.mode]
        operands = [self._operand(step, port, step.operand_type(port)) for port in range(len(step.operands))]
        working = step.compute if record.narrow else widened(step.compute)
        arguments = [_converted(operand, step.compute, working) for operand in operands]
        arguments += [self._attribute(value, working) for value in step.attributes] + self._inverse(step)
        call = f"{record.function}({', '.join(arguments)})"
        return call if record.rule.boolean else _converted(call, working, step.compute)

    def _attribute(self, value: float, data_type: DataType) -> str:
        """The usual values let the compiler drop work. Any other is an argument, so that it compiles nothing."""
        name = SHORT_NAME[data_type]
        usual = {"0.0": f"{name}(0)", "1.0": f"{name}(1)", "inf": f"infinity<{name}>()"}
        return usual.get(repr(value)) or f"from_word<{name}>({self._word(to_word(value, data_type))})"

    def _inverse(self, step: Step) -> list[str]:
        """The further argument of a 64-bit integer division by one number."""
        if step.mode in _DIVISIONS and KIND[step.compute] is Kind.INTEGER and step.compute.itemsize == 8:
            match self._program.values[step.operands[1]]:
                case Constant(step.compute, word):
                    return [f"u64({self._word(divisor_inverse(word, step.compute))})"]
                case Scalar(step.compute) as divisor:
                    self.inverted.append(divisor)
                    return [f"u64(inverse{len(self.inverted) - 1})"]
        return []
