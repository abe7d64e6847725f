"""The habits of boosters, and of the wrappers that hide them."""

import joblib
import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier, VotingRegressor
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge, RidgeCV
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import whyerr
from whyerr import CorrectedRegressor
from whyerr._changes.changes import setting_changes
from whyerr._changes.subject import Original
from whyerr._engine import can_stage
from whyerr._engine.fit.cloning import reseed
from whyerr._engine.fit.training import held_out_fraction, validation_mask
from whyerr._learners.families import bound_params
from whyerr._libraries.family import Shape
from whyerr._libraries.functions import from_functions

STOPPING = {"n_estimators": 5000, "learning_rate": 0.5, "early_stopping_rounds": 2, "max_depth": 2}


def test_aliases_and_special_values_count(table):
    model = XGBRegressor(eta=0.01, max_depth=0)
    names = [each.name for each in setting_changes(Original.of(model, factory=None, classify=False), Shape(200, 3))]
    assert {name.partition(":")[0] for name in names if "eta=" in name} == {"less regularisation"}
    assert {name.partition(":")[0] for name in names if "max_depth=" in name} == {"less complexity"}
    for param in (None, "n_estimators"):
        result = whyerr.sweep(
            LGBMRegressor(num_boost_round=10), *table, param=param, values=[1, 20], loss="r2", effort="quick", n_jobs=1
        )
        assert result.error[1].value < result.error[0].value / 2


def test_a_rare_class_is_in_every_validation_set():
    y = (np.arange(75) < 3).astype(int)
    for seed in range(30):
        for groups in (None, np.arange(75) % 25):
            held = validation_mask(y, groups, seed, classify=True)
            assert y[held].sum() == 1
            assert 7 <= held.sum() <= 9
            assert groups is None or not set(groups[held]) & set(groups[~held])


@pytest.mark.parametrize(
    ("model", "output"),
    [
        (TransformedTargetRegressor(XGBRegressor(**STOPPING), transformer=StandardScaler()), "value"),
        (VotingRegressor([("a", CatBoostRegressor(**STOPPING)), ("b", LGBMRegressor(**STOPPING))]), "value"),
        (
            GridSearchCV(
                make_pipeline(StandardScaler(), XGBRegressor(**STOPPING)), {"xgbregressor__max_depth": [1]}, cv=2
            ),
            "value",
        ),
        (CalibratedClassifierCV(LGBMClassifier(**STOPPING), cv=2), "label"),
        (TunedThresholdClassifierCV(XGBClassifier(**STOPPING), cv=2, thresholds=9), "label"),
    ],
)
def test_a_booster_inside_a_wrapper_stops_early(model, output, table, refit):
    X, y = table[0], table[1] if output == "value" else table[1] > 0
    first, again = (refit(model, X, y, output)[0] for _ in range(2))
    assert np.array_equal(first, again)
    assert np.mean((first - y[160:]) ** 2) < y.var() * 0.7


def test_a_tuned_threshold_is_no_search(table):
    model = TunedThresholdClassifierCV(LogisticRegression())
    assert bound_params(model)[0].key == "estimator__C"
    with pytest.raises(whyerr.InputError, match="search"):
        whyerr.audit_search(model, table[0], table[1] > 0)


def test_groups_reach_the_members_of_a_vote(table, refit):
    X, y, groups = *(each.astype(float) for each in table), np.arange(200) % 9
    folds = list(GroupKFold(3).split(X[:160], groups=groups[:160]))
    model = VotingRegressor([("lasso", LassoCV(cv=GroupKFold(3)))])
    np.testing.assert_allclose(
        refit(model, X, y, groups=groups)[0], LassoCV(cv=folds).fit(X[:160], y[:160]).predict(X[160:])
    )


@pytest.mark.parametrize(
    "last", [RidgeCV(), GridSearchCV(Ridge(), {"alpha": [1]}, scoring="neg_mean_absolute_error", cv=2)]
)
def test_weights_are_routed_to_routers_and_scorers(last, table, refit):
    weights, model = np.arange(200) % 5 + 0.1, make_pipeline(StandardScaler(), last)
    with config_context(enable_metadata_routing=True):
        routed = refit(model, *table, sample_weight=weights)
    np.testing.assert_allclose(routed, refit(model, *table, sample_weight=weights))
    assert not np.allclose(routed, refit(model, *table))


def test_the_rarer_settings_are_heeded(table, refit):
    model = LGBMRegressor(bagging_fraction_seed=3)
    reseed(model, 7)
    assert model.get_params()["bagging_fraction_seed"] == 7
    for never_stops in (
        LGBMRegressor(early_stopping_round=-1),
        LGBMRegressor(boosting_type="dart", early_stopping_round=3),
    ):
        assert held_out_fraction(never_stops) == 0
    pinned = {"learning_rate": 0.1, "leaf_estimation_iterations": 1, "boosting_type": "Plain"}
    assert can_stage(CatBoostRegressor(**pinned), "iterations")
    assert not can_stage(CatBoostRegressor(**pinned, diffusion_temperature=100), "iterations")
    threads = from_functions(lambda X, y, seed: joblib.effective_n_jobs(None), lambda n, X: np.full(len(X), n))
    with joblib.parallel_config("threading", n_jobs=2):
        assert (refit(threads, *table) == 1).all()


def test_a_catboost_regressor_is_certified_and_audited(table):
    X, y = table
    model = CatBoostRegressor(iterations=10, verbose=0, allow_writing_files=False, thread_count=1)
    assert whyerr.certify(model.fit(X[:100], y[:100]), X[100:], y[100:]).loss == "squared"
    search = GridSearchCV(model, {"depth": [1, 2]}, cv=2).fit(X, y)
    assert whyerr.audit_search(search, X, y, n_jobs=1).naive == pytest.approx(search.best_score_)


def test_a_monotone_forest_is_certified_on_its_own_rows(table):
    X, y = table[0], table[1] > 0
    forest = RandomForestClassifier(20, monotonic_cst=[1, 1, 0], random_state=0).fit(X, y)
    assert whyerr.certify(forest, X, y, trained_on=True).method.startswith("pac_bayes")
    with pytest.raises(whyerr.InputError):
        whyerr.certify(forest, X, ~y, trained_on=True)


def test_a_corrected_search_stops_early_and_splits_by_group(table):
    booster = LGBMRegressor(n_estimators=200, early_stopping_round=2, learning_rate=0.5, n_jobs=1, verbose=-1)
    search = GridSearchCV(booster, {"num_leaves": [4]}, cv=GroupKFold(2))
    fitted = CorrectedRegressor(search).fit(*table, groups=np.arange(200) // 10)
    assert 0 < fitted.model_.best_estimator_.best_iteration_ < 200
