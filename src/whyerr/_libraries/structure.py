"""What the adapters share in reading the size of a fitted model."""

import math
from typing import Any

from whyerr._core.errors import InputError
from whyerr._math.bounds.capacity import Structure

DOUBLE = 64
SINGLE = 32


def uncountable(model: Any, reason: str) -> InputError:
    return InputError(
        f"Cannot read the capacity of this {type(model).__name__}: {reason}. "
        "Certify it on held-out rows instead, which works for any model."
    )


def count_classes(model: Any) -> int | None:
    return len(model.classes_) if hasattr(model, "classes_") else None


def boosted_trees(
    splits: list[int], n_features: int, n_classes: int | None, leaf_bits: int, threshold_bits: int, extra_bits: int = 0
) -> Structure:
    """With more than two classes, each tree adds to the score of one of them, and says which."""
    n_scores = n_classes if n_classes is not None and n_classes > 2 else 1
    n_trees, n_splits = len(splits), sum(splits)
    return Structure(
        family="boosted trees",
        n_features=int(n_features),
        n_classes=n_classes,
        n_parameters=n_splits + n_scores,
        value_bits=leaf_bits * (n_splits + n_trees + n_scores) + n_trees * math.log2(n_scores) + extra_bits,
        n_trees=max(n_trees, 1),
        n_splits=n_splits,
        threshold_bits=threshold_bits,
    )
