"""The modes: one record each, with its definition in NumPy."""

from pwgraph._modes.evaluate import evaluate
from pwgraph._modes.record import Accuracy, Attribute, Record, TypeRule
from pwgraph._modes.table import RECORDS, PointwiseMode

__all__ = ["RECORDS", "Accuracy", "Attribute", "PointwiseMode", "Record", "TypeRule", "evaluate"]
