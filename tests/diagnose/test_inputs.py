"""The kinds of table, model and loss that diagnose takes, and those that it refuses."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import f1_score, r2_score, roc_auc_score
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeRegressor
from xgboost import XGBClassifier

import whyerr


class ByColumn:
    """Least squares on the column x of whatever frame it is given."""

    def __init__(self, kind):
        self.kind = kind

    def fit(self, X, y):
        assert isinstance(X, self.kind)
        self.line = np.polyfit(X["x"].to_numpy(), y, 1)

    def predict(self, X):
        return np.polyval(self.line, X["x"].to_numpy())


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_references_read_text_dates_and_gaps(diagnose, line, kind):
    days = np.datetime64("2024-01-01") + np.random.default_rng(0).permutation(300)
    towns = np.array(["Ayr", "Ely", None] * 100)
    X = kind(
        {
            "x": line[0][:, 0],
            "town": towns.tolist(),
            "day": days,
            "gappy": np.where(towns == "Ayr", np.nan, line[0][:, 1]),
        }
    )
    y = line[1] + 3 * (towns == "Ely") + (days - days.min()).astype(float) / 100
    found = diagnose(ByColumn(kind), X, y, effort="quick", by="town", time=False)
    assert found.verdict == "bias"
    assert found.noise.low < 0.9 < found.noise.high
    assert [segment.name for segment in found.segments] == ["Ayr", "Ely", "(missing)"]


@pytest.mark.parametrize("convert", [sparse.coo_array, np.ndarray.tolist])
def test_sparse_matrices_and_lists(diagnose, line, convert):
    found = diagnose(Ridge(), convert(line[0]), line[1], effort="quick")
    assert found.verdict == "noise"
    assert found.error.value == pytest.approx(0.88, abs=0.03)


def test_rows_that_the_references_cannot_read_get_no_floor_and_a_note(diagnose):
    rng = np.random.default_rng(0)
    y = rng.random(120) < 0.5
    texts = [{f"w{word}" for word in rng.integers(10 * label, 40 + 10 * label, 8)} for label in y]
    found = diagnose(make_pipeline(CountVectorizer(analyzer=sorted), MultinomialNB()), texts, y, effort="quick")
    assert any("from your model alone" in note for note in found.notes)
    assert found.verdict in ("unclear", "variance")
    assert found.shares["noise"].low < 0.1


@pytest.mark.parametrize(
    "booster",
    [XGBClassifier(n_estimators=5), LGBMClassifier(n_estimators=5, verbose=-1), CatBoostClassifier(5, verbose=0)],
    ids=["xgboost", "lightgbm", "catboost"],
)
def test_boosters_with_named_classes(diagnose, line, booster):
    y = np.array(["low", "mid", "top"])[np.digitize(line[1], [-1, 1])]
    assert 0.2 < diagnose(booster, line[0], y, noise=0.2, effort="quick").error.value < 0.42


def test_a_search_is_rerun_in_every_fit_and_sizes_it_cannot_fit_are_left_out(diagnose, line):
    search = GridSearchCV(KNeighborsRegressor(), {"n_neighbors": [1, 15]}, cv=2, error_score="raise")
    found = diagnose(search, line[0][:, :1], line[1], noise=1, effort="quick")
    assert found.error.value < 1.2  # One neighbour would err 2.
    assert len(found.curve) == 3
    assert any("failed" in note and "n_neighbors" in note for note in found.notes)


def test_a_failed_fit_is_reported_in_the_models_words(line):
    with pytest.raises(whyerr.FitError, match="'alpha' parameter of Ridge"):
        whyerr.diagnose(Ridge(alpha=-1), *line, n_jobs=1)


@pytest.mark.long
def test_any_number_of_jobs_gives_the_same_result(diagnose, line, forgetful):
    one, two = (diagnose(DecisionTreeRegressor(max_features=2), *line, effort="quick", n_jobs=n) for n in (1, 2))
    assert one == two
    assert one.error != diagnose(DecisionTreeRegressor(max_features=2), *line, effort="quick", random_state=1).error


def test_several_outputs_are_averaged(diagnose, line):
    X, y = line
    second = 3 * X[:, 1] ** 2 + np.random.default_rng(0).normal(size=300)
    found = diagnose(LinearRegression(), X, np.c_[y, second], effort="quick")
    assert found.verdict == "bias"
    assert found.noise.low < 1 < found.noise.high
    assert found.bias.low < 9 < found.bias.high


def test_poisson_deviance_of_the_right_model_is_noise(diagnose, line):
    counts = np.random.default_rng(0).poisson(np.exp(2 + line[0][:, 0] / 2))
    found = diagnose(PoissonRegressor(alpha=0), line[0], counts, loss="poisson", effort="quick")
    assert found.verdict == "noise"
    assert found.noise.low < 1.03 < found.noise.high


def test_a_loss_of_your_own_matches_its_built_in_twin(diagnose, line):
    class Doubled:
        name, output = "doubled", "value"

        def check(self, y):
            pass

        def __call__(self, y, predictions):
            return 2 * (predictions - y) ** 2

        def centroid(self, predictions):
            return predictions.mean(axis=0)

    own, built_in = (diagnose(DecisionTreeRegressor(), *line, loss=loss) for loss in (Doubled(), "squared"))
    assert own.error.value == pytest.approx(2 * built_in.error.value, rel=0.04)
    for part, share in own.shares.items():
        assert share.value == pytest.approx(built_in.shares[part].value, abs=0.08)


@pytest.mark.parametrize(
    ("name", "model", "method", "metric"),
    [
        ("roc_auc", LogisticRegression(), "decision_function", roc_auc_score),
        ("roc_auc", LinearSVC(), "decision_function", roc_auc_score),
        ("f1", LogisticRegression(), "predict", f1_score),
        ("r2", LinearRegression(), "predict", r2_score),
    ],
)
def test_a_scorers_error_agrees_with_cross_validation(diagnose, line, name, model, method, metric):
    X, y = line[0], line[1] if name == "r2" else line[1] > 0
    found = diagnose(model, X, y if name == "r2" else np.where(y, "yes", "no"), loss=name, effort="quick")
    assert found.error.value == pytest.approx(1 - metric(y, cross_val_predict(model, X, y, method=method)), abs=0.02)
    assert found.noise.value + found.bias.value + found.variance.value == pytest.approx(found.error.value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"loss": "sqared"}, "Did you mean 'squared'"),
        ({"loss": "hinge"}, "margin loss"),
        ({"loss": "log"}, "regressor"),
        ({"loss": "gamma"}, "positive targets"),
        ({"loss": "explained_variance", "noise": 0.1}, "no noise term"),
        ({"effort": "thorugh"}, "Did you mean 'thorough'"),
        ({"confidence": 95}, "such as 0.95"),
        ({"noise": -1}, "zero or more"),
        ({"target_error": "low"}, "units of the loss"),
        ({"random_state": None}, "whole number"),
        ({"max_seconds": 0}, "positive"),
        ({"gap": 3}, "needs time"),
        ({"time": np.arange(300), "gap": 180}, "smaller gap"),
        ({"time": np.arange(300), "gap": "2D"}, "must be a number"),
        ({"time": np.zeros(300)}, "distinct values"),
        ({"groups": np.arange(300) % 3}, "Too few groups"),
        ({"sample_weight": np.arange(300) < 5}, "positive weight"),
        ({"references": "forest"}, "takes models"),
        ({"by": "town"}, "no column 'town'"),
        ({"by": [1, 2]}, "each of the 300 rows"),
        ({"X": np.zeros((10, 2)), "y": np.arange(10)}, "at least 20"),
        ({"y": np.arange(299)}, "lengths must be equal"),
        ({"y": np.ones(300)}, "constant"),
        ({"y": np.r_[np.inf, np.arange(299)]}, "infinite"),
        ({"model": LogisticRegression(), "y": ["a"] * 300}, "only one class"),
        ({"model": LogisticRegression(), "y": np.arange(300)}, "use a regressor"),
        ({"model": LinearSVC(), "y": np.arange(300) % 2, "loss": "log"}, "predict_proba"),
        ({"model": LogisticRegression(), "y": np.arange(300) % 3, "loss": "recall"}, "does not suit"),
    ],
)
def test_bad_input_names_its_cause(line, change, message):
    with pytest.raises(whyerr.InputError, match=message):
        whyerr.diagnose(**{"model": LinearRegression(), "X": line[0], "y": line[1], "n_jobs": 1, **change})
