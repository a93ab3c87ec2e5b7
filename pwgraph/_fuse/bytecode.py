"""Simple questions about a function's bytecode."""

import dis
import functools
import itertools
import os
import re
import sys
import types
from collections.abc import Collection, Iterator, Sequence

ARRAY_LIBRARIES = frozenset({"numpy", "torch", "cupy", "jax", "jaxlib", "scipy", "pandas", "xarray", "dask"})
ARRAY_METADATA = frozenset({"shape", "ndim", "size", "dtype"})
CONSTANT_LOADS = ("LOAD_CONST", "LOAD_SMALL_INT")
STORES_ITEM, ASSIGNS_DATA, TESTS_IDENTITY = "x[i] = y", "x.data = y", "x is y"
MATCHES_CLASS, TESTS_FLAG, FORMATS, CATCHES = "case C()", "x is True", "f'{x}'", "except E:"
DIVIDES, NAMES_INT, TESTS_MEMBERSHIP, READS_TYPE = "x / y", "int(x)", "x in y", "x.type"
COMPUTES_NAME, EVALUATES = "getattr(x, name)", "eval(text)"
CALLS_CLASS, FORMATS_ATTRIBUTE = "type(x)()", "'{0.name}'.format(x)"
"""`names_in` counts these pieces of syntax among the names."""
TAKE_NAMES = ("getattr", "setattr", "hasattr", "delattr")
"""These built-in functions take the name of an attribute."""
PROBING = ("hasattr", CATCHES)
"""With these, code can learn that an attribute is missing."""
FORMATTING = ("str", "format", "format_map", FORMATS)
CONTAINER_UPDATES = frozenset(
    {STORES_ITEM, "append", "extend", "insert", "pop", "popitem", "remove", "reverse", "sort", "clear", "update"}
    | {"setdefault", "move_to_end"}
)
_ENDS_OF_EXPRESSIONS = ("RAISE", "STORE", "RETURN", "JUMP", "POP", "YIELD")
_WRITING_NAMES = frozenset(
    {"data", "out", "numpy", "fill", "sort", "put", "partition", "resize", "flat", "iloc", "loc"}
    | {"byteswap", "choose", "compress", "cumprod", "cumsum", "dot", "setfield", "take", "trace"}
)


@functools.lru_cache(maxsize=1024)
def may_write(code: types.CodeType) -> bool:
    """Return whether code may write to an array. Statements such as `self.count += 1` are left to the caller."""
    if has_keyword(code, "out"):
        return True
    for inner in codes_in(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "SWAP"]
        for step, following in itertools.pairwise(steps):
            if step.opname == "BINARY_OP":
                if step.argrepr.endswith("=") and following.opname != "STORE_ATTR":
                    return True
            elif step.opname in ("STORE_SUBSCR", "STORE_SLICE") or is_writing_name(step.argval):
                return True
    return False


def home_of(function: object) -> str:
    """Return the module that a function's code is in. `functools.wraps` changes its `__module__`, but not this."""
    return str(getattr(function, "__globals__", {}).get("__name__", ""))


@functools.cache
def is_library(module: object) -> bool:
    """Return whether a module's code is left unread. A compiled class may have anything as its `__module__`."""
    package = str(module).partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package in ARRAY_LIBRARIES or package == "pwgraph"
    path = getattr(sys.modules.get(package), "__file__", None) or ""  # A user's `wave.py` hides Python's.
    return not path.endswith(".py") or path.startswith(os.path.dirname(dis.__file__))


def has_keyword(code: types.CodeType, keyword: str) -> bool:
    """Return whether some call in the code may pass this keyword."""
    return any(isinstance(x, tuple) and keyword in x for inner in codes_in(code) for x in inner.co_consts)


def is_writing_name(name: object) -> bool:
    """Return whether an attribute can write to an array, as `add_` and `fill` do, or give a way to."""
    if not isinstance(name, str):
        return False
    own = name.removeprefix("_foreach_")
    return name in _WRITING_NAMES or (own.endswith("_") and own.strip("_") == own[:-1] != "")


def codes_in(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield a code object, and those of its lambdas, comprehensions and inner functions."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from codes_in(constant)


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> frozenset[str]:
    """Return the code's globals and attributes, its strings, which `getattr` may take, and some of its syntax."""
    names = {x for inner in codes_in(code) for x in (*inner.co_names, *inner.co_consts) if isinstance(x, str)}
    for inner in codes_in(code):
        steps = [step for step in dis.get_instructions(inner) if step.opname != "EXTENDED_ARG"]
        for index, (previous, step) in enumerate(itertools.pairwise(steps), 1):
            if previous.opname == "PUSH_EXC_INFO" and step.opname != "WITH_EXCEPT_START":
                names.add(CATCHES)
            if step.opname in ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR"):
                names.add(STORES_ITEM)
            elif (step.opname, step.argval) == ("STORE_ATTR", "data") and previous.opname != "SWAP":
                names.add(ASSIGNS_DATA)
            elif step.opname == "IS_OP" and previous.opname not in CONSTANT_LOADS:
                names.add(TESTS_IDENTITY)
            elif step.opname == "IS_OP" and type(previous.argval) is bool:
                names.add(TESTS_FLAG)
            elif step.opname == "CONTAINS_OP":
                names.add(TESTS_MEMBERSHIP)
            elif step.opname == "MATCH_CLASS":
                names.add(MATCHES_CLASS)
            elif _may_format(step) and not _leads_to_raise(steps, index):
                names.add(FORMATS)
            elif step.opname == "BINARY_OP" and step.argrepr in ("/", "/="):
                names.add(DIVIDES)
            elif (step.opname, step.argval) == ("LOAD_GLOBAL", "int"):
                names.add(NAMES_INT)
            elif step.opname == "LOAD_GLOBAL" and step.argval in TAKE_NAMES and not _has_constant_name(steps, index):
                names.add(COMPUTES_NAME)
            elif step.opname == "LOAD_GLOBAL" and step.argval in ("eval", "exec"):
                names.add(EVALUATES)
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval == "type":
                names.add(READS_TYPE)
            elif _may_call_class(steps, index):
                names.add(CALLS_CLASS)
            elif step.argval in ("format", "format_map") and "LOAD_CONST" not in (step.opname, previous.opname):
                names.add(FORMATS_ATTRIBUTE)
    if "format" in names or "format_map" in names:
        names.update([FORMATS_ATTRIBUTE] if any(re.search(r"{\w*\.", name) for name in names) else ())
    return frozenset(names)


@functools.lru_cache(maxsize=1024)
def imports_in(code: types.CodeType, module_count: int) -> list[str]:
    """Return the modules that the code may import. The count of loaded modules only keeps the cache fresh."""
    steps = [step for inner in codes_in(code) for step in dis.get_instructions(inner)]
    imported = {step.argval for step in steps if step.opname == "IMPORT_NAME"}
    if not imported:
        return []
    users = [name for name in list(sys.modules) if not is_library(name) and _ends_with_one_of(name, names_in(code))]
    absolute = [name for name in imported if name and not any(_ends_with_one_of(x, {name}) for x in users)]
    return [*users, *absolute, *[name.partition(".")[0] for name in imported if name in sys.modules]]


def _ends_with_one_of(module: str, names: Collection[str]) -> bool:
    """Return whether a module is named in full or by its last parts, as in a relative import."""
    return module in names or ("." in module and _ends_with_one_of(module.partition(".")[2], names))


def _may_call_class(steps: Sequence[dis.Instruction], index: int) -> bool:
    """Return whether a step takes an object's class for more than its name, or for `super()`."""
    step = steps[index]
    if step.argval == "__class__" and step.opname.startswith(("LOAD_ATTR", "LOAD_METHOD", "LOAD_DEREF")):
        return bool(steps[index + 1].argval != "__name__" and steps[index - 1].argval != "super")
    return (step.opname, step.argval) == ("LOAD_GLOBAL", "type")


def _has_constant_name(steps: Sequence[dis.Instruction], start: int) -> bool:
    """Return whether this is `getattr(x.y, "name")`, perhaps with a name or a constant as the default."""
    rest = list(itertools.dropwhile(lambda step: step.opname == "LOAD_ATTR", steps[start + 2 :]))[:3]
    opnames = [step.opname.removeprefix("PRE") for step in rest]
    has_default = opnames[2:] == ["CALL"] and opnames[1].startswith((*CONSTANT_LOADS, "LOAD_FAST", "LOAD_GLOBAL"))
    return opnames[:1] == ["LOAD_CONST"] and (opnames[1:2] == ["CALL"] or has_default)


def _may_format(step: dis.Instruction) -> bool:
    is_template = step.opname == "LOAD_CONST" and isinstance(step.argval, str) and "%" in step.argval
    return is_template or step.opname.startswith("FORMAT_")


def _leads_to_raise(steps: Sequence[dis.Instruction], start: int) -> bool:
    """Return whether the statement that a step is in goes straight on to raise an exception."""
    ends = (x.opname for x in steps[start:] if any(word in x.opname for word in _ENDS_OF_EXPRESSIONS))
    return next(ends, "") == "RAISE_VARARGS"


def is_callee(steps: Sequence[dis.Instruction], start: int, end: int) -> bool:
    """Return whether the value that `steps[start:end]` load is what a call calls. Each Python spells that otherwise."""
    last = steps[end - 1]
    if last.opname == "LOAD_METHOD" or "NULL" in last.argrepr:
        return True
    return steps[end if sys.version_info >= (3, 13) else start - 1].opname == "PUSH_NULL" and end == start + 1


def constant_arguments(steps: Sequence[dis.Instruction], start: int) -> tuple[list[object], int] | None:
    """Return a call's arguments and the step after the call, if they are all constants and are loaded from `start`."""
    arguments = [step.argval for step in itertools.takewhile(lambda step: step.opname in CONSTANT_LOADS, steps[start:])]
    end = start + len(arguments)
    end += steps[end].opname == "PRECALL"
    return (
        (arguments, end + 1) if arguments and (steps[end].opname, steps[end].arg) == ("CALL", len(arguments)) else None
    )


def is_subscript(step: dis.Instruction) -> bool:
    return step.opname == "BINARY_SUBSCR" or (step.opname == "BINARY_OP" and step.argrepr == "[]")


def is_only_an_operand(steps: Sequence[dis.Instruction], end: int) -> bool:
    """Return whether the value that is loaded before step `end` goes straight to an arithmetic operator."""
    depth = 0
    for step in steps[end:]:
        if step.opname in ("BINARY_OP", "COMPARE_OP") and depth < 2:
            return step.opname == "COMPARE_OP" or not step.argrepr.endswith(("=", "]"))
        if "JUMP" in step.opname or step.opname in ("COPY", "SWAP"):
            break
        depth += dis.stack_effect(step.opcode, step.arg)
        if depth < 1:
            break
    return False


def argument_count(steps: Sequence[dis.Instruction], start: int) -> int | None:
    """Return the most arguments that a call can pass by position, or None. Its first one is loaded at `start`."""
    depth = 0
    for index in range(start + (steps[start].opname == "PUSH_NULL" and sys.version_info >= (3, 13)), len(steps)):
        step = steps[index]
        if step.opname in ("PRECALL", "CALL") and step.arg == depth:
            return depth - (steps[index - 1].opname == "KW_NAMES")
        if step.opname == "CALL_KW" and step.arg == depth - 1:
            return depth - 2
        if depth < 0 or "JUMP" in step.opname:
            break
        depth += dis.stack_effect(step.opcode, step.arg)
    return None
