"""Gives a pandas or xarray result the name and the order of dimensions that the body's own expressions give it.

An adapter takes those from all the inputs of an output, in the order in which the IR reads them. That is wrong where a
formula reads its operands in another order, and where the library lets one operand alone name the result.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pwgraph._fuse.memo import Memo
from pwgraph._fuse.plan import Plan
from pwgraph._fuse.recording import Recording
from pwgraph._fuse.values import Labels, Value
from pwgraph._runtime.registry import required_adapter
from pwgraph._spellings import kinds


def named_after_first(recording: Recording, result: Any, operands: Sequence[Any], is_named: bool = True) -> Any:
    """Note that a new result meets its operands from left to right, and `is_named` by the first that can name it."""
    values = [recording.value(x) for x in operands if kinds.has_labels(recording.kind_of(x))]
    if len(values) > 1:
        result._value = recording.memo[_named_after_first, result._value, is_named, *values]
    return result


def _named_after_first(memo: Memo, result: Value, is_named: bool, *operands: Value) -> Value:
    found = [x.labels for x in operands if x.labels]
    first = next((x.labels for x in operands if x.labels and hasattr(x.kind, "name")), found[0])
    labels = Labels.joined(found)
    return replace(result, labels=labels._replace(namers=first.namers) if is_named else labels)


class LabelledPlan(Plan):
    def __init__(self, memo: Memo, name: str, backend: str, results: Sequence[Value], *others: Any) -> None:
        super().__init__(memo, name, backend, results, *others)
        self._relabelled = []
        dependencies = self.executable.source.output_dependencies()
        for position, (result, inputs) in enumerate(zip(results, dependencies, strict=False)):
            read = tuple([self.positions[n] for n in inputs if self.positions[n] in result.leaves])
            if result.labels and result.labels != (read, read):
                self._relabelled.append((position, result.labels))
        self.is_direct &= not self._relabelled

    def run(self, leaves: Sequence[Any], out: Any) -> list[Any]:
        outputs = super().run(leaves, out)
        for position, labels in self._relabelled:
            result = outputs[position]
            is_out = any(result is x for x in (out if isinstance(out, tuple | list) else [out]))
            if not is_out and kinds.has_labels(type(result)):
                adapter: Any = required_adapter(result, "it")
                met, namers = ([leaves[n] for n in each] for each in labels)
                outputs[position] = adapter.relabelled(result, met, namers or met)
        return outputs
