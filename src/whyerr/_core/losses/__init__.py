"""Losses, each on the scale of its scikit-learn metric.

Call `get_loss(name, y)` with the targets wherever they are known: it checks them, and tells the loss their scale and
their number of outputs.
"""

from whyerr._core.arrays import Array
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses.bregman import BregmanLoss, BrierLoss, GammaLoss, LogLoss, PoissonLoss, SquaredLoss
from whyerr._core.losses.margin import ExponentialLoss, HingeLoss, LogisticLoss
from whyerr._core.losses.metric import Metric, Objective, OwnLoss, RowLoss
from whyerr._core.losses.protocol import OUTPUTS, Loss, Output
from whyerr._core.losses.signed import AbsoluteLoss, ZeroOneLoss

__all__ = ["LOSS_NAMES", "BregmanLoss", "Loss", "Metric", "Objective", "Output", "RowLoss", "described", "get_loss"]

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


def get_loss(loss: str | Loss, y: Array | None = None) -> RowLoss:
    """The loss of that name, or the object itself. Given `y`, it is checked against and adapted to those targets."""
    found = _by_name(loss) if isinstance(loss, str) else _checked(loss)
    if y is None:
        return found
    found.check(y)
    return found.for_targets(y)


def described(name: str) -> Metric:
    """What a name alone says of a metric, for a result that holds no more than that."""
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    metric = Metric()
    metric.name = name
    return metric


def _by_name(name: str) -> RowLoss:
    if name not in _BUILT_IN:
        raise unknown_name("loss", name, LOSS_NAMES)
    return _BUILT_IN[name]


def _checked(loss: object) -> RowLoss:
    if isinstance(loss, type):
        raise InputError(f"loss is the class {loss.__name__}. Pass an instance of it: {loss.__name__}().")
    if not isinstance(loss, Loss):
        raise InputError(
            f"loss must be a name, such as 'squared', or an object with name, output, check, __call__ and centroid "
            f"(see whyerr.Loss); got a {type(loss).__name__}."
        )
    if loss.output not in OUTPUTS:
        raise unknown_name("output of a loss", loss.output, OUTPUTS)
    return loss if isinstance(loss, RowLoss) else OwnLoss(loss)
