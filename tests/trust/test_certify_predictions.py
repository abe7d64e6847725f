from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

import whyerr
from whyerr._trust.predictions import certify_predictions


def test_the_bound_on_labels_is_clopper_and_pearsons():
    y = np.arange(400) % 2
    assert certify_predictions(np.r_[1 - y[:10], y[10:]], y).bound == pytest.approx(stats.beta.ppf(0.95, 11, 390))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_every_form_of_prediction_matches_certify(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.array(list("abc"))[(X + rng.normal(size=X.shape))[:, :n_classes].argmax(axis=1)]
    model, X, y = LogisticRegression().fit(X[:200], y[:200]), X[200:], y[200:]
    chances = model.predict_proba(X)
    forms = [chances, pd.DataFrame(chances, columns=model.classes_).iloc[:, ::-1]]
    for loss, own in [("auto", [model.predict(X)]), ("brier", [chances[:, 1]] * (n_classes == 2)), ("log", [])]:
        expected = whyerr.certify(model, X, y, loss=loss).bound
        for given in (*forms, *own):
            assert certify_predictions(given, y, loss=loss).bound == pytest.approx(expected)
    assert certify_predictions(chances[:, ::-1], y, loss="log", classes=model.classes_[::-1]).bound == pytest.approx(
        expected
    )


def test_whole_numbers_are_classes_only_if_they_are_predicted_as_such():
    X, y = load_digits(return_X_y=True)
    guesses = np.where(np.arange(len(y)) % 10, y, 9 - y)
    wrapper = SimpleNamespace(predict=lambda X: guesses)
    assert whyerr.certify(wrapper, X, y).observed == pytest.approx(np.mean(guesses != y))
    assert certify_predictions(y + 0.5, y).observed == 0.25


@pytest.mark.parametrize(
    ("given", "loss", "message"),
    [
        (np.zeros(9), "auto", "9 rows"),
        (np.full((10, 3), 1 / 3), "brier", "classes="),
        (np.full((10, 2), 2.0), "auto", "softmax"),
        (np.linspace(0, 1, 10), "zero_one", "threshold"),
        (np.full(10, np.nan), "auto", "missing"),
    ],
)
def test_bad_predictions_are_refused(given, loss, message):
    with pytest.raises(whyerr.InputError, match=message):
        certify_predictions(given, np.arange(10) % 2, loss=loss)
