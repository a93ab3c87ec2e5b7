"""Holds cuDNN's results in a trial against the contract."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from pwgraph._backends.cudnn import samples
from pwgraph._backends.cudnn.trials import Trial, alone
from pwgraph._backends.numpy_backend import compute
from pwgraph._core.convert import bits_differ, convert
from pwgraph._core.dtypes import FLOAT16S, Array, DataType, float_limits, widened
from pwgraph._core.fenv import exact_arithmetic
from pwgraph._core.scalars import from_word
from pwgraph._core.shapes import Shape
from pwgraph._ir import IR, Node
from pwgraph._ops import definition, ops

Run: TypeAlias = Callable[[IR, Sequence[Array], Sequence[int]], list[Array]]
"""Runs IR on cuDNN. It takes the inputs on the host and the scalars' words, and returns the outputs."""
_LEAST_BOUND = 4
"""In ulp. cuDNN brings its own elementary functions, and is not held to the tighter bounds of pwgraph's."""


def miss(ir: IR, run: Run, shapes: Sequence[Shape] = ()) -> str | None:
    """Say how cuDNN's results break the contract, if they do."""
    inputs = [samples.operand(ir.nodes[index].dtype, n) for n, index in enumerate(ir.inputs)]
    # A broadcast operand is cut from the end, where the ordinary values are.
    given = [x[tuple(slice(-size, None) for size in shape)] for x, shape in zip(inputs, shapes, strict=False)] or inputs
    inputs = [np.broadcast_to(x, samples.SHAPE) for x in given]
    last = ir.nodes[-1]
    if last.is_approximate and Trial.of(ir) == Trial.of(alone(last, last.dtype)):
        return _beyond_bound(last, ir.attribute_values(last), inputs, run(ir, given, ())[0])
    numbers = [samples.scalars(ir.nodes[index].dtype, n) for n, index in enumerate(ir.indices_of(ops.SCALAR))]
    for words in list(zip(*(x.view(f"i{x.itemsize}").tolist() for x in numbers), strict=True)) or [()]:
        for got, wanted in zip(run(ir, given, words), node_by_node(ir, inputs, words, run), strict=True):
            with exact_arithmetic():
                wrong = bits_differ(got, wanted)
            if wrong.any():
                share = f"{wrong.mean():.0%}" if wrong.mean() >= 0.01 else str(wrong.sum())
                example = _example(np.argmax(wrong), [] if words else inputs, got, wanted)
                return f"wrong bits on {share} of the probe's inputs ({example})"
    return None


def _example(index: np.intp, inputs: Sequence[Array], got: Array, wanted: Array) -> str:
    given = f"for {', '.join(str(x.flat[index]) for x in inputs)} " if inputs else ""
    return f"{given}it gives {got.flat[index]!s}, not {wanted.flat[index]!s}"


def node_by_node(ir: IR, inputs: Sequence[Array], words: Sequence[int], run: Run | None = None) -> list[Array]:
    """Return what fusing must not change. Exact nodes are the definition's, and `run` gives the approximate ones."""
    values, scalars = dict(zip(ir.inputs, inputs, strict=True)), iter(words)
    for index, node in enumerate(ir.nodes):
        operands = [np.broadcast_to(values[arg], samples.SHAPE) for arg in node.args]
        if node.op is ops.SCALAR:
            values[index] = from_word(next(scalars), node.dtype)
        elif node.op is ops.GEN_INDEX:
            values[index] = node.op.reference(samples.SHAPE, node.attribute)
        elif run and node.is_approximate:
            [values[index]] = run(alone(node, node.dtype), operands, ())
        elif node.op is not ops.INPUT:
            with exact_arithmetic():
                values[index] = compute(ir, node, operands)
    return [np.array(np.broadcast_to(values[index], samples.SHAPE), order="C") for index in ir.outputs]


def _beyond_bound(node: Node, attributes: Sequence[float], inputs: list[Array], got: Array) -> str | None:
    op, limits = node.op, float_limits(node.dtype)
    with exact_arithmetic():
        wide = [x.astype(np.float64).ravel() for x in inputs]
        constants = [np.asarray(value, widened(node.dtype).numpy) for value in attributes]
        true = op.reference(*wide, *constants)
        rounded = convert(true, DataType.FLOAT64, node.dtype)
        result, nearest = got.astype(np.float64).ravel(), rounded.astype(np.float64)
        scale = np.maximum(abs(true), abs(wide[0])) if op.accuracy is definition.GATED_SLOPE else abs(true)
        exponent = np.frexp(np.clip(scale, float(limits.smallest_normal), float(limits.max)))[1]
        ulps = np.nan_to_num(abs(result - true) / np.ldexp(1.0, exponent - 1 - limits.nmant), nan=np.inf, posinf=np.inf)
        special = np.isnan(true) | np.isinf(nearest) | ((true == 0) & (result == 0))
        same = (result == nearest) & (np.signbit(result) == np.signbit(nearest)) | (np.isnan(result) & np.isnan(true))
        ulps = np.where(same, 0, np.where(special & (true != 0), np.inf, ulps))
        if op.accuracy in (definition.FAITHFUL, definition.FUNCTION):  # C99 fixes the sign of an exact zero
            ulps = np.where(special & ~same, np.inf, ulps)
        if op.is_backward:  # an infinite gradient times a derivative that underflows is left open
            ulps = np.where(np.isinf(wide[0]), 0, ulps)
        ulps = np.where(np.isinf(ulps) | (ulps > _bound(node, attributes, wide, true, result)), ulps, 0)
    if not ulps.any():
        return None
    worst = np.argmax(ulps)
    size = f"an error of {ulps[worst]:.3g} ulp" if np.isfinite(ulps[worst]) else "a wrong special value"
    return f"{size} ({_example(worst, inputs, got, rounded)})"


def _bound(node: Node, attributes: Sequence[float], operands: list[Array], true: Array, result: Array) -> Array:
    """Return the error in ulp that the contract allows at each element."""
    accuracy = node.op.accuracy
    smallest = float(float_limits(widened(node.dtype)).smallest_normal)
    bound = np.full(true.shape, 1.0 if node.dtype in FLOAT16S else max(accuracy.max_ulp, _LEAST_BOUND))
    if accuracy is definition.GATED and node.dtype not in FLOAT16S:
        x = operands[0] * (attributes[0] if attributes else 1)
        bound = np.where(abs(result - true) <= 128 * smallest, np.inf, np.where(x < -1, 8 + 2 * x**2 - x**3 / 4, bound))
    if accuracy is definition.SLOPE:
        bound = np.where((abs(true) < smallest * abs(operands[0])) & np.isfinite(result), np.inf, bound)
    return bound
