import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import Lasso, LinearRegression, Ridge, SGDRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import all_estimators
from xgboost import XGBRegressor

from whyerr import lab
from whyerr._changes.changes import setting_changes
from whyerr._changes.feature_changes import quadratic_change
from whyerr._changes.subject import Original
from whyerr._improve.restraints import converged
from whyerr._learners.builtin import RECIPES, builtin_model
from whyerr._learners.families import bound_params, with_settings
from whyerr._libraries.adapters.scikit_learn import FAMILIES
from whyerr._libraries.family import Shape

SHAPE = Shape(500, 4)
SCIKIT_LEARN = dict(all_estimators())
NAMED = sorted(name for family in FAMILIES for name in family.class_names)


@pytest.mark.parametrize("name", NAMED)
def test_the_table_names_real_classes_and_values_that_they_accept(name):
    model = SCIKIT_LEARN[name]()
    for param in bound_params(model):
        stiffer, freer = param.steps(SHAPE)
        assert stiffer + freer
        assert param.current not in stiffer + freer
        for value in param.sweep(SHAPE) + stiffer + freer:
            assert with_settings(model, {param.key: value}).get_params()[param.key] == value
    assert converged(clone(model)).solver != "unknown" or not hasattr(model, "predict")


@pytest.mark.parametrize("name", RECIPES)
def test_every_built_in_model_has_a_main_setting(name):
    main = {"polynomial": "degree", "knn": "n_neighbors", "svm": "C", "mlp": "hidden_layer_sizes"}
    main |= {"linear": "alpha", "smooth": "alpha", "tree": "max_depth", "forest": "max_depth", "boosting": "max_iter"}
    assert bound_params(builtin_model(name, classify=False))[0].name == main.get(name, "n_estimators")


@pytest.mark.parametrize(
    ("model", "key", "current"),
    [
        (XGBRegressor(), "n_estimators", None),
        (LGBMClassifier(), "n_estimators", 100),
        (CatBoostRegressor(n_estimators=30), "n_estimators", 30),
        (lab.Polynomial(3), "order", 3),
        (TransformedTargetRegressor(make_pipeline(StandardScaler(), Lasso())), "regressor__lasso__alpha", 1),
    ],
)
def test_settings_are_found_inside_wrappers_and_under_aliases(model, key, current):
    assert (bound_params(model)[0].key, bound_params(model)[0].current) == (key, current)
    assert len(list(setting_changes(Original(model, "model", False), SHAPE))) >= 3


def test_a_search_keeps_its_own_settings():
    assert not bound_params(GridSearchCV(Ridge(), {"alpha": [1, 2]}))


def test_steps_go_the_way_that_their_names_say():
    def steps(model):
        found = {}
        for change in setting_changes(Original(model, "model", False), SHAPE):
            found.setdefault(change.kind, []).extend(change.settings.values())
        return found

    assert steps(Ridge(2.0)) == {"more regularisation": [20, 200], "less regularisation": [0.02]}
    assert steps(SGDRegressor(max_iter=2))["longer training"] == [20, 60]
    network = steps(MLPRegressor(hidden_layer_sizes=(30, 9)))
    assert network["more complexity"] == [(90, 27)]
    assert network["longer training"] == [800]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("penalty", ["l2", "l1", None])
def test_the_exact_minimum_is_where_a_long_descent_ends(penalty):
    X, y = lab.linear(3).sample(100)
    descent = SGDRegressor(penalty=penalty, alpha=0.2, learning_rate="adaptive", tol=0, max_iter=3000, random_state=0)
    exact = converged(clone(descent)).model
    np.testing.assert_allclose(exact.fit(X, y).predict(X), descent.fit(X, y).predict(X), atol=0.02)


def test_a_wide_table_squares_only_its_strongest_columns():
    X, y = lab.linear(60).sample(80)
    change, names = quadratic_change(Original(LinearRegression(), "model", False), None, Shape(80, 60)), {}
    exec(change.script.line, {"model": LinearRegression()}, names)
    assert names["model"].fit(X, y)[-1].n_features_in_ == change.model.fit(X, y)[-1].n_features_in_ == 60 + 65
