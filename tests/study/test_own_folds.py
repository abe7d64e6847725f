"""`cv=`: the losses are scikit-learn's, the smaller samples leak no more than the folds, and bad folds are refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import model_selection as ms
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.neighbors import KNeighborsRegressor
from sklearn.tree import DecisionTreeRegressor, ExtraTreeRegressor

import whyerr
from whyerr._stats.folds import GivenFolds, Units, fewer_splits
from whyerr._stats.subsamples import BlockHalves, Budget
from whyerr._study.options import Options
from whyerr._study.study import Study

QUICK = {"effort": "quick", "n_jobs": 1}
rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(240, 3)), columns=list("abc"), index=np.arange(240)[::-1] * 3)
y = X["a"] + rng.normal(size=240)
site = rng.permutation(np.repeat(np.arange(24), 10))


def planned(table=X, target=y, **options):
    with Study(Ridge(), table, target, Options(**options), with_floor=False) as study:
        return study.design


def samples(design):
    plan = design.subsamples
    return [(key, plan.train(key), plan.scored[plan.test(key)]) for f in range(plan.n_folds) for key in plan.keys(f)]


@pytest.mark.parametrize(
    ("cv", "groups"),
    [
        (4, None),
        (ms.RepeatedKFold(n_splits=3, n_repeats=2, random_state=1), None),
        (ms.ShuffleSplit(1, test_size=60, random_state=1), None),
        (ms.GroupKFold(4), site),
        (ms.LeaveOneGroupOut(), site),
        (ms.TimeSeriesSplit(3, gap=5), None),
        (ms.PredefinedSplit(site % 4 - 1), None),
        ([(site % 2 == side, site % 2 != side) for side in (0, 1)], None),
    ],
)
def test_the_held_out_losses_are_those_of_cross_val_score(cv, groups):
    model = ExtraTreeRegressor(max_depth=3, random_state=5)
    found = whyerr.diagnose(model, X, y, cv=cv, groups=groups, noise=1.0, **QUICK)
    scores = ms.cross_val_score(model, X, y, cv=cv, groups=groups, scoring="neg_mean_squared_error")
    assert found.curve[-1].error.value == pytest.approx(-scores.mean(), rel=1e-9)


def test_a_number_of_folds_is_stratified_for_a_classifier():
    labels = np.where(y > 0.5, "high", "low")
    found = whyerr.diagnose(LogisticRegression(), X, labels, cv=5, **QUICK)
    accuracy = ms.cross_val_score(LogisticRegression(), X, labels, cv=5).mean()
    assert found.curve[-1].error.value == pytest.approx(1 - accuracy)


def test_leaving_one_out_serves():
    found = whyerr.diagnose(Ridge(), X[:60], y[:60], cv=ms.LeaveOneOut(), **QUICK)
    predictions = ms.cross_val_predict(Ridge(), X[:60], y[:60], cv=ms.LeaveOneOut())
    assert found.curve[-1].error.value == pytest.approx(np.mean((predictions - y[:60]) ** 2))
    assert found.noise.low < 1 < found.noise.high


def test_every_analysis_that_refits_takes_the_folds():
    def folds():
        return ms.GroupKFold(3).split(X, y, site)

    tree = DecisionTreeRegressor(max_depth=2, random_state=0)
    expected = pytest.approx(-ms.cross_val_score(tree, X, y, cv=folds(), scoring="neg_mean_squared_error").mean())
    swept = whyerr.sweep(tree, X, y, param="max_depth", values=[2, 5], cv=folds(), **QUICK)
    assert swept.error[0].value == expected
    compared = whyerr.compare({"tree": tree, "ridge": Ridge()}, X, y, cv=folds(), **QUICK)
    assert compared.diagnoses["tree"].curve[-1].error.value == expected
    of_ridge = -ms.cross_val_score(Ridge(), X, y, cv=folds(), scoring="neg_mean_squared_error").mean()
    for analysis in (whyerr.remedies, whyerr.excess_risk):
        result = analysis(Ridge(), X, y, cv=folds(), **QUICK)
        assert result.error.value == pytest.approx(of_ridge, rel=0.03)
        assert dict(result.run.settings)["cv"] == "given"


def test_groups_that_only_the_folds_know_do_not_leak_into_smaller_samples():
    design = planned(cv=list(ms.GroupKFold(4).split(X, y, site)))
    assert all(not np.intersect1d(site[train], site[test]).size for _, train, test in samples(design))
    near_copies = rng.normal(size=(24, 3))[site] + 0.01 * X.to_numpy()
    target = rng.normal(size=24)[site] + 0.01 * y.to_numpy()
    found = whyerr.diagnose(KNeighborsRegressor(1), near_copies, target, cv=ms.PredefinedSplit(site % 4), **QUICK)
    assert min(point.error.value for point in found.curve) > 0.5


def test_a_column_that_the_folds_keep_whole_serves_as_groups():
    design = planned(X.assign(latitude=np.sin(site)), cv=ms.PredefinedSplit(site % 4))
    assert design.rows.clusters.max() + 1 == 24
    assert all(len(train) % 10 == 0 for _, train, _ in samples(design))


def test_smaller_samples_keep_the_order_and_the_gap():
    assert all(test.min() - train.max() > 7 for _, train, test in samples(planned(cv=ms.TimeSeriesSplit(4, gap=7))))
    days = rng.permutation(240)
    folds = [(np.flatnonzero(days < cut), np.flatnonzero((days >= cut) & (days < cut + 40))) for cut in (120, 200)]
    design = planned(X.assign(sold=pd.Timestamp("2020") + pd.to_timedelta(days, "D")), cv=folds)
    assert design.data.time_is_dates
    assert all(days[test].min() > days[train].max() for _, train, test in samples(design))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 12), st.integers(0, 3), st.booleans())
def test_halves_are_disjoint_nested_and_clear_of_buffers(seed, n_folds, buffer, grouped):
    rows = np.arange(120)
    tests = np.array_split(rows, n_folds)
    splits = tuple((rows[(rows < test[0] - buffer) | (rows > test[-1] + buffer)], test) for test in tests)
    units = Units(np.ones(120, bool), seed, None, rows // 3 if grouped else None)
    plan = BlockHalves(GivenFolds(splits, units), Budget(n_folds, n_folds), units, None)
    for key in (key for fold in range(n_folds) for key in plan.keys(fold) if key.rung):
        train, larger = plan.train(key), plan.train(key._replace(rung=key.rung - 1))
        assert np.isin(train, larger).all()
        assert not np.isin(train, plan.train(key._replace(side=1 - key.side))).any()
        assert np.abs(plan.scored[plan.test(key)][:, None] - train).min() > buffer
    merged = fewer_splits(splits, 4, consecutive=False)
    assert np.array_equal(np.sort(np.concatenate([test for _, test in merged])), rows)
    assert all(np.abs(test[:, None] - train).min() > buffer for train, test in merged)


WALK = pd.Series(np.cumsum(rng.normal(size=240)), X.index)
SHUFFLED = ms.KFold(4, shuffle=True)
PATIENTS = {"table": X.assign(patient_id=site), "target": y + 3 * rng.normal(size=24)[site]}
COPIES = {"table": X.iloc[np.arange(240) // 2], "target": y.iloc[np.arange(240) // 2]}


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"cv": [(np.arange(200), np.arange(180, 240))]}, "20 rows that it also trains on"),
        ({"cv": SHUFFLED, "groups": site}, "others of their group"),
        ({"cv": SHUFFLED, **PATIENTS}, "'patient_id'.*split them"),
        ({"cv": SHUFFLED, **COPIES}, "copies of their training rows"),
        ({"cv": SHUFFLED, "target": WALK}, "time series.*shuffle them"),
        ({"cv": 4, "time": np.arange(240)}, "not later"),
        ({"cv": ms.TimeSeriesSplit(3), "time": np.arange(240), "gap": 7}, "gap of 7"),
        ({"cv": ms.GroupKFold(4)}, "Give groups="),
        ({"cv": [(np.arange(200) // 2, np.arange(200, 240))]}, "bootstrap"),
        ({"cv": [(np.arange(10), np.arange(200, 240))]}, "trains on 10 rows"),
        ({"cv": [(np.arange(200), [230, 231])]}, "only 2 rows"),
        ({"cv": [(X.index[:200], X.index[200:])]}, "row positions"),
        ({"cv": ms.LeavePOut(3)}, "more than 1,000"),
        ({"cv": []}, "no folds"),
        ({"cv": "prefit"}, "a number of folds"),
        ({"cv": 0.2}, "a number of folds"),
    ],
)
def test_folds_that_leak_or_cannot_serve_are_refused(options, reason):
    with pytest.raises(whyerr.InputError, match=reason):
        planned(**options)


def test_folds_of_rows_sorted_by_class_are_refused():
    with pytest.raises(whyerr.InputError, match="never trains on"):
        whyerr.diagnose(LogisticRegression(), X, np.arange(240) // 80, cv=ms.KFold(3))


def test_the_mends_that_the_refusals_offer_work():
    assert planned(cv=SHUFFLED, groups=False, **PATIENTS).data.groups is None
    assert planned(cv=SHUFFLED, groups=False, **COPIES).units is None
    assert planned(cv=SHUFFLED, target=WALK, time=False).data.time is None
    assert planned(cv=ms.TimeSeriesSplit(3, gap=7), time=np.arange(240), gap=7).subsamples.n_folds == 3
    assert planned(cv=ms.PredefinedSplit(site % 4), **PATIENTS).found_subjects == ("patient_id",)


def test_a_series_in_blocks_is_scored_as_asked_and_says_what_for():
    found = whyerr.diagnose(Ridge(), X, WALK, cv=4, noise=1.0, **QUICK)
    assert "gaps in the series" in found.precautions[0]


def test_a_checkpoint_resumes_on_the_same_folds(tmp_path):
    model, cv = ExtraTreeRegressor(random_state=5), ms.KFold(3)
    first, again = (whyerr.diagnose(model, X, y, cv=cv, noise=1.0, checkpoint=tmp_path, **QUICK) for _ in range(2))
    assert first.curve == again.curve
