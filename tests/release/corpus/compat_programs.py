"""Cases written for cuDNN's frontend, which run on `pwgraph.compat`. In their programs `g` is the `pygraph`."""

import itertools
from functools import partial

import numpy as np

import pwgraph
import pwgraph.compat as cudnn
from tests.release.corpus.cases import Case, arity, calls, function_of, named
from tests.release.corpus.operands import TYPES, Array, Dice, made

OPS = [
    *calls("g.", "abs ceil cos elu erf exp floor gelu gelu_approx_tanh identity log logical_not neg reciprocal", "x"),
    *calls("g.", "rsqrt sigmoid sin softplus sqrt tan tanh relu swish", "x"),
    *calls("g.", "add add_square div logical_and logical_or mul sub max min mod floor_mod pow bias scale", "x, y"),
    *calls("g.", "cmp_eq cmp_neq cmp_gt cmp_ge cmp_lt cmp_le elu_backward gelu_backward relu_backward", "x, y"),
    *calls("g.", "gelu_approx_tanh_backward sigmoid_backward softplus_backward tanh_backward swish_backward", "x, y"),
    *["g.binary_select(x, y, g.cmp_gt(x, y))", "g.gen_index(x, 1)", "g.leaky_relu(x, 0.1)"],
    *["g.relu(x, lower_clip=-1.0, upper_clip=2.0)", "g.leaky_relu_backward(x, y, 0.1)", "g.swish(x, swish_beta=2.0)"],
]
PROGRAMS = [
    "g.floor_mod(g.add(g.mul(x, y), x), y)",
    "t = g.sub(x, y); t, g.cmp_lt(t, x), g.neg(y)",
    "g.add(g.mul(x, y).set_data_type(f16), x).set_data_type(f32)",
    "g.mul(g.div(x, y, compute_data_type=i32), y)",
    "g.scale(g.bias(x, y), scalar(0.3))",
    "g.floor_mod(x, g.add(scalar(3), scalar(4)))",
    "g.binary_select(x, y, g.cmp_ge(g.gen_index(x, 2), g.gen_index(x, 3)))",
    "g.add(x, y).set_stride([1, 2, 6, 12])",
    "g.add(x, y).set_dim([2, 3, 2, 4]).set_stride([48, 16, 8, 2])",
    "g.add(x, 2)",
    "g.matmul(x, y)",
]
SETTINGS = [
    {"io": "f64"},
    {"io": "f32"},
    {"io": "f16"},
    {"io": "i32"},
    {"io": "f16", "intermediate": "f32", "compute": "f32"},
    {"io": "bf16", "compute": "f32"},
]


def _scalar(g, value):
    return g.tensor_scalar(value, next(iter(cudnn.scalar_type)))


def _outputs(text, g, inputs):
    results = function_of(text, ["g", "scalar", *"xyz"[: len(inputs)]])(g, partial(_scalar, g), *inputs)
    return [x.set_output(True) for x in (results if isinstance(results, tuple) else (results,))]


def _buffer(tensor):
    """Makes zeroed memory for an output, laid out as the tensor says."""
    dtype, dim, stride = pwgraph.DataType(tensor.get_data_type()).numpy, tensor.get_dim(), tensor.get_stride()
    memory = np.zeros(1 + sum((size - 1) * step for size, step in zip(dim, stride, strict=True)), dtype)
    return np.ndarray(dim, dtype, memory, strides=[step * dtype.itemsize for step in stride])


def _executed(text, operands, settings, reload=False):
    g, arrays = cudnn.pygraph(**settings), made(operands)
    inputs = [g.tensor(x.shape, [step // x.itemsize for step in x.strides], x.dtype) for x in arrays]
    outputs = _outputs(text, g, inputs)
    g.build([cudnn.heur_mode.A])
    if reload:
        data, g = g.serialize(), cudnn.pygraph()
        g.deserialize(data)
    buffers = tuple(map(_buffer, outputs))
    g.execute({x.get_uid(): array for x, array in zip(inputs + outputs, [*arrays, *buffers], strict=True)})
    return tuple(f"{x.get_name()}#{x.get_uid()}{x.get_stride()}" for x in outputs), buffers


def _deserialized(text, operands, settings):
    return _executed(text, operands, settings, reload=True)


def _block(text, operands, settings):
    arrays = made([x._replace(library="torch") for x in operands])
    with cudnn.Graph(**settings) as g:
        outputs = _outputs(text, g, arrays)
    g.set_io_tuples(arrays, outputs)
    results = g(*arrays)
    return tuple(results) if isinstance(results, list) else results


def _case(run, text, operands, setting):
    family = " ".join([f"compat {run.__name__[1:]}", *(f"{key}={name}" for key, name in setting.items())])
    operands, settings = operands[: arity(text)], {f"{key}_data_type": TYPES[name] for key, name in setting.items()}
    return Case(named(family, text, operands), partial(run, text, operands, settings))


def cases():
    for text, setting in itertools.product(OPS, SETTINGS[1:5]):
        yield _case(_executed, text, [Array(setting["io"], (1, 3, 8))] * 2, setting)
    for text, setting, run in itertools.product(PROGRAMS, SETTINGS, [_executed, _deserialized, _block]):
        dice, name = Dice(text, setting, run.__name__), setting.get("io", "f16")
        x = Array(name, (2, 3, 2, 4), layout=dice.pick(["", "channels-last"]))
        y = Array(dice.pick([name, "f32"]), dice.pick([(2, 3, 2, 4), (1, 3, 1, 1), (4,)]))
        yield _case(run, text, [x, y], setting)
