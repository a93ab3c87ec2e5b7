"""What a mode's record holds: its ports, attributes, type rule and accuracy."""

import enum
from collections.abc import Callable
from dataclasses import dataclass

from pwgraph._dtypes import Array, Kind
from pwgraph._modes.derivatives import RULES, Rule


@dataclass(frozen=True)
class TypeRule:
    """How a mode's types follow from its operands'."""

    kinds: frozenset[Kind]
    """The kinds of type that it can compute in."""
    wants_float: bool = False
    """Integer operands go to float64, unless a compute type is declared."""
    boolean: bool = False
    """The result is a truth value."""
    truth_ports: frozenset[int] = frozenset()
    """Operands that are only tested against zero, in their own type."""
    by_value: bool = False
    """A Python number too large for the compute type is compared by value, not refused."""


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


class Accuracy(enum.Enum):
    """A class of the contract: the bound in ulp for float32 and float64, and how that bound is read."""

    EXACT = (0, "")
    FUNCTION = (4, "")
    LOG_SUM = (4, "the ulp is that of the larger of the result and the larger operand")
    ACTIVATION = (8, "")
    GATED = (8, "8 + 2x² - x³/4 below x = -1; an error of 128 times the smallest normal number also passes")
    SLOPE = (12, "while the derivative is a normal number")
    GATED_SLOPE = (8, "the ulp is that of the larger of the result and the gradient")

    def __init__(self, ulps: int, note: str) -> None:
        self.ulps = ulps
        self.note = note


@dataclass(frozen=True)
class Attribute:
    """A constant of a node."""

    name: str
    cudnn_field: str
    """Its name in cuDNN's JSON, which `Graph.pointwise` takes too."""
    default: float | None
    """None where it must be given."""
    infinite_ok: bool = False
    zero_ok: bool = True
    is_axis: bool = False


@dataclass(frozen=True, eq=False)
class Record:
    """All that pwgraph knows about one mode."""

    function: str
    """The name of its `Graph` method, and of its function in the C++ op library."""
    ports: tuple[str, ...]
    rule: TypeRule
    reference: Callable[..., Array]
    """The definition in NumPy. It takes the operands, then the attributes' values."""
    accuracy: Accuracy = Accuracy.EXACT
    attributes: tuple[Attribute, ...] = ()
    cudnn: int | None = None
    """The value of CUDNN_POINTWISE_<name>, where cuDNN has the mode."""
    narrow: bool = False
    """Both functions take 16-bit floats as they are; the others get them widened to float32."""
    bare_rule: TypeRule | None = None
    """With no attribute set the mode is a simpler function, with this rule."""

    @property
    def exact(self) -> bool:
        return self.accuracy is Accuracy.EXACT

    @property
    def derivative(self) -> Rule | None:
        """None where the result is never a float."""
        return None if self.rule.boolean or Kind.FLOAT not in self.rule.kinds else RULES[self.function]
