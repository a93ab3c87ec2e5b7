"""What we write as cuDNN's JSON, read by us and by the installed frontend."""

import json
import math

import numpy as np
import pytest

from pwgraph import FormatError, Graph, PointwiseMode
from pwgraph._ops import OPS
from tests.graph.formats.support import CUDNN_FOLDER, CUDNN_LOADING, outputs_of, program_of
from tests.support.bits import assert_same_outputs
from tests.support.values import ordinary

FORMS = ["cudnn-1.0", "cudnn-2.0"]
BACKEND_ONLY = [PointwiseMode.FLOOR_MOD, PointwiseMode.ATAN2]
FRONTEND_MODES = [mode for mode in PointwiseMode if OPS[mode].cudnn is not None and mode not in BACKEND_ONLY]
DIM = [1, 2, 4]


def of_mode(mode, data_type="float32"):
    graph, record = Graph(io_data_type=data_type), OPS[mode]
    attributes = {each.name: 1 if each.is_axis else 0.1 * (n + 1) for n, each in enumerate(record.attributes)}
    graph.pointwise(mode, *(graph.tensor(DIM) for _ in record.ports), **attributes)
    return graph


def of_function(function, data_type="float32", dim=DIM):
    graph = Graph()
    function(graph, graph.tensor(dim, data_type=data_type, name="x"))
    return graph


def reused_output(graph, x):
    graph.neg(graph.abs(x).set_output().set_uid(5)).set_output().set_uid(1)


def clashing_names(graph, x):
    graph.add(graph.add(x, 1, name="n"), 2, name="n").set_name("n::OUT_0")


GRAPHS = {
    **{entry["file"]: Graph.load(CUDNN_FOLDER / entry["file"]) for entry in CUDNN_LOADING},
    **{mode.name: of_mode(mode) for mode in FRONTEND_MODES},
    **{
        f"numbers in {name}": of_function(lambda g, x: g.mod(x * 0.1, 3) + -0.0, name)
        for name in ["float16", "bfloat16", "float32", "float64"]
    },
    **{
        f"numbers in {name}": of_function(lambda g, x: x * 3 + 100, name)
        for name in ["int8", "uint8", "int32", "int64"]
    },
    "promotion": of_function(lambda g, x: x / 7 + np.float16(0.1), "int32"),
    "infinity": of_function(lambda g, x: g.binary_select(x, -math.inf, x > 0), "float64"),
    "operators on bool": of_function(lambda g, x: ~((x > 0) & (x < 1)) | (x == 2)),
    "comparisons of bool": of_function(lambda g, x: g.cmp_gt(g.cmp_eq(x > 0, True), x < 1)),
    "number as mask": of_function(lambda g, x: g.binary_select(x, -x, 0.5)),
    "float8": of_function(lambda g, x: g.cast(x * 2, "float8_e5m2"), "float8_e4m3fn"),
    "reused output": of_function(reused_output),
    "clashing names": of_function(clashing_names),
}


def assert_computes_the_same(copy, graph):
    program, rng = program_of(graph), np.random.default_rng(0)
    pack = {
        spec.name: ordinary(program.declared_type(spec).value, spec.dim, rng)
        for spec in program.inputs
        if not spec.bound
    }
    assert_same_outputs(outputs_of(copy, pack), outputs_of(graph, pack))


@pytest.fixture(scope="module")
def frontend():
    """The form that the installed frontend takes, and a function that has it read, validate and write a text.

    It needs libcudnn, but no GPU.
    """
    import cudnn

    def rewritten(text):
        graph = cudnn.pygraph(handle=cudnn.Handle(0, 0, 0) if hasattr(cudnn, "Handle") else 0)
        graph.deserialize(text)
        graph.validate()
        return repr(graph)

    return FORMS[tuple(map(int, cudnn.__version__.split(".")[:2])) >= (1, 27)], rewritten


def test_the_frontend_has_fifty_modes():
    assert len(FRONTEND_MODES) == 50


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", GRAPHS)
def test_we_read_back_the_same_computation(name, form):
    text = GRAPHS[name].to_json(form)
    assert json.loads(text)["json_version"] == form.removeprefix("cudnn-")
    assert_computes_the_same(Graph.from_json(text), GRAPHS[name])


@pytest.mark.inspector("cudnn-frontend")
@pytest.mark.parametrize("name", GRAPHS)
def test_the_real_frontend_reads_all_of_it(name, frontend):
    form, rewritten = frontend
    text = GRAPHS[name].to_json(form)
    theirs = rewritten(text)
    assert Graph.from_json(theirs).to_json(form) == Graph.from_json(text).to_json(form)
    assert_computes_the_same(Graph.from_json(theirs), GRAPHS[name])


@pytest.mark.parametrize("entry", CUDNN_LOADING, ids=lambda entry: entry["file"])
def test_nodes_and_tensors_have_the_fields_that_the_frontend_writes(entry):
    theirs = json.loads((CUDNN_FOLDER / entry["file"]).read_text())
    ours = json.loads(GRAPHS[entry["file"]].to_json(f"cudnn-{entry['form']}"))
    assert [(list(n), n["mode"]) for n in ours["nodes"]] == [(list(n), n["mode"]) for n in theirs["nodes"]]
    tensors = [list(d["tensors"].values()) if entry["form"] == "1.0" else d["tensors"] for d in (ours, theirs)]
    assert {tuple(tensor) for tensor in tensors[0]} <= {tuple(tensor) for tensor in tensors[1]}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("mode", [mode for mode in PointwiseMode if mode not in FRONTEND_MODES], ids=str)
def test_a_mode_that_the_frontend_would_drop_is_refused(mode, form):
    with pytest.raises(FormatError, match=f"has no mode {mode}"):
        of_mode(mode, "int32").to_json(form)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        (of_function(Graph.neg, dim=None), "no declared dim"),
        (of_function(Graph.neg, dim=[None, 2]), "every size fixed"),
        (of_function(Graph.neg, dim=[0, 2]), "above 0"),
        (of_function(Graph.neg, None), "no declared type"),
        (of_function(Graph.neg, "int16"), "uses int16"),
        (of_function(lambda g, x: x + 300, "int8"), "300 does not fit int8"),
        (of_function(lambda g, x: x + g.mul(2, 3)), "only Python numbers"),
        (of_function(lambda g, x: g.neg(g.tensor(DIM, data_type="f32"))), "no node reads input 'x'"),
        (of_function(lambda g, x: g.swish(x, 0.1), "float64"), "round its swish_beta"),
        (of_function(lambda g, x: x + np.ones(4, np.float32)), "holds only scalars"),
    ],
)
def test_what_the_form_cannot_hold_is_refused(graph, cause, form):
    with pytest.raises(FormatError, match=cause):
        graph.to_json(form, include_data=True)


def test_a_long_integer_needs_the_newer_form():
    graph = of_function(lambda g, x: x + (2**62 + 1), "int64")
    assert_computes_the_same(Graph.from_json(graph.to_json("cudnn-2.0")), graph)
    with pytest.raises(FormatError, match="does not fit int32"):
        graph.to_json("cudnn-1.0")


@pytest.mark.parametrize("form", FORMS)
def test_bound_arrays_give_the_dims_and_types(form, tmp_path):
    a, b = np.float16([[-7, 7]]), np.float32([3, -3])
    graph = Graph()
    graph.mod(a, b)
    graph.save(tmp_path / "graph.json", form)
    loaded = Graph.load(tmp_path / "graph.json")
    assert_same_outputs(outputs_of(loaded, {"input_0": a, "input_1": b}), outputs_of(graph))


@pytest.mark.parametrize("form", FORMS)
def test_a_comparison_of_truth_values_is_refused(form):
    graph = of_function(lambda g, x: g.cmp_eq(x, -x, compute_data_type="bool"))
    with pytest.raises(FormatError, match="converts its operands to bool"):
        graph.to_json(form)
