"""What a user's function or module can reach. Fingerprints cover it, and workers are sent it."""

import dis
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any

from whyerr._engine.origins import Origins, package_of

_EVALUATORS = {"globals", "eval", "exec"}
_FINDERS = {"__import__", "import_module", "exec_module", "run_path", "run_module", "getmodule", "resolve_name"}
_FINDERS |= {"__globals__", "f_globals"}
_IMPORT_RECORDS = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}


class Untraceable(Exception):
    """What the code reaches is decided only when it runs."""


def nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested_code(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    """The globals that the function names. Raises `Untraceable` if it can find others by a computed name."""
    codes = list(nested_code(function.__code__))
    steps = (step for code in codes for step in dis.get_instructions(code))
    names = {step.argval for step in steps if "GLOBAL" in step.opname or step.opname == "LOAD_NAME"}
    found = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    mentioned = {name for code in codes for name in code.co_names}
    lookups = (names - found.keys()) & _EVALUATORS | mentioned & _FINDERS
    lookups |= {name for name, value in found.items() if value is import_module or value is sys.modules}
    if "modules" in mentioned and ("sys" in mentioned or any(value is sys for value in found.values())):
        lookups.add("sys.modules")
    if lookups:
        raise Untraceable(f"{function.__qualname__} finds code or values through {min(lookups)}")
    return found


def import_statements(function: FunctionType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The module of each import in the function's body, with the names taken from it."""
    for code in nested_code(function.__code__):
        steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
        for index, step in enumerate(steps):
            if step.opname == "IMPORT_NAME":
                name = "." * steps[index - 2].argval + step.argval
                with suppress(ImportError):
                    name = resolve_name(name, function.__globals__.get("__package__"))
                yield name, steps[index - 1].argval or ()


def modules_imported(function: FunctionType, origins: Origins) -> Iterator[ModuleType]:
    """The user's modules that the function imports in its body, loaded now as its first call would load them."""
    for name, members in import_statements(function):
        if package_of(name) and origins.is_users(name):
            try:
                __import__(name, fromlist=members)
            except ImportError:
                continue
            except (Exception, SystemExit) as error:
                raise Untraceable(f"importing {name} raises {type(error).__name__}") from error
            yield from (sys.modules[package_of(name)], sys.modules[name])


def namespace(module: ModuleType) -> dict[str, Any]:
    """All of a module's values: code that holds the module can read any of them."""
    return {name: value for name, value in vars(module).items() if name not in _IMPORT_RECORDS}
