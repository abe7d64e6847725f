"""Real PyTorch, skorch and Keras."""

import copy
import sys

import numpy as np
import pytest
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

import whyerr
from whyerr._core.notes import Remark
from whyerr._engine import check_model
from whyerr._improve.restraints import converged
from whyerr._learners.families import bound_params, with_settings
from whyerr._libraries.functions import from_functions
from whyerr.compat import bias_variance_decomp

pytestmark = pytest.mark.long

QUICK = {"effort": "quick", "n_jobs": 1}


@pytest.fixture
def torch(need):
    return need("torch")


@pytest.fixture
def keras(torch, need):
    return need("keras")


@pytest.fixture
def skorch(torch, need):
    return need("skorch")


def trained(net, X, y, epochs=3, loss="mse_loss"):
    import torch

    optimiser = torch.optim.Adam(net.parameters(), lr=0.02)
    for _ in range(epochs):
        optimiser.zero_grad()
        getattr(torch.nn.functional, loss)(net(torch.as_tensor(X)).squeeze(1), torch.as_tensor(y)).backward()
        optimiser.step()
    return net


def outputs(net, X):
    import torch

    return net(torch.as_tensor(X))


class Wrapper(RegressorMixin, BaseEstimator):
    def __init__(self, net, copies=False):
        self.net, self.copies = net, copies

    def fit(self, X, y):
        self.net_ = trained(copy.deepcopy(self.net) if self.copies else self.net, X, y)
        return self

    def predict(self, X):
        return outputs(self.net_, X)


def test_a_loop_on_tensors_is_seeded_and_leaves_the_callers_generator(torch, table, refit, tmp_path):
    def train(X, y, seed):
        assert X.dtype == y.dtype == torch.float32
        return trained(torch.nn.Linear(3, 1), X, y)

    model, state = from_functions(train, outputs), torch.get_rng_state()
    first, again = (refit(model, *map(torch.tensor, table), n=2, checkpoint=at) for at in (tmp_path, None))
    assert np.array_equal(first, again)
    assert not np.allclose(*first)
    assert torch.equal(state, torch.get_rng_state())
    refit(model, *map(torch.tensor, table), n=2, checkpoint=tmp_path)
    assert len(list(tmp_path.rglob("*.npz"))) == 2


def test_a_loop_that_is_the_first_to_import_torch_is_seeded(torch, table, refit, monkeypatch):
    def train(X, y, seed):
        sys.modules["torch"] = torch
        return torch.nn.Linear(3, 1)

    expected = refit(from_functions(train, outputs), *table, n=2)
    monkeypatch.delitem(sys.modules, "torch")
    np.testing.assert_array_equal(refit(from_functions(train, outputs), *table, n=2), expected)


def test_weights_that_would_outlive_a_fit_are_refused(torch, skorch, table, refit):
    X, y = table
    net = torch.nn.Linear(3, 1)
    for model, message in [
        (net, "from_functions"),
        (Wrapper(net).fit(X, y), "already built"),
        (make_pipeline(StandardScaler(), Wrapper(net, copies=True)), "already built"),
        (skorch.NeuralNetRegressor(net, max_epochs=1), "module's class"),
        (lambda: Wrapper(net), "same network"),
        (from_functions(lambda X, y, seed: trained(net, X, y), outputs), "same network"),
    ]:
        with pytest.raises(whyerr.InputError, match=message):
            refit(model, X, y, n=2)


def test_networks_that_are_built_anew_or_never_trained_are_accepted(torch, table, refit):
    class Rebuilds:
        def fit(self, X, y):
            self.net = trained(torch.nn.Linear(3, 1), X, y)
            return self

        def predict(self, X):
            return outputs(self.net, X)

    encoder = FunctionTransformer(
        lambda X, net: outputs(net, X).detach().numpy(), kw_args={"net": torch.nn.Linear(3, 4)}
    )
    np.testing.assert_array_equal(
        refit(Rebuilds().fit(*table), *table, n=2), refit(lambda: Wrapper(torch.nn.Linear(3, 1)), *table, n=2)
    )
    assert np.mean((refit(make_pipeline(encoder, Ridge(1e-3)), *table, n=2) - table[1][160:]) ** 2) < 0.4


def test_an_under_trained_net_on_images_has_optimisation_error(torch):
    digits = load_digits()
    images, y = (digits.images[:300, None] / 16).astype(np.float32), digits.target[:300]

    def train(X, y, seed, epochs):
        return trained(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10)), X, y, epochs, "cross_entropy")

    model = from_functions(train, lambda net, X: outputs(net, X).argmax(1), epochs=2)
    result = whyerr.excess_risk(model, images, y, converged={"epochs": 60}, **QUICK)
    assert result.verdict == "optimization"
    assert result.noise.value < 0.1


def test_a_skorch_regressor_gets_its_column_of_targets(torch, skorch, table, capfd):
    X, y = table
    net = skorch.NeuralNetRegressor(
        torch.nn.Linear, module__in_features=3, module__out_features=1, lr=0.3, max_epochs=5
    )
    result = whyerr.diagnose(net, X, y[:, None], **QUICK)
    assert result.error.value == pytest.approx(0.25, abs=0.07)
    assert result.verdict == "noise"
    assert "holds out 20%" in " ".join(result.notes)
    assert capfd.readouterr() == ("", "")
    assert [each.key for each in bound_params(net)] == ["max_epochs", "lr", "optimizer__weight_decay"]
    assert with_settings(net, {"module__bias": False}).module__bias is False
    assert converged(net).model.max_epochs == 100


def network(keras, width, activation, loss):
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(width, activation)])
    model.compile(keras.optimizers.Adam(0.2), loss)
    return model


def test_keras_classifiers_give_labels_and_probabilities(keras, table, refit):
    X = table[0]
    three, two = np.digitize(X[:, 0], [-0.5, 0.5]), np.where(X[:, 0] > 0, "yes", "no")
    logits = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    for model, y, truth in [
        (lambda: network(keras, 3, "softmax", "sparse_categorical_crossentropy"), three, three),
        (network(keras, 4, None, logits), three + 1, three),
        (network(keras, 3, "softmax", "categorical_crossentropy"), np.eye(3)[three], three),
        (network(keras, 1, "sigmoid", "binary_crossentropy"), two, two == "yes"),
    ]:
        (chances,) = refit(model, X, y, "proba", fit_params={"epochs": 3})
        assert np.mean(chances.argmax(axis=1) == truth[160:]) > 0.75
    assert np.mean(refit(model, X, two, "label") == truth[160:]) > 0.7
    assert Remark.ONE_EPOCH() in refit.notes
    with pytest.raises(whyerr.InputError, match="3 classes"):
        refit(model, X, three, "label")


def test_a_trained_keras_model_is_rebuilt_with_fresh_seeded_weights(keras, table, refit):
    X, y = table
    fresh, used = (network(keras, 1, None, "mse") for _ in range(2))
    used.fit(X, y, epochs=3, verbose=0)
    weights, fits = used.get_weights(), refit(used, X, y, n=2)
    np.testing.assert_array_equal(fits, refit(fresh, X, y, n=2, fit_params={"epochs": 3}))
    np.testing.assert_array_equal(fits, refit(make_pipeline("passthrough", used), X, y, n=2))
    assert not np.allclose(*fits)
    assert all(map(np.array_equal, weights, used.get_weights()))
    assert [(each.key, each.current) for each in bound_params(check_model(used))] == [
        ("epochs", 3),
        ("learning_rate", 0.2),
    ]
    loss, _, variance = bias_variance_decomp(used, X[:160], y[:160], X[160:], y[160:], "mse", 2, 0, epochs=3)
    assert loss < 0.6
    assert variance > 0
    used.fit(X, y, verbose=0)
    with pytest.raises(whyerr.InputError, match="for how long"):
        refit(used, X, y)
    np.testing.assert_array_equal(fits, refit(used, X, y, n=2, fit_params={"epochs": 3}))
    used.layers[0].trainable = False
    with pytest.raises(whyerr.InputError, match="frozen"):
        refit(used, X, y)


def test_a_keras_wrapper_keeps_its_epochs(keras, table, refit):
    def build(X, y):
        return network(keras, 1, None, "mse")

    wrapper = keras.wrappers.SKLearnRegressor(build, fit_kwargs={"epochs": 5})
    assert check_model(wrapper).epochs == 5
    assert np.mean((refit(wrapper, *table) - table[1][160:]) ** 2) < 0.5


def test_a_keras_loss_in_a_list_or_by_name_still_classifies(keras, table, refit):
    def network(loss):
        inputs = keras.Input((3,))
        built = keras.Model(inputs, keras.layers.Dense(1, activation="sigmoid", name="sold")(inputs))
        built.compile("sgd", loss)
        return built

    X, y = table
    plain = refit(network("binary_crossentropy"), X, y > 0, "proba")
    for loss in (["binary_crossentropy"], {"sold": keras.losses.BinaryCrossentropy()}):
        np.testing.assert_allclose(refit(network(loss), X, y > 0, "proba"), plain, rtol=1e-5)


def test_a_training_loss_of_nan_is_failed_training(torch, skorch, keras, table, refit):
    def module():
        return torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.LogSoftmax(dim=-1))

    X, y = table
    net = skorch.NeuralNetClassifier(module, max_epochs=5, lr=0.5, train_split=None)
    with pytest.raises(whyerr.FitError, match=r"(?s)Training failed.*CrossEntropyLoss"):
        whyerr.diagnose(make_pipeline(StandardScaler(), net), X, (y > 0).astype(np.int64), **QUICK)
    mended = net.set_params(criterion=torch.nn.CrossEntropyLoss)
    assert np.mean(refit(mended, X, (y > 0).astype(np.int64), "label")[0] == (y > 0)[-40:]) > 0.75

    diverging = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    diverging.compile(keras.optimizers.SGD(1e4), "mse")
    wrapped = keras.wrappers.SKLearnRegressor(diverging, fit_kwargs={"epochs": 3})
    for model, params in ((diverging, {"epochs": 3}), (wrapped, None)):
        with pytest.raises(whyerr.FitError, match="Training failed"):
            refit(model, X, y, fit_params=params)
