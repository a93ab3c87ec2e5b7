"""The reductions of `pwgraph`. Each is a fused function, like the element-wise ones in `public.py`."""

from typing import Any, TypeAlias

from pwgraph._core.dtypes import TypeLike, optional_dtype
from pwgraph._fuse.public import public
from pwgraph._spellings import reductions

Axes: TypeAlias = int | tuple[int, ...] | None


@public
def sum(x: Any, /, *, axis: Axes = None, dtype: TypeLike = None, keepdims: bool = False) -> Any:
    """The exact sum, rounded once. Integers wrap. With `dtype`, the elements are converted to it first."""
    return reductions.total(x, axis, keepdims, optional_dtype(dtype))


@public
def prod(x: Any, /, *, axis: Axes = None, dtype: TypeLike = None, keepdims: bool = False) -> Any:
    """The product, as a balanced tree over the elements in row-major order. Integers wrap."""
    return reductions.product(x, axis, keepdims, optional_dtype(dtype))


@public
def mean(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """The exact sum over the count, rounded once."""
    return reductions.mean(x, axis, keepdims)


@public
def max(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """The greatest element. A NaN wins, and +0.0 is above -0.0."""
    return reductions.maximum(x, axis, keepdims)


@public
def min(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """The least element. A NaN wins, and -0.0 is below +0.0."""
    return reductions.minimum(x, axis, keepdims)


@public
def var(x: Any, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    """The sum of the squared distances from the mean, over the count less `correction`."""
    return reductions.variance(x, axis, keepdims, correction)


@public
def std(x: Any, /, *, axis: Axes = None, correction: float = 0.0, keepdims: bool = False) -> Any:
    """The square root of `var`."""
    return reductions.standard_deviation(x, axis, keepdims, correction)


@public
def any(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether some element is not zero."""
    return reductions.any_of(x, axis, keepdims)


@public
def all(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """Whether no element is zero."""
    return reductions.all_of(x, axis, keepdims)


@public
def argmax(x: Any, /, *, axis: int | None = None, keepdims: bool = False) -> Any:
    """The first position of the greatest element. A NaN wins, and both zeros are equal."""
    return reductions.argmax(x, axis, keepdims)


@public
def argmin(x: Any, /, *, axis: int | None = None, keepdims: bool = False) -> Any:
    """The first position of the least element. A NaN wins, and both zeros are equal."""
    return reductions.argmin(x, axis, keepdims)


@public
def count_nonzero(x: Any, /, *, axis: Axes = None, keepdims: bool = False) -> Any:
    """The number of elements that are not zero."""
    return reductions.count_nonzero(x, axis, keepdims)


@public
def softmax(x: Any, /, axis: Axes = -1) -> Any:
    """`exp(x - max(x))`, times the reciprocal of its sum."""
    return reductions.softmax(x, axis)


@public
def log_softmax(x: Any, /, axis: Axes = -1) -> Any:
    """`x - max(x)`, less the logarithm of the sum of its exponentials."""
    return reductions.log_softmax(x, axis)


@public
def logsumexp(x: Any, /, axis: Axes = None, keepdims: bool = False) -> Any:
    """`log(sum(exp(x)))`, without overflow."""
    return reductions.logsumexp(x, axis, keepdims)


@public
def rms_norm(x: Any, /, weight: Any = None, *, axis: Axes = -1, eps: float = 1e-5) -> Any:
    """`x * (1 / sqrt(mean(x * x) + eps)) * weight`. The weight broadcasts as any operand does."""
    return reductions.normalised(x, weight, None, axis, eps, centres=False)


@public
def layer_norm(x: Any, /, weight: Any = None, bias: Any = None, *, axis: Axes = -1, eps: float = 1e-5) -> Any:
    """`rms_norm` of `x - mean(x)`, plus `bias`."""
    return reductions.normalised(x, weight, bias, axis, eps, centres=True)
