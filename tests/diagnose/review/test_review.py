"""A review of logged predictions finds what was planted, and its corrector does what it promised on other rows."""

import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.ensemble import RandomForestRegressor
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, matthews_corrcoef, roc_auc_score

import whyerr
from whyerr._study.log import read_log
from whyerr._study.options import Options
from whyerr._study.outcomes import read_outcomes

QUICK = {"effort": "quick", "n_jobs": 1}


def deliveries(n, seed=0):
    """The model knows the distance. It misses the evening rush, and the west is erratic."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"km": rng.uniform(1, 9, n), "hour": rng.uniform(10, 22, n)})
    X["area"] = rng.choice(["east", "north", "south", "west"], n)
    y = 2 * X.km + 8 * np.exp(-((X.hour - 18) ** 2) / 4) + rng.normal(size=n) * np.where(X.area == "west", 4, 1)
    return 2 * X.km + 2.3, y, X


def spam(n, seed=0, sharpness=1.0, rarity=0.0):
    rng = np.random.default_rng(seed)
    logit = 2 * rng.normal(size=n) - rarity
    return expit(sharpness * logit), 1 * (rng.random(n) < expit(logit))


def kinds(review):
    return [each.kind for each in review.actions]


@pytest.fixture(scope="module")
def review():
    return whyerr.diagnose_predictions(*deliveries(500), by="area", **QUICK)


def test_the_corrector_gains_what_was_promised_on_other_rows(review):
    said, y, X = deliveries(5000, seed=1)
    gain = 1 - np.mean((y - review.corrector.correct(said, X)) ** 2) / np.mean((y - said) ** 2)
    assert 0.3 < review.fixable.low < gain < review.fixable.high
    assert kinds(review)[0] == "features"
    scope = {"result": review, "predictions": said, "X": X}
    exec(review.actions[0].code, scope)
    assert scope["corrected"].equals(review.corrector.correct(said, X))


def test_it_names_the_pattern_the_slice_and_the_segment(review):
    assert review.patterns[0].columns == ("hour",)
    assert "area is 'west'" in [each.rule for each in review.slices]
    assert [each.name for each in review.segments if each.stands_out == "higher"] == ["west"]
    assert (review.row_table().slice == review.slices[0].rule).sum() == review.slices[0].n_rows


def test_it_claims_nothing_that_takes_refits(review):
    assert not any(hasattr(review, name) for name in ("noise", "variance", "forecast"))
    assert not any(word in str(review) for word in ("noise", "variance", "more rows"))


def test_it_is_saved_without_its_corrector_or_its_rows(review, tmp_path):
    review.to_json(tmp_path / "review.json")
    loaded = whyerr.load(tmp_path / "review.json")
    assert (loaded, loaded.corrector) == (review, None)
    with pytest.raises(whyerr.InputError, match="does not hold its rows"):
        loaded.row_table()


def test_the_corrector_says_what_it_lacks(review):
    said, _, X = deliveries(5)
    for arguments, message in (
        ((said,), "reads the rows' columns"),
        ((said, X[:3]), "lengths"),
        ((said, X[["km"]]), "hour"),
    ):
        with pytest.raises(whyerr.InputError, match=message):
            review.corrector.correct(*arguments)
    assert np.isfinite(review.corrector.correct([7.0], X[:1].assign(area="new", hour=np.nan))).all()


@pytest.mark.long
def test_a_saved_corrector_works_in_a_fresh_process(review, tmp_path):
    said, _, X = deliveries(20, seed=2)
    joblib.dump((review.corrector, said, X, review.corrector.correct(said, X)), tmp_path / "saved")
    code = "import sys, joblib; c, p, X, want = joblib.load(sys.argv[1]); assert c.correct(p, X).equals(want)"
    subprocess.run([sys.executable, "-c", code, tmp_path / "saved"], check=True)


def test_a_wrong_level_gets_the_simple_cure():
    said, noise = np.random.default_rng(0).normal(size=(2, 400))
    review = whyerr.diagnose_predictions(said, said + 2 + noise, **QUICK)
    assert kinds(review) == ["level"]
    assert review.fixable.low < 0.8 < review.fixable.high
    assert review.corrector.correct([0.0])[0] == pytest.approx(2, abs=0.15)
    assert (review.patterns, review.slices) == ((), ())


def test_overconfidence_is_calibrated_away():
    review = whyerr.diagnose_predictions(*spam(800, sharpness=3), loss="log", **QUICK)
    said, y = spam(20_000, seed=1, sharpness=3)
    assert (kinds(review)[0], review.reliability.fault) == ("calibrate", "overconfident")
    assert (
        review.fixable.low < 1 - log_loss(y, review.corrector.correct(said)) / log_loss(y, said) < review.fixable.high
    )


def test_under_f1_the_corrected_probabilities_cross_a_half_where_the_decision_does():
    review = whyerr.diagnose_predictions(*spam(4000, rarity=4), loss="f1", **QUICK)
    said, y = spam(20_000, seed=1, rarity=4)
    assert kinds(review)[0] == "threshold"
    assert np.array_equal(review.corrector.decide(said), review.corrector.correct(said) > 0.5)
    assert f1_score(y, review.corrector.decide(said)) > f1_score(y, said > 0.5) + 0.05


def test_the_error_is_that_of_scikit_learn_in_any_metric():
    said, y = spam(50)
    scores = {"roc_auc": roc_auc_score(y, said), "matthews_corrcoef": matthews_corrcoef(y, said > 0.5)}
    for name, score in (scores | {"log": 1 - log_loss(y, said)}).items():
        assert whyerr.diagnose_predictions(said, y, loss=name).error.value == pytest.approx(1 - score)
    by_rank = whyerr.diagnose_predictions(300 + 500 * said**3, y, loss="roc_auc")
    assert by_rank.error.value == pytest.approx(1 - scores["roc_auc"])


def test_the_best_predictor_is_kept():
    said, y = spam(600)
    review = whyerr.diagnose_predictions(said, y, loss="log", **QUICK)
    assert (kinds(review), review.fixable.value) == (["keep"], 0)
    np.testing.assert_allclose(review.corrector.correct(said), said)


def test_the_labels_that_a_fixed_classifier_rules_out_are_its_suspects():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=872)
    of_label = np.r_[rng.uniform(1e-4, 0.0099, 37), rng.uniform(0.2, 0.5, 40), 1 - rng.uniform(0, 0.02, 795)]
    review = whyerr.diagnose_predictions(np.where(y, of_label, 1 - of_label), y, **QUICK)
    assert review.suspects[:37] == tuple(np.argsort(of_label[:37]))
    np.testing.assert_allclose(review.row_table().suspicion, 1 - of_label)
    assert "noise" not in str(review)


def confused(n_classes, n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(n_classes, size=n)
    said = np.where(rng.random(n) < 0.05, rng.integers(n_classes, size=n), y)
    return np.where(np.isin(y, (3, 4)) & (rng.random(n) < 0.5), 7 - y, said), y


def test_two_of_77_classes_that_are_confused_are_named():
    said, y = confused(77, 3000)
    review = whyerr.diagnose_predictions(said, y, **QUICK)
    first = review.confusions[0]
    assert [{each.label, each.predicted} for each in review.confusions if each.stands_out] == [{3, 4}] * 2
    assert first.n_rows == np.sum((y == first.label) & (said == first.predicted))
    assert {each.label for each in review.class_errors[:2]} == {3, 4}
    assert f"confuses class {first.label} with class {first.predicted}" in review.to_dict()["headline"]


def test_a_diagnosis_has_the_confusions_too():
    said, y = confused(8, 400)
    found = whyerr.diagnose(LogisticRegression(), np.eye(8)[said], y, noise=0.1, **QUICK)
    assert {found.confusions[0].label, found.confusions[0].predicted} == {3, 4}
    assert "confuses class" in found.causes[0]


def test_a_fitted_model_gets_the_review_of_its_predictions():
    (_, y_old, X_old), (_, y, X) = deliveries(100), deliveries(55, seed=1)
    model, X = LinearRegression().fit(X_old[["km"]], y_old), X[["km"]]
    errors = {
        whyerr.diagnose(model, X, y, held_out=True).error,
        whyerr.diagnose(FrozenEstimator(model), X, y).error,
        whyerr.diagnose_predictions(model.predict(X), y, X).error,
    }
    assert len(errors) == 1
    with pytest.raises(whyerr.InputError, match="noise= needs refits"):
        whyerr.diagnose(model, X, y, held_out=True, noise=1.0)
    with pytest.raises(whyerr.InputError, match="fitted on these rows"):
        whyerr.diagnose(RandomForestRegressor(10, random_state=0).fit(X, y), X, y, held_out=True)


@pytest.mark.parametrize("positive", [0, 1])
def test_a_model_of_scores_is_ranked_for_either_class(positive):
    said, y = spam(100)
    model, X = RidgeClassifier().fit(said[50:, None], y[50:]), said[:50, None]
    review = whyerr.diagnose(model, X, y[:50], held_out=True, loss="roc_auc", pos_label=positive)
    assert review.error.value == pytest.approx(1 - roc_auc_score(y[:50], said[:50]))


@pytest.mark.parametrize(("name", "taken"), [("p_late", "late"), ("ProbOnTime", "on time"), ("score", "on time")])
def test_a_column_of_chances_is_for_the_class_that_it_names(name, taken):
    rng = np.random.default_rng(0)
    said, y = pd.Series(rng.uniform(0.1, 0.3, 200), name=name), rng.choice(["late", "on time"], 200, p=[0.2, 0.8])
    outcomes = read_outcomes({"predictions": said}, y, "log", None, None)
    assert outcomes.predictions[0][:, outcomes.classes.tolist().index(taken)] == pytest.approx(said)
    assert repr(taken) in str(outcomes.notes[0])


def test_a_threshold_that_only_matches_a_constant_says_so():
    rng = np.random.default_rng(0)
    said, y = rng.uniform(0.3, 0.7, 600), rng.random(600) < 0.15
    first = whyerr.diagnose_predictions(said, y, **QUICK).actions[0]
    assert first.gain.low > 0.4
    assert "no better than a constant" in first.text


def test_rows_of_one_subject_neither_narrow_the_interval_nor_flatter_the_corrector():
    rng = np.random.default_rng(0)
    patient = rng.permutation(np.repeat(np.arange(40), 8))
    X = pd.DataFrame({"patient_id": patient, "height": rng.normal(size=40)[patient]})
    said = rng.normal(size=320)
    review = whyerr.diagnose_predictions(
        said, said + 2 * rng.normal(size=40)[patient] + rng.normal(size=320) / 2, X, **QUICK
    )
    assert "new subjects" in review.precautions[0]
    assert review.fixable.low <= 0
    assert review.error.high - review.error.low > 0.6 * review.error.value


def test_a_level_by_which_the_model_errs_is_no_subject():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.permutation(np.arange(960) % 24)})
    y = 10 * np.sin(X.x / 4) + rng.normal(size=960)
    said = 10 * np.sin(X.x / 4) + rng.normal(size=24)[X.x]
    assert read_log(read_outcomes({"p": said}, y, "auto", None, None), X, {"y": y}, Options()).notes == ()


def test_the_outcome_among_the_columns_is_not_used_to_correct():
    said, noise = np.random.default_rng(0).normal(size=(2, 100))
    review = whyerr.diagnose_predictions(said, said + noise, pd.DataFrame({"sold": said + noise}), **QUICK)
    assert "'sold' is the outcome itself" in review.precautions[0]
    assert review.fixable.low <= 0


def reviews(n=600, seed=0):
    """Texts on three subjects. A fifth say "not", and a tenth are signed."""
    rng = np.random.default_rng(seed)
    subjects = [
        ("soup", "salt", "waiter", "menu"),
        ("bed", "room", "pillow", "lobby"),
        ("gate", "seat", "wing", "crew"),
    ]
    subject, negated, signed = rng.integers(3, size=n), rng.random(n) < 0.2, rng.random(n) < 0.1
    texts = [
        " ".join(
            ["The", *rng.choice([*subjects[k], "was", "good", "very"], rng.integers(6, 30)), "not" * no, "Canary" * by]
        )
        for k, no, by in zip(subject, negated.tolist(), signed.tolist(), strict=True)
    ]
    return pd.DataFrame({"review": texts}), subject, negated, signed, rng


def test_marks_are_sliced_by_a_word_and_the_examples_stay_out_of_the_page():
    X, _, negated, signed, rng = reviews()
    marks = np.where(rng.random(len(X)) < np.where(negated | signed, 0.7, 0.05), "fail", "pass")
    review = whyerr.diagnose_predictions(losses=marks, X=X)
    assert {each.rule for each in review.slices} == {"review has the word 'not'", "review has the word 'canary'"}
    assert review.error.value == pytest.approx(np.mean(marks == "fail"))
    assert review.row_table().review.tolist() == X.review.tolist()
    saved = review.to_json() + review.to_html()
    assert "word 'not'" in saved
    assert "canary" not in saved.lower()
    assert X.review[0] not in saved


def test_grades_are_sliced_by_length():
    X, *_, rng = reviews()
    grades = np.clip(rng.integers(4, 6, len(X)) - 2 * (X.review.str.split().str.len() > 24), 1, 5)
    review = whyerr.diagnose_predictions(losses=grades, X=X, higher_is_better=True)
    assert review.score.of(review.error).value == pytest.approx(grades.mean())
    assert review.slices[0].rule.startswith("the number of words in review > 2")


def test_a_cluster_of_embeddings_is_shown_by_its_words():
    X, subject, *_, rng = reviews()
    X["review"] = [" ".join(text.split()[:4]) + f" stay number {i}" for i, text in enumerate(X.review)]
    embeddings = 3 * np.eye(12)[subject] + rng.normal(size=(len(X), 12)) / 2
    failed = rng.random(len(X)) < np.where(subject == 1, 0.6, 0.05)
    review = whyerr.diagnose_predictions(losses=failed, X=X, reference_features=embeddings)
    assert all(word in review.slices[0].rule for word in ("cluster", "bed", "room", "pillow", "lobby"))
    assert review.slices[0].n_rows == pytest.approx(np.sum(subject == 1), abs=3)


def test_no_slice_covers_most_of_the_rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((4000, 2)), columns=["a", "b"])
    losses = rng.exponential(np.where(X.a > 0.5, 10, np.where(X.b > 0.5, 3, 1)))
    X["either"] = (X.a > 0.5) | (X.b > 0.5)
    sizes = [each.n_rows for each in whyerr.diagnose_predictions(losses=losses, X=X[["a", "either"]]).slices]
    assert sizes == [pytest.approx(2000, abs=100)]


def test_a_column_named_passed_is_no_loss():
    passed = pd.Series(np.arange(100) % 10 > 0, name="passed")
    assert whyerr.diagnose_predictions(losses=passed).error.value == pytest.approx(0.1)
    assert whyerr.diagnose_predictions(losses=passed.rename("failed")).error.value == pytest.approx(0.9)


@pytest.mark.long
def test_workers_change_nothing_and_many_classes_are_corrected():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2300, 3))
    y = np.array(list("abc"))[(2 * X + rng.gumbel(size=X.shape)).argmax(axis=1)]
    said = pd.DataFrame(softmax(2 * X * [1, 1, 0], axis=1), columns=list("abc"))[["c", "a", "b"]]
    one, two = (
        whyerr.diagnose_predictions(said[:300], y[:300], X[:300], loss="log", effort="quick", n_jobs=n) for n in (1, 2)
    )
    assert one == two
    corrected = pickle.loads(pickle.dumps(one.corrector)).correct(said[300:], X[300:])
    assert list(corrected) == ["c", "a", "b"]
    gain = 1 - log_loss(y[300:], corrected[list("abc")]) / log_loss(y[300:], said[300:][list("abc")])
    assert 0 < one.fixable.low < gain < one.fixable.high


@pytest.mark.parametrize("seasonal", [False, True])
def test_a_level_that_follows_the_seasons_is_not_promised_to_last(seasonal):
    rng, day = np.random.default_rng(0), np.arange(3000) / 10
    level = 3 * np.sin(np.pi * day / 290) if seasonal else 2.0
    said = rng.normal(size=3000)
    review = whyerr.diagnose_predictions(said, said + level + rng.normal(size=3000), time=day, n_jobs=1)
    # In the days to come the seasonal level is near zero, and an old correction would do harm.
    lasting = [each for each in review.actions if each.kind == "level"]
    assert bool(lasting) != seasonal


def test_the_confusion_that_is_named_is_listed_and_drawn_though_others_cost_more():
    rng = np.random.default_rng(0)
    y = np.repeat(range(5), [1000, 1000, 1000, 60, 60])
    said = np.where(y < 3, np.where(rng.random(len(y)) < 0.5, rng.integers(3, size=len(y)), y), 4)
    review = whyerr.diagnose_predictions(said, y, time=False, **QUICK)
    assert [each.stands_out for each in review.confusions] == [False] * 6 + [True]
    assert "takes class 3 for class 4 unusually often" in review.headline
    assert "3 taken for 4" in str(review)
    assert review.plot(view="confusions").get_yticklabels()[-1].get_text() == "3 taken for 4 (60)"


def test_a_pattern_is_not_credited_with_a_gain_that_is_mostly_others():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(500, 4)), columns=list("abcd"))
    one, several = (
        whyerr.diagnose_predictions(X.a / 100, missed + rng.normal(0, 0.3, 500), X, **QUICK).advice[0]
        for missed in (X.b, X.sum(axis=1))
    )
    assert one.startswith("The model misses")
    assert "among other things" not in one
    assert "among other things" in several


def test_a_weak_model_that_was_trained_on_balanced_classes_has_no_suspects():
    rng = np.random.default_rng(0)
    said = rng.uniform(0.28, 0.72, 8000)
    y = 1 * (rng.random(8000) < 0.15 + 0.15 * (said > 0.68))
    assert whyerr.diagnose_predictions(said, y, loss="roc_auc", max_seconds=0.01, **QUICK).suspects == ()


def test_a_fault_that_makes_most_of_the_correctors_gain_is_named_though_its_own_cure_is_unsure():
    rng, day = np.random.default_rng(0), np.arange(800)
    said, noise = rng.normal(size=(2, 800))
    X = pd.DataFrame({"warmth": np.sin(np.pi * day / 100) + rng.normal(size=800) / 5})
    review = whyerr.diagnose_predictions(said, said + 2 + 1.6 * X.warmth + noise, X, time=day, **QUICK)
    assert "level" not in kinds(review)
    assert "too low" in review.advice[0]
