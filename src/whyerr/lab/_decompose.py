"""The true noise, bias and variance of any model on a known problem."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np

from whyerr._analysis.provenance import describe_run
from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.files import StrPath
from whyerr._core.losses import Loss
from whyerr._core.wording import number
from whyerr._engine import Schedule
from whyerr._math.splits.decomposition import (
    Margins,
    RowTerms,
    margins_of,
    refit_margins,
    row_terms,
    widened,
)
from whyerr._math.stats.intervals import clamped, mean_estimate
from whyerr._results.codec import FrozenMapping
from whyerr._results.decomposition import Decomposition
from whyerr.lab._refits import fresh_keys, refit, with_choice
from whyerr.lab._truth import N_TEST, Truth

FEW_FITS = 20
# A mean excess risk of this many medians signals a heavy tail.
LOPSIDED = 2


class Parts(NamedTuple):
    """The split at each point and in total, what more refits could change, and each refit's own risk."""

    terms: RowTerms
    totals: dict[str, Estimate]
    margins: dict[str, Margins]
    risks: Floats


def decompose(
    problem: Any,
    model: Any,
    n: int,
    *,
    n_fits: int = 200,
    loss: str | Loss = "auto",
    choose: str | None = None,
    n_test: int = N_TEST,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Decomposition:
    """Split the expected risk of `model`, trained on n rows of `problem`, by refitting it on `n_fits` fresh samples.

    Noise is the best predictor's risk, bias is what the average fit adds to it, and variance is the rest. The intervals
    allow for the finite number of fits, and for the quadrature or the `n_test` Monte Carlo rows. `choose` picks a
    `Polynomial`'s order on each sample, up to its own: by "training" loss, leave-one-out "validation" or true "risk".

    With R the risk, f* the best predictor, f a refit and f̄ the centroid of the refits:

        noise = R(f*)    bias = R(f̄) − R(f*)    variance = E R(f) − R(f̄)

    Returns
    -------
    Decomposition
        The `error`, `noise`, `bias` and `variance` with their intervals, and their `shares`.

    Examples
    --------
    >>> from whyerr import lab
    >>> result = lab.decompose(lab.sine(noise=0.5), lab.Polynomial(1), 100, n_fits=20)
    >>> round(result.noise.value, 2), round(result.bias.value, 1)
    (0.25, 0.2)
    """
    confidence, truth = check_confidence(confidence), Truth(problem, loss, n_test, random_state)
    keys = fresh_keys(truth, n, n_fits)
    schedule = Schedule(n_jobs=n_jobs, progress=progress, client=client, checkpoint=checkpoint)
    fits, remarks = refit(truth, {"model": with_choice(model, choose, truth)}, keys, schedule)
    parts = split(truth, fits["model"], confidence)
    run = describe_run(model, None, truth.seed, problem=problem, loss=truth.loss.name, choose=choose, refits=len(keys))
    return Decomposition(
        error=parts.totals["error"],
        noise=parts.totals.get("noise"),
        bias=parts.totals["bias"],
        variance=parts.totals["variance"],
        shares=FrozenMapping(shares_of(parts.totals, convex=truth.loss.average == "mean")),
        loss=str(truth.loss.name),
        confidence=confidence,
        n_refits=len(keys),
        n_rows=int(n),
        rows=None,
        notes=(*notes_on(truth, fits["model"], parts, choose), *remarks),
        run=replace(run, n_rows=int(n), n_columns=truth.X.shape[1]),
    )


def split(truth: Truth, predictions: Array, confidence: float) -> Parts:
    with np.errstate(over="ignore", invalid="ignore"):
        terms = row_terms(truth.loss, predictions, truth.risk, truth.best)
    totals = {
        name: truth.estimate(values, confidence) for name, values in terms._asdict().items() if values is not None
    }
    points, weights = truth.rough_points()
    margins = refit_margins(truth.loss, predictions[:, points], truth.risk_at(points), confidence, weights)
    risks = np.array([truth.mean(truth.risk(each)) for each in predictions])
    margins["error"] = margins_of(mean_estimate(risks, confidence))
    for name, reach in margins.items():
        signed = name == "variance" and truth.loss.average != "mean"
        totals[name] = clamped(widened(totals[name], reach), -np.inf if signed else 0)
    # No true bias is negative, so an estimate below zero must not rule zero out.
    totals["bias"] = replace(totals["bias"], high=max(totals["bias"].high, 0))
    if "noise" in totals:
        totals["error"] = clamped(totals["error"], totals["noise"].low)
    return Parts(terms, totals, margins, risks)


def shares_of(totals: dict[str, Estimate], *, convex: bool) -> dict[str, Estimate]:
    """Each part over the error, from its ends against the opposite ends of the other parts."""
    error, shares = totals["error"], {}
    parts = {name: part for name, part in totals.items() if name != "error"}
    for name, part in parts.items() if error.value > 0 else ():
        others = [each for other, each in parts.items() if other != name]
        rests = sum(each.low for each in others), sum(each.high for each in others)
        ends = [own / (own + rest) for own in (part.low, part.high) for rest in rests if own + rest > 0]
        share = part.value / error.value
        estimate = Estimate(share, min([share, *ends]), max([share, *ends]))
        shares[name] = clamped(estimate, 0, 1) if convex else estimate
    return shares


def notes_on(truth: Truth, predictions: Array, parts: Parts, choose: str | None) -> Iterator[str]:
    loss, n_fits = truth.loss, len(predictions)
    over = "quadrature" if truth.by_quadrature else f"Monte Carlo over {len(truth.X):,} new rows"
    yield f"Each fit had a fresh sample, and its risk comes from {over}."
    if n_fits < FEW_FITS:
        yield f"With only {n_fits} fits the intervals are rough. Use at least {FEW_FITS}."
    excess = parts.risks - (parts.totals["noise"].value if "noise" in parts.totals else 0)
    if not truth.loss.rate and excess.min() >= 0 and excess.mean() > max(LOPSIDED * np.median(excess), 1e-20):
        yield (
            f"The typical fit's excess risk is only {number(np.median(excess))}, so rare samples rule the mean: it may "
            "be far larger than its interval says, or infinite."
        )
    if truth.best is None:
        yield f"The best prediction under the {loss.name} loss is unknown here, so the bias includes the noise."
    if parts.totals["bias"].value < 0:
        yield "The bias is below zero by chance: it is too small to measure with this many fits and points."
    if loss.average != "mean":
        yield f"Under the {loss.name} loss the parts are signed effects, so the variance can be negative."
    if n_clipped := loss.count_clipped(predictions):
        yield loss.clipping_note(n_clipped, n_fits * len(truth.X))
    if choose == "risk":
        yield "Choosing the order by true risk is an oracle: no learner that sees only its sample can expect as much."
