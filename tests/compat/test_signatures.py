"""Our signatures against the frontend's: as recorded from 1.35.1, and those of a frontend that is installed.

To record them: `python -m tests.compat.test_signatures > tests/data/cudnn_signatures.json`.
"""

import importlib.util
import inspect
import json
from pathlib import Path

import pytest

import pwgraph.compat

RECORDED = Path(__file__).parents[1] / "data" / "cudnn_signatures.json"
WITH_ATTRIBUTES = ["relu", "relu_backward", "leaky_relu", "leaky_relu_backward", "swish", "swish_backward", "gen_index"]
OTHERS = ["__init__", "tensor", "tensor_like", "tensor_scalar", "create_execution_plans"]


def parameters(function):
    """As text, without annotations."""
    found = inspect.signature(function).parameters.values()
    plain = [x.replace(annotation=x.empty) for x in found if x.kind is not x.VAR_KEYWORD]
    return str(inspect.Signature(plain))


def installed():
    import cudnn

    # The plain methods take *args, and look their operands' names up in this table.
    operands = cudnn.pygraph._POINTWISE_TENSOR_ARGS
    found = {name: parameters(getattr(cudnn.pygraph, name)) for name in [*operands, *WITH_ATTRIBUTES, *OTHERS]}
    return found | {name: found[name].replace("*args", f"{', '.join(names)}, *") for name, names in operands.items()}


def recorded():
    return json.loads(RECORDED.read_text())


@pytest.mark.parametrize("source", [recorded, *[installed] * bool(importlib.util.find_spec("cudnn"))])
def test_methods_take_the_frontends_parameters(source):
    theirs = source()
    assert len(theirs) == 54 + len(OTHERS)
    assert {name: parameters(getattr(pwgraph.compat.pygraph, name)) for name in theirs} == theirs


if __name__ == "__main__":
    print(json.dumps(installed(), indent=1))
