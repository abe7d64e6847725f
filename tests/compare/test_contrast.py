import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm

from whyerr import Estimate
from whyerr._compare import pairs
from whyerr._compare.pairs import averages
from whyerr._core.losses import get_loss
from whyerr._diagnose.inference.forecast import AHEAD
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows
from whyerr._study import paired
from whyerr._study.readings import risk_variance


def rows_of(n):
    return Rows(np.zeros(n), np.ones(n), np.arange(n))


def test_the_hidden_variance_mends_cross_validation_at_its_worst():
    """Leave-one-out, where row i's value is the sum of a symmetric kernel over the other rows. The truth is zero."""
    rng, rows, misses = np.random.default_rng(0), rows_of(60), []
    for _ in range(400):
        z = rng.normal(size=(60, 300))
        kernel = z @ z.T - np.diag(np.sum(z**2, axis=1))
        unstable = paired.unstable_share(kernel[:, ::2].sum(axis=1), kernel[:, 1::2].sum(axis=1), rows)
        naive = Difference.of(kernel.sum(axis=1), rows)
        mended = paired.with_hidden_variance(naive, unstable=unstable, risk_variance=0, least_sd=0)
        misses.append([not each.low < 0 < each.high for each in (naive.estimate(0.95), mended.estimate(0.95))])
    naive, mended = np.mean(misses, axis=0)
    assert naive > 0.12
    assert mended < 0.07


def test_the_variance_of_the_risk_is_recovered():
    rng = np.random.default_rng(0)
    hardness, risks = rng.normal(0, 3, 400), rng.normal(0, 0.5, 40)
    values = [hardness + risk + rng.normal(0, 4, 400) for risk in risks]
    found = risk_variance([np.arange(400)] * 40, values, rows_of(400))
    assert found == pytest.approx(risks.var(ddof=1), rel=0.2)


def test_the_rows_that_settle_a_tie_have_the_stated_power():
    needed = pairs.rows_to_settle(Estimate(1, 1 - 1.96 * 2, 1 + 1.96 * 2), 500, 0.95)
    assert norm.sf(1.96 - 1 / (2 * np.sqrt(500 / needed.value))) == pytest.approx(0.8, abs=0.005)
    assert pairs.rows_to_settle(Estimate(0, -1, 1), 500, 0.95).value == np.inf


def test_a_crossing_is_bounded_only_if_nearly_every_draw_crosses():
    sure, unsure = (np.linspace(1, last, 1000)[:, None] - AHEAD for last in (3, 6))
    found = pairs.ForecastDifference(2 - AHEAD, sure).crossing(100, 0.9)
    assert (found.value, found.low, found.high) == pytest.approx((400, 100 * 2**1.1, 100 * 2**2.9), rel=0.01)
    assert pairs.ForecastDifference(2 - AHEAD, unsure).crossing(100, 0.9).high == np.inf
    assert pairs.ForecastDifference(5 - AHEAD, unsure).crossing(100, 0.9) is None


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.integers(2, 5))
def test_a_vote_gives_every_plurality_its_turn_and_nothing_else(seed, n_models):
    members = np.random.default_rng(seed).integers(3, size=(n_models, 12))
    votes = np.array(averages(list(members), get_loss("zero_one")))
    for cast, won in zip(members.T, votes.T, strict=True):
        counts = np.bincount(cast)
        assert set(won) == set(np.flatnonzero(counts == counts.max()))


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.floats(-3, 3))
def test_carrying_a_difference_to_the_whole_table_never_breaks_a_tie(seed, value):
    measured = Difference.of(np.random.default_rng(seed).normal(0.2, 1, 30), rows_of(30))
    plain, carried = measured.estimate(0.95), pairs.on_whole_table(measured, value, 0.95)
    assert carried.low <= min(plain.low, value)
    assert carried.high >= max(plain.high, value)
