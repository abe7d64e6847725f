"""Why is it worse on new data?"""

import time as clock
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from whyerr._checks import gate
from whyerr._checks.columns import columns_of, find_copies, spare_columns
from whyerr._checks.dependence import groups_of
from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.errors import FitError, InputError
from whyerr._core.files import StrPath
from whyerr._core.wording import joined, shortened, with_reason
from whyerr._data.columns import declared, spare_of
from whyerr._data.encoding import EncodedTable, encode_table
from whyerr._data.rows import copy_rows
from whyerr._engine import Dataset, Engine, Job, Output, pin_size_dependent_settings, take_rows
from whyerr._engine.fit.models import is_factory, model_name
from whyerr._engine.fit.outputs import Labels, predict
from whyerr._learners.builtin import builtin_model
from whyerr._shift import learners
from whyerr._shift.accidents import column_accidents
from whyerr._shift.columns import read_columns
from whyerr._shift.explain import explain
from whyerr._shift.learners import FoldSource, deal_folds
from whyerr._shift.parts import Overlap, Scored
from whyerr._shift.results import Shift
from whyerr._shift.tables import stack_blocks, stack_data, stack_groups
from whyerr._stats.means import Rows
from whyerr._study.evidence import Design
from whyerr._study.metric import resolve
from whyerr._study.options import Effort, Options
from whyerr._study.provenance import describe_run
from whyerr._trust.capacity import check_fitted
from whyerr._trust.training_rows import CERTAIN, strongest_sign

FOLDS = {"quick": 3, "standard": 5, "thorough": 10}

MOST_ROWS = 10_000
MOST_NAMED = 3
LONGEST_REASON = 240


@dataclass(frozen=True, eq=False)
class NewRows:
    """The new table, and what comes with each of its rows."""

    X: Any
    y: Any = None
    groups: Any = None
    time: Any = None
    sample_weight: Any = None


def shift(
    model: Any,
    X: Any,
    y: Any,
    X_new: Any,
    y_new: Any = None,
    *,
    held_out: bool = False,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    groups_new: Any = None,
    time: Any = None,
    time_new: Any = None,
    sample_weight: Any = None,
    sample_weight_new: Any = None,
    effort: Effort = "standard",
    max_seconds: float | None = None,
    confidence: float = 0.95,
    random_state: int = 0,
    n_jobs: int | None = -1,
    progress: bool | Literal["auto"] = "auto",
    client: Any = None,
    checkpoint: StrPath | None = None,
) -> Shift:
    """Explain why a model's error on new rows differs from its error on old ones.

    It splits the change, for the model as trained on this old table, into a harder mix of familiar rows, unfamiliar
    rows, and a changed relation between the features and the target. It assumes that the rows (or groups) of each
    table are independent draws from that table's population. A shift in anything that is not a column of `X` counts as
    a changed relation.

    Parameters
    ----------
    model : as for `diagnose`. It is refitted on folds of `X`, and the same fits predict the rows of both tables.
    X, y : the old table and its target.
    X_new, y_new : the new ones. Columns are matched by name. Without `y_new`, the relation is taken to hold.
    held_out : the model is already fitted, and has seen neither table. It is not refitted.
    groups, groups_new : a label for each row. A label that is in both tables is one group.
    time, time_new : a number or date for each row. Each table is cut into 20 stretches of time, which serve as groups.
        As in `diagnose`, subjects and times are sought unless `groups` or `time` is `False`.
    sample_weight, sample_weight_new : a weight for each row, used in fits, losses and intervals.
    effort : "quick", "standard" or "thorough", for 3, 5 or 10 folds.
    max_seconds : start to test no further cure after this long.
    loss, pos_label, confidence, random_state, n_jobs, progress, client, checkpoint : as for `diagnose`.

    Returns
    -------
    Shift
        The `old_error`, the `new_error` and their difference, where `change` = `mix` + `unfamiliar` + `relation`, each
        with an interval. It also holds the `verdict`, the `columns` behind the change, any `accidents`, and the
        `cures` that were tested.

    Examples
    --------
    >>> import numpy as np
    >>> import whyerr
    >>> from sklearn.linear_model import LinearRegression
    >>> X, X_new, noise = np.random.default_rng(0).normal(size=(3, 300, 2))
    >>> y, y_new = X[:, 0] + noise[:, 0], X_new[:, 0] + 2 * X_new[:, 1] + noise[:, 1]
    >>> result = whyerr.shift(LinearRegression(), X, y, X_new, y_new, effort="quick")
    >>> result.verdict, result.columns[0].name
    ('relation', 'x1')
    """
    given = locals()
    options = Options(**{field.name: given[field.name] for field in fields(Options) if field.name in given})
    new = NewRows(X_new, y_new, groups_new, time_new, sample_weight_new)
    return TwoTables(model, X, y, new, options, held_out=held_out).run()


class TwoTables:
    """Checks all input when it is made. `table` holds the stacked rows, if they are encoded already."""

    def __init__(
        self,
        model: Any,
        X: Any,
        y: Any,
        new: NewRows,
        options: Options,
        *,
        held_out: bool,
        table: EncodedTable | None = None,
    ) -> None:
        self.started, self.model, self.options, self.held_out = clock.monotonic(), model, options, held_out
        if held_out and is_factory(model):
            raise InputError("held_out=True needs a fitted model, not a function that builds one.")
        if held_out:
            check_fitted(model)
        self.old, self.measure, self.notes = resolve(model, X, y, options)
        known_classes = getattr(model, "classes_", ()) if held_out else ()
        data = stack_data(self.old, new.X, new.y, new.sample_weight, known_classes, self.notes)
        self.labelled, is_new = new.y is not None, np.arange(data.n_rows) >= self.old.n_rows
        if self.labelled and self.measure.per_row:
            self.measure.check(data.y[is_new])  # type: ignore[attr-defined]
        data = replace(data, groups=self._groups(new, data.n_rows - self.old.n_rows))
        data, self.table, self.precautions = self._cleared(data, table or encode_table(data.X), new)
        if data.weights is not None and not data.weights.all():
            at = np.flatnonzero(data.weights)
            groups = None if data.groups is None else renumber(data.groups[at])
            data = replace(data, X=take_rows(data.X, at), y=data.y[at], weights=data.weights[at], groups=groups)
            is_new = is_new[at]
            self.table = self.table and replace(self.table, values=self.table.values[at])
        self.data, self.is_new = data, is_new
        weights = np.ones(data.n_rows) if data.weights is None else data.weights / data.weights.max()
        self.rows = Rows(data.y, weights, self._clusters())
        strata = is_new * data.n_rows + (0 if data.classes is None else data.y)
        self.folds = deal_folds(self.rows.clusters, strata, FOLDS[options.effort], options.random_state)

    def run(self, *, with_cures: bool = True) -> Shift:
        options, data, n_fits = self.options, self.data, 0
        refits: list[Array] = []
        try:
            if self.held_out:
                self._refuse_training_rows()
                job, predictions = None, self._predict(self.measure.output)
            else:
                job, predictions, refits = self._refit()
                n_fits = len(refits)
        except FitError as error:
            found = column_accidents(read_columns(self.table, self.is_new, self.rows, None, []))
            if not found:
                raise
            lines = [str(error), "This may be why:", *(each.description for each in found[:5])]
            raise FitError("\n".join(lines), model=error.model) from error
        scored = Scored(
            measure=self.measure,
            predictions=predictions,
            rows=self.rows,
            is_new=self.is_new,
            folds=self.folds,
            n_classes=0 if data.classes is None else len(data.classes),
            labelled=self.labelled,
        )
        columns = read_columns(self.table, self.is_new, self.rows, scored.signal, self.notes, data.groups)
        result, overlap = explain(
            columns,
            scored,
            classes=data.classes,
            refits=refits,
            confidence=options.confidence,
            seed=options.random_state,
        )
        result = replace(result, n_fits=n_fits)
        if with_cures and self.labelled and result.change.low > 0:
            result = self._with_cures(result, job, scored, overlap)
        given = {
            name: "given"
            for name in ("groups", "time", "sample_weight")
            if declared(getattr(options, name)) is not None
        }
        settings = {"loss": self.measure.name, "effort": options.effort, "confidence": options.confidence, **given}
        run = describe_run(self.model, data, options.random_state, **settings, held_out=self.held_out or None)
        explained = [] if self.measure.per_row else self.measure.explain(data.classes)
        notes = data.origin.noted(*dict.fromkeys((*self.precautions, *result.notes, *explained, *self.notes)))
        return replace(result, run=run, precautions=self.precautions, notes=notes)

    def _groups(self, new: NewRows, n_new: int) -> Indices | None:
        groups, groups_new, time, time_new = map(
            declared, (self.options.groups, new.groups, self.options.time, new.time)
        )
        n_old, grouped = self.old.n_rows, groups is not None or groups_new is not None
        if time is None and time_new is None:
            return stack_groups(groups, groups_new, n_old, n_new, self.notes) if grouped else None
        if grouped:
            raise InputError("shift takes groups or time, not both. Give the one along which rows are more alike.")
        if time is None or time_new is None:
            self.notes.append("Only one table has times, so the other's rows were taken to be in order of time.")
        return stack_blocks(time, time_new, n_old, n_new)

    def _cleared(
        self, data: Dataset, table: EncodedTable | None, new: NewRows
    ) -> tuple[Dataset, EncodedTable | None, tuple[str, ...]]:
        """The gate examines the old table alone. What has gone wrong in the new one is for `shift` to explain."""
        options, n_old, decided = self.options, self.old.n_rows, data.groups is not None
        found = gate.examine(
            [self.model],
            self.old,
            table and replace(table, values=table.values[:n_old]),
            groups=False if decided else options.groups,
            time=False if decided else options.time,
            fitted=self.held_out,
        )
        if table is None:
            return data, table, ()
        spare = [spare_columns(self.old.X, spare_of(options.groups)), spare_columns(new.X, spare_of(new.groups))]
        both = pd.concat(spare).reindex(range(data.n_rows)) if spare[1].empty else pd.concat(spare, ignore_index=True)
        stacked = {each.name: each for each in columns_of(None, table, {}, both)}
        said = gate.precautions(replace(found, subject=None, clock=None, copies=None, gaps={}))
        if (subject := found.subject) is not None and not found.recurring:
            groups = groups_of([stacked[each.name] for each in subject.columns])
            found = replace(found, recurring=np.isin(groups[n_old:], groups[:n_old]).mean() > 0.5)
            if not found.recurring:
                data = replace(data, groups=groups)
                said.append(f"{gate.share_subjects(subject)}. So both errors are for new subjects.")
        if found.clock is not None and data.groups is None:
            time = np.arange(data.n_rows) if found.clock.column is None else stacked[found.clock.column.name].values
            later = time[n_old:] if np.isfinite(time).all() else None
            data = replace(data, groups=stack_blocks(time[:n_old], later, n_old, data.n_rows - n_old))
            said.append(f"{gate.depend_in_time(found.clock)}. So stretches of time served as groups.")
        self.notes += found.notes
        X = data.X if self.held_out else gate.without_ids([self.model], data.X, found)
        return replace(data, X=X), table.only(gate.visible(table, replace(found, gaps={}))[1]), tuple(said)

    def _clusters(self) -> Indices:
        """The independent units: groups, or else rows with their copies."""
        clusters, y = self.data.groups, self.data.y
        if clusters is None and self.table is not None and y.ndim == 1:
            clusters = find_copies(self.table, y)
        if clusters is None:
            return np.arange(len(y))
        for side, name in ((~self.is_new, "old"), (self.is_new, "new")):
            if (n_units := len(np.unique(clusters[side]))) < gate.FEWEST_GROUPS:
                raise InputError(
                    f"Too few groups, times or distinct rows: the {name} table has {n_units}, and at least "
                    f"{gate.FEWEST_GROUPS} are needed, because they are the independent units. Give more of them."
                )
        return renumber(clusters)

    def _engine(self, jobs: dict[str, Job]) -> Engine:
        return Engine(jobs, seed=self.options.random_state, schedule=self.options.schedule)

    def _refit(self) -> tuple[Job, Array, list[Array]]:
        """The job, each row's prediction by its own fold's fit, and the same with each fit for all the new rows."""
        model, notes = pin_size_dependent_settings(self.model, self.old.n_rows)
        source = FoldSource(self.data, self.folds, ~self.is_new, always=self.is_new)
        job = Job(model, source, self.measure.output, self.data.classes)
        with self._engine({"model": job}) as engine:
            predictions = np.asarray(source.held_out(engine, "model"))
            fits = engine.run(source.tasks("model")).values()
        self.notes += [*notes, *engine.notes]
        old, n_new = predictions[~self.is_new], np.count_nonzero(self.is_new)
        return job, predictions, [np.concatenate([old, fit.predictions[-n_new:]]) for fit in fits]

    def _predict(self, output: Output) -> Array:
        """By the model as it was fitted."""
        classes, labels = self.data.classes, None
        if classes is not None:
            meaning = {label: position for position, label in enumerate(classes.tolist())}
            labels = Labels(meaning, np.arange(len(classes)), len(classes))
        try:
            return predict(self.model, copy_rows(self.data.X), output, labels, self.data.y.shape)
        except InputError:
            raise
        except Exception as error:
            raise FitError(f"{model_name(self.model)} failed to predict. {type(error).__name__}: {error}") from error

    def _refuse_training_rows(self) -> None:
        classes = self.old.classes
        labels, n_classes = (self.old.y, 0) if classes is None else (classes[self.old.y], len(classes))
        sign = strongest_sign(self.model, copy_rows(self.old.X), labels, n_classes)
        if sign.surprise >= CERTAIN:
            raise InputError(
                f"The model was fitted on rows of the old table: {sign.reason}. Its overfitting would pass for a "
                "changed relation. Give old rows that it never saw, or leave out held_out (--held-out) to refit it."
            )

    def _with_cures(self, result: Shift, job: Job | None, scored: Scored, overlap: Overlap) -> Shift:
        confidence, limit, found = self.options.confidence, self.options.max_seconds or np.inf, []
        planned = {} if job is None else learners.refit_jobs(job, result, scored, overlap)
        jobs = {kind: each for kind, (_, each) in planned.items()}
        if job is None:
            self.notes.append("Retraining was not tested, since that needs the model's training rows as the old table.")
        else:
            jobs["proba"] = replace(job, output="proba", optional=True)
        with self._engine(jobs) as engine:
            if learners.suspected(result, "relation") or any(each.column is None for each in result.accidents):
                found.append(learners.level_cure(scored, self._probabilities(scored, jobs, engine), confidence))
            for kind, (name, each) in planned.items():
                if clock.monotonic() - self.started > limit:
                    self.notes.append(f"Not tested within max_seconds: {name}.")
                elif cure := learners.refit_cure(kind, name, each, engine, scored, confidence):
                    found.append(cure)
                else:
                    reason = next(reason for task, reason in engine.failures.items() if task.job == kind)
                    self.notes.append(with_reason(f"Not tested: {name}.", shortened(reason, LONGEST_REASON)))
        ranked = sorted(filter(None, found), key=lambda cure: -cure.gain.value)
        return replace(result, cures=tuple(ranked), n_fits=result.n_fits + engine.n_fits)

    def _probabilities(self, scored: Scored, jobs: dict[str, Job], engine: Engine) -> Floats | None:
        if self.measure.output != "label":
            return scored.predictions if self.measure.output == "proba" else None
        if self.held_out:
            return self._predict("proba") if hasattr(self.model, "predict_proba") else None
        source = jobs["proba"].source
        assert isinstance(source, FoldSource)
        return source.held_out(engine, "proba")


def drift_notes(design: Design) -> list[str]:
    """A note on what differs between the earlier and the later half of a study that has `time`, if anything does.

    A small booster, fitted on the earlier half, stands in for the user's model. That model's own held-out losses would
    hide every change that its fits had caught up with, or that came before the first tested row.
    """
    data, table, seed = design.data, design.features, design.seed
    if data.time is None or table is None or data.y.ndim > 1:
        return []
    order = np.argsort(data.time, kind="stable")[:: data.n_rows // MOST_ROWS + 1]
    classify, y = data.classes is not None, data.y if data.classes is None else data.classes[data.y]
    model = builtin_model("boosting", classify=classify, categorical=table.categorical, settings={"max_iter": 40})
    old, new = (
        NewRows(table.values[at], y[at], sample_weight=None if data.weights is None else data.weights[at])
        for at in np.array_split(order, 2)
    )
    options = Options(
        loss="brier" if classify else "squared",
        groups=False,
        time=False,
        sample_weight=old.sample_weight,
        effort="quick",
        random_state=seed,
        n_jobs=1,
        progress=False,
    )
    shown = (design.table and design.table.only(design.shown)) or table
    stacked = replace(shown, values=shown.values[order])
    try:
        comparison = TwoTables(model, old.X, old.y, new, options, held_out=False, table=stacked)
        found = comparison.run(with_cures=False)
    except (InputError, FitError):  # Such as a class that only the later half has. The drift is reported regardless.
        return []
    said = [joined(f"{each.name!r}: ", each.description, ".") for each in found.columns[:MOST_NAMED]]
    said += [each.description for each in found.accidents[:MOST_NAMED]]
    opening = "What drifted, from the earlier half of the rows (old) to the later (new):"
    return [joined(opening, *said, "For more, give both periods to shift.", by=" ")] if said else []
