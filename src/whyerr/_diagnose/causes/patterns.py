"""The columns, and pairs of columns, whose effect a model misses, in the table's own names and units.

The search is stagewise. It fits a spline in the most promising column to the loss's gradient, on other folds, and
adds that to the held-out predictions. The gain is the mean fall in loss. Uneven noise has no mean for a spline to
fit, and one fit's variance does not carry over to other folds, so only bias gains.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import mul
from typing import Any, cast

import numpy as np
from scipy.stats import trim_mean

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.estimate import Estimate
from whyerr._core.losses import RowLoss
from whyerr._core.wording import Private, number
from whyerr._data.privacy import range_label
from whyerr._diagnose.causes.corrections import CorrectedChances, CorrectedLabels, CorrectedPredictions, CorrectedValues
from whyerr._diagnose.causes.held_out import Feature, HeldOut, searched_table, tells_time
from whyerr._diagnose.results import Pattern, PatternShape, ProfilePoint
from whyerr._stats.columns import Column, Screen, SearchedTable, SplineBasis, directions, standardised
from whyerr._stats.cycles import find_cycles
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows
from whyerr._study.evidence import Evidence

MOST_PATTERNS = 5
MOST_TRIALS = {1: 7, 2: 4}  # of single columns, and of pairs
KNOTS = {1: ((4,), (7,), (13,), (25,)), 2: ((3, 3), (5, 5), (13, 4), (4, 13), (25, 3), (3, 25))}
RIDGES = (1.0, 10.0)  # in rows
MOST_TERMS = 200
MOST_COLUMNS, FEWEST_COLUMNS, MOST_CELLS = 250, 40, 500_000
NEARLY = 0.85  # A pair is no interaction if one of its columns promises this much of what it does.
LEAST_GAIN = 0.01  # of the error
FALSE_ALARMS, CAPPED_AT = 0.05, 0.97

MOST_VALUES, MOST_LEVELS, MOST_LINES = 24, 10, 3
ROWS_FOR_A_POINT, FEWEST_ROWS_IN_A_POINT = 60, 5
MISSING, OTHER = "(missing)", "(other)"


@dataclass(frozen=True, eq=False)
class Missed:
    """`gain` is a share of the error, beyond the patterns found earlier. `output` is the one that is most affected."""

    columns: tuple[Column, ...]
    shape: PatternShape
    n_knots: tuple[int, ...]
    gain: Estimate
    output: int


def find_patterns(
    table: SearchedTable,
    loss: RowLoss,
    rows: Rows,
    predictions: Array,
    folds: Indices,
    confidence: float,
    votes: Floats | None,
    numbers: Sequence[int] = (),
) -> list[Missed]:
    """The largest first. `folds` must keep clusters whole. Predicted labels come with their refits' `votes`.

    The columns at the positions `numbers` are also searched for cycles, each of which then serves as one more column.

    A spline that fits by chance, with the score z, has a gain of about z/2 standard errors. So Bonferroni's correction
    for the root of the number of candidates is still cautious.
    """
    if votes is None:
        state: CorrectedPredictions = (CorrectedValues if loss.output == "value" else CorrectedChances).of(
            loss, rows, predictions
        )
        residuals = directions(state.slopes[0])
    else:
        residuals = directions(np.eye(votes.shape[1])[rows.y] - votes)
    hints = [residuals, np.linalg.norm(residuals, axis=1), *([] if votes is None else [directions(votes - 0.5)])]
    columns = table.shortlist(
        np.column_stack(hints), int(np.clip(MOST_CELLS // len(rows.y), FEWEST_COLUMNS, MOST_COLUMNS))
    )
    for j, period in (cycles := find_cycles(table.values, table.rows, numbers, residuals[:, ::-1])):
        columns.append(Column(j, table.values[table.rows, j] % period, False, period))
    if not columns:
        return []
    screen = Screen(columns)
    if votes is not None:
        state = CorrectedLabels.of_votes(loss, rows, predictions, votes, _linear_terms(columns, screen, votes))
    width, weights = int(table.usable.sum()) + len(cycles), rows.weights[:, None]
    missed: list[Missed] = []
    tried: list[tuple[int, ...]] = []
    unseen: list[SplineBasis] = []
    while len(missed) < MOST_PATTERNS and (chosen := _next(screen, weights * state.slopes[0], tried)):
        tried.append(chosen)
        involved = tuple(columns[j] for j in chosen)
        promise, n_knots, basis = _best_basis(involved, state, folds)
        mains = [_best_basis((one,), state, folds) for one in involved if len(involved) > 1]
        if mains and (
            involved[0].position == involved[1].position or max(each[0] for each in mains) > NEARLY * promise
        ):
            continue
        best_of = np.sqrt(2 * (width if len(chosen) == 1 else width * (width - 1) / 2))
        unseen.append(basis)
        passed = _test(basis, state, predictions, folds, best_of)
        # The mimic is the dearest step, and is there to take evidence away. So only what passes without it needs it.
        if passed and isinstance(state, CorrectedLabels):
            state, unseen = state.allowing_for(unseen), []
            passed = _test(basis, state, predictions, folds, best_of)
        if not passed or (mains and not _beats_main_effects(basis, [each[2] for each in mains], state, folds, best_of)):
            continue
        mended, correction, gain = passed
        share = gain.estimate(1 - (1 - confidence) / (best_of if votes is None else 1))
        output = int(np.argmax(np.abs(np.sum(correction * state.slopes[0], axis=0))))
        share = Estimate(share.value, max(share.low, 0), max(min(share.high, 1), share.value))
        missed.append(Missed(involved, _shape(involved, correction[:, output]), n_knots, share, output))
        state = mended
    return sorted(missed, key=lambda each: -each.gain.value)


def _test(
    basis: SplineBasis, state: CorrectedPredictions, predictions: Array, folds: Indices, best_of: float
) -> tuple[CorrectedPredictions, Floats, Difference] | None:
    """The mended state, the correction and its share of the error, if that is both real and worth telling."""
    loss, rows = state.loss, state.rows
    mended = state.plus(correction := _cross_fit(basis, state, folds)[1])
    if not _surely_gains(state, mended, best_of):
        return None
    labelled = isinstance(state, CorrectedLabels)
    if not labelled and loss.output != "value":
        lean = Difference.of(_along(correction, np.eye(predictions.shape[1])[rows.y] - predictions, rows), rows)
        if not lean.quantiles([FALSE_ALARMS / best_of**2])[0] > 0:
            return None
    if not loss.quadratic or loss.output != "value":
        mended = mended.plus(_cross_fit(basis, mended, folds)[1])
    losses = loss(rows.y, predictions)
    # Rebuilding a label's confidence can itself gain or lose, and the pattern is credited with neither.
    before = min(state.losses, losses, key=lambda each: rows.weights @ each) if labelled else state.losses
    gain = _share(before - mended.losses, losses, rows)
    return None if gain.mean < max(LEAST_GAIN, gain.standard_error) else (mended, correction, gain)


def _surely_gains(state: CorrectedPredictions, mended: CorrectedPredictions, best_of: float) -> bool:
    gains = state.smooth_losses - mended.smooth_losses
    # A few huge gains widen the interval more than they raise the mean. Capping them can only take evidence away.
    readings = (Difference.of(each, state.rows) for each in (gains, np.minimum(gains, np.quantile(gains, CAPPED_AT))))
    return any(each.mean > 0 and each.quantiles([FALSE_ALARMS / 2 / best_of])[0] > 0 for each in readings)


def _beats_main_effects(
    pair: SplineBasis, mains: list[SplineBasis], state: CorrectedPredictions, folds: Indices, best_of: float
) -> bool:
    """A pair's basis also holds the sum of its columns' own effects, which may be real though neither shows alone."""
    for basis in mains:
        state = state.plus(_cross_fit(basis, state, folds)[1])
    return _surely_gains(state, state.plus(_cross_fit(pair, state, folds)[1]), np.sqrt(best_of))


def _next(screen: Screen, gradient: Floats, tried: list[tuple[int, ...]]) -> tuple[int, ...] | None:
    """Single columns go first, so that a pair is credited only with what neither of its columns explains."""
    for size, ranked in ((1, screen.singles), (2, screen.pairs)):
        if sum(len(each) == size for each in tried) < MOST_TRIALS[size]:
            for candidate in ranked(gradient):
                if candidate not in tried:
                    return candidate
    return None


def _linear_terms(columns: list[Column], screen: Screen, votes: Floats) -> Floats:
    """What a linear model would be given of the columns that bear most on the votes."""
    kept = np.argsort(-screen.strengths(directions(votes - votes.mean(axis=0))), kind="stable")[:FEWEST_COLUMNS]
    terms = [columns[j].basis(2).matrix().toarray() if columns[j].categorical else screen.standard[:, j] for j in kept]
    return standardised(np.column_stack(terms)[:, :MOST_TERMS])


def _best_basis(
    columns: tuple[Column, ...], state: CorrectedPredictions, folds: Indices
) -> tuple[float, tuple[int, ...], SplineBasis]:
    options: dict[tuple[int, ...], tuple[tuple[int, ...], SplineBasis]] = {}
    for n_knots in KNOTS[len(columns)]:
        factors = [column.basis(n) for column, n in zip(columns, n_knots, strict=True)]
        sizes = tuple(factor.size for factor in factors)
        if sizes not in options and (not options or np.prod(sizes) <= MOST_TERMS):
            options[sizes] = n_knots, reduce(mul, factors)
    fitted = [(_cross_fit(basis, state, folds)[0], n_knots, basis) for n_knots, basis in options.values()]
    return max(fitted, key=lambda each: each[0])


def _cross_fit(basis: SplineBasis, state: CorrectedPredictions, folds: Indices) -> tuple[float, Floats]:
    """The root of the gain that a ridged Newton step promises, and that step: for each fold, from the others."""
    gradient, curvature = state.slopes
    gradient, curvature = state.rows.weights[:, None] * gradient, state.rows.weights * curvature
    gradient, curvature, size = gradient / curvature.mean(), curvature / curvature.mean(), basis.size
    design, grams = basis.matrix(folds), basis.grams(curvature, folds)
    moments = (design.T @ gradient).reshape(-1, size, gradient.shape[1])
    steps = []
    for ridge in RIDGES:
        solved = np.linalg.solve(grams.sum(axis=0) - grams + ridge * np.eye(size), moments.sum(axis=0) - moments)
        step = design @ solved.reshape(-1, gradient.shape[1])
        along = np.sum(step * gradient) / (np.sqrt(np.sum(curvature @ step**2)) or 1)
        steps.append((float(along), step))
    return max(steps, key=lambda each: each[0])


def _along(correction: Floats, residuals: Floats, rows: Rows) -> Floats:
    """How far each row's residual goes the way of the correction, apart from a constant.

    Recalibration shrinks a noisy model's signal along with its noise, and a spline would win that signal back. So a
    pattern must also show in the residuals of the probabilities as they came.
    """
    return np.sum((correction - np.average(correction, axis=0, weights=rows.weights)) * residuals, axis=1)


def _share(gains: Floats, losses: Floats, rows: Rows) -> Difference:
    """The ratio of two means, by the delta method."""
    error = rows.mean(losses)[0]
    share = rows.mean(gains)[0] / error
    return Difference.of(share + (gains - share * losses) / error, rows)


def _shape(columns: tuple[Column, ...], correction: Floats) -> PatternShape:
    if len(columns) > 1:
        return "interaction"
    if (column := columns[0]).period:
        return "cycle"
    terms = standardised(np.column_stack([correction, column.missing, column.values]))
    by_gap, by_slope = (terms[:, 0] @ terms[:, 1:] / len(terms)) ** 2
    if by_gap > 0.7:
        return "gap"
    if column.categorical or len(column.distinct) <= 2:
        return "levels"
    return "slope" if by_slope > 0.85 else "curve"


def missed_patterns(evidence: Evidence, held: HeldOut, *, left_out: bool = False) -> tuple[Pattern, ...]:
    """The largest first, in the columns that the model reads, or else in those `left_out`. It makes no fit of it."""
    classes = evidence.data.classes
    held = held.thinned(held.rows.y[0].size if classes is None else len(classes), evidence.seed)
    timeless = replace(evidence, data=replace(evidence.data, time=None))
    table = searched_table(timeless, held, ~evidence.read if left_out else evidence.read)
    if table is None or evidence.table is None:
        return ()
    # Of a column that tells the time, only a cycle carries over to later rows.
    numbers = [int(j) for j in np.flatnonzero(table.usable) if evidence.table.kinds[j] == "number"]
    table = replace(table, usable=table.usable & ~tells_time(table.values, evidence.data.time, table.rows))
    votes = held.votes(len(classes)) if classes is not None and held.loss.output == "label" else None
    # A correction that is tried may leave the loss's domain. It then loses to the others.
    with np.errstate(all="ignore"):
        patterns = find_patterns(
            table, held.loss, held.rows, held.predictions, held.folds, evidence.confidence, votes, numbers
        )
    return tuple(_named(each, evidence, held) for each in patterns)


def _named(missed: Missed, evidence: Evidence, held: HeldOut) -> Pattern:
    features = [Feature.of(evidence, column.position) for column in missed.columns]
    # The column with more values goes along the plot, and the other makes its lines.
    order = sorted(
        range(len(features)), key=lambda i: (missed.columns[i].categorical, -len(missed.columns[i].distinct))
    )
    outcome, observed, predicted = _outcome(missed.output, evidence, held)
    lines = [("", np.ones(len(observed), bool))]
    if len(order) > 1:
        lines = [
            (name, inside) for name, _, inside in _groups(missed.columns[order[1]], features[order[1]], MOST_LINES)
        ]
        lines = [line for line in lines if line[0] != OTHER][: MOST_LINES + 1]
    along = missed.columns[order[0]]
    n_points = int(np.clip(len(observed) // (ROWS_FOR_A_POINT * len(lines)), 4, MOST_VALUES // 2))
    most = MOST_LEVELS if along.categorical else MOST_VALUES if len(along.distinct) <= MOST_VALUES else n_points
    profile = tuple(
        ProfilePoint(line, label, place, *(_mean(each, inside, held) for each in (observed, predicted)))
        for label, place, in_group in _groups(along, features[order[0]], most)
        for line, in_line in lines
        if (inside := in_group & in_line).sum() >= FEWEST_ROWS_IN_A_POINT
    )
    return Pattern(
        columns=tuple(dict.fromkeys(feature.column for feature in features)),
        gain=missed.gain,
        shape=missed.shape,
        features=tuple(features[i].name for i in order),
        kinds=cast(Any, tuple(features[i].kind for i in order)),
        n_knots=tuple(missed.n_knots[i] for i in order),
        periods=tuple(missed.columns[i].period for i in order),
        outcome=outcome,
        profile=profile,
    )


def _mean(values: Floats, chosen: Array, held: HeldOut) -> float:
    return float(np.average(values[chosen], weights=held.rows.weights[chosen]))


def _outcome(output: int, evidence: Evidence, held: HeldOut) -> tuple[str, Floats, Floats]:
    """What is plotted, and its observed and predicted value on each row."""
    y, predictions, classes = held.rows.y, held.predictions, evidence.data.classes
    if classes is not None:
        output = evidence.metric.positive if len(classes) == 2 else output
        predicted = predictions == output if predictions.ndim == 1 else predictions[:, output]
        return f"share of class {classes.tolist()[output]!r}", 1.0 * (y == output), 1.0 * predicted
    if y.ndim > 1:
        return f"mean of output {output}", y[:, output], predictions[:, output]
    return f"mean {evidence.data.target_name or 'target'}", y, predictions


def _groups(column: Column, feature: Feature, most: int) -> list[tuple[str, float | None, Array]]:
    """The label and the rows of each bin, and its place if it lies on a scale of plain numbers."""
    bins, groups = column.bins(most), list[tuple[str, float | None, Array]]()
    on_a_scale = feature.kind == "number" or feature.cycle == "hour"
    for code in np.unique(bins):
        in_bin = bins == code
        if code >= most:
            groups.append((MISSING if code > most else OTHER, None, in_bin))
            continue
        values = column.values[in_bin]
        label = _label(values, column, feature, on_a_scale)
        place = float(trim_mean(values, 0.25)) if on_a_scale and not feature.identifies else None
        groups.append((label, place, in_bin))
    return groups


def _label(values: Floats, column: Column, feature: Feature, on_a_scale: bool) -> str:
    if column.categorical:
        return feature.show(values[0])
    in_days = feature.kind == "date" and feature.cycle is None and np.ptp(values) > 3

    def show(end: float) -> str:
        word = number(end) if on_a_scale and end != round(end) else feature.show(end)
        return word.partition(" ")[0] if in_days else word

    label = range_label(values, column.values, show)
    return Private(label) if feature.identifies else label
