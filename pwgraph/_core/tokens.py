"""Names a live object by a string, for a tracer that can carry only constants."""

import itertools
import weakref
from typing import Any

BY_TOKEN: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
_COUNTER = itertools.count()


def new_token(target: object) -> str:
    """Return a name that is never used again. It is no integer, as torch.compile would make a changing one symbolic."""
    token = f"pwgraph-{next(_COUNTER)}"
    BY_TOKEN[token] = target
    return token
