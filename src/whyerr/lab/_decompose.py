"""The true noise, bias and variance of any model on a known problem."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from whyerr._core.arrays import Array, Floats, finite_numbers, finite_vector, real_number, whole_number
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.files import StrPath
from whyerr._core.losses import Loss
from whyerr._core.wording import number
from whyerr._decompose.results import Decomposition, RowParts
from whyerr._engine import Engine, Job, Key, Schedule, Split, Task
from whyerr._report.codec import FrozenMapping
from whyerr._stats.decomposition import Margins, RowTerms, margins_of, refit_margins, row_terms, widened
from whyerr._stats.intervals import clamped, mean_estimate
from whyerr._study.provenance import describe_run
from whyerr.lab._polynomial import CHOICES, ChosenOrder, Polynomial
from whyerr.lab._truth import N_TEST, TRAIN, Truth, draw

MOST_PREDICTIONS = 150_000_000
FEWEST_FITS = 3

FEW_FITS = 20
# A mean excess risk of this many medians signals a heavy tail.
LOPSIDED = 2
MOST_ROWS = 2000  # for a smoother's matrix


@dataclass(frozen=True, eq=False)
class FreshSamples:
    """A key is (purpose, rows, number). `with_training` puts the training rows after the test points."""

    problem: Any
    seed: int
    X_test: Floats
    classify: bool
    with_training: bool = False

    def split(self, sample: Key) -> Split:
        X, y = draw(self.problem, self.size(sample), self.seed, *sample)
        X_test = np.vstack([self.X_test, X]) if self.with_training else self.X_test.copy()
        return Split(X=X, y=y.astype(np.intp) if self.classify else y, X_test=X_test)

    def size(self, sample: Key) -> int:
        return sample[1]


@dataclass(frozen=True, eq=False)
class FixedInputs:
    """Sample (i,) fits the i-th row of `targets` at the inputs `X`, and predicts there."""

    X: Floats
    targets: Array

    def split(self, sample: Key) -> Split:
        return Split(X=self.X.copy(), y=self.targets[sample[0]].copy(), X_test=self.X.copy())

    def size(self, sample: Key) -> int:
        return len(self.X)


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
    settings = {"problem": problem, "loss": truth.loss.name, "choose": choose, "refits": len(keys)}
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
        run=describe_run(model, (int(n), truth.X.shape[1]), truth.seed, **settings),
    )


def decompose_smoother(
    model: Any, X: ArrayLike, truth: ArrayLike, *, noise: float, n_jobs: int | None = -1
) -> Decomposition:
    """The exact split of the squared error at fixed inputs X, where y is `truth` plus fresh noise of that deviation.

    The model must predict S · y for a matrix S, as least squares, ridge and nearest neighbours do. The bias at the rows
    is then S · truth − truth, and the variance is noise² times each row's sum of squares in S.

    Examples
    --------
    >>> from whyerr import lab
    >>> X, _ = lab.sine().sample(20)
    >>> result = lab.decompose_smoother(lab.Polynomial(1), X, 3 * X[:, 0], noise=1.0)
    >>> round(result.variance.value, 6)  # Two parameters over 20 rows.
    0.1
    """
    X, truth, variance = finite_numbers(X, "X"), finite_vector(truth, "truth"), real_number(noise, "noise", 0) ** 2
    if X.ndim != 2 or len(X) != len(truth):
        raise InputError(f"X must be rows × features, a row for each of {len(truth):,} true values; got {X.shape}.")
    if len(X) > MOST_ROWS:
        raise InputError(f"This takes a fit for each row, so the limit is {MOST_ROWS:,} rows; got {len(X):,}.")
    matrix = smoother_matrix(model, X, n_jobs)
    terms = {
        "noise": np.full(len(X), variance),
        "bias": (matrix @ truth - truth) ** 2,
        "variance": variance * np.sum(matrix**2, axis=1),
    }
    terms["error"] = terms["noise"] + terms["bias"] + terms["variance"]
    totals = {name: Estimate(*[values.mean()] * 3) for name, values in terms.items()}
    freedom = float(np.trace(matrix))
    train_error = totals["error"].value - 2 * variance * freedom / len(X)
    return Decomposition(
        error=totals["error"],
        noise=totals["noise"],
        bias=totals["bias"],
        variance=totals["variance"],
        shares=FrozenMapping(shares_of(totals, convex=True)),
        loss="squared",
        confidence=1.0,
        n_refits=len(X) + 1,
        n_rows=len(X),
        rows=RowParts(**terms),
        notes=(
            "The inputs are fixed and only the noise is redrawn, so these figures are exact.",
            f"With {number(freedom)} degrees of freedom, the expected training error is {number(train_error)}.",
        ),
        run=describe_run(model, X.shape, None, noise=noise),
    )


def fresh_keys(truth: Truth, n: int, n_fits: int) -> list[Key]:
    n, n_fits = whole_number(n, "n", 1), whole_number(n_fits, "n_fits", FEWEST_FITS)
    if n_fits * truth.mean_of_y.size > MOST_PREDICTIONS:
        raise InputError(
            f"{n_fits:,} fits at {len(truth.X):,} points make too many predictions to hold. "
            f"Use at most n_fits={MOST_PREDICTIONS // truth.mean_of_y.size:,}."
        )
    return [(TRAIN, n, number) for number in range(n_fits)]


def refit(
    truth: Truth,
    models: Mapping[str, Any],
    keys: Sequence[Key],
    schedule: Schedule,
    *,
    stages: tuple[str, Sequence[Any]] | None = None,
    extract: Callable[[Any, Any], Any] | None = None,
    with_training: bool = False,
) -> tuple[dict[str, Array], tuple[str, ...]]:
    """Each model's predictions at the truth's points, stacked over the same samples, and the engine's notes."""
    source = FreshSamples(truth.problem, truth.seed, truth.X, truth.classes is not None, with_training)
    jobs = {
        name: Job(model, source, truth.loss.output, truth.classes, stages=stages, extract=extract)
        for name, model in models.items()
    }
    with Engine(jobs, seed=truth.seed, schedule=schedule) as engine:
        fits = engine.run(Task(name, key) for name in jobs for key in keys)
        notes = tuple(map(str, engine.notes))
        return {name: np.stack([fits[Task(name, key)].predictions for key in keys]) for name in jobs}, notes


def with_choice(model: Any, choose: str | None, truth: Truth) -> Any:
    """The model itself, or one that first chooses its order."""
    if choose is None:
        return model
    if choose not in CHOICES:
        raise unknown_name("way to choose the order", choose, CHOICES)
    if not isinstance(model, Polynomial):
        raise InputError("choose picks the order of a lab.Polynomial. Tune any other model with GridSearchCV.")
    # A factory, so that the truth is not copied for each fit.
    return partial(ChosenOrder, model, choose, truth.risk_of if choose == "risk" else None)


def split(truth: Truth, predictions: Array, confidence: float) -> Parts:
    with np.errstate(over="ignore", invalid="ignore"):
        terms = row_terms(truth.loss, predictions, truth.risk, truth.best)
    totals = {
        name: truth.estimate(values, confidence) for name, values in terms._asdict().items() if values is not None
    }
    points, weights = truth.rough_points()
    margins = refit_margins(truth.loss, predictions[:, points], truth.risk_at(points), confidence, weights)
    risks = truth.total_risks(predictions)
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
        ends = [end / (end + rest) for end in (part.low, part.high) for rest in rests if end + rest > 0]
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
        yield str(loss.clipping_note(n_clipped, n_fits * len(truth.X)))
    if choose == "risk":
        yield "Choosing the order by true risk is an oracle: no learner that sees only its sample can expect as much."


def smoother_matrix(model: Any, X: Floats, n_jobs: int | None) -> Floats:
    """The S with predictions S · y at the training inputs, from a fit to each unit vector."""
    probe = np.random.default_rng(0).standard_normal(len(X))
    job = Job(model, FixedInputs(X, np.vstack([probe, np.eye(len(X))])), "value")
    with Engine({"model": job}, schedule=Schedule(n_jobs=n_jobs)) as engine:
        fits = engine.run(Task("model", (row,)) for row in range(len(X) + 1))
    of_probe, *columns = (fit.predictions for fit in fits.values())
    matrix = np.column_stack(columns)
    if not np.allclose(matrix @ probe, of_probe, rtol=0, atol=1e-6):
        raise InputError("The model's predictions are not a fixed linear function of y. Use lab.decompose for it.")
    return matrix
