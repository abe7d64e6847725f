"""A table, a loss and a plan, on which any number of models can be tried with the same rows and the same floor.

study = Study(model, X, y, options)
with study.engine(study.jobs("model", model)) as engine:
    fits = study.run(engine, ["model"])
assessment = study.assess(study.trial(fits, engine, "model"), study.floor(fits, engine))
"""

import copy
import time
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from itertools import chain
from typing import Any, cast

import numpy as np

from whyerr._checks import gate
from whyerr._core.arrays import Array, Floats, renumber
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric, RowLoss, SplitMetric, get_loss
from whyerr._core.wording import percent, with_span
from whyerr._data.columns import declared
from whyerr._data.encoding import encode_table
from whyerr._diagnose.inference.assessment import Assessment, assess, assess_scores
from whyerr._engine import Engine, Fit, Job, Task, absorb_fit_params, pin_size_dependent_settings
from whyerr._engine.fit.cautions import quantile_notes
from whyerr._learners.families import traits_of
from whyerr._report.result import Run, Score
from whyerr._stats.means import MeanLoss, Rows, best_constant, count_units
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.evidence import Trial, read_trial
from whyerr._study.floor import Floor, tested_rows
from whyerr._study.metric import MOST_BLOCKS, Scorer, resolve, undefined
from whyerr._study.options import Options
from whyerr._study.panel import Panel
from whyerr._study.plan import SubsampleSource, plan_subsamples
from whyerr._study.provenance import describe_run
from whyerr._study.readings import Geometry, HeldOutPredictions, is_steady, model_values, row_means

SMALL = " (small samples)"
NEW_SUBJECTS = "on new subjects"


class Study:
    """Checks all input when it is made, before anything is fitted. `notes` gathers what limits every answer."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        options: Options,
        *,
        with_floor: bool = True,
        with_blend: bool = False,
        others: Sequence[Any] = (),
    ) -> None:
        """`with_blend` fits the reference models even for a score with no split, to see what they reach.

        `table` holds every column, and `shown` masks those that may describe rows. `read` masks those that the model,
        or any of the `others`, reads. They alone make up `features`, which is all that another model may see.
        """
        self._started, self.options = time.monotonic(), options
        data, self.measure, self.notes = resolve(model, X, y, options)
        self.table, classify = None if data.pairwise else encode_table(data.X), data.classes is not None
        self.findings = gate.examine([model, *others], data, self.table, groups=options.groups, time=options.time)
        self.data = data = gate.mended([model, *others], data, self.findings)
        self.precautions = tuple(gate.precautions(self.findings))
        self.notes += self.findings.notes
        self.features, self.shown, self.read = None, np.zeros(0, bool), np.zeros(0, bool)
        if self.table is not None:
            self.table, self.shown, self.read = gate.visible(self.table, self.findings)
            self.features = self.table.only(self.read)
        split = self.measure if isinstance(self.measure, SplitMetric) else None
        try:
            reference_subsamples = self._plan(self.findings.copies)
        except InputError as error:
            if self.findings.clock is None:
                raise
            raise InputError(f"{gate.depend_in_time(self.findings.clock)}. {error} {gate.SHUFFLED_ROWS}") from error
        self.plan_covered = 1.0
        self.panel: Panel | None = None
        self.geometry = Geometry(split.basis if split else get_loss("brier" if classify else "squared", data.y))
        if with_floor and (split or with_blend):
            self.panel = Panel(
                data, self.features, reference_subsamples, self.measure, options.references, options.reference_features
            )
            self.notes += self.features.notes if self.features else ()
            self.notes += self.features.reductions if self.features and options.reference_features is None else ()

    def jobs(
        self, name: str, model: Any, *, optional: bool = False, takes_fit_params: bool = True, **fields: Any
    ) -> dict[str, Job]:
        """The jobs of one model. Failing on the top rung stops the run, unless `optional`; failing on less does not."""
        model, notes = pin_size_dependent_settings(model, self.data.n_rows)
        notes += () if optional else tuple(quantile_notes(model, self.measure.quantile))
        self.notes += [note for note in notes if note not in self.notes]
        source = SubsampleSource(
            self.data if takes_fit_params else replace(self.data, fit_params=None), self.subsamples
        )
        job = Job(model, source, self.measure.output, self.data.classes, optional=optional, **fields)
        return {name: job, name + SMALL: replace(job, optional=True)}

    def tasks(self, name: str, fold: int, *, top_only: bool = False) -> list[Task]:
        keys = self.subsamples.keys(fold)[: 1 if top_only else None]
        return [Task(name + SMALL if key.rung else name, key) for key in keys]

    def engine(self, jobs: Mapping[str, Job]) -> Engine:
        every = {**jobs, **(self.panel.jobs if self.panel else {})}
        return Engine(every, seed=self.options.random_state, schedule=self.options.schedule)

    @property
    def loss(self) -> RowLoss:
        """The metric, or the loss that it is a function of, where there is one."""
        return cast(RowLoss, self.geometry.loss)

    @property
    def score(self) -> Score | None:
        """The score that the error stands for, if users know it by another figure."""
        measure, two_classes = self.measure, self.n_classes == 2 and self.data.classes is not None
        if measure.score_title is None:
            return None
        named = two_classes and (measure.rests_on == "positive" or measure.by_rank)
        label = str(np.asarray(self.data.classes)[measure.positive]) if named else None
        return Score(measure.score_title, measure.perfect or 0.0, label)

    @property
    def n_classes(self) -> int:
        return 0 if self.data.classes is None else len(self.data.classes)

    @property
    def features_per_row(self) -> float:
        return 0.0 if self.features is None else self.features.values.shape[1] / self.data.n_rows

    @property
    def seconds_left(self) -> float | None:
        limit = self.options.max_seconds
        return None if limit is None else max(limit - (time.monotonic() - self._started), 0.0)

    def run(
        self,
        engine: Engine,
        names: Sequence[str],
        *,
        share_of_time: float = 0.9,
        more: Sequence[Task] = (),
        sparing: bool = False,
    ) -> dict[Task, Fit]:
        """The subsamples of these models and the references, a fold at a time for as long as `max_seconds` allows.

        Each of the `more` tasks runs with its fold. The first fold decides which references go on and, if `sparing`,
        on how many folds the models need their lower rungs.
        """
        started, left = time.monotonic(), self.seconds_left
        rounds, heat = self._rounds(names, more), self.panel.heat() if self.panel else []
        fewer = self.subsamples.n_laddered_if_steady if sparing and self.measure.splits else None
        if heat or fewer:
            opening = [*(task for name in names for task in self.tasks(name, 0)), *heat]
            if left is None:
                engine.foresee(chain(*rounds))
                # Every top fit is needed whatever is decided, and the longest fits pack best beside the short ones.
                engine.run([*opening, *(task for task in chain(*rounds) if task.job in names)])
            first = engine.run(opening)
            if self.panel:
                self.panel.race(first, self.rows, self.geometry)
            trials = (self.trial(first, engine, name) for name in names)
            steady = fewer and all(is_steady(trial.held, self.rows, self.geometry) for trial in trials)
            rounds = self._rounds(names, more, fewer if steady else None)
            engine.foresee(())
        seconds = None if left is None else max(left * share_of_time - (time.monotonic() - started), 0.0)
        fits, done = engine.run_rounds(rounds, max_seconds=seconds)
        if done < len(rounds):
            self.plan_covered = sum(map(len, rounds[:done])) / sum(map(len, rounds))
            self.notes.append(
                f"max_seconds allowed {percent(self.plan_covered)} of the planned fits ({done} of {len(rounds)} "
                "folds), so the intervals are wider than they need be."
            )
        return fits

    def trial(self, fits: Mapping[Task, Fit], engine: Engine, name: str, stage: int | None = None) -> Trial:
        """One model's fits. `stage` picks one value of a staged job."""
        own = {FitKey(*task.sample): fit for task, fit in fits.items() if task.job in (name, name + SMALL)}
        failures = {
            FitKey(*task.sample): reason for task, reason in engine.failures.items() if task.job == name + SMALL
        }
        trial = read_trial(own, failures, self.subsamples, stage)
        return replace(trial, traits=traits_of(engine.model(name)))

    def floor(self, fits: Mapping[Task, Fit], engine: Engine) -> Floor | None:
        if self.panel is None:
            return None
        floor, notes = self.panel.floor(fits, engine.failures, self.rows, self.geometry)
        self.notes += [note for note in notes if note not in self.notes]
        return floor

    def assess(
        self, trial: Trial, floor: Floor | None, *, known_noise: float | None = None, only: Array | None = None
    ) -> Assessment:
        """The posterior for one model, on all the scored rows or on the mask `only`."""
        seed, train_fractions = (
            self.options.random_state,
            [self.subsamples.train_fraction(rung) for rung in range(len(trial.sizes))],
        )
        rows = self._rows_for(trial)
        if only is not None:
            trial, rows, floor = trial.only(only), rows.only(only), floor and floor.only(only)
        rungs = [trial.on_rung(rung) for rung in range(len(train_fractions))]
        if not isinstance(self.measure, SplitMetric):
            errors = [self.errors(models, rows) for models in rungs]
            train_errors = [self.train_error(trial, rung).value for rung in range(len(rungs))]
            return assess_scores([each for each, _ in errors], errors[0][1], train_fractions, train_errors, seed=seed)
        basis = self.geometry.loss
        for models in rungs[: 1 if basis is not self.measure or basis.per_row else None]:
            self.errors(models, rows)  # It refuses rows on which the metric is undefined.
        trained = [self._errors(basis, *self._trained(trial, rung)) for rung in range(len(rungs))]
        return assess(
            trial.held,
            train_fractions,
            [own_rows.mean(values)[0] for values, own_rows in trained],
            rows,
            self.geometry,
            stated=self.measure,
            floor=floor,
            baseline=best_constant(basis, rows.only(_tested(rungs[0])), self.n_classes)[1],
            known_noise=known_noise,
            features_per_row=self.features_per_row,
            by_epochs=trial.traits.by_epochs,
            seed=seed,
        )

    def errors(self, models: Sequence[HeldOutPredictions], rows: Rows | None = None) -> tuple[Floats, Rows]:
        """Values whose mean is the error of these models, and the rows that they belong to.

        Under a metric that `splits` there is one for each scored row, or NaN. Under any other they are jackknife
        pseudo-values for blocks of rows. Either way, differences between models are paired.
        """
        return self._errors(self.measure, models, rows or self.rows)

    def constant_errors(self, trial: Trial, rows: Rows | None = None) -> tuple[Floats, Rows]:
        """As `errors`, for the best constant on the rows that test the trial's top rung."""
        rows, at = rows or self._rows_for(trial), _tested(trial.on_rung(0))
        guess = best_constant(self.measure, rows.only(at), self.n_classes)[0]
        return self.errors([HeldOutPredictions(at, np.broadcast_to(guess, (len(at), *guess.shape)))], rows)

    def blend_errors(self, floor: Floor, rows: Rows) -> tuple[Floats, Rows]:
        """As `errors`, for the blend of the reference models."""
        if isinstance(self.measure, SplitMetric):
            return self.measure.restate(floor.losses, rows.y, rows.weights), rows
        at = tested_rows(floor.crossed)
        decisions = cast(Scorer, self.measure).decide(floor.crossed[at], rows.weights[at])
        return self.errors([HeldOutPredictions(at, decisions)], rows)

    def estimate(self, values: Floats, rows: Rows) -> Estimate:
        """The mean of what `errors` gave, with its interval."""
        return MeanLoss.of(values, rows, rate=self.measure.rate).estimate(self.options.confidence)

    def train_error(self, trial: Trial, rung: int) -> Estimate:
        """The error of a rung's models on their own training rows."""
        return self.estimate(*self.errors(*self._trained(trial, rung)))

    def on_new_subjects(self, model: Any, X: Any = None) -> tuple[Estimate | None, tuple[str, ...]]:
        """Where subjects recur, the model's error on new ones. And the precautions, with a sentence on that error."""
        subject = self.findings.subject
        if subject is None or not self.findings.recurring or subject.n_subjects < gate.FEWEST_GROUPS:
            return None, self.precautions
        apart = copy.copy(self)
        apart.data = replace(self.data, X=self.data.X if X is None else X, groups=subject.groups, time=None)
        apart.options, apart.panel, apart.notes = replace(self.options, effort="quick", gap=None), None, []
        apart._plan(None)
        with apart.engine(apart.jobs(NEW_SUBJECTS, model, optional=True)) as engine:
            fits = engine.run(Task(NEW_SUBJECTS, FitKey(fold, 0, 0)) for fold in range(apart.subsamples.n_folds))
        if engine.failures:
            return None, (*self.precautions, "The model fails on new subjects, so their error was not measured.")
        error = apart.estimate(*apart.errors(apart.trial(fits, engine, NEW_SUBJECTS).on_rung(0)))
        return error, (*self.precautions, f"On new subjects, the error is {with_span(error)}.")

    def record(self, model: Any, **settings: Any) -> Run:
        """What is needed to repeat the run."""
        options = self.options
        by_row = ("groups", "time", "sample_weight", "fit_params", "reference_features")
        given: dict[str, Any] = {name: "given" for name in by_row if declared(getattr(options, name)) is not None}
        given |= {name: False for name in by_row if getattr(options, name) is False}
        common = {"gap": options.gap, "references": options.references, "max_seconds": options.max_seconds}
        common["pos_label"] = options.pos_label
        chosen = {"loss": self.measure.name, "effort": options.effort, "confidence": options.confidence}
        return describe_run(model, self.data, options.random_state, **chosen, **given, **common, **settings)

    def _plan(self, copies: Array | None) -> NestedSubsamples:
        """Sets the model's subsamples and the scored rows, and gives the reference models' subsamples."""
        data, options = self.data, self.options
        by_averaging = isinstance(self.measure, SplitMetric) and self.measure.basis.average not in ("mean", "median")
        self.subsamples, of_references = plan_subsamples(
            data,
            effort=options.effort,
            seed=options.random_state,
            gap=options.gap,
            copies=copies,
            by_averaging=by_averaging,
        )
        self._units = copies if data.groups is None else data.groups
        self._weights = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.max()
        scored = self.subsamples.scored
        self.rows = self._with_limits(Rows(data.y[scored], self._weights[scored], self.subsamples.clusters))
        return of_references

    def _rounds(self, names: Sequence[str], more: Sequence[Task], ladders: int | None = None) -> list[list[Task]]:
        return [
            [task for name in names for task in self.tasks(name, fold, top_only=fold >= (ladders or np.inf))]
            + [task for task in more if task.sample[0] == fold]
            + (self.panel.tasks(fold) if self.panel else [])
            for fold in range(max(self.subsamples.n_folds, self.panel.subsamples.n_folds if self.panel else 0))
        ]

    def _errors(self, metric: Metric, models: Sequence[HeldOutPredictions], rows: Rows) -> tuple[Floats, Rows]:
        if not isinstance(metric, SplitMetric):
            at, n_blocks = np.concatenate([model.at for model in models]), min(rows.clusters.max() + 1, MOST_BLOCKS)
            predictions = np.concatenate([model.predictions for model in models])
            blocks = rows.clusters[at] % n_blocks
            values = cast(Scorer, metric).pseudo_values(rows.y[at], predictions, rows.weights[at], blocks, n_blocks)
            return values, replace(rows, y=values, weights=np.ones(n_blocks), clusters=np.arange(n_blocks))
        each = model_values(models, rows, metric.basis)
        if metric.basis.per_row and not all(np.all(np.isfinite(own) & (own > -1e-6)) for own in each):
            raise InputError(
                f"The {metric.name} loss is infinite, negative or undefined for some predictions. Rescale the "
                "target, use a model that does not diverge, or use a loss that is finite and never below zero."
            )
        values = metric.restate(row_means([model.at for model in models], each, len(rows.y)), rows.y, rows.weights)
        if np.isnan(values).all():
            raise undefined(metric)
        return values, rows

    def _trained(self, trial: Trial, rung: int) -> tuple[list[HeldOutPredictions], Rows]:
        models = trial.on_rung(rung, trained=True)
        probed = _tested(models)
        rows = Rows(self.data.y[probed], self._weights[probed], self._clusters_of(probed), most=self.rows.most)
        return [HeldOutPredictions(np.searchsorted(probed, model.at), model.predictions) for model in models], rows

    def _with_limits(self, rows: Rows) -> Rows:
        """A unit gone wrong loses the most that the metric allows, or else what a constant does."""
        limits = self.measure.limits(self.n_classes or None)
        wrong = limits[1] if limits else best_constant(self.measure, rows, self.n_classes)[1]
        units = count_units(self.measure, rows.y, rows.clusters, self.measure.positive)
        unseen = wrong / units**self.measure.exponent if np.isfinite(wrong) else 0.0
        most = limits[1] if limits else np.inf
        return replace(rows, unseen=unseen, most=most, continuous=not limits and not self.n_classes)

    def _clusters_of(self, table_rows: Array) -> Array:
        if self._units is not None:
            return renumber(self._units[table_rows])
        if self.data.time is None:
            return np.arange(len(table_rows))
        order = np.argsort(np.argsort(self.data.time[table_rows], kind="stable"))
        return renumber(order * MOST_BLOCKS // len(order))

    def _rows_for(self, trial: Trial) -> Rows:
        """With both time and groups, rows cluster in two ways. The one that leaves more doubt is used."""
        if self.data.time is None or self.data.groups is None or not self.measure.per_row:
            return self.rows
        losses = self.errors(trial.on_rung(0))[0]
        by_group = replace(self.rows, clusters=renumber(self.data.groups[self.subsamples.scored]))
        return max((self.rows, by_group), key=lambda rows: float(np.linalg.norm(rows.mean(losses)[1])))


def _tested(models: Sequence[HeldOutPredictions]) -> Array:
    return np.unique(np.concatenate([model.at for model in models]))


def model_and_options(arguments: Mapping[str, Any]) -> tuple[Any, Options]:
    """From `locals()`. A function that lacks one of the options fails here, so their signatures cannot drift apart.

    Those `fit_params` that are settings in all but name, such as a network's epochs, become the model's.
    """
    model, fit_params = absorb_fit_params(arguments["model"], arguments["fit_params"])
    given: dict[str, Any] = {field.name: arguments[field.name] for field in fields(Options)}
    given["fit_params"] = fit_params
    return model, Options(**given)


def refuse_unused_references(study: Study) -> None:
    for name in ("references", "reference_features"):
        if study.panel is None and getattr(study.options, name) is not None:
            if study.measure.splits:
                raise InputError(f"noise= replaces the reference models, so {name}= would be ignored. Give only one.")
            raise InputError(f"{study.measure.name!r} has no noise term, so {name}= does not apply to it.")
