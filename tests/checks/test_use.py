"""Which columns a model reads, and that no other model of an analysis reads the rest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import VotingRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

import whyerr
from whyerr._checks.columns import Use, columns_used
from whyerr._engine import check_model, prepare

QUICK = {"effort": "quick", "n_jobs": 1}


def leaky(n_rows=400):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    y = X["a"] + X["b"] + rng.normal(size=n_rows)
    return X.assign(c=y + 0.3 * rng.normal(size=n_rows)), y


def reading(*columns, **rest):
    return make_pipeline(make_column_transformer((StandardScaler(), *columns), **rest), Ridge())


class DropLast(TransformerMixin, BaseEstimator):
    def fit(self, X, y):
        return self

    def transform(self, X):
        return X.iloc[:, :-1]


class KeepBest(DropLast):
    def fit(self, X, y):
        self.best_ = X.corrwith(pd.Series(y, X.index)).idxmax()
        return self

    def transform(self, X):
        return X[[self.best_]]


@pytest.mark.parametrize(
    ("model", "left_out"),
    [
        (Ridge(), ""),
        (reading(["a", "b"]), "c"),
        (reading([0]), "bc"),
        (reading(slice(0, 2)), "c"),
        (reading(make_column_selector("a|c")), "b"),
        (reading(["a"], remainder="passthrough"), ""),
        (make_pipeline(make_column_transformer(("drop", ["c"]), remainder="passthrough"), Ridge()), "c"),
        (make_pipeline(FunctionTransformer(lambda X: X.drop(columns="c")), Ridge()), "c"),
        (make_pipeline(FunctionTransformer(lambda X: X.assign(d=X["b"] ** 2)), reading(["a", "d"])), "c"),
        (make_pipeline(StandardScaler().set_output(transform="pandas"), reading(["a"])), "bc"),
        (make_pipeline(DropLast(), Ridge()), "c"),
        (make_pipeline(KeepBest(), Ridge()), ""),
        (make_pipeline(SelectKBest(f_regression, k=1), Ridge()), ""),
        (TransformedTargetRegressor(GridSearchCV(reading(["a"]), {"ridge__alpha": [1, 2]})), "bc"),
        (VotingRegressor([("one", reading(["a"])), ("other", reading(["b"]))]), "c"),
    ],
)
def test_a_column_is_left_out_only_by_design(model, left_out):
    uses = columns_used([model], prepare(*leaky(), classify=False))
    assert "".join(name for name, use in uses.items() if use is Use.LEFT_OUT) == left_out


def test_formulas_and_catboost_leave_columns_out(need):
    X, y = leaky()
    formula = check_model(need("statsmodels.formula.api").ols("y ~ a + I(b**2)", X.assign(y=y)))
    for model in (formula, need("catboost").CatBoostRegressor(ignored_features=["c"])):
        assert list(columns_used([model], prepare(X, y, classify=False)).values()) == [Use.READ, Use.READ, Use.LEFT_OUT]


def test_a_category_takes_an_encoder_or_a_library_that_reads_labels():
    X, y = leaky()
    data = prepare(X.assign(c=pd.Categorical(np.arange(400) % 9)), y, classify=False)
    encoded = make_pipeline(make_column_transformer((OneHotEncoder(), ["c"]), remainder="passthrough"), Ridge())
    for model in (encoded, LGBMRegressor()):
        assert list(columns_used([model], data).values()) == [Use.READ, Use.READ, Use.CATEGORY]
    assert columns_used([whyerr.from_functions(print, print)], data)["c"] is Use.READ


@pytest.mark.parametrize("form", [pd.DataFrame, pl.DataFrame, np.asarray, sparse.csr_matrix])
@pytest.mark.long
def test_a_leak_that_is_left_out_sets_no_floor(form):
    X, y = leaky()
    model = make_pipeline(make_column_transformer(("passthrough", [0, 1])), Ridge())
    diagnosis = whyerr.diagnose(model, form(X), y, **QUICK)
    assert (diagnosis.verdict, diagnosis.patterns) == ("noise", ())
    assert diagnosis.noise.low < np.var(y - X["a"] - X["b"]) < diagnosis.noise.high
    assert diagnosis.left_out[0].columns in (("c",), ("x2",))
    assert diagnosis.left_out[0].gain.value > 0.15


def test_no_remedy_reads_a_column_that_is_left_out():
    X, y = leaky(200)
    tried = [each.model for each in whyerr.remedies(reading(["a", "b"]), X, y, **QUICK).ranked if each.model]
    assert len(tried) > 5
    for model in tried:
        model.fit(X, y)
        assert np.allclose(model.predict(X), model.predict(X.assign(c=0.0)))
