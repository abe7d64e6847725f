import itertools
import math

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import ensemble
from sklearn.base import is_classifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import InputError, capacity
from whyerr._stats.capacity import Structure, description_length, log_growth, vc_range

X = np.random.default_rng(0).normal(size=(400, 10))
SIGNAL = X[:, 0] + X[:, 1] * X[:, 2]
TWO, THREE = (SIGNAL > 0).astype(int), np.digitize(SIGNAL, [-0.5, 0.5])


def trees(family, n_splits, n_features, **more):
    fields = {"n_classes": 2, "n_parameters": n_splits + 1, "value_bits": 0, "n_trees": 1} | more
    return Structure(family=family, n_features=n_features, n_splits=n_splits, **fields)


@pytest.mark.parametrize(("splits", "features", "high"), [(100, 10, 2242), (700, 10, 17_903), (6300, 20, 190_395)])
def test_the_vc_dimension_of_boosted_trees(splits, features, high):
    assert vc_range(trees("boosted trees", splits, features)) == (splits + 1, high)


def test_small_trees_get_the_published_bounds():
    stump, three = (capacity(DecisionTreeClassifier(max_leaf_nodes=n).fit(X, TWO)) for n in (2, 3))
    assert (stump.vc_low, stump.vc_high, three.vc_low, three.vc_high) == (6, 6, 3, 16)
    assert stump.log_hypotheses == pytest.approx(math.log(10 * 2**32 * 4))


def test_the_growth_bound_is_above_a_count_of_every_labelling():
    points = X[:16, :2]
    splits = [points[:, j] <= t for j in range(2) for t in points[:, j]]
    stumps = {tuple(np.where(s, a, b)) for s in splits for a in (0, 1) for b in (0, 1)}
    assert len(stumps) <= math.exp(log_growth(trees("tree", 1, 2), 16)) < 3 * len(stumps)
    weights = np.array(list(itertools.product([-1.5, -0.5, 0.5, 1.5], [-1, 1], [-1, 1])))
    sums = {tuple(row) for s, t in itertools.product(splits, splits) for row in weights @ [s | True, s, t] > 0}
    assert len(sums) <= math.exp(log_growth(trees("boosted trees", 2, 2), 16))


def test_stumps_shatter_one_more_point_than_they_have_splits():
    line = np.arange(4.0)[:, None]
    for labels in itertools.product([0, 1], repeat=4):
        leaves = np.column_stack([np.ones(4), line > [0.5, 1.5, 2.5]])
        assert np.allclose(leaves @ np.diff(labels, prepend=0), labels)
    assert vc_range(trees("boosted trees", 3, 1))[0] == 4


def test_the_code_for_trees_leaves_room_for_every_tree():
    """Kraft's inequality: over all sizes, shapes, features, thresholds and labels, the weights stay below one."""
    total = 0
    for s in range(25):
        for halves in range(s + 1):
            model = trees("tree", s, 3, label_bits=s + 1, n_splits_at_half=halves)
            number = math.comb(2 * s, s) // (s + 1) * 3**s * math.comb(s, halves) * 2 ** (32 * (s - halves) + s + 1)
            total += math.exp(math.log(number) - description_length(model))
    assert total == pytest.approx(1 - 1 / 26)


def test_linear_models_have_a_dimension_for_each_parameter():
    plain = capacity(LogisticRegression().fit(X, TWO))
    assert (plain.vc_low, plain.vc_high, plain.log_hypotheses) == (11, 11, pytest.approx(64 * 11 * math.log(2)))
    assert capacity(LinearRegression(fit_intercept=False).fit(X, SIGNAL)).vc_high == 10
    assert capacity(LinearRegression().fit(X, SIGNAL), n_features=50).vc_high == 51
    scaled = capacity(make_pipeline(StandardScaler(), LogisticRegression(fit_intercept=False)).fit(X, TWO))
    assert scaled.vc_high == 11
    assert scaled.log_hypotheses > plain.log_hypotheses
    assert capacity(GridSearchCV(LogisticRegression(), {"C": [1, 2]}, cv=2).fit(X, TWO)).vc_high == 11


def boosters():
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    return [
        ensemble.GradientBoostingClassifier(n_estimators=4, max_depth=1),
        ensemble.GradientBoostingRegressor(n_estimators=4, max_depth=1),
        ensemble.HistGradientBoostingClassifier(max_iter=4, max_depth=1),
        xgboost.XGBClassifier(n_estimators=4, max_depth=1, n_jobs=1),
        xgboost.XGBRegressor(n_estimators=4, max_depth=1, n_jobs=1, booster="dart"),
        lightgbm.LGBMClassifier(n_estimators=4, max_depth=1, n_jobs=1, verbose=-1),
    ]


@pytest.mark.parametrize("y", [TWO, THREE])
def test_every_library_is_read_alike(y):
    for model in boosters():
        found, stumps = capacity(model.fit(X, y)), 12 if y is THREE and is_classifier(model) else 4
        assert (found.family, found.n_trees, found.n_splits, found.n_features) == ("boosted trees", stumps, stumps, 10)
        assert stumps + 1 == found.vc_low < found.vc_high
    for model in (ensemble.RandomForestClassifier(4, max_depth=1), ensemble.AdaBoostClassifier(n_estimators=4)):
        assert capacity(model.fit(X, y)).n_splits == 4


def test_the_count_for_xgboost_and_its_own_booster(tmp_path):
    model = boosters()[3].set_params(max_depth=3).fit(X, TWO)
    s = sum(tree.count("yes=") for tree in model.get_booster().get_dump())
    result = capacity(model)
    bits = (2 * s + 4) + 32 * s + 32 * (s + 4 + 1)
    assert result.log_hypotheses == pytest.approx(bits * math.log(2) + s * math.log(10))
    assert capacity(model.get_booster()).log_hypotheses == result.log_hypotheses
    assert capacity(model, missing_values=True).log_hypotheses == pytest.approx(result.log_hypotheses + s * math.log(2))
    result.to_json(tmp_path / "saved.json")
    assert whyerr.load(tmp_path / "saved.json") == result
    assert f"{result.vc_high:,}" in repr(result)
    assert result.plot(Figure().subplots()).lines[2].get_ydata()[0] == 0.05


def test_categorical_splits_are_refused_not_undercounted():
    frame = pd.DataFrame({"kind": pd.Categorical(THREE), "x": X[:, 0]})
    _, _, histogram, xgboost, _, lightgbm = boosters()
    for model in (histogram, xgboost.set_params(enable_categorical=True), lightgbm):
        with pytest.raises(InputError, match="categorical"):
            capacity(model.fit(frame, THREE == 1))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (DecisionTreeClassifier(), "not fitted"),
        (SVC().fit(X, TWO), "not a linear model"),
        (SVC(kernel="linear").fit(X, THREE), "pairs of classes"),
        (make_pipeline(PolynomialFeatures(), LinearRegression()).fit(X, SIGNAL), "PolynomialFeatures"),
        (LinearRegression().fit(X, X[:, :2]), "several outputs"),
        ("forest", "not a linear model"),
    ],
)
def test_what_cannot_be_counted_is_refused(model, message):
    with pytest.raises(InputError, match=message):
        capacity(model)
