"""A graph under construction, and its freezing into a `Program`."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Container
from typing import Any, NamedTuple

from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Dims
from pwgraph._core.walk import dependencies
from pwgraph._graph.bound import UNBOUND, BoundProgram
from pwgraph._graph.program import NodeSpec, Program
from pwgraph._ir import TensorSpec, ValueType

_BOUND, _BOUND_BY_VALUE = TensorSpec(bound=True), TensorSpec(is_pass_by_value=True, bound=True)


class Entry:
    """One input or node. It does not refer to its graph, so dropping a graph frees its bound arrays at once."""

    node: NodeSpec | None = None
    """None for an input. The result's declarations are in `spec`."""
    spec = TensorSpec()
    array: Any = UNBOUND
    is_output = False
    output_rank = 0
    """Outputs are ordered by this, then by creation."""
    readers = 0
    by_operator = False
    withdrawn = False
    """It was made only to be tested for truth, so it is not an output by default."""
    uid_is_automatic = False
    handle: weakref.ref[Any] | None = None

    def is_held(self) -> bool:
        return self.handle is not None and self.handle() is not None

    def entries_read(self) -> list[Entry]:
        return self.node.values_read() if self.node else []

    def is_condition(self) -> bool:
        return self.node is not None and self.node.op.rule.boolean


class Inferred(NamedTuple):
    """Answers that are kept, so that a question after each new node does not go over the whole graph."""

    dims: dict[Entry, Dims | None]
    types: dict[Entry, ValueType | None]
    """As the nodes that read them see them."""
    arrays: dict[Entry, object]
    """The type and shape that each bound array had then."""
    readers: dict[Entry, set[Entry]]
    """The nodes whose answers rest on each entry's."""

    def forget(self, entry: Entry, answers: dict[Entry, Any]) -> None:
        """Drop its answer, and those that rest on it."""
        for each in dependencies([entry], lambda each: self.readers.get(each, ()) if each in answers else ()):
            answers.pop(each, None)


class _FreeNames:
    """Hands out `input_0`, `input_1` and so on, but for those that are taken."""

    def __init__(self, prefix: str, taken: Container[str]) -> None:
        self._prefix, self._taken = prefix, taken
        self._passed: set[str] = set()

    def take(self) -> str:
        while True:
            self._passed.add(name := f"{self._prefix}_{len(self._passed)}")
            if name not in self._taken:
                return name

    def has_passed(self, *names: str) -> bool:
        return not self._passed.isdisjoint(names)


class Draft:
    """The inputs and nodes of a graph that can still be edited."""

    inferred: Inferred | None = None
    marked = 0
    """How many results are marked as outputs."""
    _any_withdrawn = False
    _numbered: tuple[dict[Entry, str], _FreeNames] | None = None

    def __init__(self, settings: Program) -> None:
        self.settings = settings
        """A program without values: the graph's name, types and `fast_math`."""
        self.inputs: list[Entry] = []
        self.nodes: list[Entry] = []
        self._by_array: dict[int, Entry] = {}
        self._by_name: dict[str, Entry] = {}
        self._by_uid: dict[int, Entry] = {}
        self._next_uid = 1
        self._frozen: BoundProgram | None = None

    @property
    def is_edited(self) -> bool:
        """Whether it has changed since it was last frozen."""
        return self._frozen is None

    def mark(self, entry: Entry, is_output: bool) -> None:
        self.marked += is_output - entry.is_output
        entry.is_output = is_output
        if self.inferred:
            self.inferred.forget(entry, self.inferred.types)
        self._frozen = None

    def is_output(self, entry: Entry) -> bool:
        if self._any_withdrawn:
            frozen = self.freeze()
            return frozen.values.get(entry) in frozen.program.outputs
        return entry.is_output if self.marked else entry.node is not None and not entry.readers

    def name_of(self, entry: Entry) -> str:
        """Return an input's or output's name. Inputs are numbered only as far as is asked, and stay so."""
        if entry.node is not None:
            frozen = self.freeze()
            return frozen.program.spec(frozen.values[entry]).name
        if self._numbered is None:
            self._numbered = {}, _FreeNames("input", self._by_name)
        names, free = self._numbered
        while entry not in names:
            each = self.inputs[len(names)]
            names[each] = each.spec.name or free.take()
        return names[entry]

    def add_input(self, spec: TensorSpec, array: Any = UNBOUND) -> Entry:
        entry = Entry()
        self.declare(entry, spec)
        self.inputs.append(entry)
        if array is not UNBOUND:
            entry.array = array
            self._by_array[id(array)] = entry
        return entry

    def bind(self, array: object, by_value: bool = False) -> Entry:
        return self._by_array.get(id(array)) or self.add_input(_BOUND_BY_VALUE if by_value else _BOUND, array)

    def add_node(self, node: NodeSpec) -> Entry:
        entry = Entry()
        entry.node = node
        for operand in node.operands:
            if type(operand) is Entry:
                operand.readers += 1
        self.nodes.append(entry)
        self._frozen = None
        return entry

    def declare(self, entry: Entry, spec: TensorSpec) -> None:
        """Replace what is declared about a tensor."""
        old = entry.spec
        if spec.name and self._by_name.get(spec.name, entry) is not entry:
            raise GraphError(f"two tensors are named {spec.name!r}. Give each its own name.")
        if spec.name == "out" and entry.node is None:
            raise GraphError("an input cannot be named 'out': that keyword takes a call's outputs. Rename it.")
        holder = entry if spec.uid is None else self._by_uid.get(spec.uid, entry)
        if holder is not entry and not holder.uid_is_automatic:
            raise GraphError(f"two tensors have the uid {spec.uid}. Give each its own.")
        entry.spec = spec
        if self.inferred and spec._replace(name=old.name, uid=old.uid) != old:
            self.inferred.forget(entry, self.inferred.dims)
            self.inferred.forget(entry, self.inferred.types)
        if spec.name != old.name:
            if self._numbered and (entry in self._numbered[0] or self._numbered[1].has_passed(old.name, spec.name)):
                self._numbered = None
            self._by_name.pop(old.name, None)
            if spec.name:
                self._by_name[spec.name] = entry
        if spec.uid != old.uid:
            if old.uid is not None and self._by_uid[old.uid] is entry:
                del self._by_uid[old.uid]
            if spec.uid is not None:
                self._by_uid[spec.uid] = entry
        if holder is not entry:
            self.assign_uid(holder)
        self._frozen = None

    def assign_uid(self, entry: Entry) -> None:
        while self._next_uid in self._by_uid:
            self._next_uid += 1
        self.declare(entry, entry.spec._replace(uid=self._next_uid))
        entry.uid_is_automatic = True

    def withdraw(self, tested: Entry) -> None:
        """Take back an expression such as `x + 1 > 0`, but not the parts of it that the user holds or has named."""
        pending = [tested]
        while pending:
            entry = pending.pop()
            held = entry is not tested and entry.is_held()
            temporary = entry.by_operator or (entry is tested and entry.is_condition())
            if temporary and not (held or entry.withdrawn or entry.readers or entry.is_output or entry.spec.name):
                entry.withdrawn = self._any_withdrawn = True
                for operand in entry.entries_read():
                    operand.readers -= 1
                    pending.append(operand)
        self._frozen = None

    def freeze(self) -> BoundProgram:
        if self._frozen is None:
            self._frozen = self._freeze(self._standing_nodes())
        return self._frozen

    def freeze_all(self) -> BoundProgram:
        """Freeze the withdrawn nodes too, for questions about any tensor."""
        frozen = self.freeze()
        return frozen if len(frozen.program.nodes) == len(self.nodes) else self._freeze(self.nodes)

    def _standing_nodes(self) -> list[Entry]:
        if not self._any_withdrawn:
            return self.nodes
        roots = [x for x in self.nodes if x.is_output or x.spec.name or not x.withdrawn or _is_kept(x)]
        standing = set(dependencies(roots, Entry.entries_read))
        return [entry for entry in self.nodes if entry in standing]

    def _freeze(self, nodes: list[Entry]) -> BoundProgram:
        values = {entry: index for index, entry in enumerate(self.inputs + nodes)}
        outputs = [entry for entry in nodes if entry.is_output]
        if not outputs:
            read = {operand for entry in nodes if entry.node for operand in entry.node.operands}
            outputs = [entry for entry in nodes if entry not in read]
        outputs.sort(key=lambda entry: entry.output_rank)
        specs = {}
        for entries, prefix in ((self.inputs, "input"), (outputs, "output")):
            names = _FreeNames(prefix, self._by_name)
            for entry in entries:
                specs[entry] = entry.spec if entry.spec.name else _named(entry.spec, names.take())
        program = Program(
            tuple([specs[entry] for entry in self.inputs]),
            tuple([x.node.renumbered(values, specs.get(x, x.spec)) for x in nodes if x.node]),
            tuple([values[entry] for entry in outputs]),
            *self.settings[3:],
        )
        return BoundProgram(program, {n: x.array for n, x in enumerate(self.inputs) if x.array is not UNBOUND}, values)

    @staticmethod
    def of(bound: BoundProgram, marked: bool = False) -> Draft:
        """Return a draft that freezes to this program."""
        program = bound.program
        draft = Draft(program._replace(inputs=(), nodes=(), outputs=()))
        entries = list(map(draft.add_input, program.inputs, bound.inputs()))
        for node in program.nodes:
            entries.append(draft.add_node(node.renumbered(entries, node.result)))
            draft.declare(entries[-1], node.result)
        if marked or draft.freeze().program.outputs != program.outputs:
            for rank, value in enumerate(program.outputs, -len(program.outputs)):
                entries[value].output_rank = rank
                draft.mark(entries[value], True)
        return draft


@functools.lru_cache(maxsize=256)
def _named(spec: TensorSpec, name: str) -> TensorSpec:
    """Return a spec with a name. The cache lets a graph that is built again compare equal mostly by identity."""
    return spec._replace(name=name)


def _is_kept(entry: Entry) -> bool:
    """Return whether a tested result was made for more than the test: the user holds it, and it is no condition."""
    return entry.is_held() and not entry.is_condition()
