"""Writes the page of modes and the newest JSON Schema, and freezes a graph file for each mode that has none."""

import json

import numpy as np

from pwgraph import Graph
from pwgraph._graph.formats.native.models import FORMAT_VERSION
from pwgraph._graph.formats.native.schema import schema_text
from pwgraph._ops import OPS
from tests.docs.pages import ROOT
from tests.generated.modes_page import page_text
from tests.graph.formats.frozen import FOLDER, GRAPHS, freeze

DOCUMENTS = {
    ROOT / "docs" / "modes.md": page_text,
    ROOT / "schemas" / f"graph-{FORMAT_VERSION}.schema.json": schema_text,
}
SAMPLE = np.float32([-27, -0.75, -0.0, 0.3, 0.9, 1, 8, 1e10, np.inf, np.nan])


def freeze_new_modes():
    saved = [json.loads(path.read_bytes()) for name, path in GRAPHS.items() if "/saved_" in name]
    frozen = {node.get("mode") for graph in saved for node in graph["nodes"]}
    for mode, op in OPS.items():
        if mode.name not in frozen:
            graph, path = Graph(), FOLDER / f"v{op.since}" / f"saved_{op.function}.json"
            graph.pointwise(mode, *[graph.tensor(name=port) for port in op.ports])
            (path.parent / "results").mkdir(parents=True, exist_ok=True)
            graph.save(path)
            freeze(path, {port: np.roll(SAMPLE, shift) for shift, port in enumerate(op.ports)})


if __name__ == "__main__":
    for path, text in DOCUMENTS.items():
        path.write_text(text(), "utf-8")
    freeze_new_modes()
