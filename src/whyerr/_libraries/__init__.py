"""One adapter for each model library, and the finding of the one that serves an object."""

import importlib
import inspect
import pkgutil
import sys
from functools import cache
from typing import Any

from whyerr._libraries import adapters
from whyerr._libraries.adapter import Adapter, package_of
from whyerr._libraries.family import Family

PLAIN = Adapter()


@cache
def _by_package() -> dict[str, Adapter]:
    names = (f"{adapters.__name__}.{module.name}" for module in pkgutil.iter_modules(adapters.__path__))
    classes = (each for name in names for _, each in inspect.getmembers(importlib.import_module(name), inspect.isclass))
    known = {each.package: each() for each in classes if issubclass(each, Adapter) and each.package}
    return dict(sorted(known.items()))


def all_adapters() -> list[Adapter]:
    return list(_by_package().values())


def imported_adapters() -> list[Adapter]:
    """The adapters of the libraries that this process has imported."""
    return [adapter for package, adapter in _by_package().items() if sys.modules.get(package)]


def adapter_for(thing: Any) -> Adapter:
    """The adapter of the library whose conventions the object follows, also through a user's subclass."""
    known, fallback = _by_package(), PLAIN
    for base in type(thing).__mro__:
        if adapter := known.get(package_of(base)):
            if not adapter.is_foundation:
                return adapter
            if fallback is PLAIN:
                fallback = adapter
    return fallback


def family_of(model: Any) -> Family | None:
    """The family of the nearest base class that has one."""
    for base in type(model).__mro__:
        for family in _by_package().get(package_of(base), PLAIN).families:
            if base.__name__ in family.class_names:
                return family
    return adapter_for(model).family_from_settings(model)
