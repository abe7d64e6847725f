"""Why does a model that cannot be refitted err?"""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from sklearn.frozen import FrozenEstimator

from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._core.losses import Metric
from whyerr._data.rows import as_table, copy_rows, count_rows, split_origin, to_numpy
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.review.fixes import find_fixes, untested
from whyerr._diagnose.review.reduce import review_of
from whyerr._diagnose.review.results import Review
from whyerr._diagnose.review.timeline import read_timeline
from whyerr._diagnose.segments import segment_rows
from whyerr._engine import model_role, one_thread
from whyerr._engine.fit.cautions import trained_quantile
from whyerr._engine.fit.models import is_factory
from whyerr._learners.scorers import metric_of, positive_class
from whyerr._stats.calibration import score_for
from whyerr._study.log import Log, options_of, read_given, read_log
from whyerr._study.options import Effort
from whyerr._study.outcomes import read_outcomes, with_outcomes
from whyerr._trust.capacity import check_fitted
from whyerr._trust.training_rows import CERTAIN, strongest_sign

FEWEST_ROWS_SINCE_A_BREAK = 150
TOO_SOON = "too few rows have come since the last change"
# The options of `diagnose` that only refits can honour, with their defaults.
FOR_REFITS = {"seeds": 1} | dict.fromkeys(
    ("target_error", "noise", "cv", "fit_params", "references", "chosen", "second_labels")
)


def diagnose_predictions(
    predictions: Any = None,
    y: Any = None,
    X: Any = None,
    *,
    losses: Any = None,
    higher_is_better: bool | None = None,
    loss: Any = "auto",
    pos_label: Any = None,
    classes: Any = None,
    by: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    sample_weight: Any = None,
    reference_features: Any = None,
    effort: Effort = "standard",
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Review:
    """Find how much of a fixed model's error can be fixed, where it lies and when it changed, from its predictions.

    It estimates the expected loss of this one model on new rows like these, and the share of it that a corrector which
    learns from this log removes. It assumes that the model never saw these rows, that rows (or `groups`) are
    independent or are ordered by `time`, and that `X` is known when a prediction is made.

    Parameters
    ----------
    predictions : for each row a value, a label, the probability of the positive class, or a probability for each
        class. A frame's columns may name the classes. Under a metric of ranks such as AUC, any score will do.
    y : the outcomes. Rows where it is missing are counted and left out.
    X : what is known of each row, such as the model's features or a text. Patterns and slices need it.
    losses : in place of `predictions` and `y`, a loss for each row, such as 1 for a failure, or "pass" and "fail".
    higher_is_better : `losses` are scores, such as a judge's grades. By default only a column of 0 and 1 with a name
        such as "passed" or "correct" is read so.
    classes : the class of each column of probabilities. By default the columns' names, or else the sorted labels.
    time, gap : a number or date for each row, and how long an outcome takes to arrive. The error is given by period,
        its breaks are dated, and the corrector is tested only on rows more than `gap` later than it learned from.
    reference_features : embeddings, whose clusters may be slices. For the corrector to read them, put them in `X`.
    max_seconds : run only those of the corrector's folds that fit in this time, and at least one.

    The other parameters are those of `whyerr.diagnose`. "auto" is squared loss for values and zero-one for classes.

    Returns
    -------
    Review
        The `error`, the share of it that is `fixable`, the `corrector` and the `actions` to take. It names `patterns`,
        `slices`, `confusions` and `suspects`, has a `row_table`, and with `time` gives the `periods` and `breaks`.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> a, b, noise = np.random.default_rng(0).normal(size=(3, 300))
    >>> review = whyerr.diagnose_predictions(a, a + b**2 + noise / 4, np.c_[a, b], effort="quick")
    >>> review.patterns[0].description, review.fixable.low > 0.8
    ("a curve in 'x1'", True)
    """
    return _review(read_given(locals(), {"predictions": predictions} if losses is None else {"losses": losses}), by)


def _review(log: Log, by: Any, model: Any = None) -> Review:
    known = np.isin(np.arange(log.n_given), log.places)
    are_names = isinstance(by, list | tuple) and len(by) != log.n_given
    segmentation = None if by is None else segment_rows(by if are_names else with_outcomes(by, "by", known), log.design)
    with one_thread():
        held = read_held_out(evidence := log.evidence())
        timeline = read_timeline(log, evidence, held)
    # After a break, only the rows since then are like those to come.
    recent: Log | None = log
    if timeline.since is not None:
        recent = log.only(timeline.since) if len(timeline.since) >= FEWEST_ROWS_SINCE_A_BREAK else None
    fixes = find_fixes(recent or log) if recent or log.of_losses else untested(log, TOO_SOON)
    with one_thread():
        return review_of(log, recent, evidence, held, timeline, fixes, segmentation, log.record(model))


def review_fitted(arguments: Mapping[str, Any]) -> Review:
    """From the arguments of `diagnose`, for a model that is judged as it was fitted."""
    model, X, y, loss = (arguments[name] for name in ("model", "X", "y", "loss"))
    for name in (name for name, default in FOR_REFITS.items() if arguments[name] is not default):
        raise InputError(f"{name}= needs refits, and this model is judged as it was fitted (held_out). Leave it out.")
    model = model.estimator if isinstance(model, FrozenEstimator) else model
    if is_factory(model) or not hasattr(model, "predict"):
        raise InputError("held_out=True needs a fitted model with predict. For its outputs, use diagnose_predictions.")
    check_fitted(model)
    table, role = as_table(split_origin(X)[0]), model_role(model) if hasattr(model, "fit") else None
    if isinstance(loss, str) and loss == "auto" and role:
        quantile = trained_quantile(model)
        loss = "zero_one" if role == "classifier" else "squared" if quantile is None else f"pinball={quantile}"
    metric = None if isinstance(loss, str) and loss == "auto" else metric_of(loss)
    predictions, classes = _predicted(model, table, metric, arguments["pos_label"])
    outcomes = read_outcomes({"the model's output": predictions}, y, loss, arguments["pos_label"], classes)
    rows = copy_rows(with_outcomes(table, "X", outcomes.known))
    sign = strongest_sign(model, rows, outcomes.y, 0 if outcomes.classes is None else len(outcomes.classes))
    if sign.surprise >= CERTAIN:
        raise InputError(
            f"The model was fitted on these rows: {sign.reason}. Its error here would be too low. Give rows that it "
            "never saw, or have it refitted: give the model itself, without held_out (--held-out)."
        )
    return _review(read_log(outcomes, X, {"y": y}, options_of(arguments), model), arguments["by"], model)


def _predicted(model: Any, X: Any, metric: Metric | None, pos_label: Any) -> tuple[Any, Any]:
    """Its probabilities with their classes, unless the metric is of labels and `predict` does not follow them."""

    def output(method: str) -> Any:
        try:
            return to_numpy(getattr(model, method)(copy_rows(X)), "the model's output")
        except Exception as error:
            raise InputError(
                f"The model cannot predict from X. Give the columns that it learned from: {error}"
            ) from error

    classes, wanted = np.asarray(getattr(model, "classes_", ())), metric and metric.says_task and metric.output
    if classes.ndim != 1 or len(classes) < 2 or wanted == "value":
        return output("predict"), None
    if hasattr(model, "predict_proba") and (chances := output("predict_proba")).shape == (count_rows(X), len(classes)):
        if wanted == "proba" or np.array_equal(classes[chances.argmax(axis=1)], output("predict").ravel()):
            return chances, classes
    elif metric and metric.by_rank and len(classes) == 2 and hasattr(model, "decision_function"):
        return score_for(positive_class(metric, pos_label, classes), output("decision_function")), classes
    return output("predict"), None
