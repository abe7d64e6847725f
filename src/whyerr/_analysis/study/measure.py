"""Which loss or scorer applies, and the checked table that goes with it."""

from typing import Any

import numpy as np
from sklearn.metrics import get_scorer_names

from whyerr._analysis.study.options import Options
from whyerr._analysis.study.plan import FEWEST_ROWS
from whyerr._analysis.study.scorers import Scorer
from whyerr._core.errors import InputError, unknown_name
from whyerr._core.losses import LOSS_NAMES, Loss, Metric, get_loss
from whyerr._core.losses.scores import NamedScore
from whyerr._engine import Dataset, check_output, count_rows, model_role, prepare
from whyerr._engine.inputs.columns import as_column
from whyerr._engine.inputs.rows import as_table

MOST_CLASSES_INFERRED = 10


def resolve(model: Any, X: Any, y: Any, options: Options) -> tuple[Dataset, Metric, list[str]]:
    """The table, the measure of error, and notes on anything that had to be inferred."""
    loss, notes = options.loss, []
    if isinstance(loss, str) and loss == "auto":
        role = model_role(model)
        classify = role == "classifier" if role else _looks_like_classes(X, y)
        loss = "zero_one" if classify else "squared"
        if role is None:
            notes.append(f"The model does not say what it predicts, so the loss was inferred from y: {loss}.")
    measure = metric_of(loss)
    if not measure.per_row:
        measure = scorer = Scorer(measure.name, model)
    elif measure.output == "score":
        raise InputError(
            f"The {measure.name} loss is a margin loss, which only decompose and the lab take. Use 'log' or 'zero_one'."
        )
    check_output(model, "label" if measure.output == "score" else measure.output)
    data = prepare(
        X,
        y,
        classify=measure.output != "value",
        groups=options.groups,
        time=options.time,
        sample_weight=options.sample_weight,
        min_rows=FEWEST_ROWS,
        model=model,
    )
    if data.classes is not None and len(data.classes) > data.n_rows / 2:
        raise InputError(
            f"The target has {len(data.classes):,} classes in {data.n_rows:,} rows, so most cannot be both learned and "
            "tested. If it is a quantity, use a regressor (--task regression); otherwise merge rare classes."
        )
    if measure.per_row:
        return data, get_loss(loss, data.y), notes
    scorer.adapt_to(data)
    return data, scorer, notes


def metric_of(loss: str | Loss) -> Metric:
    """The loss or the scorer that `loss=` stands for."""
    if not isinstance(loss, str) or loss in LOSS_NAMES:
        return get_loss(loss)
    if loss not in get_scorer_names():
        raise unknown_name("loss", loss, [*LOSS_NAMES, *get_scorer_names()])
    return NamedScore(loss)


def _looks_like_classes(X: Any, y: Any) -> bool:
    target = as_column(y, "the target y", count_rows(as_table(X)), several=True)
    try:
        numbers = target.astype(float)
    except (TypeError, ValueError):
        return True
    if target.dtype.kind in "USb" or isinstance(target.flat[0] if target.size else 0, str):
        return True
    return (
        target.ndim == 1
        and bool(np.all(numbers == np.round(numbers)))
        and len(np.unique(numbers)) <= (2 if target.dtype.kind == "f" else MOST_CLASSES_INFERRED)
    )
