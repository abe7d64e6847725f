"""What each candidate column would add.

Small models correct the held-out predictions, with the column and without it, on the rows where it is known. So a
column that only restates the others gains nothing, and a few hundred rows are enough. That understates large gains,
so the user's own model is then refitted with each of the leaders, where it can take them.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer

from whyerr._acquire.reduce import share_text
from whyerr._acquire.refits import refit
from whyerr._acquire.results import Purchase
from whyerr._changes.subject import Call, Original, build
from whyerr._checks.gate import FEWEST_GROUPS, SAMPLED_ROWS, predicts_alone
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import get_loss
from whyerr._core.wording import count, percent
from whyerr._data.columns import index_notes
from whyerr._data.encoding import EncodedTable, encode_table, standard_table
from whyerr._diagnose.actions import LEAST_GAIN
from whyerr._engine import Dataset, Job, Task, one_thread
from whyerr._learners.features import TableFeatures
from whyerr._learners.references import MOST_BOOSTED_OUTPUTS, ReferenceClassifier, ReferenceRegressor
from whyerr._stats.blend import blend_for
from whyerr._stats.differences import Difference
from whyerr._stats.folds import ShuffledFolds, Units
from whyerr._stats.intervals import clamped, scaled
from whyerr._stats.subsamples import Budget, FitKey, RandomHalves
from whyerr._study.evidence import Evidence
from whyerr._study.floor import tested_rows
from whyerr._study.paired import paired_gain
from whyerr._study.plan import SubsampleSource
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import Study

MOST_CANDIDATES, MOST_REFITTED, MOST_BESIDE = 100, 5, 100
FEWEST_KNOWN, MOST_KNOWN, FOLDS = 40, 6_000, 4
KEYS = [FitKey(fold, 0, 0) for fold in range(FOLDS)]
UNSEEN = 5.0  # over the rows: the doubt in a share that no test would find
NEARLY_ALL = 0.95  # of the rows; the gaps of such a column can be filled for a refit


def read_candidates(new_columns: Any, X: Any, n_rows: int, notes: list[str]) -> dict[str, pd.Series]:
    """By name, from a frame, a mapping, one column or an array."""
    if new_columns is None:
        return {}
    forms = "Give a frame, or a mapping from names to columns, with a row for each of X's and NaN where one is unknown."
    named = dict(new_columns) if isinstance(new_columns, Mapping) else {"new_columns": new_columns}
    notes += map(str, index_notes({"X": X, **{str(name): each for name, each in named.items()}}))
    columns: dict[str, pd.Series] = {}
    for key, given in named.items():
        table = None if isinstance(given, str) or sparse.issparse(given) else standard_table(given)
        if table is None or table.ndim > 2 or len(table) != n_rows:
            size = "no table" if table is None or table.ndim > 2 else count(len(table), "row")
            raise InputError(f"X has {count(n_rows, 'row')}, but {key!r} holds {size}. {forms}")
        frame = pd.DataFrame(table).reset_index(drop=True).infer_objects()
        for place, (name, column) in enumerate(frame.items()):
            name = name if isinstance(table, pd.DataFrame) or hasattr(given, "name") else f"new{place}"
            if isinstance(new_columns, Mapping):
                name = key if frame.shape[1] == 1 else f"{key} {name}"
            columns[str(name)] = column
    if len(columns) > MOST_CANDIDATES:
        raise InputError(f"new_columns has {len(columns):,} columns, and the limit is {MOST_CANDIDATES}. Give fewer.")
    if held := [name for name in map(str, getattr(X, "columns", ())) if name in columns]:
        raise InputError(f"The new column {held[0]!r} is a column of X already. Drop it from X, or rename it.")
    return columns


def weigh_columns(study: Study, evidence: Evidence, subject: Original, columns: dict[str, pd.Series]) -> list[Purchase]:
    """The low ends allow for the number of columns."""
    if not columns:
        return []
    with one_thread():
        corrector = ColumnScreen(study, evidence)
        tables = {name: encode_table(column.to_frame(name)) for name, column in columns.items()}
        trials = {name: corrector.enter(tables[name], column.notna().to_numpy()) for name, column in columns.items()}
    study.engine.add(corrector.jobs)

    found = {
        name: each if isinstance(each, str) else corrector.gain(*each, len(columns)) for name, each in trials.items()
    }
    gains = {name: each[0] for name, each in found.items() if not isinstance(each, str)}
    complete = [name for name in gains if columns[name].notna().mean() >= NEARLY_ALL]
    leaders = sorted((name for name in complete if gains[name].value >= LEAST_GAIN / 2), key=lambda n: -gains[n].value)
    purchases = []
    for name, table in tables.items():
        known, opening, outcome = columns[name].notna().to_numpy(), f"The column {name!r}", found[name]
        purchase, rows = (
            partial(Purchase, kind="column", column=name, n_rows=int(known.sum())),
            count(known.sum(), "row"),
        )
        if isinstance(outcome, str) or table is None:
            purchases.append(purchase(text=f"{opening} was not measured: {outcome}."))
            continue
        gain, informs, own = *outcome, None
        if name in leaders[:MOST_REFITTED] and study.seconds_left != 0:
            own = (
                _estimate(refitted, evidence, len(columns))
                if (refitted := _refitted(study, evidence, subject, table))
                else None
            )
        how = f" That is from correcting the predictions on {rows}, so a refit may gain more."
        if own and own.value > 0 and own.high >= gain.value:
            gain, how = own, ""
        elif own:
            how = f" That needs a model that can use it: added to this one, it gains {percent(max(own.value, 0))}."
        if (informs or gain.low > 0) and gain.value >= LEAST_GAIN:
            text = f"{opening} {'should' if gain.low > 0 else 'could'} cut the error by {share_text(gain)}.{how}"
            text += _caution(table, known, evidence)
            purchases.append(purchase(text=text, gain=gain, recommended=True))
        else:
            purchases.append(purchase(text=f"{opening} shows no clear gain on {rows}: {share_text(gain)}.", gain=gain))
    return purchases


def _estimate(gain: Difference, evidence: Evidence, best_of: int) -> Estimate:
    return clamped(gain.estimate(evidence.confidence, best_of=best_of), -np.inf, 1)


def _caution(table: EncodedTable, known: Array, evidence: Evidence) -> str:
    y, rows = evidence.data.y, np.flatnonzero(known)[:SAMPLED_ROWS]
    if y.ndim > 1 or not table.names:
        return ""
    kinds = {"coded": table.kinds[0] == "category", "classify": bool(evidence.n_classes)}
    if predicts_alone(table.values[rows, 0], y[rows].astype(float), **kinds):
        return " It alone all but gives the target, so check that it will be known when you predict."
    return ""


@dataclass(frozen=True, eq=False)
class ColumnFits:
    """The jobs that correct the predictions for the scored rows `at`."""

    at: Indices
    subsamples: RandomHalves
    jobs: tuple[str, ...]


class ColumnScreen:
    """`base` is the best belief that the present columns give, from the reference models and the model together."""

    def __init__(self, study: Study, evidence: Evidence) -> None:
        self._study, self._evidence, self._rows = study, evidence, evidence.most_doubtful_rows()
        self.jobs: dict[str, Job] = {}
        self._without: dict[bytes, ColumnFits] = {}
        self._beliefs: dict[ColumnFits, Floats] = {}
        rows, n_classes = self._rows, evidence.n_classes
        beliefs = [] if evidence.floor is None else [evidence.floor.crossed]
        if evidence.metric.output != "score":
            beliefs.append(own := np.full((len(rows.y), *((n_classes,) if n_classes else rows.y.shape[1:])), np.nan))
            for model in evidence.on_rung(0):
                own[model.at] = (
                    np.eye(n_classes)[model.predictions] if own.ndim > model.predictions.ndim else model.predictions
                )
        self._at = at = tested_rows(np.sum(beliefs, axis=0)) if beliefs else np.zeros(0, np.intp)
        if len(at):
            stack = np.stack(beliefs)
            self._base = blend_for(evidence.loss, stack[:, at], rows.y[at], rows.weights[at])(stack)

    def enter(self, table: EncodedTable | None, known: Array) -> tuple[ColumnFits, ColumnFits] | str:
        """The corrections without the column and with it, or why there are none."""
        evidence = self._evidence
        if table is None or not table.names:
            return "it holds ids, codes or nested values, which no reference model can read"
        at = self._at[known[evidence.subsamples.scored[self._at]]]
        if len(at) < FEWEST_KNOWN or len(np.unique(self._rows.clusters[at])) < FEWEST_GROUPS:
            what = "rows that can be tested" if len(at) < FEWEST_KNOWN else "groups or stretches of time"
            return f"it is known for too few {what}. Buy it for a few hundred rows, drawn at random"
        if np.all(self._rows.y[at] == self._rows.y[at[0]]):
            return "it is known only for rows with one and the same target. Buy it for rows that are drawn at random"
        at = np.sort(np.random.default_rng([evidence.seed, 23]).permutation(at)[:MOST_KNOWN])
        if at.tobytes() not in self._without:
            self._without[at.tobytes()] = self._correction(at, None)
        return self._without[at.tobytes()], self._correction(at, table)

    def gain(self, without: ColumnFits, with_column: ColumnFits, best_of: int) -> tuple[Estimate, bool] | str:
        """As a share of the model's error on the same rows. And whether the column surely holds something new, which
        a smooth loss shows far sooner than a count of mistakes does.
        """
        if self._study.seconds_left == 0:
            return "max_seconds left no time for it"
        evidence, at, rows = self._evidence, without.at, self._rows
        if (one := self._belief(without)) is None or (other := self._belief(with_column)) is None:
            return "the reference models failed on it"
        smooth, falls = get_loss("brier" if evidence.n_classes else "squared", rows.y), np.full(len(rows.y), np.nan)
        falls[at] = smooth(rows.y[at], one) - smooth(rows.y[at], other)
        decider: Any = evidence.metric.basis
        before, after = (HeldOutPredictions(at, decider.decide(each, rows.weights[at])) for each in (one, other))
        inside = ((each, np.isin(each.at, at)) for each in evidence.on_rung(0))
        own = [HeldOutPredictions(each.at[on], each.predictions[on]) for each, on in inside if on.any()]
        try:
            errors = (evidence.errors(each, rows) for each in ([before], own))
            left, whole = (units.mean(values)[0] for values, units in errors)
            gain = paired_gain(evidence, {KEYS[0]: before}, {KEYS[0]: after}, rows)
        except InputError:
            return "the score is undefined on the rows where it is known"
        # A blend that gives the column no weight shows no scatter, though a faint effect would have been missed.
        gain = replace(gain, extra=gain.extra + (UNSEEN / len(at)) ** 2)
        found, fall = (_estimate(each, evidence, best_of) for each in (gain, Difference.of(falls, rows)))
        # At best, the column removes as large a share of what the model errs beyond the base.
        return replace(scaled(found, min(left / (whole or np.inf), 1)), high=max(found.high, 0)), fall.low > 0

    def _correction(self, at: Indices, column: EncodedTable | None) -> ColumnFits:
        """A line in the base and the column, and a line and a booster that see the other columns too."""
        evidence, rows, base = self._evidence, self._rows, self._base[at]
        in_table, n_classes, features = evidence.subsamples.scored[at], evidence.n_classes, evidence.features
        start = np.log(base + 1e-4) if n_classes else base.reshape(len(at), -1)
        blocks = [(start, np.zeros(start.shape[1], bool))]
        blocks += [(column.values[in_table], column.categorical)] if column else []
        designs = [("linear", blocks)]
        if features and not sparse.issparse(features.values) and len(features.names) <= MOST_BESIDE:
            blocks = [*blocks, (features.values[in_table], features.categorical)]
            designs.append(("linear", blocks))
        designs.append(("symmetric trees" if n_classes <= MOST_BOOSTED_OUTPUTS else "extra trees", blocks))
        units = Units(np.ones(len(at), bool), evidence.seed, rows.y[at] if n_classes else None, rows.clusters[at])
        subsamples, names = RandomHalves(ShuffledFolds(units, FOLDS), Budget(FOLDS, 0), units), []
        classes, y = (np.arange(n_classes), rows.y[at]) if n_classes else (None, rows.y[at] - base)
        for family, blocks in designs:
            X, flags = (np.hstack(part) for part in zip(*blocks, strict=True))
            model = (ReferenceClassifier if n_classes else ReferenceRegressor)(
                family, categorical=tuple(flags.tolist())
            )
            source = SubsampleSource(Dataset(X=X, y=y, classes=classes, weights=rows.weights[at]), subsamples, False)
            names.append(f"corrector {len(self.jobs)}")
            output: Any = "proba" if n_classes else "value"
            self.jobs[names[-1]] = Job(model, source, output, classes, optional=True, quiet=True)
        return ColumnFits(at, subsamples, tuple(names))

    def _belief(self, correction: ColumnFits) -> Floats | None:
        """A blend of the base and its corrections, with weights from the other folds."""
        if correction in self._beliefs:
            return self._beliefs[correction]
        evidence, at, plan = self._evidence, correction.at, correction.subsamples
        fits = self._study.engine.run(tasks := [Task(job, key) for job in correction.jobs for key in KEYS])
        if len(fits) < len(tasks):
            return None
        members = np.stack([self._base[at]] * (1 + len(correction.jobs)))
        for task, fit in fits.items():
            place = 1 + correction.jobs.index(task.job), plan.test(FitKey(*task.sample))
            members[place] = fit.predictions + (0 if evidence.n_classes else members[place])
        y, weights, belief = self._rows.y[at], self._rows.weights[at], np.empty_like(members[0])
        with one_thread():
            for train, test in ((plan.train(key), plan.test(key)) for key in KEYS):
                belief[test] = blend_for(evidence.loss, members[:, train], y[train], weights[train])(members[:, test])
        return self._beliefs.setdefault(correction, belief)


def _refitted(study: Study, evidence: Evidence, subject: Original, column: EncodedTable) -> Difference | None:
    """The column goes in as standardised numbers, after a pipeline's own steps. None if the model will not take it."""
    X, model, new = evidence.data.X, subject.model, TableFeatures(column.categorical).fit_transform(column.values)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in frame.columns):
        old, added = frame.columns, [f"new_column_{j}" for j in range(new.shape[1])]
        wider = frame.with_columns(**nw.from_numpy(new, added, backend=frame.implementation).to_dict()).to_native()
    elif len(getattr(X, "shape", ())) == 2 and not evidence.data.pairwise:
        wider = sparse.hstack([X, new], format="csr") if sparse.issparse(X) else np.hstack([np.asarray(X), new])
        old, added = (each.tolist() for each in np.split(np.arange(wider.shape[1]), [X.shape[1]]))
    else:
        return None
    if subject.head is not None:
        model = build(
            subject.made_of(Call(make_column_transformer, (subject.head, old), ("passthrough", added)), subject.last)
        )
    held = refit(study, evidence, model, replace(evidence.data, X=wider))
    with suppress(InputError):  # Its loss is not finite.
        return paired_gain(evidence, evidence.held, held, evidence.most_doubtful_rows()) if held else None
    return None
