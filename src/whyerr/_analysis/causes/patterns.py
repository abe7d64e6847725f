"""The patterns that one model of a study misses, in the table's own names and units."""

from typing import Any, cast

import numpy as np
from scipy.stats import trim_mean

from whyerr._analysis.causes.held_out import HeldOut, searched_table
from whyerr._analysis.causes.names import Feature
from whyerr._analysis.privacy import range_label
from whyerr._analysis.study.study import Study
from whyerr._core.arrays import Array, Floats
from whyerr._core.private import Private
from whyerr._core.wording import number
from whyerr._engine import one_thread
from whyerr._math.causes.columns import Column
from whyerr._math.causes.patterns import Missed, find_patterns
from whyerr._results.causes import Pattern, ProfilePoint

MOST_VALUES, MOST_LEVELS, MOST_LINES = 24, 10, 3
ROWS_FOR_A_POINT, FEWEST_ROWS_IN_A_POINT = 60, 5
MISSING, OTHER = "(missing)", "(other)"


@one_thread()
def missed_patterns(study: Study, held: HeldOut, *, left_out: bool = False) -> tuple[Pattern, ...]:
    """The largest first, in the columns that the model reads, or else in those `left_out`. It makes no fit of it."""
    classes = study.data.classes
    held = held.thinned(held.rows.y[0].size if classes is None else len(classes), study.options.random_state)
    if (table := searched_table(study, held, ~study.read if left_out else study.read)) is None:
        return ()
    votes = held.votes(len(classes)) if classes is not None and held.loss.output == "label" else None
    # A correction that is tried may leave the loss's domain. It then loses to the others.
    with np.errstate(all="ignore"):
        found = find_patterns(
            table, held.loss, held.rows, held.predictions, held.folds, study.options.confidence, votes
        )
    return tuple(_named(each, study, held) for each in found)


def _named(missed: Missed, study: Study, held: HeldOut) -> Pattern:
    features = [Feature.of(study, column.position) for column in missed.columns]
    # The column with more values goes along the plot, and the other makes its lines.
    order = sorted(
        range(len(features)), key=lambda i: (missed.columns[i].categorical, -len(missed.columns[i].distinct))
    )
    outcome, observed, predicted = _outcome(missed.output, study, held)
    lines = [("", np.ones(len(observed), bool))]
    if len(order) > 1:
        lines = [(name, own) for name, _, own in _groups(missed.columns[order[1]], features[order[1]], MOST_LINES)]
        lines = [line for line in lines if line[0] != OTHER][: MOST_LINES + 1]
    along = missed.columns[order[0]]
    n_points = int(np.clip(len(observed) // (ROWS_FOR_A_POINT * len(lines)), 4, MOST_VALUES // 2))
    most = MOST_LEVELS if along.categorical else MOST_VALUES if len(along.distinct) <= MOST_VALUES else n_points
    profile = tuple(
        ProfilePoint(line, label, place, *(_mean(each, own, held) for each in (observed, predicted)))
        for label, place, in_group in _groups(along, features[order[0]], most)
        for line, in_line in lines
        if (own := in_group & in_line).sum() >= FEWEST_ROWS_IN_A_POINT
    )
    return Pattern(
        columns=tuple(dict.fromkeys(feature.column for feature in features)),
        gain=missed.gain,
        shape=missed.shape,
        features=tuple(features[i].name for i in order),
        kinds=cast(Any, tuple(features[i].kind for i in order)),
        n_knots=tuple(missed.n_knots[i] for i in order),
        outcome=outcome,
        profile=profile,
    )


def _mean(values: Floats, chosen: Array, held: HeldOut) -> float:
    return float(np.average(values[chosen], weights=held.rows.weights[chosen]))


def _outcome(output: int, study: Study, held: HeldOut) -> tuple[str, Floats, Floats]:
    """What is plotted, and its observed and predicted value on each row."""
    y, predictions, classes = held.rows.y, held.predictions, study.data.classes
    if classes is not None:
        output = 1 if len(classes) == 2 else output
        predicted = predictions == output if predictions.ndim == 1 else predictions[:, output]
        return f"share of class {classes.tolist()[output]!r}", 1.0 * (y == output), 1.0 * predicted
    if y.ndim > 1:
        return f"mean of output {output}", y[:, output], predictions[:, output]
    return f"mean {study.data.target_name or 'target'}", y, predictions


def _groups(column: Column, feature: Feature, most: int) -> list[tuple[str, float | None, Array]]:
    """The label and the rows of each bin, and its place if it lies on a scale of plain numbers."""
    bins, groups = column.bins(most), list[tuple[str, float | None, Array]]()
    on_a_scale = feature.kind == "number" or feature.cycle == "hour"
    for code in np.unique(bins):
        own = bins == code
        if code >= most:
            groups.append((MISSING if code > most else OTHER, None, own))
            continue
        values = column.values[own]
        label = _label(values, column, feature, on_a_scale)
        place = float(trim_mean(values, 0.25)) if on_a_scale and not feature.identifies else None
        groups.append((label, place, own))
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
