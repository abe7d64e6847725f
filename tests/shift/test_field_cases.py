"""Changes that `shift` must not mistake for others: rounding, piles, words, seasons and the class balance."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline

import whyerr
from whyerr._shift.columns import without_rounding

QUICK = {"effort": "quick", "n_jobs": 1}
NO_CURES = {"max_seconds": 1e-9, **QUICK}


def printed(result):
    return " ".join(repr(result).split())


def doses(seed, slope=1.0, levels=(0.1, 0.2, 0.3, 0.7)):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.choice(levels, 500), "age": rng.normal(size=500), "visits": rng.poisson(20, 500)})
    return X, 3 * X["dose"] + slope * X["age"] + rng.normal(size=500)


@pytest.mark.parametrize(
    ("levels", "store"),
    [((0.1, 0.2, 0.3, 0.7), lambda X: X.astype("float32")), ((1 / 3, 2 / 3, 1 / 7), lambda X: X.round(2))],
)
def test_rounding_is_no_shift(levels, store):
    X_new, y_new = doses(1, 3.0, levels)
    result = whyerr.shift(Ridge(), *doses(0, 1.0, levels), store(X_new), y_new, **NO_CURES)
    assert (result.verdict, [each.name for each in result.columns]) == ("relation", ["age"])
    assert (result.accidents, result.harmless, result.unfamiliar_share < 0.02) == ((), (), True)


@given(
    st.integers(0, 10**6),
    st.sampled_from([np.float32, np.float16, lambda each: np.round(each, 2), lambda each: np.char.mod("%g", each)]),
    st.booleans(),
)
@example(130, np.float16, False)
def test_either_table_may_be_the_rounded_one(seed, store, old_is_rounded):
    levels, is_new = np.random.default_rng(seed).normal(size=12), np.arange(24) >= 12
    pair = [levels, np.asarray(store(levels)).astype(float)]
    old, new = np.split(without_rounding(np.concatenate(pair[::-1] if old_is_rounded else pair), is_new), 2)
    assert np.array_equal(old, new)
    assert np.abs(old - levels).max() < 0.011


def test_a_small_move_between_levels_is_no_rounding():
    values = np.r_[0.1, 0.2, 0.3, 0.7, 0.12, 0.22, 0.32, 0.72]
    assert np.array_equal(without_rounding(values, np.arange(8) >= 4), values)


@pytest.mark.parametrize(("column", "value"), [("age", 0.0), ("age", 0.0312), ("visits", 0), ("dose", -1.0)])
def test_a_new_pile_of_one_value_is_an_accident(column, value):
    X_new, y_new = doses(3)
    X_new.loc[X_new.index % 5 == 0, column] = value
    [accident] = whyerr.shift(Ridge(), *doses(2), X_new, y_new, **NO_CURES).accidents
    assert (accident.kind, accident.column) == ("stuck", column)
    assert "20% of new rows" in accident.description


def test_a_narrower_crowd_is_no_pile():
    X_new, y_new = doses(5, levels=(0.1, 0.7, 0.7, 0.7, 0.7, 0.7, 0.9))
    X_new["visits"] = np.random.default_rng(0).integers(24, 28, 500)
    assert whyerr.shift(Ridge(), *doses(4), X_new, y_new, **NO_CURES).accidents == ()


def reviews(seed, *, synonyms=0.0, ironic=False):
    rng = np.random.default_rng(seed)
    liked, filler = rng.random(500) < 0.5, [f"filler{letter}{other}" for letter in "abcdefgh" for other in "abcdefgh"]
    words = np.array([[["bad", "awful"], ["good", "great"]], [["dire", "lousy"], ["superb", "stellar"]]])
    telling = words[1 * (rng.random(500) < synonyms), 1 * liked, rng.integers(2, size=500)]
    texts = [" ".join(rng.permutation([word, *rng.choice(filler, 7)])) for word in telling]
    return texts, (liked ^ (rng.random(500) < 0.05)) & ~(ironic & (telling == "great"))


def test_text_is_explained_by_its_new_words(tmp_path):
    model = make_pipeline(CountVectorizer(), LogisticRegression())
    result = whyerr.shift(model, *reviews(0), *reviews(1, synonyms=0.5), **NO_CURES)
    [accident] = result.accidents
    assert (result.verdict, accident.kind, [each.name for each in result.columns]) == (
        "unfamiliar",
        "new_words",
        ["x0"],
    )
    for said in (accident.description, result.unfamiliar_rule, result.columns[0].description):
        assert all(word in said for word in ("dire", "lousy", "superb", "stellar"))
    assert result.unfamiliar_share == pytest.approx(0.5, abs=0.06)
    assert "topic" not in repr(result)
    result.to_json(tmp_path / "shift.json")
    result.to_html(tmp_path / "shift.html")
    assert not any("superb" in path.read_text(encoding="utf-8") for path in tmp_path.iterdir())


def test_a_word_whose_meaning_changed_is_named_and_steady_text_is_not():
    model = make_pipeline(make_column_transformer((CountVectorizer(), "review")), LogisticRegression())
    old, ironic, same = ((pd.DataFrame({"review": X}), y) for X, y in (reviews(2), reviews(3, ironic=True), reviews(4)))
    result = whyerr.shift(model, *old, *ironic, **NO_CURES)
    assert (result.verdict, [each.name for each in result.columns]) == ("relation", ["review"])
    assert "the word 'great' is present" in result.columns[0].description
    steady = whyerr.shift(model, *old, *same, **NO_CURES)
    assert (steady.verdict, steady.columns, steady.harmless, steady.accidents) == ("chance", (), (), ())


def test_a_dates_cycle_is_named_by_its_column():
    def sales(seed, start, weekends):
        rng = np.random.default_rng(seed)
        day = 7 * rng.integers(52, size=500) + np.where(rng.random(500) < weekends, 5, rng.integers(5, size=500))
        X = pd.DataFrame({"sold": pd.Timestamp(start) + pd.to_timedelta(day, "D"), "size": rng.normal(size=500)})
        return X, X["size"] + rng.normal(size=500) * np.where(day % 7 == 5, 3, 1)

    model = make_pipeline(make_column_transformer(("passthrough", ["size"])), Ridge())
    result = whyerr.shift(model, *sales(0, "2022-01-03", 0.15), *sales(1, "2023-01-02", 0.7), **NO_CURES)
    assert (result.verdict, result.columns[0].name) == ("mix", "sold")
    assert "the weekday" in result.columns[0].description
    assert {each.name for each in (*result.columns, *result.harmless)} <= {"sold", "size"}


def test_a_season_that_comes_round_again_is_not_unseen():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"season": np.r_[np.repeat([1, 2, 3, 4], 200), np.ones(300)], "warmth": rng.normal(size=1100)})
    y = 3 * X["season"] + X["warmth"] + rng.normal(size=1100) + 2 * (X.index >= 800)
    result = whyerr.shift(Ridge(), X[:800], y[:800], X[800:], y[800:], **NO_CURES)
    assert [each.kind for each in result.accidents] == ["constant"]
    assert not any("season" in note for note in result.notes)
    assert result.relation.low < 4 < result.relation.high


def cases(seed, share, apart=1.5):
    rng = np.random.default_rng(seed)
    ill = rng.random(2000) < share
    return rng.normal(size=(2000, 3)) + np.outer(ill, [apart, 0, 0]), ill


def test_retraining_is_not_advised_where_only_the_balance_changed():
    result = whyerr.shift(LogisticRegression(), *cases(0, 0.3), *cases(1, 0.05), loss="average_precision", **QUICK)
    assert result.error_at_old_balance.low < result.old_error.value < result.error_at_old_balance.high
    assert "retraining cannot help" in printed(result)
    assert "recent rows" not in printed(result)


def test_retraining_is_advised_only_where_its_test_bore_it_out():
    weaker = whyerr.shift(LogisticRegression(), *cases(2, 0.3), *cases(3, 0.15, 0.5), loss="roc_auc", **QUICK)
    assert (weaker.verdict, weaker.error_at_old_balance) == ("relation", None)
    assert "recent rows" not in printed(weaker)
    assert "Train on recent rows." in printed(whyerr.shift(Ridge(), *doses(6), *doses(7, 3.0), **QUICK))
