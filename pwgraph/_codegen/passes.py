"""Writes the statements of a kernel with reductions, as passes over a row with the row's own values between them."""

from collections import Counter

from pwgraph._codegen.loop import Access
from pwgraph._codegen.nest import NestClass, levels, pass_count
from pwgraph._codegen.statements import Body
from pwgraph._core.dtypes import SHORT_NAME
from pwgraph._core.walk import dependencies
from pwgraph._ir import IR
from pwgraph._ops import ops

_CPU_MOST_KEPT, _GPU_MOST_KEPT = 2, 4
"""How many values a pass keeps for later ones: on a CPU's stack, or in a GPU's registers."""


def pass_statements(ir: IR, body: Body, nest: NestClass, on_gpu: bool) -> list[str]:
    return _Passes(ir, body, nest, on_gpu).statements()


class _Passes:
    def __init__(self, ir: IR, body: Body, nest: NestClass, on_gpu: bool) -> None:
        self._ir, self._body, self._nest = ir, body, nest
        self._definitions, self._level = body.definitions(), levels(ir)
        self._count = pass_count(ir, nest.per_row)
        self._is_per_row_output = nest.per_row[-len(ir.outputs) :]
        operands = zip([*ir.inputs, *ir.indices_of(ops.GEN_INDEX)], nest.per_row, strict=False)
        self._varying = {index for index, is_per_row in operands if not is_per_row}
        """The nodes that differ along a row. The others are computed once, outside the passes."""
        for index, node in enumerate(ir.nodes):
            if not node.op.is_reduction and not self._varying.isdisjoint(node.args):
                self._varying.add(index)
        self._streamed = {ir.inputs[n] for n in nest.streamed}
        self._kept = self._worth_keeping(on_gpu) if nest.kept_steps else []
        self._is_saved: set[int] = set()
        self._prefetches = nest.along_rows and self._count > 1 and not on_gpu

    def statements(self) -> list[str]:
        lines = [f"Lanes<{self._type(index)}> kept{index}[{self._nest.kept_steps}];" for index in self._kept]
        for number in range(self._count + 1):
            known = [x for x in self._definitions if self._level[x] == number and x not in self._varying]
            lines += self._computing(known)
            if number < self._count:
                lines += self._pass(number)
        return lines + [self._body.store(n) for n, is_per_row in enumerate(self._is_per_row_output) if is_per_row]

    def _type(self, index: int) -> str:
        return SHORT_NAME[self._ir.nodes[index].dtype]

    def _reductions(self, number: int) -> list[int]:
        return [x for x, node in enumerate(self._ir.nodes) if node.op.is_reduction and self._level[x] == number + 1]

    def _stores(self, number: int) -> list[int]:
        """Return the positions of the outputs that a pass stores. Each goes with the first one that can."""
        outputs = enumerate(self._ir.outputs)
        return [n for n, index in outputs if self._level[index] == number and not self._is_per_row_output[n]]

    def _needed(self, number: int, saved: set[int]) -> list[int]:
        """Return the varying nodes that a pass needs, if it need not compute the `saved` ones."""
        roots = [self._ir.args(x)[0] for x in self._reductions(number)]
        roots += [self._ir.outputs[n] for n in self._stores(number)]
        computed = self._varying - saved
        found = dependencies(roots, lambda index: self._definitions[index].reads if index in computed else ())
        return sorted(self._varying.intersection(found))

    def _worth_keeping(self, on_gpu: bool) -> list[int]:
        """Return the costly nodes that several passes need, and on a GPU such inputs, which a CPU has in its cache."""
        nodes, saved, uses = self._ir.nodes, set[int](), Counter[int]()
        for number in range(self._count):
            costly = [x for x in self._needed(number, saved) if nodes[x].is_approximate or x in self._streamed]
            uses.update(costly)
            saved.update(costly)
        return [index for index, count in uses.most_common(_GPU_MOST_KEPT if on_gpu else _CPU_MOST_KEPT) if count > 1]

    def _computing(self, nodes: list[int]) -> list[str]:
        body, inputs = self._body, self._ir.inputs
        lines = [body.load(inputs.index(index)) for index in nodes if index in inputs and index not in self._is_saved]
        for index in nodes:
            if index in self._is_saved:
                lines.append(body.declaration(index, f"kept{index}[at.number]"))
                continue
            lines.append(body.declaration(index, self._definitions[index].expression))
            if index in self._kept:
                lines.append(f"kept{index}[at.number] = v{index};")
                self._is_saved.add(index)
        return lines

    def _prefetching(self, number: int) -> list[str]:
        """Keep a CPU's memory busy: the second pass fetches the next row, and each what the next one stores."""
        accesses, first_output = self._nest.lane_loop.accesses, len(self._nest.per_row) - len(self._ir.outputs)
        wanted = [(n, f"in{n}", 1) for n in range(len(self._ir.inputs)) if number == 1]
        wanted += [(first_output + n, f"out{n}", 0) for n in self._stores(number + 1)]
        return [f"at.prefetch({n}, {name}, {ahead});" for n, name, ahead in wanted if accesses[n] is Access.DENSE]

    def _pass(self, number: int) -> list[str]:
        nodes, reductions = self._ir.nodes, self._reductions(number)
        needed, step = self._needed(number, self._is_saved), []
        if number == 0:
            # What is kept is loaded at once, so that a row waits for memory only once, and fetched for a later block.
            needed = sorted({*needed, *self._streamed.intersection(self._kept)})
            if self._nest.along_rows and self._kept:
                step += [f"at.prefetch({n}, in{n});" for n in self._nest.streamed]
        step += self._computing(needed)
        step += [f"sink{index}.add(at, v{nodes[index].args[0]});" for index in reductions]
        step += [self._body.store(n) for n in self._stores(number)]
        if self._prefetches:
            step += self._prefetching(number)
        sinks = "".join(f", auto& sink{index}" for index in reductions)
        lines = [f"const auto pass{number} = [&](const Step& at{sinks}) PW_LAMBDA {{", *(f"  {x}" for x in step), "};"]
        if not reductions:
            return [*lines, f"at.walk(0, loop.steps, pass{number});"]
        lines += [f"Reduction<{nodes[x].op.function}<{self._type(nodes[x].args[0])}>> r{x};" for x in reductions]
        return [*lines, f"if (!reduce(at, pass{number}, {', '.join(f'r{index}' for index in reductions)})) return;"]
