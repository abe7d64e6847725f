"""Fixed models, compared and moved between tables, from their predictions alone."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import whyerr


def runs_of(rng, y, n_runs, spread, skill=1.0):
    return [y + rng.normal(size=len(y)) * np.sqrt(skill + spread * rng.normal()) for _ in range(n_runs)]


def test_the_difference_is_that_of_a_paired_t_test():
    y, one, other = np.random.default_rng(0).normal(size=(3, 2000))
    found = whyerr.compare_predictions({"a": y + one, "b": y + 1.2 * other}, y, loss="absolute")
    gap, plain = found.difference("b", "a"), ttest_rel(np.abs(1.2 * other), np.abs(one)).confidence_interval()
    assert (found.best, found.tied) == ("a", ("a",))
    assert (gap.low, gap.high) == pytest.approx(tuple(plain), rel=0.02)


def test_a_score_of_ranks_and_a_frame_of_models():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=500)
    scores = pd.DataFrame({"old": y + rng.normal(size=500), "new": 2 * y + rng.normal(size=500)})
    found = whyerr.compare_predictions(scores.assign(same=scores.new), y, loss="roc_auc")
    assert found.difference("old", "new").value == pytest.approx(
        roc_auc_score(y, scores.new) - roc_auc_score(y, scores.old)
    )
    assert found.pairs[0].identical


def test_each_wins_on_its_own_rows(tmp_path):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"language": rng.choice(["de", "en", "fr", "ja"], 1500), "length": rng.normal(size=1500)})
    failed = {"old": rng.random(1500) < 0.35, "new": rng.random(1500) < np.where(X.language == "ja", 0.7, 0.1)}
    found = whyerr.compare_predictions(losses=failed, X=X)
    assert found.best == "new"
    assert [each.rule for each in found.wins if each.winner == "old"] == ["language is 'ja'"]
    assert "But 'old' is better where language is 'ja'" in found.headline
    found.to_json(tmp_path / "found.json")
    assert whyerr.load(tmp_path / "found.json") == found


def test_a_lucky_seed_is_no_better_recipe():
    rng = np.random.default_rng(3)
    y = rng.normal(size=20_000)
    a, b = (runs_of(rng, y, 3, 0.1) for _ in "ab")
    assert (
        whyerr.compare_predictions(
            {"a": min(a, key=lambda each: np.std(each - y)), "b": max(b, key=lambda each: np.std(each - y))}, y
        )
        .pairs[0]
        .clear
    )
    assert not whyerr.compare_predictions({"a": a, "b": b}, y).pairs[0].clear
    assert whyerr.compare_predictions({"a": a, "b": runs_of(rng, y, 3, 0.1, skill=2)}, y).tied == ("a",)


@pytest.mark.long
@pytest.mark.parametrize("n_runs", [(2, 2), (5, 5), (1, 4)])
def test_equal_recipes_are_seldom_called_different(n_runs):
    rng = np.random.default_rng(0)
    y = rng.normal(size=1000)
    pairs = ({name: runs_of(rng, y, n, 0.15) for name, n in zip("ab", n_runs, strict=True)} for _ in range(200))
    assert np.mean([whyerr.compare_predictions(each, y).pairs[0].clear for each in pairs]) <= 0.05


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"a": np.ones(30)}, "from 2"),
        (np.ones(30), "by name"),
        ({"a": np.ones(30), "b": [np.ones(29)] * 2}, "run 1 of 'b' has 29"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(whyerr.InputError, match=message):
        whyerr.compare_predictions(given, np.arange(30.0))


def test_shift_from_two_logs_is_shift_of_the_model_that_made_them():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(900, 2))
    y = np.where(3 * X[:, 0] + 4 * X[:, 1] * (np.arange(900) >= 600) + rng.logistic(size=900) > 0, "yes", "no")
    model, tables = LogisticRegression().fit(X[:300], y[:300]), (X[300:600], y[300:600], X[600:], y[600:])
    said = {"predictions": model.predict_proba(X[300:600])[:, 1], "predictions_new": model.predict_proba(X[600:])[:, 1]}
    logged, fitted = (
        whyerr.shift(None, *tables, loss="log", **said),
        whyerr.shift(model, *tables, loss="log", held_out=True),
    )
    assert logged.verdict == fitted.verdict == "relation"
    assert logged.relation.value == pytest.approx(fitted.relation.value, rel=0.02)
    with pytest.raises(whyerr.InputError, match="both predictions= and predictions_new="):
        whyerr.shift(None, *tables, predictions=said["predictions"])


@pytest.mark.parametrize("timed", [False, True])
def test_no_model_is_beaten_by_more_than_its_whole_error(timed):
    rng = np.random.default_rng(0)
    old = rng.exponential(size=300) + 300 * (np.arange(300) == 40)
    found = whyerr.compare_predictions(losses={"old": old, "new": old / 20}, time=np.arange(300) if timed else False)
    gap = found.difference("old", "new")
    assert -found.errors["new"].high <= gap.low <= gap.value <= gap.high <= found.errors["old"].high
