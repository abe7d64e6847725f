"""The searches, on made-up held-out predictions whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from whyerr._core.losses import get_loss
from whyerr._diagnose.causes.patterns import find_patterns
from whyerr._diagnose.causes.slices import MeanSearch, find_slices
from whyerr._diagnose.causes.suspects import wrong_classes, wrong_values
from whyerr._stats.calibration import calibration_fault, chances_at, fit_scores, recalibrate
from whyerr._stats.columns import Column, SearchedTable
from whyerr._stats.means import Rows

N = 1500


def setting(X, y, clusters=None, weights=None):
    clusters = np.arange(len(y)) if clusters is None else clusters
    table = SearchedTable(X, np.zeros(X.shape[1], bool), np.ones(X.shape[1], bool), np.arange(len(y)))
    return table, Rows(y, np.ones(len(y)) if weights is None else weights, clusters), clusters % 6


def patterns(X, y, predictions, loss="squared", **options):
    table, rows, folds = setting(X, y, **options)
    found = find_patterns(table, get_loss(loss, y), rows, predictions, folds, 0.95, None)
    return {tuple(column.position for column in each.columns): each for each in found}


def slices(X, losses, **options):
    table, rows, folds = setting(X, losses, **options)
    return find_slices(table, MeanSearch(losses, rows), folds)


def two_classes(p):
    return np.column_stack([1 - p, p])


def test_a_wide_slice_does_not_hide_an_unrelated_one():
    rng = np.random.default_rng(0)
    X = rng.random((4 * N, 3))
    losses = rng.chisquare(3, 4 * N) * np.where(X[:, 0] > 0.46, 3, 1) * np.where(X[:, 1] > 0.85, 2, 1)
    assert {tuple(each.column for each in found.rule) for found in slices(X, losses)} >= {(0,), (1,)}


@pytest.mark.parametrize("case", ["heavy tails", "groups", "uneven noise"])
def test_nothing_is_found_where_nothing_was_planted(case):
    alarms = np.zeros(2)
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X, y, clusters = rng.normal(size=(N, 6)), rng.standard_t(2.5 if case == "heavy tails" else 99, N), None
        if case == "groups":
            clusters = np.arange(N) // 25
            X[:, :3], y = rng.normal(size=(60, 3))[clusters], y + rng.normal(size=60)[clusters]
        y *= np.exp(X[:, 0]) if case == "uneven noise" else 1
        alarms += bool(patterns(X, y, np.zeros(N), clusters=clusters)), bool(slices(X, y**2, clusters=clusters))
    assert alarms[0] <= 1
    assert alarms[1] == 20 if case == "uneven noise" else alarms[1] <= 2


def test_a_curve_and_a_pair_are_found_and_their_gains_covered():
    covered = []
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(N, 12))
        y = 0.25 * (X[:, 1] ** 2 - 1) + 0.125**0.5 * X[:, 2] * X[:, 3] + rng.normal(size=N)
        found = patterns(X, y, np.zeros(N))
        assert {columns: each.shape for columns, each in found.items()} == {(1,): "curve", (2, 3): "interaction"}
        covered += [each.gain.low <= 0.125 / 1.25 <= each.gain.high for each in found.values()]
    assert np.mean(covered) >= 0.9


def test_a_sum_of_many_weak_effects_is_no_interaction():
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(500, 20))
        assert all(len(columns) == 1 for columns in patterns(X, X.sum(axis=1), np.zeros(500)))


@pytest.mark.parametrize("loss", ["absolute", "poisson", "gamma", "log", "brier"])
def test_the_gain_is_that_of_the_true_predictor_under_any_loss(loss):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, size=(4000, 4))
    known, whole = X[:, 0] / 2, X[:, 0] / 2 + np.sin(2 * X[:, 1])
    if loss in ("log", "brier"):
        y, own, best = (rng.random(4000) < expit(whole)).astype(int), *map(two_classes, expit([known * 0.9, whole]))
    elif loss == "absolute":
        y, own, best = whole + rng.laplace(size=4000), known, whole
    else:
        best, own = np.exp(whole), np.exp(known) * np.exp(whole - known).mean()
        y = 1.0 * rng.poisson(best) if loss == "poisson" else rng.gamma(2, best / 2)
    truth = 1 - get_loss(loss, y)(y, best).mean() / get_loss(loss, y)(y, own).mean()
    found = patterns(X, y, own, loss)
    assert list(found) == [(1,)]
    assert found[1,].gain.low < truth < found[1,].gain.high
    assert found[1,].gain.value == pytest.approx(truth, rel=0.1)


@pytest.mark.parametrize("kind", [np.asarray, sparse.csr_matrix])
def test_a_pattern_is_found_among_thousands_of_columns(kind):
    rng = np.random.default_rng(0)
    X = rng.random((600, 3000))
    X[X < 0.8] = 0
    assert list(patterns(kind(X), 2 * X[:, 2900] + rng.normal(size=600), np.zeros(600))) == [(2900,)]


def test_a_pattern_counts_as_much_as_its_rows_weigh():
    rng = np.random.default_rng(0)
    X, light = rng.normal(size=(N, 3)), np.arange(N) < N / 2
    y = np.where(light, X[:, 0], X[:, 1]) + rng.normal(size=N)
    assert list(patterns(X, y, np.zeros(N), weights=np.where(light, 0.01, 1))) == [(1,)]


def test_overconfidence_is_no_pattern():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(N, 3))
    assert not patterns(X, (rng.random(N) < expit(X[:, 0])).astype(int), two_classes(expit(4 * X[:, 0])), "log")


@pytest.mark.parametrize("loss", ["squared", "zero_one"])
def test_a_planted_slice_is_found(loss):
    hits = 0
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(N, 8))
        planted = (X[:, 2] > 0.478) & (X[:, 3] > 0.478)
        times = np.where(planted, 3, 1)
        losses = rng.normal(size=N) ** 2 * times if loss == "squared" else 1.0 * (rng.random(N) < 0.15 * times)
        hits += any((each.inside & planted).sum() > (each.inside | planted).sum() / 3 for each in slices(X, losses))
    assert hits >= 18


@given(st.lists(st.floats(-1e9, 1e9) | st.just(np.nan), min_size=2, max_size=60), st.integers(3, 9), st.booleans())
def test_every_row_has_a_bin_and_its_basis_adds_up_to_one(values, size, categorical):
    column = Column(0, np.array([0.0, *values]), categorical)
    assert np.array_equal(column.bins(size) == size + 1, column.missing)
    assert np.allclose((column.basis(size) * column.basis(3)).matrix().sum(axis=1), 1)


def test_scaling_scores_agrees_with_logistic_regression():
    rng = np.random.default_rng(0)
    x, weights = rng.normal(size=2000), rng.uniform(0.5, 2, 2000)
    y, scores = (rng.random(2000) < expit(2 * x - 1)).astype(int), np.column_stack([0 * x, x])[None]
    theirs = LogisticRegression(C=1e6).fit(x[:, None], y, weights).predict_proba(x[:, None])
    assert np.allclose(chances_at(fit_scores(scores, y, weights), scores), theirs, atol=0.005)


@pytest.mark.parametrize(
    ("slope", "offset", "fault"), [(3, 0, "overconfident"), (0.3, 0, "underconfident"), (1, 1.5, "shifted")]
)
def test_recalibration_recovers_the_true_probabilities_and_names_the_fault(slope, offset, fault):
    rng = np.random.default_rng(0)
    p = expit(1.5 * rng.normal(size=3000) - 1)
    y, said = (rng.random(3000) < p).astype(int), two_classes(expit(slope * logit(p) + offset))
    assert calibration_fault(y, said, np.ones(3000)) == fault
    assert np.abs(recalibrate(y, said, np.ones(3000), np.arange(3000) % 6)[:, 1] - p).mean() < 0.02


def test_flipped_labels_are_suspects_and_wide_noise_is_not():
    rng = np.random.default_rng(0)
    x, flipped = rng.normal(size=N), rng.random(N) < 0.1
    y = ((rng.random(N) < expit(8 * x)) ^ flipped).astype(int)
    found = flipped[wrong_classes(y, two_classes(0.1 + 0.8 * expit(8 * x)))]
    assert found.sum() > 0.7 * flipped.sum()
    assert found.mean() > 0.7
    values = x + np.exp(x) * rng.normal(size=N)
    values[7] += 200
    far = wrong_values(values, x)[0]
    assert far[0] == 7
    assert len(far) < 15
