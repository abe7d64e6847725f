"""Which of these models is better, and why?"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, Literal

from whyerr._changes.subject import Original
from whyerr._checks.gate import without_ids
from whyerr._compare.pairs import Entrant, average_of, averaging_of, on_one_floor, pair_of, simultaneous
from whyerr._compare.results import Comparison
from whyerr._core.errors import InputError
from whyerr._core.files import StrPath
from whyerr._core.losses.costs import has_several_labels
from whyerr._core.wording import joined
from whyerr._diagnose.diagnose import halves_if_drifting
from whyerr._diagnose.inference.assessment import assess
from whyerr._diagnose.reduce import diagnosis_of
from whyerr._diagnose.treat import treat
from whyerr._engine import Dataset, absorb_fit_params, check_model, check_output, model_role, one_thread
from whyerr._engine.fit.models import is_pairwise, model_name
from whyerr._report.codec import FrozenMapping
from whyerr._study.options import Effort, Options, check_error_level
from whyerr._study.provenance import describe
from whyerr._study.study import Study


def named_models(models: Any) -> dict[str, Any]:
    """From a mapping, or from a list, whose models are named after their classes."""
    if isinstance(models, Mapping):
        given = [(str(name), model) for name, model in models.items()]
    elif isinstance(models, list | tuple):
        given = [each if _is_named(each) else (model_name(check_model(each)), each) for each in models]
        counts = Counter(name for name, _ in given)
        given = [(f"{name} ({i + 1})" if counts[name] > 1 else name, model) for i, (name, model) in enumerate(given)]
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
    return max(checked.values(), key=lambda model: (model_role(model) is not None, not hasattr(model, "predict_proba")))


def _add(study: Study, job: str, name: str, given: Any, X: Any) -> tuple[Original, Dataset]:
    (model, fit_params), design = absorb_fit_params(given, study.options.fit_params), study.design
    try:
        if not has_several_labels(design.data.y):
            check_output(model, "label" if design.metric.output == "score" else design.metric.output)
    except InputError as error:
        raise InputError(f"The model {name!r}: {error}") from error
    study.add(job, model, data=(data := replace(design.data, fit_params=fit_params, X=X)))
    return Original.for_design(model, design, as_given=model is given), data


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def compare(
    models: Any,
    X: Any,
    y: Any,
    *,
    loss: Any = "auto",
    pos_label: Any = None,
    noise: float | None = None,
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
) -> Comparison:
    """Say which of several models is better, whether bias or variance makes the difference, and if averaging pays.

    It estimates the differences between the models' expected losses on new rows, each trained on a fresh sample as
    large as `X`. All are refitted on the same folds and judged against one noise floor. The intervals allow for the
    rows that the folds share, and for the number of pairs. The assumptions are those of `whyerr.diagnose`, and that
    the models were not tuned on these rows beforehand.

    Parameters
    ----------
    models : a mapping from names to two or more models, or a list of them. Each is anything that `diagnose` takes.

    The other parameters are those of `whyerr.diagnose`. `fit_params` go to every model.

    Returns
    -------
    Comparison
        The name of the `best` model, the `errors` and `diagnoses` by name, each `difference(a, b)` with its causes in
        `pairs`, and the error of the models' `average` with the `diversity` that explains it.

    Examples
    --------
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> from sklearn.neighbors import KNeighborsRegressor
    >>> X, y = whyerr.lab.sine(noise=0.1).sample(200)
    >>> result = whyerr.compare({"line": LinearRegression(), "knn": KNeighborsRegressor()}, X, y, effort="quick")
    >>> result.best, result.pairs[0].cause
    ('knn', 'bias')
    """
    options, models = Options.of(locals()), named_models(models)
    noise, confidence = check_error_level("noise", noise), float(options.confidence)
    leader, job_of = leading_model(models), {name: f"model {i + 1}" for i, name in enumerate(models)}
    with Study(leader, X, y, options, with_floor=noise is None, with_blend=True, others=list(models.values())) as study:
        # A built-in model loses a subject's id, even beside one of the user's own that keeps it.
        tables = {name: without_ids([model], study.design.data.X, study.findings) for name, model in models.items()}
        study.refuse_unused(noise)
        entered = {name: _add(study, job_of[name], name, model, tables[name]) for name, model in models.items()}
        study.run(list(job_of.values()))
        halves = halves_if_drifting(study, list(job_of.values()))
        on_new_subjects = {name: study.on_new_subjects(model, tables[name]) for name, model in models.items()}
        design, evidence = study.design, {name: study.evidence(job) for name, job in job_of.items()}
        assessments = {name: assess(each, known_noise=noise) for name, each in evidence.items()}
        treatments = {name: treat(study, evidence[name], assessments[name], *entered[name]) for name in models}
    ranked = sorted(models, key=lambda name: assessments[name].error(confidence).value)
    best, entrants = assessments[ranked[0]], {}
    for name, assessment in assessments.items():
        if design.metric.splits and noise is None and assessment is not best:
            assessment = replace(assessment, posterior=on_one_floor(assessment, best))
        run, n_fits = study.record(models[name], noise=noise), evidence[name].n_fits
        with one_thread():
            diagnosis = diagnosis_of(
                evidence[name],
                assessment,
                treatments[name],
                run=run,
                n_fits=n_fits,
                on_new_subjects=on_new_subjects[name],
                rival=best,
                halves=halves,
            )
        entrants[name] = Entrant(name, evidence[name], assessment, diagnosis)
    level = simultaneous(confidence, len(models) * (len(models) - 1) // 2)
    average, diversity, gain = average_of(design, [entrants[name] for name in ranked])
    diagnoses = {name: each.diagnosis for name, each in entrants.items()}
    described = "; ".join(
        name if design.data.origin.source else f"{name}: {describe(model)}" for name, model in models.items()
    )
    versions = {version for each in diagnoses.values() for version in (each.run.versions if each.run else ())}
    run = study.record(None, noise=noise)
    return Comparison(
        **study.header(),
        best=ranked[0],
        errors=FrozenMapping({name: each.error for name, each in diagnoses.items()}),
        diagnoses=FrozenMapping(diagnoses),
        pairs=tuple(pair_of(design, entrants[a], entrants[b], level) for a, b in combinations(ranked, 2)),
        noise=best.parts(confidence)["noise"] if design.metric.splits else None,
        average=average,
        diversity=diversity,
        average_gain=gain,
        averaging=averaging_of(design.metric),
        precautions=tuple(_merged({name: each.precautions for name, each in diagnoses.items()})),
        notes=(*_merged({name: each.notes for name, each in diagnoses.items()}), *map(str, study.engine.notes)),
        run=replace(run, model=described, versions=(*run.versions, *sorted(versions - set(run.versions)))),
    )


def _merged(notes: Mapping[str, tuple[str, ...]]) -> list[str]:
    """What holds for every model is said once, and the rest after the names of the models that it concerns."""
    owners: dict[str, list[str]] = {}
    for name, said in notes.items():
        for note in dict.fromkeys(said):
            owners.setdefault(note, []).append(name)
    common = [note for note, names in owners.items() if len(names) == len(notes)]
    return common + [
        joined(", ".join(map(repr, names)), ": ", note) for note, names in owners.items() if note not in common
    ]
