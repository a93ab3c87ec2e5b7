"""`Graph`: the frontend's `with` block, whose ops take arrays and whose calls allocate the outputs."""

import inspect
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self

from pwgraph._adapters import dlpack
from pwgraph._adapters.numpy import ADAPTER as NUMPY
from pwgraph._core.errors import GraphError
from pwgraph._core.views import HOST, View
from pwgraph._runtime import is_array
from pwgraph._runtime.operands import examine_array
from pwgraph.compat._enums import as_our_type, heur_mode
from pwgraph.compat._handles import Handle
from pwgraph.compat._methods import Methods
from pwgraph.compat._pygraph import pygraph
from pwgraph.compat._reductions import Reductions
from pwgraph.compat._tensor import Tensor


def _names(tensors: Sequence[Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]


class Graph:
    """Records ops inside a `with` block, builds the graph on leaving it, and is then called like a function.

    `inputs` and `outputs` give the order of a call's arguments and results. Each entry is a tensor, a name, a uid, an
    array that an op was given, or `"node::parameter"`. Other keywords go to `pygraph`. With `handle="auto"` or none,
    work runs on the arrays' current stream.
    """

    def __init__(
        self,
        *,
        handle: Handle | str | None = None,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Any] | None = None,
        heuristics: Sequence[heur_mode] | None = None,
        workspace_alloc: bool = True,
        **kwargs: Any,
    ) -> None:
        self._graph = pygraph(handle=None if isinstance(handle, str) else handle, **kwargs)
        self._arrays: dict[int, tuple[object, Tensor]] = {}
        self._parameters: dict[str, Tensor] = {}
        self._inputs: list[Tensor] = []
        self._outputs: list[Tensor] = []
        self.set_io_tuples(inputs or [], outputs or [])

    def __enter__(self) -> Self:
        self._graph._registry.check_open("enter the block again")
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if kind is None:
            self._graph.build()
            if any(self._order):
                self.set_io_tuples(*self._order)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        found = getattr(self._graph, name)
        if not hasattr(Methods, name) and not hasattr(Reductions, name):
            return found

        def op(*arguments: Any, **named: Any) -> Any:
            named = {key: self._declared(x) for key, x in named.items()}
            declared, keys = list(map(self._declared, arguments)), list(inspect.signature(found).parameters)
            result = found(*declared, **named)
            node = self._graph._nodes[result[0] if isinstance(result, list) else result]
            given = dict(zip(keys, declared, strict=False)) | named
            operands = node.operands if hasattr(Methods, name) else [given.get(key) for key in keys]
            for position, tensor in enumerate(operands):
                if isinstance(tensor, Tensor):
                    self._parameters |= {f"{node.name}::{keys[position]}": tensor, f"{node.name}::{position}": tensor}
            return result

        return op

    def set_io_tuples(self, inputs: Sequence[Any], outputs: Sequence[Any]) -> None:
        """Give the order of a call's arguments and results."""
        if not isinstance(inputs, list | tuple) or not isinstance(outputs, list | tuple):
            raise GraphError("inputs and outputs must be lists or tuples.")
        self._order = inputs, outputs
        if self._graph._executable is not None:
            found = [list(map(self._find, keys)) for keys in self._order]
            for tensors, is_output in zip(found, (False, True), strict=True):
                wanted, role = self._ports(is_output), "outputs" if is_output else "inputs"
                if sorted(x.uid for x in tensors) != sorted(x.uid for x in wanted):
                    raise GraphError(f"expected the {role} {_names(wanted)}, each once, got {_names(tensors)}.")
            self._inputs, self._outputs = found

    def __call__(self, *arguments: Any, handle: Handle | None = None, workspace: object = None) -> Any:
        """Return the output, or a list of several, for arrays in order. Add the missing outputs to a dict."""
        if self._graph._executable is None:
            raise RuntimeError("the graph can be called once its `with` block has ended.")
        if len(arguments) == 1 and isinstance(arguments[0], dict):
            given = arguments[0]
            pack = {self._find(key): value for key, value in given.items()}
            fresh = self._run(pack, handle)
            given.update({tensor.name: array for tensor, array in fresh.items()})
            return given
        if not self._outputs:
            raise GraphError("the order of the arguments is not known. Call set_io_tuples(), or pass a dict.")
        if len(arguments) != len(self._inputs):
            raise GraphError(f"expected an argument for each of {_names(self._inputs)}, got {len(arguments)}.")
        fresh = self._run(dict(zip(self._inputs, arguments, strict=True)), handle)
        results = [fresh[tensor] for tensor in self._outputs]
        return results[0] if len(results) == 1 else results

    def _run(self, pack: dict[Tensor, Any], handle: Handle | None) -> dict[Tensor, Any]:
        """Run, and return the outputs that were allocated, in the library and on the device of the buffers."""
        given = [examine_array(repr(t.name), dlpack.imported(x, repr(t.name))) for t, x in pack.items() if is_array(x)]
        like = max(given, key=lambda x: (x.view.device != HOST, x.adapter is not NUMPY), default=None)
        adapter, device = (like.adapter, like.view.device) if like else (NUMPY, HOST)
        fresh = {
            t: adapter.allocator(View(as_our_type(t.data_type, t.name), tuple(t.dim), tuple(t.stride), device))()
            for t in self._ports(is_output=True)
            if t not in pack
        }
        self._graph.execute(pack | fresh, None, handle)
        return fresh

    def _ports(self, is_output: bool) -> list[Tensor]:
        assert self._graph._executable is not None
        ports, tensors = self._graph._executable.ports, self._graph._registry.by_uid
        return [tensors[uid] for uid, port in ports.items() if port.is_output == is_output and not port.is_embedded]

    def _declared(self, argument: object) -> object:
        """Return the tensor for an array, and any other argument as it is."""
        if not hasattr(argument, "__dlpack__"):
            return argument
        if id(argument) not in self._arrays:
            self._arrays[id(argument)] = argument, self._graph.tensor_like(argument)
        return self._arrays[id(argument)][1]

    def _find(self, key: object) -> Tensor:
        if isinstance(key, str) and key in self._parameters:
            return self._parameters[key]
        if id(key) in self._arrays:
            return self._arrays[id(key)][1]
        uid = self._graph._uid(key) if isinstance(key, str | int | Tensor) else None
        if uid not in self._graph._registry.by_uid:
            raise GraphError(f"the graph has no tensor for {key if uid is not None else type(key).__name__}.")
        return self._graph._registry.by_uid[uid]
