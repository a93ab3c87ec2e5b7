"""Programs on which a fuser that froze state, or whose stand-ins answered wrongly, would differ from the plain one.

Each takes a decorator, and returns what the program saw.
"""

import array
import collections
import contextlib
import contextvars
import dataclasses
import functools
import operator
import sys
import types
import weakref
from math import inf, nan

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
import xarray as xr
from torch import nn, tensor

import pwgraph

CASES = {}
REFUSED = {
    "subclass_overrides_an_operation": "own __torch_function__",
    "nan_into_an_integer_array": "nan cannot be assigned",
    "glu_of_an_odd_size": "even size",
}
ONE = np.ones(2)
GAIN = 2.0


def case(function):
    CASES[function.__name__] = function


def call(name, function, *arguments):
    CASES[name] = lambda wrap: wrap(function)(*(x.copy() if hasattr(x, "copy") else x for x in arguments))


def gradient(name, function, values):
    def run(wrap):
        x = tensor(values, requires_grad=True)
        return torch.autograd.grad(wrap(function)(x).sum(), x)[0]

    CASES[name] = run


# State that the body reads changes between calls.


@case
def global_is_rebound(wrap):
    global GAIN
    GAIN, scale = 2.0, wrap(lambda x: x * GAIN)
    scale(ONE)
    GAIN = 5.0
    return scale(ONE)


@case
def learning_rate_in_a_dictionary(wrap):
    group = {"lr": 1.0}
    step = wrap(lambda g: group["lr"] * g)
    step(ONE)
    group["lr"] = 0.5
    return step(ONE)


@case
def scheduler_counts_its_steps(wrap):
    class Euler:
        done, sigmas = 0, (1.0, 0.5, 0.25, 0.0)

        def step(self, x, v):
            self.done += 1
            return x + (self.sigmas[self.done] - self.sigmas[self.done - 1]) * v

    step = wrap(Euler().step)
    return step(step(step(ONE, ONE), ONE), ONE)


@case
def parameter_is_unfrozen(wrap):
    layer = nn.Linear(2, 2).requires_grad_(False)
    shift, x = wrap(lambda x: x + layer.bias.view(1, -1)), torch.ones(1, 2, requires_grad=True)
    shift(x)
    layer.requires_grad_(True)
    shift(x).sum().backward()
    return layer.bias.grad


@case
def write_moves_no_version_counter(wrap):
    weight = nn.Parameter(torch.zeros(1))
    scale = wrap(lambda x: x * (1 + weight.detach()))
    scale(torch.ones(1))
    weight.grad = torch.ones(1)
    torch.optim.SGD([weight], lr=0.5, fused=True).step()
    return scale(torch.ones(1))


@case
def submodule_is_replaced(wrap):
    block = nn.ModuleDict({"act": nn.ReLU()})
    forward = wrap(lambda x: block.act(x) * 2)
    forward(-torch.ones(1))
    block["act"] = nn.Hardtanh()
    return forward(-torch.ones(1))


@case
def coin_is_tossed_in_the_body(wrap):
    torch.manual_seed(0)
    layer_drop = wrap(lambda x: x * 1 if torch.rand([]) < 0.5 else x * 2)
    return [layer_drop(torch.ones(1)).item() for _ in range(12)]


@case
def static_value_equals_one_of_another_type(wrap):
    Config = dataclasses.make_dataclass("Config", ["scale"], frozen=True)
    scale = wrap(lambda x, config: x * config.scale, static="config")
    return [scale(np.int8([3, 100]), Config(value)) for value in (2, 2.0)]


@case
def eval_under_torch_compile(wrap):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.tail = wrap(lambda x: x * 2 if self.training else x * 1)

        def forward(self, x):
            return self.tail(x)

    block = torch.compile(Block(), backend="aot_eager")
    block(torch.ones(1))
    return block.eval()(torch.ones(1))


# torch's own modes. On a GPU, `exp(x) / (1 + exp(x))` at 12 in float16 is 1 under autocast, and NaN when fused.


@case
def default_type_changes(wrap):
    root = torch.sqrt if wrap is plain else pwgraph.sqrt
    torch.set_default_dtype(torch.float64)
    root(tensor([9]))
    torch.set_default_dtype(torch.float32)
    return root(tensor([9]))


@case
def grad_mode_is_read(wrap):
    with torch.no_grad():
        return wrap(lambda x: x * 2 if torch.is_grad_enabled() else x * 3)(torch.ones(1))


@case
def autocast_is_read(wrap):
    cast = wrap(lambda x: x.bfloat16() if torch.is_autocast_enabled("cpu") else x * 1)
    with torch.autocast("cpu"):
        cast(torch.ones(1))
    return cast(torch.ones(1))


# The body takes another branch on a stand-in than on the real value.


class Helper:
    def factor(self, x):
        return 2 if isinstance(x, np.ndarray) else 3


def parsed(x, scale):
    try:
        scale = float(scale)
    except ValueError:
        scale = 1.0
    return x * scale


call("isinstance_in_a_method", lambda x: x * Helper().factor(x), ONE)
call("refusal_is_caught", parsed, ONE, 3)
call("attribute_with_a_default", lambda x: x * getattr(x, "gain", 1), xr.DataArray(ONE, attrs={"gain": 0.5}))
call("library_tests_a_number", lambda x, offset: x + (0 if pd.isna(offset) else offset), ONE, nan)


# Writes, aliases and missing values.


def mark_missing(t):
    t[t == -9999] = nan
    return t


def mask_negative(a):
    a[a < 0] = np.ma.masked
    return a


@case
def written_argument_is_passed_twice(wrap):
    def triple_then_subtract(a, b):
        a *= 3
        return a - b

    v = np.arange(3.0)
    return wrap(triple_then_subtract)(v, v)


@case
def subclass_overrides_an_operation(wrap):
    class Offset(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            result = super().__torch_function__(function, types, args, kwargs)
            return result + 100 if function.__name__ == "neg" else result

    return wrap(lambda x: torch.neg(x))(torch.ones(1).as_subclass(Offset)).tolist()


call("nan_into_an_integer_series", mark_missing, pd.Series([215, -9999]))
call("nan_into_an_integer_array", mark_missing, np.array([215, -9999]))
call("masked_constant_is_assigned", mask_negative, np.ma.array([1.0, -2.0, 3.0]))
call("where_keeps_a_large_integer", lambda s: s.where(s > 1, 0.0), pd.Series([1, 2**60 + 1]))

# Single operations.
call("glu_of_an_odd_size", lambda x: F.glu(x), tensor([1.0, 2.0, 3.0]))
call("add_of_bools_with_alpha", lambda x: torch.add(x, x, alpha=2), tensor([True, False]))
call("power_of_a_bool", lambda x: np.power(x, 2), np.array([True]))
call("power_of_float16_by_a_half", lambda x: np.power(x, 0.5), np.float16([-0.0, -inf]))
call("comparison_with_a_huge_argument", lambda x, n: x == n, np.float32([inf]), 1e39)
gradient("logit_gradient_at_its_ends", lambda x: torch.logit(x), [0.0, 1.0, 2.0])
gradient("relu_gradient_at_nan", lambda x: F.relu(x), [nan])


def plain(function, **options):
    return function


def shown(result):
    if isinstance(result, list):
        return str([shown(item) for item in result])
    if isinstance(result, xr.DataArray):
        result = result.data
    return f"{result.dtype} {result.tolist()}" if hasattr(result, "dtype") else str(result)


# Further programs of the same kinds.


class Scaled(nn.Module):
    def __init__(self, value):
        super().__init__()
        self.weight, self.activation = nn.Parameter(torch.full((2,), value)), nn.ReLU()
        self.weight.scale = value
        self.register_buffer("total", torch.ones(2))
        self.register_buffer("unrelated", torch.ones(2).to_sparse())

    def decay(self):
        self.weight.data.mul_(0.5)
        self.total += 1

    def decaying(self, x):
        y = x * self.weight + self.total
        self.decay()
        return y

    def accumulate(self, total, x):
        total += self.activation(x)
        return total - self.total * 2


def on_two_modules(name, method):
    def run(wrap):
        function, x = wrap(method), torch.ones(2)
        return [function(module, x) for module in [Scaled(1.0), Scaled(4.0)] * 2]

    CASES[name] = run


on_two_modules("our_function_of_a_buffer", lambda self, x: x * pwgraph.sqrt(self.weight))
on_two_modules("attribute_of_a_parameter", lambda self, x: x * self.weight * self.weight.scale)
on_two_modules("helper_writes_what_was_read", Scaled.decaying)
on_two_modules("submodule_is_called", lambda self, x: self.activation(x - 2) + self.weight)
call("guarded_root_of_a_masked_array", lambda x: np.where(x > 0, np.sqrt(x), 0), np.ma.array([1.0, -1.0]))
call("unmasked_elements_are_assigned", lambda x: x.__setitem__(x < 0, 0) or x, np.ma.array([1.0, -1.0], mask=[1, 0]))


@case
def own_buffer_is_passed(wrap):
    module = Scaled(1.0)
    return [wrap(Scaled.accumulate)(module, module.total, torch.ones(2)), module.total]


@case
def hook_is_added(wrap):
    module, function = Scaled(1.0), wrap(lambda self, x: self.activation(x))
    first = function(module, torch.ones(2))
    module.activation.register_forward_hook(lambda module, inputs, output: output * 3)
    return [first, function(module, torch.ones(2))]


@case
def comparison_is_tested_for_identity(wrap):
    warm_up = wrap(lambda x, step: x * 0 if (step < 3) is True else x * 2)
    return [warm_up(ONE, step) for step in (5, 1)]


@case
def ufunc_takes_out_by_position(wrap):
    total = np.ones(2)
    function = wrap(lambda x: (x * total, np.add(total, 1, total))[0])
    return [function(ONE), function(ONE)]


@case
def gradient_is_zeroed_after_use(wrap):
    def step(p):
        p.data -= p.grad
        p.grad.zero_()

    p = nn.Parameter(torch.ones(2))
    p.grad = torch.ones(2)
    wrap(step)(p)
    return [p, p.grad]


@case
def dictionary_of_arrays_has_two_names(wrap):
    state = {"step": 0, "total": ONE}

    def step(given):
        given["step"] += 1
        return given["total"] * state["step"]

    return wrap(step)(state)


# An array changes after an operation has read it, or is read by another name after a write.


@case
def array_made_in_the_body_changes(wrap):
    def series(x):
        coefficient, total = np.array([1.0, 2.0]), x * 0
        for _ in range(3):
            total = total + coefficient * x
            coefficient /= 2
        return total

    def clipped(x):
        weight = np.ones(2)
        product = x * weight
        weight.clip(0, 0.5, weight)
        return product

    return [function(ONE) for function in (wrap(series), wrap(clipped)) for _ in range(3)]


@case
def one_dictionary_is_passed_twice(wrap):
    def step(source, target):
        target["u"] = source["u"] * 2
        target["v"] = source["u"] + 1

    state = {"u": ONE.copy(), "v": ONE.copy()}
    wrap(step)(state, state)
    return list(state.values())


class Fields:
    def __init__(self):
        self.past = collections.deque([np.array([1.0, 2.0])])
        self.dataset = xr.Dataset({"u": ("x", self.past[0])})

    def __getitem__(self, index):
        return self.past[index]

    @staticmethod
    def peak(fields):
        return fields.past[0].max()


def read_by_name(name, read):
    def step(arguments):
        arguments["u"] += 1
        return arguments["u"] * float(read(arguments["fields"]))

    def run(wrap):
        fields = Fields()
        return wrap(step)({"u": fields[0], "fields": fields})

    CASES[f"written_argument_is_read_through_{name}"] = run


read_by_name("a_subscript", lambda fields: fields[0].max())
read_by_name("a_static_method", lambda fields: fields.peak(fields))
read_by_name("a_dataset", lambda fields: fields.dataset["u"].max())


@case
def written_gradient_is_read_through_its_parameter(wrap):
    p = nn.Parameter(torch.ones(2))
    p.grad = torch.ones(2)
    return wrap(lambda g: g.mul_(4) / p.grad.sum())(p.grad)


@case
def library_code_writes_after_a_read(wrap):
    norm, batch, weight = nn.BatchNorm1d(2), tensor([[1.0, 5], [3, 9]]), nn.Parameter(torch.ones(2))
    optimizer, weight.grad = torch.optim.SGD([weight], lr=0.5), torch.ones(2)
    u, bounded = np.ones(2), np.array([-1.0, 5.0])
    return [
        wrap(lambda x: (x - norm.running_mean, norm(batch))[0])(torch.ones(2)),
        wrap(lambda x: (x * weight, optimizer.step())[0])(torch.ones(2)),
        wrap(lambda x: (x * 2, np.copyto(u, 0))[0])(u),
        wrap(lambda x: (x * bounded, np.clip(bounded, 0, 1, bounded))[0])(ONE),
    ]


@case
def later_callback_writes(wrap):
    u, function = np.ones(2), wrap(lambda x, callback: (x * 2, callback())[0])
    return [function(u, lambda: print(end="")), function(u, lambda: u.fill(0))]


@case
def counter_becomes_an_array(wrap):
    def step(clock, x):
        product = x * clock.time
        clock.time += 1
        return product

    clock, function = Fields(), wrap(step)
    clock.time = 1
    results = [function(clock, ONE), function(clock, ONE)]
    clock.time = np.ones(2)
    return [*results, function(clock, ONE), clock.time]


@case
def closed_over_array_changes_its_shape(wrap):
    grid, function = np.ones(3), wrap(lambda x: x / grid.size + grid.shape[0])
    results = [function(ONE), function(ONE)]
    grid = np.ones((2, 2))
    return [*results, function(ONE)]


@case
def view_of_a_named_masked_array_is_written(wrap):
    def step(x, v):
        x[1:] += v * float(u.max())

    u = np.ma.array([1.0, 2.0, 3.0])
    wrap(step)(u, np.ma.array([1.0, 2.0], mask=[1, 0]))
    return u.filled(-1)


@case
def optimizer_steps_with_a_written_gradient(wrap):
    weight = nn.Parameter(torch.ones(2))
    optimizer, weight.grad = torch.optim.SGD([weight], lr=1.0), tensor([5.0, -7.0])
    wrap(lambda g: (g.clamp_(-1, 1), optimizer.step())[1])(weight.grad)
    return weight.detach()


@case
def backward_pass_adds_to_an_argument(wrap):
    weight = nn.Parameter(torch.ones(2))
    loss, weight.grad = (weight * weight).sum(), torch.ones(2)
    return wrap(lambda g: (g * 1, loss.backward(), g * 1)[::2])(weight.grad)


@case
def inherited_method_reads_a_written_parameter(wrap):
    class Projection(nn.Linear):
        pass

    layer = Projection(2, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(1)
    by_forward = wrap(lambda p: p.mul_(2) / layer(torch.ones(2)))(layer.weight)
    return [by_forward, wrap(lambda p: p.mul_(2) / sum(q.sum() for q in layer.parameters()))(layer.weight)]


class Slotted:
    __slots__ = ("settings", "unset")

    def __getattr__(self, name):
        return self.settings[name]


def read_through(name, hold, read):
    def run(wrap):
        def step(x):
            x *= 2
            return x / float(read(holder))

        u = np.array([1.0, 2.0])
        holder = hold(u)
        return wrap(step)(u)

    CASES[f"written_argument_is_read_through_{name}"] = run


def slotted(u):
    holder = Slotted()
    holder.settings = {"u": u}
    return holder


read_through("reflection", lambda u: types.SimpleNamespace(u=u), lambda x: sum(map(np.sum, vars(x).values())))
read_through("a_user_dict", lambda u: collections.UserDict(u=u), lambda x: x["u"].sum())
read_through("a_generator", lambda u: (u.sum() for _ in range(1)), next)
read_through("a_weak_reference", weakref.ref, lambda x: x().sum())
read_through("a_slot", slotted, lambda x: x.u.sum())
read_through("more_than_is_searched", lambda u: [u, *(np.ones(1) for _ in range(1000))], lambda x: x[0].sum() * len(x))


@case
def accumulator_starts_as_a_number(wrap):
    def fall(body, x):
        for _ in range(3):
            body.speed += body.gravity
            x = x + body.speed
        return x

    return wrap(fall)(types.SimpleNamespace(speed=0.0, gravity=np.array([1.0, 2.0])), ONE)


@case
def closed_over_array_is_changed_with_inplace(wrap):
    series, first, second, relu = pd.Series([1.0, 5.0]), -torch.ones(2), -torch.ones(2), nn.ReLU(inplace=True)
    return [
        wrap(lambda x: (x * series, series.clip(0, 1, inplace=True))[0])(pd.Series([1.0, 2.0])),
        wrap(lambda x: x * first + F.relu(first, inplace=True))(torch.ones(2)),
        wrap(lambda x: x * second + relu(second))(torch.ones(2)),
    ]


@case
def option_is_read_with_get(wrap):
    group, results = {"weights": ONE}, []
    step = wrap(lambda g: g * group.get("lr", 1.0))
    for rate in (None, None, 0.5, 0.25):
        group |= {"lr": rate} if rate else {}
        results.append(step(ONE))
    return results


@case
def inplace_is_passed_by_position_or_by_partial(wrap):
    first, second, relu = -torch.ones(2), -torch.ones(2), functools.partial(F.relu, inplace=True)
    return [
        wrap(lambda x: x * first + F.relu(first, True))(torch.ones(2)),
        wrap(lambda x: x * second + relu(second))(torch.ones(2)),
    ]


@case
def masked_array_is_assigned_from_itself(wrap):
    def update(x):
        x[...] = x * 2
        x[x > 2] = 2

    x = np.ma.array([1.0, -2.0, 3.0, 4.0], mask=[0, 0, 1, 0])
    wrap(update)(x)
    return x.filled(-1)


# A skipped body must not be skipped where it would now do something else.


def with_numbers(name, function, numbers):
    def run(wrap):
        wrapped = wrap(function)
        return [wrapped(ONE, number) for number in numbers]

    CASES[name] = run


with_numbers("class_of_a_number_is_tested", lambda x, k: x * k if type(k) is float and k != 1 else +x, [1.0, 1.0, 2.0])
with_numbers("number_is_tested_for_identity", lambda x, k: x * 2 if k is np.nan else x * k, [3.0, 3.0, nan, np.nan])
with_numbers("number_is_found_among_nans", lambda x, k: x * 2 if k in [np.nan] else x * k, [3.0, 3.0, np.nan])


@case
def weights_are_tied_and_untied(wrap):
    layer, results = types.SimpleNamespace(a=tensor([2.0])), []
    functions = (lambda x: x * layer.a + layer.b), (lambda x: x * layer.a if layer.a is layer.b else x + layer.b)
    for order in ([layer.a, tensor([5.0])], [tensor([5.0]), layer.a]):
        wrapped = list(map(wrap, functions))
        for layer.b in order:
            results += [function(torch.ones(1)) for function in wrapped * 2]
    return results


@case
def one_list_is_passed_twice_later(wrap):
    function, first = wrap(lambda a, b: a[0] * 2 if a is b else a[0] + b[0] * 5), [ONE]
    return [function(first, [ONE]), function(first, [ONE]), function(first, first)]


@case
def dictionary_holds_an_array_and_a_list(wrap):
    options, function = {"w": ONE, "sizes": [1, 2], "rate": 0.5}, wrap(lambda options, x: x * options["rate"])
    return [function(options, ONE * n) for n in range(3)]


@case
def keys_of_a_dictionary_are_read(wrap):
    key, by_object = Helper(), wrap(lambda d: sum(x * key.scale for key, x in d.items()))
    by_number = wrap(lambda d: sum(x * key for key, x in d.items()))
    return [by_object({key: ONE}) for key.scale in (2, 2, 5)] + [by_number({k: np.int32([3])}) for k in (2, 2, 2.0)]


@case
def index_error_is_caught(wrap):
    def row(x):
        try:
            return x[3] * 1
        except IndexError:
            return x[0] * 2

    function = wrap(row)
    return [function(np.ones((n, 1))) for n in (2, 2, 5)]


@case
def closed_over_tensor_is_converted_unseen(wrap):
    held, results = types.SimpleNamespace(), []
    functions = [wrap(lambda x: x * tensor([[held.w, held.w]])), wrap(lambda x: x * torch.Tensor(held.w))]
    for value in (1.0, 1.0, 7.0):
        held.w = tensor(value)
        results += [function(torch.ones(1)) for function in functions]
    return results


@case
def closed_over_tensor_gains_an_attribute(wrap):
    weight, function = tensor([3.0]), wrap(lambda x, name: x * weight if hasattr(weight, name) else x + weight)
    results = [function(torch.ones(1), "scale") for _ in range(2)]
    weight.scale = 2
    return [*results, function(torch.ones(1), "scale")]


@case
def operator_module_writes(wrap):
    total, function = np.ones(1), wrap(lambda x: (x * total, operator.iadd(total, 1))[0])
    return [function(ONE), function(ONE)]


@case
def body_exits_after_a_write(wrap):
    x = np.ones(1)
    with contextlib.suppress(SystemExit):
        wrap(lambda x: (np.add(x, 1, out=x), sys.exit()))(x)
    return x


# More ways from a name to an argument's memory.


@case
def argument_is_an_attribute_of_another(wrap):
    p = nn.Parameter(torch.ones(1))
    p.grad, p.master = tensor([4.0]), tensor([4.0])
    return [
        wrap(lambda p, g: (g.clamp_(-1, 2), p / p.grad.norm())[1])(p, p.grad),
        wrap(lambda p, g: (g * 1, p.grad.zero_())[0])(p, p.grad),
        wrap(lambda p, master: (master.add_(1), p * (p.master * 2))[1])(p, p.master),
    ]


@case
def written_argument_is_a_key(wrap):
    p = torch.ones(1)
    return wrap(lambda state, x: (x.add_(1), [m * key.sum() for key, m in state.items()])[1])({p: tensor([2.0])}, p)


def part_of(name, make, part, read):
    def run(wrap):
        def step(x):
            x += 1
            return x * float(read(whole))

        whole = make()
        return wrap(step)(part(whole))

    CASES[f"written_argument_is_part_of_{name}"] = run


part_of("a_record_array", lambda: np.zeros(2, "f8,f8"), lambda x: x["f0"], lambda x: x["f0"].sum())
part_of("a_complex_array", lambda: np.ones(2, complex), np.real, lambda x: x.sum().real)
part_of("a_complex_tensor", lambda: torch.ones(2, dtype=torch.complex64), torch.imag, lambda x: x.sum().imag)
part_of("a_bytearray", lambda: bytearray(8), np.frombuffer, sum)
part_of("an_array_of_the_standard_library", lambda: array.array("d", [1]), np.frombuffer, sum)


def hooked(u):
    module = Scaled(1.0)
    module.forward = lambda: 1
    module.register_forward_hook(lambda *_: u.sum())
    return module


def class_that_reads(u):
    class Norm:
        def __init__(self):
            self.total = u.sum()

    return Norm


def boxed(u):
    box = np.empty(1, object)
    box[0] = u
    return box


def with_attribute(u):
    def helper():
        pass

    helper.u = u
    return helper


def in_context(u):
    variable = contextvars.ContextVar("u")
    variable.set(u)
    return variable


def in_globals(u):
    return eval("lambda: globals()['u'.upper()].sum()", {"U": u})


def imported(u):
    sys.modules["a_module_with_a_grid"] = module = types.ModuleType("a_module_with_a_grid")
    module.u = u


def from_import(_):
    from a_module_with_a_grid import u

    return u.sum()


read_through("a_hook", hooked, lambda x: x())
read_through("a_constructor", class_that_reads, lambda x: x().total)
read_through("an_array_of_objects", boxed, lambda x: x[0].sum())
read_through("an_attribute_of_a_function", with_attribute, lambda x: x.u.sum())
read_through("a_context_variable", in_context, lambda x: x.get().sum())
read_through("globals", in_globals, lambda x: x())
read_through("an_import", imported, from_import)
read_through("a_class", lambda u: type("Grid", (), {"U": u}), lambda x: getattr(x, "u".upper()).sum())
read_through("a_flat_iterator", lambda u: u.flat, lambda x: x[0])
read_through("a_data_frame", lambda u: pd.DataFrame({"a": u, "b": [1, 2]}, copy=False), lambda x: x["a"].sum())
