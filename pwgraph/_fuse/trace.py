"""Runs a function on proxies, and keeps what a later call needs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._backends.choice import requested
from pwgraph._dtypes import DataType
from pwgraph._errors import GraphError, NotSupportedError
from pwgraph._fuse.adapt import adapted
from pwgraph._fuse.dialects import dialect_of
from pwgraph._fuse.recipe import Recipe, Slot
from pwgraph._fuse.symbol import Symbol, is_number
from pwgraph._fuse.traced import Traced
from pwgraph._fuse.tracer import Tracer
from pwgraph._fuse.views import Place, detached
from pwgraph._interop import RoutedRunner, dynamo, is_array, runner_for
from pwgraph._program.derivative import differentiated
from pwgraph._program.rewrite import Builder


class Settings(NamedTuple):
    backend: str = "auto"
    fast_math: bool = False
    compute_data_type: DataType | None = None
    static: frozenset[str] = frozenset()


class Argument(NamedTuple):
    label: str
    value: Any
    keyword: str | None
    is_static: bool


class Trace(NamedTuple):
    recipe: Recipe
    runner: RoutedRunner | None
    """None where the function computes no array."""
    inputs: list[int]
    """The recipe's slot for each of the program's inputs."""
    writes: list[int]
    """The slots of the arrays that the program's last outputs are written to."""
    results: list[int]
    """A slot, or `~n` for the program's output n."""
    pack: Callable[[list[Any]], Any] | None
    """Makes the results into what the function returns; None for one bare result."""

    def arguments(self, slots: Sequence[Any], out: Any) -> tuple[list[Any], list[Any] | None]:
        """The program's inputs and outs."""
        inputs = [slots[place] for place in self.inputs]
        if out is None and not self.writes:
            return inputs, None
        count = len(self.runner.program.outputs) - len(self.writes) if self.runner else 0
        outs = [None] * count if out is None else list(out) if isinstance(out, tuple | list) else [out]
        if len(outs) != count:
            raise GraphError(
                f"out has {len(outs)} entries, but the function returns {count} arrays. Pass an array or None for each."
            )
        return inputs, outs + [slots[place] for place in self.writes]

    @dynamo.never_traced
    def run(self, slots: Sequence[Any], out: Any) -> Any:
        inputs, outs = self.arguments(slots, out)
        outputs = self.runner.run(inputs, outs) if self.runner else []
        results = [slots[place] if place >= 0 else outputs[~place] for place in self.results]
        return self.pack(results) if self.pack else results[0]


def trace(function: Callable[..., Any], arguments: Sequence[Argument], settings: Settings, has_out: bool) -> Trace:
    name, recipe = getattr(function, "__name__", ""), Recipe(len(arguments))
    arrays = [x for argument in arguments if not argument.is_static for x in _arrays_in(argument.value)]
    tracer = Tracer(Builder(name, settings.fast_math), recipe, dialect_of(arrays), Traced)
    tracer.immutable = any(not hasattr(x, "__iadd__") and hasattr(x, "__add__") for x in arrays)
    tracer.library_class = next((type(x) for x in arrays if type(x) is not np.ndarray), np.ndarray)
    with tracer.active(), tracer.widening(settings.compute_data_type):
        proxies = [
            (x.keyword, x.value if x.is_static else _proxy(tracer, Slot(place, x.value), x.label))
            for place, x in enumerate(arguments)
        ]
        returned = adapted(function)(
            *[proxy for keyword, proxy in proxies if not keyword],
            **{keyword: proxy for keyword, proxy in proxies if keyword},
        )
        return _finish(tracer, returned, settings.backend, has_out)


def selects_trace(value: object) -> bool:
    """Whether an argument is part of the signature by value, without being named in `static`."""
    kind = type(value)
    return (
        value is None
        or isinstance(value, bool | str | type | np.dtype | DataType)
        or (kind.__module__ == "torch" and kind.__name__ == "dtype")
    )


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if not selects_trace(value) and not is_number(value) and is_array(value) else []


def _item(sequence: Any, index: int) -> Any:
    return sequence[index]


def _packer(like: Any) -> Callable[[Any], Any]:
    packer: Callable[[Any], Any] = getattr(type(like), "_make", type(like))
    return packer


def _proxy(tracer: Tracer, slot: Slot, label: str) -> Any:
    value = slot.example
    if selects_trace(value):
        return value
    if is_number(value):
        return Symbol(tracer, slot, label.partition("[")[0])
    if isinstance(value, tuple | list):
        items = [tracer.recipe.derive(_item, slot, index) for index in range(len(value))]
        return _packer(value)(_proxy(tracer, item, f"{label}[{index}]") for index, item in enumerate(items))
    if isinstance(value, complex):
        raise GraphError(f"argument {label!r} is complex, and complex numbers are out of scope. Pass its two parts.")
    if type(value).__name__ == "Dataset":
        raise GraphError(f"argument {label!r} is a Dataset. Pass one of its variables, or use its .map(function).")
    if not is_array(value):
        raise GraphError(
            f"argument {label!r} is a {type(value).__name__}, not an array, a number, a bool, a string or None. "
            f"If it only chooses what to compute, fuse with static={label!r}."
        )
    return tracer.array_at(Place(slot, label, slot))


def _finish(tracer: Tracer, returned: Any, backend: str, has_out: bool) -> Trace:
    several = isinstance(returned, tuple | list)
    outputs: list[int] = []
    results: list[int] = []
    changed = {array._place.root.place for array in tracer.written.values() if array._place}
    for item in map(tracer.lift, returned if several else [returned]):
        place = item._place if isinstance(item, Traced) and not has_out else None
        if place and (id(item) in tracer.written or place.slot.place in changed):
            results.append(place.slot.place)
        elif isinstance(item, Traced):
            results.append(~len(outputs))
            outputs.append(tracer.output(item))
        elif isinstance(item, Symbol):
            results.append(item._slot.place)
        elif selects_trace(item) or is_number(item):
            results.append(tracer.recipe.constant(item).place)
        else:
            raise NotSupportedError(
                f"a fused function returns arrays, numbers or None, or one tuple of those, not a {type(item).__name__}."
            )
    names = [f"output_{slot}" for slot in range(len(outputs))]
    places = {key: array._place for key, array in tracer.written.items() if array._place}
    writes = {key: tracer.output(array) for key, array in tracer.written.items()}
    watched = differentiated(tracer.builder, outputs + [writes[key] for key in tracer.recorded])
    outputs += writes.values()
    needed = tracer.builder.sources(outputs)
    inputs = sorted((ref for ref in tracer.inputs if ref in needed), key=lambda ref: tracer.inputs[ref].place)
    program = tracer.builder.program(inputs, outputs, names + [f"new {place.label}" for place in places.values()])

    def passed(slot: Slot, is_watched: bool) -> int:
        return (slot if is_watched else tracer.recipe.derive(detached, slot, None)).place

    return Trace(
        tracer.recipe,
        runner_for(program, requested(backend)) if outputs else None,
        [passed(tracer.inputs[ref], ref in watched) for ref in inputs],
        [passed(place.slot, key in tracer.recorded) for key, place in places.items()],
        results,
        _packer(returned) if several else None,
    )
