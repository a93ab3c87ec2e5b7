"""Bad input raises a `pwgraph.Error` that names the tensor, before anything is written."""

import numpy as np
import pytest

import pwgraph
from pwgraph import Graph, GraphError
from tests.support.modes import traced
from tests.support.targets import ALL, on

X = np.ones((2, 3), np.float32)


def test_the_classes():
    for error in (GraphError, pwgraph.FormatError, pwgraph.NotSupportedError, pwgraph.BackendError):
        assert issubclass(error, pwgraph.Error)
    assert issubclass(GraphError, ValueError) and issubclass(pwgraph.FormatError, ValueError)


BAD_BUILDS = {
    "two tensors are named 'x'": lambda g, x: g.tensor(name="x"),
    "cannot be named 'out'": lambda g, x: g.tensor(name="out"),
    "two tensors have the uid 4": lambda g, x: g.tensor(uid=4),
    "add 'sum': b is 'stranger', a tensor of another graph": lambda g, x: g.add(
        X, Graph().tensor(name="stranger"), name="sum"
    ),
    "got list. Convert it with numpy.asarray": lambda g, x: g.add(x, [1, 2]),
    "got NoneType": lambda g, x: x + None,
    "complex numbers are out of scope": lambda g, x: x * 1j,
    "complex64 is not supported": lambda g, x: g.cast(x, np.complex64),
    "not pointwise. Use Graph.reduction": lambda g, x: g.pointwise("sum", x),
    "Did you mean 'FLOOR_MOD'": lambda g, x: g.pointwise("flor_mod", x, x),
    "Did you mean 'float32'": lambda g, x: g.add(X, x, compute_data_type="flaot32"),
    "expected a data type": lambda g, x: g.cast(x, None),
    r"MOD: expected 2 operands \(input0, input1\), got 1": lambda g, x: g.pointwise("mod", x),
    "Did you mean 'negative_slope'": lambda g, x: g.pointwise("relu", x, negative_slop=0.1),
    "add has no attribute 'alpha'": lambda g, x: g.pointwise("add", x, x, alpha=2),
    "gen_index needs the attribute axis": lambda g, x: g.pointwise("gen_index", x),
    "axis must be a whole number": lambda g, x: g.gen_index(x, -1),
    "negative_slope must be a number": lambda g, x: g.relu(x, x),
    "elu_alpha must be a number": lambda g, x: g.elu(x, float("nan")),
    "swish_beta must be finite": lambda g, x: g.swish(x, 1e300),
    "softplus_beta must not be zero": lambda g, x: g.softplus(x, 0),
    "each dim of 'y' must be a whole number": lambda g, x: g.tensor([2, -1], name="y"),
    "got 2.5": lambda g, x: g.tensor([2.5]),
    "each dim of a tensor must be": lambda g, x: g.tensor(X),
    "dim of a tensor: expected a list": lambda g, x: g.tensor("y"),
    "expected a list with an entry for each axis": lambda g, x: g.tensor(np.array(3)),
    r"each axis, got \{2, 3\}": lambda g, x: g.tensor({2, 3}),
    "uid of 'x' must be a whole number": lambda g, x: x.set_uid(np.arange(2)),
    "expected a string": lambda g, x: g.tensor(name=3),
    "'x' is an input, so it cannot be an output": lambda g, x: x.set_output(True),
}


@pytest.mark.parametrize("message", BAD_BUILDS)
def test_a_refused_edit_leaves_the_graph_as_it_was(message):
    g = Graph()
    x = g.tensor(name="x", uid=4)
    g.neg(x)
    with pytest.raises(GraphError, match=message):
        BAD_BUILDS[message](g, x)
    assert "1 input, 1 node>" in repr(g)
    assert (g.execute({"x": X}, backend="numpy") == -1).all()


BAD_GRAPHS = {
    "the graph has no nodes": lambda g: g.tensor(),
    r"add 'bias_add': cannot broadcast 'x' \(8, 128\) with 'bias' \(64,\)": lambda g: g.add(
        g.tensor([8, 128], name="x"), g.tensor([64], name="bias"), name="bias_add"
    ),
    r"'y' is declared with dim \(3, 2\), but has shape \(2, 3\)": lambda g: g.neg(X).set_name("y").set_dim([3, 2]),
    "one stride for each axis": lambda g: g.neg(X).set_stride([1]),
    "elements of its shape": lambda g: g.neg(X).set_stride([1, 1]),
    "axis 2 is out of range": lambda g: g.gen_index(X, 2),
    "exp 'e' .* needs a floating compute type": lambda g: g.exp(X, name="e", compute_data_type="int32"),
    "a Python float does not fit the declared compute type int32": lambda g: g.add(X, 2.5, compute_data_type="int32"),
    "bitwise_and .* is not defined on floats": lambda g: g.bitwise_and(X, X),
    "complex numbers are out of scope": lambda g: g.neg(X.astype(np.complex64)),
}


@pytest.mark.parametrize("message", BAD_GRAPHS)
def test_a_wrong_graph_is_refused_when_it_runs(message):
    g = Graph()
    BAD_GRAPHS[message](g)
    with pytest.raises(GraphError, match=message):
        g.execute({name: np.zeros(dim) for name, dim in (("x", (8, 128)), ("bias", 64)) if f"'{name}'" in message})


def two_outputs():
    g = Graph()
    x, y = g.tensor([None, 3], data_type="float32", name="x"), g.tensor(name="y")
    (x + y).set_name("first"), (x * y).set_name("second")
    return g


BAD_DATA = {
    r"cannot broadcast 'x' \(2, 3\) with 'y' \(2,\)": {"y": np.ones(2, np.float32)},
    r"'x' is declared with dim \(None, 3\), but has shape \(3, 2\)": {"x": X.T},
    r"'x' is declared with dim \(None, 3\), but has shape \(3,\)": {"x": X[0]},
    "'x': expected float32, as declared, got float64": {"x": X.astype(np.float64)},
    "input 'y' must be an array .* got str": {"y": "2"},
    "input 'y' must be an array .* got NoneType": {"y": None},
    "input 'y'.* complex": {"y": 2j},
    "does not fit float32": {"y": 1e300},
    r"the out for 'second' has shape \(3, 2\), but the result has \(2, 3\)": {"second": X.T},
    r"the out for 'second' has shape \(1, 2, 3\)": {"second": X[None]},
    "the out for 'second' is int32, but the result is float32": {"second": X.astype(np.int32)},
    "the out for 'second' must be an array": {"second": 0.0},
    "no input or output 'secnod'. Did you mean 'second'": {"secnod": X},
}


@pytest.mark.parametrize("message", BAD_DATA)
@on(ALL)
def test_bad_data_is_refused_before_anything_is_written(target, message):
    g = two_outputs()
    pack = {key: target.put(X) for key in ("x", "y", "first", "second")}
    g.execute(pack, backend=target.backend)
    pack["first"] = first = target.put(np.zeros_like(X))
    with pytest.raises(GraphError, match=message):
        g.execute(pack | {key: target.put(x) for key, x in BAD_DATA[message].items()}, backend=target.backend)
    assert not first.any()


@on([target for target in ALL if target.library == "numpy"])
def test_a_read_only_out_is_refused_even_if_it_was_writable_before(target):
    f, first, second = two_outputs().compile(target.backend), X.copy(), X.copy()
    f(X, X, out=(first, second))
    first[:], second.flags.writeable = 0, False
    with pytest.raises(GraphError, match="the out for 'second' is read-only"):
        f(X, X, out=(first, second))
    assert not first.any()


def test_bad_packs():
    g = Graph()
    x, y = g.tensor(name="x"), g.tensor(name="y")
    inner = x + y
    g.neg(inner)
    with pytest.raises(GraphError, match="no truth value"):
        bool(tested := x > 0)
    for pack, message in [
        (None, "missing input 'x', 'y'"),
        ({x: X}, "missing input 'y'"),
        ([X, X], "expected a variant pack as a dict"),
        ({x: X, y: X, "x": X}, "holds 'x' twice"),
        ({x: X, y: X, inner: X}, r"not an output. Call set_output\(True\)"),
        ({x: X, Graph().tensor(name="y"): X}, "'y', a tensor of another graph"),
        ({x: X, y: X, 99: X}, "no input or output 99"),
        ({x: X, y: inner}, "'y' must be an array, got a pwgraph Tensor"),
        ({x: X, y: X, tested: X}, "dropped when tested for truth"),
    ]:
        with pytest.raises(GraphError, match=message):
            g.execute(pack)


def test_a_backend_in_the_place_of_the_workspace_is_not_ignored():
    with pytest.raises(GraphError, match="backend='numpy'"):
        two_outputs().execute({"x": X, "y": X}, "numpy")


@pytest.mark.parametrize("setting", ["cpuu", "cpu", "cpu, CPU"])
def test_a_backend_from_the_environment_is_traced_to_it(monkeypatch, setting):
    monkeypatch.setenv("PWGRAPH_BACKEND", setting)
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(pwgraph.NotSupportedError, match=f"PWGRAPH_BACKEND is set to '{setting}'"):
        traced(lambda g, a: a + 0.123).execute({"a": X})


def test_bad_calls():
    f = two_outputs().compile()
    for call, message in [
        (lambda: f(X), "missing input 'y'"),
        (lambda: f(X, X, X), "expected 2 inputs .*, got 3"),
        (lambda: f(X, X, x=X), "'x' was passed both by position and by name"),
        (lambda: f(X, yy=X), "no input 'yy'. Did you mean 'y'"),
        (lambda: f(X, X, out=X.copy()), "expected an out or None for each of 'first', 'second', got 1"),
        (lambda: f(X, X, out={"third": X}), "no output 'third'"),
    ]:
        with pytest.raises(GraphError, match=message):
            call()


@pytest.mark.parametrize("dtype", ["complex128", "U3", "O", "M8[s]", "f4,f4", np.longdouble])
def test_an_array_of_another_type_is_refused_by_name(dtype):
    with pytest.raises(GraphError, match="input 'a'") as raised:
        traced(lambda g, a: -a).execute({"a": np.zeros(2, dtype)})
    assert "Did you mean" not in str(raised.value)


def test_a_mask_is_not_silently_lost():
    with pytest.raises(GraphError, match="no mask to keep"):
        traced(lambda g, a: -a).execute({"a": np.ma.masked_less(X, 2), "output_0": np.empty_like(X)})


def test_too_many_axes():
    with pytest.raises(GraphError, match=r"'a' has 40 axes"):
        traced(lambda g, a: g.exp(a)).execute({"a": np.ones((1,) * 40)})
