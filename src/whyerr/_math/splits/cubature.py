"""Means over a box in one or two dimensions, with an estimate of their own error."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from whyerr._core.arrays import Floats, Indices

# Even numbers, so that a jump at the middle of the box falls between panels.
PANELS_A_SIDE = {1: 64, 2: 6}
FINE, COARSE = 14, 9


class Rule(NamedTuple):
    """Two Gauss–Legendre rules on the same panels. Each one's weights are zero at the other's nodes."""

    nodes: Floats
    fine: Floats
    coarse: Floats
    panel: Indices
    mass: float

    def error(self, values: Floats) -> float:
        """Σ over panels of |fine − coarse|. Each panel counts apart, so that errors of opposite sign cannot cancel."""
        return float(np.abs(np.bincount(self.panel, (self.fine - self.coarse) * values)).sum())


def rule(box: Floats, density: Callable[[Floats], Floats]) -> Rule:
    """For a box with one (low, high) a feature. The weights add up to one; `mass` is the integral of the density."""
    (fine_nodes, fine, fine_panel), (coarse_nodes, coarse, coarse_panel) = _grid(box, FINE), _grid(box, COARSE)
    fine, coarse = fine * density(fine_nodes), coarse * density(coarse_nodes)
    mass = float(fine.sum())
    return Rule(
        np.vstack([fine_nodes, coarse_nodes]),
        np.append(fine, np.zeros_like(coarse)) / (mass or 1),
        np.append(np.zeros_like(fine), coarse) / (mass or 1),
        np.append(fine_panel, coarse_panel),
        mass,
    )


def _grid(box: Floats, n_nodes: int) -> tuple[Floats, Floats, Indices]:
    n_panels, (nodes, weights) = PANELS_A_SIDE[len(box)], leggauss(n_nodes)
    panel = np.repeat(np.arange(n_panels), n_nodes)
    unit = (panel + np.tile(nodes + 1, n_panels) / 2) / n_panels
    axes = np.meshgrid(*(low + (high - low) * unit for low, high in box), indexing="ij")
    sides = [np.tile(weights, n_panels) * (high - low) / (2 * n_panels) for low, high in box]
    return (
        np.column_stack([axis.ravel() for axis in axes]),
        reduce(np.multiply.outer, sides).ravel(),
        reduce(np.add.outer, [panel * n_panels**k for k in range(len(box))]).ravel(),
    )
