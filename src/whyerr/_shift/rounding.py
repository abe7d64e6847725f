"""Two tables may hold the same numbers to different precisions. That is no shift."""

import numpy as np

from whyerr._core.arrays import Array, Floats

SIX_DIGITS = 5e-6  # the relative error of a number that was printed as %g, and more than that of float32
MOST_DECIMALS = 8
# In standard deviations. A coarser step than the first loses information, so it counts as a change.
COARSEST_STEP, LARGEST_SLIP = 0.25, 0.01


def without_rounding(values: Floats, is_new: Array) -> Floats:
    """Each value of one table that would round to a value of the other is given that value."""
    values, known = values.copy(), ~np.isnan(values)
    old, new = known & ~is_new, known & is_new
    if not (old.any() and new.any()):
        return values
    # The coarser table goes first: one value changed in it would hide its precision.
    for side in sorted((old, new), key=lambda side: -_levels(values[side])[1].mean()):
        (levels, reach), others = _levels(values[side]), np.flatnonzero(known & ~side)
        nearest = np.searchsorted(levels[:-1] / 2 + levels[1:] / 2, values[others])
        close = np.abs(values[others] - levels[nearest]) <= reach[nearest]
        values[others[close]] = levels[nearest[close]]
    return values


def _levels(values: Floats) -> tuple[Floats, Floats]:
    """The distinct values, and how far from each the number that it stands for may have been."""
    levels, spread = np.unique(values), float(np.std(values))
    slip = SIX_DIGITS * np.abs(levels) * (levels % 1 != 0)
    reaches = [np.minimum(slip, LARGEST_SLIP * spread) if spread else slip]
    on_grid = (d for d in range(MOST_DECIMALS + 1) if np.allclose(levels, levels.round(d), rtol=2e-7, atol=0))
    steps = [np.full(len(levels), 10.0 ** -next(on_grid, np.inf))]
    with np.errstate(over="ignore", invalid="ignore"):
        for kind in (np.float16, np.float32):
            if np.array_equal(stored := levels.astype(kind), levels):
                steps.append(np.abs(np.spacing(stored)).astype(float))
    reaches += [np.where(step <= COARSEST_STEP * spread, step / 2 * (1 + 1e-9), 0) for step in steps]
    return levels, np.max(reaches, axis=0)
