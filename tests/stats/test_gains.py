import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from whyerr._diagnose.inference.regression import N_DRAWS
from whyerr._improve.limits import Curve, split_risk
from whyerr._improve.sweep import measurably_worse, shape_of
from whyerr._stats.differences import Difference, Pick, corrected_gain, measure_pick
from whyerr._stats.means import Rows

ROWS = Rows(np.zeros(100), np.ones(100), np.arange(100))


def corrected_gains(gains, pick, confidence):
    return [corrected_gain(gain, pick, confidence, top=max(each.mean for each in gains)) for gain in gains]


def shape_from(losses):
    tests = (
        measurably_worse(losses, ROWS, np.var(losses, axis=1) / len(ROWS.y) / 2, 0.025 / n, of_rows=True)
        for n in (len(losses) - 1, 1)
    )
    return shape_of(*tests, ordered=True)


def test_the_best_of_many_useless_changes_is_corrected_to_nothing():
    rng, naive, corrected = np.random.default_rng(0), [], []
    for seed in range(40):
        gains = [Difference.of(rng.normal(size=100), ROWS) for _ in range(15)]
        naive.append(max(gain.mean for gain in gains))
        corrected.append(max(corrected_gains(gains, measure_pick(gains, 0.95, seed), 0.95), key=float))
    assert np.mean(naive) > 0.15
    assert abs(np.mean([*map(float, corrected)])) < 0.04
    assert sum(each.low > 0 for each in corrected) <= 2


def test_a_clear_winner_loses_nothing():
    rng = np.random.default_rng(0)
    assert measure_pick([Difference.of(rng.normal(mean, size=100), ROWS) for mean in (0, 0, 2)], 0.95, 0) == Pick()


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=8), st.floats(0, 0.15))
def test_the_correction_keeps_the_order_of_equally_sure_gains(means, luck):
    gains = [Difference(mean, np.resize([0.01, -0.01], 100), 99) for mean in sorted(means)]
    corrected = corrected_gains(gains, Pick(luck, 3), 0.95)
    assert np.all(np.diff([*map(float, corrected)]) >= -1e-12)
    assert all(each.low <= each.value <= gain.mean for each, gain in zip(corrected, gains, strict=True))


@pytest.mark.parametrize(
    ("errors", "shape"),
    [
        ([3, 2, 1, 1], "falling"),
        ([1, 1, 2, 3], "rising"),
        ([3, 1, 1, 2], "u"),
        ([2, 1, 5, 1], "double_descent"),
        ([1, 1.001, 1, 1.002], "flat"),
    ],
)
def test_shapes(errors, shape):
    losses = np.outer(errors, np.random.default_rng(0).exponential(size=100))
    assert shape_from(losses) == shape


def test_chance_alone_seldom_gives_a_curve_a_shape():
    rng = np.random.default_rng(0)
    assert sum(shape_from(rng.exponential(size=(6, 100))) != "flat" for _ in range(100)) <= 5


def test_the_limit_of_least_squares_is_found_between_its_errors():
    """With p parameters on m rows, the training error is R(1 − p/m) and the test error about R / (1 − p/m)."""
    losses = np.random.default_rng(0).chisquare(1, 100)
    losses /= losses.mean()
    curve = Curve(losses / 0.8, losses * 0.8, losses / 0.6, losses * 0.6, 0.8, 1.0, False, True, 5.0, np.zeros(N_DRAWS))
    split = split_risk(curve, ROWS, None, np.random.default_rng(0))
    assert np.median(split.noise + split.approximation) == pytest.approx(1, abs=0.04)
    assert np.median(split.estimation) == pytest.approx(0.25, abs=0.04)
