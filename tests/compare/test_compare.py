import runpy
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr

BENCHMARK = runpy.run_path(str(Path(__file__).resolve().parents[2] / "benchmarks" / "compare.py"))
QUICK = {"effort": "quick", "n_jobs": 1}
MODELS = {"tree": DecisionTreeRegressor(), "line": LinearRegression(), "constant": DummyRegressor()}


def linear(n_rows, n_columns=3, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_columns))
    return X, X.sum(axis=1) * np.sqrt(3 / n_columns) + rng.normal(size=n_rows)


@pytest.fixture(scope="module")
def three():
    return whyerr.compare(MODELS, *linear(500), **QUICK)


def test_it_finds_the_true_differences_and_their_causes(three):
    assert (three.best, three.tied) == ("line", ("line",))
    assert {pair.trailer: pair.cause for pair in three.pairs[:2]} == {"tree": "variance", "constant": "bias"}
    found = three.difference("constant", "line")
    assert found.low < 3 < found.high
    assert three.difference("line", "constant").high == -found.low
    assert found.value == pytest.approx(three.errors["constant"].value - three.errors["line"].value)
    assert "“line” is best" in str(three)
    assert three.metrics()["error"] == three.errors["line"].value
    with pytest.raises(whyerr.InputError, match="mean 'line'"):
        three.difference("lin", "tree")


def test_the_models_share_one_floor_and_their_parts_add_up(three):
    for found in three.diagnoses.values():
        assert found.noise == three.noise
        assert found.reached.value <= three.error.value
        assert found.noise.value + found.bias.value + found.variance.value == pytest.approx(found.error.value)
    assert three.noise.low < 1 < three.noise.high


def test_more_models_widen_each_difference(three):
    two = whyerr.compare({name: MODELS[name] for name in ("line", "constant")}, *linear(500), noise=1, **QUICK)
    narrow, wide = (each.difference("constant", "line") for each in (two, three))
    assert 1.1 < (wide.high - wide.low) / (narrow.high - narrow.low) < 1.4


def test_the_average_is_that_of_scikit_learns_voting(three):
    voting = VotingRegressor(list(MODELS.items()))
    X_new, y_new = linear(4000, seed=99)
    truth = np.mean([(clone(voting).fit(*linear(500, seed=i)).predict(X_new) - y_new) ** 2 for i in range(1, 11)])
    assert three.average.low < truth < three.average.high
    assert three.average_gain.high < 0
    mean = np.mean([error.value for error in three.errors.values()])
    assert three.average.value == pytest.approx(mean - three.diversity.value)


def test_it_is_saved_whole(three, tmp_path):
    three.to_json(tmp_path / "saved.json")
    loaded = whyerr.load(tmp_path / "saved.json")
    assert loaded == three
    assert loaded.diagnoses["tree"].forecast(900) == three.diagnoses["tree"].forecast(900)


def test_a_crossing_is_forecast_where_it_truly_is():
    """Least squares on all 60 columns errs 1 + 60/(n − 61), and on just one of the two that matter, 1 + 0.55²."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    y = 0.55 * X[:, 0] + X[:, 1] + rng.normal(size=200)
    few = whyerr.from_functions(lambda X, y, seed: Ridge().fit(X[:, 1:2], y), lambda model, X: model.predict(X[:, 1:2]))
    pair = whyerr.compare({"few": few, "all": LinearRegression()}, X, y, noise=1, **QUICK).pairs[0]
    assert pair.leader == "few"
    assert pair.crossing.low <= 61 + 60 / 0.55**2 <= pair.crossing.high


def test_a_tie_is_called_one_and_the_same_model_is_noticed():
    halves = BENCHMARK["models"](BENCHMARK["EQUAL"]["trees on halves"], "squared")
    X, y = BENCHMARK["sample"](300, "squared", np.random.default_rng(0))
    result = whyerr.compare(halves, X, y, noise=1, **QUICK)
    assert len(result.tied) == 2
    assert result.pairs[0].rows_to_settle.value > 300
    assert "No clear winner" in str(result)
    assert result.averaging == "mean"
    assert result.average_gain.low > 0
    assert "Use the mean of the models" in str(result)
    same = whyerr.compare([Ridge(), Ridge(random_state=1)], X, y, noise=1, **QUICK)
    assert same.pairs[0].identical
    assert same.tied == ("Ridge (1)", "Ridge (2)")


@pytest.mark.long
def test_equally_good_models_are_seldom_called_different():
    cells = [("trees on halves", "squared"), ("stumps on halves", "roc_auc"), ("forests, other seeds", "zero_one")]
    runs = np.concatenate([BENCHMARK["measure"](name, loss, 60, 6) for name, loss in cells])
    assert runs[:, 1].sum() <= 1


def test_models_with_and_without_probabilities_are_ranked_alike():
    X, y = linear(150)
    models = {"bayes": GaussianNB(), "ridge": RidgeClassifier(), "stump": DecisionTreeClassifier(max_depth=1)}
    result = whyerr.compare(
        models, X, np.where(y > 0, "up", "down"), loss="roc_auc", pos_label="down", noise=0, **QUICK
    )
    assert result.difference("stump", "ridge").low > 0
    assert "AUC for 'down' 0.9" in " ".join(str(result).split())
    assert result.metrics()["score"] == pytest.approx(1 - result.error.value)


def test_copies_within_groups_are_no_fresh_evidence():
    X, y = linear(60)
    models, at = {name: MODELS[name] for name in ("line", "constant")}, np.repeat(np.arange(60), 5)
    found = [
        whyerr.compare(models, X, y, noise=1, **QUICK),
        whyerr.compare(models, X[at], y[at], groups=at, sample_weight=np.full(300, 7), noise=1, **QUICK),
    ]
    plain, grouped = (each.pairs[0].difference for each in found)
    assert grouped.high - grouped.low == pytest.approx(plain.high - plain.low, rel=0.15)


@pytest.mark.parametrize(
    ("models", "options", "words"),
    [
        (Ridge(), {}, "map names to models"),
        ({"a": Ridge()}, {}, "at least 2"),
        ({1: Ridge(), "1": Ridge()}, {}, "same name"),
        ({"a": Ridge(), "b": "forest"}, {}, "The model 'b'"),
        ({"a": Ridge(), "b": LogisticRegression()}, {}, "'b' is a classifier and 'a' is a regressor"),
        ({"a": GaussianNB(), "b": RidgeClassifier()}, {"loss": "log"}, "RidgeClassifier"),
        ({"a": GaussianNB(), "b": GaussianNB()}, {"loss": "f1_macro", "noise": 0.1}, "no noise term"),
    ],
)
def test_bad_input_is_explained(models, options, words):
    X, y = linear(40)
    with pytest.raises(whyerr.InputError, match=words):
        whyerr.compare(models, X, (y > 0).astype(int), **options)
