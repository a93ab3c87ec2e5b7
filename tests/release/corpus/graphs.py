"""Cases that build a `Graph`. In their programs `g` is the graph, and `x`, `y` and `z` are its inputs."""

import itertools
from functools import partial
from math import inf, nan

import pwgraph
from tests.release.corpus.cases import Case, arity, calls, function_of, named
from tests.release.corpus.operands import LAYOUTS, TYPES, Array, Dice, made

# The lists are spelt out, so that a new mode changes no recorded case.
EXACT_UNARY = (
    "neg abs sqrt reciprocal floor ceil trunc round sign signbit isnan isinf isfinite logical_not bitwise_invert "
    "identity relu"
)
EXACT_BINARY = (
    "add sub mul add_square min max div mod floor_mod floor_div copysign nextafter cmp_eq cmp_neq cmp_gt cmp_ge cmp_lt "
    "cmp_le logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor bitwise_left_shift "
    "bitwise_right_shift relu_backward"
)
APPROXIMATE_UNARY = (
    "exp expm1 log log1p log2 log10 rsqrt erf sin cos tan asin acos atan sinh cosh asinh acosh atanh tanh sigmoid elu "
    "gelu softplus swish gelu_approx_tanh"
)
APPROXIMATE_BINARY = (
    "logaddexp pow hypot atan2 tanh_backward sigmoid_backward elu_backward gelu_backward softplus_backward "
    "swish_backward gelu_approx_tanh_backward"
)
MODES = [
    *calls("g.", f"{EXACT_UNARY} {APPROXIMATE_UNARY}", "x"),
    *calls("g.", f"{EXACT_BINARY} {APPROXIMATE_BINARY} bias scale", "x, y"),
    "g.binary_select(x, y, z)",
    "g.gen_index(x, 0)",
    *(
        f"g.{name}({operands}, {attributes})"
        for mode, attributes in [
            ("relu", "0.1"),
            ("relu", "upper_clip=6.0"),
            ("relu", "-0.3, -1.1, 2.7"),
            ("leaky_relu", "0.2"),
            ("elu", "1.67"),
            ("softplus", "2.3"),
            ("swish", "-1.702"),
        ]
        for name, operands in [(mode, "x"), (f"{mode}_backward", "x, y")]
    ),
]
OPERATORS = ["+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "&", "|", "^", "<<", ">>"]

FUNCTIONS = [
    *calls(
        "pw.",
        "abs acos acosh asin asinh atan atanh bitwise_invert ceil cos cosh elu erf exp expm1 floor gelu "
        "gelu_approx_tanh isfinite isinf isnan log log1p log2 log10 logical_not negative positive reciprocal relu "
        "round rsqrt sigmoid sign signbit sin sinh softplus sqrt square swish tan tanh trunc",
        "x",
    ),
    *calls(
        "pw.",
        "add atan2 bitwise_and bitwise_left_shift bitwise_or bitwise_right_shift bitwise_xor copysign divide equal "
        "floor_div floor_divide floor_mod greater greater_equal hypot less less_equal logaddexp logical_and logical_or "
        "logical_xor maximum minimum mod multiply nextafter not_equal pow remainder subtract",
        "x, y",
    ),
    *["pw.where(x > 1, y, z)", "pw.where(x > 1, 1, 0.5)", "pw.clip(x, y, z)", "pw.clip(x, 1, 2.5)"],
    *["pw.clip(x, max=3)", "pw.astype(x, f16)", "pw.astype(x, u8)", "pw.floor_mod(x, 3)", "pw.maximum(0.1, x)"],
]
FUSED_ON_TENSORS = [
    "pw.fuse(lambda a, b: (a + b / 2) % b - b / 2)(x, y)",
    "pw.fuse(lambda a, b: a * (b + 1))(x, 2.5) + y",
    "pw.fuse(lambda a, b: divmod(a, b))(x, y)",
    "pw.fuse(lambda a: pw.where(a > 0, a, a * 0.1))(x)",
    "pw.fuse(lambda a: pw.fuse(lambda b: b * b)(a) + a)(x)",
    "pw.fuse(lambda a, b: pw.maximum(a, b))(x, y)",
    "pw.fuse(lambda a, b: a * b + a, compute_data_type=f32)(x, y)",
]
NUMBERS = [True, 3, -3, 300, 2**31, 2**63, 2**70, 0.1, -0.0, 1e39, inf, nan]
NUMBERS_ALONE = [
    *["g.add(y, z)", "g.div(y, z)", "g.floor_mod(y, z)", "g.cmp_lt(y, z)", "g.mul(y, z) * x", "g.div(y, z) + x"],
    *["g.sqrt(y) * x", "g.neg(y) + x", "g.floor_div(y, z) - x", "g.cmp_gt(y, z) & (x > 0)", "g.cast(y, f16) * x"],
    *["g.binary_select(y, z, x)", "g.binary_select(x, y, z)", "g.add(y, z, compute_data_type=i8) * x", "x < y * z"],
]
SHAPED = [
    "x * y + x",
    "x + 1, y * 2, x - y",
    "g.gen_index(x + y, 0), g.gen_index(y, 0) * x",
    "t = -y; t, t % x, t > 0",
]
SHAPES = [(), (1,), (4,), (3, 1), (3, 4), (2, 1, 4), (0, 4), (5,)]
DECLARED = [
    "(x + y).set_stride([1, 2, 6, 24])",
    "(x + y).set_stride([60, 1, 15, 3]), x * 2",
    "(x + y).set_stride([200, 50, 10, 2])",
    "(x + y).set_stride([0, 20, 5, 1])",
    "(x + y).set_stride([5, 1])",
    "(x + y).set_dim([2, 3, 4, 5])",
    "(x + y).set_dim([None, 3, None, 5]) * 2",
    "(x + y).set_dim([2, 3, 4, 6])",
    "x.set_stride([1, 2, 6, 24]) + y",
    "x.set_data_type(f16) + y",
    "g.gen_index(x, 2).set_data_type(f16), g.gen_index(y, 1, compute_data_type=i8)",
    "g.gen_index(x, 4)",
    "g.gen_index(x, -1)",
    "x + y",
]


def built(program, inputs, settings):
    """Builds the graph of a program. `inputs(g)` gives its operands; the results are the outputs."""
    g = pwgraph.Graph(**{f"{key}_data_type": TYPES[name] for key, name in settings.items()})
    results = program(g, *inputs(g))
    results = results if isinstance(results, tuple) else (results,)
    return g, [result.set_output(True) for result in results]


def _program(text, operands):
    return function_of(text, ["g", *"xyz"[: len(operands)]]) if isinstance(text, str) else text


def _called(text, operands, settings, passage=lambda g: g):
    """Passes every operand at the call, numbers too."""
    given = dict(zip("xyz", made(operands), strict=False))
    g, _ = built(_program(text, operands), lambda g: [g.tensor(name=name) for name in given], settings)
    function = passage(g).compile()
    return function(*(given[name] for name in function.input_names))


def _declared(text, operands, settings):
    """Declares the arrays and makes the numbers constants. It also gives what the outputs say before the run."""
    given = dict(zip("xyz", made(operands), strict=False))
    arrays = {name: given[name] for name, x in zip("xyz", operands, strict=False) if isinstance(x, Array)}

    def inputs(g):
        return [g.tensor_like(x).set_name(name) if name in arrays else x for name, x in given.items()]

    g, outputs = built(_program(text, operands), inputs, settings)
    answers = tuple(f"{x.get_data_type().value}{x.get_dim()}{x.get_stride() or ''}" for x in outputs)
    return answers, g.execute({name: arrays[name] for name in g.compile().input_names})


def _reloaded(text, operands, settings):
    """Runs the graph that its own file gives."""
    return _called(text, operands, settings, lambda g: pwgraph.Graph.from_json(g.to_json()))


def _bound(text, operands, settings):
    """Gives the arrays to the nodes themselves."""
    return built(_program(text, operands), lambda g: made(operands), settings)[0].execute()


def _case(run, text, *operands, program=None, **settings):
    family = " ".join([f"graph {run.__name__[1:]}", *(f"{key}={name}" for key, name in settings.items())])
    operands = operands if program else operands[: arity(text)]
    return Case(named(family, text, operands), partial(run, program or text, operands, settings))


def _casts(g, x):
    return tuple(g.cast(x, name) for name in TYPES.values())


def _modes_and_types():
    for text, name in itertools.product(MODES, ["bool", "i8", "u32", "i64", "f16", "bf16", "f32", "f64", "e4m3"]):
        yield _case(_called, text, *[Array(name)] * 3)
    for first, second in itertools.product(TYPES, TYPES):
        yield _case(_declared, "x + y", Array(first), Array(second))
        yield _case(_called, "x / y, x < y, g.binary_select(x, y, y)", Array(first), Array(second))
    for name in TYPES:
        yield _case(_called, "a cast to every type", Array(name, (64,)), program=_casts)
    for text in MODES:
        dice = Dice(text)
        for run in (_declared, _bound):
            yield _case(run, text, *(Array(dice.pick(list(TYPES))) for _ in "xyz"))


def _declared_types():
    programs = [
        *["x * y + x", "(x * 1000 + y) % 7", "x / y", "(x > y) + x", "g.sqrt(x) - y", "t = x * y; t, t - x"],
        *["(x * y).set_data_type(f16) + x", "g.mul(x, y, compute_data_type=i16) * 3", "g.cast(x + y, bf16) * y"],
        *["g.binary_select(x, 0.1, x > y)", "g.gen_index(x, 0) * y", "g.div(x, y, compute_data_type=f16) + 1"],
        *["pw.where(x > y, x * y, 2) + x", "pw.fuse(lambda a, b: a * b + a)(x, y) - y", "g.add(1, 2) * x + y"],
    ]
    settings = [
        *({key: name} for key in ("io", "intermediate", "compute") for name in ("i32", "f16", "f64")),
        {"io": "f16", "intermediate": "f32", "compute": "f32"},
        {"io": "bf16", "intermediate": "bf16", "compute": "f32"},
        {"io": "i8", "intermediate": "i32", "compute": "f32"},
    ]
    for text, setting in itertools.product(programs, settings):
        dice = Dice(text, setting)
        yield _case(_declared, text, *(Array(dice.pick(["u8", "i32", "f16", "f32"])) for _ in "xy"), **setting)
        yield _case(dice.pick([_called, _reloaded]), text, *[Array(setting.get("io", "f32"))] * 2, **setting)


def _numbers():
    for number, name in itertools.product(NUMBERS, ["bool", "u8", "i32", "i64", "u64", "f16", "f32", "f64"]):
        for run in (_declared, _called):
            yield _case(run, "x * y, y % x", Array(name), number)
            yield _case(run, "x < y, x == y, y <= x", Array(name), number)
    for text, pair in itertools.product(NUMBERS_ALONE, [(7, -2), (0.1, 3), (True, False), (2**62, 4), (1, 0)]):
        for run in (_declared, _called):
            yield _case(run, text, Array(Dice(text, pair).pick(["i8", "i64", "f16", "f32"])), *pair)
    for first, second, library in itertools.product(["u8", "f16", "f32"], ["i64", "f32", "f64"], ["numpy", "scalar"]):
        yield _case(_called, "x * y, y + 1", Array(first), Array(second, (), library, values="smooth"))


def _operators_and_functions():
    for sign, name in itertools.product(OPERATORS, ["bool", "i16", "f32"]):
        yield _case(_called, f"x {sign} y", Array(name), Array(name))
        yield _case(_declared, f"x {sign} 2, 3 {sign} x", Array(name))
    for text in ["-x", "+x", "abs(x)", "~x", "divmod(x, y)", "divmod(7, x)", "x ** 3", "x ** 0.5", "x ** -1"]:
        for name in ["bool", "u8", "i32", "bf16", "f64"]:
            yield _case(_called, text, Array(name), Array(name))
    for text in FUNCTIONS:
        yield _case(_called, text, Array("f32"), Array("f16"), Array("f32"))
        yield _case(_declared, text, Array("i16"), Array("u8"), Array("i32"))
    for text, name in itertools.product(FUSED_ON_TENSORS, ["i32", "f16", "f64"]):
        for run in (_called, _declared):
            yield _case(run, text, Array(name), Array(name))


def _shapes_and_layouts():
    for text, first, second in itertools.product(SHAPED, SHAPES, SHAPES):
        run = Dice(text, first, second).pick([_called, _declared])
        yield _case(run, text, Array("f32", first), Array("i16", second))
    for first, second in itertools.product(LAYOUTS, LAYOUTS):
        for shape in [(2, 3, 4, 5), (3, 1, 5)]:
            operands = Array("f32", shape, layout=first), Array("f32", (2, 3, 4, 5), layout=second)
            yield _case(_called, "x - y, -x, g.gen_index(y, 1)", *operands)
    for text, layout, library in itertools.product(DECLARED, ["", "channels-last"], ["numpy", "torch"]):
        run = _called if library == "torch" else _declared
        yield _case(run, text, Array("f32", (2, 3, 4, 5), library, layout), Array("f32", (3, 1, 1), library))
    for text, library in itertools.product(SHAPED, ["torch", "jax", "pandas", "xarray", "masked", "dask"]):
        for shape in [(4,), (5, 4)]:
            yield _case(_called, text, Array("f32", (5, 4), library), Array("i16", shape, library))


def _random_program(seed, length, g, *inputs):
    """Adds exact nodes that read earlier values at random, and keeps most values finite and distinct."""
    dice, values = Dice(seed, length), list(inputs)
    steps = [
        lambda a, b: g.add(a, b),
        lambda a, b: g.sub(a, b),
        lambda a, b: g.floor_mod(a * b + 1, 61),
        lambda a, b: g.mod(a, abs(b) + 3),
        lambda a, b: g.floor_div(a, 3) + b,
        lambda a, b: g.div(a, abs(b) + 1),
        lambda a, b: g.max(a, b) - g.min(b, 2),
        lambda a, b: g.binary_select(a, b + 1, a > b),
        lambda a, b: g.cast(a, dice.pick(["int16", "float16", "float32"])),
        lambda a, b: g.add(a, b, compute_data_type=dice.pick(["int32", "float32", "float64"])),
        lambda a, b: g.mul(a, 0.3).set_data_type(dice.pick(["float16", "float32"])),
        lambda a, b: g.gen_index(inputs[0], 0) + a,
    ]
    for _ in range(length):
        values.append(dice.pick(steps)(values[-1], dice.pick(values)))
    return tuple(values[index] for index in sorted({3 + dice.below(length), 3 + dice.below(length), 2 + length}))


def _random_graphs():
    for seed, length in enumerate([6] * 100 + [20] * 20 + [120] * 8):
        dice = Dice(seed)
        shapes = dice.pick([(4,), (3, 4)]), dice.pick(SHAPES[:6]), dice.pick(SHAPES[:6])
        operands = [Array(dice.pick(["i8", "u8", "i32", "f16", "f32", "f64"]), x, values="smooth") for x in shapes]
        run, program = dice.pick([_called, _declared, _reloaded]), partial(_random_program, seed, length)
        yield _case(run, f"{length} random steps from seed {seed}", *operands, program=program)


def cases():
    yield from _modes_and_types()
    yield from _declared_types()
    yield from _numbers()
    yield from _operators_and_functions()
    yield from _shapes_and_layouts()
    yield from _random_graphs()
