"""`pwgraph.compat` on host arrays: cuDNN's rules, its variant packs and its errors."""

import importlib
import inspect
import json

import numpy as np
import pytest

import pwgraph
import pwgraph.compat as cudnn
from pwgraph.compat._methods import Methods
from tests.support.bits import assert_same_bits

pytestmark = pytest.mark.usefixtures("without_compiling")

T = cudnn.data_type
A, B = np.float32([[-7, 7, 0.5], [-0.0, 9, 2]]), np.float32([3, -3, 0.25])


def floor_mod(**options):
    graph = cudnn.pygraph(io_data_type=T.FLOAT, **options)
    a, b = graph.tensor([2, 3], name="a"), graph.tensor([3], [1], name="b")
    return graph, a, b, graph.floor_mod(a, b).set_output(True).set_name("y")


def run(graph, y, pack=()):
    graph.validate()
    out = np.zeros(y.get_dim(), pwgraph.DataType(y.get_data_type()).numpy)
    graph.execute({**dict(pack), y: out})
    return out


@pytest.mark.parametrize("method", [name for name in vars(Methods) if not name.startswith("_")])
def test_each_method_is_that_of_graph(method):
    given = {"negative_slope": 0.25, "lower_clip": -1.0, "upper_clip": 8.0, "swish_beta": 2.0, "axis": 1}
    names = list(inspect.signature(getattr(Methods, method)).parameters)[1:-2]
    named = {name: given.get(name, operand) for name, operand in zip(names, [A, B, A[::-1].copy(), B, B], strict=False)}
    graph, ours = cudnn.pygraph(io_data_type=T.FLOAT), pwgraph.Graph(io_data_type="float32")
    getattr(ours, method)(**named)
    assert_same_bits(run(graph, getattr(graph, method)(**named).set_output(True)), ours.execute())


def test_validate_infers_by_cudnns_rules():
    graph = cudnn.pygraph(io_data_type=T.HALF, intermediate_data_type=T.FLOAT)
    a, b = graph.tensor([2, 3, 4]), graph.tensor([2, 3, 4], [12, 1, 3], uid=1)
    mask = graph.cmp_gt(a, b)
    y = graph.add(mask, a).set_output(True)
    assert (mask.get_dim(), mask.get_data_type(), mask.get_is_virtual()) == ([], T.NOT_SET, True)
    graph.validate()
    assert (mask.get_dim(), mask.get_stride(), mask.get_data_type()) == ([2, 3, 4], [12, 1, 3], T.FLOAT)
    assert (y.get_stride(), y.get_data_type()) == ([12, 4, 1], T.HALF)
    assert [x.get_name() for x in (a, mask, y)] == ["tensor_0", "cmp_gt.0::OUT_0", "add.0::OUT_0"]
    assert [x.get_uid() for x in (a, b, mask, y)] == [2, 1, 3, 4]
    with pytest.raises(RuntimeError, match="frozen"):
        y.set_name("late")
    with pytest.raises(RuntimeError, match="frozen"):
        graph.neg(y)


@pytest.mark.parametrize(("types", "expected"), [((T.HALF,), 0), ((T.HALF, T.FLOAT, T.FLOAT), 1)])
def test_the_other_types_default_to_the_io_type(types, expected):
    graph = cudnn.pygraph("g", *types)
    big = np.float16([2048])
    assert run(graph, graph.sub(graph.add(big, np.float16([1])), big).set_output(True)) == expected


def test_a_boolean_compute_type_on_a_comparison_compares_values():
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    rows, columns = (graph.gen_index(A, axis, compute_data_type=T.INT32).set_data_type(T.INT32) for axis in (0, 1))
    causal = graph.cmp_ge(rows, columns, compute_data_type=T.BOOLEAN).set_data_type(T.BOOLEAN).set_output(True)
    assert_same_bits(run(graph, causal), np.tri(2, 3, dtype=bool))


@pytest.mark.parametrize(("axis", "expected"), [(1, [[0, 0, 0], [1, 1, 1]]), (2, [[0, 1, 2], [0, 1, 2]])])
def test_gen_index_counts_the_leading_ones_that_a_result_is_declared_with(axis, expected):
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    declared = graph.neg(A).set_dim([1, 2, 3]).set_stride([6, 3, 1])
    assert run(graph, graph.gen_index(graph.abs(declared), axis).set_output(True)).reshape(2, 3).tolist() == expected


def test_gen_index_refuses_an_axis_that_no_input_has():
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    index = graph.gen_index(graph.neg(A).set_dim([1, 2, 3]), 0).set_output(True)
    with pytest.raises(pwgraph.GraphError, match="axis 0, which no input has"):
        run(graph, index)


def test_scalars():
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    embedded = graph.tensor_scalar(2.5, cudnn.scalar_type.RUNTIME_PARAM)
    whole = graph.tensor_scalar(3, cudnn.scalar_type.COMPILE_TIME_CONST)
    passed = graph.tensor([1, 1], [1, 1], is_pass_by_value=True)
    y = graph.add(graph.mul(graph.mod(A, embedded), whole), passed).set_output(True)
    assert (embedded.get_dim(), embedded.get_data_type(), whole.get_data_type()) == ([1] * 4, T.FLOAT, T.INT32)
    assert_same_bits(run(graph, y, {passed: np.float32(1)}), np.fmod(A, 2.5) * 3 + 1)
    assert_same_bits(run(graph, y, {passed: np.float32([2]), embedded: np.float32(4)}), np.fmod(A, 4) * 3 + 2)


def test_a_buffer_gives_only_its_address():
    graph, a, b, y = floor_mod()
    out = np.zeros(6, np.float32)
    graph.execute([A.ravel().view(np.uint8), B.ctypes.data, out], tensor_uids=[a.uid, b.uid, y.uid])
    assert_same_bits(out.reshape(2, 3), A % B)


def test_shapes_can_be_overridden():
    graph, a, b, y = floor_mod(is_override_shape_enabled=True)
    out = np.zeros((2, 3), np.float32)
    graph.execute({a: A, b: B, y: out, None: None}, None, None, [a.uid, y.uid], [[1, 3]] * 2, [[3, 1]] * 2)
    assert_same_bits(out, np.float32([A[0] % B, [0, 0, 0]]))


def test_names_may_repeat_and_unread_tensors_need_no_buffer():
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    a, b, unread = (graph.tensor([3], name="out") for _ in range(3))
    graph.neg(unread)
    y = graph.sub(a, b).set_output(True)
    assert_same_bits(run(graph, y, {a: A[0], b: B}), A[0] - B)
    with pytest.raises(ValueError, match="several tensors are named 'out'"):
        graph.execute({"out": B})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": None}, "no buffer for 'y'"),
        ({"a": A.astype(np.float64)}, "expected float32, as declared, got float64"),
        ({"a": B.copy()}, "needs 24 bytes, but its buffer has 12"),
        ({"a": 0}, "address 0"),
        ({"a": [1.0]}, "must be an array"),
        ({"y": np.broadcast_to(np.float32(0), (2, 3))}, "read-only"),
        ({"yy": B}, "Did you mean 'y'"),
    ],
)
def test_a_wrong_variant_pack(change, message):
    with pytest.raises(ValueError, match=message):
        floor_mod()[0].execute({"a": A, "b": B, "y": np.zeros_like(A)} | change)


@pytest.mark.parametrize(
    ("mistake", "kind", "message"),
    [
        (lambda g, a: g.matmul(A=a, B=a), cudnn.cudnnGraphNotSupportedError, "matmul is not a pointwise op"),
        (lambda g, a: g.conv_fprop(a, a), cudnn.cudnnGraphNotSupportedError, "conv_fprop"),
        (lambda g, a: g.flor(a), AttributeError, "Did you mean 'floor'"),
        (lambda g, a: g.add(a, 1.0), TypeError, "tensor_scalar"),
        (lambda g, a: g.add(a, g.tensor([4])), ValueError, "cannot broadcast"),
        (lambda g, a: g.add(a, cudnn.pygraph().tensor([3])), ValueError, "another graph"),
        (lambda g, a: g.neg(a).set_dim([5]), ValueError, "that its operands give"),
        (lambda g, a: g.neg(a.set_stride([1, 1])), ValueError, "a stride for each axis"),
        (lambda g, a: g.neg(a.set_is_virtual(True)), ValueError, "no op writes it"),
        (lambda g, a: g.neg(a.set_uid(5)).set_uid(5), ValueError, "uid 5"),
        (lambda g, a: g.neg(a.set_data_type(T.INT4)), cudnn.cudnnGraphNotSupportedError, "INT4"),
        (lambda g, a: a.set_reordering_type(cudnn.tensor_reordering.F16x16), pwgraph.NotSupportedError, "F16x16"),
        (lambda g, a: g.neg(a), cudnn.cudnnGraphNotSupportedError, "no output"),
        (lambda g, a: g.get_workspace_size(), RuntimeError, "build"),
        (lambda g, a: g.query_tensor_attributes_of_uid(9), ValueError, r"uid 9. Its uids are \[1\]"),
        (lambda g, a: g.select_plan(0), ValueError, "no plan 0"),
        (lambda g, a: g.serialize(), cudnn.cudnnGraphNotSupportedError, "build"),
        (lambda g, a: cudnn.pygraph().deserialize("{"), RuntimeError, None),
        (lambda g, a: cudnn.set_stream(0, 0), TypeError, "create_handle"),
    ],
)
def test_mistakes(mistake, kind, message):
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    with pytest.raises(kind, match=message):  # noqa: PT012
        mistake(graph, graph.tensor([3]))
        graph.build()


def test_an_input_needs_a_type():
    graph = cudnn.pygraph()
    graph.neg(graph.tensor([3], name="x"))
    with pytest.raises(ValueError, match="'x' has no data type"):
        graph.validate()


@pytest.mark.parametrize("form", [cudnn.pygraph.serialize, lambda graph: graph.serialize(as_bytes=True), repr])
def test_a_graph_comes_back_with_its_uids(form):
    graph = cudnn.pygraph(io_data_type=T.FLOAT)
    a = graph.tensor([2, 3], uid=40)
    y = graph.mod(graph.neg(a), graph.tensor_scalar(2.5, cudnn.scalar_type.RUNTIME_PARAM)).set_output(True)
    graph.build()
    assert json.loads(repr(graph))["json_version"] == "2.0"
    copy, out = cudnn.pygraph(), np.zeros_like(A)
    copy.deserialize(cudnn.create_handle(), form(graph))
    copy.execute({40: A, y.get_uid(): out}, np.empty(copy.get_workspace_size()))
    assert_same_bits(out, np.fmod(-A, 2.5))
    assert copy.get_outputs() == [copy.query_tensor_attributes_of_uid(y.get_uid())]
    assert copy.get_inputs()[0].get_uid() == 40 and copy.get_outputs()[0].get_dim() == [2, 3]


def test_handles_and_versions():
    handle = cudnn.create_handle()
    assert cudnn.get_stream(handle) == 0 and cudnn.backend_version() >= 92600
    cudnn.set_stream(handle=handle, stream=1234)
    assert cudnn.get_stream(handle) == 1234
    cudnn.destroy_handle(handle)
    with pytest.raises(RuntimeError, match="destroyed"):
        floor_mod(handle=handle)[0].execute({})


def test_graph_cache_drops_the_oldest():
    made = []
    remembered = cudnn.graph_cache(key_fn=abs, maxsize=2)(made.append)
    for key in (1, -1, 2, 3, 2, 1):
        remembered(key)
    assert made == [1, 2, 3, 1]


def test_the_with_block():
    with cudnn.Graph(io_data_type=T.FLOAT) as graph:
        total = graph.add(A, B, name="sum").set_output(True)
        graph.neg(total).set_output(True).set_name("minus")
    assert_same_bits(graph({"sum::0": A, "sum::b": B})["minus"], -(A + B))
    with pytest.raises(ValueError, match="set_io_tuples"):
        graph(A, B)
    with pytest.raises(ValueError, match="expected the inputs"):
        graph.set_io_tuples([A], [total, "minus"])
    graph.set_io_tuples([B, A], ["minus", total.get_uid()])
    assert_same_bits(np.stack(graph(B * 2, A)), np.stack([-(A + B * 2), A + B * 2]))


def test_a_scalars_value_is_not_taken_for_its_address():
    graph, a, b, y = floor_mod()
    with pytest.raises(pwgraph.GraphError, match=r"the address 360.*for a scalar too"):
        run(graph, y, {a: A, b: 360})


def test_an_override_is_never_ignored():
    graph, a, b, y = floor_mod()
    out = np.zeros_like(A)
    pack = {a: A, np.int64(b.get_uid()): B, y: out}
    graph.execute(pack, None, None, [a, y], [[1, 3]] * 2, [[3, 1]] * 2, context=None)
    assert_same_bits(out, np.stack([A[0] % B, np.zeros_like(B)]))
    with pytest.raises(pwgraph.GraphError, match="99, which is the uid of no input or output"):
        graph.execute(pack, override_uids=[99], override_shapes=[[1, 3]], override_strides=[[3, 1]])


@pytest.mark.parametrize(
    "name", ["pwgraph.compat", pytest.param("cudnn", marks=pytest.mark.inspector("cudnn-frontend"))]
)
def test_tensors_are_listed_and_found_as_in_the_frontend(name):
    module = importlib.import_module(name)
    graph = module.pygraph(io_data_type=module.data_type.FLOAT)
    a, b, unread = (graph.tensor([3], name=label) for label in ("a", "b", "unread"))
    total = graph.add(b, a)
    first, second = graph.neg(total).set_output(True), graph.abs(total).set_output(True)
    a.set_uid(second.get_uid())
    assert graph.get_inputs() == [a, b, unread] and graph.get_outputs() == [first, second]
    assert graph.find_tensor("b") is b and graph.find_tensor(a.get_uid()) is a
    assert graph.find_tensor("c") is None and graph.find_tensor(99) is None
    graph.tensor([3], name="b")
    with pytest.raises(ValueError, match="'b'"):
        graph.find_tensor("b")


def test_a_program_that_tunes_its_plan():
    graph, a, b, y = floor_mod(is_dynamic_shape_enabled=True, kernel_cache=cudnn.create_kernel_cache())
    graph.create_execution_plans([cudnn.heur_mode.A])
    graph.deselect_engines(engine_names=["eng0"]).deselect_workspace_greater_than(workspace_limit=0)
    graph.deselect_numeric_notes(notes=[cudnn.numerical_note.NONDETERMINISTIC])
    assert graph.get_execution_plan_count() == 1 and graph.build_plan_at_index(0).select_plan(0) is graph
    assert graph.get_behavior_notes() == graph.get_behavior_notes_for_plan_at_index(0) == []
    assert_same_bits(run(graph, y, {a: A, b: B}), A % B)
