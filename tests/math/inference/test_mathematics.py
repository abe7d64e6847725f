"""The subsamples, the geometries, the kernel model and the blend, each against a plain or exact answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from whyerr._core.losses import get_loss
from whyerr._math import kernel_regression
from whyerr._math.design.subsamples import Budget, FitKey, ShuffledSubsamples
from whyerr._math.design.time_subsamples import TimeSubsamples
from whyerr._math.inference.share_curve import OCTAVES, Observation, at_octave, draw_log_curves
from whyerr._math.measure.blend import fit_blend
from whyerr._math.measure.geometry import PLAIN_SHAPE, geometry_of


@given(st.integers(40, 300), st.integers(0, 99), st.booleans(), st.booleans(), st.booleans())
def test_sides_are_disjoint_nested_and_never_tested(n, seed, classes, grouped, timed):
    rng = np.random.default_rng(seed)
    labels = rng.choice(3, n, p=[0.7, 0.25, 0.05]) if classes else None
    groups, usable = rng.integers(0, n // 2, n) if grouped else None, rng.random(n) < 0.97
    plan = (usable, Budget(4, 4), seed)
    if timed and n > 80:
        subsamples = TimeSubsamples(*plan, time=rng.integers(0, n, n), labels=labels, groups=groups)
    else:
        subsamples = ShuffledSubsamples(*plan, labels=labels, groups=groups)
        tested = np.concatenate([subsamples.test(FitKey(fold, 0, 0)) for fold in range(4)])
        assert sorted(subsamples.scored[tested]) == np.flatnonzero(usable).tolist()
    unit = np.arange(n) if groups is None else groups
    for fold in range(subsamples.n_folds):
        rows = {key[1:]: subsamples.train(key) for key in subsamples.keys(fold) if key[2] < 2}
        for (rung, side), train in rows.items():
            assert usable[train].all() and len(set(train)) == len(train) > 0
            assert not set(unit[train]) & set(unit[subsamples.scored[subsamples.test(FitKey(fold, rung, side))]])
            if rung:
                assert not set(unit[train]) & set(unit[rows[rung, 1 - side]])
                assert set(train) <= set(rows[rung - 1, side if rung > 1 else 0])


def test_a_large_table_is_tested_on_a_bounded_sample():
    subsamples = ShuffledSubsamples(np.ones(5000, bool), Budget(4, 2, most_scored=1000, most_scored_low=200), 0)
    assert len(subsamples.scored) == 1000 and len(subsamples.test(FitKey(0, 1, 0))) <= 200
    assert len(subsamples.train(FitKey(0, 0, 0))) == 3750 and subsamples.keys(2) == [(2, 0, 0)]


def variance_from_pairs(name, y, a, b, n_classes=0):
    geometry = geometry_of(get_loss(name, y), n_classes)
    pairs = geometry.pairs(y, a, b, np.ones(len(y)))
    return geometry.variance(pairs, pairs)[PLAIN_SHAPE]


@pytest.mark.parametrize("threshold", [0, 1.2])
@pytest.mark.parametrize("scatter", [0.3, 1.0])
def test_disagreement_gives_the_gain_of_the_vote(threshold, scatter):
    signal, noise, one, other = np.random.default_rng(0).normal(size=(4, 400_000))
    y, a, b = ((signal + each > threshold).astype(int) for each in (0.7 * noise, scatter * one, scatter * other))
    gain = np.mean(a != y) - np.mean((signal > threshold) != y)
    assert variance_from_pairs("zero_one", y, a, b, 2) == pytest.approx(gain, rel=0.03, abs=0.0005)


def test_distance_gives_the_variance_of_values():
    noise, one, other = np.random.default_rng(0).normal(size=(3, 400_000))
    assert variance_from_pairs("squared", noise, 0.5 * one, 0.5 * other) == pytest.approx(0.25, rel=0.01)
    effect = np.sqrt(2 / np.pi) * (np.sqrt(1.25) - 1)
    assert variance_from_pairs("absolute", noise, 0.5 * one, 0.5 * other) == pytest.approx(effect, rel=0.02)
    deviance = 2 * (np.exp(0.3**2 / 2) - 1)
    found = variance_from_pairs("poisson", np.ones(len(one)), np.exp(0.3 * one), np.exp(0.3 * other))
    assert found == pytest.approx(deviance, rel=0.03)


@pytest.mark.parametrize("slope", [-1, -0.4, 0])
def test_a_power_law_is_extended(slope):
    def seen(octave, offset=0.0, **kind):
        return Observation(octave, slope * np.log(2) * octave + offset, 1e-4, **kind)

    direct, nested = [seen(-1.2 - i) for i in range(3)], [seen(-0.7 - i, -0.5, nested=True) for i in range(3)]
    curves = draw_log_curves(direct + nested, 2000, np.random.default_rng(0))
    assert curves.shape == (2000, len(OCTAVES))
    assert np.median(at_octave(curves, 0)) == pytest.approx(0, abs=0.06)
    assert np.std(at_octave(curves, 2)) > np.std(at_octave(curves, 0)) > np.std(at_octave(curves, -2.2))


def test_kernel_regression_matches_scikit_learn():
    rng = np.random.default_rng(0)
    X, Y, logs = rng.normal(size=(40, 3)), rng.normal(size=(40, 2)), rng.normal(size=6) / 2
    kernel = kernel_regression.Kernel.from_logs(logs)
    theirs = kernel.signal * kernels.RBF(1 / kernel.inverse_lengths) + kernel.linear * kernels.DotProduct(1e-9)
    exact = GaussianProcessRegressor(theirs, alpha=kernel.noise, optimizer=None).fit(X, Y)
    value, gradient = kernel_regression.negative_log_likelihood(logs, X, Y, X @ X.T)
    assert value + 40 * np.log(2 * np.pi) == pytest.approx(-exact.log_marginal_likelihood_value_)
    numeric = approx_fprime(logs, lambda at: kernel_regression.negative_log_likelihood(at, X, Y, X @ X.T)[0])
    assert gradient == pytest.approx(numeric, abs=1e-4)
    fitted = kernel_regression.solve(kernel, X, Y, 40, np.ones(40))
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
