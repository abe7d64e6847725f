"""Changes to how a model is set up: its class weights, scales, objective, intercept and target, and bagging."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import skew
from sklearn import compose, ensemble, linear_model, preprocessing
from sklearn.pipeline import Pipeline, make_pipeline

from whyerr._changes.changes import Change, spelled
from whyerr._changes.corrected import RelativeRegressor
from whyerr._changes.corrections import Level
from whyerr._changes.equivalents import PENALTIES, Preparation
from whyerr._changes.subject import Call, Original
from whyerr._core.arrays import Floats
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.wording import number
from whyerr._engine.fit.cautions import validates_itself
from whyerr._engine.fit.models import model_name, parts
from whyerr._learners.families import Member, predictor, wrapped_name
from whyerr._libraries import adapter_for
from whyerr._libraries.adapter import Aim
from whyerr._stats.means import best_constant
from whyerr._study.evidence import Design

CLASS_WEIGHTS = "class weights"
UNKNOWN_BAGS = 10
SKEWED = 1.0
USUAL_SIZES = (0.1, 100)  # of a target
MOST_ROWS_FOR_QUANTILES = 5000  # A linear model of one is a linear programme.
_SCALERS = ("Scaler", "QuantileTransformer", "PowerTransformer", "TableFeatures")
_ROBUST = (linear_model.HuberRegressor, linear_model.QuantileRegressor)
MOST_LAGS = 2
MOSTLY = 0.9  # of the rows


def setup_changes(subject: Original, design: Design, preparation: Preparation | None) -> Iterator[Change]:
    """Each applies only where the model has that fault, or may have it."""
    last = predictor(subject.model)
    if subject.classify:
        yield from _unweighted(subject, last, design)
    elif design.data.y.ndim == 1:
        yield from _aimed(subject, design)
        yield from _target_scaled(subject, last, design)
    if last is not None and last.settings.get("fit_intercept") is False:
        fault, settings = "the model has no intercept", {last.prefix + "fit_intercept": True}
        yield Change.of_settings("level", subject, settings, action="level", fault=fault)
    if preparation is not None and not design.data.pairwise:
        yield from _scaled(subject, last, preparation)


def _unweighted(subject: Original, last: Member | None, design: Design) -> Iterator[Change]:
    """Weights and resampling are taken off together. Weights are put on where no threshold can do their work."""
    settings, faults, metric = dict[str, Any](), list[str](), design.metric
    for key, part in subject.model.get_params().items() if subject.adapted is None else ():
        if adapter_for(part).resamples(part) and _is_step(subject.model, key):
            settings[key] = "passthrough"
            faults.append(f"the sampler {type(part).__name__}")
    for name, off in adapter_for(last.estimator).class_weights.items() if last else ():
        if last and (value := last.settings.get(name)) is not None and value != off:
            settings[last.prefix + name] = off
            faults.append(f"the setting {spelled({name: value})[0]}")
    if settings:
        fault = f"{' with '.join(faults)} tilts the model towards one class"
        yield Change.of_settings(CLASS_WEIGHTS, subject, settings, action="unweight", fault=fault)
    elif last and "class_weight" in last.settings and metric.output == "label" and not metric.counts_mistakes:
        fault = "training counts every row alike, but this score counts a rare class for more"
        action = "objective" if design.n_classes > 2 else ""
        settings = {last.prefix + "class_weight": "balanced"}
        yield Change.of_settings(CLASS_WEIGHTS, subject, settings, action=action, fault=fault)


def _is_step(model: Any, key: str) -> bool:
    path = key.rpartition("__")[0]
    return isinstance(model.get_params()[path] if path else model, Pipeline)


def _scaled(subject: Original, last: Member | None, preparation: Preparation) -> Iterator[Change]:
    names = [kind.__name__ for part in parts(subject.head.thing if subject.head else ()) for kind in type(part).__mro__]
    if (last and not last.family.needs_scaling) or any(name.endswith(_SCALERS) for name in names):
        return
    if subject.head is None:
        scaled = preparation.then(subject.last, scaled=True)
    else:  # Its output may be sparse, which centring would fill in.
        scaled = subject.ending_in(Call(preprocessing.StandardScaler, with_mean=False), subject.last)
    name = model_name(last.estimator if last else subject.model)
    fault = f"the columns reach {name} on very different scales"
    yield Change.of("standardised features", "features", scaled, action="scale", fault=fault, cure="Standardising them")


def _target_scaled(subject: Original, last: Member | None, design: Design) -> Iterator[Change]:
    if last is None or not last.family.needs_scaled_target:
        return
    size = float(np.sqrt(np.mean(design.data.y**2.0)))
    if USUAL_SIZES[0] < size < USUAL_SIZES[1] or _transforms_its_target(subject) or design.metric.log_link:
        return
    scaler, name = Call(preprocessing.StandardScaler), model_name(last.estimator)
    yield Change.of(
        "target: standardised",
        "target",
        Call(compose.TransformedTargetRegressor, subject.estimator, transformer=scaler),
        action="scale",
        fault=f"the target's values are about {number(size, 1)}, far from the scale that {name} is made for",
        cure="Standardising the target",
    )


def _transforms_its_target(subject: Original) -> bool:
    return any(isinstance(each, compose.TransformedTargetRegressor) for each in parts(subject.model))


def aim_of(metric: Metric) -> Aim | None:
    if metric.quantile is not None:
        return Aim("quantile", metric.quantile)
    if 1 < metric.power < 2:
        return Aim("tweedie", metric.power)
    return Aim(metric.objective) if metric.objective else None


def _aimed(subject: Original, design: Design) -> Iterator[Change]:
    """The model, trained on the loss that is measured: by its own settings, or as the linear model of that loss."""
    if (aim := aim_of(design.metric)) is None:
        return
    words: dict[str, Any] = {"action": "objective", "fault": f"the model is not trained on the {design.metric.title}"}
    model, bare = subject.model, ""
    if isinstance(model, compose.TransformedTargetRegressor) and model.func and model.regressor is not None:
        words["fault"] = f"the model is trained on a transformed target, which does not suit the {design.metric.title}"
        subject, bare = Original(model.regressor, subject.whole.part(None, ".regressor").source, False), "the target"
        yield Change.of(
            "objective: the target as it is", "objective", subject.whole, cure="Leaving it as it is", **words
        )
    if (last := predictor(subject.model)) is None:
        return
    settings = adapter_for(last.estimator).aimed_at(last.estimator, aim)
    now = {name: last.settings.get(name) for name in settings}
    if now != settings and (aim.name != "squared" or any(now.values())):
        with suppress(InputError):
            change = Change.of_settings(
                "objective", subject, {last.prefix + k: v for k, v in settings.items()}, **words
            )
            yield replace(change, settings={}, takes_fit_params=False) if bare else change
    elif not settings and (linear := _linear_model_for(aim, last, design.data.n_rows)):
        name = linear.function.__name__
        cure, cost = f"Fitting {name} to {bare or 'it'} instead", 5 if aim.name in ("quantile", "absolute") else 1
        yield Change.of(f"objective: {name}", "objective", subject.ending_in(linear), cure=cure, cost=cost, **words)


def _linear_model_for(aim: Aim, last: Member, n_rows: int) -> Call | None:
    if not last.family.linear or "fit_intercept" not in last.settings:
        return None
    if aim.name == "squared":
        return Call(linear_model.Ridge) if isinstance(last.estimator, _ROBUST) else None
    if aim.name in ("quantile", "absolute"):
        suits = last.settings.get("quantile") == (quantile := aim.value or 0.5) or n_rows > MOST_ROWS_FOR_QUANTILES
        return None if suits else Call(linear_model.QuantileRegressor, quantile=quantile, alpha=0)
    kind = getattr(linear_model, f"{aim.name.title()}Regressor")
    power = {"power": aim.value} if aim.value else {}
    return None if isinstance(last.estimator, kind) else Call(kind, **power, alpha=0.001, solver="newton-cholesky")


def target_changes(subject: Original, design: Design) -> Iterator[Change]:
    """The logarithm of a skewed target. Its mean is not the mean's logarithm, so the level is corrected too."""
    y, wrapped = design.data.y, _transforms_its_target(subject)
    if subject.classify or y.ndim > 1 or wrapped or design.metric.log_link or y.min() < 0 or not skew(y) > SKEWED:
        return
    there, back = (np.log, np.exp) if y.min() > 0 else (np.log1p, np.expm1)
    yield Change.of(
        "target: its logarithm",
        "target",
        Call(compose.TransformedTargetRegressor, subject.estimator, func=there, inverse_func=back, check_inverse=False),
        corrections=(Level,),
        action="target",
        fault="a few large targets dominate the training",
        cure="Fitting their logarithm",
    )


def averaging_changes(subject: Original, design: Design, preparation: Preparation | None) -> Iterator[Change]:
    """Bagging, and a penalty for plain least squares. A model that validates itself gets no repeated rows."""
    last = predictor(subject.model)
    can_clone = not adapter_for(subject.last.thing).clonable_settings(subject.last.thing)
    if can_clone and (bags := UNKNOWN_BAGS if last is None else last.family.bags):
        bagging = ensemble.BaggingClassifier if subject.classify else ensemble.BaggingRegressor
        sampling = {"bootstrap": False, "max_samples": 0.6} if validates_itself(subject.model) else {}
        # Bagging resamples by weights wherever `fit` names them, as the wrapper of a plain object does.
        member = Call(make_pipeline, subject.last) if subject.adapted else subject.last
        bagged = Call(bagging, member, n_estimators=bags, **sampling, random_state=0)
        # scikit-learn's bagging hands on plain arrays, so categories must be numbers by then.
        encoding = preparation.steps if subject.head is None and preparation and preparation.encodes else ()
        yield Change.of(
            f"bagging: {bags} copies{', on encoded columns' if encoding else ''}",
            "bagging",
            subject.ending_in(*encoding, bagged),
            action="regularise",
            fault="the model overfits, differently on each sample",
            cure=f"Averaging {bags} bagged copies",
            cost=bags / (4 if last and last.family.name == "tree" else 1),  # A tree costs little beside its overheads.
        )
    plain = type(subject.last.thing) is linear_model.LinearRegression and subject.last.thing.fit_intercept
    if plain and design.independent and preparation and not preparation.is_sparse:
        yield Change.of(
            "more regularisation: a tuned ridge penalty",
            "more regularisation",
            subject.ending_in(Call(preprocessing.StandardScaler), Call(linear_model.RidgeCV, PENALTIES)),
            action="regularise",
            fault="least squares overfits with no penalty",
            cure="Adding a tuned ridge penalty",
        )


class Lag(NamedTuple):
    """`forecasts` has its value on each scored row, with the median for a gap."""

    name: str
    forecasts: Floats


def naive_forecasts(design: Design) -> list[Lag]:
    """The columns that, read as the prediction, err under half as much as a constant. The best comes first."""
    table, rows, metric = design.features, design.rows, design.metric
    if design.data.time is None or table is None or design.n_classes or rows.y.ndim > 1:
        return []
    limit, lags = best_constant(metric, rows, 0)[1] / 2, []
    for j, (name, kind) in enumerate(zip(table.names, table.kinds, strict=True)):
        if kind != "number" or not isinstance(table.values, np.ndarray):
            continue
        values = table.values[design.subsamples.scored, j]
        if np.mean(known := np.isfinite(values)) >= MOSTLY and not (metric.log_link and np.nanmin(values) < 0):
            values = np.where(known, values, np.nanmedian(values))
            if (error := metric.error(rows.y, values, rows.weights)) < limit:
                lags.append((error, j, Lag(name, values)))
    return [lag for *_, lag in sorted(lags)[:MOST_LAGS]]


def lag_changes(subject: Original, design: Design, preparation: Preparation | None) -> Iterator[Change]:
    inner = subject.model
    while not isinstance(inner, RelativeRegressor) and (name := wrapped_name(inner)):
        inner = getattr(inner, name)
    if preparation is None or isinstance(inner, RelativeRegressor):
        return
    for lag in (each for each in naive_forecasts(design) if each.name in preparation.labels):
        ways = {"difference": "its difference from"}
        if np.mean(lag.forecasts > 0) >= MOSTLY:
            ways["ratio"] = "its ratio to"
        for by, words in ways.items():
            yield Change.of(
                f"target: {words} {lag.name}",
                "target",
                Call(RelativeRegressor, subject.as_given, column=preparation.labels[lag.name], by=by),
                action="target",
                fault=f"the model has to learn the target's level, which {lag.name!r} already gives",
                cure=f"Predicting {words} that column",
            )
