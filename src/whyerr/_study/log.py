"""A log of predictions and outcomes, checked, passed through the gate, and made into evidence with no model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from whyerr._checks import gate
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.losses import Metric
from whyerr._core.notes import Note, Precaution
from whyerr._data import predictions as forms
from whyerr._data.columns import declared, index_notes, refuse_target_scale
from whyerr._data.encoding import EncodedTable, TableEncoder, fit_encoder, standard_table
from whyerr._data.media import as_images
from whyerr._data.predictions import Form
from whyerr._data.rows import split_origin
from whyerr._engine import Dataset, prepare
from whyerr._report.result import Run
from whyerr._stats.folds import LogFolds, Units
from whyerr._stats.subsamples import Budget, FitKey, RandomHalves
from whyerr._study.evidence import Design, Evidence
from whyerr._study.options import FEWEST_ROWS, Options
from whyerr._study.outcomes import Outcomes, read_losses, read_outcomes, with_outcomes
from whyerr._study.provenance import describe_run
from whyerr._study.readings import HeldOutPredictions

ONLY = FitKey(0, 0, 0)


def options_of(arguments: Mapping[str, Any]) -> Options:
    """From the `locals()` of a function that takes only some of the options."""
    return Options(**{field.name: arguments[field.name] for field in fields(Options) if field.name in arguments})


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
    notes: tuple[Note, ...]
    options: Options

    @property
    def of_losses(self) -> bool:
        return self.design.metric.given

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
        """A random sample of the rows that count."""
        design, scored = self.design, self.design.subsamples.scored
        if len(scored) <= n_rows:
            return self
        drawn = np.random.default_rng([design.seed, 21]).permutation(len(scored))[:n_rows]
        return self.only(np.sort(scored[drawn]))

    def record(self, model: Any = None) -> Run:
        options = self.options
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


def read_given(arguments: Mapping[str, Any], given: Mapping[str, Any]) -> Log:
    """From the `locals()` of a public function. `given` holds each model's predictions, or else its losses."""
    options, y, higher_is_better = options_of(arguments), arguments["y"], arguments["higher_is_better"]
    if arguments["losses"] is not None:
        for name in ("predictions", "y", "loss", "pos_label", "classes"):
            if (value := arguments[name]) is not None and not (isinstance(value, str) and value == "auto"):
                raise InputError(
                    f"losses= stands in for the predictions, y and the loss. Leave out {name}; X goes in X=."
                )
        return read_log(read_losses(given, higher_is_better), arguments["X"], given, options)
    if arguments["predictions"] is None or y is None or higher_is_better is not None:
        raise InputError("Give predictions and their outcomes y, or else losses=, which higher_is_better describes.")
    outcomes = read_outcomes(given, y, options.loss, options.pos_label, arguments["classes"])
    return read_log(outcomes, arguments["X"], {**given, "y": y}, options)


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
    of_losses, classes = metric.given, outcomes.classes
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
    columns = dict[str, Any]()
    notes += _precautions(findings)
    if table is not None and has_columns:
        table, shown, read = gate.visible(table, findings)
        copied = _copies_of(table, (examined.y, outcomes.y))
        notes += [Precaution.OUTCOME_AS_COLUMN(table.names[j]) for j in copied]
        shown[copied] = read[copied] = False
        columns = {"table": table, "shown": shown & (as_images(X) is None), "read": read}
    settled: dict[str, Any] = {"confidence": float(options.confidence), "seed": options.random_state}
    assumed = options.pos_label is None and metric.pos_label is None
    design = _design(data, metric, findings.copies, positive_is_assumed=assumed, **settled, **columns)
    if len(design.rows.y) < FEWEST_ROWS or design.rows.clusters.max() + 1 < gate.FEWEST_GROUPS:
        raise InputError(
            f"Too few rows count: an interval takes {FEWEST_ROWS} with a positive weight, in {gate.FEWEST_GROUPS} "
            "groups or more. Give more of them."
        )
    notes += findings.notes
    places, encoder = np.flatnonzero(known), encoder if columns else None
    return Log(design, outcomes.forms, outcomes.predictions, places, len(known), encoder, tuple(notes), options)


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


def _precautions(findings: gate.Findings) -> list[Note]:
    said = gate.precautions(replace(findings, clock=None, gaps={}, copies=None))
    if findings.clock is not None:
        said.append(Precaution.LOG_IN_ORDER(gate.depend_in_time(findings.clock)))
    if findings.copies is not None:
        said.append(Precaution.COPIES_COUNT_ONCE(gate.describe_duplicates(findings.copies)))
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
