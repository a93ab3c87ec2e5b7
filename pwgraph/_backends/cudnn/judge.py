"""Holds cuDNN's results in a trial against the contract."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from pwgraph._arrays import HOST
from pwgraph._backends.cudnn import samples
from pwgraph._backends.cudnn.trials import Trial, alone, in_type, is_approximate, job_of
from pwgraph._backends.numpy_backend import NumpyBackend
from pwgraph._convert import convert, differ_in_bits
from pwgraph._dtypes import FLOAT16S, Array, DataType, Shape, float_limits, widened
from pwgraph._fenv import exact_arithmetic
from pwgraph._modes import RECORDS, Accuracy
from pwgraph._program import Load, Scalar, Step, TypedProgram

Run: TypeAlias = Callable[[TypedProgram, Sequence[Array], Sequence[int]], list[Array]]
"""Runs a program on cuDNN: it takes the inputs on the host and the scalars' words, and gives the outputs."""


def miss(program: TypedProgram, run: Run, shapes: Sequence[Shape] = ()) -> str | None:
    """How cuDNN's results break the contract, if they do."""
    inputs = [samples.operand(x.data_type, x.slot) for x in program.values if isinstance(x, Load)]
    # A broadcast operand is cut from the end, where the ordinary values are.
    given = [x[tuple(slice(-size, None) for size in shape)] for x, shape in zip(inputs, shapes, strict=False)] or inputs
    inputs = [np.broadcast_to(x, samples.SHAPE) for x in given]
    last = program.values[-1]
    if isinstance(last, Step) and is_approximate(last) and Trial.of(program).text == _uniform_text(last):
        return _beyond_bound(last, inputs, run(program, given, ())[0])
    numbers = [samples.scalars(x.data_type, x.slot) for x in program.values if isinstance(x, Scalar)]
    for words in list(zip(*(x.view(f"i{x.itemsize}").tolist() for x in numbers), strict=True)) or [()]:
        for got, wanted in zip(run(program, given, words), _step_by_step(program, inputs, words, run), strict=True):
            with exact_arithmetic():
                wrong = differ_in_bits(got, wanted)
            if wrong.any():
                share = f"{wrong.mean():.0%}" if wrong.mean() >= 0.01 else str(wrong.sum())
                example = _example(np.argmax(wrong), [] if words else inputs, got, wanted)
                return f"wrong bits on {share} of the probe's inputs ({example})"
    return None


def _uniform_text(step: Step) -> str:
    return Trial.of(in_type(step, step.compute)).text


def _example(place: np.intp, inputs: Sequence[Array], got: Array, wanted: Array) -> str:
    given = f"for {', '.join(str(x.flat[place]) for x in inputs)} " if inputs else ""
    return f"{given}it gives {got.flat[place]!s}, not {wanted.flat[place]!s}"


def reference(program: TypedProgram, inputs: Sequence[Array], words: Sequence[int]) -> list[Array]:
    job = job_of(program, HOST)
    arrays = [np.ascontiguousarray(np.broadcast_to(x, samples.SHAPE)) for x in inputs]
    outputs = [np.empty(view.shape, view.data_type.numpy) for view in job.outputs]
    NumpyBackend().plan(job)([x.ctypes.data for x in (*arrays, *outputs)], words, 0)
    return outputs


def _step_by_step(program: TypedProgram, inputs: Sequence[Array], words: Sequence[int], run: Run) -> list[Array]:
    """What fusing must not change: exact steps are the definition's, and approximate ones cuDNN's own, one by one."""
    if not any(map(is_approximate, program.values)):
        return reference(program, inputs, words)
    values = program.values
    held: list[Array] = []
    for value in values:
        if isinstance(value, Load):
            held.append(inputs[value.slot])
        elif not isinstance(value, Step):
            held += reference(TypedProgram((value,), (0,)), (), words)
        elif is_approximate(value):
            with exact_arithmetic():
                given = [convert(held[x], values[x].data_type, value.compute) for x in value.operands]
            [result] = run(in_type(value, value.compute), [np.broadcast_to(x, samples.SHAPE) for x in given], ())
            with exact_arithmetic():
                held.append(convert(result, value.compute, value.data_type))
        else:
            held += reference(alone(value, values), [held[x] for x in value.operands], ())
    return [held[index] for index in program.outputs]


def _beyond_bound(step: Step, inputs: list[Array], got: Array) -> str | None:
    record, limits = RECORDS[step.mode], float_limits(step.compute)
    with exact_arithmetic():
        wide = [x.astype(np.float64).ravel() for x in inputs]
        constants = [np.asarray(value, widened(step.compute).numpy) for value in step.attributes]
        true = record.reference(*wide, *constants)
        rounded = convert(true, DataType.FLOAT64, step.compute)
        result, nearest = got.astype(np.float64).ravel(), rounded.astype(np.float64)
        scale = np.maximum(abs(true), abs(wide[0])) if record.accuracy is Accuracy.GATED_SLOPE else abs(true)
        exponent = np.frexp(np.clip(scale, float(limits.smallest_normal), float(limits.max)))[1]
        ulps = np.nan_to_num(abs(result - true) / np.ldexp(1.0, exponent - 1 - limits.nmant), nan=np.inf, posinf=np.inf)
        special = np.isnan(true) | np.isinf(nearest) | ((true == 0) & (result == 0))
        same = (result == nearest) & (np.signbit(result) == np.signbit(nearest)) | (np.isnan(result) & np.isnan(true))
        ulps = np.where(same, 0, np.where(special & (true != 0), np.inf, ulps))
        if record.accuracy is Accuracy.FUNCTION:  # C99 fixes the sign of an exact zero
            ulps = np.where(special & ~same, np.inf, ulps)
        if step.mode.name.endswith("_BWD"):  # an infinite gradient times a derivative that underflows is left open
            ulps = np.where(np.isinf(wide[0]), 0, ulps)
        ulps = np.where(np.isinf(ulps) | (ulps > _bound(step, wide, true, result)), ulps, 0)
    if not ulps.any():
        return None
    worst = np.argmax(ulps)
    size = f"an error of {ulps[worst]:.3g} ulp" if np.isfinite(ulps[worst]) else "a wrong special value"
    return f"{size} ({_example(worst, inputs, got, rounded)})"


def _bound(step: Step, operands: list[Array], true: Array, result: Array) -> Array:
    """The error in ulp that the contract allows at each element."""
    accuracy = RECORDS[step.mode].accuracy
    smallest = float(float_limits(widened(step.compute)).smallest_normal)
    bound = np.full(true.shape, 1.0 if step.compute in FLOAT16S else accuracy.ulps)
    if accuracy is Accuracy.GATED and step.compute not in FLOAT16S:
        x = operands[0] * (step.attributes[0] if step.attributes else 1)
        bound = np.where(abs(result - true) <= 128 * smallest, np.inf, np.where(x < -1, 8 + 2 * x**2 - x**3 / 4, bound))
    if accuracy is Accuracy.SLOPE:
        bound = np.where((abs(true) < smallest * abs(operands[0])) & np.isfinite(result), np.inf, bound)
    return bound
