"""What a fitted model's score can honestly claim about new rows.

Which bounds are tried never depends on the losses, and they share δ.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import get_scorer_names

from whyerr._checks import gate
from whyerr._core.arrays import Array, Floats, Indices, finite_numbers, renumber, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss, RowLoss, SplitMetric, find_metric, get_loss, is_scorer, score_name
from whyerr._core.notes import SHUFFLED_ROWS, Note
from whyerr._core.wording import count, number
from whyerr._data import columns
from whyerr._data.columns import as_groups, index_notes
from whyerr._data.copies import comparable, describe_copies, find_originals
from whyerr._data.encoding import encode_table
from whyerr._data.rows import as_table, split_origin
from whyerr._engine import Dataset
from whyerr._stats import inequalities
from whyerr._stats.capacity import description_length, log_choice_of_class, log_growth
from whyerr._stats.intervals import (
    ROUNDING,
    clamped,
    mean_estimate,
    mean_quantiles,
    summarise_mean,
    unseen_share,
    upper_with_missed,
    with_missed,
    with_width,
)
from whyerr._stats.means import Rows, best_constant
from whyerr._study.provenance import describe_run
from whyerr._trust.capacity import (
    BAGGED_CLASSIFIERS,
    check_fitted,
    has_plain_bags,
    matches_first_tree,
    out_of_bag,
    read_structure,
)
from whyerr._trust.fitted_losses import FittedLosses, GivenPredictions, fitted_losses
from whyerr._trust.held_out import check_held_out
from whyerr._trust.results import Certificate, Method, Outlook

# A claim is projected to samples this many times the present one.
GROWTHS = 2 ** np.arange(25)
Range = tuple[float, float]
UNCHECKED = (
    "From predictions alone, whyerr cannot check that the model never saw these rows, or that they hold no copies."
)


class Claim(NamedTuple):
    """`bounds` has an entry for each of `GROWTHS`; only the first is more than a projection."""

    method: Method
    bounds: list[float]
    notes: tuple[str, ...] = ()


def held_out_claim(losses: Floats, binary: bool, log_inverse_delta: float) -> Claim:
    """For the losses of independent units, scaled to [0, 1]."""
    sizes = len(losses) * GROWTHS
    if binary:
        return Claim(
            "clopper_pearson", [inequalities.binomial_upper(losses.mean(), int(n), log_inverse_delta) for n in sizes]
        )
    bound = inequalities.betting_upper(losses, log_inverse_delta)
    return Claim("betting", [bound, *inequalities.betting_outlook(losses, sizes[1:].astype(float), log_inverse_delta)])


def approximate_claim(losses: Array, log_inverse_delta: float, scale: float, classes: bool) -> Claim:
    """Rows that the sample may have missed are taken to lose `scale`.

    That counts where the losses show no spread, and for `classes`, where a sample may simply hold no mistake. Their
    losses grow slowly with a model's confidence, so their tail is taken to be tame.
    """
    mean, error, skewness, freedom = summarise_mean(losses)
    # The upper end is found as the lower end of the negated losses, since 1 − δ can round to 1.
    uppers = -mean_quantiles(
        math.exp(-log_inverse_delta), -mean, error / GROWTHS**0.5, -skewness / GROWTHS**0.5, (freedom + 1) * GROWTHS - 1
    )
    if not np.all(np.isfinite(uppers)):
        raise InputError(
            "These rows are too few for an approximate bound at this confidence. Give more, or loss_range."
        )
    roomy = upper_with_missed(losses, math.exp(-log_inverse_delta), tame=classes)
    if math.isinf(roomy):
        raise InputError(
            "The losses have too heavy a tail for a bound on their mean: a few rows make up much of their sum, and new "
            "rows may hold far larger ones. Use a milder loss, such as loss='absolute' (--loss), or a model of the "
            "target's logarithm. If no row's loss can leave some range, declare it with loss_range=(low, high) "
            "(--loss-range)."
        )
    note = (
        "This loss has no upper limit, so no sample can prove a bound. The figure leaves room for larger losses than "
        "these rows show, judged from their tail. For a certificate, declare loss_range=(low, high) (--loss-range) "
        "before seeing the losses."
    )
    uppers = uppers + max(roomy - uppers[0], 0) / GROWTHS**0.5
    unseen = -scale * np.expm1(-log_inverse_delta / (len(losses) * GROWTHS))
    if uppers[0] - mean <= ROUNDING * max(scale, abs(mean)):
        uppers = mean + unseen
    elif classes:
        uppers = np.maximum(uppers, unseen)
    return Claim("approximate", np.maximum(uppers, mean).tolist(), (note,))


def training_claim(
    model: Any,
    X: Any,
    scored: FittedLosses,
    losses: Floats,
    grouped: bool,
    log_inverse_delta: float,
    originals: Indices | None,
) -> Claim:
    """For the rows that the model was fitted on. `losses` are those of independent units, scaled to [0, 1]."""
    binary = scored.loss.rate and not grouped
    if binary and has_plain_bags(model):
        return _forest_claim(model, X, scored, log_inverse_delta + math.log(2), originals)
    # New rows may have missing values even if these have none.
    structure = replace(read_structure(model), missing_values=True)
    length = description_length(structure, labels_only=scored.loss.output == "label")
    error, n = float(losses.mean()), len(losses)
    notes = [f"The model takes {number(length)} nats to describe, which the bound must pay for."]
    if type(model) in BAGGED_CLASSIFIERS:
        notes.append(
            "Out-of-bag bounds need zero-one loss, bootstrap=True, and no groups, class weights or row weights."
        )
    if not binary:
        return Claim(
            "occam",
            [inequalities.kl_upper(error, (length + log_inverse_delta) / (n * g)) for g in GROWTHS],
            tuple(notes),
        )
    log_inverse_delta += math.log(2)

    def vapnik(growth: float) -> float:
        labellings = log_growth(structure, 2 * n * growth)
        return inequalities.vapnik_upper(
            error, n * growth, labellings, log_inverse_delta + log_choice_of_class(structure)
        )

    return _tighter_of(
        {"occam": lambda g: inequalities.binomial_upper(error, n * g, length + log_inverse_delta), "vc": vapnik}, notes
    )


def _forest_claim(
    forest: Any, X: Any, scored: FittedLosses, log_inverse_delta: float, originals: Indices | None
) -> Claim:
    if scored.n_classes != len(forest.classes_) or not matches_first_tree(forest, X, scored.y):
        raise InputError(
            "These are not the rows that the forest was fitted on, in the same order, so its out-of-bag rows cannot be "
            "found. Give exactly those rows, or drop trained_on if these are held out."
        )
    measured = out_of_bag(forest, X, scored.y, originals)
    note = (
        "This certifies the vote that the forest's predict takes: the mean of the trees' probabilities. That is the "
        "hard majority vote only where the leaves are pure. A single tree's out-of-bag loss is "
        f"{number(measured.single)}; the bound rests on that, not on the training error."
    )
    return _tighter_of(
        {
            "pac_bayes_first_order": lambda growth: measured.first_order_bound(log_inverse_delta, growth),
            "pac_bayes_tandem": lambda growth: measured.tandem_bound(log_inverse_delta, growth),
        },
        [note],
    )


def _tighter_of(pair: dict[Method, Callable[[float], float]], notes: list[str]) -> Claim:
    """Each of the two must already be at δ/2."""
    curves = {method: [bound(float(growth)) for growth in GROWTHS] for method, bound in pair.items()}
    best = min(curves, key=lambda method: curves[method][0])
    return Claim(best, np.min(list(curves.values()), axis=0).tolist(), tuple(notes))


class ScoreReading(NamedTuple):
    """The claim that follows from one view of which rows are independent, with those units' losses."""

    claim: Claim
    losses: Floats
    baseline: float


def certify(
    fitted_model: Any,
    X: Any,
    y: Any,
    *,
    loss: str | Loss = "auto",
    confidence: float = 0.95,
    trained_on: bool = False,
    X_train: Any = None,
    held_out: bool = False,
    loss_range: Range | None = None,
    groups: Any = None,
    n_tried: int = 1,
    time: Any = None,
    sample_weight: Any = None,
) -> Certificate:
    """An upper bound on the model's mean loss on new rows, which holds with probability `confidence`.

    The rows must be independent draws from the source of the new ones; with `groups`, the groups must be, and the bound
    is on the mean loss of a new group. They are held out unless `trained_on` says that the model was fitted on them.
    `n_tried` is how many models, all fixed beforehand, were compared on them. `time` and `sample_weight` are refused.
    Rows that share a subject are grouped, unless `groups=False`. Rows that depend on each other in time are refused,
    unless `time=False`.

    `loss` may be a scorer that stands for a mean loss, such as "accuracy", or for its root; the bound is on that error.
    Zero-one, Brier and Hamming loss and a `CostLoss` are bounded. Any other needs a `loss_range` that no row can leave,
    or the answer is only approximate, and is refused where the losses have too heavy a tail.

    Copied rows are not counted as fresh evidence. Rows that look like the model's own training rows are refused.
    `X_train`, the rows that it was fitted on, settles that exactly; `held_out=True` vouches that they are new. No bound
    depends on the order of held-out rows.

    Returns
    -------
    Certificate
        The `bound`, such that P(risk ≤ bound) ≥ confidence, with the `observed` loss, the `method` and its
        `assumptions`.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.neighbors import KNeighborsClassifier
    >>> X, y = whyerr.lab.xor().sample(1000)
    >>> model = KNeighborsClassifier().fit(X[:500], y[:500])
    >>> result = whyerr.certify(model, X[500:], y[500:])
    >>> result.observed < result.bound < result.baseline
    True
    """
    _refuse_dependence(time, sample_weight)
    confidence = check_confidence(confidence)
    n_tried, declared = whole_number(n_tried, "n_tried", 1, 1e300), _declared(loss_range)
    if not isinstance(trained_on, bool | np.bool_):
        raise InputError("trained_on must be True or False: whether X and y are the rows that the model was fitted on.")
    if not isinstance(held_out, bool | np.bool_):
        raise InputError("held_out must be True or False: whether you vouch that the model never saw these rows.")
    if trained_on and (held_out or X_train is not None):
        raise InputError(
            "trained_on (--trained-on) says that these are the training rows, but held_out and X_train (--held-out, "
            "--train) are for new ones. Give one or the other."
        )
    check_fitted(fitted_model)
    X, origin = split_origin(X)
    given = fitted_model if isinstance(fitted_model, GivenPredictions) else None
    misaligned, root = given.misaligned if given else index_notes({"X": X, "y": y, "groups": groups}), _root(loss)
    scored = fitted_losses(fitted_model, X, y, certified_loss(loss) if root else loss)
    power = root.exponent if root else 1.0
    n_rows, given_groups, groups = len(scored.y), groups, as_groups(groups, len(scored.y))
    limits, log_inverse_delta = _limits(scored, declared, power), math.log(n_tried) - math.log1p(-confidence)
    if limits is None and trained_on:
        raise InputError(
            f"On training rows, the {scored.loss.name} loss needs limits. Give loss_range=(low, high) (--loss-range)."
        )
    table, classes = as_table(X), scored.n_classes is not None
    groups, precautions = _cleared(fitted_model, table, scored, groups, given_groups, time)
    checked = () if trained_on else check_held_out(fitted_model, table, y, scored, X_train, held_out)

    def read(originals: Indices | None) -> ScoreReading:
        weights, losses = _units(scored.losses, groups, originals)
        baseline = best_constant(scored.loss, Rows(scored.y, weights, np.arange(n_rows)), scored.n_classes or 0)[1]
        if limits is None:
            claim = approximate_claim(losses, log_inverse_delta, _scale(losses, baseline), classes)
            return ScoreReading(claim, losses, baseline)
        low, high = limits
        scaled = np.clip((losses - low) / (high - low), 0, 1)
        if trained_on:
            claim = training_claim(fitted_model, X, scored, scaled, groups is not None, log_inverse_delta, originals)
        else:
            claim = held_out_claim(scaled, scored.loss.rate and groups is None, log_inverse_delta)
        bounds = [low + (high - low) * each for each in claim.bounds]
        return ScoreReading(claim._replace(bounds=bounds), losses, baseline)

    reading, notes = read(None), list[Note | str]()
    if (originals := find_originals(comparable(table), scored.y, groups, however_few=True)) is not None:
        # Whether they are copies or rows that truly recur, the larger bound holds, so δ need not be shared.
        reading = max(read(originals), reading, key=lambda each: each.claim.bounds[0])
        notes.append(
            f"{describe_copies(originals)}. Copies are no fresh evidence, so the bound is the larger of two: with each "
            "counted once, and with the rows as given."
        )
    claim, losses, baseline = reading
    uppers = np.minimum.accumulate(claim.bounds).tolist()
    level = 1 - max((1 - confidence) / n_tried, 1e-15)
    interval = None if limits else _interval(losses, level, _scale(losses, baseline), classes)
    observed, over_rows = float(losses.mean()), float(scored.losses.mean())
    if root:
        uppers = [each**power for each in uppers]
        observed, over_rows, baseline = observed**power, over_rows**power, baseline**power
        interval = interval and Estimate(observed, interval.low**power, interval.high**power)
    if groups is not None and over_rows > uppers[0]:
        notes.append(
            f"The large groups do worse: over all rows the loss is {number(over_rows)}, which is above the bound. The "
            "bound counts each group once, and does not speak for a row picked at random."
        )
    notes += [*claim.notes, *scored.notes, *([UNCHECKED] if given else [])]
    data = Dataset(X=X, y=scored.y, target_name=str(y.name), origin=origin) if origin.source else None
    run = describe_run(fitted_model, data, None, loss_range=declared)
    return Certificate(
        bound=uppers[0],
        observed=observed,
        method=claim.method,
        vacuous=uppers[0] >= baseline,
        baseline=baseline,
        assumptions=_assumptions(groups is not None, bool(trained_on), n_tried, declared),
        loss=str((root or scored.loss).name),
        confidence=confidence,
        n_rows=n_rows,
        n_groups=None if groups is None else len(losses),
        n_tried=n_tried,
        trained_on=bool(trained_on),
        interval=interval,
        outlook=tuple(Outlook(n_rows=n_rows * int(g), bound=upper) for g, upper in zip(GROWTHS, uppers, strict=True)),
        **origin.noted(*precautions, *misaligned, *checked, *notes),
        run=replace(run, n_rows=n_rows, model="given predictions" if given else run.model),
    )


def _cleared(
    model: Any, X: Any, scored: FittedLosses, groups: Indices | None, given_groups: Any, time: Any
) -> tuple[Indices | None, list[Note]]:
    """The independent units, with the gate's precautions. What matters here is whether the losses depend."""
    classes = None if scored.n_classes is None or scored.y.ndim > 1 else np.arange(scored.n_classes)
    data, table = Dataset(X=X, y=scored.y, classes=classes, groups=groups), encode_table(X, read_text=False)
    findings = gate.examine([model], data, table, groups=given_groups, time=time, fitted=True, losses=scored.losses)
    if findings.clock is not None:
        raise InputError(
            f"{gate.depend_in_time(findings.clock)}, and a bound needs independent rows. Give stretches of time that "
            "are long enough to be independent as groups= (--group), or use diagnose for an estimate. "
            f"{SHUFFLED_ROWS}"
        )
    return groups if findings.groups is None else findings.groups, gate.precautions(replace(findings, copies=None))


def _root(loss: Any) -> SplitMetric | None:
    """The metric, if it is the root of a mean loss: the root of a bound on that mean is a bound on it.

    Raises `InputError` for a score that is no function of one mean over rows.
    """
    metric = find_metric(loss)
    if metric.per_row if metric else not is_scorer(loss) and loss not in get_scorer_names():
        return None
    if metric is not None and metric.exponent != 1:
        return metric
    name = metric.name if metric else loss if isinstance(loss, str) else score_name(loss)
    raise InputError(
        f"A certificate needs a mean over rows, and {name!r} is not known to be one. For classes use 'accuracy', "
        "'neg_brier_score' or a CostLoss, and for numbers 'rmse' or 'absolute'. diagnose gives this score an "
        "approximate interval."
    )


def certified_loss(loss: Any) -> RowLoss:
    """The loss whose mean is bounded, for any `loss=` but "auto"."""
    root = _root(loss)
    return get_loss(root.basis if root else loss)


def _units(losses: Floats, groups: Indices | None, originals: Indices | None) -> tuple[Floats, Floats]:
    """Each row's weight, and each independent unit's loss. A copy counts only within its original's group."""
    units = np.arange(len(losses)) if groups is None else groups
    kept = np.ones(len(losses), bool) if originals is None else units == units[originals]
    units, weights = renumber(units[kept]), np.zeros(len(losses))
    weights[kept] = 1 / np.bincount(units)[units]
    return weights, np.bincount(units, (weights * losses)[kept]).astype(float)


def _scale(losses: Floats, baseline: float) -> float:
    """What a row that goes wrong is taken to lose, where no row shows it."""
    return abs(baseline) or float(np.abs(losses).mean()) or 1.0


def _interval(losses: Floats, confidence: float, scale: float, classes: bool) -> Estimate:
    share = unseen_share(len(losses), confidence)
    interval = with_width(
        with_missed(mean_estimate(losses, confidence), losses, confidence, tame=classes), share, scale
    )
    interval = replace(interval, high=max(interval.high, share * scale)) if classes else interval
    return clamped(interval, 0) if losses.min() >= 0 else interval


def _refuse_dependence(time: Any, sample_weight: Any) -> None:
    if columns.declared(time) is not None:
        raise InputError(
            "certify takes no time order: its bounds need independent rows, and cannot speak for a later period. "
            "Use diagnose(time=...) for an estimate."
        )
    if sample_weight is not None:
        raise InputError(
            "certify takes no weights: its bounds need rows drawn as the new ones will be. "
            "Use mean_interval(losses, sample_weight=...) for an approximate interval."
        )


def _declared(loss_range: Any) -> Range | None:
    if loss_range is None:
        return None
    ends = finite_numbers(loss_range, "loss_range")
    if ends.shape != (2,) or not 0 < float(ends[1]) - float(ends[0]) < math.inf:
        raise InputError(f"loss_range must be (low, high) with low below high, such as (0, 25); got {loss_range!r}.")
    return float(ends[0]), float(ends[1])


def _limits(scored: FittedLosses, declared: Range | None, power: float) -> Range | None:
    """`declared` is in the metric's units, which are those of the loss to this `power`."""
    natural = scored.loss.limits(scored.n_classes)
    if declared is None:
        return natural
    losses = scored.losses**power
    outside = np.flatnonzero((losses < declared[0]) | (losses > declared[1]))
    if outside.size:
        raise InputError(
            f"The loss leaves loss_range {declared} in {count(outside.size, 'row')} (first, row {outside[0]}: "
            f"{losses[outside[0]]:g}). Declare a range that no row can leave, or leave it out."
        )
    if power != 1:
        with np.errstate(over="ignore"):
            return _declared(np.maximum(declared, 0) ** (1 / power))
    return natural if scored.loss.rate else declared


def _assumptions(grouped: bool, trained_on: bool, n_tried: int, declared: Range | None) -> str:
    units = "groups" if grouped else "rows"
    clauses = [f"The {units} are independent draws from the same source as the new ones"]
    if trained_on:
        clauses.append("the features and the kind of model were chosen without looking at them")
    else:
        clauses.append("the model was not trained on them")
    if n_tried > 1:
        clauses.append(f"it is one of at most {n_tried:,} tried on them, all settled beforehand")
    else:
        clauses.append("it was not picked from several for its result on them")
    if declared is not None:
        clauses.append(f"no row's loss can fall outside {declared[0]:g} to {declared[1]:g}")
    return ", ".join(clauses[:-1]) + f", and {clauses[-1]}."
