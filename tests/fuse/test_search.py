"""An argument that the body can also reach by another name is found, however it is reached."""

import collections
import contextlib
import copy
import ctypes
import enum
import functools
import importlib
import io
import json
import logging
import multiprocessing
import operator
import queue
import sys
import threading
import types
import weakref
from unittest import mock

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse.linalg
import torch
import xarray as xr

import pwgraph
from tests.fuse.support import described, function_with_body

fuse = functools.partial(pwgraph.fuse, backend="numpy")
LOG = logging.Logger("own")


def test_two_mappings_of_one_file_overlap_where_their_bytes_do(tmp_path):
    whole = np.memmap(tmp_path / "data", "f8", "w+", shape=4)
    whole[:] = 1
    fused, tail = fuse(function_with_body("x, y", "x *= 2; return y + 1")), np.memmap(whole.filename, "f8", "r", 16)
    with pytest.raises(pwgraph.GraphError, match="overlaps"):
        fused(whole[1:3], tail)
    assert fused(whole[:2], tail).tolist() == [2, 2] and whole.tolist() == [2, 2, 1, 1]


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


ROUTES = """
import pandas as pd
import contextlib, dataclasses, enum, functools, json, logging, operator, threading, weakref, collections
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
storage, nullable = p.untyped_storage(), pd.Series(pd.arrays.FloatingArray(u, np.zeros(2, bool)), copy=False)
sparse = torch.sparse_coo_tensor([[0, 1]], torch.from_numpy(u), is_coalesced=True, check_invariants=False)
Record = dataclasses.make_dataclass("Record", [("n", int, dataclasses.field(default_factory=lambda: u.fill(0)))])
class Clears:
    def __init__(self): u[0] = 0
made = object.__new__(Clears)
get, holder, view = operator.attrgetter("table"), Holder(), u[1:]
log = logging.Logger("own"); log.addHandler(Handler())
"""


@pytest.mark.parametrize(
    "write",
    [
        *("local.u[0] = 0", "table['u'][0] = 0", "encoder.encode(object)", "log.error('')", "Made()", "method()(0)"),
        *("[m.value[1].fill(0) for m in Members]", "optimiser.step()", "context.__enter__()[0] = 0"),
        *(
            "iterator.operands[0][0] = 0",
            "get(holder)[0] = 0",
            "print(file=holder)",
            "view.base[0] = 0",
            *("storage.fill_(0)", "nullable[0] = 0", "sparse.values()[0] = 0", "Record()"),
            "type(made)()",
        ),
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
p, moment, gaps, TWO = torch.ones(1), torch.ones(1), np.full(1, np.nan), np.float64(2)
p.state = {"inner": [moment], "steps": 0}
listed, clean, rectify = [gaps], np.nan_to_num, torch.relu_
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
        ("y = a + table; clip = table[:].clip; clip(0, 1, table); return y", "np.zeros(1), 0"),
        ("t = table; y = a + t; t.clip(0, t.max(axis=0) / 2, t); return y", "np.zeros(1), 0"),
        ("t = table; y = a + t; t.clip(0, b or 1, t); return y", "np.zeros(1), 0"),
        ("t = table; y = a + t; clip = t.clip; clip(0, 1, t); return y", "np.zeros(1), 0"),
        ("y = a + gaps; np.nan_to_num(gaps, copy=False); return y * 0 != 0", "np.zeros(1), 0"),
        ("y = a + table; TWO.clip(0, np.ones(1), table); return y", "np.zeros(1), 0"),
        ("y = a + moment; m = np.asarray(moment); m.clip(0, 0.5, m); return y", "p, 0"),
        ("y = a + moment; m = np.ravel(moment); m.clip(0, 0.5, m); return y", "p, 0"),
        ("y = a + (listed + [])[0]; clean((listed + [])[0], copy=False); return y * 0 != 0", "np.zeros(1), 0"),
        ("z = np.sqrt([9.0]); y = a * moment * z; z.clip(0, 1, z); return y", "p, 0"),
        ("t = gaps * 2; y = a + t; clean(t, copy=False); return y * 0 != 0", "np.zeros(1), 0"),
        ("t = moment * -2; y = a * t; return y + rectify(t)", "p, 0"),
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


def test_a_method_of_a_closed_over_series_may_write():
    last, new = pd.Series([1.0, 2]), pd.Series([10.0, 20])
    fused = fuse(function_with_body("x", "d = x - last; last.update(new); return d", last=last, new=new))
    assert fused(np.array([10.0, 20])).tolist() == [9, 18]


def test_a_compiled_function_within_reach():
    draw = np.random.default_rng(0).normal
    assert fuse(lambda x: x + draw())(np.zeros(1)) == np.random.default_rng(0).normal()


@pytest.mark.parametrize("kind", [np.ndarray, np.recarray])
def test_a_row_of_a_structured_array_shares_its_memory(kind):
    table = np.ones(2, [("p", "f8")]).view(kind)
    assert fuse(function_with_body("x, row", "x += 1; return x * row['p']"))(table["p"], table[0]).tolist() == [4, 4]


@pytest.mark.parametrize(
    "effect",
    [
        "log.debug('{}'.format(1))",
        "getattr(self, 'eps', 1)",
        "contextlib.nullcontext()",
        "f'{type(self)}'",
        "self.keys",
        "functools.cache(abs)(1)",
        "torch.randn(1, generator=torch.Generator())",
    ],
)
def test_a_modules_everyday_effects_copy_no_argument(effect):
    scope = {"log": LOG, "contextlib": contextlib, "functools": functools, "torch": torch}

    class Model(torch.nn.Module):
        forward = fuse(function_with_body("self, x", f"log.debug('');{effect}; return x * 2", **scope))
        keys = None

        def train_step(self, loss):
            loss.backward()

    model = Model()
    model.blocks = torch.nn.ModuleList([torch.nn.Linear(1, 1) for _ in range(100)])
    with mock.patch.object(torch.Tensor, "clone", side_effect=AssertionError):
        assert model(torch.ones(1)) == 2


def test_a_gradient_that_is_scaled_in_place_and_passed_too():
    p = torch.ones(1)
    p.grad = gradient = torch.ones(1)
    assert fuse(function_with_body("p, g", "p.grad *= 0.5; return p - g"))(p, gradient) == 0.5


def test_an_argument_is_found_behind_a_global_hook_and_a_pointer():
    x, module = np.ones(1), torch.nn.Identity()
    with torch.nn.modules.module.register_module_forward_pre_hook(lambda *_: x.fill(5)):
        assert fuse(lambda y: (y * 2, module(0))[0])(x) == 2
    pointer = ctypes.cast(x.ctypes.data, ctypes.POINTER(ctypes.c_double))
    assert fuse(function_with_body("x", "y = x * 2; pointer[0] = 7; return y + x", pointer=pointer))(x) == 17


@pytest.mark.parametrize("alias", ["np.frombuffer(stream.getbuffer())", "np.asarray(space)", "np.asarray(holder)"])
def test_an_argument_is_found_behind_a_stream_and_an_array_interface(alias):
    stream = io.BytesIO(np.ones(1).tobytes())
    x = np.frombuffer(stream.getbuffer())
    space = types.SimpleNamespace(__array_interface__=x.__array_interface__)
    holder = type("Holder", (), {"__array_interface__": property(lambda self: x.__array_interface__)})()
    scope = {"np": np, "stream": stream, "space": space, "holder": holder}
    assert fuse(function_with_body("x", f"y = x * 2; {alias}[0] = 7; return y + x", **scope))(x) == 9


@pytest.mark.parametrize(
    ("make", "cell"),
    [
        *((pd.Series, "t[0]"), (pd.DataFrame, "t.at[0, 0]"), (xr.DataArray, "t.values[0]"), (np.ma.array, "t[0]")),
        *((np.matrix, "t[0, 0]"), (lambda x: np.rec.fromarrays([x]), "t['f0'][0]")),
    ],
)
def test_an_argument_is_found_in_a_cell(make, cell):
    x, column = np.ones(1), np.empty(1, object)
    column[0] = x
    assert fuse(function_with_body("x", f"y = x * 2; {cell}.fill(7); return y + x", t=make(column)))(x) == 9


def test_an_argument_is_found_in_a_graph_of_tasks():
    x = np.ones(1)
    lazy = da.ones(1).map_blocks(np.multiply, x)
    assert fuse(function_with_body("x", "x += 1; return x * lazy.compute()", lazy=lazy))(x) == 4


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize("is_method", [False, True])
def test_an_argument_is_found_in_a_traced_module(is_method):
    net = torch.jit.trace(torch.nn.Linear(1, 1, bias=False).requires_grad_(False), torch.ones(1))
    callee = net.forward if is_method else net
    fused = fuse(function_with_body("w", "w.fill_(3); return w * net(one)", net=callee, one=torch.ones(1)))
    assert fused(net.weight) == 9


@pytest.mark.filterwarnings("ignore:.*prototype")
@pytest.mark.parametrize(
    ("holder", "read"),
    [
        ("xr.DataArray([0], attrs={'k': a})", "h.attrs['k']"),
        ("xr.DataArray([0, 0], {'k': ('n', a)}, 'n').assign_coords(j=xr.Variable('n', a))", "h.j.values"),
        ("pd.Series([0, 0], pd.Index(a, copy=False))", "h.index.values"),
        ("torch.nested.nested_tensor_from_jagged(t, torch.tensor([0, 2]))", "h.values()"),
        *(("a[:1]", "h.base"), ("t[:1]", "h._base"), ("t[:1]", "h.as_strided((2,), (1,))")),
    ],
)
def test_an_argument_is_found_through_another_array(holder, read):
    def run(wrap):
        a, t = np.ones(2), torch.ones(2)
        h = eval(holder, {"a": a, "t": t, "xr": xr, "pd": pd, "torch": torch})
        x = t if torch.is_tensor(h) else a
        return wrap(function_with_body("x", f"x += 1; return x * {read}.sum()", h=h))(x[1:]).item()

    assert run(fuse) == run(lambda plain: plain)


@pytest.mark.parametrize(
    "read", ["len(frame.query('a < @u'))", "frame.eval('a < @u').sum()", "int(pd.eval('u')[0] > 1)"]
)
def test_an_argument_is_found_in_the_text_of_a_query(read):
    u = np.ones(1)
    assert (
        fuse(function_with_body("x", f"x += 1; return x * {read}", frame=pd.DataFrame({"a": [1.5]}), u=u, pd=pd))(u)
        == 2
    )


def test_an_argument_is_found_in_autograds_graph():
    x, w = torch.ones(1), torch.ones(1, requires_grad=True)
    body = "x.data.add_(1); return x * torch.autograd.grad(y, w)[0]"
    assert fuse(function_with_body("x", body, y=x * w, w=w, torch=torch))(x) == 4


@pytest.mark.parametrize(
    "read",
    [
        *("s.of().total", "s.again().total", "s.anew().total", "[kind() for kind in [type(s)]][0].total"),
        *("copy.copy(s).total", "np.amax(s)", "json.load(s)", "len(template.format(s))"),
    ],
)
def test_an_argument_is_found_behind_constructors_and_unnamed_methods(read):
    def run(wrap):
        u = np.array([9.0])

        class Stats:
            def __init__(self):
                self.total, self.held = u.sum(), u

            def anew(self):
                return self.__class__()

            of = classmethod(lambda cls: cls())
            again = functools.partialmethod(lambda self: type(self)())

        if "amax" in read or "json" in read:
            Stats.max, Stats.read = lambda self, **options: u.max(), lambda self: str(u[0])
        if "copy" in read:
            Stats.__reduce__ = lambda self: (Stats, ())
        scope = {"s": Stats(), "template": "{0.held}", "np": np, "json": json, "copy": copy}
        return wrap(function_with_body("x", f"x += 1; return x * {read}", **scope))(u)

    assert run(fuse) == run(lambda plain: plain)


@pytest.mark.parametrize(
    "read", ["shift(torch.zeros(1))", "Shift()(torch.zeros(1))", "float(json.dumps(..., cls=Encoder))"]
)
def test_an_argument_is_found_in_a_method_that_a_base_class_calls(read):
    u = torch.ones(1)
    kind = type("Shift", (torch.distributions.Transform,), {"_call": lambda self, x: x + u})
    encoder = type("Encoder", (json.JSONEncoder,), {"default": lambda self, value: u.item()})
    scope = {"shift": kind(), "Shift": kind, "Encoder": encoder, "torch": torch, "json": json}
    assert fuse(function_with_body("x", f"x += 1; return x * {read}", **scope))(u) == 4


def test_an_argument_is_found_behind_scipys_protocol_and_a_structure():
    u = np.ones(2)
    diagonal = type("Diagonal", (), {"shape": (2, 2), "dtype": u.dtype, "matvec": lambda self, v: u * v})()
    body = "x += 1; return x * scipy.sparse.linalg.aslinearoperator(a).dot([1, 1])"
    assert fuse(function_with_body("x", body, scipy=scipy, a=diagonal))(u).tolist() == [4, 4]
    record = type("Record", (ctypes.Structure,), {"_fields_": [("a", ctypes.c_double)]})(1)
    assert fuse(function_with_body("x", "x += 1; return x * s.a", s=record))(np.frombuffer(record)) == 4


def test_a_thread_that_the_body_waits_for_sees_its_writes():
    u, requests, answers = np.ones(1), queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: answers.put(requests.get() * u.item()), daemon=True).start()
    fused = fuse(function_with_body("x", "x += 1; a.put(1); return x * b.get()", a=requests, b=answers))
    assert fused(u) == 4


def test_the_search_keeps_nothing_alive():
    state = types.SimpleNamespace(buffer=np.ones(1))
    assert fuse(function_with_body("x", "s.buffer.resize(2); return x * s.buffer", s=state))(np.ones(2)).tolist() == [
        1,
        0,
    ]
    items = [np.ones(1), type("Item", (), {})()]
    body = "items.clear(); return x * sum(each() is None for each in references)"
    assert fuse(function_with_body("x", body, items=items, references=list(map(weakref.ref, items))))(np.ones(1)) == 2


def test_an_argument_is_found_in_a_subclass_that_a_library_is_given():
    mean, distributions = torch.ones(1), torch.distributions
    ours, standard = type("Ours", (distributions.Normal,), {})(mean, 1.0), distributions.Normal(0.0, 1.0)
    scope = {"divergence": distributions.kl_divergence, "ours": ours, "standard": standard}
    assert fuse(function_with_body("x", "x += 1; return divergence(ours, standard)", **scope))(mean) == 2


def test_an_argument_is_found_in_a_module_that_torch_is_given():
    model = type("Model", (torch.nn.Module,), {})()
    model.scale = torch.nn.Parameter(torch.ones(1), requires_grad=False)
    average = torch.optim.swa_utils.AveragedModel(model)
    fuse(function_with_body("p", "p += 1; average.update_parameters(model)", average=average, model=model))(model.scale)
    assert average.module.scale == 2


@pytest.mark.parametrize(
    "write", ["setattr(state, name, 7)", "hasattr(state, name)", "getattr(sys.modules[__name__], name)(7)"]
)
def test_an_argument_is_found_behind_a_computed_setter_and_the_table_of_modules(write, monkeypatch):
    u = np.ones(1)
    state = type("State", (), {"level": property(lambda self: u.fill(7), lambda self, value: u.fill(value))})()
    monkeypatch.setattr(sys.modules[__name__], "level", u.fill, raising=False)
    plain = function_with_body("x, name", f"y = x * 2; {write}; return y", state=state, sys=sys, __name__=__name__)
    assert fuse(plain)(u, "level") == 2


@pytest.mark.parametrize("module", ["abc", "builtins", "types"])
def test_an_argument_is_found_in_a_class_that_a_call_has_made(module):
    u = np.ones(1)
    made = type("Made", (), {"__module__": module, "w": u})()
    assert fuse(function_with_body("x", "id(made); y = x * 2; made.w.fill(0); return y", made=made))(u) == 2


UNNAMED = """
import collections, dataclasses, inspect, logging, pickle, timeit, weakref
watched = [type("Watched", (), {})() for _ in range(2)]
reference = weakref.ref(watched[0], lambda _: clear())
weakref.finalize(watched[1], lambda: clear()).atexit = False
first, second = watched[:1], watched[1:]
del watched
class Stream:
    def write(self, text): clear()
log = logging.Logger("own"); log.addHandler(logging.StreamHandler(Stream()))
class Items(collections.UserList):
    def __init__(self, items): self.data = items; items or clear()
class Restored:
    def __setstate__(self, state): clear()
items, view, pickled = Items([1]), u[:0], b"cusers\\nRestored\\n)RI1\\nb."
Record = dataclasses.make_dataclass("Record", [("n", int, dataclasses.field(metadata={"u": u}))])
def clear(): u[0] = 0
def annotated(x: u): pass
capsule, future = torch.to_dlpack(torch.from_numpy(u)), torch.futures.Future()
future.set_result(torch.from_numpy(u))
"""


@pytest.mark.parametrize(
    "write",
    [
        *("inspect.currentframe().f_globals['cl' + key]()", "timeit.timeit('import users; users.clear()', number=1)"),
        *("import timeit as t; t.timeit('import users; users.clear()', number=1)", "future.wait()[0] = 0"),
        *("torch.from_dlpack(capsule)[0] = 0", "annotated.__annotations__['x'][0] = 0", "np.patched()"),
        *("first.pop()", "second.pop()"),
        *("log.error('')", "items[:0]", "getattr(view, 'ba' + 'se'[: len(key)]).fill(0)", "pickle.loads(pickled)"),
        "dataclasses.fields(Record)[0].metadata['u'].fill(0)",
    ],
)
def test_code_that_is_not_known_to_use_little_may_use_any_argument(write, monkeypatch):
    users = types.ModuleType("users")
    vars(users).update(u=np.ones(2), np=np, torch=torch, key="ear")
    exec(f"{UNNAMED}\ndef body(x): y = x * 2; {write}; return y", vars(users))
    monkeypatch.setitem(sys.modules, "users", users)
    monkeypatch.setattr(np, "patched", users.clear, raising=False)
    assert fuse(users.body)(users.u).tolist() == [2, 2]
    assert users.u[0] == 0


def test_an_argument_is_found_in_self_when_a_library_gets_that():
    class Model(torch.nn.Module):
        @fuse
        def forward(self, w):
            w += 1
            return w * torch.optim.swa_utils.AveragedModel(self).state_dict().popitem()[1]

    model = Model()
    model.scale = torch.nn.Parameter(torch.ones(1), requires_grad=False)
    assert model(model.scale) == 4


def test_the_search_runs_no_handler_of_a_subclass():
    calls = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            calls.append(function)

    logged = torch.ones(1).as_subclass(Logged)
    assert fuse(lambda x: torch.sin(logged) or x * 2)(torch.ones(1)) == 2
    assert calls == [torch.sin]


@pytest.mark.parametrize("use", ["self.double().b", "str(self)", "render(self)", "__class__.shared * 1"])
def test_an_argument_is_found_in_what_a_module_inherits(use):
    source = f"""
class Model(torch.nn.Module):
    def forward(self): pass
    {"def extra_repr(self): return str(self.b)" if "str" in use else ""}
    @staticmethod
    @wrap
    def step(x, self=None):
        print(end=""); x += 1
        return {use}
"""

    def run(wrap):
        scope = {"torch": torch, "wrap": wrap, "render": "{0.b}".format, "__name__": "users"}
        exec(source, scope)
        model = scope["Model"]()
        model.register_buffer("b", torch.ones(1))
        type(model).shared = model.b
        return str(model.step(model.b, *([model] if "self" in use else [])))

    assert run(fuse) == run(lambda plain: plain)
