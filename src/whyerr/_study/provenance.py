"""What a result records so that its run can be repeated, with only those settings that are safe to show."""

import datetime
import inspect
import platform
import re
import sys
from collections.abc import Mapping
from enum import Enum
from numbers import Number
from typing import Any

import numpy as np

import whyerr
from whyerr._core.wording import WITHHELD, Private, both_ends, either, names_a_secret, words_of
from whyerr._data.privacy import private_levels
from whyerr._data.rows import Origin
from whyerr._engine.data import Dataset
from whyerr._engine.fingerprint import Fingerprinter, Unfingerprintable, version_of
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import as_estimator, is_factory, parts
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Bridge
from whyerr._report.result import Run

MOST_ITEMS, DEEPEST = 30, 12

# In these libraries a setting that is one word picks an option. In other code it could be anything.
_LIBRARIES = ("whyerr", "sklearn", "imblearn", "lightgbm", "xgboost", "catboost", "skorch", "keras", "statsmodels")
_OPTION = re.compile(r"[A-Za-z]{1,16}(?:[_:+-]+[a-z]{0,16}){0,3}\d{0,2}")
_STEPS = ("steps", "transformers", "transformer_list", "estimators")
_GRIDS = ("param_grid", "param_distributions", "candidates", "references")

LONGEST_DESCRIPTION = 500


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
    return f"[{text}]" if isinstance(value, list) else f"({text}{',' if len(value) == 1 else ''})"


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


def describe_run(model: Any, rows: Dataset | tuple[int, ...] | None, seed: int | None, **settings: Any) -> Run:
    """The model, the table or only its shape, the seed, the settings that are not `None`, and the versions."""
    data, shape = (rows, (rows.n_rows, rows.n_columns)) if isinstance(rows, Dataset) else (None, rows)
    n_rows, n_columns = shape or (None, None)
    origin = data.origin if data else Origin()
    return Run(
        model=origin.model or (None if model is None else describe(model)),
        target=data.target_name if data else None,
        n_rows=n_rows,
        n_columns=n_columns,
        table_digest=origin.digest or (table_digest(data) if data else None),
        source=origin.source,
        seed=None if seed is None else int(seed),
        settings=tuple(
            (name, value if isinstance(value, str) else describe(value, name))
            for name, value in settings.items()
            if value is not None
        ),
        versions=_versions(model),
        _private=_private_classes(data) if data else (),
    )


def _private_classes(data: Dataset) -> tuple[str, ...]:
    """As sentences quote them. Two classes are an outcome; more may be people, but not just for being many."""
    if data.classes is None or len(data.classes) <= 2:
        return ()
    hidden = private_levels(data.target_name or "", data.classes[data.y], most=np.inf)
    labels = [label for label in data.classes.tolist() if str(label) in hidden]
    quoted = (Private(repr(label)) for label in labels)
    return *quoted, *(Private(f"class {label!r}", f"class {WITHHELD}") for label in labels)


def describe(thing: Any, name: str = "") -> str:
    """One line that is the same in every process, and holds no secret."""
    if is_factory(thing) and hasattr(thing, "__name__"):
        return f"{thing.__name__}()"
    return both_ends(harmless(as_estimator(thing), name, is_option=True), LONGEST_DESCRIPTION)


def table_digest(data: Dataset) -> str | None:
    """Sixteen hexadecimal digits that change if any cell of X or y does."""
    try:
        return Fingerprinter().content_digest((data.X, data.y, data.classes))[:16]
    except Unfingerprintable:
        return None


def _versions(model: Any) -> tuple[tuple[str, str], ...]:
    used = {adapter_for(part).package for part in parts(model)} - {"", "sklearn", "whyerr"}
    packages = ["numpy", "scipy", "sklearn", *(name for name in sorted(used) if name in sys.modules)]
    return (
        ("whyerr", whyerr.__version__),
        ("python", platform.python_version()),
        *((name.replace("sklearn", "scikit-learn"), version_of(name)) for name in packages),
    )
