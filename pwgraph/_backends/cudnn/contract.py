"""Which trials cuDNN must pass before it may run a job under the contract."""

from collections.abc import Iterator
from typing import NamedTuple

from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.layout import arrange
from pwgraph._backends.cudnn.samples import SHAPE
from pwgraph._backends.cudnn.trials import Trial, alone, in_type, is_approximate
from pwgraph._dtypes import FLOAT16S, KIND, DataType, Kind, Shape, widened
from pwgraph._kernels.job import Job
from pwgraph._modes import PointwiseMode as M
from pwgraph._program import Index, Load, Step, TypedProgram, Value

_EXACT_IN_FLOAT32 = 2**24
_SUMS = frozenset({M.ADD, M.SUB, M.ADD_SQUARE, M.FLOOR_MOD})
_MOVES = frozenset({M.IDENTITY, M.NEG, M.ABS, M.BINARY_SELECT, M.MIN, M.MAX, M.RELU_FWD, M.RELU_BWD})


class Demand(NamedTuple):
    subject: str
    """How a reason names what is tried."""
    trial: Trial


def check_untriable(job: Job) -> None:
    """Raises `Refusal` for errors too rare, or too far out, for a trial to meet."""
    values = job.program.values
    for index, value in enumerate(values):
        if isinstance(value, Index) and job.shapes[index][value.axis] > _EXACT_IN_FLOAT32:
            raise Refusal(f"cuDNN counts in float32, which ends at 2^24 ({job.label(index)})")
        if isinstance(value, Index) and value.data_type.itemsize == 1 and job.shapes[index][value.axis] > SHAPE[-1]:
            raise Refusal(f"the probe does not count this far in {value.data_type} ({job.label(index)})")
        if isinstance(value, Step):
            pairs = [(values[x].data_type, value.operand_type(port)) for port, x in enumerate(value.operands)]
            for source, target in [*pairs, (value.natural_type, value.data_type)]:
                if source.itemsize >= 4 and source is not DataType.FLOAT32 and widened(target) is not target:
                    raise Refusal(f"cuDNN would round {source} twice on the way to {target} ({job.label(index)})")


def demands(job: Job, composite: bool) -> Iterator[Demand]:
    """The smallest first, so that a reason names the node. The last is the whole program, as it will run."""
    values = job.program.values
    for index, step in enumerate(values):
        if not isinstance(step, Step):
            continue
        node = f"{step.mode} ({job.label(index)})"
        if step.compute in FLOAT16S and not is_approximate(step):
            # Rounding to 16 bits hides nearly every float32 error from a trial, but not every one.
            wide = Trial.of(in_type(step, DataType.FLOAT32), composite)
            yield Demand(f"float32 {node}, through which it computes {step.compute}", wide)
        one = in_type(step, step.compute) if is_approximate(step) else alone(step, values)
        yield Demand(f"{step.compute} {node}", Trial.of(one, composite))
    for product, total in _products_in_sums(values):
        element = values[product].data_type
        subject = (
            f"{element} multiply-add ({job.label(product)} feeds {job.label(total)}), which it may fuse into an FMA"
        )
        yield Demand(subject, Trial.of(_multiply_add(element)))
    yield Demand("fusion of this graph", Trial.of(job.program, composite))
    if shapes := _broadcasts(job):
        yield Demand("broadcast of this graph", Trial.of(job.program, composite, shapes))


def _broadcasts(job: Job) -> tuple[Shape, ...]:
    """Shapes of the samples' size that cuDNN sees broadcast as it sees the job's inputs; none if none is."""
    dims, steps, *_ = arrange(job)[0]
    long_axes = [axis for axis, size in enumerate(dims) if size > 1]
    if all(strides[axis] for strides in steps for axis in long_axes):
        return ()
    # An axis of size 1 goes with its nearest long neighbour, with which it then merges.
    nearest = [min(long_axes, key=lambda other: abs(other - axis)) for axis in range(len(dims))]
    return tuple(
        tuple(size if strides[axis] else 1 for size, axis in zip(SHAPE, nearest, strict=True))
        for strides in steps[: len(job.inputs)]
    )


def _products_in_sums(values: tuple[Value, ...]) -> Iterator[tuple[int, int]]:
    """Where a compiler could contract. A later comparison can hide that from the trial of the whole program."""
    products: dict[int, int] = {}
    for index, step in enumerate(values):
        if not isinstance(step, Step) or KIND[step.compute] is not Kind.FLOAT:
            continue
        feeding = [products[x] for x in step.operands if x in products and values[x].data_type is step.compute]
        sloped = step.mode in (M.RELU_FWD, M.RELU_BWD) and bool(step.attributes)
        if step.mode in _SUMS or sloped:
            yield from ((product, index) for product in feeding)
        if step.data_type is not step.compute:
            continue
        if step.mode in (M.MUL, M.DIV) or sloped or is_approximate(step):
            products[index] = index
        elif feeding and step.mode in _MOVES:
            products[index] = feeding[0]


def _multiply_add(element: DataType) -> TypedProgram:
    loads = [Load(element, slot) for slot in range(3)]
    return TypedProgram((*loads, Step(element, M.MUL, (0, 1), element), Step(element, M.ADD, (3, 2), element)), (4,))
