"""Habits of particular models that would change an answer without raising an error."""

from typing import Any

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import PredefinedSplit

from whyerr._core.errors import InputError
from whyerr._core.wording import percent
from whyerr._engine.estimators.cloning import unfitted
from whyerr._engine.estimators.early_stopping import HELD_OUT, needs_validation_rows
from whyerr._engine.estimators.models import attributes, check_model, family, final_model, is_factory, parts

HISTOGRAM_BOOSTERS = (HistGradientBoostingClassifier, HistGradientBoostingRegressor)
EARLY_STOPPING_ABOVE = 10_000


def pin_size_dependent_settings(model: Any, n_rows: int) -> tuple[Any, tuple[str, ...]]:
    """A model that does at every sample size what this one would do on `n_rows`, and notes on what was pinned.

    Histogram boosting turns early stopping on above 10,000 rows, so a learning curve would mix two algorithms.
    """
    if n_rows <= EARLY_STOPPING_ABOVE or not _undecided(check_model(model)):
        return model, ()
    note = (
        f"Early stopping turns itself on above {EARLY_STOPPING_ABOVE:,} rows. It was kept on for the smaller "
        "samples too, so that every fit uses the same algorithm."
    )
    return (lambda: _pinned(model)) if is_factory(model) else _pinned(model), (note,)


def _undecided(model: Any) -> list[Any]:
    return [part for part in parts(model) if isinstance(part, HISTOGRAM_BOOSTERS) and part.early_stopping == "auto"]


def _pinned(model: Any) -> Any:
    model = unfitted(model)
    for part in _undecided(model):
        part.early_stopping = True
    return model


def fewest_useful_rows(model: Any) -> int:
    """The training size below which the model can only predict a constant, or cannot be fitted at all."""
    last = final_model(check_model(model))
    settings = attributes(last)
    leaf = settings.get("min_child_samples" if family(last) == "lightgbm" else "min_samples_leaf")
    if isinstance(leaf, int):
        return round(2 * leaf / (1 - _held_out(last)))
    neighbours = settings.get("n_neighbors")
    return neighbours + 1 if isinstance(neighbours, int) else 2


def validates_itself(model: Any) -> bool:
    """Whether the model holds out some of its training rows, so that repeated rows would leak into its choices."""
    return any("cv" in attributes(part) or _held_out(part) for part in parts(model))


def _held_out(part: Any) -> float:
    if needs_validation_rows(part):
        return HELD_OUT
    settings = attributes(part)
    stops = settings.get("early_stopping", settings.get("n_iter_no_change") is not None) is True
    share = settings.get("validation_fraction")
    return share if stops and isinstance(share, float) and 0 < share < 1 else 0.0


def refuse_unrefittable(model: Any) -> None:
    """Refuse a model that would carry weights or row numbers from one fit to the next."""
    for part in parts(model):
        settings, name = attributes(part), type(part).__name__
        if isinstance(settings.get("cv"), list | tuple | PredefinedSplit):
            raise InputError(
                f"The cv of {name} lists fixed rows of the whole table, but each fit sees only some of them. "
                "Give it a splitter, such as KFold, GroupKFold or TimeSeriesSplit."
            )
        if family(part) == "keras" and "warm_start" in settings and (part.warm_start or hasattr(part.model, "fit")):
            raise InputError(
                f"{name} would train the same network in every fit. Give it a function that builds the network "
                "as its model, and leave warm_start off."
            )
        if (
            family(part) == "skorch"
            and hasattr(settings.get("module"), "parameters")
            and not isinstance(part.module, type)
        ):
            raise InputError(
                f"{name} holds a module instance, whose weights every fit would start from. Give it the module's class."
            )


def model_notes(model: Any) -> list[str]:
    """What a reader of the result should know about how the model is fitted."""
    notes = []
    for part in parts(model):
        if isinstance(part, FrozenEstimator):
            notes.append(
                f"The frozen {type(part.estimator).__name__} is never refitted, so it shows no variance. If it was "
                "trained on these rows, the error is understated too."
            )
        elif share := _held_out(part):
            notes.append(
                f"{type(part).__name__} holds out {percent(share)} of each training sample to stop early, "
                "so it learns from fewer rows than the sizes shown."
            )
    return notes
