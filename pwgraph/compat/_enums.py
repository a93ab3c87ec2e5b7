"""The frontend's enums, and the passage between its types and ours."""

import enum

from pwgraph._core.dtypes import DataType, TypeLike, optional_dtype
from pwgraph.compat._errors import cudnnGraphNotSupportedError


class _Enum(enum.Enum):
    def __int__(self) -> int:
        return int(self.value)


class data_type(_Enum):
    """A dtype. The vectorised ones, and those of fewer than 8 bits, are named but cannot be run."""

    NOT_SET = 0
    FLOAT = 1
    DOUBLE = 2
    HALF = 3
    INT8 = 4
    INT32 = 5
    INT8x4 = 6
    UINT8 = 7
    UINT8x4 = 8
    INT8x32 = 9
    BFLOAT16 = 10
    INT64 = 11
    BOOLEAN = 12
    BYTE_BOOLEAN = 13
    FP8_E4M3 = 14
    FP8_E5M2 = 15
    FAST_FLOAT_FOR_FP8 = 16
    FP8_E8M0 = 17
    FP8_E5M3 = 18
    FP4_E2M1 = 19
    INT4 = 20
    UINT32 = 23


class heur_mode(_Enum):
    """cuDNN's heuristics. Every one leads to the same plan here."""

    A = 0
    B = 1
    FALLBACK = 2
    OPENSOURCE = 3


class build_plan_policy(_Enum):
    """Which plans cuDNN builds. There is one here."""

    HEURISTICS_CHOICE = 0
    ALL = 1


class reduction_mode(_Enum):
    """How `reduction` combines elements."""

    NOT_SET = 0
    ADD = 1
    MUL = 2
    MIN = 3
    MAX = 4
    AMAX = 5
    AVG = 6
    NORM1 = 7
    NORM2 = 8
    MUL_NO_ZEROS = 9


class norm_forward_phase(_Enum):
    """Whether a norm also gives its statistics, which it does in training."""

    NOT_SET = 0
    INFERENCE = 1
    TRAINING = 2


class scalar_type(_Enum):
    """How cuDNN passes a `tensor_scalar`. The results are the same."""

    RUNTIME_PARAM = 0
    COMPILE_TIME_CONST = 1


class tensor_reordering(_Enum):
    """Layouts that strides do not describe. Only `NONE` can be run."""

    NONE = 0
    INT8x32 = 1
    F16x16 = 2
    F8_128x4 = 3


class behavior_note(_Enum):
    """What cuDNN filters its engines by."""

    RUNTIME_COMPILATION = 1
    REQUIRES_FILTER_INT8x32_REORDER = 2
    REQUIRES_BIAS_INT8x32_REORDER = 3
    SUPPORTS_CUDA_GRAPH_NATIVE_API = 4
    CUBLASLT_DEPENDENCY = 5


class numerical_note(_Enum):
    """What cuDNN filters its engines by."""

    TENSOR_CORE = 1
    DOWN_CONVERT_INPUTS = 2
    REDUCED_PRECISION_REDUCTION = 3
    FFT = 4
    NONDETERMINISTIC = 5
    WINOGRAD = 6
    WINOGRAD_TILE_4x4 = 7
    WINOGRAD_TILE_6x6 = 8
    WINOGRAD_TILE_13x13 = 9
    STRICT_NAN_PROP = 10
    FULL_PRECISION_MATH = 11
    BATCH_INVARIANT = 1000


_THEIRS = {DataType[t.name]: t for t in data_type if t.name in DataType.__members__}
_OURS = {theirs: ours for ours, theirs in _THEIRS.items()} | {
    data_type.BYTE_BOOLEAN: DataType.BOOL,
    data_type.FAST_FLOAT_FOR_FP8: DataType.FLOAT32,
}


def as_cudnn_type(given: TypeLike) -> data_type:
    """Return the member for a member, None, or a NumPy, torch or pwgraph dtype."""
    if isinstance(given, data_type):
        return given
    found = optional_dtype(given)
    if found is not None and found not in _THEIRS:
        raise cudnnGraphNotSupportedError(f"cuDNN has no {found}. Use pwgraph.Graph, which does.")
    return data_type.NOT_SET if found is None else _THEIRS[found]


def as_our_type(given: data_type, owner: str) -> DataType:
    if given not in _OURS:
        raise cudnnGraphNotSupportedError(f"{owner} is {given.name}, which pwgraph does not have.")
    return _OURS[given]


def first_set(*types: data_type) -> data_type:
    return next((found for found in types if found is not data_type.NOT_SET), data_type.NOT_SET)
