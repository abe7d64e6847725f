"""The split of a change, against populations whose odds and losses are known."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyerr._shift.columns import bin_means, bin_numbers, moved_p_value
from whyerr._shift.parts import PARTS, Gauge, Overlap, calibrated_odds, split_change
from whyerr._stats.differences import Difference
from whyerr._stats.means import Rows


def gauge(losses, forecast):
    def mean(values):
        return lambda weights: Difference.of(values, Rows(values, weights, np.arange(len(values))))

    return Gauge(mean(losses), mean(forecast), mean(losses - forecast))


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.floats(0, 8))
def test_the_parts_add_up(seed, spread):
    losses, forecast, weights, odds = np.random.default_rng(seed).lognormal(size=(4, 120))
    found = split_change(gauge(losses, forecast), Overlap(np.arange(120) >= 50, weights, odds**spread))
    change = np.average(losses[50:], weights=weights[50:]) - np.average(losses[:50], weights=weights[:50])
    assert sum(found[part].mean for part in PARTS) == pytest.approx(change)


@pytest.mark.parametrize(("right_odds", "right_forecast"), [(True, False), (False, True), (False, False)])
def test_a_mix_does_not_pass_for_a_relation_if_either_estimate_is_right(right_odds, right_forecast):
    rng, is_new, covered = np.random.default_rng(0), np.arange(1000) >= 400, []
    for _ in range(100):
        x = rng.normal(size=1000) + 0.5 * is_new
        overlap = Overlap(is_new, np.ones(1000), np.exp((0.5 * x - 0.125) * right_odds))
        relation = split_change(gauge(rng.exponential(np.exp(x / 2)), np.exp(x / 2) * right_forecast), overlap)[
            "relation"
        ]
        covered.append(relation.estimate(0.95).low <= 0 <= relation.estimate(0.95).high)
    assert np.mean(covered) >= 0.9 if right_odds or right_forecast else np.mean(covered) < 0.5


def test_the_odds_are_calibrated_between_tables_of_unequal_size():
    is_new = np.arange(50_000) >= 40_000
    x = np.random.default_rng(0).normal(size=50_000) + is_new
    odds = calibrated_odds(x**3, is_new, np.ones(50_000), np.arange(50_000))
    assert np.median(np.abs(np.log(odds) - (x - 0.5))) < 0.1


@pytest.mark.parametrize("size", [1, 10])
def test_the_tests_of_columns_hold_their_level_in_clusters(size):
    rng, is_new, clusters, alarms = np.random.default_rng(0), np.arange(1000) >= 500, np.arange(1000) // size, []
    for _ in range(150):
        x, values = rng.normal(size=(2, 1000 // size))[:, clusters]
        binned, rows = bin_numbers(x, is_new, 10), Rows(values, rng.uniform(0.5, 2, 1000), clusters)
        alarms.append([moved_p_value(binned, is_new, rows) < 0.05, bin_means(binned, values, rows).p_value < 0.05])
    assert np.all(np.mean(alarms, axis=0) <= 0.1)
    assert moved_p_value(bin_numbers(x + 2 * is_new, is_new, 10), is_new, rows) < 0.001
