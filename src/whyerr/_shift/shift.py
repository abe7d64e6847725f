"""Why is it worse on new data?"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np
import pandas as pd

from whyerr._checks import gate
from whyerr._checks.columns import columns_of, spare_columns
from whyerr._checks.dependence import groups_of
from whyerr._core.arrays import Array, Indices
from whyerr._core.errors import FitError, InputError
from whyerr._core.files import StrPath
from whyerr._core.losses import Metric, RowLoss, get_loss
from whyerr._core.notes import Caveat, Precaution, worded
from whyerr._core.wording import count, shortened, with_reason
from whyerr._data.columns import declared, spare_of
from whyerr._data.copies import find_copies
from whyerr._data.encoding import EncodedTable, encode_table
from whyerr._data.rows import copy_rows, take_rows
from whyerr._engine import Dataset, Output, one_thread
from whyerr._engine.fit.models import is_factory, model_name
from whyerr._engine.fit.outputs import Labels, predict
from whyerr._learners.builtin import builtin_model
from whyerr._shift.accidents import balance_cure, column_accidents, level_cure, tested_cure
from whyerr._shift.columns import read_columns
from whyerr._shift.explain import Explanation, explain, folds_of, held_out_predictions
from whyerr._shift.parts import MOST_ODDS, Scored
from whyerr._shift.results import Cure, Shift
from whyerr._shift.tables import (
    FEWEST_NEW_ROWS,
    LoggedModel,
    across_tables,
    from_logs,
    stack_blocks,
    stack_data,
    stack_groups,
)
from whyerr._stats.subsamples import FitKey, NestedSubsamples
from whyerr._study.evidence import Design, Evidence
from whyerr._study.log import ONLY, Log, as_scored, options_of
from whyerr._study.options import Effort, Options
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import MODEL, Study
from whyerr._trust.capacity import check_fitted
from whyerr._trust.training_rows import CERTAIN, strongest_sign

FOLDS = {"quick": 3, "standard": 5, "thorough": 10}
CHANCES, DRIFT = "probabilities", "drift"
LEAST_WEIGHT = 0.05
MOST_ROWS = 10_000  # for telling what drifted
MOST_LOGGED_ROWS = 4_000  # on each side of a break
LONGEST_REASON = 240
UNTRAINED = "Retraining was not tested, since that needs the model's training rows as the old table."


def shift(
    model: Any,
    X: Any,
    y: Any,
    X_new: Any,
    y_new: Any = None,
    *,
    held_out: bool = False,
    predictions: Any = None,
    predictions_new: Any = None,
    classes: Any = None,
    loss: Any = "auto",
    pos_label: Any = None,
    groups: Any = None,
    groups_new: Any = None,
    time: Any = None,
    time_new: Any = None,
    chosen: Any = None,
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
    predictions, predictions_new, classes : with `None` for the model, its logged predictions for each table, as
        `diagnose_predictions` takes them. Rows with no outcome yet are left out.
    groups, groups_new : a label for each row. A label that is in both tables is one group.
    time, time_new : a number or date for each row. Each table is cut into 20 stretches of time, which serve as groups.
        As in `diagnose`, subjects and times are sought unless `groups` or `time` is `False`.
    chosen : old rows that were picked and not drawn, as in `diagnose`. They train, and are never compared.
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
    if logged := model is None or predictions is not None or predictions_new is not None:
        if chosen is not None:
            raise InputError("chosen= is for a model that is refitted. Leave the picked rows out of the log instead.")
        given = from_logs(given)
    new = NewRows(*(given[f"{name}_new"] for name in NewRows._fields))
    with TwoTables(
        given["model"], given["X"], given["y"], new, options_of(given), held_out=held_out or logged
    ) as study:
        study.notes += given.get("notes", ())
        evidence = study.predict()
        with one_thread():
            explanation = explain(evidence, labelled=new.y is not None)
        cures, untested = study.cures(explanation) if new.y is not None else ([], [])
    design = study.design
    return explanation.result(
        confidence=design.confidence,
        n_fits=study.engine.n_fits,
        cures=tuple(sorted(cures, key=lambda cure: -cure.gain.value)),
        **design.data.origin.noted(*explanation.notes, *study.engine.notes, *untested),
        run=study.record(model, held_out=held_out or None),
    )


class NewRows(NamedTuple):
    """The new table, and what comes with each of its rows."""

    X: Any
    y: Any
    groups: Any
    time: Any
    sample_weight: Any


class TwoTables(Study):
    """A study of the old table and the new one, stacked. A model that is `held_out` is judged as it was fitted."""

    def __init__(self, model: Any, X: Any, y: Any, new: NewRows, options: Options, *, held_out: bool) -> None:
        if held_out and is_factory(model):
            raise InputError("held_out=True needs a fitted model, not a function that builds one.")
        self._logged = isinstance(model, LoggedModel)
        if held_out and not self._logged:
            check_fitted(model)
        self._model, self._new, self._held_out = model, new, held_out
        super().__init__(model, X, y, options, with_floor=False)

    def predict(self) -> Evidence:
        try:
            if self._held_out:
                self._refuse_training_rows()
                every_row = np.arange(len(self.design.rows.y))
                held = {FitKey(0, 0, 0): HeldOutPredictions(every_row, self._as_fitted(self.design.metric.output))}
                return self.design.with_predictions(held, notes=tuple(self.notes))
            self.add(MODEL, self._model)
            return cast(Evidence, self.cross_validate(MODEL))
        except FitError as error:
            accidents = column_accidents(read_columns(self.design, folds_of(self.design).is_new)[0])
            if not accidents:
                raise
            lines = [str(error), "This may be why:", *(each.description for each in accidents[:5])]
            raise FitError("\n".join(lines), model=error.model) from error

    def cures(self, explanation: Explanation) -> tuple[list[Cure], list[str]]:
        """Those that were tested, if the error rose, and notes on those that were not."""
        if explanation.estimates["change"].low <= 0:
            return [], []
        refits = {} if self._held_out else self._add_refits(explanation)
        cures, notes = list[Cure](), [UNTRAINED] if self._held_out else []
        if explanation.suspects("relation") or any(each.column is None for each in explanation.accidents):
            cures += filter(None, [self._level_cure(explanation.scored)])
        for kind, name in refits.items():
            if self.seconds_left == 0:
                notes.append(f"Not tested within max_seconds: {name}.")
            elif evidence := self.cross_validate(kind):
                predictions = held_out_predictions(evidence)
                cures.append(tested_cure(kind, name, predictions, explanation.scored, evidence.confidence))
            else:
                reason = next(reason for task, reason in self.engine.failures.items() if task.job == kind)
                notes.append(with_reason(f"Not tested: {name}.", shortened(reason, LONGEST_REASON)))
        return cures, notes

    def _plan(self, models: Sequence[Any], data: Dataset, metric: Metric) -> tuple[Design, NestedSubsamples]:
        new, options, n_old = self._new, self.options, data.n_rows
        known_classes = getattr(self._model, "classes_", ()) if self._held_out else ()
        self._old, both = data, stack_data(data, new.X, new.y, new.sample_weight, known_classes, self.notes)
        if new.y is not None and metric.per_row:
            cast(RowLoss, metric).check(both.y[n_old:])
        both, table = self._cleared(replace(both, groups=self._groups(both.n_rows - n_old)))
        units = both.groups
        if units is None and table is not None and both.y.ndim == 1:
            units = find_copies(table, both.y)
        settled: dict[str, Any] = {"confidence": float(options.confidence), "table": table}
        design = across_tables(both, metric, n_old, units, FOLDS[options.effort], options.random_state, **settled)
        is_new = folds_of(design).is_new
        for side, name in ((~is_new, "old"), (is_new, "new")):
            if (n_units := len(np.unique(design.rows.clusters[side]))) < gate.FEWEST_GROUPS:
                raise InputError(
                    f"Too few groups, times or distinct rows: the {name} table has {n_units}, and at least "
                    f"{gate.FEWEST_GROUPS} are needed, because they are the independent units. Give more of them."
                )
        return design, design.subsamples

    def _groups(self, n_new: int) -> Indices | None:
        given = self.options.groups, self._new.groups, self.options.time, self._new.time
        groups, groups_new, time, time_new = map(declared, given)
        n_old, grouped = self._old.n_rows, groups is not None or groups_new is not None
        if time is None and time_new is None:
            return stack_groups(groups, groups_new, n_old, n_new, self.notes) if grouped else None
        if grouped:
            raise InputError("shift takes groups or time, not both. Give the one along which rows are more alike.")
        if time is None or time_new is None:
            self.notes.append(Caveat.ONE_TABLE_TIMED())
        return stack_blocks(time, time_new, n_old, n_new)

    def _cleared(self, data: Dataset) -> tuple[Dataset, EncodedTable | None]:
        """The gate examines the old table alone. What has gone wrong in the new one is for `shift` to explain."""
        options, old, new, table = self.options, self._old, self._new, encode_table(data.X)
        n_old, decided = old.n_rows, data.groups is not None
        self.findings = findings = gate.examine(
            [] if self._logged else [self._model],
            old,
            table and replace(table, values=table.values[:n_old]),
            groups=False if decided else options.groups,
            time=False if decided else options.time,
            fitted=self._held_out and not self._logged,
        )
        if table is None:
            return data, table
        spare = [spare_columns(old.X, spare_of(options.groups)), spare_columns(new.X, spare_of(new.groups))]
        both = pd.concat(spare).reindex(range(data.n_rows)) if spare[1].empty else pd.concat(spare, ignore_index=True)
        stacked = {each.name: each for each in columns_of(None, table, {}, both)}
        self.notes += gate.precautions(replace(findings, subject=None, clock=None, copies=None, gaps={}))
        if (subject := findings.subject) is not None and not findings.recurring:
            groups = groups_of([stacked[each.name] for each in subject.columns])
            findings = replace(findings, recurring=np.isin(groups[n_old:], groups[:n_old]).mean() > 0.5)
            if not findings.recurring:
                data = replace(data, groups=groups)
                self.notes.append(Precaution.NEW_SUBJECTS_IN_BOTH(gate.share_subjects(subject)))
        if (clock := findings.clock) is not None and data.groups is None:
            time = np.arange(data.n_rows) if clock.column is None else stacked[clock.column.name].values
            later = time[n_old:] if np.isfinite(time).all() else None
            data = replace(data, groups=stack_blocks(time[:n_old], later, n_old, data.n_rows - n_old))
            self.notes.append(Precaution.STRETCHES_AS_GROUPS(gate.depend_in_time(clock)))
        self.notes += findings.notes
        X = data.X if self._held_out else gate.without_ids([self._model], data.X, findings)
        return replace(data, X=X), table.only(gate.visible(table, replace(findings, gaps={}))[1])

    def _as_fitted(self, output: Output) -> Array:
        data, scored, labels = self.design.data, self.design.subsamples.scored, None
        if data.classes is not None:
            meaning = {label: position for position, label in enumerate(data.classes.tolist())}
            labels = Labels(meaning, np.arange(len(meaning)), len(meaning))
        try:
            X = scored if self._logged else take_rows(data.X, scored)
            return predict(self._model, X, output, labels, self.design.rows.y.shape)
        except InputError:
            raise
        except Exception as error:
            raise FitError(f"{model_name(self._model)} failed to predict. {type(error).__name__}: {error}") from error

    def _refuse_training_rows(self) -> None:
        if self._logged:
            return
        old = self._old
        labels, n_classes = (old.y, 0) if old.classes is None else (old.classes[old.y], len(old.classes))
        sign = strongest_sign(self._model, copy_rows(old.X), labels, n_classes)
        if sign.surprise >= CERTAIN:
            raise InputError(
                f"The model was fitted on rows of the old table: {sign.reason}. Its overfitting would pass for a "
                "changed relation. Give old rows that it never saw, or leave out held_out (--held-out) to refit it."
            )

    def _add_refits(self, explanation: Explanation) -> dict[str, str]:
        """The cures that refit the model on the same folds, each as a job named for its kind. Gives their names."""
        design, folds = self.design, folds_of(self.design)
        data, is_new = design.data, folds.is_new
        n_new = count(round(np.sum(is_new) * (1 - 1 / folds.n_folds)), "new row")

        def trained_on(rows: Array) -> Design:
            return across_tables(data, design.metric, folds.n_old, design.units, folds.n_folds, design.seed, rows)

        refits = {"retrain": (f"Retrain on the old rows and {n_new}", trained_on(np.ones(len(is_new), bool)))}
        if explanation.suspects("relation"):
            refits["replace"] = f"Retrain on {n_new} alone", trained_on(is_new)
        if explanation.suspects("mix") or explanation.suspects("unfamiliar"):
            weights = np.ones(data.n_rows) if data.weights is None else data.weights.copy()
            old, odds = folds.scored[~is_new], np.clip(explanation.overlap.odds[~is_new], LEAST_WEIGHT, MOST_ODDS)
            # The total weight stays as it was, since it sets the strength of a penalty.
            weights[old] *= odds / np.average(odds, weights=weights[old])
            reweighted = replace(design, data=replace(data, weights=weights))
            refits["reweight"] = "Reweight the old rows to resemble the new", reweighted
        for kind, (_, changed) in refits.items():
            self.add(kind, self._model, design=changed, optional=True, quiet=True)
        return {kind: name for kind, (name, _) in refits.items()}

    def _level_cure(self, scored: Scored) -> Cure | None:
        output, confidence = scored.metric.output, self.design.confidence
        if not scored.n_classes:
            return level_cure(scored, confidence) if scored.rows.y.ndim == 1 else None
        if output != "label":
            chances = scored.predictions if output == "proba" else None
        elif self._held_out:
            chances = self._as_fitted("proba") if hasattr(self._model, "predict_proba") else None
        else:
            design = replace(self.design, metric=get_loss("brier"))
            self.add(CHANCES, self._model, design=design, optional=True, quiet=True)
            chances = held_out_predictions(evidence) if (evidence := self.cross_validate(CHANCES)) else None
        return None if chances is None else balance_cure(scored, chances, confidence)


def halves_in_time(study: Study) -> Evidence | None:
    """Adds the fits that tell what drifted, with the earlier half of a study's rows as old and the later half as new.

    A small booster stands in for the user's model. That model's own held-out losses would hide every change that its
    fits had caught up with, or that came before the first tested row.
    """
    design = study.design
    data, features, table = design.data, design.features, design.table and design.table.only(design.shown)
    if data.time is None or features is None or table is None or data.y.ndim > 1:
        return None
    order = np.argsort(data.time, kind="stable")[:: data.n_rows // MOST_ROWS + 1]
    order = order if data.weights is None else order[data.weights[order] > 0]
    y, n_old, classify = data.y[order], (len(order) + 1) // 2, data.classes is not None
    if len(order) - n_old < FEWEST_NEW_ROWS or np.ptp(y[:n_old]) == 0:
        return None
    weights = None if data.weights is None else data.weights[order]
    rows = Dataset(X=features.values[order], y=y, classes=data.classes, weights=weights)
    loss = get_loss("brier" if classify else "squared")
    halves = across_tables(rows, loss, n_old, None, FOLDS["quick"], design.seed, table=table.take(order))
    model = builtin_model("boosting", classify=classify, categorical=features.categorical, settings={"max_iter": 40})
    study.add(DRIFT, model, design=halves, optional=True, quiet=True)
    return study.cross_validate(DRIFT)


def explain_rows(log: Log, old: Indices, new: Indices) -> Shift | None:
    """Both hold rows of the table in time order. None without columns, enough rows, or a score on both sides."""
    old, new = (rows[:: len(rows) // MOST_LOGGED_ROWS + 1] for rows in (old, new))
    if log.design.table is None or min(len(old), len(new)) < FEWEST_NEW_ROWS:
        return None
    both = log.only(np.r_[old, new])
    design, blocks = both.design, stack_blocks(None, None, len(old), len(new))
    if (table := design.table and design.table.only(design.shown)) is None:
        return None
    settled: dict[str, Any] = {"table": table, "confidence": design.confidence}
    across = across_tables(
        replace(design.data, time=None), design.metric, len(old), blocks, FOLDS["quick"], design.seed, **settled
    )
    said = as_scored(both.predictions[0], design.metric)
    try:
        account = explain(across.with_predictions({ONLY: HeldOutPredictions(np.arange(len(said)), said)}))
    except InputError:
        return None
    if log.of_losses:  # There is no target for anything to have happened to.
        account = replace(account, accidents=tuple(each for each in account.accidents if each.column))
    return account.result(confidence=design.confidence, n_fits=0, **worded(account.notes))
