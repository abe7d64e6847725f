"""The everyday accidents: changes that have a name. And the cure for a change of level, which needs no refit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from typing import Any, cast

import numpy as np

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss
from whyerr._core.wording import count, either, number, percent
from whyerr._shift.columns import StackedColumn
from whyerr._shift.parts import Overlap, Scored
from whyerr._shift.results import Accident, Cure
from whyerr._stats.calibration import chances_at, fit_scores, scores_of
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows

STANDARD_ERRORS = 3.5
LEAST_FACTOR, LEAST_UNIT_MOVE = 1.5, 0.3
UNIT_MISFIT = 0.15  # of the spread of the quantiles
LEAST_EMPTIED, LEAST_UNSEEN = 0.1, 0.01  # of the rows
LEAST_LEVEL_SHARE = 0.3  # of the change in the mean squared residual
LEAST_BALANCE = 0.15  # of the rarer side's share
LEAST_PILE, FEWEST_IN_A_PILE = 0.03, 8  # of the new rows, and independent units
LEFT_BY_BALANCE = 0.2  # of the change; twice that, if chance could explain it
TOWERS, FEW_VALUES = 4, 10
MOST_NAMED = 3


def column_accidents(columns: Sequence[StackedColumn]) -> list[Accident]:
    accidents = []
    for column in columns:
        if column.kind in ("number", "category", "text", "new words") and (shown := list(_of_column(column))):
            pairs = zip(shown, _of_column(column.as_saved), strict=True)
            accidents += [
                replace(each, description=either(each.description, saved.description)) for each, saved in pairs
            ]
    return accidents


def _of_column(column: StackedColumn) -> Iterator[Accident]:
    name, (old, new) = column.name, column.known
    if column.kind == "new words":
        if (share := column.shares(column.values)[1]) >= LEAST_UNSEEN:
            text = f"{name!r} has {column.it} in {percent(share)} of new rows."
            yield Accident(kind="new_words", column=name, description=text)
        return
    was, now = column.shares(column.missing)
    if column.moved and now - was >= LEAST_EMPTIED:
        text = f"{name!r} is empty in {percent(now)} of new rows, against {percent(was)} of old ones."
        yield Accident(kind="empty", column=name, description=text)
    if not len(old) or not len(new) or column.kind == "text":
        return
    if column.categorical:
        yield from _of_categories(column)
    elif column.moved and np.ptp(new) == 0 and len(np.unique(old)) > FEW_VALUES and np.mean(old == new[0]) < 0.5:
        text = f"{name!r} is {column.shown(new[0])} in every new row, though it used to vary."
        yield Accident(kind="stuck", column=name, description=text)
    elif column.moved and column.distance >= LEAST_UNIT_MOVE * np.mean(old != 0) and (how := _new_unit(old, new)):
        yield Accident(kind="unit", column=name, description=f"{name!r} seems to have changed its unit: {how}.")
    elif (pile := _new_pile(column)) is not None:
        before, after = map(percent, column.shares(column.values == pile))
        text = f"{name!r} is exactly {column.shown(pile)} in {after} of new rows, against {before} of old ones."
        yield Accident(kind="stuck", column=name, description=f"{text} That may be a default, or stand for a gap.")


def _new_pile(column: StackedColumn) -> float | None:
    """A value that many new rows hold, far more than old rows do, and than new rows hold the values beside it.

    In a column of few values, any may become common. There it must be a zero or a negative that no old row has.
    """
    levels, level = np.unique(column.values[~column.missing], return_inverse=True)
    was, now = (np.bincount(level, each[~column.missing]) / each.sum() for each in column.weights)
    at = int(np.argmax(now - was))
    holders = np.unique(column.rows.clusters[column.is_new & (column.values == levels[at])])
    if now[at] - was[at] < LEAST_PILE or len(holders) < FEWEST_IN_A_PILE or now[at] < TOWERS * was[at]:
        return None
    if np.count_nonzero(was) <= FEW_VALUES:
        return float(levels[at]) if not was[at] and levels[at] <= 0 < levels[was > 0].min() else None
    held = np.flatnonzero(now)
    beside = np.r_[held[held < at][-2:], held[held > at][:2]]
    return float(levels[at]) if now[at] >= TOWERS * now[beside].max(initial=0) else None


def _new_unit(old: Floats, new: Floats) -> str | None:
    """How the quantiles were rescaled, if one factor or a change of temperature scale accounts for them all."""
    old, new = old[old != 0], new[new != 0]
    if min(len(old), len(new)) < 10:
        return None
    before, after = (np.quantile(each, np.linspace(0.1, 0.9, 9)) for each in (old, new))

    def fits(mapped: Floats) -> bool:
        return bool(np.sqrt(np.mean((mapped - after) ** 2)) < UNIT_MISFIT * np.std(after))

    if fits(1.8 * before + 32) or fits((before - 32) / 1.8):
        return "the values fit a change between Celsius and Fahrenheit"
    factor = float(before @ after / (before @ before or 1))
    if factor > 0 and max(factor, 1 / factor) >= LEAST_FACTOR and fits(factor * before):
        return f"new values are about {number(factor, 2)} times the old ones"
    return None


def _of_categories(column: StackedColumn) -> Iterator[Accident]:
    assert column.cells is not None
    was, now = column.shares(column.coarse.codes == column.coarse.size - 2)
    if now < 2 * was + LEAST_UNSEEN:
        return
    old, new = column.known
    levels, first = np.unique(column.values, return_index=True)
    spelling = dict(zip(levels.tolist(), map(str, column.cells[first]), strict=True))
    unseen, counts = np.unique(new[~np.isin(new, old)], return_counts=True)
    unseen = unseen[np.argsort(-counts, kind="stable")]
    former = {_plain(spelling[level]): level for level in np.unique(old).tolist()}
    gone = [key for key, level in former.items() if level not in set(new.tolist())] if len(former) < 200 else []
    twins = {}
    for level in unseen[:200].tolist():
        key = _plain(spelling[level])
        # Codes such as 'store 12' and 'store 13' are close, but are not one name.
        alike = [] if any(map(str.isdigit, key)) else get_close_matches(key, gone, 1, 0.75)
        if key in former or alike:
            twins[level] = former[key if key in former else alike[0]]
    if twins:
        pairs = ", ".join(f"{column.shown(a)} for {column.shown(b)}" for a, b in list(twins.items())[:MOST_NAMED])
        share = percent(column.shares(np.isin(column.values, list(twins)))[1])
        text = f"{column.name!r} seems to be respelled in {share} of new rows: {pairs}."
        yield Accident(kind="respelled", column=column.name, description=text)
    if fresh := [level for level in unseen.tolist() if level not in twins]:
        share = percent(column.shares(np.isin(column.values, fresh))[1])
        named = ", ".join(map(column.shown, fresh[:MOST_NAMED])) + (", …" if len(fresh) > MOST_NAMED else "")
        text = f"{column.name!r} has {count(len(fresh), 'new category', 'new categories')} ({named}), in {share}"
        yield Accident(kind="new_categories", column=column.name, description=f"{text} of new rows.")


def _plain(label: str) -> str:
    return "".join(filter(str.isalnum, label.casefold())) or label


def level_accident(predictions: Floats, rows: Rows, overlap: Overlap) -> list[Accident]:
    """Whether a constant or a factor accounts for much of the change in the target, among like rows."""
    y, (new, old), gap = rows.y, overlap.alike(rows), partial(overlap.gap, rows=rows)
    # Predictions serve as the instrument, so that their own scatter does not shrink the factor.
    slopes = [side.mean(y * predictions)[0] / (side.mean(predictions**2)[0] or 1) for side in (new, old)]
    constant, factor = gap(y - predictions), slopes[0] / (slopes[1] or 1)
    before, added, scaled = (
        new.mean((y - each) ** 2)[0] for each in (predictions, predictions + constant.mean, predictions * factor)
    )
    evidence = constant if added <= scaled else gap((y - predictions) * predictions)
    is_large = before - min(added, scaled) >= LEAST_LEVEL_SHARE * abs(gap((y - predictions) ** 2).mean)
    if not is_large or abs(evidence.mean) <= STANDARD_ERRORS * evidence.standard_error:
        return []
    if added <= scaled:
        how = f"{number(abs(constant.mean))} {'higher' if constant.mean > 0 else 'lower'} than"
        return [Accident(kind="constant", column=None, description=f"The target is about {how} it was for like rows.")]
    # One steeper slope stretches the target too, but leaves its mean where it was.
    rest = Difference.of(y - factor * predictions, new) - Difference.of(factor * (y - predictions), old)
    if abs(rest.mean) > max(STANDARD_ERRORS * rest.standard_error, abs((factor - 1) * new.mean(predictions)[0]) / 2):
        return []
    if factor < 0.5:
        # A target that no longer follows the predictions has a small slope too, but keeps its spread.
        spreads = [np.sqrt(side.mean(y**2)[0]) for side in (new, old)]
        if spreads[0] > 1.5 * abs(factor) * spreads[1]:
            return []
    how = f"{percent(abs(factor - 1))} {'higher' if factor > 1 else 'lower'} than"
    how = how if 0.5 < factor < 2 else f"{number(factor, 2)} times what"
    return [Accident(kind="factor", column=None, description=f"The target is about {how} it was for like rows.")]


def clock_accident(
    clocks: Sequence[StackedColumn], strayed: Floats, scored: Scored, overlap: Overlap
) -> list[Accident]:
    """Whether predictions that follow these clocks have `strayed`, among like rows, from ones that do not."""
    gap = overlap.gap(strayed, scored.rows)
    usual = scored.mean(np.abs(scored.residuals[:, 0]), overlap.old).mean
    if abs(gap.mean) <= max(STANDARD_ERRORS * gap.standard_error, LEAST_LEVEL_SHARE * usual):
        return []
    names = ", ".join(dict.fromkeys(repr(each.name) for each in clocks))
    seldom = "seldom or never" if any(np.isin(*each.known[::-1]).mean() > 0.1 for each in clocks) else "never"
    text = (
        f"The model leans on {names}, whose new values it has {seldom} seen. For like rows it now predicts about "
        f"{number(abs(gap.mean), 2)} {'more' if gap.mean > 0 else 'less'} than it did."
    )
    return [Accident(kind="clock", column=clocks[0].name, description=text)]


def balance_accident(classes: Array, rows: Rows, is_new: Array) -> list[Accident]:
    """The class whose share rose most surely, if it rose beyond chance and by enough to matter."""
    old, new = (replace(rows, weights=rows.weights * side) for side in (~is_new, is_new))
    rises = []
    for position, label in enumerate(classes.tolist()):
        was, now = (Difference.of((rows.y == position).astype(float), side) for side in (old, new))
        rise = now - was
        if rise.mean > max(STANDARD_ERRORS * rise.standard_error, LEAST_BALANCE * min(was.mean, 1 - was.mean)):
            decimals = int(rise.mean < 0.03)
            text = f"{label!r} went from {percent(was.mean, decimals)} of the rows to {percent(now.mean, decimals)}."
            rises.append((rise.mean, Accident(kind="balance", column=None, description=f"The class {text}")))
    return [max(rises, key=lambda each: each[0])[1]] if rises else []


def error_at_old_balance(scored: Scored, change: float, confidence: float) -> Estimate | None:
    """The new error with each class weighted to its old share, if that accounts for the `change`."""
    rows, old, new = scored.rows, *(scored.rows.weights * side for side in (~scored.is_new, scored.is_new))
    was, now = (np.bincount(rows.y, side, scored.n_classes) / side.sum() for side in (old, new))
    if np.any((now == 0) & (was > 0)):
        return None
    rebalanced = scored.error(new * (was / np.where(now > 0, now, 1))[rows.y])
    left = rebalanced - scored.error(old)
    slack = max(LEFT_BY_BALANCE * abs(change), min(2 * left.standard_error, 2 * LEFT_BY_BALANCE * abs(change)))
    return rebalanced.estimate(confidence) if abs(left.mean) < slack else None


def tested_cure(kind: Any, name: str, predictions: Array, scored: Scored, confidence: float) -> Cure:
    weights = scored.rows.weights * scored.is_new
    gain = scored.error(weights) - replace(scored, predictions=predictions).error(weights)
    return Cure(kind=kind, name=name, gain=gain.estimate(confidence))


def balance_cure(scored: Scored, probabilities: Floats, confidence: float) -> Cure:
    """Rescale the odds of the classes, as the other new rows suggest."""
    scores, rows, loss = scores_of(probabilities)[:1], scored.rows, cast(RowLoss, scored.metric)
    as_it_is = np.eye(1 + scored.n_classes)[0]

    def rescaled(train: Indices, test: Indices) -> Floats:
        point = fit_scores(scores[:, train], rows.y[train], rows.weights[train], as_it_is, free=as_it_is == 0)
        return chances_at(point, scores[:, test])

    cured = _cross_fitted(scored, probabilities, rescaled)
    if loss.output == "label":
        cured = loss.best(cured) if loss.per_row and loss.has_best else cured.argmax(axis=1)
    return tested_cure("level", "Rescale the probabilities to the new class balance", cured, scored, confidence)


def level_cure(scored: Scored, confidence: float) -> Cure | None:
    """Add a constant or multiply by a factor, as the other new rows suggest."""
    y, weights, metric, predictions = scored.rows.y, scored.rows.weights, scored.metric, scored.predictions

    def fitted(at: Indices) -> tuple[float, float]:
        """The factor and the constant, of which only one does anything."""
        predicted, target, counted = predictions[at], y[at], weights[at]
        factor = counted @ (predicted * target) / (counted @ predicted**2 or 1)
        constant = np.average(target - predicted, weights=counted)
        if metric.best_constant == "median":
            constant = np.quantile(target - predicted, 0.5, weights=counted, method="inverted_cdf")
        options = [(1.0, 0.0), (float(factor), 0.0), *([] if metric.log_link else [(1.0, float(constant))])]
        chosen = np.zeros(len(y))
        chosen[at] = counted
        errors = (replace(scored, predictions=predictions * a + b).error(chosen, spread=False) for a, b in options)
        return options[int(np.argmin([error.mean for error in errors]))]

    factor, constant = fitted(np.flatnonzero(scored.is_new))
    if (factor, constant) == (1, 0):
        return None
    name = f"{'Add' if constant > 0 else 'Subtract'} {number(abs(constant))} {'to' if constant > 0 else 'from'}"
    name = f"{name} every prediction" if constant else f"Multiply every prediction by {number(factor)}"
    cured = _cross_fitted(scored, predictions, lambda train, test: np.polyval(fitted(train), predictions[test]))
    return tested_cure("level", name, cured, scored, confidence)


def _cross_fitted(scored: Scored, values: Floats, cure: Callable[[Indices, Indices], Array]) -> Floats:
    """`cure` learns from some new rows, and gives the values of others."""
    cured, new = values.copy(), np.flatnonzero(scored.is_new)
    for fold in np.unique(scored.folds[new]):
        inside = scored.folds[new] == fold
        cured[new[inside]] = cure(new[~inside], new[inside])
    return cured
