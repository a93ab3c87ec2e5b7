"""Runs a call on the local shards of DTensors. It refuses work that would need communication."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard

from pwgraph._adapters.torch import private
from pwgraph._core.dtypes import as_dtype
from pwgraph._core.errors import GraphError, NotSupportedError
from pwgraph._core.shapes import Shape
from pwgraph._core.views import View, packed_strides
from pwgraph._ir import IR, Node, Sizes
from pwgraph._ir.gradient import constant_outputs
from pwgraph._ops import ops
from pwgraph._runtime import Executable
from pwgraph._runtime.operands import input_labels, out_labels, types_and_shapes

_ADVICE = "Redistribute the tensors first, or pass their full_tensor()."


def run_sharded(executable: Executable, inputs: Sequence[Any], outs: Sequence[Any] | None = None) -> list[Any]:
    """Return DTensors. The caller passes `outs` only if no gradient is recorded."""
    source = executable.source
    targets = outs or [None] * len(source.output_specs)
    mesh = _common_mesh(dict(zip(input_labels(source) + out_labels(source), (*inputs, *targets), strict=True)))
    types, shapes = types_and_shapes(source, inputs)
    ir = executable.specialize(types)
    sizes = Sizes(ir, shapes)
    along_mesh = [_output_placements(ir, shapes, inputs, axis) for axis in range(mesh.ndim)]
    placements = list(zip(*along_mesh, strict=True))
    for label, out, shape, placed in zip(out_labels(source), targets, sizes.outputs, placements, strict=True):
        if out is not None and (out.shape, getattr(out, "placements", None)) != (shape, placed):
            raise GraphError(
                f"{label} must be a DTensor of shape {shape} with the placements {placed}, as the result is."
            )
    local_inputs = [
        x.to_local(grad_placements=_gradient_placements(ir, inputs, position, along_mesh))
        if isinstance(x, DTensor)
        else x
        for position, x in enumerate(inputs)
    ]
    with torch.set_grad_enabled(torch.is_grad_enabled() and outs is None):
        results = executable.run(local_inputs, outs and [None if out is None else out.to_local() for out in outs])
    torch.autograd.graph.increment_version([out for out in targets if out is not None])
    return [
        _distributed(result, mesh, placed, shape) if out is None else out
        for result, out, placed, shape in zip(results, targets, placements, sizes.outputs, strict=True)
    ]


def check_view(tensor: Any, view: Any) -> None:
    """Refuse a view that cuts a sharded axis. torch gathers a copy for it, and a write to that would be lost."""
    with torch.no_grad():
        if not private.share_storage(tensor.to_local(), view.to_local()):
            raise NotSupportedError(f"a view of a DTensor works along a sharded axis. {_ADVICE}")


def _common_mesh(values: dict[str, Any]) -> Any:
    mesh = next(x.device_mesh for x in values.values() if isinstance(x, DTensor))
    for label, x in values.items():
        if not isinstance(x, DTensor):
            if getattr(x, "ndim", 0) or getattr(x, "requires_grad", False):
                raise NotSupportedError(f"{label} is a plain tensor among DTensors. Use DTensor.from_local on it.")
        elif x.device_mesh != mesh:
            raise NotSupportedError(f"{label} is on another device mesh than the first DTensor. {_ADVICE}")
        elif not all(type(placement) in (Shard, Replicate) for placement in x.placements):
            raise NotSupportedError(f"{label}: expected Shard or Replicate placements, got {x.placements}. {_ADVICE}")
    return mesh


def _output_placements(ir: IR, shapes: Sequence[Shape], inputs: Sequence[Any], mesh_axis: int) -> list[Any]:
    """Return each output's placement along an axis of the mesh. Sharded axes are followed by their symbolic sizes."""
    sharded, sizes = 0, dict[int, int]()
    for index, shape, x in zip(ir.inputs, shapes, inputs, strict=True):
        sizes.update(zip(ir.nodes[index].shape, shape, strict=True))
        if isinstance(x, DTensor) and x.placements[mesh_axis].is_shard():
            sharded |= ir.nodes[index].shape[x.placements[mesh_axis].dim]
    neutral = sum(symbol for symbol, size in sizes.items() if size == 1) & ~sharded

    def sharded_axes(node: Node) -> list[int]:
        return [axis for axis in range(-len(node.shape), 0) if node.shape[axis] & sharded]

    for index, node in enumerate(ir.nodes):
        axes, problem = sharded_axes(node), ""
        if any(
            axis in _whole_axes(node, port) for port, x in enumerate(node.args) for axis in sharded_axes(ir.nodes[x])
        ):
            problem = "works along a sharded axis"
        elif len(axes) > 1:
            problem = "has operands that are sharded along different axes"
        elif axes and node.shape[axes[0]] & ~(sharded | neutral):
            problem = "has an axis that is sharded in one operand and whole in another"
        elif axes and len({size for symbol, size in sizes.items() if symbol & sharded & node.shape[axes[0]]}) > 1:
            problem = "broadcasts along a sharded axis"
        if problem:
            raise NotSupportedError(f"{ir.label(index)} {problem}, which local shards do not suffice for. {_ADVICE}")
    outputs = [ir.nodes[index] for index in ir.outputs]
    return [next((Shard(axis + len(x.shape)) for axis in sharded_axes(x)), Replicate()) for x in outputs]


def _whole_axes(node: Node, port: int) -> Sequence[int]:
    """Return the axes of an operand that a node must have all of."""
    if node.op is ops.REMAP:
        return list(node.attribute.operand_sizes(port))
    if node.op is ops.GEN_INDEX:
        return [node.attribute]
    return node.axes if node.op.shape_rule and node.op is not ops.UNSQUEEZE else ()


def _gradient_placements(ir: IR, inputs: Sequence[Any], position: int, along_mesh: list[list[Any]]) -> list[Any] | None:
    """Return the placements of an input's gradient. Each shard of a result adds a part to that of a replicated one."""
    if not (torch.is_grad_enabled() and inputs[position].requires_grad):
        return None
    constant = constant_outputs(ir, [each == position for each in range(len(inputs))])
    found = []
    for placement, of_outputs in zip(inputs[position].placements, along_mesh, strict=True):
        reached = {x.is_shard() for output, x in enumerate(of_outputs) if output not in constant}
        if placement.is_replicate() and len(reached) > 1:
            raise NotSupportedError(
                "a replicated DTensor that requires grad has both sharded and replicated results. "
                "Compute them in two calls."
            )
        found.append(Partial() if placement.is_replicate() and any(reached) else placement)
    return found


def _distributed(local: Any, mesh: Any, placements: Sequence[Any], shape: Shape) -> Any:
    strides = packed_strides(shape, [View(as_dtype(local.dtype), shape, local.stride())])
    return DTensor.from_local(local, mesh, placements, shape=torch.Size(shape), stride=strides)
