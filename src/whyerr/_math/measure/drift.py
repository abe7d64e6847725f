"""Whether rows in time order come from a process that changes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from whyerr._math.design.subsamples import FitKey
from whyerr._math.design.time_subsamples import OLDER, RECENT
from whyerr._math.measure.geometry import Geometry
from whyerr._math.measure.readings import HeldOutPredictions, distance, mean_losses
from whyerr._math.stats.rows import Rows

MATERIAL = 0.15  # of the error
STANDARD_ERRORS = 2.0
FURTHER_APART = 2.5


@dataclass(frozen=True)
class Drift:
    """The errors of models trained on the older and on the recent half of each window, and how far apart they lie.

    `further_apart` is their distance over that of models on alternate blocks, which differ by chance alone.
    """

    older_error: float
    recent_error: float
    further_apart: float


def find_drift(held: Mapping[FitKey, HeldOutPredictions], rows: Rows, geometry: Geometry) -> Drift | None:
    """Drift, if old rows teach measurably less than recent ones, or teach something else."""
    folds = sorted(fold for fold, _, side in held if side == OLDER)
    consecutive, alternate = (
        distance([[(held[FitKey(fold, 1, one)], held[FitKey(fold, 1, other)])] for fold in folds], rows, geometry)
        for one, other in ((OLDER, RECENT), (0, 1))
    )
    if consecutive is None or alternate is None:
        return None
    older, recent = (
        mean_losses([held[FitKey(fold, 1, side)] for fold in folds], rows, geometry)[0] for side in (OLDER, RECENT)
    )
    (older_error, _), (recent_error, _), (loss_to_age, influence) = map(rows.mean, (older, recent, older - recent))
    error = alternate.error
    if not error > 0:
        return None
    chance, both = (
        min((each.value / error) ** geometry.power / geometry.power**2, 2) for each in (alternate, consecutive)
    )
    # Two honest samples give models whose errors differ by up to about their variance term.
    stale = loss_to_age > STANDARD_ERRORS * np.linalg.norm(influence) + max(MATERIAL, chance / 2) * recent_error
    moved = both > FURTHER_APART * chance and both - chance > MATERIAL
    return Drift(older_error, recent_error, consecutive.value / (alternate.value or np.nan)) if stale or moved else None
