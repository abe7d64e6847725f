import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from whyerr import InputError
from whyerr._core.notes import Caveat
from whyerr._data.encoding import encode_table, fit_encoder
from whyerr._learners.features import TableFeatures

MIXED = {
    "size": [1.5, None, float("inf"), 4.0],
    "town": ["b", "a", None, "b"],
    "sold": [True, None, False, True],
    "day": [dt.date(1970, 1, 2), dt.date(1970, 2, 2), None, dt.date(1970, 1, 2)],
    "wait": [dt.timedelta(minutes=1), None, dt.timedelta(0), dt.timedelta(seconds=2)],
    "cost": [Decimal("1.5"), None, Decimal("2.0"), Decimal("2.5")],
}
N = np.nan
ENCODED = [
    [1.5, 1, 1, 1, 1, 4, 60, 1.5],
    [N, 0, N, 32, 2, 0, N, N],
    [N, N, 0, N, N, N, 0, 2],
    [4, 1, 1, 1, 1, 4, 2, 2.5],
]


@pytest.mark.parametrize(
    "build",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda data: pd.DataFrame(data).convert_dtypes(),
        lambda data: pl.DataFrame(data).to_pandas(use_pyarrow_extension_array=True),
        lambda data: pd.DataFrame(data).astype({"town": "category"}),
        lambda data: pl.DataFrame(data).cast({"town": pl.Categorical}),
        lambda data: [list(row) for row in zip(*data.values(), strict=True)],
        lambda data: pd.DataFrame(data).to_dict("records"),
    ],
)
def test_every_container_gives_the_same_numbers(build):
    encoded = encode_table(build(MIXED))
    np.testing.assert_array_equal(encoded.values, ENCODED)
    assert np.flatnonzero(encoded.categorical).tolist() == [1]


def test_the_table_says_where_each_feature_comes_from():
    table = encode_table(pd.DataFrame(MIXED | {"day (month)": [1, 2, 3, 4]}))
    assert table.sources[3:6] == ("day", "day", "day")
    assert table.cycles == {"day (month)": "month", "day (weekday)": "weekday"}
    assert table.names[-1] == "day (month)'"
    assert table.labels == {"town": ("a", "b"), "sold": ("False", "True")}
    assert table.cells(1).tolist() == ["b", "a", None, "b"]


@pytest.mark.parametrize("build", [pd.DataFrame, pl.DataFrame])
def test_new_rows_are_coded_as_the_old_ones_were(build):
    encoder = pickle.loads(pickle.dumps(fit_encoder(pd.DataFrame(MIXED))))
    for row, expected in enumerate(ENCODED):
        alone = build({name: cells[row : row + 1] for name, cells in reversed(MIXED.items())})
        np.testing.assert_array_equal(encoder.transform(alone).values, [expected])


def test_new_rows_may_hold_unknown_levels_and_odd_cells_but_lack_no_column():
    encoder = fit_encoder(pd.DataFrame(MIXED))
    new = pd.DataFrame(MIXED).assign(town=["A", "b", "z", None], size=["2", "many", None, "3"], day="1970-03-02 06:00")
    values = encoder.transform(new.assign(more=1)).values
    np.testing.assert_array_equal(values[:, :2], [[2, 2], [N, 1], [N, 2], [3, N]])
    np.testing.assert_array_equal(values[0, 3:6], [60.25, 3, 0])
    with pytest.raises(InputError, match="'town'"):
        encoder.transform(new.drop(columns="town"))
    with pytest.raises(InputError, match="3 cells"):
        fit_encoder(np.ones((4, 3))).transform(np.ones((4, 2)))


def test_a_clean_array_is_not_copied_and_an_infinite_one_is_not_changed():
    X = np.ones((3, 2))
    assert encode_table(X).values is X
    X[0, 0] = np.inf
    encoded = encode_table(X)
    assert np.isnan(encoded.values[0, 0])
    assert np.isinf(X[0, 0])
    assert encoded.notes == (Caveat.INFINITE_CELLS(1),)


def test_a_string_array_has_its_numbers_and_dates_parsed_but_not_its_postcodes():
    encoded = encode_table(np.array([["1.5", "01234", "1970-01-02"], ["nan", "99999", "1970-01-09"]]))
    np.testing.assert_array_equal(encoded.values, [[1.5, 0, 1], [N, 1, 8]])
    assert encoded.kinds == ("number", "category", "date")


def test_empty_columns_of_any_type_are_missing():
    frame = pd.DataFrame({kind: pd.Series([None, None], dtype=kind) for kind in ("str", "object", "M8[s]", "category")})
    assert np.isnan(encode_table(frame).values).all()


def test_ids_and_nested_values_are_left_out():
    encoded = encode_table(pd.DataFrame({"key": [f"k{i}" for i in range(50)], "tags": [[1]] * 50, "x": range(50)}))
    assert (encoded.names, encoded.skipped) == (("x",), ("key", "tags"))
    assert encoded.notes[0] == Caveat.UNREAD_COLUMNS(encoded.skipped)
    assert "key" in encoded.skipped
    assert encode_table([[1], [1, 2]]) is None


def test_sparse_stays_sparse_until_the_features_cap_it():
    X = sparse.random(50, 3000, density=0.01, format="coo", random_state=0)
    values = encode_table(X).values
    assert values.format == "csr"
    assert TableFeatures().fit_transform(values).shape == (50, 500)
    assert (TableFeatures(scale=False, keep_sparse=True).fit_transform(values) != X).nnz == 0


def test_features_match_scikit_learn():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(80, 2)), rng.integers(4, size=80)])
    X[::7, 0] = np.nan
    train, test = X[:60], X[60:]
    imputer = SimpleImputer(strategy="median").fit(train[:, :2])
    numbers = StandardScaler().fit(imputer.transform(train[:, :2])).transform(imputer.transform(test[:, :2]))
    levels = OneHotEncoder(sparse_output=False).fit(train[:, 2:]).transform(test[:, 2:])
    features = TableFeatures([False, False, True]).fit(train).transform(test)
    np.testing.assert_allclose(features, np.hstack([numbers, np.isnan(test[:, :1]), levels]))


def test_a_many_valued_column_keeps_its_signal_and_leaks_none():
    rng = np.random.default_rng(0)
    codes = rng.integers(300, size=(3000, 1))
    effect, noise = rng.normal(size=300)[codes[:, 0]], rng.normal(size=3000)
    features = TableFeatures([True]).fit(codes[:2000], (effect + noise)[:2000]).transform(codes[2000:])
    assert features.shape == (1000, 1)
    assert np.corrcoef(features[:, 0], effect[2000:])[0, 1] > 0.88
    # Means that included a row's own target would correlate with pure noise by about 0.3.
    assert np.corrcoef(TableFeatures([True]).fit_transform(codes, noise)[:, 0], noise)[0, 1] < 0.06


@given(arrays(float, (12, 2)), arrays(float, (12, 1), elements=st.sampled_from([N, 0, 1, 2, 70])), st.booleans())
def test_features_are_always_finite_and_of_one_width(numbers, codes, scale):
    X = np.hstack([numbers, codes])
    features = TableFeatures([False, False, True], scale=scale)
    train, test = features.fit_transform(X[:8], np.arange(8) % 3), features.transform(X[8:])
    assert train.shape[1] == test.shape[1]
    assert np.isfinite(np.vstack([train, test]).astype(np.float32)).all()


def test_a_missing_value_of_an_arrow_dictionary_stays_missing():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"kind": pa.array(["a", None, "b"] * 10).dictionary_encode()})
    assert np.isnan(encode_table(table).values[:, 0]).tolist() == [False, True, False] * 10
