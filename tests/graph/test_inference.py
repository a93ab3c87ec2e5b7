"""What a tensor says of itself follows every edit of its graph."""

import contextlib
import random

import numpy as np
import pytest

from pwgraph import DataType, Graph, GraphError

TYPES = [None, "float16", "float32", "float64"]
SHAPES = [(), (3,), (2, 1), (2, 3), (4, 1, 1)]


@pytest.mark.parametrize("seed", range(40))
def test_answers_between_edits_are_those_of_a_run(seed):
    rng = random.Random(seed)
    g = Graph(io_data_type=rng.choice(TYPES), intermediate_data_type=rng.choice(TYPES))
    results = [g.neg(np.ones(rng.choice(SHAPES), rng.choice(TYPES[1:]))) for _ in range(2)]
    for _ in range(25):
        x, y = rng.choice(results), rng.choice(results)
        match rng.randrange(6):
            case 0:
                x.set_data_type(rng.choice(TYPES))
            case 1:
                x.set_output(rng.random() < 0.5)
            case 2:
                with contextlib.suppress(GraphError):
                    bool(x + 1 > 0)
            case _:
                results.append(x * rng.choice([y, 2, np.ones(rng.choice(SHAPES), "float16")]))
        outputs = [x for x in results if not x.get_is_virtual()]
        found = g.execute(backend="numpy")
        assert [(tuple(x.get_dim()), str(x.get_data_type())) for x in outputs] == [
            (x.shape, x.dtype.name) for x in (found if isinstance(found, tuple) else [found])
        ]


@pytest.mark.parametrize("seed", range(10))
def test_names_between_edits_are_those_of_a_compiled_graph(seed):
    rng, g = random.Random(seed), Graph()
    inputs = [g.tensor()]
    result = -inputs[0]
    for _ in range(40):
        name = rng.choice(["", "", "x", "y", f"input_{rng.randrange(8)}"])
        with contextlib.suppress(GraphError):  # the name is taken
            if rng.random() < 0.3:
                inputs.append(g.tensor(name=name))
            else:
                rng.choice([*inputs, result]).set_name(name)
        index = rng.randrange(len(inputs))
        assert inputs[index].get_name() == g.compile().input_names[index]


def test_a_later_declaration_reaches_the_results():
    g = Graph()
    x = g.tensor()
    y = -(x + 1)
    assert (y.get_dim(), y.get_data_type()) == (None, None)
    x.set_dim([2, None]).set_data_type("int8")
    assert (y.get_dim(), y.get_data_type()) == ([2, None], DataType.INT8)


def test_an_array_that_changes_in_place_reaches_the_results():
    g, a = Graph(), np.ones(6, np.float32)
    y = -g.neg(a)
    assert (y.get_dim(), y.get_data_type()) == ([6], DataType.FLOAT32)
    a.resize((2, 3), refcheck=False)
    assert y.get_dim() == [2, 3]


def test_an_unnamed_input_with_a_wrong_declaration_is_named():
    g = Graph()
    y = g.neg(g.tensor([2, 3], stride=[3, 1]).set_dim([None]))
    with pytest.raises(GraphError, match="'input_0' is declared with stride"):
        y.get_dim()


def test_a_fault_further_up_is_named():
    g = Graph()
    a, b = g.tensor([2], data_type="int8", name="a"), g.tensor([3], data_type="int8", name="b")
    y = -g.exp(g.add(-a, b, name="sum"), compute_data_type="int8")
    with pytest.raises(GraphError, match=r"add 'sum': cannot broadcast the result of neg \(node 0\) \(2,\) with 'b'"):
        y.get_dim()
    with pytest.raises(GraphError, match=r"exp \(node 2\) of the result of add 'sum'"):
        y.get_data_type()
