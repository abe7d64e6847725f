"""`second_labels=`: the noise that repeated labels prove, against known truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.linear_model import LinearRegression, LogisticRegression

import whyerr
from whyerr._diagnose.inference.label_noise import NOISIER, ONLY_HARD_ROWS, TOO_NOISY, least_flips

QUICK = {"effort": "quick", "n_jobs": 1}
rng = np.random.default_rng(0)
X, hidden = rng.normal(size=(600, 2)), rng.normal(size=600)
truth, kind = 2 * X[:, 0] + hidden, (X[:, 0] > 0) * 1


def slow(*cases):
    return [pytest.param(*case, marks=pytest.mark.long) for case in cases]


def measured(sd=1.0, seed=1):
    return truth + sd * np.random.default_rng(seed).normal(size=600)


def flipped(rate=0.15, seed=1):
    return np.where(np.random.default_rng(seed).random(600) < rate, 1 - kind, kind)


@given(st.lists(st.lists(st.floats(0.001, 1), min_size=3, max_size=3), min_size=1, max_size=6))
def test_the_formulas_bound_any_mix_of_rows(weights):
    chances = np.array(weights) / np.sum(weights, axis=1, keepdims=True)
    differ, noise = np.mean(1 - (chances**2).sum(axis=1)), np.mean(1 - chances.max(axis=1))
    assert least_flips(differ, 3) - 1e-7 <= noise <= differ + 1e-9
    assert 2 * differ * np.log(2) <= entropy(chances, axis=1).mean() + 1e-9


@pytest.mark.parametrize(("loss", "noise"), [("squared", 1), *slow(("rmse", 1), ("r2", 1 / 6), ("absolute", 0.8))])
def test_values(loss, noise):
    again = np.where(np.arange(600) % 2, measured(seed=2) + 3, np.nan)
    result = whyerr.diagnose(LinearRegression(), X, measured(), second_labels=again, loss=loss, **QUICK)
    assert (0.45 if loss == "absolute" else 0.6) * noise < result.label_noise.low < noise < result.label_noise.high
    assert result.label_noise.low <= result.noise.low
    assert "of the noise is in the labels" in " ".join(str(result).split())


@pytest.mark.parametrize(("loss", "noise"), [("zero_one", 0.15), *slow(("brier", 0.1275), ("log", 0.423))])
def test_votes_with_gaps_and_named_classes(loss, noise):
    names = np.array(["no", "yes"], object)
    votes = pd.DataFrame({seed: names[flipped(seed=seed)] for seed in (1, 2, 3)})
    votes.loc[::2, 2] = None
    result = whyerr.diagnose(LogisticRegression(), X, votes[1], second_labels=votes, loss=loss, **QUICK)
    assert 0.65 * noise < result.label_noise.low < noise < result.label_noise.high


@pytest.mark.long
def test_worse_second_labels_do_not_pass_for_noise_in_the_first():
    values = whyerr.diagnose(LinearRegression(), X, measured(0.5), second_labels=measured(1.5, 2), **QUICK)
    classes = whyerr.diagnose(LogisticRegression(), X, flipped(0.05), second_labels=flipped(0.25, 2), **QUICK)
    for result, noise in ((values, 0.25), (classes, 0.05)):
        assert result.label_noise.low < noise
        assert result.label_noise.value == pytest.approx(noise, rel=0.7)
        assert NOISIER in result.notes


def test_relabelled_suspects_do_not_speak_for_the_whole_table():
    y = flipped(0.05)
    again = np.where((y != kind) | (np.arange(600) < 10), kind, np.nan)
    result = whyerr.diagnose(LogisticRegression(), X, y, second_labels=again, **QUICK)
    assert 0 < result.label_noise.value < 0.05
    assert ONLY_HARD_ROWS in result.notes


def test_labels_of_other_rows_prove_nothing():
    result = whyerr.diagnose(LinearRegression(), X, measured(0.1), second_labels=measured(0.1)[::-1], **QUICK)
    assert result.label_noise is None
    assert TOO_NOISY in result.notes


@pytest.mark.long
def test_a_score_without_a_bound_says_so():
    result = whyerr.diagnose(LogisticRegression(), X, flipped(), second_labels=flipped(seed=2), loss="roc_auc", **QUICK)
    assert result.label_noise is None
    assert any("gives no bound" in note for note in result.notes)


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (kind[:50], "a row for each"),
        ("again", "a row for each"),
        (np.where(kind, 1, -1), "-1, which is none of the classes"),
        (np.where(np.arange(600) < 4, kind, np.nan), "a label for 4 rows"),
    ],
)
def test_bad_input_names_its_cause(labels, cause):
    with pytest.raises(whyerr.InputError, match=cause):
        whyerr.diagnose(LogisticRegression(), X, kind, second_labels=labels)
