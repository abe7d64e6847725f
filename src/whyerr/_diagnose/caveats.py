"""What limits an assessment: drift, breaks in the curve, uneven classes, and rows that dominate."""

from dataclasses import dataclass

import numpy as np

from whyerr._core.notes import Note
from whyerr._core.wording import count, percent
from whyerr._diagnose.inference.assessment import Assessment
from whyerr._stats.means import MeanLoss
from whyerr._stats.subsamples import OLDER, RECENT, FitKey
from whyerr._study.evidence import Evidence
from whyerr._study.readings import distance, mean_losses

MATERIAL = 0.15  # of the error
STANDARD_ERRORS = 2.0
FURTHER_APART = 2.5

UNEVEN_BELOW = 0.1
CROWDED = 0.3  # features for each row
FEW_UNITS = 100
FEW_ROWS_DOMINATE = 0.25
WORTH_NAMING = 0.2  # of the loss of the worst row, or of a quarter of the error if that is less

_BREAKS = {
    "constant": "On samples of {rows} the model predicts a constant",
    "interpolates": "On samples of {rows} the model fits every row exactly, and its error peaks near that size",
    "peak": "The learning curve has a peak or a kink near {rows}",
    "rising": "The error rose from samples of {rows} to the largest ones, as it does before a peak or under drift",
}


@dataclass(frozen=True)
class Drift:
    """The errors of models trained on the older and on the recent half of each window, and how far apart they lie.

    `further_apart` is their distance over that of models on alternate blocks, which differ by chance alone.
    """

    older_error: float
    recent_error: float
    further_apart: float


def find_drift(evidence: Evidence) -> Drift | None:
    """Drift, if old rows teach measurably less than recent ones, or teach something else."""
    if evidence.data.time is None:
        return None
    held, rows, geometry = evidence.held, evidence.rows, evidence.geometry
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


def caveats(evidence: Evidence, assessment: Assessment) -> list[Note | str]:
    """Notes on the curve, the loss and the sample."""
    return [*_on_curve(evidence, assessment), *on_loss(evidence), *_on_sample(evidence, assessment)]


def _on_curve(evidence: Evidence, assessment: Assessment) -> list[str]:
    fault = assessment.fault
    # A kink among the very smallest samples is common, and costs little.
    if fault is None or assessment.flawless or (fault.cause == "peak" and fault.rung > 2):
        return []
    what = _BREAKS[fault.cause].format(rows=f"about {count(evidence.train_size(fault.rung), 'row')}")
    return [f"{what}. That size and smaller ones are left out of the forecast, and the intervals are wider for it."]


def on_loss(evidence: Evidence) -> list[Note | str]:
    metric, classes = evidence.metric, evidence.data.classes
    notes: list[Note | str] = [*metric.explain(classes)]
    if clipped := sum(metric.count_clipped(model.predictions) for model in evidence.held.values()):
        notes.append(metric.clipping_note(clipped, sum(len(model.at) for model in evidence.held.values())))
    if metric.rests_on == "positive" and evidence.n_classes == 2 and evidence.positive_is_assumed:
        other, positive = (str(np.asarray(classes)[each]) for each in (1 - metric.positive, metric.positive))
        share = np.average(evidence.data.y == metric.positive, weights=evidence.data.weights)
        notes.append(
            f"The positive class is {positive!r}, which is {percent(share)} of the rows. To score {other!r} instead, "
            "give it as pos_label= (--positive)."
        )
    if classes is not None:
        counts = np.bincount(evidence.data.y)
        shares = np.bincount(evidence.data.y, evidence.data.weights)
        shares = shares / shares.sum()
        if metric.counts_mistakes and 1 - shares.max() < UNEVEN_BELOW * (1 + (len(classes) > 2)):
            notes.append(
                f"The classes are very uneven: always answering {classes.tolist()[shares.argmax()]!r} errs on only "
                f"{percent(1 - shares.max(), 1)} of rows, so the error rate hides much. Use loss 'log' or 'brier'."
            )
        if counts.min() < 5:
            notes.append(
                f"The class {classes.tolist()[counts.argmin()]!r} has only {count(int(counts.min()), 'row')}, too few "
                "to be in every training sample."
            )
    return notes


def _on_sample(evidence: Evidence, assessment: Assessment) -> list[str]:
    if not evidence.metric.basis.per_row:
        return []
    rows, losses, notes = assessment.rows, assessment.rungs[0].losses, []
    level = MeanLoss.of(losses, rows, rate=False)
    if level.clusters < FEW_UNITS and evidence.data.time is None:
        notes.append(
            f"The figures rest on only about {round(level.clusters)} independent {evidence.unit_name}, so intervals "
            "are wide."
        )
    if assessment.floor is not None and evidence.features_per_row > CROWDED:
        notes.append(
            "With so many features for so few rows, much signal can hide from every reference model, so the noise may "
            "be far lower than its best value."
        )
    if not assessment.flawless and (dominant := dominant_rows(evidence)):
        mend = " Check them, or use loss 'absolute'." if evidence.metric.basis.squared_units else ""
        notes.append(
            f"Outliers: {percent(sum(dominant.values()))} of the error comes from {count(len(dominant), 'row')}. With "
            f"such heavy tails, even these intervals can be too narrow.{mend}"
        )
    return notes


def dominant_rows(evidence: Evidence) -> dict[int, float]:
    """The few rows of the table that make much of the error, or of the loss behind a score, each with its share."""
    if not (basis := evidence.metric.basis).per_row or basis.output != "value":
        return {}
    weighted = np.nan_to_num(evidence.errors(evidence.on_rung(0), metric=basis)[0]) * evidence.rows.weights
    shares = weighted / (weighted.sum() or 1)
    worst = np.argsort(-shares, kind="stable")[: np.clip(len(shares) // 200, 1, 10)]
    worst = worst[shares[worst] >= WORTH_NAMING * min(shares.max(), FEW_ROWS_DOMINATE)]
    if shares[worst].sum() <= FEW_ROWS_DOMINATE or len(shares) < FEW_UNITS:
        return {}
    return {int(evidence.subsamples.scored[i]): float(shares[i]) for i in worst}
