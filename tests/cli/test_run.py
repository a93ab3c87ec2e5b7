"""`pwgraph run`."""

import errno
import functools
import json
import mmap
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from pwgraph import Graph
from pwgraph._cli import array_files
from pwgraph._cli.inputs import read_inputs
from tests.graph.formats.support import CUDNN_FOLDER, ROOT, SAMPLES, outputs_of
from tests.support.bits import assert_same_bits, assert_same_outputs
from tests.support.documents import without_an_inputs_list
from tests.support.values import every_value

FLOOR_MOD = ROOT / "samples" / "floor_mod.json"
A, B = np.float32([[-7, 7], [-1e-10, -0.0]]), np.float32([3, -3])


def identity(name="x", output="y", **declared):
    nodes = [{"mode": "IDENTITY", "inputs": [name], "output": output}]
    Path("g.json").write_text(json.dumps({"inputs": [{"name": name, **declared}], "nodes": nodes}))
    return "g.json"


def test_the_first_command_as_a_user_types_it():
    command = [sys.executable, "-m", "pwgraph", "run", "samples/floor_mod.json"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).splitlines() == [
        "floor_mod: float64 (4,)",
        "[2.0, -2.0, -1.0, 1.0]",
        "mod: float64 (4,)",
        "[-1.0, 1.0, -1.0, 1.0]",
    ]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_sample_runs_as_it_is_and_is_listed(sample, succeeds):
    assert succeeds("run", sample, "-o", "out.npz") == ""
    expected = {name: array_files.storable(array) for name, array in outputs_of(Graph.load(sample)).items()}
    assert_same_outputs(dict(np.load("out.npz")), expected)
    assert f"`{sample.name}`" in (sample.parent / "README.md").read_text()


@pytest.mark.parametrize(
    "backend", [pytest.param(name, marks=pytest.mark.needs(name)) for name in ["numpy", "cpu", "cupy"]]
)
def test_every_backend(backend, succeeds):
    np.save("a.npy", A)
    succeeds("run", FLOOR_MOD, "a=a.npy", "b=-3", "-o", "out.npz", "--backend", backend)
    assert_same_outputs(dict(np.load("out.npz")), {"floor_mod": A % -3, "mod": np.fmod(A, -3)})


@pytest.mark.parametrize(
    "arguments",
    [
        ["a=a.npy", "b=b.npy"],
        ["both.npz"],
        ["b=both.npz", "a=both.npz"],
        ["a=swapped.npy", "b=only.npz"],
        ["a=lr=1.npy", "b=b.npy"],
    ],
    ids=" ".join,
)
def test_the_ways_to_pass_arrays(arguments, succeeds):
    for name, array in {"a": A, "b": B, "lr=1": A, "swapped": np.asfortranarray(A.astype(">f4"))}.items():
        np.save(name, array)
    np.savez_compressed("both.npz", b=B, a=A)
    np.savez("only.npz", B)
    succeeds("run", FLOOR_MOD, *arguments, "-o", "out.npz")
    assert_same_bits(np.load("out.npz")["floor_mod"], A % B)


@pytest.mark.parametrize(
    ("text", "declared", "expected"),
    [
        ("3", None, np.int64(3)),
        ("-2.5e3", None, np.float64(-2500)),
        ("-0", "float32", np.float32(-0.0)),
        ("-0", "int8", np.int8(0)),
        ("-inf", "float16", np.float16(-np.inf)),
        ("NaN", None, np.float64(np.nan)),
        ("true", None, np.True_),
        ("1", "bool", np.True_),
        ("18446744073709551615", "uint64", np.uint64(2**64 - 1)),
        ("1_700_000_000_123_456_789", None, np.int64(1_700_000_000_123_456_789)),
        (" 9007199254740993\r", None, np.int64(2**53 + 1)),
        pytest.param("0" * 5000 + "7", None, np.int64(7), id="leading zeros"),
        ("1e9", "int64", np.int64(10**9)),
        ("[-infinity,Infinity]", None, np.float64([-np.inf, np.inf])),
        ("[[1, 2], [3, 4]]", None, np.int64([[1, 2], [3, 4]])),
        pytest.param(str(list(range(300))), None, np.arange(300), id="longer than a file name"),
        ("[0.1,-inf,nan]", "float32", np.float32([0.1, -np.inf, np.nan])),
    ],
)
def test_numbers_and_lists(text, declared, expected, succeeds):
    succeeds("run", identity(data_type=declared), f"x={text}", "-o", "y.npy")
    assert_same_bits(np.load("y.npy"), expected)


def test_a_cudnn_file_with_a_scalar_that_the_caller_supplies(succeeds):
    x = np.arange(32, dtype=np.float32).reshape(1, 4, 8)
    np.save("x.npy", x)
    succeeds("run", CUDNN_FOLDER / "v1_18_0_runtime_scalar.json", "x=x.npy", "alpha=0.1", "-o", "y.npy")
    assert_same_bits(np.load("y.npy"), x * np.float32(0.1))


def test_printing_keeps_every_digit_and_shortens_long_arrays(succeeds):
    assert succeeds("run", identity(), "x=[0.30000000000000004,-0.0]").endswith("[0.30000000000000004, -0.0]\n")
    np.save("x.npy", np.zeros(10**5, np.float32))
    assert succeeds("run", "g.json", "x=x.npy") == "y: float32 (100000,)\n[0.0, 0.0, 0.0, ..., 0.0, 0.0, 0.0]\n"


@pytest.mark.parametrize("shape", [(6,) * 8, (7,) * 4, (3,) * 12, (2,) * 20, (1,) * 22 + (2,) * 10], ids=str)
def test_an_output_with_many_axes_is_shortened_too(succeeds, shape):
    x = np.zeros(shape, np.int8)
    x.flat[0], x.flat[-1] = 77, 99
    np.save("x.npy", x)
    heading, _, values = succeeds("run", identity(), "x=x.npy").partition("\n")
    assert heading == f"y: int8 {shape}" and "..." in values
    first, *middle, last = re.findall(r"\d+", values)
    assert (first, last) == ("77", "99") and len(middle) < 1000


@pytest.mark.parametrize("arguments", [["run"], ["run", "--backend", "numpy"], ["explain"]], ids=" ".join)
@pytest.mark.parametrize(
    ("dtype", "sizes"), [("int8", [10**5] * 4), ("float64", [40_000] * 4), ("int8", [10**5] * 4 + [0])], ids=str
)
def test_a_broadcast_beyond_any_array(fails, arguments, dtype, sizes):
    graph, names = Graph(), "abcde"[: len(sizes)]
    functools.reduce(graph.add, [graph.tensor(name=name) for name in names])
    graph.save("g.json")
    np.savez("x.npz", **{name: np.zeros((sizes[n], *[1] * n), dtype) for n, name in enumerate(names)})
    assert f"shape {tuple(sizes[::-1])}, which is larger than any array" in fails(*arguments, "g.json", "x.npz")


def test_a_file_too_large_for_memory_is_not_called_damaged(fails, monkeypatch):
    with zipfile.ZipFile("x.npz", "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (2**56,)})
    assert "not enough memory. x.npz, member 'x' is too large to read" in fails("run", identity(), "x.npz")

    def no_address_space(*_, **__):
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    np.save("x.npy", A)
    monkeypatch.setattr(mmap, "mmap", no_address_space)
    assert "not enough memory. x.npy is too large to read" in fails("run", identity(), "x=x.npy")


def test_a_npy_file_is_memory_mapped(tmp_path):
    np.save(tmp_path / "a.npy", A)
    assert isinstance(read_inputs(Graph.load(FLOOR_MOD), [f"a={tmp_path}/a.npy"])["a"], np.memmap)


@pytest.mark.parametrize("array", [A, np.zeros((0, 3)), np.array(2, np.int8)], ids=["plain", "empty", "0-d"])
def test_an_output_may_replace_its_input(array, succeeds):
    np.save("x.npy", array)
    succeeds("run", identity(), "x=x.npy", "-o", "x.npy")
    assert_same_bits(np.load("x.npy"), array)


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_types_that_numpy_cannot_save_come_out_usable_and_go_back_in(name, command, succeeds):
    values = every_value(name)
    np.save("x.npy", values.view(f"V{values.itemsize}"))
    graph = identity(output={"name": "y", "data_type": name}, data_type=name)
    assert f"cannot hold {name}" in command("run", graph, "x=x.npy", "-o", "y.npz").err
    succeeds("run", "g.json", "x=y.npz", "-o", "again.npy")
    with np.errstate(invalid="ignore"):
        assert_same_bits(np.load("again.npy"), values.astype(np.float32))


def test_bfloat16_as_numpy_saves_it(succeeds, fails):
    np.save("x.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    assert succeeds("run", identity(), "x=x.npy") == "y: bfloat16 (2,)\n[1.5, -2.0]\n"
    np.save("x.npy", np.float32([0.1]))
    assert "expected bfloat16, as declared, got float32" in fails("run", identity(data_type="bf16"), "x=x.npy")


def test_the_type_of_raw_single_bytes_is_not_guessed(fails):
    np.save("x.npy", np.array([1.5, -2], ml_dtypes.float8_e4m3fnuz))
    assert "input 'x': the file holds raw bytes" in fails("run", identity(), "x=x.npy")


@pytest.mark.parametrize("name", ["file", "allow_pickle", "0::OUT_0", "a=b", "角度", "100%"])
def test_an_outputs_name_is_its_key(name, succeeds):
    succeeds("run", identity(output=name), "x=1", "-o", "out.npz")
    assert list(np.load("out.npz")) == [name]
    assert succeeds("run", identity(name), f"{name}=2").endswith("2\n")


@pytest.mark.parametrize("name", ["../../up", "/root", "..\\up", "a\0b", "\x1b[2J", "[bold]x\n", "a%2Fb"], ids=ascii)
def test_a_name_reaches_neither_a_path_nor_the_terminal(name, succeeds, fails):
    printed = succeeds("run", identity(output=name), "x=1") + succeeds("validate", "g.json")
    assert all(line.isprintable() for line in (printed + succeeds("explain", "g.json")).split("\n"))
    succeeds("run", "g.json", "x=1", "-o", "out.npz")
    [member] = zipfile.ZipFile("out.npz").namelist()
    assert member.isprintable() and not {"/", "\\"} & set(member)
    assert sorted(os.listdir()) == ["g.json", "out.npz"]
    assert succeeds("run", identity(name), "out.npz") == "y: int64 ()\n1\n"
    assert "missing input" in fails("run", "g.json")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("argument", ["x=x.npy", "x=x.npz", "x.npz"])
def test_nothing_is_unpickled(argument, fails):
    np.save("x.npy", np.array([Trap()]))
    np.savez("x.npz", x=np.array([Trap()]))
    assert "never unpickled" in fails("run", identity(), argument)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "missing input 'x'. Pass NAME=FILE.npy"),
        (["xx=1"], "no input 'xx'. Did you mean 'x'?"),
        (["y=1"], "no input 'y'"),
        (["x=1", "x=2"], "given twice"),
        (["x="], "not a file, a number"),
        (["x=1,5"], "not a file, a number"),
        (["x=1e999"], "too large"),
        (["x=[1,2"], "input 'x', line 1"),
        (["x=[[1],2]"], "equally long"),
        (["x.npy"], "Write NAME=VALUE"),
        (["x=absent.npy"], "absent.npy: No such file"),
        (["x=~no-such-user/x.npy"], "No such file"),
        (["x=."], "Is a directory"),
        (["x=g.json"], "not a .npy or .npz file"),
        (["x=cut.npy"], "cut off"),
        (["x=cut.npz"], "cut off"),
        (["x=two.npz"], "has no array 'x'. It has 'p', 'q'"),
        (["two.npz"], "no input 'p'"),
        (["x=complex.npy"], "complex"),
        (["x=text.npy"], "input 'x'"),
        (["x=1", "--backend", "cpy"], "unknown backend 'cpy'"),
        (["x=1", "-o", "g.json"], "end 'g.json' in .npz or .npy"),
        (["x=1", "-o", "absent/out.npz"], "absent/out.npz: No such file"),
    ],
    ids=str,
)
def test_a_mistake_gives_one_message(arguments, cause, fails):
    for name, array in {"x": A, "complex": A * 1j, "text": np.array(["a"])}.items():
        np.save(name, array)
    np.savez("two.npz", p=A, q=B)
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-1])
    Path("cut.npz").write_bytes(Path("two.npz").read_bytes()[:-30])
    assert cause in fails("run", identity(), *arguments)


def test_several_outputs_do_not_go_into_one_npy_file(fails):
    assert "Write to OUT.npz" in fails("run", FLOOR_MOD, "-o", "out.npy")


def test_outputs_can_be_thrown_away(succeeds):
    assert succeeds("run", FLOOR_MOD, "-o", os.devnull) == ""


@pytest.mark.parametrize("values", ["[1]", "[1,2]"])
def test_a_stride_beyond_any_memory(values, fails):
    assert "beyond any memory" in fails("run", identity(output={"name": "y", "stride": [2**62]}), f"x={values}")


def test_a_warning_is_one_line(command):
    outcome = command("run", identity(data_type="float16"), "x=1e-30")
    assert outcome.status == 0
    assert outcome.err.startswith("pwgraph: warning: input 'x': 1e-30 rounds to zero") and outcome.err.count("\n") == 1


def test_a_failure_leaves_the_old_output_and_nothing_else(fails, monkeypatch):
    Path("out.npz").write_text("old")
    assert "cannot broadcast" in fails("run", FLOOR_MOD, "a=[1,2,3]", "-o", "out.npz")
    saved = []

    def save_until_full(file, array, allow_pickle):
        if saved:
            raise OSError(errno.ENOSPC, "No space left on device")
        saved.append(file.write(array.tobytes()))

    monkeypatch.setattr(np, "save", save_until_full)
    assert "out.npz: No space left" in fails("run", FLOOR_MOD, "-o", "out.npz")
    assert saved and os.listdir() == ["out.npz"] and Path("out.npz").read_text() == "old"


def test_a_misspelt_operand_is_traced_to_its_node(fails):
    Path("g.json").write_text(without_an_inputs_list("shiftd"))
    assert "in floor_mod 'wrapped', a misspelling of 'shifted'" in fails("run", "g.json", "degrees=1", "offset_1=2")
