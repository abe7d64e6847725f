"""Certificates, audits and decompositions in the user's own metric, against scikit-learn's values."""

import numpy as np
import pytest
from scipy import stats
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import whyerr
from whyerr import CostLoss, InputError, certify, certify_predictions, decompose

rng = np.random.default_rng(0)
X = rng.normal(size=(400, 4))
LABELS = np.where(X[:, 0] + rng.normal(size=400) > 1, "fraud", "normal")
AMOUNTS = rng.gamma(4, np.exp(X[:, 0] / 2))
SEVERAL = (X[:, :3] + rng.normal(size=(400, 3)) / 2 > 0).astype(int)
COSTS = CostLoss([[0, 8], [1, 0]])
PINBALL = make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
TWEEDIE = make_scorer(metrics.mean_tweedie_deviance, power=1.5, greater_is_better=False)
OF_CLASSES = ["accuracy", "neg_brier_score", "neg_log_loss", make_scorer(metrics.accuracy_score)]
OF_NUMBERS = ["neg_root_mean_squared_error", "neg_mean_absolute_percentage_error", PINBALL, TWEEDIE]


def refits(model, y):
    return [type(model)(**model.get_params()).fit(X[start:200:5], y[start:200:5]) for start in range(5)]


def error_of(scorer, model, y):
    scorer = get_scorer(scorer)
    return (scorer._sign > 0) - scorer(model, X[200:], y[200:])


def outputs(model, scorer):
    return getattr(model, "predict_proba" if scorer in ("neg_brier_score", "neg_log_loss") else "predict")(X[200:])


def problem(scorer):
    if scorer in [*OF_CLASSES, "balanced_accuracy"]:
        y = (LABELS == "fraud").astype(int)
        return refits(LogisticRegression(), y), y
    return refits(PoissonRegressor(), AMOUNTS), AMOUNTS


@pytest.mark.parametrize("scorer", OF_CLASSES + OF_NUMBERS)
def test_a_certificate_is_for_the_scorers_error(scorer):
    (model, *_), y = problem(scorer)
    result = certify(model, X[200:], y[200:], loss=scorer)
    assert result.observed == pytest.approx(error_of(scorer, model, y))
    assert result.observed < result.bound == certify_predictions(outputs(model, scorer), y[200:], loss=scorer).bound
    assert "neg_" not in repr(result)


def test_accuracy_is_given_as_its_users_know_it():
    result = certify_predictions([0] * 10 + [1] * 90 + [0] * 100, [1] * 100 + [0] * 100, loss="accuracy")
    assert result.bound == pytest.approx(0.08333, abs=1e-4)
    assert "accuracy is at least 0.916" in " ".join(repr(result).split())


def test_the_root_takes_a_range_in_its_own_units():
    root = certify_predictions(X[:, 0], X[:, 1], loss="rmse", loss_range=(0, 6))
    squared = certify_predictions(X[:, 0], X[:, 1], loss_range=(0, 36))
    assert (root.bound**2, root.baseline**2) == pytest.approx((squared.bound, squared.baseline))


@pytest.mark.parametrize("scorer", [*OF_CLASSES, *OF_NUMBERS, "balanced_accuracy", "r2", "d2_absolute_error_score"])
def test_a_decomposition_is_of_the_scorers_error(scorer):
    models, y = problem(scorer)
    result = decompose([outputs(model, scorer) for model in models], y[200:], loss=scorer)
    errors = np.array([error_of(scorer, model, y) for model in models])
    expected = np.sqrt(np.mean(errors**2)) if scorer == "neg_root_mean_squared_error" else errors.mean()
    assert result.error.value == pytest.approx(expected) == result.rows.error.mean()


@pytest.mark.parametrize(("loss", "restate"), [("rmse", np.sqrt), ("r2", lambda error: error / 5)])
def test_the_parts_of_a_restated_score_are_covered(loss, restate):
    rng, held = np.random.default_rng(0), []
    noise, systematic, error = restate(np.array([1, 1.25, 2.25]))
    for _ in range(60):
        truth = 2 * rng.normal(size=150)
        predictions = truth + 0.5 + 0.3 * rng.normal(size=(12, 1)) + 0.91**0.5 * rng.normal(size=(12, 150))
        found = decompose(predictions, truth + rng.normal(size=150), truth=truth, loss=loss)
        parts = zip(
            (found.noise, found.bias, found.variance), (noise, systematic - noise, error - systematic), strict=True
        )
        held.append([part.low <= value <= part.high for part, value in parts])
    assert np.mean(held, axis=0).min() >= 0.88


@pytest.mark.parametrize("first", ["fraud", "normal"])
def test_costs_are_in_sorted_order_whichever_label_comes_first(first):
    said = np.where(X[:, 0] > 1, "fraud", "normal")
    order = np.argsort(said != first, kind="stable")
    said, y = said[order], LABELS[order]
    costs = np.where(said == y, 0, np.where(y == "fraud", 8, 1))
    result = certify_predictions(said, y, loss=COSTS)
    assert (result.method, result.observed) == ("betting", costs.mean())
    assert result.bound == pytest.approx(8 * whyerr.bounds.betting_upper(costs / 8))
    assert result.baseline == pytest.approx(np.mean(y == "normal"))
    classes = sorted(["fraud", "normal"], key=lambda label: label != first)
    columns = (said[:, None] == classes).astype(float)
    assert certify_predictions(columns, y, loss=COSTS, classes=classes).bound == result.bound
    split = decompose([columns] * 3, y, loss=COSTS, classes=classes, truth=0.98 * (y[:, None] == classes) + 0.01)
    assert (split.error.value, split.noise.value) == pytest.approx((costs.mean(), 0))


def test_costs_need_every_class():
    with pytest.raises(InputError, match="cost matrix is 2 × 2"):
        certify_predictions(["normal"] * 50, ["normal"] * 50, loss=COSTS)
    assert certify_predictions(["normal"] * 50, ["normal"] * 50, loss=COSTS, classes=["normal", "fraud"]).bound > 0.4
    with pytest.raises(InputError, match="cost matrix is 3 × 3"):
        decompose([LABELS] * 3, LABELS, loss=CostLoss(1 - np.eye(3)))


@pytest.mark.parametrize("loss", ["auto", "hamming", "zero_one", "accuracy"])
def test_several_labels_for_a_row(loss):
    models, y = refits(DecisionTreeClassifier(max_depth=3, random_state=0), SEVERAL), SEVERAL[200:]
    said = [model.predict(X[200:]) for model in models]
    errors = [(metrics.zero_one_loss if loss == "accuracy" else metrics.hamming_loss)(y, each) for each in said]
    result = certify(models[0], X[200:], y, loss=loss)
    assert result.observed == pytest.approx(errors[0])
    assert result.bound == certify_predictions(said[0], y, loss=loss).bound
    assert result.method == ("clopper_pearson" if loss == "accuracy" else "betting")
    if loss != "auto":
        truth = None if loss == "accuracy" else stats.norm.cdf(2 * X[200:, :3])
        assert decompose(said, y, loss=loss, truth=truth).error.value == pytest.approx(np.mean(errors))


@pytest.mark.parametrize("loss", ["roc_auc", "f1", "recall", make_scorer(metrics.cohen_kappa_score)])
def test_a_score_that_is_no_mean_is_refused(loss):
    y = (LABELS == "fraud").astype(int)
    for call, predictions in ((certify_predictions, y), (decompose, [y] * 3)):
        with pytest.raises(InputError, match=r"mean over rows.*diagnose"):
            call(predictions, y, loss=loss)


def test_several_labels_refuse_logits_and_losses_of_one_class():
    for call, predictions in ((certify_predictions, X[:, :3]), (decompose, [X[:, :3]] * 3)):
        with pytest.raises(InputError, match="sigmoid"):
            call(predictions, SEVERAL, loss="hamming")
        with pytest.raises(InputError, match="does not take several labels"):
            call(predictions, SEVERAL, loss="brier")


def audit(y, scoring, **options):
    search = GridSearchCV(DecisionTreeClassifier(random_state=0), {"max_depth": [1, 3]}, scoring=scoring, cv=2)
    return whyerr.audit_search(search, X, y, n_jobs=1, **options), search


@pytest.mark.parametrize(("scoring", "nested"), [(None, True), ("f1_macro", False)])
def test_a_search_for_several_labels_is_audited(scoring, nested):
    result, search = audit(SEVERAL, scoring, nested=nested)
    assert result.naive == pytest.approx(search.fit(X, SEVERAL).best_score_)
    assert 0 < result.corrected.low < result.naive < result.corrected.high < 1


@pytest.mark.parametrize(
    ("y", "scoring", "positive"),
    [
        (LABELS, make_scorer(metrics.f1_score, pos_label="fraud"), "fraud"),
        (LABELS == "fraud", "average_precision", "True"),
        (1 + (LABELS == "fraud"), "recall", "1"),
        (LABELS == "fraud", "neg_brier_score", None),
        (LABELS, "f1_macro", None),
    ],
)
def test_an_audit_names_the_positive_class(y, scoring, positive):
    result = audit(y, scoring)[0]
    assert result.positive_class == positive
    assert (f"for the class {positive!r}" in repr(result)) == bool(positive)
