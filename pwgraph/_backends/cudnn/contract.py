"""Which trials cuDNN must pass before it may run a kernel under the contract."""

from collections.abc import Iterator

from pwgraph._backends.cudnn.blueprint import Refusal
from pwgraph._backends.cudnn.conversions import result_casts
from pwgraph._backends.cudnn.layout import arrange
from pwgraph._backends.cudnn.samples import SHAPE
from pwgraph._backends.cudnn.trials import Trial, alone
from pwgraph._codegen.kernel import Kernel
from pwgraph._core.dtypes import FLOAT16S, KIND, DataType, Kind, widened
from pwgraph._core.shapes import Shape
from pwgraph._ir import IR, Builder, ValueType
from pwgraph._ops import ops

_EXACT_IN_FLOAT32 = 2**24
_SUMS = frozenset({ops.ADD, ops.SUB, ops.ADD_SQUARE, ops.FLOOR_MOD})
_MOVES = frozenset(
    {ops.IDENTITY, ops.BROADCAST, ops.NEG, ops.ABS, ops.BINARY_SELECT, ops.MIN, ops.MAX, ops.RELU_FWD, ops.RELU_BWD}
)


def check_untriable(kernel: Kernel) -> None:
    """Raise `Refusal` for errors that are too rare, or too far out, for a trial to meet."""
    ir = kernel.ir
    views = zip(ir.indices_of(ops.GEN_INDEX), kernel.indices, strict=True)
    counts = {index: view.shape[ir.nodes[index].attribute] for index, view in views}
    for index, node in enumerate(ir.nodes):
        if counts.get(index, 0) > _EXACT_IN_FLOAT32:
            raise Refusal(f"cuDNN counts in float32, which ends at 2^24 ({ir.label(index)})")
        if node.op is ops.CAST:
            source, target = ir.compute_dtype(node), node.dtype
            if node.args[0] in counts:
                if target.itemsize == 1 and counts[node.args[0]] > SHAPE[-1]:
                    raise Refusal(f"the probe does not count this far in {target} ({ir.label(index)})")
            elif source.itemsize >= 4 and source is not DataType.FLOAT32 and widened(target) is not target:
                raise Refusal(f"cuDNN would round {source} twice on the way to {target} ({ir.label(index)})")


def requirements(kernel: Kernel, composite: bool) -> Iterator[tuple[str, Trial]]:
    """Yield each trial, with its subject for a reason: first single nodes, and last the whole graph as it will run."""
    ir, casts = kernel.ir, result_casts(kernel.ir)
    for index, node in enumerate(ir.nodes):
        if not node.op.is_mode or node.op is ops.GEN_INDEX:
            continue
        subject, compute = f"{node.op} ({ir.label(index)})", ir.compute_dtype(node)
        if node.is_approximate:
            yield f"{compute} {subject}", Trial.of(alone(node, compute))
            continue
        if compute in FLOAT16S:
            # Rounding to 16 bits hides nearly every float32 error from a trial, but not every one.
            wide = Trial.of(alone(node, DataType.FLOAT32), composite)
            yield f"float32 {subject}, through which it computes {compute}", wide
        operands = [
            ir.compute_dtype(x) if (x := ir.nodes[arg]).op is ops.CAST and arg not in casts.values() else x.dtype
            for arg in node.args
        ]
        result = ir.nodes[casts.get(index, index)].dtype
        yield f"{compute} {subject}", Trial.of(alone(node, compute, operands, result), composite)
    for product, total in _products_in_sums(ir):
        dtype = ir.nodes[product].dtype
        subject = f"{dtype} multiply-add ({ir.label(product)} feeds {ir.label(total)}), which it may fuse into an FMA"
        yield subject, Trial.of(_multiply_add(dtype))
    yield "fusion of this graph", Trial.of(ir, composite)
    if shapes := _broadcasts(kernel):
        yield "broadcast of this graph", Trial.of(ir, composite, shapes)


def _broadcasts(kernel: Kernel) -> tuple[Shape, ...]:
    """Return shapes of the samples' size that broadcast as the kernel's inputs do, or none if those do not."""
    dims, steps, *_ = arrange(kernel)[0]
    long_axes = [axis for axis, size in enumerate(dims) if size > 1]
    if all(strides[axis] for strides in steps for axis in long_axes):
        return ()
    # An axis of size 1 goes with its nearest long neighbour, with which it then merges.
    nearest = [min(long_axes, key=lambda other: abs(other - axis)) for axis in range(len(dims))]
    return tuple(
        tuple(size if strides[axis] else 1 for size, axis in zip(SHAPE, nearest, strict=True))
        for strides in steps[: len(kernel.inputs)]
    )


def _products_in_sums(ir: IR) -> Iterator[tuple[int, int]]:
    """Yield each product and sum that a compiler could contract. A later comparison can hide that from a trial."""
    products: dict[int, int] = {}
    for index, node in enumerate(ir.nodes):
        if KIND[node.dtype] is not Kind.FLOAT:
            continue
        feeding = [products[arg] for arg in node.args if arg in products]
        sloped = node.op in (ops.RELU_FWD, ops.RELU_BWD) and bool(node.attrs)
        if node.op in _SUMS or sloped:
            yield from ((product, index) for product in feeding)
        if node.op in (ops.MUL, ops.DIV) or sloped or node.is_approximate:
            products[index] = index
        elif feeding and node.op in _MOVES:
            products[index] = feeding[0]


def _multiply_add(dtype: DataType) -> IR:
    builder = Builder()
    a, b, c = (builder.input(ValueType(dtype)) for _ in range(3))
    return builder.finish([a, b, c], [builder.apply(ops.ADD, [builder.apply(ops.MUL, [a, b], dtype), c], dtype)])
