import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.special import softmax

from whyerr._learners.symmetric_trees import PLACES, SymmetricBooster, TreePlan, _places

PLAN = TreePlan(rounds=60, rate=0.2, depth=3, n_tried=3, most_rows=2000)
RNG = np.random.default_rng(0)
X = RNG.integers(0, 4, size=(4000, 4)).astype(float)
CROSSED = ((X[:, 0] > 1) & (X[:, 1] > 1)) + X[:, 2] / 3


def fitted(target, y, weights=None):
    model = SymmetricBooster(target, PLAN, 0)
    model.fit(X, y, weights)
    return model


@settings(derandomize=True, max_examples=60)
@given(arrays(float, st.integers(1, 600), elements=st.floats(-1e6, 1e6, width=32)), st.integers(0, PLACES - 1))
def test_a_cut_between_places_parts_the_values_alike(column, place):
    places, cuts = _places(column)
    np.testing.assert_array_equal(places > place, column > cuts[place])


@pytest.mark.parametrize(
    ("target", "draw"),
    [
        ("squared", lambda rng, mean: rng.normal(mean)),
        ("poisson", lambda rng, mean: rng.poisson(mean)),
        ("gamma", lambda rng, mean: rng.gamma(4, mean / 4)),
    ],
)
def test_it_finds_the_mean_of_an_interaction(target, draw):
    mean = np.exp(CROSSED)
    found = fitted(target, draw(np.random.default_rng(1), mean).astype(float)).predict(X)
    assert np.mean((found - mean) ** 2) < 0.03 * mean.var()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_it_finds_the_chances_of_classes(n_classes):
    scores = np.column_stack([2 * CROSSED, np.full(len(X), 2), X[:, 3]])[:, :n_classes]
    y = np.argmax(scores + np.random.default_rng(1).gumbel(size=scores.shape), axis=1)
    assert np.abs(fitted("classes", y).predict_proba(X) - softmax(scores, axis=1)).mean() < 0.04


def test_it_fits_several_outputs_and_ignores_rows_of_no_weight():
    truth, counts = np.column_stack([CROSSED, X[:, 3] ** 2 / 5]), np.arange(len(X)) % 3 > 0
    found = fitted("squared", np.where(counts[:, None], truth, 9), counts.astype(float)).predict(X)
    np.testing.assert_allclose(found, truth, atol=0.1)
