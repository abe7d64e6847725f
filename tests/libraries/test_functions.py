import logging
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import whyerr
from whyerr._changes.changes import setting_changes
from whyerr._changes.subject import Original
from whyerr._libraries.family import Shape
from whyerr._libraries.functions import from_functions

QUICK = {"effort": "quick", "n_jobs": 1}


def descend(X, y, seed, epochs, lr=0.05):
    slopes = np.random.default_rng(seed).normal(size=X.shape[1]) / 10
    for _ in range(epochs):
        slopes -= lr * X.T @ (X @ slopes - y) / len(y)
    return slopes


def apply(slopes, X):
    return X @ slopes


def test_an_under_trained_loop_is_told_to_train_longer(table):
    model = from_functions(descend, apply, epochs=2)
    swept = whyerr.sweep(model, *table, **QUICK)
    assert swept.param == "epochs"
    assert list(swept.values) == [1, 2, 6, 18, 54]
    assert whyerr.excess_risk(model, *table, **QUICK).verdict == "optimization"
    changes = setting_changes(Original.of(model, factory=None, classify=False), Shape(200, 3))
    assert [each.model.get_params()["epochs"] for each in changes if each.kind == "longer training"] == [6, 30]
    assert repr(model) == "from_functions(descend, apply, lr=0.05, epochs=2)"


def test_fits_differ_by_seed_and_are_the_same_from_a_checkpoint(table, refit, tmp_path):
    def model(epochs):
        return from_functions(descend, apply, epochs=epochs)

    here = refit(model(2), *table, n=3, checkpoint=tmp_path)
    assert len(np.unique(here[:, 0])) == 3
    saved = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    np.testing.assert_array_equal(refit(model(2), *table, n=3, checkpoint=tmp_path), here)
    assert saved
    assert saved == {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*.npz")}
    assert not np.allclose(refit(model(3), *table, n=3, checkpoint=tmp_path), here)


@pytest.mark.parametrize(
    "form",
    [
        lambda y: y[:, None],
        lambda y: y.astype(np.int32),
        lambda y: pd.Series(y, name="price"),
        lambda y: pd.DataFrame({"price": y}),
        lambda y: pl.Series("price", y),
    ],
)
def test_images_and_targets_arrive_as_they_came(form, table, refit):
    images, y, seen = np.zeros((200, 1, 4, 4), np.uint8), form(table[1]), []
    model = from_functions(lambda X, y, seed: seen.extend([X, y]) or 0, lambda _, X: np.zeros((len(X), 1)))
    refit(model, images, y)
    assert (seen[0].shape, seen[0].dtype, type(seen[1])) == ((160, 1, 4, 4), np.uint8, type(y))
    np.testing.assert_array_equal(np.asarray(seen[1]), np.asarray(y)[:160], strict=True)


def test_a_plain_object_gets_the_shape_and_precision_but_no_index(table, refit):
    class Plain:
        def fit(self, X, y):
            assert (type(y), y.shape, y.dtype) == (np.ndarray, (160, 1), np.float32)

        def predict(self, X):
            return X[:, 0]

    np.testing.assert_array_equal(refit(Plain(), table[0], pd.DataFrame({"y": table[1]}))[0], table[0][160:, 0])


def test_an_output_for_a_class_that_the_sample_lacks_keeps_its_place(refit):
    y = np.r_[np.arange(160) % 2 * 2, np.ones(40, int)]
    model = from_functions(lambda X, y, seed: 0, print, predict_proba=lambda _, X: np.tile([0.2, 0.3, 0.5], (40, 1)))
    assert refit(model, np.zeros((200, 1)), y, "proba")[0, 0].tolist() == [0.2, 0.3, 0.5]


def test_fit_params_follow_their_rows_and_override_settings(table, refit):
    X, y = table

    def train(X, y, seed, offset, scale, epochs=1):
        np.testing.assert_array_equal(offset, X[:, 1])
        return scale[1] * epochs

    model = from_functions(train, lambda value, X: np.full(len(X), value))
    assert (refit(model, X, y, fit_params={"offset": X[:, 1], "scale": [1, 2], "epochs": 3}) == 6).all()
    with pytest.raises(whyerr.InputError, match="sample_weight="):
        refit(make_pipeline(StandardScaler(), Ridge()), X, y, fit_params={"ridge__sample_weight": y})
    with pytest.raises(whyerr.InputError, match="must map"):
        refit(model, X, y, fit_params=["epochs"])


def test_what_a_model_prints_stays_off_the_screen(table, refit, capfd):
    logger = logging.Logger("loud")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    logging.root.manager.loggerDict["loud"] = logger

    def train(X, y, seed):
        print("epoch 1"), print("loss", file=sys.stderr), logger.warning("logged")
        return 0

    refit(from_functions(train, lambda _, X: X[:, 0]), *table)
    logger.warning("after"), print("after")
    del logging.root.manager.loggerDict["loud"]
    assert capfd.readouterr() == ("after\n", "after\n")


@pytest.mark.parametrize(
    ("build", "error", "message"),
    [
        (lambda: from_functions(Ridge(), apply), whyerr.InputError, "train must be a function"),
        (lambda: from_functions(lambda X, y: 0, apply), whyerr.InputError, r"train\(X, y, seed\)"),
        (lambda: from_functions(descend, apply, epoch=3), whyerr.InputError, "'epoch'"),
        (lambda: from_functions(descend, apply), whyerr.InputError, "'epochs'"),
        (lambda: from_functions(descend, apply, seed=3), whyerr.InputError, "seed of its own"),
        (lambda: from_functions(lambda X, y, seed: None, apply), whyerr.InputError, "returned None"),
        (lambda: from_functions(lambda X, y, seed: sys.exit(0), apply), whyerr.FitError, r"SystemExit\(0\)"),
    ],
)
def test_faults_are_named(build, error, message, table, refit):
    with pytest.raises(error, match=message):
        refit(build(), *table)
