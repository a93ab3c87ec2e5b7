"""In a fused body, a stand-in has the class and the weak type that JAX's array or tracer has in the plain one."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import pwgraph
from tests.support.bits import assert_same_bits

fuse = functools.partial(pwgraph.fuse, backend="numpy")
TRANSFORMS = {
    "none": lambda f: f,
    "jit": jax.jit,
    "vmap": jax.vmap,
    "grad": lambda f: jax.grad(lambda x: f(x).sum()),
}
ARRAYS = (np.ndarray, jax.Array)
TRACERS = int | jax.core.Tracer

pytestmark = pytest.mark.usefixtures("jax_on_the_cpu")


@functools.singledispatch
def _dispatched(x):
    return False


_dispatched.register(jax.Array, lambda x: True)


def _matched(x):
    match x:
        case jax.core.Tracer() if not x.ndim:
            return "a traced number"
        case jax.Array():
            return "an array"


def _answers(x):
    return [
        *(isinstance(x, kind) for kind in (jax.Array, jax.core.Tracer, np.ndarray, ARRAYS, TRACERS)),
        isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer),
        isinstance(x, float | jnp.ndarray),
        issubclass(x.__class__, jax.Array),
        isinstance(x, (int, np.ndarray | jax.Array)),
        isinstance(x, x.__class__),
        jnp.isscalar(x),
        _dispatched(x),
        _matched(x),
    ]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_tests_of_the_class(transform):
    seen = []

    def plain(x):
        seen.append([_answers(x), _answers(x + 1), _answers(x[0])])
        return x * 2

    for function in (plain, fuse(plain)):
        TRANSFORMS[transform](function)(jnp.ones((2, 2)))
    assert seen[1] == seen[0]


def test_a_tree_of_parameters_is_updated_under_jit():
    def step(params, gradients):
        return jax.tree.map(lambda p, g: p - 0.5 * g if isinstance(p, jax.Array) else p, params, gradients)

    tree = {"w": jnp.ones(2)}
    assert jax.jit(fuse(step))(tree, tree)["w"].tolist() == [0.5, 0.5]


@pytest.mark.parametrize("transform", TRANSFORMS)
def test_an_attribute_of_a_result_s_abstract_type_is_refused(transform):
    fused = fuse(lambda x: x * (2 if hasattr(x + 1, "weak_type") else 3))
    with pytest.raises(pwgraph.GraphError, match="weak_type of a result"):
        TRANSFORMS[transform](fused)(jnp.ones((2, 2)))


@pytest.mark.parametrize(
    "expression",
    [
        *("x * y", "x / y", "x // y", "x ** y", "y ** x", "y / x", "x.clip(y)", "x.clip(y, y)", "(x * 0.5).round(1)"),
        *("x.imag", "xp.log2(x)", "xp.sqrt(x)", "xp.hypot(x, y)", "xp.atan2(x, y)", "xp.pow(x, y)", "xp.sum(x)"),
        *("xp.where(x > 0, y, y)", "pwgraph.where(x > 0, y, y)", "pwgraph.sqrt(x)"),
    ],
)
@pytest.mark.parametrize("is_traced", [False, True])
def test_weak_types(expression, is_traced):
    """A weak result takes the dtype of a narrow operand that it meets later."""
    compute = eval(f"lambda x, y, xp: {expression}", {"pwgraph": pwgraph})

    def plain(x, y, narrow):
        result = compute(x, y, x.__array_namespace__())
        return [result.dtype, *((result * each).dtype for each in narrow)]

    def dtypes(function, x, y):
        if not is_traced:
            return function(x, y, narrow)
        found = []
        is_number = isinstance(y, int | float)
        jax.eval_shape(lambda x, z, narrow: found.extend(function(x, y if is_number else z, narrow)), x, y, narrow)
        return found

    narrow, fused = (jnp.ones((), "bfloat16"), jnp.ones((), "int8")), fuse(plain)
    arrays = [jnp.full(2, 2), jnp.full(2, 2.0), jnp.full(2, 2, "int8"), jnp.asarray(2), jnp.int32(2)]
    for x, y in itertools.product(arrays[:4], [*arrays, 2, 0.5] if "y" in expression else [2]):
        assert dtypes(fused, x, y) == dtypes(plain, x, y), (x, y)


def test_a_traced_step_keeps_a_narrow_float():
    def plain(step, y):
        return y * (1 - step / 8)

    y = jnp.full(2, 3, "bfloat16")
    assert_same_bits(np.asarray(jax.jit(fuse(plain))(3, y)), np.asarray(plain(jnp.asarray(3), y)))


def test_a_mask_times_a_number_is_weak():
    def plain(mask, x):
        return mask * 0.5 * x

    for mask in (jnp.array([True]), jnp.array([True]) * 0.5):
        assert fuse(plain)(mask, jnp.ones(1, "bfloat16")).dtype == plain(mask, jnp.ones(1, "bfloat16")).dtype


def test_a_known_exponent_keeps_the_dtype_of_the_base():
    x, exponent = jnp.array([3, 100], "int8"), jnp.int32(3)
    assert_same_bits(np.asarray(fuse(lambda x, n: x**n)(x, exponent)), np.asarray(x**exponent))


@pytest.mark.parametrize("classes", ["{0: jax.Array}.get(0)", "(int, *ARRAYS)", "jax.Array if x.ndim else int"])
def test_classes_that_are_computed_in_the_test_are_refused_under_a_transform(classes):
    plain, x = eval(f"lambda x: x * (2 if isinstance(x, {classes}) else 3)"), jnp.ones(1)
    assert fuse(plain)(x).tolist() == [2]
    with pytest.raises(pwgraph.GraphError, match="Assign them to a variable"):
        jax.jit(fuse(plain))(x)


def test_a_computed_exponent_is_known_unless_jit_traces_it():
    def plain(x, n):
        return x ** (n + 1)

    x, n, fused = jnp.array([3, 100], "int8"), jnp.int32(2), fuse(plain)
    for transform in (TRANSFORMS[name] for name in ("none", "jit", "vmap", "none", "jit")):
        assert_same_bits(*(np.asarray(transform(functools.partial(f, n=n))(x)) for f in (fused, plain)))


@pytest.mark.parametrize("transform", ["none", "grad"])
def test_an_array_that_the_body_deletes_is_refused(transform):
    weight = jnp.ones(2)

    def plain(x):
        result = x * weight
        weight.delete()
        return result

    with pytest.raises(pwgraph.GraphError, match="has been deleted or donated"):
        TRANSFORMS[transform](fuse(plain))(jnp.ones(2))
