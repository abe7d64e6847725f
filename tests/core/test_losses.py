import contextlib
import pickle
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize_scalar
from scipy.special import xlogy
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.metrics import get_scorer, get_scorer_names

import whyerr
from whyerr._core.losses import LOSS_NAMES, NamedScore, get_loss


def poisson_by_hand(**changes):
    functions = {
        "generator": lambda f: 2 * (xlogy(f, f) - f),
        "gradient": lambda f: 2 * np.log(f),
        "inverse_gradient": lambda theta: np.exp(theta / 2),
    }
    return whyerr.BregmanLoss(**functions | changes)


@given(st.integers(0, 10**6))
def test_a_users_generator_gives_the_same_split_as_the_built_in_loss(seed):
    rng = np.random.default_rng(seed)
    y, predictions = rng.poisson(2, 20), rng.lognormal(size=(4, 20))
    by_hand, built_in = (whyerr.decompose(predictions, y, loss=loss) for loss in (poisson_by_hand(), "poisson"))
    np.testing.assert_allclose(by_hand.rows.variance, built_in.rows.variance, atol=1e-11)
    np.testing.assert_allclose(by_hand.rows.error, built_in.rows.error, atol=1e-11)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"inverse_gradient": np.exp}, "does not undo"),
        ({"gradient": np.log, "inverse_gradient": np.exp}, "not the slope"),
        (
            {"generator": lambda f: -(f**2), "gradient": lambda f: -2 * f, "inverse_gradient": lambda t: -t / 2},
            "convex",
        ),
        ({"generator": lambda f: f * np.log(f)}, "finite generator"),
    ],
)
def test_functions_that_do_not_belong_together_are_refused(changes, message):
    with pytest.raises(whyerr.InputError, match=message):
        poisson_by_hand(**changes).check(np.arange(9))


@pytest.mark.parametrize("name", ["squared", "poisson", "gamma"])
def test_the_centroid_is_nearest_to_the_refits(name):
    loss, refits = get_loss(name), np.array([[0.3], [1.0], [4.0]])
    least = minimize_scalar(lambda c: loss.divergence(np.array([c]), refits).mean(), bounds=(0.1, 5))
    assert loss.centroid(refits)[0] == pytest.approx(least.x, abs=1e-4)


@pytest.mark.parametrize("name", ["logistic", "exponential", "hinge"])
def test_the_best_score_has_the_least_expected_loss(name):
    loss = get_loss(name)
    least = minimize_scalar(lambda f: [0.3, 0.7] @ loss(np.arange(2), np.full(2, f)), bounds=(-5, 5))
    assert loss.best(np.array([0.3, 0.7])) == pytest.approx(least.x, abs=1e-4)


@pytest.mark.parametrize("name", ["poisson", "gamma"])
def test_clipping_follows_the_scale_of_the_targets(name):
    y, predictions = np.array([1.0, 2, 3]), np.array([-1.0, 0, 1e-9])
    small, large = get_loss(name, y), get_loss(name, 100 * y)
    assert small.count_clipped(predictions) == 2
    np.testing.assert_allclose(100 * small.clip(predictions), large.clip(100 * predictions))


@pytest.mark.parametrize(
    ("name", "y", "message"),
    [
        ("poisson", [1, -1, -2], "2 rows .the first is row 1"),
        ("gamma", [1, 0], "positive"),
        ("hinge", [0, 1, 2], "two classes"),
        ("zero_one", [0, 0.5], "needs classes"),
        ("absolute", [[1, 2]], "one target a row"),
        ("squared", ["a"], "numbers"),
        ("sqared", [1], "Did you mean 'squared'"),
        (np.abs, [1], "whyerr.Loss"),
    ],
)
def test_bad_targets_and_losses_are_named(name, y, message):
    with pytest.raises(whyerr.InputError, match=message):
        get_loss(name, np.array(y))


def test_built_in_losses_can_travel_to_a_worker():
    assert tuple(pickle.loads(pickle.dumps(get_loss(name))).name for name in LOSS_NAMES) == LOSS_NAMES


@pytest.mark.parametrize("name", get_scorer_names())
def test_a_scorers_name_says_what_it_asks_of_a_model(name):
    asked = []

    class Watched(DummyClassifier):
        def predict(self, X):
            asked.append("label")
            return super().predict(X)

        def predict_proba(self, X):
            asked.append("proba")
            return np.full((len(X), 2), 0.5)

    score, X, y = NamedScore(name), np.zeros((4, 1)), np.array([1, 2, 1, 2])
    if score.output == "value":
        assert np.isfinite(get_scorer(name)(DummyRegressor().fit(X, y + 0.5), X, y + 0.25))
        return
    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
        get_scorer(name)(Watched(strategy="most_frequent").fit(X, y), X, y)
    assert asked[0] == score.output


def test_a_users_loss_claims_no_property_by_its_name():
    class Lookalike:
        name, output = "zero_one", "value"
        check = centroid = __call__ = staticmethod(lambda *arrays: None)

    loss = get_loss(Lookalike())
    assert loss.name == "zero_one"
    assert loss.splits
    assert not (loss.rate)
    assert not (loss.bregman)
    assert not (loss.has_best)
