from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats
from scipy.signal import lfilter
from sklearn.base import clone
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import f1_score, make_scorer
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    RandomizedSearchCV,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import InputError

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(83, 4)), columns=list("abcd"), index=rng.permutation(83))
VALUES = X["a"] + rng.normal(size=83)
LABELS = pd.Series(np.where(VALUES > 0, "yes", "no"), index=X.index)


def audit(*arguments, **options):
    return whyerr.audit_search(*arguments, n_jobs=1, **options)


def test_a_search_over_seeds_on_noise_is_mostly_luck():
    noise, y = np.random.RandomState(0).normal(size=(100, 20)), np.arange(100) % 2
    tree = DecisionTreeClassifier(max_depth=2, max_features=1)
    result = audit(GridSearchCV(tree, {"random_state": range(50)}, cv=5), noise, y)
    assert result.naive > 0.6
    assert result.optimism > 0.5 * (result.naive - 0.5)
    assert result.corrected.low <= 0.5 <= result.corrected.high
    assert any("nested=True" in note for note in result.notes)


@pytest.mark.parametrize(
    "scoring", [None, "neg_log_loss", "neg_brier_score", "roc_auc", make_scorer(f1_score, pos_label="yes")]
)
def test_a_classifiers_scores_are_the_searchs_own(scoring):
    # scikit-learn's Brier scorer takes no text labels.
    y = LABELS == "yes" if scoring == "neg_brier_score" else LABELS
    check_scores(GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, scoring=scoring, cv=3), y)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"scoring": "neg_mean_squared_error", "cv": ShuffleSplit(4, test_size=0.3, random_state=0)},
        {"scoring": "neg_root_mean_squared_error", "refit": False},
        {"scoring": ["r2", "neg_mean_absolute_error"], "refit": "neg_mean_absolute_error"},
        {"cv": [(np.arange(50), np.arange(50, 83))]},
    ],
)
def test_a_regressors_scores_are_the_searchs_own(options):
    spread = {"alpha": stats.loguniform(0.1, 1000)}
    check_scores(RandomizedSearchCV(Ridge(), spread, n_iter=3, random_state=1, **{"cv": 3} | options), VALUES)


def check_scores(search, y):
    result = audit(search, X, y)
    assert not hasattr(search, "cv_results_")
    search.fit(X, y)
    key = search.refit if isinstance(search.refit, str) else "score"
    assert result.scores == pytest.approx(search.cv_results_[f"mean_test_{key}"], rel=1e-9)
    assert result.winner == search.best_index_
    assert result.corrected.low < result.corrected.value <= result.naive + 1e-12 < result.corrected.high


def test_pseudo_values_give_the_interval_that_rows_give():
    def interval(scoring):
        search = GridSearchCV(Ridge(), {"alpha": [1]}, scoring=scoring)
        corrected = audit(search, X, VALUES).corrected
        return corrected.high - corrected.low

    assert interval(lambda model, X, y: model.score(X, y)) == pytest.approx(interval("r2"), rel=0.3)


def test_a_fitted_search_is_audited_alike_and_a_mismatch_is_disclosed(tmp_path):
    search = GridSearchCV(Ridge(), {"alpha": [1, 30, -1]}, cv=3)
    result = audit(search, X, VALUES)
    with pytest.warns(Warning):
        search.fit(X, VALUES)
    assert audit(search, X, VALUES).corrected == result.corrected
    assert result.scores[2] is None
    assert any("1 candidate that failed" in note for note in result.notes)
    assert not any("Run again" in note for note in audit(search, X, VALUES).notes)
    assert any("Run again" in note for note in audit(search, X[:60], VALUES[:60]).notes)
    result.to_json(tmp_path / "saved.json")
    loaded = whyerr.load(tmp_path / "saved.json")
    assert loaded.notes[1].endswith("InvalidParameterError, whose message is not saved.")
    assert loaded == replace(result, notes=loaded.notes)
    assert "alpha=1" in repr(result)


def test_a_search_that_was_fitted_on_something_else_is_refused():
    search = GridSearchCV(Ridge(), {"alpha": [1, 30]}, cv=3, scoring="neg_mean_squared_error").fit(X, 10 * VALUES)
    with pytest.raises(InputError, match="rows that it was fitted on"):
        audit(search, X, VALUES)


@pytest.mark.long
def test_the_interval_holds_when_neighbours_in_time_err_alike():
    rng, held = np.random.default_rng(0), []
    search = GridSearchCV(Ridge(), {"alpha": [1, 30]}, cv=TimeSeriesSplit(), scoring="neg_mean_squared_error")
    for _ in range(60):
        features = rng.normal(size=(1500, 2))
        noise = lfilter([np.sqrt(1 - 0.95**2)], [1, -0.95], rng.normal(size=1700))[200:]
        found = audit(search, features, features[:, 0] + noise).corrected
        # The noise has a variance of 1, and the intercept's error adds about 0.07.
        held.append(found.low <= -1.07 <= found.high)
    assert np.mean(held) >= 0.9


def test_nested_equals_scikit_learns_nested_cross_validation_with_groups():
    search, groups = GridSearchCV(Ridge(), {"alpha": [1, 300]}, cv=GroupKFold(3)), np.arange(83) // 4
    plain = []
    for train, test in GroupKFold(3).split(X, VALUES, groups):
        fitted = clone(search).fit(X.iloc[train], VALUES.iloc[train], groups=groups[train])
        plain.append(fitted.score(X.iloc[test], VALUES.iloc[test]))
    result = audit(search, X, VALUES, nested=True, groups=groups)
    assert (result.method, result.corrected.value) == ("nested", pytest.approx(np.mean(plain)))


def test_an_adaptive_search_needs_nested():
    search = HalvingGridSearchCV(LogisticRegression(), {"C": [0.01, 0.1, 1]}, cv=2, random_state=0)
    with pytest.raises(InputError, match="nested=True"):
        audit(search, X, LABELS)
    result = audit(search, X, LABELS, nested=True)
    assert result.corrected.value == pytest.approx(cross_val_score(search, X, LABELS, cv=2).mean())
    assert result.naive == search.fit(X, LABELS).best_score_
    assert "nested" in repr(result)
    assert result.plot(Figure().subplots()).lines[0].get_ydata()[0] == result.corrected.value


def test_an_unseeded_search_gives_the_same_audit_twice():
    tree = DecisionTreeClassifier(max_features=1)
    search = RandomizedSearchCV(tree, {"max_depth": range(1, 9)}, n_iter=3, cv=KFold(3, shuffle=True))
    assert audit(search, X, LABELS, nested=True) == audit(search, X, LABELS, nested=True)


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (Ridge(), {}, "must be a GridSearchCV"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, scoring="R2"), {}, "Did you mean 'r2'"),
        (GridSearchCV(Ridge(), {"alpha": [1]}), {"groups": np.arange(83) % 10}, "GroupKFold"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=GroupKFold()), {}, "give groups"),
        (GridSearchCV(Ridge(), {"alhpa": [1]}), {}, "cannot be built"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, scoring=["r2"], refit=False), {}, "several scores"),
        (GridSearchCV(Ridge(), {"alpha": [1]}, cv=[([0, 1], range(2, 83))]), {"nested": True}, "fixed rows"),
    ],
)
def test_what_cannot_be_audited_is_refused(search, options, message):
    with pytest.raises(InputError, match=message):
        audit(search, X, VALUES, **options)
