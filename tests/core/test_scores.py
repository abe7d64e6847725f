"""Metrics in scikit-learn's clothes, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.metrics import make_scorer

import whyerr
from whyerr._core.losses import described, find_metric, get_loss

seeds = st.integers(0, 10_000)


def classes(seed, n=80, decimals=1):
    """Rounded probabilities, so that there are ties."""
    rng = np.random.default_rng(seed)
    y = np.r_[0, 1, rng.random(n - 2) < 0.3].astype(int)
    chance = np.round(np.clip(0.3 * y + 0.7 * rng.random(n), 0.1, 0.9), decimals)
    return y, np.column_stack([1 - chance, chance]), rng.exponential(size=n)


def numbers(seed, n=60):
    rng = np.random.default_rng(seed)
    y = rng.gamma(2, 3, n)
    return y, y * rng.lognormal(0, 0.5, n), rng.exponential(size=n)


OF_CLASSES = [
    (metrics.accuracy_score, {}, 1),
    (metrics.balanced_accuracy_score, {}, 1),
    (metrics.f1_score, {}, 1),
    (metrics.fbeta_score, {"beta": 2}, 1),
    (metrics.roc_auc_score, {}, 1),
    (metrics.average_precision_score, {}, 1),
    (metrics.log_loss, {}, 0),
    (metrics.brier_score_loss, {}, 0),
]
OF_NUMBERS = [
    (metrics.r2_score, {}, 1),
    (metrics.d2_absolute_error_score, {}, 1),
    (metrics.mean_squared_error, {}, 0),
    (metrics.root_mean_squared_error, {}, 0),
    (metrics.mean_absolute_error, {}, 0),
    (metrics.mean_absolute_percentage_error, {}, 0),
    (metrics.mean_poisson_deviance, {}, 0),
    (metrics.mean_gamma_deviance, {}, 0),
    (metrics.mean_pinball_loss, {"alpha": 0.9}, 0),
    *((metrics.mean_tweedie_deviance, {"power": power}, 0) for power in (0, 1, 1.5, 2, 3.5)),
]
NEEDS_CHANCES = (metrics.roc_auc_score, metrics.average_precision_score, metrics.log_loss, metrics.brier_score_loss)


@pytest.mark.parametrize(("function", "keywords", "perfect"), OF_CLASSES + OF_NUMBERS)
@settings(max_examples=8, deadline=None, derandomize=True)
@given(seeds)
def test_the_error_is_scikit_learns(function, keywords, perfect, seed):
    response = "predict_proba" if function in NEEDS_CHANCES else "predict"
    metric = find_metric(make_scorer(function, response_method=response, **keywords))
    y, predictions, weights = numbers(seed) if metric.output == "value" else classes(seed)
    predictions = predictions.argmax(axis=1) if metric.output == "label" else predictions
    theirs = function(y, predictions[:, 1] if predictions.ndim == 2 else predictions, sample_weight=weights, **keywords)
    assert metric.error(y, predictions, weights) == pytest.approx(1 - theirs if perfect else theirs)


@pytest.mark.parametrize("name", ["roc_auc", "average_precision", "f1", "f0.5", "balanced_accuracy", "r2", "rmse"])
def test_a_rows_value_is_the_scores_slope_in_its_weight(name):
    metric = find_metric(name)
    y, predictions, weights = numbers(1) if metric.output == "value" else classes(1)
    predictions = predictions.argmax(axis=1) if metric.output == "label" else predictions
    error, step = metric.error(y, predictions, weights), 1e-6
    slopes = [(metric.error(y, predictions, weights + step * row) - error) / step for row in np.eye(len(y))]
    assert metric.values(y, predictions, weights) - error == pytest.approx(np.array(slopes) * weights.sum(), abs=1e-3)


@pytest.mark.parametrize("function", [metrics.f1_score, metrics.average_precision_score])
def test_the_first_class_can_be_the_positive_one(function):
    y, chances, _ = classes(2)
    metric = find_metric("f1" if function is metrics.f1_score else "average_precision")
    metric.positive = 0
    ours, theirs = (chances.argmax(axis=1),) * 2 if metric.output == "label" else (chances, chances[:, 0])
    assert 1 - metric.error(y, ours, None) == pytest.approx(function(y, theirs, pos_label=0))


def test_auc_orders_each_pair_by_one_model():
    y, chances, _ = classes(3, n=400, decimals=6)
    made_by, auc = np.arange(400) % 2, find_metric("roc_auc")
    apart = chances[:, 1] / 100 + made_by
    each = [metrics.roc_auc_score(y[made_by == ours], apart[made_by == ours]) for ours in (0, 1)]
    assert 1 - auc.values(y, apart, np.ones(400), made_by).mean() == pytest.approx(np.mean(each), abs=0.003)
    assert metrics.roc_auc_score(y, apart) < np.mean(each) - 0.1


@pytest.mark.parametrize("name", ["f1", "f2", "balanced_accuracy", "cost=0,1,8,0"])
def test_no_threshold_beats_the_decision(name):
    metric, chance = find_metric(name), np.random.default_rng(4).beta(1, 5, 300)
    belief, weights = np.column_stack([1 - chance, chance]), np.ones(300)
    regrets = [metric.regret(belief, (chance > cut).astype(int), weights).mean() for cut in np.linspace(0.01, 0.6, 60)]
    assert -1e-9 <= min(regrets) < 1e-3


def test_settings_that_change_the_meaning_are_not_taken_for_the_known_metric():
    assert find_metric(make_scorer(metrics.f1_score, average="macro")) is None
    assert find_metric(make_scorer(metrics.balanced_accuracy_score, adjusted=True)) is None
    assert find_metric(make_scorer(metrics.roc_auc_score)) is None  # It would be the area of predicted labels.


@pytest.mark.parametrize("power", [1, 1.5, 2, 3])
def test_tweedies_variance_needs_no_label(power):
    rng, loss = np.random.default_rng(5), whyerr.TweedieLoss(power)
    y, refits = rng.gamma(2, 3, 30), rng.gamma(5, 1, (7, 30))
    centre = loss.centroid(refits)
    assert loss(y, refits).mean(axis=0) - loss(y, centre) == pytest.approx(loss.divergence(centre, refits).mean(axis=0))


@pytest.mark.parametrize("loss", [whyerr.PinballLoss(0.9), whyerr.TweedieLoss(1.5), whyerr.CostLoss([[0, 1], [8, 0]])])
def test_a_losss_name_spells_it(loss):
    assert vars(get_loss(loss.name)).keys() == vars(loss).keys()
    assert get_loss(loss.name).name == loss.name
    assert described(loss.name).title == loss.title


@pytest.mark.parametrize(
    ("spelling", "words"),
    [
        ("pinball", "pinball=0.9"),
        ("pinball=90", "between 0 and 1"),
        ("tweedie=0.5", "1 or more"),
        ("cost=0,1,8", "square table"),
        ("cost=0,1,-8,0", "add a constant"),
        ("cost=1,1,2,2", "no prediction is better"),
        ("roc_auc", "mean over rows"),
    ],
)
def test_a_bad_spelling_is_told_the_mend(spelling, words):
    with pytest.raises(whyerr.InputError, match=words):
        get_loss(spelling)
