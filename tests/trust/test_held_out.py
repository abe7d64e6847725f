"""`certify` gives no bound on the model's own rows, or where a heavy tail would break it."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import whyerr
from whyerr import InputError, certify

MENDS = r"X_train= \(--train FILE\).*held_out=True \(--held-out\)"


def noisy(n, coarse=False):
    """The least error rate is about 0.27."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 10))
    X = X.round() if coarse else X
    return X, (X[:, 0] + X[:, 1] + 1.6 * rng.normal(size=n) > 0).astype(int)


class Sealed:
    """A model of no known library."""

    def __init__(self, model):
        self.predict = lambda X: model.predict(X)


def check(model, X, y, n_trained, take=lambda X, rows: X[rows], resplit=True):
    """A quarter of the training rows and a re-split are refused, and new rows are not."""
    n = n_trained // 4
    for rows in (np.r_[:n], np.r_[n_trained - 3 * n // 4 : n_trained + n // 4])[: 1 + resplit]:
        with pytest.raises(InputError, match=MENDS):
            certify(model, take(X, rows), y[rows])
    new = np.r_[n_trained : len(y)]
    assert certify(model, take(X, new), y[new]).n_rows == len(new)


@pytest.mark.parametrize(
    ("library", "name", "settings"),
    [
        ("lightgbm", "LGBMClassifier", {"verbose": -1, "n_jobs": 1}),
        ("xgboost", "XGBClassifier", {"n_jobs": 1}),
        ("catboost", "CatBoostClassifier", {"iterations": 100, "learning_rate": 0.3, "verbose": 0, "thread_count": 1}),
    ],
)
def test_a_booster_gets_no_bound_on_some_of_its_own_rows(library, name, settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = noisy(5000)
    check(getattr(pytest.importorskip(library), name)(**settings).fit(X[:4000], y[:4000]), X, y, 4000)


@pytest.mark.parametrize(
    ("model", "coarse"),
    [(HistGradientBoostingClassifier(random_state=0), False), (RandomForestClassifier(30, random_state=0), True)],
)
def test_nor_does_histogram_boosting_or_a_forest_on_coarse_columns(model, coarse):
    X, y = noisy(5000, coarse)
    check(model.fit(X[:4000], y[:4000]), X, y, 4000)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_nor_does_a_network_that_shows_only_its_labels():
    X, y = noisy(2000)
    model = MLPClassifier((64, 64), learning_rate_init=0.01, max_iter=60, random_state=0)
    check(Sealed(model.fit(X[:1600], y[:1600])), X, y, 1600)


@pytest.mark.parametrize("form", ["pandas", "polars", "sparse", "images", "one column"])
def test_any_form_of_table_is_checked(form):
    X, y = noisy(1000)
    forest = RandomForestRegressor(10, random_state=0)
    model, take = forest, lambda X, rows: X[rows]
    if form in ("pandas", "polars"):
        columns = {f"x{j}": X[:, j] for j in range(4)} | {"shop": np.array(list("abc"))[np.arange(1000) % 3]}
        X = pytest.importorskip(form).DataFrame(columns)
        model = make_pipeline(make_column_transformer((OneHotEncoder(), ["shop"]), remainder="passthrough"), forest)
        take = (lambda X, rows: X.iloc[rows]) if form == "pandas" else take
    X = sparse.csr_array(X) if form == "sparse" else X[:, :1] if form == "one column" else X
    sealed = Sealed(model.fit(take(X, np.r_[:800]), y[:800]))
    if form == "images":
        X, sealed.predict = X.reshape(-1, 2, 5), lambda X: model.predict(X.reshape(-1, 10))
    check(sealed, X, y + 0.0, 800, take, resplit=False)


def test_a_perfect_score_on_texts_is_refused_unless_the_texts_explain_it():
    rng = np.random.default_rng(0)
    texts, y = [" ".join(f"w{i}" for i in row) for row in rng.integers(3000, size=(400, 12))], rng.integers(2, size=400)
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    with pytest.raises(InputError, match=MENDS):
        certify(Sealed(model.fit(texts, y)), texts[:200], y[:200])
    texts = [f"{text} {('bad', 'good')[label]}" for text, label in zip(texts, y, strict=True)]
    assert certify(Sealed(model.fit(texts[:200], y[:200])), texts[200:], y[200:]).bound < 0.02


def test_perfect_and_undertrained_models_keep_their_certificates():
    X, y = noisy(2000)
    exact = X @ np.arange(10.0)
    assert certify(Sealed(LinearRegression().fit(X[:1000], exact[:1000])), X[1000:], exact[1000:]).bound < 1
    xor = (X[:, 0] * X[:, 1] > 0).astype(int)
    for rounds in (3, 60):
        model = HistGradientBoostingClassifier(max_iter=rounds).fit(X[:1000], xor[:1000])
        assert certify(model, X[1000:], xor[1000:]).bound < 0.5
    X, y = load_digits(return_X_y=True)
    assert certify(Sealed(KNeighborsClassifier(3).fit(X[::2], y[::2])), X[1::2], y[1::2]).bound < 0.04


def test_vouching_or_the_training_rows_settle_a_doubt():
    X, y = noisy(1000)
    model = KNeighborsClassifier(1).fit(X[:500], y[:500])
    assert certify(model, X[:500], y[:500], held_out=True).observed == 0
    assert certify(model, X[:500], y[:500], X_train=X[500:]).observed == 0
    assert certify(model, X[500:], y[500:], X_train=X[:500]) == certify(model, X[500:], y[500:])


@pytest.mark.parametrize(
    "form",
    [
        lambda X: X,
        lambda X: X.astype(np.float32),
        lambda X: X.tolist(),
        lambda X: pd.DataFrame(X).iloc[::-1, ::-1],
        lambda X: np.repeat(X, 3, axis=0),
    ],
)
def test_one_measured_row_in_common_is_refused_whatever_is_vouched(form):
    X, y = noisy(400)
    with pytest.raises(InputError, match=r"holds 1 of these 201 rows \(first, row 0\)"):
        certify(DummyClassifier().fit(X, y), pd.DataFrame(X[199:]), y[199:], X_train=form(X[:200]), held_out=True)


@pytest.mark.parametrize("form", [sparse.csr_array, lambda X: [str(row) for row in X]])
def test_sparse_rows_and_texts_are_compared_too(form):
    X, y = noisy(400)
    model = DummyClassifier().fit(X, y)
    assert not certify(model, form(X[200:]), y[200:], X_train=form(X[:200])).notes
    with pytest.raises(InputError, match="holds 2 of these"):
        certify(model, form(X[198:]), y[198:], X_train=form(X[:200]))


@pytest.mark.parametrize("n_columns", [1, 4, 6])
def test_coarse_rows_may_recur_by_chance_but_no_more_than_that(n_columns):
    rng = np.random.default_rng(n_columns)
    X, y = rng.integers(5, size=(1300, n_columns)), rng.integers(2, size=1300)
    model = DummyClassifier().fit(X, y)
    assert "recur by chance" in certify(model, X[1000:], y[1000:], X_train=X[:1000]).notes[0]
    own = np.r_[:1000] if n_columns == 1 else np.r_[775:1075]
    with pytest.raises(InputError, match="more than chance"):
        certify(model, X[own], y[own], X_train=X[:1000])
    assert certify(model, X[own], y[own], X_train=X[:1000], held_out=True).bound > 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X_train": np.ones((5, 3))}, "3 columns"),
        ({"X_train": np.ones((0, 10))}, "no rows"),
        ({"X_train": pd.DataFrame({"a": [1]})}, "lacks the column 0"),
        ({"X_train": "train.csv"}, "read_table"),
        ({"held_out": "yes"}, "True or False"),
        ({"held_out": True, "trained_on": True}, "one or the other"),
    ],
)
def test_bad_evidence_is_refused(options, message):
    X, y = noisy(50)
    with pytest.raises(InputError, match=message):
        certify(DummyClassifier().fit(X, y), pd.DataFrame(X), y, **options)


@pytest.mark.long
def test_a_bound_on_the_squared_error_of_a_lognormal_target_holds_or_is_not_given():
    rng, bounds = np.random.default_rng(0), []
    model = LinearRegression().fit(rng.normal(size=(1000, 3)), rng.lognormal(size=1000))
    risk = np.e**2 - np.e + (model.intercept_ - np.e**0.5) ** 2 + model.coef_ @ model.coef_
    for _ in range(150):
        try:
            bounds.append(certify(model, rng.normal(size=(300, 3)), rng.lognormal(size=300)).bound)
        except InputError as error:
            assert "too heavy a tail" in str(error)
    assert len(bounds) > 75
    assert np.sum(np.array(bounds) < risk) <= 8


def test_a_light_tail_costs_little_and_one_with_no_mean_gets_no_bound():
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(50, 300))
    margins = [whyerr.certify_predictions(each, 0 * each).bound - np.mean(each**2) for each in errors]
    assert np.median(margins) < 1.3 * 1.645 * np.sqrt(2 / 300)
    wild = rng.standard_cauchy(3000)
    with pytest.raises(InputError, match=r"too heavy a tail.*loss_range"):
        whyerr.certify_predictions(wild, 0 * wild)


def test_a_mean_leaves_room_for_a_heavy_tail_on_either_side_and_in_groups():
    rng, truth = np.random.default_rng(0), np.e**2 - np.e
    samples = (rng.lognormal(size=(150, 300)) - np.e**0.5) ** 2
    found = [whyerr.mean_interval(each) for each in samples]
    assert sum(each.high < truth for each in found) <= 6
    assert whyerr.mean_interval(-samples[0]).low == pytest.approx(-found[0].high)
    paired = whyerr.mean_interval(np.tile(samples[0], 2), groups=np.tile(np.arange(300), 2))
    assert paired.high == pytest.approx(found[0].high)
    assert whyerr.mean_interval(rng.standard_cauchy(3000) ** 2).high == np.inf
