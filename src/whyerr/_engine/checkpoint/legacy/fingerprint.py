"""Format 1's fingerprint, for the objects that it covered in full."""

import dis
import sys
from collections.abc import Iterator
from importlib import import_module
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from whyerr._engine.checkpoint.fingerprint import (
    Fingerprinter,
    class_members,
    closure_of,
    fit_version,
    is_own,
    reduce,
    version_of,
)
from whyerr._engine.user_code import Untraceable, globals_read, import_statements, last_changed, nested_code, package_of

VERSION = "0.1.0"
# The modules of whyerr's own classes and functions, by the first part of their names, where they have since moved.
_MODULES = {
    "whyerr._analysis.audit_search": ("_outcome",),
    "whyerr._math.cubature": ("Rule",),
    "whyerr._math.decomposition": ("bregman_risk", "expected_risk", "gaussian_absolute_risk", "observed_risk"),
}


class Unverifiable(Exception):
    """An equal format 1 key would not show that the fit is the same."""


class Digested(NamedTuple):
    """Stands for an object that has already been read."""

    digest: bytes


class LegacyFingerprinter(Fingerprinter):
    """`installed_at` is when the files last changed of any package that format 1 knew only by its version."""

    def __init__(self) -> None:
        super().__init__()
        self.installed_at = 0.0
        self._packages: set[str] = set()
        self._skipped: set[str] = set()
        self._read: set[str] = set()

    def digested(self, thing: Any) -> Digested:
        self._known_in_cycle.clear()
        try:
            digest = self._of(thing)
        except RecursionError as error:
            raise Unverifiable("objects nested this deeply") from error
        if missed := self._skipped & self._read:
            raise Unverifiable(f"the class attribute {min(missed)}")
        return Digested(digest)

    def _of(self, thing: Any) -> bytes:
        return thing.digest if type(thing) is Digested else super()._of(thing)

    def _module(self, module: ModuleType) -> Any:
        # Workers could hold an older copy of a user's module, and save its fits under the newer one's key.
        if self._origins.is_users(module.__name__):
            raise Unverifiable(f"the module {module.__name__}")
        return module.__name__, self._version(module.__name__)

    def _class(self, kind: type) -> Any:
        if self._is_generated(kind):
            raise Unverifiable(f"the generated class {kind.__name__}")
        if not self._is_users(kind.__module__):
            if is_own(kind) and isinstance(fit_version(kind), int):
                _require_unchanged(kind)
            return self._named(kind)
        if self._origins.is_users(type(kind).__module__):
            raise Unverifiable(f"the metaclass of {kind.__name__}")
        methods = [value for value in vars(kind).values() if isinstance(value, FunctionType)]
        uses = [(step.argval, tally) for method in methods for step, tally in _loads(method.__code__)]
        tallies = {name for name, tally in uses if tally} - {name for name, tally in uses if not tally}
        members = class_members(kind)
        self._skipped |= tallies & members.keys()
        return [kind.__qualname__, kind.__bases__, {name: members[name] for name in members if name not in tallies}]

    def _function(self, function: FunctionType) -> Any:
        users = self._is_users(function.__globals__.get("__name__"))
        if not (users or "<locals>" in function.__qualname__ or self._origins.is_users(function.__module__)):
            return self._named(function), None
        if vars(function).keys() - {"__wrapped__", "__isabstractmethod__"}:
            raise Unverifiable(f"the attributes of the function {function.__name__}")
        code = function.__code__
        loads = [step for step, tally in _loads(code) if not tally]
        kinds = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF", "LOAD_CLASSDEREF")
        read = sorted({step.argval for step in loads if step.opname in kinds})
        try:
            named = globals_read(function) if users else {}
        except Untraceable as error:
            raise Unverifiable(f"what {function.__name__} looks up as it runs") from error
        outside = {name: named[name] for name in read if name in named}
        outside |= {name: value for name, value in closure_of(function).items() if name in (*read, "__class__")}
        for name, value in (named | closure_of(function)).items():
            if name not in outside and self._origins.is_users(type(value).__module__):
                raise Unverifiable(f"the object {name}")
        if users:
            self._read |= {step.argval for step in loads}
            self._read |= {text for each in nested_code(code) for text in each.co_consts if isinstance(text, str)}
        imported = list(self._imported(function)) if users else []
        content = [code, function.__defaults__, function.__kwdefaults__, outside, imported, []]
        return content if users else (self._named(function), content)

    def _instance(self, thing: Any) -> Any:
        if is_own(type(thing)):
            _require_unchanged(thing)
        wraps = "__wrapped__" in getattr(thing, "__dict__", ())
        home = getattr(thing, "__module__", None) or type(thing).__module__
        reduced = None if wraps and self._origins.is_users(home) else reduce(thing)
        if not isinstance(reduced, str):
            if wraps:
                raise Unverifiable(f"the wrapper around {getattr(thing, '__name__', 'a function')}")
            return reduced
        if self._origins.is_users(home):
            raise Unverifiable(f"the object {reduced}")
        return (type(thing), thing.__wrapped__) if wraps else (reduced, (home, self._version(home)))

    def _imported(self, function: FunctionType) -> Iterator[Any]:
        for name, _ in import_statements(function):
            try:
                yield from (import_module(name), sys.modules[package_of(name)])
            except ImportError:
                yield name

    def _is_users(self, module_name: Any) -> bool:
        users = self._origins.is_users(module_name)
        if users and "-packages" in str(getattr(sys.modules.get(module_name), "__file__", "")):
            raise Unverifiable(f"the code of the package {package_of(module_name)}")
        return users

    def _named(self, thing: Any) -> tuple[str, str, str]:
        name = thing.__qualname__
        moved = (module for module, names in _MODULES.items() if is_own(thing) and name.partition(".")[0] in names)
        return next(moved, thing.__module__), name, self._version(thing.__module__)

    def _version(self, module_name: str) -> str:
        package = package_of(module_name)
        if package not in self._packages and self._origins.of(package) == "installed":
            self.installed_at = max(self.installed_at, last_changed(package))
        self._packages.add(package)
        return VERSION if package == "whyerr" else version_of(package)


def _require_unchanged(own: Any) -> None:
    if fit_version(own) != 1:
        raise Unverifiable(f"a later change in whyerr's {getattr(own, '__name__', type(own).__name__)}")


def _loads(code: CodeType) -> Iterator[tuple[dis.Instruction, bool]]:
    """Each instruction that loads a name, and whether format 1 skipped it as a tally: `x.append(...)` or `x += 1`."""
    for each in nested_code(code):
        steps = list(dis.get_instructions(each))
        for index, step in enumerate(steps):
            if step.opname.startswith("LOAD_") and step.opname != "LOAD_CONST" and isinstance(step.argval, str):
                after = steps[index + 1 : index + 3]
                appends = (
                    bool(after) and after[0].opname in ("LOAD_ATTR", "LOAD_METHOD") and after[0].argval == "append"
                )
                counts = len(after) == 2 and after[0].argval == 1 and after[1].argrepr == "+="
                yield step, appends or counts
