"""Corrections to a model's predictions, which need no refit. Each is learned on some rows and tested on others."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy.optimize import minimize_scalar

from whyerr._core.arrays import Array, Floats, renumber
from whyerr._core.losses import SplitMetric
from whyerr._core.wording import number, percent
from whyerr._stats.calibration import calibration_fault, chances_at, fit_scores, score_for, scores_of
from whyerr._stats.folds import out_of_fold
from whyerr._study.evidence import Design, Predictions
from whyerr._study.readings import HeldOutPredictions

PARTS, STRETCHES = 4, 6
MOST_CELLS = 20_000  # rows × outputs that a correction learns from
DIGITS = 4


@dataclass(frozen=True, eq=False)
class Examples:
    """Held-out predictions, with the targets and weights of their rows."""

    y: Array
    predictions: Array
    weights: Floats

    def only(self, chosen: Array) -> "Examples":
        """A mask's rows, thinned to as many as a few constants need."""
        at = np.flatnonzero(chosen)
        at = at[:: len(at) * self.predictions[0].size // MOST_CELLS + 1]
        return Examples(self.y[at], self.predictions[at], self.weights[at])


class Correction(ABC):
    """`action` is the kind of action that it makes, and `name` and `kind` what `remedies` calls it."""

    action: ClassVar[str]
    kind: ClassVar[str]
    name: ClassVar[str]

    @classmethod
    @abstractmethod
    def learn(cls, design: Design, examples: Examples) -> Self: ...

    @abstractmethod
    def __call__(self, predictions: Array) -> Array: ...

    @property
    @abstractmethod
    def settings(self) -> dict[str, Any]:
        """Those of the estimator that applies it."""

    @abstractmethod
    def symptom(self, design: Design, examples: Examples) -> str:
        """What is wrong with the predictions, as a clause."""

    @abstractmethod
    def cure(self, model: Any, design: Design, examples: Examples) -> str:
        """What it does to this model, as the subject of a sentence."""


@dataclass(frozen=True)
class Clip(Correction):
    action = kind = "clip"
    name = "clip to the range of the targets"

    low: float
    high: float

    @classmethod
    def learn(cls, design: Design, examples: Examples) -> Self:
        return cls(examples.y.min(), examples.y.max())

    def __call__(self, predictions: Array) -> Array:
        return np.clip(predictions, self.low, self.high)

    @property
    def settings(self) -> dict[str, Any]:
        return {"clip": True}

    def symptom(self, design: Design, examples: Examples) -> str:
        return "some predictions lie beyond every target"

    def cure(self, model: Any, design: Design, examples: Examples) -> str:
        return "Clipping them to the targets' range"


@dataclass(frozen=True)
class Level(Correction):
    """The constant, or the factor, with the least error. A loss of positive predictions always gets a factor."""

    action = kind = "level"
    name = "a corrected level"

    shift: float = 0.0
    factor: float = 1.0

    @classmethod
    def learn(cls, design: Design, examples: Examples) -> Self:
        y, said, metric = examples.y, examples.predictions, design.metric.basis

        def best(build: Any, ends: Floats) -> tuple[float, Self]:
            def error(amount: float) -> float:
                return np.nan_to_num(metric.error(y, build(amount)(said), examples.weights), nan=np.inf)

            options = {"xatol": 1e-4 * np.ptp(ends) or 1.0}
            least = minimize_scalar(error, bounds=tuple(ends), method="bounded", options=options)
            return least.fun, build(least.x)

        tried: list[tuple[float, Self]] = []
        if not metric.log_link:
            tried.append(best(lambda shift: cls(shift=_rounded(shift)), np.quantile(y - said, [0.005, 0.995])))
        if metric.log_link or y.min() >= 0:
            tried.append(best(lambda log: cls(factor=_rounded(np.exp(log))), np.array([-3.0, 3.0])))
        return min(tried, key=lambda each: each[0])[1]

    def __call__(self, predictions: Array) -> Array:
        return self.factor * predictions + self.shift

    @property
    def settings(self) -> dict[str, Any]:
        return {"shift": self.shift} if self.factor == 1 else {"factor": self.factor}

    def symptom(self, design: Design, examples: Examples) -> str:
        amount = number(abs(self.shift), 2) if self.factor == 1 else percent(abs(1 / self.factor - 1))
        aim = "on average" if design.metric.objective == "squared" else "for this loss"
        return f"the predictions are {amount} too {'low' if self.shift > 0 or self.factor > 1 else 'high'} {aim}"

    def cure(self, model: Any, design: Design, examples: Examples) -> str:
        if self.factor != 1:
            return f"Multiplying them by {number(self.factor)}"
        return f"{'Adding' if self.shift > 0 else 'Subtracting'} {number(abs(self.shift))}"


@dataclass(frozen=True, eq=False)
class Calibration(Correction):
    """Two slopes on the logarithms of the probabilities, and an offset for each class."""

    action, kind, name = "calibrate", "recalibration", "recalibration"

    point: Floats

    @classmethod
    def learn(cls, design: Design, examples: Examples) -> Self:
        given = scores_of(examples.predictions), examples.y, examples.weights
        point = fit_scores(*given)
        if point[0] < 0:  # A probability smaller than any seen here would then become a large one.
            point = fit_scores(*given, free=np.arange(len(point)) > 0)
        return cls(point.round(3))

    def __call__(self, predictions: Array) -> Array:
        return chances_at(self.point, scores_of(predictions))

    @property
    def settings(self) -> dict[str, Any]:
        return {"slopes": tuple(self.point[:2].tolist()), "offsets": tuple(self.point[2:].tolist())}

    def symptom(self, design: Design, examples: Examples) -> str:
        y, chances, weights = examples.y, examples.predictions, examples.weights
        if (fault := calibration_fault(y, chances, weights)) != "shifted":
            return f"the probabilities are {fault}"
        if design.n_classes > 2:
            return "the probabilities favour some classes over others"
        rare = int(np.mean(y) <= 0.5)
        side = "high" if weights @ (chances[:, rare] - (y == rare)) > 0 else "low"
        return f"the probabilities of class {_labels(design)[rare]!r} are too {side}"

    def cure(self, model: Any, design: Design, examples: Examples) -> str:
        return "Recalibrating them"


@dataclass(frozen=True)
class Threshold(Correction):
    """It flags as many rows as the metric's best decision would, were the calibrated scores the truth.

    That scatters far less than the threshold which happens to do best on the labels.
    """

    action = kind = "threshold"
    name = "a tuned decision threshold"

    value: float
    positive: int
    label: Any

    @classmethod
    def learn(cls, design: Design, examples: Examples) -> Self:
        metric, given, weights = cast(SplitMetric, design.metric), examples.predictions, examples.weights
        # Where the metric has no positive class, people think of the rarer one.
        positive = metric.positive if metric.rests_on == "positive" else int(np.mean(design.rows.y) <= 0.5)
        scores = np.sort(score_for(positive, given))
        standard = given / (given.std() or 1)
        terms = scores_of(given) if given.ndim == 2 else np.column_stack([-standard, standard])[None]
        belief = chances_at(fit_scores(terms, examples.y, weights), terms)
        n_below = np.count_nonzero(metric.decide(belief, weights) != positive)
        edges = np.r_[scores[0] - 0.01 * abs(scores[0]), scores, scores[-1] + 0.01 * abs(scores[-1])]
        # Rows with one score stay together, on the side where most of them belong.
        levels, first = np.unique(edges, return_index=True)
        at = max(int(np.abs(first - 1 - n_below).argmin()), 1) if len(levels) > 1 else 0
        value = _rounded((levels[at - 1] + levels[at]) / 2)
        return cls(value, positive, _labels(design)[positive])

    def __call__(self, predictions: Array) -> Array:
        return np.where(score_for(self.positive, predictions) >= self.value, self.positive, 1 - self.positive)

    @property
    def settings(self) -> dict[str, Any]:
        return {"threshold": self.value, "pos_label": self.label}

    def symptom(self, design: Design, examples: Examples) -> str:
        metric = design.metric
        aim = "these costs" if metric.per_row and not metric.rate else metric.score_title or "this loss"
        return f"the threshold is wrong for {aim}"

    def cure(self, model: Any, design: Design, examples: Examples) -> str:
        now = getattr(model, "threshold", None)
        now = now if isinstance(now, float) else 0.5 if hasattr(model, "predict_proba") else 0
        moving = f"Moving it for class {self.label!r} from {now:g} to {number(self.value, 2)}"
        actual, called = examples.y == self.positive, self(examples.predictions) == self.positive
        if design.metric.rests_on != "positive" or not called.any():
            return moving
        hits = examples.weights @ (actual & called)
        precision, recall = (percent(hits / (examples.weights @ side)) for side in (called, actual))
        return f"{moving}, for a precision of {precision} and a recall of {recall},"


Kinds = Sequence[type[Correction]]


def in_order(*kinds: type[Correction]) -> tuple[type[Correction], ...]:
    """As the corrected estimators apply them."""
    return tuple(kind for kind in (Clip, Level, Calibration, Threshold) if kind in kinds)


def applicable(design: Design, model: Any) -> Kinds:
    """No increasing function of the scores changes a score of ranks."""
    metric = design.metric
    if design.rows.y.ndim > 1 or metric.by_rank:
        return ()
    if metric.output == "value":
        return Clip, Level
    if metric.output == "proba":
        return (Calibration,)
    scores = any(hasattr(model, method) for method in ("predict_proba", "decision_function"))
    return (Threshold,) if metric.output == "label" and design.n_classes == 2 and scores else ()


def examples_of(design: Design, held: Predictions) -> Examples:
    at = np.concatenate([model.at for model in held.values()])
    predictions = np.concatenate([model.predictions for model in held.values()])
    return Examples(design.rows.y[at], predictions, design.rows.weights[at])


def learn(kinds: Kinds, design: Design, examples: Examples) -> list[Correction]:
    """Each from what the earlier ones leave."""
    learned: list[Correction] = []
    for kind in kinds:
        if learned:
            examples = Examples(examples.y, learned[-1](examples.predictions), examples.weights)
        learned.append(kind.learn(design, examples))
    return learned


def corrected_by(corrections: Sequence[Correction], predictions: Array) -> Array:
    for correction in corrections:
        predictions = correction(predictions)
    return predictions


def cross_fit(kinds: Kinds, design: Design, held: Predictions) -> Predictions:
    """Each row corrected by what other clusters teach. In time order those are the earlier ones.

    The first stretch has none earlier, so it is left out. With no `kinds`, that alone is done.
    """
    examples, at = examples_of(design, held), np.concatenate([model.at for model in held.values()])
    clusters, forward = renumber(design.rows.clusters[at]), design.data.time is not None
    part = clusters * STRETCHES // (clusters.max() + 1) if forward else clusters % PARTS
    splits = tuple(
        (part < k if forward else part != k, np.flatnonzero(part == k)) for k in np.unique(part)[int(forward) :]
    )
    if not part.any():
        return {}

    def predict(train: Array, test: Array) -> Array:
        return corrected_by(learn(kinds, design, examples.only(train)), examples.predictions[test])

    kept, corrected = out_of_fold(splits, predict)
    made_by = np.repeat(range(len(held)), [len(model.at) for model in held.values()])[kept]
    return {
        key: HeldOutPredictions(at[kept[of_fit]], corrected[of_fit])
        for i, key in enumerate(held)
        if (of_fit := made_by == i).any()
    }


def _labels(design: Design) -> list[Any]:
    return np.asarray(design.data.classes).tolist()


def _rounded(value: float) -> float:
    """As the code prints it."""
    return float(f"{value:.{DIGITS}g}")
