"""A linear model after one pass of small steps with momentum, whose true figures come from refits on fresh rows."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import whyerr
from whyerr._diagnose.inference import assessment
from whyerr._diagnose.inference.assessment import Answer
from whyerr._diagnose.inference.forecast import FOURFOLD
from whyerr._diagnose.inference.posterior import draw_posterior, is_steepening

ROWS = 320


def sample(rng, n):
    X = rng.normal(size=(n, 4))
    return X, X.sum(axis=1) + rng.normal(0, 0.4, n)


def train(X, y, seed, epochs):
    weights, velocity = np.zeros(4), np.zeros(4)
    for batch in np.tile(np.random.default_rng(seed).permutation(len(y)), epochs)[:, None]:
        velocity = 0.999 * velocity + X[batch].T @ (y[batch] - X[batch] @ weights)
        weights = weights + 1.5e-6 * velocity
    return weights


def predict(weights, X):
    return X @ weights


@pytest.mark.long
def test_a_curve_that_steepens_is_not_forecast_to_level_off():
    rng = np.random.default_rng(0)
    now, later = (np.array([train(*sample(rng, n), 0, 1) for _ in range(30)]) for n in (ROWS, 4 * ROWS))
    error, then = (0.16 + ((each - 1) ** 2).sum(axis=1).mean() for each in (now, later))
    X, y = sample(rng, ROWS)
    with mock.patch.object(assessment, "draw_posterior", wraps=draw_posterior) as drawn:
        found = whyerr.diagnose(whyerr.from_functions(train, predict, epochs=1), X, y, n_jobs=1)
    gain, record = found.gain(4 * ROWS), drawn.call_args_list[0].args[0]
    assert is_steepening(record)
    assert gain.low < 1 - then / error < gain.high
    assert found.variance.low < now.var(axis=0, ddof=1).sum() < found.variance.high
    assert found.verdict == "bias"

    told = whyerr.diagnose(whyerr.from_functions(train, predict, epochs=1), X, y, noise=0.16, n_jobs=1).gain(4 * ROWS)
    assert told.low < 1 - then / error < told.high
    assert told.value == pytest.approx(gain.value, abs=0.05)

    usual = replace(record, by_epochs=False)
    assert Answer(usual, draw_posterior(usual, rng), None).gains(0.95)[FOURFOLD].high < 1 - then / error
