"""A problem and a loss, turned into points at which any predictor's true risk can be added up."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from whyerr._core.arrays import Array, Floats, Indices, finite_numbers, whole_number
from whyerr._core.errors import InputError
from whyerr._core.estimate import Estimate
from whyerr._core.losses import Loss, get_loss
from whyerr._engine import check_output
from whyerr._engine.fit.outputs import Labels, predict
from whyerr._stats.decomposition import Risk, bregman_risk, class_risk, gaussian_absolute_risk, observed_risk
from whyerr._stats.intervals import mean_estimate

# Even numbers, so that a jump at the middle of the box falls between panels.
PANELS_A_SIDE = {1: 64, 2: 6}
FINE, COARSE = 14, 9

N_TEST = 10_000
MOST_TEST_ROWS = 1_000_000
ROWS_CHECKED = 500
ROUGH_POINTS = 2500
# Where the two rules disagree by more on the density itself, it is too narrow for them.
UNRESOLVED = 1e-5
TEST, TRAIN, LARGE = range(3)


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


def draw(problem: Any, n: int, *key: int) -> tuple[Floats, Array]:
    """The checked sample that belongs to a key: the run's seed, the purpose, and the number of the sample."""
    sample = problem.sample(n, random_state=int(np.random.SeedSequence(key).generate_state(1)[0]))
    if not isinstance(sample, tuple | list) or len(sample) != 2:
        raise InputError("The problem's sample method must return a pair: X, y.")
    X, y = finite_numbers(sample[0], "The problem's X"), finite_numbers(sample[1], "The problem's y")
    if X.ndim != 2 or len(X) != n or y.shape != (n,):
        raise InputError(
            f"sample({n}) must give X as {n} rows × features and y as {n} values; got shapes {X.shape} and {y.shape}."
        )
    return X.copy(), y.copy()


class Truth:
    """`risk(predictions)` is the expected loss at each of the points `X`; `mean` and `estimate` add such values up.

    The noise is averaged exactly for classes, and for Gaussian noise under squared or absolute loss. Otherwise each
    point has one drawn target. `best` is None under a loss that does not know its best prediction.
    """

    def __init__(self, problem: Any, loss: str | Loss, n_test: int, seed: int) -> None:
        if not all(callable(getattr(problem, name, None)) for name in ("sample", "best")) or isinstance(problem, type):
            raise InputError(
                "The problem must be an object with sample(n, random_state) and best(X) methods, such as lab.wine(); "
                f"got {getattr(problem, '__name__', type(problem).__name__)}."
            )
        self.problem, self.seed = problem, whole_number(seed, "random_state", 0)
        n_test = whole_number(n_test, "n_test", 2, MOST_TEST_ROWS)
        X, y = draw(problem, ROWS_CHECKED, self.seed, TEST)
        self._read(X)
        self.classes = np.arange(self.mean_of_y.shape[1]) if self.mean_of_y.ndim == 2 else None
        self.loss = get_loss(("squared" if self.classes is None else "zero_one") if loss == "auto" else loss)
        self._check(X, y)
        self.loss = get_loss(self.loss, y)
        closed = self.loss.objective in ("squared", "absolute") and self._deviation is not None
        exact = closed or self.classes is not None
        self._rule = _rule_for(problem, X) if exact else None
        self._y = None
        if self._rule is None:
            X, y = draw(problem, n_test, self.seed, TEST, 1)
            self.loss.check(y)
            self._y = None if exact else y
        self.X = self._rule.nodes if self._rule else X
        self.weights = self._rule.fine if self._rule else np.full(n_test, 1 / n_test)
        self._read(self.X)
        self.best = self._best()
        self.risk = self.risk_at(slice(None))

    @property
    def by_quadrature(self) -> bool:
        return self._rule is not None

    def risk_at(self, points: Array | slice) -> Risk:
        loss, mean = self.loss, self.mean_of_y[points]
        if self.classes is not None:
            return class_risk(loss, mean)
        if self._y is not None:
            y = self._y[points]
            # The split of a Bregman risk is exact in expectation, and far less noisy than the plain mean loss.
            return bregman_risk(loss, mean, loss(y, mean)) if loss.bregman else observed_risk(loss, y)
        assert self._deviation is not None
        if loss.bregman:
            return bregman_risk(loss, mean, self._deviation[points] ** 2)
        return gaussian_absolute_risk(mean, np.maximum(self._deviation[points], 1e-100))

    def rough_points(self) -> tuple[Array, Floats]:
        """Fewer points, with their weights, for work that needs only a digit or two."""
        weights = self._rule.coarse if self._rule else self.weights[:ROUGH_POINTS]
        return np.flatnonzero(weights), weights[weights != 0]

    def mean(self, values: Floats) -> float:
        return float(self.weights @ values)

    def estimate(self, values: Floats, confidence: float) -> Estimate:
        if not np.isfinite(values).all():
            raise InputError(f"The {self.loss.name} loss of these predictions is not finite. Scale them down.")
        if self._rule is None:
            return mean_estimate(values, confidence)
        value = self.mean(values)
        error = self._rule.error(values - value)
        return Estimate(value, value - error, value + error)

    def total_risks(self, fits: Array) -> Floats:
        """The risk of each row of predictions."""
        return np.array([self.mean(self.risk(each)) for each in fits])

    def risk_of(self, model: Any) -> float:
        return self.mean(self.risk(self.predictions_of(model)))

    def predictions_of(self, model: Any) -> Array:
        """From a fitted model, or from a function of X that gives what the loss takes."""
        if hasattr(model, "predict"):
            if hasattr(model, "fit"):
                check_output(model, self.loss.output)
            known = self.classes
            labels = None if known is None else Labels({int(k): int(k) for k in known}, known, len(known))
            return predict(model, self.X.copy(), self.loss.output, labels, (len(self.X),))
        if not callable(model):
            raise InputError(f"Give a fitted model or a function of X, not a {type(model).__name__}.")
        predictions = finite_numbers(model(self.X.copy()), "The function's predictions")
        shape = self.mean_of_y.shape if self.loss.output == "proba" else (len(self.X),)
        if predictions.shape != shape:
            raise InputError(f"The {self.loss.name} loss needs predictions of shape {shape}; got {predictions.shape}.")
        return predictions

    def require_best(self) -> Array:
        if self.best is not None:
            return self.best
        if self.loss.best_constant == "median":
            raise InputError("The best prediction under absolute loss is the median. Give the problem a median(X).")
        raise InputError(f"The {self.loss.name} loss has no best(truth) method, so its noise is unknown. Add one.")

    def _read(self, X: Floats) -> None:
        self.mean_of_y = mean = finite_numbers(self.problem.best(X), "The problem's best(X)")
        are_chances = mean.ndim == 2 and mean.shape[1] > 1 and mean.min() >= 0 and np.allclose(mean.sum(axis=1), 1)
        if mean.shape[:1] != (len(X),) or not (mean.ndim == 1 or are_chances):
            raise InputError(
                f"best(X) must give one mean a row, or class probabilities that add up to 1; got shape {mean.shape} "
                f"for {len(X):,} rows."
            )
        noise, self._deviation = getattr(self.problem, "noise", None), None
        if noise is not None and mean.ndim == 1:
            deviation = finite_numbers(noise(X) if callable(noise) else noise, "The problem's noise")
            if deviation.shape not in ((), mean.shape) or deviation.min() < 0:
                raise InputError("The problem's noise must be a standard deviation, or give one for each row of X.")
            self._deviation = np.broadcast_to(deviation, mean.shape)

    def _check(self, X: Floats, y: Array) -> None:
        """Catch the slips in a hand-written problem that would give a confident wrong answer."""
        if (self.loss.output == "value") != (self.classes is None):
            has, mend = ("numbers", "'squared' or 'absolute'") if self.classes is None else ("classes", "'zero_one'")
            raise InputError(
                f"The problem's targets are {has}, which the {self.loss.name} loss cannot score. Use {mend}."
            )
        if self.classes is not None and not np.isin(y, self.classes).all():
            raise InputError(f"The problem's classes must be 0 to {self.classes[-1]}, like the columns of best(X).")
        if self.loss.output == "score" and len(self.mean_of_y.T) != 2:
            raise InputError(f"The {self.loss.name} loss needs two classes. For more, use 'log' on probabilities.")
        if not all(map(np.array_equal, (X, y), draw(self.problem, len(y), self.seed, TEST))):
            raise InputError("The problem's sample differs for the same random_state. Draw it from that seed alone.")
        if all(map(np.array_equal, (X, y), draw(self.problem, len(y), self.seed, TEST, 2))):
            raise InputError("The problem's sample ignores random_state, so refits could never vary. Draw from it.")
        if self._deviation is not None:
            squares, variances = (y - self.mean_of_y) ** 2, self._deviation**2
            slack = 10 * np.sqrt(2 * np.sum(variances**2)) + 1e-20 * np.sum(y**2)
            if abs(squares.sum() - variances.sum()) > slack:
                raise InputError(
                    f"The problem's y scatters by {np.sqrt(squares.mean()):.3g} around best(X), but its noise says "
                    f"{np.sqrt(variances.mean()):.3g}. Make best the mean of y, and noise a standard deviation."
                )

    def _best(self) -> Array | None:
        if self.loss.best_constant == "median" and self._deviation is None:
            median = getattr(self.problem, "median", None)
            return median and finite_numbers(median(self.X), "The problem's median(X)").reshape(len(self.X))
        return self.loss.best(self.mean_of_y) if self.loss.has_best else None


def _rule_for(problem: Any, X: Floats) -> Rule | None:
    if getattr(problem, "box", None) is None or X.shape[1] not in PANELS_A_SIDE:
        return None
    box = finite_numbers(problem.box, "The problem's box")
    if box.shape != (X.shape[1], 2) or np.any(box[:, 0] > X) or np.any(box[:, 1] < X):
        raise InputError("The problem's box must give a (low, high) for each feature, and hold every sampled row.")
    rule = cubature_rule(box, getattr(problem, "density", lambda nodes: np.ones(len(nodes))))
    if not (rule.mass > 0 and rule.error(np.ones(len(rule.nodes))) < UNRESOLVED):
        return None
    # Six standard errors: the first two moments of a sample must be those of the density.
    centre = rule.fine @ rule.nodes
    for power in (1, 2):
        at_nodes = (rule.nodes - centre) ** power
        expected = rule.fine @ at_nodes
        slack = 6 * np.sqrt(rule.fine @ (at_nodes - expected) ** 2 / len(X))
        if np.any(np.abs(np.mean((X - centre) ** power, axis=0) - expected) > slack):
            raise InputError(
                "The problem's samples do not follow its density(X), which is uniform unless given. Mend it."
            )
    return rule


def cubature_rule(box: Floats, density: Callable[[Floats], Floats]) -> Rule:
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
