"""The mathematics of picking and drawing rows, and of simulated slips."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from whyerr._acquire import choosing
from whyerr._acquire.relabel import Slips
from whyerr._core.estimate import Estimate


@given(st.lists(st.floats(0, 1e6), min_size=2, max_size=40), st.floats(0, 1), st.integers(0, 99))
def test_any_influence_gives_a_draw_of_the_budget(influence, share, seed):
    influence, rng = np.array(influence), np.random.default_rng(seed)
    budget = max(round(share * len(influence)), 1)
    chances = choosing.inclusion_chances(influence, budget)
    assert chances.sum() == pytest.approx(budget)
    assert 0 < chances.min() <= chances.max() <= 1
    assert len(set(choosing.draw(chances, *rng.normal(size=(2, len(chances))), rng))) == budget


def test_rows_are_drawn_with_their_chances_so_weighted_means_are_unbiased():
    rng = np.random.default_rng(0)
    values = rng.exponential(size=60)
    chances = choosing.inclusion_chances(values, 15)
    draws = np.array([choosing.draw(chances, values, values, rng) for _ in range(2000)])
    assert np.bincount(draws.ravel()) / 2000 == pytest.approx(chances, abs=0.04)
    assert np.mean(values[draws] * chances.mean() / chances[draws]) == pytest.approx(values.mean(), rel=0.01)
    assert values[draws].mean() > 1.3 * values.mean()


@pytest.mark.parametrize(("n_rows", "budget", "levels"), [(50, 50, 9), (300, 40, 2), (3300, 7, 50), (1, 1, 1)])
def test_the_picks_are_distinct_even_among_equal_rows(n_rows, budget, levels):
    rng = np.random.default_rng(0)
    places = rng.integers(levels, size=(n_rows, 2)).astype(float)
    assert len(set(choosing.spread_over(places, np.ones(n_rows), budget, rng))) == budget


def test_the_picks_cover_what_the_highest_scores_would_miss():
    rng = np.random.default_rng(0)
    places = np.repeat([[0.0], [10], [20], [30]], 50, axis=0) + rng.normal(size=(200, 1))
    assert set(choosing.spread_over(places, np.ones(200), 20, rng) // 50) == {0, 1, 2, 3}


def test_slips_that_fit_no_better_than_overlap_still_have_suspects():
    """The beliefs are the true chances of the slipped labels, so no rate explains those better than zero does."""
    found = []
    for rng in map(np.random.default_rng, range(10)):
        chances = expit(3 * rng.normal(size=500))
        right, flipped = 1 * (rng.random(500) < chances), rng.random(500) < 0.1
        clean, slipped = (np.column_stack([1 - each, each]) for each in (chances, 0.1 + 0.8 * chances))
        suspects = Slips.of(right ^ flipped, slipped, 0, None).suspects
        found.append((flipped[suspects].sum(), len(Slips.of(right, clean, 0, None).suspects)))
    caught, doubted = np.transpose(found)
    assert caught.min() > 0
    assert caught.mean() > 20
    assert doubted.mean() < 0.02 * 500


def test_slips_are_found_at_their_rate_and_second_labels_overrule_it():
    rng = np.random.default_rng(0)
    right = rng.integers(3, size=2000)
    y = np.where(rng.random(2000) < 0.15, rng.integers(3, size=2000), right)
    belief = 0.85 * np.eye(3)[right] + 0.05
    slips = Slips.of(y, belief, np.sum(y != right), None)
    truth, before, after = slips.simulate(y, 100, rng)
    assert np.mean(before != truth) == pytest.approx(np.mean(y != right), abs=0.03)
    assert np.sum(before != truth) - np.sum(after != truth) == pytest.approx(100, abs=10)
    assert set(slips.suspects) == set(np.flatnonzero(y != right))
    assert Slips.of(y, belief, 200, Estimate(0, 0, 0.004)).rate < 0.004
