"""The models to compare: named, checked against each other, and turned into jobs."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from whyerr._analysis.study.plan import SubsampleSource
from whyerr._analysis.study.study import Study
from whyerr._core.errors import InputError
from whyerr._core.losses.costs import has_several_labels
from whyerr._engine import Job, absorb_fit_params, check_model, check_output, model_role
from whyerr._engine.estimators.models import is_pairwise, model_name


def named_models(models: Any) -> dict[str, Any]:
    """From a mapping, or from a list, whose models are named after their classes."""
    if isinstance(models, Mapping):
        given = [(str(name), model) for name, model in models.items()]
    elif isinstance(models, list | tuple):
        given = [each if _is_named(each) else (model_name(check_model(each)), each) for each in models]
        counts = Counter(name for name, _ in given)
        given = [(name + f" ({i + 1})" * (counts[name] > 1), model) for i, (name, model) in enumerate(given)]
    else:
        raise InputError(
            f"models must map names to models, as {{'ridge': Ridge(), 'tree': DecisionTreeRegressor()}} does; got a "
            f"{type(models).__name__}."
        )
    named = dict(given)
    if len(named) < len(given):
        raise InputError("Two models have the same name as text. Give each a name of its own.")
    if len(named) < 2:
        raise InputError(f"A comparison needs at least 2 models; got {len(named)}. For one, use diagnose.")
    return named


def leading_model(models: Mapping[str, Any]) -> Any:
    """The model from which the task and the metric are read, once the others are known to agree with it.

    One without probabilities leads, so that a metric of ranks asks for scores, which every classifier can give.
    """
    checked = {}
    for name, model in models.items():
        try:
            checked[name] = check_model(model)
        except InputError as error:
            raise InputError(f"The model {name!r}: {error}") from error
    by_role = {model_role(model): name for name, model in checked.items()}
    if "classifier" in by_role and "regressor" in by_role:
        raise InputError(
            f"{by_role['classifier']!r} is a classifier and {by_role['regressor']!r} is a regressor, so no loss suits "
            "both. Compare models of one kind."
        )
    if len({is_pairwise(model) for model in checked.values()}) > 1:
        raise InputError("Only some of the models take a precomputed kernel, so they cannot share X. Give one kind.")
    return max(
        checked.values(),
        key=lambda model: (model_role(model) is not None, not hasattr(model, "predict_proba")),
    )


def jobs_of(study: Study, job: str, name: str, model: Any, table: Any = None) -> dict[str, Job]:
    """A `table` holds the study's rows in the form that this model reads."""
    model, fit_params = absorb_fit_params(model, study.options.fit_params)
    try:
        if not has_several_labels(study.data.y):
            check_output(model, "label" if study.measure.output == "score" else study.measure.output)
    except InputError as error:
        raise InputError(f"The model {name!r}: {error}") from error
    data = replace(study.data, fit_params=fit_params, X=study.data.X if table is None else table)
    jobs = study.jobs(job, model)
    source = replace(cast(SubsampleSource, jobs[job].source), data=data)
    return {key: replace(each, source=source) for key, each in jobs.items()}


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)
