"""Programs written against a release keep working: the public surface may only grow."""

import pytest

import pwgraph
from pwgraph._ops.operators import Operators
from tests.release.public_surface import breaks, current, stored


def test_all_that_is_listed_is_still_there():
    assert not breaks(stored(), current())


def test_the_listing_holds_every_kind_of_entry():
    names = {"fuse", "Graph()", "Graph.floor_mod", "Graph.load", "Graph.name", "Tensor.__rmod__", "DataType.HALF"}
    names |= {"PointwiseMode.FLOOR_MOD", "Explanation.backend", "FormatError < ValueError", "pwgraph run"}
    names |= {"compat.pygraph()", "compat.pygraph.floor_mod", "compat.Graph.floor_mod", "compat.data_type.HALF"}
    names |= {"compat.Tensor.uid", "compat.jit", "pwgraph run --help", "pwgraph bench --device gpu"}
    names |= {"pwgraph audit --library torch.compile"}
    assert names <= stored().keys()


def test_a_change_to_the_package_is_seen(monkeypatch):
    monkeypatch.delattr(Operators, "__rmod__")
    monkeypatch.setattr(pwgraph.Graph, "cast", lambda self, data_type, input, *, name="": None)
    monkeypatch.setattr(pwgraph, "__all__", [name for name in pwgraph.__all__ if name != "erf"])
    assert {line.split()[0] for line in breaks(stored(), current())} == {"Tensor.__rmod__", "Graph.cast", "erf"}


@pytest.mark.parametrize(
    ("was", "now", "keeps_working"),
    [
        ("a b=1", "a b=1 c=2", True),
        ("a b=1", "a=0 b=1 * c=2", True),
        ("a / * b=1 c=2", "x c=2 b=1", True),
        ("*rest", "*others a=1 **named", True),
        ("a b", "b a", False),
        ("a b", "a", False),
        ("a b", "a c", False),
        ("a", "a b", False),
        ("a", "a * b", False),
        ("a b=1", "a b=2", False),
        ("a b=1", "a b", False),
        ("a b=1", "a c=2 b=1", False),
        ("a b=1", "a * b=1", False),
        ("a", "a /", False),
        ("a **named", "a", False),
        ("*rest", "a=1 *rest", False),
        ("/ * --output=None -o=None", "/ * --output=None", False),
    ],
)
def test_which_changes_to_a_signature_are_allowed(was, now, keeps_working):
    assert (not breaks({"f": was.split()}, {"f": now.split(), "g": []})) is keeps_working
