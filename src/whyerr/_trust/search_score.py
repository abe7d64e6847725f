"""A search's own score: shared out among its rows, pooled over its folds, and kept within its range."""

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

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import Estimate
from whyerr._core.losses import NamedScore, is_scorer, known_by_function
from whyerr._core.losses.bregman import SquaredLoss
from whyerr._core.losses.set_scores import Relative
from whyerr._data.columns import positions_in
from whyerr._data.rows import copy_rows, take_rows
from whyerr._engine import Dataset
from whyerr._learners.scorers import Replay, jackknife
from whyerr._stats.intervals import ROUNDING, clamped, unseen_share, with_width
from whyerr._trust.fitted_losses import fitted_losses

# whyerr's own forms of these losses are defined on predictions or folds that scikit-learn's scorers refuse.
MORE_LENIENT = ("poisson", "gamma", "log", "brier")
SCORE_METHODS = {
    RegressorMixin.score: "r2",
    **{kind.score: "accuracy" for kind in (ClassifierMixin, KNeighborsClassifier, RadiusNeighborsClassifier)},
}

MOST_LANDMARK_ROWS = 2000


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
        shares = Relative(SquaredLoss()).values(fold.y, np.ravel(model.predict(fold.X)), np.ones(len(fold.y)))
        return np.nan_to_num(shares)  # They are undefined for a constant target, where the scorer's value stands.

    def of(self, model: Any, X: Any, y: Array) -> float:
        score = self.scorer(model, X, y)
        return float(score[self.name] if isinstance(score, dict) else score)

    def _pseudo_values(self, model: Any, fold: FoldRows) -> Floats:
        """For blocks of unequal size, each block's fall is scaled by the rows left over the rows left out."""
        _, blocks, sizes = np.unique(fold.units, return_inverse=True, return_counts=True)
        whole, falls = jackknife(
            lambda kept: self.of(model, take_rows(fold.X, kept), fold.y[kept]), blocks, range(len(sizes))
        )
        influence = (falls * (len(blocks) - sizes) / sizes)[blocks]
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
    names = set(map(_default_score, models))
    return names.pop() if len(names) == 1 else None


def _default_score(model: Any) -> str | None:
    if isinstance(model, Pipeline):
        return _default_score(model.steps[-1][1])
    method = getattr(type(model), "score", None)
    if method is GridSearchCV.score:
        scoring = _deciding_score(model)[0]
        return _default_score(model.estimator) if scoring is None else scoring if isinstance(scoring, str) else None
    return SCORE_METHODS.get(method)


def _deciding_score(search: Any) -> tuple[Any, str | None]:
    scoring, name = search.scoring, search.refit if isinstance(search.refit, str) else None
    if isinstance(scoring, list | tuple | set | dict):
        if name not in scoring:
            raise InputError("The search has several scores. Set its refit to the name of the one that decides.")
        scoring = scoring[name] if isinstance(scoring, dict) else name
    return scoring, name


@dataclass(frozen=True, eq=False)
class Outputs:
    """Called on a fitted model and a fold, it gives all that a scorer may ask for, with a row for each row.

    With K classes the columns are the predicted class's position, K probabilities and K decision values, or NaN.
    """

    classes: Array | None

    def __call__(self, model: Any, fold: FoldRows) -> Floats:
        predictions = np.asarray(model.predict(copy_rows(fold.X))).reshape(fold.y.shape)
        if self.classes is None:
            return predictions.astype(float)
        k, mend = len(self.classes), "Check its classes_."
        outputs = np.full((len(fold.y), 1 + 2 * k), np.nan)
        outputs[:, 0] = positions_in(self.classes, predictions, "The model's output", mend)
        known = positions_in(self.classes, np.asarray(getattr(model, "classes_", self.classes)), "The model", mend)
        if hasattr(model, "predict_proba"):
            outputs[:, 1 : 1 + k] = 0
            outputs[:, 1 + known] = model.predict_proba(copy_rows(fold.X))
        if hasattr(model, "decision_function") and len(known) == k:
            values = np.reshape(model.decision_function(fold.X), (len(fold.y), -1))
            if values.shape[1] in (1, k):
                outputs[:, 1 + k :] = values
        return outputs


def replayed(outputs: Floats, classes: Array | None, default_score: str | None) -> Replay:
    """The model that gave these `Outputs`."""
    if classes is None:
        return Replay({"predict": outputs}, None, default_score)
    k = len(classes)
    chances, scores = outputs[:, 1 : 1 + k], outputs[:, -1] if k == 2 else outputs[:, 1 + k :]
    numbers = {"predict_proba": chances, "decision_function": scores}
    offered = {method: values for method, values in numbers.items() if not np.isnan(values).any()}
    return Replay({"predict": classes[outputs[:, 0].astype(np.intp)], **offered}, classes, default_score)


class Landmarks(NamedTuple):
    """The scores of a model that is always right, of a constant guess and, for classes, of one that is always wrong."""

    perfect: float
    guess: float
    wrong: float | None


def landmarks(metric: SearchScore, y: Array, classes: Array | None, default_score: str | None) -> Landmarks | None:
    """`None` if the scorer needs more than predictions. With `classes`, `y` holds positions in them."""
    rows = np.arange(0, len(y), len(y) // MOST_LANDMARK_ROWS + 1)
    y = y[rows if classes is None else np.union1d(rows, np.unique(y, return_index=True)[1])]
    if classes is None:
        labels, models = y, [y, np.broadcast_to(y.mean(axis=0), y.shape)]
    else:
        labels, k, shares = classes[y], len(classes), np.bincount(y) / len(y)
        chances = y[:, None] == np.arange(k), np.tile(shares, (len(y), 1)), (y[:, None] + 1) % k == np.arange(k)
        models = [np.column_stack([each.argmax(axis=1), each, each]).astype(float) for each in chances]
    try:
        with warnings.catch_warnings(action="ignore"):
            scores = [metric.of(replayed(each, classes, default_score), np.arange(len(y)), labels) for each in models]
    except Exception:  # A user's scorer may ask anything of the model or of X.
        return None
    return Landmarks(scores[0], scores[1], scores[2] if scores[2:] else None) if np.isfinite(scores).all() else None


def within_range(
    score: Estimate, metric: SearchScore, marks: Landmarks | None, data: Dataset, n_units: float, confidence: float
) -> Estimate:
    """With u the share of rows that `n_units` can miss, the low end is at most perfect − u·(perfect − bad).

    For classes, `bad` is the score of a model that is always wrong, or of a guess where there is no worst score. For
    numbers it is that of a guess, and it counts only where the rows show no spread.
    """
    share = unseen_share(n_units, confidence)
    if marks is not None and marks.perfect > marks.guess and score.value <= marks.perfect + ROUNDING:
        perfect, bad = marks.perfect if metric.best is None else metric.best, marks.guess
    else:
        perfect = math.inf if metric.best is None else metric.best
        bad = perfect - 1
    least = metric.known.least
    if marks is not None and not metric.named and (marks.perfect, marks.wrong) == (1, 0) and score.value >= 0:
        least = 0.0
    if math.isinf(perfect):
        return with_width(score, share, abs(score.value) or 1.0)
    reach = perfect - (bad if math.isinf(least) else least)
    score = with_width(score, share, reach)
    low, high = score.low, score.high
    if data.classes is not None or not math.isinf(least):
        low, high = min(low, perfect - share * reach), max(high, least + share * reach)
    return clamped(Estimate(min(score.value, perfect), low, high), least, perfect)
