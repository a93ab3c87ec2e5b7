"""Every public name has a docstring, and the examples in docstrings run."""

import doctest
import importlib
import inspect

import pytest

import pwgraph
from tests.docs.pages import ROOT

PUBLIC = ["pwgraph", *(f"pwgraph.{path.parent.name}" for path in sorted(ROOT.glob("pwgraph/[a-z]*/__init__.py")))]
WITH_EXAMPLES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("pwgraph/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


def public_objects(module):
    """What `__all__` lists, and the public methods and properties of its classes."""
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value):
            yield name, value
        ours = [base for base in getattr(value, "__mro__", ()) if base.__module__.startswith(pwgraph.__name__)]
        for member in {member for base in ours for member in vars(base) if not member.startswith("_")}:
            found = inspect.getattr_static(value, member)
            if inspect.isroutine(found) or isinstance(found, property):
                yield f"{name}.{member}", found


@pytest.mark.parametrize("module", PUBLIC)
def test_every_public_name_has_a_docstring(module):
    found = dict(public_objects(importlib.import_module(module)))
    assert found and not sorted(name for name, value in found.items() if not value.__doc__)


@pytest.mark.parametrize("module", WITH_EXAMPLES)
def test_a_modules_examples_give_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), verbose=False, optionflags=doctest.ELLIPSIS)
    assert attempted and not failed
