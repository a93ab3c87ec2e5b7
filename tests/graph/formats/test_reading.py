"""Files as people save them load alike; wrong ones are refused with the place and the fix."""

import json
import math
import random

import numpy as np
import pytest

from pwgraph import FormatError, Graph, GraphError
from tests.graph.formats.support import program_of, refusal
from tests.support.bits import assert_same_bits
from tests.support.documents import CLEAN, SAME, changed, without_an_inputs_list


@pytest.mark.parametrize("variant", SAME)
def test_a_variant_loads_as_the_clean_file(variant, tmp_path):
    source, path = SAME[variant], tmp_path / "graph.json"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    assert program_of(Graph.load(path)) == program_of(Graph.from_json(source)) == program_of(Graph.from_json(CLEAN))


def test_a_text_may_begin_with_a_byte_order_mark():
    assert program_of(Graph.from_json("\ufeff" + CLEAN)) == program_of(Graph.from_json(CLEAN))


def test_only_the_nodes_are_required():
    nodes = '[{"mode": "sub", "inputs": ["b", "a"], "output": "%1"}, {"mode": "floor_mod", "inputs": ["%1", 3]}]'
    function = Graph.from_json(f'{{"nodes": {nodes}}}').compile()
    assert (function.input_names, function.output_names) == (("b", "a"), ("output_0",))
    assert_same_bits(function(np.int8([1]), np.int8([8])), np.int8([2]))


def test_nodes_in_any_order_compute_the_same():
    nodes = [{"mode": "SUB", "inputs": [f"t{n}", f"t{n // 2}"], "output": f"t{n + 1}"} for n in range(1, 40)]
    expected = [5, 3]
    for n in range(1, 40):
        expected.append(expected[n] - expected[n // 2])
    random.Random(0).shuffle(nodes)
    assert Graph.from_json(json.dumps({"nodes": nodes})).execute({"t0": 5, "t1": 3}) == expected[-1]


@pytest.mark.parametrize(
    ("data", "declared", "expected"),
    [
        ("[1, 2]", None, np.int64([1, 2])),
        ("[1, 2.5]", None, np.float64([1, 2.5])),
        ("[true, false]", None, np.array([True, False])),
        ("[0, 1]", "bool", np.array([False, True])),
        ("[2.0, -0]", "int8", np.int8([2, 0])),
        ("[-0, -0.0, 0]", "float32", np.float32([-0.0, -0.0, 0])),
        ('[NaN, -Infinity, "Infinity", "+inf"]', "float16", np.float16([math.nan, -math.inf, math.inf, math.inf])),
        (str(2**60 + 2**36 + 1), "float32", np.float32(2.0**60 + 2.0**37)),
        (repr(1 + 2.0**-11 + 2.0**-40), "float16", np.float16(1 + 2.0**-10)),
    ],
)
def test_data_as_people_write_it(data, declared, expected):
    given = f'{{"name": "x", "data_type": {json.dumps(declared)}, "data": {data}}}'
    graph = Graph.from_json(f'{{"inputs": [{given}], "nodes": [{{"mode": "IDENTITY", "inputs": ["x"]}}]}}')
    assert_same_bits(graph.execute(), expected)


def with_data(data, data_type="float32"):
    return changed('"周期"', f'{{"name": "周期", "data_type": "{data_type}", "data": {data}}}')


WRONG = [
    (changed('"mode": "ADD"', '"mode": "ADD", "mode": "SUB"'), "line 5, at nodes[0].mode", "more than once"),
    (changed('"turned"}', '"shifted"}'), "line 6, at nodes[1].output", "already the name of nodes[0].output"),
    (changed('"shifted"}', '"größe"}'), "line 5, at nodes[0].output", "already the name of inputs[0]"),
    (changed('"周期"', '"größe"'), "line 3, at inputs[1]", "already the name of inputs[0]"),
    (changed('"outputs"', '"ouputs"'), "line 9, at ouputs", "Did you mean 'outputs'?"),
    (changed('"nodes"', '"Nodes"'), "line 4, at Nodes", "Did you mean 'nodes'?"),
    (changed('"mode": "ADD"', '"mdoe": "ADD"'), "line 5, at nodes[0].mdoe", "Did you mean 'mode'?"),
    (changed('"dim"', '"shape"'), "at inputs[0].shape", "Did you mean 'dim'?"),
    (changed('"mode": "ADD", ', ""), "line 5, at nodes[0]", "'mode' is missing"),
    (changed("FLOOR_MOD", "FLOORMOD"), "line 6, at nodes[1].mode", "Did you mean 'FLOOR_MOD'?"),
    (changed("FLOOR_MOD", "SUM"), "at nodes[1].mode", "a node with 'reduction' for 'mode'"),
    (changed("RELU_FWD", "leaky_relu"), "at nodes[2].mode", "Write RELU_FWD, with the attribute negative_slope"),
    (changed("RELU_FWD", "CAST"), "at nodes[2].mode", "Write IDENTITY"),
    (changed("float32", "flaot32"), "at inputs[0].data_type", "Did you mean 'float32'?"),
    (changed("float32", "complex64"), "at inputs[0].data_type", "out of scope"),
    (changed("upper_clip", "uper_clip"), "line 7, at nodes[2].attributes", "Did you mean 'upper_clip'?"),
    (changed('"attributes": {"upper_clip": 6.5}', '"upper_clip": 6'), "nodes[2].upper_clip", "It is an attribute"),
    (changed('"output": "y"', '"output": "y", "dim": [2]'), "nodes[2].dim", "belongs to the result"),
    (changed("6.5", '"6.5"'), "at nodes[2].attributes.upper_clip", "plain number"),
    (changed("6.5", '"nan"'), "at nodes[2].attributes", "must be a number"),
    (changed('"RELU_FWD"', '"GEN_INDEX"'), "at nodes[2].attributes", "needs the attribute axis"),
    (changed(", 0.5]", "]"), "line 5, at nodes[0].inputs", "ADD: expected 2 operands (a, b), got 1"),
    (changed(", 0.5]", ", 1, 2]"), "at nodes[0].inputs", "got 3"),
    (changed("0.5", "null"), "at nodes[0].inputs[1]", "a tensor's name or a number"),
    (changed("0.5", '"0.5"'), "at nodes[0].inputs[1]", "without quotes"),
    (changed("0.5", "1e999"), "line 5, at nodes[0].inputs[1]", "too large for float64"),
    (changed("0.5", "1e-999"), "at nodes[0].inputs[1]", "too small for float64"),
    (changed('["shifted",', '["shiftd",'), "line 6, at nodes[1].inputs[0]", "Did you mean 'shifted'?"),
    (changed('"output": "shifted"', '"name": "shifted"'), "at nodes[1].inputs[0]", 'the node\'s "output"'),
    (changed('["größe", 0.5]', '["y", 0.5]'), "at nodes[0]", "cycle: 'shifted' -> 'turned' -> 'y' -> 'shifted'"),
    (changed('["turned"]', '["y"]'), "line 7, at nodes[2]", "cycle: 'y' -> 'y'"),
    (changed('["y"]', '["yy"]'), "line 9, at outputs[0]", "Did you mean 'y'?"),
    (changed('["y"]', '["y", "y"]'), "at outputs[1]", "listed twice"),
    (changed('["y"]', '["周期"]'), "at outputs[0]", "IDENTITY"),
    (changed('["y"]', "[]"), "at outputs", "empty"),
    (changed('"nodes": [', '"nodes": [{"mode": "NEG", "inputs": [1]},'), "at nodes[0]", "nothing can use this node"),
    (CLEAN.replace("周期", "out"), "at inputs[1]", "cannot be named 'out'"),
    (CLEAN.replace("周期", "%1"), "at inputs[1]", "Give the input a name"),
    (CLEAN.replace("周期", "inf"), "at inputs[1]", "'%inf'"),
    (CLEAN.replace("周期", "\\ud800"), "at inputs[1]", "surrogate"),
    (changed("[null, 2]", "[-1, 2]"), "at inputs[0].dim[0]", "null"),
    (changed("[null, 2]", "[true, 2]"), "at inputs[0].dim[0]", "a whole number, got true"),
    (changed('"周期"', '{"name": "周期", "dim": [3]}'), "line 6, at nodes[1]", "cannot broadcast"),
    (changed('"output": "y"', '"output": "y", "compute_data_type": "int8"'), "line 7, at nodes[2]", "floating"),
    (changed('2]}, "周期"', '2], "uid": 1}, {"name": "周期", "uid": 1}'), "at inputs[1]", "also that of inputs[0]"),
    (with_data("[[1, 2], [3]]"), "at inputs[1].data[1]", "equally long"),
    (with_data("[1, [2]]"), "at inputs[1].data[1]", "not a number"),
    (with_data("[1, null]"), "at inputs[1].data[1]", "null is not a number"),
    (with_data("[1, 300]", "int8"), "at inputs[1].data[1]", "300 does not fit int8"),
    (with_data("[1.5]", "int8"), "at inputs[1].data[0]", "1.5 does not fit int8"),
    (with_data("[1.7e18]", "int64"), "at inputs[1].data[0]", "lost digits"),
    (with_data("[1e5]", "float16"), "at inputs[1].data[0]", "does not fit float16"),
    (with_data("[1e-50]"), "at inputs[1].data[0]", "round to zero"),
    (changed("[null, 2]", '[null, 2], "data": [1, 2]'), "at inputs[0].data", "expected the shape (None, 2), got (2,)"),
    (changed('version": 1,', 'version": 99, "layers": [],'), "line 2, at format_version", "Upgrade pwgraph"),
    (changed('version": 1,', 'version": true,'), "at format_version", "expected a version number such as 1"),
    (changed('version": 1,', 'version": "1",'), "at format_version", "without quotes"),
    (changed('"dim": [null, 2]', '"uid": "7"'), "at inputs[0].uid", "without quotes"),
    (with_data('[1, "2.5"]'), "at inputs[1].data[1]", "without quotes"),
    ('```json\n{"nodes": []}\n```', "line 1, column 1", "Markdown code fence"),
    (changed('["y"]', '["y"],'), "line 9, column 19", "trailing comma"),
    (changed("6.5}}", "6.5}},"), "line 7, column 97", "trailing comma"),
    (changed('  "nodes"', '  // sum\n"nodes"'), "line 4, column 3", "no comments"),
    (changed('"ADD"', "'ADD'"), "line 5, column 14", "double quotes"),
    (changed('"shifted"},', '"shifted"}'), "line 6, column 5", "expecting ','"),
    (CLEAN[:-2], "line 10", "ends too early"),
    (CLEAN + CLEAN, "line 11", "one graph"),
    (CLEAN.replace("周期", "p").encode("cp1252"), "line 3", "Save the file as UTF-8"),
    ("", "line 1", "empty"),
    ("[]", "graph.json: ", "an object"),
    ("{}", "graph.json: ", "'nodes' is missing"),
    (b"\x93NUMPY\x01\x00", "line 1, column 1", "a graph is a JSON text"),
    ('{\n"周期'.encode("utf-8-sig") + b"\xff", "line 2, column 4", "not UTF-8"),
    ('{\n"上'.encode("utf-16-le") + b"\x00\xdc", "line 2, column 3", "not UTF-16"),
]


@pytest.mark.parametrize(("source", "place", "fix"), WRONG, ids=[ascii(fix) for _, _, fix in WRONG])
def test_a_wrong_file_is_refused_with_its_name_the_place_and_the_fix(source, place, fix, tmp_path):
    path = tmp_path / "graph.json"
    path.write_bytes(source if isinstance(source, bytes) else source.encode())
    with pytest.raises(FormatError) as caught:
        Graph.load(path)
    message = str(caught.value)
    assert message.startswith(str(path)) and place in message and fix in message


@pytest.mark.parametrize("reference", ["%2", "step", "2.5"])
def test_a_slip_is_not_taken_for_an_undeclared_input(reference):
    nodes = [{"mode": "NEG", "inputs": ["x"], "name": "step"}, {"mode": "ABS", "inputs": [reference]}]
    assert f"no input or result is named {reference!r}" in refusal({"nodes": nodes})


@pytest.mark.parametrize("old", ["FLOOR_MOD", "float32", "upper_clip", "outputs", "shifted", "dim"])
def test_a_message_holds_no_control_character_and_stays_short(old):
    message = refusal(changed(old, "\\u001b[2J\\u009b\\n\\u202e" + "x" * 900))
    assert message.isprintable() and len(message) < 1100


def test_a_path_and_a_text_are_not_confused(tmp_path):
    assert "Graph.load" in refusal("graph.json")
    with pytest.raises(FormatError, match=r"Graph\.load"):
        Graph.from_json(tmp_path)
    with pytest.raises(FormatError, match=r"Graph\.from_json"):
        Graph.load(CLEAN)
    with pytest.raises(FileNotFoundError):
        Graph.load(tmp_path / "missing.json")


@pytest.mark.parametrize(("typo", "meant"), [("shiftd", "shifted"), ("Shifted", "shifted"), ("degres", "degrees")])
def test_a_misspelt_operand_is_traced_to_its_node(typo, meant):
    graph = Graph.from_json(without_an_inputs_list(typo))
    for call in (lambda: graph.execute({"degrees": 1, "offset_1": 2}), lambda: graph.compile()(1, 2)):
        with pytest.raises(GraphError, match=f"'{typo}', in floor_mod 'wrapped', a misspelling of '{meant}'"):
            call()


@pytest.mark.parametrize("name", ["period", "offset_2", "unwrapped"])
def test_a_forgotten_input_is_not_called_a_misspelling(name):
    with pytest.raises(GraphError, match=rf"^missing input '{name}'\. Add it to the variant pack\.$"):
        Graph.from_json(without_an_inputs_list(name)).execute({"degrees": 1, "offset_1": 2})
