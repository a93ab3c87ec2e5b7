"""The typed program: what a backend is asked to run. It holds no name, size or address."""

from typing import NamedTuple, TypeAlias

from pwgraph._dtypes import DataType
from pwgraph._modes import RECORDS, PointwiseMode


class Load(NamedTuple):
    """The elements of an input array."""

    data_type: DataType
    slot: int


class Scalar(NamedTuple):
    """A number that comes with each call."""

    data_type: DataType
    slot: int


class Constant(NamedTuple):
    """A number that is fixed with the graph, as its bits."""

    data_type: DataType
    word: int


class Index(NamedTuple):
    """Each element's position along one axis of this value's shape, counted in int64."""

    data_type: DataType
    axis: int


class Step(NamedTuple):
    """A node: it converts its operands, applies its mode, and converts the result to `data_type`."""

    data_type: DataType
    mode: PointwiseMode
    operands: tuple[int, ...]
    compute: DataType
    attributes: tuple[float, ...] = ()
    """Every attribute of the mode, rounded to its type; none for a bare RELU."""

    def operand_type(self, port: int) -> DataType:
        """What the operand at a port is converted to."""
        return DataType.BOOL if port in RECORDS[self.mode].rule.truth_ports else self.compute

    @property
    def natural_type(self) -> DataType:
        """The type of the result before it is converted to `data_type`."""
        return DataType.BOOL if RECORDS[self.mode].rule.boolean else self.compute


Value: TypeAlias = Load | Scalar | Constant | Index | Step


class TypedProgram(NamedTuple):
    """Each value reads only earlier ones, and some output needs each. Values of different classes can compare equal."""

    values: tuple[Value, ...]
    outputs: tuple[int, ...]
    fast_math: bool = False

    def last_readers(self) -> list[int]:
        """For each value, the last one that reads it; itself if none does."""
        last = list(range(len(self.values)))
        for index, value in enumerate(self.values):
            if isinstance(value, Step):
                for operand in value.operands:
                    last[operand] = index
        return last
