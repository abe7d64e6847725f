"""The options that every analysis of a model on a table shares, and the table and metric that they settle."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from itertools import islice
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from whyerr._core.errors import InputError, unknown_name
from whyerr._core.estimate import check_confidence
from whyerr._core.files import StrPath
from whyerr._core.losses import Metric, is_scorer, responses_of
from whyerr._core.losses.signed import PinballLoss
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count
from whyerr._data.columns import (
    as_column,
    check_chosen,
    check_second_labels,
    declared,
    index_notes,
    looks_like_classes,
    refuse_feature_scale,
    refuse_target_scale,
)
from whyerr._data.rows import as_table, count_rows
from whyerr._engine import Dataset, Schedule, absorb_fit_params, check_model, check_output, model_role, prepare
from whyerr._engine.fit.cautions import trained_quantile
from whyerr._learners.scorers import Scorer, metric_for_labels, metric_of, positive_class

Effort = Literal["quick", "standard", "thorough"]
EFFORTS = ("quick", "standard", "thorough")
MOST_FOLDS = 1000
FEWEST_ROWS = 20
FEWEST_REPEATS = 10


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """See `whyerr.diagnose` for their meanings."""

    loss: Any = "auto"
    pos_label: Any = None
    groups: Any = None
    time: Any = None
    gap: Any = None
    cv: Any = None
    chosen: Any = None
    second_labels: Any = None
    sample_weight: Any = None
    fit_params: Any = None
    effort: Effort = "standard"
    references: Any = None
    reference_features: Any = None
    max_seconds: float | None = None
    confidence: float = 0.95
    random_state: int = 0
    n_jobs: int | None = -1
    progress: bool | Literal["auto"] = "auto"
    client: Any = None
    checkpoint: StrPath | None = None

    def __post_init__(self) -> None:
        check_confidence(self.confidence)
        if self.effort not in EFFORTS:
            raise unknown_name("effort", self.effort, EFFORTS)
        if not isinstance(self.random_state, Integral) or isinstance(self.random_state, bool) or self.random_state < 0:
            raise InputError(f"random_state must be a whole number from 0 up; got {self.random_state!r}.")
        if self.max_seconds is not None and not (isinstance(self.max_seconds, Real) and self.max_seconds > 0):
            raise InputError(f"max_seconds must be a positive number of seconds; got {self.max_seconds!r}.")
        if self.gap is not None and declared(self.time) is None:
            raise InputError("gap is a stretch of time, so it needs time= (--time) as well.")
        if isinstance(self.cv, Iterator):  # It can be read only once.
            object.__setattr__(self, "cv", list(islice(self.cv, MOST_FOLDS + 1)))

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Options":
        """From `locals()`. A function that lacks an option fails here, so that signatures cannot drift apart."""
        return cls(**{field.name: arguments[field.name] for field in fields(cls)})

    @property
    def schedule(self) -> Schedule:
        return Schedule(n_jobs=self.n_jobs, progress=self.progress, client=self.client, checkpoint=self.checkpoint)


def model_and_options(arguments: Mapping[str, Any]) -> tuple[Any, Options]:
    """Those `fit_params` that are settings in all but name, such as a network's epochs, become the model's."""
    model, fit_params = absorb_fit_params(arguments["model"], arguments["fit_params"])
    return model, replace(Options.of(arguments), fit_params=fit_params)


def check_error_level(name: str, value: Any) -> float | None:
    """An optional error in the units of the loss."""
    if value is None:
        return None
    if not isinstance(value, Real) or isinstance(value, bool) or not math.isfinite(value) or float(value) < 0:
        raise InputError(f"{name} must be an error in the units of the loss, zero or more; got {value!r}.")
    return float(value)


def resolve(
    model: Any, X: Any, y: Any, options: Options, others: Sequence[Any] = ()
) -> tuple[Dataset, Metric, list[Note]]:
    """The table, the measure of error, and notes on anything that had to be inferred."""
    loss = options.loss
    if isinstance(loss, str) and loss == "auto":
        quantile, *different = {trained_quantile(each) for each in (model, *others)}
        loss = loss if different or quantile is None else PinballLoss(quantile)
    metric, notes = _metric_for(model, X, y, loss)
    data = prepare(
        X,
        y,
        classify=metric.output != "value",
        groups=options.groups,
        time=options.time,
        sample_weight=options.sample_weight,
        min_rows=FEWEST_ROWS,
        model=model,
        fit_params=options.fit_params,
    )
    if data.classes is not None and len(data.classes) > data.n_rows / 2:
        raise InputError(
            f"The target has {len(data.classes):,} classes in {data.n_rows:,} rows, so most cannot be both learned and "
            "tested. If it is a quantity, use a regressor (--task regression); otherwise merge rare classes."
        )
    squares = not metric.splits or metric.basis.squared_units
    refuse_target_scale(data.y, power=2 if squares else 1)
    refuse_feature_scale(data.X)
    by_row = {"reference_features": options.reference_features, "second_labels": options.second_labels}
    if options.chosen is not None:
        data = _with_chosen(data, options.chosen)
        by_row["chosen"] = options.chosen
    if options.second_labels is not None:
        data = _with_second_labels(data, options.second_labels)
    notes = [*data.notes, *index_notes({"X": X, **by_row}), *notes]
    metric.positive = positive_class(metric, options.pos_label, data.classes)
    metric = metric.adapted_to(data.y, data.classes, data.weights)
    if data.second_labels is not None and data.classes is None:
        refuse_target_scale(np.nan_to_num(data.second_labels), power=2, name="second_labels")
    return data, metric, notes


def _with_chosen(data: Dataset, chosen: Any) -> Dataset:
    data = replace(data, chosen=check_chosen(chosen, data.n_rows))
    if data.chosen is None:
        return data
    if (n_left := int(data.testable.sum())) < FEWEST_ROWS or np.all(data.y[data.testable] == data.y[data.testable][0]):
        raise InputError(
            f"chosen leaves {count(n_left, 'row')} to test on, and at least {FEWEST_ROWS} with different targets are "
            "needed. Mark only the rows that were picked, or label more rows that are drawn at random."
        )
    return replace(data, notes=(*data.notes, Caveat.CHOSEN_ROWS(count(int(data.chosen.sum()), "chosen row"))))


def _with_second_labels(data: Dataset, labels: Any) -> Dataset:
    coded = check_second_labels(labels, data.y, data.classes)
    if (n_repeated := int(np.sum(~np.isnan(coded).all(axis=1) & data.testable))) < FEWEST_REPEATS:
        raise InputError(
            f"second_labels has a label for {count(n_repeated, 'row')} that can be tested, and at least "
            f"{FEWEST_REPEATS} are needed. Label more rows again, drawn at random."
        )
    return replace(data, second_labels=coded)


def _metric_for(model: Any, X: Any, y: Any, loss: Any) -> tuple[Metric, list[Note]]:
    """Set to ask of the model what it can give."""
    role, target, notes = model_role(model), as_column(y, "the target y", count_rows(as_table(X)), several=True), []
    classify = role == "classifier" if role else looks_like_classes(target)
    if isinstance(loss, str) and loss == "auto":
        loss = "zero_one" if classify else "squared"
        if role is None:
            notes.append(Caveat.INFERRED_LOSS(loss))
    metric, scorer = metric_of(loss), _scorer_behind(loss)
    if metric.output == "score":
        raise InputError(
            f"The {metric.name} loss is a margin loss, which only decompose and the lab take. Use 'log' or 'zero_one'."
        )
    if target.ndim > 1 and scorer is not None and not metric.squared_units:
        metric = Scorer(loss)  # It has its own way to average over outputs.
    if not metric.says_task:
        metric.output = "label" if classify else "value"
    if target.ndim > 1 and (metric.output != "value" or metric.several_labels):
        return metric_for_labels(metric, target), notes
    if scorer is not None and "decision_function" in responses_of(scorer) and not metric.per_row:
        metric.output = _by_rank(model, responses_of(scorer))
    check_output(model, "label" if metric.output == "score" else metric.output)
    return metric, notes


def _scorer_behind(loss: Any) -> Any:
    return get_scorer(loss) if is_scorer(loss) or (isinstance(loss, str) and loss in get_scorer_names()) else None


def _by_rank(model: Any, responses: tuple[str, ...]) -> Any:
    """The first that the model offers, as in scikit-learn: probabilities can tie rows that scores tell apart."""
    offered = [method for method in responses if hasattr(check_model(model), method)]
    return "proba" if offered[:1] == ["predict_proba"] else "score"
