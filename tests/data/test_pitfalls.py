"""Inputs that would mislead in silence are caught by every analysis."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Lasso, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import InputError

QUICK = {"effort": "quick", "n_jobs": 1}


def table(n_rows=200):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    return X, 2 * X["a"] + rng.normal(size=n_rows)


def search(model):
    return GridSearchCV(model, {"random_state": [0, 1]}, cv=2)


FITTING = {
    "diagnose": lambda model, X, y: whyerr.diagnose(model, X, y, **QUICK),
    "remedies": lambda model, X, y: whyerr.remedies(model, X, y, **QUICK),
    "sweep": lambda model, X, y: whyerr.sweep(model, X, y, param="random_state", values=[0, 1], **QUICK),
    "excess_risk": lambda model, X, y: whyerr.excess_risk(model, X, y, **QUICK),
    "compare": lambda model, X, y: whyerr.compare({"one": model, "other": model}, X, y, **QUICK),
    "audit_search": lambda model, X, y: whyerr.audit_search(search(model), X, y, n_jobs=1),
    "shift": lambda model, X, y: whyerr.shift(model, X, y, X, y, n_jobs=1),
}
ANALYSES = FITTING | {"certify": lambda model, X, y: whyerr.certify(model.fit(*table()), X, y, loss_range=(0, 100))}


@pytest.mark.parametrize("name", ANALYSES)
def test_a_sorted_frame_with_an_unsorted_target_is_refused(name):
    X, y = table()
    with pytest.raises(InputError, match=r"index of y.*another order.*\.loc\["):
        ANALYSES[name](Ridge(), X.sort_values("b"), y)


def test_labels_in_another_order_are_refused_even_where_no_column_shows_it():
    X, _ = table()
    y = X["a"] ** 2
    with pytest.raises(InputError, match=r"index of y.*another order"):
        whyerr.diagnose(Ridge(), X.sort_values("b"), y, **QUICK)
    with pytest.raises(InputError, match=r"index of groups.*another order"):
        whyerr.diagnose(Ridge(), X, y, groups=pd.Series(np.arange(200) // 4).sample(frac=1, random_state=0), **QUICK)


def test_indexes_that_may_be_right_get_a_note_and_fresh_ones_none():
    X, y = table()
    X.index, y.index = np.arange(200) + 500, np.arange(200) + 7
    assert "index of y" in " ".join(whyerr.diagnose(Ridge(), X, y, noise=1, **QUICK).notes)
    assert "index" not in " ".join(whyerr.diagnose(Ridge(), X, y.reset_index(drop=True), noise=1, **QUICK).notes)


@pytest.mark.parametrize("name", ANALYSES)
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_a_target_beyond_the_arithmetic_is_refused(name, scale):
    X, y = table()
    with pytest.raises(InputError, match=r"scale of y.*Rescale"):
        ANALYSES[name](Ridge(), X, y * scale)


@pytest.mark.parametrize(("of_X", "of_y"), [(1, 1e-40), (1, 1e-100), (1, 1e80), (1e31, 1)])
def test_extreme_units_are_refused_by_name(of_X, of_y):
    X, y = table()
    with pytest.raises(InputError, match=r"The scale of .*Rescale"):
        whyerr.diagnose(Lasso(), X * of_X, y * of_y, **QUICK)


def test_the_units_that_are_taken_give_the_same_shares():
    X, y = table()
    plain, small, large = (whyerr.diagnose(Ridge(), X, y * scale, **QUICK).shares for scale in (1, 1e-33, 1e70))
    for scaled in (small, large):
        for part, share in plain.items():
            assert [scaled[part].value, scaled[part].low] == pytest.approx([share.value, share.low], abs=0.005)


@pytest.mark.parametrize("name", FITTING)
def test_ten_thousand_classes_are_refused_before_any_fit(name, monkeypatch):
    monkeypatch.setattr(DecisionTreeClassifier, "fit", lambda *_, **__: pytest.fail("fitted"))
    words = pd.Series([f"word {row // 2}" for row in range(20_000)])
    with pytest.raises(InputError, match="10,000 classes, and the limit is 2,000"):
        FITTING[name](DecisionTreeClassifier(), table(20_000)[0], words)
