"""Telling the user's own code from installed libraries."""

import sys
import sysconfig
import time
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.machinery import all_suffixes
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Literal

# A version identifies these, however they were installed. Any other package might be the user's.
_VERSIONED = frozenset(
    ("whyerr", "numpy", "scipy", "sklearn", "pandas", "polars", "pyarrow", "narwhals", "joblib", "cloudpickle")
) | {"xgboost", "lightgbm", "catboost", "torch", "skorch", "keras", "tensorflow", "jax", "jaxlib", "numba"}
_STARTED = time.time()

Origin = Literal["versioned", "installed", "user"]


class Origins:
    """Where each package comes from. Files change, so an instance serves one question and is then dropped.

    "versioned": Python's own modules and the well-known libraries.
    "installed": from a package index, and untouched while this process ran, so its files say what it does.
    "user": all else. Only the objects in memory say what it does, and workers may not have it.
    """

    def __init__(self) -> None:
        self._found: dict[str, Origin] = {}

    def of(self, module_name: object) -> Origin:
        package = package_of(module_name)
        if package not in self._found:
            self._found[package] = _origin(package)
        return self._found[package]

    def is_users(self, module_name: object) -> bool:
        return self.of(module_name) == "user"


def package_of(module_name: object) -> str:
    return module_name.partition(".")[0] if isinstance(module_name, str) else ""


def is_compiled(module: ModuleType | None) -> bool:
    return str(getattr(module, "__dict__", {}).get("__file__")).endswith((".so", ".pyd"))


def code_files(package: str) -> list[Path]:
    found = (file for place in _places(package) for file in (sorted(place.rglob("*")) if place.is_dir() else [place]))
    return [file for file in found if file.name.endswith(tuple(all_suffixes())) and "__pycache__" not in file.parts]


def last_changed(package: str) -> float:
    return max((max(stat.st_mtime, stat.st_ctime) for stat in map(Path.stat, code_files(package))), default=0.0)


def _origin(package: str) -> Origin:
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
        if all(map(_is_from_an_index, places)) and last_changed(package) < _STARTED:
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
