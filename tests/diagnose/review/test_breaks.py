"""The error over time: its periods, its breaks, and a corrector that is tested only on later rows."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression

import whyerr
from whyerr._diagnose.review.fixes import plan_of
from whyerr._stats.breaks import Series
from whyerr._study.log import read_log
from whyerr._study.options import Options
from whyerr._study.outcomes import read_outcomes

QUICK = {"effort": "quick", "n_jobs": 1}


def changes(residuals, moments=None):
    moments = np.arange(len(residuals)) if moments is None else moments
    return Series(np.abs(residuals), np.ones(len(residuals)), moments, 0.95, np.sign(residuals)).changes()


def dependent(rng, n, correlation):
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], rng.normal(size=n + 300))[300:]


def test_a_frozen_model_that_errs_more_in_its_second_year_gets_the_break_and_no_forecast(tmp_path):
    rng, days = np.random.default_rng(0), pd.Series(pd.date_range("2011-01-01", periods=730, tz="Europe/Oslo"))
    X = pd.DataFrame({"warmth": rng.uniform(0, 30, 830)})
    y = 10 * X.warmth + 27 * rng.normal(size=830)
    model = LinearRegression().fit(X[730:], y[730:])
    y = y[:730] + 90 * (days.dt.year == 2012)
    review = whyerr.diagnose(FrozenEstimator(model), X[:730], y, loss="absolute", time=days, **QUICK)
    [change] = review.breaks
    assert abs(change.time - pd.Timestamp("2012-01-01", tz="Europe/Oslo")) <= pd.Timedelta(days=5)
    assert change.before.low < 22 < change.before.high < change.after.low < 91 < change.after.high
    assert change.shift.verdict == "relation"
    assert sum(each.n_rows for each in review.periods) == 730
    assert review.corrector.correct([100.0], X[:1])[0] == pytest.approx(190, abs=10)
    assert not any(each.kind == "rows" for each in review.actions)
    review.to_json(tmp_path / "review.json")
    assert whyerr.load(tmp_path / "review.json").breaks[0].time == change.time
    assert "changed" in review.plot(view="periods").get_title("left")


def test_a_unit_that_changed_is_to_be_mended_first():
    rng, day = np.random.default_rng(0), np.arange(500)
    X = pd.DataFrame({"km": rng.permutation(np.linspace(1, 9, 20))[day % 20], "stops": rng.integers(1, 6, 500)})
    y = 3 * X.km + X.stops + rng.normal(size=500)
    X.loc[400:, "km"] *= 1000
    review = whyerr.diagnose_predictions(3 * np.minimum(X.km, 9) + X.stops, y, X, time=day, **QUICK)
    assert review.breaks[0].time == pytest.approx(400, abs=3)
    assert [each.kind for each in review.breaks[0].shift.accidents if each.column == "km"] == ["unit"]
    assert "'km'" in review.advice[0]
    assert review.fixable is None


def test_a_wandering_level_is_read_in_order_without_being_asked():
    rng = np.random.default_rng(0)
    said, dates = rng.normal(size=400), pd.DataFrame({"day": pd.date_range("2024-01-01", periods=400)})
    y = said + 3 * dependent(rng, 400, 0.9) + rng.normal(size=400) / 3
    review = whyerr.diagnose_predictions(said, y, dates, **QUICK)
    assert review.periods
    assert review.fixable.low <= 0
    assert whyerr.diagnose_predictions(said, y, **QUICK).periods


@pytest.mark.parametrize("n_rows", [300, 3000, 25_000])
def test_a_corrector_learns_only_from_rows_that_are_a_gap_earlier_and_of_other_groups(n_rows):
    rng = np.random.default_rng(0)
    (said, y), time, groups = rng.normal(size=(2, n_rows)), rng.uniform(0, 100, n_rows), rng.integers(30, size=n_rows)
    options = Options(time=time, gap=3, groups=groups)
    plan = plan_of(read_log(read_outcomes({"p": said}, y, "auto", None, None), None, {"y": y}, options).design, options)
    assert plan.trials
    assert all(time[train].max() <= time[test].min() - 3 for train, test in (*plan.splits, *plan.trials))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in plan.splits)


def test_an_incident_has_two_breaks_a_drift_is_gradual_and_two_years_are_enough():
    sizes, at = np.abs(np.random.default_rng(0).normal(size=3000)), np.arange(3000)
    assert [each.at for each in changes(sizes * (1 + (abs(at - 1500) < 200)))] == pytest.approx([1300, 1700], abs=30)
    assert [each.gradual for each in changes(sizes * (1 + at / 3000))] == [True]
    assert [each.at for each in changes(sizes * (1 + (at >= 1000)), 2011 + (at >= 1000))] == [1000]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(20, 400), st.integers(1, 60), st.floats(0, 30), st.integers(0, 9))
def test_changes_are_in_order_and_never_part_a_moment(n, n_moments, rise, seed):
    rng = np.random.default_rng(seed)
    moments = np.sort(rng.integers(n_moments, size=n))
    found = changes(rng.poisson(0.3 + rise * (np.arange(n) > n / 3)).astype(float), moments)
    assert all(each.low <= each.at <= each.high and moments[each.at - 1] < moments[each.at] for each in found)
    assert [each.at for each in found] == sorted({each.at for each in found})


def test_a_new_bias_is_found_in_a_short_log():
    residuals = np.random.default_rng(0).normal(size=120) + 2 * (np.arange(120) >= 40)
    assert [each.at for each in changes(residuals)] == pytest.approx([40], abs=3)


def test_a_short_log_with_a_long_memory_says_that_it_cannot_tell():
    rng, time = np.random.default_rng(0), np.arange(300)
    said = rng.normal(size=300)
    slow, quick = (
        whyerr.diagnose_predictions(said, said + dependent(rng, 300, each), time=time, **QUICK) for each in (0.98, 0)
    )
    assert (slow.breaks, slow.unsettled, quick.breaks, quick.unsettled) == ((), True, (), False)
    assert "too short to tell" in slow.causes[0]


STEADY = {
    "independent": lambda rng, n: rng.normal(size=n),
    "correlated": lambda rng, n: dependent(rng, n, 0.95),
    "long memory": lambda rng, n: dependent(rng, n, 0.98),
    "wandering scatter": lambda rng, n: rng.normal(size=n) * np.exp(dependent(rng, n, 0.98) / 3),
}


@pytest.mark.long
@pytest.mark.parametrize("n", [100, 300, 2000])
@pytest.mark.parametrize("kind", ["long memory", "wandering scatter"])
def test_steady_logs_get_few_breaks(kind, n):
    rng = np.random.default_rng(0)
    assert np.mean([bool(changes(STEADY[kind](rng, n))) for _ in range(120)]) <= 0.05


@pytest.mark.long
@pytest.mark.parametrize(("kind", "rise"), [("independent", 0.5), ("correlated", 1)])
def test_breaks_are_dated(kind, rise):
    rng, rows = np.random.default_rng(0), np.arange(2000)
    found = {at: changes(STEADY[kind](rng, 2000) * (1 + rise * (rows >= at))) for at in range(300, 1700, 25)}
    assert np.mean([any(abs(each.at - at) <= 60 for each in own) for at, own in found.items()]) >= 0.9


@pytest.mark.parametrize(("last_spread", "is_still_worse"), [(3, True), (1, False)])
def test_a_rise_is_to_be_looked_into_unless_a_later_fall_undid_it(last_spread, is_still_worse):
    y = np.random.default_rng(0).normal(size=900) * np.repeat([1, 8, last_spread], 300)
    review = whyerr.diagnose_predictions(losses=np.abs(y), time=np.arange(900), **QUICK)
    rise, _ = review.breaks
    assert f"Before 1 earlier change, it was {rise.before.value:.3f}." in review.headline
    assert any(f"what changed around {rise.time:.0f}" in each for each in review.advice) == is_still_worse
    assert "1 earlier change" in review.plot(view="periods").get_title("left")


def told_to_retrain(levels, seed):
    """Of a log whose heavy-tailed squared misses have these sizes in turn."""
    misses = np.random.default_rng(seed).standard_t(4, 400 * len(levels)) * np.repeat(levels, 400) ** 0.5
    review = whyerr.diagnose_predictions(losses=np.abs(misses), time=np.arange(len(misses)), **QUICK)
    return [each for each in review.advice if "retrain" in each]


def test_an_error_that_has_not_come_all_the_way_back_is_stale():
    assert sum(bool(told_to_retrain([1, 8, 1.7], seed)) for seed in range(15)) >= 12
    assert sum(bool(told_to_retrain([1, 8, 1], seed)) for seed in range(15)) <= 1


def test_an_incident_that_passed_hides_no_earlier_rise():
    [advice] = told_to_retrain([1, 4, 40, 4], 0)
    assert int(re.search(r"around (\d+)", advice)[1]) == pytest.approx(400, abs=100)


def test_a_slow_rise_is_believed_sooner_than_a_slow_fall():
    sizes = np.abs(np.random.default_rng(0).normal(size=(40, 1200))) * np.linspace(1, 1.7, 1200) ** 0.5
    rises, falls = (sum(bool(changes(each[::way])) for each in sizes) for way in (1, -1))
    assert rises >= falls + 5


@pytest.mark.parametrize("n_since", [500, 100])
def test_the_causes_of_an_error_that_has_gone_are_not_named(n_since):
    rng, at = np.random.default_rng(0), np.arange(1000 + n_since)
    X = pd.DataFrame({"area": rng.choice(list("abcd"), len(at)), "van": rng.random(len(at)) < 0.2})
    X["season"] = np.where(at < 300, "spring", np.where(at < 1000, "summer", "autumn"))
    scale = np.where(at < 1000, np.where(X.area == "a", 40, 8), np.where(X.van, 4, 1))
    review = whyerr.diagnose_predictions(losses=rng.exponential(scale), X=X, time=at, **QUICK)
    assert [each.columns for each in review.slices] == ([("van",)] if n_since == 500 else [])
    marked = np.flatnonzero(review.row_table().slice.notna())
    assert len(marked) == sum(each.n_rows for each in review.slices)
    assert X.van[marked].all()
    assert np.all(marked >= review.breaks[-1].time)
    assert "for the rows since" in str(review)


@pytest.mark.filterwarnings("error")
def test_a_word_that_every_text_has_does_not_upset_the_account_of_a_break():
    said, noise = np.random.default_rng(0).normal(size=(2, 1000))
    at = np.arange(1000)
    X = pd.DataFrame({"note": [f"the case {i} of {'cats' if i % 3 else 'dogs'} is here now" for i in at]})
    review = whyerr.diagnose_predictions(said, said + noise * np.where(at > 900, 6, 1), X, time=at, **QUICK)
    assert review.breaks[0].shift


def test_a_confusion_that_has_gone_is_not_named():
    rng, at = np.random.default_rng(0), np.arange(1500)
    y = rng.integers(6, size=1500)
    said = np.where((y < 2) & (at < 1000), 1 - y, np.where(rng.random(1500) < 0.05, rng.integers(6, size=1500), y))
    review = whyerr.diagnose_predictions(said, y, time=at, gap=1500, **QUICK)
    assert review.breaks
    assert not any(each.stands_out for each in review.confusions)


def test_a_short_period_of_even_log_losses_has_a_narrow_interval():
    y = np.random.default_rng(0).integers(2, size=5000)
    review = whyerr.diagnose_predictions(0.45 + 0.1 * y, y, loss="log", time=np.arange(5000), gap=5000, **QUICK)
    assert max(each.error.high / each.error.value for each in review.periods) < 1.3
