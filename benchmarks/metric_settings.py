"""Metrics that users are paid for, with true parts from refits on fresh samples. Shares no code with whyerr."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from calibration.set_scores import Score
from lightgbm import LGBMClassifier, LGBMRegressor
from scipy.special import ndtr, poch
from scipy.stats import norm, poisson
from settings import ROWS, TEST_ROWS, Setting, chances, gaussian, labels, log_linear
from sklearn import linear_model, tree
from sklearn.base import clone

VOTERS, REFITS_LATER = 81, 12
QUANTILE, POWER, DISPERSION = 0.9, 1.5, 2.0
BOOSTING = {"n_estimators": 60, "n_jobs": 1, "verbose": -1}


@dataclass(frozen=True)
class ScoreSetting:
    """Two classes, whose log odds have a line, a product and a step. `offset` sets the share of positive rows."""

    loss: str
    offset: float
    weighting: dict = field(default_factory=dict)

    def truth(self, X):
        return chances(
            lambda X: self.offset + 1.1 * X[:, 0] - 0.7 * X[:, 1] + 0.8 * X[:, 0] * X[:, 2] + (X[:, 3] > 0.5)
        )(X)

    @property
    def learners(self):
        return {
            "linear": linear_model.LogisticRegression(**self.weighting),
            "tree": tree.DecisionTreeClassifier(min_samples_leaf=20, **self.weighting),
            "booster": LGBMClassifier(**BOOSTING, **self.weighting),
        }

    def sample(self, n, rng):
        X = rng.standard_normal((n, 6))
        return X, *labels(self.truth(X), X, rng)

    def true_parts(self, learner, n=ROWS):
        rng = np.random.default_rng(0)
        X = rng.standard_normal((TEST_ROWS, 6))
        score = Score(self.loss, self.truth(X))
        now, later = (
            np.array([clone(learner).fit(*self.sample(rows, rng)[:2]).predict_proba(X) for _ in range(count)])
            for rows, count in ((n, VOTERS), (4 * n, REFITS_LATER))
        )
        parts, noise = score.parts(now, later), score.least(score.truth)
        return parts | {"noise": noise, "bias": max(parts["error"] - noise - parts["variance"], 0)}


def mean_and_scatter(X):
    """The noise grows with a column that does not move the mean."""
    return X[:, 0] + 0.6 * X[:, 1] * X[:, 2], np.exp(0.4 * X[:, 3])


def pinball_risk(truth, f):
    z = (f - truth[0]) / truth[1]
    return truth[1] * (norm.pdf(z) + z * (ndtr(z) - QUANTILE))


def claims(truth, X, rng):
    """A Poisson number of exponential amounts, which has the Tweedie power 1.5 and is often zero."""
    return rng.gamma(rng.poisson(2 * np.sqrt(truth) / DISPERSION), DISPERSION * np.sqrt(truth) / 2), {}


def tweedie_risk(truth, f):
    return 4 * (truth / np.sqrt(f) + np.sqrt(f)) - 8 * np.interp(truth, *mean_roots_of_claims())


@cache
def mean_roots_of_claims():
    means, counts = np.geomspace(1e-3, 300, 600), np.arange(1, 200)[:, None]
    chances = poisson.pmf(counts, 2 * np.sqrt(means) / DISPERSION)
    return means, np.sqrt(DISPERSION * np.sqrt(means) / 2) * (chances * poch(counts, 0.5)).sum(0)


METRIC_SETTINGS = {
    "AUC, balanced": ScoreSetting("roc_auc", -0.2),
    "AUC, 5% positive": ScoreSetting("roc_auc", -4.4),
    "average precision": ScoreSetting("average_precision", -3.3),
    "F1": ScoreSetting("f1", -2.2),
    "balanced accuracy": ScoreSetting("balanced_accuracy", -2.6, {"class_weight": "balanced"}),
    "cost matrix": ScoreSetting("cost=0,1,8,0", -2.6),
    "pinball": Setting(
        f"pinball={QUANTILE}",
        gaussian(5),
        mean_and_scatter,
        lambda truth, X, rng: (rng.normal(*truth), {}),
        pinball_risk,
        lambda fits: np.median(fits, 0),
        linear_model.QuantileRegressor(quantile=QUANTILE, alpha=0, solver="highs-ipm"),
        best=lambda truth: truth[0] + truth[1] * norm.ppf(QUANTILE),
        booster=LGBMRegressor(objective="quantile", alpha=QUANTILE, **BOOSTING),
    ),
    "Tweedie": Setting(
        f"tweedie={POWER}",
        gaussian(5),
        log_linear,
        claims,
        tweedie_risk,
        lambda fits: (fits**-0.5).mean(0) ** -2,
        linear_model.TweedieRegressor(power=POWER, alpha=0),
        booster=LGBMRegressor(objective="tweedie", tweedie_variance_power=POWER, **BOOSTING),
    ),
}
