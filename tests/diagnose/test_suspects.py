"""A suspect is a label that is probably wrong, whatever the shape of the target."""

import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor, Ridge

from whyerr._diagnose.causes.suspects import wrong_values


def sample(kind, n, seed):
    """Features, the true mean, and a target with no wrong label."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([rng.normal(size=(n, 2)), rng.random(n) < 0.1, rng.uniform(0.05, 1, n)])
    rate, line = np.exp(0.5 * X[:, 0]), X[:, 0] + X[:, 1]
    mean, y = {
        "claims": (120 * rate, (rng.random(n) < 0.12 * rate) * rng.gamma(1.2, 1000 / 1.2, n)),
        "rare counts": (0.3 * rate * X[:, 3], rng.poisson(0.3 * rate * X[:, 3])),
        "counts": (4 * rate * X[:, 3], rng.poisson(4 * rate * X[:, 3])),
        "wide counts": (3 * rate, rng.negative_binomial(1, 1 / (1 + 3 * rate))),
        "lognormal": (rate * np.exp(0.5), rate * rng.lognormal(size=n)),
        "noisy group": (line, line + rng.normal(size=n) * np.where(X[:, 2], 6, 1)),
        "growing noise": (line, line + rng.normal(size=n) * np.exp(0.7 * X[:, 1])),
        "even": (line, line + rng.normal(size=n)),
    }[kind]
    return X, mean, y.astype(float)


@pytest.mark.parametrize("n", [500, 2000, 10_000])
@pytest.mark.parametrize(
    "kind", ["claims", "rare counts", "counts", "wide counts", "lognormal", "noisy group", "growing noise", "even"]
)
def test_right_labels_are_hardly_ever_suspects(kind, n):
    samples = [sample(kind, n, seed) for seed in range(5)]
    assert np.mean([len(wrong_values(y, mean, X)[0]) / n for X, mean, y in samples]) < 0.005


@pytest.mark.parametrize(
    ("kind", "slip", "least"),
    [
        ("even", lambda y: y + 7, 0.9),
        ("noisy group", lambda y: y - 8, 0.8),
        ("lognormal", lambda y: 1000 * y, 0.9),
        ("claims", lambda y: 1e6 + y, 0.9),
        ("counts", lambda y: y + 100, 0.9),
    ],
)
def test_planted_slips_are_found(kind, slip, least):
    X, mean, y = sample(kind, 2000, 0)
    slipped = np.arange(10 if kind == "claims" else 60)
    y[slipped] = slip(y[slipped])
    assert np.isin(slipped, wrong_values(y, mean, X)[0]).mean() >= least


@pytest.mark.parametrize(
    ("kind", "model", "loss"), [("claims", Ridge(), "squared"), ("counts", PoissonRegressor(), "poisson")]
)
@pytest.mark.long
def test_a_diagnosis_of_true_claims_does_not_doubt_the_labels(diagnose, kind, model, loss):
    X, _, y = sample(kind, 2000, 1)
    found = diagnose(model, X, y, loss=loss, effort="quick")
    assert len(found.suspects) < 10
    assert "relabel" not in [each.kind for each in found.actions]
