"""Within the body and after it, arrays and lists have the classes, attributes and types that they have plainly."""

import copy
import functools
import heapq

import dask.array as da
import numpy as np
import pytest
import torch

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")


class Subclass(np.ndarray):
    pass


@pytest.mark.parametrize("copy", ["x.clone()", "x.clone().mul_(2)", "x.to(copy=True)", "x.float()"])
def test_a_copy_of_a_parameter_has_the_class_that_torch_gives_it(copy):
    plain, x = function_with_body("x", f"return {copy}.__class__"), torch.nn.Parameter(torch.ones(2))
    assert fuse(plain)(x) is plain(x)


@pytest.mark.parametrize("call", ["np.copy(x)", "np.where(x > 0, x, x)", "np.concatenate([x, x])", "x.copy()"])
def test_a_function_of_a_subclass_has_the_class_that_numpy_gives_it(call):
    plain, x = function_with_body("x", f"return {call}.__class__", np=np), np.ones(2).view(Subclass)
    assert fuse(plain)(x) is plain(x)


def test_vars_of_a_tensor_is_its_own():
    fused, x = fuse(lambda x: x * vars(x).get("scale", 1)), torch.ones(1)
    assert fused(x) == 1
    x.scale = 3
    assert fused(x) == 3


@pytest.mark.parametrize("other", [torch.ones(2), da.ones(2)])
def test_a_numpy_result_stays_one_beside_another_librarys(other):
    _, doubled, total = fuse(lambda x, y: (x + 1, y * 2, y.sum()))(other, np.ones(2))
    assert described(doubled) == described(np.full(2, 2.0)) and (type(doubled), type(total)) == (np.ndarray, np.float64)


@pytest.mark.parametrize("call", ["add = np.add; return add(a, b)", "return T['+'](a, b)", "return T['op'](a, b)"])
def test_a_ufunc_is_told_from_an_operator_under_any_name(call):
    plain = function_with_body("b", call, np=np, a=np.ones(2), T={"+": np.add, "op": lambda a, b: a + b})
    b = np.ma.array([5.0, 7], mask=[0, 1])
    assert described(fuse(plain)(b).data) == described(plain(b).data)


def test_a_scalar_result_has_the_attributes_of_a_scalar():
    def plain(x):
        return [hasattr(x.sum(), name) for name in ("is_integer", "dot", "bit_count")]

    assert fuse(plain)(np.ones(2)) == plain(np.ones(2))
    with pytest.raises(pwgraph.GraphError, match="needs an array's values"):
        fuse(lambda x: x.sum().is_integer())(np.ones(2))


@pytest.mark.usefixtures("jax_on_the_cpu")
def test_the_square_of_jax_bools_and_degenerate_bounds():
    jnp = pytest.importorskip("jax.numpy")
    assert described(fuse(lambda m: m**2 + m**2)(jnp.array([True]))) == described(jnp.array([2]))
    x = torch.tensor([0.0, 0.5, 2])
    for plain in (lambda x: torch.nn.functional.hardtanh(x, 0, np.nan), lambda x: x.logit(0.75), lambda x: x.logit(-1)):
        torch.testing.assert_close(fuse(plain)(x), plain(x), equal_nan=True)


def test_a_deep_copy_of_a_tensor_has_its_attributes():
    x = torch.ones(1)
    x.gain = 3
    assert fuse(lambda x: x * getattr(copy.deepcopy(x), "gain", 0))(x) == 3


@pytest.mark.parametrize(
    "body",
    [
        "return pytree.tree_map_with_path(lambda path, v: v * len(path), items)",
        "heapq.heappush(items, (1, x * 2))",
        "named.append((1, np.ones(1))); return len([x] + items)",
    ],
)
def test_a_list_that_the_body_may_also_have_by_name(body):
    def run(wrap):
        items, scope = [(0, np.zeros(1))], {"np": np, "heapq": heapq, "pytree": torch.utils._pytree}
        scope |= {"log": [{"step": n} for n in range(400)], "named": items}
        return described(
            [wrap(function_with_body("x, items", f"log.append(0); {body}", **scope))(np.ones(1), items), items]
        )

    assert run(fuse) == run(lambda function: function)
