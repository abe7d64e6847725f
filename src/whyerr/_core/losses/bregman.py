"""Bregman divergences: the losses whose variance does not depend on the label."""

import copy
from collections.abc import Callable
from numbers import Real
from typing import Self

import numpy as np
from scipy.special import boxcox, inv_boxcox, softmax, xlogy

from whyerr._core.arrays import Array, Floats
from whyerr._core.errors import InputError
from whyerr._core.losses.metric import Output, RowLoss, check_numbers, check_positions, refuse_targets
from whyerr._core.notes import Caveat, Note
from whyerr._core.wording import number

Elementwise = Callable[[Floats], Floats]

# scikit-learn's log_loss clips here too.
LEAST_PROBABILITY = float(np.finfo(float).eps)
STAND_IN_SHARE_OF_MEAN = 0.01


class BregmanLoss(RowLoss):
    """The loss F(y) − F(f) − F′(f)·(y − f) of a strictly convex `generator` F.

    `gradient` is F′ and `inverse_gradient` undoes it; all three act on arrays, entry by entry. The average model is the
    dual mean, the inverse gradient of the mean gradient, and the variance is its mean divergence from the refits.
    """

    average = "mean"
    bregman = label_free_variance = True
    _stand_ins: Floats | None = None

    def __init__(
        self, generator: Elementwise, gradient: Elementwise, inverse_gradient: Elementwise, *, name: str = "bregman"
    ) -> None:
        if not all(map(callable, (generator, gradient, inverse_gradient))):
            raise InputError("BregmanLoss needs three functions: the generator, its gradient, and that one's inverse.")
        self._generator, self._gradient, self._inverse_gradient = generator, gradient, inverse_gradient
        self.name = str(name)

    def check(self, y: Array) -> None:
        """Refuse targets outside the generator's domain, and functions that do not belong together."""
        y = np.asarray(y)
        check_numbers(y, self.name)
        with np.errstate(all="ignore"):
            outside = ~np.isfinite(self._generator(y.astype(float)))
            refuse_targets(outside, y, f"The {self.name} loss needs a finite generator", "Choose another loss.")
            self._check_functions(np.unique(y.astype(float)))

    def _check_functions(self, targets: Floats) -> None:
        if targets.size < 2:
            return
        points = np.linspace(targets[0], targets[-1], 9)[1:-1]
        slopes, spacing = self.to_dual(points), points[1] - points[0]
        if not np.allclose(self.from_dual(slopes), points, atol=1e-6 * spacing, rtol=1e-6):
            raise InputError(f"The inverse_gradient of the {self.name} loss does not undo its gradient. Correct it.")
        if not np.all(np.diff(slopes) > 0):
            raise InputError(f"The generator of the {self.name} loss is not strictly convex over y. Correct it.")
        # Any chord of a convex function has a slope between the gradients at its ends.
        step = spacing / 100
        chords = (self._generator(points + step) - self._generator(points - step)) / (2 * step)
        slack = 1e-6 * np.abs(chords)
        if np.any(chords < self.to_dual(points - step) - slack) or np.any(chords > self.to_dual(points + step) + slack):
            raise InputError(f"The gradient of the {self.name} loss is not the slope of its generator. Correct it.")

    def for_targets(self, y: Array) -> Self:
        """If the loss is undefined at zero and below, as deviances are, models of such targets work in logarithms."""
        adapted, y = copy.copy(self), np.asarray(y, dtype=float)
        ends = np.array([y.min(), y.max()])
        adapted._stand_ins = ends + STAND_IN_SHARE_OF_MEAN * (y.mean() - ends)
        if y.min() >= 0 and not self._defined(np.array([-y.max()])).any():
            adapted.objective = "poisson"
        return adapted

    def _defined(self, predictions: Floats) -> Array:
        with np.errstate(all="ignore"):
            return np.isfinite(self._generator(predictions) + self._gradient(predictions))

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self.divergence(np.asarray(y, dtype=float), predictions)

    def distance(self, a: Array, b: Array) -> Floats:
        """Twice the pair's mean divergence from its own centroid."""
        centre = self.centroid(np.stack([a, b]))
        return np.maximum(self.divergence(centre, a) + self.divergence(centre, b), 0)

    def divergence(self, a: Array, b: Array) -> Floats:
        """The loss, for each row, of predicting `b` where the target is the prediction `a`."""
        b = self.clip(b)
        return self._generator(a) - self._generator(b) - self._gradient(b) * (a - b)

    def to_dual(self, predictions: Array) -> Floats:
        """The coordinates in which predictions are averaged."""
        return self._gradient(self.clip(predictions))

    def from_dual(self, theta: Array) -> Floats:
        """The predictions with these dual coordinates."""
        return self._inverse_gradient(theta)

    def centroid(self, predictions: Array) -> Array:
        return self.from_dual(self.to_dual(predictions).mean(axis=0))

    def clip(self, predictions: Array) -> Floats:
        """Predictions moved to where the loss is finite. The other methods do this for themselves."""
        predictions = np.asarray(predictions, dtype=float)
        if self._stand_ins is None:
            return predictions
        return np.where(self._defined(predictions), predictions, np.clip(predictions, *self._stand_ins))

    def clipped(self, predictions: Array) -> Array:
        moved = self.clip(predictions) != predictions
        return moved.any(axis=-1) if self.output == "proba" else moved

    def clipping_note(self, n_clipped: int, n_predictions: int) -> Note:
        return Caveat.CLIPPED_TO_DOMAIN(n_clipped, n_predictions, self.name)


class _NamedBregman(BregmanLoss):
    """Has its own closed forms, which lose fewer digits than the generator's."""

    def __init__(self) -> None:
        pass

    def for_targets(self, y: Array) -> Self:
        return self

    def to_dual(self, predictions: Array) -> Floats:
        return self.clip(predictions)

    def from_dual(self, theta: Array) -> Floats:
        return theta


class SquaredLoss(_NamedBregman):
    """(y − f)², averaged over the outputs if `y` is n × k."""

    name = "squared"
    title = "mean squared error"
    objective = "squared"
    quadratic = squared_units = True
    _several_outputs = False

    def check(self, y: Array) -> None:
        check_numbers(np.asarray(y), self.name, several_outputs=True)

    def for_targets(self, y: Array) -> Self:
        adapted = copy.copy(self)
        adapted._several_outputs = np.ndim(y) == 2
        return adapted

    def __call__(self, y: Array, predictions: Array) -> Floats:
        return self.for_targets(y).divergence(y, predictions)

    def divergence(self, a: Array, b: Array) -> Floats:
        squares = np.subtract(a, b, dtype=float) ** 2
        return squares.mean(axis=-1) if self._several_outputs else squares

    def clipped(self, predictions: Array) -> Array:
        """None is, however many outputs a row has."""
        return np.asarray(False)


class _Deviance(_NamedBregman):
    """Defined for positive predictions only. Others are replaced by a small share of the mean target."""

    titles_one_row = True
    _stand_in = STAND_IN_SHARE_OF_MEAN

    def for_targets(self, y: Array) -> Self:
        adapted = copy.copy(self)
        adapted._stand_in = STAND_IN_SHARE_OF_MEAN * (float(np.mean(y)) or 1.0)
        return adapted

    def clip(self, predictions: Array) -> Floats:
        predictions = np.asarray(predictions, dtype=float)
        return np.where(predictions <= 0, self._stand_in, predictions)

    def clipping_note(self, n_clipped: int, n_predictions: int) -> Note:
        return Caveat.CLIPPED_TO_POSITIVE(n_clipped, n_predictions, self.name, number(self._stand_in))


class PoissonLoss(_Deviance):
    """The Poisson deviance, 2 (y ln(y/f) − y + f). The average model is the geometric mean."""

    name = "poisson"
    geometric = True
    title = "Poisson deviance"
    objective = "poisson"

    def check(self, y: Array) -> None:
        y = np.asarray(y)
        check_numbers(y, self.name)
        refuse_targets(y < 0, y, "The poisson loss needs targets of zero or more", "Use 'squared' or 'absolute'.")

    def divergence(self, a: Array, b: Array) -> Floats:
        a, b = np.where(a < 0, self._stand_in, a), self.clip(b)
        return 2 * (xlogy(a, a / b) - a + b)

    def to_dual(self, predictions: Array) -> Floats:
        return np.log(self.clip(predictions))

    def from_dual(self, theta: Array) -> Floats:
        return np.exp(theta)

    def best(self, truth: Array) -> Array:
        """A true mean of zero is no fault of a model, so it gets no stand-in."""
        return np.maximum(truth, np.finfo(float).eps * self._stand_in)


class GammaLoss(_Deviance):
    """The gamma deviance, 2 (y/f − ln(y/f) − 1). The average model is the harmonic mean."""

    name = "gamma"
    title = "gamma deviance"
    objective = "gamma"

    def check(self, y: Array) -> None:
        y = np.asarray(y)
        check_numbers(y, self.name)
        refuse_targets(y <= 0, y, "The gamma loss needs positive targets", "Use 'poisson' for zeros, or 'squared'.")

    def divergence(self, a: Array, b: Array) -> Floats:
        ratio = self.clip(a) / self.clip(b)
        return 2 * (ratio - np.log(ratio) - 1)

    def to_dual(self, predictions: Array) -> Floats:
        return -1 / self.clip(predictions)

    def from_dual(self, theta: Array) -> Floats:
        return -1 / theta


class TweedieLoss(_Deviance):
    """The Tweedie deviance, for a target whose variance grows as its mean to this `power`, of 1 or more.

    Between 1 and 2 the target may be zero, as an insurance claim often is. The average model is a power mean.

    Examples
    --------
    >>> import whyerr
    >>> whyerr.TweedieLoss(1.5)([0, 4], [4, 4]).tolist()
    [8.0, 0.0]
    """

    power: float

    def __init__(self, power: float) -> None:
        if not isinstance(power, Real) or not 1 <= float(power) < np.inf:
            raise InputError(f"power must be 1 or more, such as 1.5; got {power!r}. For a power of 0, use 'squared'.")
        self.power = float(power)
        self.name, self.objective = f"tweedie={float(power):.12g}", "poisson" if float(power) < 2 else "gamma"

    @property
    def title(self) -> str:
        return f"Tweedie deviance of power {self.power:g}"

    def check(self, y: Array) -> None:
        y = np.asarray(y)
        check_numbers(y, self.name)
        refuse_targets(y < 0, y, "A Tweedie loss needs targets of zero or more", "Use 'squared' or 'absolute'.")
        if self.power >= 2:
            refuse_targets(y == 0, y, "A Tweedie power of 2 or more needs positive targets", "Use a power below 2.")

    def divergence(self, a: Array, b: Array) -> Floats:
        # With Box and Cox's transform of a / b, the powers 1 and 2 are limits and need no cases of their own.
        a, b, power = np.where(np.less(a, 0), self._stand_in, a), self.clip(b), self.power
        ratio = a / b
        rise = ratio * boxcox(np.where(ratio > 0, ratio, 1), 1 - power)
        return 2 * b ** (2 - power) * (rise - boxcox(ratio, 2 - power))

    def to_dual(self, predictions: Array) -> Floats:
        return boxcox(self.clip(predictions) * STAND_IN_SHARE_OF_MEAN / self._stand_in, 1 - self.power)

    def from_dual(self, theta: Array) -> Floats:
        return self._stand_in / STAND_IN_SHARE_OF_MEAN * inv_boxcox(theta, 1 - self.power)


class _OnProbabilities(_NamedBregman):
    output: Output = "proba"
    titles_one_row = True

    def check(self, y: Array) -> None:
        check_positions(np.asarray(y), self.name)


class BrierLoss(_OnProbabilities):
    """The squared distance from the true class's corner, halved for two classes as in scikit-learn."""

    name = "brier"
    title = "Brier loss"
    quadratic = True

    def limits(self, n_classes: int | None) -> tuple[float, float]:
        return 0.0, 1.0 if n_classes == 2 else 2.0

    def __call__(self, y: Array, predictions: Array) -> Floats:
        corners = np.asarray(y)[:, None] == np.arange(np.shape(predictions)[-1])
        return self.divergence(corners, predictions)

    def divergence(self, a: Array, b: Array) -> Floats:
        squares = np.subtract(a, b, dtype=float) ** 2
        return squares.sum(axis=-1) / (2 if squares.shape[-1] == 2 else 1)


class LogLoss(_OnProbabilities):
    """−ln of the true class's probability. The average model is the normalised geometric mean."""

    name = "log"
    geometric = True
    title = "log loss"

    def __call__(self, y: Array, predictions: Array) -> Floats:
        chosen = np.asarray(predictions)[..., np.arange(len(y)), np.asarray(y).astype(np.intp)]
        return -np.log(self.clip(chosen))

    def divergence(self, a: Array, b: Array) -> Floats:
        return np.sum(xlogy(a, a) - a * self.to_dual(b), axis=-1)

    def to_dual(self, predictions: Array) -> Floats:
        return np.log(self.clip(predictions))

    def from_dual(self, theta: Array) -> Floats:
        return softmax(theta, axis=-1)

    def clip(self, predictions: Array) -> Floats:
        return np.maximum(np.asarray(predictions, dtype=float), LEAST_PROBABILITY)

    def clipping_note(self, n_clipped: int, n_predictions: int) -> Note:
        return Caveat.CLIPPED_PROBABILITIES(n_clipped, n_predictions, number(LEAST_PROBABILITY, 2))
