"""Rows that miss together in time are an event. A row that misses alone is still a suspect."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.linear_model import LinearRegression

import whyerr
from whyerr._diagnose.causes.events import in_company

HOLIDAYS = pd.to_datetime(["2024-01-15", "2024-02-19", "2024-03-29"])


def reviewed(said, y, time):
    """The gap leaves no rows to test a corrector on, which saves its time."""
    return whyerr.diagnose_predictions(said, y, time=time, gap=10_000, n_jobs=1)


def shops():
    """Eight shops a day, in no order. All sell less on the holidays, and five other sales were mistyped."""
    rng = np.random.default_rng(0)
    day = pd.Series(rng.permutation(pd.date_range("2024-01-01", periods=100).repeat(8)))
    said, slips = 5 * rng.normal(size=800), np.flatnonzero(~day.isin(HOLIDAYS))[:5]
    y = said + rng.normal(size=800) - 14 * day.isin(HOLIDAYS).to_numpy()
    y[slips] -= 12
    return said, y, day, set(slips)


def test_holidays_are_events_and_slips_are_suspects(tmp_path):
    said, y, day, slips = shops()
    review = reviewed(said, y, day)
    assert set(review.suspects) == slips
    assert {(each.start, each.end, each.n_rows) for each in review.events} == {(each, each, 8) for each in HOLIDAYS}
    squares = (y - said) ** 2
    assert sum(each.share for each in review.events) == pytest.approx(squares[day.isin(HOLIDAYS)].sum() / squares.sum())
    assert "column" in [each.kind for each in review.actions]
    assert "2024-02-19" in str(review)
    review.to_json(tmp_path / "review.json")
    assert whyerr.load(tmp_path / "review.json").events == review.events


@pytest.mark.long
def test_a_diagnosis_does_not_doubt_the_labels_of_a_holiday():
    said, y, day, slips = shops()
    found = whyerr.diagnose(LinearRegression(), said[:, None], y, time=day, effort="quick", n_jobs=1)
    assert found.suspects
    assert set(found.suspects) <= slips


def test_a_holiday_of_one_row_is_known_by_its_return_every_year():
    rng, day = np.random.default_rng(0), pd.date_range("2019-01-01", "2024-12-31")
    last_monday_of_may = (day.month == 5) & (day.day > 24) & (day.day_of_week == 0)
    off = last_monday_of_may | (day.strftime("%m-%d") == "12-25")
    said, slipped = rng.normal(size=len(day)), np.isin(np.arange(len(day)), [100, 1000])
    review = reviewed(said, said + rng.normal(size=len(day)) - 12 * (off | slipped), day)
    assert set(review.suspects) == {100, 1000}
    assert {each.start for each in review.events} == set(day[off])


def test_a_storm_is_no_reason_to_doubt_classes():
    rng, day = np.random.default_rng(0), np.arange(2000) // 20
    said = rng.choice([0.002, 0.998], 2000, p=[0.8, 0.2])
    review = reviewed(said, 1 * ((said > 0.5) ^ (np.arange(2000) == 7) | (day == 60)), day)
    assert review.suspects == (7,)
    assert [each.start for each in review.events] == [60]


@pytest.mark.parametrize("correlation", [0, 0.8, 0.98])
def test_slips_are_seldom_in_company_by_chance(correlation):
    rng, n = np.random.default_rng(0), 20_000
    misses = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=n))
    slipped = rng.random(n) < 0.02
    design = SimpleNamespace(data=SimpleNamespace(time=np.arange(n) / 8, time_is_dates=True))
    assert in_company(design, np.arange(n), misses + 9 * slipped)[slipped].mean() < 0.08
