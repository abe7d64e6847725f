"""A model's settings in words, with only those values that are known to be harmless."""

import datetime
import inspect
import re
from collections.abc import Mapping
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

from whyerr._core.private import WITHHELD, either, names_a_secret, words_of
from whyerr._engine.estimators.cloning import unfitted
from whyerr._libraries import adapter_for
from whyerr._libraries.bridge import Bridge

MOST_ITEMS, DEEPEST = 30, 12

# In these libraries a setting that is one word picks an option. In other code it could be anything.
_LIBRARIES = ("whyerr", "sklearn", "imblearn", "lightgbm", "xgboost", "catboost", "skorch", "keras", "statsmodels")
_OPTION = re.compile(r"[A-Za-z]{1,16}(?:[_:+-]+[a-z]{0,16}){0,3}\d{0,2}")
_STEPS = ("steps", "transformers", "transformer_list", "estimators")
_GRIDS = ("param_grid", "param_distributions", "candidates", "references")


def setting_text(name: str, value: Any) -> str:
    """The `repr` of a value that the user asked to try, to be saved only as far as it is harmless."""
    return either(repr(value), harmless(value, name, is_option=True))


def harmless(value: Any, name: str = "", *, is_option: bool = False, depth: int = 0) -> str:
    """Like `repr`, which is not called on others' objects, since it may print anything."""
    value = value.tolist() if isinstance(value, np.generic | np.ndarray) and value.size <= MOST_ITEMS else value
    if value is None or isinstance(value, bool | float | datetime.timedelta):
        return repr(value)
    if isinstance(value, Number):
        return WITHHELD if names_a_secret("".join(words_of(name)[-1:])) else repr(value)
    if names_a_secret(name.rpartition("__")[2]) or depth > DEEPEST:
        return WITHHELD
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, str):
        return repr(value) if is_option and (name in _STEPS or _OPTION.fullmatch(value)) else WITHHELD
    if isinstance(value, Mapping | list | tuple):
        return _container(value, name, is_option, depth + 1)
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    if isinstance(value, Bridge):
        text = repr(value)
        for key, each in getattr(value, "settings", {}).items():
            text = text.replace(f"{key}={each!r}", f"{key}={harmless(each, key, depth=depth + 1)}")
        return text
    known = type(value).__module__.partition(".")[0] in _LIBRARIES
    shown = (f"{key}={harmless(each, key, is_option=known, depth=depth + 1)}" for key, each in _settings(value).items())
    return f"{type(value).__name__}({', '.join(shown)})"


def _container(value: Any, name: str, is_option: bool, depth: int) -> str:
    """Text in a list or a mapping is data, such as categories or headers, except in a pipeline's steps or a grid."""
    if len(value) > MOST_ITEMS:
        return f"[{len(value):,} values]"
    is_grid = is_option and name in _GRIDS
    if isinstance(value, Mapping):
        items = (
            f"{key!r}: {_choices(each, str(key), depth)}"
            if is_grid
            else f"{harmless(key, depth=depth)}: {harmless(each, str(key), depth=depth)}"
            for key, each in value.items()
        )
        return f"{{{', '.join(items)}}}"
    is_option = is_grid or (is_option and name in _STEPS)
    text = ", ".join(harmless(each, name, is_option=is_option, depth=depth) for each in value)
    return f"[{text}]" if isinstance(value, list) else f"({text}{',' * (len(value) == 1)})"


def _choices(values: Any, name: str, depth: int) -> str:
    if isinstance(values, list | tuple) and len(values) <= MOST_ITEMS:
        return f"[{', '.join(harmless(each, name, is_option=True, depth=depth) for each in values)}]"
    return harmless(values, name, depth=depth)


def _settings(thing: Any) -> dict[str, Any]:
    """Those that differ from their defaults. Of an object that is no estimator, its simple public attributes."""
    if not hasattr(thing, "get_params"):
        given = getattr(thing, "__dict__", {}).items()
        return {name: each for name, each in given if isinstance(each, int | float | str) and name == name.strip("_")}
    adapter = adapter_for(thing)
    shown = adapter.shown_settings(unfitted(thing) if adapter.get_params_draws else thing)
    defaults = {name: each.default for name, each in inspect.signature(type(thing).__init__).parameters.items()}
    return {name: each for name, each in shown.items() if not _is_default(each, defaults.get(name))}


def _is_default(value: Any, default: Any) -> bool:
    if isinstance(value, float) and np.isnan(value):
        return True
    return value is default or (isinstance(value, int | float | str) and repr(value) == repr(default))
