"""Sorts a variant pack into a program's inputs and outputs."""

import re
from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from pwgraph._core.errors import GraphError, closest, suggestion
from pwgraph._graph.bound import UNBOUND, BoundProgram
from pwgraph._graph.program import Program
from pwgraph._graph.tensor import Tensor
from pwgraph._ir import TensorSpec

VariantPack: TypeAlias = Mapping[Any, Any]
"""Arrays or numbers, keyed by tensor, name or uid."""

_DIGITS = re.compile(r"\d+")
_LONGEST_SEARCH = 5000


class PackReader:
    """Reads the variant packs of one frozen graph."""

    def __init__(self, frozen: BoundProgram) -> None:
        self.frozen = frozen
        is_all_bound = len(frozen.arrays) == len(frozen.program.inputs)
        self._inputs = tuple(frozen.arrays.values() if is_all_bound else frozen.inputs())
        self._unbound = [] if is_all_bound else [n for n, array in enumerate(self._inputs) if array is UNBOUND]
        self._positions: dict[object, int] = {}

    def read(self, pack: VariantPack | None) -> tuple[Any, list[Any] | None]:
        """Return every input, and None or an entry for each output."""
        program, bound = self.frozen.program, self._inputs
        if pack is None and not self._unbound:
            return bound, None
        if pack is not None and type(pack) is not dict and not isinstance(pack, Mapping):
            raise GraphError(f"expected a variant pack as a dict by tensor, name or uid, got {type(pack).__name__}.")
        given: dict[int, Any] = {}
        for key, value in (pack or {}).items():
            position = self._position(key)
            if position in given:
                value_index = position if position < len(bound) else program.outputs[position - len(bound)]
                raise GraphError(f"the variant pack holds {program.label(value_index)} twice. Remove one.")
            given[position] = value
        inputs = [given.pop(index, array) for index, array in enumerate(bound)]
        for index in self._unbound:
            if inputs[index] is UNBOUND:
                raise missing_inputs(program, inputs, "Add it to the variant pack.")
        return inputs, [given.get(len(bound) + position) for position in range(len(program.outputs))] if given else None

    def _position(self, key: object) -> int:
        positions = self._positions or self.find_positions()
        position = positions.get(key._entry if isinstance(key, Tensor) else key)
        if position is None:
            raise GraphError(self._why_unknown(key))
        return position

    def find_positions(self) -> dict[object, int]:
        program, entries = self.frozen.program, list(self.frozen.values)
        positions: dict[object, int] = {}
        for position, value in enumerate([*range(len(program.inputs)), *program.outputs]):
            spec = program.spec(value)
            positions |= {key: position for key in (entries[value], spec.name, spec.uid) if key is not None}
        self._positions = positions
        return positions

    def _why_unknown(self, key: object) -> str:
        program, _, values = self.frozen
        if isinstance(key, Tensor) and key._entry not in values:
            if key._entry.withdrawn:
                return "the variant pack holds a result that was dropped when tested for truth. Call set_output(True)."
            return f"the variant pack holds {key._label()}, a tensor of another graph. Use this graph's tensors."
        for entry, value in values.items():
            if key._entry is entry if isinstance(key, Tensor) else key and key in (entry.spec.name, entry.spec.uid):
                return f"the variant pack holds {program.label(value)}, which is not an output. Call set_output(True)."
        return no_such("input or output", key, [name for name in self._positions if isinstance(name, str)])


def listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, list(names)[:12])) + (", ..." if len(names) > 12 else "") if names else "none"


def no_such(what: str, key: object, names: Collection[str]) -> str:
    """Return the message for a key that names none of a graph's inputs or outputs."""
    return f"the graph has no {what} {key!r}.{suggestion(key, names)} It has {listed(names)}."


def missing_inputs(program: Program, inputs: list[Any], way_out: str) -> GraphError:
    names = [spec.name for spec, value in zip(program.inputs, inputs, strict=True) if value is UNBOUND]
    return GraphError(f"missing input {listed(names)}. {way_out}{_likely_typo(program, names)}")


def _likely_typo(program: Program, missing: list[str]) -> str:
    """Suggest a misspelt operand: in a file that lists no inputs it becomes one, with nothing but a name."""
    specs = program.specs()
    if len(specs) > _LONGEST_SEARCH:
        return ""
    for name in missing[:12]:
        if TensorSpec(name) not in program.inputs:
            continue
        index = program.inputs.index(TensorSpec(name))
        readers = [value for value, node in enumerate(program.nodes, len(program.inputs)) if index in node.operands]
        # Names that differ only in their digits are a series, as `input_0` and `input_1` are.
        others = [
            spec.name
            for value, spec in enumerate(specs)
            if value not in readers and _DIGITS.sub("", spec.name) != _DIGITS.sub("", name)
        ]
        if readers and (near := closest(name, others, cutoff=0.75)):
            return f" Or is {name!r}, in {program.node_label(readers[0])}, a misspelling of {near!r}?"
    return ""
