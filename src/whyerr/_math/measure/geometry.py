"""From the distance between two independent models to the variance term of a loss.

Distance needs no labels, so it is measured precisely. Under a Bregman loss the variance term is a multiple of it.
Under zero-one and absolute loss a latent Gaussian model makes the link. Each geometry has one free `shape`, on the
grid `SHAPES`, for what its model may miss; what averaging the fits really gains decides among the shapes.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from whyerr._core.arrays import Array, Floats
from whyerr._core.losses import RowLoss

# Roughly the log of the factor by which the variance term exceeds that of the plain model.
SHAPES = np.round(np.arange(-1.5, 3.51, 0.05), 2)
PLAIN_SHAPE = int(np.flatnonzero(SHAPES == 0)[0])

_SET_ASIDE, _DISCOUNT = 1 - np.exp(-np.maximum(SHAPES, 0)), np.exp(np.minimum(SHAPES, 0))
_ANGLES = np.linspace(0, np.pi / 2, 97)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Means over pairs of models and the rows that test both. For classes, each has an entry for every class."""

    error: Floats
    distance: Floats
    observed: Floats
    predicted: Floats


class Geometry(ABC):
    """The variance term's share of the error is nearly proportional to (distance / error) ** `power`.

    `sd` is the prior spread of the shape. An average of k models keeps `averaging` / k of their variance.
    """

    sd: float
    averaging = 1.0
    power = 1

    def __init__(self, loss: RowLoss) -> None:
        self.loss = loss

    @abstractmethod
    def distance(self, a: Array, b: Array) -> Floats:
        """For each row."""

    def pairs(self, y: Array, a: Array, b: Array, weights: Floats) -> Pairs:
        error = np.average(self.loss(y, a) + self.loss(y, b), weights=weights) / 2
        distance = np.average(self.distance(a, b), weights=weights)
        return Pairs(np.array([error]), np.array([distance]), np.zeros(1), np.zeros(1))

    def variance(self, pairs: Pairs, anchor: Pairs) -> Floats:
        """The variance term at each of `SHAPES`. `anchor` fixes what a shape means, alike for every rung."""
        return pairs.distance.sum() * np.exp(SHAPES)

    def prior(self) -> Floats:
        """The weight of each shape: mostly near the plain model, with a wide tail."""
        narrow, wide = np.exp(-((SHAPES / self.sd) ** 2) / 2), np.exp(-(((SHAPES - 0.5) / 1.2) ** 2) / 2)
        return 0.8 * narrow / narrow.sum() + 0.2 * wide / wide.sum()


class Bregman(Geometry):
    """Twice a pair's mean divergence from its centroid: exact for squared loss, else to second order."""

    sd = 0.1

    def prior(self) -> Floats:
        return (SHAPES == 0).astype(float) if self.loss.quadratic else super().prior()

    def distance(self, a: Array, b: Array) -> Floats:
        centre = self.loss.centroid(np.stack([a, b]))
        return np.maximum(self.loss.divergence(centre, a) + self.loss.divergence(centre, b), 0)


class _Latent(Geometry):
    sd = 0.15
    averaging = 1.5  # a median or a vote is less efficient than a mean
    power = 2


class Absolute(_Latent):
    """If residuals and refits scatter like Gaussians, error² = (the median model's error)² + distance² / 2.

    A positive shape sets aside a part of the error that small moves of the prediction do not touch.
    """

    def distance(self, a: Array, b: Array) -> Floats:
        return np.abs(a - b)

    def variance(self, pairs: Pairs, anchor: Pairs) -> Floats:
        inert = _SET_ASIDE * max(anchor.error[0] - anchor.distance[0] / np.sqrt(2), 0)
        active = np.maximum(pairs.error[0] - inert, 0)
        return (active - np.sqrt(np.maximum(active**2 - pairs.distance[0] ** 2 / 2, 0))) * _DISCOUNT


class Votes(_Latent):
    """Label and prediction are thresholds on Gaussian scores, one class against the rest.

    Disagreement gives the correlation c of two models' scores, and error gives the correlation r of a score with the
    label's. The vote of endless models then has correlation r / √c: Spearman's correction for attenuation. A positive
    shape lets a share of the labels be drawn at random, far from any boundary.
    """

    def __init__(self, loss: RowLoss, n_classes: int) -> None:
        super().__init__(loss)
        self.n_classes = n_classes

    def distance(self, a: Array, b: Array) -> Floats:
        return (a != b).astype(float)

    def pairs(self, y: Array, a: Array, b: Array, weights: Floats) -> Pairs:
        def tally(labels: Array, where: Array | bool = True) -> Floats:
            return np.bincount(labels.astype(np.intp), weights * where, self.n_classes) / weights.sum()

        def mismatch(one: Array, other: Array) -> Floats:
            return (tally(one, one != other) + tally(other, one != other)) / 2

        return Pairs((mismatch(y, a) + mismatch(y, b)) / 2, mismatch(a, b), tally(y), (tally(a) + tally(b)) / 2)

    def variance(self, pairs: Pairs, anchor: Pairs) -> Floats:
        seen, most = np.sum([_Scores(anchor, k).covariances() for k in range(self.n_classes)], axis=0)
        faithful = np.ones(len(SHAPES))
        if 0 < seen < most:
            faithful = seen / (seen + _SET_ASIDE * (most - seen))
        gains = [_Scores(pairs, k).gain_of_vote(faithful) for k in range(self.n_classes)]
        return np.sum(gains, axis=0) / 2 * _DISCOUNT


class _Scores:
    """The latent model of one class against the rest."""

    def __init__(self, pairs: Pairs, k: int) -> None:
        self.observed, self.predicted = np.clip([pairs.observed[k], pairs.predicted[k]], 1e-9, 1 - 1e-9)
        self.error = 2 * pairs.error[k]
        self.covariance = (self.observed + self.predicted - self.error) / 2 - self.observed * self.predicted
        between = self.predicted * (1 - self.predicted) - pairs.distance[k]
        correlation = np.sin(np.interp(between, _covariances(self.predicted, self.predicted), _ANGLES))
        self.reliability = np.sqrt(max(correlation, 0.02))
        self.with_label = _covariances(self.observed, self.predicted)

    def covariances(self) -> tuple[float, float]:
        """Of label and prediction: as seen, and if the vote were perfect."""
        return self.covariance, np.interp(np.arcsin(self.reliability), _ANGLES, self.with_label)

    def gain_of_vote(self, faithful: Floats) -> Floats:
        correlation = np.sin(np.interp(self.covariance / faithful, self.with_label, _ANGLES))
        voted = np.clip(ndtr(ndtri(self.predicted) / self.reliability), 1e-9, 1 - 1e-9)
        angle = np.arcsin(np.minimum(correlation / self.reliability, 1))
        gained = np.interp(angle, _ANGLES, _covariances(self.observed, voted))
        gained -= np.interp(np.arcsin(correlation), _ANGLES, self.with_label)
        return (self.predicted - voted) * (1 - 2 * self.observed) + 2 * faithful * gained


def _covariances(rate: float, other_rate: float) -> Floats:
    """Of two thresholded Gaussians with these rates, at the correlations sin(_ANGLES), by Plackett's identity."""
    h, k, middles = ndtri(rate), ndtri(other_rate), (_ANGLES[1:] + _ANGLES[:-1]) / 2
    density = np.exp(-(h * h + k * k - 2 * h * k * np.sin(middles)) / (2 * np.cos(middles) ** 2))
    return np.r_[0, np.cumsum(density)] * _ANGLES[1] / (2 * np.pi)


class Unknown(Geometry):
    """For a user's own loss: variance is a multiple of the squared distance, which the data must find."""

    sd = 0.25

    def distance(self, a: Array, b: Array) -> Floats:
        if self.loss.output == "label":
            return (a != b).astype(float)
        return ((a - b) ** 2).reshape(len(a), -1).sum(axis=1)


def geometry_of(loss: RowLoss, n_classes: int) -> Geometry:
    if loss.bregman:
        return Bregman(loss)
    if loss.average == "median":
        return Absolute(loss)
    return Votes(loss, n_classes) if loss.average == "vote" else Unknown(loss)
