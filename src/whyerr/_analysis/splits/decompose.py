"""The split of an error, for people who refit in another framework."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from whyerr._analysis.splits.refits import Refits, read_refits
from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss, RowLoss, get_loss
from whyerr._engine.inputs.pitfalls import index_notes
from whyerr._engine.inputs.vectors import as_groups, as_weights
from whyerr._math.splits.decomposition import Margins, observed_risk, refit_margins, row_terms, widened
from whyerr._math.splits.residuals import residual_estimates
from whyerr._math.stats.intervals import clamped, mean_estimate, rate_estimate
from whyerr._results.base import Run
from whyerr._results.codec import FrozenMapping
from whyerr._results.decomposition import Decomposition, ResidualParts, RowParts

# Resampling the refits needs only a sample of the rows: fewer rows can only widen its margins.
MOST_PREDICTIONS_RESAMPLED = 500_000
FEW_REFITS = 10
FEW_UNITS = 30


def decompose(
    predictions: Any,
    y: Any,
    *,
    loss: str | Loss = "squared",
    truth: Any = None,
    classes: Any = None,
    sample_weight: Any = None,
    groups: Any = None,
    confidence: float = 0.95,
) -> Decomposition:
    """Split the mean loss of refits, each trained on its own sample and tested on the same unseen rows.

    `predictions` is refits × rows, with a last axis for class probabilities (in the order of `classes`, by default the
    sorted labels) or for several outputs. `truth` holds each row's true mean, its true median under absolute loss, or
    its true class probabilities; without it the bias includes the noise. The intervals allow for the sampling of the
    rows (or their `groups`) and the refits. Under absolute loss, one model's predictions are enough for `.residuals`.

    With R the risk, f* the best predictor, f a refit and f̄ the centroid of the refits:

        noise = R(f*)    bias = R(f̄) − R(f*)    variance = E R(f) − R(f̄)

    Returns
    -------
    Decomposition
        The `error`, `noise`, `bias` and `variance` with their intervals, their `shares`, and the parts of each row.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> rng = np.random.default_rng(0)
    >>> y = rng.normal(size=500)
    >>> predictions = y + 2 + rng.normal(size=(50, 500))
    >>> result = whyerr.decompose(predictions, y)
    >>> round(result.bias.value), round(result.variance.value)
    (4, 1)
    """
    confidence, loss = check_confidence(confidence), get_loss(loss)
    refits = read_refits(predictions, y, truth, classes, loss)
    loss = get_loss(loss, refits.y)
    n_refits, n_rows = refits.predictions.shape[:2]
    across = predictions.T if hasattr(predictions, "iloc") else None  # A frame has a column for each row.
    by_row = {"predictions.T": across, "y": y, "truth": truth, "groups": groups, "sample_weight": sample_weight}
    misaligned = index_notes(by_row)
    weights, groups = as_weights(sample_weight, n_rows), as_groups(groups, n_rows)
    if n_refits < 2 and loss.average != "median":
        raise InputError(
            "A variance needs at least 2 refits, and about 10 to be useful; got 1. Stack them on the first "
            "axis, or use loss='absolute' to split one model's residuals."
        )
    rows = _rows(loss, refits)
    margins = _refit_margins(loss, refits, confidence, weights) if n_refits > 1 else {}
    parts, shares = _estimates(loss, rows, margins, confidence, weights, groups)
    residuals = None
    if loss.average == "median":
        offset, trend, scatter = residual_estimates(refits.predictions, refits.y, confidence, weights, groups)
        residuals = ResidualParts(bias=offset, proportionality=trend, unsystematic=scatter)
    return Decomposition(
        error=parts["error"],
        noise=parts.get("noise"),
        bias=parts.get("bias"),
        variance=parts.get("variance"),
        shares=FrozenMapping(shares),
        residuals=residuals,
        loss=str(loss.name),
        confidence=confidence,
        n_refits=n_refits,
        n_rows=n_rows,
        rows=rows,
        notes=(*misaligned, *_notes(loss, refits, parts, n_rows if groups is None else int(groups.max()) + 1)),
        run=Run(n_rows=n_rows, settings=(("loss", str(loss.name)), ("refits", str(n_refits)))),
    )


def _rows(loss: RowLoss, refits: Refits) -> RowParts:
    def risk(predictions: Array) -> Floats:
        losses = np.asarray(loss(refits.y, predictions), dtype=float)
        if losses.shape != (len(refits.y),):
            raise InputError(f"The {loss.name} loss must return one value a row, but returned shape {losses.shape}.")
        return losses

    with np.errstate(all="ignore"):
        if len(refits.predictions) == 1:
            rows = RowParts(error=risk(refits.predictions[0]), noise=None, bias=None, variance=None)
        else:
            rows = RowParts(**row_terms(loss, refits.predictions, risk, _best(loss, refits.truth))._asdict())
    wrong = np.flatnonzero(~np.isfinite([terms for terms in vars(rows).values() if terms is not None]).all(axis=0))
    if wrong.size:
        raise InputError(
            f"The {loss.name} loss is not finite in {wrong.size:,} of the rows; the first is row {wrong[0]}. "
            "Keep the predictions and the truth inside its domain, or scale them down."
        )
    return rows


def _best(loss: RowLoss, truth: Floats | None) -> Array | None:
    if truth is None:
        return None
    if not loss.has_best:
        raise InputError(f"The {loss.name} loss has no best(truth) method, which truth= needs. Add one, or drop truth.")
    if loss.output == "value":
        try:
            loss.check(truth)
        except InputError as error:
            raise InputError(f"truth must be a possible target. Read as y: {error}") from error
    return loss.best(truth)


def _refit_margins(loss: RowLoss, refits: Refits, confidence: float, weights: Floats | None) -> dict[str, Margins]:
    predictions, y = refits.predictions, refits.y
    if loss.average != "mean" and predictions.size > MOST_PREDICTIONS_RESAMPLED:
        counted = np.arange(len(y)) if weights is None else np.flatnonzero(weights)
        kept = np.random.default_rng(0).permutation(counted)[: max(MOST_PREDICTIONS_RESAMPLED // len(predictions), 500)]
        predictions, y, weights = predictions[:, kept], y[kept], None if weights is None else weights[kept]
    return refit_margins(loss, predictions, observed_risk(loss, y), confidence, weights)


def _estimates(
    loss: RowLoss,
    rows: RowParts,
    margins: dict[str, Margins],
    confidence: float,
    weights: Floats | None,
    groups: Array | None,
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Each part, and its share of the error."""
    terms = {name: values for name, values in vars(rows).items() if values is not None}
    zero_one, parts, shares = loss.rate, {}, {}
    for name, values in terms.items():
        is_loss = name in ("error", "noise") or (name == "bias" and rows.noise is None)
        over_rows = rate_estimate if zero_one and is_loss else mean_estimate
        refits = margins.get(name, Margins(0, 0))
        part = widened(over_rows(values, confidence, weights=weights, groups=groups), refits)
        if name == "error":
            known = loss.average != "other"
            parts[name] = clamped(part, 0, 1 if zero_one else np.inf) if known else part
            continue
        # Under a convex loss and a mean, no part is negative, so none exceeds the error.
        convex, error = loss.average == "mean", parts["error"]
        if convex:
            part = clamped(part, 0, error.high)
        elif known:
            part = clamped(part, (-1 if zero_one else -np.inf) if name == "variance" else 0, 1 if zero_one else np.inf)
        parts[name] = part
        if error.value > 0:
            share = part.value / error.value
            linear = share + (values - share * rows.error) / error.value
            spread = mean_estimate(linear, confidence, weights=weights, groups=groups)
            if name == "noise":
                refits = Margins(share * margins["error"].above, share * margins["error"].below)
            spread = widened(spread, Margins(refits.below / error.value, refits.above / error.value))
            estimate = Estimate(share, min(spread.low, share), max(spread.high, share))
            shares[name] = clamped(estimate, 0, 1) if convex else estimate
    return parts, shares


def _notes(loss: RowLoss, refits: Refits, parts: dict[str, Estimate], n_units: int) -> Iterator[str]:
    n_refits, n_rows = refits.predictions.shape[:2]
    if loss.average == "median":
        yield (
            "The split of the residuals describes one model, not its variation between refits. With noisy targets "
            "even the best model shows a proportionality error."
        )
    if n_units < FEW_UNITS:
        yield f"The independent rows or groups number only {n_units}, so the intervals are rough."
    if n_refits == 1:
        yield "One model has no bias and variance to compare, so any truth is unused. Give several refits for those."
        return
    yield "The refits must come from independent samples. Resamples of one table share rows, and misstate the variance."
    if refits.truth is None:
        yield "Without truth=, the bias includes the noise: a large one need not mean that the model underfits."
    elif parts["bias"].value < 0:
        yield "The bias is negative by chance, since the noise is measured on the same targets; or the truth is wrong."
    if n_refits < FEW_REFITS:
        yield f"With only {n_refits} refits the intervals are rough. Use at least {FEW_REFITS}."
    if n_clipped := loss.count_clipped(refits.predictions):
        yield loss.clipping_note(n_clipped, n_refits * n_rows)
    if loss.average == "mean" and not loss.bregman:
        depends = "does not depend" if loss.label_free_variance else "depends"
        yield f"Under the {loss.name} loss the variance term {depends} on the label."
    if loss.average != "mean":
        yield (
            f"Under the {loss.name} loss the parts are signed effects. The average of {n_refits} refits still varies, "
            "which leaves some variance in the bias; the intervals allow for it."
        )
        if parts["variance"].value < 0:
            yield "The variance is negative: where the average model is wrong, a refit that strays is sometimes right."
