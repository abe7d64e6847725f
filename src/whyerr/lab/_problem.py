"""What a problem must offer, and what it gets in return."""

from abc import ABC, abstractmethod
from typing import Any

from whyerr._core.arrays import Array, Floats
from whyerr._core.estimate import Estimate, check_confidence
from whyerr._core.losses import Loss
from whyerr.lab._truth import N_TEST, Truth


class Problem(ABC):
    """A known distribution of features and targets. A subclass writes `sample` and `best`.

    These are optional:

        noise       the standard deviation of Gaussian noise: a number, or a method of X. It is then averaged exactly.
        box         a (low, high) for each of one or two features. Risks then come from quadrature, not Monte Carlo.
        density(X)  the features' density inside the box, up to a constant. Uniform by default.
        median(X)   the true median, which absolute loss needs where the noise is not Gaussian.
    """

    @abstractmethod
    def sample(self, n: int, random_state: int = 0) -> tuple[Floats, Array]:
        """`X, y`: n independent rows, the same for the same seed. Classes are 0, 1, 2 and so on."""

    @abstractmethod
    def best(self, X: Any) -> Floats:
        """The mean of y at each row, or the probabilities of its classes, rows × classes."""

    @property
    def bayes_risk(self) -> float:
        """The least risk of any predictor, under squared loss for numbers and zero-one loss for classes."""
        return self.risk().value

    def risk(
        self,
        model: Any = None,
        *,
        loss: str | Loss = "auto",
        n_test: int = N_TEST,
        confidence: float = 0.95,
        random_state: int = 0,
    ) -> Estimate:
        """The expected loss on a new row of a fitted model, of a function of X, or by default of the best predictor.

        The interval is the error of the quadrature, or of the Monte Carlo mean over `n_test` rows.

        Returns
        -------
        Estimate
            The risk, with its interval.

        Examples
        --------
        >>> from whyerr import lab
        >>> round(lab.sine(noise=0.5).risk(lambda X: 0 * X[:, 0]).value, 2)
        0.75
        """
        truth = Truth(self, loss, n_test, random_state)
        predictions = truth.require_best() if model is None else truth.predictions_of(model)
        return truth.estimate(truth.risk(predictions), check_confidence(confidence))
