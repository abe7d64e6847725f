"""The true parts of a learner's error, from refits on fresh samples. Shares no code with whyerr."""

from functools import partial

import numpy as np
from scipy.special import digamma, ndtr, softmax, xlogy
from scipy.stats import norm, poisson
from sklearn.base import clone

from calibration.set_scores import Score

LOSSES = ("squared", "absolute", "poisson", "gamma", "zero_one", "log", "brier")
LONG = 10_000
EPSILON = np.finfo(float).eps
REFITS, VOTERS, MANY_VOTERS, REFITS_LATER = 12, 27, 201, 4


def risk_of(population, loss=None):
    """The function from predictions for the test rows to their mean loss: its expectation, where that is known."""
    (X, y), loss, known = population.test, loss or population.loss, population.truth is not None
    truth = population.truth(X) if known else np.eye(population.n_classes)[y] if population.n_classes else y
    if loss == "zero_one":
        return lambda f: 1 - truth[np.arange(len(X)), f].mean()
    if loss == "log":
        return lambda f: -np.sum(truth * np.log(np.maximum(f, EPSILON)), axis=1).mean()
    if loss == "brier":
        return lambda f: np.sum(truth * (1 - 2 * f) + f**2, axis=1).mean() / (2 if truth.shape[1] == 2 else 1)
    if loss == "poisson":
        counts = np.arange(300)[:, None]
        entropy = (poisson.pmf(counts, truth) * xlogy(counts, counts)).sum(0) if known else xlogy(y, y)
        return lambda f: 2 * np.mean(entropy - truth * np.log(f) - truth + f)
    if loss == "gamma":
        least = np.log(population.gamma_shape) - digamma(population.gamma_shape)
        return lambda f: 2 * np.mean(truth / f - np.log(truth / f) - 1 + least)
    sd = population.scatter(X) if known else 0
    if loss == "squared":
        return lambda f: np.mean(sd**2 + (f - truth) ** 2)
    if not known:
        return lambda f: np.mean(np.abs(f - truth))
    return lambda f: np.mean((f - truth) * (2 * ndtr((f - truth) / sd) - 1) + 2 * sd * norm.pdf((f - truth) / sd))


def decided(loss, predictions):
    """What the loss takes, from fits × rows of values or of class probabilities."""
    if loss in ("poisson", "gamma"):
        return np.where(predictions <= 0, predictions.mean() / 100, predictions)
    return predictions.argmax(2) if loss == "zero_one" and predictions.ndim == 3 else predictions


def centroid(loss, fits):
    if loss == "zero_one":
        return np.stack([(fits == label).sum(0) for label in range(fits.max() + 1)]).argmax(0)
    if loss in ("log", "poisson"):
        logs = np.log(np.maximum(fits, EPSILON)).mean(0)
        return softmax(logs, axis=1) if loss == "log" else np.exp(logs)
    if loss == "gamma":
        return 1 / (1 / fits).mean(0)
    return np.median(fits, axis=0) if loss == "absolute" else fits.mean(0)


def refitted(population, learner, samples, rng):
    """Batches of predictions for the test rows, from refits on batches of fresh samples."""
    X_test = population.test[0]

    def refit(X, y):
        model = clone(learner).set_params(
            **{name: rng.integers(2**31) for name in learner.get_params() if name.endswith("random_state")}
        )
        model.fit(X, y)
        if population.loss not in ("log", "brier", "scores"):
            return decided(population.loss, model.predict(X_test))
        chances = np.zeros((len(X_test), population.n_classes))
        chances[:, model.classes_] = model.predict_proba(X_test)
        return chances

    return [np.array([refit(*sample) for sample in batch]) for batch in samples]


def true_scores(population, learner, n, names, rng):
    """As `true_parts`, for each of these scores, from the same refits."""
    now, later = (
        np.concatenate(refitted(population, learner, population.samples(*each, rng), rng))
        for each in ((n, VOTERS), (4 * n, REFITS_LATER))
    )
    return {name: score_of(population, name).parts(now, later) for name in names}


def true_at_scale(population, learner, samples, names, rng):
    """As `true_scores`, from a few large `samples` that share no row. The average of k fits removes 1 − 1/k."""
    (now,), later = (refitted(population, learner, each, rng) for each in samples)
    found = {}
    for name in names:
        score = score_of(population, name)
        error, ahead = (
            np.mean([score.risk(each) for each in score.plain(own)]) for own in (now, np.concatenate(later))
        )
        gain = error - score.risk(score.centroid(score.plain(now)))
        found[name] = {"error": error, "variance": gain / (1 - 1 / len(now)), "later": ahead}
    return found


def least_scores(population, names):
    """The noise where it is known; else the least error of strong models, which the noise cannot exceed."""
    known = population.truth is not None
    made = [population.truth(population.test[0])] if known else population.strong_predictions()
    return {name: {"noise" if known else "best": min(map(score_of(population, name).least, made))} for name in names}


class Loss:
    """A mean over rows, in the form of a `Score`."""

    def __init__(self, population, name):
        self.risk, self.centroid = risk_of(population, name), partial(centroid, name)
        self.plain = partial(decided, name)

    def least(self, predictions):
        return self.risk(self.plain(predictions[None])[0])


def score_of(population, name):
    X, y = population.test
    if name in LOSSES:
        return Loss(population, name)
    return Score(name, np.eye(population.n_classes)[y] if population.truth is None else population.truth(X))


def true_parts(population, learner, n, rng):
    """The error and the variance at n rows, and the error at 4n."""
    loss, risk = population.loss, risk_of(population)

    def refits(rows, count):
        return refitted(population, learner, population.samples(rows, count, rng), rng)

    def error(fits):
        return np.mean([risk(each) for each in fits])

    more = 3 if n < 300 else 1 if n < LONG else 1 / 3  # small samples scatter more, and cost less
    voters = MANY_VOTERS if population.shape in ("weak", "even") else VOTERS if n < LONG else 15
    batches = refits(n, voters if loss in ("zero_one", "absolute") else round(REFITS * more))
    fits = np.concatenate(batches)
    if loss in ("zero_one", "absolute"):
        # The centroid of R refits keeps a part of the variance that falls as 1 / R. Those of its thirds measure it.
        whole, thirds = risk(centroid(loss, fits)), error([centroid(loss, fits[i::3]) for i in range(3)])
        variance = error(fits) - (1.5 * whole - 0.5 * thirds)
    else:
        gains = [(error(each) - risk(centroid(loss, each))) * len(each) for each in batches]
        variance = sum(gains) / (len(fits) - len(batches))
    later = error(np.concatenate(refits(4 * n, round(REFITS_LATER * more))))
    return {"error": error(fits), "variance": variance, "later": later}
