"""One held-out prediction for each tested row, under a loss that is a mean over rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.stats import rankdata

from whyerr._analysis.study.study import Study
from whyerr._analysis.study.trial import Trial
from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.losses import RowLoss, get_loss
from whyerr._math.causes.calibration import chances_at, fit_scores
from whyerr._math.causes.columns import Table
from whyerr._math.measure.readings import HeldOutPredictions, row_means
from whyerr._math.stats.rows import Rows
from whyerr._models.images import as_images

FOLDS = 6  # so that they also make three thirds, for the slices
FEWEST_ROWS = 60
MOST_ROWS, MOST_CELLS = 20_000, 40_000  # Cells are rows × outputs.
FOLLOWS_TIME = 0.9  # a rank correlation


@dataclass(frozen=True, eq=False)
class HeldOut:
    """`at` holds positions among the study's scored rows. `loss` is the study's own, or else a stand-in for its score.

    `predictions` are those of one fit on the top rung, and `losses` the mean over all such fits. `folds` keep clusters
    whole, and are unbroken stretches of any time order. `halves` are the fits of the next rung, on every scored row.
    """

    at: Indices
    loss: RowLoss
    rows: Rows
    predictions: Array
    losses: Floats
    folds: Indices
    halves: list[HeldOutPredictions]

    @property
    def searchable(self) -> bool:
        """Whether there are errors, and enough independent rows to find a cause on some and check it on others."""
        plain = self.rows.y.ndim == 1 or self.loss.output == "value"
        return plain and len(self.at) >= FEWEST_ROWS and self.folds.max() == FOLDS - 1 and bool(self.losses.any())

    def thinned(self, n_outputs: int, seed: int) -> "HeldOut":
        """On as many rows as a search can afford."""
        most = int(np.clip(MOST_CELLS // n_outputs, 2000, MOST_ROWS))
        kept = np.sort(np.random.default_rng([seed, 13]).permutation(len(self.at))[:most])
        own = {name: getattr(self, name)[kept] for name in ("at", "predictions", "losses", "folds")}
        return replace(self, rows=self.rows.only(kept), **own)

    def votes(self, n_classes: int) -> Floats:
        """The share of the refits that give each label to each row."""
        counts = np.eye(n_classes)[self.predictions]
        for here, labels in self.by_halves():
            counts[here, labels] += 1
        return counts / counts.sum(axis=1, keepdims=True)

    def by_halves(self) -> Iterator[tuple[Indices, Array]]:
        """The places among these rows that each of the `halves` was tested on, and its predictions there."""
        for model in self.halves:
            _, here, there = np.intersect1d(self.at, model.at, assume_unique=True, return_indices=True)
            if len(here):
                yield here, model.predictions[there]


def read_held_out(study: Study, trial: Trial) -> HeldOut:
    loss, models, halves = row_loss(study), trial.on_rung(0), trial.on_rung(1)
    if study.measure.output == "score":
        models, halves = _as_chances(models, study), _as_chances(halves, study)
    ats = [model.at for model in models]
    at, first = np.unique(np.concatenate(ats), return_index=True)
    losses = row_means(ats, [loss(study.rows.y[model.at], model.predictions) for model in models], len(study.rows.y))
    rows = study.rows.only(at)
    n_clusters = int(rows.clusters.max()) + 1
    if study.data.time is None:
        dealt = np.random.default_rng([study.options.random_state, 12]).permutation(n_clusters) % FOLDS
    else:
        dealt = np.arange(n_clusters) * FOLDS // n_clusters
    predictions = np.concatenate([model.predictions for model in models])[first]
    return HeldOut(at, loss, rows, predictions, losses[at], renumber(dealt[rows.clusters]), halves)


def row_loss(study: Study) -> RowLoss:
    """The study's loss, or what stands in for a score that is no mean over rows."""
    measure = study.measure
    if measure.per_row and (study.data.y.ndim == 1 or study.loss.quadratic):
        return study.loss
    if measure.output == "value":
        robust = measure.best_constant == "median" and study.data.y.ndim == 1
        return get_loss("absolute" if robust else "squared", study.data.y)
    return get_loss("zero_one" if measure.output == "label" else "brier")


def nameable_columns(study: Study) -> Array:
    """A mask of the encoded columns. What sums up a text or an image is nothing that a user could look up."""
    if study.table is None or as_images(study.data.X) is not None:
        return np.zeros(0, bool)
    return (np.array(study.table.kinds) != "topic") & study.shown


def searched_table(study: Study, held: HeldOut, among: Array) -> Table | None:
    """The columns of the mask `among`, but for those that only tell the time: no fix could use them on later rows."""
    usable = nameable_columns(study)
    if study.table is None or not held.searchable or not usable.any() or not (usable := usable & among).any():
        return None
    values, table_rows = study.table.values, study.subsamples.scored[held.at]
    if study.data.time is not None and not sparse.issparse(values):
        some = table_rows[:: len(table_rows) // 500 + 1]
        ranks = rankdata(np.column_stack([study.data.time[some], np.nan_to_num(values[some])]), axis=0)
        ranks -= ranks.mean(axis=0)
        sizes = np.linalg.norm(ranks, axis=0)
        usable &= np.abs(ranks[:, 0] @ ranks[:, 1:]) <= FOLLOWS_TIME * sizes[0] * sizes[1:]
    return Table(values, study.table.categorical, usable, table_rows)


def _as_chances(models: list[HeldOutPredictions], study: Study) -> list[HeldOutPredictions]:
    """Platt's scaling of decision scores."""
    if not models:
        return []
    at, scores = (np.concatenate(part) for part in zip(*((own.at, own.predictions) for own in models), strict=True))
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    known = scores[np.isfinite(scores)]
    scores = np.clip(scores, known.min(), known.max())[None] / (known.std() or 1)
    chances = chances_at(fit_scores(scores, study.rows.y[at], study.rows.weights[at]), scores)
    parts = np.split(chances, np.cumsum([len(model.at) for model in models])[:-1])
    return [HeldOutPredictions(model.at, own) for model, own in zip(models, parts, strict=True)]
