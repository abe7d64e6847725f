"""What scores a model. Losses and scorers declare the same properties, which other code reads."""

from typing import Any, Literal, Protocol, Self, TypeGuard, get_args, runtime_checkable

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError, UndefinedScore
from whyerr._core.notes import Note
from whyerr._core.wording import count

MOST_BLOCKS = 30

Output = Literal["value", "label", "proba", "score"]
OUTPUTS = get_args(Output)
METHODS = {"value": "predict", "label": "predict", "proba": "predict_proba", "score": "decision_function"}
Objective = Literal["squared", "absolute", "poisson", "gamma"]
Average = Literal["mean", "median", "vote", "decision", "rank", "other"]
Support = Literal["rows", "classes", "positive"]


@runtime_checkable
class Loss(Protocol):
    """A loss for each row, and the way to average predictions under it.

    `output` says what is asked of the model. Classes are always positions 0..K−1, in `y` and in predictions.

        output    y             predictions, with or without a leading axis of R refits
        "value"   n numbers     [R ×] n numbers
        "label"   n positions   [R ×] n positions
        "proba"   n positions   [R ×] n × K probabilities
        "score"   n of 0 or 1   [R ×] n scores, positive for class 1

    A loss may also have `best(truth)`, which `decompose(truth=)` needs: the prediction with the least expected loss,
    from the true values (n) or the true class probabilities (n × K).
    """

    name: str
    output: Output

    def check(self, y: Array) -> None:
        """Raise `InputError` if the loss is not defined for these targets."""

    def __call__(self, y: Array, predictions: Array) -> Floats:
        """The loss of each row: [R ×] n."""

    def centroid(self, predictions: Array) -> Array:
        """The average model: one prediction for each row, from the R along the leading axis."""


class Metric:
    """The defaults claim nothing, which is right for a score that is known only by its name."""

    name: str
    output: Output = "value"
    per_row = False
    """The error is a mean of each row's loss. Otherwise it belongs to a set of rows, as the area under a curve does."""
    splits = False
    """The error has a split into noise, bias and variance."""
    rate = False
    """Each row's loss is 0 or 1."""
    counts_mistakes = False
    """The error is the share of wrong classes, however it is computed, so a commonest class can flatter it."""
    objective: Objective | None = None
    """What a regressor should be trained on to do well under it, where that is known."""
    best_constant: Literal["mean", "median"] = "mean"
    quantile: float | None = None
    """The quantile of the target that does best under it, if that is not the median."""
    power = 0.0
    """The target's variance grows as its mean to this power, where the metric was given one."""
    squared_units = False
    """The error is in the target's units, squared."""
    score_title: str | None = None
    """The name of the score that users know, where the error is `perfect` less that score."""
    perfect: float | None = 1.0
    rests_on: Support = "rows"
    """Whose number says how sure the error is: that of all rows, of each class, or of the `positive` class."""
    exponent = 1.0
    """The error goes as this power of a mean loss."""
    positive = 1
    by_rank = False
    """Only the order of the predictions counts."""
    pos_label: Any = None
    """The label of the positive class, if the metric came with one."""
    several_labels = False
    """Each row has several labels of 0 or 1, which models are handed as numbers."""
    says_task = True
    """Its `output` shows whether it is for numbers or for classes. A user's scorer of `predict` does not."""
    given = False
    """The user worked out each row's loss, so there is no target and no prediction."""
    average: Average = "other"
    """The kind of `centroid`. A mean is taken in the coordinates of `to_dual`. A "decision" is a vote whose mistakes
    have unequal costs, and a "rank" is the mean of ranks.
    """
    bregman = False
    """The loss is a Bregman `divergence`, so its variance term needs no labels."""
    quadratic = False
    """It is a Bregman divergence that is a squared distance."""
    geometric = False
    """Its average model is the geometric mean."""
    titles_one_row = False
    """The `title` names one row's loss, as "log loss" does and "error rate" does not."""

    @property
    def title(self) -> str:
        """The error's name in a sentence."""
        return f"error ({self.name})"

    @property
    def bias_title(self) -> str:
        return "squared bias" if self.squared_units else "bias"

    @property
    def log_link(self) -> bool:
        """Predictions must be positive, so models of them work in logarithms."""
        return self.objective in ("poisson", "gamma")

    @property
    def basis(self) -> "Metric":
        """The metric under which a split is measured. `restate` leads from its values to this metric's."""
        return self

    def restate(self, values: Floats, y: Array, weights: Floats) -> Floats:
        return values

    def adapted_to(self, y: Array, classes: Array | None, weights: Floats | None) -> Self:
        """This metric, checked against a table's targets and told what it needs to know of them."""
        raise NotImplementedError

    def error(self, y: Array, predictions: Array, weights: Floats | None) -> float:
        """Of one model's predictions. Classes are positions."""
        raise NotImplementedError

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        """Classes × decisions. Among rows like these, the best label has the most `belief @ gains`."""
        return np.eye(belief.shape[1])

    def as_ratio(self, y: Array, predictions: Array, weights: Floats) -> tuple[Floats, Floats] | None:
        """A loss and a count for each row, if the error of a score is the mean of those losses by those counts."""
        return None

    def limits(self, n_classes: int | None) -> tuple[float, float] | None:
        """The least and the most that the error, or one row's loss, can be, if both are known and finite."""
        return None

    def clipped(self, predictions: Array) -> Array | bool:
        """Which predictions (rows, over all refits) had to be moved to where the error is finite."""
        return False

    def count_clipped(self, predictions: Array) -> int:
        return int(np.count_nonzero(self.clipped(predictions)))

    def clipping_note(self, n_clipped: int, n_predictions: int) -> Note:
        """What discloses the clipping."""
        raise NotImplementedError

    def explain(self, classes: Array | None) -> list[Note]:
        """What a reader needs to know to read the error."""
        return []


class SplitMetric(Metric):
    """A metric with a best prediction and an average model, and so with a split by their effects."""

    splits = True

    @property
    def basis(self) -> "SplitMetric":
        return self

    def adapted_to(self, y: Array, classes: Array | None, weights: Floats | None) -> Self:
        self.check_classes(0 if classes is None else len(classes))
        self.check(y)
        return self.for_targets(y)

    def check(self, y: Array) -> None:
        check = check_numbers if self.output == "value" else check_positions
        check(np.asarray(y), self.name)

    def check_classes(self, n_classes: int) -> None:
        """Raise if it is for another number of classes. `check` alone may not see them all."""

    def for_targets(self, y: Array) -> Self:
        """This metric, or a copy that knows the scale and the shape of these targets."""
        return self

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        """One for each row, which average to the error and scatter as its sampling error does.

        `made_by` numbers the model that made each prediction, where there are several.
        """
        raise NotImplementedError

    def error(self, y: Array, predictions: Array, weights: Floats | None) -> float:
        weights = np.ones(len(y)) if weights is None else weights
        return float(np.average(self.values(y, predictions, weights), weights=weights))

    def decide(self, belief: Floats, weights: Floats) -> Array:
        """The best predictions, were these values or class probabilities the truth."""
        return np.argmax(belief @ self.gains(belief, weights), axis=1) if self.output == "label" else belief

    def regret(self, belief: Floats, predictions: Array, weights: Floats) -> Floats | None:
        """`values` of the error above that of `decide`, were the belief true. None if the belief does not say."""
        return None

    def comparable(self, predictions: Array) -> Array:
        """One model's predictions, on the scale on which they are averaged with another's."""
        return predictions

    def distance(self, a: Array, b: Array) -> Floats:
        """Between two models' `comparable` predictions, for each row. It needs no labels."""
        if self.output == "label":
            return (a != b).astype(float)
        return ((a - b) ** 2).reshape(len(a), -1).sum(axis=1)

    def centroid(self, predictions: Array) -> Array:
        raise NotImplementedError

    def tied_centroids(self, predictions: Array) -> list[tuple[Array, Floats | float]]:
        """Every centroid that has an equal claim, with its weight on each row."""
        return [(self.centroid(predictions), 1.0)]


class RowLoss(SplitMetric):
    """A `Loss` that declares its properties. Its shapes are those that `Loss` states."""

    per_row = True
    label_free_variance = False
    has_best = True
    """It knows its `best` prediction."""
    never_negative = True

    def __call__(self, y: Array, predictions: Array) -> Floats:
        raise NotImplementedError

    def values(self, y: Array, predictions: Array, weights: Floats, made_by: Indices | None = None) -> Floats:
        return self(y, predictions)

    def expected(self, belief: Floats) -> Floats:
        """For a loss of labels: rows × classes of the expected loss of predicting each class."""
        classes = np.arange(belief.shape[-1])
        return belief @ self(classes, np.repeat(classes[:, None], len(classes), axis=1)).T

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        certain = np.eye(belief.shape[1])
        return -self.expected(certain) if self.output == "label" else certain

    def decide(self, belief: Floats, weights: Floats) -> Array:
        return self.expected(belief).argmin(axis=1) if self.output == "label" else belief

    def regret(self, belief: Floats, predictions: Array, weights: Floats) -> Floats | None:
        if self.output != "label":
            return self.divergence(belief, predictions) if self.bregman else None
        expected = self.expected(belief)
        return expected[np.arange(len(belief)), predictions] - expected.min(axis=1)

    def best(self, truth: Array) -> Array:
        """The prediction with the least expected loss, from the true values or class probabilities.

        The true value is the mean under a Bregman loss, and the quantile that is asked for under a loss of quantiles.
        """
        return truth

    def divergence(self, a: Array, b: Array) -> Floats:
        raise NotImplementedError

    def to_dual(self, predictions: Array) -> Floats:
        return predictions

    def from_dual(self, theta: Array) -> Floats:
        return theta


class OwnLoss(RowLoss):
    """A user's `Loss`, of which nothing is known beyond that protocol."""

    never_negative = False

    def __init__(self, loss: Loss) -> None:
        self._loss, self.name, self.output, self.has_best = loss, loss.name, loss.output, hasattr(loss, "best")

    def check(self, y: Array) -> None:
        self._loss.check(y)

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self._loss(y, predictions)

    def centroid(self, predictions: Array) -> Array:
        return self._loss.centroid(predictions)

    def best(self, truth: Array) -> Array:
        if not hasattr(self._loss, "best"):
            raise InputError(f"The {self.name} loss has no best(truth) method. Add one.")
        return self._loss.best(truth)


def splits(metric: Metric) -> TypeGuard[SplitMetric]:
    """The property, in the form that a type checker follows."""
    return metric.splits


def is_row_loss(metric: Metric) -> TypeGuard[RowLoss]:
    return metric.splits and metric.per_row


def refuse_targets(wrong: Array, y: Array, need: str, mend: str) -> None:
    """Raise, with the count and the first row, if any target is wrong."""
    rows = np.flatnonzero(wrong.any(axis=tuple(range(1, wrong.ndim))))
    if rows.size:
        raise InputError(
            f"{need}, but y breaks this in {count(rows.size, 'row')} (the first is row {rows[0]}: {y[rows[0]]}). {mend}"
        )


def check_numbers(y: Array, name: str, *, several_outputs: bool = False) -> None:
    if y.dtype.kind not in "biuf":
        raise InputError(f"The {name} loss needs numbers in y. For classes, use 'zero_one', 'log' or 'brier'.")
    if y.ndim != 1 and not (several_outputs and y.ndim == 2):
        raise InputError(
            f"The {name} loss needs one target a row, but y has shape {y.shape}. "
            "Take one column at a time; only 'squared' takes a table of outputs."
        )
    refuse_targets(~np.isfinite(y), y, f"The {name} loss needs finite targets", "Drop or fill those rows.")


def check_positions(y: Array, name: str) -> None:
    if y.ndim != 1:
        raise InputError(f"The {name} loss needs one class a row, but y has shape {y.shape}. Give one column.")
    if y.dtype.kind not in "biuf":
        raise InputError(f"The {name} loss takes classes as positions 0, 1, 2 and so on. Encode the labels first.")
    wrong = ~np.isfinite(y) | (y < 0) | (np.floor(y) != y)
    refuse_targets(wrong, y, f"The {name} loss needs classes", "For a numeric target, use 'squared' or 'absolute'.")


def undefined(metric: Metric) -> InputError:
    return UndefinedScore(f"The score {metric.name!r} is undefined on the tested rows. Give more rows of each class.")
