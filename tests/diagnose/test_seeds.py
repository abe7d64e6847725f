"""The variance that comes from the seed, against closed forms."""

import numpy as np
import pytest
from scipy.special import ndtr
from sklearn.linear_model import LinearRegression
from sklearn.neural_network import MLPRegressor

import whyerr


def linear(n=400, d=40, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X[:, 0] + rng.normal(size=n)


def shaken(X, y, seed, jitter):
    """Least squares, with weights then moved at random, which adds `jitter` to the variance."""
    shake = np.random.default_rng(seed).normal(size=X.shape[1]) * np.sqrt(jitter / X.shape[1])
    return np.linalg.lstsq(X, y)[0] + shake


def diagnose(model, X, y, **keywords):
    return whyerr.diagnose(model, X, y, **{"seeds": 2, "noise": 1.0, "n_jobs": 1, **keywords})


@pytest.mark.parametrize("jitter", [0.02, 1.0])
@pytest.mark.long
def test_it_covers_the_closed_form(jitter):
    model = whyerr.from_functions(shaken, lambda weights, X: X @ weights, jitter=jitter)
    runs = [diagnose(model, *linear(seed=seed), random_state=seed) for seed in range(12)]
    found = [run.seed_variance for run in runs]
    assert sum(each.low < jitter < each.high for each in found) >= 10
    assert np.mean([each.value for each in found]) == pytest.approx(jitter, rel=0.1)
    assert all(run.seed_variance.value <= run.variance.value for run in runs)
    assert ("would remove most" in runs[0].causes[-1]) == (jitter == 1)
    assert ("would gain little" in runs[0].causes[-1]) == (jitter < 1)


def test_under_zero_one_loss_it_is_what_a_vote_of_seeds_removes():
    """The learner knows the true boundary and tilts it at random, so the vote of its seeds errs only by the noise."""

    def tilted(X, y, seed):
        return np.eye(X.shape[1])[0] + np.random.default_rng(seed).normal(size=X.shape[1]) * 0.15

    X, y = linear(3000)
    found = diagnose(whyerr.from_functions(tilted, lambda w, X: (X @ w > 0) * 1), X, (y > 0) * 1, noise=0.25)
    rows = np.random.default_rng(1).normal(size=(20_000, 40))
    wrong = [ndtr(-rows[:, 0] * np.sign(rows @ tilted(rows, None, seed))).mean() for seed in range(100)]
    assert found.seed_variance.low < np.mean(wrong) - 0.25 < found.seed_variance.high
    assert found.seed_variance.value > 0.7 * found.variance.value


def test_a_model_that_ignores_its_seed_has_none_and_the_rest_is_unchanged():
    plain, twice = (diagnose(LinearRegression(), *linear(), seeds=seeds) for seeds in (1, 2))
    assert plain.seed_variance is None
    assert twice.seed_variance.high == 0
    assert (twice.error, twice.variance) == (plain.error, plain.variance)


def test_it_is_the_same_on_workers_and_from_a_checkpoint(tmp_path):
    model = whyerr.from_functions(shaken, lambda weights, X: X @ weights, jitter=0.5)
    first, again, workers = (
        diagnose(model, *linear(), effort="quick", seeds=3, **own).seed_variance
        for own in ({"checkpoint": tmp_path}, {"checkpoint": tmp_path}, {"n_jobs": 2})
    )
    assert first == again == workers


@pytest.mark.parametrize("seeds", [0, 1.5, True, "2", 1000])
def test_a_bad_number_of_seeds_is_refused(seeds):
    with pytest.raises(whyerr.InputError, match="seeds is how many"):
        diagnose(LinearRegression(), *linear(), seeds=seeds)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.long
def test_fixed_epochs_are_named():
    X, y = linear(600, 3)
    hurried = diagnose(MLPRegressor(hidden_layer_sizes=8, max_iter=3, batch_size=8), X, y + 3, seeds=1, effort="quick")
    assert "max_iter=3" in hurried.headline
    assert "epochs" in " ".join(hurried.notes)
    assert "epochs" not in str(diagnose(LinearRegression(), X, y, effort="quick"))
