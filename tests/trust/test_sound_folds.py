"""`audit_search` examines a search's folds, and agrees with the search on its own."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    LeaveOneGroupOut,
    LeaveOneOut,
    cross_val_predict,
)
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import InputError
from whyerr._data.encoding import encode_table
from whyerr._trust.search_folds import find_order

rng = np.random.default_rng(0)
X = rng.normal(size=(300, 5))
VALUES = 3 * X[:, 0] + rng.normal(size=300)
OVERSAMPLED = np.r_[:300, np.tile(np.arange(30), 8)]


def audit(*arguments, **options):
    return whyerr.audit_search(*arguments, n_jobs=1, **options)


def trees(**options):
    return GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [2, None]}, **options)


def ridges(**options):
    return GridSearchCV(Ridge(), {"alpha": [0.1, 100]}, **options)


@pytest.mark.parametrize(
    ("cv", "options"),
    [
        (5, {}),
        (3, {"nested": True}),
        (list(KFold(3, shuffle=True, random_state=0).split(OVERSAMPLED)), {}),
        (GroupKFold(3), {"groups": np.arange(540) % 49}),
    ],
)
def test_copies_on_both_sides_are_the_folds_fault(cv, options):
    search, y = trees(cv=cv), OVERSAMPLED < 30
    result = audit(search, X[OVERSAMPLED], y, **options)
    assert result.naive == search.fit(X[OVERSAMPLED], y, groups=options.get("groups")).best_score_ > 0.85
    assert result.corrected.low < 0.5 < result.corrected.high < 0.75
    assert result.fold_optimism > 0.8 * result.optimism
    assert "240 rows (44%) are exact duplicates" in result.notes[0]


@pytest.mark.parametrize(("key", "name"), [(VALUES, "the target"), (-X[:, 0], "the column 'x0'")])
def test_sorted_rows_get_the_score_of_shuffled_folds(key, name, tmp_path):
    order = np.argsort(key)
    result = audit(ridges(), X[order], VALUES[order])
    assert result.naive < 0.5 < 0.8 < result.corrected.low
    assert result.corrected.value == pytest.approx(0.9, abs=0.04)
    assert result.fold_optimism == pytest.approx(result.optimism, abs=0.01)
    assert f"sorted by {name}" in result.notes[0]
    assert "due to the folds" in repr(result)
    assert "the winner on sound folds" in [line.get_label() for line in result.plot(Figure().subplots()).lines]
    result.to_json(tmp_path / "saved.json")
    assert whyerr.load(tmp_path / "saved.json") == result


def test_an_order_that_may_be_time_is_not_shuffled_away():
    drifting = VALUES + np.linspace(0, 20, 300)
    unclear = audit(ridges(), X, drifting)
    assert unclear.corrected.low < unclear.naive < 0 < unclear.corrected.value
    assert "unclear" in unclear.notes[0]
    dated = audit(ridges(), pd.DataFrame({"x": X[:, 0], "day": np.arange(300)}), drifting)
    assert dated.fold_optimism is None
    assert "TimeSeriesSplit" in dated.notes[0]


def test_rows_in_random_order_raise_no_alarm():
    rng, rows, alarms = np.random.default_rng(1), np.arange(100), 0
    for _ in range(150):
        table = encode_table(np.column_stack([rng.lognormal(size=100), rng.random((100, 2)) < 0.06]))
        alarms += find_order(table, rng.integers(3, size=100), True, rows, rows // 20) is not None
    assert alarms == 0
    assert audit(ridges(), X, VALUES).fold_optimism is None


@pytest.mark.parametrize("scoring", ["r2", "neg_root_mean_squared_error", "f1", "average_precision"])
def test_small_folds_get_the_score_of_the_pooled_predictions(scoring):
    classify, groups = scoring in ("f1", "average_precision"), np.arange(36) // 3
    y = (np.arange(36) % 3 == 0).astype(int) if classify else VALUES[:36]
    model, rows = LogisticRegression() if classify else Ridge(), X[:36] + classify * y[:, None] / 2
    result = audit(GridSearchCV(model, {}, scoring=scoring, cv=LeaveOneGroupOut()), rows, y, groups=groups)
    method = "decision_function" if scoring == "average_precision" else "predict"
    pooled = cross_val_predict(model, rows, y, groups=groups, cv=LeaveOneGroupOut(), method=method)
    scorer = get_scorer(scoring)
    assert result.corrected.value == pytest.approx(scorer._sign * scorer._score_func(y, pooled))
    assert result.corrected.value != pytest.approx(result.naive, rel=0.01)


def test_uneven_folds_count_by_their_rows():
    cv = [(np.r_[2:300], np.r_[:2]), (np.r_[:150], np.r_[150:300])]
    errors = [np.abs(Ridge().fit(X[a], VALUES[a]).predict(X[b]) - VALUES[b]) for a, b in cv]
    result = audit(GridSearchCV(Ridge(), {}, scoring="neg_mean_absolute_error", cv=cv), X, VALUES)
    assert result.corrected.value == pytest.approx(-np.concatenate(errors).mean())


def test_folds_that_define_no_score_are_refused():
    with pytest.raises(InputError, match="too small to define r2"):
        audit(ridges(cv=LeaveOneOut()), X[:12], VALUES[:12])


COUNTS = rng.poisson(np.exp(X[:, 0]))
STEP = Pipeline([("model", Ridge())])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("search", "y"),
    [
        (
            GridSearchCV(
                STEP, {"model": [LinearRegression(), PoissonRegressor(alpha=50)]}, scoring="neg_mean_poisson_deviance"
            ),
            COUNTS,
        ),
        (GridSearchCV(STEP, {"model": [LinearRegression(), PoissonRegressor()]}, cv=2), COUNTS),
        (GridSearchCV(ridges(scoring="neg_mean_absolute_error", cv=2), {"estimator__tol": [1e-4]}, cv=2), VALUES),
        (ridges(cv=[(np.r_[:200], np.flatnonzero(COUNTS[200:] == 0) + 200)]), COUNTS),
        (trees(cv=2), (X[:, :3] > 0).astype(int)),
    ],
    ids=["predicts below zero", "two kinds of score", "search over a search", "constant fold", "three labels"],
)
def test_it_agrees_with_the_search(search, y):
    result = audit(search, X, y)
    expected = search.fit(X, y).cv_results_["mean_test_score"]
    assert np.array(result.scores, dtype=float) == pytest.approx(expected, nan_ok=True)
    assert result.winner == search.best_index_
