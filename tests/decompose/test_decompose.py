import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy.special import expit
from sklearn import metrics

import whyerr
from whyerr import decompose
from whyerr._core.losses import LOSS_NAMES, get_loss

METRICS = {
    "squared": metrics.mean_squared_error,
    "absolute": metrics.mean_absolute_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "zero_one": metrics.zero_one_loss,
    "log": metrics.log_loss,
    "brier": lambda y, f, **options: metrics.brier_score_loss(y, f[:, 1] if f.shape[1] == 2 else f, **options),
    "hinge": metrics.hinge_loss,
    "logistic": lambda y, f, **options: metrics.log_loss(y, expit(f), **options),
    "exponential": lambda y, f, sample_weight: np.average(np.exp((1 - 2 * y) * f), weights=sample_weight),
}


def problem(name, rng, n_refits=4, n_classes=3, n=12):
    """Predictions, targets and a truth."""
    output = get_loss(name).output
    if output == "value":
        y = rng.poisson(2, n) if name == "poisson" else rng.lognormal(size=n)
        return rng.lognormal(size=(n_refits, n)), y, rng.lognormal(size=n)
    k = 2 if output == "score" else n_classes
    predictions = {
        "score": rng.normal(size=(n_refits, n)),
        "label": rng.integers(k, size=(n_refits, n)),
        "proba": rng.dirichlet(np.full(k, rng.choice([0.02, 1])), (n_refits, n)),
    }
    return predictions[output], rng.permutation(n) % k, rng.dirichlet(np.ones(k), n)


@pytest.mark.parametrize("name", LOSS_NAMES)
@settings(max_examples=12)
@given(st.integers(0, 10**6), st.integers(2, 5), st.integers(2, 4), st.booleans(), st.booleans())
def test_parts_add_up_to_scikit_learns_metric(name, seed, n_refits, n_classes, weighted, known):
    rng = np.random.default_rng(seed)
    predictions, y, truth = problem(name, rng, n_refits, n_classes)
    weights = rng.random(len(y)) if weighted else None
    result = decompose(predictions, y, loss=name, truth=truth if known else None, sample_weight=weights)
    parts = [result.bias, result.variance] + ([result.noise] if known else [])
    assert (result.noise is not None) == known
    assert sum(part.value for part in parts) == pytest.approx(result.error.value, abs=1e-12, rel=0)
    assert all(part.low <= part.value <= part.high for part in [*parts, result.error, *result.shares.values()])
    expected = np.mean([METRICS[name](y, each, sample_weight=weights) for each in predictions])
    assert result.error.value == pytest.approx(expected, rel=1e-12)
    assert np.average(result.rows.variance, weights=weights) == pytest.approx(result.variance.value)
    if name == "absolute":
        assert sum(map(float, vars(result.residuals).values())) == pytest.approx(expected, rel=1e-12)


def test_a_wrong_vote_gives_a_negative_variance():
    result = decompose([[1] * 5, [1] * 5, [0] * 5], [0] * 5, loss="zero_one")
    assert (result.error.value, result.bias.value, result.variance.value) == pytest.approx((2 / 3, 1, -1 / 3))
    assert any("negative" in note for note in result.notes)
    assert result.noise is None
    assert "including noise" in repr(result)


@pytest.mark.parametrize("spelling", [("no", "yes"), ("b", "a"), (1, -1), (True, False), (0, 10**10)])
def test_labels_may_be_spelt_any_way_even_in_tied_votes(spelling):
    predictions, y, _ = problem("zero_one", np.random.default_rng(0), n_classes=2)
    names = np.array(spelling)
    spelt = decompose(pd.DataFrame(names[predictions]), pd.Series(names[y]), loss="zero_one")
    assert spelt.rows == decompose(predictions, y, loss="zero_one").rows


def test_classes_orders_the_last_axis_and_one_column_serves_two_classes():
    predictions, y, truth = problem("brier", np.random.default_rng(1), n_classes=2)
    plain = decompose(predictions, y, loss="brier", truth=truth)
    flipped = decompose(predictions[..., ::-1], y, loss="brier", truth=truth[:, ::-1], classes=[1, 0])
    short = decompose(predictions[..., 1], y, loss="brier", truth=truth[:, 1])
    assert flipped.bias.value == pytest.approx(plain.bias.value) == short.bias.value


def test_several_outputs_are_averaged_and_a_lone_column_is_flat():
    rng = np.random.default_rng(0)
    predictions, y = rng.normal(size=(3, 3, 3)), rng.normal(size=(3, 3))
    each = [decompose(predictions[..., k : k + 1], y[:, k : k + 1]) for k in range(3)]
    result = decompose(predictions, y)
    assert result.variance.value == pytest.approx(np.mean([one.variance.value for one in each]))
    assert result.error.value == pytest.approx(np.mean([metrics.mean_squared_error(y, f) for f in predictions]))


def test_clipping_is_disclosed_only_where_it_happens():
    hard = np.eye(2)[[[0, 1], [0, 0]]]
    assert any("4 of 4 predictions" in note and "clipped" in note for note in decompose(hard, [0, 1], loss="log").notes)
    assert not any("clipped" in note for note in decompose(hard, [0, 1], loss="brier").notes)
    assert any("1 of 4" in note for note in decompose([[1, -1], [1, 2]], [0, 1], loss="poisson").notes)


@pytest.mark.parametrize("name", ["squared", "absolute"])
def test_intervals_allow_for_the_refits_as_well_as_the_rows(name):
    """Each refit is off by one shared amount, so more rows alone would not settle the variance."""
    rng, hits = np.random.default_rng(0), []
    folded = lambda mean, sd: sd * np.sqrt(2 / np.pi) * np.hypot(1, mean / sd)  # noqa: E731
    noise, average, error = (1, 1.25, 1.75) if name == "squared" else (folded(0, s) for s in np.sqrt([1, 1.25, 1.75]))
    for _ in range(150 if name == "squared" else 40):
        predictions = rng.normal(size=200) / 2 + rng.normal(size=(10, 1)) / 2 + rng.normal(size=(10, 200)) / 2
        result = decompose(predictions, rng.normal(size=200), loss=name, truth=np.zeros(200))
        truths = {"error": error, "noise": noise, "bias": average - noise, "variance": error - average}
        hits.append(
            [getattr(result, part).low <= value <= getattr(result, part).high for part, value in truths.items()]
        )
    assert np.mean(hits, axis=0).min() >= 0.88


def test_a_loss_object_needs_only_the_protocol():
    class Pinball:
        name, output = "pinball", "value"

        def check(self, y):
            pass

        def __call__(self, y, predictions):
            return np.maximum(0.9 * (y - predictions), 0.1 * (predictions - y))

        def centroid(self, predictions):
            return np.median(predictions, axis=0)

    predictions, y, truth = problem("squared", np.random.default_rng(0))
    result = decompose(predictions, y, loss=Pinball())
    assert result.bias.value == pytest.approx(metrics.mean_pinball_loss(y, np.median(predictions, 0), alpha=0.9))
    with pytest.raises(whyerr.InputError, match="best"):
        decompose(predictions, y, loss=Pinball(), truth=truth)


def test_one_model_gets_the_split_of_its_residuals():
    y = np.arange(50.0)
    result = decompose(y + 2, y, loss="absolute")
    assert result.variance is None
    assert result.residuals.bias.value == pytest.approx(2)
    assert "proportionality" in repr(result)
    assert len(result.plot(Figure().subplots()).patches) == 4


@pytest.mark.parametrize(("name", "n_refits"), [("log", 4), ("absolute", 2), ("zero_one", 3)])
def test_results_survive_saving_and_can_be_drawn(name, n_refits, tmp_path):
    predictions, y, truth = problem(name, np.random.default_rng(0), n_refits)
    result, path = decompose(predictions, y, loss=name, truth=truth), tmp_path / "result.json"
    result.to_json(path)
    assert whyerr.load(path) == result
    assert [bar.get_width() for bar in result.plot(Figure().subplots()).patches][-1] == result.error.value
    curve = result.plot(Figure().subplots(), view="rows").lines[0]
    assert curve.get_ydata()[-1] == pytest.approx(result.variance.value)
    path.write_text(json.dumps(result.to_dict() | {"bias": {"value": 99, "low": 0, "high": 100}}))
    with pytest.raises(whyerr.InputError, match="add up"):
        whyerr.load(path)


@pytest.mark.parametrize(
    ("predictions", "y", "options", "message"),
    [
        (np.ones((3, 2)), [1, 2, 3], {}, "first axis"),
        (np.ones((1, 3)), [1, 2, 3], {}, "at least 2 refits"),
        ([[1, 2], [1]], [1, 2], {}, "equal length"),
        ([[1, 2], [1, np.nan]], [1, 2], {}, r"first is at \[1, 1\]"),
        (np.ones((2, 2)), [1, np.nan], {}, "y has 1 missing"),
        (np.ones((2, 2)), ["a", "b"], {}, "text"),
        (np.ones((2, 2)), [1, 2], {"truth": [1]}, "truth has shape"),
        (np.ones((2, 2)), [1, 2], {"truth": [1, -1], "loss": "gamma"}, "truth must"),
        (np.ones((2, 2)), [1, 2], {"sample_weight": [1, -1]}, "zero or more"),
        (np.full((2, 2), 0.3), [0, 1], {"loss": "zero_one"}, "needs classes"),
        (np.ones((2, 2), int), ["0", "1"], {"loss": "zero_one"}, "mix text and numbers"),
        (np.full((2, 2, 3), 1 / 3), [0, 1], {"loss": "log"}, "list them all in classes"),
        (np.full((2, 2, 2), 0.3), [0, 1], {"loss": "log"}, "add up to one"),
        (np.full((2, 2, 2), 0.5), [0, 1], {"loss": "log", "classes": [1, 2]}, "not among"),
        (np.full((2, 2), 3.0), [0, 1], {"loss": "brier"}, "softmax"),
        (np.full((2, 2), 1e4), [0, 1], {"loss": "exponential"}, "not finite"),
    ],
)
def test_bad_input_is_named(predictions, y, options, message):
    with pytest.raises(whyerr.InputError, match=message):
        decompose(predictions, y, **options)


def test_whole_numbers_need_a_named_loss():
    rng = np.random.default_rng(0)
    y = rng.integers(77, size=500)
    predictions = np.where(rng.random((10, 500)) < 0.2, (y + 30) % 77, y)
    for whole in (predictions, predictions.astype(float)):
        with pytest.raises(whyerr.InputError, match="loss='zero_one'"):
            decompose(whole, y)
    assert decompose(predictions, y, loss="zero_one").error.value == pytest.approx(0.2, abs=0.02)
    assert decompose(predictions, y, loss="squared").error.value == pytest.approx(np.mean((predictions - y) ** 2))
    assert decompose(y + np.array([[0.5], [-0.5]]), y).error.value == pytest.approx(0.25)


def test_a_truth_that_the_refits_beat_is_refused_but_not_one_that_they_equal():
    rng = np.random.default_rng(0)
    for _ in range(50):
        truth = rng.normal(size=500)
        y, predictions = truth + rng.normal(size=500), truth + rng.normal(size=(10, 500)) / 100
        assert decompose(predictions, y, truth=truth).bias.value == pytest.approx(0, abs=0.01)
    with pytest.raises(whyerr.InputError, match="another order"):
        decompose(predictions, y, truth=np.sort(truth))
