"""How does one setting trade bias for variance?"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from numbers import Integral
from typing import Any, Literal

import numpy as np
from scipy.special import stdtrit

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import FitError, InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._core.wording import Private, count, joined, number, numbered, shared, with_reason
from whyerr._diagnose.caveats import caveats
from whyerr._diagnose.inference.assessment import Assessment, around, assess
from whyerr._diagnose.inference.regression import N_DRAWS
from whyerr._engine import Engine, can_stage, check_model
from whyerr._engine.fit.cloning import unfitted
from whyerr._engine.fit.models import model_name
from whyerr._improve.results import CurveShape, Sweep
from whyerr._learners.families import BoundParam, bound_params, full_name, size_of, with_settings
from whyerr._libraries.family import Scale, Shape, magnitude
from whyerr._stats.differences import Difference, added_to_difference, added_variance, measure_pick
from whyerr._stats.means import MeanLoss, Rows
from whyerr._study.evidence import Design, Evidence
from whyerr._study.options import Effort, model_and_options
from whyerr._study.provenance import setting_text
from whyerr._study.study import Study

MOST_VALUES = 500
MATERIAL = 0.01  # of the lower error
FAR_WORSE = 1.5

INTERPOLATES_BELOW = 1e-3  # training error over the least held-out error
ROUNDING = 1e-12
MOST_VALUES_NAMED = 6


@dataclass(frozen=True, eq=False)
class SweepPlan:
    """`places` gives each value's job and its stage in that job. `bound` is None for a setting of no known family."""

    key: str
    values: list[Any]
    bound: BoundParam | None
    places: list[tuple[str, int | None]]


def plan_sweep(model: Any, param: Any, values: Any, study: Study) -> SweepPlan:
    """Adds the jobs to the study."""
    template = unfitted(check_model(model))
    key, bound = _setting(template, param)
    values = _default_values(template, key, bound, study.design.shape) if values is None else _checked(values)
    models = [with_settings(template, {key: value}) for value in values]
    places: list[tuple[str, int | None]] = [(f"value {i}", None) for i in range(len(values))]
    if can_stage(template, key):
        for batch in _batches(key, values, study.design):
            name = f"values from {batch[0]}"
            study.add(name, template, optional=True, stages=(key, [values[i] for i in batch]))
            for stage, i in enumerate(batch):
                places[i] = name, stage
    else:
        for (name, _), changed in zip(places, models, strict=True):
            study.add(name, changed, optional=True)
    return SweepPlan(key, values, bound, places)


def _setting(model: Any, param: Any) -> tuple[str, BoundParam | None]:
    known = bound_params(model)
    if param is None:
        if not known:
            raise InputError(
                f"No main setting is known for {model_name(model)}. Name one with param= (--param), or try "
                "remedies, which needs none."
            )
        return known[0].key, known[0]
    if not isinstance(param, str):
        raise InputError(f"param must be the name of one setting, such as 'max_depth'; got {param!r}.")
    key = full_name(model, param)
    return key, next((bound for bound in known if bound.key == key), None)


def _default_values(model: Any, key: str, bound: BoundParam | None, shape: Shape) -> list[Any]:
    current = model.get_params().get(key)
    if bound is not None:
        values = bound.sweep(shape)
    elif key.endswith("max_depth") and size_of(key, current) == np.inf:
        values = [1, 2, 3, 4, 6, 8, 12, current]
    elif isinstance(current, bool):
        values = [False, True]
    elif 0 < magnitude(current) < np.inf:
        around = Scale(key, "complexity", factor=3, whole=not isinstance(current, float), reach=(-3, 2))
        values = [value for value in around.sweep(current, shape) if _is_accepted(model, key, value)]
    else:
        values = []
    if len(values) < 2:
        raise InputError(f"No range is known for {key}, which is now {current!r}. Give values= (--values).")
    return values


def _is_accepted(model: Any, key: str, value: Any) -> bool:
    try:
        with_settings(model, {key: value})
    except InputError:
        return False
    return True


def _checked(given: Any) -> list[Any]:
    if isinstance(given, str | bytes | dict | set) or not isinstance(given, Iterable) or np.isscalar(given):
        raise InputError(f"values must be a list, such as [1, 2, 4, 8]; got {given!r}.")
    values = [value.item() if isinstance(value, np.generic) else value for value in islice(given, MOST_VALUES + 1)]
    if not 2 <= len(values) <= MOST_VALUES:
        got = len(values) if len(values) < 2 else "more"
        raise InputError(f"A sweep takes from 2 to {MOST_VALUES} values; got {got}. For one model, use diagnose.")
    plain = [repr(value) for value in values if isinstance(value, str | int | float | tuple | None)]
    if repeated := [each for each in plain if plain.count(each) > 1]:
        raise InputError(f"values holds {repeated[0]} more than once. Give each value once.")
    return values


def _batches(key: str, values: list[Any], design: Design) -> list[list[int]]:
    """Values that can share a fit. A k too large for a small sample must not take the smaller values down with it."""
    if not key.endswith("n_neighbors"):
        return [list(range(len(values)))]
    subsamples, fewest = design.subsamples, dict[int, int]()
    for sample in (sample for fold in range(subsamples.n_folds) for sample in subsamples.keys(fold)):
        fewest[sample.rung] = min(len(subsamples.train(sample)), fewest.get(sample.rung, design.data.n_rows))
    rungs = [sum(isinstance(k, Integral) and int(k) <= rows for rows in fewest.values()) for k in values]
    return [[i for i, rung in enumerate(rungs) if rung == each] for each in dict.fromkeys(rungs)]


def shared_noise(best: Assessment, least_error: float, confidence: float) -> Estimate:
    """The noise as the best model's diagnosis has it, and no more than its error less its variance."""
    noise = best.parts(confidence)["noise"]
    variance = max(float(np.median(best.top_variance_shares)), 0)
    value = min(noise.value, least_error * (1 - variance))
    return Estimate(value, min(noise.low, value), noise.high)


def split_error(
    assessment: Assessment, error: Estimate, noise: Estimate, confidence: float
) -> tuple[Estimate, Estimate]:
    """The bias and the variance. Their values add up to the error less the noise."""
    posterior, rng = assessment.posterior, np.random.default_rng(0)
    if error.value == 0:
        return Estimate(0, 0, error.high), Estimate(0, 0, error.high)
    level = posterior.error / np.median(posterior.error) * error.value
    if not assessment.posterior.variance_measured:
        room = max(min(error.value, _most_without_variance(assessment)) - noise.value, 0)
        bias = rng.random(N_DRAWS) * room
        variance = np.maximum(level * (1 - noise.value / error.value) - bias, 0)
        bias = np.maximum(bias + (noise.high - noise.low) / 4 * rng.standard_normal(N_DRAWS), 0)
    else:
        variance, bias = assessment.top_variance_shares * level, posterior.bias_share * level
    reducible = error.value - noise.value
    variance_value = min(float(np.median(variance)), reducible)
    bias_value = reducible - variance_value
    return _moved(bias, bias_value, confidence), around(variance_value, variance, confidence)


def _moved(draws: Floats, value: float, confidence: float) -> Estimate:
    """An interval that holds both what the model's own diagnosis allows and the same spread around `value`."""
    alone = around(float(np.median(draws)), draws, confidence)
    shift = value - alone.value
    return Estimate(value, min(max(alone.low + min(shift, 0), 0), value), alone.high + max(shift, 0))


def _most_without_variance(assessment: Assessment) -> float:
    """Next to a peak, the variance cannot be read off smaller samples. But the bias is no more than theirs."""
    bounds = [np.inf]
    for i, rung in enumerate(assessment.rungs[1:], start=1):
        shares = assessment.variance_shares(i)
        least = 0.0 if shares is None else max(float(np.quantile(shares, 0.1)), 0)
        bounds.append(MeanLoss.of(rung.losses, assessment.rows, rate=False).mean * (1 - least))
    return min(bounds)


def measurably_worse(losses: Floats, rows: Rows, added: Floats, tail: float, *, of_rows: bool) -> Array:
    """[i, j] says that model i errs more than model j, by a paired test at this one-sided level.

    `added` is each model's `added_variance`. Near an interpolation peak a few huge losses swamp any standard error. So
    where the values are `of_rows`, a far larger error also counts if the logarithms of the losses confirm it.
    """
    means, worse = _paired_tests(losses, rows, added, tail)
    worse &= means[:, None] > means + MATERIAL * np.abs(means)
    if of_rows and means.min() > 0:
        in_logs = _paired_tests(np.log(np.maximum(losses, 0) / means.min() + 1), rows, added + np.inf, tail)[1]
        worse |= in_logs & (means[:, None] > FAR_WORSE * means)
    return worse


def _paired_tests(losses: Floats, rows: Rows, added: Floats, tail: float) -> tuple[Floats, Array]:
    means, influence = (np.array(part) for part in zip(*map(rows.mean, losses), strict=True))
    variances = np.array([np.sum((influence - row) ** 2, axis=1) for row in influence])
    errors = np.sqrt(variances + np.vectorize(added_to_difference)(variances, added[:, None] + added))
    return means, means[:, None] - means > -stdtrit(rows.freedom(losses[0]), tail) * errors


def shape_of(worse: Array, likely: Array, *, ordered: bool) -> CurveShape:
    """From `measurably_worse`, with the models in the order of the curve. A peak needs a truly `ordered` setting.

    `worse` allows for the number of comparisons, and `likely` does not. Once one arm of a U is sure, only its other
    end remains to be tested, and that is a single comparison.
    """
    earlier = np.tri(len(worse), k=-1, dtype=bool)
    above_earlier, above_later = (worse & earlier).any(axis=1), (worse & earlier.T).any(axis=1)
    below_earlier, below_later = (worse.T & earlier).any(axis=1), (worse.T & earlier.T).any(axis=1)
    if ordered and (above_earlier & above_later).any():
        return "double_descent"
    if (below_earlier & (below_later | likely[-1])).any() or (below_later & likely[0]).any():
        return "u"
    falls, rises = int((worse & earlier.T).sum()), int((worse & earlier).sum())
    return "flat" if not falls + rises else "falling" if falls >= rises else "rising"


def sweep(
    model: Any,
    X: Any,
    y: Any,
    *,
    param: str | None = None,
    values: Sequence[Any] | None = None,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    cv: Any = None,
    chosen: Any = None,
    second_labels: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    references: Any = None,
    reference_features: Any = None,
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Sweep:
    """Trace the error, and its parts, along one setting of a model.

    It estimates the expected loss on new rows at each value, for training samples of the largest size that was fitted
    (`.n_rows`, a little less than the table). Nothing is extended to other sizes, since the peak of a double descent
    moves with the size. All values share their training samples, test rows, seeds and noise floor.

    Parameters
    ----------
    param : the setting, by its short name (`max_depth`) or its full one (`model__max_depth`). By default, the model's
        main complexity setting.
    values : from 2 to 500 values to try. By default, a range that suits the setting and the table.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    Sweep
        The `error` and its parts at each of the `values`, the `best` value, and the `shape` of the curve.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.tree import DecisionTreeRegressor
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> result = whyerr.sweep(DecisionTreeRegressor(), X, y, param="max_depth", values=[1, 4], effort="quick")
    >>> result.best, len(result.error)
    (4, 2)
    """
    model, options = model_and_options(locals())
    with Study(model, X, y, options) as study:
        study.refuse_unused()
        design, plan = study.design, plan_sweep(model, param, values, study)
        # One fit of each value first, so that a value which cannot be fitted is refused at once.
        study.fit(task for name, _ in plan.places for task in study.tasks(name, 0, top_only=True))
        kept = _fitted(plan, study.engine, strict=values is not None)
        study.run(list(dict.fromkeys(plan.places[i][0] for i in kept)))
    kept = _fitted(plan, study.engine, strict=values is not None)
    swept, evidences = [plan.values[i] for i in kept], [study.evidence(*plan.places[i]) for i in kept]
    assessments = [assess(evidence) for evidence in evidences]

    rows = assessments[0].rows
    losses = np.array([assessment.rungs[0].losses for assessment in assessments])
    if all(assessment.flawless for assessment in assessments):
        losses *= 0  # Rounding errors differ measurably, and mean nothing.
    instability = [
        added_variance(Difference.of(value_losses, rows).row_variance, each.variance_share)
        for value_losses, each in zip(losses, assessments, strict=True)
    ]
    errors = [_error(*each, rows) for each in zip(evidences, losses, instability, strict=True)]
    train_errors = [evidence.train_error() for evidence in evidences]
    sizes = np.array([size_of(plan.key, value) for value in swept])
    order, ordered = _order(sizes, train_errors)
    stiffest_first = _stiffest_first(plan, sizes, train_errors, order, ordered)
    least = min(error.value for error in errors)
    best = next(i for i in stiffest_first if errors[i].value == least)

    differences = [
        Difference.of(value_losses - losses[best], rows).with_fold_dependence(unsteady + instability[best])
        for value_losses, unsteady in zip(losses, instability, strict=True)
    ]
    tail = (1 - confidence) / 2
    worse, likely = (
        measurably_worse(losses, rows, np.array(instability), tail / n, of_rows=design.metric.per_row)
        for n in (len(swept) - 1, 1)
    )
    paired = [each.estimate(confidence) for each in differences]
    simplest = next(i for i in stiffest_first if paired[i].low <= 0 and not worse[i, best])
    exact = [each.value <= max(INTERPOLATES_BELOW * least, ROUNDING * max(map(float, errors))) for each in train_errors]
    threshold = next((i for i in stiffest_first if exact[i] and not exact[stiffest_first[0]]), None)

    noise = bias = variance = None
    if design.metric.splits:
        noise = shared_noise(assessments[best], least, confidence)
        splits = [split_error(*each, noise, confidence) for each in zip(assessments, errors, strict=True)]
        bias, variance = zip(*splits, strict=True)
    name = plan.key.rpartition("__")[2]
    notes = [
        f"The figures are for training samples of {count(evidences[best].train_size(), 'row')}, the largest that were "
        f"fitted. They are not extended to all {design.data.n_rows:,}, because a peak moves with the number of rows.",
        *_on_values(name, swept, evidences, assessments, ordered),
        *_on_best(differences, errors[best], sizes, order, best, ordered and bool(worse.any()), design),
        *([f"Every value of {name} fits the training rows exactly."] if all(exact) else []),
        *(
            with_reason(f"{name}={plan.values[i]!r} is left out.", why)
            for i, why in _failures(plan, study.engine).items()
        ),
        *caveats(evidences[best], replace(assessments[best], fault=None)),
    ]
    texts = [setting_text(name, value) for value in plan.values]
    labels = numbered([setting_text(name, value) for value in swept])
    run = study.record(model, param=plan.key, values=joined("[", joined(*labels, by=", "), "]"))
    return Sweep(
        param=param or name,
        values=tuple(swept),
        **{**study.header(), "n_rows": evidences[best].train_size()},
        error=tuple(errors),
        noise=noise,
        bias=bias,
        variance=variance,
        train_error=tuple(train_errors),
        gap=tuple(paired),
        best_index=best,
        best=swept[best],
        simplest_index=simplest,
        simplest=swept[simplest],
        threshold_index=threshold,
        threshold=None if threshold is None else swept[threshold],
        shape=shape_of(worse[np.ix_(order, order)], likely[np.ix_(order, order)], ordered=ordered),
        order=tuple(np.argsort(sizes, kind="stable").tolist()) if ordered else None,
        **design.data.origin.noted(*notes, *study.notes, *study.engine.notes),
        run=replace(run, _private=(*run._private, *texts, *(joined(name, "=", text) for text in texts))),
        _shared_values=tuple(map(_shared_value, swept, labels)),
    )


def _shared_value(value: Any, text: str) -> Any:
    is_plain = isinstance(value, str | int | float | tuple | None) and not isinstance(text, Private)
    return value if is_plain else shared(text)


def _failures(plan: SweepPlan, engine: Engine) -> dict[int, str]:
    reasons = {task.job: reason for task, reason in sorted(engine.failures.items(), reverse=True)}
    return {i: reasons[name] for i, (name, _) in enumerate(plan.places) if name in reasons}


def _fitted(plan: SweepPlan, engine: Engine, *, strict: bool) -> list[int]:
    """The positions of the values that never failed on a training fold. If `strict`, none may have."""
    failures = _failures(plan, engine)
    kept = [i for i in range(len(plan.values)) if i not in failures]
    if failures and (strict or len(kept) < 2):
        reason = next(iter(failures.values()))
        if not kept:
            name = model_name(engine.model(plan.places[0][0]))
            raise FitError(
                with_reason(f"The model failed on a sample at every value of {plan.key}.", reason), model=name
            )
        failed = _listed([plan.values[i] for i in failures])
        fault = with_reason(f"The model cannot be fitted with {plan.key} = {failed}.", reason)
        raise InputError(f"{fault} Choose other values.")
    return kept


def _error(evidence: Evidence, losses: Floats, instability: float, rows: Rows) -> Estimate:
    """Near a peak one training fold can be far worse than another, which the rows alone do not show."""
    level, train_folds = MeanLoss.of(losses, rows, rate=evidence.metric.rate), evidence.on_rung(0)
    if len(train_folds) > 2 and evidence.metric.per_row:
        by_fold = [evidence.rows.mean(evidence.errors([train_fold])[0])[0] for train_fold in train_folds]
        scatter = np.var(by_fold, ddof=1) / len(by_fold)
        instability = max(instability, float(scatter - 2 * level.influence @ level.influence))
    return level.estimate(evidence.confidence, instability / level.unit**2)


def _order(sizes: Floats, train_errors: list[Estimate]) -> tuple[Array, bool]:
    """The order of the curve, and whether the values have one of their own. If not, it is by training error."""
    if np.isnan(sizes).any():
        return np.argsort([-each.value for each in train_errors], kind="stable"), False
    return (np.arange(len(sizes)) if np.all(sizes[:-1] > sizes[1:]) else np.argsort(sizes, kind="stable")), True


def _stiffest_first(
    plan: SweepPlan, sizes: Floats, train_errors: list[Estimate], order: Array, ordered: bool
) -> list[int]:
    """By the table of families; for another setting, the end with the higher training error is the stiff one."""
    if not ordered:
        return order.tolist()
    rising = sorted(order.tolist(), key=lambda i: sizes[i])
    if plan.bound is not None:
        upwards = plan.bound.spec.flexible_upwards
    else:
        upwards = train_errors[rising[0]].value >= train_errors[rising[-1]].value
    return rising if upwards else rising[::-1]


def _listed(values: list[Any]) -> str:
    more = f" and {len(values) - MOST_VALUES_NAMED} more" if len(values) > MOST_VALUES_NAMED else ""
    return ", ".join(map(repr, values[:MOST_VALUES_NAMED])) + more


def _on_values(
    name: str, values: list[Any], evidences: list[Evidence], assessments: list[Assessment], ordered: bool
) -> list[str]:
    notes, first = [], evidences[0].on_rung(0)
    if all(
        np.array_equal(one.predictions, other.predictions)
        for evidence in evidences
        for one, other in zip(first, evidence.on_rung(0), strict=True)
    ):
        is_seed = "seed" in name or "random_state" in name
        why = "every fit gets a seed of its own" if is_seed else "it has no effect here"
        notes.append(f"Every value of {name} gave identical predictions: {why}.")
    elif not ordered:
        notes.append("These values have no order, so the shape follows them from the highest training error down.")
    if unsure := [values[i] for i, each in enumerate(assessments) if not each.posterior.variance_measured]:
        notes.append(
            f"At {name} = {_listed(unsure)}, samples of half the size behave differently or cannot be fitted, so the "
            "split between bias and variance is only bounded. The error itself is measured."
        )
    return notes


def _on_best(
    differences: list[Difference],
    error: Estimate,
    sizes: Floats,
    order: Array,
    best: int,
    sloped: bool,
    design: Design,
) -> list[str]:
    gains = [Difference(-each.mean, -each.influence, each.freedom) for each in differences]
    optimism, notes = measure_pick(gains, design.confidence, design.seed).optimism, []
    if optimism > 0.01 * error.value > 0:
        notes.append(
            f"The best value was picked on these rows, which flatters its error by about {number(optimism, 2)}."
        )
    if sloped and best in (order[0], order[-1]) and sizes[best] not in (np.inf, 0, 1):
        notes.append("The best value is at an end of the range, so one beyond it may be better still.")
    return notes
