"""Plans and runs the fits of any number of models, on the same rows and beside the same reference models.

with Study(model, X, y, options) as study:
    study.add("model", model)
    study.run(["model"])
evidence = study.evidence("model")
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np

from whyerr._checks import gate
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Metric
from whyerr._core.notes import SHUFFLED_ROWS, Caveat, Note, Precaution
from whyerr._core.wording import as_clause, count, with_span
from whyerr._data.columns import declared
from whyerr._data.encoding import encode_table
from whyerr._engine import Dataset, Engine, Fit, Job, Task, check_model, pin_size_dependent_settings
from whyerr._engine.fit.cautions import quantile_notes
from whyerr._learners.families import traits_of
from whyerr._report.result import Run
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.evidence import Design, Evidence
from whyerr._study.floor import Floor
from whyerr._study.options import Options, resolve
from whyerr._study.own_folds import OwnFolds
from whyerr._study.panel import Panel
from whyerr._study.plan import SubsampleSource, gap_of, plan_subsamples
from whyerr._study.provenance import describe_run
from whyerr._study.readings import HeldOutPredictions, is_steady

MODEL, NEW_SUBJECTS = "model", "on new subjects"
SMALL, RESEEDED = " (small samples)", " (other seeds)"


class Study:
    """Checks all input when it is made, before anything is fitted. Leaving its `with` block releases the workers."""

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
        """`with_blend` fits the reference models even for a score with no split. The `others` share the table."""
        self._started, self.options = time.monotonic(), options
        data, metric, self.notes = resolve(model, X, y, options, others)
        self._cv = None if options.cv is None else OwnFolds.of(options, X, y, data)
        design, self._of_references = self._plan([model, *others], data, metric)
        self.design, self._n_rows, self._designs = design, data.n_rows, dict[str, Design]()
        self.panel: Panel | None = None
        if with_floor and (metric.splits or with_blend):
            self.panel = Panel(design, self._of_references, options.references, options.reference_features)
            self.notes += design.features.notes if design.features else ()
            self.notes += design.features.reductions if design.features and options.reference_features is None else ()
        self.fits: dict[Task, Fit] = {}
        self.plan_covered = 1.0
        self._floor: Floor | None = None
        self._waiting = dict(self.panel.jobs) if self.panel else {}
        self._engine = Engine({}, seed=options.random_state, schedule=options.schedule)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._engine.__exit__(*error)

    @property
    def engine(self) -> Engine:
        """It knows every job that has been added."""
        if self._waiting:
            self._engine.add(self._waiting)
            self._waiting = {}
        return self._engine

    @property
    def seconds_left(self) -> float | None:
        limit = self.options.max_seconds
        return None if limit is None else max(limit - (time.monotonic() - self._started), 0.0)

    def add(
        self,
        name: str,
        model: Any,
        *,
        data: Dataset | None = None,
        design: Design | None = None,
        reseeded: bool = False,
        probed: bool = True,
        **fields: Any,
    ) -> None:
        """`fields` are its `Job`'s. Failing on a training fold stops the run, unless it is `optional`.

        `data` is the table in the form that this model gets. Another `design` gives it other folds, or another metric.
        Unless `probed`, its fits predict none of their own training rows.
        """
        design = self._designs[name] = design or self.design
        model, notes = pin_size_dependent_settings(model, self._n_rows)
        self.notes += notes if fields.get("optional") else (*notes, *quantile_notes(model, design.metric.quantile))
        data = data or design.data
        source = SubsampleSource(data, design.subsamples, probed, fields.pop("thinned", False))
        output = fields.pop("output", design.metric.output)
        job = Job(model, source, output, data.classes, **fields)
        self._waiting |= {name: job, name + SMALL: replace(job, optional=True)}
        if reseeded:
            self._waiting[name + RESEEDED] = self._waiting[name + SMALL]

    def add_rival(
        self, name: str, model: Any, *, takes_fit_params: bool, data: Dataset | None = None, **fields: Any
    ) -> None:
        """A changed model, whose failures and warnings are not the user's."""
        data = data or self.design.data
        data = data if takes_fit_params or not data.fit_params else replace(data, fit_params=None)
        self.add(name, model, data=data, optional=True, quiet=True, **fields)

    def unused_name(self, kind: str) -> str:
        return f"{kind} {len(self._designs)}"

    def tasks(self, name: str, fold: int, *, top_only: bool = False, seeds: int = 1) -> list[Task]:
        """The fold's whole sample and its first half are fitted `seeds` times in all."""
        keys = self.design.subsamples.keys(fold)[: 1 if top_only else None]
        again = [(*key, seed) for key in keys if key.rung < 2 and key.side == 0 for seed in range(1, seeds)]
        first = [Task(name + SMALL if key.rung else name, key) for key in keys]
        return first + [Task(name + RESEEDED, sample) for sample in again]

    def fit(self, tasks: Iterable[Task]) -> dict[Task, Fit]:
        self.fits |= (fits := self.engine.run(tasks))
        return fits

    def cross_validate(self, name: str) -> Evidence | None:
        """From one fit on each training fold. None if the model is optional and failed."""
        tasks = [Task(name, FitKey(fold, 0, 0)) for fold in range(self._designs[name].subsamples.n_folds)]
        return self.evidence(name) if len(self.fit(tasks)) == len(tasks) else None

    def run(self, names: Sequence[str], *, share_of_time: float = 0.9, seeds: int = 1, economise: bool = False) -> None:
        """The subsamples of these models and the references, a fold at a time for as long as `max_seconds` allows.

        The first fold decides which references go on and, to `economise`, on how many folds the models need their
        lower rungs.
        """
        design, engine, started, left = self.design, self.engine, time.monotonic(), self.seconds_left
        rounds, trials = self._rounds(names, seeds), self.panel.first_round() if self.panel else []
        fewer = design.subsamples.n_laddered_if_steady if economise and design.metric.splits else None
        if trials or fewer:
            opening = [*(task for name in names for task in self.tasks(name, 0)), *trials]
            if left is None:
                engine.foresee(chain(*rounds))
                # Every top fit is needed whatever is decided, and the longest fits pack best beside the short ones.
                engine.run([*opening, *(task for task in chain(*rounds) if task.job in names)])
            first = self.fit(opening)
            if self.panel:
                self.panel.race(first)
            steady = fewer and all(is_steady(self.evidence(name).held, design.rows, design.geometry) for name in names)
            rounds = self._rounds(names, seeds, fewer if steady else None)
            engine.foresee(())
        seconds = None if left is None else max(left * share_of_time - (time.monotonic() - started), 0.0)
        fits, done = engine.run_rounds(rounds, max_seconds=seconds)
        self.fits |= fits
        if done < len(rounds):
            self.plan_covered = sum(map(len, rounds[:done])) / sum(map(len, rounds))
            self.notes.append(Caveat.OUT_OF_TIME(self.plan_covered, done, len(rounds)))
        if self.panel:
            self._floor, notes = self.panel.floor(fits, engine.failures)
            self.notes += notes

    def new_panel(self, *, long: bool) -> Panel:
        """The built-in reference models, in a study without a floor."""
        panel = Panel(self.design, self._of_references, None, long=long)
        self._waiting |= panel.jobs
        return panel

    def fitted(self, model: Any, *, takes_fit_params: bool) -> Any:
        """A copy, fitted on all the rows."""
        design = self.design
        data = design.data if takes_fit_params else replace(design.data, fit_params=None)
        job = Job(model, SubsampleSource(data, design.subsamples), design.metric.output, data.classes)
        return self.engine.fitted(job, data.split(np.arange(data.n_rows), np.arange(1)))

    def evidence(self, name: str, stage: int | None = None) -> Evidence:
        """`stage` picks one value of a staged job.

        A rung with a failed fit is left out whole, with those below it, because failures are not random.
        """
        design, failures = self._designs[name], self.engine.failures
        subsamples = design.subsamples
        fits = {FitKey(*task.sample): fit for task, fit in self.fits.items() if task.job in (name, name + SMALL)}
        failed = sorted((task.sample[1], task) for task in failures if task.job == name + SMALL)
        n_rungs, lost = max(key.rung for key in fits) + 1, []
        if failed:
            n_rungs, task = min(n_rungs, failed[0][0]), failed[0][1]
            rows = count(len(subsamples.train(FitKey(*task.sample))), "row")
            lost.append(Caveat.LOST_RUNGS(rows, as_clause(failures[task])))
        held, trained, reseeded = {}, {}, dict[FitKey, list[HeldOutPredictions]]()
        for key in sorted(key for key in fits if key.rung < n_rungs):
            predictions, test = (
                fits[key].predictions if stage is None else fits[key].predictions[stage],
                subsamples.test(key),
            )
            held[key] = HeldOutPredictions(test, predictions[: len(test)])
            trained[key] = HeldOutPredictions(subsamples.probe(key, subsamples.train(key)), predictions[len(test) :])
        for task in sorted(task for task in self.fits if task.job == name + RESEEDED):
            if first := held.get(key := FitKey(*task.sample[:3])):
                again = self.fits[task].predictions[: len(first.at)]
                reseeded.setdefault(key, []).append(HeldOutPredictions(first.at, again))
        return design.with_predictions(
            held,
            trained=trained,
            reseeded=reseeded,
            floor=self._floor,
            traits=traits_of(self.engine.model(name)),
            seconds=tuple(np.mean([fits[key].seconds for key in held if key.rung == rung]) for rung in range(n_rungs)),
            n_fits=len(fits),
            plan_covered=self.plan_covered,
            notes=(*self.notes, *lost),
        )

    def on_new_subjects(self, model: Any, X: Any = None) -> tuple[Estimate | None, tuple[Note, ...]]:
        """Where subjects recur, the model's error on new ones, and a note of it."""
        subject, design = self.findings.subject, self.design
        if subject is None or not self.findings.recurring or subject.n_subjects < gate.FEWEST_GROUPS:
            return None, ()
        data = replace(design.data, X=design.data.X if X is None else X, groups=subject.groups, time=None)
        subsamples = plan_subsamples(data, design.metric, replace(self.options, effort="quick", gap=None), None)[0]
        apart, keys = (
            Design.of(data, design.metric, subsamples, confidence=design.confidence),
            range(subsamples.n_folds),
        )
        model, source = pin_size_dependent_settings(model, data.n_rows)[0], SubsampleSource(data, subsamples, False)
        name = f"{NEW_SUBJECTS} {len(self.fits)}"
        self._waiting[name] = Job(model, source, design.metric.output, data.classes, optional=True, quiet=True)
        fits = self.fit(Task(name, FitKey(fold, 0, 0)) for fold in keys)
        if len(fits) < len(keys):
            return None, (Precaution.FAILS_ON_NEW_SUBJECTS(),)
        held = [
            HeldOutPredictions(subsamples.folds.test(fold), fit.predictions) for fold, fit in enumerate(fits.values())
        ]
        error = apart.estimate(*apart.errors(held))
        return error, (Precaution.ERROR_ON_NEW_SUBJECTS(with_span(error)),)

    def record(self, model: Any, **settings: Any) -> Run:
        """What is needed to repeat the run."""
        options = self.options
        by_row = ("groups", "time", "chosen", "second_labels", "sample_weight", "fit_params", "reference_features")
        given: dict[str, Any] = {name: "given" for name in by_row if declared(getattr(options, name)) is not None}
        given |= {name: False for name in by_row if getattr(options, name) is False}
        if options.cv is not None:
            given["cv"] = options.cv if isinstance(options.cv, int) or hasattr(options.cv, "split") else "given"
        common = {name: getattr(options, name) for name in ("gap", "references", "max_seconds", "pos_label")}
        chosen = {"loss": self.design.metric.name, "effort": options.effort, "confidence": options.confidence}
        return describe_run(model, self.design.data, options.random_state, **chosen, **given, **common, **settings)

    def header(self) -> Mapping[str, Any]:
        """The fields that every result of a study has."""
        design = self.design
        return {
            "loss": design.metric.name,
            "confidence": design.confidence,
            "n_rows": design.data.n_rows,
            "n_fits": self.engine.n_fits,
            "score": design.score,
            "plan_covered": self.plan_covered,
        }

    def refuse_unused(self, noise: float | None = None) -> None:
        """Options that would have no effect."""
        metric = self.design.metric
        unused = [name for name in ("references", "reference_features") if getattr(self.options, name) is not None]
        unused = unused if self.panel is None else []
        if not metric.splits and (names := unused if noise is None else ["noise"]):
            raise InputError(f"{metric.name!r} has no noise term, so {names[0]}= does not apply to it.")
        if unused:
            raise InputError(f"noise= replaces the reference models, so {unused[0]}= would be ignored. Give only one.")

    def _plan(self, models: Sequence[Any], data: Dataset, metric: Metric) -> tuple[Design, NestedSubsamples]:
        """The table as it passed the gate, with its plan. And the reference models' subsamples."""
        options, cv = self.options, self._cv
        table = None if data.pairwise else encode_table(data.X)
        data = cv.in_order(data, table) if cv else data
        findings = gate.examine(models, data, table, groups=options.groups, time=options.time)
        self.findings = findings = cv.reconciled(findings, data, options) if cv else findings
        data, columns = gate.mended(models, data, findings), {}
        if cv:
            cv, data = cv.settled(data, table, findings, gap_of(options.gap, data))
        self.notes += gate.precautions(replace(findings, clock=None) if cv else findings)
        self.notes += [*(cv.notes if cv else ()), *findings.notes]
        if table is not None:
            table, shown, read = gate.visible(table, findings)
            columns = {"table": table, "shown": shown, "read": read, "features": table.only(read)}
        slow = any(traits_of(check_model(each)).slow for each in models)
        try:
            subsamples, of_references = plan_subsamples(data, metric, options, findings.copies, cv, slow=slow)
        except InputError as error:
            if findings.clock is None or cv:
                raise
            raise InputError(f"{gate.depend_in_time(findings.clock)}. {error} {SHUFFLED_ROWS}") from error
        subjects = findings.subject.columns if findings.subject and not findings.recurring else ()
        design = Design.of(
            data,
            metric,
            subsamples,
            findings.copies,
            confidence=float(options.confidence),
            seed=options.random_state,
            positive_is_assumed=options.pos_label is None and metric.pos_label is None,
            found_time=findings.clock is not None and (cv is None or cv.forward),
            found_subjects=tuple(column.name for column in subjects),
            **columns,
        )
        return design, of_references

    def _rounds(self, names: Sequence[str], seeds: int, ladders: int | None = None) -> list[list[Task]]:
        return [
            [
                task
                for name in names
                for task in self.tasks(name, fold, top_only=fold >= (ladders or np.inf), seeds=seeds)
            ]
            + (self.panel.tasks(fold) if self.panel else [])
            for fold in range(max(self.design.subsamples.n_folds, self.panel.subsamples.n_folds if self.panel else 0))
        ]
