"""Where does the error come from?"""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from typing import Any, Literal, overload

from sklearn.frozen import FrozenEstimator

from whyerr._changes.subject import Original
from whyerr._changes.trials import Trials
from whyerr._core.files import StrPath
from whyerr._diagnose.actions import Treatment
from whyerr._diagnose.caveats import find_drift
from whyerr._diagnose.inference.assessment import assess
from whyerr._diagnose.reduce import diagnosis_of
from whyerr._diagnose.results import Diagnosis
from whyerr._diagnose.seeds import check_seeds
from whyerr._diagnose.segments import segment_rows
from whyerr._diagnose.treat import treat
from whyerr._engine import Dataset, one_thread
from whyerr._report.result import Run
from whyerr._shift.shift import halves_in_time
from whyerr._study.evidence import Evidence, Predictions
from whyerr._study.options import Effort, check_error_level, model_and_options
from whyerr._study.study import MODEL, Study

ENOUGH_TESTED = 5_000  # rows, for a refit


@overload
def diagnose(model: Any, X: Any, y: Any, *, held_out: Literal[False] = False, **options: Any) -> Diagnosis: ...
@overload
def diagnose(model: Any, X: Any, y: Any, *, held_out: bool, **options: Any) -> Any: ...
def diagnose(  # type: ignore[misc]
    model: Any,
    X: Any,
    y: Any,
    *,
    held_out: bool = False,
    loss: Any = "auto",
    pos_label: Any = None,
    target_error: float | None = None,
    noise: float | None = None,
    by: Any = None,
    seeds: int = 1,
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
) -> Any:
    """Name a model's fault and test its cure, split the error into noise, bias and variance, and forecast more rows.

    It estimates the expected loss, on new rows, of `model` trained on a fresh sample as large as `X`. It assumes that
    rows (or `groups`) are independent draws from one population, or that `time` orders a stationary series; that the
    learning curve is smooth over the sizes tried; and that the reference models can learn most of the signal.

    Parameters
    ----------
    model : anything with `fit` and `predict`, or a function that builds one. It is copied for every fit.
    X, y : the table and its target. `X` reaches the model in the type it came in.
    held_out : the model is already fitted, and never saw these rows. It is not refitted, and the result is the `Review`
        of `diagnose_predictions`. A `FrozenEstimator` needs no flag.
    loss : "squared", "rmse", "absolute", "poisson", "gamma", "zero_one", "log", "brier", a `Loss`, or a scikit-learn
        scorer, by its name or from `make_scorer`. "auto" is squared for a regressor, pinball for a model of a quantile,
        and zero-one for a classifier.
    pos_label : the positive class, for a score such as F1. By default it is the label 1, or else the last when sorted.
    target_error : the error you need, in the units of the loss. The headline says whether more rows would reach it.
    noise : a known noise floor, which replaces the reference models.
    by : a column's name, a list of names, a value for each row, or a frame, by which to segment the error.
    seeds : with 2 or more, samples are refitted with other seeds, to find the `seed_variance`.
    groups : a label for each row. Rows of one group are never on both sides of a split. By default whyerr looks for
        rows that share a subject; `False` says that shuffled rows are what the model will meet.
    time, gap : a number or date for each row, and how far ahead the model predicts (in days, for dates). Models are
        tested only on rows more than `gap` later than those they trained on. By default whyerr looks for dependence in
        time; `False` says not to.
    cv : your own folds, in any form that scikit-learn takes. They are the largest samples, and the smaller ones keep
        the groups or the order that they imply. Folds that leak are refused.
    chosen : a mask, or positions, of rows that were picked and not drawn at random, as by `acquire`. They train, and
        never test.
    second_labels : a column, or several, of other labels for the same rows, with gaps. They must be made without sight
        of `y`, and they bound the noise from below.
    sample_weight : a weight for each row, used in fits, losses and intervals.
    fit_params : passed to every `fit`. Those with a value for each row follow their rows.
    effort : "quick", "standard" or "thorough".
    references : more models, as a list or a mapping from names, to help set the noise floor.
    reference_features : more features, such as embeddings, for the reference models alone.
    max_seconds : run only the folds that fit in this time, and at least one.
    confidence : the level of every interval.
    random_state : fixes the result, at any `n_jobs` and on any back end.
    n_jobs, progress, client, checkpoint : local workers (−1 for every core), the progress bar, a Dask client, and a
        folder in which finished fits are kept.

    Returns
    -------
    Diagnosis
        The `actions` to take, each change to the model with its measured gain, its `model` and its `code`.
        The `error` and its parts `noise`, `bias` and `variance`, each with an interval, where error = noise + bias
        + variance. It also holds the `verdict` and the learning curve, which `forecast` and `gain`
        extend, and the errors of the best model tried (`reached`) and of the best constant (`baseline`). It names
        the `patterns` that the model misses and the `slices` where it errs most, and has a `row_table`.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> whyerr.diagnose(LinearRegression(), X, y, effort="quick").verdict
    'bias'
    """
    if held_out or isinstance(model, FrozenEstimator):
        return _review(locals())
    given = model
    model, options = model_and_options(locals())
    target_error, noise = check_error_level("target_error", target_error), check_error_level("noise", noise)
    with Study(model, X, y, options, with_floor=noise is None or by is not None, with_blend=True) as study:
        study.refuse_unused(noise)
        segmentation = None if by is None else segment_rows(by, study.design)
        seeds = check_seeds(seeds, study.design.metric)
        examination = Examination(study, model, as_given=model is given, noise=noise, seeds=seeds)
        run = study.record(model, target_error=target_error, noise=noise, seeds=seeds if seeds > 1 else None)
        return examination.conclude(run, target_error=target_error, segmentation=segmentation)[0]


class Examination:
    """Fits one model in an open study, and assesses it. More may be fitted before it is concluded."""

    def __init__(
        self, study: Study, model: Any, *, as_given: bool, noise: float | None = None, seeds: int = 1, **timing: float
    ) -> None:
        study.add(MODEL, model, reseeded=seeds > 1)
        study.run([MODEL], seeds=seeds, economise=seeds == 1, **timing)
        self._on_new_subjects, self._halves = study.on_new_subjects(model), halves_if_drifting(study, [MODEL])
        self.study, self.evidence = study, study.evidence(MODEL)
        self.subject = Original.for_design(model, study.design, as_given=as_given)
        with one_thread():
            self.assessment = assess(self.evidence, known_noise=noise)

    def refit(self, data: Dataset, model: Any = None) -> Predictions | None:
        """The model, or another, on the same training folds of a changed table. None if it fails there."""
        trials = Trials(self.study, self.evidence, self.subject, data)
        # Trials know a model by its identity, and know the original's predictions already.
        change = replace(trials.original, model=copy(self.study.engine.model(MODEL)) if model is None else model)
        keys = self.evidence.enough(trials.tops, ENOUGH_TESTED)
        return trials.held(change, keys) if trials.run([change], keys) else None

    def conclude(self, run: Run, **asked: Any) -> tuple[Diagnosis, Treatment]:
        treatment, engine = treat(self.study, self.evidence, self.assessment, self.subject), self.study.engine
        asked |= {"on_new_subjects": self._on_new_subjects, "halves": self._halves, "fit_notes": engine.notes}
        with one_thread():
            diagnosis = diagnosis_of(self.evidence, self.assessment, treatment, run=run, n_fits=engine.n_fits, **asked)
        return diagnosis, treatment


def _review(arguments: dict[str, Any]) -> Any:
    from whyerr._diagnose.review.review import review_fitted  # Its libraries take a while to load.

    return review_fitted(arguments)


def halves_if_drifting(study: Study, names: list[str]) -> Evidence | None:
    """The further fits that tell what drifted, if any of these models shows drift."""
    timed = study.design.data.time is not None and study.design.metric.splits
    return halves_in_time(study) if timed and any(find_drift(study.evidence(name)) for name in names) else None
