"""Runs a function on proxies, and keeps what a later call needs."""

import enum
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from pwgraph._adapters.torch import dynamo
from pwgraph._backends.choice import requested
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import Error, GraphError, NotSupportedError, counted
from pwgraph._core.walk import dependencies
from pwgraph._fuse.adapt import adapted
from pwgraph._fuse.closures import Reached
from pwgraph._fuse.recipe import Recipe, Slot
from pwgraph._fuse.symbol import Symbol, is_number
from pwgraph._fuse.traced import Traced
from pwgraph._fuse.tracer import Proxy, Tracer
from pwgraph._fuse.views import Place, detached, unfold_mask
from pwgraph._ir import Builder, Function
from pwgraph._ir.gradient import gradient_args
from pwgraph._ir.promotion import NUMPY_PROMOTION
from pwgraph._runtime import Executable, adapter_of, executable_for, is_array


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
    runner: Executable | None
    """None where the function computes no array."""
    inputs: list[int]
    """The recipe's slot for each of the program's inputs."""
    writes: list[int]
    """The slots of the arrays that the program's last outputs are written to."""
    results: list[int]
    """A slot, or `~n` for the program's output n."""
    pack: Callable[[list[Any]], Any] | None
    """Makes the results into what the function returns; None for one bare result."""
    reached: Reached

    def arguments(self, slots: Sequence[Any], out: Any) -> tuple[list[Any], list[Any] | None]:
        """The program's inputs and outs."""
        inputs = [slots[place] for place in self.inputs]
        if out is None and not self.writes:
            return inputs, None
        count = len(self.runner.source.output_specs) - len(self.writes) if self.runner else 0
        outs = [None] * count if out is None else list(out) if isinstance(out, tuple | list) else [out]
        if len(outs) != count:
            raise GraphError(
                f"the function returns {counted(count, 'array')}, but out has {len(outs)}. "
                "Pass an array or None for each."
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
    static = [x for x in arguments if x.is_static]
    reached = Reached([function, *(x.value for x in static)])
    arrays = arrays or reached.tensors
    policies = [x.promotion for x in map(adapter_of, arrays) if x and x.promotion is not NUMPY_PROMOTION]
    tracer = Tracer(Builder(settings.fast_math), recipe, next(iter(policies), NUMPY_PROMOTION), Traced)
    tracer.immutable = any(not hasattr(x, "__iadd__") and hasattr(x, "__add__") for x in arrays)
    tracer.library_class = next((type(x) for x in arrays if type(x) is not np.ndarray), np.ndarray)
    with reached.narrowed(), tracer.active(), tracer.widening(settings.compute_data_type):
        proxies = [
            (x.keyword, x.value if x.is_static else _proxy(tracer, Slot(place, x.value), x.label))
            for place, x in enumerate(arguments)
        ]
        lists = [
            (x.label, proxy, proxy[:])
            for x, (_, proxy) in zip(arguments, proxies, strict=True)
            if isinstance(proxy, list)
        ]
        with _explaining():
            returned = adapted(function)(
                *[proxy for keyword, proxy in proxies if not keyword],
                **{keyword: proxy for keyword, proxy in proxies if keyword},
            )
        for label, now, before in lists:
            if list(map(id, now)) != list(map(id, before)):
                raise _lost_assignment(f"an item of {label!r}")
        for x in static:
            for attribute, value in getattr(x.value, "__dict__", {}).items():
                if isinstance(value, Proxy) and value._tracer is tracer:
                    raise _lost_assignment(f"{x.label}.{attribute}")
        return _finish(tracer, name, returned, settings.backend, has_out, reached)


def _lost_assignment(target: str) -> GraphError:
    return GraphError(
        f"the function assigns to {target}, which a fused call would not repeat. Return the value and assign it "
        "outside, or write into an array argument with x[...] = value."
    )


@contextmanager
def _explaining() -> Iterator[None]:
    """Another library's complaint about a proxy names a class that the user has never seen."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        found = re.search(rf"\b({Symbol.__name__}|{Traced.__name__})\b", str(error))
        if found is None:
            error.add_note("It was raised while pwgraph.fuse traced the function, on stand-ins for its arguments.")
            raise
        way_out = (
            "a number that is known only at run time. Use operators or math's functions on it, or name it in static="
            if found[1] == Symbol.__name__
            else "an array. Use operators, or pwgraph's, NumPy's or torch's element-wise functions, or call it outside"
        )
        raise GraphError(
            f"a call in the fused function cannot take the stand-in for {way_out}. It said: {error}"
        ).with_traceback(error.__traceback__) from None


def selects_trace(value: object) -> bool:
    """Whether an argument is part of the signature by value, without being named in `static`."""
    kind = type(value)
    return (
        value is None
        or isinstance(value, bool | str | type | np.dtype | enum.Enum)
        or (kind.__module__ == "torch" and kind.__name__ in ("dtype", "device"))
    )


def _arrays_in(value: Any) -> list[Any]:
    if isinstance(value, tuple | list):
        return [array for item in value for array in _arrays_in(item)]
    return [value] if not selects_trace(value) and not is_number(value) and is_array(value) else []


def packer_of(like: Any) -> Callable[[Any], Any]:
    """Makes a list, a named tuple or a tuple. Other kinds of tuple, such as `torch.Size`, cannot hold proxies."""
    packer: Callable[[Any], Any] = getattr(like, "_make", list if isinstance(like, list) else tuple)
    return packer


def _proxy(tracer: Tracer, slot: Slot, label: str) -> Any:
    value = slot.example
    if selects_trace(value):
        return value
    if is_number(value):
        return Symbol(tracer, slot, label.partition("[")[0])
    if isinstance(value, tuple | list):
        items = [tracer.recipe.derive(operator.getitem, slot, index) for index in range(len(value))]
        return packer_of(value)(_proxy(tracer, item, f"{label}[{index}]") for index, item in enumerate(items))
    if isinstance(value, complex):
        raise GraphError(f"argument {label!r} is complex, and complex numbers are out of scope. Pass its two parts.")
    if isinstance(value, np.matrix):
        raise GraphError(f"argument {label!r} is a numpy.matrix, whose * is not pointwise. Pass numpy.asarray of it.")
    if type(value).__name__ == "Dataset":
        raise GraphError(f"argument {label!r} is a Dataset. Pass one of its variables, or use its .map(function).")
    if not is_array(value):
        raise GraphError(
            f"argument {label!r} is a {type(value).__name__}, not an array, a number, a bool, a string or None. "
            f"If it only chooses what to compute, fuse with static={label!r}."
        )
    return tracer.array_at(Place(slot, label, slot))


def _finish(tracer: Tracer, name: str, returned: Any, backend: str, has_out: bool, reached: Reached) -> Trace:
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
    for place in places.values():
        if place.path and np.ma.isMaskedArray(place.root.example):
            tracer.recipe.prepare(unfold_mask, place.root)
    writes = {key: tracer.output(array) for key, array in tracer.written.items()}
    watched = set(
        dependencies(
            outputs + [writes[key] for key in tracer.recorded], lambda x: gradient_args(tracer.builder.nodes[x])
        )
    )
    outputs += writes.values()
    needed = set(tracer.builder.dependencies(outputs))
    inputs = sorted((ref for ref in tracer.inputs if ref in needed), key=lambda ref: tracer.inputs[ref].place)
    program = Function.of(
        tracer.builder.finish(inputs, outputs), name, (), names + [f"new {place.label}" for place in places.values()]
    )

    def passed(slot: Slot, is_watched: bool) -> int:
        return (slot if is_watched else tracer.recipe.derive(detached, slot, None)).place

    return Trace(
        tracer.recipe,
        executable_for(program, requested(backend)) if outputs else None,
        [passed(tracer.inputs[ref], ref in watched) for ref in inputs],
        [passed(place.slot, key in tracer.recorded) for key, place in places.items()],
        results,
        packer_of(returned) if several else None,
        reached,
    )
