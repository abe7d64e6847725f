"""A search's own folds and score, with each fold's score shared out among its rows."""

import copy
import math
import warnings
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.model_selection import check_cv

from whyerr._analysis.trust.fitted_losses import fitted_losses
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.scores import NamedScore
from whyerr._engine import Dataset, Key, Split, take_rows
from whyerr._engine.estimators.models import final_model
from whyerr._engine.inputs.rows import copy_rows

N_BLOCKS = 50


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

    @property
    def by_row(self) -> bool:
        return self.known.loss_name is not None and not self.several_outputs

    @property
    def rate(self) -> bool:
        return self.by_row and self.known.counts_mistakes

    def __call__(self, model: Any, fold: FoldRows) -> Floats:
        if not self.by_row:
            losses = (self.best or 0.0) - self._pseudo_values(model, fold)
        elif self.known.relative:
            errors, spreads = (np.ravel(model.predict(fold.X)) - fold.y) ** 2, (fold.y - fold.y.mean()) ** 2
            with np.errstate(all="ignore"):
                ratio = errors.mean() / spreads.mean()
                losses = ratio + (errors - ratio * spreads) / spreads.mean()
        elif self.rate:
            losses = (np.ravel(model.predict(fold.X)) != fold.y).astype(float)
        else:
            losses = fitted_losses(model, fold.X, fold.y, str(self.known.loss_name)).losses
        if not np.isfinite(losses).all():
            raise ValueError(f"its {self.name} is not a finite number")
        return losses

    def _score(self, model: Any, X: Any, y: Array) -> float:
        score = self.scorer(model, X, y)
        return float(score[self.name] if isinstance(score, dict) else score)

    def _pseudo_values(self, model: Any, fold: FoldRows) -> Floats:
        whole, influence = self._score(model, copy_rows(fold.X), fold.y), np.zeros(len(fold.y))
        for unit in np.unique(fold.units):
            inside = fold.units == unit
            try:
                with warnings.catch_warnings(action="ignore"):
                    without = self._score(model, take_rows(fold.X, ~inside), fold.y[~inside])
            except ValueError:
                continue  # The rest of the fold is empty, or lacks a class: this block shows no influence.
            influence[inside] = np.nan_to_num(whole - without) * (~inside).sum() / inside.sum()
        return whole + influence - influence.mean()


def read_metric(search: Any, several_outputs: bool) -> SearchScore:
    """The score by which the search chooses."""
    scoring, refit = search.scoring, search.refit
    name = refit if isinstance(refit, str) else None
    if isinstance(scoring, list | tuple | set | dict):
        if name not in scoring:
            raise InputError("The search has several scores. Set its refit to the name of the one that decides.")
        scoring = scoring[name] if isinstance(scoring, dict) else name
    if scoring is None:
        defaults = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
        scoring = defaults.get(getattr(type(final_model(search.estimator)), "score", None))
    if isinstance(scoring, str) and scoring not in get_scorer_names():
        raise unknown_name("scoring", scoring, get_scorer_names())
    try:
        scorer = check_scoring(search.estimator, scoring)
    except (TypeError, ValueError) as error:
        raise InputError(f"The search's scoring cannot be used: {error}") from error
    named = isinstance(scoring, str)
    return SearchScore(scoring if named else name or "score", scorer, named, several_outputs)


@dataclass(frozen=True, eq=False)
class Folds:
    """The engine's source. A sample's key starts with its fold; a fold past the last is the whole table.

    `units` gives each row's independent unit: the row, its group, or a block of those.
    """

    data: Dataset
    splits: tuple[tuple[Indices, Indices], ...]
    units: Indices

    def split(self, sample: Key) -> Split:
        if sample[0] == len(self.splits):
            return self.data.split(np.arange(self.data.n_rows), np.arange(0))
        train, test = self.splits[sample[0]]
        split = self.data.split(train, test)
        return replace(split, X_test=FoldRows(split.X_test, self.data.y[test], self.units[test]))

    def size(self, sample: Key) -> int:
        return self.data.n_rows if sample[0] == len(self.splits) else len(self.splits[sample[0]][0])

    @property
    def tested_units(self) -> Indices:
        """The unit of each tested row, fold after fold."""
        return np.concatenate([self.units[test] for _, test in self.splits])

    @property
    def weights(self) -> Floats:
        """Every fold counts alike, as it does in the search."""
        return np.concatenate([np.full(len(test), 1 / len(test)) for _, test in self.splits])


def plan_folds(search: Any, data: Dataset, metric: SearchScore, seed: int) -> Folds:
    """`data.y` holds the user's own labels."""
    try:
        splitter = check_cv(copy.deepcopy(search.cv), data.y, classifier=is_classifier(search.estimator))
        if getattr(splitter, "random_state", 0) is None:
            splitter.random_state = seed
        with warnings.catch_warnings(action="ignore"):
            pairs = list(splitter.split(data.X, data.y, data.groups))
        rows = np.arange(data.n_rows)
        splits = tuple((rows[train], rows[test]) for train, test in pairs)
    except (TypeError, ValueError, IndexError) as error:
        raise InputError(
            f"The search's cv cannot split these rows: {error} Check cv, and give groups if it needs them."
        ) from error
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError("The search's cv gives no folds, or an empty one. Give it a splitter such as KFold.")
    units = rows if data.groups is None else data.groups
    if any(np.isin(units[test], units[train]).any() for train, test in splits):
        raise InputError(
            "The search's cv puts a row or a group on both sides of a fold, which flatters every score. "
            "With groups, give it cv=GroupKFold()."
        )
    return Folds(data, splits, units if metric.by_row else _blocks(units, splits, seed))


def _blocks(units: Indices, splits: tuple[tuple[Indices, Indices], ...], seed: int) -> Indices:
    """Units dealt at random into blocks, within the fold that first tests them, so that a fold meets few blocks."""
    first_fold = np.full(units.max() + 1, -1)
    for fold, (_, test) in reversed(list(enumerate(splits))):
        first_fold[units[test]] = fold
    folds = np.unique(first_fold[first_fold >= 0])
    per_fold, blocks, rng = math.ceil(N_BLOCKS / len(folds)), np.zeros_like(first_fold), np.random.default_rng(seed)
    for fold in folds:
        members = np.flatnonzero(first_fold == fold)
        blocks[members] = fold * per_fold + rng.permutation(len(members)) % per_fold
    return blocks[units]
