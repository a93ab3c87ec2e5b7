"""Turns what a case gives into one line: the kinds, types, shapes and strides of its results, then a digest."""

import hashlib
import itertools

import dask.array as da
import jax
import numpy as np
import pandas as pd
import torch
import xarray as xr

from tests.release.corpus.operands import INTEGERS, TYPES

_SHORT = {name: short for short, name in TYPES.items()}


def record(run, with_float64=True):
    """Runs a program and describes its outcome. Without `with_float64`, the values of that type are left out."""
    try:
        parts = list(_parts(run()))
    except Exception as error:
        return "raises " + next(cls.__name__ for cls in type(error).__mro__ if cls.__name__[0] != "_")
    digest = hashlib.sha256()
    for _, values in parts:
        if values is not None and (with_float64 or values.dtype != np.float64):
            digest.update(_bits(values))
    runs = [(text, len(list(same))) for text, same in itertools.groupby(text for text, _ in parts)]
    return " ".join([*(text if count == 1 else f"{count}*{text}" for text, count in runs), digest.hexdigest()[:8]])


def types_and_shapes(run):
    """Gives the type and shape of each array that a program gives, or None if it raises."""
    try:
        return [(values.dtype, values.shape) for _, values in _parts(run()) if values is not None]
    except Exception:
        return None


def _bits(values):
    """Gives the elements' bytes in row-major order, with one pattern for every NaN."""
    flat = np.ascontiguousarray(values).ravel()
    bits = flat.view(f"u{flat.itemsize}").copy()
    if _SHORT[flat.dtype.name] not in ("bool", *INTEGERS):
        bits[flat != flat] = np.iinfo(bits.dtype).max
    return bits.tobytes()


def _described(values, with_strides=True):
    """Spells a type and a shape, and the strides in elements unless they are row-major.

    The stride of an axis of length 1 has no effect, so it is left out.
    """
    text = f"{_SHORT[values.dtype.name]}[{','.join(map(str, values.shape))}]"
    if not with_strides or values.flags.c_contiguous:
        return text
    axes = zip(values.shape, values.strides, strict=True)
    return f"{text}/{','.join(str(step // values.itemsize) if size > 1 else '_' for size, step in axes)}"


def _parts(result):
    """Yields a description and the values, or None, for each thing in a result."""
    if isinstance(result, tuple):
        for item in result:
            yield from _parts(item)
    elif isinstance(result, torch.Tensor):
        bits = result.detach().view(getattr(torch, f"int{8 * result.element_size()}")).numpy()
        values = bits.view(str(result.dtype).removeprefix("torch."))
        yield f"torch:{_described(values)}{'+grad' if result.requires_grad else ''}", values
    elif isinstance(result, jax.Array):
        yield f"jax:{_described(np.asarray(result), with_strides=False)}", np.asarray(result)
    elif isinstance(result, pd.Series | pd.DataFrame):  # Their strides differ between versions of pandas.
        starts = ",".join(str(axis[0]) for axis in result.axes)
        yield f"{type(result).__name__}({starts}):{_described(result.to_numpy(), False)}", result.to_numpy()
    elif isinstance(result, xr.DataArray):
        yield f"xarray({','.join(result.dims)};{len(result.coords)}):{_described(result.data)}", result.data
    elif isinstance(result, np.ma.MaskedArray):
        yield f"masked:{_described(result.data)}", result.filled(0)
        yield "mask", np.ma.getmaskarray(result)
    elif isinstance(result, da.Array):
        values = np.asarray(result.compute(scheduler="synchronous"))
        yield f"dask({','.join(map(str, result.numblocks))}):{_described(values, with_strides=False)}", values
    elif isinstance(result, np.ndarray):
        yield _described(result), result
    elif isinstance(result, np.generic):
        yield f"scalar:{_SHORT[result.dtype.name]}", np.asarray(result)
    else:
        yield str(result).replace(" ", ""), None
