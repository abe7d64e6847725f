"""Over metrics, groups and edge cases, every interval is ordered, lies within its metric's range, and has width.

Those of means, winners and audits are in trust/test_guarantees.py.
"""

import math

import numpy as np
import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import whyerr

MOST = {
    **dict.fromkeys(["zero_one", "accuracy", "balanced_accuracy", "brier", "hamming"], 1),
    **dict.fromkeys(["roc_auc", "average_precision", "f1", "recall"], 1),
    "cost=0,1,8,0": 8,
}
OF_LABELS = ["zero_one", "accuracy", "cost=0,1,8,0", "balanced_accuracy"]
OF_NUMBERS = ["squared", "absolute", "poisson", "gamma", "pinball=0.9", "tweedie=1.5", "rmse", "r2"]
LOSSES = [*OF_LABELS, *OF_NUMBERS, "brier", "log", "hamming", "hinge", "logistic"]
CASES = st.sampled_from(["perfect", "always wrong", "one mistake", "constant", "noisy"])
GROUPINGS = st.sampled_from(["none", "pairs", "one heavy", "five"])
CONFIDENCES = st.sampled_from([0.5, 0.95, 0.999])


def check(estimate, least, most):
    assert least - 1e-12 <= estimate.low <= estimate.value <= estimate.high <= most + 1e-12
    assert estimate.high - estimate.low > 1e-6


def grouped(grouping, n):
    rows = np.arange(n)
    return {"none": None, "pairs": rows // 2, "one heavy": np.maximum(rows, n // 2), "five": rows % 5}[grouping]


def predicted(loss, case, n, n_refits, rng):
    """Targets, refits × rows of predictions, and the truth of a world with no noise."""
    bits = (np.arange(3 * n).reshape(n, 3) % 7 == 0).astype(int)
    bits = bits if loss == "hamming" else bits[:, 0]
    said = np.repeat(bits[None], n_refits, axis=0)
    if case == "one mistake":
        said[0, 0] = 1 - said[0, 0]
    said = {"always wrong": 1 - said, "constant": 0 * said, "noisy": said ^ (rng.random(said.shape) < 0.3)}.get(
        case, said
    )
    if loss in OF_NUMBERS:
        return bits + 1.0, said + 1.0, bits + 1.0
    return bits, 4.0 * said - 2 if loss in ("hinge", "logistic") else said, bits


@settings(max_examples=150)
@example("tweedie=1.5", "constant", "none", 10, 6, False, False, 0.95)
@given(
    st.sampled_from(LOSSES),
    CASES,
    GROUPINGS,
    st.integers(10, 40),
    st.integers(2, 6),
    st.booleans(),
    st.booleans(),
    CONFIDENCES,
)
def test_every_part_of_a_decomposition_has_an_interval(loss, case, grouping, n, n_refits, weighted, known, confidence):
    rng, most = np.random.default_rng(n), MOST.get(loss, math.inf)
    y, predictions, truth = predicted(loss, case, n, n_refits, rng)
    options = {"groups": grouped(grouping, n), "sample_weight": rng.random(n) if weighted else None}
    result = whyerr.decompose(
        predictions, y, loss=loss, truth=truth if known else None, confidence=confidence, **options
    )
    check(result.error, 0, most)
    if known:
        check(result.noise, 0, most)
    # The jackknife's correction, or the chance in the noise, can put a bias below zero.
    check(result.bias, min(result.bias.value, 0), most)
    check(result.variance, -most, max(most, result.variance.value))
    for share in result.shares.values():
        check(share, -math.inf, math.inf)


@settings(max_examples=80)
@given(
    st.sampled_from([loss for loss in LOSSES if loss not in ("r2", "balanced_accuracy")]),
    CASES,
    GROUPINGS,
    st.integers(10, 200),
    CONFIDENCES,
)
def test_a_bound_is_above_what_was_seen_and_within_what_is_possible(loss, case, grouping, n, confidence):
    y, (predictions,), _ = predicted(loss, case, n, 1, np.random.default_rng(n))
    result = whyerr.certify_predictions(predictions, y, loss=loss, groups=grouped(grouping, n), confidence=confidence)
    most = MOST.get(loss, math.inf)
    assert 0 <= min(result.observed + 1e-6, most) <= result.bound <= most
    assert (result.interval is None) == (loss in MOST)
    if result.interval:
        check(result.interval, 0, most)


@settings(max_examples=6, phases=[Phase.explicit, Phase.generate])
@example("zero_one", "one mistake", "none", False)
@example("f1", "no signal", "pairs", False)
@example("recall", "no signal", "none", True)
@given(
    st.sampled_from(
        [*OF_LABELS, *OF_NUMBERS, "brier", "log", "hamming", "roc_auc", "average_precision", "f1", "recall"]
    ),
    st.sampled_from(["perfect", "no signal", "one mistake"]),
    st.sampled_from(["none", "pairs", "one heavy"]),
    st.booleans(),
)
@pytest.mark.long
def test_a_diagnosis_has_intervals(loss, case, grouping, weighted):
    rng, n, most = np.random.default_rng(0), 60, MOST.get(loss, math.inf)
    y = (np.arange(n) % 5 == 0).astype(int)
    X = rng.normal(size=(n, 2)) + 30 * (case != "no signal") * y[:, None]
    y[-1] = case == "one mistake"
    y = y + 1.0 if loss in OF_NUMBERS else np.column_stack([y, 1 - y, y]) if loss == "hamming" else y
    model = (DecisionTreeRegressor if loss in OF_NUMBERS else DecisionTreeClassifier)(max_depth=2)
    options = {"groups": grouped(grouping, n), "sample_weight": 0.5 + rng.random(n) if weighted else None}
    result = whyerr.diagnose(model, X, y, loss=loss, effort="quick", n_jobs=1, **options)
    for estimate in (result.error, result.forecast(4 * n)):
        check(estimate, 0, most)
    for part, least in ((result.noise, 0), (result.bias, -most), (result.variance, -most)):
        if part is not None:
            check(part, least, most)
