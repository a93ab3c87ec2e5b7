"""What a row of the op table holds."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from pwgraph._core.dtypes import Array, Kind
from pwgraph._core.errors import GraphError, suggestion
from pwgraph._core.shapes import SymbolicShape

Attributes: TypeAlias = tuple[tuple[str, Any], ...]
"""The attributes that are set on a node, by name, in the order of its op's row: each a `Number`, or an `IndexMap`."""
Derivative: TypeAlias = Callable[..., tuple[Any, ...]]
"""A rule as `derivatives.py` describes it."""


@dataclass(frozen=True)
class TypeRule:
    """How an op's dtypes follow from those of its operands."""

    kinds: frozenset[Kind]
    """The kinds of dtype that it can compute in."""
    wants_float: bool = False
    """Integer operands are converted to a float, unless a compute type is declared."""
    boolean: bool = False
    """The result is a truth value."""
    truth_ports: frozenset[int] = frozenset()
    """The operands that are only tested against zero, and take no part in promotion."""
    by_value: bool = False
    """A Python number that is too large for the compute type is compared by its value, and not refused."""


ANY = TypeRule(frozenset(Kind))
NUMBER = TypeRule(frozenset({Kind.INTEGER, Kind.FLOAT}))
FLOAT = TypeRule(frozenset({Kind.FLOAT}), wants_float=True)
QUOTIENT = TypeRule(NUMBER.kinds, wants_float=True)
INTEGER = TypeRule(frozenset({Kind.INTEGER}))
BITS = TypeRule(frozenset({Kind.BOOL, Kind.INTEGER}))
PREDICATE = TypeRule(ANY.kinds, boolean=True)
COMPARISON = TypeRule(ANY.kinds, boolean=True, by_value=True)
LOGICAL = TypeRule(ANY.kinds, boolean=True, truth_ports=frozenset({0, 1}))
SELECTION = TypeRule(ANY.kinds, truth_ports=frozenset({2}))


@dataclass(frozen=True, eq=False)
class Accuracy:
    """A class of the numerical contract: the largest error in float32 and float64, and how that bound is read."""

    max_ulp: int
    note: str = ""


EXACT = Accuracy(0)
FAITHFUL = Accuracy(1)
FUNCTION = Accuracy(2)
SPECIAL_FUNCTION = Accuracy(4)
LOG_SUM = Accuracy(2, "the ulp is that of the larger of the result and the larger operand")
ACTIVATION = Accuracy(8)
GATED = Accuracy(
    8, "for x below -1 the bound is 8 + 2x² - x³/4, or 128 times the smallest normal number if that is more"
)
SLOPE = Accuracy(12, "while the derivative is a normal number")
GATED_SLOPE = Accuracy(8, "the ulp is that of the larger of the result and the gradient")


@dataclass(frozen=True)
class Attribute:
    """A constant of a node."""

    name: str
    cudnn_field: str
    """Its name in cuDNN's JSON, which `Graph.pointwise` takes too."""
    default: float | None
    """None if it must be given."""
    infinite_ok: bool = False
    zero_ok: bool = True
    is_axis: bool = False


BY_NAME: dict[str, "Op"] = {}
"""Every op, in the order of the table."""


def _no_reference(*operands: Any) -> Array:
    raise NotImplementedError("an internal op is lowered or evaluated by each backend itself")


@dataclass(frozen=True, eq=False, repr=False)
class Op:
    """All that pwgraph knows about one op. Making one adds it to `BY_NAME`."""

    name: str
    """In capitals. For a mode, it is the member of `PointwiseMode`."""
    doc: str
    """What it computes. `{0}` and `{1}` stand for the operands, which each interface names in its own way."""
    ports: tuple[str, ...] = ()
    rule: TypeRule = ANY
    reference: Callable[..., Array] = _no_reference
    """The definition in NumPy. It takes the operands, and then the values of the attributes."""
    derivative: Derivative | None = None
    """None if the derivative is zero wherever it exists."""
    accuracy: Accuracy = EXACT
    attributes: tuple[Attribute, ...] = ()
    shape_rule: Callable[[Sequence[SymbolicShape], Any], SymbolicShape] | None = None
    """It takes the operands' shapes and the node's attribute. A pointwise op broadcasts, and has None."""
    is_reduction: bool = False
    """It combines the elements along its axes, which keep the size 1. See `reductions.py` for its definition."""
    bare_rule: TypeRule | None = None
    """The type rule of the simpler function that the op is when no attribute is set."""
    narrow: bool = False
    """Its NumPy and C++ functions take 16-bit floats as they are. Others get them widened to float32."""
    cudnn: int | None = None
    """The value of CUDNN_POINTWISE_<name>, if cuDNN has the op."""
    public: str | None = None
    """Its names in `pwgraph.*`, parted by spaces, which follow the Array API standard. None stands for `function`."""
    numpy: str | None = None
    """The NumPy and SciPy ufuncs that are this op, in the same form."""
    torch: str | None = None
    """The torch functions that are this op, in the same form. torch also takes the names in `numpy`."""
    since: int = 1
    """The first version of the file format that has it."""

    def __post_init__(self) -> None:
        BY_NAME[self.name] = self

    @property
    def function(self) -> str:
        """The name of its method on `Graph` and of its function in C++."""
        return self.name.lower().removesuffix("_fwd").replace("_bwd", "_backward")

    @property
    def is_mode(self) -> bool:
        """Whether it is a member of `PointwiseMode`."""
        return self.reference is not _no_reference and not self.is_reduction

    @property
    def exact(self) -> bool:
        return self.accuracy is EXACT

    @property
    def is_backward(self) -> bool:
        """Whether it multiplies a gradient by the derivative of an activation."""
        return self.ports[:1] == ("loss",)

    def spellings(self, names: str | None) -> list[str]:
        """Return the names in `public`, `numpy` or `torch`. Only modes have any, and backward modes have none."""
        return names.split() if names is not None else [self.function] if self.is_mode and not self.is_backward else []

    def type_rule(self, attributes: Attributes) -> TypeRule:
        return self.bare_rule if self.bare_rule and not attributes else self.rule

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


def _named(name: str) -> Op:
    return BY_NAME[name]


_REDUCTIONS = frozenset({"SUM", "MEAN", "AVG", "PROD", "AMAX", "NORM1", "NORM2", "MUL_NO_ZEROS", "REDUCTION"})


class ModeEnum(enum.Enum):
    """The behaviour of `PointwiseMode`, whose members are generated from the table."""

    __hash__ = object.__hash__  # Enum's own is written in Python, and modes are hashed for every new graph.

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"PointwiseMode.{self.name}"

    @classmethod
    def _missing_(cls, value: object) -> Any:
        name = str(value).upper()
        known = {BY_NAME[mode.name].function.upper(): mode for mode in cls} | dict(cls.__members__)
        if name in known:
            return known[name]
        if name in _REDUCTIONS:
            raise GraphError(
                f"{value!r} is not pointwise. Use Graph.reduction, or in a file a node with 'reduction' for 'mode'."
            )
        if name == "MATMUL":
            raise GraphError(f"{value!r} is not pointwise, and matrix products are out of scope.")
        raise GraphError(f"unknown mode {value!r}.{suggestion(name, known)}")
