"""What is the best model that these rows give?"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from whyerr._changes.changes import Change
from whyerr._changes.corrected import CorrectedClassifier, CorrectedRegressor
from whyerr._changes.lags import naive_forecasts
from whyerr._changes.subject import UNCHANGED, Call, Original, Script, Sourced, script_of
from whyerr._changes.trials import Trials
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.files import StrPath
from whyerr._data.columns import declared
from whyerr._diagnose.actions import Step, is_gamed, model_actions, with_code
from whyerr._diagnose.caveats import caveats
from whyerr._diagnose.inference.assessment import assess
from whyerr._engine import one_thread
from whyerr._engine.fit.training import takes_groups
from whyerr._improve.results import Improvement
from whyerr._improve.search import BLENDS, Search
from whyerr._stats.differences import Difference
from whyerr._stats.intervals import scaled
from whyerr._study.options import Effort, Options, model_and_options
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import MODEL, Study

SHARE_OF_TIME_FOR_THE_MODEL = 0.3
NO_GAIN = Estimate(0.0, 0.0, 0.0)
FROM_THE_RESULT = Script(("model = result.model",))


def improve(
    model: Any,
    X: Any,
    y: Any,
    *,
    same_family: bool = False,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    time: Any = None,
    gap: Any = None,
    cv: Any = None,
    chosen: Any = None,
    sample_weight: Any = None,
    fit_params: Mapping[str, Any] | None = None,
    effort: Effort = "standard",
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Improvement:
    """Change a model for as long as a change pays, and give the better one, fitted on all the rows.

    It cures the faults that a diagnosis would name, tunes several settings together, and then tries the blend of the
    reference models, alone and beside the model. A change is kept if it probably removes 1% of the error or more. The
    figures are for new rows from the same population, and are corrected for all the choosing.

    Parameters
    ----------
    same_family : keep to the model's own library, and do not try the blend.

    The other parameters are those of `whyerr.diagnose`.

    Returns
    -------
    Improvement
        The fitted `model`, its `error`, its `gain` over yours, the `steps` taken, and the `code` that rebuilds
        it. If nothing helps there are no steps, and `model` is a fitted copy of your own.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import Ridge
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(300)
    >>> result = whyerr.improve(Ridge(), X, y, effort="quick")
    >>> result.gain.low > 0.5, result.model.predict(X).shape
    (True, (300,))
    """
    given, unused = model, dict.fromkeys(("references", "reference_features", "second_labels"))
    model, options = model_and_options(locals() | unused)
    if not isinstance(same_family, bool | np.bool_):
        raise InputError(f"same_family must be True or False; got {same_family!r}.")
    with Study(model, X, y, options, with_floor=False) as study:
        study.add(MODEL, model)
        study.run([MODEL], share_of_time=SHARE_OF_TIME_FOR_THE_MODEL, economise=True)
        evidence, subject = study.evidence(MODEL), Original.for_design(model, study.design, as_given=model is given)
        with one_thread():
            assessment = assess(evidence)
            search = Search(Trials(study, evidence, subject), assessment)
            search.run(same_family=same_family)
            steps, best = search.steps(), search.finished(search.current)
            naive_column, baseline, lead = _against_the_baseline(search)
        on_new_subjects = study.on_new_subjects(model)[1]
        fitted = study.fitted(best.model, takes_fit_params=best.takes_fit_params)

    first = assessment.error(confidence)
    making, fitting = _making(best, search.trials), _fitting(best, options, has_fit_params=bool(fit_params))
    gain, error = (steps[-1].gain, _error_after(steps[-1], first)) if steps else (NO_GAIN, first)
    return Improvement(
        **study.header(),
        error=error,
        first_error=first,
        gain=gain,
        steps=with_code(model_actions(steps), "steps"),
        code=((making or FROM_THE_RESULT) + fitting).text,
        _scripts=(making, fitting),
        baseline=baseline,
        lead=lead,
        naive_column=naive_column,
        n_tried=search.n_tried,
        obstacle=_obstacle(search),
        same_family=bool(same_family),
        model=fitted,
        **evidence.data.origin.noted(
            *evidence.notes, *on_new_subjects, *caveats(evidence, assessment), *study.engine.notes
        ),
        run=study.record(model),
    )


def _obstacle(search: Search) -> Literal["gamed", "flawless", "time"] | None:
    if is_gamed(search.evidence):
        return "gamed"
    return "flawless" if search.assessment.flawless else "time" if search.out_of_time else None


def _against_the_baseline(search: Search) -> tuple[str | None, Estimate, Estimate]:
    """The naive forecast's column, if there is one, the baseline's error, and the lead over it of the best of many."""
    evidence, held = search.evidence, search.trials.held(search.current, search.trials.tops)
    rows, tested = evidence.most_doubtful_rows(), replace(evidence, held=held)
    if lag := next(iter(naive_forecasts(evidence)), None):
        baseline = evidence.errors([HeldOutPredictions(tested.tested, lag.forecasts[tested.tested])], rows)
    else:
        baseline = tested.constant_errors(rows)
    lead = Difference.of(baseline[0] - evidence.errors(list(held.values()), rows)[0], baseline[1])
    best_of = max([1.0, *(cure.pick.best_of for cure in search.cures)])
    return lag and lag.name, evidence.estimate(*baseline), lead.estimate(evidence.confidence, best_of=best_of)


def _error_after(step: Step, first: Estimate) -> Estimate:
    """For the whole table, where the step's share is taken to hold. It has the doubt of either error."""
    value = first.value * (1 - step.gain.value)
    ends = [scaled(each, value / each.value) for each in (first, step.error) if each.value > 0]
    return Estimate(value, min([value, *(each.low for each in ends)]), max([value, *(each.high for each in ends)]))


def _making(change: Change, trials: Trials) -> Script | None:
    """Its variables, and those of `_fitting`, have the names of `improve`'s arguments."""
    subject = trials.subject
    if change.script != UNCHANGED:
        return change.script
    if subject.source is None or not trials.fits_plainly(change.model):
        wrapper = CorrectedClassifier if subject.classify else CorrectedRegressor
        return script_of(Call(wrapper, Sourced(change.model, "model")))
    return script_of(subject.whole) if subject.from_factory else UNCHANGED


def _fitting(change: Change, options: Options, *, has_fit_params: bool) -> Script:
    """Some of the user's `fit_params` may be settings by now."""
    takes = {"sample_weight": True, "groups": takes_groups(change.model), "time": isinstance(change.model, BLENDS)}
    keywords = [f"{name}={name}" for name in takes if takes[name] and declared(getattr(options, name)) is not None]
    if has_fit_params if change.script == UNCHANGED else options.fit_params and change.takes_fit_params:
        keywords.append("**fit_params")
    return Script((f"model.fit({', '.join(['X', 'y', *keywords])})",))
