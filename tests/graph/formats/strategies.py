"""Random graphs, and random damage to JSON."""

import copy

import numpy as np
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from pwgraph import DataType, Graph, PointwiseMode
from pwgraph._ops import OPS

seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))

AWKWARD_NAMES = ["%1", "%%1", "%0", "%x", "inf", "-INF", "nan", "%nan", "1.5", "input_0", "output_0", '"], ["', "角度"]
names = st.one_of(st.just(""), st.sampled_from(AWKWARD_NAMES), st.text(max_size=5))
floats = st.floats(allow_nan=False) | st.sampled_from([np.nan, -np.nan])
numbers = st.one_of(st.booleans(), st.integers(-(2**70), 2**70), floats)
types = st.none() | st.sampled_from(list(DataType))
float_types = st.sampled_from([None, None, "float16", "bfloat16", "float32", "float64"])


@st.composite
def graphs(draw):
    """With every kind of declaration. Their shapes agree; their types may not."""
    graph = Graph(draw(names), draw(float_types), draw(float_types), draw(float_types), draw(st.booleans()))
    used, uids = {"out"}, iter(draw(st.lists(st.integers(0, 2**63 - 1), unique=True, min_size=9, max_size=9)))

    def declare(tensor):
        name = draw(names)
        if name not in used:
            used.add(tensor.set_name(name).get_name())
        if draw(st.booleans()):
            tensor.set_uid(next(uids))
        return tensor

    tensors = []
    for _ in range(draw(st.integers(1, 3))):
        dim = draw(st.sampled_from([None, [None, 3], [2, 1], [2, 3], [None, None]]))
        stride = draw(st.sampled_from([None, [1, 2], [3, 1]]))
        tensors.append(declare(graph.tensor(dim, stride, draw(types), is_pass_by_value=draw(st.booleans()))))
    for _ in range(draw(st.integers(1, 6))):
        mode = draw(st.sampled_from(list(PointwiseMode)))
        operands = [draw(st.sampled_from(tensors) | numbers) for _ in OPS[mode].ports]
        attributes = {
            each.name: draw(st.integers(0, 1) if each.is_axis else st.none() | st.floats(0.1, 1e30))
            for each in OPS[mode].attributes
        }
        result = graph.pointwise(mode, *operands, name=draw(names), compute_data_type=draw(float_types), **attributes)
        tensors.append(declare(result).set_data_type(draw(types)).set_output(draw(st.booleans())))
    return graph


def _places(value, place=()):
    members = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, member in members:
        yield (*place, step)
        yield from _places(member, (*place, step))


def _at(document, place):
    for step in place:
        document = document[step]
    return document


_words = st.sampled_from(
    [*AWKWARD_NAMES, "", "out", "FLOOR_MOD", "GEN_INDEX", "int8", "BOOLEAN", "7FC00000", "1.0", "\ud800", "\x1b[2J"]
)
_leaves = st.one_of(st.none(), numbers, st.integers(-1, 6), _words, st.text(max_size=4))
_values = st.recursive(
    _leaves, lambda x: st.lists(x, max_size=3) | st.dictionaries(_words, x, max_size=2), max_leaves=4
)


@st.composite
def mutations(draw, documents):
    """One of the documents, with a few values replaced, removed, repeated or taken from elsewhere in it."""
    document = copy.deepcopy(documents[draw(st.integers(0, len(documents) - 1))])
    for _ in range(draw(st.integers(1, 3))):
        places = list(_places(document))
        if not places:
            break
        *path, step = draw(st.sampled_from(places))
        parent = _at(document, path)
        action = draw(st.sampled_from(["replace", "replace", "remove", "repeat", "borrow", "borrow"]))
        if action == "remove":
            del parent[step]
        elif action == "repeat" and isinstance(parent, list):
            parent.insert(step, copy.deepcopy(parent[step]))
        elif action == "borrow":
            parent[step] = copy.deepcopy(_at(document, draw(st.sampled_from([p for p in places if p[-1] == step]))))
        else:
            parent[step] = draw(_values)
    return document
