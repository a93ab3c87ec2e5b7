"""What the tests of graph files share."""

import json
from pathlib import Path

import numpy as np
import pytest

from pwgraph import DataType, FormatError, Graph

ROOT = Path(__file__).parents[3]
SAMPLES = sorted((ROOT / "samples").glob("*.json"))
VERSION_FIXTURES = sorted((ROOT / "tests" / "data" / "format_versions").glob("*/*.json"))
CUDNN_FOLDER = ROOT / "tests" / "data" / "cudnn_json"
CUDNN_INDEX = json.loads((CUDNN_FOLDER / "index.json").read_text())
CUDNN_LOADING = [entry for entry in CUDNN_INDEX if entry["expect"] == "load"]


def program_of(graph):
    """Programs compare by bits."""
    return graph._frozen().program


def outputs_of(graph, pack=None):
    names, results = graph.compile().output_names, graph.execute(pack, backend="numpy")
    return dict(zip(names, results if len(names) > 1 else [results], strict=True))


def refusal(document):
    """The message with which a text, or a value as JSON, is refused."""
    with pytest.raises(FormatError) as caught:
        Graph.from_json(document if isinstance(document, str | bytes) else json.dumps(document))
    return str(caught.value)


def cudnn_document(name):
    return json.loads((CUDNN_FOLDER / f"{name}.json").read_text())


def cudnn_inputs(entry):
    """Data for an entry of the index: no zero divisors, and clear of the tails where the modes' bounds widen."""
    rng, arrays = np.random.default_rng(0), {}
    for given in entry["inputs"]:
        name, dim = given["data_type"], given["dim"]
        values = rng.choice([-1, 1], dim) * (rng.integers(1, 50, dim) if "int" in name else rng.uniform(0.01, 3, dim))
        arrays[given["name"]] = values > 0 if name == "bool" else values.astype(DataType(name).numpy)
    return arrays
