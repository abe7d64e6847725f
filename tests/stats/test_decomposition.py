import numpy as np
import pytest
from scipy import stats
from scipy.special import expit, softmax

from whyerr._core.losses import get_loss
from whyerr._stats import decomposition as maths
from whyerr._stats.decomposition import residual_split


def mean_variance(name, predictions, y):
    loss = get_loss(name)
    return maths.row_terms(loss, predictions, maths.observed_risk(loss, y)).variance.mean()


@pytest.mark.parametrize("spread", [1, 3])
def test_ten_refits_give_the_variance_of_log_loss_within_two_percent(spread):
    nodes, weights = np.polynomial.hermite_e.hermegauss(120)
    truth = weights @ np.logaddexp(0, 0.5 + spread * nodes) / weights.sum() - np.logaddexp(0, 0.5)
    p = expit(0.5 + spread * np.random.default_rng(0).normal(size=(10, 60_000)))
    assert mean_variance("log", np.stack([1 - p, p], axis=-1), np.zeros(60_000, int)) == pytest.approx(truth, rel=0.02)


def test_ten_refits_give_the_variance_of_poisson_loss_within_two_percent():
    predictions = np.random.default_rng(0).lognormal(size=(10, 60_000))
    assert mean_variance("poisson", predictions, np.ones(60_000)) == pytest.approx(2 * (np.exp(0.5) - 1), rel=0.02)


def test_squared_loss_gets_the_unbiased_variance_even_beside_a_huge_error():
    predictions = np.random.default_rng(0).normal(size=(5, 9))
    assert mean_variance("squared", predictions, np.full(9, 1e9)) == pytest.approx(predictions.var(0, ddof=1).mean())


@pytest.mark.parametrize("name", ["logistic", "exponential", "hinge"])
def test_margin_losses_say_truly_whether_the_label_matters(name):
    scores = np.random.default_rng(0).normal(0.7, 1, size=(8, 50))
    negative, positive = (mean_variance(name, scores, np.full(50, label)) for label in (0, 1))
    assert np.isclose(negative, positive) == get_loss(name).label_free_variance


def test_logistic_loss_on_scores_is_log_loss_on_probabilities():
    scores, y = np.random.default_rng(0).normal(size=(6, 30)), np.arange(30) % 2
    probabilities = expit(np.stack([-scores, scores], axis=-1))
    assert mean_variance("logistic", scores, y) == pytest.approx(mean_variance("log", probabilities, y))


def test_expected_risks_agree_with_each_other_and_with_quadrature():
    rng = np.random.default_rng(0)
    truth, predictions = softmax(rng.normal(size=(2, 7, 3)), axis=-1)
    log = get_loss("log")
    by_divergence = maths.bregman_risk(log, truth, stats.entropy(truth, axis=1))
    np.testing.assert_allclose(maths.class_risk(log, truth)(predictions), by_divergence(predictions))
    mean, guess = rng.normal(size=(2, 7))
    outcomes = mean + 2 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)[:, None]
    summed = maths.expected_risk(get_loss("absolute"), outcomes, np.full(4000, 1 / 4000))
    np.testing.assert_allclose(maths.gaussian_absolute_risk(mean, 2)(guess), summed(guess), rtol=1e-3)


def test_zero_one_terms_are_james_effects():
    loss, truth = get_loss("zero_one"), np.array([[0.6, 0.3, 0.1]])
    terms = maths.row_terms(loss, np.array([[1], [1], [0], [2]]), maths.class_risk(loss, truth), loss.best(truth))
    assert np.ravel(terms[1:]) == pytest.approx([0.4, 0.6 - 0.3, 0.3 - (0.3 + 0.3 + 0.6 + 0.1) / 4])


def test_each_kind_of_residual_lands_in_its_own_part():
    y, scatter = np.array([-3.0, -1, 1, 3]), np.array([1.0, -1, -1, 1])
    assert residual_split(y + 2, y) == pytest.approx([2, 0, 0])
    assert residual_split(y / 2, y) == pytest.approx([0, 1, 0])
    assert residual_split(y + scatter, y) == pytest.approx([0, 0, 1])
    assert residual_split(y, y) == pytest.approx([0, 0, 0])


def test_the_residual_split_matches_a_plain_regression_with_weights_as_repeats():
    rng = np.random.default_rng(0)
    (y, f), repeats = rng.normal(size=(2, 15)), rng.integers(0, 4, 15)
    observed, predicted = y.repeat(repeats), f.repeat(repeats)
    offset = np.mean(predicted - observed)
    line = np.polyval(np.polyfit(observed, predicted - offset, 1), observed)
    sizes = np.abs([offset + 0 * line, line - observed, predicted - offset - line])
    assert residual_split(f, y, repeats) == pytest.approx(np.mean(sizes / sizes.sum(0) * abs(predicted - observed), 1))
