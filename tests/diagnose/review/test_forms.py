"""Predictions in every form that logs hold them, and a message for each that cannot be used."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import log_loss

import whyerr
from whyerr._data.predictions import Given
from whyerr._study.outcomes import read_outcomes

# Too few rows for a corrector, so that nothing is fitted.
RNG, N, NAMES = np.random.default_rng(0), 50, ["cat", "dog", "eel"]
CODES = np.arange(N) % 3
LOGITS = RNG.normal(size=(N, 3)) + 3 * np.eye(3)[CODES]
CHANCES, Y = softmax(LOGITS, axis=1), np.array(NAMES)[CODES]
FRAME, ERROR = pd.DataFrame(CHANCES, columns=NAMES), log_loss(CODES, CHANCES)


@pytest.mark.parametrize(
    ("said", "y", "more"),
    [
        (CHANCES.tolist(), Y.tolist(), {}),
        (FRAME[NAMES[::-1]], Y, {}),
        (FRAME[NAMES[::-1]].add_prefix("p_"), pd.Series(Y, dtype="category"), {}),
        (FRAME.rename(columns=str.upper), Y, {}),
        (FRAME.assign(fox=0.0), Y, {}),
        (CHANCES[:, ::-1], Y, {"classes": NAMES[::-1]}),
        (np.c_[CHANCES, np.zeros(N)], CODES, {}),
        (CHANCES, np.eye(3)[CODES], {}),
        (pd.Series(list(CHANCES)), CODES + 1.0, {}),
        ([[{"label": NAMES[k], "score": row[k]} for k in np.argsort(-row)] for row in CHANCES], Y, {}),
    ],
)
def test_probabilities_are_matched_to_their_classes(said, y, more):
    assert whyerr.diagnose_predictions(said, y, loss="log", **more).error.value == pytest.approx(ERROR)


@pytest.mark.parametrize("library", ["torch", "ml_dtypes"])
@pytest.mark.long
def test_bfloat16_probabilities_are_accepted(library):
    module = pytest.importorskip(library)
    said = module.tensor(CHANCES).bfloat16() if library == "torch" else CHANCES.astype(module.bfloat16)
    assert whyerr.diagnose_predictions(said, Y, loss="log").error.value == pytest.approx(ERROR, rel=0.02)
    assert whyerr.certify_predictions(said, Y).observed == np.mean(CHANCES.argmax(axis=1) != CODES)


def test_rows_with_no_outcome_are_counted_and_keep_their_places():
    y, said = pd.Series(Y, dtype=object), CHANCES.copy()
    y[:5], said[0], said[30] = None, np.nan, (1e-5, 0.5, 0.49999)
    review = whyerr.diagnose_predictions(said, y, RNG.normal(size=(N, 2)), sample_weight=np.ones(N))
    assert (review.n_rows, review.n_pending, review.suspects[0]) == (45, 5, 30)
    assert "5 rows with no outcome" in review.notes[0]
    assert review.row_table().loss.isna().tolist() == [True] * 5 + [False] * 45


def test_a_text_classifier_gets_its_classes_back_by_name():
    said = [[{"label": NAMES[k], "score": row[k]} for k in np.argsort(-row)] for row in CHANCES]
    pd.testing.assert_frame_equal(
        whyerr.diagnose_predictions(said, Y).corrector.correct(said[1:])[NAMES], FRAME[1:].reset_index(drop=True)
    )


def test_rounded_quantities_are_not_taken_for_classes():
    ages = RNG.integers(20, 40, N)
    assert whyerr.diagnose_predictions(ages + RNG.integers(-2, 3, N), ages).loss == "squared"
    assert whyerr.diagnose_predictions(CODES + RNG.normal(size=N), CODES).loss == "squared"
    assert whyerr.diagnose_predictions(CHANCES[:, 0], CODES == 0).loss == "zero_one"


def test_several_outputs_and_several_labels_get_their_errors():
    assert whyerr.diagnose_predictions(LOGITS + 2, LOGITS).error.value == pytest.approx(4)
    labels = 1 * (LOGITS > 0)
    assert whyerr.diagnose_predictions(CHANCES, labels).error.value == pytest.approx(np.mean((CHANCES > 0.5) != labels))


@pytest.mark.parametrize(
    ("arguments", "more", "message"),
    [
        ((CHANCES[1:], Y), {}, "49 rows but y has 50.*join them"),
        ((CHANCES, Y, LOGITS[1:]), {}, "X has 49 rows"),
        ((LOGITS, Y), {}, "as logits do. Apply a softmax"),
        ((LOGITS[:, 0], CODES == 0), {}, "Apply a sigmoid"),
        ((100 * CHANCES, Y), {}, "percentages"),
        ((CHANCES[:, :2], Y), {}, "stand for 2 classes, but y holds 3"),
        ((FRAME, CODES), {}, "name them as y spells them"),
        ((CHANCES / 2, Y), {}, "adds up to 0.5"),
        ((CHANCES[:, 0], Y), {}, "column of probabilities for each class"),
        ((CODES, Y), {}, "Spell both alike"),
        ((Y, Y), {"loss": "log"}, "needs probabilities"),
        ((np.tile(CHANCES[:, [1, 2, 0]], (4, 1)), np.tile(Y, 4)), {}, r"order \['dog', 'eel', 'cat'\]"),
        ((np.tile(CHANCES[:, 0], 4), np.tile(np.where(CODES, "ham", "fraud"), 4)), {}, "that of 'fraud'.*pos_label"),
        ((np.r_[np.nan, LOGITS[1:, 0]], LOGITS[:, 1]), {}, "missing in 1 row"),
        ((CHANCES, np.r_[CODES[:9], [np.nan] * 41]), {}, "Wait for more outcomes"),
        ((FRAME, pd.Series(Y)[::-1]), {}, "another order"),
        ((CHANCES,), {}, "Give predictions and their outcomes"),
        ((CHANCES,), {"losses": CODES}, "Leave out predictions"),
        ((), {"losses": -CODES}, "higher_is_better"),
        ((CHANCES, Y), {"reference_features": LOGITS[1:]}, "reference_features has 49"),
    ],
)
def test_bad_input_names_the_cause_and_the_mend(arguments, more, message):
    with pytest.raises(whyerr.InputError, match=message):
        whyerr.diagnose_predictions(*arguments, **more)


def test_arrays_given_as_models_are_pointed_here():
    with pytest.raises(whyerr.InputError, match="diagnose_predictions"):
        whyerr.diagnose(CHANCES[:, 0], LOGITS, Y)
    with pytest.raises(whyerr.InputError, match="compare_predictions"):
        whyerr.compare({"a": FRAME, "b": list(Y)}, LOGITS, Y)


@settings(max_examples=12, deadline=None, derandomize=True)
@given(st.permutations(NAMES), st.permutations(NAMES))
def test_a_form_gives_back_the_columns_that_it_is_handed(logged, later):
    [form] = read_outcomes({"p": FRAME[logged]}, Y, "log", None, None).forms
    np.testing.assert_allclose(standard := form.read(Given.of(FRAME[later])), CHANCES)
    pd.testing.assert_frame_equal(form.spell(standard, Given.of(FRAME[later])), FRAME[later])
