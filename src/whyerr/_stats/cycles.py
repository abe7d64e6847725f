"""The periods with which a target repeats along a column of plain numbers, such as hours since a start."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import fft, ndimage, optimize, sparse

from whyerr._core.arrays import Floats, Indices

FEWEST_CYCLES, MOST_CYCLES = 7, 4096  # across the column. Fewer are a curve, which a spline or a tree can follow.
FEWEST_VALUES, FEWEST_STEPS = 40, 3.5
MOST_PERIODS, MOST_OUTPUTS = 3, 3
MOST_ROWS, MOST_COLUMNS = 5_000, 100
FALSE_ALARMS = 0.001
ROWS_IN_A_BLOCK = 8


def find_cycles(values: Any, rows: Indices, positions: Sequence[int], targets: Floats) -> list[tuple[int, float]]:
    """Each position in a table with each of its periods. `targets` are for the `rows`. Wide tables are not searched."""
    if sparse.issparse(values) or len(positions) > MOST_COLUMNS:
        return []
    some = np.random.default_rng(0).permutation(len(rows))[:MOST_ROWS]
    rows, targets = rows[some], targets[some, :MOST_OUTPUTS]
    return [(j, period) for j in positions for period in find_periods(values[rows, j], targets, len(positions))]


def find_periods(values: Floats, targets: Floats, n_searched: int = 1) -> list[float]:
    """Peaks of the periodogram of `targets` (rows × outputs), the strongest first. `n_searched` columns share the risk.

    Each must repeat all along the column, so that a step, a slow drift or the effects of single values are none.
    """
    known = np.isfinite(values)
    if len(distinct := np.unique(values[known])) < FEWEST_VALUES:
        return []
    low, high = distinct[len(distinct) // 200], distinct[-1 - len(distinct) // 200]
    inside = known & (values >= low) & (values <= high)
    places, span = (values[inside] - low) / (high - low), high - low
    # Over evenly spaced values, a cycle of only a few steps mimics slower ones.
    most = int(min(span / np.diff(distinct).min() / FEWEST_STEPS, 2 * len(places), MOST_CYCLES))
    least_power = np.log(max(most, 1) * n_searched * targets.shape[1] / FALSE_ALARMS)
    terms, periods = np.polynomial.legendre.legvander(2 * places - 1, 4), list[float]()
    while most > FEWEST_CYCLES and len(periods) < MOST_PERIODS:
        residuals = targets[inside] - terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ targets[inside])[0]
        if (peak := _peak(places, residuals, most, least_power)) is None:
            break
        cycles, power = peak
        periods.append(_rounded(span / cycles, 1 / (cycles * np.sqrt(power))))
        terms = np.hstack([terms, waves(places, 1 / cycles)])
    return periods


def waves(values: Floats, period: float) -> Floats:
    """The sine and the cosine, with unit variance, and zero for a gap."""
    angles = 2 * np.pi * (values % period) / period
    return np.nan_to_num(np.sqrt(2) * np.column_stack([np.sin(angles), np.cos(angles)]))


def _peak(places: Floats, residuals: Floats, most: int, least_power: float) -> tuple[float, float] | None:
    """The number of cycles from 0 to 1, and their power, which by chance is exponential with mean 1."""
    n_cells = fft.next_fast_len(4 * most, real=True)
    cells = np.rint(places * n_cells).astype(np.intp)
    sums = np.array([np.bincount(cells, each) / (np.linalg.norm(each) or 1) for each in residuals.T])
    powers = np.abs(fft.rfft(sums, 2 * n_cells)[:, : 2 * most]) ** 2  # at every half cycle
    if powers[:, 2 * FEWEST_CYCLES :].max(initial=0) < least_power / 1.5:
        return None
    # Against its neighbours, since drift gives power to all the low frequencies.
    standing = (powers / (1 + ndimage.uniform_filter1d(powers, 65)))[:, 2 * FEWEST_CYCLES :]
    output, at = np.unravel_index(standing.argmax(), standing.shape)
    residual, near = residuals[:, output], FEWEST_CYCLES + at / 2

    def weakness(cycles: float) -> float:
        return -abs(residual @ np.exp(2j * np.pi * cycles * places))

    cycles = optimize.minimize_scalar(weakness, bounds=(near - 0.5, near + 0.5), options={"xatol": 1e-3}).x
    # The test sets rows only against others of the same few cycles, and counts each quarter of a cycle as one unit.
    blocks = (places * cycles / (1 + np.ceil(ROWS_IN_A_BLOCK * cycles / len(places)))).astype(np.intp)
    centred = residual - (np.bincount(blocks, residual) / np.maximum(np.bincount(blocks), 1))[blocks]
    quarters = (4 * places * cycles).astype(np.intp)
    parts = np.array([np.bincount(quarters, centred * wave) for wave in waves(places, 1 / cycles).T])
    power = np.sum(parts.sum(axis=1) ** 2) / (np.sum(parts**2) or 1)
    return (float(cycles), float(max(power, powers[output].max()))) if power > least_power else None


def _rounded(period: float, slack: float) -> float:
    """To as few digits as stay within this share of it, which is about three standard errors."""
    shorter = (float(f"{period:.{digits}g}") for digits in range(1, 18))
    return next(each for each in shorter if abs(each - period) <= slack * period)
