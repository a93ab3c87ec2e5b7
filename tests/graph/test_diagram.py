"""The diagram that a notebook shows for a graph."""

import itertools
import random
from xml.etree import ElementTree

import numpy as np
import pytest

from pwgraph import Graph


def drawn(graph, tag):
    return ElementTree.fromstring(graph._repr_svg_()).findall(f"{{*}}{tag}")


def texts(graph):
    return [element.text for element in drawn(graph, "text")]


def test_it_shows_calls_names_types_and_shapes():
    g = Graph("wrap")
    x = g.tensor([None, 3], data_type="float32", name="x")
    g.relu(360 % x + np.ones(3, np.float32), upper_clip=6, compute_data_type="float64").set_name("y")
    assert texts(g) == [
        "wrap: 2 inputs, 3 nodes",
        *("x", "float32[?, 3]", "input_0", "float32[3] · bound"),
        *("floor_mod(360, •)", "float32[?, 3]", "add(•, •)", "float32[?, 3]"),
        *("relu(•, upper_clip=6.0) in float64", "y · float64[?, 3]"),
    ]


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("</text><script>a()</script>", "</text><script>a()</script>"),
        ("\"'&amp;]]>", "\"'&amp;]]>"),
        ("a\x00\n\u202eb", r"a\x00\n\u202eb"),
        ("角度•", "角度•"),
        ("n" * 500, "n" * 31 + "…"),
    ],
    ids=["markup", "quotes", "controls", "wide", "long"],
)
def test_a_name_is_only_text(name, shown):
    g = Graph(name)
    g.neg(g.tensor(name=name), name=name) + 1
    assert texts(g)[:4] == [f"{shown}: 1 input, 2 nodes", shown, "neg(•)", shown]
    tags = {element.tag.partition("}")[2] for element in ElementTree.fromstring(g._repr_svg_()).iter()}
    assert tags == {"svg", "title", "rect", "path", "text"}


def test_an_empty_graph_and_a_wrong_one_are_shown():
    g = Graph()
    assert texts(g) == ["0 inputs, 0 nodes"]
    g.tensor([2], name="a") + g.tensor([3], name="b")
    assert "cannot broadcast" in texts(g)[1] and "add(•, •)" in texts(g)


def test_a_large_graph_is_cut_short():
    g = Graph()
    x = g.tensor(name="x")
    for _ in range(3000):
        x = (x + g.tensor()).set_output(True)
    assert "2,990 more nodes" in texts(g) and "2,990 more inputs, 2,990 outputs" in texts(g)
    assert len(drawn(g, "rect")) < 30


@pytest.mark.parametrize("seed", range(10))
def test_boxes_lie_apart_and_inside_and_each_operand_has_an_arrow(seed):
    choose, g = random.Random(seed).choice, Graph()
    values = [g.tensor(name="x" * length) for length in (1, 9, 30)]
    for _ in range(25):
        values.append(choose(values) + choose(values))
    page = ElementTree.fromstring(g._repr_svg_())
    boxes = [[float(box.get(key)) for key in ("x", "y", "width", "height")] for box in drawn(g, "rect")[1:]]
    assert len(boxes) == len(values)
    for x, y, width, height in boxes:
        assert 0 < x < x + width < float(page.get("width")) and 0 < y < y + height < float(page.get("height"))
    for left, right in itertools.combinations(sorted(boxes), 2):
        assert left[0] + left[2] < right[0] or abs(left[1] - right[1]) > left[3]
    assert sum(path.get("d").endswith("z") for path in drawn(g, "path")) == 2 * 25
