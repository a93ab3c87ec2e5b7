"""The spellings of `torch._foreach_*`. Each applies a spelling of torch's to every position of its lists."""

import contextvars
import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pwgraph._core.errors import GraphError
from pwgraph._spellings import formulas
from pwgraph._spellings import torch as torch_spellings

PREFIX = "_foreach_"
_KEYWORDS = {"self": "input", "scalar": "other", "scalars": "other", "tensors1": "end", "weights": "weight"}


class NeedsWholeLists(Exception):
    """The body does more with a list than `torch._foreach_*` does."""


MISUSES: contextvars.ContextVar[list[str]] = contextvars.ContextVar("misuses")
"""The body may catch the exception, so each is noted too."""


def misuse(*args: Any, **kwargs: Any) -> NoReturn:
    """Stop a body that is run for one position and turns out to need its whole lists."""
    MISUSES.get([]).append("a list")
    raise NeedsWholeLists


class OnePosition(list[Any]):
    """Stands for a list of any length, of which the body gets one tensor or number.

    torch's own code reads a list without these methods. In place of a number it finds a complex one, which passes for
    one of the scalars of `torch._foreach_*`, and fails as a size or an axis.
    """

    def __init__(self, item: Any, is_result: bool = False) -> None:
        super().__init__([item if formulas.is_symbolic(item) else 1j])
        self.item, self.is_result = item, is_result


for _name in [*vars(list).keys() - {"__new__", "__init__", "__getattribute__", "__doc__"}, "__radd__", "__bool__"]:
    setattr(OnePosition, _name, misuse)


@functools.cache
def find(name: str) -> Callable[..., Any] | None:
    """Return the spelling of one of these functions, or None if there is none."""
    own = name.removeprefix(PREFIX)
    function = torch_spellings.find("linalg_vector_norm" if own == "norm" else own) if own != name else None
    if function is None:
        return None

    def one(*args: Any, **kwargs: Any) -> Any:
        if own.startswith("addc") and (len(args) > 3 or "other" in kwargs):
            args, kwargs["value"] = args[:3], args[3] if len(args) > 3 else kwargs.pop("other")
            if formulas.is_symbolic(kwargs["value"]) or hasattr(kwargs["value"], "dim"):
                raise GraphError(f"{name} cannot be fused with a tensor of scalars. Pass a number, or a list of them.")
        if own == "norm" and len(args) > 2:
            args, kwargs["dtype"] = args[:2], args[2]
        kwargs.pop("non_blocking", None)
        return function(*(args[:2] if own == "copy_" else args), **kwargs)

    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs = {_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
        lists = [x for x in (*args, *kwargs.values()) if isinstance(x, list | tuple)]
        if any(type(x) is OnePosition for x in lists):
            if not all(type(x) is OnePosition for x in lists):
                misuse()
            results: Any = OnePosition(_at(one, args, kwargs, operator.attrgetter("item")), is_result=True)
        elif len(lengths := sorted(set(map(len, lists)))) > 1:
            raise GraphError(f"{name} takes lists of one length, got {lengths[0]} and {lengths[1]}.")
        else:
            results = tuple([_at(one, args, kwargs, operator.itemgetter(n)) for n in range(lengths[0])])
        return lists[0] if name.endswith("_") else results

    return call


def _at(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], pick: Callable[..., Any]) -> Any:
    def picked(value: Any) -> Any:
        return pick(value) if isinstance(value, list | tuple) else value

    return function(*map(picked, args), **{key: picked(value) for key, value in kwargs.items()})
