"""Modes, mappings and libraries' code that lie around a body's operations are followed, or the call is refused."""

import collections
import copy
import dataclasses
import enum
import functools
import hashlib
import heapq
import importlib
import json
import multiprocessing
import operator
import types
import weakref

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import torch
from torch.autograd import forward_ad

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


@pytest.mark.parametrize("grad", [True, False])
def test_a_result_from_outside_inference_mode_is_an_ordinary_tensor(grad):
    def plain(x):
        with torch.inference_mode(False), torch.set_grad_enabled(grad):
            return x * 2

    x = torch.ones(2)
    with torch.inference_mode():
        assert not fuse(plain)(x).is_inference() and fuse(lambda x: x * 2)(x).is_inference()


def test_inference_mode_in_the_body_stops_a_tangent():
    def plain(x):
        with torch.inference_mode():
            y = x * 2
        return y + x

    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(1), torch.ones(1))
        assert forward_ad.unpack_dual(fuse(plain)(x)).tangent == forward_ad.unpack_dual(plain(x)).tangent == 1


def test_a_function_mode_that_changes_values_is_followed_on_every_call():
    class Cosines(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return (torch.cos if function is torch.sin else function)(*args, **kwargs or {})

    fused, x = fuse(lambda x: torch.sin(x)), torch.zeros(1)
    for _ in range(2):
        assert fused(x) == 0
        with torch.device("cpu"):
            assert fused(x) == 0
        with Cosines():
            assert fused(x) == 1


def test_two_mappings_of_one_file_overlap_where_their_bytes_do(tmp_path):
    whole = np.memmap(tmp_path / "data", "f8", "w+", shape=4)
    whole[:] = 1
    fused, tail = fuse(function_with_body("x, y", "x *= 2; return y + 1")), np.memmap(whole.filename, "f8", "r", 16)
    with pytest.raises(pwgraph.GraphError, match="overlaps"):
        fused(whole[1:3], tail)
    assert fused(whole[:2], tail).tolist() == [2, 2] and whole.tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize("use", ["json.dumps({'loss': x.sum()})", "hashlib.md5(x)", "cache['y'] = y = x * 2; return y"])
def test_what_needs_the_real_object_is_refused_before_a_write(use):
    x, scope = np.ones(2), {"json": json, "hashlib": hashlib, "cache": weakref.WeakValueDictionary()}
    with pytest.raises(pwgraph.GraphError):
        fuse(function_with_body("x", f"x += 1; {use}", **scope))(x)
    assert x.tolist() == [1, 1]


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


@pytest.mark.parametrize("library", ["numpy", "jax.numpy"])
@pytest.mark.parametrize(
    "call",
    [
        *("xp.mod(x, 360)", "xp.astype(x, float, copy=False)", "xp.reciprocal(x)", "xp.sum(x, axis=0) * xp.pi"),
        *("xp.clip(x, min=0)", "xp.astype(x, xp.float32)", "xp.__name__"),
    ],
)
def test_the_namespace_has_the_librarys_meanings(library, call):
    plain = function_with_body("x", f"xp = x.__array_namespace__(); return {call}")
    x = pytest.importorskip(library).asarray([-90, 2], dtype="int32")
    assert described(fuse(plain)(x)) == described(plain(x))


def test_the_namespace_has_no_state_and_is_not_claimed_for_a_tensor():
    with pytest.raises(pwgraph.GraphError, match=r"numpy\.random"):
        fuse(lambda x: x + x.__array_namespace__().random.rand())(np.ones(2))
    assert not fuse(lambda x: hasattr(x, "__array_namespace__"))(torch.ones(2))
    for x in (np.float32([-1, 2]), torch.tensor([-1.0, 2])):
        assert fuse(lambda x: x.__array_namespace__().relu(x))(x).tolist() == [0, 2]


def test_a_librarys_failure_on_a_stand_in_is_a_refusal():
    jax = pytest.importorskip("jax")
    with pytest.raises(pwgraph.GraphError, match="stand-in"):
        jax.jit(fuse(lambda x: jax.nn.relu(x + 1)))(jax.numpy.ones(2))
    with pytest.raises(pwgraph.GraphError, match="stand-in"):
        fuse(lambda x: np.random.default_rng(0).random(out=x))(np.ones(2))


def test_a_scalar_result_has_the_attributes_of_a_scalar():
    def plain(x):
        return [hasattr(x.sum(), name) for name in ("is_integer", "dot", "bit_count")]

    assert fuse(plain)(np.ones(2)) == plain(np.ones(2))
    with pytest.raises(pwgraph.GraphError, match="needs an array's values"):
        fuse(lambda x: x.sum().is_integer())(np.ones(2))


@pytest.mark.parametrize("read", ["table['x'][0]", "shared[0]"])
def test_an_argument_is_found_behind_weak_references_and_ctypes(read):
    shared = multiprocessing.RawArray("d", [1.0])
    x = np.frombuffer(shared)
    scope = {"shared": shared, "table": weakref.WeakValueDictionary(x=x)}
    assert fuse(function_with_body("x", f"x += 1; return x + {read}", **scope))(x) == 4


@pytest.mark.parametrize(
    "use",
    [
        *("holder(x)", "getattr(holder, 'clear_' + name)()", "operator.methodcaller('clear_first')(holder)"),
        *("'{0.u}'.format(holder)", "eval('holder.u.sum()')", "table['missing']"),
    ],
)
def test_an_argument_is_found_behind_special_methods_and_computed_names(use):
    def run(wrap):
        u = np.float32([1, 2])

        class Holder:
            def __init__(self):
                self.u = u

            @wrap
            def __call__(self, y):
                return y * (self.u + 1)

            def clear_first(self):
                u[0] = 0

        scope = {"holder": Holder(), "name": "first", "operator": operator}
        table = collections.defaultdict(lambda: u.sum(), other=np.ones(1))
        return described([wrap(function_with_body("x, table", f"x += 2; return {use}", **scope))(u, table), u])

    assert run(fuse) == run(lambda function: function)


def test_the_square_of_jax_bools_and_degenerate_bounds():
    jnp = pytest.importorskip("jax.numpy")
    assert described(fuse(lambda m: m**2 + m**2)(jnp.array([True]))) == described(jnp.array([2]))
    x = torch.tensor([0.0, 0.5, 2])
    for plain in (lambda x: torch.nn.functional.hardtanh(x, 0, np.nan), lambda x: x.logit(0.75), lambda x: x.logit(-1)):
        torch.testing.assert_close(fuse(plain)(x), plain(x), equal_nan=True)


ROUTES = """
import contextlib, enum, functools, json, logging, operator, threading, weakref, collections
class Local(threading.local):
    def __init__(self): self.u = u
class Table(collections.UserDict):
    def __getitem__(self, key): return super().__getitem__(key)
class Encoder(json.JSONEncoder):
    def default(self, o): u[0] = 0
class Handler(logging.Handler):
    def emit(self, record): u[0] = 0
class Meta(type):
    def __call__(cls): u[0] = 0
class Made(metaclass=Meta): pass
class Members(enum.Enum):
    FIRST = (1, u)
class Optimiser(torch.optim.SGD):
    def step(self): return super().step()
p = torch.nn.Parameter(torch.from_numpy(u)); p.grad = torch.ones(2, dtype=p.dtype)
local, table, encoder, optimiser = Local(), Table(u=u), Encoder(), Optimiser([p], lr=1)
context, method, iterator = contextlib.nullcontext(u), weakref.WeakMethod(encoder.default), np.nditer(u)
class Holder:
    def __init__(self): self.table = u
    def write(self, text): self.table[0] = 0
get, holder, view = operator.attrgetter("table"), Holder(), u[1:]
log = logging.Logger("own"); log.addHandler(Handler())
"""


@pytest.mark.parametrize(
    "write",
    [
        *("local.u[0] = 0", "table['u'][0] = 0", "encoder.encode(object)", "log.error('')", "Made()", "method()(0)"),
        *("[m.value[1].fill(0) for m in Members]", "optimiser.step()", "context.__enter__()[0] = 0"),
        *("iterator.operands[0][0] = 0", "get(holder)[0] = 0", "print(file=holder)", "view.base[0] = 0"),
    ],
)
def test_an_object_whose_code_is_not_read_is_searched_whole(write):
    scope = {"u": np.ones(2), "np": np, "torch": torch, "__name__": "users"}
    exec(ROUTES, scope)
    assert fuse(function_with_body("x", f"y = x * 2; {write}; return y", **scope))(scope["u"]).tolist() == [2, 2]
    assert scope["u"][0] == 0


def test_a_users_module_with_the_name_of_one_of_pythons(tmp_path, monkeypatch):
    (tmp_path / "sunau.py").write_text("def clear(): u[0] = 0")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module("sunau")
    module.u = np.ones(2)
    assert fuse(function_with_body("x", "y = x * 2; m.clear(); return y", m=module))(module.u).tolist() == [2, 2]


@pytest.mark.parametrize("callee", [functools.partial(np.add, 1), fuse(lambda x: x + 1)])
def test_an_attribute_of_a_callable_is_followed_through_a_local_name(callee):
    fused = fuse(function_with_body("x", "a = callee; return a(x) * a.gain", callee=callee))
    for gain in (1, 2, 3):
        callee.gain = gain
        assert fused(np.ones(1)) == 2 * gain


ATTACHED = """
class Scaled(torch.nn.Parameter):
    def factor(self): return state["k"]
class Ring(np.ndarray):
    def advance(self): self += 1
class Unit(enum.Enum):
    ONE = 1
    def __float__(self): return float(state["k"])
class Meta(type):
    gain = property(lambda cls: state.__setitem__("k", state["k"] + 1) or state["k"])
class Counted(metaclass=Meta):
    gain = 0
def use(g, x):
    try: return x * g.k
    except AttributeError: return x
def helper(): pass
state, w, ring, table = {"k": 1}, Scaled(torch.ones(1), False), np.zeros(1).view(Ring), np.full(1, 5.0)
p, moment = torch.ones(1), torch.ones(1)
p.state = {"inner": [moment], "steps": 0}
loop = {"x": moment}; loop["self"] = loop
"""


@pytest.mark.parametrize(
    ("body", "arguments"),
    [
        ("return a * w * w.factor()", "p, 0"),
        ("y = a + ring; ring.advance(); return y", "np.zeros(1), 0"),
        ("b['steps'] += 1; return a * a.state['steps']", "p, p.state"),
        ("b.mul_(2); return a + a.state['inner'][0] * 2", "p, moment"),
        ("a.mul_(2); return a + p.state['inner'][0] * 2", "moment, 0"),
        ("return a * float(Unit.ONE)", "p, 0"),
        ("return a * Counted.gain", "p, 0"),
        ("return use(helper, a)", "p, 0"),
        ("y = a + table; t = table; rest = 0, 1, t; t.clip(*rest); return y", "np.zeros(1), 0"),
        ("return b['x'] * a", "p, loop"),
    ],
)
def test_what_arrays_and_constants_carry_is_followed(body, arguments):
    def run(wrap):
        scope = {"np": np, "torch": torch, "enum": enum, "__name__": "users"}
        exec(ATTACHED, scope)
        function = wrap(function_with_body("a, b", body, **scope))
        for _ in range(3):
            yield function(*eval(arguments, scope)).tolist()
            scope["state"]["k"] += 1
            scope["helper"].k = scope["state"]["k"]

    assert list(run(fuse)) == list(run(lambda function: function))


def test_a_constant_is_written_to_a_file_on_each_call(tmp_path):
    path = tmp_path / "values"
    fused = fuse(function_with_body("x", "np.arange(3).tofile(path); return x * 2", np=np, path=str(path)))
    for _ in range(2):
        fused(np.ones(1))
        path.unlink()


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


def test_a_method_of_a_closed_over_series_may_write():
    last, new = pd.Series([1.0, 2]), pd.Series([10.0, 20])
    fused = fuse(function_with_body("x", "d = x - last; last.update(new); return d", last=last, new=new))
    assert fused(np.array([10.0, 20])).tolist() == [9, 18]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", [np.matrix, type("Wraps", (np.ndarray,), {"__array_wrap__": lambda *args: 0})])
def test_a_closed_over_subclass_is_refused_even_where_it_is_copied(kind):
    with pytest.raises(pwgraph.NotSupportedError):
        fuse(function_with_body("x", "y = x * m; y += 1; return y", m=np.ones((2, 2)).view(kind)))(np.ones((2, 2)))


def test_the_identity_of_a_dict_of_numbers_is_followed():
    defaults = {"k": 1.0}
    fused = fuse(lambda x, options: x * 2 if options is defaults else x * 3)
    assert [fused(np.ones(1), options).item() for options in (defaults, dict(defaults), defaults)] == [2, 3, 2]


def test_a_list_of_tensors_in_torchs_compiled_code_is_refused():
    with pytest.raises(pwgraph.GraphError):
        fuse(lambda x: torch.nested.nested_tensor([x, x]))(torch.ones(2))


def test_a_compiled_function_within_reach():
    draw = np.random.default_rng(0).normal
    assert fuse(lambda x: x + draw())(np.zeros(1)) == np.random.default_rng(0).normal()


@pytest.mark.parametrize(
    "body",
    [
        "x * (w[0].value if hasattr(w[0], 'value') else w[0])",
        *("x * sum(w)", "x * np.mean(w)", "x * np.max([w[0], w[1]])", "x if w is FIRST else -x"),
        "x if (w[0], 0) == (w[1], 0) else -x",
    ],
)
def test_a_skipped_body_gives_what_it_would_for_the_real_numbers(body):
    first, random = (1.0,) * 8, np.random.default_rng(0)
    plain = function_with_body("x, w", f"return {body}", np=np, FIRST=first)
    fused = fuse(plain)
    for w in [
        (*first[:7], 1.0),
        first,
        (2.0, *first[1:]),
        (np.nan, *first[1:]),
        (np.nan,) * 8,
        *map(tuple, random.random((8, 8)).tolist()),
    ]:
        assert described(fused(np.ones(1), w)) == described(plain(np.ones(1), w))


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
def test_a_row_of_a_structured_array_shares_its_memory(kind):
    table = np.ones(2, [("p", "f8")]).view(kind)
    assert fuse(function_with_body("x, row", "x += 1; return x * row['p']"))(table["p"], table[0]).tolist() == [4, 4]


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("read", ["self.table[self.at]", "self.at.item()", "torch.arange(8.0)[self.at :][:1]"])
def test_a_buffer_that_is_used_as_a_number(read, compiles):
    class Schedule(torch.nn.Module):
        forward = fuse(function_with_body("self, x", f"return x * {read}", torch=torch))

    module = Schedule()
    module.register_buffer("table", torch.arange(8.0))
    module.register_buffer("at", torch.tensor(1))
    torch.compiler.reset()
    run = torch.compile(module, backend="aot_eager") if compiles else module
    for expected in (1, 2, 3):
        assert run(torch.ones(1)) == expected
        module.at += 1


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


def test_a_scalars_power_of_a_number_and_a_fractional_scale_of_integers():
    base = np.float64(-np.inf)
    fused = fuse(lambda x, a: x * base**a)
    assert [fused(np.ones(1), a).item() for a in (4.0, 0.5)] == [np.inf, np.inf]
    x = torch.tensor([1, 2, 3])
    assert described(fuse(lambda x: x.addcmul(x, x, value=2.5))(x)) == described(x.addcmul(x, x, value=2.5))
