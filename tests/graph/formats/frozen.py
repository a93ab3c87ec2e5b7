"""Graph files that every release must open, with the results that they must give. `freeze` adds one."""

import hashlib
import json

import numpy as np

from pwgraph import DataType, Graph
from tests.graph.formats.support import ROOT, outputs_of

FOLDER = ROOT / "tests" / "data" / "format_versions"
DIGEST_FILE = FOLDER / "digests.txt"
GRAPHS = {
    path.relative_to(FOLDER).as_posix(): path
    for path in sorted(FOLDER.rglob("*.json"))
    if path.parent.name != "results"
}


def results_file(path):
    return path.parent / "results" / path.name


def digest_of(path):
    """Return the digest of a file together with its results."""
    text = path.read_bytes() + results_file(path).read_bytes()
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:32]


def inputs_and_outputs(path):
    """They are held as bits, so that no reader of decimals stands between them and the test."""
    document = json.loads(results_file(path).read_bytes())
    return [{name: _array(*held) for name, held in document[side].items()} for side in ("inputs", "outputs")]


def freeze(path, inputs):
    """Record what a new file gives for these arrays, by name. It never replaces a record."""
    sides = {"inputs": inputs, "outputs": outputs_of(Graph.load(path), inputs)}
    blocks = {
        side: ",".join(f"\n    {json.dumps(name)}: {json.dumps(_held(array))}" for name, array in arrays.items())
        for side, arrays in sides.items()
    }
    with results_file(path).open("x") as file:
        file.write("{\n" + ",\n".join(f'  "{side}": {{{block}\n  }}' for side, block in blocks.items()) + "\n}\n")
    with DIGEST_FILE.open("a") as file:
        file.write(f"{path.relative_to(FOLDER).as_posix()} {digest_of(path)}\n")


def _held(array):
    words = array.ravel().view(f"u{array.itemsize}").tolist()
    return array.dtype.name, array.shape, " ".join(f"{word:x}" for word in words)


def _array(name, shape, words):
    element = DataType(name)
    return (
        np.array([int(word, 16) for word in words.split()], f"u{element.itemsize}").view(element.numpy).reshape(shape)
    )
