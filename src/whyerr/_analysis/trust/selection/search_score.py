"""A search's own score, with each fold's score shared out among its rows."""

import inspect
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier, RadiusNeighborsClassifier
from sklearn.pipeline import Pipeline

from whyerr._analysis.trust.fitted_losses import fitted_losses
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.known import is_scorer, known_by_function
from whyerr._core.losses.scores import NamedScore
from whyerr._engine import take_rows
from whyerr._engine.inputs.rows import copy_rows

# whyerr's own forms of these losses are defined on predictions or folds that scikit-learn's scorers refuse.
MORE_LENIENT = ("poisson", "gamma", "log", "brier")
SCORE_METHODS = {
    RegressorMixin.score: "r2",
    **{kind.score: "accuracy" for kind in (ClassifierMixin, KNeighborsClassifier, RadiusNeighborsClassifier)},
}


class FoldRows(NamedTuple):
    X: Any
    y: Array
    units: Indices


@dataclass(frozen=True, eq=False)
class SearchScore:
    """Called on a fitted model and a fold, it gives a loss for each row. Their mean is `best` minus the fold's score.

    A score that is no mean over rows, such as the area under a curve, gets jackknife pseudo-values for blocks of rows.
    """

    name: str
    scorer: Any
    named: bool
    several_outputs: bool

    @property
    def known(self) -> NamedScore:
        """What its name says. The name of a user's own scorer says nothing."""
        return NamedScore(self.name if self.named else "")

    @property
    def best(self) -> float | None:
        """The score of a perfect model, where that is known."""
        return self.known.perfect if self.named else None

    def positive(self, classes: Array | None) -> int | None:
        """The position of the class that the scorer calls positive, if its score depends on that."""
        if classes is None or len(classes) != 2 or not is_scorer(self.scorer):
            return None
        settings, defaults = self.scorer._kwargs, inspect.signature(self.scorer._score_func).parameters
        symmetric = getattr(known_by_function(self.scorer), "per_row", False)
        if symmetric or "pos_label" not in defaults or settings.get("average", "binary") != "binary":
            return None
        label, labels = settings.get("pos_label", defaults["pos_label"].default), classes.tolist()
        return labels.index(label) if label in labels else None

    @property
    def by_row(self) -> bool:
        return self.known.loss_name is not None and not self.several_outputs

    @property
    def rate(self) -> bool:
        return self.by_row and self.known.counts_mistakes

    @property
    def fit_version(self) -> int:
        """Version 1 did not check these against the scorer."""
        return 2 if self.known.loss_name in MORE_LENIENT else 1

    def __call__(self, model: Any, fold: FoldRows) -> Floats:
        best = self.best or 0.0
        if not self.by_row:
            losses = best - self._pseudo_values(model, fold)
        elif self.rate:
            losses = (np.ravel(model.predict(fold.X)) != fold.y).astype(float)
        else:
            # The scorer has the last word, both on whether there is a score and on what it is.
            mean = best - self.of(model, copy_rows(fold.X), fold.y)
            losses = self._row_losses(model, fold)
            if not math.isclose(losses.mean(), mean, rel_tol=1e-6, abs_tol=1e-12):
                losses = losses - losses.mean() + mean
        if not np.isfinite(losses).all():
            raise ValueError(f"its {self.name} is not a finite number")
        return losses

    def _row_losses(self, model: Any, fold: FoldRows) -> Floats:
        if not self.known.relative:
            return fitted_losses(model, fold.X, fold.y, str(self.known.loss_name)).losses
        errors, spreads = (np.ravel(model.predict(fold.X)) - fold.y) ** 2, (fold.y - fold.y.mean()) ** 2
        if not spreads.any():
            return np.zeros(len(errors))
        ratio = errors.mean() / spreads.mean()
        return ratio + (errors - ratio * spreads) / spreads.mean()

    def of(self, model: Any, X: Any, y: Array) -> float:
        score = self.scorer(model, X, y)
        return float(score[self.name] if isinstance(score, dict) else score)

    def _pseudo_values(self, model: Any, fold: FoldRows) -> Floats:
        whole, influence = self.of(model, copy_rows(fold.X), fold.y), np.zeros(len(fold.y))
        for unit in np.unique(fold.units):
            inside = fold.units == unit
            try:
                with warnings.catch_warnings(action="ignore"):
                    without = self.of(model, take_rows(fold.X, ~inside), fold.y[~inside])
            except ValueError:
                continue  # The rest of the fold is empty, or lacks a class: this block shows no influence.
            influence[inside] = np.nan_to_num(whole - without) * (~inside).sum() / inside.sum()
        return whole + influence - influence.mean()


def read_metric(search: Any, candidates: Sequence[Any], several_outputs: bool) -> SearchScore:
    """The score by which the search chooses."""
    scoring, name = _deciding_score(search)
    if scoring is None:
        scoring = shared_score(candidates)
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise unknown_name("scoring", scoring, get_scorer_names())
    try:
        scorer = check_scoring(search.estimator, scoring)
    except (TypeError, ValueError) as error:
        raise InputError(f"The search's scoring cannot be used: {error}") from error
    named = isinstance(scoring, str)
    return SearchScore(scoring if named else name or "score", scorer, named, several_outputs)


def shared_score(models: Sequence[Any]) -> str | None:
    """The name of what the `score` method of every one of these models gives, if they agree and it has one."""
    names = set(map(_own_score, models))
    return names.pop() if len(names) == 1 else None


def _own_score(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        return _own_score(model.steps[-1][1])
    method = getattr(type(model), "score", None)
    if method is GridSearchCV.score:
        scoring = _deciding_score(model)[0]
        return _own_score(model.estimator) if scoring is None else scoring if isinstance(scoring, str) else None
    return SCORE_METHODS.get(method)


def _deciding_score(search: Any) -> tuple[Any, str | None]:
    scoring, name = search.scoring, search.refit if isinstance(search.refit, str) else None
    if isinstance(scoring, list | tuple | set | dict):
        if name not in scoring:
            raise InputError("The search has several scores. Set its refit to the name of the one that decides.")
        scoring = scoring[name] if isinstance(scoring, dict) else name
    return scoring, name
