"""Spells graph files as people write them, for the tests of reading, of the schema and of the command line."""

import json

CLEAN = """{
  "format_version": 1,
  "inputs": [{"name": "größe", "data_type": "float32", "dim": [null, 2]}, "周期"],
  "nodes": [
    {"mode": "ADD", "inputs": ["größe", 0.5], "output": "shifted"},
    {"mode": "FLOOR_MOD", "inputs": ["shifted", "周期"], "output": "turned"},
    {"mode": "RELU_FWD", "inputs": ["turned"], "output": "y", "attributes": {"upper_clip": 6.5}}
  ],
  "outputs": ["y"]
}
"""


def changed(old, new):
    assert old in CLEAN
    return CLEAN.replace(old, new, 1)


def with_nodes_reversed():
    document = json.loads(CLEAN)
    return json.dumps({**document, "nodes": document["nodes"][::-1]})


SAME = {
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "escaped, on one line": json.dumps(json.loads(CLEAN)),
    "sorted keys": json.dumps(json.loads(CLEAN), sort_keys=True, indent="\t"),
    "reversed keys": json.dumps(json.loads(CLEAN, object_pairs_hook=lambda pairs: dict(pairs[::-1]))),
    "every number with a point": json.dumps(json.loads(CLEAN, parse_int=float)),
    "nodes out of order": with_nodes_reversed(),
    "mode in lower case": changed("FLOOR_MOD", "floor_mod"),
    "method name": changed("RELU_FWD", "relu"),
    "cudnn type": changed("float32", "FLOAT"),
    "short type": changed("float32", "f32"),
    "cudnn attribute": changed("upper_clip", "relu_upper_clip"),
    "schema": changed("{", '{"$schema": "nowhere.json",'),
    "nulls": changed("{", '{"name": null, "io_data_type": null,'),
    "no version": changed('"format_version": 1,', ""),
    "no outputs": changed(',\n  "outputs": ["y"]', ""),
    "tensors as objects": changed('"output": "y"', '"output": {"name": "y"}'),
}


def without_an_inputs_list(operand):
    nodes = [
        {"mode": "ADD", "inputs": ["degrees", "offset_1"], "output": "shifted"},
        {"mode": "FLOOR_MOD", "inputs": [operand, 360], "output": "wrapped"},
    ]
    return json.dumps({"nodes": nodes})
