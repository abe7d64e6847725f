"""Which loss or scorer applies, and the checked table that goes with it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.losses.known import is_scorer, responses_of
from whyerr._core.losses.signed import PinballLoss
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import count
from whyerr._data.columns import (
    as_column,
    check_chosen,
    check_second_labels,
    index_notes,
    looks_like_classes,
    refuse_feature_scale,
    refuse_target_scale,
)
from whyerr._data.rows import as_table, count_rows
from whyerr._engine import Dataset, check_model, check_output, model_role, prepare
from whyerr._engine.fit.cautions import trained_quantile
from whyerr._learners.scorers import Scorer, metric_for_labels, metric_of, positive_class
from whyerr._study.options import Options
from whyerr._study.plan import FEWEST_ROWS

FEWEST_REPEATS = 10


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
