"""Fits to the whitepaper's own wine samples. Those are not ours to ship, so these tests skip without them."""

import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from whyerr import lab
from whyerr.lab import Polynomial

SAMPLES = os.environ.get("WHYERR_WINE_SAMPLES", "")
pytestmark = pytest.mark.skipif(not SAMPLES, reason="set WHYERR_WINE_SAMPLES to the folder of the whitepaper's samples")


def table(name):
    rows = np.loadtxt(Path(SAMPLES, f"data_{name}.csv"), delimiter=",", skiprows=1)
    return rows[:, :-1], rows[:, -1]


@pytest.mark.parametrize(
    "interactions, order, train_error, test_error, risk",
    [
        (False, 1, 0.22099735354, 0.23658280447, 0.24482879168),
        (False, 2, 0.216203128072, 0.232432843626, 0.240182673865),
        (False, 3, 0.214344502218, 0.234283307075, 0.242290389817),
        (False, 4, 0.213714329348, 0.234713607414, 0.243678095617),
        (False, 5, 0.212853002644, 0.236901076563, 0.251061039725),
        (True, 1, 0.22099735354, 0.23658280447, 0.24482879168),
        (True, 2, 0.214830743904, 0.231777141169, 0.239650118556),
        (True, 3, 0.211327929645, 0.234515468449, 0.243699137723),
        (True, 4, 0.207745250502, 0.245775092603, 0.25580094298),
        (True, 5, 0.19991660753, 0.286234728266, 0.367498761417),
        (True, 6, 0.193721249421, 2.40857064874, 8.9897823367),
        (True, 7, 0.18786947863, 69.2679976839, 820.032468439),
        (True, 8, 0.178290416323, 36439.9447211, 1672986.10102),
        (True, 9, 0.1551640718, 2690334.62581, 402207035.842),
    ],
)
def test_published_fits(interactions, order, train_error, test_error, risk):
    (X, y), (X_test, y_test) = table("emp_loss"), table("gen_error")
    fit = Polynomial(order, interactions=interactions).fit(X, y)
    assert_allclose(np.mean((fit.predict(X) - y) ** 2), train_error, rtol=1e-8)
    found = [np.mean((fit.predict(X_test) - y_test) ** 2), lab.wine().risk(fit).value]
    assert_allclose(found, [test_error, risk], rtol=1e-5 if interactions else 1e-9)


def test_published_weights():
    expected = [0.638331898165862, 1.10232594340435, -0.0072292928340657, -0.097425460353547]
    assert_allclose(Polynomial(2, intercept=False).fit(*table("emp_loss")).coef_, expected, rtol=1e-9)


def test_published_descent():
    X, y = table("emp_loss")
    start = [0.0, 0.4257214105188958, 0.8145837404945526, 0.7353972901996796]
    fit = Polynomial(2, intercept=False, solver="descent", step=1e-4, max_steps=1100, start=start).fit(X, y)
    assert_allclose(
        fit.coef_, [0.0832165347139644, 0.582481987569528, 0.0925977605773799, -0.0275879233984981], rtol=1e-8
    )
    assert_allclose(np.mean((fit.predict(X) - y) ** 2), 1.21915893067737, rtol=1e-8)


def test_published_curves():
    rows, sizes = np.random.RandomState(27).permutation(10_000), np.arange(5, 1000)
    X, y = (each[rows] for each in table("best_in_class"))
    test = table("gen_error")
    with_intercept, without = (
        np.array([lab.nested_errors(Polynomial(p, intercept=flag), X, y, sizes=sizes, test=test) for p in range(1, 6)])
        for flag in (True, False)
    )
    assert_allclose(with_intercept[:4].min(axis=0), table("est_error")[1], rtol=1e-8)
    chosen = without[with_intercept.argmin(axis=0), sizes - 5]
    assert_allclose(chosen, table("opt_error_fast")[1], rtol=1e-8)
