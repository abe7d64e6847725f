import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mlxtend.evaluate import bias_variance_decomp as theirs
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, RidgeCV
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from whyerr import FitError, InputError
from whyerr.compat import bias_variance_decomp as ours

g = np.random.RandomState(0)
X = g.normal(size=(300, 3))
Y = 2 * X[:, 0] + g.normal(size=300)
SIGN = (Y > 0).astype(int)
TREE = DecisionTreeClassifier(random_state=0)
LINEAR_PARTS = (0.8829773068253319, 0.8652228178305096, 0.017754488994822393)
TREE_PARTS = (0.1885, 0.14, 0.1095)


def run(model, X=X, y=Y, loss="mse", function=ours, **options):
    options = {"num_rounds": 20, "random_seed": 0} | ({"n_jobs": 1} if function is ours else {}) | options
    return function(model, X[:200], y[:200], X[200:], y[200:], loss=loss, **options)


def same(expected):
    return pytest.approx(expected, rel=1e-10, abs=1e-20)


class Wrapped:
    """A tree that takes any labels."""

    def fit(self, X, y):
        self.labels, codes = np.unique(y, return_inverse=True)
        self.tree = DecisionTreeClassifier(random_state=0).fit(X, codes)

    def predict(self, X):
        return self.labels[self.tree.predict(X)]


class Dense:
    def __init__(self):
        self.weights = [np.full((3, 1), 99.0), np.full(1, 99.0)]

    def kernel_initializer(self, shape):
        return np.eye(*shape)

    def bias_initializer(self, shape):
        return np.zeros(shape)

    def get_weights(self):
        return self.weights

    def set_weights(self, weights):
        self.weights = weights


class Sequential:
    """mlxtend takes any class of this name for a network, and so does the drop-in. Keras itself is in libraries/."""

    def __init__(self, softmax=False):
        self.layers, self.softmax = [Dense()], softmax

    def fit(self, X, y, epochs):
        return "history"

    def predict(self, X):
        kernel, bias = self.layers[0].weights
        p = 1 / (1 + np.exp(-X @ kernel - bias))
        return np.hstack([1 - p, p]) if self.softmax else p


def test_known_values_come_as_a_tuple_of_doubles():
    for parts, expected in [
        (run(LinearRegression()), LINEAR_PARTS),
        (run(TREE, y=SIGN, loss="0-1_loss"), TREE_PARTS),
        (run(TREE, y=np.digitize(Y, [-1, 1]), loss="0-1_loss"), (0.346, 0.28, 0.2075)),
    ]:
        assert parts == same(expected)
        assert type(parts) is tuple
        assert {type(part) for part in parts} == {np.float64}


@settings(max_examples=20)
@given(
    st.sampled_from(
        [
            (Ridge(alpha=3.0), Y + 1000, "mse"),
            (make_pipeline(StandardScaler(), LinearRegression()), Y, "mse"),
            (DecisionTreeRegressor(max_features=1, random_state=5), Y, "mse"),
            (KNeighborsRegressor(), Y.astype(np.float32), "mse"),
            (KNeighborsClassifier(2), np.digitize(Y, [-1, 0, 1]) * 2, "0-1_loss"),
            (LogisticRegression(), SIGN, "0-1_loss"),
        ]
    ),
    st.integers(0, 2**32 - 1),
    st.integers(2, 6),
)
def test_matches_mlxtend(case, seed, rounds):
    model, y, loss = case
    options = {"y": y, "loss": loss, "random_seed": seed, "num_rounds": rounds}
    assert run(model, **options) == same(run(model, function=theirs, **options))


def test_matches_mlxtend_for_boosters():
    from lightgbm import LGBMRegressor
    from xgboost import XGBRegressor

    for kind, extra in ((LGBMRegressor, {"verbose": -1}), (XGBRegressor, {})):
        model = kind(n_estimators=5, subsample=0.7, random_state=3, n_jobs=1, **extra)
        assert run(model, num_rounds=3) == same(run(model, num_rounds=3, function=theirs))


def test_workers_replay_the_same_rounds():
    assert run(TREE, y=SIGN, loss="0-1_loss", n_jobs=2) == same(TREE_PARTS)


@pytest.mark.parametrize(
    ("table", "target"),
    [
        (pd.DataFrame(X), pd.Series(Y)),
        (pd.DataFrame(X), pd.Series(Y, index=np.random.default_rng(0).permutation(300))),
        (X, Y[:, None]),
        (X, pd.DataFrame({"y": Y})),
        (X, np.column_stack([Y, Y])),
        (X.tolist(), Y.tolist()),
    ],
)
def test_any_container_gives_the_same(table, target):
    assert run(LinearRegression(), table, target, random_seed=np.int64(0)) == same(LINEAR_PARTS)


@pytest.mark.parametrize("labels", [("no", "yes"), ("0", "1"), (-1, 1), (False, True), (0.5, 1.5), (0, 10**10)])
def test_any_spelling_of_labels_gives_the_same(labels):
    y = np.array(labels)[SIGN]
    assert run(TREE, y=y[:, None], loss="0-1_loss") == same(TREE_PARTS)
    assert run(Wrapped(), y=y, loss="0-1_loss") == same(TREE_PARTS)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_matrix])
def test_sparse_tables(kind):
    parts = ours(TREE, kind(X[:200]), SIGN[:200], kind(X[200:]), SIGN[200:], num_rounds=20, random_seed=0, n_jobs=1)
    assert parts == same(TREE_PARTS)


def test_gaps_in_the_features_are_the_models_business():
    gappy = np.where(X > 1.5, np.nan, X)
    assert run(TREE, gappy, SIGN, "0-1_loss") == same(run(TREE, gappy, SIGN, "0-1_loss", theirs))


def test_frames_serve_models_that_need_names_and_models_that_need_arrays():
    frame = pd.DataFrame(X, columns=list("abc"))
    by_name = make_pipeline(make_column_transformer(("passthrough", ["a"])), Ridge())
    by_position = make_pipeline(FunctionTransformer(lambda X: X[:, :1]), Ridge())
    expected = run(Ridge(), X[:, :1], num_rounds=3)
    assert run(by_name, frame, num_rounds=3) == same(expected)
    assert run(by_position, frame, num_rounds=3) == same(expected)

    frame = pd.DataFrame({"kind": pd.Categorical(np.where(X[:, 0] > 0, "up", "down"))})
    for model in (make_pipeline(OneHotEncoder(), Ridge()), HistGradientBoostingRegressor(max_iter=20)):
        assert run(model, frame, num_rounds=2)[0] < 0.6 * Y.var()


def test_weights_follow_their_rows():
    y, weights = Y + 10 * (np.arange(300) < 100), (np.arange(200) >= 100).astype(float)
    direct = run(LinearRegression(), y=y, sample_weight=weights)
    assert direct[0] == pytest.approx(0.94, abs=0.005)
    piped = make_pipeline(StandardScaler(), LinearRegression())
    assert run(piped, y=y, sample_weight=weights) == same(direct)
    assert run(piped, y=y, linearregression__sample_weight=list(weights)) == same(direct)


def test_a_fitted_warm_start_model_is_refitted_and_left_alone():
    forest = RandomForestRegressor(3, warm_start=True, random_state=0).fit(X, Y)
    before = pickle.dumps(forest)
    assert run(forest, num_rounds=4) == same(
        run(RandomForestRegressor(3, random_state=0), num_rounds=4, function=theirs)
    )
    assert pickle.dumps(forest) == before


def test_a_sample_with_one_class_is_handled_and_reported():
    with pytest.warns(UserWarning, match=r"only one class.*in \d+ fits"):
        assert run(LogisticRegression(), y=(np.arange(300) == 7).astype(int), loss="0-1_loss") == (0, 0, 0)


def test_warns_of_class_codes_and_of_leaks():
    codes = np.digitize(Y, [-1, 1])
    for model in (TREE, Ridge()):
        with pytest.warns(UserWarning, match="class codes"):
            assert run(model, y=codes) == same(run(model, y=codes, function=theirs))
    with pytest.warns(UserWarning, match="leak"):
        run(RidgeCV(), num_rounds=2)


@pytest.mark.parametrize("softmax", [False, True])
def test_networks_are_reset_and_thresholded(softmax):
    network = Sequential(softmax)
    assert run(network, y=np.where(X[:, 0] > 0, "b", "a"), loss="0-1_loss", epochs=1) == (0, 0, 0)
    assert network.layers[0].weights[1] == 99


def test_a_network_that_cannot_be_reset_needs_a_factory():
    def build():
        network = Sequential()
        network.layers[0].weights = [np.eye(3, 1), np.zeros(1)]
        network.layers.append(Dense())
        network.layers[1].weights.pop()
        return network

    y = (X[:, 0] > 0).astype(int)
    with pytest.raises(InputError, match="function that builds"):
        run(build(), y=y, loss="0-1_loss", epochs=1)
    assert run(build, y=y, loss="0-1_loss", epochs=1) == (0, 0, 0)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"loss": "mae"}, NotImplementedError, "Did you mean 'mse'"),
        ({"loss": "0-1_loss", "y": SIGN}, InputError, "is a regressor"),
        ({"y": np.where(np.arange(300) == 250, np.nan, Y)}, InputError, "y_test is missing.*1 row.*row 50"),
        ({"y": np.where(np.arange(300) == 250, np.nan, SIGN), "loss": "0-1_loss"}, InputError, "missing"),
        ({"num_rounds": 1}, InputError, "at least 2"),
        ({"random_seed": np.random.RandomState(0)}, InputError, "random_seed"),
        ({"X": pd.DataFrame(np.where(X > 1.5, np.nan, X))}, FitError, "Input X contains NaN"),
    ],
)
def test_refusals(options, error, message):
    with pytest.raises(error, match=message):
        run(LinearRegression(), **options)


def test_refuses_unequal_lengths():
    with pytest.raises(InputError, match="200 rows but y_train has 250"):
        ours(Ridge(), X[:200], Y[:250], X[200:], Y[200:], loss="mse")


def test_memory_does_not_grow_with_rounds():
    many, peaks = np.zeros((600_000, 1)), []
    for rounds in (4, 40):
        tracemalloc.start()
        ours(DummyRegressor(), X[:, :1], Y, many, many, loss="mse", num_rounds=rounds, random_seed=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] + many.nbytes / 2
