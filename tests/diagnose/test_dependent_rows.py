"""Groups, time order and weights."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler


def spy():
    """A model on rows whose last column is their number, and the (trained, tested) rows of each of its fits."""
    seen = []

    class Spy:
        def fit(self, X, y):
            self.rows, self.mean = X[:, -1].astype(int), y.mean()

        def predict(self, X):
            if X.shape[1] == 4 and np.all(X[:, -1] % 1 == 0):  # A trial of other columns hides the numbers.
                seen.append((self.rows, np.setdiff1d(X[:, -1].astype(int), self.rows)))
            return np.full(len(X), self.mean)

    return Spy(), seen


def numbered(X):
    return np.c_[X, np.arange(len(X))]


@pytest.mark.long
def test_groups_are_never_split_for_the_model_or_its_references(diagnose, line):
    groups = np.random.default_rng(0).integers(0, 40, 300)
    (model, seen), (reference, seen_by_reference) = spy(), spy()
    diagnose(model, numbered(line[0]), line[1], groups=groups, references=[reference], effort="quick")
    assert seen
    assert seen_by_reference
    for trained, tested in seen + seen_by_reference:
        assert not set(groups[trained]) & set(groups[tested])
        assert np.isin(groups, groups[trained]).sum() == len(trained)


def test_groups_stop_a_model_and_the_floor_from_recognising_subjects(diagnose):
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(80), 4)
    X = rng.normal(size=(80, 2))[groups] + rng.normal(0, 0.001, (320, 2))
    y = rng.normal(size=80)[groups] + rng.normal(0, 0.1, 320)
    found = diagnose(KNeighborsRegressor(1), X, y, groups=groups)
    assert found.error.low < 2 * y.var() < found.error.high
    assert found.noise.low < y.var() < found.noise.high
    assert "rows" not in " ".join(found.advice)


def test_groups_reach_a_model_that_splits_by_them(diagnose, line):
    search = GridSearchCV(Ridge(), {"alpha": [1, 1e4]}, cv=GroupKFold(2))
    assert diagnose(search, *line, groups=np.arange(300) // 5, noise=1, effort="quick").error.value < 1


@pytest.mark.parametrize("with_groups", [False, True])
@pytest.mark.long
def test_no_model_is_tested_before_the_end_of_its_gap(diagnose, line, with_groups):
    rng = np.random.default_rng(0)
    days, groups = rng.integers(0, 150, 300), rng.integers(0, 30, 300) if with_groups else None
    dates = pd.Series(np.datetime64("2024-01-01") + days)
    (model, seen), (reference, seen_by_reference) = spy(), spy()
    diagnose(model, numbered(line[0]), line[1], time=dates, gap="7D", groups=groups, references=[reference])
    assert seen
    assert seen_by_reference
    for trained, tested in seen + seen_by_reference:
        assert days[trained].max() + 7 < days[tested].min()
        assert groups is None or not set(groups[trained]) & set(groups[tested])


@pytest.mark.parametrize(
    "change",
    [lambda t, X: 6 * t, lambda t, X: -6 * t * X[:, 0], lambda t, X: 3 * np.sin(9 * t)],
    ids=["trend", "slope", "cycle"],
)
@pytest.mark.long
def test_a_drifting_series_is_reported_as_drift(diagnose, line, change):
    X, y = line
    found = diagnose(LinearRegression(), X, y + change(np.linspace(0, 1, 300), X), time=np.arange(300))
    assert found.drift
    assert found.verdict == "unclear"
    assert "drift" in found.headline
    assert any(note.startswith("Drift") for note in found.notes)


def test_a_stationary_series_is_not(diagnose, line):
    found = diagnose(LinearRegression(), *line, time=np.arange(300))
    tested = (line[1] - 2 * line[0][:, 0])[187:]
    assert not found.drift
    assert found.noise.low < np.mean(tested**2) < found.noise.high
    assert found.verdict != "bias"


def test_weights_enter_the_loss_the_floor_and_a_pipelines_fit(diagnose):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    heavy = X[:, 1] > 0
    y = np.where(heavy, X[:, 0] + rng.normal(0, 0.5, 600), -X[:, 0] + rng.normal(0, 3, 600))
    model = make_pipeline(StandardScaler(), LinearRegression())
    found = diagnose(model, X, y, sample_weight=np.where(heavy, 1e4, 1), effort="quick")
    assert found.error.low < 0.254 < found.error.high < 0.35
    assert found.noise.low < 0.25 < found.noise.high
