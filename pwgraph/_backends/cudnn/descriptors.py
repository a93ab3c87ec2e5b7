"""Builds a blueprint through libcudnn's descriptor API, for the modes and attributes that the frontend cannot name.

The numbers are those of `cudnn_graph.h`, which are fixed throughout cuDNN 9.
"""

import ctypes
import enum
import sys
import weakref
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

from pwgraph._backends.cudnn.blueprint import Blueprint, CudnnTensor, EnginePlan, Operation, Refusal, Role
from pwgraph._core.dtypes import CUDNN_NAME
from pwgraph._core.views import VECTOR_BYTES


class _Kind(enum.IntEnum):
    """`cudnnBackendDescriptorType_t`."""

    POINTWISE = 0
    ENGINE = 2
    ENGINE_CONFIG = 3
    HEURISTICS = 4
    PLAN = 5
    OPERATION = 13
    GRAPH = 15
    VARIANT_PACK = 16
    TENSOR = 17


class _Attribute(NamedTuple):
    name: int
    """`cudnnBackendAttributeName_t`."""
    type: int
    """`cudnnBackendAttributeType_t`."""
    ctype: Any


_HANDLE, _POINTER, _DESCRIPTOR = (0, ctypes.c_void_p), (6, ctypes.c_void_p), (15, ctypes.c_void_p)
_DATA_TYPE, _BOOLEAN, _INT64, _DOUBLE = (1, ctypes.c_int), (2, ctypes.c_bool), (3, ctypes.c_int64), (5, ctypes.c_double)

_MODE, _MATH_PRECISION = _Attribute(0, 14, ctypes.c_int), _Attribute(1, *_DATA_TYPE)
_MODE_ATTRIBUTES = {
    "lower_clip": _Attribute(3, *_DOUBLE),
    "upper_clip": _Attribute(4, *_DOUBLE),
    "negative_slope": _Attribute(5, *_DOUBLE),
    "elu_alpha": _Attribute(6, *_DOUBLE),
    "softplus_beta": _Attribute(7, *_DOUBLE),
    "swish_beta": _Attribute(8, *_DOUBLE),
    "axis": _Attribute(9, *_INT64),
}
_HEURISTICS_MODE = _Attribute(200, 8, ctypes.c_int)
_HEURISTICS_GRAPH, _HEURISTICS_RESULTS = _Attribute(201, *_DESCRIPTOR), _Attribute(202, *_DESCRIPTOR)
_CONFIG_ENGINE, _ENGINE_INDEX = _Attribute(300, *_DESCRIPTOR), _Attribute(1301, *_INT64)
_PLAN_HANDLE, _PLAN_CONFIG = _Attribute(400, *_HANDLE), _Attribute(401, *_DESCRIPTOR)
_PLAN_WORKSPACE = _Attribute(402, *_INT64)
_POINTWISE, _X, _B, _Y, _DX, _DY, _T = (_Attribute(name, *_DESCRIPTOR) for name in (750, 751, 752, 753, 756, 757, 758))
_GRAPH_HANDLE, _GRAPH_OPS = _Attribute(800, *_HANDLE), _Attribute(801, *_DESCRIPTOR)
_ALIGNMENT, _DIMS, _STRIDES, _UID = (_Attribute(name, *_INT64) for name in (900, 902, 903, 906))
_TENSOR_TYPE, _VIRTUAL, _BY_VALUE = _Attribute(901, *_DATA_TYPE), _Attribute(907, *_BOOLEAN), _Attribute(908, *_BOOLEAN)
_PACK_UIDS, _PACK_ADDRESSES = _Attribute(1000, *_INT64), _Attribute(1001, *_POINTER)
_PACK_WORKSPACE = _Attribute(1003, *_POINTER)

_TYPE_NUMBERS = {"FLOAT": 0, "DOUBLE": 1, "HALF": 2, "INT8": 3, "INT32": 4, "UINT8": 6, "BFLOAT16": 9, "INT64": 10}
_TYPE_NUMBERS |= {"BOOLEAN": 11, "FP8_E4M3": 12, "FP8_E5M2": 13}  # cudnnDataType_t
_HEURISTICS_A, _HEURISTICS_FALLBACK = 3, 2
_MAX_CONFIGS = 8


@cache
def library() -> ctypes.CDLL:
    """Return the libcudnn that is loaded already: the loader finds it by name."""
    loaded = ctypes.CDLL("cudnn64_9.dll" if sys.platform == "win32" else "libcudnn.so.9")
    pointer, whole = ctypes.c_void_p, ctypes.c_int
    loaded.cudnnBackendCreateDescriptor.argtypes = [whole, pointer]
    loaded.cudnnBackendDestroyDescriptor.argtypes = loaded.cudnnBackendFinalize.argtypes = [pointer]
    loaded.cudnnBackendSetAttribute.argtypes = [pointer, whole, whole, ctypes.c_int64, pointer]
    loaded.cudnnBackendGetAttribute.argtypes = [pointer, whole, whole, ctypes.c_int64, pointer, pointer]
    loaded.cudnnBackendExecute.argtypes = [pointer, pointer, pointer]
    loaded.cudnnGetErrorString.restype = ctypes.c_char_p
    loaded.cudnnGetVersion.restype = ctypes.c_size_t
    return loaded


def _check(status: int, doing: str) -> None:
    if status:
        raise RuntimeError(f"{library().cudnnGetErrorString(status).decode()} for {doing}")


class _Descriptor:
    """Owns one descriptor, and keeps alive those that it refers to."""

    def __init__(self, kind: _Kind, settings: dict[_Attribute, Any] | None = None) -> None:
        """Make a finalized descriptor from settings, or without them an empty one for cuDNN to fill."""
        self._what = f"the {kind.name.lower().replace('_', ' ')} descriptor"
        self._settings = settings
        self.pointer = ctypes.c_void_p()
        _check(library().cudnnBackendCreateDescriptor(kind, ctypes.byref(self.pointer)), self._what)
        weakref.finalize(self, library().cudnnBackendDestroyDescriptor, self.pointer).atexit = False
        if settings is not None:
            for attribute, value in settings.items():
                values = _array(attribute, value if isinstance(value, Sequence) else [value])
                status = library().cudnnBackendSetAttribute(self.pointer, *attribute[:2], len(values), values)
                _check(status, self._what)
            _check(library().cudnnBackendFinalize(self.pointer), self._what)

    def get(self, attribute: _Attribute, empties: Sequence[Any] = (0,)) -> list[Any]:
        """Return an attribute's values. Where they are descriptors, it fills those of `empties`, from the first."""
        values, count = _array(attribute, empties), ctypes.c_int64()
        get = library().cudnnBackendGetAttribute
        _check(get(self.pointer, *attribute[:2], len(values), ctypes.byref(count), values), self._what)
        return list(empties if attribute.type == _DESCRIPTOR[0] else values)[: count.value]


def _array(attribute: _Attribute, values: Sequence[Any]) -> Any:
    return (attribute.ctype * len(values))(*(x.pointer if isinstance(x, _Descriptor) else x for x in values))


def _tensor(uid: int, tensor: CudnnTensor) -> _Descriptor:
    settings = {
        _TENSOR_TYPE: _TYPE_NUMBERS[CUDNN_NAME[tensor.dtype]],
        _DIMS: tensor.dims,
        _STRIDES: tensor.strides,
        _UID: uid,
        _ALIGNMENT: VECTOR_BYTES,
        _VIRTUAL: tensor.role is Role.VIRTUAL,
        _BY_VALUE: tensor.role is Role.BY_VALUE,
    }
    return _Descriptor(_Kind.TENSOR, settings)


def _operation(op: Operation, tensors: list[_Descriptor]) -> _Descriptor:
    settings: dict[_Attribute, Any] = {_MODE: op.mode.cudnn, _MATH_PRECISION: _TYPE_NUMBERS[CUDNN_NAME[op.compute]]}
    settings |= {_MODE_ATTRIBUTES[name]: value for name, value in op.attributes}
    inputs, output = ((_DY, _X), _DX) if op.mode.is_backward else ((_X, _B, _T), _Y)
    ports = {port: tensors[index] for port, index in zip(inputs, op.operands, strict=False)}
    pointwise = _Descriptor(_Kind.POINTWISE, settings)
    return _Descriptor(_Kind.OPERATION, {_POINTWISE: pointwise, **ports, output: tensors[op.result]})


def operations(blueprint: Blueprint) -> list[_Descriptor]:
    """Return the blueprint's ops as descriptors. This much needs no GPU."""
    tensors = [_tensor(index + 1, tensor) for index, tensor in enumerate(blueprint.tensors)]
    return [_operation(op, tensors) for op in blueprint.ops]


def build(handle: int, blueprint: Blueprint, engine: int | None) -> EnginePlan:
    """Return the first plan that builds, of the given engine if there is one."""
    try:
        graph = _Descriptor(_Kind.GRAPH, {_GRAPH_OPS: operations(blueprint), _GRAPH_HANDLE: handle})
        plan, found = _build_first(handle, graph, engine)
        [workspace_bytes] = plan.get(_PLAN_WORKSPACE)
    except RuntimeError as error:
        raise Refusal(str(error)) from error
    uids = blueprint.pack_uids()

    def execute(addresses: Sequence[int], workspace: int, alive: object = graph) -> None:
        settings = {_PACK_UIDS: uids, _PACK_ADDRESSES: addresses, _PACK_WORKSPACE: workspace}
        pack = _Descriptor(_Kind.VARIANT_PACK, settings)
        _check(library().cudnnBackendExecute(handle, plan.pointer, pack.pointer), "the launch")

    return EnginePlan(found, workspace_bytes, execute)


def _build_first(handle: int, graph: _Descriptor, engine: int | None) -> tuple[_Descriptor, int]:
    failure = "no engine takes it"
    for mode in (_HEURISTICS_A, _HEURISTICS_FALLBACK):
        try:
            heuristics = _Descriptor(_Kind.HEURISTICS, {_HEURISTICS_GRAPH: graph, _HEURISTICS_MODE: mode})
            empties = [_Descriptor(_Kind.ENGINE_CONFIG) for _ in range(_MAX_CONFIGS)]
            configs = heuristics.get(_HEURISTICS_RESULTS, empties)
        except RuntimeError as error:
            failure, configs = f"no engine takes it ({error})", []
        for config in configs:
            [found] = config.get(_CONFIG_ENGINE, [_Descriptor(_Kind.ENGINE)])[0].get(_ENGINE_INDEX)
            if engine in (None, found):
                try:
                    return _Descriptor(_Kind.PLAN, {_PLAN_HANDLE: handle, _PLAN_CONFIG: config}), found
                except RuntimeError as error:
                    failure = f"no engine takes it ({error})"
    raise Refusal(failure)
