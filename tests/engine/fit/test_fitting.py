import threading
import warnings

import cloudpickle
import numpy as np
import pytest
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor, StackingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LassoCV, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, ExtraTreeRegressor
from xgboost import XGBClassifier, XGBRegressor

from whyerr import FitError, InputError
from whyerr._core.notes import Remark
from whyerr._engine import model_role, pin_size_dependent_settings


class Plain:
    """Predicts a column from the mean, or whatever it is told to."""

    def __init__(self, value=None):
        self.value = value

    def fit(self, X, y):
        self.mean = y.mean() + np.random.normal() if self.value is None else self.value
        return "history"

    def predict(self, X):
        return np.full((len(X), 1), self.mean)


def state(model):
    return model.get_params() if isinstance(model, CatBoostRegressor) else cloudpickle.dumps(vars(model))


class GroupSpy(RegressorMixin, BaseEstimator):
    """Its only feature is the group, and it fails if it is scored on a group that it has seen."""

    def __init__(self, unused=0):
        self.unused = unused

    def fit(self, X, y):
        self.seen_ = set(X[:, 0])
        return self

    def predict(self, X):
        assert not self.seen_ & set(X[:, 0])
        return np.zeros(len(X))


@pytest.mark.parametrize(
    "model",
    [
        ExtraTreeRegressor(max_depth=2, random_state=0),
        make_pipeline(StandardScaler(), ExtraTreeRegressor(max_depth=2, random_state=np.random.RandomState(0))),
        LassoCV(alphas=np.geomspace(2, 0.002, 30), cv=ShuffleSplit(1, test_size=0.9, random_state=0)),
        XGBRegressor(n_estimators=2, subsample=0.5, seed=1),
        XGBRegressor(n_estimators=2, subsample=0.5, random_state=np.random.default_rng(0)),
        LGBMRegressor(n_estimators=2, subsample=0.5, subsample_freq=1),
        CatBoostRegressor(iterations=2, random_state=1),
        Plain(),
        lambda: ExtraTreeRegressor(max_depth=2, random_state=0),
    ],
)
def test_seeds_vary_between_fits_and_repeat_between_runs(model, job, repeat, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    before, stream = state(model), np.random.get_state()[1].copy()
    first = repeat(job(model), 3)
    assert np.ptp(first, axis=0).any()
    assert np.array_equal(first, repeat(job(model), 3))
    assert state(model) == before
    assert np.array_equal(np.random.get_state()[1], stream)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


def test_seeds_can_be_kept_and_fitted_state_never_is(table, fit):
    X, y = table
    forest = RandomForestRegressor(3, warm_start=True, random_state=4).fit(X, -y)
    expected = RandomForestRegressor(3, random_state=4).fit(X[:160], y[:160]).predict(X[160:])
    assert np.array_equal(fit(forest, reseed=False), expected)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(),
        DecisionTreeClassifier(class_weight={"a": 2, "b": 1, "c": 1}),
        make_pipeline(StandardScaler(), XGBClassifier(n_estimators=5)),
        LGBMClassifier(n_estimators=20, early_stopping_round=3),
        StackingClassifier([("linear", LogisticRegression())], cv=2),
        CatBoostClassifier(iterations=5),
    ],
)
def test_a_class_missing_from_the_sample_keeps_its_column(model, table, fit):
    X = table[0]
    y = np.where(X[:, 0] > 0, "c", "a")
    y[-1] = "b"
    proba, labels, scores = (fit(model, X, y, output) for output in ("proba", "label", "score"))
    assert not proba[:, 1].any()
    assert np.array_equal(proba.argmax(axis=1), labels)
    assert np.array_equal(scores.argmax(axis=1), labels)
    assert np.mean(labels == 2 * (X[160:, 0] > 0)) > 0.85


def test_catboost_with_categories_and_several_classes(table, fit):
    codes = np.digitize(table[0][:, :1], [-0.5, 0.5])
    model = make_pipeline(CatBoostClassifier(iterations=5, cat_features=[0], one_hot_max_size=5))
    assert np.array_equal(fit(model, codes, codes[:, 0], "label"), codes[160:, 0])
    assert np.array_equal(fit(CatBoostClassifier(iterations=5), codes, codes[:, 0] > 0, "label"), codes[160:, 0] > 0)


def test_one_class_is_predicted_with_a_note(table, fit):
    y = np.arange(200) < 170
    assert (fit(LogisticRegression(), table[0], y, "proba") == [0, 1]).all()
    assert [note.facts[1] for note in fit.notes] == [Remark.ONE_CLASS()]


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda last: last,
        lambda last: make_pipeline(StandardScaler(with_std=False), make_pipeline(last)),
        lambda last: GridSearchCV(make_pipeline(last), {"ridge__alpha": [1.0]}, cv=ShuffleSplit(2)),
    ],
)
def test_weights_reach_the_last_step(wrap, routing, table, fit):
    X, y = table
    weights = (np.arange(200) >= 60).astype(float)
    with config_context(enable_metadata_routing=routing):
        predictions = fit(wrap(Ridge()), X, y + 10 * (1 - weights), weights=weights, shortcuts=False)
    assert predictions == pytest.approx(Ridge().fit(X[60:160], y[60:160]).predict(X[160:]))


@pytest.mark.parametrize("routing", [False, True])
def test_groups_reach_a_model_that_splits_by_group(routing, fit):
    groups = np.concatenate([np.arange(160) % 7, np.full(40, 7)])
    search = GridSearchCV(GroupSpy(), {"unused": [0]}, cv=GroupKFold(2), error_score="raise")
    with config_context(enable_metadata_routing=routing):
        assert not fit(make_pipeline(StandardScaler(), search), groups[:, None], groups=groups).any()
    fit(LassoCV(alphas=[1, 0.1], cv=2), groups=groups)
    assert [note.facts[1] for note in fit.notes] == [Remark.LEAKY_FOLDS()]


@pytest.mark.parametrize("kind", [XGBRegressor, LGBMRegressor, CatBoostRegressor])
def test_boosters_stop_early_on_training_rows(kind, table, fit):
    model = make_pipeline(StandardScaler(), kind(n_estimators=5000, learning_rate=0.5, early_stopping_rounds=2))
    predictions = fit(model, weights=np.ones(200), groups=np.arange(200) // 4)
    assert np.mean((predictions - table[1][160:]) ** 2) < 0.6 * table[1].var()
    assert (fit.notes[0].kind, fit.notes[0].facts[1]) == (Remark.STOPS_EARLY, 0.1)


def test_a_frozen_model_is_noted(table, fit):
    fitted = ExtraTreeRegressor(random_state=1).fit(*table)
    assert np.array_equal(fit(FrozenEstimator(fitted)), table[1][160:])
    assert [note.kind for note in fit.notes] == [Remark.FROZEN]
    assert fitted.random_state == 1


def test_size_dependent_settings():
    model = make_pipeline(HistGradientBoostingRegressor())
    assert pin_size_dependent_settings(model, 10_000) == (model, ())
    pinned, notes = pin_size_dependent_settings(model, 10_001)
    assert (pinned[0].early_stopping, model[0].early_stopping, len(notes)) == (True, "auto", 1)


def test_warnings_are_counted_once_and_the_callers_filters_hold(job, repeat):
    class Grumbler(Plain):
        def fit(self, X, y):
            for _ in range(2):
                warnings.warn(f"gap of {np.random.normal()}", RuntimeWarning, stacklevel=1)
            super().fit(X, y)

    repeat(job(Grumbler()), 5)
    (note,) = repeat.notes
    assert str(note).startswith("Grumbler: RuntimeWarning: gap of")
    assert str(note).endswith("(in 5 fits).")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "gap")
        repeat(job(Grumbler()), 2)
    assert not repeat.notes


def test_roles():
    models = [Ridge(), make_pipeline(SVC()), CatBoostClassifier(), XGBRegressor(), Plain(), lambda: SVC()]
    assert list(map(model_role, models)) == ["regressor", "classifier", "classifier", "regressor", None, "classifier"]


@pytest.mark.parametrize(
    ("model", "options", "error", "message"),
    [
        (Ridge, {}, InputError, r"Pass Ridge\(\)"),
        (StandardScaler(), {}, InputError, "no predict method"),
        (Ridge(), {"output": "label"}, InputError, "is a regressor"),
        (SVC(), {}, InputError, "is a classifier"),
        (SVC(), {"output": "proba"}, InputError, "no predict_proba"),
        (Plain(0.37), {"output": "label"}, InputError, "predicted 0.37"),
        (KNeighborsRegressor(), {"weights": np.ones(200)}, InputError, "takes no sample_weight"),
        (LassoCV(cv=[([0], [1])]), {}, InputError, "fixed rows"),
        (Plain(threading.Lock()), {}, InputError, "cannot be copied"),
        (Plain(np.nan), {}, FitError, "40 of its predictions are NaN"),
        (Ridge(alpha=-5), {}, FitError, "Ridge failed on a sample of 160 rows.*'alpha' parameter"),
    ],
)
def test_refusals(model, options, error, message, table, fit):
    with pytest.raises(error, match=message):
        fit(model, table[0], table[1] > 0, **options)


def test_a_plain_object_cannot_carry_a_warm_start_into_the_fits(fit, table):
    class Holder:
        def __init__(self):
            self.forest = RandomForestRegressor(3, warm_start=True)

        def fit(self, X, y):
            self.forest.fit(X, y)

        def predict(self, X):
            return self.forest.predict(X)

    model = Holder()
    assert fit(model).shape == (40,)
    model.fit(*table)
    with pytest.raises(InputError, match="warm_start=True"):
        fit(model)
