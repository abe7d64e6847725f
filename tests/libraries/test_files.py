"""Refits neither read nor write the user's files, with the real libraries."""

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from sklearn.linear_model import Lasso
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor
from xgboost.callback import LearningRateScheduler, TrainingCheckPoint

import whyerr
from whyerr.compat import bias_variance_decomp


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Reads all that is in the working folder."""
    monkeypatch.chdir(tmp_path)
    return lambda: {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}


def test_xgboost_saves_nothing_and_keeps_its_other_callbacks(files, table, refit):
    def searched(*callbacks):
        booster = XGBRegressor(n_estimators=3, callbacks=[LearningRateScheduler([0.9] * 3), *callbacks])
        return refit(GridSearchCV(booster, {"max_depth": [2]}, cv=2), *table)

    assert np.array_equal(searched(TrainingCheckPoint(".", interval=1)), searched())
    assert not files()


def test_catboost_neither_resumes_nor_replaces_a_snapshot(files, table, refit):
    (X, y), snapshot = table, {"save_snapshot": True, "snapshot_file": "snapshot"}
    model = CatBoostRegressor(iterations=5, verbose=False, train_dir="logs", **snapshot).fit(X, y)
    before, plain = files(), CatBoostRegressor(iterations=5)
    assert np.array_equal(refit(model, X, y), refit(plain, X, y))
    assert np.array_equal(refit(plain, X, y, fit_params=snapshot), refit(plain, X, y))
    assert files() == before


def test_a_pipelines_cache_is_left_alone(files, table, refit):
    steps = StandardScaler(), Lasso(0.1)
    assert np.array_equal(refit(make_pipeline(*steps, memory="cache"), *table), refit(make_pipeline(*steps), *table))
    assert not files()


@pytest.mark.parametrize(
    ("model", "keyword"),
    [
        (LGBMRegressor(), "init_model"),
        (CatBoostRegressor(), "init_model"),
        (make_pipeline(XGBRegressor()), "xgbregressor__xgb_model"),
    ],
)
def test_a_trained_start_is_refused(model, keyword, table, refit):
    with pytest.raises(whyerr.InputError, match=f"Leave {keyword} out"):
        refit(model, *table, fit_params={keyword: "trained"})


@pytest.fixture
def net(need):
    torch, skorch = need("torch"), need("skorch")

    def module():
        layers = torch.nn.Linear(20, 64), torch.nn.ReLU(), torch.nn.Linear(64, 2), torch.nn.Softmax(dim=1)
        return torch.nn.Sequential(*layers)

    options = {"optimizer": torch.optim.Adam, "lr": 0.02, "max_epochs": 4}
    return lambda *callbacks, **more: skorch.NeuralNetClassifier(module, callbacks=[*callbacks], **options | more)


@pytest.fixture
def coin_flips():
    rng = np.random.default_rng(0)
    return rng.normal(size=(200, 20)).astype(np.float32), rng.integers(2, size=200)


@pytest.mark.long
@pytest.mark.parametrize("saver", ["Checkpoint", "TrainEndCheckpoint"])
def test_skorch_does_not_resume_from_weights_that_have_seen_the_rows(saver, files, net, coin_flips, need):
    callbacks = need("skorch.callbacks")
    checkpoint = getattr(callbacks, saver)(dirname="saved", **{"monitor": None} if saver == "Checkpoint" else {})
    model = net(checkpoint, callbacks.LoadInitState(checkpoint), train_split=None, max_epochs=40).fit(*coin_flips)
    assert model.score(*coin_flips) > 0.95
    before = files()
    result = whyerr.diagnose(model.set_params(max_epochs=2), *coin_flips, effort="quick", noise=0.5, n_jobs=1)
    assert result.error.value == pytest.approx(0.5, abs=0.1)
    with pytest.raises(whyerr.InputError, match="LoadInitState"):
        whyerr.diagnose(net(callbacks.LoadInitState(checkpoint)), *coin_flips, effort="quick", n_jobs=1)
    assert files() == before


@pytest.mark.long
def test_skorch_still_goes_back_to_its_best_epoch(files, net, coin_flips, refit, need, tmp_path):
    callbacks = need("skorch.callbacks")
    best = refit(net(callbacks.EarlyStopping(patience=3, threshold=0, load_best=True)), *coin_flips, "proba")
    assert not np.allclose(best, refit(net(), *coin_flips, "proba"))
    for model in (
        net(callbacks.Checkpoint(load_best=True, f_params=tmp_path / "best.pt")),
        net(("keep", callbacks.Checkpoint), callbacks__keep__load_best=True, callbacks__keep__dirname="saved"),
    ):
        np.testing.assert_allclose(refit(make_pipeline(model), *coin_flips, "proba"), best)
    assert not files()


@pytest.mark.long
def test_keras_saves_nothing_and_keeps_its_other_callbacks(files, table, refit, need):
    keras, (X, y) = need("torch") and need("keras"), table

    def build(X=None, y=None):
        network = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        network.compile("sgd", "mse")
        return network

    savers = [
        keras.callbacks.ModelCheckpoint("best.weights.h5", save_weights_only=True),
        keras.callbacks.CSVLogger("log.csv"),
        keras.callbacks.BackupAndRestore("backup", delete_checkpoint=False),
    ]
    build().fit(X, y, epochs=2, callbacks=savers, verbose=0)
    before, faster = files(), keras.callbacks.LearningRateScheduler(lambda epoch: 0.2)
    kept = refit(build, X, y, fit_params={"callbacks": [*savers, faster]})
    assert np.array_equal(kept, refit(build, X, y, fit_params={"callbacks": [faster]}))
    assert not np.array_equal(kept, refit(build, X, y))
    refit(keras.wrappers.SKLearnRegressor(build, fit_kwargs={"callbacks": savers}), X, y)
    bias_variance_decomp(build, X, y, X, y, "mse", 2, 0, n_jobs=1, callbacks=savers)
    assert files() == before
    assert len(savers) == 3
