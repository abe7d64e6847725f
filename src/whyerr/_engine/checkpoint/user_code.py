"""What the user's functions, classes and modules consist of, for their fingerprint.

Compiled code is read rather than its file: it is what runs, and it exists for notebook cells too.
"""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, GetSetDescriptorType, MemberDescriptorType, ModuleType
from typing import Any

from whyerr._engine.origins import is_users, is_users_file

# Python, pickle and scikit-learn put these on a class by themselves, some only after it has been used.
_BOOKKEEPING = {"__module__", "__doc__", "__slotnames__", "__annotations__", "__firstlineno__", "_abc_impl"}
_BOOKKEEPING |= {"__static_attributes__", "__dataclass_fields__", "__dataclass_params__", "__abstractmethods__"}
_BOOKKEEPING |= {"__orig_bases__", "__parameters__", "__annotate_func__", "__annotations_cache__"}


def code_content(code: CodeType) -> tuple[Any, ...]:
    arguments = (code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_varnames)
    return code.co_code, code.co_exceptiontable, code.co_consts, code.co_names, code.co_freevars, arguments


def function_content(function: FunctionType, *, with_globals: bool = True) -> list[Any]:
    """Its code, its defaults, and each value that it reads from outside itself."""
    code = function.__code__
    read = _names_read(code)
    outside = {name: function.__globals__[name] for name in read if with_globals and name in function.__globals__}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            if name in read or name == "__class__":
                outside[name] = cell.cell_contents
    modules = [value for value in outside.values() if isinstance(value, ModuleType)]
    imported = list(_imports(function)) if with_globals else []
    named = sorted({name for each in _nested(code) for name in each.co_names})
    members = list(_members([*modules, *(each for each in imported if isinstance(each, ModuleType))], named))
    return [code, function.__defaults__, function.__kwdefaults__, outside, imported, members]


def class_content(kind: type) -> list[Any]:
    skipped = _BOOKKEEPING | _tallies(kind)
    members = {
        name: value
        for name, value in sorted(vars(kind).items())
        if name not in skipped
        and not isinstance(value, MemberDescriptorType | GetSetDescriptorType)
        and type(value).__name__ not in ("RequestMethod", "_tuplegetter")
    }
    return [kind.__qualname__, kind.__bases__, members]


def module_content(module: ModuleType) -> tuple[str, bytes | None]:
    file = Path(vars(module).get("__file__") or "")
    return module.__name__, file.read_bytes() if file.is_file() else None


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _uses(code: CodeType) -> Iterator[tuple[dis.Instruction, bool]]:
    """Each instruction that loads a name, and whether it only keeps a record: `x.append(...)` or `x += 1`."""
    for each in _nested(code):
        steps = list(dis.get_instructions(each))
        for index, step in enumerate(steps):
            if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST" and isinstance(step.argval, str):
                after = steps[index + 1 : index + 3]
                appends = (
                    bool(after) and after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and after[0].argval == "append"
                )
                counts = len(after) == 2 and after[0].argval == 1 and after[1].argrepr == "+="
                yield step, appends or counts


def _names_read(code: CodeType) -> list[str]:
    """A log or a counter that is only ever added to cannot change a fit, and would differ in every run."""
    outside = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF")
    return sorted({step.argval for step, records in _uses(code) if step.opname in outside and not records})


def _tallies(kind: type) -> set[str]:
    uses = [use for value in vars(kind).values() if isinstance(value, FunctionType) for use in _uses(value.__code__)]
    return {step.argval for step, records in uses if records} - {step.argval for step, records in uses if not records}


def _imports(function: FunctionType) -> Iterator[Any]:
    """The modules that the function imports in its body. They are loaded now, as its first call would load them."""
    for code in _nested(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                name = "." * steps[index - 2].argval + step.argval
                try:
                    name = resolve_name(name, function.__globals__.get("__package__"))
                    yield import_module(name)
                    yield sys.modules[name.partition(".")[0]]
                    if hasattr(sys.modules[name], "__path__") and is_users(name):
                        inside = (f"{name}.{each}" for each in steps[index - 1].argval or ())
                        yield from (import_module(each) for each in inside if find_spec(each))
                except ImportError:
                    yield name


def _members(modules: list[ModuleType], names: list[str]) -> Iterator[tuple[str, Any]]:
    """What code with these names could reach through the user's modules."""
    seen = set()
    while modules:
        module = modules.pop()
        if module.__name__ in seen or not (is_users(module.__name__) or _is_users_namespace(module)):
            continue
        seen.add(module.__name__)
        for name in names:
            if name in vars(module) and not name.startswith("__"):
                value = vars(module)[name]
                yield name, value
                if isinstance(value, ModuleType):
                    modules.append(value)


def _is_users_namespace(module: ModuleType) -> bool:
    return vars(module).get("__file__") is None and any(map(is_users_file, vars(module).get("__path__", ())))
