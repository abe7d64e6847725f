import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeRegressor

from whyerr import lab
from whyerr._improve.restraints import LookaheadClassifier, LookaheadRegressor


def squares(model, X, y, weights):
    return weights @ (model.fit(X, y, sample_weight=weights).predict(X) - y) ** 2


@given(st.integers(0, 1000))
@settings(max_examples=10)
def test_at_depth_two_it_equals_a_search_of_every_tree(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = rng.integers(4, size=(40, 3)).astype(float), rng.normal(size=40), rng.uniform(0.5, 2, 40)
    least = min(
        sum(squares(DecisionTreeRegressor(max_depth=1), X[side], y[side], weights[side]) for side in (left, ~left))
        for left in (X[:, j] <= cut for j in range(3) for cut in np.unique(X[:, j])[:-1])
    )
    np.testing.assert_allclose(squares(LookaheadRegressor(2), X, y, weights), least)


def test_it_finds_xor_among_idle_columns_with_gaps():
    X, y = lab.xor(5, flip=0).sample(300)
    X[::3, 4] = np.nan
    assert LookaheadClassifier(2).fit(X, y).score(X, y) > 0.99
