"""What a loss means when a row has several 0/1 labels."""

from typing import Any

import numpy as np

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses import get_loss
from whyerr._core.losses.costs import HammingLoss
from whyerr._core.losses.known import is_scorer
from whyerr._core.losses.metric import RowLoss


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
