"""A log of predictions and outcomes, checked, passed through the gate, and made into evidence with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whyerr._checks import gate
from whyerr._core.arrays import Array, Floats, Indices, without_lone_column
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.losses.costs import has_several_labels
from whyerr._core.losses.signed import GivenLoss
from whyerr._core.wording import count, number, words_of
from whyerr._data import predictions as forms
from whyerr._data.columns import (
    Undeclared,
    as_numbers,
    declared,
    encode_labels,
    index_notes,
    is_fractional,
    refuse_many_classes,
    refuse_rows,
    refuse_target_scale,
    spare_of,
)
from whyerr._data.encoding import EncodedTable, TableEncoder, fit_encoder, standard_table
from whyerr._data.media import as_images
from whyerr._data.predictions import Form, Given
from whyerr._data.rows import as_table, count_rows, split_origin, take_rows, to_numpy
from whyerr._engine import Dataset, prepare
from whyerr._learners.scorers import metric_for_labels, metric_of, positive_class
from whyerr._report.result import Run
from whyerr._stats.folds import LogFolds, Units
from whyerr._stats.subsamples import Budget, FitKey, RandomHalves
from whyerr._study.evidence import Design, Evidence
from whyerr._study.options import Options
from whyerr._study.plan import FEWEST_ROWS
from whyerr._study.provenance import describe_run
from whyerr._study.readings import HeldOutPredictions

ONLY = FitKey(0, 0, 0)
MARKS = {"pass": 0.0, "passed": 0.0, "fail": 1.0, "failed": 1.0}
SUCCESS = ("pass", "passed", "passes", "correct", "success", "ok", "right", "solved")


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The targets of the `known` rows, as the user spells them, and each model's predictions in the standard form."""

    known: Array
    y: Array
    classes: Array | None
    metric: Metric
    forms: tuple[Form, ...]
    predictions: tuple[Array, ...]
    notes: tuple[str, ...]


def options_of(arguments: Mapping[str, Any]) -> Options:
    """From the `locals()` of a function that takes only some of the options."""
    return Options(**{field.name: arguments[field.name] for field in fields(Options) if field.name in arguments})


def read_outcomes(predictions: Mapping[str, Any], y: Any, loss: Any, pos_label: Any, classes: Any) -> Outcomes:
    """The keys of `predictions` are what messages call them. The metric is not yet adapted to the targets."""
    every = [Given.of(each, title) for title, each in predictions.items()]
    target, known, notes = known_values(y, "y")
    for each in every:
        check_length(each.title, len(each.cells), len(known))
    every, auto = [each.only(known) for each in every], isinstance(loss, str) and loss == "auto"
    metric = None if auto else metric_of(loss)
    if metric is not None and metric.output == "score":
        raise InputError(f"The {metric.name} loss is a margin loss, which only certify and decompose take. Use 'log'.")
    told = metric.output != "value" if metric and metric.says_task else True if classes is not None else None
    if has_several_labels(target) and np.all(target.sum(axis=1) == 1) and told is not False:
        target = np.asarray(getattr(y, "columns", range(target.shape[1])))[target.argmax(axis=1)]
    if told is None:
        told = target.ndim == 1 and all(forms.is_for_classes(each, target) for each in every)
        if told and target.dtype.kind in "iuf" and every[0].cells.ndim == 1 and len(np.unique(target)) > 2:
            notes.append("The whole numbers were read as classes. If they are quantities, give loss='absolute'.")
    labelled = has_several_labels(target) and (metric is None or metric.output != "value" or metric.several_labels)
    metric = metric or metric_of("zero_one" if told or labelled else "squared")
    if not metric.says_task:
        metric.output = "label" if told or labelled else "value"
    if target.ndim == 1 and told:
        return _of_classes(every, target, known, metric, pos_label, classes, notes)
    metric = metric_for_labels(metric, target) if target.ndim > 1 and (told or labelled) else metric
    for each in (each for each in every if each.cells.shape != target.shape):
        raise InputError(
            f"{each.title} has the shape {each.cells.shape}, but y has {target.shape}. Give a number for each target, "
            "or for probabilities a loss such as 'log'."
        )
    positive_class(metric, pos_label, None)
    form = Form("value")
    return Outcomes(known, target, None, metric, (form,) * len(every), tuple(map(form.read, every)), tuple(notes))


def _of_classes(
    every: list[Given], target: Array, known: Array, metric: Metric, pos_label: Any, listed: Any, notes: list[str]
) -> Outcomes:
    target = target.astype(np.int64) if target.dtype.kind == "f" and not is_fractional(target) else target
    labels, y = encode_labels(target)
    refuse_many_classes(len(labels))
    of_chances = metric.output == "proba"
    kinds = [forms.labels_of(each, labels, listed, of_chances=of_chances, by_rank=metric.by_rank) for each in every]
    classes = forms.all_classes(labels, [label for _, said in kinds for label in said])
    refuse_many_classes(len(classes))
    y, metric.positive = forms.positions_of(labels, classes, "y")[y], positive_class(metric, pos_label, classes)
    each_form, standard = [], []
    for given, (kind, said) in zip(every, kinds, strict=True):
        if kind == "label" and metric.output == "proba":
            raise InputError(f"{metric.name!r} needs probabilities, but {given.title} holds labels. Use 'zero_one'.")
        each_form.append(form := forms.form_of(given, kind, said, classes, y, metric.positive))
        standard.append(form.read(given))
        lone, unnamed = len(form.columns) == 1, given.names in (None, tuple(range(len(classes))))
        if kind != "label" and unnamed and (pos_label if lone else listed) is None:
            forms.refuse_scrambled(given, form, standard[-1], y)
            if lone and set(classes.tolist()) != {0, 1}:
                label = classes.tolist()[metric.positive]
                notes.append(f"A high prediction was taken to mean {label!r}. If not, give pos_label= (--positive).")
    return Outcomes(known, target, classes, metric, tuple(each_form), tuple(standard), tuple(dict.fromkeys(notes)))


def read_losses(losses: Mapping[str, Any], higher_is_better: bool | None) -> Outcomes:
    """Rows count only where every model has a loss. A score is turned into its distance from the best one."""
    columns = {title: known_values(each, title) for title, each in losses.items()}
    (first, (_, known, _)), *_ = columns.items()
    for title, (_, filled, _) in columns.items():
        check_length(title, len(filled), len(known), first)
        known = known & filled
    metric, notes, values = GivenLoss(), _pending(known), []
    for title, (cells, filled, _) in columns.items():
        if cells.ndim > 1:
            raise InputError(f"{title} must hold one number for each row, but its shape is {cells.shape}.")
        if cells.dtype.kind in "OU" and (marks := pd.Series(cells).astype(str).str.lower().map(MARKS)).notna().all():
            cells, higher_is_better = marks.to_numpy(float), False
        values.append(as_numbers(cells, title, "Give numbers, or the words 'pass' and 'fail'.")[known[filled]])
    low, high = np.min(values, initial=np.inf), np.max(values, initial=-np.inf)
    metric.rate = bool(np.isin(values, (0, 1)).all())
    if higher_is_better is None:
        words = [word for each in losses.values() for word in words_of(str(getattr(each, "name", None)))]
        higher_is_better = metric.rate and any(word in SUCCESS for word in words) and "not" not in words
        taken = f"1, or True, was taken for a {'pass' if higher_is_better else 'failure'}"
        notes.append(
            f"{taken if metric.rate else 'A higher number was taken to be worse'}. If it is the reverse, give "
            f"higher_is_better={not higher_is_better} (--losses {'low' if higher_is_better else 'high'}-is-good)."
        )
    if higher_is_better:
        metric.perfect, metric.score_title = (1.0, "pass rate") if metric.rate else (float(high), "mean score")
        values = [metric.perfect - each for each in values]
    elif low < 0:
        raise InputError(
            f"A loss cannot be negative, and one is {number(low)}. Give higher_is_better=True for scores, or subtract "
            "the least that is possible."
        )
    form = Form("value")
    return Outcomes(known, np.zeros(known.sum()), None, metric, (form,) * len(values), tuple(values), tuple(notes))


def known_values(y: Any, title: str) -> tuple[Array, Array, list[str]]:
    """The values that are there, a mask of their rows, and a note on the others."""
    cells = without_lone_column(to_numpy(y, title))
    if cells.ndim not in (1, 2) or not cells.size:
        raise InputError(f"{title} must hold a value for each row. Pass the column itself, such as log['outcome'].")
    known = ~pd.isna(cells).reshape(len(cells), -1).any(axis=1)
    if known.sum() < FEWEST_ROWS:
        raise InputError(
            f"Too few rows: {title} has a value in {known.sum():,} of {len(known):,}, and at least {FEWEST_ROWS} are "
            "needed. Wait for more outcomes."
        )
    if cells.dtype.kind == "f":
        refuse_rows(np.isinf(cells), f"{title} is infinite", "Drop those rows or correct them.")
    return forms.narrowed(cells[known]), known, _pending(known)


def _pending(known: Array) -> list[str]:
    left_out = (
        f"Left out {count(int(np.sum(~known)), 'row')} with no outcome yet. If late outcomes differ from early ones, "
        "the figures speak only for the early kind."
    )
    return [] if known.all() else [left_out]


def check_length(title: str, length: int, n_rows: int, other: str = "y") -> None:
    if length != n_rows:
        raise InputError(
            f"{title} has {count(length, 'row')} but {other} has {n_rows:,}. Their lengths must be equal: join them on "
            "the row's id, and leave an outcome that has not come yet as NaN."
        )


def with_outcomes(values: Any, title: str, known: Array) -> Any:
    """Those rows of a table or a column that have an outcome. What is no column is left for its own check."""
    if isinstance(values, Undeclared):
        return Undeclared(with_outcomes(spare_of(values), title, known))
    if values is None or np.isscalar(values):
        return values
    values = as_table(values, title)
    check_length(title, count_rows(values), len(known))
    return values if known.all() else take_rows(values, known)


def as_scored(predictions: Array, metric: Metric) -> Array:
    """A metric of labels takes the likeliest class."""
    return predictions.argmax(axis=1) if metric.output == "label" and predictions.ndim == 2 else predictions


@dataclass(frozen=True, eq=False)
class Log:
    """`predictions` has each model's, for the rows of the design's table. `places` are those rows' positions among the
    `n_given` that the user gave. `encoder` made the table.
    """

    design: Design
    forms: tuple[Form, ...]
    predictions: tuple[Array, ...]
    places: Indices
    n_given: int
    encoder: TableEncoder | None
    notes: tuple[str, ...]

    @property
    def of_losses(self) -> bool:
        return isinstance(self.design.metric, GivenLoss)

    def evidence(self, model: int = 0, metric: Metric | None = None) -> Evidence:
        design = self.design if metric is None else replace(self.design, metric=metric)
        said = as_scored(self.predictions[model][design.subsamples.scored], design.metric)
        return design.with_predictions({ONLY: HeldOutPredictions(np.arange(len(said)), said)})

    def only(self, rows: Indices) -> "Log":
        """Some rows of the table, without `X` itself."""
        design, data = self.design, self.design.data
        by_row = {
            name: each[rows] for name in ("y", "groups", "time", "weights") if (each := getattr(data, name)) is not None
        }
        more = {name: getattr(design, name) for name in ("confidence", "seed", "shown", "read")}
        copies = None if design.units is None else design.units[rows]
        table = design.table and design.table.take(rows)
        part = _design(replace(data, X=None, **by_row), design.metric, copies, table=table, **more)
        predictions = tuple(each[rows] for each in self.predictions)
        return replace(self, design=part, predictions=predictions, places=self.places[rows])

    def at_most(self, n_rows: int) -> "Log":
        """Random whole units, or in time order rows that are evenly spread."""
        design, scored = self.design, self.design.subsamples.scored
        if len(scored) <= n_rows:
            return self
        drawn = np.random.default_rng([design.seed, 21]).permutation(len(scored))[:n_rows]
        return self.only(np.sort(scored[drawn]))

    def record(self, options: Options, model: Any = None) -> Run:
        given = {name: getattr(options, name) for name in ("groups", "time", "sample_weight", "reference_features")}
        said = {
            name: each if each is False else "given"
            for name, each in given.items()
            if each is False or declared(each) is not None
        }
        settings = {name: getattr(options, name) for name in ("effort", "confidence", "gap", "pos_label")}
        data = self.design.data
        run = describe_run(model, data, options.random_state, loss=self.design.metric.name, **settings, **said)
        return replace(run, model=run.model or "given predictions", n_columns=run.n_columns if self.encoder else None)


def read_log(outcomes: Outcomes, X: Any, given: Mapping[str, Any], options: Options, model: Any = None) -> Log:
    """`given` holds the predictions and then the target as they came. `model` made them, if it is at hand."""
    known, metric, named = outcomes.known, outcomes.metric, list(given.values())[-1]
    by_row = {name: getattr(options, name) for name in ("groups", "time", "sample_weight")}
    notes = [*outcomes.notes, *index_notes({"X": X, **given, **by_row})]
    X, origin = split_origin(X)
    has_columns = X is not None and getattr(X, "shape", (1, 1))[1:] != (0,)
    # The gate still looks at the index, and at the order of the rows.
    index = next((each.index for each in (X, *given.values()) if isinstance(each, pd.Series | pd.DataFrame)), None)
    X = with_outcomes(X if has_columns else pd.DataFrame({"": np.zeros(len(known))}, index), "X", known)
    by_row = {name: with_outcomes(each, name, known) for name, each in by_row.items()}
    of_losses, classes = isinstance(metric, GivenLoss), outcomes.classes
    data = prepare(X, outcomes.y, classify=classes is not None, allow_constant=of_losses, **by_row)
    y = data.y if classes is None else forms.positions_of(np.asarray(data.classes), classes, "y")[data.y]
    name = getattr(named, "name", None)
    data = replace(data, y=y, classes=classes, origin=origin, target_name=None if name is None else str(name))
    for values in (y, *outcomes.predictions) if classes is None else ():
        refuse_target_scale(values, power=2, name="y" if values is y else "the predictions")
    metric = metric.adapted_to(y, classes, data.weights)

    cells = standard_table(X)
    encoder = fit_encoder(cells)
    table = encoder.transform(cells) if encoder else None
    # Given losses have no target but themselves.
    examined = replace(data, y=outcomes.predictions[0]) if of_losses else data
    findings = _examine(model, examined, table, _misses(data, outcomes.predictions), by_row["groups"], by_row["time"])
    findings = findings if has_columns and not of_losses else replace(findings, copies=None, notes=())
    data = replace(gate.mended([], data, replace(findings, leaks=(), subject=None)), X=X)
    data = data if findings.groups is None else replace(data, groups=findings.groups)
    columns, precautions = dict[str, Any](), _precautions(findings)
    if table is not None and has_columns:
        table, shown, read = gate.visible(table, findings)
        copied = _copies_of(table, (examined.y, outcomes.y))
        precautions += [f"The column {table.names[j]!r} is the outcome itself, so it was left out." for j in copied]
        shown[copied] = read[copied] = False
        columns = {"table": table, "shown": shown & (as_images(X) is None), "read": read}
    settled: dict[str, Any] = {
        "confidence": float(options.confidence),
        "seed": options.random_state,
        "precautions": tuple(precautions),
    }
    assumed = options.pos_label is None and metric.pos_label is None
    design = _design(data, metric, findings.copies, positive_is_assumed=assumed, **settled, **columns)
    if len(design.rows.y) < FEWEST_ROWS or design.rows.clusters.max() + 1 < gate.FEWEST_GROUPS:
        raise InputError(
            f"Too few rows count: an interval takes {FEWEST_ROWS} with a positive weight, in {gate.FEWEST_GROUPS} "
            "groups or more. Give more of them."
        )
    notes += findings.notes
    places = np.flatnonzero(known)
    return Log(
        design, outcomes.forms, outcomes.predictions, places, len(known), encoder if columns else None, tuple(notes)
    )


def _design(data: Dataset, metric: Metric, copies: Indices | None, seed: int, **more: Any) -> Design:
    usable = np.ones(data.n_rows, bool) if data.weights is None else data.weights > 0
    units = Units(usable, seed, None, copies if data.groups is None else data.groups)
    subsamples = RandomHalves(LogFolds(units, data.time), Budget(1, 0, most_scored_low=data.n_rows), units)
    return Design.of(data, metric, subsamples, copies, seed=seed, **more)


def _examine(
    model: Any, data: Dataset, table: EncodedTable | None, misses: Floats, groups: Any, time: Any
) -> gate.Findings:
    """A model may err by the levels of any column, such as the hour. That makes no subjects of them, unless the name
    or the target says so too.
    """
    examine = partial(gate.examine, [] if model is None else [model], data, table, fitted=model is not None)
    findings = examine(groups=groups, time=time, losses=misses)
    unnamed = findings.subject and not any(map(findings.subject.columns[0].is_named, ("id", "subject")))
    if unnamed and examine(groups=groups, time=False).subject is None:
        return examine(groups=False, time=time, losses=misses)
    return findings


def _misses(data: Dataset, predictions: Sequence[Array]) -> Floats:
    """The first model's residuals, on which a corrector could be flattered, and their sizes, which make the error."""
    said, y = predictions[0], data.y
    if data.classes is None:
        signed = (y - said).reshape(len(y), -1).mean(axis=1)
    elif len(data.classes) == 2:
        signed = y - (said if said.ndim == 1 else said[:, 1])
    else:
        signed = 1.0 - (said == y if said.ndim == 1 else said[np.arange(len(y)), y])
    both = np.column_stack([signed, np.abs(signed)]).astype(float)
    return both / np.where(both.std(axis=0) > 0, both.std(axis=0), 1)


def _precautions(findings: gate.Findings) -> list[str]:
    said = gate.precautions(replace(findings, clock=None, gaps={}, copies=None))
    if findings.clock is not None:
        said.append(f"{gate.depend_in_time(findings.clock)}. So the log was read in that order. {gate.SHUFFLED_ROWS}")
    if findings.copies is not None:
        said.append(f"{gate.describe_duplicates(findings.copies)}. Copies count as one piece of evidence.")
    return said


def _copies_of(table: EncodedTable, targets: Sequence[Array]) -> list[int]:
    """The features that hold the target, as when the whole log is given as X."""
    if not isinstance(table.values, np.ndarray):
        return []

    def holds(j: int, target: Array) -> bool:
        if table.kinds[j] == "category":
            return target.dtype.kind in "OU" and np.array_equal(table.cells(j), target)
        return target.dtype.kind in "biuf" and np.array_equal(table.values[:, j], target)

    return [j for j in range(len(table.names)) if any(holds(j, each) for each in targets)]
