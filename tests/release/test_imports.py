"""Importing pwgraph is light, and its folders import one way only."""

import subprocess
import sys
from pathlib import Path

import pwgraph
from tests.support.imports import imports_of

PACKAGE = Path(pwgraph.__file__).parent
OPTIONAL = {
    "torch",
    "cupy",
    "cuda",
    "cudnn",
    "dask",
    "jax",
    "pydantic",
    "typer",
    "rich",
    "xarray",
    "pandas",
    "ml_dtypes",
}

# Each part may import those before it. Those not listed, such as the command line, come after all of these.
BASE = ["_version", "_errors", "_dtypes", "_fenv", "_convert"]
LAYERS = [
    *BASE,
    "_modes",
    "_program",
    "_arrays",
    "_kernels",
    "_backends",
    "_runtime",
    "_interop",
    "_formats",
    "_graph",
    "_fuse",
]


def loaded_by(code):
    script = f"import sys\n{code}\nprint(*{{name.partition('.')[0] for name in sys.modules}})"
    done = subprocess.run([sys.executable, "-c", script], cwd=PACKAGE.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return set(done.stdout.split())


def test_importing_and_running_on_numpy_arrays_loads_no_optional_library():
    loaded = loaded_by("import numpy, pwgraph\ng = pwgraph.Graph()\ng.floor_mod(numpy.ones(3), 2)\ng.execute()")
    assert "pwgraph" in loaded and not loaded & OPTIONAL


def test_folders_import_one_way():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for rank, layer in enumerate(LAYERS)
        for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]
        for name in imports_of(path)
        if name.startswith("pwgraph.") and name.split(".")[1] not in LAYERS[: rank + 1]
    ]
    assert not upward


def test_backends_and_kernels_do_not_import_torch():
    paths = [path for layer in ("_backends", "_kernels", "_runtime") for path in (PACKAGE / layer).rglob("*.py")]
    assert paths and not [path for path in paths for name in imports_of(path) if name.partition(".")[0] == "torch"]
