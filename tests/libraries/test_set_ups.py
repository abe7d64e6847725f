"""Samplers, early stopping, weights and groups, put together as people do, against the real libraries."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from catboost import CatBoostClassifier
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as resampling
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyerr
from whyerr._core.notes import Remark
from whyerr._engine.fit.cloning import seed_for
from whyerr._engine.fit.training import validation_mask

QUICK = {"effort": "quick", "n_jobs": 1}
FITS = []


@pytest.fixture
def rare(table):
    FITS.clear()
    return table[0], (table[1] > 1.5).astype(int)


class Watched(lightgbm.LGBMClassifier):
    def fit(self, X, y, sample_weight=None, **params):
        super().fit(X, y, sample_weight=sample_weight, **params)
        FITS.append((np.asarray(y), params["eval_set"][0][1], self.booster_.current_iteration()))
        return self


@pytest.mark.parametrize(
    "wrap", [lambda model: model, lambda model: GridSearchCV(model, {"smote__k_neighbors": [3]}, cv=2)]
)
def test_validation_rows_are_never_resampled(rare, refit, wrap):
    X, y = rare
    model = resampling(StandardScaler(), SMOTE(), Watched(n_estimators=30, early_stopping_rounds=3))
    assert np.mean(refit(wrap(model), X, y, "label")[0] == y[-40:]) > 0.8
    assert {trained.mean() for trained, _, _ in FITS} == {0.5}
    assert [held.mean() for _, held, _ in FITS] == pytest.approx([y.mean()] * len(FITS), abs=0.08)


def test_a_resampling_pipeline_is_diagnosed(rare):
    model = resampling(StandardScaler(), SMOTE(), lightgbm.LGBMClassifier(n_estimators=20, early_stopping_rounds=3))
    diagnosis = whyerr.diagnose(model, *rare, **QUICK)
    assert diagnosis.error.value < diagnosis.baseline.value
    assert "imblearn" in dict(diagnosis.run.versions)


def test_imbalanced_learns_ensembles_are_seeded_and_not_counted(rare, refit):
    forest = BalancedRandomForestClassifier(5, random_state=0)
    first, second = refit(forest, *rare, "proba", n=2)
    assert not np.array_equal(first, second)
    assert np.array_equal(first, refit(forest, *rare, "proba")[0])
    with pytest.raises(whyerr.InputError, match="Cannot read the capacity"):
        whyerr.capacity(forest.fit(*rare))


def test_what_cannot_follow_resampled_rows_is_refused(rare, refit):
    for last in (LogisticRegression(), lightgbm.LGBMClassifier(early_stopping_rounds=3)):
        with pytest.raises(whyerr.InputError, match="SMOTE changes the training rows"):
            refit(resampling(SMOTE(), last), *rare, "label", sample_weight=np.ones(200))
    search, groups = GridSearchCV(LogisticRegression(), {"C": [1]}, cv=GroupKFold(2)), np.arange(200) // 5
    with pytest.raises(whyerr.InputError, match="SMOTE changes the training rows"):
        refit(resampling(SMOTE(), search), *rare, "label", groups=groups)
    around = GridSearchCV(resampling(SMOTE(), LogisticRegression()), {"smote__k_neighbors": [3]}, cv=GroupKFold(2))
    assert np.mean(refit(around, *rare, "label", groups=groups)[0] == rare[1][-40:]) > 0.8


@pytest.mark.parametrize(
    ("wrap", "name"),
    [
        (lambda model: model, "callbacks"),
        (lambda model: make_pipeline(StandardScaler(), model), "watched__callbacks"),
        (lambda model: CalibratedClassifierCV(model, cv=2), "callbacks"),
    ],
)
def test_a_callback_that_stops_early_gets_validation_rows(rare, refit, wrap, name):
    history, stop = {"mine": 1}, lightgbm.early_stopping(3)
    before = dict(vars(stop))
    params = {name: [stop, lightgbm.record_evaluation(history)]}
    refit(wrap(Watched(n_estimators=500, min_child_samples=3)), *rare, "proba", fit_params=params)
    assert 0 < max(rounds for _, _, rounds in FITS) < 200
    assert (refit.notes[0].kind, refit.notes[0].facts[1]) == (Remark.STOPS_EARLY, 0.1)
    assert (history, vars(stop)) == ({"mine": 1}, before)


@pytest.mark.parametrize("in_fit", [True, False])
def test_catboosts_validation_pool_knows_the_kinds_of_column(rare, refit, in_fit):
    from catboost import Pool

    (X, y), weights = rare, np.arange(200) % 3 + 1.0
    X = pd.DataFrame({"x": X[:, 0], "town": np.where(X[:, 1] > 0, "a", "b"), "said": np.where(y, "so good", "so bad")})
    kinds, settings = {"cat_features": ["town"], "text_features": ["said"]}, {"iterations": 8, "depth": 2}
    given = kinds | {"early_stopping_rounds": 2}
    model = CatBoostClassifier(**settings, **({} if in_fit else given))
    predictions = refit(model, X, y, "proba", sample_weight=weights, fit_params=given if in_fit else None)[0]
    seed = seed_for(0, (0,))
    held = np.r_[validation_mask(y[:160], None, seed, classify=True), [False] * 40]
    train, pool = (Pool(X[at], y[at], weight=weights[at], **kinds) for at in (~held & (np.arange(200) < 160), held))
    plain = CatBoostClassifier(**settings, random_seed=seed, thread_count=1, verbose=False, allow_writing_files=False)
    plain.fit(train, eval_set=pool, early_stopping_rounds=2)
    np.testing.assert_allclose(predictions, plain.predict_proba(X[160:]))


@pytest.mark.parametrize("routing", [True, False])
def test_groups_reach_a_search_inside_a_calibrator(rare, refit, routing):
    (X, y), groups = rare, np.arange(200) // 5
    search = GridSearchCV(LogisticRegression(), {"C": [0.01, 1]}, cv=GroupKFold(2))
    model = make_pipeline(StandardScaler(), CalibratedClassifierCV(search, cv=GroupKFold(3)))
    with sklearn.config_context(enable_metadata_routing=routing):
        predictions = refit(model, X, y, "proba", groups=groups)[0]
    with sklearn.config_context(enable_metadata_routing=True):
        np.testing.assert_allclose(predictions, model.fit(X[:160], y[:160], groups=groups[:160]).predict_proba(X[160:]))


@pytest.mark.parametrize("wrap", [TunedThresholdClassifierCV, OneVsRestClassifier])
def test_weights_that_need_routing_are_refused_with_a_mend_that_works(rare, refit, wrap):
    model, weights = wrap(LogisticRegression()), np.arange(200) % 3 + 1.0
    with pytest.raises(whyerr.InputError, match=r"takes no sample_weight.*enable_metadata_routing"):
        whyerr.diagnose(model, *rare, sample_weight=weights, **QUICK)
    with sklearn.config_context(enable_metadata_routing=True):
        assert np.mean(refit(model, *rare, "label", sample_weight=weights)[0] == rare[1][-40:]) > 0.8


def test_votes_on_one_image_are_no_copies():
    rng, image = np.random.default_rng(0), np.repeat(np.arange(80), 5)
    X = rng.normal(size=(80, 4))[image]
    votes = X[:, 0] + rng.normal(size=400) > 0
    diagnosis = whyerr.diagnose(LogisticRegression(), X, votes, groups=image, **QUICK)
    certificate = whyerr.certify(
        LogisticRegression().fit(X[:200], votes[:200]), X[200:], votes[200:], groups=image[200:]
    )
    for note in (*diagnosis.notes, *certificate.notes):
        assert not any(word in note for word in ("copies", "duplicate", "repeat"))
