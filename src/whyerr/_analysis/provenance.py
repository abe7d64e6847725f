"""What a result records so that its run can be repeated."""

import platform
import re
import sys
from typing import Any

from sklearn import config_context

import whyerr
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable, version_of
from whyerr._engine.data import Dataset
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.models import as_estimator, is_factory, parts
from whyerr._libraries import adapter_for
from whyerr._results.base import Run

LONGEST_DESCRIPTION = 500


def describe_run(model: Any, data: Dataset | None, seed: int | None, **settings: Any) -> Run:
    """The model, table, seed, settings and versions. Settings that are `None` are left out."""
    return Run(
        model=None if model is None else describe(model),
        target=data.target_name if data else None,
        n_rows=data.n_rows if data else None,
        n_columns=data.n_columns if data else None,
        table_digest=table_digest(data) if data else None,
        seed=None if seed is None else int(seed),
        settings=tuple(
            (name, value if isinstance(value, str) else describe(value))
            for name, value in settings.items()
            if value is not None
        ),
        versions=_versions(model),
    )


def describe(thing: Any) -> str:
    """One line that is the same in every process."""
    if is_factory(thing) and hasattr(thing, "__name__"):
        return f"{thing.__name__}()"
    thing = as_estimator(thing)
    if not adapter_for(thing).has_useful_repr and hasattr(thing, "get_params"):
        given = adapter_for(thing).shown_settings(unfitted(thing)).items()
        shown = [f"{name}={value!r}" for name, value in given if value is not None and value == value]
        text = f"{type(thing).__name__}({', '.join(shown)})"
    elif type(thing).__repr__ is object.__repr__:
        simple = bool | int | float | str
        given = getattr(thing, "__dict__", {}).items()
        shown = [f"{name}={value!r}" for name, value in given if isinstance(value, simple) and name == name.strip("_")]
        text = f"{type(thing).__name__}({', '.join(shown)})"
    else:
        with config_context(print_changed_only=True):
            draws = any(adapter_for(part).get_params_draws for part in parts(thing))
            text = repr(unfitted(thing) if draws else thing)
    text = " ".join(re.sub(r" at 0x[0-9A-Fa-f]+", "", text).split())
    return text if len(text) <= LONGEST_DESCRIPTION else text[: LONGEST_DESCRIPTION - 1] + "…"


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
