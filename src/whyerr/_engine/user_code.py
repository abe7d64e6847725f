"""The user's own code, told from installed libraries, and what it can reach."""

import dis
import sys
import sysconfig
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from importlib.machinery import all_suffixes
from importlib.util import find_spec, resolve_name
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, Literal

# A version identifies these, however they were installed. Any other package might be the user's.
_VERSIONED = frozenset(
    ("whyerr", "numpy", "scipy", "sklearn", "pandas", "polars", "pyarrow", "narwhals", "joblib", "cloudpickle")
) | {"xgboost", "lightgbm", "catboost", "torch", "skorch", "keras", "tensorflow", "jax", "jaxlib", "numba"}
_STARTED = time.time()

_EVALUATORS = {"globals", "eval", "exec"}
_FINDERS = {"__import__", "import_module", "exec_module", "run_path", "run_module", "getmodule", "resolve_name"}
_FINDERS |= {"__globals__", "f_globals"}
_IMPORT_RECORDS = {"__builtins__", "__cached__", "__loader__", "__spec__", "__warningregistry__"}

PackageOrigin = Literal["versioned", "installed", "user"]


class Untraceable(Exception):
    """What the code reaches is decided only when it runs."""


class Origins:
    """Where each package comes from. Files change, so an instance serves one question and is then dropped.

    "versioned": Python's own modules and the well-known libraries.
    "installed": from a package index, and untouched while this process ran, so its files say what it does.
    "user": all else. Only the objects in memory say what it does, and workers may not have it.
    """

    def __init__(self) -> None:
        self._known: dict[str, PackageOrigin] = {}

    def of(self, module_name: object) -> PackageOrigin:
        package = top_package(module_name)
        if package not in self._known:
            self._known[package] = _origin(package)
        return self._known[package]

    def is_users(self, module_name: object) -> bool:
        return self.of(module_name) == "user"


def top_package(module_name: object) -> str:
    return module_name.partition(".")[0] if isinstance(module_name, str) else ""


def is_compiled(module: ModuleType | None) -> bool:
    return str(getattr(module, "__dict__", {}).get("__file__")).endswith((".so", ".pyd"))


def code_files(package: str) -> list[Path]:
    files = (file for place in _places(package) for file in (sorted(place.rglob("*")) if place.is_dir() else [place]))
    return [file for file in files if file.name.endswith(tuple(all_suffixes())) and "__pycache__" not in file.parts]


def _last_changed(package: str) -> float:
    return max((max(stat.st_mtime, stat.st_ctime) for stat in map(Path.stat, code_files(package))), default=0.0)


def _origin(package: str) -> PackageOrigin:
    if package in _VERSIONED:
        return "versioned"
    if package in ("", "__main__"):
        return "user"
    places = _places(package)
    if not places:
        built_in = package in sys.stdlib_module_names or getattr(sys.modules.get(package), "__spec__", None)
        return "versioned" if built_in else "user"
    if all(map(_is_standard, places)):
        return "versioned"
    with suppress(OSError):
        if all(map(_is_from_an_index, places)) and _last_changed(package) < _STARTED:
            return "installed"
    return "user"


def _places(package: str) -> list[Path]:
    """The folders or the file of a top-level package, found without importing it."""
    if package in sys.modules:
        names = getattr(sys.modules[package], "__dict__", {})
        folders, file = names.get("__path__"), names.get("__file__")
    elif package.isidentifier() and (spec := find_spec(package)):
        folders, file = spec.submodule_search_locations, spec.origin if spec.has_location else None
    else:
        return []
    return [Path(str(place)).absolute() for place in list(folders or ()) or [file] if place]


def _is_in_site_packages(place: Path) -> bool:
    return bool({"site-packages", "dist-packages"} & set(place.parts))


@cache
def _is_standard(place: Path) -> bool:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), Path(sys.base_exec_prefix, "DLLs")]
    inside = any(place.resolve().is_relative_to(Path(str(folder)).resolve()) for folder in folders)
    return inside and not _is_in_site_packages(place)


@cache
def _is_from_an_index(place: Path) -> bool:
    """False for what was copied into site-packages, or installed from a folder or a file on this machine."""
    if not _is_in_site_packages(place):
        return False
    if place.is_relative_to("/usr/lib"):
        return True
    for distribution in metadata.distributions(path=[str(place.parent)]):
        record, tops, installer, source = (
            distribution.read_text(name) or "" for name in ("RECORD", "top_level.txt", "INSTALLER", "direct_url.json")
        )
        if place.stem in tops.split() or any(f"\n{place.name}{end}" in f"\n{record}" for end in "/,"):
            # conda records the folder in which it built the package.
            return installer.strip() == "conda" or (bool(installer) and '"file:' not in source)
    return False


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested_code(constant)


def globals_read(function: FunctionType) -> dict[str, Any]:
    """The globals that the function names. Raises `Untraceable` if it can find others by a computed name."""
    codes = list(_nested_code(function.__code__))
    steps = (step for code in codes for step in dis.get_instructions(code))
    names = {step.argval for step in steps if "GLOBAL" in step.opname or step.opname == "LOAD_NAME"}
    values = {name: function.__globals__[name] for name in sorted(names) if name in function.__globals__}
    mentioned = {name for code in codes for name in code.co_names}
    lookups = (names - values.keys()) & _EVALUATORS | mentioned & _FINDERS
    lookups |= {name for name, value in values.items() if value is import_module or value is sys.modules}
    if "modules" in mentioned and ("sys" in mentioned or any(value is sys for value in values.values())):
        lookups.add("sys.modules")
    if lookups:
        raise Untraceable(f"{function.__qualname__} finds code or values through {min(lookups)}")
    return values


def import_statements(function: FunctionType) -> Iterator[tuple[str, tuple[str, ...]]]:
    """The module of each import in the function's body, with the names taken from it."""
    for code in _nested_code(function.__code__):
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
        if top_package(name) and origins.is_users(name):
            try:
                __import__(name, fromlist=members)
            except ImportError:
                continue
            except (Exception, SystemExit) as error:
                raise Untraceable(f"importing {name} raises {type(error).__name__}") from error
            yield from (sys.modules[top_package(name)], sys.modules[name])


def namespace(module: ModuleType) -> dict[str, Any]:
    """All of a module's values: code that holds the module can read any of them."""
    return {name: value for name, value in vars(module).items() if name not in _IMPORT_RECORDS}
