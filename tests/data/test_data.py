import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import SVR

from whyerr import InputError
from whyerr._data.rows import take_rows
from whyerr._engine import prepare
from whyerr._study.provenance import describe_run

X = np.arange(12.0).reshape(6, 2)
Y = np.arange(6.0)
CONTAINERS = [np.array, np.asfortranarray, np.ndarray.tolist, sparse.csr_array, pl.DataFrame]
CONTAINERS.append(lambda X: pd.DataFrame(X, index=[5, 3, 3, 0, 1, 2]))


@given(st.sampled_from(CONTAINERS), st.lists(st.integers(0, 5), min_size=1, max_size=8))
def test_rows_are_taken_by_position_and_keep_their_type(container, rows):
    table = container(X)
    taken = take_rows(table, np.array(rows))
    assert type(taken) is type(table)
    assert np.array_equal(taken.toarray() if sparse.issparse(taken) else np.asarray(taken), X[rows])


@pytest.mark.parametrize("container", [np.array, np.ndarray.tolist])
def test_a_split_is_private(container):
    table = container(X)
    split = prepare(table, Y, classify=False).split(np.arange(3), np.arange(3, 6))
    split.X[0][0] = split.X_test[0][0] = split.y[0] = -1
    assert np.array_equal(table, X)
    assert Y[0] == 0


def test_columns_are_encoded():
    dates = pd.Series(pd.date_range("1970-01-02", periods=6, freq="12h", tz="UTC"))
    data = prepare(X, pd.DataFrame({"kind": list("bacbac")}), classify=True, groups=list("zzyyxx"), time=dates)
    assert (data.classes.tolist(), data.y.tolist()) == (["a", "b", "c"], [1, 0, 2] * 2)
    assert (data.target_name, data.groups.tolist()) == ("kind", [2, 2, 1, 1, 0, 0])
    assert data.time_is_dates
    assert data.time.tolist() == [1, 1.5, 2, 2.5, 3, 3.5]


@pytest.mark.parametrize(
    "wrap", [lambda array: array, pa.Array.dictionary_encode, lambda array: pa.table({"y": array})]
)
def test_arrow_text_is_accepted_as_labels_and_groups(wrap):
    labels = wrap(pa.array(list("bacbac")))
    data = prepare(X, labels, classify=True, groups=labels)
    assert data.classes.tolist() == ["a", "b", "c"]
    assert data.y.tolist() == data.groups.tolist() == [1, 0, 2] * 2


def test_a_precomputed_kernel_is_sliced_on_both_axes():
    kernel = X @ X.T
    split = prepare(kernel, Y, classify=False, model=SVR(kernel="precomputed")).split([0, 2], [5])
    assert np.array_equal(split.X, X[[0, 2]] @ X[[0, 2]].T)
    assert np.array_equal(split.X_test, X[[5]] @ X[[0, 2]].T)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"min_rows": 7}, "has 6, and this needs at least 7"),
        ({"y": Y[:5]}, "6 rows but the target y has 5"),
        ({"y": np.ones(6)}, "constant"),
        ({"y": [1, 2, np.inf, 4, 5, -np.inf]}, "infinite in 2 rows, first in row 2"),
        ({"y": [1, None, 3, 4, 5, 6]}, "missing .* 1 row, first in row 1"),
        ({"y": ["a", "b", "a", np.nan, "a", "b"], "classify": True}, "missing .* first in row 3"),
        ({"y": pl.Series([1, 2, 3, 4, None, 6])}, "missing .* first in row 4"),
        ({"y": pa.chunked_array([["a", None, "b"] * 2]).dictionary_encode(), "classify": True}, "missing .* in row 1"),
        ({"groups": pa.table({"g": pa.array(["a", None, "b"] * 2).dictionary_encode()})}, "groups is missing"),
        ({"y": list("aaaaaa"), "classify": True}, "only one class, 'a'"),
        ({"y": list("ababab")}, "text such as 'a'"),
        ({"y": Y + 0.1, "classify": True}, "continuous"),
        ({"y": ["a", 1] * 3, "classify": True}, "mix int and str"),
        ({"y": "price"}, "Pass the column itself"),
        ({"X": "houses.csv"}, "read_table"),
        ({"X": X[:, :0]}, "no columns"),
        ({"sample_weight": Y - 1}, "negative"),
        ({"sample_weight": Y * 0}, "Every sample_weight is zero"),
        ({"groups": [1, 1, None, 2, 2, 2]}, "groups is missing"),
        ({"time": ["01/02/2024"] * 6}, "not a date of the form"),
    ],
)
def test_bad_input_is_named(changes, message):
    with pytest.raises(InputError, match=message):
        prepare(**{"X": X, "y": Y, "classify": False} | changes)


def test_one_class_can_be_allowed():
    assert prepare(X, ["a"] * 6, classify=True, allow_constant=True).classes.tolist() == ["a"]


def test_a_run_records_the_table_by_its_values_and_the_model_without_addresses():
    def record(table):
        return describe_run(SVR(kernel=lambda a, b: a @ b.T), prepare(table, Y, classify=False), 3, loss="x", gap=None)

    assert record(X) == record(np.asfortranarray(X))
    assert record(X).table_digest != record(X + np.eye(6, 2) * 1e-9).table_digest
    assert "0x" not in record(X).model
    assert record(X).settings == (("loss", "x"),)
    assert describe_run(Ridge(alpha=2), None, 0).model == "Ridge(alpha=2)"
