"""Certificates hold at every size, and no interval collapses."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, RepeatedStratifiedKFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import bounds

BENCHMARK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "certificates.py"))
CONFIDENCES = st.sampled_from([0.5, 0.95, 0.999])
VALUES = st.sampled_from([(0,), (1,), (0, 1), (2.3,), (-4,), (0, 0.5), (0, 1e-200), (1e90, 3e90), (-1, 1)])


def test_every_certificate_holds_at_every_size():
    rows = list(BENCHMARK["every_size"]((8, 20, 54, 2826), runs=150, fits=2))
    assert [row for row in rows if not row[-1]] == []


@pytest.mark.parametrize("n", [54, 2826])
def test_the_brier_certificate_is_the_betting_bound_in_any_order(n):
    X, model = np.random.default_rng(0).random((n, 1)), BENCHMARK["Given"]()
    found = [whyerr.certify(model, rows, np.zeros(n, int), loss="brier").bound for rows in (X, np.sort(X, 0), X[::-1])]
    assert found == pytest.approx([bounds.betting_upper(X[:, 0] ** 2)] * 3, rel=1e-10)


@pytest.mark.parametrize(("errors", "n"), [(35, 100_000), (0, 1000), (400, 2000), (5000, 10**7)])
@pytest.mark.parametrize("exponent", [99, 101, 700, 2000])
def test_the_binomial_bound_is_exact_far_in_the_tail(errors, n, exponent):
    bound = bounds.clopper_pearson_upper(errors, n, delta=1 / math.e, log_hypotheses=exponent - 1)
    assert special.logsumexp(stats.binom.logpmf(np.arange(errors + 1), n, bound)) == pytest.approx(-exponent)


def test_rates_in_groups_are_covered_when_a_few_groups_hold_the_mistakes():
    rng, groups, held = np.random.default_rng(0), np.repeat(np.arange(15), 40), []
    for _ in range(200):
        mistakes = rng.random(600) < np.where(rng.random(15) < 0.1, 1, 0.02)[groups]
        held.append(whyerr.mean_interval(mistakes, groups=groups).high >= 0.1 + 0.9 * 0.02)
    assert np.mean(held) >= 0.95


def test_a_perfect_winner_in_pairs_is_as_sure_as_so_many_rows():
    losses = np.column_stack([np.zeros(100), np.arange(100) < 3])
    paired = whyerr.winners_curse(losses, groups=np.arange(100) // 2).corrected
    assert paired.high == pytest.approx(whyerr.winners_curse(losses[::2]).corrected.high, rel=0.05)
    assert paired.high > whyerr.winners_curse(losses).corrected.high > 0.035


def test_pairs_that_err_together_need_that_width():
    # Fifty such pairs at a rate of 5% show no mistake 7.7% of the time, so an end of 0.04 would miss too often.
    assert stats.binom.pmf(0, 50, 0.05) > 0.05
    rng, pairs = np.random.default_rng(0), np.arange(100) // 2
    samples = ((rng.random((50, 2)) < 0.05)[pairs] for _ in range(25))
    assert all(whyerr.winners_curse(each, groups=pairs).corrected.high > 0.05 for each in samples)


def check(estimate, least=-math.inf, most=math.inf, width=0.0):
    assert least <= estimate.low <= estimate.value <= estimate.high <= most
    assert width < estimate.high - estimate.low < math.inf


def limits(values):
    return (0, 1) if set(np.ravel(values)) <= {0, 1} else ()


@given(VALUES, st.integers(3, 30), st.integers(1, 3), st.booleans(), CONFIDENCES, st.integers(0, 99))
def test_a_mean_has_an_interval(values, n, size, weighted, confidence, seed):
    rng = np.random.default_rng(seed)
    sample, weights = rng.choice(values, n * size), rng.random(n * size) if weighted else None
    groups = np.arange(n * size) // size if size > 1 else None
    found = whyerr.mean_interval(sample, confidence, groups=groups, sample_weight=weights)
    check(found, *limits(sample), width=np.abs(sample).max() / 1e4)


@given(VALUES, st.integers(5, 30), st.integers(1, 3), st.integers(1, 4), CONFIDENCES, st.integers(0, 99))
def test_a_winner_has_an_interval(values, n, size, n_candidates, confidence, seed):
    losses = np.random.default_rng(seed).choice(values, (n * size, n_candidates))
    losses[:, 0] = min(values) if seed % 2 else losses[:, 0]
    found = whyerr.winners_curse(losses, groups=np.arange(n * size) // size, confidence=confidence).corrected
    check(found, *limits(losses), width=np.abs(losses).max() / 1e4)


def separable(n, gap, seed):
    y = (np.arange(n) % 6 == 0).astype(int)
    return np.random.default_rng(seed).normal(size=(n, 2)) + gap * y[:, None], y


@given(st.sampled_from(["zero_one", "brier", "log", "squared", "absolute"]), st.sampled_from([1, 30]), st.booleans())
def test_a_certificate_leaves_room_above_what_was_seen(loss, gap, grouped):
    X, y = separable(60, gap, 0)
    model = DecisionTreeClassifier().fit(*separable(60, gap, 1))
    if loss in ("squared", "absolute"):
        y, model = X[:, 0], LinearRegression().fit(X[:9], X[:9, 0] + (gap == 1))
    result = whyerr.certify(model, X, y, loss=loss, groups=np.arange(60) // 3 if grouped else None)
    assert result.observed + 1e-3 < result.bound <= (1 if loss in ("zero_one", "brier") else math.inf)
    if result.interval:
        check(result.interval, 0, width=1e-3)


RANGES = {
    **dict.fromkeys(["accuracy", "roc_auc", "f1", "recall", "balanced_accuracy", make_scorer(f1_score)], (0, 1)),
    "matthews_corrcoef": (-1, 1),
    "neg_brier_score": (-1, 0),
    "neg_log_loss": (-math.inf, 0),
    (lambda model, X, y: float(model.n_features_in_)): (),
}
SPLITTERS = [StratifiedKFold(2), GroupKFold(2), RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=0)]


@settings(max_examples=12)
@given(st.sampled_from(list(RANGES)), st.sampled_from(SPLITTERS), st.sampled_from([30, 0]), st.booleans())
@pytest.mark.long
def test_an_audit_has_an_interval(scoring, cv, gap, nested):
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 9]}, scoring=scoring, cv=cv)
    groups = np.arange(36) // 6 if isinstance(cv, GroupKFold) else None
    result = whyerr.audit_search(search, *separable(36, gap, 0), groups=groups, nested=nested, n_jobs=1)
    check(result.corrected, *RANGES[scoring], width=1e-3)


def test_the_default_score_of_neighbours_is_known_to_end_at_one():
    search = GridSearchCV(KNeighborsClassifier(), {"n_neighbors": [1]}, cv=2)
    check(whyerr.audit_search(search, *separable(60, 30, 0), n_jobs=1).corrected, 0, 1, width=0.05)


@pytest.mark.parametrize("scoring", ["roc_auc", "f1", "recall"])
def test_a_perfect_score_is_as_sure_as_its_ten_positives_allow(scoring):
    search = GridSearchCV(LogisticRegression(), {"C": [1]}, scoring=scoring, cv=2)
    found = whyerr.audit_search(search, *separable(60, 30, 0), n_jobs=1).corrected
    assert (found.low, found.value, found.high) == pytest.approx((stats.binomtest(10, 10).proportion_ci().low, 1, 1))
