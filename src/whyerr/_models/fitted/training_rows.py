"""Whether a fitted model gives away that it was trained on some rows."""

import math
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from sklearn.pipeline import Pipeline

from whyerr._core.arrays import Array
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import attributes
from whyerr._libraries.traces import ColumnMeans, LeafCounts, Midpoints, StoredRows, Trace
from whyerr._models.fitted import coincidences
from whyerr._models.fitted.bagging import fills_leaves_exactly

# The surprise, −ln p, at which the rows are refused.
SUSPECT = math.log(1e3)
CERTAIN = math.log(1e8)
MOST_MEMBERS = 5
MOST_PARTS = 40


class Sign(NamedTuple):
    """`surprise` is −ln of the chance of such a match on new rows, and `reason` a clause that says what matched."""

    surprise: float
    reason: str


def strongest_sign(model: Any, X: Any, y: Array, n_classes: int) -> Sign:
    """Over every part of the model that can be read. `y` holds the user's own labels, and `X` may be overwritten."""
    signs = [Sign(0.0, "")]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for part, rows in _parts(model, X, set()):
            # A wrapper may hand its parts other columns than it was given. Such a part shows nothing.
            with suppress(Exception):
                for trace in adapter_for(part).traces(part, rows):
                    signs.append(_weigh(trace, type(part).__name__, rows, y, n_classes))
                if fills_leaves_exactly(part, rows, y):
                    signs.append(Sign(math.inf, f"they fill the leaves of its {type(part).__name__} exactly"))
    return max(sign for sign in signs if not math.isnan(sign.surprise))


def _weigh(trace: Trace, name: str, rows: Any, y: Array, n_classes: int) -> Sign:
    if isinstance(trace, LeafCounts):
        # A grid or a balanced design fills the leaves alike in every sample.
        surprise = 0.0 if _may_be_design(rows) else coincidences.of_leaf_counts(trace, n_classes)
        return Sign(surprise, f"they fill the leaves of its {name} as the training rows did")
    if isinstance(trace, Midpoints):
        return Sign(coincidences.of_midpoints(trace), f"the splits of its {name} lie exactly halfway between them")
    if isinstance(trace, StoredRows):
        return Sign(coincidences.of_stored_rows(trace), f"its {name} stores some of them")
    if isinstance(trace, ColumnMeans):
        return Sign(coincidences.of_column_means(trace), f"its {name} holds their means")
    return Sign(coincidences.of_linear_fit(trace, y), f"its {name} is the best fit to exactly these rows")


def _may_be_design(rows: Any) -> bool:
    try:
        digests = coincidences.row_digests(rows)
    except (TypeError, ValueError):
        return False
    return np.shape(rows)[1] == 1 or len(np.unique(digests)) < len(digests) / 2


def _parts(model: Any, X: Any, seen: set[int]) -> Iterator[tuple[Any, Any]]:
    """The model and those inside it, each with the rows as it would receive them."""
    if id(model) in seen or len(seen) >= MOST_PARTS:
        return
    seen.add(id(model))
    if isinstance(model, Pipeline):
        steps = [step for _, step in model.steps if step not in (None, "passthrough")]
        with suppress(Exception):
            for step in steps:
                yield from _parts(step, X, seen)
                # A step that resamples acts only in training.
                X = step.transform(X) if step is not steps[-1] and hasattr(step, "transform") else X
        return
    yield model, X
    if hasattr(model, "estimators_features_"):
        with suppress(Exception):
            for member, columns in zip(model.estimators_[:MOST_MEMBERS], model.estimators_features_, strict=False):
                yield from _parts(member, (X if hasattr(X, "tocsr") else np.asarray(X))[:, columns], seen)
        return
    # A forest's trees are read together, with the forest.
    if hasattr(model, "apply") and hasattr(model, "estimators_"):
        return
    for value in list(attributes(model).values()):
        for member in value[:MOST_MEMBERS] if isinstance(value, list | tuple) else [value]:
            if not isinstance(member, type) and any(
                hasattr(type(member), name) for name in ("predict", "predict_proba")
            ):
                yield from _parts(member, X, seen)
