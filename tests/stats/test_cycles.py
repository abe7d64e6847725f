"""Periods that were planted are found, and nothing else is."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from whyerr._stats.cycles import find_periods

N = 1000
HOURS = np.arange(N, dtype=float)


def periods(values, target):
    return find_periods(values, target[:, None])


@settings(max_examples=15)
@given(st.floats(10, 900), st.floats(-1e6, 1e6), st.integers(0, 99))
def test_any_period_is_found_at_any_offset(period, start, seed):
    rng = np.random.default_rng(seed)
    values = start + rng.uniform(0, 20_000, 2 * N)
    found = periods(values, np.sin(2 * np.pi * values / period) + rng.normal(0, 0.5, 2 * N))
    assert abs(20_000 / found[0] - 20_000 / period) < 0.1  # cycles, from one end of the column to the other


def test_a_day_and_a_week_are_found_beside_a_trend_and_gaps():
    rng = np.random.default_rng(0)
    hours = rng.uniform(0, 8760, N)
    target = np.sin(2 * np.pi * hours / 24) + 2 * (hours % 168 > 120) + hours / 1000 + rng.normal(size=N)
    assert {24, 168} <= set(periods(np.where(rng.random(N) < 0.1, np.nan, hours), target))


def test_a_cycle_is_found_under_a_random_walk():
    walk = 0.3 * np.cumsum(np.random.default_rng(0).normal(size=N))
    assert periods(HOURS, walk + np.sin(2 * np.pi * HOURS / 7)) == [7]


NO_CYCLE = {
    "noise": lambda z, e: (z, e),
    "a step": lambda z, e: (z, np.sign(z) + e / 10),
    "a few bends": lambda z, e: (z, np.sin(3 * z) + e / 10),
    "a random walk": lambda z, e: (HOURS, np.cumsum(e)),
    "effects of ids": lambda z, e: (HOURS // 5, np.repeat(z[::5], 5) + e / 10),
    "heavy tails": lambda z, e: (HOURS, z / e),
    "a skewed column": lambda z, e: (np.exp(2 * z), z + e / 10),
    "a constant": lambda z, e: (z, 0 * e),
}


@pytest.mark.parametrize("case", NO_CYCLE)
def test_there_is_no_cycle_in(case):
    draws = np.random.default_rng(0).normal(size=(30, 2, N))
    assert sum(bool(periods(*NO_CYCLE[case](*each))) for each in draws) <= 1
