"""The rows whose labels are probably wrong: not merely rare, large, or from a noisy group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import ndtri, softmax
from sklearn.tree import DecisionTreeRegressor

from whyerr._core.arrays import Array, Floats, Indices
from whyerr._core.wording import number, percent
from whyerr._diagnose.causes.events import in_company
from whyerr._diagnose.results import Contradiction
from whyerr._study.evidence import Design, Evidence

LEAST_CHANCE = 0.25  # of a slip; most of the list is far above it
ABSURD = 0.003  # odds against the likeliest class, were all classes equally common
DOUBTED, RULED_OUT, RULED_OUT_IF_EVEN = 1 / 3, 1 / 99, 1 / 19  # odds too, by a fixed model's own word
MOST_CELLS, MOST_SUSPECTS = 30_000, 1000
RATES = (1e-4, 0.6)  # of slips

FAR = 4.0  # robust standard deviations
LEVELS = np.array([0.5, 0.75])  # of the misses' sizes, from which a spread is read
ROWS_FOR_A_SPREAD, MOST_SPREADS, MOST_COLUMNS, MOST_ROWS = 40, 12, 100, 4000
MANY_ZEROS, RARE, COMMON = 0.1, 0.02, 0.3  # shares of the rows
SKEWED = 1.3  # how much further the misses reach upwards than downwards
COUNT_SPREAD = 0.4  # in logarithms, at a count of 1


def wrong_classes(y: Array, belief: Floats) -> Indices:
    """The rows whose class may well be a slip and not bad luck, the firmest first.

    A label is taken to be drawn from q = softmax(a log belief + b) or, at some rate, from all K classes alike:

        P(label) = (1 − rate) q + rate / K

    The beliefs were learnt from labels with slips, so a and b sharpen them again. Slips show as labels that stay common
    where q is near zero, so overlap or rarity alone is no evidence. An absurd label counts at any rate.
    """
    present, y, counts = np.unique(y, return_inverse=True, return_counts=True)
    logs, labelled = np.log(np.maximum(belief[:, present], 1e-12)), (np.arange(len(y)), y)
    rate, sharpened = slip_model(y, logs)
    q, slip = sharpened[labelled], rate / len(present)
    chance = slip * (1 - q) / (slip + (1 - rate) * q)
    balanced = logs - np.log(counts)
    absurd = np.maximum(*(each[labelled] - each.max(axis=1) for each in (logs, balanced))) < np.log(ABSURD)
    suspects = np.flatnonzero(absurd | (chance > LEAST_CHANCE))
    return suspects[np.argsort(q[suspects], kind="stable")]


def slip_model(
    y: Indices, every_log: Floats, rates: tuple[float, float] = RATES, usual: float | None = None
) -> tuple[float, Floats]:
    """The likeliest rate and q of `wrong_classes`, from the logarithms of the beliefs. The rate lies between `rates`.

    A weak prior keeps a and b finite where the classes are separable. On a few hundred rows, slips may fit no better
    than overlap does, and the likeliest rate is then zero or not by luck. An exponential prior with the mean `usual`
    gives about the posterior mean instead.
    """
    step, n_classes = every_log.size // MOST_CELLS + 1, every_log.shape[1]
    y, logs = y[::step], every_log[::step]
    labelled, plain = (np.arange(len(y)), y), np.r_[1.0, np.zeros(n_classes)]

    def objective(point: Floats) -> tuple[float, Floats]:
        rate, moved = np.exp(point[0]), point[1:] - plain
        q = softmax(point[1] * logs + point[2:], axis=1)
        chance = (1 - rate) * q[labelled] + rate / n_classes
        by_rate, pull = rate * np.sum((1 / n_classes - q[labelled]) / chance), (1 - rate) * q[labelled] / chance
        q[labelled] -= 1
        slope = np.r_[-by_rate, pull @ np.sum(q * logs, axis=1), pull @ q]
        price, its_slope = (rate / usual - point[0], rate / usual - 1) if usual else (0, 0)
        return price + moved @ moved / 8 - np.log(chance).sum(), slope + np.r_[its_slope, moved / 4]

    bounds = [tuple(np.log(rates)), (0, None), *[(None, None)] * n_classes]
    point = minimize(objective, np.r_[np.log(0.1), plain], jac=True, bounds=bounds).x
    return np.exp(point[0]), softmax(point[1] * every_log + point[2:], axis=1)


def wrong_values(y: Floats, belief: Floats, features: Any = None) -> tuple[Indices, Floats]:
    """The rows far from what was expected, the furthest first, and each row's miss in robust standard deviations.

    A target that is positive and skewed must be far in its logarithm too. Where many targets are zero, the others are
    judged among themselves, and being zero or not counts only where rows like it nearly all agree.
    """
    plain = features is None or sparse.issparse(features) or features.shape[1] > MOST_COLUMNS
    alike = belief[:, None] if plain else np.column_stack([belief, features])
    alike = alike / np.maximum(np.nan_to_num(np.abs(alike)).max(axis=0), np.finfo(float).tiny)  # Trees read float32.
    signed, skew = _standard_misses(y - belief, alike, max(1e-3 * np.std(y), np.finfo(float).tiny))
    distance, positive = np.abs(signed), y > 0
    if y.min() >= 0 and (skew > SKEWED or np.mean(~positive) >= MANY_ZEROS):
        in_logs = np.where(_against_the_rule(positive, belief), np.inf, 0.0)
        if positive.sum() >= ROWS_FOR_A_SPREAD:
            logs, expected = np.log(y[positive]), np.log(np.maximum(belief[positive], 0.05 * y.mean()))
            design = np.column_stack([np.ones(len(logs)), expected])
            least = COUNT_SPREAD / np.sqrt(np.median(y[positive])) if np.all(y % 1 == 0) else 1e-3
            misses = _standard_misses(logs - design @ np.linalg.lstsq(design, logs)[0], alike[positive], least)[0]
            in_logs[positive] = np.maximum(in_logs[positive], np.abs(misses))
        distance = np.minimum(distance, in_logs)
    return np.argsort(-distance, kind="stable")[: np.sum(distance > FAR)], np.copysign(distance, signed)


def _standard_misses(misses: Floats, alike: Floats, least: float) -> tuple[Floats, float]:
    """In the spread of rows like each, never below the table's, and then in that of its own side. With their skew."""
    step, sizes = len(misses) // MOST_ROWS + 1, np.abs(misses - np.median(misses))
    overall = max(_spread(sizes), least)
    tree = DecisionTreeRegressor(max_leaf_nodes=MOST_SPREADS, min_samples_leaf=ROWS_FOR_A_SPREAD, random_state=0)
    leaves, standard = tree.fit(alike[::step], np.log1p(sizes[::step] / overall)).apply(alike), np.empty(len(misses))
    for leaf in np.unique(leaves):
        centred = (in_leaf := misses[leaves == leaf]) - np.median(in_leaf)
        standard[leaves == leaf] = centred / max(_spread(np.abs(centred)), overall)
    up, down = (max(_spread(side * standard[side * standard >= 0]), 1) for side in (1, -1))
    low, high = np.quantile(standard, [0.1, 0.9])
    return standard / np.where(standard > 0, up, down), high / (-low or 1)


def _spread(sizes: Floats) -> float:
    """The standard deviation of a normal curve with misses this large, by the wider of two quantiles."""
    return float(np.max(np.quantile(sizes, LEVELS) / ndtri((1 + LEVELS) / 2)))


def _against_the_rule(positive: Array, belief: Floats) -> Array:
    """Zeros among rows that are nearly never zero, and the reverse where the table has many of both."""
    odd = np.zeros(len(positive), bool)
    for rows in np.array_split(np.argsort(belief, kind="stable"), np.clip(len(belief) // 100, 1, 8)):
        share = positive[rows].mean()
        odd[rows] = np.where(positive[rows], share < RARE and positive.mean() > COMMON, 1 - share < RARE)
    return odd


def find_contradictions(evidence: Evidence) -> tuple[Contradiction, ...]:
    """Each row is judged by a blend of models that never saw it. A suspect is a row to check, not a proven mistake."""
    if (floor := evidence.floor) is None or evidence.rows.y.ndim > 1:
        return ()
    judged = np.flatnonzero(~np.isnan(floor.losses))
    y, belief, rows = evidence.rows.y[judged], floor.belief[judged], evidence.subsamples.scored[judged]
    if not evidence.n_classes:
        suspects, misses = wrong_values(y, belief, evidence.features and evidence.features.values[rows])
    else:
        suspects, misses = wrong_classes(y, belief), surprises(y, belief)
    alone = suspects[~in_company(evidence, rows, misses)[suspects]]
    return contradictions_of(evidence, alone, y, belief, misses, rows)


def surprises(y: Indices, chances: Floats) -> Floats:
    """How far each label's chance falls short of what the probabilities expect of it, in standard deviations."""
    short = np.sum(chances**2, axis=1) - chances[np.arange(len(y)), y]
    return (short - short.mean()) / (short.std() or 1)


def contradictions_of(
    design: Design, suspects: Indices, y: Array, belief: Floats, misses: Floats, rows: Indices
) -> tuple[Contradiction, ...]:
    """`misses` are those of `wrong_values`. `rows` are the positions in the user's table."""
    labels = [] if design.data.classes is None else list(map(str, design.data.classes.tolist()))
    said: dict[int, tuple[str, str, str]] = {
        int(rows[i]): (labels[y[i]], labels[belief[i].argmax()], _chance(belief[i, y[i]]))
        if labels
        else (number(y[i], 4), number(belief[i], 4), f"{abs(misses[i]):.1f} typical misses away")
        for i in suspects[: min(max(len(y) // 5, 20), MOST_SUSPECTS)]
    }
    return tuple(Contradiction(row, *words, design.data.origin.file_row(row)) for row, words in said.items())


def _chance(chance: float) -> str:
    return f"the label had {'under a 0.1%' if chance < 0.0005 else f'a {percent(chance, 1)}'} chance"


def unlikely_classes(y: Array, chances: Floats) -> Indices:
    """The labels that these very probabilities all but rule out, and the `wrong_classes` that they at least doubt.

    A weak model's misses fit slips as well as they fit overlap. Neither kind of label may be only rare.
    """
    labelled, balanced = (np.arange(len(y)), y), chances / np.maximum(np.bincount(y, minlength=chances.shape[1]), 1)
    odds, if_even = (each[labelled] / each.max(axis=1) for each in (chances, balanced))
    slips = np.intersect1d(wrong_classes(y, chances), np.flatnonzero(np.maximum(odds, if_even) < DOUBTED))
    suspects = np.union1d(slips, np.flatnonzero((odds < RULED_OUT) & (if_even < RULED_OUT_IF_EVEN)))
    return suspects[np.argsort(chances[labelled][suspects], kind="stable")]


def share_of_error(evidence: Evidence, table_rows: Sequence[int]) -> float:
    """How much of the measured error would go if these rows were left out."""
    kept = ~np.isin(evidence.subsamples.scored, table_rows)
    if kept.all():
        return 0.0
    models, rows = evidence.on_rung(0), evidence.rows
    at, said = (np.concatenate(part) for part in zip(*((each.at, each.predictions) for each in models), strict=True))
    whole, rest = (
        evidence.metric.error(rows.y[at[chosen]], said[chosen], rows.weights[at[chosen]])
        for chosen in (at >= 0, kept[at])
    )
    return float(np.nan_to_num(1 - rest / whole)) if whole > 0 else 0.0
