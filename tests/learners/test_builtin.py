import numpy as np
import pytest
from catboost import CatBoostRegressor
from sklearn.base import clone

from whyerr import InputError
from whyerr._core.losses import get_loss
from whyerr._learners.builtin import RECIPES, builtin_model
from whyerr._learners.families import with_settings

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=200) * 1000, rng.integers(3, size=200)])
    signal = X[:, 0] / 1000 + (X[:, 1] == 1)
    X[:3] = np.nan
    return X, signal


@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.long
def test_each_model_learns_a_target_in_large_units(name, table):
    X, signal = table
    model = clone(builtin_model(name, classify=False, categorical=[False, True]))
    assert model.steps[-1][0] == "model"
    assert model.fit(X[:150], signal[:150] * 1e6).score(X[150:], signal[150:] * 1e6) > 0.7


@pytest.mark.parametrize("name", [name for name, recipe in RECIPES.items() if recipe.classifier])
@pytest.mark.long
def test_each_classifier_gives_probabilities_for_log_loss(name, table):
    X, signal = table
    model = builtin_model(name, classify=True, categorical=[False, True], loss=get_loss("log")).fit(
        X[:150], signal[:150] > 0
    )
    assert np.mean((model.predict_proba(X[150:])[:, 1] > 0.5) == (signal[150:] > 0)) > 0.8


@pytest.mark.parametrize("name", ["linear", "boosting", "xgboost", "lightgbm"])
def test_counts_get_positive_predictions(name, table):
    X, signal = table
    counts = np.random.default_rng(0).poisson(np.exp(signal))
    assert builtin_model(name, classify=False, loss=get_loss("poisson")).fit(X, counts).predict(X).min() > 0


def test_a_short_name_finds_its_step():
    assert builtin_model("polynomial", classify=False, settings={"degree": 3})["terms"].degree == 3
    assert builtin_model("svm", classify=True, loss=get_loss("log"), settings={"C": 5})["model"].estimator.C == 5
    original = CatBoostRegressor()
    assert with_settings(original, {"depth": 2}).get_params()["depth"] == 2
    assert "depth" not in original.get_params()


@pytest.mark.parametrize("name", ["tree", "xgboost", "lightgbm"])
def test_a_misspelt_setting_is_refused(name):
    with pytest.raises(InputError, match="Did you mean 'max_depth'"):
        builtin_model(name, classify=False, settings={"max_dept": 3})


def test_bad_names_values_and_sizes_are_refused():
    with pytest.raises(InputError, match="Did you mean 'forest'"):
        builtin_model("forrest", classify=False)
    with pytest.raises(InputError, match="Cannot set max_depth to -1"):
        builtin_model("tree", classify=False, settings={"max_depth": -1})
    with pytest.raises(InputError, match="Lower the degree"):
        builtin_model("polynomial", classify=False, settings={"degree": 9}).fit(np.eye(20), np.arange(20))
