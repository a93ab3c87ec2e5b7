"""The frontend's `reduction`, and its norms, which are written out as reductions and pointwise ops."""

import itertools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from pwgraph._core.dtypes import TypeLike
from pwgraph._core.errors import GraphError
from pwgraph._core.shapes import Shape
from pwgraph._core.views import packed_strides
from pwgraph._graph.methods import Operand
from pwgraph._graph.program import NodeSpec
from pwgraph._ops import PointwiseMode, ReductionMode
from pwgraph.compat import _enums
from pwgraph.compat._enums import as_cudnn_type, data_type, reduction_mode
from pwgraph.compat._errors import cudnnGraphNotSupportedError
from pwgraph.compat._tensor import Tensor

OutDims: TypeAlias = Sequence[int] | Mapping[str, Sequence[int]] | None
"""The dims of the first result, or of each result by its port."""
Results: TypeAlias = list[Tensor | None]


class Reductions:
    @abstractmethod
    def _begin(self, method: str, name: str, operands: Mapping[str, Operand]) -> tuple[str, list[Tensor]]:
        """Return a new node's name, and its operands as tensors."""

    @abstractmethod
    def _add(self, node: NodeSpec, compute: data_type, port: str = "OUT_0") -> Tensor: ...

    @abstractmethod
    def _shape_of(self, tensor: Tensor) -> Shape: ...

    @abstractmethod
    def _compute_type(self, given: TypeLike) -> data_type: ...

    def reduction(
        self,
        input: Operand,
        group_offset: object = None,
        mode: reduction_mode | None = None,
        name: str = "",
        *,
        compute_data_type: TypeLike = None,
        out_dims: OutDims = None,
    ) -> Tensor:
        """Combine the elements along the axes whose size is 1 in the result's dims. A sum is exact."""
        if isinstance(group_offset, reduction_mode):  # Releases before 1.27 take the mode, the type and the name.
            group_offset, mode, compute_data_type = None, group_offset, compute_data_type or mode
        if group_offset is not None:
            raise cudnnGraphNotSupportedError("a reduction with group_offset cannot be run. Use cuDNN.")
        if not isinstance(mode, reduction_mode) or mode is reduction_mode.NOT_SET:
            raise TypeError(f"reduction: expected a mode such as reduction_mode.ADD, got {mode!r}.")
        name, operands = self._begin("reduction", name, {"input": input})
        node = NodeSpec(ReductionMode(mode.name), tuple(operands), name=name, keepdims=True)
        result = self._add(node, as_cudnn_type(compute_data_type))
        dims = out_dims.get("OUT_0") if isinstance(out_dims, Mapping) else out_dims
        return result if dims is None else _row_major(result, dims)

    def rmsnorm(
        self,
        input: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        epsilon: Operand | None = None,
        norm_forward_phase: _enums.norm_forward_phase | None = None,
        adaptive: bool = False,
        *,
        name: str = "",
        compute_data_type: TypeLike = None,
        out_dims: OutDims = None,
    ) -> Results:
        """Return `[Y, inv_var]`. The axes are those where `scale` is not 1, or without it all but the first."""
        operands, phase = _forward_arguments(input, scale, bias, epsilon, norm_forward_phase)
        norm = _Norm(self, "rmsnorm", name, operands, compute_data_type, adaptive, out_dims)
        y, _, inverse = norm.forward(phase, centres=False)
        return [y, inverse]

    def layernorm(
        self,
        input: Operand,
        scale: Operand | None = None,
        bias: Operand | None = None,
        epsilon: Operand | None = None,
        norm_forward_phase: _enums.norm_forward_phase | None = None,
        *,
        adaptive: bool = False,
        name: str = "",
        compute_data_type: TypeLike = None,
        out_dims: OutDims = None,
    ) -> Results:
        """Return `[Y, mean, inv_var]`, with the axes of `rmsnorm`. In inference, the statistics are None."""
        operands, phase = _forward_arguments(input, scale, bias, epsilon, norm_forward_phase)
        norm = _Norm(self, "layernorm", name, operands, compute_data_type, adaptive, out_dims)
        return norm.forward(phase, centres=True)

    def rmsnorm_backward(
        self,
        grad: Operand,
        input: Operand,
        scale: Operand | None = None,
        inv_variance: Operand | None = None,
        has_dbias: bool = True,
        adaptive: bool = False,
        *,
        name: str = "",
        compute_data_type: TypeLike = None,
        out_dims: OutDims = None,
    ) -> Results:
        """Return `[DX, DScale, DBias]`. Without a scale, the last two are None."""
        operands = {"grad": grad, "input": input, "scale": scale, "inv_variance": inv_variance}
        norm = _Norm(self, "rmsnorm_backward", name, operands, compute_data_type, adaptive, out_dims)
        return norm.backward(centres=False, has_bias=has_dbias is not False)

    def layernorm_backward(
        self,
        grad: Operand,
        input: Operand,
        scale: Operand | None = None,
        mean: Operand | None = None,
        inv_variance: Operand | None = None,
        *,
        adaptive: bool = False,
        name: str = "",
        compute_data_type: TypeLike = None,
        out_dims: OutDims = None,
    ) -> Results:
        """Return `[DX, DScale, DBias]`. Without a scale, the last two are None."""
        operands = {"grad": grad, "input": input, "scale": scale, "mean": mean, "inv_variance": inv_variance}
        norm = _Norm(self, "layernorm_backward", name, operands, compute_data_type, adaptive, out_dims)
        return norm.backward(centres=True, has_bias=True)


def _forward_arguments(*given: Any) -> tuple[dict[str, Any], object]:
    """Return a norm's operands and its phase, which releases before 1.27 take first."""
    *operands, phase = (*given[1:], given[0]) if isinstance(given[0], _enums.norm_forward_phase) else given
    return dict(zip(("input", "scale", "bias", "epsilon"), operands, strict=True)), phase


def _row_major(tensor: Tensor, dims: Sequence[int]) -> Tensor:
    return tensor.set_dim(dims).set_stride(packed_strides(tuple(tensor.dim)))


class _Norm:
    """Adds the nodes of one norm. They compute in float32 at least, and only the results are rounded to their types."""

    def __init__(
        self,
        graph: Reductions,
        method: str,
        name: str,
        operands: Mapping[str, Any],
        compute: TypeLike,
        adaptive: bool,
        out_dims: OutDims,
    ) -> None:
        if adaptive:
            raise cudnnGraphNotSupportedError(f"an adaptive {method} cannot be run. Use cuDNN.")
        for port, operand in operands.items():
            if operand is None and port not in ("scale", "bias"):
                raise TypeError(f"{method}: the tensor {port!r} is missing.")
        given = {port: operand for port, operand in operands.items() if operand is not None}
        self._graph, self._out_dims, self._steps = graph, out_dims, itertools.count()
        self._name, tensors = graph._begin(method, name, given)
        self._given = dict(zip(given, tensors, strict=True))
        self._compute = data_type.DOUBLE if graph._compute_type(compute) is data_type.DOUBLE else data_type.FLOAT
        self._shape = graph._shape_of(self._given["input"])
        axes = range(-len(self._shape), 0)
        if "scale" in self._given:
            scale = (1,) * len(axes) + graph._shape_of(self._given["scale"])
            self._axes = tuple(axis for axis in axes if scale[axis] != 1)
        else:
            self._axes = tuple(axes[1:])
        self._other_axes = tuple(axis for axis in axes if axis not in self._axes)

    def _step(
        self, mode: PointwiseMode | ReductionMode, *operands: Tensor, axes: tuple[int, ...] | None = None
    ) -> Tensor:
        node = NodeSpec(mode, operands, name=f"{self._name}::{next(self._steps)}", axis=axes, keepdims=axes is not None)
        return self._graph._add(node, self._compute).set_data_type(self._compute)

    def _times(self, a: Tensor, b: Tensor) -> Tensor:
        return self._step(PointwiseMode.MUL, a, b)

    def _minus(self, a: Tensor, b: Tensor) -> Tensor:
        return self._step(PointwiseMode.SUB, a, b)

    def _mean(self, x: Tensor) -> Tensor:
        return self._step(ReductionMode.AVG, x, axes=self._axes)

    def _result(self, port: str, value: Tensor, reduced: tuple[int, ...] = ()) -> Tensor:
        """Return a copy for the user, so that a dtype which is set on it changes no other result."""
        dims: Sequence[int] = [1 if x in reduced else self._shape[x] for x in range(-len(self._shape), 0)]
        if isinstance(self._out_dims, Mapping):
            dims = self._out_dims.get(port, dims)
        elif self._out_dims is not None and port in ("Y", "DX"):
            dims = self._out_dims
        node = NodeSpec(PointwiseMode.IDENTITY, (value,), name=self._name)
        return _row_major(self._graph._add(node, self._compute, port.upper()), dims)

    def forward(self, phase: object, centres: bool) -> Results:
        if phase not in (_enums.norm_forward_phase.INFERENCE, _enums.norm_forward_phase.TRAINING):
            raise GraphError(f"{self._name!r}: expected norm_forward_phase.INFERENCE or TRAINING, got {phase!r}.")
        x, given = self._given["input"], self._given
        mean = self._mean(x) if centres else None
        x = self._minus(x, mean) if mean else x
        spread = self._step(PointwiseMode.ADD, self._mean(self._times(x, x)), given["epsilon"])
        inverse = self._step(PointwiseMode.RECIPROCAL, self._step(PointwiseMode.SQRT, spread))
        y = self._times(x, inverse)
        y = self._times(y, given["scale"]) if "scale" in given else y
        y = self._result("Y", self._step(PointwiseMode.ADD, y, given["bias"]) if "bias" in given else y)
        if phase is _enums.norm_forward_phase.INFERENCE:
            return [y, None, None]
        return [y, mean and self._result("mean", mean, self._axes), self._result("inv_var", inverse, self._axes)]

    def backward(self, centres: bool, has_bias: bool) -> Results:
        grad, x, inverse = (self._given[port] for port in ("grad", "input", "inv_variance"))
        scale = self._given.get("scale")
        normalised = self._times(self._minus(x, self._given["mean"]) if centres else x, inverse)
        scaled = self._times(grad, scale) if scale else grad
        along = self._times(normalised, self._mean(self._times(scaled, normalised)))
        rest = self._minus(self._minus(scaled, self._mean(scaled)) if centres else scaled, along)
        results: Results = [self._result("DX", self._times(rest, inverse)), None, None]
        if scale:
            results[1] = self._summed("DScale", self._times(grad, normalised))
        if scale and has_bias:
            results[2] = self._summed("DBias", grad)
        return results

    def _summed(self, port: str, terms: Tensor) -> Tensor:
        return self._result(port, self._step(ReductionMode.ADD, terms, axes=self._other_axes), self._other_axes)
