"""What `loss=` stands for, and the scorers that whyerr knows only by calling them, which have no split."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils import Tags

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses import KNOWN_NAMES, LOSS_NAMES, Metric, NamedScore, find_metric, responses_of, score_name
from whyerr._core.losses.costs import HammingLoss, has_several_labels
from whyerr._core.losses.metric import METHODS, undefined
from whyerr._core.notes import Caveat, Note

MOST_PREDICTIONS = 100_000
TILTS = np.linspace(-0.25, 1.25, 13)
MOST_ROWS_TO_DECIDE = 5_000


class Scorer(NamedScore):
    """From a scorer's name or a `make_scorer` object. The error is a perfect model's score less this one's."""

    def __init__(self, scorer: Any) -> None:
        super().__init__(scorer if isinstance(scorer, str) else score_name(scorer))
        if self.perfect is None:
            raise InputError(f"The scorer {scorer!r} has no best value to measure an error from. Choose another.")
        self._named, self._scorer = isinstance(scorer, str), copy.copy(get_scorer(scorer))
        self._labels: Array | None = None
        settings, self.responses = self._scorer._kwargs, responses_of(self._scorer)
        self.pos_label = settings.get("pos_label")
        self._takes_label = "pos_label" in inspect.signature(self._scorer._score_func).parameters
        if not self._named:
            self.of_one_class = self._takes_label and settings.get("average", "binary") == "binary"
            self.rests_on = "positive" if self.of_one_class else "classes"
        if "predict" not in self.responses:
            self.output = "proba"
        self.says_task = self._named or self.output == "proba"

    @property
    def title(self) -> str:
        return f"1 − {self.name}" if self.score_title and self.perfect == 1 else super().title

    def adapted_to(self, y: Array, classes: Array | None, weights: Floats | None) -> Self:
        """It also finds the score of a perfect model."""
        self._labels, scorer = classes, self._scorer
        if classes is not None and len(classes) == 2 and self._takes_label:
            scorer._kwargs = {**scorer._kwargs, "pos_label": classes[self.positive]}
        rows, scrambled = np.arange(len(y)), np.random.default_rng(0).permutation(len(y))
        try:
            perfect, shuffled, doubled = (
                self._score(y[at], self._right(y[told]), None if weights is None else weights[at])
                for at, told in ((rows, rows), (rows, scrambled), (np.tile(rows, 2), np.tile(scrambled, 2)))
            )
        except Exception as error:  # A user's function may raise anything.
            raise InputError(f"The scorer {self.name!r} does not suit this target: {error}") from error
        if not self._named:
            self._check_scores(perfect, shuffled, doubled)
            self.perfect = round(perfect, 9) if round(perfect, 9) in (0, 1) else perfect
        self.score_title = self.name if self.perfect else None
        return self

    def _check_scores(self, perfect: float, shuffled: float, doubled: float) -> None:
        if not np.isfinite(perfect):
            raise InputError(f"The scorer {self.name!r} has no best value to measure an error from. Choose another.")
        if shuffled > perfect:
            raise InputError(
                f"The scorer {self.name!r} rates wrong predictions above right ones. If its function is a loss, give "
                "make_scorer greater_is_better=False."
            )
        if shuffled != 0 and np.isclose(doubled, 2 * shuffled):
            raise InputError(
                f"The scorer {self.name!r} is a total, so it grows with the number of rows. Divide it by that number."
            )

    def limits(self, n_classes: int | None) -> tuple[float, float] | None:
        return (0.0, 1 - self.least) if self.perfect == 1 and np.isfinite(self.least) else None

    def explain(self, classes: Array | None) -> list[Note]:
        return [Caveat.SHORT_OF_PERFECT(self.name)]

    def error(self, y: Array, predictions: Array, weights: Floats | None) -> float:
        """NaN where the score is undefined."""
        try:
            # A score such as a profit has a best value that depends on the rows.
            perfect = self.perfect if self.perfect in (0, 1) else self._score(y, self._right(y), weights)
            return float(perfect or 0) - self._score(y, predictions, weights)
        except ValueError:
            return np.nan

    def decide(self, belief: Floats, weights: Floats) -> Array:
        """Predictions from a blend's."""
        if self._labels is None:
            return (belief > 0.5).astype(float) if self.several_labels else belief
        if self.output != "label":
            return belief[:, 1] - belief[:, 0] if self.output == "score" and len(self._labels) == 2 else belief
        return np.argmax(belief @ self.gains(belief, weights), axis=1)

    def gains(self, belief: Floats, weights: Floats) -> Floats:
        """Rare classes are favoured as far as pays on labels drawn from the belief."""
        if self.output != "label":
            return super().gains(belief, weights)
        rng, shares = np.random.default_rng(0), np.average(belief, axis=0, weights=weights)
        at = rng.integers(len(belief), size=MOST_ROWS_TO_DECIDE)
        drawn = np.argmax(np.log(belief[at] + 1e-300) + rng.gumbel(size=belief[at].shape), axis=1)
        errors = [self.error(drawn, np.argmax(belief[at] / shares**tilt, axis=1), weights[at]) for tilt in TILTS]
        return np.diag(shares ** -TILTS[np.argmin(np.nan_to_num(errors, nan=np.inf))])

    def _right(self, y: Array) -> Array:
        if self._labels is None or self.output == "label":
            return y
        corners = np.eye(len(self._labels))[y]
        return 2 * corners[:, 1] - 1 if self.output == "score" and len(self._labels) == 2 else corners

    def _score(self, y: Array, predictions: Array, weights: Floats | None) -> float:
        if self._labels is not None:
            y, predictions = self._labels[y], self._labels[predictions] if self.output == "label" else predictions
        replay = Replay({METHODS[self.output]: predictions}, self._labels)
        keywords = {} if weights is None or np.ptp(weights) == 0 else {"sample_weight": weights}
        with warnings.catch_warnings(action="ignore"):
            return float(self._scorer(replay, slice(None), y, **keywords))

    def pseudo_values(self, y: Array, predictions: Array, weights: Floats, blocks: Array, n_blocks: int) -> Floats:
        """The delete-a-block jackknife: values that average to the error, and scatter as its sampling error does."""
        step = len(y) // MOST_PREDICTIONS + 1
        y, predictions, weights, blocks = y[::step], predictions[::step], weights[::step], blocks[::step]
        whole, falls = jackknife(lambda at: self.error(y[at], predictions[at], weights[at]), blocks, range(n_blocks))
        if np.isnan(whole):
            raise undefined(self)
        return whole + (n_blocks - 1) * (falls - falls.mean())


def jackknife(score: Callable[[Array], float], blocks: Array, left_out: Iterable[int]) -> tuple[float, Floats]:
    """The `score` of a mask of all the rows, and how far it falls without each of the blocks `left_out`.

    A block shows no influence if the score is undefined without it, as when the other rows lack a class.
    """

    def without(block: int) -> float:
        try:
            with warnings.catch_warnings(action="ignore"):
                return score(blocks != block)
        except ValueError:
            return np.nan

    whole = score(np.ones(len(blocks), bool))
    return whole, np.nan_to_num([whole - without(block) for block in left_out])


class Replay(BaseEstimator):
    """Lets a scorer read predictions that are already made. Its X holds the numbers of their rows.

    `outputs` are what each method gives, by its name. `default_score` names the scorer that `score` stands for.
    """

    def __init__(self, outputs: Mapping[str, Array], classes: Array | None, default_score: str | None = None) -> None:
        self.outputs, self.classes, self.default_score = outputs, classes, default_score
        if classes is not None:
            self.classes_ = classes

    def __getattr__(self, name: str) -> Callable[[Any], Array]:
        """A scorer chooses among the methods that exist, and reads their names."""
        if name not in vars(self).get("outputs", ()):
            raise AttributeError(f"The model has no {name}.")

        def method(rows: Any) -> Array:
            return self.outputs[name][rows]

        method.__name__ = name
        return method

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "regressor" if self.classes is None else "classifier"
        return tags

    def score(self, rows: Array, y: Array) -> float:
        return float(get_scorer(self.default_score)(self, rows, y))


def metric_of(loss: Any) -> Metric:
    """The loss or the scorer that `loss=` stands for."""
    if (metric := find_metric(loss)) is not None:
        return copy.copy(metric)
    if isinstance(loss, str) and loss not in get_scorer_names():
        raise unknown_name("loss", loss, list(dict.fromkeys([*LOSS_NAMES, *KNOWN_NAMES, *get_scorer_names()])))
    return Scorer(loss)


def metric_for_labels(metric: Metric, target: Array) -> Metric:
    if not has_several_labels(target):
        raise InputError(
            f"The target y has {target.shape[1]} columns. Give one column of class labels, or columns of 0 and 1."
        )
    if (metric.counts_mistakes and metric.per_row) or metric.several_labels:
        return HammingLoss()
    if metric.splits or metric.output != "label":
        raise InputError(
            f"{metric.name!r} does not take several labels for a row. Use 'hamming', or a score of labels such as "
            "'f1_macro', or take one column at a time."
        )
    metric.output, metric.several_labels = "value", True
    return metric


def positive_class(metric: Metric, given: Any, classes: Array | None) -> int:
    """The position of the positive class. By default it is the label 1, or else the last in sorted order."""
    if given is not None and metric.pos_label is not None and given != metric.pos_label:
        raise InputError(f"pos_label is {given!r}, but the scorer's own is {metric.pos_label!r}. Give one of them.")
    label, labels = metric.pos_label if given is None else given, [] if classes is None else classes.tolist()
    if given is not None and len(labels) != 2:
        what = f"{len(labels)} classes" if labels else "no classes"
        raise InputError(
            f"pos_label (--positive) is for a target of two classes, and this one has {what}. Leave it out."
        )
    if label is None or len(labels) != 2:
        return labels.index(1) if 1 in labels else 1
    if np.ndim(label) == 0:
        for same in (lambda each: each == label, lambda each: str(each) == str(label)):
            if matches := [position for position, each in enumerate(labels) if same(each)]:
                return matches[0]
    raise InputError(f"The positive class {label!r} is not in the target. Choose {labels[0]!r} or {labels[1]!r}.")
