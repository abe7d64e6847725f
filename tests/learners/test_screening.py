import numpy as np
import pytest
from scipy import sparse
from sklearn.dummy import DummyRegressor

import whyerr
from whyerr._learners.features import screen


@pytest.mark.parametrize("classify", [False, True])
def test_a_line_and_a_bowl_are_kept_among_idle_gappy_and_constant_columns(classify):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 3000)) + 50
    y = X[:, 2000] + (X[:, 2500] - 50) ** 2
    X[rng.random(X.shape) < 0.05], X[:, 0], X[:, 1] = np.nan, np.nan, 3.0
    assert screen(X, y > np.median(y) if classify else y, classify=classify, most=2).tolist() == [2000, 2500]


def test_a_sparse_table_keeps_its_telling_columns_and_its_fullest():
    rng = np.random.default_rng(0)
    X = (rng.random((2000, 1500)) < 0.01).astype(float)
    X[:, 7] = rng.normal(size=2000)
    y = X[:, [900, 1000, 1100]].sum(axis=1) + 0.1 * rng.normal(size=2000)
    assert screen(sparse.csr_matrix(X), y, classify=False, most=4).tolist() == [7, 900, 1000, 1100]


@pytest.mark.parametrize("signal", [0.0, 1.0])
@pytest.mark.long
def test_the_floor_of_a_wide_table_finds_a_curve_and_gains_nothing_from_the_search(signal):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(300, 2000))
    y = signal * 2 * X[:, 1500] ** 2 + rng.normal(size=300)
    found = whyerr.diagnose(DummyRegressor(), X, y, effort="quick", n_jobs=1)
    assert 0.85 < found.reached.value < 2.5
    assert found.noise.low <= 1 <= found.noise.high
