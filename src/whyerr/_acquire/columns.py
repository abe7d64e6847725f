"""What each candidate column would add.

A review's models of the residuals correct the held-out predictions, with the column and without it, on the rows where
it is known. So a column that only restates the others gains nothing, and a few hundred rows are enough. That
understates large gains, so the user's own model is then refitted with each of the leaders that it can take.
"""

import itertools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import make_column_transformer

from whyerr._acquire.results import Purchase
from whyerr._acquire.words import PROMISING, share_text
from whyerr._changes.subject import Call, build
from whyerr._checks.gate import FEWEST_GROUPS, SAMPLED_ROWS, predicts_alone
from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import get_loss
from whyerr._core.wording import count, percent
from whyerr._data.columns import index_notes
from whyerr._data.encoding import EncodedTable, encode_table, standard_table
from whyerr._diagnose.actions import LEAST_GAIN
from whyerr._diagnose.causes.held_out import read_held_out
from whyerr._diagnose.diagnose import Examination
from whyerr._diagnose.review.corrector import Mix, as_belief
from whyerr._diagnose.review.fixes import held_out, residual_jobs
from whyerr._engine import one_thread
from whyerr._learners.features import TableFeatures
from whyerr._learners.references import MOST_BOOSTED_OUTPUTS
from whyerr._stats.blend import blend_for
from whyerr._stats.differences import Difference
from whyerr._stats.folds import Units, out_of_fold
from whyerr._stats.intervals import clamped, scaled
from whyerr._study.evidence import Evidence
from whyerr._study.floor import tested_rows
from whyerr._study.log import ONLY
from whyerr._study.paired import paired_gain
from whyerr._study.readings import HeldOutPredictions
from whyerr._study.study import Study

MOST_CANDIDATES, MOST_REFITTED, MOST_BESIDE = 100, 5, 100
FEWEST_KNOWN, MOST_KNOWN, FOLDS = 40, 6_000, 4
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


def weigh_columns(exam: Examination, columns: dict[str, pd.Series]) -> list[Purchase]:
    """The low ends allow for the number of columns."""
    if not columns:
        return []
    known = {name: column.notna().to_numpy() for name, column in columns.items()}
    tables: dict[str, Any] = {name: encode_table(column.to_frame(name)) for name, column in columns.items()}
    screen = ColumnScreen(exam.study, exam.evidence)
    screened = {name: screen.gain(tables[name], known[name], len(columns)) for name in columns}
    gains = {name: each[0].value for name, each in screened.items() if not isinstance(each, str)}
    leaders = [name for name in gains if gains[name] >= LEAST_GAIN / 2 and known[name].mean() >= NEARLY_ALL]
    leaders = sorted(leaders, key=lambda name: -gains[name])[:MOST_REFITTED]

    def weighed(name: str) -> dict[str, Any]:
        opening, rows = f"The column {name!r}", count(known[name].sum(), "row")
        if isinstance(outcome := screened[name], str):
            return {"text": f"{opening} was not measured: {outcome}."}
        gain, informs = outcome
        can_refit = name in leaders and exam.study.seconds_left != 0
        refit = _refitted(exam, tables[name], len(columns)) if can_refit else None
        how = f" That is from correcting the predictions on {rows}, so a refit may gain more."
        if refit and refit.value > 0 and refit.high >= gain.value:
            gain, how = refit, ""
        elif refit:
            how = f" That needs a model that can use it: added to this one, it gains {percent(max(refit.value, 0))}."
        if not (informs or gain.low > 0) or gain.value < LEAST_GAIN:
            said = f"may cut the error by {share_text(gain)}, but {rows} cannot rule out chance"
            said = said if gain.value >= PROMISING else f"shows no clear gain on {rows}: {share_text(gain)}"
            return {"text": f"{opening} {said}.", "gain": gain}
        text = f"{opening} {'should' if gain.low > 0 else 'could'} cut the error by {share_text(gain)}.{how}"
        return {"text": text + _caution(tables[name], known[name], exam.evidence), "gain": gain, "recommended": True}

    return [Purchase(kind="column", column=name, n_rows=int(known[name].sum()), **weighed(name)) for name in columns]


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


class ColumnScreen:
    """`base` is the best belief that the present columns give, from the reference models and the model together."""

    @one_thread()
    def __init__(self, study: Study, evidence: Evidence) -> None:
        self._study, self._evidence, self._rows = study, evidence, evidence.most_doubtful_rows()
        self._without: dict[bytes, Floats | None] = {}
        self._tags = itertools.count()
        held, rows = read_held_out(evidence), self._rows
        beliefs = [as_belief(held.predictions, evidence.n_classes)]
        beliefs += [] if evidence.floor is None else [evidence.floor.crossed[held.at]]
        stack = np.stack(beliefs)[:, tested := tested_rows(np.sum(beliefs, axis=0))]
        self._at = at = held.at[tested]
        self._base = np.full((evidence.data.n_rows, *stack.shape[2:]), np.nan)
        if len(at):
            blend = blend_for(evidence.loss, stack, rows.y[at], rows.weights[at])
            self._base[evidence.subsamples.scored[at]] = blend(stack)

    def gain(self, column: EncodedTable | None, known: Array, best_of: int) -> tuple[Estimate, bool] | str:
        """As a share of the model's error on the same rows, or why there is none. And whether the column surely holds
        something new, which a smooth loss shows far sooner than a count of mistakes does.
        """
        evidence, rows = self._evidence, self._rows
        if column is None or not column.names:
            return "it holds ids, codes or nested values, which no reference model can read"
        at = self._at[known[evidence.subsamples.scored[self._at]]]
        if len(at) < FEWEST_KNOWN or len(np.unique(rows.clusters[at])) < FEWEST_GROUPS:
            what = "rows that can be tested" if len(at) < FEWEST_KNOWN else "groups or stretches of time"
            return f"it is known for too few {what}. Buy it for a few hundred rows, drawn at random"
        if np.all(rows.y[at] == rows.y[at[0]]):
            return "it is known only for rows with one and the same target. Buy it for rows that are drawn at random"
        if self._study.seconds_left == 0:
            return "max_seconds left no time for it"
        at = np.sort(np.random.default_rng([evidence.seed, 23]).permutation(at)[:MOST_KNOWN])
        if at.tobytes() not in self._without:
            self._without[at.tobytes()] = self._corrected(at, [])
        if (one := self._without[at.tobytes()]) is None or (other := self._corrected(at, [column])) is None:
            return "the reference models failed on it"
        smooth, falls = get_loss("brier" if evidence.n_classes else "squared", rows.y), np.full(len(rows.y), np.nan)
        falls[at] = smooth(rows.y[at], one) - smooth(rows.y[at], other)
        decider: Any = evidence.metric.basis
        before, after = (HeldOutPredictions(at, decider.decide(each, rows.weights[at])) for each in (one, other))
        inside = ((each, np.isin(each.at, at)) for each in evidence.on_rung(0))
        by_model = [HeldOutPredictions(each.at[on], each.predictions[on]) for each, on in inside if on.any()]
        try:
            errors = (evidence.errors(each, rows) for each in ([before], by_model))
            left, whole = (units.mean(values)[0] for values, units in errors)
            gain = paired_gain(evidence, {ONLY: before}, {ONLY: after}, rows)
        except InputError:
            return "the score is undefined on the rows where it is known"
        # A blend that gives the column no weight shows no scatter, though a faint effect would have been missed.
        gain = replace(gain, extra=gain.extra + (UNSEEN / len(at)) ** 2)
        share, fall = _estimate(gain, evidence, best_of), Difference.of(falls, rows)
        informs = fall.quantiles([(1 - evidence.confidence) / best_of])[0] > 0
        # At best, the column removes as large a share of what the model errs beyond the base.
        return replace(scaled(share, min(left / (whole or np.inf), 1)), high=max(share.high, 0)), bool(informs)

    def _corrected(self, at: Indices, new: list[EncodedTable]) -> Floats | None:
        """The base on these scored rows, corrected as in a review: by a line in it and the `new` columns, and by a line
        and trees that see the other columns too.
        """
        evidence, engine, base, tag = self._evidence, self._study.engine, self._base, f" {next(self._tags)}"
        features, rows = evidence.features, evidence.subsamples.scored[at]
        labels = self._rows.y[at] if evidence.n_classes else None
        units = Units(np.ones(len(at), bool), evidence.seed, labels, self._rows.clusters[at])
        dealt = units.deal(FOLDS)[units.of_row]
        splits = tuple((rows[dealt != fold], rows[dealt == fold]) for fold in np.unique(dealt))
        is_narrow = features and not sparse.issparse(features.values) and len(features.names) <= MOST_BESIDE
        old = [features] if features and is_narrow else []
        families = "linear", "symmetric trees" if evidence.n_classes <= MOST_BOOSTED_OUTPUTS else "extra trees"
        jobs = residual_jobs(evidence, splits, [*old, *new], base, families, tag)
        engine.add(jobs := jobs | residual_jobs(evidence, splits, new, base, families[:1], f"{tag} alone"))
        if len(outputs := held_out(engine, splits, list(jobs), len(base))) < len(jobs):
            return None
        with one_thread():
            tested, said = out_of_fold(
                splits, lambda train, test: Mix.learn(evidence, base, outputs, train)(base, outputs, test)
            )
        return said[np.searchsorted(tested, rows)]


def _refitted(exam: Examination, column: EncodedTable, best_of: int) -> Estimate | None:
    """The column goes in as standardised numbers, after a pipeline's own steps. None if the model will not take it."""
    evidence, subject = exam.evidence, exam.subject
    X, new = evidence.data.X, TableFeatures(column.categorical).fit_transform(column.values)
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and all(isinstance(name, str) for name in frame.columns):
        old, added = frame.columns, [f"new_column_{j}" for j in range(new.shape[1])]
        wider = frame.with_columns(**nw.from_numpy(new, added, backend=frame.implementation).to_dict()).to_native()
    elif len(getattr(X, "shape", ())) == 2 and not evidence.data.pairwise:
        wider = sparse.hstack([X, new], format="csr") if sparse.issparse(X) else np.hstack([np.asarray(X), new])
        old, added = (each.tolist() for each in np.split(np.arange(wider.shape[1]), [X.shape[1]]))
    else:
        return None
    head = Call(make_column_transformer, (subject.head, old), ("passthrough", added))
    model = None if subject.head is None else build(subject.made_of(head, subject.last))
    if (held := exam.refit(replace(evidence.data, X=wider), model)) is None:
        return None
    gain = paired_gain(evidence, evidence.held, held, evidence.most_doubtful_rows(), one_fit=True)
    return _estimate(gain, evidence, best_of)
