"""The subsamples, the geometries, the kernel model and the blend, each against a plain or exact answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor, kernels
from sklearn.kernel_ridge import KernelRidge

from whyerr._core.losses import get_loss
from whyerr._diagnose.inference.assessment import around
from whyerr._diagnose.inference.forecast import read_trend
from whyerr._learners import kernel_machines
from whyerr._stats.blend import fit_blend
from whyerr._stats.folds import ForwardFolds, ShuffledFolds, Units
from whyerr._stats.subsamples import Budget, FitKey, RandomHalves, RecentHalves
from whyerr._study.readings import Geometry


@given(st.integers(40, 300), st.integers(0, 99), st.booleans(), st.booleans(), st.booleans())
def test_sides_are_disjoint_nested_and_never_tested(n, seed, classes, grouped, timed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.7, 0.25, 0.05]) if classes else None
    groups, usable = rng.integers(0, n // 2, n) if grouped else None, rng.random(n) < 0.97
    if timed and n > 80:
        folds = ForwardFolds(usable, 4, seed, time=rng.integers(0, n, n), groups=groups)
        subsamples = RecentHalves(folds, Budget(4, 4), seed, labels, groups)
    else:
        units = Units(usable, seed, labels, groups)
        subsamples = RandomHalves(ShuffledFolds(units, 4), Budget(4, 4), units)
        tested = np.concatenate([subsamples.test(FitKey(fold, 0, 0)) for fold in range(4)])
        assert sorted(subsamples.scored[tested]) == np.flatnonzero(usable).tolist()
    unit = np.arange(n) if groups is None else groups
    for fold in range(subsamples.n_folds):
        rows = {key[1:]: subsamples.train(key) for key in subsamples.keys(fold) if key[2] < 2}
        for (rung, side), train in rows.items():
            assert usable[train].all()
            assert len(set(train)) == len(train) > 0
            assert not set(unit[train]) & set(unit[subsamples.scored[subsamples.test(FitKey(fold, rung, side))]])
            if rung:
                assert not set(unit[train]) & set(unit[rows[rung, 1 - side]])
                assert set(train) <= set(rows[rung - 1, side if rung > 1 else 0])


def test_a_large_table_is_tested_on_a_bounded_sample():
    units = Units(np.ones(5000, bool), 0)
    subsamples = RandomHalves(ShuffledFolds(units, 4, most_scored=1000), Budget(4, 2, most_scored_low=200), units)
    assert len(subsamples.scored) == 1000
    assert len(subsamples.test(FitKey(0, 1, 0))) <= 200
    assert len(subsamples.train(FitKey(0, 0, 0))) == 3750
    assert subsamples.keys(2) == [(2, 0, 0)]


def variance_from_pairs(name, y, a, b):
    geometry = Geometry(get_loss(name, y))
    error = np.mean(geometry.loss(y, a) + geometry.loss(y, b)) / 2
    return error * geometry.variance_share(geometry.distance(a, b).mean() / error)


def test_a_little_disagreement_gives_the_gain_of_the_vote():
    signal, noise, one, other = np.random.default_rng(0).normal(size=(4, 2_000_000))
    y, a, b = ((signal + each > 0).astype(int) for each in (0.3 * noise, 0.1 * one, 0.1 * other))
    gain = np.mean(a != y) - np.mean((signal > 0) != y)
    assert variance_from_pairs("zero_one", y, a, b) == pytest.approx(gain, rel=0.1)


def test_distance_gives_the_variance_of_values():
    noise, one, other = np.random.default_rng(0).normal(size=(3, 400_000))
    assert variance_from_pairs("squared", noise, 0.5 * one, 0.5 * other) == pytest.approx(0.25, rel=0.01)
    effect = np.sqrt(2 / np.pi) * (np.sqrt(1.25) - 1)
    assert variance_from_pairs("absolute", noise, 0.5 * one, 0.5 * other) == pytest.approx(effect, rel=0.02)
    deviance = 2 * (np.exp(0.3**2 / 2) - 1)
    found = variance_from_pairs("poisson", np.ones(len(one)), np.exp(0.3 * one), np.exp(0.3 * other))
    assert found == pytest.approx(deviance, rel=0.03)


@given(st.floats(-1, 0), st.lists(st.integers(10, 10**6), min_size=2, max_size=8, unique=True))
def test_the_trend_of_a_power_law_is_its_power(power, sizes):
    sizes = np.array(sizes, float)
    errors = (sizes / sizes.max()) ** (power / 4)
    trend = read_trend(sizes, errors, errors / 4)
    assert (trend.slope, trend.long_slope) == pytest.approx([power / 4 * np.log(2)] * 2, abs=1e-6)
    assert trend.gap == pytest.approx(0.75)
    assert trend.scatter < 1e-9


def test_the_metric_kernels_shortcut_is_the_leave_one_out_error():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(25, 3)), rng.normal(size=(25, 2))
    gram = np.exp(-cdist(X, X))
    others = [np.arange(25) != i for i in range(25)]
    plain = [
        KernelRidge(0.1, kernel="precomputed").fit(gram[np.ix_(o, o)], Y[o]).predict(gram[np.ix_(~o, o)])[0]
        for o in others
    ]
    assert kernel_machines.leave_one_out(gram, Y, 0.1)[0] == pytest.approx(np.mean((plain - Y) ** 2))


def test_the_metric_kernel_finds_an_oblique_direction():
    rng = np.random.default_rng(0)
    X, direction = rng.normal(size=(1400, 10)), np.ones(10) / np.sqrt(10)
    Y = np.abs(X @ direction)[:, None] - 0.8
    fitted = kernel_machines.fit(X[:400], Y[:400], np.ones(400))
    assert abs(np.linalg.svd(fitted.transform)[0][:, 0] @ direction) > 0.99
    assert np.mean((fitted.predict(X[400:]) - Y[400:]) ** 2) < 0.1 * Y.var()


def test_kernel_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X, Y, logs = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.normal(size=6) / 2
    kernel = kernel_machines.Kernel.from_logs(logs)
    theirs = kernel.signal * kernels.RBF(1 / kernel.inverse_lengths) + kernel.linear * kernels.DotProduct(1e-9)
    exact = GaussianProcessRegressor(theirs, alpha=kernel.noise, optimizer=None).fit(X, Y)
    value, gradient = kernel_machines.negative_log_likelihood(logs, X, Y, X @ X.T)
    assert value + 40 * np.log(2 * np.pi) == pytest.approx(-exact.log_marginal_likelihood_value_)
    numeric = approx_fprime(logs, lambda at: kernel_machines.negative_log_likelihood(at, X, Y, X @ X.T)[0])
    assert gradient == pytest.approx(numeric, abs=1e-4)
    fitted = kernel_machines.solve(kernel, X, Y, 40, np.ones(40))
    assert fitted.predict(X + 0.3) == pytest.approx(exact.predict(X + 0.3), abs=1e-6)


def test_the_blend_recovers_the_true_mixture():
    rng = np.random.default_rng(0)
    members, ones = rng.normal(size=(3, 20_000)), np.ones(20_000)
    truth = 0.7 * members[0] + 0.4 * members[1]
    y = 5 + truth - members[2] / 10 + rng.laplace(size=20_000)
    for loss in (None, get_loss("absolute")):
        assert fit_blend(members, y, ones, "identity", loss).weights == pytest.approx([0.7, 0.4, 0], abs=0.03)
    timid, labels = expit(members[..., None] * [-1, 1]), (rng.random(20_000) < expit(2 * truth)).astype(int)
    assert np.mean(np.abs(fit_blend(timid, labels, ones, "classes")(timid)[:, 1] - expit(2 * truth))) < 0.01


def test_what_rounding_leaves_of_a_part_is_zero():
    assert around(1 - 0.7 - 0.3, np.linspace(0, 0.1, 50), 0.95).value == 0
