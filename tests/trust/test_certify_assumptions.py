"""`certify` notices copied rows, and training rows given as held out."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    BaggingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr
from whyerr import InputError, certify
from whyerr._trust.training_rows import SUSPECT, strongest_sign

rng = np.random.default_rng(0)
X, COINS = rng.normal(size=(1200, 6)), rng.integers(2, size=1200)
SHUFFLED, ONE_DROPPED, WHOLE, HALF = rng.permutation(450), np.r_[1:450], np.r_[:600], np.r_[:225]


def tree(**settings):
    return DecisionTreeClassifier(random_state=0, **settings)


def check_noticed(model, cases, X=X):
    model.fit(X[:450], COINS[:450])
    for rows in cases:
        with pytest.raises(InputError, match="fitted on these very rows"):
            certify(model, X[rows], COINS[rows])
    for rows in (np.r_[450:500], np.r_[450:900], np.r_[450:1200]):
        assert certify(model, X[rows], COINS[rows]).n_rows == len(rows)


@pytest.mark.parametrize(
    "model",
    [
        tree(class_weight={0: 1, 1: 3}),
        make_pipeline(StandardScaler(), tree()),
        GridSearchCV(make_pipeline(StandardScaler(), tree()), {"decisiontreeclassifier__max_depth": [30]}, cv=2),
        RandomForestClassifier(5, random_state=0),
        BaggingClassifier(n_estimators=3, max_features=4, random_state=0),
        CalibratedClassifierCV(tree(), cv=2),
        GradientBoostingRegressor(n_estimators=10, max_depth=4, random_state=0),
        KNeighborsClassifier(),
        SVC(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_training_rows_are_refused_in_any_order_in_whole_or_in_part(model):
    check_noticed(model, [SHUFFLED, ONE_DROPPED, WHOLE, HALF])


@pytest.mark.parametrize("model", [tree(class_weight="balanced"), KNeighborsClassifier()])
def test_coarse_features_give_training_rows_away_too(model):
    check_noticed(model, [SHUFFLED, ONE_DROPPED, WHOLE], X.round())


@pytest.mark.parametrize(
    "model", [LogisticRegression(), Ridge(), GaussianNB(), HistGradientBoostingClassifier(max_iter=5)]
)
def test_models_that_keep_only_sums_give_away_their_whole_training_set(model):
    check_noticed(model, [SHUFFLED])


@pytest.mark.parametrize(
    ("library", "name", "settings"),
    [
        ("lightgbm", "LGBMClassifier", {"verbose": -1, "n_jobs": 1}),
        ("xgboost", "XGBClassifier", {"n_jobs": 1}),
        ("catboost", "CatBoostRegressor", {"verbose": 0, "thread_count": 1, "allow_writing_files": False}),
    ],
)
def test_boosters_give_away_their_training_rows(library, name, settings):
    check_noticed(getattr(pytest.importorskip(library), name)(n_estimators=10, **settings), [SHUFFLED, ONE_DROPPED])


def test_new_rows_that_match_by_design_or_by_chance_are_not_refused():
    classes = np.arange(400) % 20
    X_train, X_test, y_train, y_test = train_test_split(
        X[:400] + 50 * classes[:, None], classes, test_size=0.4, stratify=classes, random_state=0
    )
    assert certify(tree().fit(X_train, y_train), X_test, y_test).bound < 0.2
    grid = np.linspace(0, 1, 400)[:, None]
    assert certify(DecisionTreeRegressor().fit(grid[::2], X[:200, 0]), grid[1::2], X[200:400, 0]).bound > 1
    for model in (tree(), KNeighborsClassifier(), SVC()):
        assert certify(model.fit(X[:450] > 0, COINS[:450]), X[450:] > 0, COINS[450:]).bound > 0.45


@pytest.mark.parametrize("loss", ["zero_one", "brier", "log"])
def test_copies_are_no_fresh_evidence(loss):
    model, rows = LogisticRegression().fit(X[:450], COINS[:450]), np.r_[450:550]
    once, copies = certify(model, X[rows], COINS[rows], loss=loss), np.tile(rows, 5)
    for groups in (None, np.arange(500)):
        result = certify(model, X[copies], COINS[copies], loss=loss, groups=groups)
        assert result.bound >= once.bound - 1e-12
        assert "400 rows (80%) are exact duplicates" in result.notes[0]
    assert certify(model, X[copies], COINS[copies], loss=loss).bound == pytest.approx(once.bound)


def test_mistakes_that_recur_are_not_dropped_as_copies():
    model = LogisticRegression().fit(X[:450], COINS[:450])
    wrong = 450 + np.flatnonzero(model.predict(X[450:650]) != COINS[450:650])
    rows = np.r_[450:650, np.tile(wrong, 5)]
    assert certify(model, X[rows], COINS[rows]).bound > 1 - model.score(X[rows], COINS[rows]) > 0.8


@pytest.mark.parametrize("copies", [2, 5])
def test_a_forest_is_not_tested_on_copies_of_its_bags(copies):
    rows = np.repeat(np.arange(200), copies)
    forest = RandomForestClassifier(10, random_state=0).fit(X[rows], COINS[rows])
    assert certify(forest, X[rows], COINS[rows], trained_on=True).bound >= 0.5


@pytest.mark.parametrize("seed", range(4))
def test_a_small_forest_of_coarse_columns_gives_its_rows_away_and_no_others(seed):
    own = np.random.default_rng(seed)
    coarse, shuffled = own.integers(5, size=(400, 6)), own.permutation(150)
    forest = RandomForestClassifier(30, random_state=seed).fit(coarse[:150], COINS[:150])
    for rows in (shuffled, shuffled[1:]):
        assert strongest_sign(forest, coarse[rows], COINS[rows], 2).surprise >= SUSPECT
    for rows in (np.r_[150:300], np.r_[150:400]):
        assert strongest_sign(forest, coarse[rows], COINS[rows], 2).surprise < SUSPECT / 2


def test_a_few_copies_count_where_the_margin_is_smaller_than_their_share():
    model = LogisticRegression().fit(X[:100], COINS[:100])
    right = 100 + np.flatnonzero(model.predict(X[100:]) == COINS[100:])[0]
    rows = np.r_[100:1200, [right] * 50]
    assert certify(model, X[rows], COINS[rows]).bound == certify(model, X[100:], COINS[100:]).bound


@pytest.mark.parametrize("change", ["jitter", "id", "both kinds"])
def test_near_copies_are_no_fresh_evidence(change):
    table = np.column_stack([X, np.zeros(1200)])
    model, rows = LogisticRegression().fit(table[:450], COINS[:450]), np.tile(np.r_[450:550], 4)
    copies = table[rows]
    if change == "id":
        copies[:, -1] = np.arange(400)
    else:
        n_moved = 400 if change == "jitter" else 200
        copies[-n_moved:, :-1] += np.random.default_rng(1).normal(0, 0.01, (n_moved, 6))
    result = certify(model, copies, COINS[rows])
    assert result.bound >= certify(model, copies[:100], COINS[450:550]).bound
    # Rows that differ only in their ids are one subject to the gate.
    assert ("100 subjects" if change == "id" else "300 rows (75%)") in result.notes[0]


@pytest.mark.parametrize("shape", ["line", "lumps", "coarse", "doses", "long tail"])
def test_independent_rows_are_not_taken_for_copies(shape):
    table = {
        "line": X[:, :1] * [1, 2, 3],
        "lumps": X + 1000 * (np.arange(1200) % 5)[:, None],
        "coarse": X[:, :2].round(),
        "doses": X[:, :1].round().clip(-2, 2) / 3,
        "long tail": np.exp(3 * X[:, :2]),
    }[shape]
    model = LogisticRegression(max_iter=1000).fit(table[:450], COINS[:450])
    assert not [note for note in certify(model, table[450:], COINS[450:]).notes if "duplicates" in note]


def test_large_groups_that_do_worse_are_named():
    groups = np.r_[np.zeros(300, int), 1:201]
    result = whyerr.certify_predictions(groups == 0, np.arange(500) == 499, groups=groups)
    assert result.bound < 0.1
    assert "over all rows the loss is 0.602" in " ".join(result.notes)
