import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import whyerr
from whyerr import InputError, winners_curse
from whyerr._stats.intervals import mean_estimate


def latent(rng, n, k, correlation):
    return np.sqrt(correlation) * rng.normal(size=(n, 1)) + np.sqrt(1 - correlation) * rng.normal(size=(n, k))


@pytest.mark.parametrize("binary", [True, False])
def test_equal_candidates_lose_their_luck_and_the_interval_holds(binary):
    rng, truth = np.random.default_rng(0), 0.2 if binary else 1
    draws = (latent(rng, 100, 40, 0.5) for _ in range(150))
    results = [winners_curse(z > stats.norm.isf(0.2) if binary else z**2) for z in draws]
    luck = truth - np.mean([each.naive for each in results])
    assert luck > 0.2 * truth
    assert abs(np.mean([each.corrected.value for each in results]) - truth) < 0.12 * luck
    assert np.mean([each.corrected.low <= truth <= each.corrected.high for each in results]) >= 0.93


def test_one_candidate_has_no_luck_and_neither_do_its_copies():
    losses = np.random.default_rng(0).exponential(size=(60, 1))
    plain = mean_estimate(losses.ravel(), 0.95)
    for result in (winners_curse(losses), winners_curse(np.tile(losses, 30))):
        assert (result.optimism, result.effective_candidates) == (0, 1)
        assert (result.corrected.low, result.corrected.high) == pytest.approx((plain.low, plain.high))


def test_the_effective_number_counts_independent_candidates():
    rng = np.random.default_rng(0)
    independent = rng.normal(size=(3000, 10))
    near_copies = np.tile(independent, 8) + rng.normal(size=(3000, 80)) / 100
    assert winners_curse(near_copies).effective_candidates == pytest.approx(10, rel=0.15)


def test_ties_and_a_clear_winner(tmp_path):
    losses = np.random.default_rng(0).normal(size=(200, 5)) + np.array([3, 0, 3, 0, 3])
    result = winners_curse(pd.DataFrame(losses, columns=list("abcde")))
    assert set(result.tied) == {1, 3}
    assert result.tied[0] == result.winner
    assert result.candidates[result.winner] in "bd"
    clear = winners_curse(losses[:, :3])
    assert (clear.tied, clear.optimism) == ((1,), pytest.approx(0, abs=1e-12))
    result.to_json(tmp_path / "saved.json")
    assert whyerr.load(tmp_path / "saved.json") == result
    assert "1 candidate that cannot be told" in repr(result)
    assert result.plot(Figure().subplots()).lines[-1].get_ydata()[0] == result.naive


def test_groups_are_the_units():
    losses = np.random.default_rng(0).exponential(size=(40, 20))
    copies = np.repeat(losses, 10, axis=0)
    grouped = winners_curse(copies, groups=np.repeat(np.arange(40), 10))
    assert grouped.optimism == pytest.approx(winners_curse(losses).optimism)
    assert grouped.optimism > 3 * winners_curse(copies).optimism


@pytest.mark.parametrize("losses", [np.ones(9), np.ones((3, 9)), np.full((9, 2), np.nan), np.ones((9, 0)), [["a"]]])
def test_bad_matrices_are_refused(losses):
    with pytest.raises(InputError):
        winners_curse(losses)
