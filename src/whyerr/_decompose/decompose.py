"""The split of an error, for people who refit in another framework."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss, RowLoss, SplitMetric, find_metric, for_several_labels, get_loss
from whyerr._core.losses.costs import has_several_labels
from whyerr._data.columns import as_groups, as_labels, as_weights, index_notes
from whyerr._decompose.refits import Refits, read_refits
from whyerr._decompose.results import Decomposition, ResidualParts, RowParts
from whyerr._report.codec import FrozenMapping
from whyerr._report.result import Run
from whyerr._stats.decomposition import Margins, observed_risk, refit_margins, residual_estimates, row_terms, widened
from whyerr._stats.intervals import clamped, mean_estimate, rate_estimate, summarise_mean, unseen_share, with_width
from whyerr._stats.means import Rows, best_constant

# Resampling the refits needs only a sample of the rows: fewer rows can only widen its margins.
MOST_PREDICTIONS_RESAMPLED = 500_000
FEW_REFITS = 10
FEW_UNITS = 30
BEYOND_CHANCE = 0.9999
JACKKNIFE_ROUNDING = 1e-11


def decompose(
    predictions: Any,
    y: Any,
    *,
    loss: str | Loss = "auto",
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

    The default `loss` is "squared", unless all predictions and targets are whole numbers: those may be classes, so it
    must then be named. It may also be a scorer that follows from a mean loss, such as "accuracy", "rmse" or "r2".
    What is split is then an error: 1 − score, or the score without its minus sign.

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
    is_default = isinstance(loss, str) and loss == "auto"
    confidence = check_confidence(confidence)
    metric, loss = _choose("squared" if is_default else loss, as_labels(y, "y"))
    is_plain = metric is loss
    refits = read_refits(predictions, y, truth, classes, loss)
    loss = get_loss(loss, refits.y)
    n_refits, n_rows = refits.predictions.shape[:2]
    across = predictions.T if hasattr(predictions, "iloc") else None  # A frame has a column for each row.
    by_row = {"predictions.T": across, "y": y, "truth": truth, "groups": groups, "sample_weight": sample_weight}
    misaligned = map(str, index_notes(by_row))
    weights, groups = as_weights(sample_weight, n_rows), as_groups(groups, n_rows)
    of_residuals = is_plain and loss.average == "median"
    if n_refits < 2 and not of_residuals:
        raise InputError(
            "A variance needs at least 2 refits, and about 10 to be useful; got 1. Stack them on the first "
            "axis, or use loss='absolute' to split one model's residuals."
        )
    if is_default and not (np.any(refits.y % 1) or np.any(refits.predictions % 1)):
        raise InputError(
            "The predictions and y are all whole numbers, which may stand for classes or for quantities. Give "
            "loss='zero_one' for classes, or loss='squared' for quantities."
        )
    given = np.ones(n_rows) if weights is None else weights
    factors = _balancing(refits.y, given) if _weighs_classes(metric) else None
    if factors is None:
        best = _best(loss, refits.truth)
    else:
        with np.errstate(all="ignore"):
            best = None if refits.truth is None else metric.decide(np.maximum(refits.truth, 1e-300), given)
        weights = given * factors
    rows = _rows(loss, refits, best)
    _refuse_beaten_truth(rows, weights, groups)
    margins = _refit_margins(loss, refits, confidence, weights) if n_refits > 1 else {}
    if metric.basis is not metric:
        rows, margins = _restated(metric, rows, margins, refits.y, given)
    scale = _scale(loss if is_plain else metric, refits, given)
    parts, shares = _estimates(loss, rows, margins, confidence, weights, groups, loss.limits(refits.n_classes), scale)
    residuals = None
    if of_residuals:
        offset, trend, scatter = residual_estimates(refits.predictions, refits.y, confidence, weights, groups)
        share = _unseen(rows.error, confidence, weights, groups)
        offset, trend, scatter = (clamped(with_width(each, share, scale), 0) for each in (offset, trend, scatter))
        residuals = ResidualParts(bias=offset, proportionality=trend, unsystematic=scatter)
    return Decomposition(
        error=parts["error"],
        noise=parts.get("noise"),
        bias=parts.get("bias"),
        variance=parts.get("variance"),
        shares=FrozenMapping(shares),
        residuals=residuals,
        loss=str(metric.name),
        confidence=confidence,
        n_refits=n_refits,
        n_rows=n_rows,
        rows=rows if factors is None else _scaled(rows, factors),
        notes=(*misaligned, *_notes(metric, loss, refits, parts, n_rows if groups is None else int(groups.max()) + 1)),
        run=Run(n_rows=n_rows, settings=(("loss", str(metric.name)), ("refits", str(n_refits)))),
    )


def _choose(loss: Any, y: Array) -> tuple[SplitMetric, RowLoss]:
    """The metric that was asked for, and the loss of a row from which it follows."""
    metric = find_metric(loss)
    if metric is None and loss in get_scorer_names():
        loss = get_scorer(loss)  # It is then refused as a score, not as a misspelling.
    if metric is not None and (_weighs_classes(metric) or metric.basis is not metric):
        if y.ndim > 1 and y.shape[1:] != (1,):
            raise InputError(f"{metric.name!r} takes one target a row here. Take one column at a time.")
        return metric, get_loss("zero_one" if _weighs_classes(metric) else metric.basis)
    row_loss = (for_several_labels(loss) if has_several_labels(y) else None) or get_loss(loss)
    return row_loss, row_loss


def _weighs_classes(metric: SplitMetric) -> bool:
    return metric.rests_on == "classes" and metric.output == "label"


def _balancing(y: Array, weights: Floats) -> Floats:
    """Each row's factor, such that every class gets the same weight and the total stays."""
    totals = np.bincount(y, weights)
    return weights.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, 1)[y]


def _scaled(rows: RowParts, factors: Floats) -> RowParts:
    return RowParts(**{name: None if terms is None else terms * factors for name, terms in vars(rows).items()})  # type: ignore[arg-type]


def _restated(
    metric: SplitMetric, rows: RowParts, margins: dict[str, Margins], y: Array, weights: Floats
) -> tuple[RowParts, dict[str, Margins]]:
    """The parts as effects on the score. The refits' margins follow by the delta method."""
    assert rows.variance is not None

    def restate(values: Floats) -> tuple[Floats, float]:
        with np.errstate(all="ignore"):
            scores = metric.restate(values, y, weights)
        if not np.isfinite(scores).all():
            raise InputError(f"{metric.name!r} is undefined where the target is constant. Use 'squared' or 'absolute'.")
        before, after = np.average([values, scores], axis=1, weights=weights)
        return scores, metric.exponent * after / before if before > 0 else 1.0

    (error, slope), (systematic, steeper) = restate(rows.error), restate(rows.error - rows.variance)
    noise = None if rows.noise is None else restate(rows.noise)[0]
    bias, variance = np.array(margins["bias"]), np.array(margins["variance"])
    if np.isfinite(bias).all():
        variance = slope * variance + max(steeper - slope, 0) * bias[::-1]
    return (
        RowParts(
            error=error, noise=noise, bias=systematic - (0 if noise is None else noise), variance=error - systematic
        ),
        {
            "error": Margins(*slope * np.array(margins["error"])),
            "bias": Margins(*max(steeper, slope) * bias),
            "variance": Margins(*variance),
        },
    )


def _rows(loss: RowLoss, refits: Refits, best: Array | None) -> RowParts:
    def risk(predictions: Array) -> Floats:
        losses = np.asarray(loss(refits.y, predictions), dtype=float)
        if losses.shape != (len(refits.y),):
            raise InputError(f"The {loss.name} loss must return one value a row, but returned shape {losses.shape}.")
        return losses

    with np.errstate(all="ignore"):
        if len(refits.predictions) == 1:
            rows = RowParts(error=risk(refits.predictions[0]), noise=None, bias=None, variance=None)
        else:
            rows = RowParts(**row_terms(loss, refits.predictions, risk, best)._asdict())
    wrong = np.flatnonzero(~np.isfinite([terms for terms in vars(rows).values() if terms is not None]).all(axis=0))
    if wrong.size:
        raise InputError(
            f"The {loss.name} loss is not finite in {wrong.size:,} of the rows; the first is row {wrong[0]}. "
            "Keep the predictions and the truth inside its domain, or scale them down."
        )
    return rows


def _refuse_beaten_truth(rows: RowParts, weights: Floats | None, groups: Array | None) -> None:
    """On unseen rows, no model loses less than the truth, except by chance."""
    if rows.noise is None:
        return
    excess = summarise_mean(rows.error - rows.noise, weights=weights, groups=groups)
    if excess.degrees_of_freedom + 1 < FEW_UNITS or np.allclose(rows.error, rows.noise, atol=0):
        return
    if mean_estimate(rows.error - rows.noise, BEYOND_CHANCE, weights=weights, groups=groups).high < 0:
        raise InputError(
            "The refits predict y better than truth does, by more than chance allows. Either truth is wrong or in "
            "another order, or the refits were trained on these rows. Mend it, or let them predict unseen rows."
        )


def _best(loss: RowLoss, truth: Floats | None) -> Array | None:
    if truth is None:
        return None
    if loss.several_labels and not loss.has_best:
        raise InputError("Each label's probability does not give the likeliest set. Use 'hamming', or drop truth.")
    if not loss.has_best:
        raise InputError(f"The {loss.name} loss has no best(truth) method, which truth= needs. Add one, or drop truth.")
    if loss.output == "value" and not loss.several_labels:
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


def _scale(metric: SplitMetric, refits: Refits, weights: Floats) -> float:
    """What a row that goes wrong is taken to lose, where none shows it: the most it can, or as much as a guess does."""
    if limits := metric.limits(refits.n_classes):
        return limits[1] - limits[0]
    with np.errstate(all="ignore"):
        guess = best_constant(metric, Rows(refits.y, weights, np.arange(len(weights))), refits.n_classes or 0)[1]
    return abs(guess) if 0 < abs(guess) < np.inf else 1.0


def _unseen(values: Floats, confidence: float, weights: Floats | None, groups: Array | None) -> float:
    return unseen_share(summarise_mean(values, weights=weights, groups=groups).degrees_of_freedom + 1, confidence)


def _with_room(estimate: Estimate, unseen: float, scale: float) -> Estimate:
    """The jackknife magnifies rounding, which must not pass for spread."""
    flat = estimate.high - estimate.low < JACKKNIFE_ROUNDING * max(scale, abs(estimate.value))
    return with_width(Estimate(*[estimate.value] * 3), unseen, scale) if flat else estimate


def _estimates(
    loss: RowLoss,
    rows: RowParts,
    margins: dict[str, Margins],
    confidence: float,
    weights: Floats | None,
    groups: Array | None,
    limits: tuple[float, float] | None,
    scale: float,
) -> tuple[dict[str, Estimate], dict[str, Estimate]]:
    """Each part, and its share of the error."""
    terms = {name: values for name, values in vars(rows).items() if values is not None}
    parts: dict[str, Estimate] = {}
    shares: dict[str, Estimate] = {}
    least, most = limits or (0.0, np.inf)
    unseen = _unseen(rows.error, confidence, weights, groups)
    convex = loss.average == "mean"
    for name, values in terms.items():
        is_loss = name in ("error", "noise") or (name == "bias" and rows.noise is None)
        part = mean_estimate(values, confidence, weights=weights, groups=groups)
        if limits and is_loss:
            rate = rate_estimate((values - least) / scale, confidence, weights=weights, groups=groups)
            low, high = least + scale * rate.low, least + scale * rate.high
            part = Estimate(part.value, min(low, part.value), max(high, part.value))
        refits = margins.get(name, Margins(0, 0))
        part = _with_room(widened(part, refits), unseen, scale)
        if loss.never_negative and is_loss:
            part = clamped(part, least, most)
        elif loss.never_negative:
            part = clamped(part, least - most if name == "variance" else 0, most - least)
        if name == "error":
            parts[name] = part
            continue
        # Under a convex loss and a mean, no part is negative, so none exceeds the error.
        error = parts["error"]
        parts[name] = part = clamped(part, 0, error.high) if convex else part
        if error.value > 0:
            share = part.value / error.value
            linear = share + (values - share * rows.error) / error.value
            spread = mean_estimate(linear, confidence, weights=weights, groups=groups)
            if name == "noise":
                refits = Margins(share * margins["error"].above, share * margins["error"].below)
            spread = widened(spread, Margins(refits.below / error.value, refits.above / error.value))
            estimate = _with_room(Estimate(share, min(spread.low, share), max(spread.high, share)), unseen, 1.0)
            shares[name] = clamped(estimate, 0, 1) if convex else estimate
    return parts, shares


def _notes(
    metric: SplitMetric, loss: RowLoss, refits: Refits, parts: dict[str, Estimate], n_units: int
) -> Iterator[str]:
    n_refits, n_rows = refits.predictions.shape[:2]
    if metric.score_title:
        yield f"The error is 1 − {metric.score_title}, so lower is better."
    if loss.average == "median" and metric.basis is metric:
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
        yield "The bias is negative by chance, since the noise is measured on the same targets."
    if n_refits < FEW_REFITS:
        yield f"With only {n_refits} refits the intervals are rough. Use at least {FEW_REFITS}."
    if n_clipped := loss.count_clipped(refits.predictions):
        yield str(loss.clipping_note(n_clipped, n_refits * n_rows))
    if loss.average == "mean" and not loss.bregman:
        depends = "does not depend" if loss.label_free_variance else "depends"
        yield f"Under the {loss.name} loss the variance term {depends} on the label."
    if loss.average != "mean":
        yield (
            f"Under the {metric.name} loss the parts are signed effects. The average of {n_refits} refits still "
            "varies, which leaves some variance in the bias; the intervals allow for it."
        )
        if parts["variance"].value < 0:
            yield "The variance is negative: where the average model is wrong, a refit that strays is sometimes right."
