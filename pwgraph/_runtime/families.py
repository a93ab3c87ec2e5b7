"""Plans a call with new sizes from an earlier one, without checking, choosing or scheduling again.

Once an executable has met two signatures that differ only in sizes, the axes that differ count as free. The call is
then also scheduled with each free size larger by one. If all that changes is shapes and strides, and each of those is a
constant times some free sizes, the result is a `Family`: it serves every signature that those formulas predict.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

from pwgraph._backends.protocol import Backend, Launch
from pwgraph._codegen.kernel import Kernel
from pwgraph._codegen.layout import outer_axis, scratch_words
from pwgraph._codegen.schedule import LEAST_HOISTED_LOOP, Schedule, Stage
from pwgraph._core.caches import BoundedDict
from pwgraph._core.dtypes import DataType
from pwgraph._core.errors import Error
from pwgraph._core.overlap import overlaps_itself
from pwgraph._core.views import HOST, View
from pwgraph._runtime.adapter import MemoryAdapter
from pwgraph._runtime.calls import Prepared
from pwgraph._runtime.formulas import FreeSizes, NoFormula, formula, samples_around
from pwgraph._runtime.operands import Form, Operand, Operands
from pwgraph._runtime.plan import SizedKernel, Wiring
from pwgraph._runtime.signatures import Signature

Place: TypeAlias = tuple[int, int]
"""The position of an argument, and one of its axes."""
Scheduler: TypeAlias = Callable[[Operands], tuple[Kernel, Schedule]]

_MOST_FAMILIES = 32
_EAGER_ATTEMPTS = 32
"""After so many attempts, only every so many-th miss makes one: the calls seem to follow no formula."""
_MOST_FREE_SIZES = 5
_HUGE = 1 << 40
"""In elements. From here on a result may be refused."""


class Families:
    """The families of one executable, the most recently used first."""

    def __init__(self) -> None:
        self._families: list[Family] = []
        self._first_met: BoundedDict[Hashable, tuple[Signature, set[Place]]] = BoundedDict(_MOST_FAMILIES)
        """For signatures that differ only in sizes, the first one, and the axes that have differed from it."""
        self._misses = 0

    def match(self, signature: Signature) -> tuple["Family", list[int]] | None:
        """Return the family that serves a signature, and the free sizes."""
        families = self._families
        for family in families:
            if sizes := family.sizes_in(signature):
                if family is not families[0]:
                    self._families = [family, *[other for other in families if other is not family]]
                return family, sizes
        return None

    def find(self, signature: Signature) -> Prepared | None:
        found = self.match(signature)
        return found[0].prepare(found[1]) if found else None

    def learn(self, signature: Signature, example: Prepared, scheduler: Scheduler) -> None:
        """Make a family of a call that none has served, if sizes have varied."""
        operands = _all(example.operands)
        arrays = {n: x.view for n, x in enumerate(operands) if x and x.form is Form.ARRAY}
        if not all(_describes(signature[n], view) for n, view in arrays.items()):
            return
        kind = tuple([(key[0], len(key[1]), *key[3:]) if n in arrays else key for n, key in enumerate(signature)])
        if (known := self._first_met.get(kind)) is None:
            self._first_met.put(kind, (signature, set()))
            return
        first, varied = known
        free: dict[int, list[Place]] = {}
        for n, view in arrays.items():
            for axis, size in enumerate(view.shape):
                if size != first[n][1][axis]:
                    varied.add((n, axis))
                if size > 1 and (n, axis) in varied:
                    free.setdefault(size, []).append((n, axis))
        if not 0 < len(free) <= _MOST_FREE_SIZES or not all(view.size for view in arrays.values()):
            return
        self._misses += 1
        if self._misses <= _EAGER_ATTEMPTS or self._misses % _EAGER_ATTEMPTS == 0:
            try:
                family = Family(signature, example, free, scheduler)
            except (NoFormula, Error):  # A size that the graph fixes raises the second.
                return
            self._families = [family, *self._families[: _MOST_FAMILIES - 1]]


class Family:
    """The calls whose shapes and strides follow the same formulas of a few free sizes."""

    def __init__(
        self, signature: Signature, example: Prepared, free: dict[int, list[Place]], scheduler: Scheduler
    ) -> None:
        """`free` has the axes of each free size, by the value that it has in the example."""
        sizes, operands, whole = tuple(free), example.operands, example.kernel
        samples = [_resized(operands, list(free.values()), each) for each in samples_around(sizes)]
        kernels, schedules = zip(*map(scheduler, samples), strict=True)
        schedules = tuple(map(_without_scratch, schedules))
        if any(_skeleton(each) != _skeleton(schedules[0]) for each in schedules):
            raise NoFormula
        self._example, self._places = example, [places[0] for places in free.values()]
        self._signature = formula(sizes, [_signature_of(signature, operands, each) for each in samples])
        largest = max(range(len(whole.operands)), key=lambda n: whole.operands[n].size)
        self._largest = formula(sizes, [kernel.operands[largest].size for kernel in kernels])
        self._outputs = formula(sizes, [kernel.outputs for kernel in kernels])
        self._views = formula(
            sizes, [(k.inputs, tuple(s.temporaries), s.counts) for k, s in zip(kernels, schedules, strict=True)]
        )
        self._wiring = Wiring(example.plan.backend, whole, schedules[0].stages)
        self._stages = [
            _StagePlanner(example.plan.backend, operands.adapter, sizes, [stage.kernel for stage in stages])
            for stages in zip(*[each.stages for each in schedules], strict=True)
        ]
        self._outs = [position for position, out in enumerate(operands.outs) if out]
        self.runs_at_once = self._wiring.is_direct and not (self._outs or operands.other_adapters)
        self._reads = [(operands.inputs[position].adapter.address, position) for position in example.lowered.arrays]
        self._host, self._stream = example.lowered.host or None, operands.adapter.stream_getter(whole.device)
        is_broadcast = any(0 in view.strides or view.size < self._largest(*sizes) for view in whole.operands)
        is_size_sensitive = whole.shapes or (whole.device == HOST and is_broadcast)
        self._scale = _scale(sizes, self._largest(*sizes)) if is_size_sensitive else None

    def sizes_in(self, signature: Signature) -> list[int] | None:
        """Return the free sizes of a signature, or None if that is not of this family."""
        sizes = []
        for position, axis in self._places:
            try:
                size = signature[position][1][axis]
            except (IndexError, TypeError):
                return None
            if type(size) is not int or size < 2:  # An axis of size 1 broadcasts. torch.jit.trace has other sizes.
                return None
            sizes.append(size)
        if self._signature(*sizes) != signature or (largest := self._largest(*sizes)) >= _HUGE:
            return None
        if self._scale is not None and self._scale != _scale(sizes, largest):
            return None
        for position in self._outs:
            if overlaps_itself(self._outputs(*sizes)[position]):
                return None
        return sizes

    def run(self, sizes: Sequence[int], inputs: Sequence[Any]) -> list[Any]:
        """Make a call of a family that `runs_at_once`. It keeps nothing, as these sizes may never come again."""
        adapter, host = self._example.operands.adapter, self._host
        addresses, results = [], []
        for read, position in self._reads:
            addresses.append(read(inputs[position]))
        for view in self._outputs(*sizes):
            results.append(result := adapter.allocator(view)())
            addresses.append(adapter.address(result))
        launch, _ = self._stages[0].plan(sizes)
        launch(addresses, () if host is None else host(inputs), self._stream())
        return results

    def prepare(self, sizes: Sequence[int]) -> Prepared:
        inputs, temporaries, counts = self._views(*sizes)
        operands, lowered, whole, _ = self._example
        launches, loop = [], None
        for stage in self._stages:
            launch, loop = stage.plan(sizes)
            launches.append(launch)
        plan = self._wiring.plan(launches, loop, operands.adapter, temporaries, counts)
        return Prepared(operands, lowered, Kernel(whole.ir, inputs, (), self._outputs(*sizes), whole.device), plan)


class _StagePlanner:
    """Builds one stage's launch for any sizes. If only its loop's outermost axis varies, its layout is kept too."""

    def __init__(self, backend: Backend, adapter: MemoryAdapter, sizes: FreeSizes, samples: Sequence[Kernel]) -> None:
        self._backend, self._adapter, self._example = backend, adapter, samples[0]
        self._views = formula(sizes, [(kernel.inputs, kernel.indices, kernel.outputs) for kernel in samples])
        lengths, rests = zip(*map(outer_axis, samples), strict=True)
        self._rest = rests[0]
        self._length = formula(sizes, lengths) if all(rest == self._rest for rest in rests) else None
        self._resizers: dict[int, tuple[Kernel, Callable[[int], Launch] | None]] = {}
        """By the bit length of that axis' size."""

    def plan(self, sizes: Sequence[int]) -> tuple[Launch, SizedKernel]:
        if self._length:
            length = self._length(*sizes)
            if (known := self._resizers.get(length.bit_length())) is None:
                kernel = self._kernel(sizes)
                resize = self._backend.resizer(kernel) if outer_axis(kernel) == (length, self._rest) else None
                known = self._resizers[length.bit_length()] = kernel, resize
            kernel, resize = known
            if resize:
                return resize(length), (kernel, length)
        kernel = self._kernel(sizes)
        launch, words = self._backend.plan(kernel), scratch_words(kernel)
        if not words:
            return launch, (kernel, None)
        allocate = self._adapter.allocator(View(DataType.INT64, (words,), (1,), kernel.device))

        def with_scratch(addresses: Sequence[int], scalars: Sequence[int], stream: int) -> None:
            scratch = allocate()
            launch([*addresses, self._adapter.address(scratch)], scalars, stream)

        return with_scratch, (kernel, None)

    def _kernel(self, sizes: Sequence[int]) -> Kernel:
        inputs, indices, outputs = self._views(*sizes)
        return self._example._replace(inputs=inputs, indices=indices, outputs=outputs)


def _scale(sizes: Sequence[int], largest: int) -> list[int]:
    """Return what is equal for calls that the same schedule suits: they are small, or alike within a factor of 4."""
    return [] if largest < LEAST_HOISTED_LOOP else [size.bit_length() // 2 for size in sizes]


def _all(operands: Operands) -> list[Operand | None]:
    return [*operands.inputs, *operands.outs]


def _describes(key: Any, view: View) -> bool:
    """Return whether a key has a view's shape, and its strides in elements or in bytes."""
    in_bytes = tuple([stride * view.dtype.itemsize for stride in view.strides])
    return type(key) is tuple and key[1:3] in ((view.shape, view.strides), (view.shape, in_bytes))


def _signature_of(example: Signature, operands: Operands, resized: Operands) -> Signature:
    keys = list(example)
    for n, (old, new) in enumerate(zip(_all(operands), _all(resized), strict=True)):
        if old and new and old.form is Form.ARRAY:
            unit = 1 if keys[n][2] == old.view.strides else old.view.dtype.itemsize
            keys[n] = (keys[n][0], new.view.shape, tuple([step * unit for step in new.view.strides]), *keys[n][3:])
    return tuple(keys)


def _resized(operands: Operands, free: Sequence[Sequence[Place]], sizes: FreeSizes) -> Operands:
    given = {place: size for places, size in zip(free, sizes, strict=True) for place in places}
    found: list[Any] = _all(operands)
    for n, operand in enumerate(found):
        if operand and operand.form is Form.ARRAY:
            view = _with_shape(
                operand.view, [given.get((n, axis), size) for axis, size in enumerate(operand.view.shape)]
            )
            found[n] = operand._replace(description=operand.description._replace(view=view))
    return operands._replace(inputs=found[: len(operands.inputs)], outs=found[len(operands.inputs) :])


def _with_shape(view: View, shape: Sequence[int]) -> View:
    """Guess an array's strides at another shape: one that is a multiple of an inner axis' extent stays so.

    A wrong guess only means that no later signature matches.
    """
    strides = list(view.strides)
    extents = {axis: abs(stride) * size for axis, (size, stride) in enumerate(view.axes()) if size > 1 and stride}
    for axis in sorted(range(len(shape)), key=lambda axis: abs(view.strides[axis])):
        stride = view.strides[axis]
        if within := [inner for inner, extent in extents.items() if stride and stride % extent == 0]:
            inner = max(within, key=extents.__getitem__)
            strides[axis] = stride // extents[inner] * abs(strides[inner]) * shape[inner]
    return view._replace(shape=tuple(shape), strides=tuple(strides))


def _without_scratch(schedule: Schedule) -> Schedule:
    """Return a schedule with empty views in place of its scratch memory, whose size follows no formula."""
    stages, temporaries = [], list(schedule.temporaries)
    first_temporary = max([array for stage in schedule.stages for array in stage.arrays]) + 1 - len(temporaries)
    for stage in schedule.stages:
        count = len(stage.kernel.inputs) + len(stage.kernel.outputs)
        for array in stage.arrays[count:]:
            temporaries[array - first_temporary] = View(DataType.INT64, (0,), (1,))
        stages.append(stage._replace(arrays=stage.arrays[:count]))
    return Schedule(stages, temporaries, schedule.counts)


def _skeleton(schedule: Schedule) -> Hashable:
    """Return all of a schedule that must not depend on the free sizes."""

    def without_sizes(stage: Stage) -> Hashable:
        alignments = tuple([view.alignment for view in stage.kernel.operands])
        return stage._replace(kernel=stage.kernel._replace(inputs=(), indices=(), outputs=())), alignments

    return tuple(map(without_sizes, schedule.stages))
