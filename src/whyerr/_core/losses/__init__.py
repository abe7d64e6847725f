"""Losses, each on the scale of its scikit-learn metric.

Call `get_loss(name, y)` with the targets wherever they are known: it checks them, and tells the loss their scale and
their number of outputs.
"""

from typing import Any

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.bregman import BrierLoss, GammaLoss, LogLoss, PoissonLoss, SquaredLoss
from whyerr._core.losses.costs import AnyWrongLoss, HammingLoss
from whyerr._core.losses.known import NamedScore, is_scorer, known_by_function, known_by_name, score_name
from whyerr._core.losses.metric import OUTPUTS, Loss, Metric, Objective, OwnLoss, RowLoss, SplitMetric
from whyerr._core.losses.signed import AbsoluteLoss, ExponentialLoss, GivenLoss, HingeLoss, LogisticLoss, ZeroOneLoss

__all__ = ["Loss", "Metric", "Objective", "RowLoss", "SplitMetric"]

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
    """The loss that a name, a `Loss` or a scorer stands for. Given `y`, it is checked against and adapted to those."""
    metric = find_metric(loss)
    if not isinstance(metric, RowLoss):
        if metric is None and isinstance(loss, str):
            raise unknown_name("loss", loss, LOSS_NAMES)
        name = score_name(loss) if metric is None else metric.name
        raise InputError(
            f"This needs a loss that is a mean over rows, such as 'squared', 'zero_one' or 'brier', and {name!r} is "
            "not known to be one. diagnose takes it."
        )
    if y is None:
        return metric
    metric.check(y)
    return metric.for_targets(y)


def find_metric(loss: Any) -> SplitMetric | None:
    """None for a scorer, or a name, that stands for no metric with a split."""
    if isinstance(loss, str):
        return _BUILT_IN.get(loss) or known_by_name(loss)
    return known_by_function(loss) if is_scorer(loss) else _checked(loss)


def described(name: str) -> Metric:
    """What a name alone says of a metric, for a result that holds no more than that."""
    try:
        return GivenLoss() if name == GivenLoss.name else find_metric(name) or NamedScore(name)
    except InputError:  # A user's own loss may be called "pinball".
        return NamedScore(name)


def _checked(loss: object) -> RowLoss:
    if isinstance(loss, type):
        raise InputError(f"loss is the class {loss.__name__}. Pass an instance of it: {loss.__name__}().")
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be a name, such as 'squared', a scorer from make_scorer, or an object with name, output, "
            f"check, __call__ and centroid (see whyerr.Loss); got a {type(loss).__name__}."
        )
    if loss.output not in OUTPUTS:
        raise unknown_name("output of a loss", loss.output, OUTPUTS)
    return loss if isinstance(loss, RowLoss) else OwnLoss(loss)


def for_several_labels(loss: Any) -> RowLoss | None:
    """A scorer keeps scikit-learn's meaning, and zero-one loss counts each label. None for a loss of numbers."""
    chosen = get_loss(loss)
    if chosen.several_labels:
        return chosen
    if chosen.counts_mistakes:
        return AnyWrongLoss() if is_scorer(loss) or chosen.score_title else HammingLoss()
    if chosen.output != "value":
        raise InputError(
            f"{chosen.name!r} does not take several labels for a row. Use 'hamming' or 'accuracy', or take one column "
            "at a time."
        )
    return None
