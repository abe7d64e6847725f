"""The true parts of AUC and other scores of a set of rows, by scikit-learn's metrics. Shares no code with whyerr."""

import numpy as np
from scipy.stats import rankdata
from sklearn import metrics

RANKINGS = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}


def score_names(shares, rng):
    """With a cost matrix in which the rarest class is the dearest to miss."""
    costs = 1 - np.eye(len(shares), dtype=int)
    costs[np.argmin(shares)] *= rng.choice([2, 4, 8, 15])
    binary = [*RANKINGS, "f1"] if len(shares) == 2 else []
    return [*binary, "balanced_accuracy", "cost=" + ",".join(map(str, costs.ravel()))]


class Score:
    """`truth` has each test row's class probabilities, or its class as a row of the identity."""

    def __init__(self, name, truth):
        self.name, self.truth, k = name, truth, truth.shape[1]
        self.costs = np.reshape(name[5:].split(","), (k, k)).astype(float) if name.startswith("cost=") else None
        if name == "balanced_accuracy":
            self.costs = (1 - np.eye(k)) / truth.mean(0)[:, None] / k

    def risk(self, predictions):
        if self.costs is not None:
            return (self.truth @ self.costs)[np.arange(len(predictions)), predictions].mean()
        if self.name == "f1":
            return 1 - 2 * self.truth[:, 1] @ predictions / (self.truth[:, 1].sum() + predictions.sum())
        y, weights = np.tile([0, 1], len(predictions)), self.truth.ravel()
        return 1 - RANKINGS[self.name](y, np.repeat(predictions, 2), sample_weight=weights)

    def plain(self, chances):
        """What a model with these probabilities gives to the score."""
        return chances[..., 1] if self.name in RANKINGS else chances.argmax(-1)

    def least(self, chances):
        """The risk of the best use of these probabilities."""
        if self.name == "f1":
            return min(self.risk((chances[:, 1] >= cut).astype(int)) for cut in np.arange(0, 0.7, 0.01))
        return self.risk(chances[:, 1] if self.costs is None else (chances @ self.costs).argmin(1))

    def centroid(self, fits):
        if self.name in RANKINGS:
            return rankdata(fits, axis=1).mean(0)
        return np.stack([(fits == label).sum(0) for label in range(self.truth.shape[1])]).argmax(0)

    def parts(self, now, later):
        """From refits' probabilities. Their average keeps a part of the variance, which its thirds measure."""
        fits = self.plain(now)
        error, ahead = (np.mean([self.risk(each) for each in own]) for own in (fits, self.plain(later)))
        whole, thirds = (
            self.risk(self.centroid(fits)),
            np.mean([self.risk(self.centroid(fits[i::3])) for i in range(3)]),
        )
        return {"error": error, "variance": error - (1.5 * whole - 0.5 * thirds), "later": ahead}
