"""From held-out predictions on both tables to the parts of the change and the columns behind them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices, renumber
from whyerr._core.estimate import Estimate
from whyerr._core.notes import Note
from whyerr._core.wording import count, is_named, joined, percent
from whyerr._shift import accidents
from whyerr._shift.blame import blame_columns, unfamiliar_rule
from whyerr._shift.columns import StackedColumn, bin_means, read_columns
from whyerr._shift.parts import (
    MOST_ODDS,
    PARTS,
    Overlap,
    Scored,
    expect_change,
    find_overlap,
    forecast_losses,
    forecast_target,
    split_change,
    unexplained_signal,
)
from whyerr._shift.results import Accident, Shift, ShiftedColumn, Verdict
from whyerr._stats.differences import Difference
from whyerr._stats.folds import Folds, Units
from whyerr._stats.intervals import clamped
from whyerr._stats.means import MeanLoss
from whyerr._study.evidence import Design, Evidence

APART = 0.5  # total variation
BEYOND = 0.9  # of the new rows
RELIED_ON = 0.05  # of the old mean squared residual
LEANED_ON = 0.3  # of the variance of the predictions

MANY_UNFAMILIAR = 0.1
FEW_ROWS = 5
UNSEEN_ROWS = 3
LARGE_RISE = 1.0  # as a share of the old error: too much to put down to chance without more rows
MOST_NAMED = 3
NO_OVERLAP = (
    "Hardly any new row is like an old one, so the whole change is put down to unfamiliar rows. A changed relation "
    "could be hidden in it: mend or drop the columns that tell the tables apart, and run this again."
)


class TableFolds(Folds):
    """Folds of two tables, of which the first `n_old` rows are old. `is_new` and `fold_of` are for the scored rows.

    A fold's model learns from the `trained` rows of the other folds, by default the old ones. It predicts the fold's
    own rows, and every new row that no model learns from. Chosen rows train whenever the old ones do.
    """

    def __init__(self, units: Units, n_splits: int, n_old: int, trained: Array | None = None) -> None:
        self.scored, self.n_old = np.flatnonzero(units.testable), n_old
        self.n_folds, self.clusters = min(n_splits, len(units.stratum)), renumber(units.of_row[self.scored])
        self._dealt, self.is_new = units.deal(self.n_folds)[units.of_row], self.scored >= n_old
        self.fold_of, self._trained = self._dealt[self.scored], ~self.is_new if trained is None else trained
        self._chosen = np.setdiff1d(units.rows, self.scored) if self._trained[0] else self.scored[:0]
        self.fraction = self._trained.mean() * (1 - 1 / self.n_folds)
        self.n_train, self.n_units = len(self.scored) * self.fraction, len(units.stratum) * self.fraction

    def train(self, fold: int) -> Indices:
        rows = np.union1d(self.scored[self._trained], self._chosen)
        return rows[self._dealt[rows] != fold]

    def test(self, fold: int) -> Indices:
        return np.flatnonzero((self.fold_of == fold) | (self.is_new & ~self._trained))


def folds_of(design: Design) -> TableFolds:
    return cast(TableFolds, design.subsamples.folds)


def held_out_predictions(evidence: Evidence) -> Array:
    """Each row's prediction by the model of its own fold, or by the only model."""
    models, fold_of = evidence.on_rung(0), folds_of(evidence).fold_of
    if len(models) == 1:
        return models[0].predictions
    by_fold = [model.predictions[fold_of[model.at] == fold] for fold, model in enumerate(models)]
    return np.concatenate(by_fold)[np.argsort(np.argsort(fold_of, kind="stable"))]


@dataclass(frozen=True, eq=False, kw_only=True)
class Explanation:
    """All that the predictions say. `estimates` holds the two errors, their change and its parts."""

    scored: Scored
    overlap: Overlap
    estimates: dict[str, Any]
    verdict: Verdict
    unfamiliar_rule: str | None
    columns: tuple[ShiftedColumn, ...]
    harmless: tuple[ShiftedColumn, ...]
    accidents: tuple[Accident, ...]
    notes: tuple[Note | str, ...]

    def suspects(self, part: str) -> bool:
        """Whether a part may be worth a cure: it is not small, or not known to be."""
        estimate = self.estimates[part]
        return bool(estimate.high > 0.25 * self.estimates["change"].value and estimate.value > 0)

    def result(self, **more: Any) -> Shift:
        """`more` are the fields that tell of the run."""
        return Shift(
            loss=self.scored.metric.name,
            n_rows=int(np.sum(~self.scored.is_new)),
            n_new_rows=int(np.sum(self.scored.is_new)),
            **self.estimates,
            verdict=self.verdict,
            by_rank=self.scored.metric.by_rank,
            unfamiliar_share=self.overlap.unfamiliar_share,
            unfamiliar_rule=self.unfamiliar_rule,
            columns=self.columns,
            harmless=self.harmless,
            accidents=self.accidents,
            **more,
        )


def explain(evidence: Evidence, *, labelled: bool = True) -> Explanation:
    """`evidence` is under `TableFolds`, with the predictions of a model for each fold, or of one for all the rows."""
    folds, rows, classes = folds_of(evidence), evidence.rows, evidence.data.classes
    scored = Scored(
        metric=evidence.metric,
        predictions=held_out_predictions(evidence),
        rows=rows,
        is_new=folds.is_new,
        folds=folds.fold_of,
        n_classes=evidence.n_classes,
        labelled=labelled,
        seed=evidence.seed,
    )
    columns, unread = read_columns(evidence, folds.is_new, scored.signal, scored.residuals[:, 0] if labelled else None)
    clocks, followed, unused = aside = set_aside(columns, scored)
    scored = replace(scored, dated=bool(followed))
    kept = [column for column in columns if column not in clocks and column not in unused]
    overlap, forecast = find_overlap(kept, scored), forecast_losses(kept, scored)
    old, n_new = scored.predictions[~folds.is_new], np.count_nonzero(folds.is_new)
    refits = [np.concatenate([old, model.predictions[-n_new:]]) for model in evidence.on_rung(0)]
    estimates = _estimates(_measured(scored, overlap, forecast, refits), scored, overlap, evidence.confidence)
    verdict = _verdict(estimates, overlap)
    is_number = classes is None and rows.y.ndim == 1 and bool(overlap.familiar.any())
    # What the target did is judged against predictions that do not themselves move with the date.
    steady = replace(scored, predictions=forecast_target(kept, scored)) if followed and is_number else scored
    behind, harmless = blame_columns(kept, unused, scored, steady.residuals, overlap, estimates, verdict)
    named = accidents.column_accidents([column for column in columns if column not in clocks])
    rank = {column.name: place for place, column in enumerate(behind)}
    named.sort(key=lambda accident: rank.get(str(accident.column), len(rank)))
    if labelled and classes is not None:
        named += (balance := accidents.balance_accident(classes, rows, scored.is_new))
        if balance and verdict != "chance":
            change = estimates["change"].value
            estimates["error_at_old_balance"] = accidents.error_at_old_balance(scored, change, evidence.confidence)
    elif labelled and is_number:
        named += accidents.level_accident(steady.predictions, rows, overlap)
    if followed and is_number:
        strayed = accidents.clock_accident(followed, scored.predictions - steady.predictions, scored, overlap)
        # How far a model strays with a clock differs much from fit to fit, which can hide the change but not excuse it.
        named, verdict = named + strayed, "unclear" if strayed and verdict == "chance" else verdict
    of_metric = [] if evidence.metric.per_row else evidence.metric.explain(classes)
    return Explanation(
        scored=scored,
        overlap=overlap,
        estimates=estimates,
        verdict=verdict,
        unfamiliar_rule=unfamiliar_rule(kept, overlap),
        columns=behind,
        harmless=harmless,
        accidents=tuple(named),
        notes=(*aside.notes, *_cautions(scored, overlap, estimates), *of_metric, *evidence.notes, *unread),
    )


def drift_notes(halves: Evidence) -> list[str]:
    """A note on what differs between the earlier and the later half of a table, if anything does."""
    drift = explain(halves)
    said = [joined(f"{each.name!r}: ", each.description, ".") for each in drift.columns[:MOST_NAMED]]
    said += [each.description for each in drift.accidents[:MOST_NAMED]]
    opening = "What drifted, from the earlier half of the rows (old) to the later (new):"
    return [joined(opening, *said, "For more, give both periods to shift.", by=" ")] if said else []


class Aside(NamedTuple):
    """Columns that tell the tables apart without saying anything of the error, and would make every row unfamiliar.

    They are the `clocks`, which are dates and running ids; those of them that the predictions have `followed`; and
    `unused` columns, which moved far but which nothing follows.
    """

    clocks: list[StackedColumn]
    followed: list[StackedColumn]
    unused: list[StackedColumn]

    @property
    def notes(self) -> list[str]:
        clocks, followed = (
            ", ".join(dict.fromkeys(repr(each.name) for each in group)) for group in (self.clocks, self.followed)
        )
        note = (
            f"Set aside, as dates or running numbers that tell the tables apart: {clocks}. What changed with them "
            "counts as a changed relation."
        )
        return [f"{note} The predictions follow {followed}." if followed else note] if clocks else []


def set_aside(columns: Sequence[StackedColumn], scored: Scored) -> Aside:
    apart = [column for column in columns if column.moved and column.distance > APART]
    if not apart:
        return Aside([], [], [])
    left = unexplained_signal([column for column in columns if column not in apart], scored)
    old, new = (replace(scored.rows, weights=scored.rows.weights * side) for side in (~scored.is_new, scored.is_new))
    least = RELIED_ON * old.mean(np.sum(scored.residuals**2, axis=1))[0]
    reliance = {column: max(bin_means(column.coarse, left, side).explained for side in (old, new)) for column in apart}
    most = LEANED_ON * np.var(scored.signal[~scored.is_new])
    clocks = [column for column in apart if _is_clock(column, leaned_on=reliance[column] > most)]
    others = [column for column in apart if column not in clocks]
    unused = [
        column
        for column in others
        if reliance[column] <= least
        and all(bin_means(column.coarse, scored.losses, side).p_value > 1e-3 for side in (old, new))
    ]
    # A column with a slight slope can still move every prediction, if it moves far enough.
    offset = (new.mean(left)[0] - old.mean(left)[0]) ** 2 > 2 * least
    if offset and not clocks and len(unused) == len(others):
        unused = []
    followed = [column for column in clocks if reliance[column] > least or (offset and unused == others)]
    return Aside(clocks, followed, unused)


def _is_clock(column: StackedColumn, *, leaned_on: bool) -> bool:
    old, new = column.known
    if column.kind == "date":
        return True
    if not len(old) or not len(new) or column.kind not in ("number", "cycle", "category"):
        return False
    named = any(is_named(column.name, each) for each in ("time", "counter")) and not is_named(column.name, "attribute")
    if column.kind in ("cycle", "category"):
        return (named or column.kind == "cycle") and bool(np.mean(~np.isin(new, old)) >= BEYOND)
    # A clock goes on from about where it stopped, and at about its old pace. A changed unit does neither.
    # One that only stays at an end which many old rows share, as a season may, is a value that the model knows.
    onwards = np.mean(new >= old.max()) >= BEYOND and (
        new.max() > old.max() or np.mean(old == old.max()) < 1 / MOST_ODDS
    )
    beyond = onwards or (np.mean(new <= old.min()) >= BEYOND and new.min() < old.min())
    pace = np.ptp(old) / len(old)
    if not beyond or (pace and np.ptp(new) / len(new) > 5 * pace + 1 / len(new)):
        return False
    both = np.r_[old, new]
    counts = bool(np.all(both % 1 == 0)) and len(np.unique(both)) > 0.99 * len(both) and pace < 10
    in_order = all(np.mean(np.diff(each) >= 0) > 0.99 for each in (old, new) if len(each) > 1)
    return bool(named or counts or (in_order and not leaned_on))


def _measured(scored: Scored, overlap: Overlap, forecast: Floats, refits: Sequence[Array]) -> dict[str, Difference]:
    """The parts, with the doubt from the rows, from the estimated odds, and from refitting.

    `refits` holds the predictions again, with those for the new rows all from one fit.
    """
    split = split_change if scored.labelled else expect_change
    parts, gauge = split(scored.gauge(forecast), overlap), scored.gauge(forecast, spread=False)
    # The odds are known only to within a factor of about two, so the edge could as well lie elsewhere.
    edges = [replace(overlap, most_odds=overlap.most_odds * factor) for factor in (0.5, 2)]
    plausible, hidden = [split(gauge, each) for each in edges], _hidden_variances(scored, overlap, forecast)
    refits = refits if scored.labelled and len(refits) > 1 else ()
    again = [split(replace(scored, predictions=each).gauge(forecast, spread=False), overlap) for each in refits]
    for name, part in parts.items():
        extra = part.extra + np.mean([(other[name].mean - part.mean) ** 2 for other in plausible]) + hidden.get(name, 0)
        if again:  # The variance with which one more fit would differ from the mean of these.
            extra += np.var([refit[name].mean for refit in again], ddof=1) * (1 + 1 / len(again))
        parts[name] = replace(part, extra=float(extra))
    return parts


def _hidden_variances(scored: Scored, overlap: Overlap, forecast: Floats) -> dict[str, float]:
    """What the scatter of the rows, under fixed weights, does not show."""
    n_old, n_new = np.sum(~scored.is_new), np.sum(scored.is_new)
    variance = scored.error(overlap.old).row_variance
    # Even where no row is unfamiliar, another sample could hold a few.
    hidden = {"unfamiliar": variance * n_old * UNSEEN_ROWS / n_new**2}
    if not scored.metric.per_row:
        # The weights pick up the luck in the mix, which is the share of the scatter that the features foretell.
        foretold, whole = (scored.mean(each, overlap.old).row_variance for each in (forecast, scored.losses))
        return hidden | {"mix": foretold / (whole or 1) * variance * (1 + n_old / n_new)}
    if not overlap.familiar.any():
        return hidden
    # The weights' correction of the forecast is an estimate too, so half its square counts as doubt.
    weights = overlap.shared * ~scored.is_new if scored.labelled else overlap.old_as_new
    correction = scored.mean(scored.losses - forecast, weights).mean
    return hidden | dict.fromkeys(("mix", "relation", "new_error"), correction**2 / 2)


def _estimates(parts: dict[str, Difference], scored: Scored, overlap: Overlap, confidence: float) -> dict[str, Any]:
    def error(weights: Floats, extra: float = 0.0) -> Estimate:
        if not scored.metric.per_row:
            return replace(scored.error(weights), extra=extra).estimate(confidence)
        mean = MeanLoss.of(scored.losses, replace(scored.rows, weights=weights), rate=scored.metric.rate)
        return mean.estimate(confidence, extra / mean.unit**2)

    estimates: dict[str, Any] = {name: each.estimate(confidence) for name, each in parts.items()}
    estimates["old_error"] = old = error(overlap.old)
    if scored.labelled:
        estimates["new_error"], change = error(overlap.new, parts["change"].extra), estimates["change"]
        if not overlap.familiar.any():
            low, high = min(change.low, 0), max(change.high, 0)
            estimates |= dict.fromkeys(("mix", "relation"), Estimate(0, low, high))
        elif estimates["unfamiliar"].value > 0.9 * change.value > 0:
            # A few wild rows give a difference a low end far below zero. A loss is not negative, which bounds it.
            least = estimates["new_error"].low - old.high
            estimates["change"] = clamped(change, least)
            rest = estimates["mix"].high + estimates["relation"].high
            estimates["unfamiliar"] = clamped(estimates["unfamiliar"], min(least - rest, estimates["unfamiliar"].value))
        return estimates
    if not overlap.familiar.any():
        estimates |= {"new_error": Estimate(old.value, 0, np.inf), "mix": Estimate(0, -old.value, np.inf)}
    new = estimates["new_error"]
    new = clamped(new, min(new.value, 0))
    unknown = Estimate(0, -overlap.unfamiliar_share * abs(new.value), np.inf if overlap.unfamiliar_share else 0)
    return estimates | {"new_error": new, "change": estimates["mix"], "unfamiliar": unknown, "relation": None}


def _verdict(estimates: dict[str, Any], overlap: Overlap) -> Verdict:
    """The part that does most in the direction of the change, if it is beyond chance itself."""
    change = estimates["change"]
    if estimates["relation"] is None and overlap.unfamiliar_share >= MANY_UNFAMILIAR:
        return "unfamiliar"
    if change.low <= 0 <= change.high:
        return "unclear" if change.value > LARGE_RISE * estimates["old_error"].value > 0 else "chance"
    parts: dict[Any, Estimate] = {name: estimates[name] for name in PARTS if estimates[name] is not None}
    largest = max(parts, key=lambda name: parts[name].value * np.sign(change.value))
    return "unclear" if parts[largest].low <= 0 <= parts[largest].high else largest


def _cautions(scored: Scored, overlap: Overlap, estimates: dict[str, Any]) -> list[str]:
    notes = [] if overlap.familiar.any() or not scored.labelled else [NO_OVERLAP]
    if not scored.metric.per_row:
        return [*notes, "A score has no loss for each row, so the columns were ranked by the squared residuals."]
    amounts = np.sort(overlap.new * scored.losses)
    if scored.labelled and not scored.metric.rate and amounts[-FEW_ROWS:].sum() > amounts.sum() / 2:
        share = percent(amounts[-FEW_ROWS:].sum() / amounts.sum())
        if estimates["change"].value > 0 and np.sum(scored.is_new) >= 20 * FEW_ROWS:
            notes.append(f"Just {count(FEW_ROWS, 'new row')} hold {share} of the new error. Look at them first.")
    return notes
