"""Each test module lies in the folder of its subject, and can be moved or removed without breaking another."""

from pathlib import Path

from tests.support.imports import imports_of

TESTS = Path(__file__).parents[1]


def test_nothing_imports_a_test_module():
    paths = list(TESTS.rglob("*.py"))
    modules = {".".join(path.relative_to(TESTS.parent).with_suffix("").parts) for path in TESTS.rglob("test_*.py")}
    found = [
        f"{path.relative_to(TESTS)} imports {name}"
        for path in paths
        for name in imports_of(path)
        if {name, name.rpartition(".")[0]} & modules
    ]
    assert __name__ in modules
    assert not found, "Move what is shared to tests/support, or to a helper module of the folder."


def test_no_module_lies_loose_at_the_top():
    assert {path.name for path in TESTS.glob("*.py")} == {"__init__.py", "conftest.py"}
