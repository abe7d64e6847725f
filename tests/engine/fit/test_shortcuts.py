from unittest import mock

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostRegressor
from hypothesis import given
from hypothesis import strategies as st
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import whyerr
from whyerr._engine import can_stage
from whyerr._engine.fit.runner import Fitter

LINEAR = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    Ridge(alpha=30),
    Ridge(alpha=0.1, fit_intercept=False),
    make_pipeline(StandardScaler(), Ridge(alpha=30)),
    make_pipeline(StandardScaler(), LinearRegression()),
]
HARDSHIPS = {
    "none": lambda X: X,
    "frame": lambda X: pd.DataFrame(X, columns=list("abc")),
    "offset": lambda X: X + 1e4,
    "scales": lambda X: X * [1e-4, 1, 1e4],
    "repeated": lambda X: X[:, [0, 0, 1]],
    "nearly repeated": lambda X: X[:, [0, 0, 1]] + 1e-7 * X,
    "constant": lambda X: X * [1, 1, 0] + 0.1,
    "single precision": lambda X: X.astype(np.float32),
}


def counting_fits():
    return mock.patch.object(Fitter, "_fit", autospec=True, side_effect=Fitter._fit)


@pytest.mark.parametrize("hardship", HARDSHIPS)
@pytest.mark.parametrize("model", LINEAR)
def test_least_squares_equals_refitting(model, hardship, table, fit):
    X = HARDSHIPS[hardship](table[0])
    with counting_fits() as fits:
        fast = fit(model, X)
    assert fast == pytest.approx(fit(model, X, shortcuts=False), rel=1e-9, abs=1e-9)
    assert not fits.called or hardship not in ("none", "frame")


@given(st.sampled_from(LINEAR), st.integers(2, 160), st.booleans(), st.booleans())
def test_least_squares_with_any_size_weights_and_outputs(table, fit, model, n_rows, weighted, several):
    X, y = table
    options = {"y": np.column_stack([y, y**2]) if several else y, "weights": np.abs(X[:, 1]) if weighted else None}
    options["sample"] = (n_rows,)
    assert fit(model, **options) == pytest.approx(fit(model, shortcuts=False, **options), rel=1e-8, abs=1e-8)


@pytest.mark.parametrize("model", [Ridge(), LINEAR[4]])
@pytest.mark.parametrize("weighted", [False, True])
def test_diagnose_takes_the_shortcut(model, weighted, table):
    with counting_fits() as fits:
        whyerr.diagnose(model, *table, sample_weight=np.abs(table[0][:, 1]) if weighted else None, noise=1, n_jobs=1)
    assert not fits.called


@pytest.mark.parametrize(("model", "param"), [(Ridge(), "alpha"), (LINEAR[4], "ridge__alpha")])
def test_penalties_share_a_gram_matrix_and_only_the_ill_conditioned_are_refitted(model, param, table, fit):
    X, stages = table[0][:, [0, 0, 1]], (param, (10, 1e-7, 0.5))
    with counting_fits() as fits:
        fast = fit(model, X, stages=stages)
    assert can_stage(model, param)
    assert fits.call_count == 1
    assert fast == pytest.approx(fit(model, X, stages=stages, shortcuts=False), rel=1e-10)


PINNED = {"learning_rate": 0.3, "leaf_estimation_iterations": 1, "boosting_type": "Plain"}


@pytest.mark.parametrize(
    ("model", "param", "output"),
    [
        (ensemble.GradientBoostingRegressor(subsample=0.5), "n_estimators", "value"),
        (ensemble.GradientBoostingClassifier(), "n_estimators", "score"),
        (ensemble.GradientBoostingRegressor(n_iter_no_change=1, learning_rate=1.0), "n_estimators", "value"),
        (ensemble.HistGradientBoostingClassifier(max_features=0.5), "max_iter", "proba"),
        (ensemble.HistGradientBoostingRegressor(early_stopping=True, n_iter_no_change=1, tol=0.2), "max_iter", "value"),
        (ensemble.AdaBoostClassifier(), "n_estimators", "proba"),
        (ensemble.AdaBoostRegressor(), "n_estimators", "value"),
        (make_pipeline(StandardScaler(), XGBRegressor(subsample=0.5)), "xgbregressor__n_estimators", "value"),
        (XGBClassifier(), "n_estimators", "label"),
        (LGBMRegressor(subsample=0.5, subsample_freq=1), "n_estimators", "value"),
        (LGBMClassifier(), "n_estimators", "score"),
        (CatBoostRegressor(**PINNED), "iterations", "value"),
        (KNeighborsRegressor(weights="distance"), "n_neighbors", "value"),
        (KNeighborsClassifier(), "n_neighbors", "label"),
        (make_pipeline(StandardScaler(), KNeighborsClassifier()), "kneighborsclassifier__n_neighbors", "proba"),
    ],
)
def test_stages_equal_refitting(model, param, output, table, fit):
    X, y = table
    y = y if output == "value" else np.digitize(y, [0] if output == "score" else [-1, 1]) * 10
    stages = (param, (4, 1, 9, 2))
    with counting_fits() as fits:
        fast = fit(model, X, y, output, stages=stages)
    assert fits.call_count == 1
    np.testing.assert_allclose(fast, fit(model, X, y, output, stages=stages, shortcuts=False), rtol=1e-12, atol=1e-12)


def test_tied_neighbours_are_refitted(table, fit):
    X, stages = table[0].round(), ("n_neighbors", (1, 3, 100))
    plain = fit(KNeighborsRegressor(), X, stages=stages, shortcuts=False)
    assert np.array_equal(fit(KNeighborsRegressor(), X, stages=stages), plain)


@pytest.mark.parametrize(
    ("model", "param"),
    [
        (CatBoostRegressor(), "iterations"),
        (XGBRegressor(booster="dart"), "n_estimators"),
        (XGBRegressor(early_stopping_rounds=3), "n_estimators"),
        (LGBMRegressor(boosting_type="dart"), "n_estimators"),
        (LGBMRegressor(), "num_leaves"),
        (ensemble.RandomForestRegressor(), "n_estimators"),
    ],
)
def test_inexact_stages_are_not_offered(model, param):
    assert not can_stage(model, param)
