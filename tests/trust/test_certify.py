import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from sklearn import metrics
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import InputError, bounds, certify
from whyerr._trust.capacity import out_of_bag


def rows(n, seed, flip=0.1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 3))
    return X, ((X[:, 0] > 0) ^ (rng.random(n) < flip)).astype(int)


class Echo:
    """Predicts its one feature, so that a test can choose the losses."""

    def predict(self, X):
        return X


@pytest.fixture(scope="module")
def logistic():
    return LogisticRegression().fit(*rows(200, 0))


def test_mistakes_get_the_exact_bound_shared_among_the_models_tried(logistic):
    X, y = rows(300, 1)
    errors = int(np.sum(logistic.predict(X) != y))
    for n_tried in (1, 200):
        result = certify(logistic, X, y, n_tried=n_tried)
        assert (result.method, result.observed, result.vacuous) == ("clopper_pearson", errors / 300, False)
        assert stats.binom.cdf(errors, 300, result.bound) == pytest.approx(0.05 / n_tried)
    assert "200" in result.assumptions


def test_brier_loss_gets_the_betting_bound_whatever_the_order(logistic):
    X, y = rows(500, 1)
    result, order = certify(logistic, X, y, loss="brier"), np.argsort(y)
    assert result.method == "betting"
    assert result.observed == pytest.approx(metrics.brier_score_loss(y, logistic.predict_proba(X)[:, 1]))
    assert result.baseline == pytest.approx(y.var())
    assert certify(logistic, X[order], y[order], loss="brier").bound == pytest.approx(result.bound)


def test_a_declared_range_holds_on_sorted_rows_and_groups():
    rng, groups, held = np.random.default_rng(0), np.repeat(np.arange(30), 10), []
    for _ in range(60):
        losses = 2 + 5 * np.sort(rng.beta(0.5, 2, 30))[groups] + rng.random(300) / 1e9
        options = {"loss": "absolute", "loss_range": (2, 7), "confidence": 0.9}
        held.append([certify(Echo(), losses, 0 * losses, groups=g, **options).bound >= 3 for g in (groups, None)])
    grouped, ignored = np.mean(held, axis=0)
    assert grouped >= 0.9 > ignored


def test_each_group_counts_once_whatever_its_size():
    result = certify(Echo(), [1, 1, 1, 0], [0] * 4, loss="zero_one", groups=list("aaab"))
    assert (result.observed, result.n_groups, result.method) == (0.5, 2, "betting")


def test_the_best_of_many_holds_only_when_they_are_counted():
    def chance_of_failing(n_tried):
        """Exactly, for the best of 50 independent models that each err 30% of the time."""
        claims = [
            certify(Echo(), np.arange(100) < k, [False] * 100, loss="zero_one", n_tried=n_tried) for k in range(30)
        ]
        too_few = max(k for k, claim in enumerate(claims) if claim.bound < 0.3)
        return 1 - stats.binom.sf(too_few, 100, 0.3) ** 50

    assert 0.02 < chance_of_failing(50) <= 0.05
    assert chance_of_failing(1) > 0.8


def test_an_unbounded_loss_is_labelled_approximate():
    X, _ = rows(200, 0)
    result = certify(DummyRegressor(strategy="constant", constant=0).fit(X, X[:, 0]), X, X[:, 0])
    assert result.method == "approximate"
    assert result.bound == pytest.approx(whyerr.mean_interval(X[:, 0] ** 2, 0.9).high)
    assert result.interval == whyerr.mean_interval(X[:, 0] ** 2)
    assert "not a guarantee" in repr(result)


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log"])
def test_the_rows_that_it_asks_for_give_the_tighter_claim(logistic, loss):
    X, y = rows(400, 1)
    result = certify(logistic, X, y, loss=loss)
    margin = (result.bound - result.observed) / 4
    copies = round(result.rows_needed(result.observed + margin) / 400)
    alike = np.tile(X, (copies, 1)) + np.random.default_rng(0).normal(size=(400 * copies, 3)) / 1e6
    more = certify(logistic, alike, np.tile(y, copies), loss=loss)
    assert more.bound - more.observed == pytest.approx(margin, rel=0.25)
    assert (result.rows_needed(result.bound), result.rows_needed(result.observed)) == (400, math.inf)


@pytest.mark.parametrize(
    ("model", "methods"),
    [
        (DecisionTreeClassifier(max_leaf_nodes=3, random_state=0), {"occam", "vc"}),
        (LogisticRegression(), {"occam", "vc"}),
        (RandomForestClassifier(5, min_samples_leaf=10, random_state=0), {"pac_bayes_first_order", "pac_bayes_tandem"}),
    ],
)
def test_training_bounds_hold_and_say_something(model, methods):
    fresh = rows(20_000, 99, flip=0.03)
    for seed in range(12):
        X, y = rows(2000, seed, flip=0.03)
        order = np.argsort(y)
        result = certify(model.fit(X[order], y[order]), X[order], y[order], trained_on=True)
        assert result.method in methods
        assert 1 - model.score(*fresh) <= result.bound < 0.4


@pytest.mark.parametrize("model", [DecisionTreeClassifier(), GradientBoostingClassifier(n_estimators=30)])
def test_a_model_that_memorises_noise_gets_a_vacuous_bound(model):
    X, y = rows(200, 0, flip=0.5)
    result = certify(model.fit(X, y), X, y, trained_on=True)
    assert result.observed < 0.25 < 0.5 < result.bound
    assert result.vacuous
    assert "held-out rows" in repr(result)


def test_out_of_bag_figures_match_a_plain_loop():
    X, y = rows(150, 0)
    forest = RandomForestClassifier(4, min_samples_leaf=3, random_state=0).fit(X, y)
    wrong = [1 - tree.predict_proba(X)[np.arange(150), y] for tree in forest.estimators_]
    unseen = [np.setdiff1d(np.arange(150), bag) for bag in forest.estimators_samples_]
    pairs = [(wrong[i] * wrong[j])[np.intersect1d(unseen[i], unseen[j])] for i in range(4) for j in range(4)]
    single, n = np.mean([w[u].mean() for w, u in zip(wrong, unseen, strict=True)]), min(map(len, unseen))
    measured = out_of_bag(forest, X, y)
    assert measured == pytest.approx((single, np.mean([p.mean() for p in pairs]), n, min(map(len, pairs))))
    expected = 2 * bounds.kl_inverse(single, math.log(2 * math.sqrt(n) / 0.025) / n)[1]
    result = certify(forest, X, y, trained_on=True)
    assert result.bound == pytest.approx(expected)
    assert "vote" in result.notes[0]


def test_a_forest_needs_its_own_rows_and_unweighted_bags():
    X, y = rows(150, 0)
    forest = RandomForestClassifier(3, random_state=0).fit(X, y)
    with pytest.raises(InputError, match="same order"):
        certify(forest, X[::-1], y[::-1], trained_on=True)
    with pytest.raises(InputError, match="trained_on=True"):
        certify(forest, X, y)
    assert certify(forest, *rows(150, 1)).method == "clopper_pearson"
    assert certify(forest.fit(X, y, sample_weight=1 + y), X, y, trained_on=True).method in ("occam", "vc")


def test_the_callers_rows_are_left_alone():
    model, (X, y) = make_pipeline(StandardScaler(copy=False), LogisticRegression()).fit(*rows(50, 0)), rows(50, 1)
    certify(model, X, y)
    assert np.array_equal(X, rows(50, 1)[0])


def test_frames_and_text_labels_reach_the_model_and_the_result_can_be_saved(tmp_path):
    def table(seed):
        X, y = rows(100, seed)
        return pd.DataFrame(X, columns=list("abc"), index=np.arange(100) + 500), pd.Series(np.array(["no", "yes"])[y])

    model, (X, y) = LogisticRegression().fit(*table(0)), table(1)
    y[0] = "maybe"
    result = certify(model, X, y)
    assert result.observed == pytest.approx(1 - model.score(X, y))
    assert "'maybe'" in result.notes[0]
    result.to_json(tmp_path / "saved.json")
    saved = "The model never predicts (withheld). Such labels count as mistakes, in 1 row."
    assert whyerr.load(tmp_path / "saved.json") == replace(result, notes=(saved,))
    assert result.plot(Figure().subplots()).lines[1].get_ydata()[0] == result.bound


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": np.arange(50)}, "no time order"),
        ({"sample_weight": np.ones(50)}, "no weights"),
        ({"loss": "squared"}, "is a classifier"),
        ({"loss": "log", "loss_range": (0, 0.1)}, "leaves loss_range"),
        ({"loss": "log", "trained_on": True}, "needs limits"),
        ({"loss_range": (1, 0)}, "low below high"),
        ({"n_tried": 0}, "n_tried"),
        ({"confidence": 95}, "confidence"),
        ({"groups": [1] * 50}, "single group"),
        ({"y": ["a"] * 50}, "Spell the labels"),
        ({"y": [0] * 49}, "49 rows"),
        ({"y": [0] * 49 + [np.nan]}, "row 49"),
        ({"X": np.ones((50, 7))}, "cannot predict"),
        ({"fitted_model": LogisticRegression()}, "not fitted"),
        ({"fitted_model": LinearRegression().fit(*rows(9, 0)), "loss": "zero_one"}, "is a regressor"),
        ({"fitted_model": KNeighborsClassifier().fit(*rows(9, 0)), "trained_on": True}, "held-out rows instead"),
    ],
)
def test_what_cannot_be_certified_is_refused(logistic, options, message):
    X, y = rows(50, 1)
    with pytest.raises(InputError, match=message):
        certify(**{"fitted_model": logistic, "X": X, "y": y} | options)
