"""Builds a blueprint through `nvidia-cudnn-frontend`."""

import atexit
import re
import weakref
from collections.abc import Sequence
from typing import Any

from pwgraph._backends.cudnn.blueprint import Blueprint, EnginePlan, Refusal, Role
from pwgraph._core.dtypes import CUDNN_NAME

_WITHOUT_KEYWORD = frozenset({"elu_alpha", "softplus_beta"})
_LONGEST_MESSAGE = 240


def can_name(cudnn: Any, blueprint: Blueprint) -> bool:
    """Return whether this release of the frontend has a method for every mode, and a keyword for every attribute."""
    return all(
        hasattr(cudnn.pygraph, op.mode.function) and _WITHOUT_KEYWORD.isdisjoint(dict(op.attributes))
        for op in blueprint.ops
    )


def describe(cudnn: Any, handle: Any, blueprint: Blueprint) -> Any:
    """Return the blueprint as a `cudnn.pygraph`."""
    types = {ours: getattr(cudnn.data_type, theirs) for ours, theirs in CUDNN_NAME.items()}
    graph = cudnn.pygraph(name="pwgraph", handle=handle)
    made = {
        index: graph.tensor(
            dim=list(dims),
            stride=list(strides),
            data_type=types[dtype],
            is_pass_by_value=role is Role.BY_VALUE,
            name=f"t{index + 1}",
            uid=index + 1,
        )
        for index, (role, dtype, dims, strides) in enumerate(blueprint.tensors)
        if role in (Role.INPUT, Role.BY_VALUE)
    }
    for op in blueprint.ops:
        role, dtype, dims, strides = blueprint.tensors[op.result]
        method = getattr(graph, op.mode.function)
        result = method(*(made[x] for x in op.operands), compute_data_type=types[op.compute], **dict(op.attributes))
        result.set_data_type(types[dtype]).set_dim(list(dims)).set_stride(list(strides))
        made[op.result] = result.set_output(role is Role.OUTPUT).set_uid(op.result + 1)
    return graph


def build(cudnn: Any, handle: Any, blueprint: Blueprint, engine: int | None) -> EnginePlan:
    """Return the first plan that builds, of the given engine if there is one."""
    try:
        graph = describe(cudnn, handle, blueprint)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        graph.check_support()
        index, found = _build_first(cudnn, graph, engine)
        workspace_bytes = graph.get_workspace_size_plan_at_index(index)
    except (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError) as error:
        raise Refusal(gist(str(error))) from error
    return EnginePlan(found, workspace_bytes, _Built(graph, index, handle, blueprint.pack_uids()))


class _Built:
    """Runs a built graph."""

    def __init__(self, graph: Any, index: int, handle: Any, uids: list[int]) -> None:
        self._graph, self._index, self._handle, self._uids = graph, index, handle, uids
        # Given raw addresses, the public call spends several times longer in Python than the launch takes.
        self._direct = getattr(getattr(graph, "_lowered_graph", None), "_execute", None)
        _ALIVE.add(self)

    def __call__(self, addresses: Sequence[int], workspace: int) -> None:
        pack = dict(zip(self._uids, addresses, strict=True))
        if self._direct:
            self._direct(pack, workspace, self._handle.backend_handle)
        else:
            self._graph.execute_plan_at_index(pack, workspace, self._index, handle=self._handle)

    def release(self) -> None:
        self._graph = self._direct = None


_ALIVE: weakref.WeakSet[_Built] = weakref.WeakSet()


@atexit.register
def _release_all() -> None:
    """Release every graph, as the frontend reports a leak for those that outlive the interpreter."""
    for built in list(_ALIVE):
        built.release()


def _build_first(cudnn: Any, graph: Any, engine: int | None) -> tuple[int, int]:
    failure = "only an engine that the probe has not tried takes this layout"
    for index in range(graph.get_execution_plan_count()):
        found = graph.get_engine_and_knobs_at_index(index)[0]
        if engine in (None, found):
            try:
                graph.build_plan_at_index(index)
            except cudnn.cudnnGraphNotSupportedError as error:
                failure = gist(str(error))
            else:
                return index, found
    raise Refusal(failure)


def gist(message: str) -> str:
    """Return the start of a library's message. cuDNN's lists every engine's objections, the most telling first."""
    line = re.sub(r"\s+", " ", message).strip()
    if first := re.search(r"(CUDNN_STATUS_\w+); Reason: (.*?)(?: at: | Warning: | \{|$)", line):
        line = f"{first[1]}: {first[2]}"
    return line if len(line) <= _LONGEST_MESSAGE else f"{line[:_LONGEST_MESSAGE]}..."
