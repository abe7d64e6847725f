"""What a result records so that its run can be repeated."""

import platform
import sys
from typing import Any

import whyerr
from whyerr._analysis.privacy import private_levels
from whyerr._analysis.settings_text import harmless
from whyerr._core.private import WITHHELD, Private
from whyerr._engine.checkpoint.fingerprint import Fingerprinter, Unfingerprintable, version_of
from whyerr._engine.data import Dataset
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
            (name, value if isinstance(value, str) else describe(value, name))
            for name, value in settings.items()
            if value is not None
        ),
        versions=_versions(model),
        _private=_private_classes(data) if data else (),
    )


def _private_classes(data: Dataset) -> tuple[str, ...]:
    """As sentences quote them. Two classes are an outcome; more may be people, or as good as."""
    if data.classes is None or len(data.classes) <= 2:
        return ()
    hidden = private_levels(data.target_name or "", data.classes[data.y])
    labels = [label for label in data.classes.tolist() if str(label) in hidden]
    quoted = (Private(repr(label)) for label in labels)
    return *quoted, *(Private(f"class {label!r}", f"class {WITHHELD}") for label in labels)


def describe(thing: Any, name: str = "") -> str:
    """One line that is the same in every process, and holds no secret."""
    if is_factory(thing) and hasattr(thing, "__name__"):
        return f"{thing.__name__}()"
    text = harmless(as_estimator(thing), name, is_option=True)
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
