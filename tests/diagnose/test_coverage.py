"""Over repeated samples, the intervals hold truths that come from refits on fresh rows. None of these problems is in
the store that the constants were fitted to. Each main part of the method is then switched off, and must be missed.
"""

import copy
from functools import cache
from unittest import mock

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr._diagnose.inference import assessment
from whyerr._diagnose.inference.assessment import Answer
from whyerr._diagnose.inference.forecast import FOURFOLD
from whyerr._diagnose.inference.posterior import draw_posterior
from whyerr._stats.constants import CONSTANTS

pytestmark = pytest.mark.long

ROWS, SAMPLES, SLACK = 300, 10, 0.01
MOST_MISS = {"noise": 0.2, "bias": 0.2, "variance": 0.12, "gain": 0.12}
CENTRES = np.random.default_rng(5).normal(0, 0.9, (8, 12))


def line(rng, n):
    X = rng.normal(size=(n, 45))
    return X, X.sum(axis=1) / 4, X.sum(axis=1) / 4 + rng.normal(size=n)


def terraces(rng, n):
    X = rng.random((n, 4))
    mean = 4 * (np.floor(5 * X[:, 0]) % 2) * X[:, 1] + 3 * (X[:, 2] + X[:, 3] > 1)
    return X, mean, mean + rng.normal(0, 0.7, n)


def clusters(rng, n):
    y = rng.integers(0, len(CENTRES), n)
    X = CENTRES[y] + rng.normal(size=(n, CENTRES.shape[1]))
    return X, softmax(X @ CENTRES.T - (CENTRES**2).sum(axis=1) / 2, axis=1), y


PROBLEMS = {
    "line": (line, LinearRegression(), 1.0),
    "terraces": (terraces, DecisionTreeRegressor(min_samples_leaf=3, random_state=0), 0.49),
    "clusters": (clusters, DecisionTreeClassifier(random_state=0), None),
}


@cache
def truth(name):
    (draw, model, noise), rng = PROBLEMS[name], np.random.default_rng(0)
    X, best, _ = draw(rng, 4000)
    now, later = (
        np.array([clone(model).fit(*draw(rng, n)[::2]).predict(X) for _ in range(times)])
        for n, times in ((ROWS, 101), (4 * ROWS, 12))
    )
    if noise is None:
        vote = np.array([(now == label).sum(axis=0) for label in range(len(CENTRES))]).argmax(axis=0)
        noise = 1 - best.max(axis=1).mean()
        error, of_average, then = (1 - best[np.arange(len(X)), fits].mean() for fits in (now, vote, later))
    else:
        error, of_average, then = (noise + np.mean((fits - best) ** 2) for fits in (now, now.mean(axis=0), later))
    return error, {"noise": noise, "bias": of_average - noise, "variance": error - of_average, "gain": 1 - then / error}


@cache
def runs(name):
    """Each sample's diagnosis, and the record behind it."""
    (draw, model, _), found = PROBLEMS[name], []
    for seed in range(SAMPLES):
        with mock.patch.object(assessment, "draw_posterior", wraps=draw_posterior) as drawn:
            result = whyerr.diagnose(model, *draw(np.random.default_rng([1, seed]), ROWS)[::2], n_jobs=1)
        found.append((result, drawn.call_args_list[0].args[0]))  # Later calls are for slices.
    return found


def is_sound(figure, estimate_of):
    """Whether the figure's intervals cover and its values are near. Misses are in shares of the error."""
    covered, misses = [], []
    for name in PROBLEMS:
        error, true = truth(name)
        unit, estimates = 1 if figure == "gain" else error, [estimate_of(*run) for run in runs(name)]
        covered.append(np.mean([e.low - SLACK * unit <= true[figure] <= e.high + SLACK * unit for e in estimates]))
        misses.append(np.mean([abs(e.value - true[figure]) / unit for e in estimates]))
    # Intervals that cover 95% of the time fail one of these two limits about one time in fifty.
    return min(covered) >= 0.7 and np.mean(covered) >= 0.85 and max(misses) < MOST_MISS[figure]


@pytest.mark.parametrize("figure", MOST_MISS)
def test_the_figures_hold_the_truth(figure):
    assert is_sound(figure, lambda found, _: found.gain(4 * ROWS) if figure == "gain" else getattr(found, figure))


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_verdict_is_right_or_unclear(name):
    verdicts = [found.verdict for found, _ in runs(name)]
    error, true = truth(name)
    assert "bias" not in verdicts
    assert "noise" not in verdicts or true["noise"] > 0.8 * error
    assert verdicts.count("variance") >= SAMPLES / 2


@pytest.mark.parametrize(
    ("regression", "parts", "figure"),
    [
        ("noise", ["centre", "both", "below"], "noise"),
        ("noise", ["centre", "both", "below"], "bias"),
        ("variance", ["centre"], "variance"),
        ("votes", ["centre"], "variance"),
        ("forecast", ["centre"], "gain"),
        ("forecast", ["both", "below", "above"], "gain"),
    ],
)
def test_they_fail_without_each_part_of_the_method(regression, parts, figure):
    constants = copy.deepcopy(CONSTANTS)
    constants[regression] |= {part: {} for part in parts}
    if (regression, parts) == ("forecast", ["centre"]):  # Its base is the damped slope, which goes too.
        constants["curve"]["centre"], constants["decay"]["centre"] = {}, {"level": -30, "gap": 0}

    def estimate(_, record):
        answer = Answer(record, draw_posterior(record, np.random.default_rng(0), constants=constants), None)
        return answer.gains(0.95)[FOURFOLD] if figure == "gain" else answer.parts(0.95)[figure]

    assert not is_sound(figure, estimate)
