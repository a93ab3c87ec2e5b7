"""The JSON of cuDNN's frontend: form "1.0", which releases up to 1.26 use, and form "2.0"."""

from pwgraph._graph.formats.cudnn.models import VERSIONS
from pwgraph._graph.formats.cudnn.reader import read, recognises
from pwgraph._graph.formats.cudnn.writer import write

__all__ = ["VERSIONS", "read", "recognises", "write"]
