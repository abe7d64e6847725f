"""Telling the user's own code from installed libraries."""

import site
import sys
import sysconfig
from functools import cache
from pathlib import Path

_ALWAYS_LIBRARIES = ("whyerr", "numpy", "scipy", "sklearn", "pandas")


def is_users(module_name: str | None) -> bool:
    """Whether a module is the user's own: its code can change without a version, and workers may not have it."""
    module = sys.modules.get(module_name or "")
    if module is None or module_name == "__main__":
        return True
    package = str(module_name).partition(".")[0]
    file = vars(module).get("__file__")
    if file is None:
        return module.__spec__ is None and package == module_name and package not in sys.stdlib_module_names
    return package not in _ALWAYS_LIBRARIES and is_users_file(file)


@cache
def is_users_file(file: str) -> bool:
    path = Path(file).resolve()
    installed = {"site-packages", "dist-packages"} & set(path.parts)
    return not installed and not any(path.is_relative_to(folder) for folder in _library_folders())


@cache
def _library_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), sysconfig.get_path("platstdlib"), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]
