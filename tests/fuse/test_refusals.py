"""What cannot be fused is refused with pwgraph's own error, and leaves the arguments as they were."""

import collections
import dataclasses
import functools
import hashlib
import json
import sys
import types
import weakref

import numpy as np
import pytest
import torch

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


@pytest.mark.parametrize("use", ["json.dumps({'loss': x.sum()})", "hashlib.md5(x)", "cache['y'] = y = x * 2; return y"])
def test_what_needs_the_real_object_is_refused_before_a_write(use):
    x, scope = np.ones(2), {"json": json, "hashlib": hashlib, "cache": weakref.WeakValueDictionary()}
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x", f"x += 1; {use}", **scope))(x)
    assert x.tolist() == [1, 1]


@pytest.mark.usefixtures("jax_on_the_cpu")
def test_a_librarys_failure_on_a_stand_in_is_a_refusal():
    jax = pytest.importorskip("jax")
    with pytest.raises(pwgraph.GraphError, match="stand-in"):
        jax.jit(fuse(lambda x: jax.nn.relu(x + 1)))(jax.numpy.ones(2))
    with pytest.raises(pwgraph.GraphError, match="stand-in"):
        fuse(lambda x: np.random.default_rng(0).random(out=x))(np.ones(2))


def test_a_shuffle_of_rows_and_a_number_with_hooks_are_refused():
    x, unit = np.arange(8.0).reshape(4, 2), type("Unit", (float,), {"__array_ufunc__": None})(2)
    with pytest.raises(pwgraph.GraphError, match="shuffle"):
        fuse(lambda x: np.random.default_rng(0).shuffle(x))(x)
    with pytest.raises(pwgraph.NotSupportedError, match="__array_ufunc__"):
        fuse(lambda x: x * unit)(x)


def test_a_lookup_by_an_element_is_refused_and_an_array_has_no_hash():
    for body in ("{1: 5}.get(x[0], 0)", "x.max() in {254, 255}", "len(set(x * 0))"):
        with pytest.raises(pwgraph.GraphError, match="needs an array's values"):
            fuse(function_with_body("x", f"return {body}"))(np.array([1, 255]))
    with pytest.raises(TypeError, match="unhashable"):
        fuse(lambda x: hash(x))(np.ones(2))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [np.matrix, type("Wraps", (np.ndarray,), {"__array_wrap__": lambda *args: 0})])
def test_a_closed_over_subclass_is_refused_even_where_it_is_copied(kind):
    with pytest.raises(pwgraph.NotSupportedError):
        fuse(function_with_body("x", "y = x * m; y += 1; return y", m=np.ones((2, 2)).view(kind)))(np.ones((2, 2)))


def test_a_list_of_tensors_in_torchs_compiled_code_is_refused():
    with pytest.raises(pwgraph.GraphError):
        fuse(lambda x: torch.nested.nested_tensor([x, x]))(torch.ones(2))


def test_a_refusal_leaves_a_list_of_numbers_as_it_was():
    items = [1.0, 2.0]
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x, items", "items.insert(0, x * 2); float(x)"))(np.ones(2), items)
    assert items == [1, 2]


def test_the_bodys_own_error_may_be_frozen_and_hides_no_stored_result():
    stop, x = dataclasses.make_dataclass("Stop", ["step"], bases=(Exception,), frozen=True), np.ones(1)
    with pytest.raises(stop):
        fuse(function_with_body("x", "x += 1; raise Stop(3)", Stop=stop))(x)
    with pytest.raises(StopIteration) as raised:
        fuse(function_with_body("x", "raise StopIteration(x * 2)"))(x)
    assert x == 2 and raised.value.value == 4
    with pytest.raises(pwgraph.GraphError, match="stores an array outside"):
        fuse(function_with_body("x", "x += 1; s.last = x * 2; raise KeyError", s=types.SimpleNamespace()))(x)
    assert x == 2


def test_an_exception_holds_real_arrays_however_deep_or_is_refused():
    x = np.ones(1)
    with pytest.raises(KeyError) as raised:
        fuse(function_with_body("x", "x += 1; raise KeyError(x) from ValueError(x * 2)"))(x)
    assert raised.value.args[0] is x and described(raised.value.__cause__.args[0]) == described(np.full(1, 4.0))
    with pytest.raises(pwgraph.GraphError, match="stores an array outside"):
        fuse(function_with_body("x", "raise KeyError(Box(y=x * 2))", Box=types.SimpleNamespace))(x)


@pytest.mark.parametrize(
    "body",
    [
        "w = p.data.view(-1); w -= 3; p.data = w.view_as(p); return p * 2",
        "p[0] = 0; p.data = torch.ones(2, 2); return p * 2",
        "with torch.no_grad(): p.data = torch.ones(2, 2); p[p > 2] = 0",
    ],
)
def test_an_assignment_to_data_that_is_tangled_with_views_is_refused(body):
    p = torch.ones(2, 2, requires_grad=True) * 1
    with pytest.raises(pwgraph.GraphError, match=r"\.data|closed over"):
        fuse(function_with_body("p", body, torch=torch))(p)
    assert p.eq(1).all()


def test_one_array_for_both_results_of_a_ufunc():
    out = np.zeros(3)
    with pytest.raises(pwgraph.GraphError, match="both results to one array"):
        pwgraph.fuse(lambda x, out: np.divmod(x, 2, out=(out, out)))(np.arange(3.0), out)
    with pytest.raises(pwgraph.GraphError, match="both results to one array"):
        pwgraph.fuse(lambda x, a, b: np.divmod(x, 2, out=(a, b)))(np.arange(3.0), out, out[:])
    assert not out.any()


@pytest.mark.parametrize("call", ["torch.frombuffer(x, dtype=torch.float32)", "np.timedelta64(x.astype(int)[0], 'D')"])
def test_a_failure_of_compiled_code_on_a_stand_in(call):
    x = np.ones(2, "f4")
    with pytest.raises(pwgraph.GraphError):
        pwgraph.fuse(function_with_body("x", f"x += 1; {call}", np=np, torch=torch))(x)
    assert x.tolist() == [1, 1]


def test_a_failure_of_compiled_code_on_a_shape_is_the_bodys_own():
    with pytest.raises(ValueError, match="negative dimensions") as raised:
        pwgraph.fuse(lambda x: x + np.zeros(-x.shape[0]))(np.ones(2))
    assert not isinstance(raised.value, pwgraph.Error)


@pytest.mark.skipif(sys.version_info < (3, 12), reason="a class cannot answer the buffer protocol")
def test_a_refused_buffer_cannot_be_swallowed():
    with pytest.raises(pwgraph.GraphError, match="bytes"):
        pwgraph.fuse(function_with_body("x", "try: memoryview(x)\n except Exception: pass\n return x * 2"))(np.ones(2))


@pytest.mark.parametrize("more", ["pass", "named['n'] = 1"])
def test_a_new_factory_for_a_dict_of_arrays(more):
    state = collections.defaultdict(list, m=np.ones(1))
    with pytest.raises(pwgraph.GraphError, match="an attribute of a list or dict"):
        pwgraph.fuse(function_with_body("s", f"s['m'] += 1; s.default_factory = None; {more}", named=state))(state)
    assert state["m"] == 1


@pytest.mark.parametrize("expression", ["x.max(dim=axis)", "x.min(axis, True)", "x.max(axis, keepdim=True)"])
def test_a_tensor_as_the_axis_of_an_extreme(expression):
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x, axis", f"return {expression}"))(torch.ones(2, 2), torch.tensor(1))


def test_an_operand_of_a_view_that_is_no_array():
    fused = fuse(lambda x, more: np.append(x, more))
    assert fused(np.ones(1), range(2)).tolist() == [1, 0, 1]
    with pytest.raises(pwgraph.GraphError, match="not a number"):
        fused(np.ones(1), None)
