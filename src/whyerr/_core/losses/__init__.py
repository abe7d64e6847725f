"""Losses, each on the scale of its scikit-learn metric.

Call `get_loss(name, y)` with the targets wherever they are known: it checks them, and tells the loss their scale and
their number of outputs.
"""

from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.bregman import (
    BregmanLoss,
    BrierLoss,
    GammaLoss,
    LogLoss,
    PoissonLoss,
    SquaredLoss,
    TweedieLoss,
)
from whyerr._core.losses.costs import CostLoss, HammingLoss
from whyerr._core.losses.known import NamedScore, is_scorer, known_by_function, known_by_name, score_name
from whyerr._core.losses.metric import OUTPUTS, Loss, Metric, Objective, Output, OwnLoss, RowLoss, SplitMetric
from whyerr._core.losses.set_scores import AUC, AveragePrecision, BalancedError, FScore, Relative, Root
from whyerr._core.losses.signed import (
    AbsoluteLoss,
    ExponentialLoss,
    HingeLoss,
    LogisticLoss,
    PercentageLoss,
    PinballLoss,
    ZeroOneLoss,
)

__all__ = [
    "AUC",
    "LOSS_NAMES",
    "AveragePrecision",
    "BalancedError",
    "BregmanLoss",
    "CostLoss",
    "FScore",
    "Loss",
    "Metric",
    "Objective",
    "Output",
    "PercentageLoss",
    "PinballLoss",
    "Relative",
    "Root",
    "RowLoss",
    "SplitMetric",
    "TweedieLoss",
    "described",
    "find_metric",
    "get_loss",
]

_BUILT_IN: dict[str, RowLoss] = {
    loss.name: loss
    for loss in (
        SquaredLoss(),
        AbsoluteLoss(),
        PoissonLoss(),
        GammaLoss(),
        ZeroOneLoss(),
        LogLoss(),
        BrierLoss(),
        LogisticLoss(),
        ExponentialLoss(),
        HingeLoss(),
    )
}
LOSS_NAMES = tuple(_BUILT_IN)


def get_loss(loss: Any, y: Array | None = None) -> RowLoss:
    """The loss that a a `Loss` or a scorer stands for. Given `y`, it is checked against and adapted to those."""
    found = find_metric(loss)
    if not isinstance(found, RowLoss):
        if found is None and isinstance(loss, str):
            raise unknown_name("loss", loss, LOSS_NAMES)
        name = score_name(loss) if found is None else found.name
        raise InputError(
            f"This needs a loss that is a mean over rows, such as 'squared', 'zero_one' or 'brier', and {name!r} is "
            "not known to be one. diagnose takes it."
        )
    if y is None:
        return found
    found.check(y)
    return found.for_targets(y)


def find_metric(loss: Any) -> SplitMetric | None:
    """None for a scorer, or a that stands for no metric with a split."""
    if isinstance(loss, str):
        return _BUILT_IN.get(loss) or known_by_name(loss)
    return known_by_function(loss) if is_scorer(loss) else _checked(loss)


def described(name: str) -> Metric:
    """What a name alone says of a metric, for a result that holds no more than that."""
    try:
        return find_metric(name) or NamedScore(name)
    except InputError:  # A user's own loss may be called "pinball".
        return NamedScore(name)


def _checked(loss: object) -> RowLoss:
    if isinstance(loss, type):
        raise InputError(f"loss is the class {loss.__name__}. Pass an instance of it: {loss.__name__}().")
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be a such as 'squared', a scorer from make_scorer, or an object with output, "
            f"check, __call__ and centroid (see whyerr.Loss); got a {type(loss).__name__}."
        )
    if loss.output not in OUTPUTS:
        raise unknown_name("output of a loss", loss.output, OUTPUTS)
    return loss if isinstance(loss, RowLoss) else OwnLoss(loss)


class AnyWrongLoss(HammingLoss):
    """One if any of a row's labels is wrong, which is how scikit-learn's accuracy counts such rows."""

    name = score_title = "accuracy"
    title = "error rate"
    rate = True
    # The likeliest set of labels does not follow from each label's own probability.
    has_best = False

    def distance(self, a: Array, b: Array) -> Floats:
        return np.any((a > 0.5) != (b > 0.5), axis=-1).astype(float)


def for_several_labels(loss: Any) -> RowLoss | None:
    """A scorer keeps scikit-learn's meaning, and zero-one loss counts each label. None for a loss of numbers."""
    found = get_loss(loss)
    if isinstance(found, HammingLoss):
        return found
    if found.counts_mistakes:
        return AnyWrongLoss() if is_scorer(loss) or found.score_title else HammingLoss()
    if found.output != "value":
        raise InputError(
            f"{found.name!r} does not take several labels for a row. Use 'hamming' or 'accuracy', or take one column "
            "at a time."
        )
    return None


def check_label_chances(values: Floats, name: str) -> None:
    """These are cut at a half, which would misread logits."""
    if values.size and (values.min() < -1e-6 or values.max() > 1 + 1e-6):
        raise InputError(
            f"For several labels a row, {name} must hold 0 and 1, or probabilities, but runs from {values.min():g} to "
            f"{values.max():g}. Apply a sigmoid to logits first."
        )
