"""Reads a body's bytecode to find all that it can depend on, besides its array and number arguments.

The analysis is conservative. It succeeds only if every outside name leads, through plain attributes and constant
subscripts, to immutable data, an array, a library function without state, or a Python function that passes in turn.
The one effect that it follows is an assignment to a number in an attribute. Such a body runs, but needs no copies.
"""

import dis
import functools
import inspect
import types
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pwgraph._fuse import torch_foreach
from pwgraph._fuse.bytecode import (
    ARRAY_METADATA,
    CATCHES,
    CONSTANT_LOADS,
    CONTAINER_UPDATES,
    FORMATTING,
    PROBING,
    TESTS_IDENTITY,
    argument_count,
    constant_arguments,
    has_keyword,
    home_of,
    is_callee,
    is_only_an_operand,
    is_subscript,
    is_writing_name,
    may_write,
    names_in,
)
from pwgraph._fuse.script import Script
from pwgraph._fuse.stateless import (
    is_fused_class,
    is_immutable,
    is_in_place_operator,
    is_stateless,
    may_gain_attributes,
)
from pwgraph._runtime import is_array
from pwgraph._runtime.registry import adapter_named
from pwgraph._spellings import kinds
from pwgraph._spellings import torch as torch_spellings

_EFFECTS = ("STORE_GLOBAL", "DELETE_", "IMPORT_", "LOAD_NAME", "LOAD_BUILD_CLASS", "LOAD_SUPER_ATTR", "LOAD_LOCALS")
_OPERANDS_BEFORE_OUT: dict[Any, int] = {
    **dict.fromkeys((np.clip, np.sum, np.prod, np.mean, np.var, np.std), 3),
    **dict.fromkeys((np.round, np.around, np.max, np.min, np.amax, np.amin, np.ptp), 2),
    **dict.fromkeys((np.any, np.all, np.argmax, np.argmin), 2),
    **dict.fromkeys((np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd), 3),
    **dict.fromkeys((np.nanmax, np.nanmin, np.concatenate, np.stack, np.outer), 2),
    **dict.fromkeys((np.nan_to_num, np.fix, np.isposinf, np.isneginf), 1),
}
_STATEFUL_PREFIXES = (
    *("__", "gi_", "_field_defaults", "bernoulli", "multinomial", "tofile", "dump"),
    *("is_inference", "data_ptr", "ctypes", "resize", "backward"),
)
"""These attributes lead into the interpreter or a class, or to random numbers, a file, a mode, the allocator or
autograd's graph.
"""
_MOST_FUNCTIONS = _MOST_ITEMS = 64


class Analysis(NamedTuple):
    """What a body can read, and what it may do."""

    read: Callable[[Sequence[Any], dict[str, Any]], tuple[Any, ...] | None]
    """Takes a call's arguments and returns the data and arrays that the body can read, or None if it is stale."""
    script: Script
    """It has the conditions of `read` that a replay needs."""
    expressions: list[str]
    """In that script, they give the data."""
    functions: dict[str, types.FunctionType]
    """The Python functions whose identity the script tests, by the expressions that give them."""
    objects: set[int | str]
    """The arguments that it took for objects, by position or keyword."""
    names: frozenset[str]
    """Those that occur in the code."""
    may_write: bool
    may_write_numpys: bool
    """It does more with an array that it has by name than give it to operators, or may pass a method an `out`.

    That counts as a write unless the arrays are tensors, whose versions would show one.
    """
    may_view_tensors: bool
    """It calls NumPy, which may give it a view of a tensor whose writes no version shows."""
    uses_torch: bool
    may_update_containers: bool
    sets_attributes: bool
    reads_items: bool
    """It reads an item of a list or dict that it finds by name."""
    inspects_numbers: bool
    """It may apply `type` or `hasattr` to a number, or compare it with a literal by `is`. These see tracking."""


class _OpaqueError(Exception):
    """The analysis cannot follow the body."""


def analyze(function: Any, objects: dict[Any, Any]) -> Analysis | None:
    """Analyse a body, or return None if it may do anything. `objects` are the arguments but for data and arrays."""
    analyzer = _Analyzer()
    roots = {key: (f"{'args' if isinstance(key, int) else 'kwargs'}[{key!r}]", x) for key, x in objects.items()}
    try:
        analyzer.callee(function, roots)
        return analyzer.finish(set(objects))
    except (_OpaqueError, AttributeError, LookupError, RecursionError, ValueError):
        return None


_Root = tuple[str, Any]
"""A Python expression, and its value now."""


class _Analyzer:
    """Writes a function that reads the same paths as the body, and tests the identity of what it finds on them."""

    def __init__(self) -> None:
        self._script = Script()
        self._constant = self._script.constant
        self._data: dict[str, None] = {}
        self._functions: dict[str, types.FunctionType] = {}
        self._seen: set[Any] = set()
        self._names: set[str] = set()
        self._escaping: list[Any] = []
        """The callables that the body does more with than call. What it reads of them is not followed."""
        self._reads_containers = self._reads_items = self._inspects_numbers = False
        self._may_write = self._may_write_numpys = self._may_view_tensors = self._uses_torch = False
        self._stores = self._followed_stores = 0
        self._may_pass_out = False
        """A call may get an `out` in a way that its bytecode does not show. That can change no list or dict."""

    def finish(self, objects: set[int | str]) -> Analysis:
        updates = not self._names.isdisjoint(CONTAINER_UPDATES)
        needs_containers = self._may_write or updates or TESTS_IDENTITY in self._names  # Only their items are guarded.
        if self._stores != self._followed_stores or (self._reads_containers and needs_containers):
            raise _OpaqueError
        may_compare_owners = sum(isinstance(x, types.MethodType) for x in self._escaping) > 1
        if may_compare_owners or any(map(self._may_inspect, self._escaping)):
            raise _OpaqueError
        for function, *_ in self._seen if CATCHES in self._names else ():  # A call may fail for want of a default.
            for defaults in ("__defaults__", "__kwdefaults__"):
                count = len(getattr(function, defaults) or ())
                self._script.require(f"len({self._constant(function)}.{defaults} or ()) == {count}")
        # A callable may gain an attribute that another branch reads. No replay of an earlier branch has read that.
        reader = self._script.copy()
        for function in [getattr(x, "__func__", x) for x in self._escaping]:
            if _has_attributes(function):
                reader.require(f"len({reader.constant(function)}.__dict__) == {len(vars(function))}")
        read = reader.function("args, kwargs", f"({''.join(f'{x}, ' for x in self._data)})")
        return Analysis(
            read,
            self._script,
            list(self._data),
            self._functions,
            objects,
            frozenset(self._names),
            self._may_write or self._may_pass_out,
            self._may_write_numpys,
            self._may_view_tensors or "__array_namespace__" in self._names,
            self._uses_torch,
            updates,
            self._stores > 0,
            self._reads_items,
            self._inspects_numbers,
        )

    def _may_inspect(self, function: Any) -> bool:
        """Return whether the code may learn of a callable's attributes, which can change, or of its name."""
        function = function.__func__ if isinstance(function, types.MethodType) else function
        if not _has_attributes(function):
            return False
        ways = () if is_stateless(function) else (*PROBING, *FORMATTING)
        return not self._names.isdisjoint((*ways, *vars(function)))

    def _fixed(self, expression: str, value: Any) -> str:
        """Require that an expression keeps its value, and return a quicker one for it."""
        self._may_view_tensors |= _converts_to_numpy(value)
        if isinstance(value, tuple):  # torch.compile takes no two tuples for one object, and `==` takes 1 for 1.0.
            self._script.require(f"type({expression}) is {self._constant(type(value))}")
            self._script.require(f"len({expression}) == {len(value)}")
            for position, item in enumerate(value):
                self._fixed(f"{expression}[{position}]", item)
        else:
            self._script.require(f"{expression} is {self._constant(value)}")
        if isinstance(value, types.FunctionType) and not is_stateless(value):
            self._functions[expression] = value
        return self._constant(value)

    def callee(self, function: Any, roots: dict[int | str, _Root]) -> None:
        """Follow a call. `roots` are the objects among its arguments, by position or keyword."""
        if isinstance(function, types.MethodType):
            bound = (self._constant(function.__self__), function.__self__)
            self.callee(
                function.__func__, {0: bound} | {k + 1 if isinstance(k, int) else k: x for k, x in roots.items()}
            )
        elif type(function) is functools.partial:
            modules: dict[int | str, _Root] = {
                n: (self._constant(x), x) for n, x in enumerate(function.args) if type(x) is types.ModuleType
            }
            others = [x for n, x in enumerate(function.args) if n not in modules]
            if roots or not is_immutable((*others, *function.keywords.values())):
                raise _OpaqueError
            keywords = f"{self._constant(function)}.keywords"
            self._script.require(f"len({keywords}) == {len(function.keywords)}")
            for keyword, value in function.keywords.items():
                self._fixed(f"{keywords}[{keyword!r}]", value)
            self._may_write |= bool(function.keywords.get("inplace"))
            self._may_pass_out |= _operands_before_out(function.func) is not None
            self.callee(function.func, modules)
        elif (wrapped := _transparently_wrapped(function)) is not None:
            self._uses_torch |= isinstance(function, types.FunctionType)
            self.callee(wrapped, roots)
        elif is_stateless(function):
            self._inspects_numbers |= function is type or function is hasattr
            self._names.update(x.__name__ for x in (hasattr, str) if x is function)  # It may have another name.
            self._may_write |= is_in_place_operator(function) or function is np.nan_to_num
            self._may_write |= is_writing_name(getattr(function, "__name__", "")) and function.__name__.endswith("_")
            self._uses_torch |= "torch" in f"{getattr(function, '__module__', '')}"
            if roots:
                raise _OpaqueError
        elif isinstance(function, types.FunctionType) and vars(function).keys() <= {"__wrapped__"}:
            self._python_function(function, roots)
        else:
            raise _OpaqueError

    def _python_function(self, function: types.FunctionType, roots: dict[int | str, _Root]) -> None:
        key = function, *sorted((str(name), expression) for name, (expression, _) in roots.items())
        if key in self._seen:
            return
        self._seen.add(key)
        if len(self._seen) > _MOST_FUNCTIONS:
            raise _OpaqueError
        code, name = function.__code__, self._constant(function)
        self._fixed(f"{name}.__code__", code)
        self._may_write |= may_write(code) or (has_keyword(code, "inplace") and not _is_torchs(function))
        self._names |= names_in(code)
        if function.__defaults__:
            self._script.require(f"len({name}.__defaults__) == {len(function.__defaults__)}")
        for position, default in enumerate(function.__defaults__ or ()):
            self._default(f"{name}.__defaults__[{position}]", default)
        for keyword, default in (function.__kwdefaults__ or {}).items():
            self._default(f"{name}.__kwdefaults__[{keyword!r}]", default)
        named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        parameters = {code.co_varnames[: code.co_argcount][k] if isinstance(k, int) else k: x for k, x in roots.items()}
        if not parameters.keys() <= set(named) - set(code.co_cellvars):
            raise _OpaqueError
        cells = {
            free: (f"{name}.__closure__[{n}].cell_contents", cell.cell_contents)
            for n, (free, cell) in enumerate(zip(code.co_freevars, function.__closure__ or (), strict=True))
        }
        self._code(function, code, cells, parameters)

    def _default(self, expression: str, value: Any) -> None:
        """Follow a parameter's default. It is rarely replaced, so its identity is tested and its numbers are fixed."""
        if is_array(value) and not is_immutable(value):
            self._data[expression] = None
            self._may_write_numpys = True
        else:
            self._data.update({expression: None} if is_immutable(value) and may_gain_attributes(value) else {})
            self._fixed(expression, value)
            if not is_immutable(value):
                self._escaping.append(value)
                self._may_pass_out |= _operands_before_out(value) is not None
                self.callee(value, {})

    def _code(self, function: Any, code: types.CodeType, cells: dict[str, _Root], parameters: dict[Any, _Root]) -> None:
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("EXTENDED_ARG", "NOP")]
        for index, step in enumerate(steps):
            opname, names = step.opname, step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if opname.startswith(_EFFECTS) and opname != "DELETE_FAST":
                raise _OpaqueError
            if opname in ("STORE_ATTR", "LOAD_ATTR", "LOAD_METHOD"):
                self._stores += opname == "STORE_ATTR" and step.argval != "data"
                if not _is_harmless(step.argval):
                    raise _OpaqueError
                self._may_write_numpys |= _is_method_with_out(steps, index) or step.argval == "__array_namespace__"
            elif opname == "IS_OP":
                self._inspects_numbers |= (
                    type(steps[index - 1].argval) in (int, float) and steps[index - 1].opname in CONSTANT_LOADS
                )
            elif opname == "LOAD_GLOBAL":
                self._path(self._global(function, step.argval), steps, index, _is_torchs(function))
            elif "DEREF" in opname and step.argval in cells:
                if opname != "LOAD_DEREF":
                    raise _OpaqueError
                self._path(cells[step.argval], steps, index)
            elif "FAST" in opname and parameters.keys() & names:
                if parameters.keys() & names[:-1] or "LOAD" not in opname.rpartition("STORE")[2] or "CLEAR" in opname:
                    raise _OpaqueError
                self._path(parameters[names[-1]], steps, index)
        for inner in code.co_consts:
            if isinstance(inner, types.CodeType):
                self._code(function, inner, {name: cells[name] for name in inner.co_freevars if name in cells}, {})

    def _global(self, function: Any, name: str) -> _Root:
        scope = self._constant(function.__globals__)
        if name in function.__globals__:
            return f"{scope}[{name!r}]", function.__globals__[name]
        self._script.require(f"{name!r} not in {scope}")
        return f"{self._constant(function.__builtins__)}[{name!r}]", function.__builtins__[name]

    def _path(self, root: _Root, steps: Sequence[dis.Instruction], start: int, is_torchs: bool = False) -> None:
        """Follow the attributes and constant subscripts that come after a name."""
        (expression, value), index = root, start + 1
        while not (is_immutable(value) or is_array(value)):
            step, owner = steps[index], value
            self._reads_items |= type(owner) in (dict, list)
            if step.opname == "STORE_ATTR" or (step.opname == "COPY" and steps[index + 1].opname == "LOAD_ATTR"):
                self._store(expression, owner, steps, index)
                return
            if step.opname in ("LOAD_ATTR", "LOAD_METHOD") and type(owner) not in (dict, list):
                value, index = _plain_attribute(owner, step.argval), index + 1
                if isinstance(owner, types.ModuleType | type):
                    expression = self._fixed(expression, owner)
                else:
                    self._fixed(f"type({expression})", type(owner))
                if isinstance(value, types.MethodType) and value.__self__ is owner:
                    self._method(expression, owner, step.argval)
                    self._escaping += [] if is_callee(steps, start, index) else [value]
                    return
                expression = f"{expression}.{step.argval}"
            elif step.opname in CONSTANT_LOADS and is_subscript(steps[index + 1]) and type(owner) in (dict, list):
                self._fixed(f"type({expression})", type(owner))
                expression, value, index = f"{expression}[{self._constant(step.argval)}]", owner[step.argval], index + 2
            elif type(owner) is dict and step.argval == "get" and (found := constant_arguments(steps, index + 1)):
                arguments, index = found
                self._fixed(f"type({expression})", dict)
                expression = f"{expression}.get({', '.join(map(self._constant, arguments))})"
                value = owner.get(*arguments)
            else:
                break
        if is_array(value) and not is_immutable(value) and steps[index].opname in ("LOAD_ATTR", "LOAD_METHOD"):
            name = steps[index].argval
            if name in ARRAY_METADATA and is_immutable(getattr(value, name)):
                self._fixed(f"type({expression})", type(value))
                expression, value = f"{expression}.{name}", getattr(value, name)
            else:  # NumPy's methods may take their `out` by position.
                self._may_write |= isinstance(value, np.ndarray) and callable(getattr(np.ndarray, name, None))
        elif not is_torchs and (operands := _operands_before_out(value)) is not None:
            self._may_write |= argument_count(steps, index) not in range(operands + 1)
        is_named_array = is_array(value) and not is_immutable(value)
        self._may_write_numpys |= type(value) in (dict, list) or (
            is_named_array and not is_only_an_operand(steps, index)
        )
        if _is_module(value) and not is_callee(steps, start, index):
            raise _OpaqueError
        self._end(expression, value, is_callee(steps, start, index))

    def _store(self, expression: str, owner: Any, steps: Sequence[dis.Instruction], index: int) -> None:
        """Follow `owner.name = value` or `owner.name += value`, where the attribute holds a number."""
        is_augmented = steps[index].opname == "COPY"
        name, setter = steps[index + is_augmented].argval, type(owner).__setattr__
        is_plain = isinstance(setter, types.WrapperDescriptorType) or home_of(setter) == "torch.nn.modules.module"
        if not is_plain or name == "data" or type(_plain_attribute(owner, name)) not in (bool, int, float):
            raise _OpaqueError
        self._fixed(f"type({expression})", type(owner))
        self._script.require(f"type({expression}.{name}) in (bool, int, float)")
        self._followed_stores += 1
        # Anything but `+= constant` may leave an array there, which a later `+=` writes to.
        operand, operation = steps[index + 2 : index + 4] if is_augmented else (steps[index],) * 2
        self._may_write |= operand.opname not in CONSTANT_LOADS or operation.opname != "BINARY_OP"

    def _end(self, expression: str, value: Any, is_called: bool = False) -> None:
        if (is_immutable(value) and not callable(value)) or is_array(value):
            self._data[expression] = None
            return
        if type(value) in (dict, list):
            self._container(expression, value)
        elif _is_module(value):
            self._module(expression, value)
        elif expression.startswith(("args", "kwargs")) and _holds_objects(value):
            raise _OpaqueError  # To test its identity would keep an instance alive.
        else:
            self._fixed(expression, value)
            if not is_immutable(value):
                self._escaping += [] if is_called else [value]
                self.callee(value, {})

    def _method(self, expression: str, owner: Any, name: str) -> None:
        method = getattr(owner, name)
        if _is_module(owner) and "inplace" in vars(owner):
            self._fixed(f"{expression}.inplace", owner.inplace)
            self._may_write |= bool(owner.inplace)
        self._script.require(f"{expression}.{name}.__self__ is {expression}")
        self._fixed(f"{expression}.{name}.__func__", method.__func__)
        if home_of(method) == "torch.nn.modules.dropout" and name == "forward" and not owner.training:
            self._fixed(f"{expression}.training", owner.training)  # Dropout that is off returns its argument.
        else:
            self.callee(method.__func__, {0: (expression, owner)})

    def _container(self, expression: str, value: Any) -> None:
        """Follow every item of a list or dict that is used as a whole."""
        keys = list(value) if type(value) is dict else range(len(value))
        if len(keys) > _MOST_ITEMS or not is_immutable(tuple(keys)) or any(map(_is_module, _items(value))):
            raise _OpaqueError
        self._reads_containers = True
        self._fixed(f"type({expression})", type(value))
        same_keys = f"list({expression}) == {self._constant(keys)}"
        self._script.require(same_keys if type(value) is dict else f"len({expression}) == {len(keys)}")
        if type(value) is dict and not all(type(key) is str for key in keys):
            self._fixed(f"tuple({expression})", tuple(keys))
        for key in keys:
            self._may_pass_out |= key in ("out", "inplace") or _operands_before_out(value[key]) is not None
            self._end(f"{expression}[{self._constant(key)}]", value[key])

    def _module(self, expression: str, module: Any) -> None:
        """Follow a call of a torch module that has no hooks."""
        self._fixed(f"type({expression})", type(module))
        runs_forward = adapter_named("torch.adapter").modes.runs_only_forward
        if not runs_forward(module):
            raise _OpaqueError
        self._script.require(f"{self._constant(runs_forward)}({expression})")
        self._method(expression, module, "forward")


def _operands_before_out(function: Any) -> int | None:
    """Return how many arguments a library's function can take by position without writing to one."""
    if isinstance(function, np.ufunc):
        return function.nin
    if isinstance(function, types.FunctionType) and _is_torchs(function) and "inplace" in function.__code__.co_varnames:
        return function.__code__.co_varnames.index("inplace")
    return next((count for known, count in _OPERANDS_BEFORE_OUT.items() if known is function), None)


def _is_method_with_out(steps: Sequence[dis.Instruction], index: int) -> bool:
    """Return whether this may lead to a call such as `x.clip(0, 1, out)`. `_path` judges the attributes of globals."""
    operands = _operands_before_out(vars(np).get(steps[index].argval))
    if not (operands and hasattr(np.ndarray, steps[index].argval)) or steps[index - 1].opname == "LOAD_GLOBAL":
        return False
    return not is_callee(steps, index, index + 1) or argument_count(steps, index + 1) not in range(operands)


def _has_attributes(function: Any) -> bool:
    return hasattr(function, "__dict__") and not isinstance(function, type)


def _converts_to_numpy(function: Any) -> bool:
    """Return whether it is one of NumPy's functions or scalar types, any of which may give a view of a tensor."""
    is_numpys = str(getattr(function, "__module__", "")).partition(".")[0] == "numpy"
    return callable(function) and is_numpys and not isinstance(function, np.ufunc)


def _is_torchs(function: Any) -> bool:
    """Return whether torch defines a function. Its modules always pass `inplace`, so their attribute counts."""
    return home_of(function).startswith("torch.")


def _items(container: Any) -> Any:
    return container.values() if type(container) is dict else container


def _is_module(value: Any) -> bool:
    return isinstance(value, kinds.torch_module_class())


def _holds_objects(function: Any) -> bool:
    cells = getattr(function, "__closure__", None) or ()
    return isinstance(function, types.MethodType) or not all(is_immutable(x.cell_contents) for x in cells)


def _is_harmless(attribute: str) -> bool:
    """Return whether using an attribute of some value has no effect, and gives what follows from that value alone."""
    if attribute.startswith(_STATEFUL_PREFIXES):
        return attribute == "__array_namespace__"
    is_in_place = is_writing_name(attribute) and attribute.endswith("_")
    return not is_in_place or torch_spellings.find(attribute.removeprefix(torch_foreach.PREFIX)) is not None


def _plain_attribute(owner: Any, name: str) -> Any:
    """Return an attribute, if reading it runs no code of the user's."""
    kind: Any = type(owner)
    if not isinstance(kind.__getattribute__, types.WrapperDescriptorType) or isinstance(owner, weakref.ProxyTypes):
        raise _OpaqueError
    if isinstance(owner, type) and isinstance(inspect.getattr_static(kind, name, None), property):
        raise _OpaqueError
    found = inspect.getattr_static(owner, name, _OpaqueError)
    if found is _OpaqueError:
        if home_of(getattr(kind, "__getattr__", None)) != "torch.nn.modules.module":
            raise _OpaqueError
    elif (
        hasattr(type(found), "__get__")
        and not isinstance(found, _PLAIN_DESCRIPTORS)
        and not isinstance(owner, types.ModuleType)
    ):
        raise _OpaqueError
    return getattr(owner, name)


_PLAIN_DESCRIPTORS = (
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MemberDescriptorType,
    staticmethod,
    classmethod,
)


def _transparently_wrapped(function: Any) -> Any:
    """Return the function below `fuse` or below `torch.no_grad()`, and None for any other."""
    if is_fused_class(type(function)):
        return function._function
    if isinstance(function, types.FunctionType) and home_of(function) == "torch.utils._contextlib":
        cells = inspect.getclosurevars(function).nonlocals
        factory = cells.get("ctx_factory")
        if type(getattr(factory, "__self__", None)).__name__ in ("no_grad", "enable_grad"):
            return cells.get("func")  # `functools.wraps` may have replaced its `__wrapped__`.
    return None
